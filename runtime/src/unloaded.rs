//! The instrumented libraries that `dlclose` has removed. The blocks that they allocated still name their code.

use crate::metadata;
use crate::platform::maps::{self, Module, each_mapping};
use crate::platform::{PATH_MAX, space, sys};
use crate::report::Buffer;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

/// Each keeps its addresses from being used again, and so only this many are remembered.
const MOST: usize = 1024;

struct Library {
    module: Module,
    is_reserved: AtomicBool,
    earlier: *mut Library,
}

static LAST: AtomicPtr<Library> = AtomicPtr::new(core::ptr::null_mut());
static COUNT: AtomicUsize = AtomicUsize::new(0);

fn all() -> impl Iterator<Item = &'static Library> {
    // SAFETY: the list only grows.
    unsafe { core::iter::successors(LAST.load(Acquire).as_ref(), |library| library.earlier.as_ref()) }
}

/// Takes an address in the code of a library that is about to go. The loader's lock is held.
pub fn note(code: usize) {
    let is_new = |module: &Module| all().next().is_none_or(|last| last.module.bias != module.bias);
    let Some(module) = maps::module_at(code).filter(is_new).filter(|_| COUNT.fetch_add(1, Relaxed) < MOST) else {
        return;
    };
    let path = metadata::keep(Buffer::<PATH_MAX>::new());
    each_mapping(|mapping| path.push(if mapping.range.contains(&code) { mapping.path } else { &[] }));
    let library =
        Library { module: Module { name: path, ..module }, is_reserved: false.into(), earlier: LAST.load(Relaxed) };
    LAST.store(metadata::keep(library), Release);
}

/// Keeps other code from taking the place of the libraries that have just gone.
pub fn reserve() {
    for library in all().take_while(|library| !library.is_reserved.swap(true, Relaxed)) {
        let ([start, end], page) = (library.module.segment, space().page);
        _ = sys::reserve(&(start / page * page..end.next_multiple_of(page)), libc::PROT_NONE);
    }
}

pub fn module_at(address: usize) -> Option<Module> {
    all().map(|library| library.module).find(|module| (module.segment[0]..module.segment[1]).contains(&address))
}
