//! A function's loops: where each is decided, and what an iteration of it changes.

use super::flow::Flow;
use crate::budget::{GUARDED_NESTING, LOOP_NESTING};
use coretrace_ir::{Binary, BlockId, Cast, Function, InstId, Module, Op, Operand, Table, Terminator, VariableId};
use std::collections::BTreeSet;

coretrace_ir::ids! { LoopId }

/// Something that carries a value from one iteration to the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Carrier {
    Variable(VariableId),
    Phi(InstId),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// By this much on every iteration.
    Step(i64),
    /// Only ever up (positive) or down (negative).
    Monotone(i64),
    /// A pointer that moves within its object.
    Offset,
    Other,
}

pub struct Loop {
    pub header: BlockId,
    /// Where iterations are counted: the header, or the test at the bottom of a `do` loop.
    pub cut: BlockId,
    /// The first test that every iteration passes and that can end the loop.
    pub guard: Option<BlockId>,
    /// Nothing but one condition of the guard ends it.
    pub single_exit: bool,
    /// Its blocks have the positions `start..end`, and `end` is where paths gather for the next iteration.
    pub start: u32,
    pub end: u32,
    pub changes: Vec<(Carrier, Change)>,
    /// Its calls and stores in order, each with whether every iteration makes it.
    pub effects: Vec<(InstId, bool)>,
}

/// A position in the order of work.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Block(BlockId),
    NextIteration(LoopId),
}

/// The blocks in an order where a loop is contiguous and a block otherwise follows its predecessors.
pub struct Nest {
    pub order: Vec<Stop>,
    pub position: Table<BlockId, u32>,
    pub loops: Table<LoopId, Loop>,
    pub innermost: Table<BlockId, Option<LoopId>>,
    /// The headers of loops that lie too deep to count as such. The loop around them stands for their iterations.
    pub too_deep: BTreeSet<BlockId>,
}

impl Loop {
    pub fn holds(&self, position: u32) -> bool {
        (self.start..self.end).contains(&position)
    }
}

impl Nest {
    pub fn new(module: &Module, function: &Function) -> Self {
        let flow = Flow::new(function);
        let mut nest = Self {
            order: Vec::with_capacity(flow.order.len()),
            position: vec![0; function.blocks.len()].into(),
            loops: Table::default(),
            too_deep: BTreeSet::new(),
            innermost: vec![None; function.blocks.len()].into(),
        };
        let (members, depth) = nest.find_loops(&flow);
        nest.arrange(&members);
        if !nest.loops.is_empty() {
            let dominators = flow.dominators();
            nest.loops.ids().for_each(|id| nest.describe(module, function, &flow, &dominators, id));
        }
        // Such an iteration runs all the inner loops again, which doubles the paths at each level.
        for this in
            nest.loops.values_mut().iter_mut().filter(|it| depth > GUARDED_NESTING && it.guard != Some(it.header))
        {
            (this.guard, this.cut, this.single_exit) = (None, this.header, false);
        }
        nest
    }

    pub fn block_at(&self, position: u32) -> Option<BlockId> {
        if let Stop::Block(block) = self.order[position as usize] { Some(block) } else { None }
    }

    /// Whether some way leads from the function's start to the block.
    pub fn reaches(&self, block: BlockId) -> bool {
        self.block_at(self.position[block]) == Some(block)
    }

    /// Returns what lies directly in the function, then in each loop; an inner loop is listed by its header.
    /// Also returns how deep they lie.
    fn find_loops(&mut self, flow: &Flow) -> (Vec<Vec<BlockId>>, usize) {
        let (mut members, mut depths) = (vec![Vec::new()], vec![0]);
        let list_of = |within: Option<LoopId>| within.map_or(0, |id| id.0 as usize + 1);
        for &header in &flow.order {
            let parent = self.innermost[header];
            members[list_of(parent)].push(header);
            let mut stack: Vec<_> = latches(flow, header).collect();
            if stack.is_empty() {
                continue;
            }
            if depths[list_of(parent)] >= LOOP_NESTING {
                self.too_deep.insert(header);
                continue;
            }
            let (changes, effects) = (Vec::new(), Vec::new());
            let id = self.loops.push(Loop {
                header,
                cut: header,
                guard: None,
                single_exit: false,
                start: 0,
                end: 0,
                changes,
                effects,
            });
            members.push(Vec::new());
            depths.push(depths[list_of(parent)] + 1);
            self.innermost[header] = Some(id);
            while let Some(block) = stack.pop() {
                if self.innermost[block] == parent && flow.rank[block] > flow.rank[header] {
                    self.innermost[block] = Some(id);
                    stack.extend(&flow.predecessors[block]);
                }
            }
        }
        (members, depths.into_iter().max().unwrap_or(0))
    }

    fn arrange(&mut self, members: &[Vec<BlockId>]) {
        let mut stack = vec![(None, members[0].iter())];
        while let Some((within, rest)) = stack.last_mut() {
            let position = self.order.len() as u32;
            if let Some(&block) = rest.next() {
                self.position[block] = position;
                self.order.push(Stop::Block(block));
                if let Some(id) = self.innermost[block].filter(|&id| self.loops[id].header == block) {
                    self.loops[id].start = position;
                    stack.push((Some(id), members[id.0 as usize + 1].iter()));
                }
            } else {
                if let Some(id) = *within {
                    self.loops[id].end = position;
                    self.order.push(Stop::NextIteration(id));
                }
                stack.pop();
            }
        }
    }

    fn describe(
        &mut self,
        module: &Module,
        function: &Function,
        flow: &Flow,
        dominators: &Table<BlockId, BlockId>,
        id: LoopId,
    ) {
        let this = &self.loops[id];
        let mut always = Vec::new();
        let last = latches(flow, this.header).reduce(|a, b| flow.common_dominator(dominators, a, b));
        let mut cursor = last.filter(|&block| this.holds(self.position[block]));
        while let Some(block) = cursor {
            always.extend((self.innermost[block] == Some(id)).then_some(block));
            cursor = Some(dominators[block]).filter(|&above| block != this.header && this.holds(self.position[above]));
        }
        let leaves = |block: BlockId| {
            let mut leaves = false;
            let terminator = &function.blocks[block].terminator;
            terminator.for_each_successor(|next| leaves |= !this.holds(self.position[next]));
            leaves && !matches!(terminator, Terminator::Invoke { .. })
        };
        let is_test = |block: BlockId| matches!(function.blocks[block].terminator, Terminator::Branch { .. });
        let guard = always.iter().rev().copied().find(|&block| leaves(block) && is_test(block));
        always.sort_unstable();

        let (mut changes, mut effects, mut exits) = (Vec::new(), Vec::new(), 0);
        for block in (this.start..this.end).filter_map(|position| self.block_at(position)) {
            let every_iteration = always.binary_search(&block).is_ok();
            exits += usize::from(leaves(block));
            for inst in function.blocks[block].insts() {
                let change = |carrier, value| match step(module, function, carrier, value) {
                    Some(step) if every_iteration => (carrier, Change::Step(step)),
                    Some(step) => (carrier, Change::Monotone(step.signum())),
                    None if moves(function, carrier, value) => (carrier, Change::Offset),
                    None => (carrier, Change::Other),
                };
                match &function.insts[inst].op {
                    &Op::Set(variable, value) => changes.push(change(Carrier::Variable(variable), value)),
                    Op::Phi(incoming) if block == this.header => {
                        let around = incoming.iter().filter(|edge| this.holds(self.position[edge.0]));
                        changes.extend(around.map(|edge| change(Carrier::Phi(inst), edge.1)));
                    }
                    Op::Store { .. } | Op::Exchange { .. } | Op::Call(_) => effects.push((inst, every_iteration)),
                    _ => {}
                }
            }
        }
        effects.sort_unstable();
        changes.sort_by_key(|change| change.0);
        changes.dedup_by(|later, kept| {
            let same = later.0 == kept.0;
            kept.1 = if same { combine(kept.1, later.1) } else { kept.1 };
            same
        });

        let has_phi =
            |block: BlockId| function.blocks[block].insts().any(|inst| matches!(function.insts[inst].op, Op::Phi(_)));
        let carries_phis = changes.iter().any(|change| matches!(change.0, Carrier::Phi(_)));
        let at_bottom = guard.filter(|&guard| flow.predecessors[this.header].contains(&guard) && !carries_phis);
        let single_exit = exits == 1 && guard.is_some_and(|guard| guard == this.header || !has_phi(guard));
        self.loops[id] = Loop { cut: at_bottom.unwrap_or(this.header), guard, single_exit, changes, effects, ..*this };
    }
}

fn latches(flow: &Flow, header: BlockId) -> impl Iterator<Item = BlockId> {
    flow.predecessors[header].iter().copied().filter(move |&from| flow.rank[from] >= flow.rank[header])
}

fn combine(first: Change, second: Change) -> Change {
    match (first, second) {
        (Change::Step(a), Change::Step(b)) => Change::Step(a.wrapping_add(b)),
        (Change::Step(a) | Change::Monotone(a), Change::Step(b) | Change::Monotone(b)) if a.signum() == b.signum() => {
            Change::Monotone(a.signum())
        }
        (Change::Other, _) | (_, Change::Other) => Change::Other,
        (Change::Offset, _) | (_, Change::Offset) => Change::Offset,
        _ => Change::Other,
    }
}

/// Whether `value` is the carrier's own last value, a pointer, plus something.
fn moves(function: &Function, carrier: Carrier, value: Operand) -> bool {
    let Operand::Inst(inst) = value else { return false };
    match function.insts[inst].op {
        Op::Get(variable) => carrier == Carrier::Variable(variable),
        Op::Element { base, count: None, .. } => moves(function, carrier, base),
        _ => false,
    }
}

/// By how much `value` exceeds the carrier's own last value, if that is a constant.
fn step(module: &Module, function: &Function, carrier: Carrier, value: Operand) -> Option<i64> {
    let Operand::Inst(inst) = value else { return None };
    let from = |inner, amount: i64| step(module, function, carrier, inner)?.checked_add(amount);
    match function.insts[inst].op {
        _ if carrier == Carrier::Phi(inst) => Some(0),
        Op::Get(variable) if carrier == Carrier::Variable(variable) => Some(0),
        Op::Cast { cast: Cast::Truncate | Cast::SignExtend | Cast::ZeroExtend, value, .. } => from(value, 0),
        Op::Binary { op: Binary::Add, left, right: Operand::Int(amount), .. } => from(left, amount),
        Op::Binary { op: Binary::Sub, left, right: Operand::Int(amount), .. } => from(left, amount.checked_neg()?),
        Op::Element { base, index: Operand::Int(count), element, .. } => {
            from(base, count.checked_mul(module.types[element].size as i64)?)
        }
        _ => None,
    }
}
