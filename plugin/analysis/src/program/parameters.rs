//! Where one function's parameters go, whatever the path.

use crate::models::format::printed_strings;
use coretrace_ir::{Binary, Function, Module, Op, Operand, Scalar, Terminator};
use fixedbitset::FixedBitSet;

/// What a value may point into: a bit for each parameter, and above those one for the result of each call that gets one.
pub type Sources = u128;

/// That of a parameter or an argument. The last stands for all the later ones too.
pub fn bit(index: usize) -> u32 {
    1 << index.min(31)
}

#[derive(Default)]
pub struct Flows {
    pub stored: Sources,
    pub returned: Sources,
    pub given: Vec<Given>,
}

/// An argument, and the bit of its call's result.
pub struct Given {
    pub callee: Operand,
    pub index: usize,
    pub sources: Sources,
    pub result: Option<usize>,
}

impl Flows {
    pub fn new(module: &Module, function: &Function) -> Self {
        let (mut values, mut variables) = (vec![0; function.insts.len()], vec![0; function.variables.len()]);
        let of = |values: &[Sources], operand| match operand {
            Operand::Parameter(index) if !matches!(function.parameters[index as usize].scalar, Scalar::Int(..32)) => {
                bit(index as usize).into()
            }
            Operand::Inst(inst) => values[inst.0 as usize],
            _ => 0,
        };
        let is_later = |inst, edge: &(_, Operand)| matches!(edge.1, Operand::Inst(it) if it >= inst);
        let has_later_phis = function
            .insts
            .iter()
            .any(|(inst, it)| matches!(&it.op, Op::Phi(edges) if edges.iter().any(|edge| is_later(inst, edge))));
        let (mut flows, mut results) = (Self::default(), u32::BITS..Sources::BITS);
        // The variables that this pass has read, and whether one has changed since.
        let (mut read, mut is_stale) = (FixedBitSet::with_capacity(variables.len()), true);
        while std::mem::take(&mut is_stale) {
            read.clear();
            flows.given.clear();
            for (at, inst) in function.insts.values().iter().enumerate() {
                let mut value = values[at];
                match &inst.op {
                    Op::Get(variable) => {
                        read.insert(variable.0 as usize);
                        value = variables[variable.0 as usize];
                    }
                    &Op::Set(variable, new) => {
                        let (held, new) = (&mut variables[variable.0 as usize], of(&values, new));
                        is_stale |= new & !*held != 0 && read.contains(variable.0 as usize);
                        *held |= new;
                    }
                    &(Op::Store { value, .. } | Op::Exchange { value, .. }) => flows.stored |= of(&values, value),
                    &(Op::Field { base, .. } | Op::Element { base, .. }) => value = of(&values, base),
                    // The distance between two pointers is neither of them.
                    &Op::Binary { op: Binary::Sub, left, right, .. } => {
                        value |= of(&values, left) & !of(&values, right)
                    }
                    // Nor is how far one lies past its alignment.
                    Op::Binary { op: Binary::URem, .. }
                    | Op::Binary { op: Binary::And, right: Operand::Int(0..4096), .. } => {}
                    Op::Load { .. } | Op::Compare { .. } | Op::Assume(_) => {}
                    Op::Call(call) => {
                        let may_point = !matches!(inst.scalar, None | Some(Scalar::Int(..64) | Scalar::Float(_)));
                        for (index, argument) in call.arguments.iter().enumerate() {
                            let sources = of(&values, argument.0);
                            if sources != 0 && printed_strings(module, call) & bit(index) == 0 {
                                // The last bit stands for all the calls that are left.
                                value = if value == 0 && may_point {
                                    1 << results.next().unwrap_or(Sources::BITS - 1)
                                } else {
                                    value
                                };
                                let result = may_point.then_some(value.trailing_zeros() as usize);
                                flows.given.push(Given { callee: call.callee, index, sources, result });
                            }
                        }
                    }
                    op @ Op::Unknown { .. } => op.for_each_operand(|operand| flows.stored |= of(&values, operand)),
                    op => op.for_each_operand(|operand| value |= of(&values, operand)),
                }
                is_stale |= std::mem::replace(&mut values[at], value) != value && has_later_phis;
            }
        }
        for block in function.blocks.values() {
            if let Terminator::Return(Some(value)) = block.terminator {
                flows.returned |= of(&values, value);
            }
        }
        flows
    }
}
