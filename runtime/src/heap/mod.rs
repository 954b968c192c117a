//! The allocator. Its fast paths take no lock and make no call.

mod block;
mod class;
mod large;
mod queue;
mod site;
#[cfg(test)]
mod tests;

pub use block::{Block, Mark, State};
pub use class::{HEADER, SMALL_CLASSES};
pub use queue::Cache;
pub use site::{Site, note_libraries};

use crate::exports::foreign;
use crate::exports::memory::{copy, fill};
use crate::platform::{Caller, SMALLEST_PAGE, prefetch, space, sys, untagged};
use crate::{options, report, shadow, thread, trace, unset};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::event::{Family, Kind};
use large::Contents;

/// What new blocks start with, unless their site is hot.
const UNSET: u8 = 0xbe;

static GENERATION: AtomicUsize = AtomicUsize::new(0);

pub fn hold_locks(take: bool) {
    large::hold_lock(take);
    queue::hold_locks(take);
}

/// Tells the blocks of a new process from those of its parent.
pub fn next_generation() {
    GENERATION.fetch_add(1, Relaxed);
}

pub fn is_inherited(block: Block) -> bool {
    !block.is_of_generation(GENERATION.load(Relaxed))
}

/// Every slot that has been handed out.
pub fn blocks() -> impl Iterator<Item = Block> {
    (0..class::CLASSES).flat_map(|class| queue::handed_out(class).step_by(class::stride(class)).map(Block))
}

/// The slots before, at and after an address of the heap.
pub fn around(address: usize) -> impl Iterator<Item = Block> {
    let stride = class::of_address(address).map(class::stride);
    stride
        .into_iter()
        .flat_map(move |stride| [address - stride, address, address + stride])
        .filter_map(Block::containing)
}

/// A block aligned to 16, or 0.
#[inline(always)]
pub fn allocate(size: usize, family: Family, caller: Caller) -> usize {
    if size <= class::COMMON
        && let Some(thread) = thread::current()
        && let Some(site) = Site::if_hot(thread, caller)
        && let Some((slot, soon)) = thread.caches[class::of_common(size)].try_take()
    {
        // The quarantine has left the slot cold.
        prefetch(soon);
        prefetch(shadow::of(soon) as usize);
        Block(slot).begin(size, HEADER, family, site, GENERATION.load(Relaxed));
        // SAFETY: the slot is ours.
        unsafe {
            shadow::mark_valid(slot + HEADER, size);
            if unset::is_on() {
                unset::fill(slot + HEADER, size);
            }
        }
        return slot + HEADER;
    }
    allocate_aligned(size, HEADER, family, caller)
}

/// A block aligned to a power of two, or 0.
#[inline(never)]
pub fn allocate_aligned(size: usize, alignment: usize, family: Family, caller: Caller) -> usize {
    if options::any(options::FOREIGN_HEAP) {
        return foreign::allocate(size, alignment);
    }
    let start = or_no_memory(place(size, alignment.max(HEADER), family, site_of(caller), Contents::Anything));
    if start != 0 {
        // SAFETY: the block is new. A zero that happened to be there would hide a string with no end.
        unsafe {
            fill(start as *mut u8, UNSET, size.min(SMALLEST_PAGE));
            if unset::is_on() {
                unset::fill(start, size);
            }
        }
    }
    start
}

fn or_no_memory(start: Option<usize>) -> usize {
    start.unwrap_or_else(|| {
        sys::set_errno(libc::ENOMEM);
        0
    })
}

pub fn site_of(caller: Caller) -> Site {
    thread::with(|thread| Site::of(thread, caller))
}

fn small_class(size: usize, alignment: usize) -> Option<usize> {
    Some(class::of_small(size.saturating_add(alignment - HEADER).min(1 << 32))).filter(|&class| class < SMALL_CLASSES)
}

/// Makes a block. Only a large one heeds `contents`.
fn place(size: usize, mut alignment: usize, family: Family, site: Site, contents: Contents) -> Option<usize> {
    // A block of no bytes still owns two granules.
    let take = |least| thread::with(|thread| (least..SMALL_CLASSES).find_map(|class| thread.caches[class].take(class)));
    let block = if let Some(slot) = small_class(size.max(HEADER), alignment).and_then(take) {
        // SAFETY: the slot is ours.
        unsafe { shadow::mark_valid((slot + HEADER).next_multiple_of(alignment), size) };
        Block(slot)
    } else {
        alignment = alignment.max(large::ALIGNMENT);
        large::allocate(size, alignment, contents)?
    };
    block.begin(size, alignment, family, site, GENERATION.load(Relaxed));
    if crate::leaks::allowed() {
        block.set_mark(Mark::Kept);
    }
    trace::allocated(block, site);
    Some(block.start())
}

/// Sends this thread's allocations down the slow path for a while.
pub fn forget_hot_sites() {
    thread::with(|thread| thread.site_counts.fill(0));
}

#[inline(always)]
pub fn allocate_zeroed(size: usize, caller: Caller) -> usize {
    if size > class::COMMON && small_class(size, HEADER).is_none() && !options::any(options::FOREIGN_HEAP) {
        return or_no_memory(place(size, HEADER, Family::Malloc, site_of(caller), Contents::Zeros));
    }
    let start = allocate(size, Family::Malloc, caller);
    if start != 0 {
        // SAFETY: the block is new.
        unsafe { fill(start as *mut u8, 0, size) };
    }
    start
}

/// Frees a block. `size` is what a sized `delete` says that it has.
#[inline(always)]
pub fn release(start: usize, family: Family, size: Option<usize>, caller: Caller) {
    if space().small_heap.contains(&start) {
        let class = (start - space().small_heap.start) / class::small_region();
        let block = Block(start - HEADER);
        if class::slot_of(class, start) == block.0
            && block.is_plain(family)
            && size.is_none_or(|size| size == block.size())
            && let Some(thread) = thread::current()
            && thread.caches[class].has_room()
            && let Some(site) = Site::if_hot(thread, caller)
        {
            let size = block.size();
            block.end(site);
            // SAFETY: the slot is ours until this thread passes its batch on.
            unsafe {
                thread.caches[class].give(class, block.0);
                return shadow::poison(start, size);
            }
        }
    }
    if start != 0 {
        release_checked(start, family, size, caller);
    }
}

#[inline(never)]
fn release_checked(start: usize, family: Family, size: Option<usize>, caller: Caller) {
    if is_foreign(start) {
        foreign::release(start);
    } else if let Some(block) = releasable(untagged(start), family, size) {
        retire(block, site_of(caller), true);
    }
}

pub fn is_foreign(start: usize) -> bool {
    class::of_address(untagged(start)).is_none() && options::any(options::FOREIGN_HEAP)
}

/// The live block that starts here. If there is none, or it may not be released in this way, that is reported.
#[inline(always)]
fn releasable(start: usize, family: Family, size: Option<usize>) -> Option<Block> {
    let block = Block::containing(start).filter(|block| block.start() == start);
    match block.map(|block| (block, block.state())) {
        Some((block, State::Live)) => {
            let wrong_size = size.filter(|&size| size != block.size() && block.family() == family);
            let wrong_size = wrong_size.filter(|_| !options::any(options::NO_SIZE_CHECK));
            let wrong_family = block.family() != family && !options::any(options::NO_FAMILY_CHECK);
            if (wrong_family || wrong_size.is_some()) && !options::any(options::MIXED_FAMILIES) {
                report::bad_release(Kind::AllocDeallocMismatch, start, family, wrong_size);
            }
            return Some(block);
        }
        Some((_, State::Freed)) => report::bad_release(Kind::DoubleFree, start, family, None),
        _ => report::bad_release(Kind::InvalidFree, start, family, None),
    }
    None
}

fn retire(block: Block, site: Site, has_pages: bool) {
    trace::released(block, site);
    block.end(site);
    match class::of_address(block.0) {
        Some(class @ ..SMALL_CLASSES) => {
            // SAFETY: the block has just been freed.
            unsafe { shadow::poison(block.start(), block.size()) };
            thread::with(|thread| thread.caches[class].give(class, block.0));
        }
        Some(class) => large::release(class, block, has_pages),
        None => {}
    }
}

/// Whether a block should stay where it is at a new size: it fits, and moving has lately cost this thread too much.
fn stays(block: Block, size: usize) -> bool {
    /// The bytes that may be copied without need: at once, and then for each call.
    const BURST: usize = 16 << 20;
    const EACH: usize = 256;
    let (fits, cost) = match class::of_address(block.0) {
        Some(class @ ..SMALL_CLASSES) => {
            (block.start() == block.0 + HEADER && small_class(size, HEADER) == Some(class), block.size())
        }
        _ => (large::has_same_pages(block, size), large::MOVE_COST),
    };
    fits && size > EACH
        && thread::with(|thread| {
            thread.copied = thread.copied.saturating_sub(EACH);
            let affords = thread.copied + cost <= BURST;
            thread.copied += if affords { cost } else { 0 };
            !affords
        })
}

/// Moves the block, so that a pointer kept from before is caught, as often as keeps the time linear.
pub fn reallocate(start: usize, size: usize, caller: Caller) -> usize {
    if start == 0 {
        return allocate(size, Family::Malloc, caller);
    }
    if is_foreign(start) {
        return foreign::reallocate(start, size);
    }
    let start = untagged(start);
    let Some(old) = releasable(start, Family::Malloc, None) else { return 0 };
    if !trace::watches_heap() && stays(old, size) {
        // SAFETY: the slot has room for either size.
        unsafe { shadow::resize(start, old.size(), size) };
        old.set_size(size);
        return start;
    }
    if !space().small_heap.contains(&start) && small_class(size, HEADER).is_none() {
        let site = site_of(caller);
        if let Some(moved) = place(size, HEADER, Family::Malloc, site, Contents::Of(old)) {
            retire(old, site, false);
            return moved;
        }
    }
    let new = if size == 0 { 0 } else { allocate(size, Family::Malloc, caller) };
    if new != 0 || size == 0 {
        // SAFETY: both blocks are live and this long.
        unsafe { copy(new as *mut u8, start as *const u8, size.min(old.size())) };
        if unset::is_on() {
            unset::inherits(new, size.min(old.size()));
        }
        release(start, old.family(), None, caller);
    }
    new
}
