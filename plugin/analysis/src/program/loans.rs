//! Which of its pointers each function only borrows: an escape analysis that ignores paths. It cannot say when a pointer
//! is kept, as a summary can, but no loop, merge or recursion makes it forget that one never is.

use super::{EntityId, Program};
use crate::models::{Effect, Expression, Model};
use coretrace_ir::{Binary, Call, Function, Op, Operand, Scalar, Terminator};
use fixedbitset::FixedBitSet;

/// A bit for each argument. The last stands for all the later ones too.
#[derive(Clone, Copy, Default, PartialEq, serde::Serialize)]
pub struct Keeping {
    /// It may be stored, released or given to code that is out of sight.
    pub kept: u32,
    pub returned: u32,
}

fn bit(index: usize) -> u32 {
    1 << index.min(31)
}

impl Keeping {
    pub const ALL: Self = Self { kept: u32::MAX, returned: u32::MAX };

    pub fn only_borrows(self, index: usize) -> bool {
        (self.kept | self.returned) & bit(index) == 0
    }

    pub fn keeps(self, index: usize) -> bool {
        self.kept & bit(index) != 0
    }

    fn or(self, other: Self) -> Self {
        Self { kept: self.kept | other.kept, returned: self.returned | other.returned }
    }

    fn of_model(model: &Model) -> Self {
        use Effect::*;
        let is_kept = |index: u32| {
            model.applies(|effect, operands| {
                let is_it = |operand: &Expression| operand.argument() == Some(index);
                match effect {
                    Opaque => !operands.iter().any(is_it),
                    Keep | Release | Drop | Reallocate | Attach | Throw => operands.iter().any(is_it),
                    Store => is_it(&operands[1]) || matches!(operands[1], Expression::Local(_)) && !is_it(&operands[0]),
                    _ => false,
                }
            })
        };
        let is_new = model.applies(|effect, _| matches!(effect, Allocate | Reallocate | Acquire));
        let rest = model.is_contract || is_kept(31);
        let kept = (0..u32::BITS)
            .filter(|&index| if index < model.parameters { model.is_contract || is_kept(index) } else { rest });
        Self { kept: kept.map(|index| 1 << index).sum(), returned: if is_new { 0 } else { u32::MAX } }
    }
}

impl Program<'_> {
    /// What a call may do with its arguments. An override that is out of sight is taken to do as those in sight do.
    pub fn keeping(&self, caller: EntityId, call: &Call) -> Keeping {
        match (call.callee, self.indirect.of(caller, call.callee)) {
            (Operand::Symbol(callee, _), _) => self.entities[self.resolve(caller, callee)].keeping,
            (_, Some(it)) if let Some(allocator) = it.allocator => self.entities[allocator].keeping,
            (_, Some(it)) if !it.is_open || it.is_virtual => self.indirect.keeping[it.set],
            _ => Keeping::ALL,
        }
    }

    /// That of each call through a pointer in a function.
    pub fn keeping_in(&self, caller: EntityId) -> impl Iterator<Item = Keeping> {
        self.indirect_calls(caller).map(move |call| self.keeping(caller, call))
    }

    /// The least fixed point, from "borrows everything".
    pub(super) fn infer_keeping(&mut self, callees: &[Vec<EntityId>]) {
        let mut callers = vec![Vec::new(); callees.len()];
        let mut pending = Vec::new();
        for id in self.entities.ids() {
            let entity = &self.entities[id];
            self.entities[id].keeping = match (self.model_or_contract(id), entity.symbol.body()) {
                (Some(model), _) => Keeping::of_model(model),
                (_, Some(function)) if entity.trusted => {
                    callees[id.0 as usize].iter().for_each(|callee| callers[callee.0 as usize].push(id));
                    pending.extend(function.parameters.iter().any(|it| it.scalar == Scalar::Pointer).then_some(id));
                    let prints = self.promised(id).is_some_and(|it| it.prints_rest);
                    let rest = (function.variadic && !prints).then(|| !(bit(function.parameters.len()) - 1));
                    Keeping { kept: rest.unwrap_or(0), returned: 0 }
                }
                _ => Keeping { kept: !self.promised(id).map_or(0, |it| it.lent as u32), ..Keeping::ALL },
            };
        }
        self.indirect.keeping = vec![Keeping::default(); self.indirect.sets.len()].into();
        let mut users = vec![Vec::new(); self.indirect.sets.len()];
        self.indirect.calls.iter().for_each(|(&(caller, _), call)| users[call.set.0 as usize].push(caller));
        let is_wanted = FixedBitSet::from_iter(pending.iter().map(|id| id.0 as usize));
        let mut is_first = true;
        while is_first || !pending.is_empty() {
            let mut again = Vec::new();
            pending.sort_unstable_by_key(|&id| (self.entities[id].level, id));
            pending.dedup();
            for id in pending {
                let (old, function) = (self.entities[id].keeping, self.entities[id].symbol.body());
                let new = old.or(self.follow_parameters(id, function.expect("it has parameters")));
                self.entities[id].keeping = new;
                let is_done =
                    |caller: &&EntityId| !is_first || self.entities[**caller].level <= self.entities[id].level;
                again.extend(callers[id.0 as usize].iter().filter(|_| new != old).filter(is_done));
            }
            for set in self.indirect.sets.ids() {
                let new = self.indirect.sets[set]
                    .iter()
                    .fold(Keeping::default(), |all, &it| all.or(self.entities[it].keeping));
                if std::mem::replace(&mut self.indirect.keeping[set], new) != new {
                    again.extend(&users[set.0 as usize]);
                }
            }
            again.retain(|id: &EntityId| is_wanted.contains(id.0 as usize));
            (pending, is_first) = (again, false);
        }
    }

    fn follow_parameters(&self, id: EntityId, function: &Function) -> Keeping {
        // The parameters that each value and each variable may point into.
        let (mut values, mut variables) = (vec![0; function.insts.len()], vec![0; function.variables.len()]);
        let of = |values: &[u32], operand| match operand {
            Operand::Parameter(index) => bit(index as usize),
            Operand::Inst(inst) => values[inst.0 as usize],
            _ => 0,
        };
        let is_later = |inst, edge: &(_, Operand)| matches!(edge.1, Operand::Inst(it) if it >= inst);
        let has_later_phis = function
            .insts
            .iter()
            .any(|(inst, it)| matches!(&it.op, Op::Phi(edges) if edges.iter().any(|edge| is_later(inst, edge))));
        // The variables that this pass has read, and whether one has changed since.
        let (mut kept, mut read, mut is_stale) = (0, FixedBitSet::with_capacity(variables.len()), true);
        while std::mem::take(&mut is_stale) {
            read.clear();
            for (at, inst) in function.insts.values().iter().enumerate() {
                let mut value = 0;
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
                    &(Op::Store { value, .. } | Op::Exchange { value, .. }) => kept |= of(&values, value),
                    &(Op::Field { base, .. } | Op::Element { base, .. }) => value = of(&values, base),
                    // The distance between two pointers is neither of them.
                    &Op::Binary { op: Binary::Sub, left, right, .. } => value = of(&values, left) & !of(&values, right),
                    Op::Load { .. } | Op::Compare { .. } | Op::Assume(_) => {}
                    Op::Call(call) => {
                        let callee = self.keeping(id, call);
                        for (index, argument) in call.arguments.iter().enumerate() {
                            let given = of(&values, argument.0);
                            kept |= if callee.keeps(index) { given } else { 0 };
                            let is_returned =
                                callee.returned & bit(index) != 0 && !matches!(inst.scalar, Some(Scalar::Int(..64)));
                            value |= if is_returned { given } else { 0 };
                        }
                    }
                    op @ Op::Unknown { .. } => op.for_each_operand(|operand| kept |= of(&values, operand)),
                    op => op.for_each_operand(|operand| value |= of(&values, operand)),
                }
                is_stale |= std::mem::replace(&mut values[at], value) != value && has_later_phis;
            }
        }
        let results = function.blocks.values().iter().filter_map(|block| match block.terminator {
            Terminator::Return(value) => value,
            _ => None,
        });
        Keeping { kept, returned: results.fold(0, |all, value| all | of(&values, value)) }
    }
}
