//! Where the runtime's own memory lies.

use super::MACHINE;
use core::ops::Range;
use coretrace_abi::layout::{self, GRANULE};

pub const SHADOW_OFFSET: usize = MACHINE.shadow_offset() as usize;
pub const SMALLEST_PAGE: usize = layout::SMALLEST_PAGE as usize;
/// With pages of that size.
pub const HUGE_PAGE: usize = 2 << 20;

/// A process's address space. The runtime's four areas follow each other, and the size of each is a power of two.
pub struct Space {
    pub page: usize,
    /// No address reaches it.
    pub limit: usize,
    pub shadow: Range<usize>,
    pub large_heap: Range<usize>,
    pub small_heap: Range<usize>,
    pub frames: Range<usize>,
    pub metadata: Range<usize>,
}

impl Space {
    /// For addresses of so many bits, with the areas from `start` on. Each is as large as it need be, or as fits.
    pub const fn new(bits: u32, page: usize, start: usize) -> Self {
        const fn area(start: usize, bits: u32, most: u32) -> Range<usize> {
            start..start + (1 << if bits < most { bits } else { most })
        }
        let large_heap = area(start, bits - 2, 43);
        let small_heap = area(large_heap.end, bits - 3, 40);
        let frames = area(small_heap.end, bits - 6, 40);
        let metadata = area(frames.end, bits - 7, 38);
        let shadow = SHADOW_OFFSET..SHADOW_OFFSET + (1 << bits) / GRANULE as usize;
        Self { page, limit: 1 << bits, shadow, large_heap, small_heap, frames, metadata }
    }

    /// All four.
    pub fn areas(&self) -> Range<usize> {
        self.large_heap.start..self.metadata.end
    }

    pub fn is_heap(&self, address: usize) -> bool {
        (self.large_heap.start..self.small_heap.end).contains(&address)
    }
}

/// The size of each of `parts` equal parts of an area. Dividing by it is a shift.
#[inline(always)]
pub fn part_of(area: &Range<usize>, parts: usize) -> usize {
    1 << ((area.end - area.start).trailing_zeros() - parts.ilog2())
}

#[inline(always)]
pub const fn untagged(address: usize) -> usize {
    address & MACHINE.address_mask() as usize
}
