//! What a function does, as its callers see it: cases of precondition and postcondition over access paths, as in Infer's
//! Pulse, with the faults that stay latent until a caller makes them real.

mod store;
mod text;

pub use store::Summaries;

use crate::domain::{Operation, Range};
use crate::heap::{Fate, How, Role};
use crate::models::{Family, Precondition};
use crate::program::{EntityId, Field, Footprint};
use coretrace_ir::{Binary, InstId, Operand, SlotId};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    /// The functions and globals that it names. The cache stores them by name.
    #[serde(skip)]
    pub entities: Vec<EntityId>,
    /// Each is made only from those before it. The cases use the first `case_atoms`.
    pub atoms: Vec<Atom>,
    pub case_atoms: u32,
    pub nodes: Vec<Node>,
    /// `None` where nothing can be said, so that a call to it is an unknown call.
    pub cases: Option<Vec<Case>>,
    pub needs: Vec<Need>,
    pub fates: Vec<(Expr, Fate)>,
    /// The fields that it may write in objects that no access path leads to, and in any object of its callers'.
    pub modified: Footprint,
    pub written: Footprint,
    /// A bit for each parameter that it tests in a way which the cases do not state.
    pub inspected: u64,
    /// The steps that it took, which is about what inlining it would take.
    pub cost: u64,
    /// On some path it ends the program, or jumps away.
    pub may_stop: bool,
    /// It calls through a pointer that its caller supplies, or runs the C++ library on its caller's objects.
    pub calls_back: bool,
    /// How it ends can depend on the world outside the program, and not only on its arguments and the program's data.
    pub meets_outside: bool,
    /// It has findings that stand only if some caller passes certain arguments.
    pub has_premises: bool,
}

/// `scale * atom + offset`. A scale of 0 makes it a constant.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expr {
    pub atom: u32,
    pub scale: i64,
    pub offset: i64,
}

/// A place in [`Summary::entities`].
pub type Entity = u32;

#[derive(Serialize, Deserialize)]
pub struct Atom {
    pub form: Form,
    pub range: Range,
    pub pointer: bool,
    /// It is made, or read, only once the call has had its side effects.
    pub late: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Form {
    Parameter(u32),
    /// The callee's own copy of an argument, of so many bytes.
    Copied(u32, u64),
    /// A block that holds the arguments from this one on, as `va_arg` reads them.
    Variadic(u32),
    Entity(Entity),
    Local(Entity, SlotId),
    Load {
        address: Expr,
        bytes: u8,
        field: Field,
    },
    Length {
        text: Expr,
        unit: u8,
    },
    Parsed(Expr),
    Sum(Vec<Expr>),
    Operation(Operation, [Expr; 2]),
    /// The first where the condition holds, and otherwise the second.
    Choice(Condition, [Expr; 2]),
    Resource {
        role: Role,
        size: Option<Expr>,
    },
    Counter {
        sure: bool,
    },
    /// A null that is no evidence by itself.
    Failure,
    /// Each origin says whether it only holds the value.
    Unknown {
        is_tainted: bool,
        is_imprecise: bool,
        origins: Vec<(Expr, bool)>,
    },
}

/// A place in [`Summary::nodes`], counted from 2, or else 0 for never and 1 for always.
pub type Condition = u32;

/// Of a binary decision diagram.
#[derive(Serialize, Deserialize)]
pub struct Node {
    pub test: Expr,
    pub is_loop_test: bool,
    pub sides: [Condition; 2],
}

/// One way in which a call can end.
#[derive(Serialize, Deserialize)]
pub struct Case {
    pub condition: Condition,
    /// It also depends on something of the caller's that the condition leaves out.
    pub is_opaque: bool,
    /// It may be infeasible, and another case with the same result is not.
    pub is_suspect: bool,
    /// The range of each, and single values that it is not.
    pub ranges: Vec<(Expr, Range)>,
    pub holes: Vec<(Expr, i64)>,
    /// A bit for each parameter that escapes.
    pub kept: u64,
    pub runs_unknown_code: bool,
    pub objects: Vec<Change>,
    pub ending: Ending,
    pub allocation_failure: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub enum Ending {
    Returns(Option<Expr>),
    Throws(Option<Expr>),
}

/// What becomes of an object of the caller's, or of one that the call makes.
#[derive(Serialize, Deserialize)]
pub struct Change {
    pub object: Expr,
    /// In the order that they were made.
    pub writes: Vec<Store>,
    /// The start of a string, its terminator's offset, and the bytes in a character.
    pub text: Option<(i64, Expr, i64)>,
    pub released: Option<Family>,
    pub escapes: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Store {
    /// `None` for all of the object.
    pub bytes: Option<(i64, i64)>,
    pub field: Field,
    pub data: Data,
    /// Calls that came after it may have changed it again.
    pub is_stale: bool,
}

#[derive(Serialize, Deserialize)]
pub enum Data {
    Value {
        value: Expr,
        at: i64,
        bytes: u8,
        float: bool,
    },
    /// What was at this address on entry.
    Copy(Expr),
    /// So many bytes at this offset, whatever the store's own extent says.
    Span {
        offset: Expr,
        bytes: Expr,
        how: How<Expr>,
        is_tainted: bool,
    },
    Unknown {
        is_tainted: bool,
        is_imprecise: bool,
    },
    Uninitialised,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Mode {
    Read,
    Write,
    /// A callee needs the pointer or handle to be valid.
    Use,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Sink {
    Command,
    Format,
}

/// What must be in the bytes that are read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expected {
    Anything,
    Initialised,
    /// All of them, since they leave the program.
    Complete,
}

/// A check of one or two values.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Check {
    /// Of a pointer, for so many bytes.
    Access(Mode, Expected),
    /// Of a descriptor.
    Handle,
    /// Of a pointer to a string, with the bytes in a character.
    Text(u8),
    /// Of a `printf` format, and the block that holds its arguments.
    Format(u8),
    /// If the second value is not zero, the pointer is the first or any later one.
    Release(Family),
    Sink(Sink),
    Divisor(u8),
    FloatDivisor,
    Shift(u8),
    Overflow {
        op: Binary,
        bits: u8,
        signed: bool,
    },
    Size,
    /// Of what the C++ library needs not to be zero, and of an index and the size of its container.
    Precondition(Precondition),
    Index,
    StackBlock {
        is_array: bool,
    },
}

/// A check that only a caller can decide: a latent fault.
#[derive(Serialize, Deserialize)]
pub struct Need {
    pub check: Check,
    pub values: [Expr; 2],
    pub condition: Condition,
    /// The condition is all that decides whether the check is reached.
    pub is_exact: bool,
    /// Its pointer was known not to be null, whatever the condition has lost.
    pub is_tested: bool,
    /// Where it is made, in this function or in one that it calls, on which operand and by which library function.
    pub function: Entity,
    pub inst: InstId,
    pub operand: Operand,
    pub by: Option<Entity>,
    pub view: Option<ArrayField>,
    /// It is about an object of the callee's own.
    pub is_own: bool,
}

/// The array inside a struct that a need's pointer came from.
#[derive(Serialize, Deserialize)]
pub struct ArrayField {
    pub start: Expr,
    pub element: i64,
    pub count: i64,
    pub inst: Option<InstId>,
}

impl Summary {
    /// Whether some case takes an argument over.
    pub fn may_consume(&self) -> bool {
        let consumes = |case: &Case| case.kept != 0 || case.objects.iter().any(|change| change.released.is_some());
        self.cases.iter().flatten().any(consumes)
    }
}
