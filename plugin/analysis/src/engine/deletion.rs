//! A C++ `delete`, whose destructor may be out of sight.

use super::Executor;
use super::effects::Given;
use super::event::{Event, Misuse};
use crate::domain::{Kind, Traits, Value};
use crate::heap::{Role, State, Target};
use crate::models::Family;
use crate::program::block_of;
use coretrace_ir::{InstId, Operand};

impl Executor<'_> {
    /// Releases an object whose destructor is not known. That finds the block's start and its allocator by itself.
    pub(super) fn delete(&mut self, state: &mut State, pointer: Value, operand: Operand) {
        let family = match self.heap.resource(pointer.term).map(|resource| &resource.role) {
            Some(Role::Owned(family)) => family.clone(),
            _ => Family { name: "new".into(), listed: false },
        };
        if pointer == Value::of(pointer.term) {
            self.release(state, &family, pointer, operand);
        }
    }

    /// A `delete` says how large its static type is, which is too little through a base with no virtual destructor.
    pub(super) fn check_deleted_size(&mut self, state: &State, (pointer, operand): Given, stated: Value) {
        let made =
            self.heap.size(pointer.term).and_then(Value::constant).filter(|_| pointer == Value::of(pointer.term));
        let is_new = self
            .heap
            .resource(pointer.term)
            .is_some_and(|it| matches!(&it.role, Role::Owned(family) if &*family.name == "new"));
        if let Some((made, stated)) = made.zip(stated.constant()).filter(|(made, stated)| is_new && stated < made) {
            let (family, misuse) = (Family { name: "new".into(), listed: false }, Misuse::WrongSize { made, stated });
            self.announce(state, &Event::BadRelease { object: pointer.term, pointer, operand, family, misuse });
        }
    }

    /// The member that the deleted pointer was read from, which its destructor is taken to leave alone. Code that counts
    /// on a destructor to unlink its object does so in a loop, or in a function that is called again.
    pub(super) fn owner_of(&mut self, state: &mut State, inst: InstId, pointer: Value) -> Option<Target> {
        let body = self.trace.body();
        let runs_once =
            self.trace.here.frame == 0 && body.layout.nest.innermost[block_of(body.function, inst)].is_none();
        let Kind::Load { base, offset, .. } = *self.heap.terms.kind(pointer.term) else { return None };
        let member =
            Some(Target { offset, field: self.heap.terms.traits(pointer.term).field, ..self.heap.start_of(base) })
                .filter(|_| runs_once && offset.constant().is_some())?;
        (self.heap.load(state, member, self.heap.word(), Traits::POINTER, false) == pointer).then_some(member)
    }

    /// Puts the pointer back in its member, unless the destructor was seen to set that.
    pub(super) fn leave_in(&mut self, state: &mut State, member: Target, pointer: Value) {
        let (start, end) = (member.offset.offset, member.offset.offset + self.heap.word());
        if self.heap.cells(state, member, start, end).iter().all(|cell| cell.content.value().is_none()) {
            self.heap.store(state, member, self.heap.word(), pointer, false);
        }
    }
}
