//! Keeps a path within a fixed size, so that a function costs no more than its length. The oldest knowledge goes first.

use super::object::{Cell, Content, INITIAL, Life, Object};
use super::state::State;
use super::{Heap, Path, Phase, Role};
use crate::domain::{Kind, Term, Value};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;

/// A state is swept once it has grown to twice what the last sweep left, plus this.
const SLACK: usize = 12;

/// What a sweep must know of the frame that is running.
#[derive(Clone, Copy)]
pub struct Scope<'s> {
    pub arguments: &'s [Value],
    /// The first term of this frame, and of the outermost.
    pub horizon: Term,
    pub outermost: Term,
}

impl Heap<'_> {
    /// Objects on which no finding can rest go first, and of those that are alike the oldest.
    pub fn evict_objects(&mut self, state: &mut State) {
        if state.objects.len() <= self.budget.objects {
            return;
        }
        // What the caller's memory holds cannot leak here.
        let outside = state.objects.iter().filter(|entry| !self.is_local(entry.0));
        let held: FxHashSet<_> = outside.flat_map(|entry| entry.1.values()).map(|value| value.term).collect();
        let worth = |base: Term, object: &Object| match object.life {
            Life::OutOfScope(_) | Life::Unsure if self.is_local(base) => 0,
            Life::Released(_) | Life::Unsure if self.library_family(base).is_some() => 0,
            Life::Live if !self.is_private(state, base) => 1,
            Life::Live if self.is_owned(state, base, object) && !held.contains(&base) => 4,
            Life::Live => 2,
            _ => 3,
        };
        let mut leaving: Vec<_> = state.objects.iter().map(|(base, object)| (worth(*base, object), *base)).collect();
        leaving.sort_unstable();
        leaving.truncate(leaving.len() - self.budget.objects / 2);
        for &(worth, base) in &leaving {
            self.is_cut |= worth == 4;
            self.escape(state, Value::of(base));
        }
        if leaving.iter().any(|&(_, base)| !self.is_local(base)) {
            let written = self.written;
            self.havoc(state, &written, false);
        }
        for (worth, base) in leaving {
            let was_released = state.life(base) != Life::Unsure;
            state.remove(base);
            if self.is_local(base) || worth > 1 {
                self.evicted.insert(base, worth == 3 && was_released && self.terms.traits(base).depth <= 1);
            }
        }
    }

    /// That of a container's storage or node, or by which it was released.
    pub fn library_family(&self, base: Term) -> Option<&str> {
        let own =
            self.resource(base).and_then(|it| if let Role::Borrowed(family) = &it.role { Some(family) } else { None });
        own.or(self.released.get(&base)).map(|family| &*family.name).filter(|name| name.starts_with("std::"))
    }

    /// Makes one unknown cell of all that an object holds, if it has too many.
    pub fn evict_cells(&mut self, state: &mut State, base: Term) {
        let cells = state.object(base).map(|object| &object.cells).filter(|cells| cells.len() > self.budget.cells);
        let Some((start, end)) = cells.map(|cells| (cells[0].start, cells[cells.len() - 1].end)) else { return };
        self.expose(state, base);
        let written = self.next_version();
        self.object_mut(state, base).write(Cell::new(start, end, Content::imprecise(base, written, 0), written));
    }

    /// What is known of the parameters stays, since any line may use them.
    pub fn evict_constraints(&self, state: &mut State, scope: Scope) {
        if state.constraints.len() > self.budget.constraints {
            state.constraints.keep_newest(self.budget.constraints / 8, scope.outermost);
        }
    }

    pub fn collect_path(
        &mut self,
        Path { state, registers, iterations, .. }: &mut Path,
        live: &FixedBitSet,
        scope: Scope,
    ) {
        let counters = iterations.iter().filter_map(|iteration| {
            if let Phase::Widened(counter) = iteration.phase { Some(Value::of(counter)) } else { None }
        });
        self.collect(state, scope, live.ones().map(|register| registers[register]).chain(counters));
    }

    /// `held` are the frame's own live values. Terms older than the frame may be held by its callers.
    pub fn collect(&mut self, state: &mut State, scope: Scope, held: impl Iterator<Item = Value>) {
        self.evict_objects(state);
        if state.constraints.len() < 2 * state.swept + SLACK {
            return;
        }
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
            held.chain(in_memory).chain(scope.arguments.iter().copied()).filter(|value| value.constant().is_none())
        {
            self.terms.visit_sources(value, &mut |atom| live.push(atom));
        }
        live.sort_unstable();
        live.dedup();
        let mut constraints = std::mem::take(&mut state.constraints);
        constraints.retain(|term| self.can_recur(state, term, scope.horizon, &live, 6));
        state.constraints = constraints;
        self.evict_constraints(state, scope);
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
            Kind::Load { base, offset, version, .. } | Kind::Length { base, offset, version, .. } => {
                let last = self.havocs.last(state.epoch, self.terms.traits(term).field).0.version;
                let has_version = |content| matches!(content, Content::Unknown(unknown) if unknown.version == version);
                let is_held = |object: &Object| {
                    object.changed == version
                        || has_version(object.rest)
                        || object.cells.iter().any(|cell| has_version(cell.content))
                };
                let is_current = (last..=last + 1).contains(&version)
                    || version == INITIAL
                    || state.object(base).is_some_and(is_held);
                is_current && all_recur(Value::of(base)) && all_recur(offset)
            }
            Kind::Entity(_) | Kind::Slot(_) => true,
            _ => {
                let operands = self.terms.operands(term);
                !operands.is_empty() && operands.into_iter().all(all_recur)
            }
        }
    }
}
