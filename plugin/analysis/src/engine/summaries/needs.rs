//! Latent faults: checks that a function leaves to its callers, since only they know the values.

use super::instance::Instance;
use super::names::Names;
use crate::domain::{Entry, Guard, Keep, Kind, Projected, Term, Terms, Value};
use crate::engine::Executor;
use crate::heap::object::Life;
use crate::heap::{State, Target, View};
use crate::program::{ANY, EntityId};
use crate::summary::{ArrayField, Check, Expected, Need};
use crate::trace::{Frame, Site};
use coretrace_ir::{InstId, Operand};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// A check, with all that is needed to make it somewhere else.
#[derive(Clone)]
pub struct Latent {
    pub check: Check,
    pub values: [Value; 2],
    pub operand: Operand,
    pub by: Option<EntityId>,
}

struct Deferred {
    latent: Latent,
    function: EntityId,
    inst: InstId,
    guard: Guard,
    is_exact: bool,
    is_tested: bool,
}

/// The checks that the function under analysis has deferred.
#[derive(Default)]
pub struct Needs {
    deferred: Vec<Deferred>,
    places: FxHashMap<(Check, [Value; 2]), SmallVec<[usize; 2]>>,
    /// How many concern each object, and how many came from callees.
    per_object: FxHashMap<Term, usize>,
    inherited: usize,
    /// While a callee's need is being checked: whether its condition is exact.
    pub replaying: Option<bool>,
}

impl Executor<'_> {
    /// How far a caller can state the values. An object of the function's own will do, if the caller decides how it is used.
    fn reach_of(&self, values: [Value; 2]) -> Entry {
        let (heap, mut is_open) = (&self.heap, false);
        let parts = values.into_iter().flat_map(|value| heap.terms.parts(value));
        let reach = parts.map(|(atom, _)| match heap.size(atom) {
            Some(size) if heap.is_local(atom) || heap.entity(atom).is_some() => {
                is_open |= size.constant().is_none();
                heap.terms.entry(size)
            }
            _ => {
                is_open |= heap.entity(atom).is_none();
                if heap.is_hidden(atom) { Entry::No } else { heap.terms.traits(atom).entry }
            }
        });
        reach.max().filter(|_| is_open).unwrap_or(Entry::No)
    }

    /// Leaves a check that the path has passed to the callers, if it concerns their values.
    pub fn defer(&mut self, state: &State, latent: Latent) {
        self.defer_tested(state, !self.heap.may_be_null(state, latent.values[0]), latent);
    }

    /// The same, where the path has come to take the pointer as valid by using it.
    pub fn defer_tested(&mut self, state: &State, is_tested: bool, latent: Latent) {
        if let (Some(inst), None) = (self.trace.here.inst.filter(|_| !self.is_silent()), self.needs.replaying) {
            let function = self.trace.body().entity;
            self.add_need(Deferred { latent, function, inst, guard: state.guard, is_exact: true, is_tested }, false);
        }
    }

    fn add_need(&mut self, mut need: Deferred, is_inherited: bool) {
        // Of an object of the function's own, a caller decides only the size and the place.
        let is_own = self.heap.terms.base(need.latent.values[0]).is_some_and(|base| self.heap.is_local(base));
        match &mut need.latent.check {
            Check::Access(_, expected) if is_own => *expected = Expected::Anything,
            Check::Text(_) | Check::Format(_) | Check::Sink(_) | Check::Release(_) | Check::Handle if is_own => return,
            _ => {}
        }
        let Latent { check, values, .. } = &need.latent;
        if self.reach_of(*values) > Entry::Counted || self.heap.guards.suspect(need.guard) != 0 {
            return;
        }
        let (needs, budget, key) = (&mut self.needs, &self.budget.summary, (check.clone(), *values));
        let known = needs.places.get(&key).map_or(&[][..], |places| &places[..]);
        for &at in known {
            let earlier = &mut needs.deferred[at];
            if (earlier.function, earlier.inst) == (need.function, need.inst) {
                earlier.is_tested &= need.is_tested;
                return earlier.guard = self.heap.guards.or(earlier.guard, need.guard);
            } else if need.is_tested >= earlier.is_tested && self.heap.guards.implies(need.guard, earlier.guard) {
                return;
            }
        }
        let object = self.heap.terms.base(values[0]).unwrap_or(values[0].term);
        let count = needs.per_object.entry(object).or_default();
        let has_room = match is_inherited {
            true => needs.inherited < budget.needs && *count < budget.needs_of_object / 2,
            false => needs.deferred.len() - needs.inherited < 2 * budget.needs && *count < budget.needs_of_object,
        };
        if has_room && known.len() < budget.places_of_need {
            *count += 1;
            needs.inherited += usize::from(is_inherited);
            needs.places.entry(key).or_default().push(needs.deferred.len());
            needs.deferred.push(need);
        }
    }

    /// Whether the values are such that the check could fail here.
    fn is_at_risk(&mut self, state: &mut State, Latent { check, values: [a, b], .. }: &Latent) -> bool {
        let heap = &mut self.heap;
        let is_known = |value: &Value| heap.terms.entry(*value) == Entry::No || value.constant().is_some();
        let Some(target) = (match check {
            Check::Access(..) | Check::Text(_) | Check::Format(_) | Check::Release(_) | Check::Sink(_) => {
                heap.target(state, *a)
            }
            Check::Handle => return state.is_released(a.term),
            _ => return [a, b].into_iter().all(is_known) || heap.range(state, *a).single().is_some(),
        }) else {
            return a.constant().is_some();
        };
        let (base, traits) = (target.base, *heap.terms.traits(target.base));
        let may_be_null = traits.pointer && state.constraints.may_be(&heap.terms, Value::of(base), 0);
        let is_doubted = may_be_null
            && (!heap.is_held(state, base) || heap.is_local(base) || self.calls.results.contains_key(&base));
        if is_doubted || !matches!(state.life(base), Life::Live | Life::Unsure) || traits.taint != 0 {
            return true;
        }
        match (check, target.offset.constant(), b.constant()) {
            (&Check::Access(_, expected), Some(start), Some(bytes)) if heap.view_of(*a).is_none() => {
                let end = start.saturating_add(bytes);
                let is_inside = start >= target.limits.low && end <= target.limits.high && bytes >= 0;
                let cells = (is_inside && expected != Expected::Anything)
                    .then(|| heap.cells(state, Target { field: ANY, ..target }, start, end));
                !is_inside || cells.into_iter().flatten().any(|cell| cell.content.uninitialised_since().is_some())
            }
            (Check::Format(_), ..) => true,
            _ => {
                heap.is_local(base)
                    || heap.entity(base).is_some()
                    || heap.view_of(*a).is_some()
                    || state.object(base).is_some() && matches!(check, Check::Sink(_))
            }
        }
    }

    /// Whether every outcome of a test comes up: it is of outside input, of an allocation or of a loop's counter.
    fn is_free(&self, condition: Value) -> bool {
        let (terms, mut is_free) = (&self.heap.terms, true);
        terms.visit_sources(condition, &mut |atom| {
            let is_open =
                matches!(terms.kind(atom), Kind::Resource(_) | Kind::Counter) || terms.traits(atom).taint != 0;
            is_free &= is_open || terms.operation(atom).is_some();
        });
        is_free
    }

    /// Takes one way through the guard, on which only tests are open whose outcome is not the caller's to know.
    fn choose_freely(&mut self, state: &mut State, guard: Guard) -> bool {
        let Some((&test, sides)) = self.heap.guards.root(guard) else { return guard == Guard::TRUE };
        let is_free = test.is_loop_test || test.condition.is_some_and(|condition| self.is_free(condition));
        let Some(condition) = test.condition.filter(|_| is_free) else { return false };
        [true, false].into_iter().filter(|&truth| sides[usize::from(truth)] != Guard::FALSE).any(|truth| {
            self.spent.steps += 1;
            let before = state.constraints.clone();
            let is_taken = self.spent.steps < self.spent.limit
                && self.heap.solver(state).assume_truth(condition, truth)
                && self.choose_freely(state, sides[usize::from(truth)]);
            if !is_taken {
                state.constraints = before;
            }
            is_taken
        })
    }
}

impl Instance<'_, '_> {
    /// Makes each of the callee's checks that this caller can decide, and defers the others again.
    pub fn meet_needs(&mut self, state: &mut State) {
        if self.executor.is_silent() {
            return;
        }
        for need in &self.summary.needs {
            self.executor.spent.steps += 1;
            if need.is_own {
                let (values, copies) = (self.values.clone(), self.copies.len());
                self.meet(&mut state.clone(), need);
                (self.values, self.guards) = (values, Default::default());
                self.copies.truncate(copies);
            } else {
                self.meet(state, need);
            }
        }
    }

    fn meet(&mut self, state: &mut State, need: &Need) {
        let mut values = need.values.map(|value| self.value(state, value));
        values[0] = self.executor.heap.resolve(state, values[0]);
        let (function, by) = (self.entity(need.function), need.by.map(|by| self.entity(by)));
        let frames = self.executor.trace.frames.len();
        if let Some(ArrayField { start, element, count, inst }) = need.view {
            let (start, call) = (self.value(state, start), self.executor.trace.here);
            if start.constant().is_none() && self.enter(function, inst) {
                let made = self.executor.trace.mark();
                values[0].tag = self.executor.heap.confine(View { start, element, count, made }).tag;
            }
            self.leave(call, frames);
        }
        let mut latent = Latent { check: need.check.clone(), values, operand: need.operand, by };
        let is_at_risk = self.executor.is_at_risk(state, &latent);
        let is_open = self.executor.needs.inherited < self.executor.budget.summary.needs
            && self.executor.reach_of(values) <= Entry::Counted;
        if !is_at_risk && !is_open {
            return;
        }
        let own = self.guard(state, need.condition);
        let guard = self.executor.heap.guards.and(state.guard, own);
        if guard == Guard::FALSE {
            return;
        }
        let base =
            self.executor.heap.terms.base(values[0]).filter(|&base| self.executor.heap.terms.traits(base).pointer);
        let is_pointer = matches!(need.check, Check::Access(..) | Check::Text(_) | Check::Format(_) | Check::Sink(_));
        if need.is_tested
            && is_pointer
            && base.map_or(values[0].constant().is_some(), |it| !self.executor.heap.is_held(state, it))
        {
            return;
        }
        if is_at_risk {
            let (mut there, call) = (State { guard, ..state.clone() }, self.executor.trace.here);
            if let Some(base) = base.filter(|_| need.is_tested) {
                self.executor.heap.solver(&mut there).assume_not(Value::of(base), 0);
            }
            if !need.is_exact || guard != state.guard && !self.executor.choose_freely(&mut there, own) {
                there.latent = self.stamp;
            }
            if self.enter(function, Some(need.inst)) {
                let outer = self.executor.needs.replaying.replace(need.is_exact);
                let lossy = self.executor.lossy;
                self.executor.check(&mut there, &latent);
                (self.executor.needs.replaying, self.executor.lossy) = (outer, lossy);
            }
            self.leave(call, frames);
        }
        if is_open {
            if let Some(target) = self.executor.heap.target(state, values[0])
                && is_pointer
                && self.executor.may_have_written(state, target, values[1])
            {
                match &mut latent.check {
                    Check::Access(_, expected) => *expected = Expected::Anything,
                    // What the caller left there is not the string that is read.
                    Check::Text(_) | Check::Sink(_)
                        if self.executor.heap.entry_of_text(state, target) > Entry::Likely =>
                    {
                        return;
                    }
                    _ => {}
                }
            }
            let (is_exact, is_tested) =
                (need.is_exact, need.is_tested || !self.executor.heap.may_be_null(state, values[0]));
            self.executor.add_need(Deferred { latent, function, inst: need.inst, guard, is_exact, is_tested }, true);
        }
    }

    /// Moves to a place in the callee, or in a function that it calls, so that a finding can be told as if it were inlined.
    fn enter(&mut self, function: EntityId, inst: Option<InstId>) -> bool {
        let Executor { program, trace, heap, .. } = &mut *self.executor;
        for entity in
            [Some(self.callee), Some(function).filter(|&function| function != self.callee)].into_iter().flatten()
        {
            let Some(body) = program.body(entity) else { return false };
            let arguments = if entity == self.callee { self.invocation.arguments.clone() } else { Vec::new() };
            let inst = inst.filter(|_| entity == function);
            let location = inst.map_or(body.function.location, |inst| body.function.insts[inst].location);
            let (caller, horizon) = (Some(trace.here), heap.terms.horizon());
            trace.frames.push(Frame {
                body,
                caller,
                arguments,
                started: self.stamp,
                horizon,
                finished: false,
                slots: Vec::new(),
            });
            trace.here = Site { frame: trace.frames.len() as u32 - 1, location, inst };
        }
        true
    }

    fn leave(&mut self, call: Site, frames: usize) {
        self.executor.trace.here = call;
        self.executor.trace.frames[frames..].iter_mut().for_each(|frame| frame.finished = true);
    }
}

impl Names<'_, '_> {
    pub fn needs(&mut self) {
        self.names_locals = true;
        let mut deferred = std::mem::take(&mut self.executor.needs.deferred);
        let heap = &self.executor.heap;
        let mut rank = FxHashMap::<Term, u8>::default();
        // The first few of each object come before the rest of any.
        let mut ranks = deferred
            .iter()
            .map(|need| {
                let object = heap.terms.base(need.latent.values[0]).unwrap_or(need.latent.values[0].term);
                let earlier = rank.entry(object).and_modify(|count| *count = count.saturating_add(1)).or_default();
                (*earlier / 4).saturating_add(heap.terms.traits(object).depth)
            })
            .collect::<Vec<_>>()
            .into_iter();
        deferred.sort_by_cached_key(|_| ranks.next());
        let (mut done, state) = (<[Projected; 3]>::default(), &State::default());
        let most_atoms = self.summary.atoms.len() + self.executor.budget.summary.atoms;
        for Deferred { latent, function, inst, guard, is_exact, is_tested } in deferred {
            if self.summary.needs.len() >= self.executor.budget.summary.needs || self.summary.atoms.len() >= most_atoms
            {
                break;
            }
            let is_counted = self.executor.reach_of(latent.values) == Entry::Counted;
            // Wherever a cursor stops, it has left the start.
            let is_moved = matches!(latent.check, Check::Release(_)) && latent.values[1] != Value::ZERO;
            let is_of_walk = |terms: &Terms, condition| {
                let (walked, mut found) = (latent.values[0].term, false);
                terms.visit_sources(condition, &mut |atom| {
                    found |= matches!(*terms.kind(atom), Kind::Load { base, .. } if base == walked);
                });
                found
            };
            let keep = |executor: &Executor, condition| match executor.heap.terms.entry(condition) {
                Entry::Exact | Entry::Likely => Keep::Yes,
                _ if is_moved && is_of_walk(&executor.heap.terms, condition) => Keep::No,
                Entry::Counted if is_counted => Keep::Yes,
                Entry::Counted => Keep::No,
                _ if executor.calls.depends_on_caller(&executor.heap.terms, condition) => Keep::Regretfully,
                _ => Keep::No,
            };
            let (Some(guard), is_lossy) =
                self.project(guard, &mut done[if is_moved { 2 } else { usize::from(is_counted) }], keep)
            else {
                continue;
            };
            let Executor { heap, trace, .. } = &*self.executor;
            let parts = latent.values.iter().flat_map(|&value| heap.terms.parts(value));
            let is_own = parts.into_iter().any(|part| heap.is_local(part.0));
            // How far a loop goes matters only if the summary knows all that ends it.
            if is_lossy && (is_counted || is_own) {
                continue;
            }
            let view = heap.view_of(latent.values[0]).map(|(view, _)| (view, trace.step(view.made).site));
            let view = view.filter(|(view, site)| {
                let is_named = heap.terms.entry(view.start) <= Entry::Likely || heap.is_local(view.start.term);
                trace.frame(*site).body.entity == function && is_named
            });
            let need = Need {
                check: latent.check,
                values: latent.values.map(|value| self.expr(state, value)),
                condition: self.condition(state, guard),
                is_exact: is_exact && !is_lossy,
                is_tested,
                function: self.entity(function),
                inst,
                operand: latent.operand,
                by: latent.by.map(|by| self.entity(by)),
                view: view.map(|(View { start, element, count, .. }, site)| ArrayField {
                    start: self.expr(state, start),
                    element,
                    count,
                    inst: site.inst,
                }),
                is_own,
            };
            self.summary.needs.push(need);
        }
    }
}
