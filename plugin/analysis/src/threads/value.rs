//! Values: a number, or an offset from an atom. An atom is an object, or stands for something that is not known.

use crate::program::EntityId;
use coretrace_ir::{SlotId, Table};
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;
use std::hash::{BuildHasher, Hash};

coretrace_ir::ids! {
    Atom,
    ThreadId,
    /// An instruction, with the calls that led to it.
    Site,
}

/// A digest of the calls and loop iterations that led somewhere. It is the same in every walk from one root.
pub type Context = u64;

pub fn digest(item: impl Hash) -> u64 {
    FxBuildHasher.hash_one(item)
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value {
    pub atom: Atom,
    pub offset: i64,
}

impl Value {
    pub const ZERO: Self = Self::int(0);

    pub const fn int(offset: i64) -> Self {
        Self { atom: Atom(0), offset }
    }

    pub fn constant(self) -> Option<i64> {
        (self.atom == Atom(0)).then_some(self.offset)
    }

    pub fn plus(self, distance: i64) -> Self {
        Self { offset: self.offset.wrapping_add(distance), ..self }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Mask {
    /// The processor's own, which does not nest.
    Interrupts,
    /// A kernel's critical section, which does.
    Critical,
    Scheduler,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    Number,
    Entity(EntityId),
    ThreadLocal(EntityId, ThreadId),
    Local(Context, EntityId, SlotId),
    Heap(Context),
    Handle(ThreadId),
    /// The lock that stands for keeping interrupts or other tasks out.
    Mask(Mask),
    /// Of the function that the walk starts from.
    Parameter(u32),
    /// A pointer from a function that was not followed.
    Result(Context),
    /// The same for a call whose arguments are constants, by a digest of them. Locks are often looked up so.
    Named(EntityId, u64),
    /// What a place holds that the walk has not written, at one version of its object.
    Content(Value, u64),
    /// An element of an array, at an index that is not known.
    Indexed(Value, Value),
    /// Two words that are passed as one value.
    Pair(Value, Value),
    Not(Value),
    /// The outcome of an operation, by a digest of it and its operands.
    Derived(u64),
    Fresh(usize),
}

/// How a value came from another thread. A thread that tests such a value may have waited for that one.
#[derive(Clone, Copy, PartialEq)]
pub struct Source {
    /// The lock, atomic or semaphore. Zero stands for code that cannot be seen.
    pub channel: Value,
    /// It orders no other memory.
    pub weak: bool,
    pub site: Site,
}

pub struct Info {
    pub kind: Kind,
    /// The thread that first met it.
    pub owner: Context,
    pub source: Option<Source>,
}

pub struct Atoms {
    pub info: Table<Atom, Info>,
    known: FxHashMap<Kind, Atom>,
    /// In firmware: the places whose contents each atom is made from.
    reads: FxHashMap<Atom, SmallVec<[Value; 2]>>,
    /// The thread that is running.
    pub owner: Context,
}

impl Atoms {
    pub fn new() -> Self {
        let info = vec![Info { kind: Kind::Number, owner: 0, source: None }].into();
        Self { info, known: FxHashMap::default(), reads: FxHashMap::default(), owner: 0 }
    }

    pub fn kind(&self, value: Value) -> Kind {
        self.info[value.atom].kind
    }

    pub fn source(&self, value: Value) -> Option<Source> {
        self.info[value.atom].source
    }

    pub fn of(&mut self, kind: Kind) -> Value {
        self.derive(kind, [])
    }

    /// An atom that comes from wherever its operands do.
    pub fn derive<const N: usize>(&mut self, kind: Kind, operands: [Value; N]) -> Value {
        let source = operands.into_iter().find_map(|operand| self.source(operand));
        let atom = *self.known.entry(kind).or_insert_with(|| self.info.push(Info { kind, owner: self.owner, source }));
        self.inherit_reads(Value { atom, offset: 0 }, &operands)
    }

    pub fn note_read(&mut self, value: Value, place: Value) {
        self.reads.insert(value.atom, [place].into_iter().collect());
    }

    pub fn read_from(&self, value: Value) -> &[Value] {
        self.reads.get(&value.atom).map_or(&[], |places| places)
    }

    fn inherit_reads(&mut self, value: Value, operands: &[Value]) -> Value {
        const MOST: usize = 6;
        if !self.reads.is_empty() {
            let mut places: SmallVec<_> = operands.iter().flat_map(|&it| self.read_from(it)).copied().collect();
            places.dedup();
            places.truncate(MOST);
            self.reads.extend((!places.is_empty()).then_some((value.atom, places)));
        }
        value
    }

    pub fn fresh(&mut self, source: Option<Source>) -> Value {
        Value {
            atom: self.info.push(Info { kind: Kind::Fresh(self.info.len()), owner: self.owner, source }),
            offset: 0,
        }
    }

    /// One value for two. Which of two numbers it is tells how the test came out that parted their paths.
    pub fn either(&mut self, a: Value, b: Value, parted: Option<Source>) -> Value {
        let parted = parted.filter(|_| a.constant().or(b.constant()).is_some());
        if a == b {
            return a;
        }
        let merged = self.fresh(self.source(a).or(self.source(b)).or(parted));
        self.inherit_reads(merged, &[a, b])
    }

    pub fn not(&mut self, value: Value) -> Value {
        match value.constant() {
            Some(number) => Value::int((number == 0).into()),
            None if self.is_object(value) => Value::ZERO,
            None => self.derive(Kind::Not(value), [value]),
        }
    }

    /// The value that a condition tests, and whether the condition holds when that is not zero.
    pub fn tested(&self, mut condition: Value) -> (Value, bool) {
        let mut sense = true;
        while let (Kind::Not(inner), 0) = (self.kind(condition), condition.offset) {
            (condition, sense) = (inner, !sense);
        }
        (condition, sense)
    }

    /// It is not null, and differs from every other object.
    pub fn is_object(&self, value: Value) -> bool {
        use Kind::*;
        matches!(self.kind(value), Entity(_) | ThreadLocal(..) | Local(..) | Heap(_) | Handle(_))
    }

    /// The walk has seen it made.
    pub fn is_new(&self, value: Value) -> bool {
        matches!(self.kind(self.array_of(value)), Kind::Local(..) | Kind::Heap(_))
    }

    /// The start of the array for an element at an unknown index, and otherwise the pointer itself.
    pub fn array_of(&self, mut pointer: Value) -> Value {
        while let Kind::Indexed(base, _) = self.kind(pointer) {
            pointer = base;
        }
        pointer
    }

    pub fn may_alias(&self, a: Value, b: Value) -> bool {
        let (first, second) = (self.array_of(a), self.array_of(b));
        match a.atom == b.atom {
            true => a == b,
            false if [a, b].iter().any(|&it| matches!(self.kind(it), Kind::Mask(_))) => false,
            false => first.atom == second.atom || !self.is_object(first) || !self.is_object(second),
        }
    }
}
