//! Releasing blocks and handles.

use super::Executor;
use super::event::{Event, Misuse};
use super::summaries::Latent;
use crate::domain::{Entry, Range, Term, Test, Traits, Value};
use crate::heap::object::{Content, Life};
use crate::heap::{Region, Role, State};
use crate::models::Family;
use crate::summary::Check;
use crate::trace::Site;
use coretrace_ir::{Operand, Predicate};

impl Executor<'_> {
    pub(super) fn release(&mut self, state: &mut State, family: &Family, pointer: Value, operand: Operand) {
        let pointer = self.heap.resolve(state, pointer);
        if self.release_storage(state, family, pointer) {
            return;
        }
        let Some((base, offset)) = self.heap.terms.split(pointer).filter(|split| self.heap.is_held(state, split.0))
        else {
            return;
        };
        self.heap.consult(state, base);
        let is_handle = !self.heap.terms.traits(base).pointer;
        if pointer.constant().is_some() || is_handle && offset != Value::ZERO {
            return;
        }
        let role = self.heap.resource(base).map(|resource| resource.role.clone());
        let misuse = match (state.object(base).map_or(Life::Live, |object| object.life), role) {
            _ if matches!(self.heap.region(base), Region::Stack | Region::Global)
                || self.heap.is_hidden(base)
                || self.heap.unowned.contains(&base) =>
            {
                Some(Misuse::NotAllocated)
            }
            (Life::Released(first), _) => Some(Misuse::Again(first)),
            (Life::Live, Some(Role::Owned(own))) if own.differs_from(family) => Some(Misuse::WrongFamily(own)),
            (Life::Live, Some(_)) if !state.constraints.may_be(&self.heap.terms, offset, 0) => {
                Some(Misuse::NotAtStart(offset.constant()))
            }
            _ => None,
        };
        // A cursor that has moved on some of the paths that were merged.
        let has_moved = |arm: &(_, Value)| arm.1.constant().is_some_and(|moved| moved > 0);
        let is_cursor =
            offset.offset == 0 && offset.constant().is_none() && self.unmerged(state, offset).iter().any(has_moved);
        if misuse.is_none() && is_cursor && self.heap.resource(base).is_some() {
            let (family, misuse) = (family.clone(), Misuse::NotAtStart(None));
            self.announce_where(state, offset, &Event::BadRelease { object: base, pointer, operand, family, misuse });
        }
        if misuse.is_none() && offset.constant().is_none() && self.heap.terms.traits(base).entry != Entry::No {
            self.defer_moved_release(state, family, base, offset, operand);
        }
        let is_releasable = !matches!(misuse, Some(Misuse::NotAllocated | Misuse::Again(_)));
        if let Some(misuse) = misuse {
            self.announce(state, &Event::BadRelease { object: base, pointer, operand, family: family.clone(), misuse });
        }
        if self.heap.terms.traits(base).entry != Entry::No && is_releasable {
            self.defer(
                state,
                Latent { check: Check::Release(family.clone()), values: [pointer, Value::ZERO], operand, by: None },
            );
        }
        if is_releasable {
            // A pointer into the middle of an unknown object may be the start of another.
            let is_sure = self.heap.is_local(base) || offset.constant().is_some_and(|offset| offset <= 0);
            let (life, version) =
                (if is_sure { Life::Released(self.trace.mark()) } else { Life::Unsure }, self.heap.next_version());
            if !is_sure || !self.heap.is_local(base) && self.heap.terms.traits(base).entry == Entry::No {
                self.heap.escape(state, pointer);
            } else if !self.heap.is_local(base) {
                self.heap.released.insert(base, family.clone());
            }
            self.heap.pin(state, base);
            if let Some(&inner) = self.heap.attached.get(&base).filter(|inner| self.heap.resource(inner.term).is_some())
            {
                self.heap.object_mut(state, inner.term).life = life;
            }
            let object = self.heap.object_mut(state, base);
            object.life = life;
            object.reset(Content::unknown(base, version, 0), version);
        }
    }

    /// Tells callers on which paths a cursor into their block has left its start. How far it has gone does not matter.
    fn defer_moved_release(&mut self, state: &State, family: &Family, base: Term, offset: Value, operand: Operand) {
        let mut state = state.clone();
        let has_moved = self.heap.compare(&mut state, Predicate::SLt, Value::ZERO, offset, 64);
        let test = Test { made: self.trace.now(), ..Test::default() };
        let is_cursor = !self.heap.terms.arms(offset.term).is_empty() || has_moved == Value::int(1);
        if is_cursor && let [_, Some(moved)] = self.split(state, has_moved, Operand::Unknown, test) {
            let values = [Value::of(base).plus(1), Value::int(1)];
            self.defer(&moved, Latent { check: Check::Release(family.clone()), values, operand, by: None });
        }
    }

    /// What acquiring a handle gives, in the type that the call returns or else as an integer.
    pub(super) fn handle_traits(&self) -> Traits {
        let traits = Traits::within(Range::new(-1, 1 << 30));
        if self.trace.result_traits().pointer { Traits { range: Range::ADDRESS, ..Traits::POINTER } } else { traits }
    }

    /// Where an object was made, if the path made it.
    pub fn birthplace(&self, base: Term) -> Option<Site> {
        self.heap.resource(base).map(|resource| self.trace.step(resource.made).site)
    }
}
