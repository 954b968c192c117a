//! All that depends on the processor or on the kernel. Each processor has a file with the same items.

/// Defines a function that a program may replace. The last `{}` of its code stands for `$target`.
macro_rules! define {
    ($name:expr, $target:path, $($code:literal),*) => {
        #[cfg(not(test))]
        core::arch::global_asm!(
            ".pushsection .text.exports, \"ax\"",
            ".p2align 4",
            concat!(".weak ", $name),
            concat!(".type ", $name, ", @function"),
            concat!($name, ": .cfi_startproc"),
            $($code,)*
            ".cfi_endproc",
            concat!(".size ", $name, ", . - ", $name),
            ".popsection",
            sym $target,
        );
    };
}

/// A function that the program may define, or `None`. Rust has no stable way to name a weak symbol.
macro_rules! weak {
    ($name:ident: fn($($argument:ty),*) $(-> $result:ty)?) => {{
        let function: Option<extern "C" fn($($argument),*) $(-> $result)?>;
        // SAFETY: reads the loader's table, in which a function that is missing is null.
        #[allow(unused_unsafe, reason = "a wrapper's body is unsafe already")]
        unsafe {
            let address: usize;
            core::arch::asm!(
                concat!(".weak ", stringify!($name)), load_address!($name),
                out(reg) address, options(pure, nomem, nostack),
            );
            function = core::mem::transmute::<usize, Option<extern "C" fn($($argument),*) $(-> $result)?>>(address);
        }
        function
    }};
}

pub mod loader;
pub mod maps;
mod space;
pub mod sys;

#[macro_use]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
mod processor;

pub use processor::*;
pub use space::*;

use crate::thread::Local;
use coretrace_abi::layout::FRAME_CLASSES;
use coretrace_abi::machine::Machine;

pub const MACHINE: Machine = Machine::OWN.expect("the runtime supports only x86-64 and AArch64 Linux with glibc");
pub const PATH_MAX: usize = libc::PATH_MAX as usize;

/// Where an allocating or releasing function was called from.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Caller {
    pub pc: usize,
    /// The caller's frame pointer, if it keeps one.
    pub frame: usize,
}

// Instrumented code reads `__ct_frames` itself. Its rings start at a frame that is never free.
core::arch::global_asm!(
    ".pushsection .tdata, \"awT\"",
    ".p2align 3",
    ".globl __ct_frames",
    ".type __ct_frames, @object",
    "__ct_frames:",
    ".rept {classes}", ".quad {taken}", ".endr",
    ".zero {size} - 8 * {classes}",
    ".size __ct_frames, {size}",
    ".globl __ct_unset_epoch",
    ".type __ct_unset_epoch, @object",
    "__ct_unset_epoch: .zero 8",
    ".size __ct_unset_epoch, 8",
    ".popsection",
    classes = const FRAME_CLASSES,
    size = const size_of::<Local>(),
    taken = sym crate::frames::NEVER_FREE,
);

/// The variable that follows the [`local`] ones, which instrumented code changes by itself.
#[inline(always)]
pub fn unset_epoch() -> *mut u64 {
    local().wrapping_add(1).cast()
}

/// The address of what the C++ library puts in a vtable for a pure virtual function, or 0 without that library.
pub fn pure_virtual() -> usize {
    weak!(__cxa_pure_virtual: fn()).map_or(0, |function| function as usize)
}

/// Runs `work` on the stack that ends at `top`. The unwinder can follow it back.
pub unsafe fn on_stack(top: usize, mut work: &mut dyn FnMut()) {
    extern "C" fn run(work: usize) {
        // SAFETY: the reference below.
        unsafe { (*(work as *mut &mut dyn FnMut()))() };
    }
    // SAFETY: the caller owns that stack.
    unsafe { call_on_stack(&raw mut work as usize, top, run) }
}

/// The state of a thread that a signal interrupted.
#[repr(transparent)]
pub struct Interrupted(libc::ucontext_t);

impl Interrupted {
    /// Leaves a signal blocked when the handler returns.
    pub fn block(&mut self, signal: i32) {
        // SAFETY: a set of signals.
        unsafe { libc::sigaddset(&mut self.0.uc_sigmask, signal) };
    }
}
