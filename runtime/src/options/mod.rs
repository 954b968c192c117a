//! Settings, from the environment and from how the program was compiled.

pub mod sanitizers;
pub mod suppressions;

use crate::start::variable;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use coretrace_abi::layout::feature;

/// The low bits are those of [`feature`], from every object file loaded so far.
static BITS: AtomicU64 = AtomicU64::new(0);
static QUARANTINE: AtomicUsize = AtomicUsize::new(usize::MAX);

pub const BACKTRACE: u64 = 1 << 32;
pub const NO_TRACE: u64 = 1 << 33;
pub const NO_ALLOC_TRACE: u64 = 1 << 34;
pub const NO_LEAKS: u64 = 1 << 35;
/// The program has an `operator new` or `delete` of its own, so that families cannot be told apart.
pub const MIXED_FAMILIES: u64 = 1 << 36;
/// The process takes its `malloc` from elsewhere.
pub const FOREIGN_HEAP: u64 = 1 << 37;
/// The program has poisoned memory itself, so that a live block may have holes.
pub const HOLES: u64 = 1 << 38;
/// The program has changed the protection of some of the heap.
pub const PROTECTS_HEAP: u64 = 1 << 40;
/// An instrumented module has been loaded.
pub const INSTRUMENTED: u64 = 1 << 39;
/// The user has been told that the heap is foreign.
pub const SAID_FOREIGN_HEAP: u64 = 1 << 41;
/// The fault that ends the process has been reported.
pub const ENDING: u64 = 1 << 42;
/// The process has seen a child of its own crash.
pub const REAPED: u64 = 1 << 43;
/// The program has a conservative collector of its own.
pub const SCANS_STACK: u64 = 1 << 44;
/// The stack of every allocation is walked, and the program's hooks hear of each.
pub const COLD_SITES: u64 = 1 << 45;
pub const NO_LEAKS_AT_EXIT: u64 = 1 << 46;
pub const HALT_ON_UNDEFINED: u64 = 1 << 47;
pub const NO_CONTAINERS: u64 = 1 << 48;
pub const NO_USER_POISON: u64 = 1 << 49;
pub const NO_INITIALIZATION_ORDER: u64 = 1 << 50;
pub const NO_USE_AFTER_RETURN: u64 = 1 << 51;
pub const NO_FAMILY_CHECK: u64 = 1 << 52;
pub const NO_SIZE_CHECK: u64 = 1 << 53;
/// A fault ends the program with an exit code, and not with `SIGABRT`.
pub const EXITS: u64 = 1 << 54;
pub const LEAKS_PASS: u64 = 1 << 55;
/// A fuzzer has begun to report a crash.
pub const CRASH_STATE_TAKEN: u64 = 1 << 56;
/// Some container has said which part of its storage is in use.
pub const ANNOTATES: u64 = 1 << 57;

pub fn read_environment() {
    for (name, bit) in [
        ("CT_BOUNDS_NO_ABORT", feature::NO_ABORT),
        ("CT_BACKTRACE", BACKTRACE),
        ("CT_DISABLE_TRACE", NO_TRACE),
        ("CT_DISABLE_ALLOC_TRACE", NO_ALLOC_TRACE),
        ("CT_DISABLE_LEAKS", NO_LEAKS),
    ] {
        if variable(name).is_some_and(|value| value != b"0") {
            set(bit);
        }
    }
    if variable("CT_DISABLE_LEAKS").is_some_and(|value| value != b"0") {
        crate::report::note_limit(format_args!("leaks are not checked, since CT_DISABLE_LEAKS is set"));
    }
    if let Some(value) = variable("CT_QUARANTINE_MB") {
        let Some(megabytes) = str::from_utf8(value).ok().and_then(|text| text.trim().parse::<u32>().ok()) else {
            crate::report::fatal(format_args!(
                "CT_QUARANTINE_MB must be a whole number, not `{}`",
                value.escape_ascii()
            ))
        };
        set_quarantine((megabytes as usize) << 20);
    }
}

pub fn set(bits: u64) {
    if BITS.load(Relaxed) & bits != bits {
        BITS.fetch_or(bits, Relaxed);
    }
}

/// Sets a bit, and says whether it was clear.
pub fn set_first(bit: u64) -> bool {
    BITS.fetch_or(bit, Relaxed) & bit == 0
}

pub fn clear(bits: u64) {
    BITS.fetch_and(!bits, Relaxed);
}

#[inline(always)]
pub fn any(bits: u64) -> bool {
    BITS.load(Relaxed) & bits != 0
}

fn set_quarantine(bytes: usize) {
    QUARANTINE.store(bytes, Relaxed);
}

/// The bytes that each size class holds back, if the user chose.
pub fn quarantine() -> Option<usize> {
    Some(QUARANTINE.load(Relaxed)).filter(|&bytes| bytes != usize::MAX)
}
