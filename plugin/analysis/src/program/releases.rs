//! Which of its parameters each function may release, as far as the program's text shows.

use super::{EntityId, Program};
use crate::models::{Effect, Expression};
use coretrace_ir::{Call, Function, Op, Operand};

/// The value without the casts around it.
pub fn uncast(function: &Function, mut value: Operand) -> Operand {
    while let Operand::Inst(inst) = value
        && let Op::Cast { value: inner, .. } = function.insts[inst].op
    {
        value = inner;
    }
    value
}

/// The parameter that each variable is a copy of, if it is set to nothing else.
fn copies(function: &Function) -> Vec<Option<u32>> {
    let (mut copies, mut is_set) = (vec![None; function.variables.len()], vec![false; function.variables.len()]);
    for inst in function.insts.values() {
        if let Op::Set(variable, value) = inst.op
            && value != Operand::Int(0)
        {
            let is_first = !std::mem::replace(&mut is_set[variable.0 as usize], true);
            copies[variable.0 as usize] = parameter(function, &copies, value).filter(|_| is_first);
        }
    }
    copies
}

fn parameter(function: &Function, copies: &[Option<u32>], value: Operand) -> Option<u32> {
    match uncast(function, value) {
        Operand::Parameter(index) => Some(index),
        Operand::Inst(inst) => match function.insts[inst].op {
            Op::Get(variable) => copies[variable.0 as usize],
            // An allocator keeps its header before the block.
            Op::Element { base, index: Operand::Int(..0), .. } => parameter(function, copies, base),
            _ => None,
        },
        _ => None,
    }
}

impl Program<'_> {
    /// The functions that a call may go to, where that is known.
    pub fn callees(&self, caller: EntityId, call: &Call) -> impl Iterator<Item = EntityId> {
        let (direct, indirect) = match call.callee {
            Operand::Symbol(callee, _) => (Some(self.resolve(caller, callee)), &[][..]),
            pointer => (None, self.targets(caller, pointer)),
        };
        direct.into_iter().chain(indirect.iter().copied())
    }

    /// For each entity, a bit for each such parameter.
    pub(super) fn infer_releases(&self) -> Vec<u32> {
        let mut masks = vec![0; self.entities.len()];
        // For each callee: the callers that pass their own parameters on, and which as which.
        let mut passers = vec![Vec::new(); masks.len()];
        for (id, entity) in self.entities.iter() {
            if let Some(model) = self.model(id) {
                let releases = |index: u32| {
                    model.applies(|effect, operands: &[Expression]| {
                        matches!(effect, Effect::Release | Effect::Drop) && operands[1].argument() == Some(index)
                    })
                };
                masks[id.0 as usize] = (0..4).filter(|&index| releases(index)).map(|index| 1 << index).sum();
            } else if let Some(function) = entity.symbol.body() {
                let copies = copies(function);
                for inst in function.insts.values() {
                    let Op::Call(call) = &inst.op else { continue };
                    for (given, argument) in (0..u32::BITS).zip(&call.arguments) {
                        if let Some(own) = parameter(function, &copies, argument.0).filter(|&own| own < u32::BITS) {
                            self.callees(id, call)
                                .for_each(|it| passers[it.0 as usize].push((id.0 as usize, own, given)));
                        }
                    }
                }
            }
        }
        let mut pending: Vec<_> = (0..masks.len()).filter(|&id| masks[id] != 0).collect();
        while let Some(callee) = pending.pop() {
            for &(caller, own, given) in &passers[callee] {
                if masks[callee] >> given & 1 != 0 && masks[caller] >> own & 1 == 0 {
                    masks[caller] |= 1 << own;
                    pending.push(caller);
                }
            }
        }
        masks
    }
}
