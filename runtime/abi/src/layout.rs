//! The memory that instrumented code reads and writes by itself, and the tables that it hands to the runtime.

use crate::event::Storage;
use core::ffi::c_char;

/// One shadow byte describes this many bytes.
pub const GRANULE: u64 = 8;
/// A shadow byte `s` below this says that `RUN - s` bytes are valid from the start of its granule. So 0, which memory
/// that the runtime knows nothing about has, vouches for the longest run.
pub const RUN: u64 = 240;
/// The shadow of redzones and of dead objects. Reports tell them apart by the address.
pub const POISON: u8 = 0xff;

/// The shadow of the granule that starts `offset` bytes into an object.
pub const fn shadow_byte(size: u64, offset: u64) -> u8 {
    if offset >= size { POISON } else { RUN.saturating_sub(size - offset) as u8 }
}

/// The bytes that a local or a global takes together with the redzone after it.
pub const fn padded(size: u64) -> u64 {
    let redzone = match size {
        0..=16 => 16,
        17..=128 => 32,
        129..=512 => 64,
        513..=4096 => 128,
        _ => 256,
    };
    (size + redzone).next_multiple_of(32)
}

/// Starts a frame, which holds the locals of one call whose addresses escape. Frames are not on the real stack: each
/// thread has a ring of them for each size, and takes them in turn.
#[repr(C)]
pub struct FrameHeader {
    pub next: *mut FrameHeader,
    /// Null while the frame is free; else a word on the real stack that points back here as long as the call lasts.
    pub owner: *mut *mut FrameHeader,
    /// Ends with an entry whose `function` is null.
    pub variables: *const Variable,
    /// The size of the one variable of a frame that `alloca` or a variable-length array made.
    pub dynamic_size: u32,
    /// A search of memory has found the frame's address.
    pub reached: bool,
    /// The program searches its own stack for pointers, so the locals that may hold any stay there.
    pub stack_is_scanned: bool,
}

pub const SMALLEST_FRAME: u64 = 64;
pub const FRAME_CLASSES: usize = 27;

/// The ring whose frames are the smallest that hold `bytes`.
pub const fn frame_class(bytes: u64) -> usize {
    (u64::BITS - (bytes.saturating_sub(1) / SMALLEST_FRAME).leading_zeros()) as usize
}

/// Describes a local, a global or an array inside a struct. Its strings may be empty.
#[repr(C)]
pub struct Variable {
    pub name: *const c_char,
    pub function: *const c_char,
    pub file: *const c_char,
    /// A global's address, or a local's offset in its frame.
    pub place: u64,
    pub size: u64,
    pub line: u32,
    pub storage: Storage,
    /// It is a global that may not be used until its file's constructors start.
    pub awaits_constructor: bool,
}

/// A global that other modules may define too.
#[repr(C)]
pub struct Exported {
    /// The address that the loader gives its symbol, and that of this module's own definition.
    pub bound: u64,
    pub own: u64,
}

/// What one object file tells the runtime as it is loaded.
#[repr(C)]
pub struct Unit {
    /// For the runtime's list.
    pub next: *mut Unit,
    pub globals: *const Variable,
    pub global_count: u64,
    /// A set of [`feature`] bits.
    pub features: u64,
}

/// Describes a virtual call.
#[repr(C)]
pub struct CallSite {
    /// The mangled name of the class that declares the function. Empty if the class has none outside its file.
    pub class: *const c_char,
    /// For such a class, the vtables that are its own or a derived class's. Ends with a null.
    pub tables: *const usize,
    /// The offset of the function in the vtable.
    pub slot: u64,
    /// Stands for the class and the slot.
    pub key: u64,
}

/// The bytes of `__ct_verdicts`, which holds a ticket for each call that has been found right. A ticket is the vtable
/// pointer plus the site's key.
pub const VERDICTS_SIZE: u64 = 512 << 10;
/// The bits of a ticket that are its offset there. If that place is taken, it lies elsewhere in the same line.
pub const VERDICT_PLACE: u64 = VERDICTS_SIZE - 8;
pub const VERDICT_LINE: u64 = 64;
/// A value is checked for being uninitialised by its *distance*: its bits, exclusive-or those of the pattern that new
/// memory is filled with. Code calls the runtime for any distance below this.
pub const NEAR_UNSET: u32 = 1 << 22;
/// Every byte of that pattern has these bits, so that none ends a string, is a `bool` or is ASCII.
pub const UNSET_BYTE_BITS: u8 = 0x82;
/// Every size of page is a multiple of it.
pub const SMALLEST_PAGE: u64 = 4096;
/// The kernel maps nothing below this.
pub const NULL_AREA: u64 = 64 << 10;

pub mod feature {
    pub const ALLOC: u64 = 1;
    pub const BOUNDS: u64 = 1 << 1;
    pub const ALLOC_TRACE: u64 = 1 << 2;
    pub const NO_ABORT: u64 = 1 << 3;
    pub const VTABLE_DIAG: u64 = 1 << 4;
    /// The module spills its registers to search the stack, as a conservative collector does.
    pub const SCANS_STACK: u64 = 1 << 5;
    /// It was built with `-fsanitize=address` or `leak`, whose users count on a leak to fail the program.
    pub const LEAKS_FAIL: u64 = 1 << 6;
    pub const UNSET: u64 = 1 << 7;
    /// It uses libstdc++'s `vector`.
    pub const VECTORS: u64 = 1 << 8;
}

/// Bits that say what kind of access left its object.
pub mod outside {
    pub const WRITE: u64 = 1;
    /// The object is an array inside a struct.
    pub const FIELD: u64 = 1 << 1;
    /// The object is a local whose scope has ended.
    pub const ENDED: u64 = 1 << 2;
    /// The object is a mapping, whose extent is given as if pages were of the smallest size.
    pub const PAGES: u64 = 1 << 3;
}
