//! What one path knows: its memory, its locks and the threads that run beside it.

use super::log::Time;
use super::value::{Atom, Atoms, Site, Source, ThreadId, Value, digest};
use super::walk::Unread;
use coretrace_ir::BlockId;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use std::rc::Rc;

#[derive(Clone, Copy, PartialEq)]
pub struct Cell {
    pub start: i64,
    pub end: i64,
    pub value: Value,
}

#[derive(Clone, Default, PartialEq)]
pub struct Object {
    /// Sorted and disjoint.
    pub cells: Vec<Cell>,
    /// Changes when unseen code may have written what lies outside the cells.
    pub version: u64,
}

impl Object {
    pub fn within(&self, start: i64, end: i64) -> &[Cell] {
        let rest = &self.cells[self.cells.partition_point(|cell| cell.end <= start)..];
        &rest[..rest.partition_point(|cell| cell.start < end)]
    }

    /// Replaces `start..end`. Of a cell that is partly covered, only zeros remain.
    pub fn write(&mut self, start: i64, end: i64, value: Option<Value>) {
        let (first, old) = (self.cells.partition_point(|cell| cell.end <= start), self.within(start, end));
        let remains = |cell: &Cell| cell.start < cell.end && cell.value == Value::ZERO;
        let before = old.first().map(|cell| Cell { end: start, ..*cell }).filter(remains);
        let after = old.last().map(|cell| Cell { start: end, ..*cell }).filter(remains);
        let new = value.map(|value| Cell { start, end, value });
        self.cells.splice(first..first + old.len(), [before, new, after].into_iter().flatten());
    }
}

/// Sorted by atom. Paths share it until one of them writes.
#[derive(Clone, Default)]
pub struct Memory(Rc<Vec<(Atom, Rc<Object>)>>);

impl Memory {
    fn find(&self, atom: Atom) -> Result<usize, usize> {
        self.0.binary_search_by_key(&atom, |entry| entry.0)
    }

    pub fn get(&self, atom: Atom) -> Option<&Object> {
        Some(&self.0[self.find(atom).ok()?].1)
    }

    pub fn edit(&mut self, atom: Atom) -> &mut Object {
        let (found, objects) = (self.find(atom), Rc::make_mut(&mut self.0));
        let at = found.unwrap_or_else(|at| {
            objects.insert(at, (atom, Rc::default()));
            at
        });
        Rc::make_mut(&mut objects[at].1)
    }

    pub fn remove(&mut self, atom: Atom) {
        if let Ok(at) = self.find(atom) {
            Rc::make_mut(&mut self.0).remove(at);
        }
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn cells(&self) -> impl Iterator<Item = (Atom, Cell)> {
        self.0.iter().flat_map(|(atom, object)| object.cells.iter().map(|&cell| (*atom, cell)))
    }

    pub fn values_in(&self, atom: Atom) -> impl Iterator<Item = Value> {
        self.get(atom).into_iter().flat_map(|object| &object.cells).map(|cell| cell.value)
    }

    pub fn forget_numbers(&mut self) {
        for (_, object) in Rc::make_mut(&mut self.0) {
            Rc::make_mut(object).cells.retain(|cell| cell.value.constant().is_none());
        }
    }

    /// Forgets the numbers that have changed since `earlier`.
    pub fn widen(&mut self, earlier: &Self, atoms: &mut Atoms) {
        for (atom, object) in Rc::make_mut(&mut self.0) {
            let old = earlier.find(*atom).ok().map(|at| &earlier.0[at].1);
            if old.is_none_or(|old| !Rc::ptr_eq(old, object)) {
                let differs = |cell: &Cell| {
                    old.is_some_and(|old| old.within(cell.start, cell.end).iter().any(|was| was.value != cell.value))
                };
                let cells = Rc::make_mut(object).cells.iter_mut();
                cells.filter(|cell| cell.value.constant().is_some() && differs(cell)).for_each(|cell| {
                    cell.value = atoms.fresh(None);
                });
            }
        }
    }

    fn merge(&mut self, other: &Self, atoms: &mut Atoms, parted: Option<Source>) {
        if Rc::ptr_eq(&self.0, &other.0) {
            return;
        }
        // An object that only one path has made stays as it is.
        let alone = |(atom, object): &mut (Atom, Rc<Object>), atoms: &mut Atoms| {
            if !atoms.is_new(Value { atom: *atom, offset: 0 }) {
                Rc::make_mut(object).merge(&Object::default(), atoms, parted);
            }
        };
        let (objects, mut theirs, mut added) = (Rc::make_mut(&mut self.0), other.0.iter().peekable(), Vec::new());
        for own in objects.iter_mut() {
            added.extend(std::iter::from_fn(|| theirs.next_if(|entry| entry.0 < own.0).cloned()));
            match theirs.next_if(|entry| entry.0 == own.0) {
                Some((_, object)) if Rc::ptr_eq(&own.1, object) || own.1 == *object => {}
                Some((_, object)) => Rc::make_mut(&mut own.1).merge(object, atoms, parted),
                None => alone(own, atoms),
            }
        }
        added.extend(theirs.cloned());
        if !added.is_empty() {
            added.iter_mut().for_each(|entry| alone(entry, atoms));
            objects.append(&mut added);
            objects.sort_by_key(|entry| entry.0);
        }
    }
}

impl Object {
    fn merge(&mut self, other: &Self, atoms: &mut Atoms, parted: Option<Source>) {
        for cell in &mut self.cells {
            cell.value = match other.within(cell.start, cell.end) {
                [theirs] if theirs.start <= cell.start && cell.end <= theirs.end => {
                    atoms.either(cell.value, theirs.value, parted)
                }
                _ => atoms.fresh(parted),
            };
        }
        for cell in &other.cells {
            if self.within(cell.start, cell.end).is_empty() {
                self.write(cell.start, cell.end, Some(atoms.fresh(None)));
            }
        }
        self.version = self.version.max(other.version);
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    Exclusive,
    Shared,
    /// Held while something is set up for the first time.
    Once,
}

#[derive(Clone, Copy)]
pub struct Held {
    pub lock: Value,
    pub mode: Mode,
    pub site: Site,
    pub exposure: Exposure,
}

/// Whether code that cannot be seen has had the chance to release a lock.
#[derive(Clone, Copy, PartialEq)]
pub enum Exposure {
    Never,
    Earlier,
    /// Since the path last branched.
    Last,
}

pub type Locks = SmallVec<[Held; 2]>;
pub type Threads = SmallVec<[ThreadId; 4]>;

/// A wait on a condition variable, after which nothing has been tested yet.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Woken {
    pub site: Site,
    pub in_loop: bool,
    /// Shared memory has been written since.
    pub acted: bool,
}

/// A test of what another thread has written, other than one that ends a loop. It may single one thread out.
#[derive(Clone, Copy, PartialEq)]
pub struct Choice {
    pub tested: Value,
    pub way: BlockId,
    pub source: Source,
}

#[derive(Clone, Default)]
pub struct State {
    pub memory: Memory,
    pub held: Locks,
    /// Locks that the root's caller held, and that have been released.
    pub lent: SmallVec<[Value; 1]>,
    /// A lock that the path has failed to take.
    pub refused: Option<Value>,
    /// The threads that have been started and not joined.
    pub live: Threads,
    /// Whether each of these values was taken to differ from zero.
    pub decisions: Vec<(Value, bool)>,
    pub choices: Vec<Choice>,
    pub woken: Option<Woken>,
    /// In the child of a threaded process: the fork, and a thread that was running.
    pub forked: Option<(Site, ThreadId)>,
    /// The root's `return` statement, once the path has passed one.
    pub returned: Option<Site>,
    /// The path may be impossible, so what it fails to do is no evidence.
    pub may_be_infeasible: bool,
    /// In firmware: when each kind of code that cannot be read last ran, since the task last waited.
    pub unread: Vec<(Unread, Time)>,
    /// Its last call was of such code, which need not return.
    pub may_have_ended: bool,
    /// In firmware: how many atoms there were when the task last waited. Those stand for what it knew before.
    pub atoms_at_wait: usize,
    /// It has masked interrupts while they were masked.
    pub is_masked_twice: bool,
}

impl State {
    /// Paths that agree in this are merged.
    pub fn key(&self) -> u64 {
        let locks = self.held.iter().fold(0, |sum, held| digest((sum, held.lock, held.mode)));
        digest((locks, &self.lent, self.refused, &self.live, self.woken, self.forked))
    }

    /// The source of a choice that the other path has not made.
    pub fn parted_by(&self, other: &Self) -> Option<Source> {
        self.choices.iter().find(|choice| !other.choices.contains(choice)).map(|choice| choice.source)
    }

    /// Where the two differ, assumes more locks and fewer threads.
    pub fn merge(&mut self, other: Self, atoms: &mut Atoms) {
        self.may_be_infeasible =
            if self.key() == other.key() { self.may_be_infeasible && other.may_be_infeasible } else { true };
        let parted = self.parted_by(&other);
        self.memory.merge(&other.memory, atoms, parted);
        self.choices.retain(|choice| other.choices.contains(choice));
        add_locks(&mut self.held, &other.held);
        self.is_masked_twice |= other.is_masked_twice;
        self.may_have_ended &= other.may_have_ended;
        self.atoms_at_wait = self.atoms_at_wait.min(other.atoms_at_wait);
        for entry in other.unread {
            if self.unread.iter().all(|own| own.0 != entry.0) {
                self.unread.push(entry);
            }
        }
        self.live.retain(|thread| other.live.contains(thread));
        self.decisions.retain(|decision| other.decisions.contains(decision));
        self.woken = self.woken.filter(|_| self.woken == other.woken);
        self.forked = self.forked.filter(|_| self.forked == other.forked);
    }
}

pub fn add_locks(locks: &mut Locks, more: &[Held]) {
    for held in more {
        if !locks.iter().any(|own| own.lock == held.lock) {
            locks.push(*held);
        }
    }
}
