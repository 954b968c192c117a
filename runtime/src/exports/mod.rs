//! Every symbol that the runtime defines: a thin layer over the rest.
//!
//! Those that stand in for libc's are weak, so that a program's own definition wins. Most check their arguments and
//! call the function that they hide. Arguments are passed as words, since none of these takes a float.

use crate::platform::loader::{self, Symbol};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// A function of a library that comes later in the search order.
#[repr(C)]
pub struct Hidden {
    address: AtomicUsize,
    name: &'static str,
}

unsafe extern "C" {
    // The ends of the list of them, from `link/runtime.ld`.
    static __ct_hidden_start: u8;
    static __ct_hidden_end: u8;
}

core::arch::global_asm!(".hidden __ct_hidden_start", ".hidden __ct_hidden_end");

/// The address of the function that the runtime hides under a name, or 0.
fn hidden(name: &str) -> usize {
    loader::next(name).map(Symbol::address).filter(|&address| !crate::stack::is_runtime(address)).unwrap_or(0)
}

impl Hidden {
    #[inline(always)]
    fn address(&self) -> usize {
        match self.address.load(Relaxed) {
            0 => self.resolve(),
            address => address,
        }
    }

    #[cold]
    fn resolve(&self) -> usize {
        let address = hidden(self.name);
        self.address.store(address, Relaxed);
        address
    }
}

/// Finds the hidden functions now, as it cannot be done in a signal handler.
pub fn start() {
    libraries::hide_other_runtimes();
    let (first, end) = (&raw const __ct_hidden_start, &raw const __ct_hidden_end);
    for index in 0..(end as usize - first as usize) / size_of::<Hidden>() {
        // SAFETY: the linker made an array of them.
        unsafe { (*core::hint::black_box(first).cast::<Hidden>().add(index)).address() };
    }
    malloc::start();
    new::start();
    crate::heap::note_libraries(["getpid", "_ZSt9terminatev"].map(hidden));
}

macro_rules! word {
    ($_:expr) => {
        usize
    };
}

/// Calls the function that the runtime hides under this name.
/// After `found`, it is known that [`start`] has run, as it has once the shadow vouches for anything.
macro_rules! real {
    ($name:ident $arguments:tt) => { real!(@call $arguments real!(@hidden $name).address()) };
    (found $name:ident $arguments:tt) => {
        real!(@call $arguments real!(@hidden $name).address.load(core::sync::atomic::Ordering::Relaxed))
    };
    (@call ($($argument:expr),*) $address:expr) => {
        core::mem::transmute::<usize, unsafe extern "C" fn($(word!($argument)),*) -> usize>($address)($($argument),*)
    };
    (@hidden $name:ident) => {{
        // Without `used`, the optimiser takes one that only `start` writes to be 0, and drops the code that calls it.
        #[used]
        #[unsafe(link_section = ".data.coretrace_hidden")]
        static HIDDEN: $crate::exports::Hidden =
            $crate::exports::Hidden { address: core::sync::atomic::AtomicUsize::new(0), name: stringify!($name) };
        &HIDDEN
    }};
}

/// Defines wrappers for functions of libc. In a body, `NAME` is the function's name as the user wrote it.
macro_rules! wrap {
    ($(fn $($name:ident)|+ ($($argument:ident),*) $body:block)*) => {
        $(wrap!(@each [$($name)+] ($($argument),*) $body);)*
    };
    (@each [$($name:ident)+] $arguments:tt $body:block) => { $(wrap!(@one $name $arguments $body);)+ };
    (@one $name:ident ($($argument:ident),*) $body:block) => {
        #[allow(non_snake_case, reason = "libc's names")]
        mod $name {
            #[allow(unused_imports, reason = "a body may need nothing")]
            use super::*;
            const NAME: &str = $crate::exports::plain_name(stringify!($name));
            unsafe extern "C" fn wrapper($($argument: usize),*) -> usize {
                #[allow(unused_macros, reason = "some wrappers do the work themselves")]
                macro_rules! call {
                    () => { real!($name($($argument),*)) };
                    ($first:expr, $second:expr, $third:expr) => { real!($name($first, $second, $third)) };
                }
                // SAFETY: the arguments are those that the program gave to this very function.
                #[allow(unused_unsafe, reason = "as above")]
                unsafe { let _ = NAME; $body }
            }
            export!(stringify!($name), wrapper);
        }
    };
}

/// `memcpy` for `__memcpy_chk`, `sscanf` for `__isoc99_sscanf`, and `b64_ntop` for `__b64_ntop`.
const fn plain_name(name: &'static str) -> &'static str {
    match name.as_bytes() {
        [b'_', b'_', b'i', b's', b'o', b'c', ..] => name.split_at("__isoc99_".len()).1,
        [b'_', b'_', .., b'_', b'c', b'h', b'k'] => name.split_at(name.len() - "_chk".len()).0.split_at(2).1,
        [b'_', b'_', b'b', b'6', b'4', ..] => name.split_at(2).1,
        _ => name,
    }
}

#[inline(always)]
fn reads(function: &'static str, start: usize, length: usize) {
    crate::check::access(function, start, length, false);
}

#[inline(always)]
fn writes(function: &'static str, start: usize, length: usize) {
    crate::check::access(function, start, length, true);
}

mod api;
pub mod compiled;
mod containers;
pub mod foreign;
mod format;
mod fuzzing;
mod io;
mod libraries;
mod malloc;
pub mod memory;
mod new;
mod outcomes;
mod process;
mod sanitizers;
pub mod signals;
mod strings;
mod system;
mod undefined;
