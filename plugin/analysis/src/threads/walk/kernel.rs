//! The effects of kernels: tasks, masks, semaphores and calls that wait.

use super::{OutOfSteps, Scope, Unread, Walk};
use crate::models::Effect;
use crate::program::EntityId;
use crate::threads::firmware::Firmware;
use crate::threads::hazard::Role;
use crate::threads::log::{Incident, Thread};
use crate::threads::state::{Exposure, Held, Mode, State};
use crate::threads::value::{Kind, Mask, Value};

/// The timeout that never ends.
const FOREVER: Value = Value::int(-1);

/// How a call goes on after an effect.
pub enum Next {
    Value(Value),
    Plain,
    Ends,
}

impl Walk<'_, '_> {
    pub(super) fn serve(
        &mut self,
        state: &mut State,
        callee: EntityId,
        effect: Effect,
        operands: &[Value],
    ) -> Result<Next, OutOfSteps> {
        let (a, b) = (operands.first().copied().unwrap_or(Value::ZERO), operands.get(1).copied());
        match effect {
            Effect::Task => {
                let task = self.spawn(state, Role::Task, a, &operands[2..])?;
                if let Some(own) = self.task(task) {
                    own.urgency = b.and_then(Value::constant);
                    own.threshold = own.urgency.map(|urgency| urgency.saturating_sub(1));
                }
                return Ok(Next::Value(task));
            }
            Effect::Threshold if let Some(task) = self.task(a) => task.threshold = b.and_then(Value::constant),
            Effect::Endless if let Some(task) = self.task(a) => task.is_endless = b != Some(Value::ZERO),
            Effect::EndTask => match self.kind(a) {
                kind if a == Value::ZERO || kind == Kind::Handle(self.thread) => {
                    self.finish(state, Value::ZERO);
                    return Ok(Next::Ends);
                }
                Kind::Handle(_) => {}
                _ => state.may_have_ended = true,
            },
            Effect::Schedule => {
                self.note_set_up(&state.memory);
                return Ok(Next::Ends);
            }
            Effect::OnInterrupt => _ = self.spawn(state, Role::Interrupt, a, &operands[1..])?,
            Effect::OnTimer => _ = self.spawn(state, Role::Timer, a, &operands[1..])?,
            Effect::InInterrupt if self.scope == Scope::Program => {
                return Ok(Next::Value(Value::int((self.role() == Role::Interrupt).into())));
            }
            Effect::Reschedule => self.note_unread(state, Unread::Scheduling),
            Effect::TaskOnly => self.refuse_in_handler(state, callee),
            Effect::Sleep if a != Value::ZERO => self.sleep(state, callee, a, b.is_some()),
            Effect::Mask => {
                let mask = b.unwrap_or_else(|| self.names.atoms.of(Kind::Mask(Mask::Interrupts)));
                self.set_mask(state, mask, a.constant().is_some_and(|level| level != 0));
            }
            Effect::Masked => {
                let mask =
                    operands.first().copied().unwrap_or_else(|| self.names.atoms.of(Kind::Mask(Mask::Interrupts)));
                return Ok(Next::Value(Value::int(state.held.iter().any(|held| held.lock == mask).into())));
            }
            Effect::CriticalSection => return Ok(Next::Value(self.names.atoms.of(Kind::Mask(Mask::Critical)))),
            Effect::Scheduler => return Ok(Next::Value(self.names.atoms.of(Kind::Mask(Mask::Scheduler)))),
            Effect::NewLock => {
                let lock = self.names.atoms.of(Kind::Heap(self.context()));
                self.names.mutexes.insert(lock);
                return Ok(Next::Value(lock));
            }
            Effect::Take => self.take(state, a, b == Some(FOREVER), operands.get(2).copied()),
            Effect::Give if self.is_mutex(a) || state.held.iter().any(|held| held.lock == a) => self.unlock(state, a),
            Effect::Give if self.is_used_as_lock(a) && !state.held.is_empty() => self.unlock(state, a),
            Effect::Give => self.release(a, false),
            _ => {}
        }
        Ok(Next::Plain)
    }

    fn task(&mut self, handle: Value) -> Option<&mut Thread> {
        if let Kind::Handle(thread) = self.kind(handle) { Some(&mut self.log.threads[thread]) } else { None }
    }

    fn is_mutex(&self, semaphore: Value) -> bool {
        let is_known = |it: &Firmware| it.semaphores.is_mutex(&self.names.lock_classes(semaphore));
        self.names.mutexes.contains(&semaphore) || self.index.firmware.as_ref().is_some_and(is_known)
    }

    fn is_used_as_lock(&self, semaphore: Value) -> bool {
        self.index
            .firmware
            .as_ref()
            .is_some_and(|it| it.semaphores.is_used_as_lock(&self.names.lock_classes(semaphore)))
    }

    fn take(&mut self, state: &mut State, semaphore: Value, waits: bool, recursive: Option<Value>) {
        // A semaphore that is not a mutex may count to more than one.
        let recursive = recursive.or_else(|| self.is_mutex(semaphore).then_some(Value::ZERO));
        match recursive.or_else(|| self.is_used_as_lock(semaphore).then_some(Value::int(1))) {
            Some(recursive) if waits => self.lock(state, semaphore, Mode::Exclusive, Some(recursive)),
            Some(_) => self.hold(state, semaphore, Mode::Exclusive),
            None => {
                let source = self.source(semaphore, false);
                self.acquire(source);
            }
        }
    }

    pub(super) fn is_mask(&self, lock: Value) -> bool {
        matches!(self.kind(lock), Kind::Mask(_))
    }

    /// A mask that does not nest. A level that is not known is taken to be the one that was saved.
    fn set_mask(&mut self, state: &mut State, mask: Value, is_set: bool) {
        let was_set = state.held.iter().any(|held| held.lock == mask);
        state.is_masked_twice = is_set && was_set;
        match (is_set, was_set) {
            (true, false) => self.hold_mask(state, mask),
            (true, true) if self.frames[self.floor].iterations != 0 => self.note_remasking(state, mask),
            (true, true) => {}
            (false, _) => self.unlock(state, mask),
        }
    }

    pub(super) fn hold_mask(&mut self, state: &mut State, mask: Value) {
        self.note_remasking(state, mask);
        state.lent.retain(|lent| *lent != mask);
        state.held.push(Held { lock: mask, mode: Mode::Exclusive, site: self.site(), exposure: Exposure::Never });
    }

    /// A loop has come round to where it masked, and has not unmasked.
    fn note_remasking(&mut self, state: &State, mask: Value) {
        let taken = self.site();
        let is_again = |held: &Held| (held.lock, held.site, held.exposure) == (mask, taken, Exposure::Never);
        if !state.may_be_infeasible && state.held.iter().any(is_again) {
            self.incident(Incident::Remasked { mask, taken });
        }
    }

    /// A function that handlers and tasks share may ask, in a way that cannot be read, which of them has called it.
    fn refuse_in_handler(&mut self, state: &State, callee: EntityId) {
        let own = self.log.threads[self.thread].function;
        let has_asked = state.choices.iter().any(|choice| {
            choice.source.channel == Value::ZERO && Some(self.names.sites[choice.source.site].function) != own
        });
        if self.role() == Role::Interrupt && !has_asked {
            let call = self.site();
            self.incident(Incident::BlocksInHandler { thread: self.thread, call, callee });
        }
    }

    fn sleep(&mut self, state: &mut State, callee: EntityId, timeout: Value, needs_scheduler: bool) {
        state.unread.clear();
        if timeout.constant().is_none() {
            return;
        }
        state.atoms_at_wait = self.names.atoms.info.len();
        self.refuse_in_handler(state, callee);
        let mask = state.held.iter().find(|held| self.is_mask(held.lock) && held.exposure == Exposure::Never);
        if let Some(&Held { lock: mask, site: taken, .. }) = mask
            && needs_scheduler
            && !state.may_be_infeasible
            && self.role() != Role::Interrupt
        {
            let call = self.site();
            self.incident(Incident::SleepsMasked { mask, taken, call, callee });
        }
    }
}
