//! Conservative garbage collectors, which look for pointers on the real stack and so would miss those in frames.

use crate::platform::loader;
use crate::{frames, options, report};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::layout::feature;

/// libgc's `GC_push_all_eager`, and the function that gave it its other roots before.
static PUSH: AtomicUsize = AtomicUsize::new(0);
static EARLIER: AtomicUsize = AtomicUsize::new(0);

/// Takes the features of a module that has just been loaded.
pub fn notice(features: u64) {
    if features & feature::SCANS_STACK != 0 && options::set_first(options::SCANS_STACK) {
        frames::leave_pointers_on_stack();
        report::notice(format_args!(
            "the program searches its own stack, so the locals that may hold pointers stay there, without redzones"
        ));
    }
    if PUSH.load(Relaxed) == 0 {
        join_libgc();
    }
}

fn join_libgc() -> Option<()> {
    // A copy that is linked into the executable has no dynamic symbols.
    let find = |linked: Option<extern "C" fn()>, name| {
        linked.map(|function| function as usize).or_else(|| Some(loader::first(name)?.address()))
    };
    let push = find(weak!(GC_push_all_eager: fn()), "GC_push_all_eager")?;
    let get = find(weak!(GC_get_push_other_roots: fn()), "GC_get_push_other_roots")?;
    let set = find(weak!(GC_set_push_other_roots: fn()), "GC_set_push_other_roots")?;
    PUSH.store(push, Relaxed);
    // SAFETY: those of `gc_mark.h`. They take no lock, and may be called before the collector has started.
    unsafe {
        EARLIER.store(core::mem::transmute::<usize, extern "C" fn() -> usize>(get)(), Relaxed);
        core::mem::transmute::<usize, extern "C" fn(extern "C" fn())>(set)(push_frames);
    }
    Some(())
}

/// libgc calls it with the other threads stopped.
extern "C" fn push_frames() {
    // SAFETY: the functions that `join_libgc` found.
    let (push, earlier) = unsafe {
        (
            core::mem::transmute::<usize, extern "C" fn(usize, usize)>(PUSH.load(Relaxed)),
            core::mem::transmute::<usize, Option<extern "C" fn()>>(EARLIER.load(Relaxed)),
        )
    };
    frames::in_use().map(frames::locals).for_each(|locals| push(locals.start, locals.end));
    if let Some(earlier) = earlier {
        earlier();
    }
}
