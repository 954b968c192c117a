//! The redzones of global variables.

use crate::lock::Lock;
use crate::{options, shadow};
use coretrace_abi::layout::{Unit, Variable, padded};

static UNITS: Lock<*mut Unit> = Lock::new(core::ptr::null_mut());

pub fn hold_lock(take: bool) {
    UNITS.hold(take);
}

fn globals(unit: &Unit) -> &'static [Variable] {
    // SAFETY: the table that the plugin made.
    unsafe { core::slice::from_raw_parts(unit.globals, unit.global_count as usize) }
}

fn awaits_constructor(global: &Variable) -> bool {
    global.awaits_constructor && !options::any(options::NO_INITIALIZATION_ORDER)
}

/// The constructors of a file's globals are about to run.
pub extern "C" fn construct(unit: &Unit) {
    for global in globals(unit).iter().filter(|global| awaits_constructor(global)) {
        // SAFETY: the plugin padded the variable.
        unsafe { shadow::mark_valid(global.place as usize, global.size as usize) };
    }
}

/// Marks the end of a padded variable that is valid, and its redzone.
pub unsafe fn guard(start: usize, size: usize) {
    let end = size.next_multiple_of(8);
    // SAFETY: the caller vouches for the padding.
    unsafe {
        shadow::poison(start + end, padded(size as u64) as usize - end);
        shadow::mark_end(start, size);
    }
}

pub fn register(unit: &mut Unit) {
    for global in globals(unit) {
        let (start, size) = (global.place as usize, global.size as usize);
        // SAFETY: the plugin padded the variable, and its shadow is still 0.
        unsafe {
            guard(start, size);
            if awaits_constructor(global) {
                shadow::poison(start, size);
            }
        }
    }
    UNITS.with(|first| unit.next = core::mem::replace(first, unit));
}

/// Forgets the variables of a library that is being unloaded.
pub fn unregister(unit: &mut Unit) {
    UNITS.with(|mut link| {
        // SAFETY: the list holds the units that are loaded.
        while let Some(listed) = unsafe { link.as_mut() } {
            if core::ptr::eq(listed, unit) {
                *link = unit.next;
                return;
            }
            link = &mut listed.next;
        }
    });
    for global in globals(unit) {
        // SAFETY: the variable is the unit's.
        unsafe { shadow::forget(global.place as usize, padded(global.size) as usize) };
    }
}

/// The global that an address is in or, if it is in a redzone, nearest to.
pub fn near(address: usize) -> Option<&'static Variable> {
    let address = address as u64;
    UNITS.with(|first| {
        // SAFETY: the list holds the units that are loaded.
        let all = || unsafe { core::iter::successors(first.as_ref(), |unit| unit.next.as_ref()).flat_map(globals) };
        all().find(|global| address.wrapping_sub(global.place) < padded(global.size))?;
        // Those of no size are the redzones in front.
        all()
            .filter(|global| global.size != 0)
            .min_by_key(|global| crate::locate::distance(address as usize, global.place as usize, global.size as usize))
    })
}
