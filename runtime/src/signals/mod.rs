//! Reports the signals that end a program.
//!
//! The runtime's handlers stay in place, and call the program's. That may recover, as a collector's or a virtual
//! machine's does. So a crash is reported once it is known to be the end: when the process dies or exits from inside
//! the handler, or dies at the instruction that the handler returned to.

mod crash;

pub use crash::Crash;

use crate::exports::signals::swap_action;
use crate::options;
use crate::platform::{Interrupted, local, sys};
use core::ffi::c_int;
use core::ptr::{null, null_mut};

pub const STACK_SIZE: usize = 256 << 10;

/// The signals that an instruction raises, as a mask.
pub const FAULTS: u64 = bit(libc::SIGSEGV)
    | bit(libc::SIGBUS)
    | bit(libc::SIGFPE)
    | bit(libc::SIGILL)
    | bit(libc::SIGTRAP)
    | bit(libc::SIGSYS);

/// What the program last asked for each signal, other than to leave it to the kernel. Whether that is in force is up to
/// the kernel's own table, which a child of `vfork` does not share.
// SAFETY: a zeroed action is valid.
static mut ACTIONS: [libc::sigaction; 32] = unsafe { core::mem::zeroed() };

type Handler = extern "C" fn(c_int, &mut libc::siginfo_t, &mut Interrupted);

const fn bit(signal: c_int) -> u64 {
    1 << (signal - 1)
}

pub fn is_crash(signal: c_int) -> bool {
    (1..32).contains(&signal) && bit(signal) & (FAULTS | bit(libc::SIGABRT)) != 0
}

pub fn start() {
    (1..32).for_each(take_over);
}

fn plain_action(handler: usize, flags: c_int) -> libc::sigaction {
    // SAFETY: a zeroed action is valid.
    libc::sigaction { sa_sigaction: handler, sa_flags: flags, ..unsafe { core::mem::zeroed() } }
}

fn default_action() -> libc::sigaction {
    plain_action(unhandled as Handler as usize, libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER)
}

/// What the program believes to be in force, if the kernel has this handler and it is one of ours.
pub fn programs_action(signal: c_int, handler: usize) -> Option<libc::sigaction> {
    if handler == handled as Handler as usize {
        // SAFETY: it is written before that handler is installed.
        return Some(unsafe { ACTIONS[signal as usize] });
    }
    (handler == unhandled as Handler as usize).then(|| plain_action(libc::SIG_DFL, 0))
}

/// Puts a handler of ours in front of whatever the program has just chosen for a signal.
pub fn take_over(signal: c_int) {
    if !is_crash(signal) || !options::sanitizers::reports_signal(signal) {
        return;
    }
    let chosen = swap_action(signal, None);
    if chosen.sa_sigaction == libc::SIG_DFL {
        swap_action(signal, Some(&default_action()));
    } else if chosen.sa_sigaction != libc::SIG_IGN && programs_action(signal, chosen.sa_sigaction).is_none() {
        // SAFETY: the kernel calls the program's handler itself just now, and so ours does not read this.
        unsafe { ACTIONS[signal as usize] = chosen };
        let stack = if signal == libc::SIGSEGV { libc::SA_ONSTACK } else { 0 };
        let sa_flags = chosen.sa_flags & !libc::SA_RESETHAND | libc::SA_SIGINFO | stack;
        swap_action(signal, Some(&libc::sigaction { sa_sigaction: handled as Handler as usize, sa_flags, ..chosen }));
    }
}

fn swap_stack(new: Option<libc::stack_t>) -> libc::stack_t {
    let mut old = libc::stack_t { ss_sp: null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the callers give memory that lasts.
    unsafe { libc::sigaltstack(new.as_ref().map_or(null(), |new| new), &mut old) };
    old
}

/// Lets the faults of a new thread through, and makes this memory its stack for signals, unless it has one.
pub fn begin_thread(stack: usize) {
    // SAFETY: this thread's variables.
    unsafe { (*local()).blocked |= sys::unblock(FAULTS) & FAULTS };
    if swap_stack(None).ss_flags & libc::SS_DISABLE != 0 {
        swap_stack(Some(libc::stack_t { ss_sp: stack as *mut _, ss_flags: 0, ss_size: STACK_SIZE }));
    }
}

pub fn end_thread(stack: usize) {
    if stack != 0 && swap_stack(None).ss_sp as usize == stack {
        swap_stack(Some(libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 }));
    }
}

fn last_handled() -> Option<Crash> {
    // SAFETY: this thread's variables.
    Some(unsafe { (*local()).handling }).filter(|crash| crash.signal != 0)
}

/// The crash that the program's handler is still dealing with, if any.
fn pending() -> Option<Crash> {
    last_handled().filter(Crash::is_being_handled)
}

/// A handler that ends the program has not recovered.
pub fn before_exit() {
    if let Some(crash) = pending() {
        crash.report();
    }
}

/// Leaves a signal that a process sent waiting, if the program believes that it has blocked it.
fn defers(crash: &Crash, info: &libc::siginfo_t, context: &mut Interrupted) -> bool {
    // SAFETY: this thread's variables.
    let blocked = !crash.is_fault && unsafe { (*local()).blocked } & bit(crash.signal) != 0;
    if blocked {
        context.block(crash.signal);
        sys::block(bit(crash.signal));
        match info.si_code {
            libc::SI_TKILL => _ = sys::signal_thread(sys::thread_id(), crash.signal),
            _ => sys::signal_process(crash.signal),
        }
    }
    blocked
}

extern "C" fn unhandled(signal: c_int, info: &mut libc::siginfo_t, context: &mut Interrupted) {
    let crash = Crash::new(signal, info, context);
    if defers(&crash, info, context) {
        return;
    }
    // SAFETY: it counts only for a signal that was sent, which has a sender.
    let is_own = unsafe { info.si_pid() } == sys::process_id() as i32;
    if crash.is_fault {
        crash.report();
    } else if let Some(first) = last_handled().and_then(|first| first.raised_again(&crash)).or_else(pending) {
        first.report();
    } else if is_own {
        crash.report();
    }
    die(signal);
}

fn die(signal: c_int) {
    if options::any(options::ENDING) {
        crate::report::hooks::before_death();
    }
    swap_action(signal, Some(&plain_action(libc::SIG_DFL, 0)));
    sys::unblock(bit(signal));
    sys::signal_thread(sys::thread_id(), signal);
}

extern "C" fn handled(signal: c_int, info: &mut libc::siginfo_t, context: &mut Interrupted) {
    let crash = Crash::new(signal, info, context);
    // SAFETY: it is written before this handler is installed.
    let action = unsafe { ACTIONS[signal as usize] };
    if defers(&crash, info, context) {
        return;
    }
    if crash.is_unwinders() || crash.is_stack_overflow() && action.sa_flags & libc::SA_ONSTACK == 0 {
        crash.report();
        return die(signal);
    }
    if crash.is_on_heap() && !options::any(options::PROTECTS_HEAP) {
        crash.report();
        crate::report::abort();
    }
    // `abort` ends the process whatever the handler does, short of jumping out.
    let aborts = signal == libc::SIGABRT && crash::is_aborting();
    if crash.is_fault || aborts && pending().is_none() {
        // SAFETY: this thread's variables.
        unsafe { (*local()).handling = crash };
    }
    if action.sa_flags & libc::SA_RESETHAND != 0 {
        swap_action(signal, Some(&default_action()));
    }
    // SAFETY: the program's handler, which may ignore the last two arguments.
    (unsafe { core::mem::transmute::<usize, Handler>(action.sa_sigaction) })(signal, info, context);
    if aborts {
        before_exit();
    }
}
