//! Blocks with pages of their own. A freed one is made inaccessible, which costs less than poisoning it.
//!
//! The kernel allows a process about 65,000 mappings, and a block with inaccessible gaps around it takes four. So only
//! the first slots of a class are made that way. The rest are *dense*: all accessible, and one mapping, but for the
//! blocks that were freed last.

use super::Block;
use super::class::{self, CLASSES, SMALL_CLASSES};
use super::queue::Cache;
use crate::exports::memory::copy;
use crate::lock::Lock;
use crate::platform::{HUGE_PAGE, SMALLEST_PAGE, space, sys};
use crate::shadow::{self, RUN};
use crate::{options, report};
use core::ops::Range;

/// Blocks start this far into their slots, so that the header has a page to itself.
pub const ALIGNMENT: usize = HUGE_PAGE;
/// The pages of so many freed blocks, each up to this size, are kept for the next ones: new pages are slow to get.
const SPARES: usize = 4;
const LARGEST_SPARE: usize = 32 << 20;
/// How many slots of each class are not dense, and how many freed dense blocks are inaccessible.
const GUARDED: usize = 512;
/// So much is poisoned on either side of a block's pages.
const REDZONE: usize = SMALLEST_PAGE;
/// What it costs to move a block's pages, in bytes copied.
pub const MOVE_COST: usize = 256 << 10;

struct State {
    caches: [Cache; CLASSES - SMALL_CLASSES],
    /// Their sizes.
    spares: [usize; SPARES],
    /// A ring of the pages of freed dense blocks, and how many it has seen.
    closed: [Range<usize>; GUARDED],
    closed_count: usize,
}

static STATE: Lock<State> = Lock::new(State {
    caches: [Cache::EMPTY; CLASSES - SMALL_CLASSES],
    spares: [0; SPARES],
    closed: [const { 0..0 }; GUARDED],
    closed_count: 0,
});

/// What a new block must hold.
#[derive(Clone, Copy)]
pub enum Contents {
    Anything,
    Zeros,
    /// The pages of this one, which is about to be freed.
    Of(Block),
}

pub fn hold_lock(take: bool) {
    STATE.hold(take);
}

fn pages(start: usize, size: usize) -> Range<usize> {
    start..start + size.max(1).next_multiple_of(space().page)
}

pub fn has_same_pages(block: Block, size: usize) -> bool {
    size.div_ceil(space().page) == block.size().div_ceil(space().page)
}

fn is_dense(address: usize) -> bool {
    class::of_address(address).is_some_and(|class| address >= class::first_slot(class) + GUARDED * class::stride(class))
}

/// Makes the header of a new slot accessible.
pub unsafe fn open_slot(class: usize, slot: usize) -> bool {
    // SAFETY: the caller owns the slot.
    unsafe {
        match is_dense(slot) {
            true => sys::protect(&(slot..slot + class::stride(class)), sys::READ_WRITE),
            false => sys::commit(&(slot..slot + space().page)),
        }
    }
}

/// Spare pages wait in the first slot of the last class, which is never handed out.
fn spare(number: usize, size: usize) -> Range<usize> {
    pages(class::region(CLASSES - 1).start + 2 * number * LARGEST_SPARE, size)
}

/// Pages that were moved in or out would split the dense mapping.
unsafe fn copy_into(new: &Range<usize>, contents: Contents) -> bool {
    if let Contents::Of(old) = contents {
        // SAFETY: the caller owns both.
        unsafe { copy(new.start as *mut u8, old.start() as *const u8, old.size().min(new.len())) };
    }
    true
}

impl State {
    /// Takes the pages of a dense block that has just been freed.
    unsafe fn close(&mut self, pages: Range<usize>) {
        let oldest = core::mem::replace(&mut self.closed[self.closed_count % GUARDED], pages.clone());
        self.closed_count += 1;
        // SAFETY: the caller gives the pages up. The others are free, or were opened for a new block already.
        unsafe {
            sys::protect(&oldest, sys::READ_WRITE);
            sys::advise(&pages, libc::MADV_DONTNEED);
            sys::protect(&pages, libc::PROT_NONE);
        }
    }

    unsafe fn fill(&mut self, new: &Range<usize>, contents: Contents) -> bool {
        if is_dense(new.start) {
            // SAFETY: the caller owns `new`. An overflow may have left something there.
            unsafe {
                sys::advise(new, libc::MADV_DONTNEED);
                return sys::protect(new, sys::READ_WRITE) && copy_into(new, contents);
            }
        }
        let suits = |&number: &usize| (1..=2 * new.len()).contains(&self.spares[number]);
        let best = (0..SPARES).filter(suits).min_by_key(|&number| self.spares[number].abs_diff(new.len()));
        // SAFETY: the caller owns `new` and is giving the old block up, and the spare pages are ours.
        unsafe {
            match (contents, best) {
                (Contents::Of(old), _) if is_dense(old.0) => sys::commit(new) && copy_into(new, contents),
                (Contents::Of(old), _) => sys::move_pages(&pages(old.start(), old.size()), new),
                (Contents::Zeros, _) => sys::commit(new),
                (Contents::Anything, Some(number)) if sys::move_pages(&spare(number, self.spares[number]), new) => {
                    self.spares[number] = 0;
                    true
                }
                (Contents::Anything, _) => sys::commit(new),
            }
        }
    }
}

/// A slot whose block is valid.
pub fn allocate(size: usize, alignment: usize, contents: Contents) -> Option<Block> {
    // No allocator has room for a block as large as the address space.
    let span = size.checked_add(alignment)?.checked_add(2 * space().page).filter(|&span| span < space().limit)?;
    let least = class::of_large(span).unwrap_or(CLASSES);
    let mut is_full = false;
    let slot = STATE.with(|state| {
        let found = (least..CLASSES).find_map(|class| Some((class, state.caches[class - SMALL_CLASSES].take(class)?)));
        is_full = found.is_none();
        let (class, slot) = found?;
        // SAFETY: the slot is ours.
        if unsafe { state.fill(&pages(slot + alignment, size), contents) } {
            return Some(slot);
        }
        state.caches[class - SMALL_CLASSES].give(class, slot);
        None
    });
    if is_full {
        static SAID: report::Once = report::Once::new();
        SAID.note(format_args!(
            "an allocation of {size} bytes has failed, since the runtime's heap has no addresses left"
        ));
    }
    let slot = slot?;
    let new = pages(slot + alignment, size);
    let end = new.start + size.next_multiple_of(8);
    // SAFETY: the slot is ours.
    unsafe {
        shadow::forget(new.start, new.len() + REDZONE);
        shadow::poison(new.start - REDZONE, REDZONE);
        shadow::poison(end, new.end + REDZONE - end);
        shadow::mark_end(new.start, size);
    }
    Some(Block(slot))
}

/// `has_pages` is false if they have gone to another block.
pub fn release(class: usize, block: Block, has_pages: bool) {
    let old = pages(block.start(), block.size());
    // SAFETY: the block has just been freed. Its start is poisoned too, for the system calls that would not fault.
    unsafe {
        shadow::forget(old.start, old.len() + REDZONE);
        shadow::poison(old.start, block.size().clamp(RUN, REDZONE));
    }
    STATE.with(|state| {
        let number = (0..SPARES).min_by_key(|&number| state.spares[number]).unwrap_or(0);
        let keeps = (state.spares[number] + 1..=LARGEST_SPARE).contains(&old.len())
            && has_pages
            && !options::any(options::PROTECTS_HEAP);
        // SAFETY: the block has just been freed, and the spare pages are ours.
        unsafe {
            if is_dense(old.start) {
                state.close(old);
            } else if keeps && sys::move_pages(&old, &spare(number, old.len())) {
                state.spares[number] = old.len();
            } else {
                sys::decommit(&old);
            }
        }
        state.caches[class - SMALL_CLASSES].give(class, block.0);
    });
}
