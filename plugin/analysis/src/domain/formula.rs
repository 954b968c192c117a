//! What a path knows, with the meaning of each atom spelt out for a solver.

use super::{Constraints, Kind, Range, Term, Terms, Value};
use crate::refute::{Fact, Formula, Operation, Sum, Unknown};
use rustc_hash::FxHashMap;

/// An atom that lies deeper than this under a fact is left free.
const DEEPEST: u8 = 48;

struct Writer<'a> {
    terms: &'a Terms,
    formula: Formula,
    known: FxHashMap<Term, usize>,
}

impl Constraints {
    /// The path's assumptions, and that the value of `claim` lies in its range.
    pub fn formula(&self, terms: &Terms, claim: Option<(Value, Range)>) -> Formula {
        let mut writer = Writer { terms, formula: Formula::default(), known: FxHashMap::default() };
        let (ranges, holes) = self.assumed();
        for (value, Range { low, high }) in ranges.iter().map(|&(term, range)| (Value::of(term), range)).chain(claim) {
            let sum = writer.sum(value, 0);
            writer.formula.facts.extend((low != i64::MIN).then(|| Fact::AtLeast(sum.clone(), low)));
            writer.formula.facts.extend((high != i64::MAX).then_some(Fact::AtMost(sum, high)));
        }
        for &(term, value) in holes {
            let sum = writer.sum(Value::of(term), 0);
            writer.formula.facts.push(Fact::Differs(sum, value));
        }
        writer.formula
    }
}

impl Writer<'_> {
    fn sum(&mut self, value: Value, depth: u8) -> Sum {
        let parts = self.terms.parts(value).into_iter().map(|(atom, factor)| (self.unknown(atom, depth), factor));
        Sum { parts: parts.collect(), offset: value.offset }
    }

    fn unknown(&mut self, atom: Term, depth: u8) -> usize {
        // Unset values share one term, but are not equal.
        if let Some(&index) = self.known.get(&atom).filter(|_| !Value::of(atom).is_uninitialised()) {
            return index;
        }
        let kind = if depth < DEEPEST { *self.terms.kind(atom) } else { Kind::Fresh };
        let mut sum = |value| self.sum(value, depth + 1);
        let definition = match kind {
            Kind::Binary(op, left, right, bits) => Some((Operation::Binary(op, sum(left), sum(right)), bits)),
            Kind::Wrap { value, bits, .. } => Some((Operation::Copy(sum(value)), bits)),
            Kind::IsZero(value) => Some((Operation::IsZero(sum(value)), 64)),
            Kind::IsNegative(value) => Some((Operation::IsNegative(sum(value)), 64)),
            Kind::IsBelow(left, right) => Some((Operation::IsBelow(sum(left), sum(right)), 64)),
            _ => None,
        };
        let Range { low, high } = self.terms.traits(atom).range;
        self.formula.unknowns.push(Unknown { low, high, definition });
        self.known.insert(atom, self.formula.unknowns.len() - 1);
        self.formula.unknowns.len() - 1
    }
}
