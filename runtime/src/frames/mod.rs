//! Frames for the locals whose addresses escape.
//!
//! They are kept off the real stack, which therefore never has marks to go stale, however a call is left: by `longjmp`,
//! an exception, cancellation or a switch of context. A free frame is poisoned, and is used again only after the rest
//! of its ring, which is what shows a use after return.

mod abandoned;
pub mod snapshots;

use crate::platform::{local, part_of, space, sys};
use crate::thread::{self, Thread};
use crate::{options, report, shadow};
use core::ops::Range;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::layout::{FRAME_CLASSES, FrameHeader, SMALLEST_FRAME, Variable, frame_class, padded};

type Frame = *mut FrameHeader;

/// A new ring spans this much, so that it stays in the cache, unless that is fewer than [`FEWEST`] frames.
const RING_BYTES: usize = 8 << 10;
const FEWEST: usize = 4;
/// Frames larger than this start alone in their ring, as each may touch all of its pages.
const LARGE: usize = 64 << 10;

/// Sends a thread's first call of each size to [`enter`].
pub static NEVER_FREE: [usize; 4] = [1; 4];
/// The bytes handed out from each class's region.
static USED: [AtomicUsize; FRAME_CLASSES] = [const { AtomicUsize::new(0) }; FRAME_CLASSES];

pub struct Ring {
    /// Null until the ring is first used.
    position: Frame,
    count: usize,
    /// The frames in use that were stepped over since the last count of the free ones.
    skipped: usize,
}

/// The size of each class's share of the area.
#[inline(always)]
fn region() -> usize {
    part_of(&space().frames, FRAME_CLASSES.next_power_of_two())
}

const fn size_of_class(class: usize) -> usize {
    (SMALLEST_FRAME as usize) << class
}

fn size_of_frame(frame: Frame) -> usize {
    size_of_class((frame as usize - space().frames.start) / region())
}

/// Takes a frame for the call that has `owner` on its stack, when the ring's next one is in use.
pub unsafe extern "C" fn enter(class: usize, owner: *mut Frame) -> Frame {
    thread::with(|thread| {
        // SAFETY: this thread's variables and rings. A signal handler leaves a ring as it found it, but for its place.
        unsafe {
            let cursor = &raw mut (*local()).frames[class];
            let mut frame =
                if *cursor == NEVER_FREE.as_ptr() as Frame { thread.rings[class].position } else { *cursor };
            while frame.is_null() || !(*frame).owner.is_null() {
                let ring = &mut thread.rings[class];
                ring.skipped += 1;
                frame = if ring.skipped > ring.count { make_room(thread, class, frame) } else { (*frame).next };
            }
            owner.write_volatile(frame);
            (&raw mut (*frame).owner).write_volatile(owner);
            thread.rings[class].position = (*frame).next;
            if thread::current().is_some() {
                *cursor = (*frame).next;
            }
            frame
        }
    })
}

/// Frees the frames of calls that were abandoned, and doubles a ring that is still half full.
unsafe fn make_room(thread: &mut Thread, class: usize, at: Frame) -> Frame {
    let (size, stack, count) = (size_of_class(class), thread.stack.clone(), thread.rings[class].count);
    let (mut used, mut on_stack) = (0, 0);
    thread.rings[class].skipped = 0;
    // SAFETY: the frames of this thread's ring.
    unsafe {
        let in_use = || members(at, count).filter(|&frame| !(*frame).owner.is_null());
        let is_unclaimed = |&frame: &Frame| {
            let owner = (*frame).owner as usize;
            let is_mapped = stack.contains(&owner) || space().frames.contains(&owner);
            let mark = if is_mapped { Ok(*(owner as *const usize)) } else { sys::peek(owner) };
            mark.map_or_else(|error| error == libc::EFAULT, |mark| mark != frame as usize)
        };
        if abandoned::is_worth_a_search(in_use().filter(is_unclaimed).count() * size) {
            abandoned::release_unreached(|| in_use().filter(is_unclaimed));
        }
        let live_stack = crate::platform::stack_pointer()..stack.end;
        for frame in in_use() {
            let owner = (*frame).owner as usize;
            used += 1;
            on_stack += usize::from(stack.contains(&owner) && live_stack.contains(&owner) && !is_unclaimed(&frame));
        }
        if 2 * used < count {
            return at;
        }
        // Locals fill over a sixth of their frame, so that this many would have overflowed the real stack.
        if size > 512 && thread.overflows_with((size / 2).max(on_stack * size / 6)) {
            report::stack_exhausted();
        }
        let added = count.max(RING_BYTES / size).max(if size > LARGE { 1 } else { FEWEST });
        let offset = USED[class].fetch_add(added * size, Relaxed);
        if offset + added * size > region() {
            report::stack_exhausted();
        }
        let first = space().frames.start + class * region() + offset;
        shadow::poison(first, added * size);
        let after = if at.is_null() { first as Frame } else { (*at).next };
        for index in 0..added {
            let frame = (first + index * size) as Frame;
            (*frame).next = if index + 1 < added { frame.byte_add(size) } else { after };
            (*frame).stack_is_scanned = options::any(options::SCANS_STACK);
        }
        if !at.is_null() {
            (&raw mut (*at).next).write_volatile(first as Frame);
        }
        thread.rings[class].count += added;
        first as Frame
    }
}

unsafe fn members(first: Frame, count: usize) -> impl Iterator<Item = Frame> {
    // SAFETY: the caller gives a frame of a ring.
    core::iter::successors((count > 0).then_some(first), |&frame| Some(unsafe { (*frame).next })).take(count)
}

unsafe fn release(frame: Frame) {
    // SAFETY: the caller gives a frame whose call is over.
    unsafe {
        shadow::poison(frame as usize, size_of_frame(frame));
        (&raw mut (*frame).owner).write_volatile(core::ptr::null_mut());
    }
}

/// Frees the frames that `pthread_exit` or cancellation left behind.
pub fn end_thread(thread: &mut Thread, stack: &Range<usize>) {
    // SAFETY: this thread's variables and rings; no call on its stack has a frame any more.
    unsafe {
        (*local()).frames = [NEVER_FREE.as_ptr() as Frame; FRAME_CLASSES];
        for frame in thread.rings.iter().flat_map(|ring| members(ring.position, ring.count)) {
            if stack.contains(&((*frame).owner as usize)) {
                release(frame);
            }
        }
    }
}

/// Takes the place of an `alloca` or a variable-length array on the real stack.
#[repr(C)]
pub struct Dynamic {
    frame: Frame,
    /// The one that the same call made before.
    earlier: *mut Dynamic,
}

/// The memory for a local whose size is known only now. `latest` heads the calling function's list of them.
pub unsafe extern "C" fn enter_dynamic(
    size: usize,
    variable: &Variable,
    stand_in: *mut Dynamic,
    latest: &mut *mut Dynamic,
) -> usize {
    if size > 1 << 31 || thread::with(|thread| thread.overflows_with(size)) {
        report::stack_exhausted();
    }
    // SAFETY: instrumented code gives room for a `Dynamic`, and the frame is then this call's.
    unsafe {
        let frame = enter(frame_class(variable.place + padded(size as u64)), &raw mut (*stand_in).frame);
        ((*frame).variables, (*frame).dynamic_size) = (variable, size as u32);
        (*stand_in).earlier = core::mem::replace(latest, stand_in);
        let start = frame as usize + variable.place as usize;
        shadow::mark_valid(start, size);
        start
    }
}

/// Ends the dynamic locals that lie deeper than `stack_pointer`.
pub unsafe extern "C" fn leave_dynamic(latest: &mut *mut Dynamic, stack_pointer: usize) {
    // SAFETY: the list that `enter_dynamic` made for this call.
    unsafe {
        while let Some(dynamic) = latest.as_ref().filter(|_| (*latest as usize) < stack_pointer) {
            let frame = dynamic.frame;
            shadow::poison(frame as usize + (*(*frame).variables).place as usize, (*frame).dynamic_size as usize);
            (&raw mut (*frame).owner).write_volatile(core::ptr::null_mut());
            *latest = dynamic.earlier;
        }
    }
}

/// The frame that holds an address.
pub fn containing(address: usize) -> Option<&'static FrameHeader> {
    let offset = address.checked_sub(space().frames.start)?;
    let class = offset / region();
    // SAFETY: a frame that has been handed out.
    (offset % region() < USED.get(class)?.load(Relaxed))
        .then(|| unsafe { &*((address & !(size_of_class(class) - 1)) as Frame) })
}

fn all() -> impl Iterator<Item = Frame> {
    USED.iter().enumerate().flat_map(|(class, used)| {
        let start = space().frames.start + class * region();
        (start..start + used.load(Relaxed).min(region())).step_by(size_of_class(class)).map(|frame| frame as Frame)
    })
}

pub fn in_use() -> impl Iterator<Item = Frame> {
    // SAFETY: frames that have been handed out.
    all().filter(|&frame| unsafe { !(*frame).owner.is_null() })
}

/// The memory of a frame's variables.
pub fn locals(frame: Frame) -> Range<usize> {
    frame as usize + size_of::<FrameHeader>()..frame as usize + size_of_frame(frame)
}

/// Marks the frame that a word points to the start of, as only its call's own word does. Gives it if it is in use and
/// was not marked.
#[inline(always)]
pub fn reach(word: usize) -> Option<Frame> {
    let frame = space().frames.contains(&word).then(|| containing(word))??;
    let is_new = core::ptr::from_ref(frame) as usize == word && !frame.owner.is_null() && !frame.reached;
    is_new.then_some(word as Frame).inspect(|&frame| set_reached(frame, true))
}

pub fn set_reached(frame: Frame, reached: bool) {
    // SAFETY: a frame that has been handed out. Instrumented code does not use this byte.
    unsafe { (&raw mut (*frame).reached).write_volatile(reached) };
}

/// Tells the calls that start from now on that the program searches its stack.
pub fn leave_pointers_on_stack() {
    // SAFETY: frames that have been handed out. A call reads this byte only as it starts.
    all().for_each(|frame| unsafe { (*frame).stack_is_scanned = true });
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::HashSet;

    #[test]
    fn calls_that_overlap_get_frames_of_their_own() {
        let mut owners = vec![core::ptr::null_mut(); 1000];
        // SAFETY: each word outlives its frame.
        unsafe {
            let frames: HashSet<_> = owners.iter_mut().map(|owner| enter(1, owner)).collect();
            assert_eq!(frames.len(), owners.len());
            frames.into_iter().for_each(|frame| release(frame));
        }
    }

    #[test]
    fn a_free_frame_is_used_again_only_after_the_rest_of_its_ring() {
        let mut owner = core::ptr::null_mut();
        let mut call = |_| {
            // SAFETY: the word outlives the frame.
            unsafe { release(enter(2, &raw mut owner)) };
            owner
        };
        let length = RING_BYTES / size_of_class(2);
        let frames: Vec<_> = (0..=length).map(&mut call).collect();
        assert_eq!((frames.iter().collect::<HashSet<_>>().len(), frames[length]), (length, frames[0]));
    }

    #[test]
    fn an_abandoned_frame_is_taken_back_unless_a_copy_of_its_word_is_kept() {
        const CLASS: usize = 8;
        let (mut owner, copy) = (core::ptr::null_mut(), Box::leak(Box::new([0u8; 11])));
        // SAFETY: the word outlives the frames, none of which is used.
        let mut abandon = || unsafe { enter(CLASS, &raw mut owner) } as usize;
        // The test itself must not hold the address as it is.
        let hidden = !abandon();
        copy[3..].copy_from_slice(&(!hidden).to_ne_bytes());
        let later: HashSet<_> = (0..20_000).map(|_| !abandon()).collect();
        assert!(!later.contains(&hidden) && later.len() < 10_000, "{}", later.len());
        std::hint::black_box(copy);
    }
}
