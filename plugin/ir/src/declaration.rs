//! What a function's declarations say beyond its type, as clang's front end read them.

use serde::{Deserialize, Serialize};

/// A place among a call's arguments and a body's parameters. `this` and the place for a result count.
pub type Argument = u32;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Declaration {
    /// A system header declares it.
    pub system: bool,
    /// How many parameters the source writes, so without `this`. `None` for C's `int f();`.
    pub parameters: Option<u32>,
    /// How many arguments a call has before the variadic ones.
    pub arguments: u32,
    pub variadic: bool,
    /// Sorted, and without repeats.
    pub promises: Vec<Promise>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Promise {
    /// A pointer or reference to const, or the `this` of a const method.
    ToConst(Argument),
    /// `nonnull`, `_Nonnull` or `[static N]`.
    NonNull(Argument),
    /// `_Nullable`.
    Nullable(Argument),
    /// `noescape`.
    NoEscape(Argument),
    /// `lifetimebound`: the result, or the object that a constructor makes, refers to what the argument does.
    LifetimeBound(Argument),
    /// `[static N]`: the pointer leads to at least `bytes` bytes, times the argument `count` if there is one.
    AtLeast { pointer: Argument, bytes: u64, count: Option<Argument> },
    /// `access`: to `count` elements, or else to at least one. `element_bytes` is 0 for `void`.
    Access { pointer: Argument, mode: AccessMode, count: Option<Argument>, element_bytes: u64 },
    /// `format`, in a style such as `printf` or `scanf`. `values` is the first value, or `None` for a `va_list`.
    Format { style: String, format: Argument, values: Option<Argument> },
    /// `returns_nonnull`, or a `_Nonnull` result.
    ReturnsNonNull,
    /// A `_Nullable` result.
    ReturnsNullable,
    /// `malloc`: the result points to nothing that exists already.
    Malloc,
    /// `malloc(function, position)`: the linker's name, and its parameter, from 0, that takes the result.
    ReleasedBy { function: String, parameter: u32 },
    /// `alloc_size`, or the size in `ownership_returns`: the result has `size` bytes, times `count`.
    AllocSize { size: Argument, count: Option<Argument> },
    /// `ownership_returns`.
    OwnershipReturns { family: String },
    /// `ownership_takes`: it releases the resource.
    OwnershipTakes { pointer: Argument, family: String },
    /// `ownership_holds`: it owns the resource from now on, and the caller may still use it.
    OwnershipHolds { pointer: Argument, family: String },
    /// `analyzer_noreturn`: it may return, but no path through it is worth following.
    AnalyzerNoReturn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum AccessMode {
    None,
    ReadOnly,
    WriteOnly,
    ReadWrite,
}

/// `counted_by` or `sized_by` on a flexible array or a pointer: another field of its struct holds its length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CountedBy {
    /// Where the count lies in the struct, and its size in bytes.
    pub offset: u64,
    pub size: u64,
    /// What one unit of the count stands for: 1 for `sized_by`.
    pub element_bytes: u64,
    /// The pointer may be null whatever the count is.
    pub or_null: bool,
}
