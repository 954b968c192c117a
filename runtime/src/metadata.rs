//! Memory for the runtime's own tables. It is never given back, and the leak check does not scan it.

use crate::platform::space;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

static USED: AtomicUsize = AtomicUsize::new(0);

/// Room for `count` zeroed values, on cache lines of its own. Pages cost nothing until they are touched.
pub fn allocate<T>(count: usize) -> *mut T {
    let size = (count * size_of::<T>()).next_multiple_of(64);
    let start = USED.fetch_add(size, Relaxed);
    if start + size > space().metadata.len() {
        crate::report::fatal(format_args!("the runtime's tables have outgrown their address space"));
    }
    (space().metadata.start + start) as *mut T
}

pub fn keep<T>(value: T) -> &'static mut T {
    let place = allocate::<T>(1);
    // SAFETY: new memory of that size, which is never given back.
    unsafe {
        place.write(value);
        &mut *place
    }
}
