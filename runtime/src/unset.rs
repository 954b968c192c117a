//! Uninitialised memory, which holds a pattern of 32 bits that is chosen for each run.
//!
//! A value that is right can have those bits too. But code that sees so many different values that it meets them is
//! millions of times likelier to meet one that is only *near* them first, and such a place is never believed again.

use crate::platform::{Caller, sys};
use crate::report::Finding;
use crate::{locate, options, shadow};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};
use coretrace_abi::event::Kind;
use coretrace_abi::layout::{GRANULE, NULL_AREA, feature};

/// No more of one object is filled, since its pages might otherwise never be touched.
const MOST_FILLED: usize = 1 << 20;

core::arch::global_asm!(
    ".pushsection .bss",
    ".balign 8",
    ".globl __ct_unset_pattern",
    ".type __ct_unset_pattern, @object",
    "__ct_unset_pattern: .zero 8",
    ".size __ct_unset_pattern, 8",
    ".popsection",
);

unsafe extern "C" {
    /// The 32 bits, twice.
    safe static __ct_unset_pattern: AtomicU64;
}

/// The places that have seen a near miss, by their addresses.
static DISTRUSTED: [AtomicBool; 1 << 16] = [const { AtomicBool::new(false) }; 1 << 16];

pub fn start() {
    let [a, b, c, d] = sys::random();
    // No byte ends a string or is a `bool`. As a whole it is no small number, and twice it is no address.
    let word = u32::from_le_bytes([a | 2, b | 2, c | 2, 0xd0 | d & 0x0f]);
    __ct_unset_pattern.store(u64::from(word) << 32 | u64::from(word), Relaxed);
}

#[inline(always)]
pub fn is_on() -> bool {
    options::any(feature::UNSET)
}

/// Whether a word is an uninitialised pointer, or what an access through one or its check makes of that.
pub fn is_pattern(word: usize) -> bool {
    let pointer = __ct_unset_pattern.load(Relaxed) as usize;
    let forms = [pointer, pointer / GRANULE as usize, shadow::of(pointer) as usize];
    is_on() && forms.iter().any(|form| form.abs_diff(word) < NULL_AREA as usize)
}

/// Fills a new object.
#[inline(never)]
pub unsafe extern "C" fn fill(start: usize, size: usize) {
    // SAFETY: the caller owns the object.
    let bytes = unsafe { core::slice::from_raw_parts_mut(start as *mut u8, size.min(MOST_FILLED)) };
    bytes.as_chunks_mut().0.fill((__ct_unset_pattern.load(Relaxed) as u32).to_ne_bytes());
}

/// A value that is used is this far from the pattern.
pub extern "C" fn used(distance: u32, _: usize, _: usize, _: usize, caller: Caller) {
    let distrusted = &DISTRUSTED[caller.pc % DISTRUSTED.len()];
    if distance != 0 {
        distrusted.store(true, Relaxed);
    } else if !distrusted.load(Relaxed) {
        Finding { detail: "a value that was never set is used here", ..Finding::new(Kind::UninitializedRead, 0, None) }
            .raise();
    }
}

/// Checks bytes that a library function is about to act on, or has sent out of the process.
#[inline(always)]
pub fn check(function: &'static str, start: usize, length: usize) {
    if length >= size_of::<u64>() && is_on() {
        search(function, start, length);
    }
}

#[inline(never)]
fn search(function: &'static str, start: usize, length: usize) {
    let pattern = __ct_unset_pattern.load(Relaxed).to_ne_bytes();
    // SAFETY: the function reads the same.
    let found = unsafe { crate::exports::memory::find(start, length, &pattern) };
    if found != 0 {
        Finding { function, ..Finding::new(Kind::UninitializedRead, found, locate::object_near(found)) }.raise();
    }
}
