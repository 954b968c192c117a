//! What the program puts in each field or global that holds a function pointer.

use crate::program::hooks::{self, Hook};
use crate::program::{EntityId, Program};
use coretrace_ir::{Function, Module, Op, Operand};
use rustc_hash::FxHashMap;

coretrace_ir::ids! {
    /// A field of every struct of one type, or a global.
    Slot,
}

#[derive(Default)]
pub struct Tables<'a> {
    slots: FxHashMap<Hook<'a>, Slot>,
    /// The functions that initialisers and stores put in each slot.
    pub targets: coretrace_ir::Table<Slot, Vec<EntityId>>,
    /// Slots through which the program takes or releases locks, so that its users can plug in their own.
    pub wrappers: FxHashMap<Slot, EntityId>,
}

impl<'a> Tables<'a> {
    pub fn new(program: &Program<'a>) -> Self {
        let mut tables = Self::default();
        for (id, entity) in program.entities.iter() {
            let module = program.module_of(id);
            let mut install = |hook: Option<Hook<'a>>, symbol| {
                let target = program.resolve(id, symbol);
                if let Some(hook) = hook.filter(|_| program.entities[target].symbol.global().is_none()) {
                    let slot = *tables.slots.entry(hook).or_insert_with(|| tables.targets.push(Vec::new()));
                    tables.targets[slot].push(target);
                }
            };
            if let Some(global) = entity.symbol.global() {
                for address in global.initializer.iter().flat_map(|data| &data.addresses) {
                    install(hooks::in_global(module, entity.symbol, address.at), address.symbol);
                }
            }
            let Some(function) = entity.symbol.body() else { continue };
            for inst in function.insts.values() {
                if let Op::Store { address, value: Operand::Symbol(symbol, 0), .. } = inst.op {
                    install(hooks::at(module, function, address), symbol);
                }
            }
        }
        for targets in tables.targets.values_mut() {
            targets.sort_unstable();
            targets.dedup();
        }
        tables
    }

    /// `choose` names the lock wrapper that stands for all of a slot's functions, if one does.
    pub fn find_wrappers(&mut self, choose: impl Fn(&[EntityId]) -> Option<EntityId>) {
        self.wrappers = self.targets.iter().filter_map(|(slot, targets)| Some((slot, choose(targets)?))).collect();
    }

    /// The slot that a callee is loaded from.
    pub fn slot(&self, module: &Module, function: &Function, callee: Operand) -> Option<Slot> {
        let Operand::Inst(inst) = callee else { return None };
        let Op::Load { address, .. } = function.insts[inst].op else { return None };
        self.slots.get(&hooks::at(module, function, address)?).copied()
    }

    /// The wrapper that a call through a pointer is taken to reach.
    pub fn callee(&self, module: &Module, function: &Function, callee: Operand) -> Option<EntityId> {
        (!self.wrappers.is_empty()).then(|| self.wrappers.get(&self.slot(module, function, callee)?).copied())?
    }
}
