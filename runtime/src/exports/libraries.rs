//! Loading and unloading libraries.
//!
//! A library that is loaded with `RTLD_DEEPBIND` looks in its own dependencies first. It would so get libc's allocator
//! and, if it is instrumented, a second runtime. Their symbol tables are changed to lead to this one instead.

use crate::platform::loader::{self, Image, Symbol};
use crate::platform::local;
use crate::stack::is_runtime;
use crate::{options, report, unloaded};
use core::ffi::c_char;
use coretrace_abi::event::Event;

/// Whether the program takes a symbol of this name from the module that holds the runtime.
fn is_ours_first(symbol: &Symbol) -> bool {
    loader::first(symbol.name()).is_some_and(|first| first.is_beside_runtime())
}

fn own_symbols() -> impl Iterator<Item = Symbol> {
    let own = loader::find_map(|image| image.holds_runtime().then_some(image));
    own.into_iter().flat_map(Image::definitions).filter(is_ours_first)
}

/// Instrumented libraries bring the shared runtime, which has no work in a program that holds its own.
pub fn hide_other_runtimes() {
    let other =
        loader::find_map(|image| image.symbol("__ct_register").filter(|_| !image.holds_runtime()).and(Some(image)));
    other.into_iter().flat_map(Image::definitions).filter(is_ours_first).for_each(Symbol::hide);
}

fn prepare_for_deep_binding() {
    // SAFETY: a C string. Programs are linked to look for libraries in the runtime's folder.
    unsafe { real!(dlopen(c"libcoretrace_rt.so".as_ptr() as usize, libc::RTLD_LAZY as usize)) };
    hide_other_runtimes();
    for own in own_symbols().filter(|own| is_runtime(own.address())) {
        if let Some(hidden) = loader::next(own.name()).filter(|hidden| !is_runtime(hidden.address())) {
            hidden.redirect(own.address());
        }
    }
    // A C++ library that comes only now keeps its own `operator new`, which calls `malloc`.
    if loader::first("_ZSt9terminatev").is_none() {
        options::set(options::MIXED_FAMILIES);
        super::new::say_if_replaced();
    }
}

extern "C" fn before_dlopen(name: *const c_char, flags: i32) -> usize {
    if !name.is_null() && options::any(options::INSTRUMENTED) && report::has_listener() {
        report::event(&[], |_| Event::Opens { library: report::string(name) });
    }
    if flags & libc::RTLD_DEEPBIND != 0 {
        crate::start::start();
        prepare_for_deep_binding();
    }
    real!(@hidden dlopen).address()
}

export_before!("dlopen", before_dlopen);

wrap! {
    fn dlclose(library) {
        let was_closing = core::ptr::replace(&raw mut (*local()).closing, true);
        let error = call!();
        (*local()).closing = was_closing;
        unloaded::reserve();
        crate::vcalls::verdicts::forget();
        error
    }
}
