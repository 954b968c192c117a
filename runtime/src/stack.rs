//! Call stacks, as return addresses.

use crate::platform::{self, local, maps::module_at, sys};
use core::ffi::{c_int, c_void};
use core::ops::Deref;

pub const DEPTH: usize = 64;

/// Takes a frame, and says whether to go on to the next.
type Visitor<'a> = &'a mut dyn FnMut(*mut c_void) -> bool;

#[allow(improper_ctypes, reason = "the unwinder only hands the visitor back")]
unsafe extern "C" {
    // The ends of the runtime's own code, from `link/runtime.ld`.
    static __ct_text_start: u8;
    static __ct_text_end: u8;

    fn _Unwind_Backtrace(visit: extern "C" fn(*mut c_void, &mut Visitor) -> c_int, visitor: &mut Visitor) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
    fn _Unwind_GetCFA(frame: *mut c_void) -> usize;
}

core::arch::global_asm!(".hidden __ct_text_start", ".hidden __ct_text_end");
#[cfg(test)]
core::arch::global_asm!(
    ".irp end, __ct_text_start, __ct_text_end, __ct_hidden_start, __ct_hidden_end",
    ".globl \\end",
    "\\end:",
    ".endr"
);

pub fn is_runtime(address: usize) -> bool {
    (&raw const __ct_text_start as usize..&raw const __ct_text_end as usize).contains(&address)
}

/// Visits this thread's frames, from the innermost. Returns false if the unwinder itself is the caller.
fn walk(mut visitor: Visitor) -> bool {
    extern "C" fn visit(frame: *mut c_void, visitor: &mut Visitor) -> c_int {
        const GO_ON: c_int = 0;
        const STOP: c_int = 4;
        if visitor(frame) { GO_ON } else { STOP }
    }
    // SAFETY: this thread's variables, and a function that takes the visitor.
    unsafe {
        if core::ptr::replace(&raw mut (*local()).unwinding, true) {
            return false;
        }
        sys::keeping_errno(|| _Unwind_Backtrace(visit, &mut visitor));
        (*local()).unwinding = false;
    }
    true
}

/// Whether a call that is still running was made with the stack pointer here.
pub fn has_frame_at(pointer: usize) -> bool {
    let mut found = false;
    walk(&mut |frame| {
        // SAFETY: the unwinder's own handle.
        found = unsafe { _Unwind_GetCFA(frame) } == pointer;
        !found
    });
    found
}

pub struct Stack {
    addresses: [usize; DEPTH],
    length: usize,
}

impl Deref for Stack {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.addresses[..self.length]
    }
}

impl Stack {
    /// Leaves the runtime's own frames out.
    pub fn of(addresses: &[usize]) -> Self {
        let mut stack = Self { addresses: [0; DEPTH], length: 0 };
        addresses.iter().for_each(|&address| stack.push(address));
        stack
    }

    pub fn push(&mut self, address: usize) {
        if self.length < DEPTH && address != 0 && !is_runtime(address) {
            self.addresses[self.length] = address;
            self.length += 1;
        }
    }

    /// This thread's stack by the unwinding tables, to the given depth. `None` if the unwinder itself is the caller.
    pub fn unwind(depth: usize) -> Option<Self> {
        Self::unwind_from(None, depth)
    }

    /// The same, from the instruction that a signal interrupted.
    pub fn unwind_from(mut awaited: Option<usize>, depth: usize) -> Option<Self> {
        let mut stack = Self::of(&[]);
        let walked = walk(&mut |frame| {
            // SAFETY: the unwinder's own handle.
            let address = unsafe { _Unwind_GetIP(frame) };
            match awaited.take_if(|pc| *pc == address) {
                Some(pc) => stack.push(pc + 1),
                None if awaited.is_none() => stack.push(address),
                None => {}
            }
            stack.len() < depth
        });
        (walked && awaited.is_none()).then_some(stack)
    }

    /// Cuts a stack that was guessed from frame pointers at the first address that no call returns to.
    pub fn verified(mut self) -> Self {
        let returns_here = |&&address: &&usize| {
            let code = address.saturating_sub(7);
            // SAFETY: the bytes are in a module's code.
            [code, address].iter().all(|&at| module_at(at).is_some_and(|module| module.code))
                && platform::ends_with_call(unsafe { *(code as *const [u8; 7]) })
        };
        self.length = self.length.min(1 + self.iter().skip(1).take_while(returns_here).count());
        self
    }
}
