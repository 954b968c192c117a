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

/// What one function does with members of any type.
#[derive(Default)]
struct Members {
    /// Those that it gives anything but a constant.
    set: Vec<Field>,
    disposed: Vec<(Field, Disposal)>,
}

impl Members {
    fn new(program: &Program, id: EntityId, function: &Function) -> Self {
        let class_at =
            |address| field_at(program.module_of(id), function, address).map(|(name, offset)| class_of(name, offset));
        let (mut found, mut released) = (Self::default(), Vec::new());
        for (inst, each) in function.insts.iter().filter(|_| !program.is_system(id)) {
            match &each.op {
                &Op::Store { address, value: Operand::Inst(_), .. } => found.set.extend(class_at(address)),
                Op::Call(call) => {
                    let deleted = u32::from(is_deletion(function, inst));
                    let mask = program
                        .callees(id, call)
                        .fold(deleted, |mask, callee| mask | program.entities[callee].releases);
                    let given = (0..u32::BITS).zip(&call.arguments).filter(|it| mask >> it.0 & 1 != 0);
                    released.extend(given.map(|it| uncast(function, it.1.0)));
                }
                _ => {}
            }
        }
        found.set.sort_unstable();
        found.set.dedup();
        let spelt: FxHashSet<_> = released.iter().map(|&value| spelling(function, value)).collect();
        for value in released {
            if let Operand::Inst(inst) = value
                && let Op::Load { address, .. } = function.insts[inst].op
                && let Some(member) = class_at(address).filter(|it| !found.set.contains(it))
            {
                let with_holder = spelt.contains(&spelling(function, function.root(address)));
                found.disposed.push((member, if with_holder { Disposal::WithHolder } else { Disposal::Apart }));
            }
        }
        found
    }
}

impl Program<'_> {
    /// Tells each constructor how the members that it sets are disposed of.
    pub(super) fn find_disposals(&mut self, releases: &[u32]) {
        if self.destructors.is_empty() {
            return;
        }
        let members = self.read_callers(releases, |id, function| Members::new(self, id, function));
        let mut disposals = FxHashMap::default();
        for &(member, disposal) in members.iter().flat_map(|it| &it.1.disposed) {
            disposals.entry(member).and_modify(|it| *it = disposal.max(*it)).or_insert(disposal);
        }
        for (id, members) in members.iter().map(|(id, members)| (EntityId(id as u32), members)) {
            let own: Vec<_> = members.set.iter().filter_map(|&it| Some((it, *disposals.get(&it)?))).collect();
            if !own.is_empty() && self.destructor_for(id).is_some() {
                self.entities[id].disposals = own;
            }
        }
    }
}
