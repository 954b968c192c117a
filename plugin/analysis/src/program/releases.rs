//! Which of its parameters each function may release, and whether it may give something to release, as far as the
//! program's text shows.

use super::handovers::Handovers;
use super::{Body, Entity, EntityId, LoopId, Program};
use crate::models::{Effect, Expression};
use coretrace_ir::memo::Derived;
use coretrace_ir::{Call, Function, Lists, Op, Operand, VariableId};
use rustc_hash::FxHashSet;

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

impl Program<'_> {
    /// The functions that a call may go to, where that is known.
    pub fn callees(&self, caller: EntityId, call: &Call) -> impl Iterator<Item = EntityId> {
        self.callees_at(caller, call.callee)
    }

    pub(super) fn callees_at(&self, caller: EntityId, callee: Operand) -> impl Iterator<Item = EntityId> + use<'_> {
        let (direct, indirect) = match callee {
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

    fn handovers(&self) -> Derived<Handovers> {
        self.read_bodies(|id, function| Handovers::new(self.module_of(id), function))
    }

    /// A function acquires if it returns what an acquirer gave it, or if most of its callers release its result, as they
    /// do a counted reference.
    pub(super) fn infer_acquirers(&self, releases: &[u32]) -> Vec<Acquires> {
        let mut returners = Vec::new();
        let (mut calls, mut released) = (vec![0; releases.len()], vec![0; releases.len()]);
        let mut dropped = FxHashSet::default();
        for (id, handovers) in self.handovers().iter() {
            let callees = |callee| self.callees_at(EntityId(id as u32), callee).map(|it| it.0 as usize);
            let is_released = |callee, index: u32| callees(callee).any(|it| releases[it] >> index & 1 != 0);
            dropped.extend(handovers.given.iter().filter(|it| is_released(it.1, it.2)).map(|it| (id, it.0)));
            for &(variable, callee) in &handovers.results {
                for callee in callees(callee) {
                    calls[callee] += 1;
                    released[callee] += u32::from(dropped.contains(&(id, variable)));
                }
            }
            returners.extend(handovers.returned.iter().flat_map(|&it| callees(it)).map(|callee| (callee, id)));
        }
        let returners = Lists::group(releases.len(), &returners);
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
        let mut passers = Vec::new();
        let handovers = self.handovers();
        for id in self.entities.ids() {
            if let Some(model) = self.model(id) {
                let releases = |index: u32| {
                    model.applies(|effect, operands: &[Expression]| {
                        matches!(effect, Effect::Release | Effect::Drop | Effect::Reallocate)
                            && operands[1].argument() == Some(index)
                    })
                };
                masks[id.0 as usize] = (0..4).filter(|&index| releases(index)).map(|index| 1 << index).sum();
            } else if let Some(handovers) = handovers.get(id.0 as usize) {
                masks[id.0 as usize] = handovers.dropped;
                for &(own, callee, given) in &handovers.passed {
                    passers.extend(self.callees_at(id, callee).map(|it| (it.0 as usize, (id.0 as usize, own, given))));
                }
            }
        }
        let passers = Lists::group(masks.len(), &passers);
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
