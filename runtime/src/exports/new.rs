//! C++'s `operator new` and `operator delete`, in all their forms.
//!
//! If the program replaces some, the rest do as the standard says they must: they call the simpler forms, and the
//! simplest call `malloc` and `free`. A block from `malloc` is then marked with the outermost form that returns it, until
//! the first form of `delete` that it comes to.

use super::malloc::with_caller;
use crate::heap::{Block, State};
use crate::platform::{Caller, loader, space};
use crate::report::Once;
use crate::stack::is_runtime;
use crate::{heap, options, report};
use coretrace_abi::event::Family::{self, Malloc, New, NewArray};
use coretrace_abi::event::Kind;

/// The forms that others are defined by: single and array, then the same with an alignment.
const NEW: [&str; 4] = ["_Znwm", "_Znam", "_ZnwmSt11align_val_t", "_ZnamSt11align_val_t"];
const DELETE: [&str; 4] = ["_ZdlPv", "_ZdaPv", "_ZdlPvSt11align_val_t", "_ZdaPvSt11align_val_t"];
const OTHERS: [&str; 4] = ["_ZdlPvm", "_ZdaPvm", "_ZnwmRKSt9nothrow_t", "_ZnamRKSt9nothrow_t"];

/// The program's own definition of each of [`NEW`] and [`DELETE`], or 0. Only `start` writes it.
static mut REPLACED: [[usize; 4]; 2] = [[0; 4]; 2];

pub fn start() {
    let replaced = |name| Some(loader::address(name)).filter(|&address| !is_runtime(address)).unwrap_or(0);
    let found = [NEW.map(replaced), DELETE.map(replaced)];
    // SAFETY: no other thread runs the runtime yet.
    unsafe { REPLACED = found };
    if found != [[0; 4]; 2] || OTHERS.map(replaced) != [0; 4] || options::any(options::FOREIGN_HEAP) {
        options::set(options::MIXED_FAMILIES);
    }
}

/// For a module that asks for the heap to be checked.
pub fn say_if_replaced() {
    static SAID: Once = Once::new();
    if options::any(options::MIXED_FAMILIES) && !options::any(options::FOREIGN_HEAP) {
        SAID.note(format_args!(
            "not every `operator new` and `delete` is the runtime's, so they are not told from `malloc` and `free`"
        ));
    }
}

fn live_block(start: usize) -> Option<Block> {
    Block::containing(start).filter(|block| block.state() == State::Live && block.start() == start)
}

/// The program's own `operator new` returns this.
extern "C" fn made(start: usize, size: usize, family: Family) {
    static SAID: Once = Once::new();
    // It may round the size up to an alignment.
    match live_block(start).filter(|block| block.size() <= size.max(1).next_multiple_of(space().page)) {
        Some(block) if options::any(options::MIXED_FAMILIES) => block.set_family(family),
        // It is a library's private one, whose blocks the runtime's `free` will see.
        Some(_) => {}
        None if start == 0 || options::any(options::FOREIGN_HEAP) => {}
        None => SAID.note(format_args!(
            "the program's `operator new` returns parts of larger blocks, so a fault that stays in such a block is missed"
        )),
    }
}

/// The program's own `operator delete` is given this.
extern "C" fn given_back(start: usize, family: Family) {
    let Some(block) = live_block(start).filter(|_| options::any(options::MIXED_FAMILIES)) else { return };
    if ![Malloc, family].contains(&block.family()) && !options::any(options::NO_FAMILY_CHECK) {
        report::bad_release(Kind::AllocDeallocMismatch, start, family, None);
    }
    block.set_family(Malloc);
}

export!("__ct_own_new", made);
export!("__ct_own_delete", given_back);

/// The program's function that a form comes down to.
fn replacement(table: usize, family: Family, aligned: bool) -> Option<extern "C" fn(usize, usize) -> usize> {
    // SAFETY: `start` has written it.
    let forms = unsafe { REPLACED[table] };
    let single = 2 * usize::from(aligned);
    let address = [forms[single + usize::from(family == NewArray)], forms[single]].into_iter().find(|&at| at != 0)?;
    // SAFETY: it takes at most these two words.
    Some(unsafe { core::mem::transmute::<usize, extern "C" fn(usize, usize) -> usize>(address) })
}

/// A function of the C++ library that takes nothing, and returns nothing or another such function.
#[repr(transparent)]
struct Function(Option<extern "C" fn() -> Function>);

fn cxx_function(name: &str) -> Option<extern "C" fn() -> Function> {
    // SAFETY: the callers name such functions.
    unsafe { core::mem::transmute::<usize, Function>(loader::address(name)).0 }
}

/// `nothrow` is the symbol of a form that does not throw.
#[inline(always)]
fn new(size: usize, alignment: Option<usize>, family: Family, nothrow: Option<&str>, caller: Caller) -> usize {
    let start = match alignment {
        _ if options::any(options::MIXED_FAMILIES) => 0,
        None => heap::allocate(size, family, caller),
        Some(alignment) => heap::allocate_aligned(size, alignment, family, caller),
    };
    if start != 0 { start } else { new_otherwise(size, alignment, family, nothrow, caller) }
}

#[inline(never)]
fn new_otherwise(
    size: usize,
    alignment: Option<usize>,
    family: Family,
    nothrow: Option<&str>,
    caller: Caller,
) -> usize {
    let call = |name: &str| {
        // SAFETY: the callers name functions that take at most these words.
        let function =
            unsafe { core::mem::transmute::<usize, Option<extern "C" fn(usize, usize) -> usize>>(super::hidden(name)) };
        function.map(|function| function(size, alignment.unwrap_or(0)))
    };
    if let Some(replacement) = replacement(0, family, alignment.is_some()) {
        // Only the C++ library can catch what that throws.
        let start = nothrow.and_then(call).unwrap_or_else(|| replacement(size, alignment.unwrap_or(0)));
        made(start, size, family);
        return start;
    }
    loop {
        let start = match alignment {
            // SAFETY: the process's own allocator.
            _ if options::any(options::FOREIGN_HEAP) => unsafe {
                alignment.map_or_else(|| libc::malloc(size.max(1)), |alignment| libc::memalign(alignment, size))
                    as usize
            },
            _ => heap::allocate_aligned(size, alignment.unwrap_or(1), family, caller),
        };
        if start != 0 || nothrow.is_some() {
            return start;
        }
        // The handler or the exception unwinds through this frame, which has nothing to clean up.
        match cxx_function("_ZSt15get_new_handlerv")
            .and_then(|get| get().0)
            .or_else(|| cxx_function("_ZSt17__throw_bad_allocv"))
        {
            Some(function) => _ = function(),
            None => report::fatal(format_args!("`new` cannot allocate {size} bytes")),
        }
    }
}

#[inline(always)]
fn delete(start: usize, size: Option<usize>, alignment: Option<usize>, family: Family, caller: Caller) -> usize {
    if options::any(options::MIXED_FAMILIES) {
        return delete_otherwise(start, alignment, family, caller);
    }
    heap::release(start, family, size, caller);
    0
}

#[inline(never)]
fn delete_otherwise(start: usize, alignment: Option<usize>, family: Family, caller: Caller) -> usize {
    given_back(start, family);
    match replacement(1, family, alignment.is_some()) {
        Some(replacement) => _ = replacement(start, alignment.unwrap_or(0)),
        // SAFETY: the process's own allocator.
        None if options::any(options::FOREIGN_HEAP) => unsafe { libc::free(start as *mut _) },
        None => heap::release(start, family, None, caller),
    }
    0
}

macro_rules! operators {
    ($family:ident, $new:ident $quiet:ident $aligned:ident $aligned_quiet:ident,
     $delete:ident | $quiet_delete:ident, $sized:ident, $aligned_delete:ident | $aligned_quiet_delete:ident, $aligned_sized:ident) => {
        with_caller! {
            fn $new(size, _, _, caller) {
                new(size, None, $family, None, caller)
            }
            fn $quiet(size, _, _, caller) {
                new(size, None, $family, Some(stringify!($quiet)), caller)
            }
            fn $aligned(size, alignment, _, caller) {
                new(size, Some(alignment), $family, None, caller)
            }
            fn $aligned_quiet(size, alignment, _, caller) {
                new(size, Some(alignment), $family, Some(stringify!($aligned_quiet)), caller)
            }
            fn $delete | $quiet_delete(start, _, _, caller) {
                delete(start, None, None, $family, caller)
            }
            fn $sized(start, size, _, caller) {
                delete(start, Some(size), None, $family, caller)
            }
            fn $aligned_delete | $aligned_quiet_delete(start, alignment, _, caller) {
                delete(start, None, Some(alignment), $family, caller)
            }
            fn $aligned_sized(start, size, alignment, caller) {
                delete(start, Some(size), Some(alignment), $family, caller)
            }
        }
    };
}

operators!(
    New, _Znwm _ZnwmRKSt9nothrow_t _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t,
    _ZdlPv | _ZdlPvRKSt9nothrow_t, _ZdlPvm,
    _ZdlPvSt11align_val_t | _ZdlPvSt11align_val_tRKSt9nothrow_t, _ZdlPvmSt11align_val_t
);
operators!(
    NewArray, _Znam _ZnamRKSt9nothrow_t _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t,
    _ZdaPv | _ZdaPvRKSt9nothrow_t, _ZdaPvm,
    _ZdaPvSt11align_val_t | _ZdaPvSt11align_val_tRKSt9nothrow_t, _ZdaPvmSt11align_val_t
);
