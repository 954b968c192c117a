//! The members that some function releases for good, so that their class's destructor may have no need to.

use super::fields::field_at;
use super::releases::uncast;
use super::{EntityId, Field, Program, class_of, is_deletion, spelling};
use coretrace_ir::{Function, Op, Operand};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
pub enum Disposal {
    /// By a function that the object's users may be meant to call.
    Apart,
    /// By a function that also releases the object.
    WithHolder,
}

impl Program<'_> {
    fn class_at(&self, id: EntityId, function: &Function, address: Operand) -> Option<Field> {
        field_at(self.module_of(id), function, address).map(|(name, offset)| class_of(name, offset))
    }

    /// The members that a function gives anything but a constant.
    fn members_set(&self, id: EntityId, function: &Function) -> FxHashSet<Field> {
        let set = function.insts.values().iter().filter_map(|inst| match inst.op {
            Op::Store { address, value: Operand::Inst(_), .. } => self.class_at(id, function, address),
            _ => None,
        });
        set.collect()
    }

    /// Tells each constructor how the members that it sets are disposed of.
    pub(super) fn find_disposals(&mut self) {
        let bodies = self.entities.iter().filter(|entry| !self.destructors.is_empty() && !self.is_system(entry.0));
        let bodies: Vec<_> = bodies.filter_map(|(id, entity)| Some((id, entity.symbol.body()?))).collect();
        let mut disposals = FxHashMap::default();
        for &(id, function) in &bodies {
            let mut released = Vec::new();
            for (inst, found) in function.insts.iter() {
                let Op::Call(call) = &found.op else { continue };
                let mask = self.callees(id, call).fold(0, |mask, callee| mask | self.entities[callee].releases);
                let mask = mask | u32::from(is_deletion(function, inst));
                let given = (0..u32::BITS).zip(&call.arguments).filter(|it| mask >> it.0 & 1 != 0);
                released.extend(given.map(|it| uncast(function, it.1.0)));
            }
            let replaced = if released.is_empty() { continue } else { self.members_set(id, function) };
            let spelt: FxHashSet<_> = released.iter().map(|&value| spelling(function, value)).collect();
            for value in released {
                if let Operand::Inst(inst) = value
                    && let Op::Load { address, .. } = function.insts[inst].op
                    && let Some(member) = self.class_at(id, function, address).filter(|it| !replaced.contains(it))
                {
                    let with_holder = spelt.contains(&spelling(function, function.root(address)));
                    let disposal = if with_holder { Disposal::WithHolder } else { Disposal::Apart };
                    disposals.entry(member).and_modify(|it| *it = disposal.max(*it)).or_insert(disposal);
                }
            }
        }
        for (id, function) in bodies {
            if self.destructor_for(id).is_some() {
                let set = self.members_set(id, function).into_iter();
                self.entities[id].disposals = set.filter_map(|it| Some((it, *disposals.get(&it)?))).collect();
                self.entities[id].disposals.sort_unstable();
            }
        }
    }
}
