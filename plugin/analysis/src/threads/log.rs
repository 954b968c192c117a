//! What a walk has seen.

use super::hazard::Role;
use super::state::{Held, Locks, Mode, State, Threads};
use super::value::{Atom, Atoms, Context, Site, ThreadId, Value};
use crate::program::EntityId;
use coretrace_ir::{InstId, Location, Module, Table, TypeId, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// The order in which the walk first came to things. Within a thread, that is the order of the code.
pub type Time = u32;

#[derive(Clone, Copy)]
pub struct Step {
    pub caller: Option<Site>,
    pub function: EntityId,
    /// The instruction, or a number past them for the end of a block.
    pub position: u32,
    pub location: Location,
}

#[derive(Default)]
pub struct Thread {
    pub context: Context,
    /// Who starts it, where and when. The root has none.
    pub origin: Option<(ThreadId, Site, Time)>,
    /// The function that it is started with, and the first of the user's that it runs.
    pub entry: Option<Value>,
    pub function: Option<EntityId>,
    pub detached: bool,
    /// Its handle has gone where the walk cannot follow it.
    pub escaped: bool,
    pub fenced: bool,
    /// The threads that it joins, and when.
    pub joins: Vec<(ThreadId, Time)>,
    pub result: Option<Value>,
    /// Places where it leaves the address of one of its thread-local variables.
    pub leaves: Vec<(Value, Value)>,
    pub role: Role,
    /// A task preempts those whose threshold its urgency passes.
    pub urgency: Option<i64>,
    pub threshold: Option<i64>,
    /// Its function must not return; it may; it does on a path that rests on no guess.
    pub is_endless: bool,
    pub returns: bool,
    pub surely_returns: bool,
    /// The times between two pieces of code that cannot be read, of which the first may mask an interrupt.
    pub maybe_masked: Vec<std::ops::Range<Time>>,
    /// Some callee that has code was passed over; one that may wait or signal was.
    pub is_partly_followed: bool,
    pub has_unseen_signals: bool,
    /// The channels that it waits for, by a call or in a loop. Others it only tests.
    pub awaited: FxHashSet<Value>,
    /// For a handler: the places that it tests and where, those that it adds to, and those that index its arrays.
    pub tested: FxHashSet<(Value, Site)>,
    pub raised: FxHashSet<Value>,
    pub cursors: Vec<Cursor>,
}

/// An element of an array of `count`, at an index that is read from a place.
pub struct Cursor {
    pub element: Value,
    pub index: Value,
    pub count: u64,
}

/// A thread at one site, with every lock and every other thread that it has there on some path.
#[derive(Clone)]
pub struct Moment {
    pub thread: ThreadId,
    pub site: Site,
    pub time: Time,
    pub held: Locks,
    pub live: Threads,
    /// The channels of the choices that led here.
    pub chosen: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Act {
    Write,
    Read,
    /// An atomic access, or the use of a lock.
    Synchronise,
    Free,
    /// A local's scope ends.
    Expire,
}

pub struct Access {
    pub at: Moment,
    pub place: Value,
    pub bytes: i64,
    pub act: Act,
    pub volatile: bool,
    /// It is an atomic write.
    pub changes: bool,
    /// In firmware: it writes what it has made from the old value; it is made again and again.
    pub updates: bool,
    pub repeats: bool,
    /// It updates, and its task waits between the read and the write.
    pub spans_wait: bool,
    /// For one that repeats, a digest of the iterations in which it was first met.
    pub iterations: u64,
}

/// One end of a hand-off between threads.
#[derive(Clone, Copy)]
pub struct Signal {
    pub thread: ThreadId,
    pub time: Time,
    pub site: Site,
    pub channel: Value,
    pub weak: bool,
}

/// A thread waits for `wanted` while it holds `outer`.
pub struct Nesting {
    pub at: Moment,
    pub outer: Held,
    pub wanted: Held,
}

/// A fault that the walk meets by itself.
#[derive(Clone, Copy, PartialEq)]
pub enum Incident {
    UntestedWait(Site),
    UnsafeInHandler { call: Site, callee: EntityId, handler: EntityId, installed: Site },
    UnsafeInChild { call: Site, callee: EntityId, fork: Site, thread: ThreadId },
    Abandoned { thread: ThreadId, at: Site },
    EndsLocked { thread: ThreadId, lock: Value, taken: Site },
    DeadThreadLocal { place: Value, used: Site, thread: ThreadId },
    Forked(Site),
    BlocksInHandler { thread: ThreadId, call: Site, callee: EntityId },
    SleepsMasked { mask: Value, taken: Site, call: Site, callee: EntityId },
    Remasked { mask: Value, taken: Site },
}

/// A struct that the code sees at some offset of an object.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub start: i64,
    pub module: &'a Module,
    pub ty: TypeId,
}

impl<'a> Shape<'a> {
    pub fn size(&self) -> i64 {
        self.module.types[self.ty].size as i64
    }

    pub fn holds(&self, offset: i64) -> bool {
        (0..self.size()).contains(&offset.wrapping_sub(self.start))
    }

    /// Types with no name of their own cannot be told apart.
    pub fn is_anonymous(&self) -> bool {
        matches!(self.name(), "" | "anon")
    }

    pub fn name(&self) -> &'a str {
        match &self.module.types[self.ty].kind {
            TypeKind::Struct { name, .. } => name.split_once('.').map_or("", |parts| parts.1.trim_end_matches(".base")),
            _ => "",
        }
    }
}

/// What keeps its meaning from one walk of a root to the next.
pub struct Names<'a> {
    pub atoms: Atoms,
    pub sites: Table<Site, Step>,
    pub known_sites: FxHashMap<(Option<Site>, EntityId, u32), Site>,
    pub shapes: FxHashMap<Atom, Vec<Shape<'a>>>,
    /// Places that one thread writes and another uses, so that no thread can tell what they hold.
    pub contended: FxHashSet<Value>,
    /// In firmware: the place from which each handle was first read, and the handles of mutexes.
    pub homes: FxHashMap<Atom, Value>,
    pub mutexes: FxHashSet<Value>,
}

impl Names<'_> {
    pub fn new() -> Self {
        let (sites, known_sites, shapes, contended, homes, mutexes) = Default::default();
        Self { atoms: Atoms::new(), sites, known_sites, shapes, contended, homes, mutexes }
    }

    /// The site, then the calls that led to it.
    pub fn chain(&self, site: Site) -> impl Iterator<Item = Step> {
        std::iter::successors(Some(self.sites[site]), |step| Some(self.sites[step.caller?]))
    }
}

#[derive(Default)]
pub struct Log {
    pub threads: Table<ThreadId, Thread>,
    pub accesses: Vec<Access>,
    pub releases: Vec<Signal>,
    pub acquires: Vec<Signal>,
    pub nestings: Vec<Nesting>,
    /// A lock is taken by a thread that holds it: in which context, the first time and the second.
    pub relocks: Vec<(Context, Held, Site)>,
    /// Contexts where some path takes a lock that it does not hold.
    pub first_locks: FxHashSet<Context>,
    /// The locks that some path releases.
    pub released: FxHashSet<Value>,
    /// Functions that return with a lock which a caller then releases.
    pub handing: FxHashSet<EntityId>,
    /// In firmware: locks that are taken in an iteration of an endless loop, and held at its end.
    pub carried: Vec<Held>,
    /// The locks that some path releases without having taken them.
    pub borrowed: FxHashSet<Value>,
    pub incidents: Vec<Incident>,
    pub followed: FxHashSet<EntityId>,
    /// The first of the user's functions in which a started thread has a call passed over, although its code is in sight.
    pub unfollowed: Option<EntityId>,
    /// The locks that paths hold at the root's own loads, stores and calls.
    pub under: Vec<(InstId, Value, Mode)>,
    /// The root releases, or waits with, a lock that its caller holds.
    pub borrows: bool,
    pub reaps: bool,
    /// It starts more threads than are followed.
    pub lacks_threads: bool,
    pub exits: Vec<(State, Value)>,
}
