use super::*;
use crate::check::first_invalid;
use std::collections::HashSet;

const HERE: Caller = Caller { pc: 0x1000, frame: 0 };

fn malloc(size: usize) -> usize {
    allocate(size, Family::Malloc, HERE)
}

fn free(start: usize) {
    release(start, Family::Malloc, None, HERE);
}

fn sizes() -> impl Iterator<Item = usize> {
    (0..300).chain((8..23).flat_map(|power| [(1 << power) - 1, 1 << power, (3 << power) / 2 + 1]))
}

#[test]
fn a_block_is_valid_from_its_first_byte_to_its_last_until_it_is_freed() {
    for (size, alignment) in sizes().flat_map(|size| [16, 64, 4096].map(|alignment| (size, alignment))) {
        let start = allocate_aligned(size, alignment, Family::Malloc, HERE);
        assert_eq!(start % alignment, 0);
        assert_eq!(first_invalid(start, size + 1), Some(start + size), "{size}");
        assert_eq!(first_invalid(start - 1, 1), Some(start - 1), "{size}");
        let block = Block::containing(start + size / 2).unwrap();
        assert_eq!((block.start(), block.size()), (start, size));
        free(start);
        assert!(block.state() == State::Freed && first_invalid(start, 1).is_some(), "{size}");
    }
}

#[test]
fn every_address_of_a_slot_leads_to_it() {
    for class in 2..class::CLASSES {
        let (stride, region) = (class::stride(class), class::region(class));
        for slot in [class::first_slot(class), region.start + (region.len() / stride - 1) * stride] {
            assert_eq!([slot, slot + stride - 1].map(|address| class::slot_of(class, address)), [slot; 2], "{class}");
        }
    }
}

#[test]
fn a_freed_slot_waits_out_its_quarantine_and_is_then_used_again() {
    // No other test uses this class.
    const SIZE: usize = 10_000;
    let (quarantine, mut seen) = (class::quarantine(class::of_small(SIZE)), HashSet::new());
    let is_new = |_: &usize| {
        let start = malloc(SIZE);
        free(start);
        seen.insert(start)
    };
    let distinct = (0..10 * quarantine).take_while(is_new).count();
    assert!((quarantine..2 * quarantine).contains(&distinct), "{distinct} for {quarantine}");
}

#[test]
fn slots_that_were_freed_in_disorder_come_back_in_order() {
    // No other test uses this class.
    const SIZE: usize = 1400;
    const COUNT: usize = 10_000;
    let first: Vec<_> = (0..COUNT).map(|_| malloc(SIZE)).collect();
    (0..COUNT).for_each(|index| free(first[index * 7919 % COUNT]));
    let second: Vec<_> = (0..COUNT).map(|_| malloc(SIZE)).collect();
    assert_eq!(second.iter().collect::<HashSet<_>>().len(), COUNT);
    assert!(second.windows(2).filter(|pair| pair[0] > pair[1]).count() < 10);
}

#[test]
fn reallocation_keeps_the_contents_across_small_and_large_blocks() {
    let mut start = malloc(8);
    // SAFETY: the first word of a live block.
    unsafe { *(start as *mut usize) = 0x5eed };
    for size in [9, 5000, 1 << 20, 9 << 20, 1 << 20, 8] {
        let old = start;
        start = reallocate(old, size, HERE);
        // SAFETY: the same.
        assert_eq!(unsafe { *(start as *const usize) }, 0x5eed);
        assert!(start != old && first_invalid(start, size + 1) == Some(start + size), "{size}");
    }
}

#[test]
fn threads_never_get_the_same_block() {
    let take_one = |_| {
        free(malloc(24));
        malloc(24)
    };
    let take = move || Vec::from_iter((0..30_000).map(take_one));
    let kept: Vec<_> =
        [(); 4].map(|()| std::thread::spawn(take)).into_iter().flat_map(|it| it.join().unwrap()).collect();
    assert_eq!(kept.iter().collect::<HashSet<_>>().len(), kept.len());
}
