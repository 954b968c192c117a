//! The calls through pointers that the concurrency rules follow.

pub use crate::program::TargetSet as Slot;
use crate::program::{EntityId, Program};
use coretrace_ir::Operand;
use rustc_hash::FxHashMap;

pub struct Tables<'a> {
    program: &'a Program<'a>,
    /// Slots through which the program takes or releases locks, so that its users can plug in their own.
    wrappers: FxHashMap<Slot, EntityId>,
}

impl<'a> Tables<'a> {
    /// `choose` names the lock wrapper that stands for all of a slot's functions, if one does.
    pub fn new(program: &'a Program<'a>, choose: impl Fn(&[EntityId]) -> Option<EntityId>) -> Self {
        let wrappers = program.indirect.sets.iter().filter_map(|(slot, targets)| Some((slot, choose(targets)?)));
        Self { program, wrappers: wrappers.collect() }
    }

    /// The functions that a call can reach, unless it is virtual.
    pub fn slot(&self, caller: EntityId, callee: Operand) -> Option<Slot> {
        self.program.indirect.of(caller, callee).filter(|call| !call.is_virtual).map(|call| call.set)
    }

    /// The lock wrapper that a call through a pointer is taken to reach, or else its only target in the call graph.
    pub fn callee(&self, caller: EntityId, callee: Operand) -> Option<EntityId> {
        let only = || if let &[only] = self.program.targets(caller, callee) { Some(only) } else { None };
        self.wrappers.get(&self.slot(caller, callee)?).copied().or_else(only)
    }
}
