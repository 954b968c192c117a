//! What a signal says of the program, and the finding that it makes.

use crate::platform::{Interrupted, SMALLEST_PAGE, loader, local, space, sys};
use crate::report::{self, Buffer, Finding};
use crate::stack::{self, DEPTH, Stack};
use crate::{locate, metadata, options, shadow, thread, unset};
use core::ffi::c_int;
use core::fmt::Write;
use coretrace_abi::event::{Access, Kind};
use coretrace_abi::layout::NULL_AREA;

/// Valid when zero.
#[derive(Clone, Copy)]
pub struct Crash {
    pub signal: c_int,
    /// An instruction raised it. Otherwise a process sent it.
    pub is_fault: bool,
    code: c_int,
    address: usize,
    pc: usize,
    stack_pointer: usize,
    /// Whether the page fault was a write, if it was a page fault.
    wrote: Option<bool>,
    /// On the stack of the handler, and valid while that runs.
    context: *mut Interrupted,
}

fn passes_through(stack: &Stack, function: &str) -> bool {
    loader::first(function).is_some_and(|it| stack.iter().any(|&address| it.extent().contains(&(address - 1))))
}

/// Whether this thread is inside `abort`.
pub fn is_aborting() -> bool {
    Stack::unwind(8).is_some_and(|stack| passes_through(&stack, "abort"))
}

/// What glibc printed before it aborted, which it keeps for core dumps.
fn last_words() -> &'static str {
    // SAFETY: a pointer that is null, or to a 32-bit size and a C string.
    let message = unsafe { (loader::address("__abort_msg") as *const *const u32).as_ref() };
    message
        .filter(|message| !message.is_null())
        .map_or("", |message| report::string(message.wrapping_add(1).cast()).trim())
}

impl Crash {
    pub fn new(signal: c_int, info: &libc::siginfo_t, context: &mut Interrupted) -> Self {
        let (code, is_fault) = (info.si_code, info.si_code > 0);
        // SAFETY: the signal of a fault has an address.
        let address = if is_fault { unsafe { info.si_addr() as usize } } else { 0 };
        let wrote = if is_fault { context.wrote() } else { None };
        Self {
            signal,
            is_fault,
            code,
            address,
            pc: context.pc(),
            stack_pointer: context.stack_pointer(),
            wrote,
            context,
        }
    }

    /// Whether this thread is still inside the handler of this very signal.
    pub fn is_being_handled(&self) -> bool {
        // SAFETY: the context is on the stack.
        stack::has_frame_at(self.context as usize - Interrupted::DEPTH) && unsafe { (*self.context).pc() } == self.pc
    }

    /// This crash again, if a later signal has come at the same instruction: one that its handler raised.
    pub fn raised_again(self, later: &Self) -> Option<Self> {
        ((self.pc, self.stack_pointer) == (later.pc, later.stack_pointer))
            .then_some(Self { context: later.context, ..self })
    }

    /// The unwinder may crash on a stack that is damaged, and then the first fault is told without it.
    pub fn is_unwinders(&self) -> bool {
        // SAFETY: this thread's variables.
        self.is_fault && unsafe { !(*local()).crash.is_null() }
    }

    pub fn is_on_heap(&self) -> bool {
        self.wrote.is_some() && space().large_heap.contains(&self.address)
    }

    pub fn is_stack_overflow(&self) -> bool {
        let (stack, pointer) = (thread::current().map_or(0..0, |thread| thread.stack.clone()), self.stack_pointer);
        let below_stack = pointer < stack.start && (pointer..stack.start + space().page).contains(&self.address);
        let near = self.address.abs_diff(pointer) < 16 * SMALLEST_PAGE && self.address != self.pc;
        self.signal == libc::SIGSEGV && self.wrote.is_some() && (near || below_stack && stack.start - pointer < 1 << 30)
    }

    /// Reports it as the end of the program, unless that has been explained. Its handler must still be running.
    pub fn report(self) {
        // SAFETY: this thread's variables, and the context of a handler that will not return to it.
        unsafe {
            let local = local();
            if (*local).crash.is_null() {
                if options::any(options::ENDING) {
                    return;
                }
                (*local).crash = metadata::keep(self.finding());
                if matches!(self.signal, libc::SIGSEGV | libc::SIGBUS) && self.is_fault && self.address == self.pc {
                    (*self.context).undo_call();
                }
                (*local).crash_pc = (*self.context).pc();
                sys::unblock(super::FAULTS);
            }
            let pc = Some((*local).crash_pc).filter(|&pc| pc != 0);
            let stack = Stack::unwind_from(pc, DEPTH).unwrap_or(Stack::of(pc.map(|pc| pc + 1).as_slice()));
            let finding = *(*local).crash;
            if finding.signal == Some(libc::SIGABRT) { explain_abort(finding, &stack) } else { finding }
                .report_last(&stack);
            (*local).crash = core::ptr::null();
            // Not before: another thread that crashes must wait for this report, rather than end the process.
            options::set(options::ENDING);
        }
    }

    fn finding(&self) -> Finding<'static> {
        const FPE_INTDIV: c_int = 1;
        // SAFETY: the handler is still running.
        let holds_pattern = || unsafe { (*self.context).registers() }.any(unset::is_pattern);
        let (kind, detail) = match self.signal {
            libc::SIGSEGV | libc::SIGBUS if self.is_fault && self.wrote.is_none() && holds_pattern() => {
                (Kind::UninitializedRead, "a pointer that was never set is used here")
            }
            libc::SIGSEGV | libc::SIGBUS if self.is_fault => return self.bad_access(),
            libc::SIGFPE if self.code == FPE_INTDIV => {
                return Finding { signal: Some(self.signal), ..Finding::bad_division() };
            }
            libc::SIGILL | libc::SIGTRAP if self.is_fault => {
                (Kind::FatalSignal, "a trap, as of a failed check, or an instruction that this processor lacks")
            }
            _ => (Kind::FatalSignal, ""),
        };
        Finding { signal: Some(self.signal), detail, ..Finding::new(kind, 0, None) }
    }

    fn bad_access(&self) -> Finding<'static> {
        let (mut address, mut wrote, paging) = (self.address, self.wrote, self.wrote.is_some());
        // The check of a wild pointer faults before the access does.
        if shadow::gap().contains(&address) && wrote == Some(false) {
            (address, wrote) = (shadow::source(address), None);
        }
        let object = locate::object_near(address).filter(|_| paging);
        let kind = match object {
            _ if !paging || self.signal != libc::SIGSEGV => Kind::InvalidAccess,
            _ if address < NULL_AREA as usize => Kind::NullDereference,
            Some(object) => object.fault_at(address),
            None if self.is_stack_overflow() => Kind::StackExhaustion,
            None => Kind::InvalidAccess,
        };
        let access = wrote.filter(|_| kind != Kind::StackExhaustion).map(|write| Access { write, size: 0 });
        Finding { access, signal: Some(self.signal), ..Finding::new(kind, address, object) }
    }
}

fn explain_abort(finding: Finding<'static>, stack: &Stack) -> Finding<'static> {
    // SAFETY: this thread's variables.
    let [function, condition] = unsafe { (*local()).failed_assertion };
    let (kind, detail) = if !condition.is_null() {
        let text = metadata::keep(Buffer::<800>::new());
        let _ = write!(text, "`{}` is false in {}", report::string(condition), report::string(function));
        (Kind::AssertionFailure, text.as_str())
    } else if passes_through(stack, "__assert_fail") {
        // The words start with the program's name and the place.
        let words = last_words();
        (Kind::AssertionFailure, words.find("Assertion `").map_or(words, |start| &words[start..]))
    } else if passes_through(stack, "_ZNSt3__122__libcpp_verbose_abortEPKcz") {
        (Kind::AssertionFailure, "a check of the C++ library has failed")
    } else if passes_through(stack, "_ZSt9terminatev") {
        (Kind::FatalSignal, "`std::terminate` was called, as for an exception that nothing catches")
    } else {
        (Kind::FatalSignal, last_words())
    };
    Finding { kind, detail, ..finding }
}
