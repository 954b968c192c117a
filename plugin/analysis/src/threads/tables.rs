//! The calls through pointers that the concurrency rules follow.

pub use crate::program::TargetSet as Slot;
use crate::program::{EntityId, Program};
use coretrace_ir::{Op, Operand};
use rustc_hash::FxHashMap;

pub struct Tables<'a> {
    program: &'a Program<'a>,
    /// The calls through which the program takes or releases locks, so that its users can plug in their own.
    wrappers: FxHashMap<(EntityId, Operand), EntityId>,
}

impl<'a> Tables<'a> {
    /// `choose` names the lock wrapper that stands for all of a slot's functions, if one does.
    pub fn new(program: &'a Program<'a>, choose: impl Fn(&[EntityId]) -> Option<EntityId>) -> Self {
        let mut chosen = FxHashMap::default();
        let wrappers = program.indirect_calls().filter_map(|(caller, slot, inst)| {
            let made = &program.entities[caller].symbol.body()?.insts[inst];
            let Op::Call(call) = &made.op else { return None };
            let shape = (call.arguments.len(), made.scalar);
            // A slot that the program's users can set also holds whatever has escaped to them, of any type.
            let fits = |&id: &EntityId| {
                program.entities[id].symbol.body().is_none_or(|it| (it.parameters.len(), it.result) == shape)
            };
            let fitting = || Vec::from_iter(program.indirect.sets[slot].iter().copied().filter(fits));
            Some(((caller, call.callee), (*chosen.entry((slot, shape)).or_insert_with(|| choose(&fitting())))?))
        });
        Self { program, wrappers: wrappers.collect() }
    }

    /// The functions that a call can reach, unless it is virtual.
    pub fn slot(&self, caller: EntityId, callee: Operand) -> Option<Slot> {
        self.program.indirect.of(caller, callee).filter(|call| !call.is_virtual).map(|call| call.set)
    }

    /// The lock wrapper that a call through a pointer is taken to reach, or else its only target in the call graph.
    pub fn callee(&self, caller: EntityId, callee: Operand) -> Option<EntityId> {
        let only = || if let &[only] = self.program.targets(caller, callee) { Some(only) } else { None };
        self.slot(caller, callee)?;
        self.wrappers.get(&(caller, callee)).copied().or_else(only)
    }
}
