//! Which of its parameters each function may release, and whether it may give something to release, as far as the
//! program's text shows.

use super::{Body, Entity, EntityId, LoopId, Program};
use crate::models::{Effect, Expression};
use coretrace_ir::{Call, Function, Op, Operand};
use coretrace_ir::{Scalar, Terminator, VariableId};
use rustc_hash::{FxHashMap, FxHashSet};

/// What a function may give its caller to release.
#[derive(Clone, Copy, PartialEq, Eq, serde::Serialize)]
pub enum Acquires {
    Nothing,
    Resource,
    /// A counted reference, which may be to an object that the caller can already reach.
    Reference,
}

impl Acquires {
    pub fn anything(self) -> bool {
        self != Self::Nothing
    }
}

/// The value without the casts around it.
pub fn uncast(function: &Function, mut value: Operand) -> Operand {
    while let Operand::Inst(inst) = value
        && let Op::Cast { value: inner, .. } = function.insts[inst].op
    {
        value = inner;
    }
    value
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

impl Program<'_> {
    /// The functions that a call may go to, where that is known.
    pub fn callees(&self, caller: EntityId, call: &Call) -> impl Iterator<Item = EntityId> {
        let (direct, indirect) = match call.callee {
            Operand::Symbol(callee, _) => (Some(self.resolve(caller, callee)), &[][..]),
            pointer => (None, self.targets(caller, pointer)),
        };
        direct.into_iter().chain(indirect.iter().copied())
    }

    /// Whether all that a loop assigns to a variable is the result of reallocating that variable.
    pub fn only_reallocates(&self, body: Body, id: LoopId, variable: VariableId) -> bool {
        let (Body { function, layout, .. }, within) = (body, &body.layout.nest.loops[id]);
        let blocks = (within.start..within.end).filter_map(|position| layout.nest.block_at(position));
        let sets =
            blocks.flat_map(|block| function.blocks[block].insts()).filter_map(|inst| match function.insts[inst].op {
                Op::Set(variable, value) => Some((variable, value)),
                _ => None,
            });
        let sets: Vec<_> = sets.collect();
        let op = |value| {
            if let Operand::Inst(inst) = uncast(function, value) { Some(&function.insts[inst].op) } else { None }
        };
        let reallocates = |value| {
            let Some(Op::Call(call)) = op(value) else { return false };
            let given = call.arguments.iter().position(|it| op(it.0) == Some(&Op::Get(variable)));
            let takes = |callee| {
                let Entity { acquires, releases, .. } = self.entities[callee];
                acquires.anything()
                    && given.is_some_and(|index| releases.checked_shr(index as u32).is_some_and(|it| it & 1 != 0))
            };
            self.callees(body.entity, call).any(takes)
        };
        let values = |of| sets.iter().filter(move |set| set.0 == of).map(|set| set.1);
        values(variable).all(|value| match op(value) {
            Some(&Op::Get(other)) => values(other).next().is_some() && values(other).all(reallocates),
            _ => reallocates(value),
        })
    }

    /// A function acquires if it returns what an acquirer gave it, or if most of its callers release its result, as they
    /// do a counted reference.
    pub(super) fn infer_acquirers(&self, releases: &[u32]) -> Vec<Acquires> {
        let mut returners = vec![Vec::new(); releases.len()];
        let (mut calls, mut released) = (vec![0; releases.len()], vec![0; releases.len()]);
        for (id, function) in self.entities.iter().filter_map(|(id, entity)| Some((id, entity.symbol.body()?))) {
            let variable = |value| match uncast(function, value) {
                Operand::Inst(inst) if let Op::Get(variable) = function.insts[inst].op => Some(variable),
                _ => None,
            };
            let mut returned: Vec<_> = function
                .blocks
                .values()
                .iter()
                .filter_map(|block| match block.terminator {
                    Terminator::Return(value) => value.filter(|_| function.result == Some(Scalar::Pointer)),
                    _ => None,
                })
                .collect();
            let (mut sources, mut dropped) = (FxHashMap::<_, Vec<_>>::default(), FxHashSet::default());
            for inst in function.insts.values() {
                match &inst.op {
                    &Op::Set(variable, value) => sources.entry(variable).or_default().push(value),
                    Op::Call(call) => {
                        let mask = self.callees(id, call).fold(0, |mask, callee| mask | releases[callee.0 as usize]);
                        let given = (0..u32::BITS).zip(&call.arguments).filter(|it| mask >> it.0 & 1 != 0);
                        dropped.extend(given.filter_map(|it| variable(it.1.0)));
                    }
                    _ => {}
                }
            }
            let callees = |value| {
                let call = if let Operand::Inst(inst) = value { Some(&function.insts[inst].op) } else { None };
                call.into_iter()
                    .filter_map(|op| if let Op::Call(call) = op { Some(call) } else { None })
                    .flat_map(move |call| self.callees(id, call))
            };
            for (variable, value) in
                sources.iter().flat_map(|(variable, values)| values.iter().map(move |&it| (variable, it)))
            {
                for callee in callees(value) {
                    calls[callee.0 as usize] += 1;
                    released[callee.0 as usize] += u32::from(dropped.contains(variable));
                }
            }
            while let Some(value) = returned.pop() {
                callees(value).for_each(|callee| returners[callee.0 as usize].push(id.0 as usize));
                returned.extend(variable(value).and_then(|it| sources.remove(&it)).into_iter().flatten());
            }
        }
        let is_source = |(id, entity): (EntityId, &super::Entity)| match self.model(id) {
            Some(model) => {
                model.applies(|effect, _| matches!(effect, Effect::Allocate | Effect::Reallocate | Effect::Acquire))
            }
            None => !entity.symbol.is_defined() && released[id.0 as usize] > 0,
        };
        let with_returners = |mut found: Vec<bool>| {
            let mut pending: Vec<_> = (0..found.len()).filter(|&id| found[id]).collect();
            while let Some(callee) = pending.pop() {
                pending
                    .extend(returners[callee].iter().filter(|&&caller| !std::mem::replace(&mut found[caller], true)));
            }
            found
        };
        let [new, counted] =
            [self.entities.iter().map(is_source).collect(), self.infer_takers(releases)].map(with_returners);
        let kind = |id: usize| {
            let is_believed = released[id] >= 3 && 3 * released[id] >= 2 * calls[id];
            if counted[id] {
                Acquires::Reference
            } else if new[id] || is_believed {
                Acquires::Resource
            } else {
                Acquires::Nothing
            }
        };
        (0..new.len()).map(kind).collect()
    }

    /// For each entity, a bit for each parameter that it may release.
    pub(super) fn infer_releases(&self) -> Vec<u32> {
        let mut masks = vec![0; self.entities.len()];
        // For each callee: the callers that pass their own parameters on, and which as which.
        let mut passers = vec![Vec::new(); masks.len()];
        for (id, entity) in self.entities.iter() {
            if let Some(model) = self.model(id) {
                let releases = |index: u32| {
                    model.applies(|effect, operands: &[Expression]| {
                        matches!(effect, Effect::Release | Effect::Drop | Effect::Reallocate)
                            && operands[1].argument() == Some(index)
                    })
                };
                masks[id.0 as usize] = (0..4).filter(|&index| releases(index)).map(|index| 1 << index).sum();
            } else if let Some(function) = entity.symbol.body() {
                let copies = copies(function);
                masks[id.0 as usize] = self.dropped_references(id, function);
                for inst in function.insts.values() {
                    let Op::Call(call) = &inst.op else { continue };
                    for (given, argument) in (0..u32::BITS).zip(&call.arguments) {
                        if let Some(own) = parameter(function, &copies, argument.0).filter(|&own| own < u32::BITS) {
                            self.callees(id, call)
                                .for_each(|it| passers[it.0 as usize].push((id.0 as usize, own, given)));
                        }
                    }
                }
            }
        }
        let mut pending: Vec<_> = (0..masks.len()).filter(|&id| masks[id] != 0).collect();
        while let Some(callee) = pending.pop() {
            for &(caller, own, given) in &passers[callee] {
                if masks[callee] >> given & 1 != 0 && masks[caller] >> own & 1 == 0 {
                    masks[caller] |= 1 << own;
                    pending.push(caller);
                }
            }
        }
        masks
    }
}
