//! Takes back the frames of calls that `longjmp` or an exception has left.
//!
//! That a call's word on the stack has been overwritten does not show that the call is over: coroutines that share one
//! stack keep copies of it elsewhere. So frames are garbage-collected: one is free when no memory holds its address.

use super::{Frame, in_use, locals, reach, release, set_reached, snapshots};
use crate::heap::{self, State};
use crate::platform::maps::each_used_part;
use crate::platform::{SMALLEST_PAGE, space, sys};
use crate::{options, report, roots};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

const WORD: usize = size_of::<usize>();
/// Fewer bytes of frames than this are never searched for.
const LEAST: usize = 1 << 20;
/// Where memory cannot be searched, this many bytes are taken back unseen.
const MOST: usize = 256 << 20;

/// The bytes of unclaimed frames in a ring at which to search. It keeps the cost in step with what is won.
static THRESHOLD: AtomicUsize = AtomicUsize::new(LEAST);

pub fn is_worth_a_search(unclaimed: usize) -> bool {
    unclaimed >= THRESHOLD.load(Relaxed)
}

/// Releases those of this thread's unclaimed frames that nothing points to.
pub unsafe fn release_unreached<Frames: Iterator<Item = Frame>>(unclaimed: impl Fn() -> Frames) {
    report::on_own_stack(|| {
        unclaimed().for_each(|frame| set_reached(frame, false));
        let searched = search();
        let before = THRESHOLD.swap(searched.map_or(MOST, |bytes| (bytes / 8).clamp(LEAST, MOST - 1)), Relaxed);
        if searched.is_some() || before == MOST {
            // SAFETY: the caller's frames, whose calls can never go on.
            unsafe { unclaimed().filter(|&frame| !(*frame).reached).for_each(|frame| release(frame)) };
        }
    });
}

/// Marks the frames that a range has the addresses of. A copy of a stack may start at any byte.
unsafe fn reach_within(range: Range<usize>) {
    /// The place of a byte that is the same in the addresses of all frames.
    const PLACE: usize = 5;
    const ONES: usize = usize::MAX / 0xff;
    let byte = (space().frames.start >> (8 * PLACE)) as u8;
    // SAFETY: the caller vouches for the range.
    let word_at = |place: usize| unsafe { (place as *const usize).read_unaligned() };
    let end = range.end.saturating_sub(WORD - 1);
    for start in (range.start..end).step_by(WORD) {
        let may_hold = start + PLACE >= end || {
            let differences = word_at(start + PLACE) ^ (ONES * byte as usize);
            differences.wrapping_sub(ONES) & !differences & ONES << 7 != 0
        };
        if may_hold {
            (start..end.min(start + WORD)).for_each(|place| _ = reach(word_at(place)));
        }
    }
}

/// Marks every frame whose address is in memory, and returns how many bytes that took. Other threads keep running.
fn search() -> Option<usize> {
    let own = 0usize;
    sys::peek(&raw const own as usize).ok()?;
    let mut searched = 0;
    let mut scan = |range: Range<usize>, stays_mapped: bool| {
        searched += range.len();
        if stays_mapped {
            // SAFETY: the caller says that it is mapped.
            return unsafe { reach_within(range) };
        }
        for start in range.clone().step_by(SMALLEST_PAGE) {
            // An address may go on into the next page.
            let mut copy = [0; SMALLEST_PAGE / WORD + 1];
            let length = (range.end - start).min(SMALLEST_PAGE);
            if let Some((last, words)) = copy[..length.div_ceil(WORD) + 1].split_last_mut()
                && sys::read_memory(start, words).is_ok()
            {
                *last = sys::peek(start + size_of_val(words)).unwrap_or(0);
                // SAFETY: the copy.
                unsafe { reach_within(copy.as_ptr() as usize..copy.as_ptr() as usize + size_of_val(&copy)) };
            }
        }
    };
    let readable = roots::each(&[], |page| scan(page, false));
    for block in heap::blocks().filter(|block| block.state() == State::Live) {
        let range = block.start()..block.start() + block.size();
        if space().small_heap.contains(&range.start)
            && (range.len() < SMALLEST_PAGE || !options::any(options::PROTECTS_HEAP))
        {
            scan(range, true);
        } else {
            each_used_part(range, |page| scan(page, false));
        }
    }
    // A coroutine's stack may itself be a local.
    in_use().for_each(|frame| scan(locals(frame), true));
    in_use().filter_map(snapshots::original).for_each(|frame| set_reached(frame, true));
    readable.then_some(searched)
}
