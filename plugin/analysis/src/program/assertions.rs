//! What the text shows of assertions that do not end the program, or not in sight.

use super::block_of;
use super::releases::uncast;
use coretrace_ir::{Block, BlockId, Function, InstId, Module, Op, Operand, Scalar, Terminator};

/// The argument that a call is to check: a condition, where the call's result decides whether the program goes on.
pub fn asserted_argument(function: &Function, inst: InstId) -> Option<usize> {
    let Op::Call(call) = &function.insts[inst].op else { return None };
    let Terminator::Branch { then, otherwise, .. } = function.blocks[block_of(function, inst)].terminator else {
        return None;
    };
    let is_condition = |argument| matches!(uncast(function, argument), Operand::Inst(it) if function.insts[it].scalar == Some(Scalar::Int(1)));
    let stops = [then, otherwise].iter().any(|&next| function.blocks[next].terminator == Terminator::Unreachable);
    call.arguments
        .iter()
        .position(|argument| is_condition(argument.0))
        .filter(|_| stops && function.insts[inst].scalar.is_some())
}

/// Whether a function does nothing, as an assertion's does in a release build.
pub fn is_empty(function: &Function) -> bool {
    let has_effect = |op: &Op| matches!(op, Op::Call(_) | Op::Load { .. } | Op::Store { .. } | Op::Exchange { .. });
    function.result.is_none() && !function.insts.values().iter().any(|inst| has_effect(&inst.op))
}

/// The blocks in which a macro reports, in its own words, a condition that has failed and that calls nothing.
pub fn failed_assertions(module: &Module, function: &Function) -> Vec<BlockId> {
    let mut found = Vec::new();
    for block in function.blocks.values() {
        let Terminator::Branch { condition: Operand::Inst(test), then, otherwise } = block.terminator else { continue };
        let location = function.insts[test].location;
        let expanded =
            |block: &Block| block.insts().map(|inst| &function.insts[inst]).filter(|it| it.location == location);
        let name = expanded(block).find_map(|inst| match inst.op {
            Op::Get(variable) => Some(function.variables[variable].name.as_bytes()),
            Op::Field { base: Operand::Slot(slot), .. } => Some(function.slots[slot].name.as_bytes()),
            _ => None,
        });
        let Some(name) = name.filter(|it| !it.is_empty() && expanded(block).all(|it| !matches!(it.op, Op::Call(_))))
        else {
            continue;
        };
        let quotes = |argument: &(Operand, Scalar)| {
            let Operand::Symbol(symbol, 0) = argument.0 else { return false };
            let text = module.symbols[symbol].global().and_then(|it| it.initializer.as_ref());
            text.is_some_and(|text| {
                text.bytes.split(|&it| !it.is_ascii_alphanumeric() && it != b'_').find(|it| !it.is_empty())
                    == Some(name)
            })
        };
        let reports = |next: &BlockId| {
            expanded(&function.blocks[*next])
                .any(|it| matches!(&it.op, Op::Call(call) if call.arguments.iter().any(quotes)))
        };
        found.extend([then, otherwise].into_iter().filter(reports));
    }
    found
}
