//! What one path knows.

use super::havoc::{Epoch, Havocs};
use super::object::{Life, Object};
use crate::domain::{Constraints, Stamp, Term, Terms, Value, Version};
use crate::heap::Guard;
use crate::program::LoopId;
use coretrace_ir::Location;
use smallvec::SmallVec;
use std::any::Any;
use std::rc::Rc;

/// The part of a path that goes into a callee and comes back.
#[derive(Clone)]
pub struct State {
    pub constraints: Constraints,
    /// The objects that the path has changed, sorted.
    pub objects: Vec<(Term, Rc<Object>)>,
    /// Which of the function's paths it stands for.
    pub guard: Guard,
    pub epoch: Epoch,
    /// The path's last step.
    pub trace: Stamp,
    /// When a callee that is still running last guessed at something of its caller's. The fault that it meets then is
    /// latent: nothing shows that this caller makes it real.
    pub latent: Stamp,
    /// An allocation has failed on the path.
    pub allocation_failure: bool,
    pub last_choice: Stamp,
    /// How much the constraints held after they were last swept.
    pub swept: usize,
    /// When the exception in flight was thrown, or 0 if a throw is only supposed.
    pub thrown: Stamp,
    /// The object that was thrown, where that is known.
    pub exception: Option<Value>,
    /// A bit for each parameter that has escaped.
    pub kept: u64,
    pub debts: Debts,
    /// At the end of `main`: what its variables hold.
    pub variables: Vec<Value>,
    /// What the executor's client knows on this path.
    pub client: Option<Rc<dyn ClientState>>,
}

/// Where a path stands with the function's [duties](crate::program::Duties), as a bit for each.
#[derive(Clone, Copy, Default)]
pub struct Debts {
    pub owed: u32,
    /// It is owed only if the function goes on as if it were.
    pub doubted: u32,
    /// Some callee may have kept it.
    pub shared: u32,
    pub paid: u32,
    /// A bit for each point at which a path was seen to lose a resource.
    pub lost: u32,
}

impl Debts {
    pub fn begin(&mut self, set: u32, is_shared: bool) {
        (self.owed, self.doubted) = (self.owed & !set, self.doubted | set);
        self.shared = if is_shared { self.shared | set } else { self.shared & !set };
    }

    pub fn end(&mut self, set: u32) {
        (self.owed, self.doubted) = (self.owed & !set, self.doubted & !set);
    }

    pub fn lend(&mut self, set: u32) {
        let lent = (self.owed | self.doubted) & set;
        (self.owed, self.doubted, self.shared) = (self.owed & !lent, self.doubted | lent, self.shared | lent);
    }

    pub fn join(self, other: Self) -> Self {
        let owed = self.owed & other.owed;
        let doubted = (self.owed | self.doubted) & (other.owed | other.doubted) & !owed;
        Self {
            owed,
            doubted,
            shared: self.shared | other.shared,
            paid: self.paid | other.paid,
            lost: self.lost | other.lost,
        }
    }
}

pub trait ClientState: Any {
    /// What holds on both paths. `renamed` has each pair of pointers that was merged, then the one that stands for both.
    fn join(&self, other: &dyn ClientState, renamed: &[[Value; 3]], terms: &Terms) -> Rc<dyn ClientState>;
}

#[derive(Clone)]
pub struct Path {
    pub state: State,
    pub registers: Vec<Value>,
    /// The loops that it is in, the innermost last.
    pub iterations: SmallVec<[Iteration; 2]>,
    /// The last statement that it left, which for a path that is on its way out is the `return`.
    pub left_at: Location,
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

impl Default for State {
    fn default() -> Self {
        Self {
            constraints: Constraints::default(),
            objects: Vec::new(),
            guard: Guard::TRUE,
            epoch: Havocs::START,
            trace: 0,
            latent: 0,
            allocation_failure: false,
            last_choice: 0,
            swept: 0,
            thrown: 0,
            exception: None,
            kept: 0,
            debts: Debts::default(),
            variables: Vec::new(),
            client: None,
        }
    }
}

impl State {
    pub fn position(&self, base: Term) -> Result<usize, usize> {
        self.objects.binary_search_by_key(&base, |entry| entry.0)
    }

    pub fn object(&self, base: Term) -> Option<&Object> {
        self.position(base).ok().map(|at| &*self.objects[at].1)
    }

    pub fn life(&self, base: Term) -> Life {
        self.object(base).map_or(Life::Live, |object| object.life)
    }

    pub fn is_released(&self, base: Term) -> bool {
        matches!(self.life(base), Life::Released(_))
    }

    pub fn remove(&mut self, base: Term) {
        if let Ok(at) = self.position(base) {
            self.objects.remove(at);
        }
    }
}
