//! Size classes. Each has a region of its own, so that an address alone gives its block.

use crate::options;
use crate::platform::{part_of, space};

/// The header before each block, which is also the least redzone.
pub const HEADER: usize = 16;
pub const SMALL_CLASSES: usize = 64;
/// The small classes, and then those whose blocks have pages of their own.
pub const CLASSES: usize = SMALL_CLASSES + 16;
const SMALLEST_LARGE: usize = 4 << 20;
/// The largest size that [`of_common`] takes.
pub const COMMON: usize = 8192;

#[inline(always)]
pub fn small_region() -> usize {
    part_of(&space().small_heap, SMALL_CLASSES)
}

#[inline(always)]
fn large_region() -> usize {
    part_of(&space().large_heap, CLASSES - SMALL_CLASSES)
}

/// The distance between the slots of a class: steps of 16 up to 256, then four steps to each doubling.
pub const fn stride(class: usize) -> usize {
    match class {
        ..=16 => 16 * if class < 2 { 2 } else { class },
        17..SMALL_CLASSES => (4 + class % 4) << (class / 4 + 2),
        _ => SMALLEST_LARGE << (class - SMALL_CLASSES),
    }
}

/// The class for a block of this size with its header and a redzone that grows with it. It may be past the small ones.
pub const fn of_small(size: usize) -> usize {
    let size = size.next_multiple_of(16);
    let redzone = if size < 8192 { size / 64 * 16 } else { 2048 };
    match HEADER + size + redzone {
        ..=32 => 2,
        needed @ ..=256 => needed / 16,
        needed => {
            let shift = (needed - 1).ilog2() as usize - 2;
            4 * shift + ((needed - 1) >> shift) - 11
        }
    }
}

#[inline(always)]
pub fn of_common(size: usize) -> usize {
    static TABLE: [u8; COMMON / 16 + 1] = {
        let (mut table, mut index) = ([0; COMMON / 16 + 1], 0);
        while index < table.len() {
            table[index] = of_small(index * 16) as u8;
            index += 1;
        }
        table
    };
    TABLE[size.div_ceil(16)] as usize % SMALL_CLASSES
}

pub fn of_large(span: usize) -> Option<usize> {
    (SMALL_CLASSES..CLASSES).find(|&class| span <= stride(class))
}

#[inline(always)]
pub fn region(class: usize) -> core::ops::Range<usize> {
    let (start, size) = match class.checked_sub(SMALL_CLASSES) {
        None => (space().small_heap.start + class * small_region(), small_region()),
        Some(index) => (space().large_heap.start + index * large_region(), large_region()),
    };
    start..start + size
}

/// Each class starts at another place in the cache, and far enough in to have poison before it.
#[inline(always)]
pub fn first_slot(class: usize) -> usize {
    static TABLE: [usize; CLASSES] = {
        let (mut table, mut class) = ([0; CLASSES], 0);
        while class < CLASSES {
            table[class] = ((288 << 10) + class * 2624).next_multiple_of(stride(class));
            class += 1;
        }
        table
    };
    region(class).start + TABLE[class]
}

#[inline(always)]
pub fn of_address(address: usize) -> Option<usize> {
    if space().small_heap.contains(&address) {
        Some((address - space().small_heap.start) / small_region())
    } else {
        space()
            .large_heap
            .contains(&address)
            .then(|| SMALL_CLASSES + (address - space().large_heap.start) / large_region())
    }
}

/// The start of the slot that holds an address of the class's region.
#[inline(always)]
pub fn slot_of(class: usize, address: usize) -> usize {
    /// Each stride and its reciprocal, which is exact for every offset in a region.
    static DIVISORS: [(u64, u64); SMALL_CLASSES] = {
        let (mut table, mut class) = ([(0, 0); SMALL_CLASSES], 0);
        while class < SMALL_CLASSES {
            table[class] = (stride(class) as u64, u64::MAX / stride(class) as u64 + 1);
            class += 1;
        }
        table
    };
    let Some(&(stride, reciprocal)) = DIVISORS.get(class) else { return address & !(stride(class) - 1) };
    let offset = address % small_region();
    address - offset + ((offset as u128 * reciprocal as u128) >> 64) as usize * stride as usize
}

/// How many blocks of a class must be freed after one before it is used again.
pub fn quarantine(class: usize) -> usize {
    match options::quarantine() {
        // A large block waits without its pages.
        _ if class >= SMALL_CLASSES => (large_region() / stride(class) / 4).min(64),
        Some(bytes) => bytes.div_ceil(stride(class)),
        None => ((1 << 20) / stride(class)).clamp(4, 10_240),
    }
}

const _: () = {
    let mut size = 0;
    while of_small(size) < SMALL_CLASSES {
        assert!(stride(of_small(size)) >= size + HEADER);
        size += 1 + size / 64;
    }
};
