//! C's allocator.

use super::memory::copy;
use super::strings::{Character, UNLIMITED, Wide, reads_up_to};
use crate::heap::{self, Block, HEADER, State};
use crate::platform::{Caller, loader, space, sys, untagged};
use crate::stack::is_runtime;
use crate::{options, report};
use coretrace_abi::event::Family::Malloc;

pub fn start() {
    if !["malloc", "free"].map(loader::address).into_iter().all(is_runtime) {
        options::set(options::FOREIGN_HEAP);
    }
}

/// For a module that asks for the heap to be checked.
pub fn say_if_unchecked() {
    if options::any(options::FOREIGN_HEAP) && options::set_first(options::SAID_FOREIGN_HEAP) {
        let is_programs_own = loader::first("malloc").is_some_and(|malloc| malloc.is_beside_runtime());
        report::unchecked(format_args!(
            "the heap is not checked: {}",
            if is_programs_own {
                "the program has its own `malloc`. Build it with the system's, or with --ct-no-alloc"
            } else {
                "the process takes `malloc` from another module. Link its executable with coretrace-cc, or preload \
                 libcoretrace_rt.so before any other allocator"
            }
        ));
    }
}

/// Defines functions that are told where they were called from.
macro_rules! with_caller {
    ($(fn $name:ident $(| $alias:ident)* ($first:pat, $second:pat, $third:pat, $caller:ident) $body:block)*) => {
        $(
            #[allow(non_snake_case, reason = "mangled names")]
            extern "C" fn $name($first: usize, $second: usize, $third: usize, _: usize, $caller: Caller) -> usize $body
            export_with_caller!(stringify!($name), $name);
            $(export_with_caller!(stringify!($alias), $name);)*
        )*
    };
}
pub(super) use with_caller;

/// `strndup`. It is done here so that the program's call is the allocation site.
fn duplicate<C: Character>(function: &'static str, string: usize, limit: usize, caller: Caller) -> usize {
    // SAFETY: the program's own string, and a new block that is one character longer.
    unsafe {
        let length = reads_up_to::<C>(function, string, limit) * C::SIZE;
        let new = if options::any(options::FOREIGN_HEAP) {
            libc::malloc(length + C::SIZE) as usize
        } else {
            heap::allocate(length + C::SIZE, Malloc, caller)
        };
        if new != 0 {
            copy(new as *mut u8, string as *const u8, length);
            ((new + length) as *mut C).write_bytes(0, 1);
        }
        new
    }
}

with_caller! {
    fn malloc(size, _, _, caller) {
        heap::allocate(size, Malloc, caller)
    }
    fn calloc(count, size, _, caller) {
        heap::allocate_zeroed(count.saturating_mul(size), caller)
    }
    fn realloc(start, size, _, caller) {
        heap::reallocate(start, size, caller)
    }
    fn free | cfree | free_sized | free_aligned_sized(start, _, _, caller) {
        heap::release(start, Malloc, None, caller);
        0
    }
    fn memalign | aligned_alloc(alignment, size, _, caller) {
        let Some(alignment) = alignment.checked_next_power_of_two() else {
            sys::set_errno(libc::EINVAL);
            return 0;
        };
        heap::allocate_aligned(size, alignment, Malloc, caller)
    }
    fn posix_memalign(result, alignment, size, caller) {
        if !alignment.is_power_of_two() || alignment < size_of::<usize>() {
            return libc::EINVAL as usize;
        }
        super::writes("posix_memalign", result, size_of::<usize>());
        let start = sys::keeping_errno(|| heap::allocate_aligned(size, alignment.max(HEADER), Malloc, caller));
        if start == 0 {
            return libc::ENOMEM as usize;
        }
        // SAFETY: the program's own place for it.
        unsafe { *(result as *mut usize) = start };
        0
    }
    fn valloc(size, _, _, caller) {
        heap::allocate_aligned(size, space().page, Malloc, caller)
    }
    fn pvalloc(size, _, _, caller) {
        let page = space().page;
        heap::allocate_aligned(size.max(1).checked_next_multiple_of(page).unwrap_or(usize::MAX), page, Malloc, caller)
    }
    fn malloc_usable_size(start, _, _, _caller) {
        if heap::is_foreign(start) {
            return super::foreign::usable_size(start);
        }
        Block::containing(untagged(start)).filter(|block| block.state() == State::Live).map_or(0, Block::size)
    }
    fn strdup | __strdup(string, _, _, caller) {
        duplicate::<u8>("strdup", string, UNLIMITED, caller)
    }
    fn strndup | __strndup(string, limit, _, caller) {
        duplicate::<u8>("strndup", string, limit, caller)
    }
    fn wcsdup(string, _, _, caller) {
        duplicate::<Wide>("wcsdup", string, UNLIMITED, caller)
    }
}
