//! The tickets of the virtual calls that need no second look. Instrumented code reads them itself.

use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};
use coretrace_abi::layout::{VERDICT_LINE, VERDICT_PLACE, VERDICTS_SIZE};

const WORD: usize = size_of::<usize>();

core::arch::global_asm!(
    ".pushsection .bss",
    ".balign {line}",
    ".globl __ct_verdicts",
    ".type __ct_verdicts, @object",
    "__ct_verdicts: .zero {size}",
    ".size __ct_verdicts, {size}",
    ".popsection",
    line = const VERDICT_LINE,
    size = const VERDICTS_SIZE,
);

unsafe extern "C" {
    safe static __ct_verdicts: [AtomicUsize; VERDICTS_SIZE as usize / WORD];
}

static USED: AtomicBool = AtomicBool::new(false);

/// The places that a ticket may have, the best first.
fn places(ticket: usize) -> impl Iterator<Item = &'static AtomicUsize> {
    let best = (ticket & VERDICT_PLACE as usize) / WORD;
    (0..VERDICT_LINE as usize / WORD).map(move |step| &__ct_verdicts[best ^ step])
}

pub fn has(ticket: usize) -> bool {
    places(ticket).any(|place| place.load(Relaxed) == ticket)
}

/// A race or a full line loses a ticket, and its call is then judged again.
pub fn add(ticket: usize) {
    USED.store(true, Relaxed);
    if let Some(place) = places(ticket).find(|place| place.load(Relaxed) == 0).or(places(ticket).next()) {
        place.store(ticket, Relaxed);
    }
}

/// For when a library may have gone, and its vtables with it.
pub fn forget() {
    if USED.swap(false, Relaxed) {
        __ct_verdicts.iter().filter(|place| place.load(Relaxed) != 0).for_each(|place| place.store(0, Relaxed));
    }
}
