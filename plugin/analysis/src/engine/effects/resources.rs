//! The effects that take a family of resources.

use super::{Case, Given};
use crate::domain::{Range, Traits, Value};
use crate::heap::Role;
use crate::models::{Effect, Family};
use crate::trace::What;
use coretrace_ir::Operand;

/// How many steps may lie between closing a standard descriptor and opening the one that takes its place.
const STEPS_TO_REOPEN: usize = 6;

impl Case<'_, '_> {
    pub(super) fn manage(&mut self, effect: Effect, family: &Family, operands: &[Given]) -> Value {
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
            (Effect::Release, &[(pointer, _), (size, _)])
                if pointer != Value::of(pointer.term) || self.executor.heap.size(pointer.term) != Some(size) =>
            {
                self.executor.heap.escape(&mut self.state, pointer);
                Value::ZERO
            }
            (Effect::KeepAll, _) => {
                let heap = &mut self.executor.heap;
                let mut bases: Vec<_> = self.state.objects.iter().map(|entry| entry.0).collect();
                bases.retain(|&base| heap.resource(base).is_some_and(|resource| resource.role == owned));
                bases.into_iter().for_each(|base| heap.escape(&mut self.state, Value::of(base)));
                Value::ZERO
            }
            (Effect::Release, &[(descriptor, Operand::Int(0..=2))])
                if !self.is_pointer(0) && descriptor.constant().is_some() =>
            {
                self.executor.trace.record(&mut self.state, What::Vacated);
                Value::ZERO
            }
            (Effect::Release | Effect::Drop, &[(pointer, operand), ..]) => {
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
            _ => {
                let handle =
                    self.executor.heap.create(&mut self.state, owned, None, traits, self.executor.trace.mark());
                let is_vacated = self
                    .executor
                    .trace
                    .path(&self.state)
                    .take(STEPS_TO_REOPEN)
                    .any(|step| matches!(step.1.what, What::Vacated));
                if !traits.pointer && is_vacated {
                    self.executor.heap.escape(&mut self.state, handle);
                }
                handle
            }
        }
    }
}
