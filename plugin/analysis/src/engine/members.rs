//! The pointers in the caller's memory that the function under analysis replaces. Its ways out must agree on them: one
//! that overwrites what another releases leaks it, and one that leaves what another replaces leaves it dangling.

use super::Executor;
use super::event::Event;
use crate::domain::{Entry, Guard, Kind, Stamp, Term, Traits, Value};
use crate::heap::object::Life;
use crate::heap::{Exit, Fate, State, Target};
use crate::trace::{Site, What};
use coretrace_ir::{InstId, Op, Operand};

/// A store over a pointer that the caller had put there.
pub struct Replacement {
    old: Term,
    target: Target,
    store: InstId,
    address: Operand,
    made: Stamp,
    guard: Guard,
    released: Option<Stamp>,
    /// The test that had found it not to be null.
    tested: Option<Stamp>,
    /// The call that has just returned null as the new value.
    failed: Option<InstId>,
}

impl Executor<'_> {
    /// For a store of a pointer that is about to be made.
    pub(super) fn note_replacement(&mut self, state: &mut State, target: Target, new: Value) {
        let Site { frame: 0, inst: Some(store), .. } = self.trace.here else { return };
        let function = self.trace.body().function;
        let Op::Store { address, value, .. } = function.insts[store].op else { return };
        if self.heap.terms.traits(target.base).entry == Entry::No
            || target.offset.constant().is_none()
            || self.replacements.len() >= self.budget.replacements
        {
            return;
        }
        let old = self.heap.load(state, target, self.heap.word(), Traits::POINTER, false);
        let is_callers = matches!(self.heap.terms.kind(old.term), Kind::Load { base, .. } if *base == target.base)
            && self.heap.terms.entry(old) != Entry::No
            && old == Value::of(old.term);
        if !is_callers || !self.heap.is_held(state, old.term) {
            return;
        }
        let is_test = |what| matches!(what, What::Choice { condition, .. } if *self.heap.terms.kind(condition.term) == Kind::IsZero(old));
        let tested = self.trace.path(state).take(self.budget.recent_steps).find(|step| is_test(step.1.what));
        let tested = tested.map(|step| step.0).filter(|_| !self.heap.may_be_null(state, old));
        let call = if let Operand::Inst(inst) = value { Some(inst) } else { None };
        self.replacements.push(Replacement {
            old: old.term,
            target,
            store,
            address,
            made: self.trace.mark(),
            guard: state.guard,
            released: if let Life::Released(stamp) = state.life(old.term) { Some(stamp) } else { None },
            tested,
            failed: call.filter(|_| self.heap.range(state, new).single() == Some(0)),
        });
    }

    pub(super) fn check_replacements(&mut self, exits: &[Exit]) {
        let replacements = std::mem::take(&mut self.replacements);
        for replacement in &replacements {
            for exit in
                exits.iter().filter(|exit| !exit.throws && exit.state.life(replacement.target.base) == Life::Live)
            {
                self.trace.here = Site { frame: 0, location: exit.at, inst: None };
                match replacement.released {
                    Some(_) => self.check_dangling(replacement, exit),
                    None => self.check_overwritten(replacement, &replacements, exit),
                }
            }
        }
    }

    /// A function that releases what it has put in its caller's memory when it fails, does so on every failure.
    pub(super) fn check_left_behind(&mut self, exits: &[Exit]) {
        let fails = |exit: &&Exit| {
            let is_taken_back =
                |held: Value| self.heap.resource(held.term).is_some() && exit.state.is_released(held.term);
            let is_negative = exit.value.constant().is_some_and(|result| result < 0);
            !exit.throws && (is_negative || self.given_to_caller(&exit.state).any(|it| is_taken_back(it.1)))
        };
        let failures: Vec<_> = exits.iter().filter(fails).collect();
        for exit in &failures {
            let is_owned = |object: &Term| {
                exit.state.object(*object).is_some_and(|it| self.heap.is_owned(&exit.state, *object, it))
            };
            // What is stored on the way out is kept on purpose, as for a call that is to be tried again.
            let is_saved = |holder| {
                let mut stores = self.replacements.iter().filter(|it| it.target.base == holder);
                stores.any(|it| it.guard == exit.state.guard && it.made > exit.state.last_choice)
            };
            let left = self.given_to_caller(&exit.state).filter(|it| !is_saved(it.0)).map(|it| it.1.term);
            let left: Vec<_> = left.filter(is_owned).collect();
            for object in left {
                let mut places = [Vec::new(), Vec::new()];
                let mut released = 0;
                for other in failures
                    .iter()
                    .filter(|it| it.state.object(object).is_some() && self.heap.is_held(&it.state, object))
                {
                    let life = other.state.life(object);
                    released = if let Life::Released(stamp) = life { stamp } else { released };
                    let places = &mut places[usize::from(life == Life::Live)];
                    places.extend((!places.contains(&other.at)).then_some(other.at));
                }
                if released != 0 && places[1].len() <= places[0].len() && !places[0].contains(&exit.at) {
                    self.trace.here = Site { frame: 0, location: exit.at, inst: None };
                    let event = Event::LeftBehind { object, made: self.heap.began(object), released, exit: exit.at };
                    self.announce_where(&exit.state, Value::of(object), &event);
                }
            }
        }
    }

    /// What a path has put in its caller's objects, each with its holder.
    fn given_to_caller(&self, state: &State) -> impl Iterator<Item = (Term, Value)> {
        let is_callers =
            |it: &&(Term, _)| self.heap.terms.traits(it.0).entry != Entry::No && state.life(it.0) == Life::Live;
        state.objects.iter().filter(is_callers).flat_map(|it| it.1.values().map(|value| (it.0, value)))
    }

    fn check_dangling(&mut self, &Replacement { old, target, made, address, .. }: &Replacement, exit: &Exit) {
        let (Life::Released(released), Some(start)) = (exit.state.life(old), target.offset.constant()) else { return };
        let cell = self.heap.cells(&exit.state, target, start, start + self.heap.word())[0];
        if cell.content.value() == Some(Value::of(old)) && !cell.is_loose && self.heap.is_held(&exit.state, old) {
            let event = Event::Dangling { object: old, address, released, replaced: made };
            self.announce_where(&exit.state, Value::of(old), &event);
        }
    }

    fn check_overwritten(&mut self, this: &Replacement, all: &[Replacement], exit: &Exit) {
        let (old, state) = (this.old, &exit.state);
        if state.life(old) != Life::Live || self.heap.fates.contains(&(old, Fate::Escapes)) {
            return;
        }
        let entity = self.trace.body().entity;
        self.heap.consulted.insert(entity);
        let is_owning = self.program.entities[entity].owning_stores.binary_search(&this.store).is_ok();
        let released_before = |is_same: bool| {
            all.iter().filter(|it| it.old == old && (it.store == this.store) == is_same).find_map(|it| it.released)
        };
        let (released, tested) = match released_before(true) {
            // A call that reallocates it has failed.
            Some(released)
                if this.failed.is_some()
                    && self.trace.chain(self.trace.step(released).site).last().and_then(|it| it.inst)
                        == this.failed =>
            {
                (Some(released), None)
            }
            // Some test has decided who owns it.
            Some(_) => return,
            None if !is_owning => return,
            None => (released_before(false).filter(|_| !self.has_guessed(this.guard, 0)), this.tested),
        };
        let guard = self.heap.guards.and(state.guard, this.guard);
        if released.or(tested).is_none() || guard == Guard::FALSE || !self.heap.is_held(state, old) {
            return;
        }
        let others = state.objects.iter().filter(|entry| entry.0 != old && !self.heap.is_private(state, entry.0));
        let roots = others.flat_map(|entry| entry.1.values()).chain([exit.value]).collect();
        let start = this.target.offset.constant().unwrap_or_default();
        let is_replaced = state.object(this.target.base).is_some_and(|it| !it.overlapping(start, start + 1).is_empty());
        if is_replaced && !self.closure(state, roots).contains(&old) {
            let &Replacement { address, made, .. } = this;
            let event = Event::Overwritten { address, made, released, tested, exit: exit.at };
            self.announce_where(&State { guard, ..state.clone() }, Value::of(old), &event);
        }
    }
}
