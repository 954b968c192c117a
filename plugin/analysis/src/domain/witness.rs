//! Refutation of infeasible paths: a search, as in DPLL(T), for one way through a guard whose tests agree with one another.

use super::{Constraints, Guard, Guards, Kind, Range, Solver, Stamp, Term, Terms, Test, Value};

/// Why no path was found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refuted {
    /// Each rests on a test of something that was forgotten.
    Imprecise,
    /// The tests of each contradict one another.
    Contradictory,
    /// Each reverses an earlier test of the same expression, with only calls in between.
    Reversed,
}

/// How a test came out, so that the same test can be recognised after memory has been forgotten.
#[derive(Clone, Copy)]
struct Decision {
    shape: u64,
    term: Term,
    /// The expression was taken to lie inside this range, or else outside it.
    range: Range,
    inside: bool,
    made: Stamp,
    place: u32,
}

impl Decision {
    fn new(terms: &Terms, test: &Test, condition: Value, truth: bool) -> Self {
        let (tested, range, inside) = match *terms.kind(condition.term) {
            Kind::IsZero(value) => (value, Range::exactly(0), truth),
            Kind::IsNegative(value) => (value, if truth { Range::at_most(-1) } else { Range::NATURAL }, true),
            _ => (Value::of(condition.term), Range::exactly(truth.into()), true),
        };
        let (shape, range) = (terms.shape(Value::of(tested.term)), range.solve(tested.scale, tested.offset));
        Self { shape, term: tested.term, range, inside, made: test.made, place: test.place }
    }

    /// A loop is meant to test the same expression until it changes.
    fn reverses(&self, other: &Self) -> bool {
        (self.shape == other.shape && self.term != other.term && (self.place == 0 || self.place != other.place))
            && match (self.inside, other.inside) {
                (true, true) => self.range.meet(other.range).is_empty(),
                (true, false) => self.range.within(other.range),
                (false, true) => other.range.within(self.range),
                (false, false) => false,
            }
    }
}

pub struct Witness<'w> {
    terms: &'w mut Terms,
    guards: &'w Guards,
    /// The path must be free of suspicion from this moment on.
    since: Stamp,
    decisions: Vec<Decision>,
    /// How many more tests may be looked at.
    fuel: u32,
    failure: Refuted,
}

impl<'w> Witness<'w> {
    pub fn new(terms: &'w mut Terms, guards: &'w Guards, since: Stamp, fuel: u32) -> Self {
        Self { terms, guards, since, decisions: Vec::new(), fuel, failure: Refuted::Imprecise }
    }

    /// Gives what holds on the path that it finds. One that is too long to check is believed.
    pub fn find(mut self, guard: Guard, constraints: &Constraints) -> Result<Constraints, Refuted> {
        let deepest = self.fuel as usize / 4;
        self.search(guard, constraints, deepest).ok_or(self.failure)
    }

    fn search(&mut self, guard: Guard, constraints: &Constraints, deepest: usize) -> Option<Constraints> {
        (self.guards.suspect(guard) <= self.since).then_some(())?;
        let Some((test, sides)) = self.guards.root(guard).filter(|_| deepest > 0) else {
            return Some(constraints.clone());
        };
        // Tests that were too many to keep may well have contradicted one another.
        if test.is_opaque && test.made > self.since && self.since != 0 {
            return None;
        }
        let is_either = sides.iter().all(|&side| self.guards.suspect(side) <= self.since);
        // The side that is closer to the start has fewer tests left to agree with.
        for truth in if sides[0] < sides[1] { [false, true] } else { [true, false] } {
            let side = sides[usize::from(truth)];
            if side == Guard::FALSE || test.suspect[usize::from(truth)] > self.since && !is_either {
                continue;
            }
            self.fuel = self.fuel.checked_sub(1)?;
            let (mut narrowed, kept) = (constraints.clone(), self.decisions.len());
            if test.condition.is_none_or(|condition| self.take(test, condition, truth, &mut narrowed))
                && let Some(found) = self.search(side, &narrowed, deepest - 1)
            {
                return Some(found);
            }
            self.decisions.truncate(kept);
        }
        None
    }

    fn take(&mut self, test: &Test, condition: Value, truth: bool, constraints: &mut Constraints) -> bool {
        if !(Solver { terms: self.terms, constraints }).assume_truth(condition, truth) {
            self.failure = Refuted::Contradictory;
            return false;
        }
        let now = Decision::new(self.terms, test, condition, truth);
        let next = self.decisions.iter().rfind(|later| later.shape == now.shape && later.term != now.term);
        if next.is_some_and(|later| later.made > self.since && later.reverses(&now)) {
            self.failure = Refuted::Reversed;
            return false;
        }
        self.decisions.push(now);
        true
    }
}
