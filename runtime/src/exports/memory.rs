//! `memcpy` and its kin.

use super::fuzzing::{compared, watches_memcmp};
use super::{reads, writes};
use crate::check::apart;
use crate::frames::snapshots;
use crate::shadow::plainly_valid;

const WIDE: usize = size_of::<libc::wchar_t>();

/// `memset`, unchecked.
#[inline(always)]
pub unsafe fn fill(start: *mut u8, byte: u8, length: usize) -> usize {
    // SAFETY: the caller vouches for the range.
    unsafe { real!(memset(start as usize, byte.into(), length)) }
}

/// `memmove`, unchecked.
#[inline(always)]
pub unsafe fn copy(to: *mut u8, from: *const u8, length: usize) -> usize {
    // SAFETY: the caller vouches for the ranges.
    unsafe { real!(memmove(to as usize, from as usize, length)) }
}

/// `memmem`, unchecked.
pub unsafe fn find(start: usize, length: usize, needle: &[u8]) -> usize {
    // SAFETY: the caller vouches for the range.
    unsafe { real!(memmem(start, length, needle.as_ptr() as usize, needle.len())) }
}

fn moves(function: &'static str, to: usize, from: usize, length: usize) {
    reads(function, from, length);
    writes(function, to, length);
}

/// Compilers assign a struct to itself with `memcpy`, and so that is allowed.
fn copies(function: &'static str, to: usize, from: usize, length: usize) {
    moves(function, to, from, length);
    if to != from {
        apart(function, to, length, from, length);
    }
}

// Those that compilers call are kept free of any other work when one look at the shadow is enough.
unsafe extern "C" fn copy_or_move<const COPY: bool>(to: usize, from: usize, length: usize) -> usize {
    #[inline(never)]
    unsafe extern "C" fn exactly<const COPY: bool>(to: usize, from: usize, length: usize) -> usize {
        if COPY {
            copies("memcpy", to, from, length)
        } else {
            moves("memmove", to, from, length)
        }
        // SAFETY: the program's own call.
        unsafe {
            copy(to as *mut u8, from as *const u8, length);
            snapshots::follow(to, from, length);
        }
        to
    }
    let plain = plainly_valid(to, length) && plainly_valid(from, length) && (!COPY || to.abs_diff(from) >= length);
    // SAFETY: the program's own call.
    unsafe { if plain { real!(found memmove(to, from, length)) } else { exactly::<COPY>(to, from, length) } }
}

unsafe extern "C" fn set(to: usize, byte: u8, length: usize) -> usize {
    #[inline(never)]
    unsafe extern "C" fn exactly(to: usize, byte: u8, length: usize) -> usize {
        writes("memset", to, length);
        // SAFETY: the program's own call.
        unsafe { fill(to as *mut u8, byte, length) }
    }
    // SAFETY: the program's own call.
    unsafe {
        if plainly_valid(to, length) { real!(found memset(to, byte.into(), length)) } else { exactly(to, byte, length) }
    }
}

unsafe extern "C" fn compare(one: usize, other: usize, length: usize) -> usize {
    #[inline(never)]
    unsafe extern "C" fn exactly(one: usize, other: usize, length: usize) -> usize {
        reads("memcmp", one, length);
        reads("memcmp", other, length);
        // SAFETY: the program's own call.
        compared("memcmp", one, other, length, unsafe { real!(memcmp(one, other, length)) })
    }
    let plain = plainly_valid(one, length) && plainly_valid(other, length) && !watches_memcmp();
    // SAFETY: the program's own call.
    unsafe { if plain { real!(found memcmp(one, other, length)) } else { exactly(one, other, length) } }
}

export!("memcmp", compare);
export!("bcmp", compare);
export!("memcpy", copy_or_move::<true>);
export!("memmove", copy_or_move::<false>);
export!("memset", set);
export!("__ct_memcpy", copy_or_move::<true>);
export!("__ct_memmove", copy_or_move::<false>);
export!("__ct_memset", set);

/// How much a search read, given what it found.
pub fn searched(start: usize, found: usize, unit: usize, otherwise: impl FnOnce() -> usize) -> usize {
    if found == 0 { otherwise() } else { found - start + unit }
}

wrap! {
    fn mempcpy | __mempcpy_chk | __memcpy_chk(to, from, length, room) {
        copies(NAME, to, from, length);
        call!()
    }
    fn __memmove_chk(to, from, length, room) {
        moves(NAME, to, from, length);
        call!()
    }
    fn __memset_chk(to, byte, length, room) {
        writes(NAME, to, length);
        call!()
    }
    fn bcopy(from, to, length) {
        moves(NAME, to, from, length);
        call!()
    }
    fn bzero | __bzero | explicit_bzero | __explicit_bzero_chk(to, length, room) {
        writes(NAME, to, length);
        call!()
    }
    fn memccpy(to, from, byte, length) {
        copies(NAME, to, from, searched(from, real!(memchr(from, byte, length)), 1, || length));
        call!()
    }
    fn memchr | rawmemchr(start, byte, length) {
        let found = call!();
        reads(NAME, start, searched(start, found, 1, || length));
        found
    }
    fn memrchr(start, byte, length) {
        reads(NAME, start, length);
        call!()
    }
    fn memmem(start, length, needle, needle_length) {
        reads(NAME, start, length);
        reads(NAME, needle, needle_length);
        call!()
    }
    fn wmemcpy | wmempcpy | __wmemcpy_chk(to, from, count, room) {
        copies(NAME, to, from, count.saturating_mul(WIDE));
        call!()
    }
    fn wmemmove | __wmemmove_chk(to, from, count, room) {
        moves(NAME, to, from, count.saturating_mul(WIDE));
        call!()
    }
    fn wmemset | __wmemset_chk(to, character, count, room) {
        writes(NAME, to, count.saturating_mul(WIDE));
        call!()
    }
    fn wmemcmp(one, other, count) {
        reads(NAME, one, count.saturating_mul(WIDE));
        reads(NAME, other, count.saturating_mul(WIDE));
        call!()
    }
    fn wmemchr(start, character, count) {
        let found = call!();
        reads(NAME, start, searched(start, found, WIDE, || count.saturating_mul(WIDE)));
        found
    }
    fn qsort | qsort_r(start, count, size, compare, argument) {
        writes(NAME, start, count.saturating_mul(size));
        call!()
    }
}
