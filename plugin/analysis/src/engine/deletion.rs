//! A C++ `delete`, whose destructor may be out of sight.

use super::Engine;
use super::memory::Target;
use super::resource::Role;
use super::state::State;
use crate::domain::{Kind, Traits, Value};
use crate::models::Family;
use crate::program::block_of;
use coretrace_ir::{InstId, Operand};

impl Engine<'_> {
    /// Releases an object whose destructor is not known. That finds the block's start and its allocator by itself.
    pub(super) fn delete(&mut self, state: &mut State, pointer: Value, operand: Operand) {
        let family = match self.resource(pointer.term).map(|resource| &resource.role) {
            Some(Role::Owned(family)) => family.clone(),
            _ => Family { name: "new".into(), listed: false },
        };
        if pointer == Value::of(pointer.term) {
            self.release(state, &family, pointer, operand);
        }
    }

    /// The member that the deleted pointer was read from, which its destructor is taken to leave alone. Code that counts
    /// on a destructor to unlink its object does so in a loop, or in a function that is called again.
    pub(super) fn owner_of(&mut self, state: &mut State, inst: InstId, pointer: Value) -> Option<Target> {
        let body = self.body();
        let runs_once =
            self.here.activation == 0 && body.layout.nest.innermost[block_of(body.function, inst)].is_none();
        let Kind::Load { base, offset, .. } = *self.terms.kind(pointer.term) else { return None };
        let member =
            Some(Target { offset, ..self.start_of(base) }).filter(|_| runs_once && offset.constant().is_some())?;
        (self.load(state, member, self.word(), Traits::POINTER, false) == pointer).then_some(member)
    }

    /// Puts the pointer back in its member, unless the destructor was seen to set that.
    pub(super) fn leave_in(&mut self, state: &mut State, member: Target, pointer: Value) {
        let (start, end) = (member.offset.offset, member.offset.offset + self.word());
        if self.cells(state, member.base, start, end).iter().all(|cell| cell.content.value().is_none()) {
            self.store(state, member, self.word(), pointer, false);
        }
    }
}
