//! AArch64 Linux: the address space, thread-local storage, calling conventions and signal contexts.

use super::{Interrupted, MACHINE, SHADOW_OFFSET, Space, untagged};
use crate::thread::Local;
use core::arch::{asm, global_asm, naked_asm};
use coretrace_abi::layout::{RUN, VERDICT_LINE, VERDICT_PLACE};

/// The kernel puts a program at two thirds of the space, and libraries at the top or, with an unlimited stack, from a
/// quarter up. A narrow space has room only at that quarter, and such a program then starts again with a limit.
const fn space_of(bits: u32, page: usize) -> Space {
    Space::new(bits, page, if bits > 42 { 3 << (bits - 3) } else { 1 << (bits - 2) })
}

/// Only [`measure_space`] writes it.
static mut SPACE: Space = space_of(48, super::SMALLEST_PAGE);

/// Learns the size of pages, and that of the space from the first stack, which lies at its top.
pub fn measure_space() {
    let stack = crate::start::stack_end();
    let bits = [39, 42, 47].into_iter().find(|&bits| stack >> bits == 0).unwrap_or(48);
    // SAFETY: no other thread runs the runtime yet.
    unsafe { SPACE = space_of(bits, libc::getauxval(libc::AT_PAGESZ) as usize) };
}

#[inline(always)]
pub fn space() -> &'static Space {
    let space = &raw const SPACE;
    // SAFETY: no reference is held while the runtime starts.
    unsafe { &*space }
}

/// Defines a function that a program may replace, as a jump to `$target`.
macro_rules! export {
    ($name:expr, $target:path) => {
        define!($name, $target, "b {}");
    };
}

/// The same, for a target that takes four words and then a [`super::Caller`].
macro_rules! export_with_caller {
    ($name:expr, $target:path) => {
        define!($name, $target, "mov x4, x30", "mov x5, x29", "b {}");
    };
}

/// Defines a variadic function. Its target takes a [`VaList`] of all the arguments, the named ones too.
#[rustfmt::skip]
macro_rules! export_variadic {
    ($name:expr, $target:path) => {
        define!($name, $target,
            "stp x29, x30, [sp, #-240]!", ".cfi_def_cfa_offset 240", ".cfi_offset x29, -240", ".cfi_offset x30, -232",
            "mov x29, sp",
            "stp q0, q1, [sp, #48]", "stp q2, q3, [sp, #80]", "stp q4, q5, [sp, #112]", "stp q6, q7, [sp, #144]",
            "stp x0, x1, [sp, #176]", "stp x2, x3, [sp, #192]", "stp x4, x5, [sp, #208]", "stp x6, x7, [sp, #224]",
            "add x0, sp, #16", "add x1, sp, #240", "add x2, sp, #176", "mov w3, #-64", "mov w4, #-128",
            "stp x1, x1, [x0]", "str x2, [x0, #16]", "stp w3, w4, [x0, #24]",
            "bl {}",
            "ldp x29, x30, [sp], #240", ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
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
            "stp x29, x30, [sp, #-32]!", ".cfi_def_cfa_offset 32", ".cfi_offset x29, -32", ".cfi_offset x30, -24",
            "mov x29, sp", "stp x0, x1, [sp, #16]",
            "bl {}",
            "mov x16, x0", "ldp x0, x1, [sp, #16]",
            "ldp x29, x30, [sp], #32", ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
            "br x16"
        );
    };
}

/// The code that loads a symbol's address from the loader's table.
macro_rules! load_address {
    ($name:ident) => {
        concat!("adrp {0}, :got:", stringify!($name), "\nldr {0}, [{0}, :got_lo12:", stringify!($name), "]")
    };
}

/// C's `va_list`. The offsets count up to 0, at the ends of the saved registers.
#[derive(Clone)]
#[repr(C)]
pub struct VaList {
    stack: usize,
    integers_end: usize,
    floats_end: usize,
    integers: i32,
    floats: i32,
}

impl VaList {
    /// The next integer or pointer.
    pub unsafe fn word(&mut self) -> usize {
        let place = if self.integers < 0 {
            self.integers += 8;
            self.integers_end.wrapping_add_signed(self.integers as isize)
        } else {
            self.stack += 8;
            self.stack
        };
        // SAFETY: the caller says that there is such an argument.
        unsafe { *((place - 8) as *const usize) }
    }

    pub fn skip_float(&mut self, long: bool) {
        let size = if long { 16 } else { 8 };
        if self.floats < 0 {
            self.floats += 16;
        } else {
            self.stack = self.stack.next_multiple_of(size) + size;
        }
    }
}

#[inline(always)]
pub fn local() -> *mut Local {
    let (thread, offset): (usize, usize);
    // SAFETY: the initial-exec sequence for `__ct_frames`.
    unsafe {
        asm!(
            "mrs {0}, tpidr_el0", "adrp {1}, :gottprel:__ct_frames", "ldr {1}, [{1}, :gottprel_lo12:__ct_frames]",
            out(reg) thread, out(reg) offset, options(pure, nomem, nostack, preserves_flags),
        );
    }
    thread.wrapping_add(offset) as *mut Local
}

#[inline(always)]
pub fn stack_pointer() -> usize {
    let pointer;
    // SAFETY: reads a register.
    unsafe { asm!("mov {}, sp", out(reg) pointer, options(nomem, nostack, preserves_flags)) };
    pointer
}

/// A return address as a frame record has it, less the code that pointer authentication puts in its upper bits.
#[inline(always)]
pub fn return_address(saved: usize) -> usize {
    saved & (space().limit - 1)
}

#[inline(always)]
pub fn prefetch(address: usize) {
    // SAFETY: a prefetch cannot fault.
    unsafe { asm!("prfm pldl1keep, [{}]", in(reg) address, options(readonly, nostack, preserves_flags)) };
}

/// Returns the kernel's own result, a negated error number on failure, and leaves `errno` alone.
pub unsafe fn syscall<const N: usize>(number: libc::c_long, arguments: [usize; N]) -> isize {
    let at = |index: usize| arguments.get(index).copied().unwrap_or(0);
    let result;
    // SAFETY: the caller vouches for the call.
    unsafe {
        asm!(
            "svc #0", in("x8") number, inlateout("x0") at(0) as isize => result,
            in("x1") at(1), in("x2") at(2), in("x3") at(3), in("x4") at(4), in("x5") at(5), options(nostack),
        );
    }
    result
}

/// Calls `then` with `argument` and the lowest address of a stack that holds all the caller's registers.
#[rustfmt::skip]
#[unsafe(naked)]
pub extern "C" fn with_registers_saved(argument: usize, then: extern "C" fn(usize, usize)) {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-160]!", ".cfi_def_cfa_offset 160", ".cfi_offset x29, -160", ".cfi_offset x30, -152",
        "mov x29, sp",
        "stp x19, x20, [sp, #16]", "stp x21, x22, [sp, #32]", "stp x23, x24, [sp, #48]", "stp x25, x26, [sp, #64]",
        "stp x27, x28, [sp, #80]",
        "stp d8, d9, [sp, #96]", "stp d10, d11, [sp, #112]", "stp d12, d13, [sp, #128]", "stp d14, d15, [sp, #144]",
        "mov x2, x1", "mov x1, sp", "blr x2",
        "ldp x29, x30, [sp], #160", ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

#[rustfmt::skip]
#[unsafe(naked)]
pub(super) unsafe extern "C" fn call_on_stack(argument: usize, top: usize, function: extern "C" fn(usize)) {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-16]!", ".cfi_def_cfa_offset 16", ".cfi_offset x29, -16", ".cfi_offset x30, -8",
        "mov x29, sp", ".cfi_def_cfa_register x29",
        "mov sp, x1", "blr x2", "mov sp, x29",
        "ldp x29, x30, [sp], #16", ".cfi_def_cfa sp, 0", ".cfi_restore x29", ".cfi_restore x30",
        "ret",
        ".cfi_endproc",
    )
}

/// Zeroes the stack from `low` up to the caller's frame.
#[rustfmt::skip]
#[unsafe(naked)]
pub unsafe extern "C" fn wipe_stack(low: usize) {
    naked_asm!("mov x1, sp", "2: sub x1, x1, #16", "cmp x1, x0", "b.lo 3f", "stp xzr, xzr, [x1]", "b 2b", "3: ret")
}

/// The kernel's `struct sigaction`, for the signals that libc keeps to itself.
#[derive(Default)]
#[repr(C)]
pub struct KernelAction([usize; 4]);

impl KernelAction {
    pub fn new(handler: extern "C" fn()) -> Self {
        Self([handler as usize, libc::SA_RESTART as usize, 0, usize::MAX])
    }
}

impl Interrupted {
    /// How far it lies above the stack pointer with which its handler was called.
    pub const DEPTH: usize = size_of::<libc::siginfo_t>();

    pub fn pc(&self) -> usize {
        self.0.uc_mcontext.pc as usize
    }

    pub fn stack_pointer(&self) -> usize {
        self.0.uc_mcontext.sp as usize
    }

    pub fn registers(&self) -> impl Iterator<Item = usize> {
        self.0.uc_mcontext.regs.iter().map(|&value| value as usize)
    }

    /// The exception's syndrome. It is one of the records after the registers, each of which starts with its kind and size.
    fn syndrome(&self) -> Option<u64> {
        const ESR_MAGIC: u32 = 0x4553_5201;
        let mut record = (&raw const self.0.uc_mcontext.pstate as usize + 8).next_multiple_of(16);
        // SAFETY: the kernel's list, which ends with a record of no size.
        unsafe {
            while let [kind, size @ (1..)] = *(record as *const [u32; 2]) {
                if kind == ESR_MAGIC {
                    return Some(*((record + 8) as *const u64));
                }
                record += size as usize;
            }
        }
        None
    }

    /// Whether the fault was a write, if it was at an address that a page can have.
    pub fn wrote(&self) -> Option<bool> {
        const DATA_ABORT: u64 = 0x24;
        let address = untagged(self.0.uc_mcontext.fault_address as usize);
        (address < space().limit).then(|| match self.syndrome() {
            Some(syndrome) => syndrome >> 26 & 0x3f == DATA_ABORT && syndrome >> 6 & 1 != 0,
            // SAFETY: an emulator may give no syndrome, and the instruction has been fetched.
            None => address != self.pc() && is_store(unsafe { (self.pc() as *const u32).read_unaligned() }),
        })
    }

    /// Steps back into the call that jumped to a bad address, from where the stack can be unwound.
    pub unsafe fn undo_call(&mut self) {
        self.0.uc_mcontext.pc = self.0.uc_mcontext.regs[30].wrapping_sub(4);
    }
}

/// Takes an access to memory. Bit 22 marks a load, and so does bit 23 for one of an integer with its sign.
fn is_store(instruction: u32) -> bool {
    let is_of_one_integer = instruction >> 26 & 0b1111 == 0b1110;
    instruction >> 22 & if is_of_one_integer { 0b11 } else { 0b01 } == 0
}

/// Whether these bytes, which precede an address, end with `bl`, `blr` or one of its authenticating forms.
pub fn ends_with_call([.., a, b, c, d]: [u8; 7]) -> bool {
    let instruction = u32::from_le_bytes([a, b, c, d]);
    instruction >> 26 == 0b10_0101 || instruction & 0xfeff_f000 == 0xd63f_0000
}

// Instrumented code calls these with LLVM's `preserve_all` convention, which also keeps x9 to x15 and all of q8 to q31.
// A linker's veneer or stub changes only x16 and x17, and `variant_pcs` keeps the loader from binding them lazily. Each
// settles the common case itself, and otherwise saves those registers and calls a Rust function.
global_asm!(
    ".pushsection .text.exports, \"ax\"",
    ".macro ct_entry name",
    ".p2align 4", ".globl \\name", ".type \\name, @function", ".variant_pcs \\name", "\\name: .cfi_startproc",
    ".endm",
    ".macro ct_integers verb",
    "\\verb x9, x10, [sp, #16]", "\\verb x11, x12, [sp, #32]", "\\verb x13, x14, [sp, #48]", "\\verb x15, xzr, [sp, #64]",
    ".endm",
    ".macro ct_vectors verb",
    "add x17, sp, #80",
    "\\verb {{v8.2d-v11.2d}}, [x17], #64", "\\verb {{v12.2d-v15.2d}}, [x17], #64", "\\verb {{v16.2d-v19.2d}}, [x17], #64",
    "\\verb {{v20.2d-v23.2d}}, [x17], #64", "\\verb {{v24.2d-v27.2d}}, [x17], #64", "\\verb {{v28.2d-v31.2d}}, [x17]",
    ".endm",
    // Ends an entry with a call of its target.
    ".macro ct_save_and_call target, vectors=1",
    "stp x29, x30, [sp, #-464]!", ".cfi_def_cfa_offset 464", ".cfi_offset x29, -464", ".cfi_offset x30, -456",
    "mov x29, sp",
    "ct_integers stp", ".if \\vectors", "ct_vectors st1", ".endif",
    "bl \\target",
    "ct_integers ldp", ".if \\vectors", "ct_vectors ld1", ".endif",
    "ldp x29, x30, [sp], #464", ".cfi_def_cfa_offset 0", ".cfi_restore x29", ".cfi_restore x30",
    "ret", ".cfi_endproc",
    ".endm",
    // Compares the shadow of x0, plus its place in the granule, plus the size in x1, with RUN.
    ".macro ct_access verb, general",
    ".irp size, 1, 2, 4, 8, 16",
    "ct_entry __ct_\\verb\\size", "mov x1, #\\size", "b .Lct_\\verb", ".cfi_endproc",
    ".endr",
    "ct_entry __ct_\\verb",
    ".Lct_\\verb:",
    "ubfx x16, x0, #3, #{address_bits} - 3", "mov x17, #{shadow}", "ldrb w16, [x16, x17]",
    "and x17, x0, #7", "add x16, x16, x17", "add x16, x16, x1",
    "cmp x16, #{run}", "b.hi 2f", "ret",
    "2: ct_save_and_call \\general",
    ".endm",
    "ct_access load, {load}",
    "ct_access store, {store}",
    "ct_entry __ct_outside", "ct_save_and_call {outside}",
    "ct_entry __ct_overlap", "ct_save_and_call {overlap}",
    "ct_entry __ct_division", "ct_save_and_call {division}",
    "ct_entry __ct_vcall_object", "ct_save_and_call {vcall_object}",
    "ct_entry __ct_vcall_trace", "ct_save_and_call {vcall_trace}",
    // Looks for the ticket in x2 in the whole of its line.
    "ct_entry __ct_vcall_table",
    "adrp x16, :got:__ct_verdicts", "ldr x16, [x16, :got_lo12:__ct_verdicts]",
    "and x17, x2, #{verdict_place} & -{verdict_line}", "add x16, x16, x17",
    "2: ldr x17, [x16], #8", "cmp x17, x2", "b.ne 3f", "ret",
    "3: tst x16, #{verdict_line} - 1", "b.ne 2b",
    "ct_save_and_call {vcall_table}",
    // Whether a loop's whole range is valid, by the `preserve_most` convention.
    "ct_entry __ct_valid", "ct_save_and_call {valid}, 0",
    ".popsection",
    address_bits = const MACHINE.address_mask().count_ones(),
    shadow = const SHADOW_OFFSET,
    run = const RUN,
    valid = sym crate::check::whole_range_valid,
    load = sym crate::exports::compiled::load,
    store = sym crate::exports::compiled::store,
    outside = sym crate::exports::compiled::outside,
    overlap = sym crate::exports::compiled::overlap,
    division = sym division,
    verdict_place = const VERDICT_PLACE,
    verdict_line = const VERDICT_LINE,
    vcall_object = sym crate::vcalls::check_object,
    vcall_table = sym crate::vcalls::check_table,
    vcall_trace = sym crate::vcalls::trace,
);

/// The processor would go on with a wrong quotient.
extern "C" fn division() {
    crate::report::Finding::bad_division().raise();
}

/// clang calls it to check a product of 128 bits, and libgcc has none. A signed check here would call it again.
extern "C" fn multiply_wide(left: i128, right: i128, overflowed: &mut i32) -> i128 {
    let most = i128::MAX as u128 + u128::from((left < 0) != (right < 0));
    *overflowed = left.unsigned_abs().checked_mul(right.unsigned_abs()).is_none_or(|size| size > most).into();
    left.wrapping_mul(right)
}

export!("__muloti4", multiply_wide);
