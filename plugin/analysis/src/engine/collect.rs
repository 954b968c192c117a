//! Drops what a path knows of values that it can never see again. Paths are copied and merged all the time, so they
//! must stay small.

use super::Engine;
use super::object::{Content, INITIAL, Life};
use super::state::{Path, Phase, State};
use crate::domain::{Kind, Term, Value};
use fixedbitset::FixedBitSet;

/// A state is swept once it has grown to twice what the last sweep left, plus this.
const SLACK: usize = 12;

impl Engine<'_> {
    pub(super) fn collect_path(&mut self, Path { state, registers, turns }: &mut Path, live: &FixedBitSet) {
        let counters = turns
            .iter()
            .filter_map(|turn| if let Phase::General(counter) = turn.phase { Some(Value::of(counter)) } else { None });
        self.collect(state, self.here.activation, live.ones().map(|register| registers[register]).chain(counters));
    }

    /// `held` are the activation's own live values. Terms older than the activation may be held by its callers.
    pub(super) fn collect(&mut self, state: &mut State, activation: u32, held: impl Iterator<Item = Value>) {
        self.shed_objects(state);
        if state.constraints.len() < 2 * state.swept + SLACK {
            return;
        }
        let activation = &self.activations[activation as usize];
        let mut live: Vec<Term> = Vec::new();
        let in_memory = state.objects.iter().flat_map(|(base, object)| {
            let matters = self.is_local(*base) || object.life != Life::Live;
            let extras = [
                object.text.map(|text| text.end),
                object.recent.map(|recent| recent.2),
                self.size(*base),
                matters.then(|| Value::of(*base)),
            ];
            object.values().chain(extras.into_iter().flatten())
        });
        for value in
            held.chain(in_memory).chain(activation.arguments.iter().copied()).filter(|value| value.constant().is_none())
        {
            self.terms.visit_sources(value, &mut |atom| live.push(atom));
        }
        live.sort_unstable();
        live.dedup();
        let mut constraints = std::mem::take(&mut state.constraints);
        constraints.retain(|term| self.can_recur(state, term, activation.horizon, &live, 6));
        state.constraints = constraints;
        self.shed_constraints(state);
        state.swept = state.constraints.len();
    }

    /// Whether the path holds the term, or could compute it again.
    fn can_recur(&self, state: &State, term: Term, horizon: Term, live: &[Term], levels: u8) -> bool {
        if term < horizon || live.binary_search(&term).is_ok() {
            return true;
        }
        let all_recur = |value: Value| {
            levels > 0
                && self.terms.parts(value).iter().all(|part| self.can_recur(state, part.0, horizon, live, levels - 1))
        };
        match *self.terms.kind(term) {
            Kind::Sum(..) => all_recur(Value::of(term)),
            Kind::Load { base, offset, version, .. } | Kind::Length { base, offset, version } => {
                let is_current = version == state.epoch || version == INITIAL || state.object(base).is_some_and(|object| {
                    let has_version = |content: Content| matches!(content, Content::Unknown(unknown) if unknown.version == version);
                    object.changed == version || has_version(object.rest) || object.cells.iter().any(|cell| has_version(cell.content))
                });
                is_current && all_recur(Value::of(base)) && all_recur(offset)
            }
            Kind::Entity(_) | Kind::Slot(..) => true,
            _ => {
                let operands = self.terms.operands(term);
                !operands.is_empty() && operands.into_iter().all(all_recur)
            }
        }
    }
}
