//! What the effects of models mean to a walk: threads, locks, and the memory that is touched.

use super::call::Invocation;
use super::kernel::Next;
use super::{Exits, OutOfSteps, Walk};
use crate::models::{Domain, Effect, Expression, Model, Statement, evaluate};
use crate::program::EntityId;
use crate::threads::hazard::Role;
use crate::threads::log::{Act, Incident};
use crate::threads::state::{Mode, State};
use crate::threads::value::{Kind, Value};
use coretrace_ir::{Binary, Predicate, Scalar};

struct Case<'c> {
    callee: EntityId,
    invocation: &'c Invocation<'c>,
    /// The bytes in a character.
    unit: i64,
    state: State,
}

/// A case, with the walk that it is applied in.
struct Applied<'c, 'w, 'a> {
    walk: &'c mut Walk<'w, 'a>,
    case: Case<'c>,
}

enum Stop {
    /// The case does not apply.
    Refuted,
    /// It applies, and does not return.
    Ends,
    OutOfSteps,
}

impl From<OutOfSteps> for Stop {
    fn from(_: OutOfSteps) -> Self {
        Self::OutOfSteps
    }
}

impl Domain for Applied<'_, '_, '_> {
    type Value = Value;
    type Stop = Stop;

    fn count_step(&mut self) {
        self.walk.steps += 1;
    }

    fn constant(&mut self, number: i64) -> Value {
        Value::int(number)
    }

    fn given(&mut self, index: u32) -> Value {
        let argument = self.case.invocation.arguments.get(index as usize).copied().unwrap_or(Value::ZERO);
        // A struct that holds one wide number, as a timeout does, is passed as two words.
        match self.walk.kind(argument) {
            Kind::Pair(low, high) if let (Some(low), Some(high)) = (low.constant(), high.constant()) => {
                Value::int(high << 32 | low & 0xffff_ffff)
            }
            _ => argument,
        }
    }

    fn word(&self) -> i64 {
        self.walk.word()
    }

    fn binary(&mut self, op: Binary, a: Value, b: Value) -> Value {
        self.walk.binary(op, a, b, Scalar::Int(64))
    }

    fn compare(&mut self, predicate: Predicate, a: Value, b: Value) -> Value {
        self.walk.compare(predicate, a, b, 64)
    }

    fn apply(&mut self, effect: Effect, first: Option<&Expression>, operands: &[Value]) -> Result<Value, Stop> {
        let Self { walk, case } = self;
        let value = match first {
            Some(Expression::Family(symbol)) if effect == Effect::Symbol => {
                Some(walk.index.named(&symbol.name).map_or(Value::ZERO, |entity| walk.address_of(entity)))
            }
            _ if effect.concerns_firmware() => match walk.serve(&mut case.state, case.callee, effect, operands)? {
                Next::Value(value) => Some(value),
                Next::Plain => None,
                Next::Ends => return Err(Stop::Ends),
            },
            _ if effect.concerns_threads() => walk.synchronise(case, effect, operands)?,
            _ => walk.effect(case, effect, operands)?,
        };
        Ok(value.unwrap_or_else(|| walk.fresh()))
    }
}

impl Walk<'_, '_> {
    /// Each case of a model for threads is a path.
    pub(super) fn apply(
        &mut self,
        model: &Model,
        callee: EntityId,
        invocation: &Invocation,
        state: State,
    ) -> Result<Exits, OutOfSteps> {
        let mut exits = Vec::new();
        for (statements, case) in self.cases(model, callee, invocation, state) {
            match self.run_case(statements, case) {
                Ok(exit) => exits.push(exit),
                Err(Stop::OutOfSteps) => return Err(OutOfSteps),
                Err(_) => {}
            }
        }
        Ok(exits)
    }

    /// Of any other model, the first case that can apply stands for all.
    pub(super) fn apply_plain(
        &mut self,
        model: &Model,
        callee: EntityId,
        invocation: &Invocation,
        state: State,
    ) -> Result<Exits, OutOfSteps> {
        for (statements, case) in self.cases(model, callee, invocation, state) {
            match self.run_case(statements, case) {
                Ok((state, value)) if model.cases.len() == 1 || self.names.atoms.is_new(value) && value.offset == 0 => {
                    return Ok(vec![(state, value)]);
                }
                Ok((state, _)) => return Ok(vec![(state, self.fresh())]),
                Err(Stop::Refuted) => {}
                Err(Stop::Ends) => break,
                Err(Stop::OutOfSteps) => return Err(OutOfSteps),
            }
        }
        Ok(Vec::new())
    }

    fn cases<'c>(
        &self,
        model: &'c Model,
        callee: EntityId,
        invocation: &'c Invocation,
        state: State,
    ) -> impl Iterator<Item = (&'c [Statement], Case<'c>)> + use<'c> {
        let unit = model.unit(&self.frame().body.module.target).into();
        let case = move |state| Case { callee, invocation, unit, state };
        model.cases.iter().map(Vec::as_slice).zip(std::iter::repeat_n(state, model.cases.len()).map(case))
    }

    fn run_case(&mut self, statements: &[Statement], case: Case) -> Result<(State, Value), Stop> {
        let mut applied = Applied { walk: self, case };
        let result = evaluate(&mut applied, statements)?;
        let Applied { walk, case } = applied;
        Ok((case.state, result.unwrap_or_else(|| walk.result_of(case.invocation))))
    }

    fn effect(&mut self, case: &mut Case, effect: Effect, operands: &[Value]) -> Result<Option<Value>, Stop> {
        use Effect::*;
        let (state, word) = (&mut case.state, self.word());
        let [a, b, c] = [0, 1, 2].map(|index| operands.get(index).copied().unwrap_or(Value::ZERO));
        // Of a length that is not known, only the first character is sure to be touched.
        let bytes = |count: Value| count.constant().map_or(1, |count| count.max(0)).saturating_mul(case.unit);
        let width = |count: Value| count.constant().filter(|&bytes| bytes > 0).unwrap_or(word);
        match effect {
            Failure => return Ok(Some(Value::ZERO)),
            At if b.constant().is_some() => return Ok(Some(a.plus(b.offset.wrapping_mul(case.unit)))),
            At => return Ok(Some(self.names.atoms.of(Kind::Indexed(a, b)))),
            Load if a == Value::ZERO => return Ok(Some(a)),
            Load => {
                let value = self.load(state, a, width(b));
                let signed =
                    value.constant().filter(|_| width(b) == 4).map(|number| Value::int((number as i32).into()));
                return Ok(Some(signed.unwrap_or(value)));
            }
            Allocate | Reallocate | Borrow => return Ok(Some(self.names.atoms.of(Kind::Heap(self.context())))),
            Store => self.store(state, a, width(c), b),
            Read | Send => _ = self.access(state, a, bytes(b), Act::Read),
            Length | Parse => _ = self.access(state, a, case.unit, Act::Read),
            Write | Receive | Fill | Copy => {
                let length = bytes(if operands.len() == 2 { b } else { c });
                self.access(state, a, length, Act::Write);
                match effect {
                    Copy => {
                        self.access(state, b, length, Act::Read);
                        self.copy(state, a, b, length);
                    }
                    Fill if b == Value::ZERO => self.store(state, a, length, b),
                    _ => self.havoc(state, a, length),
                }
            }
            Zero => self.store(state, a, i64::from(i32::MAX), Value::ZERO),
            Release | Drop => _ = self.access(state, a, 0, Act::Free),
            Forget => self.forget(state, a),
            Opaque | Scan => case.invocation.arguments.iter().for_each(|&argument| self.forget(state, argument)),
            When | Suppose => match self.truth(state, a) {
                Some(false) => return Err(Stop::Refuted),
                None if self.index.models[case.callee].is_some() => self.assume(state, a, true),
                _ => {}
            },
            Throw | Exit => return Err(Stop::Ends),
            _ => {}
        }
        Ok(None)
    }

    fn synchronise(&mut self, case: &mut Case, effect: Effect, operands: &[Value]) -> Result<Option<Value>, Stop> {
        use Effect::*;
        let state = &mut case.state;
        let (a, b) = (operands.first().copied().unwrap_or(Value::ZERO), operands.get(1).copied());

        match effect {
            Lock => self.lock(state, a, Mode::Exclusive, b),
            LockShared => self.lock(state, a, Mode::Shared, Some(Value::int(1))),
            TryLock => self.hold(state, a, Mode::Exclusive),
            TryLockShared => self.hold(state, a, Mode::Shared),
            LockOnce => self.hold(state, a, Mode::Once),
            // The code goes on as if it had the lock, so it takes no such failure to happen.
            Unlock if state.refused == Some(a) && state.held.iter().all(|held| held.lock != a) => {
                return Err(Stop::Ends);
            }
            Unlock => self.unlock(state, a),
            PrepareLock => self.store(state, a, 1, b.unwrap_or(Value::ZERO)),
            Wait => self.wait(state, a),
            Notify => self.release(a, false),
            Await => {
                let source = self.source(a, false);
                self.access(state, a, 1, Act::Synchronise);
                self.acquire(source);
                return Ok(Some(self.names.atoms.fresh(Some(source))));
            }
            Spawn => return Ok(Some(self.spawn(state, Role::Thread, a, &operands[1..])?)),
            Join => return Ok(self.join(state, a)),
            Detach if b.is_none_or(|flag| flag != Value::ZERO) => self.detach(state, a),
            Abandon => self.abandon(state, a),
            ThisThread => return Ok(Some(self.names.atoms.of(Kind::Handle(self.thread)))),
            Finish => {
                self.finish(state, a);
                return Err(Stop::Ends);
            }
            Call => {
                let invocation = Invocation { target: a, arguments: &operands[1..], result: None };
                let mut exits = self.invoke(&invocation, std::mem::take(state))?.into_iter();
                *state = exits.next().ok_or(Stop::Ends)?.0;
                exits.for_each(|exit| state.merge(exit.0, &mut self.names.atoms));
            }
            OnSignal => self.run_handler(a)?,
            Fork => self.fork(state),
            Reap => self.log.reaps |= operands.is_empty() || a != Value::ZERO,
            Unsafe if self.handler.is_some() || state.forked.is_some() => {
                let (call, callee) = (self.site(), case.callee);
                let in_child =
                    state.forked.map(|(fork, thread)| Incident::UnsafeInChild { call, callee, fork, thread });
                let in_handler = self.handler.map(|(handler, installed)| Incident::UnsafeInHandler {
                    call,
                    callee,
                    handler,
                    installed,
                });
                in_handler.or(in_child).into_iter().for_each(|incident| self.incident(incident));
                return Err(Stop::Ends);
            }
            _ => {}
        }
        Ok(None)
    }
}
