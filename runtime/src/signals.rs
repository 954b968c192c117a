//! Reports the signals that end a program. A handler that the program installs takes the place of this one.

use crate::platform::{self, Interrupted, PAGE, SHADOW, sys};
use crate::report::Finding;
use crate::stack::{DEPTH, Stack};
use crate::{locate, shadow, thread};
use core::ffi::c_int;
use core::ptr::{null, null_mut};
use coretrace_abi::event::{Access, Kind};
use coretrace_abi::layout::NULL_AREA;

pub const STACK_SIZE: usize = 128 << 10;

pub fn start() {
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGFPE, libc::SIGILL] {
        // SAFETY: a zeroed action is valid, and the handler has the form that the flags say.
        unsafe {
            let mut action: libc::sigaction = core::mem::zeroed();
            if libc::sigaction(signal, null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_DFL {
                action.sa_sigaction = handle as *const () as usize;
                action.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER;
                libc::sigaction(signal, &action, null_mut());
            }
        }
    }
}

fn swap_stack(new: Option<libc::stack_t>) -> libc::stack_t {
    let mut old = libc::stack_t { ss_sp: null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: the callers give memory that lasts.
    unsafe { libc::sigaltstack(new.as_ref().map_or(null(), |new| new), &mut old) };
    old
}

/// Makes this memory the thread's stack for signals, unless it has one.
pub fn offer_stack(stack: usize) {
    if swap_stack(None).ss_flags & libc::SS_DISABLE != 0 {
        swap_stack(Some(libc::stack_t { ss_sp: stack as *mut _, ss_flags: 0, ss_size: STACK_SIZE }));
    }
}

pub fn withdraw_stack(stack: usize) {
    if stack != 0 && swap_stack(None).ss_sp as usize == stack {
        swap_stack(Some(libc::stack_t { ss_sp: null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 }));
    }
}

extern "C" fn handle(signal: c_int, info: &libc::siginfo_t, context: &mut Interrupted) {
    // SAFETY: this thread's variables, and what the kernel gives the handler.
    unsafe {
        let local = platform::local();
        // Anything else was sent by a process, and is no fault.
        if info.si_code > 0 {
            // The unwinder may crash on a stack that is damaged, and then the first crash is told without it.
            if (*local).crash.is_null() {
                (*local).crash = crate::metadata::keep(classify(signal, info.si_addr() as usize, context));
                if signal == libc::SIGSEGV && info.si_addr() as usize == context.pc() {
                    context.undo_call();
                }
                (*local).crash_pc = context.pc();
            } else {
                libc::signal(signal, libc::SIG_DFL);
            }
            let pc = Some((*local).crash_pc).filter(|&pc| pc != 0);
            let stack = Stack::unwind_from(pc, DEPTH).unwrap_or(Stack::of(pc.map(|pc| pc + 1).as_slice()));
            (*(*local).crash).report_last(&stack);
        }
        libc::signal(signal, libc::SIG_DFL);
    }
    sys::signal_thread(sys::thread_id(), signal);
}

fn classify(signal: c_int, mut address: usize, context: &Interrupted) -> Finding {
    let (mut wrote, pointer) = (context.wrote(), context.stack_pointer());
    let paging = wrote.is_some();
    // The check of a wild pointer faults before the access does.
    if (shadow::of(SHADOW.start) as usize..shadow::of(SHADOW.end) as usize).contains(&address) && wrote == Some(false) {
        (address, wrote) = (shadow::source(address), None);
    }
    let object = locate::object_near(address).filter(|_| paging);
    let stack = thread::current().map_or(0..0, |thread| thread.stack.clone());
    let below_stack = pointer < stack.start && (pointer..stack.start + PAGE).contains(&address);
    let kind = match object {
        _ if !paging || signal != libc::SIGSEGV => Kind::InvalidAccess,
        _ if address < NULL_AREA as usize => Kind::NullDereference,
        Some(object) => object.fault_at(address),
        None if address.abs_diff(pointer) < 16 * PAGE && address != context.pc() || below_stack => {
            Kind::StackExhaustion
        }
        None => Kind::InvalidAccess,
    };
    let access = wrote.filter(|_| kind != Kind::StackExhaustion).map(|write| Access { write, size: 0 });
    Finding { access, signal: Some(signal), ..Finding::new(kind, address, object) }
}
