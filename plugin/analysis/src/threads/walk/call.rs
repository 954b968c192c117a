//! Calls: by a model, by following the callee, or as something that cannot be seen.

use super::{Exits, OutOfSteps, Scope, Unread, Walk};
use crate::models::Effect;
use crate::program::Body;
use crate::threads::index::{JOINS, LOCKS, ORDERS, UNLOCKS, is_label};
use crate::threads::log::Act;
use crate::threads::state::{Exposure, State};
use crate::threads::value::{Kind, Mask, ThreadId, Value, digest};
use coretrace_ir::{Call, Op, Operand, Parameter, Passing, Scalar, Terminator};
use smallvec::SmallVec;

/// The native stack that one call of the walk may take, and what is added when less than that is left.
const STACK_NEEDED: usize = 256 << 10;
const STACK_ADDED: usize = 4 << 20;

pub struct Invocation<'c> {
    pub target: Value,
    pub arguments: &'c [Value],
    pub result: Option<Scalar>,
}

impl<'a> Walk<'_, 'a> {
    pub(super) fn call(
        &mut self,
        call: &Call,
        result: Option<Scalar>,
        registers: &[Value],
        state: State,
    ) -> Result<Exits, OutOfSteps> {
        let (mut target, body) = (self.evaluate(registers, call.callee), self.frame().body);
        if !self.names.atoms.is_object(target)
            && let Some(callee) = self.index.tables.callee(body.entity, call.callee)
        {
            target = self.address_of(callee);
        }
        let arguments: SmallVec<[_; 6]> = call.arguments.iter().map(|it| self.evaluate(registers, it.0)).collect();

        let invocation = Invocation { target, arguments: &arguments, result };
        let (refusal, rows) = (self.refusal(&invocation, &state), self.rows(call.callee, target));
        let mut exits = Vec::new();
        for &row in rows {
            let target = self.address_of(row);
            exits.extend(self.invoke(&Invocation { target, ..invocation }, state.clone())?);
        }
        if rows.is_empty() {
            if !self.names.atoms.is_object(target) && self.may_reach_code(call.callee) {
                self.note_unfollowed();
            }
            exits = self.invoke(&invocation, state)?;
        }
        exits.extend(refusal);
        // Code that does not look whether its wait has timed out takes it not to.
        if exits.len() > 1
            && let Kind::Entity(callee) = self.kind(target)
            && self.index.models[callee].as_ref().is_some_and(|it| it.applies(|effect, _| effect == Effect::Take))
            && !self.uses_result()
        {
            exits.truncate(1);
        }
        exits.retain(|_| !call.no_return);
        Ok(exits)
    }

    pub(super) fn invoke(&mut self, invocation: &Invocation, mut state: State) -> Result<Exits, OutOfSteps> {
        let (index, program) = (self.index, self.index.program);
        state.may_have_ended = false;
        let Kind::Entity(callee) = self.kind(invocation.target) else {
            self.expose_locks(&mut state, invocation.arguments);
            return Ok(self.pass_over(invocation, state, true));
        };
        let label = match index.models[callee].as_deref() {
            Some(model) if !is_label(model) => return self.apply(model, callee, invocation, state),
            label => label,
        };
        if let Some(label) = label {
            let Some(labelled) = self.apply(label, callee, invocation, state)?.pop() else { return Ok(Vec::new()) };
            state = labelled.0;
        }
        let body = program.body(callee).filter(|_| program.entities[callee].trusted);
        let mut exits = match (program.model(callee), body) {
            (Some(model), _) => self.apply_plain(model, callee, invocation, state)?,
            (None, Some(body)) => self.inline(body, invocation, state)?,
            (None, None) => {
                let may_order = label.is_none() && !program.entities[callee].attributes().read_only;
                if may_order {
                    self.expose_locks(&mut state, invocation.arguments);
                }
                self.pass_over(invocation, state, may_order)
            }
        };
        exits.retain(|_| !program.entities[callee].attributes().no_return);
        Ok(exits)
    }

    fn inline(&mut self, body: Body<'a>, invocation: &Invocation, mut state: State) -> Result<Exits, OutOfSteps> {
        let (reach, size) = (self.index.reach[body.entity], self.index.slice(body).size());
        let starts_thread = self.frames[self.floor..].iter().all(|frame| frame.body.system);
        let wrapper = self.wrappers.get(&body.entity);
        // A wrapper's count is known only in an object that the walk has seen made.
        if wrapper.is_some_and(|wrapper| wrapper.counts)
            && self.scope == Scope::Function
            && !invocation.arguments.iter().any(|&argument| self.names.atoms.is_new(argument))
        {
            state.held.iter_mut().for_each(|held| held.exposure = Exposure::Earlier);
            return Ok(self.pass_over(invocation, state, false));
        }
        if reach == 0 && self.is_look_up(invocation) {
            return Ok(self.pass_over(invocation, state, false));
        }
        if wrapper.is_some() && size <= self.budget.trivial {
            self.assume_locks(&mut state, body, invocation);
        }
        let is_needed = wrapper.is_some() || body.system && reach != 0 || starts_thread;
        let is_wanted = match self.scope {
            Scope::Program => reach != 0,
            Scope::Function => reach & LOCKS != 0 && (1..self.budget.nesting).contains(&state.held.len()),
        };
        let essential = is_needed || is_wanted && self.steps < self.thread_inlining;
        let outer = self.inlining;
        if self.frame().essential {
            self.inlining = self
                .thread_inlining
                .min(self.steps + if state.held.is_empty() { self.budget.call } else { self.budget.locked_call });
        }
        // A guard of the C++ library reaches its lock through small functions.
        let is_part = body.system && size <= self.budget.trivial && self.frame().body.system && self.frame().essential;
        let is_affordable = (self.steps < self.inlining || self.is_near_task())
            && state.held.len() < self.budget.nesting
            && self.may_matter(body, invocation, &state)
            && (body.system || size <= self.budget.callee);
        let is_recursive = || self.frames[self.floor..].iter().any(|frame| frame.body.entity == body.entity);
        let exits = if (essential || is_part || is_affordable) && !is_recursive() {
            let arguments = self.pass(body, invocation.arguments, &mut state);
            let (before, masks_once) =
                (state.held.len(), !state.is_masked_twice && state.held.last().is_some_and(|it| self.is_mask(it.lock)));
            let mut exits = stacker::maybe_grow(STACK_NEEDED, STACK_ADDED, || {
                self.run(body, &arguments, state, essential || is_part)
            })?;
            // A wrapper that may give up before it unlocks has its reasons, and the caller has done its part.
            if wrapper.is_some() && size <= self.budget.trivial && exits.iter().any(|exit| exit.0.held.len() < before) {
                // One that counts requests unmasks for the last.
                exits.retain(|exit| !masks_once || exit.0.held.len() < before);
                exits.iter_mut().for_each(|exit| exit.0.may_be_infeasible |= exit.0.held.len() == before);
            }
            exits
        } else {
            if !body.system && !is_recursive() {
                self.note_unfollowed();
            }
            state.may_be_infeasible |= wrapper.is_some();
            if reach & JOINS != 0 {
                let any = self.fresh();
                self.join(&mut state, any);
            }
            if self.is_firmware() {
                self.pass_over_in_firmware(body, invocation, state)
            } else {
                self.pass_over(invocation, state, reach != 0 || !body.system)
            }
        };
        self.inlining = outer;
        Ok(exits)
    }

    /// Whether the call graph has a function with code among the targets of a pointer.
    fn may_reach_code(&self, pointer: Operand) -> bool {
        let program = self.index.program;
        let targets =
            program.indirect.of(self.frame().body.entity, pointer).map(|call| &program.indirect.sets[call.set]);
        targets.is_some_and(|targets| targets.iter().any(|&id| program.entities[id].symbol.body().is_some()))
    }

    fn note_unfollowed(&mut self) {
        if self.log.unfollowed.is_none() && self.thread != ThreadId(0) {
            let caller = self.frames[self.floor..].iter().rfind(|frame| !frame.body.system);
            self.log.unfollowed = caller.map(|frame| frame.body.entity);
        }
    }

    fn pass_over_in_firmware(&mut self, body: Body, invocation: &Invocation, mut state: State) -> Exits {
        let (reach, function) = (self.index.reach[body.entity], body.function);
        if !function.blocks.values().iter().any(|block| matches!(block.terminator, Terminator::Return(_))) {
            return Vec::new();
        }
        self.log.threads[self.thread].is_partly_followed = true;
        state.may_have_ended = reach != 0;
        let has_assembly =
            function.insts.values().iter().any(|inst| matches!(inst.op, Op::Unknown { writes: true, .. }));
        if has_assembly {
            self.unseen(&mut state, Unread::Assembly);
        }
        // One that leaves a mask set is a wrapper, and those are followed. This one may only have waited or signalled.
        self.log.threads[self.thread].has_unseen_signals |= reach & ORDERS != 0;
        let mut exits = self.pass_over(invocation, state, false);
        if reach & (LOCKS | UNLOCKS) != 0 && invocation.result != Some(Scalar::Pointer) {
            let source = self.source(Value::ZERO, false);
            exits[0].1 = self.names.atoms.fresh(Some(source));
        }
        exits
    }

    /// A wrapper may do nothing when its lock is null, as in a build for one thread. Threads that meet have a lock.
    fn assume_locks(&self, state: &mut State, wrapper: Body, invocation: &Invocation) {
        for (parameter, &argument) in wrapper.function.parameters.iter().zip(invocation.arguments) {
            if parameter.scalar == Scalar::Pointer && argument.offset == 0 && self.truth(state, argument).is_none() {
                self.assume(state, argument, true);
            }
        }
    }

    /// A call that turns constants into a pointer.
    fn is_look_up(&self, Invocation { arguments, result, .. }: &Invocation) -> bool {
        let is_constant = !arguments.is_empty() && arguments.iter().all(|argument| argument.constant().is_some());
        is_constant && self.scope == Scope::Function && *result == Some(Scalar::Pointer)
    }

    /// The walk of one function has no use for a callee that is given nothing of the objects at hand.
    fn may_matter(&self, body: Body, invocation: &Invocation, state: &State) -> bool {
        let is_at_hand = |argument: &Value| match self.kind(*argument) {
            Kind::Entity(global) => !self.index.program.is_unchanging(global),
            Kind::Parameter(_) | Kind::Content(..) | Kind::Indexed(..) => true,
            _ => body.system,
        };
        self.scope == Scope::Program
            || body.system && invocation.arguments.is_empty()
            || self.frames.len() == 1 && !state.held.is_empty() && invocation.arguments.is_empty()
            || invocation.arguments.iter().any(is_at_hand)
    }

    /// Gives the callee its own copy of each struct that is passed by value.
    fn pass(&mut self, body: Body, arguments: &[Value], state: &mut State) -> SmallVec<[Value; 6]> {
        let pass = |(index, (&argument, parameter)): (usize, (&Value, &Parameter))| {
            let Passing::Copied(bytes) = parameter.passing else { return argument };
            let own = self.names.atoms.of(Kind::Heap(digest((self.context(), index))));
            self.access(state, argument, bytes as i64, Act::Read);
            self.copy(state, own, argument, bytes as i64);
            own
        };
        arguments.iter().zip(&body.function.parameters).enumerate().map(pass).collect()
    }

    /// Code that cannot be seen may wait for any thread, and wake any. In firmware it may mask and unmask instead.
    pub(super) fn unseen(&mut self, state: &mut State, kind: Unread) -> Value {
        let source = self.source(Value::ZERO, false);
        if self.is_firmware() {
            self.note_unread(state, kind);
            for held in &mut state.held {
                match (self.kind(held.lock), kind) {
                    (Kind::Mask(Mask::Interrupts), Unread::Assembly) => held.exposure = Exposure::Last,
                    (Kind::Mask(_), Unread::Call) => held.exposure = Exposure::Earlier,
                    _ => {}
                }
            }
            state.may_have_ended = kind == Unread::Call;
        } else {
            self.release(Value::ZERO, false);
            self.acquire(source);
        }
        self.names.atoms.fresh(Some(source))
    }

    fn pass_over(&mut self, invocation: &Invocation, mut state: State, may_order: bool) -> Exits {
        for &argument in invocation.arguments {
            self.give_away(&mut state, argument);
            self.forget(&mut state, argument);
        }
        let mut result = self.result_of(invocation);
        if may_order && (self.log.threads.len() > 1 || self.is_firmware()) {
            let unseen = self.unseen(&mut state, Unread::Call);
            result = if invocation.result == Some(Scalar::Pointer) { result } else { unseen };
        }
        vec![(state, result)]
    }

    /// A pointer is a new one each time. A number is the same for the same call, so that two tests of it agree.
    pub(super) fn result_of(&mut self, invocation: &Invocation) -> Value {
        self.names.atoms.of(match invocation.result {
            _ if self.is_look_up(invocation)
                && let Kind::Entity(callee) = self.kind(invocation.target) =>
            {
                Kind::Named(callee, digest(invocation.arguments))
            }
            Some(Scalar::Pointer) => Kind::Result(self.context()),
            _ => Kind::Derived(digest((invocation.target, invocation.arguments, self.thread))),
        })
    }
}
