//! What a running program tells the driver.
//!
//! When [`DIRECTORY_VARIABLE`] names a folder, each process that has something to say creates one file there, named
//! `PID-N.events`. The file holds [`MAGIC`] and then records, the first of which is [`Event::Process`]. Each record is
//! written whole and at once, so a process that is killed has already told what it found. [`crate::channel`] has the
//! ways round for a process that cannot do that.
//!
//! The types are generic over how a stack is held: the runtime writes `&[Frame]`, the driver reads `Vec<Frame>`.

use serde::{Deserialize, Serialize};

/// Names the folder for event files, by an absolute path.
pub const DIRECTORY_VARIABLE: &str = "CT_EVENTS_DIR";
pub const EXTENSION: &str = "events";
/// Starts every file. Its last byte is the version of the format.
pub const MAGIC: &[u8; 8] = b"CTEVENT\x04";

/// The name of an inlined function that stands for nothing, but says that the call in it is for a write.
pub const WRITING: &str = "__ct_writing";

/// A place in the code. Stacks list the innermost first, and hold none of the runtime's own frames.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Frame<'a> {
    /// The path of the executable or shared library; empty if the address is in none.
    pub module: &'a [u8],
    /// The address as the module's own symbols and debug information count it. It lies inside the calling or faulting
    /// instruction, so it is looked up as it is.
    pub offset: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Event<'a, Stack> {
    Process {
        pid: u32,
        executable: &'a [u8],
    },
    Fault(#[serde(borrow)] Fault<'a, Stack>),
    /// The blocks from one allocation site that nothing points to at exit.
    Leak {
        blocks: u64,
        bytes: u64,
        /// Other leaked blocks point to all of these.
        indirect: bool,
        allocated: Stack,
    },
    /// From the `trace` module. The name is as the linker knows it.
    Enter {
        thread: u32,
        function: &'a str,
    },
    Exit {
        thread: u32,
        function: &'a str,
    },
    /// From allocation tracing.
    Allocate {
        address: u64,
        size: u64,
        family: Family,
        site: Stack,
    },
    Release {
        address: u64,
        size: u64,
        family: Family,
        site: Stack,
    },
    Notice {
        level: Level,
        text: &'a str,
    },
    /// From the tracing of virtual calls. `target` is one frame, in the function that is called.
    VirtualCall {
        thread: u32,
        object: u64,
        #[serde(borrow)]
        call: Call<'a>,
        site: Stack,
        target: Stack,
    },
    /// The process has learned that a child of its own died by a signal.
    Reaped {
        child: u32,
    },
    /// After that, it has ended with status 0.
    Succeeded,
    /// The process asks `dlopen` for this.
    Opens {
        library: &'a str,
    },
    /// The process has loaded its first instrumented module.
    Instrumented,
    /// After that, it ends of its own accord, and has checked its leaks or said why not.
    Ended,
    /// An address in each module that it has as it ends.
    Loaded {
        modules: Stack,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Level {
    Note,
    /// A check that was asked for is off, so the run is incomplete.
    Unchecked,
    /// The program could not go on.
    Fatal,
}

/// A place that the compiler wrote down. The file is as it was named to the compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source<'a> {
    pub file: &'a str,
    pub line: u32,
    pub column: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fault<'a, Stack> {
    pub kind: Kind,
    /// The first bad byte, or the pointer that was released. It is 0 where only [`Object::offset`] is known.
    pub address: u64,
    pub access: Option<Access>,
    /// The library function that made the access for the program, such as `strcpy`.
    pub function: Option<&'a str>,
    /// How the program tried to release the block.
    pub released_as: Option<Family>,
    /// The fatal signal that revealed the fault.
    pub signal: Option<i32>,
    pub thread: u32,
    pub stack: Stack,
    #[serde(borrow)]
    pub object: Option<Object<'a, Stack>>,
    /// The virtual call that was about to be made on the object at `address`.
    #[serde(borrow)]
    pub call: Option<Call<'a>>,
    /// What happened, in words, where the other fields cannot say it.
    pub detail: &'a str,
    #[serde(borrow)]
    pub source: Option<Source<'a>>,
}

/// A virtual call. Its classes have mangled names, such as `5Shape`, and what is not known is empty or 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call<'a> {
    /// The class that declares the function.
    pub expected: &'a str,
    /// The object's class.
    pub actual: &'a str,
    /// The object's vtable pointer, and the index of the function there.
    pub table: u64,
    pub slot: u64,
    /// That entry is a pure virtual function's.
    pub is_pure: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Access {
    pub write: bool,
    /// 0 if it is not known, as after a signal.
    pub size: u64,
}

/// What the faulting address belongs to, or is nearest to. For [`Kind::FieldOverflow`], the size and the offset are
/// those of the array, and the rest describes the object that holds it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Object<'a, Stack> {
    pub storage: Storage,
    /// The variable's or the field's name; empty for a heap block, or without debug information.
    pub name: &'a str,
    pub size: u64,
    /// Of the first bad byte, from the object's start.
    pub offset: i64,
    /// The function that owns a local, as the linker knows it.
    pub function: &'a str,
    /// Where a variable is declared; empty and 0 if that is not known.
    pub file: &'a str,
    pub line: u32,
    pub family: Option<Family>,
    /// Empty unless it is on the heap.
    pub allocated: Stack,
    /// Empty unless it was freed.
    pub freed: Stack,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Storage {
    Heap,
    Stack,
    Global,
    Unknown,
}

/// A set of allocating and releasing functions that belong together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[repr(u8)]
pub enum Family {
    Malloc,
    New,
    NewArray,
    Mmap,
}

impl Family {
    pub const fn allocator(self) -> &'static str {
        ["malloc", "new", "new[]", "mmap"][self as usize]
    }

    pub const fn releaser(self) -> &'static str {
        ["free", "delete", "delete[]", "munmap"][self as usize]
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Kind {
    HeapBufferOverflow,
    StackBufferOverflow,
    GlobalBufferOverflow,
    FieldOverflow,
    HeapUseAfterFree,
    StackUseAfterScope,
    StackUseAfterReturn,
    DoubleFree,
    InvalidFree,
    /// The wrong family, or a sized `delete` of the wrong size, which [`Access::size`] then holds.
    AllocDeallocMismatch,
    OverlappingCopy,
    NullDereference,
    StackExhaustion,
    /// An access that the processor refused or, with no signal, one to memory that the program itself poisoned.
    InvalidAccess,
    VtableNullThis,
    VtableUseAfterFree,
    VtableCorrupted,
    VcallInvalidTarget,
    VtableTypeMismatch,
    VtableDiagnostic,
    AssertionFailure,
    FatalSignal,
    DivisionByZero,
    IntegerOverflow,
    InvalidShift,
    IndexOutOfBounds,
    MisalignedPointer,
    ObjectTooSmall,
    PointerOverflow,
    NullNotAllowed,
    InvalidValue,
    InvalidConversion,
    InvalidArrayLength,
    InvalidBuiltinArgument,
    UnreachableReached,
    MissingReturn,
    TypeConfusion,
    ContainerOverflow,
    InitializationOrder,
    UninitializedRead,
}

impl Kind {
    /// Whether the program goes on after it.
    pub const fn is_warning(self) -> bool {
        matches!(self, Self::VtableTypeMismatch | Self::VtableDiagnostic)
    }

    pub const fn rule(self) -> &'static str {
        match self {
            Self::HeapBufferOverflow => "heap-buffer-overflow",
            Self::StackBufferOverflow => "stack-buffer-overflow",
            Self::GlobalBufferOverflow => "global-buffer-overflow",
            Self::FieldOverflow => "field-overflow",
            Self::HeapUseAfterFree => "heap-use-after-free",
            Self::StackUseAfterScope => "stack-use-after-scope",
            Self::StackUseAfterReturn => "stack-use-after-return",
            Self::DoubleFree => "double-free",
            Self::InvalidFree => "invalid-free",
            Self::AllocDeallocMismatch => "alloc-dealloc-mismatch",
            Self::OverlappingCopy => "overlapping-copy",
            Self::NullDereference => "null-dereference",
            Self::StackExhaustion => "stack-exhaustion",
            Self::InvalidAccess => "invalid-access",
            Self::VtableNullThis => "vtable-null-this",
            Self::VtableUseAfterFree => "vtable-use-after-free",
            Self::VtableCorrupted => "vtable-corrupted",
            Self::VcallInvalidTarget => "vcall-invalid-target",
            Self::VtableTypeMismatch => "vtable-type-mismatch",
            Self::VtableDiagnostic => "vtable-diagnostic",
            Self::AssertionFailure => "assertion-failure",
            Self::FatalSignal => "fatal-signal",
            Self::DivisionByZero => "division-by-zero",
            Self::IntegerOverflow => "integer-overflow",
            Self::InvalidShift => "invalid-shift",
            Self::IndexOutOfBounds => "index-out-of-bounds",
            Self::MisalignedPointer => "misaligned-pointer",
            Self::ObjectTooSmall => "object-too-small",
            Self::PointerOverflow => "pointer-overflow",
            Self::NullNotAllowed => "null-not-allowed",
            Self::InvalidValue => "invalid-value",
            Self::InvalidConversion => "invalid-conversion",
            Self::InvalidArrayLength => "invalid-array-length",
            Self::InvalidBuiltinArgument => "invalid-builtin-argument",
            Self::UnreachableReached => "unreachable-reached",
            Self::MissingReturn => "missing-return",
            Self::TypeConfusion => "type-confusion",
            Self::ContainerOverflow => "container-overflow",
            Self::InitializationOrder => "initialization-order",
            Self::UninitializedRead => "uninitialized-read",
        }
    }
}

/// Why a file cannot be read further.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// Another release of the runtime wrote it.
    Version,
    /// A record is cut short or malformed.
    Damaged,
}

impl core::fmt::Display for Error {
    fn fmt(&self, f: &mut core::fmt::Formatter) -> core::fmt::Result {
        f.write_str(match self {
            Self::Version => "the program was linked with another release of the runtime; rebuild it",
            Self::Damaged => "a record is cut short or malformed",
        })
    }
}

impl core::error::Error for Error {}

/// The bytes of one record, or `None` if the buffer is too small.
pub fn encode<'b, Stack: Serialize>(event: &Event<Stack>, buffer: &'b mut [u8]) -> Option<&'b [u8]> {
    postcard::to_slice(event, buffer).ok().map(|bytes| &*bytes)
}

/// The records of one file. An error is the last item.
pub fn decode<'a, Stack: Deserialize<'a>>(file: &'a [u8]) -> impl Iterator<Item = Result<Event<'a, Stack>, Error>> {
    let mut rest = if file.is_empty() { Ok(file) } else { file.strip_prefix(MAGIC).ok_or(Error::Version) };
    core::iter::from_fn(move || match core::mem::replace(&mut rest, Ok(&[])) {
        Ok([]) => None,
        Ok(bytes) => Some(postcard::take_from_bytes(bytes).map_err(|_| Error::Damaged).map(|(event, after)| {
            rest = Ok(after);
            event
        })),
        Err(error) => Some(Err(error)),
    })
}
