//! What one path has assumed: an interval for each atom or sum, less single values.

use super::{Kind, Operation, Range, Term, Terms, Traits, Value};
use coretrace_ir::Binary;
use smallvec::SmallVec;

/// How many of a path's relations, newest first, one question consults.
const RELATIONS_CONSULTED: usize = 24;

type Bounded = (Term, Range);

#[derive(Clone, Debug, Default)]
pub struct Constraints {
    /// Each list is sorted.
    ranges: Vec<(Term, Range)>,
    holes: Vec<(Term, i64)>,
    /// Atoms that were tested in a way that intervals cannot express, so their range overstates what they can be.
    /// Each has the atom, computed from it, that the test was of.
    sanitised: Vec<(Term, Term)>,
    /// Terms about which merged paths disagreed.
    imprecise: Vec<Term>,
}

fn insert<T: Ord>(set: &mut Vec<T>, item: T) {
    if let Err(at) = set.binary_search(&item) {
        set.insert(at, item);
    }
}

fn union<T: Ord + Copy>(a: &[T], b: &[T]) -> Vec<T> {
    let (mut all, mut rest) = (Vec::with_capacity(a.len() + b.len()), b.iter().copied().peekable());
    for &item in a {
        all.extend(std::iter::from_fn(|| rest.next_if(|&next| next <= item)).filter(|&next| next != item));
        all.push(item);
    }
    all.extend(rest);
    all
}

impl Constraints {
    fn get(&self, term: Term) -> Option<Range> {
        self.ranges.binary_search_by_key(&term, |entry| entry.0).ok().map(|at| self.ranges[at].1)
    }

    fn set(&mut self, term: Term, range: Range) {
        match self.ranges.binary_search_by_key(&term, |entry| entry.0) {
            Ok(at) => self.ranges[at].1 = range,
            Err(at) => self.ranges.insert(at, (term, range)),
        }
    }

    fn excludes(&self, term: Term, value: i64) -> bool {
        self.holes.binary_search(&(term, value)).is_ok() || self.get(term).is_some_and(|range| !range.contains(value))
    }

    /// The ranges, and the single values that are left out.
    pub fn assumed(&self) -> (&[Bounded], &[(Term, i64)]) {
        (&self.ranges, &self.holes)
    }

    pub fn is_sanitised(&self, atom: Term) -> bool {
        self.sanitisers(atom).next().is_some()
    }

    pub(super) fn sanitisers(&self, atom: Term) -> impl Iterator<Item = Term> {
        let first = self.sanitised.partition_point(|entry| entry.0 < atom);
        self.sanitised[first..].iter().take_while(move |entry| entry.0 == atom).map(|entry| entry.1)
    }

    fn of_term(&self, terms: &Terms, term: Term) -> Range {
        let own = self.get(term).unwrap_or(terms.traits(term).range);
        match terms.kind(term) {
            Kind::Sum(atoms, count) => {
                let parts = atoms[..usize::from(*count)].iter().map(|&(atom, by)| (atom, by.into()));
                own.meet(self.of_parts(terms, parts))
            }
            _ => own,
        }
    }

    fn of_parts(&self, terms: &Terms, parts: impl IntoIterator<Item = (Term, i64)>) -> Range {
        parts.into_iter().fold(Range::exactly(0), |sum, (atom, by)| sum.plus(self.of_term(terms, atom).scaled(by)))
    }

    /// Bounds from the value's own term and atoms.
    pub fn range(&self, terms: &Terms, value: Value) -> Range {
        match value.constant() {
            Some(constant) => Range::exactly(constant),
            None => self.of_term(terms, value.term).scaled(value.scale).plus(Range::exactly(value.offset)),
        }
    }

    pub fn may_be(&self, terms: &Terms, value: Value, wanted: i64) -> bool {
        if let Some(constant) = value.constant() {
            return constant == wanted;
        }
        let term = Range::exactly(wanted).solve(value.scale, value.offset);
        !term.meet(self.of_term(terms, value.term)).is_empty()
            && self.holes.binary_search(&(value.term, term.low)).is_err()
    }

    /// The constrained sums, newest first.
    pub(super) fn relations<'a>(&'a self, terms: &'a Terms) -> impl Iterator<Item = (Term, Range)> + 'a {
        let is_sum = |entry: &(Term, Range)| matches!(terms.kind(entry.0), Kind::Sum(..));
        self.ranges.iter().rev().copied().filter(is_sum).take(RELATIONS_CONSULTED)
    }

    pub fn is_related(&self, terms: &Terms, atom: Term) -> bool {
        self.relations(terms).any(|relation| terms.parts(Value::of(relation.0)).iter().any(|part| part.0 == atom))
    }

    /// Whether some relation stops the atom on its way up, or down.
    pub fn is_held_back(&self, terms: &Terms, atom: Term, upwards: bool) -> bool {
        self.relations(terms).any(|(sum, stated)| {
            let by = terms.parts(Value::of(sum)).into_iter().find(|part| part.0 == atom).map(|part| part.1);
            by.is_some_and(|by| {
                if upwards == (by > 0) { stated.high != Range::ALL.high } else { stated.low != Range::ALL.low }
            })
        })
    }

    /// Bounds that also use each relation which shares an atom with the value.
    pub fn tight_range(&self, terms: &Terms, value: Value) -> Range {
        let mut range = self.range(terms, value);
        if range.single().is_some() {
            return range;
        }
        let parts = terms.parts(value);
        for (sum, bounds) in self.relations(terms).filter(|relation| relation.0 != value.term) {
            let escaped = terms.parts(Value::of(sum)).into_iter().find_map(|(atom, by)| {
                let own = parts.iter().find(|part| part.0 == atom)?.1;
                (own.checked_rem(by)? == 0).then(|| own / by)
            });
            if let Some(factor) = escaped {
                let rest = self.of_parts(terms, terms.combined(value, Value::of(sum), factor.wrapping_neg()));
                range = range.meet(bounds.scaled(factor).plus(rest).plus(Range::exactly(value.offset)));
            }
        }
        range
    }

    /// Whether a test of this value may contradict something that a merge forgot.
    pub fn is_imprecise(&self, terms: &Terms, value: Value) -> bool {
        let mut imprecise = false;
        terms.visit_sources(value, &mut |atom| {
            imprecise |= terms.traits(atom).imprecise || self.imprecise.binary_search(&atom).is_ok();
        });
        imprecise
    }

    /// Keeps what holds on both paths.
    pub fn join(&mut self, other: &Self, terms: &Terms) {
        let mut differing: SmallVec<[Term; 8]> = SmallVec::new();
        if self.holes != other.holes {
            let mut holes = union(&self.holes, &other.holes);
            holes.retain(|&(term, value)| {
                let holds = self.excludes(term, value) && other.excludes(term, value);
                differing.extend((!holds).then_some(term));
                holds
            });
            self.holes = holes;
        }
        let (mut theirs, mut has_gap) = (other.ranges.iter().peekable(), false);
        self.ranges.retain_mut(|(term, own)| {
            differing.extend(std::iter::from_fn(|| theirs.next_if(|entry| entry.0 < *term)).map(|entry| entry.0));
            let same_term = theirs.next_if(|entry| entry.0 == *term).map(|entry| entry.1);
            if same_term != Some(*own) {
                differing.push(*term);
            }
            if let Some(range) = same_term {
                has_gap |= own.low.max(range.low).saturating_sub(own.high.min(range.high)) > 1;
                *own = own.hull(range);
            }
            same_term.is_some()
        });
        differing.extend(theirs.map(|entry| entry.0));
        if self.sanitised != other.sanitised {
            self.sanitised = union(&self.sanitised, &other.sanitised);
        }
        if self.imprecise != other.imprecise {
            self.imprecise = union(&self.imprecise, &other.imprecise);
        }
        // Two sides of one test unite exactly.
        if has_gap || differing.iter().any(|&term| term != differing[0]) {
            let mut atoms: Vec<_> =
                differing.iter().flat_map(|&term| terms.parts(Value::of(term))).map(|part| part.0).collect();
            atoms.sort_unstable();
            atoms.dedup();
            self.imprecise = union(&self.imprecise, &atoms);
        }
    }

    pub fn len(&self) -> usize {
        self.ranges.len() + self.holes.len() + self.sanitised.len() + self.imprecise.len()
    }

    /// Keeps `most` facts of each sort about the terms before `old`, and as many of the newest.
    pub fn keep_newest(&mut self, most: usize, old: Term) {
        fn cut<T>(sorted: &mut Vec<T>, most: usize, is_old: impl Fn(&T) -> bool) {
            let from = sorted.partition_point(is_old).min(most);
            sorted.drain(from..sorted.len().saturating_sub(most).max(from));
        }
        cut(&mut self.ranges, most, |entry| entry.0 < old);
        cut(&mut self.holes, most, |entry| entry.0 < old);
        cut(&mut self.sanitised, most, |entry| entry.0 < old);
        cut(&mut self.imprecise, most, |&term| term < old);
    }

    /// Drops what is known of terms that cannot come up again.
    pub fn retain(&mut self, mut is_needed: impl FnMut(Term) -> bool) {
        self.ranges.retain(|entry| is_needed(entry.0));
        self.holes.retain(|entry| is_needed(entry.0));
        self.sanitised.retain(|entry| is_needed(entry.0));
        self.imprecise.retain(|&term| is_needed(term));
    }

    /// For when every path that came of `earlier` has been merged again: the merges have then lost nothing.
    pub fn sharpen(&mut self, earlier: &Self) {
        self.imprecise.clone_from(&earlier.imprecise);
    }
}

/// Computes with values on one path.
pub struct Solver<'a> {
    pub terms: &'a mut Terms,
    pub constraints: &'a mut Constraints,
}

impl Solver<'_> {
    pub fn range(&self, value: Value) -> Range {
        self.constraints.range(self.terms, value)
    }

    /// The constant that the path has pinned the value to, or else the value.
    pub fn simplify(&self, value: Value) -> Value {
        match value.constant() {
            Some(_) => value,
            None => self.range(value).single().map_or(value, Value::int),
        }
    }

    /// The same for a condition, whose operands the path may have learnt more of since it was computed.
    pub fn decide(&mut self, condition: Value) -> Value {
        let again = match self.terms.operation(condition.term) {
            Some((test @ (Operation::IsZero | Operation::IsNegative | Operation::IsBelow), operands)) => {
                self.operate(test, operands, Traits::within(Range::BOOL)).constant()
            }
            _ => None,
        };
        again.map_or_else(|| self.simplify(condition), |truth| Value::int(condition.scale * truth + condition.offset))
    }

    /// Whether the atom's range is all that the path has learnt of it.
    pub fn is_unchecked(&self, atom: Term) -> bool {
        let (constraints, terms) = (&*self.constraints, &*self.terms);
        !constraints.is_sanitised(atom) && !constraints.is_imprecise(terms, Value::of(atom))
    }

    /// Records that outside input went through a test whose meaning is not known.
    pub fn sanitise(&mut self, value: Value) {
        self.sanitise_through(value, Value::ZERO.term);
    }

    fn sanitise_through(&mut self, value: Value, tested: Term) {
        let (terms, sanitised) = (&*self.terms, &mut self.constraints.sanitised);
        terms.visit_sources(value, &mut |atom| {
            if terms.traits(atom).taint != 0 || matches!(terms.kind(atom), Kind::Counter) {
                insert(sanitised, (atom, tested));
            }
        });
    }

    /// A test of a computed atom, or of an entry of a table, is a test of its operands, or of the index.
    fn sanitise_sources(&mut self, tested: Term) {
        let mut sources = self.terms.operands(tested);
        self.terms.visit_sources(Value::of(tested), &mut |atom| match *self.terms.kind(atom) {
            Kind::Load { offset, .. } if self.taint_in(offset).is_some() => sources.push(offset),
            _ => {}
        });
        sources.into_iter().for_each(|source| self.sanitise_through(source, tested));
    }

    /// Whether the other masks of the same value that the path has tested allow this one to be zero, or not to be.
    fn masks_allow(&self, term: Term, is_zero: bool) -> bool {
        let mask_of = |term| match *self.terms.kind(term) {
            Kind::Binary(Binary::And, value, mask, _) => Some((value, mask.constant()?)),
            _ => None,
        };
        let Some((value, mask)) = mask_of(term) else { return true };
        let (mut clear, mut set) = (if is_zero { mask } else { 0 }, SmallVec::<[i64; 4]>::new());
        set.extend((!is_zero).then_some(mask));
        for &(other, range) in &self.constraints.ranges {
            match mask_of(other).filter(|masked| masked.0 == value && other != term) {
                Some((_, bits)) if range == Range::exactly(0) => clear |= bits,
                Some((_, bits)) if self.constraints.excludes(other, 0) => set.push(bits),
                _ => {}
            }
        }
        set.iter().all(|bits| bits & !clear != 0)
    }

    /// Assumes that the value lies in the range. Returns whether that is possible.
    pub fn assume(&mut self, value: Value, range: Range) -> bool {
        match value.constant() {
            Some(constant) => range.contains(constant),
            None => self.narrow(value.term, range.solve(value.scale, value.offset)),
        }
    }

    /// Assumes that the value differs from `excluded`. Returns whether that is possible.
    pub fn assume_not(&mut self, value: Value, excluded: i64) -> bool {
        if !self.constraints.may_be(self.terms, value, excluded) {
            return true;
        }
        if value.constant().is_some() {
            return false;
        }
        let hole = Range::exactly(excluded).solve(value.scale, value.offset).low;
        let range = self.range(Value::of(value.term));
        if range.low == hole || range.high == hole {
            let rest =
                if range.low == hole { Range::at_least(hole.saturating_add(1)) } else { Range::at_most(hole - 1) };
            return self.narrow(value.term, rest);
        }
        insert(&mut self.constraints.holes, (value.term, hole));
        self.sanitise_sources(value.term);
        hole != 0 || self.masks_allow(value.term, false)
    }

    fn narrow(&mut self, term: Term, wanted: Range) -> bool {
        let before = self.range(Value::of(term));
        let mut range = before.meet(wanted);
        let is_hole = |value| self.constraints.holes.binary_search(&(term, value)).is_ok();
        while range.low < range.high && is_hole(range.low) {
            range.low += 1;
        }
        while range.low < range.high && is_hole(range.high) {
            range.high -= 1;
        }
        if range.is_empty() || is_hole(range.low) {
            return false;
        }
        if range == before {
            return true;
        }
        match *self.terms.kind(term) {
            Kind::IsZero(value) if range.low == 1 => self.assume(value, Range::exactly(0)),
            Kind::IsZero(value) => self.assume_not(value, 0),
            Kind::IsNegative(value) => {
                self.assume(value, if range.low == 1 { Range::at_most(-1) } else { Range::NATURAL })
            }
            Kind::IsBelow(a, b) if range.low == 1 => self.assume_unsigned_gap(a, b, 1),
            Kind::IsBelow(a, b) => self.assume_unsigned_gap(b, a, 0),
            Kind::Sum(..) => {
                // Only the ends that were assumed are stored, so that a stored end is always a test in the code.
                let mut stated = self.constraints.get(term).unwrap_or(Range::ALL);
                stated.low = if range.low > before.low { range.low } else { stated.low };
                stated.high = if range.high < before.high { range.high } else { stated.high };
                self.constraints.set(term, stated);
                self.narrow_atoms(term, range)
            }
            Kind::Wrap { value, bits, .. } => {
                self.constraints.set(term, range);
                self.sanitise_through(value, term);
                let (source, period) = (self.range(value), 1_i64 << bits);
                let alone =
                    source.low > range.high.saturating_sub(period) && source.high < range.low.saturating_add(period);
                !alone || self.assume(value, range)
            }
            _ => {
                self.constraints.set(term, range);
                self.sanitise_sources(term);
                range.contains(0) && range.single().is_none() || self.masks_allow(term, range.contains(0))
            }
        }
    }

    /// Records what the operands of a computed atom say of it on this path.
    pub(super) fn bound(&mut self, atom: Value, range: Range) {
        let before = self.range(atom);
        if !before.within(range) && !before.meet(range).is_empty() {
            self.constraints.set(atom.term, before.meet(range));
        }
    }

    fn narrow_atoms(&mut self, sum: Term, range: Range) -> bool {
        let parts = self.terms.parts(Value::of(sum));
        parts.iter().all(|&(atom, by)| {
            let others = self.constraints.of_parts(self.terms, parts.iter().copied().filter(|part| part.0 != atom));
            self.narrow(atom, range.plus(others.scaled(-1)).solve(by, 0))
        })
    }

    /// Assumes `small + gap <= large` as unsigned 64-bit values. Sizes beyond 2^63 are considered only when nothing
    /// else fits, which keeps the relation linear.
    fn assume_unsigned_gap(&mut self, small: Value, large: Value, gap: i64) -> bool {
        let difference = self.terms.subtract(large, small);
        let (small_range, large_range) = (self.range(small), self.range(large));
        if small_range.high < 0 {
            return self.assume(large, Range::at_most(-1)) && self.assume(difference, Range::at_least(gap));
        }
        if large_range.high < 0 {
            self.sanitise(small);
            return small_range.low >= 0 || self.assume(difference, Range::at_least(gap));
        }
        let saved = (large_range.low < 0).then(|| self.constraints.clone());
        if self.assume(small, Range::NATURAL) && self.assume(difference, Range::at_least(gap)) {
            return true;
        }
        saved.is_some_and(|saved| {
            *self.constraints = saved;
            self.assume(large, Range::at_most(-1))
        })
    }
}
