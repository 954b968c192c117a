//! What the concurrency rules are told, in the user's own terms.

use coretrace_finding::{Finding, Note, Place, Rule};
use serde::{Deserialize, Serialize};

/// A place in the user's code, and the calls that lead to it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Spot {
    pub place: Place,
    pub calls: Vec<Note>,
}

/// A thread, by its function, and where it starts. The first thread of a walk has no start.
#[derive(Clone, Serialize, Deserialize)]
pub struct Runner {
    pub function: String,
    pub start: Option<Place>,
    pub role: Role,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Role {
    #[default]
    Thread,
    Task,
    /// A kernel runs such callbacks one after the other.
    Timer,
    Interrupt,
}

/// What a preemption breaks.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Harm {
    /// A write falls between the read and the write of an update.
    Lost,
    /// An access of several words is cut in two.
    Torn,
    /// Several places that the other side changes together, under a lock, are used without it.
    Unguarded,
}

/// Where a lock or a mask is still held.
#[derive(Serialize, Deserialize)]
pub enum Kept {
    /// On one return path, with its statement.
    OnReturn(Option<Place>),
    /// When a loop comes round again.
    InLoop,
    AtEnd,
    /// When its task comes round, and no caller releases it.
    ForGood,
    /// At a call of this function, which waits.
    Waiting(String, Place),
}

/// One side of a conflict.
#[derive(Serialize, Deserialize)]
pub struct Party {
    pub at: Spot,
    pub runner: Runner,
    pub writes: bool,
    pub locks: Vec<String>,
}

/// One thread's part in a lock cycle.
#[derive(Clone, Serialize, Deserialize)]
pub struct Link {
    pub holds: String,
    pub since: Place,
    pub wants: String,
    pub at: Spot,
    pub runner: Runner,
}

#[derive(Serialize, Deserialize)]
pub enum Hazard {
    /// `shown` says that both threads were seen to start. Otherwise the other side's lock is the evidence.
    Race {
        object: String,
        is_global: bool,
        here: Party,
        other: Party,
        shown: bool,
    },
    /// `weak` is the end of the hand-off that lacks an order.
    WeakFlag {
        flag: String,
        object: String,
        is_store: bool,
        weak: Spot,
        partner: Place,
        sides: [Party; 2],
    },
    Cycle {
        links: Vec<Link>,
        shown: bool,
    },
    Relock {
        lock: String,
        first: Place,
        again: Spot,
    },
    KeptLock {
        lock: String,
        taken: Spot,
        function: String,
        kept: Kept,
    },
    Unjoined {
        runner: Runner,
        start: Spot,
        destroyed: Option<Place>,
    },
    UntestedWait(Spot),
    Outlived {
        object: String,
        start: Spot,
        ends: Place,
        user: Party,
    },
    FreedEarly {
        object: String,
        freed: Spot,
        user: Party,
    },
    DeadThreadLocal {
        variable: String,
        used: Spot,
        owner: Runner,
    },
    UnsafeInHandler {
        callee: String,
        call: Spot,
        handler: String,
        installed: Place,
    },
    UnsafeInChild {
        callee: String,
        call: Spot,
        fork: Place,
        beside: Runner,
    },
    Unreaped(Spot),
    /// `is_victim` says that `here` is the side that is preempted.
    Preempted {
        object: String,
        is_global: bool,
        here: Party,
        other: Party,
        is_victim: bool,
        harm: Harm,
        is_sure: bool,
    },
    Polled {
        flag: String,
        read: Party,
        write: Party,
    },
    BlocksInHandler {
        callee: String,
        call: Spot,
        runner: Runner,
    },
    LeftMasked {
        mask: String,
        taken: Spot,
        function: String,
        kept: Kept,
    },
    TaskReturns {
        runner: Runner,
        at: Spot,
    },
    Overrun {
        element: String,
        index: String,
        count: u64,
        at: Spot,
        runner: Runner,
    },
}

impl Spot {
    pub fn finding(&self, rule: &Rule, subject: &str, message: String) -> Finding {
        Finding { subject: subject.to_owned(), trace: self.calls.clone(), ..rule.finding(self.place.clone(), message) }
    }
}

pub fn note(place: &Place, message: impl Into<String>) -> Note {
    Note { place: place.clone(), message: message.into() }
}

impl Runner {
    pub fn name(&self) -> String {
        match self.start {
            _ if self.role == Role::Interrupt => format!("the interrupt handler `{}`", self.function),
            _ if self.role == Role::Timer => format!("the callback `{}`", self.function),
            _ if self.role == Role::Task => format!("the task `{}`", self.function),
            Some(_) if self.function.is_empty() => "a thread".to_owned(),
            Some(_) => format!("the thread that runs `{}`", self.function),
            None => format!("`{}`", self.function),
        }
    }

    pub fn start_note(&self) -> Option<Note> {
        self.start.as_ref().map(|place| note(place, format!("{} starts here", self.name())))
    }
}

impl Party {
    pub fn verb(&self) -> &'static str {
        if self.writes { "writes" } else { "reads" }
    }

    pub fn holding(&self) -> String {
        // A mask has a description, not a name.
        let quoted = |lock: &String| if lock.starts_with("the ") { lock.clone() } else { format!("`{lock}`") };
        if self.locks.is_empty() {
            "no lock".to_owned()
        } else {
            Vec::from_iter(self.locks.iter().map(quoted)).join(" and ")
        }
    }

    pub fn note(&self, object: &str) -> Note {
        note(
            &self.at.place,
            format!("{} {} `{object}` here, holding {}", self.runner.name(), self.verb(), self.holding()),
        )
    }
}
