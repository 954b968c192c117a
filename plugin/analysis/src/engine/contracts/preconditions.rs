//! What the library requires of its callers, and what evidence there is that a call breaks that.

use crate::domain::{Entry, Kind, LONGEST, Range, Reach, Stamp, Traits, Value};
use crate::engine::Executor;
use crate::engine::access::Halt;
use crate::engine::effects::{Case, Given};
use crate::engine::event::{Access, BadIndex, Event, Filter, Grounds, Mode, Null};
use crate::engine::summaries::Latent;
use crate::heap::State;
use crate::models::{Effect, Precondition};
use crate::program::EntityId;
use crate::summary::Check;
use crate::trace::{Step, What};
use coretrace_ir::{Op, Operand};

/// How many of a path's latest steps can be the call of `end` that an iterator is compared with.
const STEPS_TO_END: usize = 24;
/// How many choices may lie between a test and the call that it is evidence against.
const CHOICES_AFTER_TEST: usize = 3;

impl Executor<'_> {
    /// Returns whether the path can go on.
    pub(in crate::engine) fn check_precondition(
        &mut self,
        state: &mut State,
        precondition: Precondition,
        value: Value,
        by: EntityId,
    ) -> bool {
        let value = self.heap.resolve(state, value);
        if self.heap.range(state, value).single() != Some(0) {
            if precondition == Precondition::Value {
                self.check_merged(state, value, by);
            }
            return true;
        }
        let atom = self.heap.terms.atoms(value).last();
        if let Some((cause, filter)) = self.cause_of_null(state, value.tag, atom) {
            let (cause, filter) = match cause {
                Null::Tested(test) => (cause, filter.or(self.is_remote(state, test).then_some(Filter::Screened))),
                Null::Exhausted(test) if precondition == Precondition::Position => {
                    (cause, filter.or(self.is_remote(state, test).then_some(Filter::Screened)))
                }
                Null::Assigned(since) | Null::Returned { call: since, .. } => {
                    let is_counted = precondition == Precondition::Element;
                    (Null::Assigned(since), self.doubt_of_constant(state, since, is_counted))
                }
                Null::Exhausted(_) => (cause, Some(Filter::Imprecise)),
            };
            let is_certain = !matches!(cause, Null::Assigned(since) if self.has_chosen(state, since));
            self.announce(state, &Event::Unmet { precondition, by, cause, is_certain, filter });
        }
        false
    }

    /// The outcomes of a call have been merged, and one of them has no value.
    fn check_merged(&mut self, state: &State, flag: Value, by: EntityId) {
        for (guard, zero) in self.unmerged(state, flag).into_iter().filter(|arm| arm.1 == Value::ZERO && arm.1.tag != 0)
        {
            let (cause, filter) =
                (Null::Assigned(zero.tag), self.is_screened(state, zero.tag).then_some(Filter::Screened));
            let event = Event::Unmet { precondition: Precondition::Value, by, cause, is_certain: false, filter };
            self.announce(&State { guard, ..state.clone() }, &event);
        }
    }

    fn steps_since<'s>(&'s self, state: &State, since: Stamp) -> impl Iterator<Item = &'s Step> {
        self.trace.path(state).take_while(move |step| step.0 > since).map(|step| step.1)
    }

    /// Whether other tests may have told the code more than this one did. A class's invariants are not in sight.
    fn is_remote(&self, state: &State, test: Stamp) -> bool {
        let mut choices =
            self.steps_since(state, test).filter(|step| step.assumption().is_some() && step.site.frame == 0);
        choices.nth(CHOICES_AFTER_TEST).is_some() || self.is_screened(state, test)
    }

    fn has_chosen(&self, state: &State, since: Stamp) -> bool {
        self.steps_since(state, since)
            .any(|step| step.assumption().is_some() || matches!(step.what, What::Outcome { .. }))
    }

    /// How often a loop has added to a container is a guess, and so is how often a callee has.
    fn doubt_of_constant(&self, state: &State, since: Stamp, is_counted: bool) -> Option<Filter> {
        self.steps_since(state, since).find_map(|step| match step.what {
            What::LaterIteration => Some(Filter::Imprecise),
            What::Outcome { callee, .. } if is_counted && self.program.model_or_contract(callee).is_none() => {
                Some(Filter::Latent)
            }
            _ if step.assumption().is_none() => None,
            _ if !self.trace.is_active(step.site) => is_counted.then_some(Filter::Latent),
            _ => self.is_in_earlier_loop(step).then_some(Filter::Imprecise),
        })
    }

    /// Of a size that is not known, the code mostly knows more than it tests. Only a slip by one is evidence.
    fn is_weak_bound(&self, index: Value, reach: Reach, grounds: Grounds) -> bool {
        let terms = &self.heap.terms;
        let mut strides = terms.parts(index).into_iter().filter(|part| *terms.kind(part.0) == Kind::Counter);
        match grounds {
            // That there is a first element is no statement that there is no second.
            Grounds::Guard(_) => !reach.pushed || reach.amount > 1 || index.constant().is_some_and(|index| index < 2),
            Grounds::LastIteration { .. } => {
                reach.amount > 1 || strides.next().is_none_or(|it| it.1.abs() != 1) || strides.next().is_some()
            }
            _ => false,
        }
    }

    fn unknowns_tested(&self, test: Stamp) -> usize {
        let (terms, mut count) = (&self.heap.terms, 0);
        let condition = self.trace.step(test).assumption().map_or(Value::ZERO, |it| it.0);
        terms.visit_sources(condition, &mut |atom| count += usize::from(terms.operation(atom).is_none()));
        count
    }

    /// Checks an index against the number of elements. Returns whether nothing speaks against it.
    pub(in crate::engine) fn check_index(&mut self, state: &mut State, index: Value, count: Value) -> bool {
        let index = self.heap.solver(state).interpret(index, 64, true);
        let search = self.lent.searches.iter().find(|search| Value::of(search.0) == index);
        if let Some(&(_, made)) = search.filter(|_| state.constraints.may_be(&self.heap.terms, index, -1)) {
            let event = Event::BadIndex {
                count,
                fault: BadIndex::NotFound,
                grounds: Grounds::Guard(made),
                filter: self.is_screened(state, made).then_some(Filter::Screened),
            };
            let excess = self.heap.terms.scale(index, -1);
            self.announce_where(state, excess, &event);
            return false;
        }
        let sides = [(false, self.heap.terms.subtract(index, count).plus(1)), (true, self.heap.terms.scale(index, -1))];
        for (before_start, excess) in sides {
            let Some(reach) = self.heap.solver(state).reaches(excess) else { continue };
            let since = if before_start { index.tag } else { count.tag };
            let Some(grounds) = self.grounds(state, reach, since) else { continue };
            let is_pinned = self.heap.range(state, count).single().is_some();
            let is_weak = !is_pinned && !before_start && self.is_weak_bound(index, reach, grounds)
                || matches!(grounds, Grounds::LastIteration { sure: false, .. }) && reach.amount > 1
                || matches!(grounds, Grounds::Guard(test) if before_start && self.unknowns_tested(test) > 1);
            if is_weak || reach.guarded.is_some() && self.heap.is_stale(state, count) {
                continue;
            }
            let filter = match grounds {
                Grounds::Guard(test) if self.is_remote(state, test) => Some(Filter::Screened),
                _ if count.constant().is_some() && count.tag != 0 => self.doubt_of_constant(state, count.tag, true),
                _ => None,
            };
            let fault = if before_start { BadIndex::Negative } else { BadIndex::TooLarge };
            let event = Event::BadIndex { count, fault, grounds, filter };
            self.announce_where(state, excess, &event);
            return false;
        }
        true
    }
}

impl Case<'_, '_> {
    fn defer(&mut self, check: Check, values: [Value; 2]) {
        self.executor.defer(&self.state, Latent { check, values, operand: Operand::Unknown, by: Some(self.callee) });
    }

    pub(super) fn require_nonzero(&mut self, precondition: Precondition, value: Value) -> Result<(), Halt> {
        if !self.executor.heap.may_be_null(&self.state, value) {
            return Ok(());
        }
        if !self.executor.check_precondition(&mut self.state, precondition, value, self.callee) {
            self.executor.lossy = true;
            return Err(Halt);
        }
        self.defer(Check::Precondition(precondition), [value, Value::ZERO]);
        if self.executor.heap.solver(&mut self.state).assume_not(value, 0) { Ok(()) } else { Err(Halt) }
    }

    /// An iterator into contiguous storage must not be the one that `end` has lately given.
    pub(super) fn require_before_end(&mut self, position: Value) -> Result<(), Halt> {
        let (executor, state) = (&mut *self.executor, &mut self.state);
        let base = executor.heap.object_of(position);
        let end = executor.trace.path(state).take(STEPS_TO_END).find_map(|step| match step.1.what {
            What::End(end) if base.is_some() && executor.heap.object_of(end) == base => Some((step.0, end)),
            _ => None,
        });
        let Some((called, end)) = end else { return Ok(()) };
        let left = self.executor.heap.terms.subtract(end, position).tagged(called);
        if self.executor.check_precondition(&mut self.state, Precondition::Position, left, self.callee) {
            return Ok(());
        }
        self.executor.lossy = true;
        Err(Halt)
    }

    /// A smart pointer's, which is reported as if the caller had dereferenced it.
    pub(super) fn require_pointee(&mut self, pointer: Value) -> Result<(), Halt> {
        let operand = self.executor.trace.here.inst.map_or(Operand::Unknown, Operand::Inst);
        self.executor.access(&mut self.state, Access::new(pointer, operand, Value::ZERO, Mode::Use)).map(drop)
    }

    /// Whether the reference that the call gives is used as one. `&v[0]` and `&*v.end()` are only addresses.
    pub(super) fn is_dereferenced(&self) -> bool {
        let (body, Some(inst)) = (self.executor.trace.body(), self.executor.trace.here.inst) else { return false };
        let is_receiver = |next: &coretrace_ir::Inst| match &next.op {
            Op::Call(call) if call.arguments.first().is_some_and(|first| first.0 == Operand::Inst(inst)) => {
                matches!(call.callee, Operand::Symbol(symbol, _) if body.module.symbols[symbol].name.starts_with("_ZN"))
            }
            _ => false,
        };
        body.layout.usage[inst].dereferenced
            || !self.holds_scalars() && body.function.insts.values()[inst.0 as usize..].iter().take(8).any(is_receiver)
    }

    /// The address of one of `count` elements. A string has a terminator after those.
    pub(super) fn index(&mut self, first: Given, index: Given, count: Value, is_text: bool) -> Result<Value, Halt> {
        let (may_be_end, index) = (is_text || !self.is_dereferenced(), index.0);
        let is_empty = self.executor.heap.range(&self.state, count).single() == Some(0);
        if !may_be_end && (is_empty || index == Value::ZERO) {
            self.require_nonzero(Precondition::Element, count)?;
        } else if index != Value::ZERO {
            let limit = count.plus(may_be_end.into());
            if !self.executor.check_index(&mut self.state, index, limit) {
                return Ok(self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT));
            }
            let spare = self.executor.heap.terms.subtract(limit, index);
            let is_proven = self.state.constraints.tight_range(&self.executor.heap.terms, spare).low > 0;
            if !is_proven && self.executor.heap.terms.entry(spare) <= Entry::Likely {
                self.defer(Check::Index, [index, limit]);
            }
        }
        Ok(self.element(first.0, index))
    }

    /// A place in a string, or `npos`.
    pub(super) fn search(&mut self, count: Value) -> Value {
        let executor = &mut *self.executor;
        let most = executor.heap.range(&self.state, count).high;
        let most = if count == Value::ZERO { -1 } else { most.clamp(0, LONGEST) };
        let found = executor.unknown_from(self.invocation, 0, Traits::within(Range::new(-1, most)));
        executor.lent.searches.push((found.term, executor.trace.mark()));
        found
    }

    /// Throws if the condition is known to be false, and otherwise takes it to hold.
    pub(super) fn throw_unless(&mut self, condition: Value) -> Result<Value, Halt> {
        if !self.executor.heap.solver(&mut self.state).assume(condition, Range::exactly(1)) {
            self.steer(Effect::Throw, &[])?;
        }
        Ok(Value::ZERO)
    }
}
