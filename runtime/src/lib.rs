//! The library linked into instrumented programs: an allocator, the shadow, checks for libc and the log of events.
//!
//! Built with any profile but its own it is only checked, and takes the standard library's handling of panics.

#![cfg_attr(panic = "abort", no_std)]
#![allow(unsafe_code, reason = "it manages raw memory, and stands in for libc")]
#![cfg_attr(test, allow(dead_code, unused, reason = "a test's process exports nothing"))]

#[macro_use]
mod platform;

mod check;
mod collectors;
mod exports;
mod frames;
mod gaps;
mod globals;
mod heap;
mod leaks;
mod locate;
mod lock;
mod mappings;
mod metadata;
mod options;
mod report;
mod roots;
mod shadow;
mod signals;
mod stack;
mod start;
mod thread;
mod thread_locals;
mod trace;
mod unloaded;
mod unset;
mod vcalls;

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    report::internal_error(info)
}
