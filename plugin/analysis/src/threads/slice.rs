//! The part of a function that a walk runs: the backward slice from its accesses, its calls and its result.
//!
//! As in aggressive dead code elimination, nothing is needed until an effect is shown to depend on it. Loops stay.

use crate::budget::SLICING_PASSES;
use crate::program::Body;
use coretrace_ir::{Block, BlockId, Function, InstId, Op, Operand, Table, Terminator, VariableId};

pub struct Slice {
    /// In ascending order.
    insts: Vec<InstId>,
    /// Where all the ways out of a block meet, if nothing of the slice lies on them.
    joins: Table<BlockId, Option<BlockId>>,
}

impl Slice {
    pub fn new(body: Body) -> Self {
        let (function, mut slicer) = (body.function, Slicer::new(body.function));
        for (id, _) in function.insts.iter().filter(|entry| has_effect(&entry.1.op)) {
            slicer.need(Operand::Inst(id));
        }
        for _ in 0..SLICING_PASSES {
            let known = slicer.count;
            let joins = slicer.find_joins(body);
            if slicer.count == known {
                return Self { insts: function.insts.ids().filter(|&id| slicer.is_needed[id]).collect(), joins };
            }
        }
        Self { insts: function.insts.ids().collect(), joins: vec![None; function.blocks.len()].into() }
    }

    pub fn size(&self) -> usize {
        self.insts.len()
    }

    pub fn insts_of(&self, block: &Block) -> &[InstId] {
        let [start, end] = [block.start, block.end].map(|bound| self.insts.partition_point(|&inst| inst < bound));
        &self.insts[start..end]
    }

    pub fn join_after(&self, block: BlockId) -> Option<BlockId> {
        self.joins[block]
    }
}

fn has_effect(op: &Op) -> bool {
    use Op::*;
    matches!(
        op,
        Load { .. }
            | Store { .. }
            | Exchange { .. }
            | Fence(_)
            | Call(_)
            | Begin(_)
            | End(_)
            | Unknown { writes: true, .. }
    )
}

struct Slicer<'a> {
    function: &'a Function,
    is_needed: Table<InstId, bool>,
    count: usize,
    /// The assignments of each variable that nothing has needed yet.
    assignments: Table<VariableId, Vec<InstId>>,
    /// A needed phi tells the edge out of this block from others.
    feeds_phi: Table<BlockId, bool>,
    pending: Vec<Operand>,
}

impl<'a> Slicer<'a> {
    fn new(function: &'a Function) -> Self {
        let mut assignments: Table<VariableId, _> = vec![Vec::new(); function.variables.len()].into();
        for (id, inst) in function.insts.iter() {
            if let Op::Set(variable, _) = inst.op {
                assignments[variable].push(id);
            }
        }
        let (is_needed, feeds_phi) = (vec![false; function.insts.len()], vec![false; function.blocks.len()]);
        Self {
            function,
            is_needed: is_needed.into(),
            count: 0,
            assignments,
            feeds_phi: feeds_phi.into(),
            pending: vec![],
        }
    }

    fn need(&mut self, value: Operand) {
        self.pending.push(value);
        while let Some(value) = self.pending.pop() {
            let Operand::Inst(inst) = value else { continue };
            if std::mem::replace(&mut self.is_needed[inst], true) {
                continue;
            }
            self.count += 1;
            let op = &self.function.insts[inst].op;
            op.for_each_operand(|operand| self.pending.push(operand));
            match op {
                &Op::Get(variable) => self.pending.extend(self.assignments[variable].drain(..).map(Operand::Inst)),
                Op::Phi(edges) => edges.iter().for_each(|&(from, _)| self.feeds_phi[from] = true),
                _ => {}
            }
        }
    }

    /// Goes backwards through the blocks, and needs the test of each whose ways out differ in what they run.
    fn find_joins(&mut self, Body { function, layout, .. }: Body) -> Table<BlockId, Option<BlockId>> {
        let nest = &layout.nest;
        let mut joins: Table<BlockId, _> = vec![None; function.blocks.len()].into();
        // The first block, from each on, that has something to run.
        let mut first_needed: Table<BlockId, _> = function.blocks.ids().collect();
        for id in (0..nest.order.len() as u32).rev().filter_map(|position| nest.block_at(position)) {
            let (block, mut join) = (&function.blocks[id], None);
            let mut do_meet = !self.feeds_phi[id]
                && matches!(
                    block.terminator,
                    Terminator::Jump(_) | Terminator::Branch { .. } | Terminator::Switch { .. }
                );
            block.terminator.for_each_successor(|next| {
                let is_forward = nest.position[next] > nest.position[id];
                do_meet &= is_forward && *join.get_or_insert(first_needed[next]) == first_needed[next];
            });
            joins[id] = join.filter(|_| do_meet);
            let is_header = nest.innermost[id].is_some_and(|within| nest.loops[within].header == id);
            match (joins[id], block.terminator.operand()) {
                (Some(join), _) if !is_header && block.insts().all(|inst| !self.is_needed[inst]) => {
                    first_needed[id] = join
                }
                (None, Some(tested)) => self.need(tested),
                _ => {}
            }
        }
        joins
    }
}
