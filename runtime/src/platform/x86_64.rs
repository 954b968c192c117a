//! x86-64 Linux: the address space, thread-local storage, calling conventions and signal contexts.

use super::{Interrupted, SHADOW_OFFSET, SMALLEST_PAGE, Space};
use crate::thread::Local;
use core::arch::{asm, global_asm, naked_asm};
use coretrace_abi::layout::{RUN, VERDICT_LINE, VERDICT_PLACE};

/// The areas lie between the places where the kernel puts libraries with an unlimited stack and with the legacy layout.
const SPACE: Space = Space::new(47, SMALLEST_PAGE, 0x1800_0000_0000);

/// Every kernel has the same.
pub fn measure_space() {}

#[inline(always)]
pub fn space() -> &'static Space {
    &SPACE
}

/// Defines a function that a program may replace, as a jump to `$target`.
macro_rules! export {
    ($name:expr, $target:path) => {
        define!($name, $target, "jmp {}");
    };
}

/// The same, for a target that takes four words and then a [`super::Caller`].
macro_rules! export_with_caller {
    ($name:expr, $target:path) => {
        define!($name, $target, "mov r8, [rsp]", "mov r9, rbp", "jmp {}");
    };
}

/// Defines a variadic function. Its target takes a [`VaList`] of all the arguments, the named ones too.
#[rustfmt::skip]
macro_rules! export_variadic {
    ($name:expr, $target:path) => {
        define!($name, $target,
            "sub rsp, 216", ".cfi_adjust_cfa_offset 216",
            "mov [rsp], rdi", "mov [rsp + 8], rsi", "mov [rsp + 16], rdx",
            "mov [rsp + 24], rcx", "mov [rsp + 32], r8", "mov [rsp + 40], r9",
            ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "movups [rsp + 48 + 16 * \\n], xmm\\n", ".endr",
            "lea rdi, [rsp + 176]",
            "mov dword ptr [rdi], 0", "mov dword ptr [rdi + 4], 48",
            "lea rax, [rsp + 224]", "mov [rdi + 8], rax", "mov [rdi + 16], rsp",
            "call {}",
            "add rsp, 216", ".cfi_adjust_cfa_offset -216",
            "ret"
        );
    };
}

/// Defines a function that must see who calls it. Its target takes the first two arguments, and gives the function to
/// go on to with them.
#[rustfmt::skip]
macro_rules! export_before {
    ($name:expr, $target:path) => {
        define!($name, $target,
            ".irp r, rdi, rsi, rsi", "push \\r", ".cfi_adjust_cfa_offset 8", ".endr",
            "call {}",
            ".irp r, rsi, rsi, rdi", "pop \\r", ".cfi_adjust_cfa_offset -8", ".endr",
            "jmp rax"
        );
    };
}

/// The code that loads a symbol's address from the loader's table.
macro_rules! load_address {
    ($name:ident) => {
        concat!("mov {}, [rip + ", stringify!($name), "@GOTPCREL]")
    };
}

/// C's `va_list`.
#[derive(Clone)]
#[repr(C)]
pub struct VaList {
    integers: u32,
    floats: u32,
    stack: usize,
    registers: usize,
}

impl VaList {
    /// The next integer or pointer.
    pub unsafe fn word(&mut self) -> usize {
        let place = if self.integers < 48 {
            self.integers += 8;
            self.registers + self.integers as usize
        } else {
            self.stack += 8;
            self.stack
        };
        // SAFETY: the caller says that there is such an argument.
        unsafe { *((place - 8) as *const usize) }
    }

    pub fn skip_float(&mut self, long: bool) {
        if long {
            self.stack = self.stack.next_multiple_of(16) + 16;
        } else if self.floats < 176 {
            self.floats += 16;
        } else {
            self.stack += 8;
        }
    }
}

#[inline(always)]
pub fn local() -> *mut Local {
    let local;
    // SAFETY: the initial-exec sequence for `__ct_frames`.
    unsafe {
        asm!("mov {0}, fs:0", "add {0}, [rip + __ct_frames@gottpoff]", out(reg) local, options(pure, nomem, nostack));
    }
    local
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register.
    unsafe { asm!("mov {}, rsp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// A return address as a frame record has it.
#[inline(always)]
pub fn return_address(saved: usize) -> usize {
    saved
}

#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch cannot fault.
    unsafe { asm!("prefetcht0 [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}

/// Returns the kernel's own result, a negated error number on failure, and leaves `errno` alone.
pub unsafe fn syscall<const N: usize>(number: libc::c_long, arguments: [usize; N]) -> isize {
    let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller vouches for the call.
    unsafe {
        asm!(
            "syscall", inlateout("rax") number as isize => result,
            in("rdi") at(0), in("rsi") at(1), in("rdx") at(2), in("r10") at(3), in("r8") at(4), in("r9") at(5),
            lateout("rcx") _, lateout("r11") _, options(nostack),
        );
    }
    result
}

/// Calls `then` with `argument` and the lowest address of a stack that holds all the caller's registers.
#[unsafe(naked)]
pub extern "C" fn with_registers_saved(argument: usize, then: extern "C" fn(usize, usize)) {
    naked_asm!(
        ".cfi_startproc",
        ".irp r, rbx, rbp, r12, r13, r14, r15, rbx",
        "push \\r",
        ".cfi_adjust_cfa_offset 8",
        ".endr",
        "mov rax, rsi",
        "mov rsi, rsp",
        "call rax",
        "add rsp, 56",
        ".cfi_adjust_cfa_offset -56",
        "ret",
        ".cfi_endproc",
    )
}

#[rustfmt::skip]
#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_on_stack(argument: usize, top: usize, function: extern "C" fn(usize)) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp", ".cfi_adjust_cfa_offset 8", ".cfi_offset rbp, -16",
        "mov rbp, rsp", ".cfi_def_cfa_register rbp",
        "mov rsp, rsi", "call rdx", "leave", ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

/// Zeroes the stack from `low` up to the caller's frame.
#[unsafe(naked)]
pub unsafe extern "C" fn wipe_stack(low: usize) {
    naked_asm!("mov rcx, rsp", "sub rcx, rdi", "jbe 2f", "xor eax, eax", "rep stosb", "2: ret")
}

/// The kernel's `struct sigaction`, for the signals that libc keeps to itself.
#[derive(Default)]
#[repr(C)]
pub struct KernelAction([usize; 4]);

impl KernelAction {
    pub fn new(handler: extern "C" fn()) -> Self {
        #[unsafe(naked)]
        extern "C" fn restore() {
            naked_asm!("mov eax, 15", "syscall")
        }
        const SA_RESTORER: usize = 0x0400_0000;
        Self([handler as usize, SA_RESTORER | libc::SA_RESTART as usize, restore as *const () as usize, usize::MAX])
    }
}

impl Interrupted {
    /// How far it lies above the stack pointer with which its handler was called.
    pub const DEPTH: usize = 0;

    pub fn pc(&self) -> usize {
        self.0.uc_mcontext.gregs[libc::REG_RIP as usize] as usize
    }

    pub fn stack_pointer(&self) -> usize {
        self.0.uc_mcontext.gregs[libc::REG_RSP as usize] as usize
    }

    pub fn registers(&self) -> impl Iterator<Item = usize> {
        self.0.uc_mcontext.gregs[..libc::REG_RSP as usize].iter().map(|&value| value as usize)
    }

    /// Whether the page fault was a write, if it was a page fault.
    pub fn wrote(&self) -> Option<bool> {
        let registers = &self.0.uc_mcontext.gregs;
        (registers[libc::REG_TRAPNO as usize] == 14).then_some(registers[libc::REG_ERR as usize] & 2 != 0)
    }

    /// Steps back into the call that jumped to a bad address, from where the stack can be unwound.
    pub unsafe fn undo_call(&mut self) {
        // SAFETY: the call has just pushed its return address.
        let back = unsafe { *(self.stack_pointer() as *const i64) };
        self.0.uc_mcontext.gregs[libc::REG_RIP as usize] = back - 1;
        self.0.uc_mcontext.gregs[libc::REG_RSP as usize] += 8;
    }
}

/// Whether these bytes, which precede an address, end with a call instruction.
pub fn ends_with_call(code: [u8; 7]) -> bool {
    code[2] == 0xe8 || [0, 1, 3, 4, 5].iter().any(|&at| code[at] == 0xff && code[at + 1] & 0x38 == 0x10)
}

// Instrumented code calls these with LLVM's `preserve_all` convention, so that a failed fast check costs its function
// no spills: only r11 and a result may change. Each settles the common case itself, and otherwise saves every register
// and calls the Rust function in r11.
global_asm!(
    ".pushsection .text.exports, \"ax\"",
    ".macro ct_entry name",
    ".p2align 4", ".globl \\name", ".type \\name, @function", "\\name: .cfi_startproc",
    ".endm",
    // Compares the shadow of rdi, plus its place in the granule, plus a size, with RUN.
    ".macro ct_compare size",
    "push rdi", ".cfi_adjust_cfa_offset 8",
    "mov r11, rdi", "shr r11, 3", "movzx r11d, byte ptr [r11 + {shadow}]",
    "and edi, 7", "add r11, rdi", "add r11, \\size",
    "pop rdi", ".cfi_adjust_cfa_offset -8",
    "cmp r11, {run}",
    ".endm",
    ".macro ct_sized name, size, general",
    "ct_entry \\name",
    "ct_compare \\size", "ja 2f", "ret",
    "2: push rsi", ".cfi_adjust_cfa_offset 8",
    "mov esi, \\size", "lea r11, [rip + \\general]", "call .Lct_save_and_call",
    "pop rsi", ".cfi_adjust_cfa_offset -8",
    "ret", ".cfi_endproc",
    ".endm",
    ".irp size, 1, 2, 4, 8, 16",
    "ct_sized __ct_load\\size, \\size, {load}",
    "ct_sized __ct_store\\size, \\size, {store}",
    ".endr",
    ".macro ct_saving name, target",
    "ct_entry \\name", "lea r11, [rip + \\target]", "jmp .Lct_save_and_call", ".cfi_endproc",
    ".endm",
    ".macro ct_unsized name, general",
    "ct_entry \\name",
    "ct_compare rsi", "ja 2f", "ret",
    "2: lea r11, [rip + \\general]", "jmp .Lct_save_and_call", ".cfi_endproc",
    ".endm",
    "ct_unsized __ct_load, {load}",
    "ct_unsized __ct_store, {store}",
    "ct_saving __ct_outside, {outside}",
    "ct_saving __ct_overlap, {overlap}",
    "ct_saving __ct_vcall_object, {vcall_object}",
    "ct_saving __ct_vcall_trace, {vcall_trace}",
    // Looks for the ticket in rdx in the whole of its line.
    "ct_entry __ct_vcall_table",
    "mov r11d, edx", "and r11d, {verdict_place} & -{verdict_line}", "add r11, [rip + __ct_verdicts@GOTPCREL]",
    "2: cmp rdx, [r11]", "je 3f", "add r11, 8", "test r11b, {verdict_line} - 1", "jnz 2b",
    "lea r11, [rip + {vcall_table}]", "jmp .Lct_save_and_call",
    "3: ret", ".cfi_endproc",
    // Whether a loop's whole range is valid, by the `preserve_most` convention. The range may be anywhere.
    "ct_entry __ct_valid",
    "mov rax, {lowest}", "add rax, rdi", "mov r11, {span}", "cmp rax, r11", "jae 2f",
    "cmp rsi, {run}", "ja 2f",
    "ct_compare rsi", "setbe al", "ret",
    "2:",
    ".irp r, rcx, rdx, rsi, rdi, r8, r9, r10", "push \\r", ".cfi_adjust_cfa_offset 8", ".endr",
    "call {valid}",
    ".irp r, r10, r9, r8, rdi, rsi, rdx, rcx", "pop \\r", ".cfi_adjust_cfa_offset -8", ".endr",
    "ret", ".cfi_endproc",
    ".Lct_save_and_call: .cfi_startproc",
    "push rbp", ".cfi_adjust_cfa_offset 8", ".cfi_offset rbp, -16",
    "mov rbp, rsp", ".cfi_def_cfa_register rbp",
    ".irp r, rax, rcx, rdx, rsi, rdi, r8, r9, r10", "push \\r", ".endr",
    "sub rsp, 2752", "and rsp, -64",
    "mov r10, rdx", "xor edx, edx", "mov eax, 0xe7",
    ".irp n, 0, 1, 2, 3, 4, 5, 6, 7", "mov [rsp + 512 + 8 * \\n], rdx", ".endr",
    "xsave [rsp]",
    "mov rdx, r10", "call r11",
    "xor edx, edx", "mov eax, 0xe7", "xrstor [rsp]",
    "lea rsp, [rbp - 64]",
    ".irp r, r10, r9, r8, rdi, rsi, rdx, rcx, rax", "pop \\r", ".endr",
    "pop rbp", ".cfi_def_cfa rsp, 8",
    "ret", ".cfi_endproc",
    ".popsection",
    shadow = const SHADOW_OFFSET,
    run = const RUN,
    lowest = const -(SPACE.shadow.end as isize),
    span = const SPACE.limit - SPACE.shadow.end,
    valid = sym crate::check::whole_range_valid,
    load = sym crate::exports::compiled::load,
    store = sym crate::exports::compiled::store,
    outside = sym crate::exports::compiled::outside,
    overlap = sym crate::exports::compiled::overlap,
    verdict_place = const VERDICT_PLACE,
    verdict_line = const VERDICT_LINE,
    vcall_object = sym crate::vcalls::check_object,
    vcall_table = sym crate::vcalls::check_table,
    vcall_trace = sym crate::vcalls::trace,
);
