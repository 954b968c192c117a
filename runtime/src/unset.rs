//! Uninitialised memory, which holds a pattern of 32 bits that is chosen for each run.
//!
//! A value that is right can have those bits too. But code that sees so many different values that it meets them is
//! millions of times likelier to meet one that is only *near* them first, and such a place is never believed again.
//!
//! A value of one or two bytes is believed only inside a word that is all pattern, in an object that was made in the
//! thread's present *epoch*. Instrumented code changes the epoch wherever a write may have left such a word as it was.

use crate::platform::{Caller, space, sys, unset_epoch, untagged};
use crate::report::Finding;
use crate::{locate, options, shadow, thread};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU64};
use coretrace_abi::event::Kind;
use coretrace_abi::layout::{GRANULE, NULL_AREA, UNSET_BYTE_BITS, feature};

/// No more of one object is filled, since its pages might otherwise never be touched.
const MOST_FILLED: usize = 1 << 20;
const WORD: usize = size_of::<u32>();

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
    // As a whole it is no small number, and twice it is no address.
    let word = u32::from_le_bytes([a, b, c, 0xc0 | d & 0x1f].map(|byte| byte | UNSET_BYTE_BITS));
    __ct_unset_pattern.store(u64::from(word) << 32 | u64::from(word), Relaxed);
}

#[inline(always)]
pub fn is_on() -> bool {
    options::any(feature::UNSET)
}

/// Whether a word is an uninitialised pointer, or what an access through one or its check makes of that.
pub fn is_pattern(word: usize) -> bool {
    let pointer = __ct_unset_pattern.load(Relaxed) as usize;
    let forms = [pointer, untagged(pointer) / GRANULE as usize, shadow::of(pointer) as usize];
    is_on() && forms.iter().any(|form| form.abs_diff(word) < NULL_AREA as usize)
}

/// The objects that a thread has made last. Valid when zero.
pub struct Births {
    ring: [Birth; 32],
    count: usize,
}

struct Birth {
    bytes: core::ops::Range<usize>,
    epoch: u64,
}

fn word() -> u32 {
    __ct_unset_pattern.load(Relaxed) as u32
}

/// Fills a new object.
#[inline(never)]
pub unsafe extern "C" fn fill(start: usize, size: usize) {
    let has_room = space().small_heap.contains(&start) || space().frames.contains(&start);
    let size = if has_room { size.next_multiple_of(WORD) } else { size }.min(MOST_FILLED);
    // SAFETY: the caller owns the object, and a slot or a frame has a redzone after it.
    let bytes = unsafe { core::slice::from_raw_parts_mut(start as *mut u8, size) };
    bytes.as_chunks_mut().0.fill(word().to_ne_bytes());
    if let Some(Births { ring, count }) = thread::current().map(|thread| &mut thread.births) {
        *count += 1;
        // SAFETY: this thread's variable.
        ring[*count % ring.len()] = Birth { bytes: start..start + size, epoch: unsafe { *unset_epoch() } };
    }
}

/// Says that a block which has just been made starts with a copy of so many bytes of an older one.
pub fn inherits(start: usize, size: usize) {
    let Some(births) = thread::current().map(|thread| &mut thread.births) else { return };
    for birth in births.ring.iter_mut().filter(|birth| birth.bytes.start < start + size && start < birth.bytes.end) {
        birth.bytes.start = (start + size).next_multiple_of(WORD);
    }
}

/// Whether a distance that is small shows an uninitialised value, at the place in the code that has called.
pub extern "C" fn is_believed(distance: u32, _: usize, _: usize, _: usize, caller: Caller) -> u32 {
    let distrusted = &DISTRUSTED[caller.pc % DISTRUSTED.len()];
    let was_trusted = !distrusted.load(Relaxed);
    if was_trusted && distance != 0 {
        distrusted.store(true, Relaxed);
    }
    (was_trusted && distance == 0).into()
}

/// A value that is used is this far from the pattern.
pub extern "C" fn used(distance: u32, _: usize, _: usize, _: usize, caller: Caller) {
    if is_believed(distance, 0, 0, 0, caller) != 0 {
        Finding { detail: "a value that was never set is used here", ..Finding::new(Kind::UninitializedRead, 0, None) }
            .raise();
    }
}

/// The distance of a value of one or two bytes, which are those that the pattern has at this address.
pub unsafe extern "C" fn narrow(address: usize, _: usize, _: usize, _: usize, caller: Caller) -> u32 {
    // SAFETY: the word that the program has just read a part of, and this thread's variable.
    let (around, epoch) = unsafe { (*((address / WORD * WORD) as *const u32), *unset_epoch()) };
    let holds = |birth: &Birth| birth.epoch == epoch && birth.bytes.contains(&address);
    let is_unset = is_believed(around ^ word(), 0, 0, 0, caller) != 0
        && thread::current().is_some_and(|thread| thread.births.ring.iter().any(holds));
    if is_unset { 0 } else { u32::MAX }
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
