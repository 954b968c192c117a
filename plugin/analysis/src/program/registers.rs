//! Gives each instruction's value a place in a path's row. Rows are copied at every branch, so values share places.

use super::loops::Nest;
use coretrace_ir::{Function, InstId, Op, Operand, Table};
use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A position of the nest's order, and an instruction of the block there. Its terminator comes after all of those.
type Moment = (u32, u32);

const TERMINATOR: u32 = u32::MAX;

/// The register of each instruction, counted from `first`, and the number of registers in all.
pub fn assign(function: &Function, nest: &Nest, first: usize) -> (Table<InstId, u32>, usize) {
    let mut spans = spans(function, nest);
    spans.sort_by_key(|span| span.1);
    let (mut registers, mut count): (Table<InstId, u32>, _) = (vec![0; function.insts.len()].into(), first as u32);
    let mut held: BinaryHeap<Reverse<(Moment, u32)>> = BinaryHeap::new();
    for (inst, from, to) in spans {
        let free = held.peek().is_some_and(|Reverse((until, _))| *until < from).then(|| held.pop()).flatten();
        registers[inst] = free.map_or(count, |Reverse((_, register))| register);
        count = count.max(registers[inst] + 1);
        held.push(Reverse((to, registers[inst])));
    }
    (registers, count as usize)
}

/// From when to when each value that can be reached needs its register.
fn spans(function: &Function, nest: &Nest) -> Vec<(InstId, Moment, Moment)> {
    let mut spans: Table<InstId, Option<(Moment, Moment)>> = vec![None; function.insts.len()].into();
    let mut touch = |operand, at: Moment| {
        if let Operand::Inst(inst) = operand {
            let (from, to) = spans[inst].unwrap_or((at, at));
            spans[inst] = Some((from.min(at), to.max(at)));
        }
    };
    // For each position, the furthest from which an edge leads back to it.
    let mut returns = vec![None; nest.order.len()];
    for position in 0..nest.order.len() as u32 {
        let Some(block) = nest.block_at(position).map(|block| &function.blocks[block]) else { continue };
        for inst in block.insts() {
            touch(Operand::Inst(inst), (position, inst.0));
            match &function.insts[inst].op {
                Op::Phi(edges) => {
                    for &(from, value) in edges.iter().filter(|edge| nest.reaches(edge.0)) {
                        touch(value, (nest.position[from], TERMINATOR));
                        touch(Operand::Inst(inst), (nest.position[from], TERMINATOR));
                    }
                }
                op => op.for_each_operand(|operand| touch(operand, (position, inst.0))),
            }
        }
        block.terminator.operand().into_iter().for_each(|operand| touch(operand, (position, TERMINATOR)));
        block.terminator.for_each_successor(|next| {
            if nest.position[next] <= position {
                returns[nest.position[next] as usize] = Some(position);
            }
        });
    }

    // A value that is carried into a loop is needed on each iteration, so it stays until no edge leads back any more.
    let (mut headers, mut settled) = (Vec::new(), Vec::<u32>::new());
    for (header, latch) in (0..).zip(returns).filter_map(|(header, latch)| Some((header, latch?))) {
        headers.push(header);
        match settled.last_mut() {
            Some(last) if *last >= header => *last = latch.max(*last),
            _ => settled.push(latch),
        }
    }
    let extend = |(inst, span): (InstId, &Option<(Moment, Moment)>)| {
        let (from, to) = (*span)?;
        let entered =
            headers[..headers.partition_point(|&header| header <= to.0)].last().filter(|&&last| last > from.0);
        let end = entered.map(|&header| (settled[settled.partition_point(|&end| end < header)], TERMINATOR));
        Some((inst, from, end.map_or(to, |end| end.max(to))))
    };
    spans.iter().filter_map(extend).collect()
}
