//! Exact checks of ranges of memory.

use crate::heap::{Block, State};
use crate::platform::untagged;
use crate::shadow::{self, RUN};
use crate::{options, report};
use coretrace_abi::event::Access;

/// Whether the range is on the heap and, if so, inside one live block. It takes the same time for any length.
#[inline(always)]
fn in_live_block(start: usize, length: usize) -> Option<bool> {
    let block = Block::containing(start).filter(|_| !options::any(options::HOLES))?;
    let offset = start.wrapping_sub(block.start());
    Some(block.state() == State::Live && offset <= block.size() && length <= block.size() - offset)
}

/// Whether a loop may run unchecked over this range. It says no rather than scan more than `limit` bytes.
pub extern "C" fn whole_range_valid(start: usize, length: usize, limit: usize) -> bool {
    let start = untagged(start);
    in_live_block(start, length).unwrap_or_else(|| {
        length <= limit && shadow::covers(start, length) && shadow::first_invalid(start, length).is_none()
    })
}

/// The first byte of a range that may not be accessed.
pub fn first_invalid(start: usize, length: usize) -> Option<usize> {
    /// How far a range of impossible length is searched for the object that it leaves.
    const SEARCHED: usize = 1 << 30;
    let start = untagged(start);
    if length == 0 || !shadow::enabled() || length > 4 * RUN && in_live_block(start, length) == Some(true) {
        None
    } else if shadow::covers(start, length) {
        shadow::first_invalid(start, length)
    } else {
        let near = shadow::covers(start, SEARCHED).then(|| shadow::first_invalid(start, SEARCHED.min(length)));
        near.flatten().or(Some(start))
    }
}

/// Reports an access that is not valid. `function` is the library function that makes it, or is empty.
#[inline(always)]
pub fn access(function: &'static str, start: usize, length: usize, write: bool) {
    if !shadow::plainly_valid(start, length) {
        access_exactly(function, start, length, write);
    }
}

#[inline(never)]
pub fn access_exactly(function: &'static str, start: usize, length: usize, write: bool) {
    if let Some(address) = first_invalid(start, length) {
        report::bad_access(function, untagged(start), address, Access { write, size: length as u64 });
    }
}

/// Reports a copy between ranges that overlap.
#[inline(always)]
pub fn apart(function: &'static str, to: usize, written: usize, from: usize, read: usize) {
    if (to.wrapping_sub(from) < read || from.wrapping_sub(to) < written) && written != 0 && read != 0 {
        report::overlap(function, to.max(from), written);
    }
}
