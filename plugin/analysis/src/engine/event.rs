//! What the engine tells the rules.

use crate::domain::{Range, Stamp, Term, Value};
use crate::models::{Family, Precondition};
use crate::program::{Disposal, EntityId};
pub use crate::summary::{Expected, Mode, Sink};
use coretrace_ir::{Binary, Location, Operand, VariableId};

#[derive(Clone, Copy)]
pub struct Access {
    pub pointer: Value,
    /// The pointer in the code, for its name.
    pub operand: Operand,
    pub bytes: Value,
    pub mode: Mode,
    pub expected: Expected,
    /// The modelled or summarised function that makes it.
    pub by: Option<EntityId>,
}

/// Why a fault that depends on a value can happen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Grounds {
    /// On this path it does. The value arose then, or 0 if it is written right here.
    Certain(Stamp),
    /// On the last iteration of a loop. `sure` if nothing else ends the loop.
    LastIteration {
        since: Stamp,
        sure: bool,
    },
    Taint(Stamp),
    /// This test in the code admits the value.
    Guard(Stamp),
}

pub struct Bounds {
    pub access: Access,
    pub object: Term,
    /// The name of the struct's array, if that is what the access leaves.
    pub field: Option<String>,
    pub size: Value,
    pub element: Option<i64>,
    pub before_start: bool,
    /// By how many bytes, at least.
    pub excess: i64,
    pub grounds: Grounds,
    /// The access starts at the object's first byte, or goes through a struct that the object is not.
    pub wrong_type: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Null {
    /// It was set to null then, or 0 if it is null right here or from the start.
    Assigned(Stamp),
    /// This test found it null.
    Tested(Stamp),
    /// The same, in a loop that has since ended. Its author may know that it never gets that far.
    Exhausted(Stamp),
    /// It is the result of this call, which can be null and was not tested.
    Returned { call: Stamp, callee: EntityId, why: Failure },
}

/// Why a call can return null.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Failure {
    /// An allocation fails.
    Allocation,
    /// The callee's code, or its model, shows another way.
    Shown,
    /// Outside input decides it.
    Input,
    /// Nothing rules it out.
    Possible,
}

macro_rules! filters {
    ($($(#[$meaning:meta])* $variant:ident $name:literal,)*) => {
        /// A reason to drop a finding.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Filter { $($(#[$meaning])* $variant),* }

        impl Filter {
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }
        }
    };
}

filters! {
    /// Every path to it rests on something that the engine has forgotten or supposed.
    Imprecise "possibly-infeasible",
    /// The tests of every path to it contradict one another.
    Infeasible "infeasible",
    /// Every path to it reverses an earlier test, with only calls in between.
    Reversed "reversed-test",
    /// It lies behind a callee's test of something that this caller leaves unknown.
    Latent "latent",
    /// The pointer is used behind a later test, which may imply the one that found it null.
    Screened "screened",
    /// A callee that can end the program has run since the test.
    MayHaveStopped "may-have-stopped",
    /// The test is a macro's or a callee's, or compares two pointers.
    Caution "caution",
    /// The rest of the program does not test this either.
    Unbelieved "unbelieved",
    /// Something else may end the loop first.
    OtherExit "other-exit",
    /// The C++ library is handling an object of its own.
    Library "library",
    /// `main` still holds it when the program ends.
    HeldAtExit "held-at-exit",
    /// It takes arguments that none of a static function's callers passes.
    Unreached "no-such-caller",
}

pub enum Misuse {
    Again(Stamp),
    NotAllocated,
    NotAtStart(Option<i64>),
    WrongFamily(Family),
    WrongSize { made: i64, stated: i64 },
}

pub enum Uninitialised {
    Variable(VariableId),
    Memory { object: Term, access: Access },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum BadSize {
    Negative,
    /// A subtraction took it below zero.
    Subtracted,
    Wrapped,
    Narrowed,
}

#[derive(Clone, Copy)]
pub enum BadIndex {
    Negative,
    TooLarge,
    /// It is the result of a search, which may have failed.
    NotFound,
}

/// How an address outlives its function.
#[derive(Clone, Copy)]
pub enum Outlet {
    Returned,
    StoredIn(Term),
}

pub enum Event {
    Null {
        access: Access,
        cause: Null,
        filter: Option<Filter>,
    },
    /// Every path to this test of a pointer has already used it.
    TestedAfterUse {
        operand: Operand,
        used: Stamp,
    },
    OutOfBounds(Bounds),
    /// A read goes past the limit or the terminator that this test is of. If `is_found`, the test has found the end.
    PastEnd {
        access: Access,
        test: Stamp,
        is_string: bool,
        is_found: bool,
        /// The bytes are outside input, so nothing rules any of them out.
        is_tainted: bool,
    },
    /// An index that counts back from a length lies before the start, if this test has found that to be zero or the string
    /// is outside input that entered then.
    BeforeStart {
        access: Access,
        grounds: Grounds,
    },
    /// The C++ library's function `by` is called where what it needs not to be zero is.
    Unmet {
        precondition: Precondition,
        by: EntityId,
        cause: Null,
        is_certain: bool,
        filter: Option<Filter>,
    },
    BadIndex {
        count: Value,
        fault: BadIndex,
        grounds: Grounds,
        filter: Option<Filter>,
    },
    Unterminated {
        access: Access,
        object: Term,
        since: Stamp,
    },
    /// `certain` is false where it is only handed to a function that is not known.
    Dead {
        access: Access,
        object: Term,
        since: Stamp,
        out_of_scope: bool,
        certain: bool,
    },
    UninitialisedRead {
        what: Uninitialised,
        since: Stamp,
    },
    UninitialisedSent {
        access: Access,
        object: Term,
        bytes: Range,
        since: Stamp,
    },
    BadRelease {
        object: Term,
        pointer: Value,
        operand: Operand,
        family: Family,
        misuse: Misuse,
    },
    /// The function ends with no way left to release it.
    Leak {
        object: Term,
        made: Stamp,
        /// The call that was the last to be given it, and its callee.
        spared: Option<(Stamp, EntityId)>,
        /// A call that is out of sight, and is taken not to have kept it.
        lent: Option<Stamp>,
        thrown: Option<Stamp>,
        exit: Location,
        is_held_by_main: bool,
        /// Every path that leaves by this exit loses it, so none of them need be shown to be feasible.
        is_unavoidable: bool,
    },
    /// A constructor acquires it, and the destructor leaves it. Some other function may dispose of it.
    Undestroyed {
        object: Term,
        made: Stamp,
        destructor: EntityId,
        disposal: Option<Disposal>,
    },
    /// The function ends without releasing what it got at `since`, which it does release elsewhere.
    Omitted {
        local: Operand,
        since: Stamp,
        released: Stamp,
        exit: Location,
    },
    /// A store overwrites the last pointer to a resource of the caller's. Another path releases that, or else the member
    /// owns what it points to and has just been tested.
    Overwritten {
        address: Operand,
        made: Stamp,
        released: Option<Stamp>,
        tested: Option<Stamp>,
        exit: Location,
    },
    /// The function fails and leaves a resource in its caller's memory, which it releases on its other failures.
    LeftBehind {
        object: Term,
        made: Stamp,
        released: Stamp,
        exit: Location,
    },
    /// The caller's memory is left with a released pointer, which a store on another path replaces.
    Dangling {
        object: Term,
        address: Operand,
        released: Stamp,
        replaced: Stamp,
    },
    LocalEscapes {
        object: Term,
        outlet: Outlet,
    },
    ReleasedEscapes {
        object: Term,
        released: Stamp,
        /// It is not the result, but lies in a new object that the caller gets.
        is_linked: bool,
    },
    ZeroDivisor {
        operand: Operand,
        grounds: Grounds,
    },
    BadShift {
        operand: Operand,
        amount: i64,
        bits: u8,
        grounds: Grounds,
    },
    Overflow {
        op: Binary,
        bits: u8,
        signed: bool,
        upwards: bool,
        grounds: Grounds,
    },
    BadSize {
        operand: Operand,
        by: EntityId,
        problem: BadSize,
        grounds: Grounds,
    },
    /// `alloca`, or a variable-length array of `count` elements.
    StackBlock {
        count: Operand,
        is_array: bool,
    },
    /// Such a block takes `bytes` of a stack of `limit`.
    LargeStackBlock {
        count: Operand,
        is_array: bool,
        bytes: i64,
        limit: i64,
        grounds: Grounds,
    },
    /// A string that is not a literal reaches a sink. `input` is when it entered from outside.
    Reaches {
        sink: Sink,
        operand: Operand,
        by: EntityId,
        taint: Option<Stamp>,
    },
    PathRaced {
        operand: Operand,
        tested: Stamp,
        tester: EntityId,
        by: EntityId,
        taint: Option<Stamp>,
    },
    /// A resource or a local's address goes to a function that is not known.
    HandedOver {
        object: Term,
        to: Option<EntityId>,
    },
    /// `container_of` arithmetic gives an address before the object.
    Rebased {
        object: Term,
        offset: i64,
    },
}

impl Access {
    pub fn new(pointer: Value, operand: Operand, bytes: Value, mode: Mode) -> Self {
        Self { pointer, operand, bytes, mode, expected: Expected::Anything, by: None }
    }
}

impl Grounds {
    pub fn since(self) -> Stamp {
        let (Self::Certain(since) | Self::LastIteration { since, .. } | Self::Taint(since) | Self::Guard(since)) = self;
        since
    }

    pub fn is_certain(self) -> bool {
        matches!(self, Self::Certain(_) | Self::LastIteration { sure: true, .. })
    }
}
