//! Applies models and summaries.

use super::Executor;
use super::access::Halt;
use super::call::Invocation;
use super::event::{Access, Event, Mode, Sink, Uninitialised};
use crate::domain::{Kind, Range, Stamp, Traits, Value};
use crate::heap::Role;
use crate::heap::Target;
use crate::heap::object::{Cell, Content, FAR};
use crate::heap::{Exit, State};
use crate::models::{Effect, Expression, Family, Model};
use crate::program::EntityId;
use crate::trace::What;
use coretrace_ir::{Binary, Operand, Predicate, Scalar};
use smallvec::SmallVec;

/// One case of a model, being applied to one call.
pub struct Case<'c, 'a> {
    pub executor: &'c mut Executor<'a>,
    pub callee: EntityId,
    pub invocation: &'c Invocation<'c>,
    /// The bytes in a character.
    pub unit: i64,
    pub state: State,
    /// When outside input entered the strings that it has read. What it writes is then input too.
    pub taint: Stamp,
    locals: Vec<Value>,
    result: Option<Value>,
    throws: bool,
}

/// A value, and the operand of the call that it came from.
pub type Given = (Value, Operand);

impl Case<'_, '_> {
    pub fn access(&self, (pointer, operand): Given, bytes: Value, mode: Mode) -> Access {
        Access { pointer, operand, bytes, mode, by: Some(self.callee) }
    }

    pub fn argument(&self, index: usize) -> Option<Given> {
        Some((*self.invocation.arguments.get(index)?, self.invocation.call.arguments[index].0))
    }
}

impl Executor<'_> {
    pub(super) fn apply(
        &mut self,
        model: &Model,
        callee: EntityId,
        invocation: &Invocation,
        state: State,
    ) -> Vec<Exit> {
        let unit = model.unit(&self.trace.body().module.target).into();
        let states = std::iter::repeat_n(state, model.cases.len());
        let exits = model.cases.iter().zip(states).filter_map(|(statements, state)| {
            let mut case = Case {
                executor: self,
                callee,
                invocation,
                unit,
                state,
                taint: 0,
                locals: Vec::new(),
                result: None,
                throws: false,
            };
            for statement in statements {
                case.executor.spent.steps += 1;
                let value = case.compute(&statement.expression).ok()?.0;
                case.locals.extend(statement.binds.then_some(value));
            }
            let Case { state, result, throws, .. } = case;
            let value = result.unwrap_or_else(|| self.result_of(invocation));
            Some(Exit { state, value: self.trace.stamped(value), throws, at: self.trace.here.location })
        });
        let mut exits: Vec<_> = exits.collect();
        if exits.len() > 1 {
            exits.iter_mut().for_each(|exit| exit.state.last_choice = self.trace.now());
        }
        exits
    }
}

impl Case<'_, '_> {
    fn compute(&mut self, expression: &Expression) -> Result<Given, Halt> {
        Ok(match expression {
            &Expression::Int(value) => (Value::int(value), Operand::Unknown),
            &Expression::Local(index) => (self.locals[index as usize], Operand::Unknown),
            Expression::Family(_) => (Value::ZERO, Operand::Unknown),
            &Expression::Argument(index) => match self.invocation.call.arguments.get(index as usize) {
                Some(&(operand, Scalar::Int(bits))) => (
                    self.executor.heap.solver(&mut self.state).interpret(
                        self.invocation.arguments[index as usize],
                        bits,
                        true,
                    ),
                    operand,
                ),
                _ => self
                    .argument(index as usize)
                    .unwrap_or_else(|| (self.executor.heap.unknown(Scalar::Pointer, false), Operand::Unknown)),
            },
            Expression::Apply(effect, expressions) => {
                let operands: SmallVec<[Given; 3]> =
                    expressions.iter().map(|inner| self.compute(inner)).collect::<Result<_, _>>()?;
                let value = match expressions.first() {
                    Some(Expression::Family(family)) => self.manage(*effect, family, &operands[1..]),
                    Some(&Expression::Argument(index)) if *effect == Effect::Format => self.print(index as usize)?,
                    Some(&Expression::Argument(index)) if *effect == Effect::Scan => {
                        self.scan(index as usize, operands.get(1))?
                    }
                    _ => self.value_of(*effect, &operands)?,
                };
                let keeps_name = matches!(effect, Effect::At | Effect::Add | Effect::Subtract | Effect::Multiply);
                (value, if keeps_name { operands[0].1 } else { Operand::Unknown })
            }
        })
    }

    /// The effects that give a value.
    fn value_of(&mut self, effect: Effect, operands: &[Given]) -> Result<Value, Halt> {
        let [a, b] = [0, 1].map(|index| operands.get(index).map_or(Value::ZERO, |given| given.0));
        let state = &mut self.state;
        Ok(match effect {
            Effect::Add => self.executor.heap.terms.add(a, b),
            Effect::Subtract => self.executor.heap.terms.subtract(a, b),
            Effect::Multiply => self.executor.heap.solver(state).binary(Binary::Mul, a, b, 64),
            Effect::Equal => self.executor.heap.compare(state, Predicate::Eq, a, b, 64),
            Effect::NotEqual => self.executor.heap.compare(state, Predicate::Ne, a, b, 64),
            Effect::Less => self.executor.heap.compare(state, Predicate::SLt, a, b, 64),
            Effect::AtMost => self.executor.heap.compare(state, Predicate::SLe, a, b, 64),
            Effect::Word => Value::int(self.executor.heap.word()),
            Effect::Min => self.executor.heap.least(state, a, b),
            Effect::At => self.executor.heap.terms.add_scaled(a, b, self.unit),
            Effect::Any if operands.is_empty() => self.executor.result_of(self.invocation),
            Effect::Any => self.number(operands, 0)?,
            Effect::Input => {
                let entered = self.executor.trace.mark();
                self.number(operands, entered)?
            }
            Effect::Parse => {
                let entered = self.executor.heap.taint_in_string(state, a).unwrap_or(0);
                // A number ends at the first other character, so the text needs no terminator.
                self.touch_memory(Effect::Read, &[operands[0], (Value::int(1), Operand::Unknown)])?;
                self.number(&[], entered)?
            }
            Effect::Magnitude if a.constant().is_some() => Value::int(a.offset & i64::MAX),
            Effect::SquareRoot if a.constant().is_some() => {
                Value::int(f64::from_bits(a.offset as u64).sqrt().to_bits() as i64)
            }
            Effect::Pure | Effect::Magnitude | Effect::SquareRoot => {
                let traits = Traits { taint: 0, ..self.executor.trace.result_traits() };
                self.executor.heap.terms.atom(Kind::Pure(self.callee.0, a, b), traits)
            }
            Effect::Object => self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT),
            Effect::Caught => {
                state.exception.take().unwrap_or_else(|| self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT))
            }
            Effect::Failure => self.executor.failure(state),
            Effect::Load => {
                let bytes = if operands.len() > 1 { b.offset.clamp(1, 8) } else { self.executor.heap.word() };
                let traits = if operands.len() > 1 {
                    Traits::within(Range::of_type(bytes as u8 * 8, true))
                } else {
                    Traits::POINTER
                };
                let target = self.reach(operands[0], Value::int(bytes), Mode::Read)?;
                let value = target.map(|target| self.executor.heap.load(&mut self.state, target, bytes, traits, false));
                value
                    .filter(|value| !value.is_uninitialised())
                    .unwrap_or_else(|| self.executor.heap.terms.fresh(Kind::Fresh, traits))
            }
            Effect::Peek => {
                let is_inside =
                    |target: &Target| target.offset.constant().is_some_and(|at| (0..target.limits.high).contains(&at));
                let target = self.executor.heap.target(state, a).filter(is_inside);
                let value = target.map(|target| {
                    self.executor.heap.load(state, target, self.executor.heap.word(), Traits::POINTER, false)
                });
                value.filter(|value| !value.is_uninitialised()).unwrap_or(Value::ZERO)
            }
            Effect::Length => {
                self.taint = self.taint.max(self.executor.heap.taint_in_string(&self.state, a).unwrap_or(0));
                let access = self.access(operands[0], Value::ZERO, Mode::Read);
                self.executor.measure(&mut self.state, access, self.unit, operands.get(1).map(|most| most.0))?
            }
            _ => {
                self.touch_memory(effect, operands)?;
                Value::ZERO
            }
        })
    }

    /// An unknown value of the call's type, or one between two bounds.
    fn number(&mut self, bounds: &[Given], taint: Stamp) -> Result<Value, Halt> {
        let state = &mut self.state;
        let &[(low, _), (high, _)] = bounds else {
            let traits = Traits { taint, ..self.executor.trace.result_traits() };
            return Ok(self.executor.heap.terms.fresh(Kind::Fresh, traits));
        };
        let range = Range::new(low.constant().unwrap_or(i64::MIN), high.constant().unwrap_or(i64::MAX));
        let number = self.executor.heap.terms.fresh(
            Kind::Fresh,
            Traits { taint, ..Traits::within(if range.is_empty() { Range::exactly(range.high) } else { range }) },
        );
        let mut solver = self.executor.heap.solver(state);
        for (small, large) in [(low, number), (number, high)].into_iter().filter(|_| !range.is_empty()) {
            let gap = solver.terms.subtract(large, small);
            // A size too large to be signed bounds nothing.
            if solver.range(large).high >= 0 || large == number {
                solver.assume(gap, Range::NATURAL);
            }
        }
        Ok(number)
    }

    pub(super) fn reach(&mut self, pointer: Given, bytes: Value, mode: Mode) -> Result<Option<Target>, Halt> {
        // With nothing to read or write, even a null pointer does no harm.
        let may_be_empty = self.state.constraints.may_be(&self.executor.heap.terms, bytes, 0);
        if mode != Mode::Use
            && may_be_empty
            && (bytes.constant().is_some() || self.executor.heap.range(&self.state, pointer.0).single().is_some())
        {
            return Ok(None);
        }
        let access = self.access(pointer, bytes, mode);
        self.executor.access(&mut self.state, access)
    }

    /// A count of characters as bytes, unless it is one that no object has.
    fn counted(&mut self, (count, operand): Given) -> Value {
        if self.executor.check_size(&mut self.state, count, operand, self.callee) {
            self.executor.heap.terms.scale(count, self.unit)
        } else {
            self.executor
                .heap
                .terms
                .fresh(Kind::Fresh, Traits { imprecise: true, ..Traits::within(Range::new(1, FAR)) })
        }
    }

    fn touch_memory(&mut self, effect: Effect, operands: &[Given]) -> Result<(), Halt> {
        match (effect, operands) {
            (Effect::Use, &[pointer])
                if self.executor.heap.terms.traits(pointer.0.term).pointer || self.is_pointer(pointer.1) =>
            {
                self.reach(pointer, Value::ZERO, Mode::Use)?;
            }
            (Effect::Use, &[handle]) => {
                self.executor.is_dead(&self.state, self.access(handle, Value::ZERO, Mode::Use), handle.0.term, true);
            }
            (Effect::Read | Effect::Send, &[pointer, count]) => {
                let bytes = self.counted(count);
                if let Some(target) = self.reach(pointer, bytes, Mode::Read)? {
                    self.check_set(self.access(pointer, bytes, Mode::Read), target, effect == Effect::Send);
                }
            }
            (Effect::Room | Effect::Write | Effect::Receive, &[pointer, count]) => {
                let bytes = self.counted(count);
                if let Some(target) = self.reach(pointer, bytes, Mode::Write)?.filter(|_| effect != Effect::Room) {
                    let taint = match effect {
                        Effect::Receive => self.executor.trace.mark(),
                        _ => self.taint,
                    };
                    self.executor.heap.havoc_range(&mut self.state, target, bytes, taint);
                }
            }
            (Effect::Fill, &[pointer, (value, _), count]) => {
                let bytes = self.counted(count);
                if let Some(target) = self.reach(pointer, bytes, Mode::Write)? {
                    self.executor.heap.fill(
                        &mut self.state,
                        target,
                        self.executor.trace.stamped(value),
                        self.unit,
                        bytes,
                    );
                }
            }
            (Effect::Copy, &[destination, source, count]) => {
                let bytes = self.counted(count);
                match (self.reach(destination, bytes, Mode::Write)?, self.reach(source, bytes, Mode::Read)?) {
                    (Some(to), Some(from)) => self.executor.heap.copy(&mut self.state, to, from, bytes),
                    (Some(to), None) => self.executor.heap.havoc_range(&mut self.state, to, bytes, 0),
                    (None, Some(from)) => self.executor.heap.expose(&mut self.state, from.base),
                    (None, None) => {}
                }
            }
            (Effect::Zero, &[(block, _)]) => {
                let everything = Value::int(FAR);
                self.executor.heap.fill(
                    &mut self.state,
                    self.executor.heap.start_of(block.term),
                    self.executor.trace.stamped(Value::ZERO),
                    1,
                    everything,
                );
            }
            (Effect::Replicate, &[(block, _), (source, _), (count, _)]) => {
                let bytes = self.executor.heap.terms.scale(count, self.unit);
                match self.executor.heap.target(&self.state, source).filter(|from| from.offset.offset.abs() < FAR) {
                    Some(from) => {
                        self.executor.heap.copy(&mut self.state, self.executor.heap.start_of(block.term), from, bytes)
                    }
                    None => self.executor.heap.havoc_object(&mut self.state, block.term, false),
                }
            }
            (Effect::Store, &[pointer, (value, _), ref size @ ..]) => {
                let room = self
                    .executor
                    .heap
                    .terms
                    .base(pointer.0)
                    .and_then(|base| self.executor.heap.size(base)?.constant())
                    .unwrap_or(FAR);
                let bytes = size.first().map_or(self.executor.heap.word().min(room), |size| size.0.offset).clamp(1, 8);
                let checked =
                    if size.is_empty() && !self.executor.heap.terms.traits(value.term).pointer { 1 } else { bytes };
                match self.reach(pointer, Value::int(checked), Mode::Write)? {
                    Some(target) => self.executor.heap.store(
                        &mut self.state,
                        target,
                        bytes,
                        self.executor.trace.stamped(value),
                        false,
                    ),
                    None => self.executor.heap.escape(&mut self.state, value),
                }
            }
            (Effect::Terminate, &[(pointer, _), (length, _)]) => {
                if let Some(target) = self.executor.heap.target(&self.state, pointer).filter(|target| {
                    self.executor.heap.range(&self.state, length).low < FAR / 8 && target.offset.offset.abs() < FAR
                }) {
                    self.executor.heap.terminate(&mut self.state, target, length, self.unit);
                }
            }
            _ => return self.steer(effect, operands),
        }
        Ok(())
    }

    fn is_pointer(&self, operand: Operand) -> bool {
        self.invocation.call.arguments.contains(&(operand, Scalar::Pointer))
    }

    /// Checks that bytes which a function reads, or sends out of the program, have been set.
    fn check_set(&mut self, access: Access, target: Target, is_sent: bool) {
        let (Some(start), object) = (target.offset.constant(), target.base) else { return };
        let length = self
            .executor
            .heap
            .range(&self.state, access.bytes)
            .low
            .clamp(0, target.limits.high.saturating_sub(start).max(0));
        let cells = self.executor.heap.cells(&self.state, object, start, start + length);
        match cells.iter().find(|cell| cell.content.uninitialised_since().is_some()) {
            Some(&Cell { content: Content::Uninitialised(since), start, end, .. }) if is_sent => {
                self.executor.announce(
                    &self.state,
                    &Event::UninitialisedSent { access, object, bytes: Range::new(start, end - 1), since },
                );
            }
            Some(&Cell { content: Content::Uninitialised(since), .. }) if cells.len() == 1 => {
                self.executor.announce(
                    &self.state,
                    &Event::UninitialisedRead { what: Uninitialised::Memory { object, access }, since },
                );
            }
            _ => {}
        }
    }

    /// The effects on what escapes, on sinks, and on the path itself.
    fn steer(&mut self, effect: Effect, operands: &[Given]) -> Result<(), Halt> {
        let (value, operand) = operands.first().copied().unwrap_or((Value::ZERO, Operand::Unknown));
        let (base, by, state) = (self.executor.heap.terms.base(value), self.callee, &mut self.state);
        match effect {
            Effect::Keep => self.executor.heap.escape(state, value),
            Effect::Expose => base.into_iter().for_each(|base| self.executor.heap.expose(state, base)),
            Effect::Forget => base.into_iter().for_each(|base| self.executor.heap.havoc_object(state, base, false)),
            Effect::Clobber => self.executor.heap.havoc_all(state),
            Effect::Opaque => {
                let others = self
                    .invocation
                    .arguments
                    .iter()
                    .filter(|&&argument| operands.iter().all(|named| named.0 != argument));
                others.for_each(|&argument| self.executor.heap.escape_and_write(state, argument));
                self.executor.heap.havoc_all(state);
            }
            Effect::Command => self.check_sink(Sink::Command, operands[0]),
            Effect::Shell
                if self
                    .executor
                    .heap
                    .known_string(state, value, 1)
                    .is_some_and(|flag| flag == b"-c".map(u32::from)) =>
            {
                self.check_sink(Sink::Command, operands[1]);
            }
            Effect::Shell => {}
            Effect::FormatList => {
                self.check_sink(Sink::Format, operands[0]);
                let access = self.access(operands[0], Value::ZERO, Mode::Read);
                self.executor.measure(&mut self.state, access, self.unit, None)?;
            }
            Effect::TestPath => drop(self.executor.trace.record(state, What::PathTested(value, by))),
            Effect::UsePath => {
                let tested = self.executor.trace.path(state).find_map(|(stamp, step)| match step.what {
                    What::PathTested(path, tester) if path == value => Some((stamp, tester)),
                    _ => None,
                });
                if let Some((tested, tester)) = tested {
                    let taint = self.executor.heap.taint_in_string(state, value);
                    self.executor.announce(state, &Event::PathRaced { operand, tested, tester, by, taint });
                }
            }
            Effect::When | Effect::Suppose => {
                let is_open = self.executor.heap.range(state, value).single().is_none();
                let mut is_tainted = false;
                self.executor
                    .heap
                    .terms
                    .visit_sources(value, &mut |atom| is_tainted |= self.executor.heap.terms.traits(atom).taint != 0);
                if is_open
                    && (effect == Effect::Suppose && !is_tainted
                        || state.constraints.is_imprecise(&self.executor.heap.terms, value))
                {
                    state.suspect_before(self.executor.trace.now());
                }
                if !self.executor.heap.solver(state).assume_not(value, 0) {
                    return Err(Halt);
                }
                if let (true, Kind::IsZero(tested)) = (is_open, *self.executor.heap.terms.kind(value.term)) {
                    self.executor.suspect_if_null(state, tested);
                }
            }
            Effect::Starve => {
                state.fail_allocation(self.executor.trace.here.frame != 0 || self.executor.program.model(by).is_none())
            }
            Effect::Return => self.result = Some(value),
            Effect::Throw => {
                base.into_iter().for_each(|base| self.executor.heap.expose(state, base));
                (self.throws, state.thrown, state.exception) =
                    (true, self.executor.trace.record(state, What::Thrown), base.map(Value::of));
            }
            _ => return Err(Halt),
        }
        Ok(())
    }

    pub(super) fn check_sink(&mut self, sink: Sink, (text, operand): Given) {
        let taint = self.executor.heap.taint_in_string(&self.state, text);
        let is_literal = |case: &mut Self| {
            case.executor.heap.known_string(&case.state, text, case.unit).is_some() || text == Value::ZERO
        };
        if taint.is_some() || self.executor.options.advice && self.executor.trace.here.frame == 0 && !is_literal(self) {
            self.executor.announce(&self.state, &Event::Reaches { sink, operand, by: self.callee, taint });
        }
    }

    /// The effects that take a family of resources.
    fn manage(&mut self, effect: Effect, family: &Family, operands: &[Given]) -> Value {
        let memory = Traits { range: Range::ADDRESS, ..Traits::POINTER };
        let (owned, traits) = (Role::Owned(family.clone()), self.executor.handle_traits());
        match (effect, operands) {
            (Effect::Allocate, &[(size, operand)]) => {
                let size = self
                    .executor
                    .check_size(&mut self.state, size, operand, self.callee)
                    .then(|| self.executor.heap.terms.scale(size, self.unit));
                self.executor.heap.create(&mut self.state, owned, size, memory, self.executor.trace.mark())
            }
            (Effect::Reallocate, &[old, size]) => {
                let new = self.manage(Effect::Allocate, family, &[size]);
                let from = self
                    .executor
                    .heap
                    .target(&self.state, old.0)
                    .filter(|from| self.executor.heap.is_held(&self.state, from.base));
                if let Some(from) = from {
                    match self.executor.heap.size(from.base).filter(|size| size.constant().is_some()) {
                        Some(bytes) => {
                            self.executor.heap.copy(&mut self.state, self.executor.heap.start_of(new.term), from, bytes)
                        }
                        None => [from.base, new.term]
                            .into_iter()
                            .for_each(|base| self.executor.heap.havoc_object(&mut self.state, base, false)),
                    }
                }
                self.executor.release(&mut self.state, family, old.0, old.1);
                self.executor.heap.solver(&mut self.state).assume(new, Range::at_least(1));
                new
            }
            // Anyone who has seen a counted object may hold a reference of their own.
            (Effect::Drop, &[(pointer, _)]) if !self.executor.heap.is_private(&self.state, pointer.term) => {
                self.executor.heap.escape(&mut self.state, pointer);
                Value::ZERO
            }
            (Effect::Release | Effect::Drop, &[(pointer, operand)]) => {
                self.executor.release(&mut self.state, family, pointer, operand);
                Value::ZERO
            }
            (Effect::Borrow, _) => self.executor.heap.create(
                &mut self.state,
                Role::Borrowed(family.clone()),
                None,
                Traits::OBJECT,
                self.executor.trace.mark(),
            ),
            _ => self.executor.heap.create(&mut self.state, owned, None, traits, self.executor.trace.mark()),
        }
    }
}
