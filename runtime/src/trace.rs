//! Tracing of calls and of allocations.

use crate::heap::{Block, Site};
use crate::platform::sys;
use crate::{options, report};
use core::ffi::c_char;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::event::Event;
use coretrace_abi::layout::feature;

pub fn allocations() -> bool {
    options::any(feature::ALLOC_TRACE) && !options::any(options::NO_ALLOC_TRACE)
}

/// Whether the log or the program wants to hear of every block.
pub fn watches_heap() -> bool {
    allocations() || HOOK_COUNT.load(Relaxed) != 0
}

/// Pairs of the program's functions, for an allocation and for a release.
static HOOKS: [[AtomicUsize; 2]; 5] = [const { [const { AtomicUsize::new(0) }; 2] }; 5];
static HOOK_COUNT: AtomicUsize = AtomicUsize::new(0);

/// Returns how many pairs there now are, or 0 if there is no room. Other threads must not have started.
pub extern "C" fn add_hooks(on_allocation: usize, on_release: usize) -> usize {
    let count = HOOK_COUNT.load(Relaxed);
    let Some(pair) = HOOKS.get(count).filter(|_| on_allocation != 0 && on_release != 0) else { return 0 };
    pair.iter().zip([on_allocation, on_release]).for_each(|(hook, function)| hook.store(function, Relaxed));
    HOOK_COUNT.store(count + 1, Relaxed);
    options::set(options::COLD_SITES);
    crate::heap::forget_hot_sites();
    count + 1
}

fn call_hooks(which: usize, block: Block) {
    for pair in &HOOKS[..HOOK_COUNT.load(Relaxed)] {
        // SAFETY: the program's function, which takes at most these words.
        let hook = unsafe { core::mem::transmute::<usize, extern "C" fn(usize, usize)>(pair[which].load(Relaxed)) };
        hook(block.start(), block.size());
    }
}

pub fn allocated(block: Block, site: Site) {
    call_hooks(0, block);
    if allocations() {
        let (address, size, family) = (block.start() as u64, block.size() as u64, block.family());
        report::event(&site.stack(), |site| Event::Allocate { address, size, family, site });
    }
}

pub fn released(block: Block, site: Site) {
    call_hooks(1, block);
    if allocations() {
        let (address, size, family) = (block.start() as u64, block.size() as u64, block.family());
        report::event(&site.stack(), |site| Event::Release { address, size, family, site });
    }
}

pub extern "C" fn enter(function: *const c_char) {
    if !options::any(options::NO_TRACE) {
        report::event(&[], |_| Event::Enter { thread: sys::thread_id(), function: report::string(function) });
    }
}

pub extern "C" fn exit(function: *const c_char) {
    if !options::any(options::NO_TRACE) {
        report::event(&[], |_| Event::Exit { thread: sys::thread_id(), function: report::string(function) });
    }
}
