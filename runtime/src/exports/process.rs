//! The start and end of the program and of its threads, and its own mappings.

use super::malloc::with_caller;
use super::writes;
use crate::platform::{self, Caller, space, sys};
use crate::{heap, leaks, mappings, options, report, signals, start, thread};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::event::Event;

type Entry = extern "C" fn(usize, usize, usize) -> usize;

static MAIN: AtomicUsize = AtomicUsize::new(0);

/// Once `main` returns, what it left on the stack no longer keeps a block from being a leak.
extern "C" fn run_main(count: usize, arguments: usize, environment: usize) -> usize {
    // SAFETY: the program's `main`.
    let status = unsafe { core::mem::transmute::<usize, Entry>(MAIN.load(Relaxed)) }(count, arguments, environment);
    leaks::exiting_from(start::stack_end() - size_of::<usize>());
    ending(status);
    status
}

fn ending(status: usize) {
    signals::before_exit();
    if status as u8 == 0 && options::any(options::REAPED) {
        report::event(&[], |_| Event::Succeeded);
    }
}

/// A parent that sees its child die, and goes on to succeed, has expected that: it is a death test.
fn reaped(child: i32, signal: i32) {
    if child > 0 && signals::is_crash(signal) {
        options::set(options::REAPED);
        report::event(&[], |_| Event::Reaped { child: child as u32 });
    }
}

/// Takes the result of `wait` or its kin, and the place for the status.
unsafe fn waited(function: &'static str, child: usize, status: usize) -> usize {
    if child as i32 > 0 && status != 0 {
        writes(function, status, size_of::<i32>());
        // SAFETY: the kernel has just written it.
        let status = unsafe { *(status as *const i32) };
        reaped(child as i32, if libc::WIFSIGNALED(status) { libc::WTERMSIG(status) } else { 0 });
    }
    child
}

extern "C" fn exit(status: usize) {
    ending(status);
    extern "C" fn from(status: usize, lowest_used: usize) {
        leaks::exiting_from(lowest_used);
        // SAFETY: the program's own call.
        unsafe { real!(exit(status)) };
    }
    platform::with_registers_saved(status, from);
}

export!("exit", exit);

extern "C" fn run_thread(task: *mut [usize; 3]) -> usize {
    // SAFETY: the block that `pthread_create` filled, with the program's function, its argument and a mask.
    let (function, argument) = unsafe {
        let [function, argument, blocked] = task.read();
        (*platform::local()).blocked = blocked as u64;
        thread::adopt();
        libc::free(task.cast());
        (core::mem::transmute::<usize, Entry>(function), argument)
    };
    function(argument, 0, 0)
}

const FAILED: usize = usize::MAX;

wrap! {
    fn __libc_start_main(main, count, arguments, init, fini, loader_fini, stack_end) {
        MAIN.store(main, Relaxed);
        real!(__libc_start_main(run_main as *const () as usize, count, arguments, init, fini, loader_fini, stack_end))
    }
    fn _exit | _Exit | quick_exit(status) {
        ending(status);
        leaks::note_skipped(NAME);
        report::ended();
        call!()
    }
    fn wait | wait3(status, second, third) {
        waited(NAME, call!(), status)
    }
    fn waitpid | wait4(wanted, status, flags, usage) {
        waited(NAME, call!(), status)
    }
    fn waitid(kind, wanted, info, flags) {
        let error = call!();
        if let Some(info) = (info as *const libc::siginfo_t).as_ref().filter(|_| error as i32 == 0) {
            writes(NAME, core::ptr::from_ref(info) as usize, size_of_val(info));
            let killed = matches!(info.si_code, libc::CLD_KILLED | libc::CLD_DUMPED);
            reaped(info.si_pid(), if killed { info.si_status() } else { 0 });
        }
        error
    }
    fn pthread_create(id, attributes, function, argument) {
        let task = libc::malloc(size_of::<[usize; 3]>()).cast::<[usize; 3]>();
        if task.is_null() {
            return libc::EAGAIN as usize;
        }
        task.write([function, argument, (*platform::local()).blocked as usize]);
        let error = real!(pthread_create(id, attributes, run_thread as *const () as usize, task as usize));
        if error as i32 != 0 {
            libc::free(task.cast());
        }
        error
    }
    fn mmap | mmap64(place, size, protection, flags, file, offset) {
        let start = call!();
        if start != FAILED && !space().is_heap(start) {
            mappings::forget(start, size, None);
        }
        start
    }
    fn mremap(old, old_size, size, flags, place) {
        mappings::forget(old, old_size, None);
        let start = call!();
        if start != FAILED {
            mappings::forget(start, size, None);
        }
        start
    }
    fn mprotect(start, size, protection) {
        if space().is_heap(start) {
            options::set(options::PROTECTS_HEAP);
        }
        call!()
    }
}

with_caller! {
    fn munmap(start, size, _, caller) {
        if crate::shadow::enabled() && !space().is_heap(start) {
            mappings::forget(start, size, Some(heap::site_of(caller)));
        }
        // SAFETY: the program's own call.
        unsafe { real!(munmap(start, size)) }
    }
    // Instrumented code calls this after `mmap`.
    fn __ct_mapped(start, size, flags, caller) {
        const KIND: i32 = libc::MAP_ANONYMOUS | libc::MAP_FIXED | libc::MAP_GROWSDOWN | libc::MAP_HUGETLB;
        if start != FAILED && flags as i32 & KIND == libc::MAP_ANONYMOUS {
            sys::keeping_errno(|| mappings::add(start, size, heap::site_of(caller)));
        }
        0
    }
}
