//! What the runtime keeps for each thread. When a thread ends, the next one takes its caches and frames over.

use crate::frames::{self, Ring};
use crate::heap::{self, Cache};
use crate::lock::Lock;
use crate::platform::{self, local, sys};
use crate::report::Finding;
use crate::signals::Crash;
use crate::{metadata, signals, start, thread_locals, unset};
use core::ffi::{c_char, c_void};
use core::ops::Range;
use core::ptr::null_mut;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::layout::{FRAME_CLASSES, FrameHeader};

/// The thread-local variables. They are few, so that the shared runtime can be loaded late.
#[repr(C)]
pub struct Local {
    /// The next frame of each ring.
    pub frames: [*mut FrameHeader; FRAME_CLASSES],
    pub thread: *mut Thread,
    /// The thread has given its state back, and borrows one for whatever its last destructors do.
    ended: bool,
    pub unwinding: bool,
    pub reporting: bool,
    /// The thread is inside `dlclose`.
    pub closing: bool,
    /// The fault whose stack is being unwound, or null.
    pub crash: *const Finding<'static>,
    /// The instruction that its signal came at, or 0.
    pub crash_pc: usize,
    /// The last crash that went to a handler of the program's. Its signal is 0 if there was none.
    pub handling: Crash,
    /// The signals of faults that the program believes this thread to have blocked.
    pub blocked: u64,
    /// The function and the condition, once one of libstdc++'s assertions has failed.
    pub failed_assertion: [*const c_char; 2],
    /// How many `__lsan_disable` calls are in force.
    pub leaks_allowed: u32,
    /// Where the stack stood when this thread began to end the program.
    pub exiting_from: usize,
}

/// Valid when zero.
pub struct Thread {
    pub caches: [Cache; heap::SMALL_CLASSES],
    /// How often each call site, by its hash, has had its whole stack recorded.
    pub site_counts: [u8; 1024],
    /// Empty if it is not known.
    pub stack: Range<usize>,
    /// The bytes that `realloc` has lately copied without need.
    pub copied: usize,
    pub rings: [Ring; FRAME_CLASSES],
    pub births: unset::Births,
    member: thread_locals::Member,
    signal_stack: usize,
    next_idle: *mut Thread,
}

impl Thread {
    /// Whether locals of this size would overflow the stack that the thread is on, if that is its own.
    pub fn overflows_with(&mut self, bytes: usize) -> bool {
        // The program may have raised its limit.
        if bytes >= self.stack.len() && self.stack.end == start::stack_end() {
            self.stack = first_stack();
        }
        bytes >= self.stack.len() && self.stack.contains(&platform::stack_pointer())
    }
}

static IDLE: Lock<*mut Thread> = Lock::new(null_mut());
static KEY: AtomicU32 = AtomicU32::new(0);

pub fn start() {
    let mut key = 0;
    // SAFETY: writes only `key`.
    unsafe { libc::pthread_key_create(&mut key, Some(end)) };
    KEY.store(key, Relaxed);
    adopt();
}

pub fn hold_lock(take: bool) {
    IDLE.hold(take);
}

fn take_idle() -> *mut Thread {
    // SAFETY: the list holds states that no thread uses.
    IDLE.with(|first| match unsafe { first.as_ref() } {
        Some(thread) => core::mem::replace(first, thread.next_idle),
        None => metadata::allocate(1),
    })
}

fn make_idle(thread: &mut Thread) {
    IDLE.with(|first| thread.next_idle = core::mem::replace(first, thread));
}

/// This thread's state, unless it has none yet or any more.
#[inline(always)]
pub fn current() -> Option<&'static mut Thread> {
    // SAFETY: only this thread uses it.
    unsafe { (*local()).thread.as_mut() }
}

/// Runs `work` with this thread's state, or with a borrowed one.
pub fn with<T>(work: impl FnOnce(&mut Thread) -> T) -> T {
    if current().is_none() {
        start::start();
    }
    if let Some(thread) = current() {
        return work(thread);
    }
    // SAFETY: this thread's variables, and a state that no other uses.
    let (ended, thread) = unsafe { ((*local()).ended, &mut *take_idle()) };
    if !ended {
        attach(thread);
    }
    let result = work(thread);
    if ended {
        make_idle(thread);
    }
    result
}

fn attach(thread: *mut Thread) {
    // SAFETY: this thread's variables. The key has a value only so that its destructor runs.
    unsafe {
        (*local()).thread = thread;
        libc::pthread_setspecific(KEY.load(Relaxed), thread.cast());
        thread_locals::begin_thread(&mut (*thread).member);
    }
}

/// Learns where this thread's stack is, and gives it another on which an overflow of that one can be reported.
pub fn adopt() {
    with(|_| ());
    let stack = own_stack();
    with(|thread| {
        thread.stack = stack;
        if thread.signal_stack == 0 {
            thread.signal_stack = metadata::allocate::<u8>(signals::STACK_SIZE) as usize;
        }
        signals::begin_thread(thread.signal_stack);
    });
}

fn first_stack() -> Range<usize> {
    let size = sys::limit(libc::RLIMIT_STACK).rlim_cur.min(1 << 32) as usize;
    start::stack_end().saturating_sub(size)..start::stack_end()
}

fn own_stack() -> Range<usize> {
    if sys::thread_id() == sys::process_id() {
        return first_stack();
    }
    let (mut attributes, mut low, mut size) = (core::mem::MaybeUninit::uninit(), null_mut(), 0);
    // SAFETY: the attributes are used only once they are set.
    unsafe {
        if libc::pthread_getattr_np(libc::pthread_self(), attributes.as_mut_ptr()) == 0 {
            libc::pthread_attr_getstack(attributes.as_ptr(), &mut low, &mut size);
            libc::pthread_attr_destroy(attributes.as_mut_ptr());
        }
    }
    low as usize..low as usize + size
}

unsafe extern "C" fn end(_: *mut c_void) {
    /// libc drops the pages of an ended thread's stack that lie deeper than this.
    const KEPT_STACK: usize = 24 << 10;
    let Some(thread) = current() else { return };
    let stack = core::mem::take(&mut thread.stack);
    // SAFETY: this thread's variables.
    unsafe { ((*local()).thread, (*local()).ended) = (null_mut(), true) };
    frames::end_thread(thread, &stack);
    thread_locals::end_thread(&mut thread.member);
    signals::end_thread(thread.signal_stack);
    make_idle(thread);
    if stack.contains(&platform::stack_pointer()) {
        // SAFETY: the dead part of this thread's stack, whose stale pointers would hide leaks.
        unsafe { platform::wipe_stack((platform::stack_pointer() - KEPT_STACK).max(stack.start)) };
    }
}
