//! Lets a program copy its stack and later put the copy back, even after the calls in it have returned, as `call/cc`
//! does.
//!
//! The locals in frames belong to that copy. So each word that owns a frame is replaced, in the copy, by the address of
//! a *snapshot*: another frame with the same contents. Like any abandoned frame, that lasts while memory holds its
//! address.

use super::{Frame, containing, enter, locals, size_of_frame};
use crate::exports::memory::copy;
use crate::platform::space;
use crate::{shadow, thread};
use core::mem::offset_of;
use coretrace_abi::layout::{FrameHeader, GRANULE, frame_class};

const WORD: usize = size_of::<usize>();

/// The frame in use that a word is the address of.
fn frame_at(word: usize) -> Option<Frame> {
    let frame = space().frames.contains(&word).then(|| containing(word))??;
    (core::ptr::from_ref(frame) as usize == word && !frame.owner.is_null()).then_some(word as Frame)
}

/// The frame that this one is a snapshot of. A snapshot's owner is the `owner` field of that frame.
pub fn original(frame: Frame) -> Option<Frame> {
    // SAFETY: a frame that has been handed out.
    let address = (unsafe { (*frame).owner } as usize).wrapping_sub(offset_of!(FrameHeader, owner));
    let header = space().frames.contains(&address).then(|| containing(address))??;
    (core::ptr::from_ref(header) as usize == address).then_some(address as Frame)
}

/// The frames are of one size.
unsafe fn transfer(to: Frame, from: Frame, owner: *mut Frame) {
    let (target, source) = (locals(to), locals(from));
    // SAFETY: the caller owns both.
    unsafe {
        copy(target.start as *mut u8, source.start as *const u8, source.len());
        copy(shadow::of(target.start), shadow::of(source.start), source.len() / GRANULE as usize);
        ((*to).variables, (*to).dynamic_size) = ((*from).variables, (*from).dynamic_size);
        (&raw mut (*to).owner).write_volatile(owner);
    }
}

/// Takes a copy that the program has just made.
#[inline]
pub unsafe fn follow(to: usize, from: usize, length: usize) {
    let Some(stack) = thread::current().map(|thread| &thread.stack) else { return };
    let (saves, restores) = (stack.contains(&from), stack.contains(&to));
    if saves == restores {
        return;
    }
    let on_stack = if saves { from } else { to };
    let places = (on_stack.next_multiple_of(WORD)..(on_stack + length).saturating_sub(WORD - 1)).step_by(WORD);
    // SAFETY: words of the two ranges, and the frames of this thread's calls.
    unsafe {
        for (place, frame) in places.filter_map(|place| Some((place as *mut Frame, frame_at(*(place as *const _))?))) {
            if saves && (*frame).owner == place {
                let mut snapshot = core::ptr::null_mut();
                enter(frame_class(size_of_frame(frame) as u64), &raw mut snapshot);
                transfer(snapshot, frame, (&raw mut (*frame).owner).cast());
                ((to + (place as usize - from)) as *mut Frame).write_unaligned(snapshot);
            } else if restores && let Some(original) = original(frame) {
                transfer(original, frame, place);
                *place = original;
            }
        }
    }
}
