//! How one function passes values between its caller and its callees. A callee is the operand that is called.

use super::releases::uncast;
use coretrace_ir::{Function, Op, Operand, Scalar, Terminator, VariableId};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Handovers {
    /// Its parameters that it passes on: to which callee, and as which argument.
    pub passed: Vec<(u32, Operand, u32)>,
    /// The callees whose results it sets variables to, and in the same form, the uses of those variables as arguments.
    pub results: Vec<(VariableId, Operand)>,
    pub given: Vec<(VariableId, Operand, u32)>,
    /// The callees whose pointers it returns.
    pub returned: Vec<Operand>,
    /// A bit for each parameter of which it gives up a reference.
    pub dropped: u32,
}

impl Handovers {
    pub fn new(module: &coretrace_ir::Module, function: &Function) -> Self {
        let variable = |value| match uncast(function, value) {
            Operand::Inst(inst) if let Op::Get(variable) = function.insts[inst].op => Some(variable),
            _ => None,
        };
        let callee = |value| match value {
            Operand::Inst(inst) if let Op::Call(call) = &function.insts[inst].op => Some(call.callee),
            _ => None,
        };
        let (mut found, copies, mut sources) = (Self::default(), copies(function), FxHashMap::<_, Vec<_>>::default());
        let mut holds_result = vec![false; function.variables.len()];
        for inst in function.insts.values() {
            match &inst.op {
                &Op::Set(variable, value) => {
                    sources.entry(variable).or_default().push(value);
                    if let Some(callee) = callee(value) {
                        found.results.push((variable, callee));
                        holds_result[variable.0 as usize] = true;
                    }
                }
                Op::Call(call) => {
                    for (index, &(argument, _)) in (0..u32::BITS).zip(&call.arguments) {
                        let own = parameter(function, &copies, argument).filter(|&own| own < u32::BITS);
                        found.passed.extend(own.map(|own| (own, call.callee, index)));
                        found.given.extend(variable(argument).map(|variable| (variable, call.callee, index)));
                    }
                }
                _ => {}
            }
        }
        found.dropped = super::counts::dropped_references(module, function);
        found.given.retain(|given| holds_result[given.0.0 as usize]);
        let results = function.blocks.values().iter().filter_map(|block| match block.terminator {
            Terminator::Return(value) => value.filter(|_| function.result == Some(Scalar::Pointer)),
            _ => None,
        });
        let mut returned: Vec<_> = results.collect();
        while let Some(value) = returned.pop() {
            found.returned.extend(callee(value));
            returned.extend(variable(value).and_then(|it| sources.remove(&it)).into_iter().flatten());
        }
        found
    }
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
