//! The functions of `coretrace.h`, which also answer to the names that libraries use for AddressSanitizer's.

use crate::heap::{self, Block, Mark, State};
use crate::platform::{local, untagged};
use crate::{check, leaks, options, shadow, start};

/// Poisons a range with a mark, or unpoisons it.
pub fn set(start: usize, size: usize, mark: Option<u8>) {
    start::start();
    let start = untagged(start);
    if size == 0 || !shadow::covers(start, size) {
        return;
    }
    // A pool may say that memory is valid after it has been freed, or go over the end of its block.
    let room = match Block::containing(start) {
        Some(block) if block.state() != State::Live || start < block.start() => 0,
        Some(block) => (block.start() + block.size()).saturating_sub(start),
        None => size,
    };
    if mark.is_some() {
        options::set(options::HOLES);
    }
    // SAFETY: the program owns the range.
    unsafe { shadow::set_by_program(start, size.min(room), mark) };
}

extern "C" fn poison(start: usize, size: usize) {
    if !options::any(options::NO_USER_POISON) {
        set(start, size, Some(shadow::POISONED_BY_PROGRAM));
    }
}

extern "C" fn unpoison(start: usize, size: usize) {
    set(start, size, None);
}

extern "C" fn first_invalid(start: usize, size: usize) -> usize {
    check::first_invalid(start, size).unwrap_or(0)
}

extern "C" fn is_invalid(address: usize) -> i32 {
    check::first_invalid(address, 1).is_some().into()
}

extern "C" fn keep(address: usize) {
    if let Some(block) = Block::containing(address).filter(|block| block.state() == State::Live) {
        block.set_mark(Mark::Kept);
    }
}

extern "C" fn allow_leaks<const STEP: i32>() {
    // SAFETY: this thread's variables.
    unsafe { (*local()).leaks_allowed = (*local()).leaks_allowed.saturating_add_signed(STEP) };
    heap::forget_hot_sites();
}

extern "C" fn check_leaks() -> i32 {
    leaks::check_now().into()
}

/// Stacks carry no marks, and every mapping is a root already.
extern "C" fn nothing() {}

export!("coretrace_poison", poison);
export!("coretrace_unpoison", unpoison);
export!("coretrace_first_invalid", first_invalid);
export!("coretrace_keep", keep);
export!("coretrace_check_leaks", check_leaks);

export!("__asan_poison_memory_region", poison);
export!("__asan_unpoison_memory_region", unpoison);
export!("__asan_region_is_poisoned", first_invalid);
export!("__asan_address_is_poisoned", is_invalid);
export!("__asan_handle_no_return", nothing);
export!("__lsan_ignore_object", keep);
export!("__lsan_disable", allow_leaks::<1>);
export!("__lsan_enable", allow_leaks::<-1>);
export!("__lsan_do_leak_check", leaks::check_once);
export!("__lsan_do_recoverable_leak_check", check_leaks);
export!("__lsan_register_root_region", nothing);
export!("__lsan_unregister_root_region", nothing);
