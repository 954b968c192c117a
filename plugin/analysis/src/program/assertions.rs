//! What the text shows of assertions that do not end the program, or not in sight.

use super::block_of;
use super::releases::uncast;
use coretrace_ir::{Block, BlockId, Function, Inst, InstId, Module, Op, Operand, Scalar, Terminator};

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

/// The blocks in which a macro reports, in its own words, a condition that has failed and that rests on no call.
pub fn failed_assertions(module: &Module, function: &Function) -> Vec<BlockId> {
    let mut found = Vec::new();
    for (id, block) in function.blocks.iter() {
        let Terminator::Branch { then, otherwise, .. } = block.terminator else { continue };
        let reports = |next: &BlockId| {
            let mut insts = function.blocks[*next].insts().map(|inst| &function.insts[inst]);
            *next > id && insts.any(|inst| quotes_condition(module, function, block, inst))
        };
        found.extend([then, otherwise].into_iter().filter(reports));
    }
    found
}

/// A macro's own code lies where its name does, and its condition there or further on. Written out, a condition comes first.
fn quotes_condition(module: &Module, function: &Function, tester: &Block, report: &Inst) -> bool {
    let (Op::Call(call), start) = (&report.op, report.location) else { return false };
    let is_argument = |inst: &&Inst| {
        inst.location.file == start.file && (inst.location.line, inst.location.column) >= (start.line, start.column)
    };
    let condition = || tester.insts().map(|inst| &function.insts[inst]).filter(is_argument);
    let name = condition().find_map(|inst| match inst.op {
        Op::Get(variable) => Some(function.variables[variable].name.as_bytes()),
        Op::Field { base: Operand::Slot(slot), .. } => Some(function.slots[slot].name.as_bytes()),
        _ => None,
    });
    let first_word = |argument: &(Operand, Scalar)| {
        let Operand::Symbol(symbol, 0) = argument.0 else { return None };
        let text = &module.symbols[symbol].global()?.initializer.as_ref()?.bytes;
        text.split(|&it| !it.is_ascii_alphanumeric() && it != b'_').find(|word| !word.is_empty())
    };
    name.is_some()
        && call.arguments.iter().any(|it| first_word(it) == name)
        && !condition().any(|inst| is_result(function, &inst.op))
}

/// Whether this is a call, or reads a variable that some call's result is put in.
fn is_result(function: &Function, op: &Op) -> bool {
    let is_call =
        |value| matches!(uncast(function, value), Operand::Inst(it) if matches!(function.insts[it].op, Op::Call(_)));
    match *op {
        Op::Get(variable) => function
            .insts
            .values()
            .iter()
            .any(|it| matches!(it.op, Op::Set(set, value) if set == variable && is_call(value))),
        _ => matches!(op, Op::Call(_)),
    }
}
