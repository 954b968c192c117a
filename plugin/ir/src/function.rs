//! A function's body.

use crate::{BlockId, InstId, Location, SlotId, SymbolId, Table, TypeId, VariableId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// Where it is defined. Without debug information, the main file at line 0.
    pub location: Location,
    pub parameters: Vec<Parameter>,
    pub variadic: bool,
    pub result: Option<Scalar>,
    pub variables: Table<VariableId, Variable>,
    pub slots: Table<SlotId, Slot>,
    /// The blocks that can be reached, the entry first.
    pub blocks: Table<BlockId, Block>,
    pub insts: Table<InstId, Inst>,
}

/// The shape of a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Scalar {
    /// 1 to 64 bits.
    Int(u8),
    Pointer,
    /// Of this many bytes.
    Float(u8),
    /// A struct or array of this many bytes, held as a value.
    Aggregate(u32),
    /// A vector or an integer wider than 64 bits, of this many bytes.
    Other(u32),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    pub name: String,
    pub location: Option<Location>,
    pub scalar: Scalar,
    pub passing: Passing,
}

/// How the source declares a parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Passing {
    /// Not a pointer, or nothing is known.
    Value,
    Pointer {
        to_const: bool,
        itself_const: bool,
    },
    Reference {
        to_const: bool,
    },
    RvalueReference,
    This,
    /// Where the result is to be written.
    Result,
    /// A pointer to an object that the caller has made for this call alone.
    Indirect,
    /// A pointer to the callee's own copy of this many bytes.
    Copied(u64),
}

/// A scalar local that is only ever loaded and stored whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// Empty for one that the compiler made, such as the result's, and without debug information.
    pub name: String,
    pub location: Option<Location>,
    pub scalar: Scalar,
    /// Whether its source type is a signed integer, where debug information says.
    pub signed: Option<bool>,
    /// The struct that the source declares it to point to, named without scope or template arguments; else empty.
    pub pointee: String,
}

/// A local of fixed size that lives in memory. [`Operand::Slot`] is its address.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Slot {
    /// Empty for a temporary, and without debug information.
    pub name: String,
    pub location: Option<Location>,
    pub ty: TypeId,
    pub align: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Block {
    /// Its instructions are `start..end`, with any phis first.
    pub start: InstId,
    pub end: InstId,
    pub terminator: Terminator,
    pub location: Location,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Inst {
    pub op: Op,
    /// `None` if it yields nothing.
    pub scalar: Option<Scalar>,
    /// Its own, or else the nearest one before it.
    pub location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Operand {
    Inst(InstId),
    Parameter(u32),
    Slot(SlotId),
    /// Sign-extended from its width, except that a true `i1` is 1. The null pointer is 0.
    Int(i64),
    /// The bits of the value as an `f64`.
    Float(u64),
    /// The address of a function or global, plus a byte offset.
    Symbol(SymbolId, i64),
    /// Undefined, or a constant that has no form here.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Op {
    Get(VariableId),
    Set(VariableId, Operand),
    /// The variable's declaration is reached, as on each turn of a loop: it holds nothing again.
    Unset(VariableId),
    Phi(Box<[(BlockId, Operand)]>),
    Load {
        address: Operand,
        order: Order,
    },
    Store {
        address: Operand,
        value: Operand,
        scalar: Scalar,
        order: Order,
    },
    /// An atomic read-modify-write or compare-and-swap of a `scalar`.
    Exchange {
        address: Operand,
        value: Operand,
        /// If it adds or subtracts `value`, and yields what was there before. Any other result is unknown.
        update: Option<Binary>,
        scalar: Scalar,
        order: Order,
    },
    Fence(Order),
    /// The author's word that a condition holds.
    Assume(Operand),
    /// The address of field `index` of the struct `ty` at `base`.
    Field {
        base: Operand,
        ty: TypeId,
        index: u32,
    },
    /// `base + index * size of element`, with `index` signed and as wide as a pointer. `count` is the length of the
    /// array where `base` has array type, and `None` for plain pointer arithmetic.
    Element {
        base: Operand,
        index: Operand,
        element: TypeId,
        count: Option<u64>,
    },
    /// `alloca` or a variable-length array, of `count` elements.
    Allocate {
        count: Operand,
        element: TypeId,
        name: Box<str>,
        is_array: bool,
    },
    /// The scope of a slot begins or ends. Clang marks scopes only when it optimises or is asked to.
    Begin(SlotId),
    End(SlotId),
    /// `signed` says that signed overflow is undefined (`nsw`).
    Binary {
        op: Binary,
        left: Operand,
        right: Operand,
        signed: bool,
    },
    /// Of integers or pointers that are `bits` wide.
    Compare {
        predicate: Predicate,
        left: Operand,
        right: Operand,
        bits: u8,
    },
    /// `from` is the operand's shape.
    Cast {
        cast: Cast,
        value: Operand,
        from: Scalar,
    },
    FloatBinary {
        op: FloatBinary,
        left: Operand,
        right: Operand,
    },
    /// The predicate is `Eq`, `Ne` or a signed one; whether it is ordered is dropped.
    FloatCompare {
        predicate: Predicate,
        left: Operand,
        right: Operand,
    },
    Select {
        condition: Operand,
        then: Operand,
        otherwise: Operand,
    },
    /// The part of an aggregate at a byte offset.
    Extract {
        aggregate: Operand,
        offset: u32,
    },
    Insert {
        aggregate: Operand,
        offset: u32,
        value: Operand,
        scalar: Scalar,
    },
    Call(Box<Call>),
    /// The exception in flight, as an aggregate of its address and a selector.
    LandingPad,
    /// Anything else. It yields an unknown value and, if `writes`, may change and keep what its operands reach.
    Unknown {
        operands: Box<[Operand]>,
        writes: bool,
    },
}

/// Intrinsics with a libc twin are calls to it (`memcpy`, `memmove`, `memset`, `fabs`, `abs`), with its arguments.
/// `va_start`, `va_copy` and `va_end` are calls by those names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub callee: Operand,
    pub arguments: Box<[(Operand, Scalar)]>,
    /// How many arguments are declared; the rest are variadic.
    pub fixed: u32,
    /// The call itself is marked as never returning.
    pub no_return: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    Plain,
    Volatile,
    Relaxed,
    Acquire,
    Release,
    AcquireRelease,
    Sequential,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    SDiv,
    UDiv,
    SRem,
    URem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum FloatBinary {
    Add,
    Sub,
    Mul,
    Div,
    Rem,
}

/// "Greater" is "less" with the operands swapped.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Predicate {
    Eq,
    Ne,
    SLt,
    SLe,
    ULt,
    ULe,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Cast {
    Truncate,
    ZeroExtend,
    SignExtend,
    /// Between a pointer and an integer, or any other change that keeps the bits.
    Reinterpret,
    IntToFloat {
        signed: bool,
    },
    FloatToInt {
        signed: bool,
    },
    FloatResize,
    SwapBytes,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Terminator {
    Jump(BlockId),
    Branch {
        condition: Operand,
        then: BlockId,
        otherwise: BlockId,
    },
    Switch {
        value: Operand,
        bits: u8,
        cases: Box<[(i64, BlockId)]>,
        default: BlockId,
    },
    /// The block's last instruction is a call, which goes to `unwind` if it throws.
    Invoke {
        normal: BlockId,
        unwind: BlockId,
    },
    /// A computed or assembly `goto`.
    AnyOf(Box<[BlockId]>),
    Return(Option<Operand>),
    /// The exception in flight leaves the function.
    Resume,
    Unreachable,
}

impl Block {
    pub fn insts(&self) -> impl DoubleEndedIterator<Item = InstId> + use<> {
        (self.start.0..self.end.0).map(InstId)
    }
}

impl Op {
    pub fn for_each_operand(&self, mut visit: impl FnMut(Operand)) {
        match self {
            Op::Get(_) | Op::Unset(_) | Op::Fence(_) | Op::Begin(_) | Op::End(_) | Op::LandingPad => {}
            Op::Set(_, only)
            | Op::Assume(only)
            | Op::Load { address: only, .. }
            | Op::Field { base: only, .. }
            | Op::Allocate { count: only, .. }
            | Op::Cast { value: only, .. }
            | Op::Extract { aggregate: only, .. } => visit(*only),
            Op::Store { address: left, value: right, .. }
            | Op::Exchange { address: left, value: right, .. }
            | Op::Element { base: left, index: right, .. }
            | Op::Binary { left, right, .. }
            | Op::Compare { left, right, .. }
            | Op::FloatBinary { left, right, .. }
            | Op::FloatCompare { left, right, .. }
            | Op::Insert { aggregate: left, value: right, .. } => [*left, *right].into_iter().for_each(visit),
            Op::Select { condition, then, otherwise } => [*condition, *then, *otherwise].into_iter().for_each(visit),
            Op::Phi(incoming) => incoming.iter().for_each(|&(_, value)| visit(value)),
            Op::Call(call) => {
                visit(call.callee);
                call.arguments.iter().for_each(|&(value, _)| visit(value));
            }
            Op::Unknown { operands, .. } => operands.iter().copied().for_each(visit),
        }
    }
}

impl Terminator {
    pub fn operand(&self) -> Option<Operand> {
        match *self {
            Terminator::Branch { condition: value, .. } | Terminator::Switch { value, .. } => Some(value),
            Terminator::Return(value) => value,
            _ => None,
        }
    }

    pub fn for_each_successor(&self, mut visit: impl FnMut(BlockId)) {
        match self {
            Terminator::Jump(target) => visit(*target),
            Terminator::Branch { then: first, otherwise: second, .. }
            | Terminator::Invoke { normal: first, unwind: second } => [*first, *second].into_iter().for_each(visit),
            Terminator::Switch { cases, default, .. } => {
                cases.iter().for_each(|&(_, target)| visit(target));
                visit(*default);
            }
            Terminator::AnyOf(targets) => targets.iter().copied().for_each(visit),
            Terminator::Return(_) | Terminator::Resume | Terminator::Unreachable => {}
        }
    }
}

impl Function {
    /// What an address is a field or an element of.
    pub fn root(&self, mut address: Operand) -> Operand {
        while let Operand::Inst(inst) = address
            && let Op::Field { base, .. } | Op::Element { base, .. } = self.insts[inst].op
        {
            address = base;
        }
        address
    }
}
