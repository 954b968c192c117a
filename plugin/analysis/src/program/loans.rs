//! Which of its pointers each function only borrows: an escape analysis that ignores paths. It cannot say when a pointer
//! is kept, as a summary can, but no loop, merge or recursion makes it forget that one never is.

use super::parameters::{Flows, Given, Sources, bit};
use super::{EntityId, Program};
use crate::models::{Effect, Expression, Model};
use coretrace_ir::{Lists, Operand};
use fixedbitset::FixedBitSet;

/// A bit for each argument. The last stands for all the later ones too.
#[derive(Clone, Copy, Default, PartialEq, serde::Serialize)]
pub struct Keeping {
    /// It may be stored, released or given to code that is out of sight.
    pub kept: u32,
    pub returned: u32,
}

impl Keeping {
    pub const ALL: Self = Self { kept: u32::MAX, returned: u32::MAX };

    pub fn only_borrows(self, index: usize) -> bool {
        (self.kept | self.returned) & bit(index) == 0
    }

    pub fn keeps(self, index: usize) -> bool {
        self.kept & bit(index) != 0
    }

    pub fn or(self, other: Self) -> Self {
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
        let rest = is_kept(31);
        let kept = (0..u32::BITS).filter(|&index| if index < model.parameters { is_kept(index) } else { rest });
        let returned = (0..model.parameters.min(u32::BITS)).filter(|&index| model.returns_argument(index));
        Self { kept: kept.map(|index| 1 << index).sum(), returned: returned.map(|index| 1 << index).sum() }
    }
}

impl Program<'_> {
    /// What a call may do with its arguments. A call has one contract, so a target that is out of sight is taken to do
    /// as those in sight do.
    pub fn keeping_at(&self, caller: EntityId, callee: Operand) -> Keeping {
        match (callee, self.indirect.of(caller, callee)) {
            (Operand::Symbol(callee, _), _) => self.entities[self.resolve(caller, callee)].keeping,
            (_, Some(it)) if let Some(allocator) = it.allocator => self.entities[allocator].keeping,
            (_, Some(it)) => self.indirect.keeping[it.set],
            _ => Keeping::ALL,
        }
    }

    /// That of each call through a pointer in a function, and whether the call is open.
    pub fn keeping_in(&self, caller: EntityId) -> impl Iterator<Item = (Keeping, bool)> {
        self.outline(caller)
            .into_iter()
            .flat_map(|outline| &outline.indirect)
            .map(move |call| (self.keeping_at(caller, call.1), self.is_open(caller, call.1)))
    }

    /// The least fixed point, from "borrows everything".
    pub(super) fn infer_keeping(&mut self, callees: &Lists<EntityId, EntityId>) {
        let callers = callees.reversed();
        let (mut pending, flows) =
            (Vec::new(), self.read_bodies(|id, function| Flows::new(self.module_of(id), function)));
        for id in self.entities.ids() {
            let entity = &self.entities[id];
            self.entities[id].keeping = match (self.model_or_contract(id), entity.symbol.body()) {
                (Some(model), _) if model.is_contract => Keeping::ALL,
                (Some(model), _) => Keeping::of_model(model),
                (_, Some(function)) if entity.trusted => {
                    pending.extend((!function.parameters.is_empty()).then_some(id));
                    let prints = || self.promised(id).is_some_and(|it| it.prints_rest);
                    let rest = (function.variadic && !prints()).then(|| !(bit(function.parameters.len()) - 1));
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
            pending.sort_by_cached_key(|&id| (self.entities[id].level, id));
            pending.dedup();
            for id in pending {
                let old = self.entities[id].keeping;
                let new = old.or(self.follow(id, flows.get(id.0 as usize).expect("it has a body")));
                self.entities[id].keeping = new;
                // In the first round, the callers of higher levels are still to come.
                let is_done =
                    |caller: &&EntityId| !is_first || self.entities[**caller].level <= self.entities[id].level;
                again.extend(callers[id].iter().filter(|_| new != old).filter(is_done));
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

    fn follow(&self, id: EntityId, flows: &Flows) -> Keeping {
        let mut results = [0; Sources::BITS as usize];
        let parameters = |results: &[u32], sources: Sources| {
            let calls = (u32::BITS..Sources::BITS - sources.leading_zeros()).filter(|at| sources >> at & 1 != 0);
            calls.fold(sources as u32, |all, at| all | results[at as usize])
        };
        let (mut kept, mut has_changed) = (0, true);
        while std::mem::take(&mut has_changed) {
            for &Given { callee, index, sources, result } in &flows.given {
                let (callee, given) = (self.keeping_at(id, callee), parameters(&results, sources));
                kept |= if callee.keeps(index) { given } else { 0 };
                if let Some(result) = result.filter(|_| callee.returned & bit(index) != 0) {
                    has_changed |= given & !results[result] != 0;
                    results[result] |= given;
                }
            }
        }
        Keeping { kept: kept | parameters(&results, flows.stored), returned: parameters(&results, flows.returned) }
    }
}
