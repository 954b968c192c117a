//! The anonymous mappings that instrumented code has made lately, so that a report can name them.

use crate::heap::Site;
use crate::lock::Lock;
use crate::platform::space;
use crate::shadow;

#[derive(Clone, Copy)]
pub struct Mapping {
    pub start: usize,
    pub size: usize,
    pub mapped: Site,
    pub unmapped: Option<Site>,
}

impl Mapping {
    fn overlaps(&self, start: usize, size: usize) -> bool {
        start < self.start + self.size && self.start < start + size
    }
}

const REMEMBERED: usize = 256;
/// A ring, and how many mappings it has seen.
static RECENT: Lock<([Option<Mapping>; REMEMBERED], usize)> = Lock::new(([None; REMEMBERED], 0));

pub fn hold_lock(take: bool) {
    RECENT.hold(take);
}

/// Drops all that is known of pages that were just mapped, or are about to be unmapped by the call at `unmapped`.
pub fn forget(start: usize, size: usize, unmapped: Option<Site>) {
    let size = size.next_multiple_of(space().page);
    if !shadow::enabled() || !start.is_multiple_of(space().page) || !shadow::covers(start, size) {
        return;
    }
    // SAFETY: the program has just given up what was there.
    unsafe { shadow::forget(start, size) };
    RECENT.with(|(recent, seen)| {
        for entry in recent.iter_mut().take(*seen).filter(|entry| entry.is_some_and(|old| old.overlaps(start, size))) {
            *entry = entry
                .filter(|old| unmapped.is_some() && start <= old.start && old.start + old.size <= start + size)
                .map(|old| Mapping { unmapped, ..old });
        }
    });
}

/// The rest of the last page is the program's too.
pub fn add(start: usize, size: usize, mapped: Site) {
    let size = size.next_multiple_of(space().page);
    RECENT.with(|(recent, seen)| {
        recent[*seen % REMEMBERED] = Some(Mapping { start, size, mapped, unmapped: None });
        *seen += 1;
    });
}

pub fn containing(address: usize) -> Option<Mapping> {
    RECENT.with(|(recent, _)| recent.iter().flatten().find(|mapping| mapping.overlaps(address, 1)).copied())
}
