//! Start-up, which the first allocation or the first instrumented module sets off, and `fork`.

use crate::platform::{self, space, sys};
use crate::{exports, globals, heap, leaks, mappings, options, report, shadow, signals, thread, thread_locals, unset};
use core::ffi::{CStr, c_char, c_int, c_void};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};

unsafe extern "C" {
    static __libc_stack_end: *const usize;
    static environ: *const *const c_char;
    fn __cxa_atexit(run: extern "C" fn(), argument: *mut c_void, module: *mut c_void) -> c_int;
    fn __register_atfork(
        before: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        module: usize,
    ) -> c_int;
}

/// In an executable, runs before the constructors of every library.
#[cfg(not(test))]
#[used]
#[unsafe(link_section = ".preinit_array")]
static FIRST: extern "C" fn() = start;

static FIRST_PROCESS: AtomicU32 = AtomicU32::new(0);

/// The process that the runtime started in.
pub fn first_process() -> u32 {
    FIRST_PROCESS.load(Relaxed)
}

pub extern "C" fn start() {
    static STARTED: AtomicBool = AtomicBool::new(false);
    if STARTED.load(Relaxed) || STARTED.swap(true, Relaxed) {
        return;
    }
    sys::keeping_errno(|| {
        claim_address_space();
        FIRST_PROCESS.store(sys::process_id(), Relaxed);
        thread::start();
        // A test's process keeps its own allocator and handlers, and calls the runtime's directly.
        if cfg!(test) {
            return shadow::enable();
        }
        exports::start();
        shadow::enable();
        unset::start();
        report::start();
        options::sanitizers::read();
        options::read_environment();
        signals::start();
        // SAFETY: the handlers take no arguments. Registered first, the one for exit runs last.
        unsafe {
            __cxa_atexit(leaks::at_exit, core::ptr::null_mut(), core::ptr::null_mut());
            __register_atfork(before_fork, after_fork, in_child, 0);
        }
    });
}

/// The top of the first thread's stack, where the kernel put the arguments.
pub fn stack_end() -> usize {
    // SAFETY: the loader sets it before any other code runs.
    unsafe { __libc_stack_end as usize }
}

/// `argv` and `envp`. libc may not have looked at them yet.
fn arguments() -> (*const *const c_char, *const *const c_char) {
    // SAFETY: the kernel's layout is the count, the arguments, a null and the environment.
    unsafe {
        let arguments = __libc_stack_end.add(1).cast::<*const c_char>();
        (arguments, if environ.is_null() { arguments.add(*__libc_stack_end + 1) } else { environ })
    }
}

/// An environment variable that is set and not empty.
pub fn variable(name: &str) -> Option<&'static [u8]> {
    let entries = arguments().1;
    // SAFETY: C strings, up to a null.
    (0..)
        .map_while(|index| unsafe { (*entries.add(index)).as_ref().map(|entry| CStr::from_ptr(entry).to_bytes()) })
        .find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))
        .filter(|value| !value.is_empty())
}

fn claim_address_space() {
    platform::measure_space();
    let gap = shadow::gap();
    for (range, protection) in [
        (space().shadow.start..gap.start, sys::READ_WRITE),
        (gap.end..space().shadow.end, sys::READ_WRITE),
        (gap, libc::PROT_NONE),
        (space().large_heap.clone(), libc::PROT_NONE),
        (space().small_heap.clone(), sys::READ_WRITE),
        (space().frames.clone(), sys::READ_WRITE),
        (space().metadata.clone(), sys::READ_WRITE),
    ] {
        match sys::reserve(&range, protection) {
            Ok(()) => {}
            Err(libc::EEXIST) => start_again(),
            Err(_) => report::fatal(format_args!(
                "cannot reserve the address space for the checks, which takes no memory: {}",
                if sys::limit(libc::RLIMIT_AS).rlim_cur != libc::RLIM_INFINITY {
                    "lift the limit with `ulimit -v unlimited`"
                } else if sys::limit(libc::RLIMIT_DATA).rlim_cur != libc::RLIM_INFINITY {
                    "lift the limit with `ulimit -d unlimited`"
                } else {
                    "the kernel refuses it; vm.overcommit_memory must not be 2"
                }
            )),
        }
        // SAFETY: the range is ours. Huge pages would make sparse tables costly, and a core dump would never end.
        unsafe {
            sys::advise(&range, libc::MADV_NOHUGEPAGE);
            sys::advise(&range, libc::MADV_DONTDUMP);
        }
    }
}

/// With an unlimited stack the kernel may put libraries where the shadow or the heap goes. A finite limit moves them, and
/// so the program is run again with one, unless some of it has run already.
fn start_again() -> ! {
    let finite_stack = space().limit as u64 / 128;
    let is_unlimited = sys::limit(libc::RLIMIT_STACK).rlim_cur > finite_stack;
    // SAFETY: reads a word that libc sets once.
    if is_unlimited && unsafe { environ.is_null() } && sys::set_limit(libc::RLIMIT_STACK, finite_stack) {
        let (arguments, environment) = arguments();
        // SAFETY: the kernel's own name for the program, its arguments and its environment.
        unsafe {
            let program = libc::getauxval(libc::AT_EXECFN) as usize;
            platform::syscall(libc::SYS_execve, [program, arguments as usize, environment as usize]);
        }
    }
    report::fatal(format_args!(
        "the addresses that the runtime needs are taken: the process has another sanitizer or a second copy of this \
         runtime, as after `dlmopen`{}",
        if is_unlimited { ", or needs a finite `ulimit -s`" } else { "" }
    ))
}

/// Holds every lock, so that no thread is in the middle of changing a table.
pub fn hold_locks(take: bool) {
    thread::hold_lock(take);
    globals::hold_lock(take);
    thread_locals::hold_lock(take);
    mappings::hold_lock(take);
    heap::hold_locks(take);
}

extern "C" fn before_fork() {
    hold_locks(true);
}

extern "C" fn after_fork() {
    hold_locks(false);
}

extern "C" fn in_child() {
    hold_locks(false);
    heap::next_generation();
    options::clear(options::ENDING | options::REAPED);
    report::reset_locks();
    thread_locals::forget_other_threads();
}
