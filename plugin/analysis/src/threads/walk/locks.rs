//! Locks and condition variables.

use super::call::Invocation;
use super::{Frame, Scope, Walk};
use crate::models::Effect;
use crate::threads::log::{Act, Incident, Nesting};
use crate::threads::state::{Exposure, Held, Mode, State, Woken};
use crate::threads::value::{Kind, Value};
use coretrace_ir::{InstId, Linkage, Operand};

impl Walk<'_, '_> {
    /// Waits for a lock. `recursive` is `None` if that depends on how the lock was set up.
    pub(super) fn lock(&mut self, state: &mut State, lock: Value, mode: Mode, recursive: Option<Value>) {
        let wanted = Held { lock, mode, site: self.site(), exposure: Exposure::Never };
        if let Some(&first) = state.held.iter().find(|held| held.lock == lock) {
            if !state.may_be_infeasible
                && first.exposure == Exposure::Never
                && !recursive.map_or_else(|| self.may_be_recursive(state, lock), |it| it != Value::ZERO)
            {
                self.log.relocks.push((self.context(), first, wanted.site));
            }
        } else {
            self.log.first_locks.insert(self.context());
            let mut nearest = state.held[state.held.len().saturating_sub(self.budget.nesting)..].to_vec();
            nearest.retain(|held| !self.is_mask(held.lock));
            for outer in nearest.into_iter().filter(|held| held.mode != Mode::Once && !state.may_be_infeasible) {
                if self.handler.is_none() && self.is_first((self.thread, wanted.site, outer.lock, lock)) {
                    let at = self.moment(state);
                    self.log.nestings.push(Nesting { at, outer, wanted });
                }
            }
        }
        self.hold(state, lock, mode);
    }

    /// Code that looks at the result of taking a second lock must release the first if that fails.
    pub(super) fn refusal(&self, invocation: &Invocation, state: &State) -> Option<(State, Value)> {
        let Kind::Entity(callee) = self.kind(invocation.target) else { return None };
        (self.scope == Scope::Function && self.frames.len() == 1 && !state.held.is_empty() && state.refused.is_none())
            .then_some(())?;
        let waits = |effect, _: &[_]| matches!(effect, Effect::Lock | Effect::LockShared);
        self.index.models[callee].as_ref().filter(|model| model.applies(waits))?;
        let refused = invocation.arguments.first().copied().filter(|&lock| state.held.iter().all(|it| it.lock != lock));
        (self.uses_result() && refused.is_some()).then(|| (State { refused, ..state.clone() }, Value::int(-1)))
    }

    /// Whether the running call's result is used at once.
    pub(super) fn uses_result(&self) -> bool {
        let &Frame { body, position, .. } = self.frame();
        let (own, mut is_used) = (Operand::Inst(InstId(position)), false);
        if let Some(next) = body.function.insts.get(InstId(position + 1)) {
            next.op.for_each_operand(|operand| is_used |= operand == own);
        }
        is_used
            || self.is_firmware() && body.function.blocks.values().iter().any(|it| it.terminator.operand() == Some(own))
    }

    fn may_be_recursive(&mut self, state: &State, lock: Value) -> bool {
        let program = self.index.program;
        let attributes = self.load(state, lock, 1);
        let is_blank = |global| {
            let data = program.definition(global).and_then(|global| global.initializer.as_ref());
            data.is_some_and(|data| data.bytes.iter().skip(lock.offset as usize).all(|&byte| byte == 0))
        };
        match self.kind(lock) {
            _ if attributes == Value::ZERO && self.names.atoms.is_new(lock) => false,
            _ if self.index.has(Effect::Reentrant) => true,
            Kind::Entity(global) => !is_blank(global),
            Kind::Named(..) => true,
            _ => attributes != Value::ZERO && !program.whole,
        }
    }

    pub(super) fn hold(&mut self, state: &mut State, lock: Value, mode: Mode) {
        if self.is_mask(lock) {
            return self.hold_mask(state, lock);
        }
        self.access(state, lock, 1, Act::Synchronise);
        match state.lent.iter().position(|&lent| lent == lock) {
            Some(at) => _ = state.lent.remove(at),
            None if lock == Value::ZERO => {}
            None => state.held.push(Held { lock, mode, site: self.site(), exposure: Exposure::Never }),
        }
    }

    pub(super) fn unlock(&mut self, state: &mut State, lock: Value) {
        let atoms = &self.names.atoms;
        let exact = state.held.iter().rposition(|held| held.lock == lock);
        let Some(at) = exact.or_else(|| state.held.iter().rposition(|held| atoms.may_alias(held.lock, lock))) else {
            // Start-up code unmasks what the hardware has masked.
            if self.is_mask(lock) && self.scope == Scope::Program {
                return;
            }
            self.log.borrows = true;
            if !state.may_be_infeasible {
                self.log.borrowed.insert(lock);
            }
            return state.lent.extend((!state.lent.contains(&lock)).then_some(lock));
        };
        let held = state.held.remove(at);
        self.log.released.insert(held.lock);
        let has_returned = |function| self.frames.iter().all(|frame| frame.body.entity != function);
        let class = |lock| self.names.lock_classes(lock).pop();
        if (!state.may_be_infeasible || self.scope == Scope::Program)
            && (exact.is_some() || class(lock).zip(class(held.lock)).is_none_or(|(a, b)| a == b))
        {
            self.log
                .handing
                .extend(self.names.chain(held.site).map(|step| step.function).filter(|&it| has_returned(it)));
        }
        if !self.is_mask(held.lock) {
            self.release(held.lock, false);
        }
        // A function that only waits may be called from a loop that tests.
        let root = self.frames[0].body.entity;
        let has_no_caller = self.floor > 0 || self.index.callers[root].is_empty();
        if let Some(woken) = state.woken.take().filter(|woken| woken.acted || !woken.in_loop && has_no_caller) {
            self.incident(Incident::UntestedWait(woken.site));
        }
    }

    /// Code that is elsewhere may release the locks that it can name.
    pub(super) fn expose_locks(&self, state: &mut State, arguments: &[Value]) {
        for held in &mut state.held {
            let mut owner = self.names.atoms.array_of(held.lock);
            while let Kind::Content(holder, _) = self.kind(owner)
                && arguments.iter().all(|it| it.atom != owner.atom)
            {
                owner = holder;
            }
            let is_exported = |id| self.index.program.entities[id].symbol.linkage != Linkage::Internal;
            let is_named = matches!(self.kind(owner), Kind::Entity(id) if is_exported(id) && !self.index.program.whole);
            if is_named || arguments.iter().any(|argument| argument.atom == owner.atom) {
                held.exposure = Exposure::Last;
            }
        }
    }

    pub(super) fn wait(&mut self, state: &mut State, condition: Value) {
        self.log.borrows |= state.held.is_empty();
        let source = self.source(condition, false);
        state.held.last().into_iter().for_each(|held| self.release(held.lock, false));
        self.acquire(source);
        let in_loop = self.frames[self.floor..].iter().any(|frame| frame.iterations != 0);
        state.woken = Some(Woken { site: source.site, in_loop, acted: false });
    }
}
