//! Functions that cannot end without calling themselves again.

use crate::cycles::components;
use crate::graph::is_in_loop;
use crate::link::{Id, Linked};
use coretrace_ir::{BlockId, InstId, Linkage, Op, Operand, Terminator};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Recursion {
    /// Each function on a cycle of direct calls, with a call that stays on it.
    pub direct: FxHashMap<Id, (InstId, Id)>,
    /// Each of those that has no way out.
    pub unconditional: FxHashMap<Id, (InstId, Id)>,
}

pub fn find(linked: &Linked) -> Recursion {
    let groups = components(linked.entities.len(), |id| linked.calls()[id].iter().map(|call| call.1));
    let mut recursion = Recursion { direct: FxHashMap::default(), unconditional: FxHashMap::default() };
    // Whether a call may end the program, jump away or throw. The library's own failures are not meant as a way out.
    let mut may_leave = vec![false; linked.entities.len()];
    for (index, members) in groups.members.iter().enumerate() {
        let leaves = |id: Id| {
            let Some(outline) = linked.outlines.get(id).filter(|outline| !outline.is_system) else { return false };
            outline.calls.iter().any(|&(_, callee)| leaves_by(linked, id, (callee, false), &may_leave))
                || outline.last_callees.iter().any(|&callee| leaves_by(linked, id, (callee, true), &may_leave))
        };
        let is_leaving = members.iter().any(|&id| leaves(id));
        let mut held = FxHashSet::default();
        for &id in members {
            if let Some(&call) = linked.calls()[id].iter().find(|call| groups.of[call.1] == index) {
                recursion.direct.insert(id, call);
                held.extend((linked.entities[id].symbol.linkage != Linkage::Weak).then_some(id));
            }
        }
        let mut work: Vec<_> = held.iter().copied().collect();
        let mut waiting: FxHashMap<Id, Vec<Id>> = FxHashMap::default();
        while let Some(id) = work.pop() {
            match forced_calls(linked, id, &held, &may_leave).filter(|_| held.contains(&id)) {
                Some(calls) => {
                    calls.iter().for_each(|call| waiting.entry(call.1).or_default().push(id));
                    recursion.unconditional.insert(id, calls[0]);
                }
                None if held.remove(&id) => {
                    recursion.unconditional.remove(&id);
                    work.extend(waiting.remove(&id).unwrap_or_default());
                }
                None => {}
            }
        }
        members.iter().for_each(|&id| may_leave[id] = is_leaving);
    }
    recursion
}

fn leaves_by(linked: &Linked, caller: Id, (callee, no_return): (Operand, bool), may_leave: &[bool]) -> bool {
    let is_assertion = |callee| linked.name(callee).starts_with("__assert");
    linked.function_at(caller, callee).is_none_or(|callee| may_leave[callee] || no_return && !is_assertion(callee))
}

/// The first calls into `held` on the paths of a function, if every path makes one.
fn forced_calls(linked: &Linked, id: Id, held: &FxHashSet<Id>, may_leave: &[bool]) -> Option<Vec<(InstId, Id)>> {
    let body = linked.body(id)?;
    let returns = body.blocks.values().iter().any(|block| matches!(block.terminator, Terminator::Return(_)));
    let (mut work, mut seen, mut calls) = (vec![BlockId(0)], vec![false; body.blocks.len()], Vec::new());
    'blocks: while let Some(block) = work.pop() {
        if std::mem::replace(&mut seen[block.0 as usize], true) {
            continue;
        }
        for inst in body.blocks[block].insts() {
            let Op::Call(call) = &body.insts[inst].op else { continue };
            if let Some(callee) = linked.callee(id, call).filter(|callee| held.contains(callee)) {
                calls.push((inst, callee));
                continue 'blocks;
            }
            (!leaves_by(linked, id, (call.callee, call.no_return), may_leave)).then_some(())?;
        }
        match &body.blocks[block].terminator {
            Terminator::Return(_) | Terminator::Resume => return None,
            // A loop that is meant to run for ever need not come to the call.
            Terminator::Branch { .. } | Terminator::Switch { .. } if !returns && is_in_loop(body, block) => {
                return None;
            }
            Terminator::Jump(next) if *next == block => return None,
            Terminator::Invoke { normal, .. } => work.push(*normal),
            terminator => terminator.for_each_successor(|next| work.push(next)),
        }
    }
    calls.sort_unstable();
    (!calls.is_empty()).then_some(calls)
}
