//! What one path knows.

use super::object::Object;
use crate::domain::{Constraints, Range, Stamp, Term, Terms, Value, Version};
use crate::program::LoopId;
use coretrace_ir::Location;
use smallvec::SmallVec;
use std::any::Any;
use std::rc::Rc;

/// The doubt of a path on which nothing is to be believed any more.
pub const FOR_GOOD: Stamp = Stamp::MAX;

/// The part of a path that goes into a callee and comes back.
#[derive(Clone)]
pub struct State {
    pub constraints: Constraints,
    /// The objects that the path has changed, sorted.
    pub objects: Vec<(Term, Rc<Object>)>,
    /// The version of all memory that unknown code can reach.
    pub epoch: Version,
    /// The path's last step.
    pub trace: Stamp,
    /// When the path last made a choice that may be impossible. Evidence from before then is not reported.
    pub suspect: Stamp,
    /// When a callee that is still running last guessed at something of its caller's. The fault that it meets then is
    /// latent: nothing shows that this caller makes it real.
    pub latent: Stamp,
    pub allocation_failure: AllocationFailure,
    pub last_choice: Stamp,
    /// How much the constraints held after they were last swept.
    pub swept: usize,
    /// When the exception in flight was thrown, or 0 if a throw is only supposed.
    pub thrown: Stamp,
    /// The object that was thrown, where that is known.
    pub exception: Option<Value>,
    /// Where the path last left a block that does something. At the end, that is its `return`.
    pub left_at: Option<Location>,
    pub decisions: Vec<Decision>,
    pub marks: Marks,
    /// What the executor's client knows on this path.
    pub client: Option<Rc<dyn ClientState>>,
}

pub trait ClientState: Any {
    /// What holds on both paths. `renamed` has each pair of pointers that was merged, then the one that stands for both.
    fn join(&self, other: &dyn ClientState, renamed: &[[Value; 3]], terms: &Terms) -> Rc<dyn ClientState>;
}

/// Whether an allocation has failed on the path.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum AllocationFailure {
    None,
    /// One that the function under analysis made itself.
    Own,
    InCallee,
}

/// How a test came out, so that the same test can be recognised after memory has been forgotten.
#[derive(Clone, Copy, PartialEq)]
pub struct Decision {
    pub shape: u64,
    pub term: Term,
    /// The expression was taken to lie inside this range, or else outside it.
    pub range: Range,
    pub inside: bool,
    pub at: Location,
}

impl Decision {
    pub fn contradicts(&self, other: &Self) -> bool {
        self.shape == other.shape
            && match (self.inside, other.inside) {
                (true, true) => self.range.meet(other.range).is_empty(),
                (true, false) => self.range.within(other.range),
                (false, true) => other.range.within(self.range),
                (false, false) => false,
            }
    }
}

/// What the function under analysis has done to its caller. Each mask has a bit for each parameter.
#[derive(Clone, Copy, Default)]
pub struct Marks {
    pub used: u64,
    pub written: u64,
    pub kept: u64,
    /// It has written a global, or through a pointer that it found in memory.
    pub clobbered: bool,
}

impl Marks {
    pub fn bit(parameter: u32) -> u64 {
        1_u64.checked_shl(parameter).unwrap_or(0)
    }
}

#[derive(Clone)]
pub struct Path {
    pub state: State,
    pub registers: Vec<Value>,
    /// The loops that it is in, the innermost last.
    pub iterations: SmallVec<[Iteration; 2]>,
}

#[derive(Clone, Copy)]
pub struct Iteration {
    pub of: LoopId,
    pub phase: Phase,
    pub started: Stamp,
    pub version: Version,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Phase {
    /// One particular iteration, after so many others.
    Exact(u8),
    /// Any later iteration that the guard lets through.
    Widened(Term),
    /// On the way to the guard, to leave by it.
    Leaving,
}

/// How a call ends.
pub struct Exit {
    pub state: State,
    pub value: Value,
    pub throws: bool,
    pub at: Location,
}

impl State {
    pub fn new(epoch: Version) -> Self {
        let (constraints, objects, decisions, marks) = Default::default();
        Self {
            constraints,
            objects,
            epoch,
            trace: 0,
            suspect: 0,
            latent: 0,
            allocation_failure: AllocationFailure::None,
            last_choice: 0,
            swept: 0,
            thrown: 0,
            exception: None,
            left_at: None,
            decisions,
            marks,
            client: None,
        }
    }

    pub fn suspect_before(&mut self, since: Stamp) {
        self.suspect = self.suspect.max(since);
    }

    pub fn fail_allocation(&mut self, in_callee: bool) {
        self.allocation_failure =
            self.allocation_failure.max(if in_callee { AllocationFailure::InCallee } else { AllocationFailure::Own });
    }

    pub fn suspected(&self, since: Stamp) -> Self {
        Self { suspect: self.suspect.max(since), ..self.clone() }
    }

    pub fn position(&self, base: Term) -> Result<usize, usize> {
        self.objects.binary_search_by_key(&base, |entry| entry.0)
    }

    pub fn object(&self, base: Term) -> Option<&Object> {
        self.position(base).ok().map(|at| &*self.objects[at].1)
    }

    pub fn remove(&mut self, base: Term) {
        if let Ok(at) = self.position(base) {
            self.objects.remove(at);
        }
    }
}
