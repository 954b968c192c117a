//! Loops that wait for a variable to change, and in which a compiler may read it only once.

use super::reaches;
use crate::program::{EntityId, block_of};
use crate::threads::describe::Walked;
use crate::threads::index::Index;
use crate::threads::value::Site;
use coretrace_ir::{BlockId, Function, InstId, Op, Operand, Order, Terminator};

/// The most operations between a read and the test of its value.
const DEEPEST: u8 = 6;

/// Whether the read at a site decides such a loop, by itself or as the result of a function that only reads.
pub fn polls(Walked { index, names, .. }: Walked, site: Site) -> bool {
    for step in names.chain(site) {
        let Some(function) = index.program.entities[step.function].symbol.body() else { break };
        let read = InstId(step.position);
        if function.insts.get(read).is_some() && is_fixed(function, read) && spins(index, step.function, function, read)
        {
            return true;
        }
        if !only_reads(function) {
            break;
        }
    }
    false
}

/// It is the same place in each iteration.
fn is_fixed(function: &Function, read: InstId) -> bool {
    let Op::Load { mut address, .. } = function.insts[read].op else { return true };
    while let Operand::Inst(inst) = address {
        match function.insts[inst].op {
            Op::Field { base, .. } | Op::Element { base, index: Operand::Int(_), .. } => address = base,
            Op::Element { .. } => return false,
            _ => break,
        }
    }
    true
}

fn only_reads(function: &Function) -> bool {
    function.insts.values().iter().all(|inst| !is_barrier(&inst.op))
}

/// A compiler must read memory again after it, or the loop does other work than waiting.
fn is_barrier(op: &Op) -> bool {
    match op {
        Op::Load { order, .. } => !matches!(order, Order::Plain | Order::Volatile),
        Op::Store { order, .. } => *order != Order::Volatile,
        _ => matches!(op, Op::Call(_) | Op::Fence(_) | Op::Exchange { .. } | Op::Unknown { writes: true, .. }),
    }
}

/// Whether a value is made from one of these instructions.
fn uses(function: &Function, value: Operand, wanted: &impl Fn(InstId) -> bool, depth: u8) -> bool {
    let Operand::Inst(inst) = value else { return false };
    let (op, mut found) = (&function.insts[inst].op, wanted(inst));
    if depth > 0
        && matches!(
            op,
            Op::Binary { .. } | Op::Compare { .. } | Op::Cast { .. } | Op::Phi(_) | Op::Load { .. } | Op::Field { .. }
        )
    {
        op.for_each_operand(|operand| found |= uses(function, operand, wanted, depth - 1));
    }
    found
}

/// Whether a test of the read leads back to it with no barrier, and with no change to what else is tested.
fn spins(index: &Index, id: EntityId, function: &Function, read: InstId) -> bool {
    let start = block_of(function, read);
    let Terminator::Branch { condition, .. } = function.blocks[start].terminator else { return false };
    let is_plain = |inst: InstId| match &function.insts[inst].op {
        Op::Call(call) if let Operand::Symbol(callee, _) = call.callee => {
            let callee = &index.program.entities[index.program.resolve(id, callee)];
            callee.module == index.program.entities[id].module && callee.symbol.body().is_some_and(only_reads)
        }
        &Op::Set(variable, _) => !uses(function, condition, &|it| function.insts[it].op == Op::Get(variable), DEEPEST),
        op => !is_barrier(op),
    };
    // A count of iterations may end the wait, but a loop that reads other memory is at work on it.
    let is_idle = |block: BlockId| {
        let is_work = |inst: InstId| !is_fixed(function, inst);
        function.blocks[block].insts().all(|inst| (inst == read || is_plain(inst)) && !is_work(inst))
    };
    uses(function, condition, &|inst| inst == read, DEEPEST) && reaches(function, start, start, is_idle)
}
