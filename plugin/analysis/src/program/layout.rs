//! What the engine needs to know of a function before it runs it: registers, liveness and how values are used.

use super::loops::Nest;
use super::usage::{Usage, Uses};
use coretrace_ir::{Block, BlockId, Function, InstId, Module, Op, Operand, Table, Terminator};
use fixedbitset::FixedBitSet;

/// A place in a path's row of values: the variables, then the parameters, then the instructions.
pub type Register = usize;

pub struct Layout {
    pub nest: Nest,
    pub registers: usize,
    pub usage: Table<InstId, Usage>,
    /// Of the variables and parameters, by register.
    pub named: Vec<Usage>,
    /// The switches whose `default` does something.
    pub written_defaults: Vec<BlockId>,
    pub failed_assertions: Vec<BlockId>,
    epilogue: Table<BlockId, bool>,
    register: Table<InstId, u32>,
    live_in: Table<BlockId, FixedBitSet>,
}

impl Layout {
    pub fn new(module: &Module, function: &Function) -> Self {
        let Uses { insts: usage, named } = Uses::new(module, function);
        let nest = Nest::new(module, function);
        let (register, registers) = super::registers::assign(function, &nest, named.len());
        let mut layout = Self {
            nest,
            registers,
            usage,
            named,
            register,
            live_in: Table::default(),
            epilogue: epilogue(function),
            written_defaults: written_defaults(function),
            failed_assertions: super::assertions::failed_assertions(module, function),
        };
        layout.solve_liveness(function);
        layout
    }

    pub fn register(&self, inst: InstId) -> Register {
        self.register[inst] as Register
    }

    /// Whether the block only leaves scopes or the function, as the compiler's blocks after a `return` do.
    pub fn is_epilogue(&self, block: BlockId) -> bool {
        self.epilogue[block]
    }

    pub fn may_be_pointer(&self, register: Register) -> bool {
        self.named.get(register).is_none_or(|usage| usage.is_pointer)
    }

    fn register_of(&self, function: &Function, operand: Operand) -> Option<Register> {
        match operand {
            Operand::Inst(inst) => Some(self.register(inst)),
            Operand::Parameter(index) => Some(function.variables.len() + index as usize),
            _ => None,
        }
    }

    fn solve_liveness(&mut self, function: &Function) {
        self.live_in = vec![FixedBitSet::with_capacity(self.registers); function.blocks.len()].into();
        let mut changed = true;
        while std::mem::take(&mut changed) {
            for index in (0..self.nest.order.len()).rev() {
                let Some(block) = self.nest.block_at(index as u32) else { continue };
                let live = self.live_before(function, block, function.blocks[block].start);
                changed |= live != self.live_in[block] && !self.nest.loops.is_empty();
                self.live_in[block] = live;
            }
        }
    }

    pub fn live_in(&self, block: BlockId) -> &FixedBitSet {
        &self.live_in[block]
    }

    /// The registers whose values matter from `inst` of `block` on. Phis are set on the edge into a block.
    pub fn live_before(&self, function: &Function, block: BlockId, inst: InstId) -> FixedBitSet {
        let mut live = FixedBitSet::with_capacity(self.registers);
        let mut used = Vec::new();
        function.blocks[block].terminator.for_each_successor(|next| {
            live.union_with(&self.live_in[next]);
            for (phi, value) in phis(function, next, block) {
                live.remove(self.register(phi));
                used.push(value);
            }
        });
        used.extend(function.blocks[block].terminator.operand());
        live.extend(used.into_iter().filter_map(|operand| self.register_of(function, operand)));
        for id in (inst.0..function.blocks[block].end.0).rev().map(InstId) {
            let op = &function.insts[id].op;
            match *op {
                Op::Phi(_) => continue,
                Op::Set(variable, _) | Op::Unset(variable) => live.remove(variable.0 as usize),
                Op::Get(variable) => live.insert(variable.0 as usize),
                _ => {}
            }
            live.remove(self.register(id));
            op.for_each_operand(|operand| live.extend(self.register_of(function, operand)));
        }
        live
    }
}

fn epilogue(function: &Function) -> Table<BlockId, bool> {
    let is_epilogue = |block: &Block| {
        let (mut only_leaves, mut leaves) = (true, matches!(block.terminator, Terminator::Return(_)));
        for inst in block.insts() {
            match function.insts[inst].op {
                Op::End(_) => leaves = true,
                Op::Get(variable) if function.variables[variable].location.is_none() => leaves = true,
                _ => only_leaves = false,
            }
        }
        only_leaves && leaves
    };
    let mut found: Table<BlockId, bool> = function.blocks.values().iter().map(is_epilogue).collect();
    // The end of a scope that has only scalars is an empty block. Each way into it first notes where it is to go on.
    let (mut is_noted, mut is_plain) = (vec![false; found.len()], vec![false; found.len()]);
    for (id, block) in function.blocks.iter() {
        let (at, is_empty) = (id.0 as usize, block.start == block.end);
        found[id] |= is_empty && is_noted[at] && !is_plain[at] && matches!(block.terminator, Terminator::Jump(_));
        let notes = block.insts().next_back().is_some_and(|last| {
            matches!(function.insts[last].op, Op::Set(to, Operand::Int(_)) if function.variables[to].location.is_none())
        });
        block.terminator.for_each_successor(|next| {
            is_noted[next.0 as usize] |= notes;
            is_plain[next.0 as usize] |= !notes && !found[id];
        });
    }
    found
}

fn written_defaults(function: &Function) -> Vec<BlockId> {
    // The block after a switch is where its cases jump to when they have done something.
    let mut is_joined = vec![false; function.blocks.len()];
    for block in function.blocks.values().iter().filter(|block| block.start < block.end) {
        if !matches!(block.terminator, Terminator::Switch { .. }) {
            block.terminator.for_each_successor(|next| is_joined[next.0 as usize] = true);
        }
    }
    let is_written = |block: &Block| {
        matches!(block.terminator, Terminator::Switch { default, .. }
            if !is_joined[default.0 as usize] && function.blocks[default].start < function.blocks[default].end)
    };
    function.blocks.iter().filter(|entry| is_written(entry.1)).map(|entry| entry.0).collect()
}

/// The phis of `block`, each with the value that it takes on the edge from `from`.
pub fn phis(function: &Function, block: BlockId, from: BlockId) -> impl Iterator<Item = (InstId, Operand)> {
    function.blocks[block].insts().map_while(move |inst| match &function.insts[inst].op {
        Op::Phi(incoming) => {
            Some((inst, incoming.iter().find(|edge| edge.0 == from).map_or(Operand::Unknown, |edge| edge.1)))
        }
        _ => None,
    })
}
