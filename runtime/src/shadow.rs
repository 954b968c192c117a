//! The shadow: for each granule of 8 bytes, how many bytes are valid from there on.

use crate::exports::memory::fill;
use crate::platform::{SHADOW_OFFSET, space, sys, untagged};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::layout::{self, POISON, shadow_byte};

pub const RUN: usize = layout::RUN as usize;
const GRANULE: usize = layout::GRANULE as usize;
/// The granules at the end of an object whose shadow is not 0.
const TAIL: usize = RUN / GRANULE;
/// The shadow of memory that the program poisoned itself.
pub const POISONED_BY_PROGRAM: u8 = 0xf7;
/// The shadow of the part of a container's storage that holds no element.
pub const SPARE_CAPACITY: u8 = 0xfc;

/// The longest access that one shadow byte can settle; 0 until the shadow is mapped.
static QUICK_LIMIT: AtomicUsize = AtomicUsize::new(0);

pub fn enable() {
    QUICK_LIMIT.store(RUN, Relaxed);
}

pub fn enabled() -> bool {
    QUICK_LIMIT.load(Relaxed) != 0
}

#[inline(always)]
pub const fn of(address: usize) -> *mut u8 {
    (untagged(address) / GRANULE + SHADOW_OFFSET) as *mut u8
}

/// The address that a byte of the shadow stands for.
pub fn source(shadow: usize) -> usize {
    (shadow - SHADOW_OFFSET) * GRANULE
}

/// The shadow of the shadow. It is inaccessible, so that an access to the shadow faults in its check.
pub fn gap() -> core::ops::Range<usize> {
    of(space().shadow.start) as usize..of(space().shadow.end) as usize
}

/// Whether a program can have memory at all of these addresses.
#[inline(always)]
pub fn covers(start: usize, length: usize) -> bool {
    let limit = if start < space().shadow.end { space().shadow.start } else { space().limit };
    start < limit && length <= limit - start
}

/// An address that is not [covered](covers) faults here, as the program's own access would.
#[inline(always)]
pub fn get(address: usize) -> u8 {
    // SAFETY: the shadow is mapped, and its bytes are plain data.
    unsafe { *of(address) }
}

/// The mark that makes an address invalid. For a granule that is valid in part, that is the next one's.
pub fn reason(address: usize) -> u8 {
    if usize::from(get(address)) < RUN { get(address + GRANULE) } else { get(address) }
}

/// Whether one shadow byte shows that the range is valid.
#[inline(always)]
pub fn plainly_valid(start: usize, length: usize) -> bool {
    length.wrapping_sub(1) < QUICK_LIMIT.load(Relaxed) && get(start) as usize + start % GRANULE + length <= RUN
}

/// The first invalid byte of a range that is [covered](covers).
#[inline]
pub fn first_invalid(start: usize, length: usize) -> Option<usize> {
    let (mut at, end) = (start, start + length);
    while at < end {
        let valid = RUN.saturating_sub(get(at).into());
        let reach = at / GRANULE * GRANULE + valid;
        if reach < end && (valid == 0 || !valid.is_multiple_of(GRANULE)) {
            return Some(reach.max(at));
        }
        at = reach;
    }
    None
}

/// The end of an object's shadow for each size modulo 8, and one granule of poison.
static TAILS: [[u8; TAIL + 2]; GRANULE] = {
    let mut tails = [[POISON; TAIL + 2]; GRANULE];
    let mut index = 0;
    while index < GRANULE * TAIL {
        let (spare, granule) = (index / TAIL, index % TAIL);
        tails[spare][granule] = shadow_byte((RUN - spare) as u64, (granule * GRANULE) as u64);
        index += 1;
    }
    tails
};

/// Copies 2 to 32 bytes without a call.
#[inline(always)]
unsafe fn copy_short(from: *const u8, to: *mut u8, count: usize) {
    #[inline(always)]
    unsafe fn both_ends<T>(from: *const u8, to: *mut u8, count: usize) {
        for at in [0, count - size_of::<T>()] {
            // SAFETY: within `count` bytes.
            unsafe { to.add(at).cast::<T>().write_unaligned(from.add(at).cast::<T>().read_unaligned()) };
        }
    }
    // SAFETY: the caller vouches for `count` bytes.
    unsafe {
        match count {
            ..4 => both_ends::<u16>(from, to, count),
            4..=8 => both_ends::<u32>(from, to, count),
            9..=16 => both_ends::<u64>(from, to, count),
            _ => both_ends::<u128>(from, to, count),
        }
    }
}

/// Sets the shadow of an object's last [`RUN`] bytes. The object starts at a granule and owns at least two.
#[inline(always)]
pub unsafe fn mark_end(start: usize, size: usize) {
    let granules = size.div_ceil(GRANULE);
    let count = granules.min(TAIL);
    let tail = &TAILS[size.wrapping_neg() % GRANULE][TAIL - count..];
    // SAFETY: the caller owns the object, and so its shadow.
    unsafe { copy_short(tail.as_ptr(), of(start).add(granules - count), count.max(2)) };
}

/// Makes an object valid. It starts at a granule and owns at least two.
#[inline(always)]
pub unsafe fn mark_valid(start: usize, size: usize) {
    // SAFETY: the caller owns the object, and so its shadow.
    unsafe {
        mark_end(start, size);
        if size > RUN {
            fill(of(start), 0, size.div_ceil(GRANULE) - TAIL);
        }
    }
}

/// Poisons an object that starts at a granule and owns at least two.
#[inline(always)]
pub unsafe fn poison(start: usize, size: usize) {
    let count = size.div_ceil(GRANULE);
    // SAFETY: the caller owns the object, and so its shadow.
    unsafe {
        if count <= 32 {
            copy_short([POISON; 32].as_ptr(), of(start), count.max(2));
        } else {
            fill(of(start), POISON, count);
        }
    }
}

/// Changes the size of a valid object, in time that depends only on the difference.
pub unsafe fn resize(start: usize, old: usize, new: usize) {
    let same = old.min(new).saturating_sub(RUN) / GRANULE * GRANULE;
    // SAFETY: the caller owns the object at both sizes. The shadow before its last run is 0 at either.
    unsafe {
        poison(start + same, old - same);
        mark_valid(start + same, new - same);
    }
}

/// Makes a range unknown memory again, and gives back the pages of a large shadow.
pub unsafe fn forget(start: usize, size: usize) {
    let (first, end) = (of(start) as usize, of(start + size + GRANULE - 1) as usize);
    let page = space().page;
    let pages = first.next_multiple_of(page)..end / page * page;
    // Reading first leaves an untouched page of the shadow untouched.
    let clear = |range: core::ops::Range<usize>| {
        // SAFETY: the caller owns the range, and so its shadow.
        unsafe {
            if core::slice::from_raw_parts(range.start as *const u8, range.len()).iter().fold(0, |all, byte| all | byte)
                != 0
            {
                fill(range.start as *mut u8, 0, range.len());
            }
        }
    };
    if pages.len() < 4 * page {
        return clear(first..end);
    }
    clear(first..pages.start);
    clear(pages.end..end);
    // SAFETY: as above.
    unsafe { sys::advise(&pages, libc::MADV_DONTNEED) };
}

/// Poisons any range with a mark, or unpoisons it. A granule can only be valid from its start, so that in doubt bytes stay valid.
pub unsafe fn set_by_program(start: usize, size: usize, mark: Option<u8>) {
    let valid = mark.is_none();
    let valid_bytes = |granule: usize| RUN.saturating_sub(get(granule).into()).min(GRANULE);
    let (first, end) = (start / GRANULE * GRANULE, start + size);
    let mut granule = end.next_multiple_of(GRANULE);
    // Backwards, since a granule's run goes on into the next, and then through the runs that reach the range.
    while granule > first.saturating_sub(RUN) {
        granule -= GRANULE;
        let (had, inside) = (valid_bytes(granule), (end - granule).min(GRANULE));
        let bytes = match granule >= first {
            false if had < GRANULE => return,
            true if valid => had.max(inside),
            true if had <= inside => had.min(start.saturating_sub(granule)),
            _ => had,
        };
        let run = if bytes == GRANULE { bytes + RUN.saturating_sub(get(granule + GRANULE).into()) } else { bytes };
        if run != 0 || had != 0 {
            // SAFETY: the program owns the range, and the valid granules just before it stay valid.
            unsafe { *of(granule) = if run == 0 { mark.unwrap_or(POISON) } else { RUN.saturating_sub(run) as u8 } };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::metadata;

    const AREA: usize = 2048;

    /// Poisoned memory of the test's own.
    fn area() -> usize {
        crate::start::start();
        let start = metadata::allocate::<u8>(AREA) as usize;
        // SAFETY: just allocated.
        unsafe { poison(start, AREA) };
        start
    }

    /// Compares both ways of asking about a range with a list of the valid bytes.
    fn assert_agrees(start: usize, valid: &[bool]) {
        for (from, length) in (0..700).flat_map(|from| [1, 2, 8, 9, 239, 240, 241, 600].map(|length| (from, length))) {
            let expected = (from..from + length).find(|&at| !valid[at]).map(|at| start + at);
            assert_eq!(first_invalid(start + from, length), expected, "{length} bytes at {from}");
            assert!(!(plainly_valid(start + from, length) && expected.is_some()), "{length} bytes at {from}");
        }
    }

    fn first(count: usize) -> Vec<bool> {
        (0..AREA).map(|at| at < count).collect()
    }

    #[test]
    fn an_object_is_valid_to_its_last_byte() {
        for size in (0..40).chain(230..260).chain([511, 512, 513]) {
            let start = area();
            // SAFETY: within the area.
            unsafe { mark_valid(start, size) };
            assert_agrees(start, &first(size));
        }
    }

    #[test]
    fn a_resized_object_is_as_a_new_one() {
        for (old, new) in [(300, 301), (300, 640), (641, 257), (480, 479), (257, 264)] {
            let start = area();
            // SAFETY: within the area.
            unsafe {
                mark_valid(start, old);
                resize(start, old, new);
            }
            assert_agrees(start, &first(new));
        }
    }

    #[test]
    fn a_program_can_make_holes_and_fill_them() {
        let (start, mut valid) = (area(), first(640));
        // SAFETY: within the area.
        unsafe { mark_valid(start, 640) };
        for (range, on) in [(64..128, false), (301..640, false), (64..99, true), (301..400, true), (99..128, true)] {
            // SAFETY: within the area.
            unsafe { set_by_program(start + range.start, range.len(), (!on).then_some(POISONED_BY_PROGRAM)) };
            valid[range].fill(on);
            assert_agrees(start, &valid);
        }
    }
}
