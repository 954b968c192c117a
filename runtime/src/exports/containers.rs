//! Containers say which part of their storage is in use, as they do for AddressSanitizer.

use super::api::set;
use crate::{check, options, shadow};
use core::ops::Range;

const GRANULE: usize = coretrace_abi::layout::GRANULE as usize;

fn is_on() -> bool {
    !options::any(options::NO_CONTAINERS)
}

fn open(range: Range<usize>) {
    set(range.start, range.len(), None);
}

fn close(range: Range<usize>) {
    set(range.start, range.len(), Some(shadow::SPARE_CAPACITY));
}

extern "C" fn annotate(_: usize, _: usize, old_used: usize, used: usize) {
    options::set(options::ANNOTATES);
    if is_on() {
        open(old_used..used);
        close(used..old_used);
    }
}

/// For one that grows at both ends. The bytes before its first element in the same granule stay valid.
extern "C" fn annotate_both_ends(storage: usize, _: usize, old_start: usize, old_end: usize, start: usize, end: usize) {
    let granule_of = |address: usize| (address / GRANULE * GRANULE).max(storage);
    let old = if old_start == old_end { 0..0 } else { granule_of(old_start)..old_end };
    let new = if start == end { 0..0 } else { granule_of(start)..end };
    let without = |range: &Range<usize>, other: &Range<usize>| {
        [range.start..range.end.min(other.start), range.start.max(other.end)..range.end]
    };
    if is_on() {
        without(&old, &new).into_iter().rev().for_each(close);
        without(&new, &old).into_iter().for_each(open);
    }
}

/// A container has moved its storage with `memcpy`.
extern "C" fn copy_annotations(from: usize, from_end: usize, to: usize, _: usize) {
    if is_on() && from != to {
        let size = from_end - from;
        let used = check::first_invalid(from, size).map_or(size, |invalid| invalid - from);
        open(to..to + size);
        // A hole that is not at the end is lost, and stays valid.
        if (from + used..from_end).all(|address| check::first_invalid(address, 1).is_some()) {
            close(to + used..to + size);
        }
    }
}

extern "C" fn find_bad_address_at_both_ends(storage: usize, start: usize, end: usize, storage_end: usize) -> usize {
    let before = storage.next_multiple_of(GRANULE)..start / GRANULE * GRANULE;
    let mut spare = before.chain(end..storage_end / GRANULE * GRANULE);
    let bad =
        check::first_invalid(start, end - start).or_else(|| spare.find(|&at| check::first_invalid(at, 1).is_none()));
    bad.filter(|_| is_on()).unwrap_or(0)
}

extern "C" fn find_bad_address(storage: usize, used: usize, end: usize) -> usize {
    find_bad_address_at_both_ends(storage, storage, used, end)
}

extern "C" fn verify_both_ends(storage: usize, start: usize, end: usize, storage_end: usize) -> i32 {
    (find_bad_address_at_both_ends(storage, start, end, storage_end) == 0).into()
}

extern "C" fn verify(storage: usize, used: usize, end: usize) -> i32 {
    verify_both_ends(storage, storage, used, end)
}

export!("__sanitizer_annotate_contiguous_container", annotate);
export!("__sanitizer_annotate_double_ended_contiguous_container", annotate_both_ends);
export!("__sanitizer_copy_contiguous_container_annotations", copy_annotations);
export!("__sanitizer_contiguous_container_find_bad_address", find_bad_address);
export!("__sanitizer_double_ended_contiguous_container_find_bad_address", find_bad_address_at_both_ends);
export!("__sanitizer_verify_contiguous_container", verify);
export!("__sanitizer_verify_double_ended_contiguous_container", verify_both_ends);
