//! Atoms and sums of atoms, interned so that equal expressions are equal ids on every path.

use super::{Arm, Batch, Range};
use coretrace_ir::Binary;
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::hash::{BuildHasher, Hash, Hasher};

/// A moment of the analysis: a position in its trace. Later moments of a path are greater; 0 is none.
pub type Stamp = u32;

/// Tells one state of some unknown memory from another.
pub type Version = u32;

/// The most atoms in one sum. A longer expression becomes an atom of its own.
const SUM_ATOMS: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term(u32);

impl Term {
    const CONSTANT: Self = Self(0);
    const UNINITIALISED: Self = Self(1);

    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// `scale * term + offset`.
#[derive(Clone, Copy, Debug)]
pub struct Value {
    pub term: Term,
    /// Not part of the value. For a constant or an uninitialised value, when it arose; for a pointer, the array field that it
    /// came from.
    pub tag: u32,
    pub scale: i64,
    pub offset: i64,
}

impl PartialEq for Value {
    fn eq(&self, other: &Self) -> bool {
        (self.term, self.scale, self.offset) == (other.term, other.scale, other.offset)
    }
}

impl Eq for Value {}

impl Hash for Value {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.term, self.scale, self.offset).hash(hasher);
    }
}

impl Value {
    pub const ZERO: Self = Self::int(0);

    pub const fn int(offset: i64) -> Self {
        Self { term: Term::CONSTANT, tag: 0, scale: 0, offset }
    }

    pub const fn of(term: Term) -> Self {
        Self { term, tag: 0, scale: 1, offset: 0 }
    }

    pub const fn uninitialised(since: Stamp) -> Self {
        Self::of(Term::UNINITIALISED).tagged(since)
    }

    pub const fn tagged(self, tag: u32) -> Self {
        Self { tag, ..self }
    }

    pub fn is_uninitialised(self) -> bool {
        self.term == Term::UNINITIALISED
    }

    pub fn constant(self) -> Option<i64> {
        (self.term == Term::CONSTANT).then_some(self.offset)
    }

    pub fn plus(self, amount: i64) -> Self {
        Self { offset: self.offset.wrapping_add(amount), ..self }
    }

    /// The negation of a value that is 0 or 1.
    pub fn not(self) -> Self {
        Self { scale: -self.scale, offset: 1 - self.offset, ..self }
    }
}

/// Atoms with their coefficients, by ascending atom.
pub type Parts = SmallVec<[(Term, i64); 2 * SUM_ATOMS]>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    /// Its coefficients have no common factor, and the first is positive.
    Sum([(Term, i32); SUM_ATOMS], u8),
    /// Equal to no other atom.
    Fresh,
    Parameter(u32),
    /// The address of a function or global.
    Entity(u32),
    /// The address of a local of one frame.
    Slot(u32),
    /// A block or handle that the path acquired.
    Resource(u32),
    /// How many iterations a loop has made.
    Counter,
    /// Which handler an exception matches.
    Selector,
    Load {
        base: Term,
        offset: Value,
        bytes: u8,
        version: Version,
    },
    Length {
        base: Term,
        offset: Value,
        unit: u8,
        version: Version,
    },
    /// The number that the text at this pointer spells.
    Parsed(Value),
    /// One of two values, by the way that the path came.
    Merged(u32),
    Binary(Binary, Value, Value, u8),
    /// The result of a function that depends on these values alone.
    Pure(u32, Value, Value),
    /// The same, and outside input if its operand is.
    Derived(u32, Value),
    /// The smaller of two sizes.
    Least(Value, Value),
    /// The value brought into the range of an integer type.
    Wrap {
        value: Value,
        bits: u8,
        signed: bool,
    },
    IsZero(Value),
    IsNegative(Value),
    /// Unsigned 64-bit "less than".
    IsBelow(Value, Value),
}

/// What computes an atom from its operands.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Operation {
    Binary(Binary, u8),
    Pure(u32),
    Derived(u32),
    Least,
    Wrap { bits: u8, signed: bool },
    IsZero,
    IsNegative,
    IsBelow,
}

/// How far a value can be stated in terms of what the function's caller sees: parameters, globals and the access paths
/// that start at them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Entry {
    /// It was so on entry.
    Exact,
    /// It was read after a call of unknown code, which has probably left it alone.
    Likely,
    /// It also depends on a loop's counter.
    Counted,
    /// It was read after a call that writes such fields.
    Changed,
    No,
}

/// What an imprecise pointer may be. What happens to the pointer may happen to its origins.
#[derive(Clone, Copy, PartialEq)]
pub struct Origin {
    pub value: Value,
    /// It is not this one, but something that is held in the object to which this one points.
    pub is_holder: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Traits {
    /// What holds on every path.
    pub range: Range,
    pub pointer: bool,
    /// When it entered as outside input. For a pointer, what it points to is input.
    pub taint: Stamp,
    /// It stands for values that were told apart before paths were merged or a loop was summed up.
    pub imprecise: bool,
    pub entry: Entry,
    /// For what was loaded: the length of its access path, and the class of its field.
    pub depth: u8,
    pub field: u16,
}

impl Kind {
    fn operation(&self) -> Option<(Operation, [Value; 2])> {
        Some(match *self {
            Self::Binary(op, a, b, bits) => (Operation::Binary(op, bits), [a, b]),
            Self::Pure(function, a, b) => (Operation::Pure(function), [a, b]),
            Self::Derived(function, a) => (Operation::Derived(function), [a, Value::ZERO]),
            Self::Least(a, b) => (Operation::Least, [a, b]),
            Self::Wrap { value, bits, signed } => (Operation::Wrap { bits, signed }, [value, Value::ZERO]),
            Self::IsZero(a) => (Operation::IsZero, [a, Value::ZERO]),
            Self::IsNegative(a) => (Operation::IsNegative, [a, Value::ZERO]),
            Self::IsBelow(a, b) => (Operation::IsBelow, [a, b]),
            _ => return None,
        })
    }
}

impl Traits {
    pub const POINTER: Self = Self { pointer: true, ..Self::within(Range::ALL) };
    pub const OBJECT: Self = Self { range: Range::new(4096, Range::ADDRESS.high), ..Self::POINTER };

    pub const fn within(range: Range) -> Self {
        Self { range, pointer: false, taint: 0, imprecise: false, entry: Entry::No, depth: 0, field: 0 }
    }
}

struct Record {
    kind: Kind,
    traits: Traits,
    /// Equal for expressions that read the same in the source, whenever they were evaluated.
    shape: u64,
    origins: Box<[Origin]>,
}

pub struct Terms {
    entries: Vec<Record>,
    known: FxHashMap<Kind, Term>,
    pub batch: Batch<Value>,
    arms: Vec<[Arm; 2]>,
}

impl Default for Terms {
    fn default() -> Self {
        let reserved =
            |range| Record { kind: Kind::Fresh, traits: Traits::within(range), shape: 0, origins: Box::default() };
        let (known, batch, arms) = Default::default();
        Self { entries: vec![reserved(Range::exactly(0)), reserved(Range::ALL)], known, batch, arms }
    }
}

impl Terms {
    /// Every term so far is less than this one, and no later term is.
    pub fn horizon(&self) -> Term {
        Term(self.entries.len() as u32)
    }

    pub fn kind(&self, term: Term) -> &Kind {
        &self.entries[term.0 as usize].kind
    }

    pub fn traits(&self, term: Term) -> &Traits {
        &self.entries[term.0 as usize].traits
    }

    pub fn shape(&self, value: Value) -> u64 {
        FxBuildHasher.hash_one((self.entries[value.term.0 as usize].shape, value.scale, value.offset))
    }

    /// A new atom, whatever others there are of its kind.
    pub fn fresh(&mut self, kind: Kind, traits: Traits) -> Value {
        self.fresh_shaped(kind, traits, FxBuildHasher.hash_one(self.entries.len()))
    }

    pub fn fresh_shaped(&mut self, kind: Kind, traits: Traits, shape: u64) -> Value {
        if !matches!(kind, Kind::Fresh | Kind::Counter | Kind::Parsed(_)) {
            return self.push(kind, traits, shape);
        }
        let Traits { range, pointer, taint, imprecise, entry, .. } = traits;
        self.batch.recall((kind, range, pointer, taint != 0, imprecise, entry as u8)).unwrap_or_else(|ticket| {
            let atom = self.push(kind, traits, shape);
            self.batch.keep(ticket, atom)
        })
    }

    fn push(&mut self, kind: Kind, traits: Traits, shape: u64) -> Value {
        self.entries.push(Record { kind, traits, shape, origins: Box::default() });
        Value::of(Term(self.entries.len() as u32 - 1))
    }

    /// The one atom of this kind. `traits` count only the first time.
    pub fn atom(&mut self, kind: Kind, mut traits: Traits) -> Value {
        if let Some(&term) = self.known.get(&kind) {
            return Value::of(term);
        }
        if let Some((_, [a, b])) = kind.operation() {
            traits.entry = self.entry(a).max(self.entry(b));
        }
        let value = self.push(kind, traits, self.shape_of(&kind));
        self.known.insert(kind, value.term);
        value
    }

    fn shape_of(&self, kind: &Kind) -> u64 {
        let of = |value| self.shape(value);
        let pair = |salt: u64, a, b| FxBuildHasher.hash_one((salt, of(a), of(b)));
        match *kind {
            Kind::Sum(parts, count) => (parts[..count.into()].iter()).fold(0, |sum: u64, &(term, scale)| {
                sum.wrapping_add(of(Value { scale: scale.into(), ..Value::of(term) }))
            }),
            Kind::Load { base, offset, .. } => pair(1, Value::of(base), offset),
            Kind::Length { base, offset, .. } => pair(2, Value::of(base), offset),
            Kind::Wrap { value, bits, .. } => pair(3, value, Value::int(bits.into())),
            Kind::IsZero(value) => pair(4, value, Value::ZERO),
            Kind::IsNegative(value) => pair(5, value, Value::ZERO),
            Kind::IsBelow(a, b) => pair(6, a, b),
            Kind::Binary(op, a, b, _) => pair(8 + op as u64, a, b),
            Kind::Pure(function, a, b) => pair(32 + u64::from(function), a, b),
            Kind::Derived(function, a) => pair(32 + u64::from(function), a, Value::ZERO),
            _ => FxBuildHasher.hash_one(kind),
        }
    }

    pub fn entry(&self, value: Value) -> Entry {
        match self.kind(value.term) {
            _ if value.term == Term::CONSTANT => Entry::Exact,
            Kind::Sum(..) => self.atoms(value).map(|atom| self.traits(atom).entry).max().unwrap_or(Entry::No),
            _ => self.traits(value.term).entry,
        }
    }

    pub fn merged(&mut self, arms: [Arm; 2], traits: Traits) -> Value {
        self.arms.push(arms);
        self.fresh(Kind::Merged(self.arms.len() as u32 - 1), traits)
    }

    /// Empty unless the atom is a merged value.
    pub fn arms(&self, atom: Term) -> &[Arm] {
        if let Kind::Merged(index) = *self.kind(atom) { &self.arms[index as usize] } else { &[] }
    }

    pub fn origins(&self, atom: Term) -> &[Origin] {
        &self.entries[atom.0 as usize].origins
    }

    pub fn set_origins(&mut self, atom: Term, origins: &[Origin]) {
        self.entries[atom.0 as usize].origins = origins.into();
    }

    pub fn operation(&self, atom: Term) -> Option<(Operation, [Value; 2])> {
        self.kind(atom).operation()
    }

    /// The values that an atom was computed from.
    pub fn operands(&self, term: Term) -> SmallVec<[Value; 2]> {
        match *self.kind(term) {
            Kind::Wrap { value, .. } | Kind::IsZero(value) | Kind::IsNegative(value) | Kind::Derived(_, value) => {
                [value][..].into()
            }
            Kind::Binary(_, a, b, _) | Kind::Pure(_, a, b) | Kind::Least(a, b) | Kind::IsBelow(a, b) => [a, b].into(),
            _ => SmallVec::new(),
        }
    }

    /// Visits the atoms of `value`, and those that they were computed from, a few levels down.
    pub fn visit_sources(&self, value: Value, visit: &mut impl FnMut(Term)) {
        fn descend(terms: &Terms, value: Value, levels: u8, visit: &mut impl FnMut(Term)) {
            for atom in terms.atoms(value) {
                visit(atom);
                if let Some((_, operands)) = terms.operation(atom).filter(|_| levels > 0) {
                    operands.into_iter().for_each(|operand| descend(terms, operand, levels - 1, visit));
                }
            }
        }
        descend(self, value, 4, visit);
    }

    pub fn mentions(&self, value: Value, atom: Term) -> bool {
        let mut found = false;
        self.visit_sources(value, &mut |source| found |= source == atom);
        found
    }

    /// The traits of an atom computed from `operands`: it is input if nothing else that is unknown went into it.
    pub fn derived(&self, operands: &[Value], range: Range) -> Traits {
        let (mut traits, mut all_tainted) = (Traits::within(range), true);
        for (atom, _) in operands.iter().flat_map(|&operand| self.parts(operand)) {
            let source = self.traits(atom);
            all_tainted &= source.taint != 0 && !source.pointer;
            traits.taint = traits.taint.max(source.taint);
            traits.imprecise |= source.imprecise;
        }
        Traits { taint: if all_tainted { traits.taint } else { 0 }, ..traits }
    }

    pub fn atoms(&self, value: Value) -> impl Iterator<Item = Term> + use<> {
        let (atoms, count) = match *self.kind(value.term) {
            Kind::Sum(atoms, count) => (atoms.map(|part| part.0), count),
            _ => ([value.term; SUM_ATOMS], u8::from(value.term != Term::CONSTANT)),
        };
        (0..usize::from(count)).map(move |at| atoms[at])
    }

    #[inline]
    pub fn parts(&self, value: Value) -> Parts {
        let mut parts = Parts::new();
        match self.kind(value.term) {
            _ if value.term == Term::CONSTANT => {}
            Kind::Sum(atoms, count) => parts.extend(
                atoms[..usize::from(*count)].iter().map(|&(atom, by)| (atom, value.scale.wrapping_mul(by.into()))),
            ),
            _ => parts.push((value.term, value.scale)),
        }
        parts
    }

    /// The parts of `a + factor * b`.
    pub fn combined(&self, a: Value, b: Value, factor: i64) -> Parts {
        let mut parts = self.parts(a);
        for (atom, by) in self.parts(b) {
            let by = by.wrapping_mul(factor);
            match parts.binary_search_by_key(&atom, |part| part.0) {
                Ok(at) => parts[at].1 = parts[at].1.wrapping_add(by),
                Err(at) => parts.insert(at, (atom, by)),
            }
        }
        parts.retain(|part| part.1 != 0);
        parts
    }

    pub fn assemble(&mut self, parts: &[(Term, i64)], offset: i64) -> Value {
        match *parts {
            [] => Value::int(offset),
            [(term, scale)] => Value { term, tag: 0, scale, offset },
            _ if parts.len() > SUM_ATOMS || parts.iter().any(|part| i32::try_from(part.1).is_err()) => {
                let base = self.pointer_among(parts);
                let rest = self.fresh(Kind::Fresh, Traits { imprecise: true, ..Traits::within(Range::ALL) });
                base.map_or(rest, |base| self.add(Value::of(base), rest))
            }
            _ => {
                let scale = parts.iter().fold(0, |common, part| gcd(common, part.1.abs())) * parts[0].1.signum();
                let mut atoms = [(Term::CONSTANT, 0); SUM_ATOMS];
                for (slot, &(atom, by)) in atoms.iter_mut().zip(parts) {
                    *slot = (atom, (by / scale) as i32);
                }
                let sum = self.atom(Kind::Sum(atoms, parts.len() as u8), Traits::within(Range::ALL));
                Value { scale, offset, ..sum }
            }
        }
    }

    /// `a + factor * b`.
    pub fn add_scaled(&mut self, a: Value, b: Value, factor: i64) -> Value {
        let offset = a.offset.wrapping_add(b.offset.wrapping_mul(factor));
        if b.term == Term::CONSTANT {
            let tag = if a.term == Term::CONSTANT && a.tag == 0 { b.tag } else { a.tag };
            return Value { offset, tag, ..a };
        }
        // Most sums have one atom.
        let is_atom = !matches!(self.kind(b.term), Kind::Sum(..));
        let scale = a.scale.wrapping_add(b.scale.wrapping_mul(factor));
        if is_atom && (a.term == Term::CONSTANT || a.term == b.term) {
            return if scale == 0 {
                Value::int(offset)
            } else {
                Value { term: b.term, tag: if a.term == b.term { a.tag } else { 0 }, scale, offset }
            };
        }
        let parts = self.combined(a, b, factor);
        let sum = self.assemble(&parts, offset);
        if a.term == Term::CONSTANT || parts.is_empty() { sum } else { sum.tagged(a.tag) }
    }

    pub fn add(&mut self, a: Value, b: Value) -> Value {
        self.add_scaled(a, b, 1)
    }

    pub fn subtract(&mut self, a: Value, b: Value) -> Value {
        let difference = self.add_scaled(a, b, -1);
        if b.term == Term::CONSTANT { difference } else { difference.tagged(0) }
    }

    pub fn scale(&mut self, value: Value, factor: i64) -> Value {
        self.add_scaled(Value::ZERO, value, factor)
    }

    fn pointer_among(&self, parts: &[(Term, i64)]) -> Option<Term> {
        let mut pointers = parts.iter().filter(|part| self.traits(part.0).pointer);
        let mut candidates = pointers.clone().filter(|part| part.1 == 1);
        let total: i64 = pointers.by_ref().fold(0, |sum, part| sum.wrapping_add(part.1));
        // In `p + (end - start)` any of the positive atoms could be the base: trust only one that stands alone.
        candidates.next().filter(|_| total == 1 && candidates.next().is_none()).map(|part| part.0)
    }

    /// The object that a pointer points into.
    pub fn base(&self, pointer: Value) -> Option<Term> {
        match self.kind(pointer.term) {
            Kind::Sum(..) => self.pointer_among(&self.parts(pointer)),
            _ => (pointer.scale == 1 && pointer.term != Term::UNINITIALISED).then_some(pointer.term),
        }
    }

    /// The object that a pointer points into, and its byte offset there.
    pub fn split(&mut self, pointer: Value) -> Option<(Term, Value)> {
        let base = self.base(pointer)?;
        let offset =
            if base == pointer.term { Value::int(pointer.offset) } else { self.subtract(pointer, Value::of(base)) };
        Some((base, offset))
    }
}

fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
