//! The passes over the whole program read each function through these, which keep what they give with its module. A value
//! may hold the ids of that module, but no entity's, and each pass has a type of its own.

use super::{EntityId, Program};
use coretrace_graph::link::Outline;
use coretrace_ir::Function;
use coretrace_ir::memo::{Derived, Kept};

impl<'a> Program<'a> {
    pub fn outline(&self, function: EntityId) -> Option<&Outline> {
        self.outlines.get(function.0 as usize)
    }

    /// `read` looks at nothing but the entity's own module and the models.
    pub fn read_symbols<T: Kept>(&self, read: impl Fn(EntityId) -> Option<T>) -> Derived<T> {
        let models = self.models.digest();
        self.homes.derive(|_| models, |id| read(EntityId(id as u32)))
    }

    /// `read` looks at nothing but the function's own module.
    pub fn read_bodies<T: Kept>(&self, read: impl Fn(EntityId, &'a Function) -> T) -> Derived<T> {
        self.homes.derive(|_| (), |id| self.read_body(id, &read))
    }

    /// `read` may also look at the targets of the function's calls, and at the `traits` of any callee.
    pub fn read_callers<I: Kept + PartialEq + Copy, T: Kept>(
        &self,
        traits: &[I],
        read: impl Fn(EntityId, &'a Function) -> T,
    ) -> Derived<T> {
        let of = |entities: &[EntityId]| Vec::from_iter(entities.iter().map(|id| traits[id.0 as usize]));
        let inputs = |module: usize| {
            let targets = self.homes.entities_in(module).iter().flat_map(|&id| self.targets_in(EntityId(id as u32)));
            (of(&self.resolved[module]), Vec::from_iter(targets.map(of)))
        };
        self.homes.derive(inputs, |id| self.read_body(id, &read))
    }

    fn read_body<T>(&self, id: usize, read: impl Fn(EntityId, &'a Function) -> T) -> Option<T> {
        Some(read(EntityId(id as u32), self.entities.values()[id].symbol.body()?))
    }
}
