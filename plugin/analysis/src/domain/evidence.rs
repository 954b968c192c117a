//! Whether there is evidence that a value becomes positive. That nothing rules it out is not evidence.

use super::{Kind, Range, Solver, Stamp, Term, Value};

/// How many unknowns may be pushed to their limits for one answer.
const PUSHED_ATOMS: usize = 3;

/// Why an expression can be positive.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    /// The least that it then is.
    pub amount: i64,
    /// It takes the last iteration of this loop.
    pub counter: Option<Term>,
    /// It takes outside input, which entered then.
    pub taint: Option<Stamp>,
    /// It depends on this atom, of which only the code's tests say anything.
    pub guarded: Option<Term>,
    /// Which limit of `guarded` matters.
    pub upper_limit: bool,
    /// It takes the value at that limit, rather than any value within it.
    pub pushed: bool,
}

impl Solver<'_> {
    /// When the outside input in a value entered, if there is any.
    pub fn taint_in(&self, value: Value) -> Option<Stamp> {
        let atoms = self.terms.parts(value).into_iter().map(|part| self.terms.traits(part.0));
        atoms.filter(|traits| traits.taint != 0 && !traits.pointer).map(|traits| traits.taint).max()
    }

    /// The range of a constant, or of a value that outside input can drive to either end of it.
    pub fn free_range(&mut self, value: Value) -> Option<Range> {
        let parts = self.terms.parts(value);
        let mut is_free = |atom, upwards| {
            let limits = self.limits(atom, upwards).filter(|_| self.terms.traits(atom).taint != 0);
            limits.is_some_and(|limits| limits.iter().all(|limit| limit.0.constant().is_some()))
        };
        let free = parts.iter().all(|part| is_free(part.0, true) && is_free(part.0, false));
        free.then(|| self.constraints.tight_range(self.terms, value))
    }

    pub fn reaches(&mut self, excess: Value) -> Option<Reach> {
        if self.range(excess).high <= 0 {
            return None;
        }
        let range = self.constraints.tight_range(self.terms, excess);
        if range.high <= 0 {
            return None;
        }
        self.push(excess, Reach::default(), PUSHED_ATOMS)
    }

    fn push(&mut self, excess: Value, so_far: Reach, budget: usize) -> Option<Reach> {
        let all = self.terms.parts(excess);
        let mut parts = all.clone();
        parts.retain(|part| self.range(Value::of(part.0)).single().is_none());
        let least = self.constraints.tight_range(self.terms, excess).low;
        // That a loop makes even a second iteration is a guess, until its bound says so.
        if least > 0 && parts.iter().all(|part| *self.terms.kind(part.0) != Kind::Counter) {
            let mut reach = Reach { amount: least, ..so_far };
            for (atom, by) in all.into_iter().filter(|_| !so_far.pushed) {
                self.credit(&mut reach, atom, by < 0);
            }
            return Some(reach);
        }
        let rank = |atom: Term| match self.terms.kind(atom) {
            Kind::Counter => 0,
            _ if self.terms.traits(atom).taint != 0 => 1,
            _ => 2,
        };
        parts.sort_by_key(|part| rank(part.0));
        parts.into_iter().filter(|_| budget > 0).find_map(|(atom, by)| {
            let mut reach = so_far;
            self.credit(&mut reach, atom, by > 0);
            // A second guarded unknown may be tied to the first in ways that the code does not state.
            if so_far.guarded.is_some() && reach.guarded != so_far.guarded {
                return None;
            }
            reach.pushed |= reach.guarded == Some(atom);
            let limits = self.limits(atom, by > 0)?;
            let rest = self.terms.add_scaled(excess, Value::of(atom), by.wrapping_neg());
            // The tightest limit decides, so each of them must give a fault.
            limits.into_iter().try_fold(None, |worst: Option<Reach>, (limit, step)| {
                let at_limit = (by % step == 0).then(|| self.scaled_sum(rest, limit, by / step))??;
                let found = self.push(at_limit, reach, budget - 1)?;
                Some(Some(worst.filter(|worst| worst.amount < found.amount).unwrap_or(found)))
            })?
        })
    }

    /// `a + factor * b`, with a constant part that saturates.
    fn scaled_sum(&mut self, a: Value, b: Value, factor: i64) -> Option<Value> {
        b.scale.checked_mul(factor)?;
        let offset = a.offset.saturating_add(b.offset.saturating_mul(factor));
        Some(Value { offset, ..self.terms.add_scaled(a, b, factor) })
    }

    fn credit(&self, reach: &mut Reach, atom: Term, upper_limit: bool) {
        match (self.terms.kind(atom), self.terms.traits(atom).taint) {
            (Kind::Counter, _) => reach.counter = Some(atom),
            (_, 0) => (reach.guarded, reach.upper_limit) = (Some(atom), upper_limit),
            (_, entered) => reach.taint = Some(entered),
        }
    }

    /// Whether tests have ruled out values that the atom's range still holds.
    fn is_overstated(&self, atom: Term) -> bool {
        let mut is_overstated = match *self.terms.kind(atom) {
            Kind::Wrap { value, .. } => {
                let source = self.range(value);
                source.within(self.terms.traits(atom).range) && !self.range(Value::of(atom)).within(source)
            }
            _ => false,
        };
        self.terms.visit_sources(Value::of(atom), &mut |source| {
            is_overstated |= self.constraints.sanitisers(source).any(|tested| tested != atom);
        });
        is_overstated
    }

    /// The furthest that the atom goes, upwards or downwards: pairs of a value and a step, each saying that the atom
    /// stops at `value / step`. `None` if nothing shows that it goes that far.
    fn limits(&mut self, atom: Term, upwards: bool) -> Option<Vec<(Value, i64)>> {
        let traits = *self.terms.traits(atom);
        if traits.pointer || self.is_overstated(atom) || self.constraints.is_imprecise(self.terms, Value::of(atom)) {
            return None;
        }
        let end = |range: Range, up: bool| if up { range.high } else { range.low };
        let mut limits = Vec::new();
        for (sum, stated) in self.constraints.relations(self.terms).collect::<Vec<_>>() {
            let parts = self.terms.parts(Value::of(sum));
            let Some(&(_, by)) = parts.iter().find(|part| part.0 == atom) else { continue };
            let bound = end(stated, upwards == (by > 0));
            // The limits of a type, which signed arithmetic is assumed to keep to, are not tests.
            if bound.unsigned_abs() < 1 << 30 {
                let others = self.terms.add_scaled(Value::of(sum), Value::of(atom), -by);
                limits.push((self.terms.scale(others, -1).plus(bound), by));
            }
        }
        if limits.is_empty() {
            let bound = end(self.range(Value::of(atom)), upwards);
            let is_counter = matches!(self.terms.kind(atom), Kind::Counter);
            let tested = bound != end(traits.range, upwards) && bound.unsigned_abs() < 1 << 28;
            if !(tested || traits.taint != 0 || is_counter && !upwards) {
                return None;
            }
            limits.push((Value::int(bound), 1));
        }
        Some(limits)
    }
}
