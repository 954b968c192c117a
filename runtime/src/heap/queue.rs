//! For each size class, one queue of free slots that is its quarantine too: a slot leaves only when enough others wait
//! behind it. Threads add and take whole batches. The lists are kept apart from the heap, which a bug may overwrite.

use super::class::{self, CLASSES, SMALL_CLASSES};
use crate::lock::Lock;
use crate::platform::{HUGE_PAGE, SMALLEST_PAGE, prefetch, space, sys};
use crate::{metadata, shadow};
use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicUsize};
use core::time::Duration;

const BATCH: usize = 62;
/// Unused slots are poisoned this far before the first and after the last.
const MARGIN: usize = 4 * SMALLEST_PAGE;
/// How many slots ahead the next ones are fetched into the cache.
const AHEAD: usize = 3;

#[repr(C)]
struct Batch {
    next: *mut Batch,
    slots: [usize; BATCH],
}

struct Queue {
    first: *mut Batch,
    last: *mut Batch,
    /// Of slots.
    length: usize,
    spare: *mut Batch,
    /// How many batches at the front are in the order of their addresses.
    sorted: usize,
    /// A bit for each slot of the class, all clear between sorts. Null until the first.
    bits: *mut u64,
}

#[repr(align(64))]
struct Class {
    queue: Lock<Queue>,
    /// The bytes that have been handed out. It changes under the lock.
    used: AtomicUsize,
}

static STATE: [Class; CLASSES] = [const {
    let queue =
        Queue { first: null_mut(), last: null_mut(), length: 0, spare: null_mut(), sorted: 0, bits: null_mut() };
    Class { queue: Lock::new(queue), used: AtomicUsize::new(0) }
}; CLASSES];

pub fn hold_locks(take: bool) {
    STATE.iter().for_each(|class| class.queue.hold(take));
}

/// The slots of a class that have ever been handed out.
#[inline(always)]
pub fn handed_out(class: usize) -> Range<usize> {
    let start = class::first_slot(class);
    start..start + STATE[class].used.load(Acquire)
}

fn batch_size(class: usize) -> usize {
    ((32 << 10) / class::stride(class)).clamp(1, BATCH)
}

/// A position in a batch. Valid when zero.
struct Cursor {
    at: *mut usize,
    end: *mut usize,
}

impl Cursor {
    /// Moves to the start of another batch, and returns the one that it has come to the end of.
    unsafe fn switch(&mut self, batch: *mut Batch, size: usize) -> *mut Batch {
        // SAFETY: a cursor is null or in a batch of this size.
        unsafe {
            let old = if self.end.is_null() { null_mut() } else { self.end.sub(size + 1).cast() };
            self.at = (&raw mut (*batch).slots).cast();
            self.end = self.at.add(size);
            old
        }
    }
}

const _: () = assert!(core::mem::offset_of!(Batch, slots) == size_of::<usize>());

/// One thread's share of a class. Valid when zero.
pub struct Cache {
    ready: Cursor,
    freed: Cursor,
}

impl Cache {
    pub const EMPTY: Self =
        Self { ready: Cursor { at: null_mut(), end: null_mut() }, freed: Cursor { at: null_mut(), end: null_mut() } };

    /// A free slot, and one that will be taken soon or else any number.
    #[inline(always)]
    pub fn try_take(&mut self) -> Option<(usize, usize)> {
        let at = self.ready.at;
        // SAFETY: the cursor is inside its batch, and other tables follow a batch.
        (at != self.ready.end).then(|| unsafe {
            self.ready.at = at.add(1);
            (*at, *at.add(AHEAD))
        })
    }

    pub fn take(&mut self, class: usize) -> Option<usize> {
        if self.ready.at == self.ready.end {
            self.refill(class)?;
        }
        self.try_take().map(|(slot, _)| slot)
    }

    fn refill(&mut self, class: usize) -> Option<()> {
        let (size, quarantine) = (batch_size(class), class::quarantine(class));
        // SAFETY: the queue's batches are its own, under its lock.
        STATE[class].queue.with(|queue| unsafe {
            let batch = if queue.length >= quarantine + size {
                if queue.sorted == 0 {
                    queue.sort(class, (queue.length - quarantine) / size);
                }
                queue.sorted = queue.sorted.saturating_sub(1);
                queue.length -= size;
                let batch = queue.first;
                queue.first = (*batch).next;
                batch
            } else {
                let first = grow(class, size)?;
                let batch = queue.empty_batch();
                (&mut (*batch).slots)[..size]
                    .iter_mut()
                    .zip((first..).step_by(class::stride(class)))
                    .for_each(|(to, slot)| *to = slot);
                batch
            };
            (0..size).step_by(8).for_each(|slot| prefetch(queue.first as usize + 8 * slot));
            if let Some(emptied) = self.ready.switch(batch, size).as_mut() {
                emptied.next = core::mem::replace(&mut queue.spare, emptied);
            }
            Some(())
        })
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.freed.at != self.freed.end
    }

    #[inline(always)]
    pub fn give(&mut self, class: usize, slot: usize) {
        if !self.has_room() {
            self.flush(class);
        }
        // SAFETY: the cursor is inside its batch.
        unsafe {
            *self.freed.at = slot;
            self.freed.at = self.freed.at.add(1);
        }
    }

    #[cold]
    fn flush(&mut self, class: usize) {
        let size = batch_size(class);
        // SAFETY: the queue's batches are its own, under its lock.
        STATE[class].queue.with(|queue| unsafe {
            let full = self.freed.switch(queue.empty_batch(), size);
            if !full.is_null() {
                *(if queue.length == 0 { &mut queue.first } else { &mut (*queue.last).next }) = full;
                queue.last = full;
                queue.length += size;
            }
        });
    }
}

impl Queue {
    /// Sorts the first batches, if they are many. A structure that is built after another was freed would otherwise be
    /// scattered further each time, and every step through it would miss the cache.
    fn sort(&mut self, class: usize, batches: usize) {
        const FEWEST_BATCHES: usize = 16;
        const BITS: usize = u64::BITS as usize;
        let (size, stride, slots) = (batch_size(class), class::stride(class), handed_out(class));
        if batches < FEWEST_BATCHES || class >= SMALL_CLASSES {
            return;
        }
        let words = (slots.len() / stride).div_ceil(BITS);
        if batches * size < words {
            return;
        }
        if self.bits.is_null() {
            self.bits = metadata::allocate(class::small_region() / stride / BITS + 1);
        }
        // SAFETY: the queue's own batches, which are full, and its own bits.
        unsafe {
            let bits = core::slice::from_raw_parts_mut(self.bits, words);
            let all = || core::iter::successors(Some(self.first), |&batch| Some((*batch).next)).take(batches);
            let places = || all().flat_map(|batch| &mut (&mut (*batch).slots)[..size]);
            for index in places().map(|slot| (*slot - slots.start) / stride) {
                bits[index / BITS] |= 1 << (index % BITS);
            }
            let mut word = 0;
            for place in places() {
                while bits[word] == 0 {
                    word += 1;
                }
                *place = slots.start + (word * BITS + bits[word].trailing_zeros() as usize) * stride;
                bits[word] &= bits[word] - 1;
            }
        }
        self.sorted = batches;
    }

    fn empty_batch(&mut self) -> *mut Batch {
        // SAFETY: the spare batches are the queue's own.
        match unsafe { self.spare.as_ref() } {
            Some(batch) => core::mem::replace(&mut self.spare, batch.next),
            None => metadata::allocate(1),
        }
    }
}

/// Backs unused slots with a huge page, until one turns out to cost more than small ones. That happens in a virtual
/// machine whose host has taken its free memory back.
fn try_huge_page(start: usize) {
    const COST_OF_SMALL_PAGES: Duration = Duration::from_millis(1);
    static TOO_COSTLY: AtomicBool = AtomicBool::new(false);
    // Larger pages make huge ones that would waste too much.
    if TOO_COSTLY.load(Relaxed) || space().page != SMALLEST_PAGE {
        return;
    }
    let began = sys::thread_time();
    // SAFETY: the heap's own memory, whose contents stay as they are.
    unsafe {
        sys::advise(&(start..start + HUGE_PAGE), libc::MADV_HUGEPAGE);
        sys::advise(&(start..start + SMALLEST_PAGE), libc::MADV_POPULATE_WRITE);
    }
    TOO_COSTLY.fetch_or(sys::thread_time() - began > COST_OF_SMALL_PAGES, Relaxed);
}

/// The first of `count` slots that were never used. The class's lock is held.
fn grow(class: usize, count: usize) -> Option<usize> {
    let (used, bytes, region) = (handed_out(class), count * class::stride(class), class::region(class));
    if used.end + bytes + MARGIN > region.end {
        return None;
    }
    let boundary = used.end.next_multiple_of(HUGE_PAGE);
    // Larger blocks often leave pages untouched.
    if boundary < used.end + bytes && class::stride(class) <= 4 * SMALLEST_PAGE {
        try_huge_page(boundary);
    }
    // SAFETY: nothing uses these slots yet.
    unsafe {
        if class >= SMALL_CLASSES {
            super::large::open_slot(class, used.end).then_some(())?;
        } else if used.is_empty() {
            shadow::poison(used.end - MARGIN, bytes + 2 * MARGIN);
        } else {
            shadow::poison(used.end + MARGIN, bytes);
        }
    }
    STATE[class].used.store(used.len() + bytes, Release);
    Some(used.end)
}
