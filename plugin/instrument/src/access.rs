//! The reads and writes that an instruction makes.

use crate::context::{Context, called};
use crate::vectors;
use coretrace_llvm::read::{Opcode, Value};

#[derive(Clone, Copy)]
pub struct Access<'m> {
    pub instruction: Value<'m>,
    pub pointer: Value<'m>,
    /// An integer.
    pub size: Value<'m>,
    pub write: bool,
    pub alignment: u64,
    /// It is its instruction's only access in that direction, and so the instruction can carry marks for it.
    markable: bool,
}

/// What has been settled about an access.
#[derive(Clone, Copy)]
pub enum Mark {
    /// It is checked against the bounds of its object.
    Bounded,
    /// It needs no further check at all.
    Covered,
}

impl<'m> Access<'m> {
    /// One of several that an instruction makes, at any alignment.
    pub fn unmarkable(instruction: Value<'m>, pointer: Value<'m>, size: Value<'m>, write: bool) -> Self {
        Self { instruction, pointer, size, write, alignment: 1, markable: false }
    }

    pub fn fixed_size(&self) -> Option<u64> {
        self.size.as_int().map(|size| size as u64)
    }

    fn number(&self, mark: Mark) -> u32 {
        2 * mark as u32 + u32::from(self.write)
    }

    pub fn is(&self, mark: Mark) -> bool {
        self.markable && self.instruction.has_mark(self.number(mark))
    }

    pub fn mark(&self, mark: Mark) {
        if self.markable {
            self.instruction.add_mark(self.number(mark));
        }
    }

    pub fn is_markable(&self) -> bool {
        self.markable
    }
}

/// The intrinsics that work on a range of bytes.
#[derive(Clone, Copy, PartialEq)]
pub enum Bulk {
    Copy,
    Move,
    Set,
}

pub fn bulk(instruction: Value) -> Option<Bulk> {
    let name = called(instruction).filter(|callee| callee.is_intrinsic())?.name();
    [("llvm.memcpy.", Bulk::Copy), ("llvm.memmove.", Bulk::Move), ("llvm.memset.", Bulk::Set)]
        .into_iter()
        .find_map(|(prefix, kind)| name.starts_with(prefix).then_some(kind))
}

/// For an intrinsic that is a plain access, or a function of libm, whose floats the runtime cannot pass on: each argument
/// that is a pointer, its bytes, and whether they are written.
fn fixed_ranges(context: &Context, instruction: Value) -> Option<Vec<(u32, u64, bool)>> {
    let (va_list, long_double) = (context.machine.va_list_bytes(), context.machine.long_double_bytes());
    let ranges: &[_] = match &*called(instruction).filter(|callee| callee.is_declaration())?.name() {
        "frexp" | "frexpf" | "frexpl" | "lgamma_r" | "lgammaf_r" | "lgammal_r" | "modff" => &[(1, 4, true)],
        "modf" => &[(1, 8, true)],
        "modfl" => &[(1, long_double, true)],
        "remquo" | "remquof" | "remquol" => &[(2, 4, true)],
        "sincosf" => &[(1, 4, true), (2, 4, true)],
        "sincos" => &[(1, 8, true), (2, 8, true)],
        "sincosl" => &[(1, long_double, true), (2, long_double, true)],
        // XDR is in a library that the program may not have, and so the runtime cannot stand in for it.
        "xdr_char" | "xdr_u_char" | "xdr_int8_t" | "xdr_uint8_t" => &[(1, 1, false)],
        "xdr_short" | "xdr_u_short" | "xdr_int16_t" | "xdr_uint16_t" => &[(1, 2, false)],
        "xdr_int" | "xdr_u_int" | "xdr_int32_t" | "xdr_uint32_t" | "xdr_bool" | "xdr_enum" | "xdr_float" => {
            &[(1, 4, false)]
        }
        "xdr_long" | "xdr_u_long" | "xdr_hyper" | "xdr_u_hyper" | "xdr_longlong_t" | "xdr_u_longlong_t"
        | "xdr_quad_t" | "xdr_u_quad_t" | "xdr_int64_t" | "xdr_uint64_t" | "xdr_double" => &[(1, 8, false)],
        "llvm.x86.sse3.ldu.dq" => &[(0, 16, false)],
        "llvm.x86.avx.ldu.dq.256" => &[(0, 32, false)],
        "llvm.va_start.p0" => &[(0, va_list, true)],
        "llvm.va_copy.p0" => &[(1, va_list, false), (0, va_list, true)],
        name => &[vectors::interleaved(context, instruction, name)?],
    };
    // A program may declare a function of the same name as it likes.
    let count = instruction.arguments().count();
    (ranges.iter().map(|&(index, ..)| index as usize + 1).max() == Some(count)).then(|| ranges.to_vec())
}

/// Reads come before writes.
pub fn of<'m>(context: &Context<'m>, instruction: Value<'m>) -> impl Iterator<Item = Access<'m>> + use<'m> {
    let operand = |index| instruction.operand(index);
    let single = |pointer, data: Value<'m>, write| {
        let (size, alignment) = (context.unit.word(instruction.stored_size(data)), instruction.alignment());
        (!data.ty().is_scalable()).then_some(Access { instruction, pointer, size, write, alignment, markable: true })
    };
    let argument = |index, size, write, markable| {
        let alignment = instruction.parameter_alignment(index);
        Access { instruction, pointer: operand(index), size, write, alignment, markable }
    };
    let (mut first, mut rest) = (None, Vec::new());
    match instruction.opcode() {
        Some(Opcode::LLVMLoad) => first = single(operand(0), instruction, false),
        Some(Opcode::LLVMStore) => first = single(operand(1), operand(0), true),
        Some(Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg) => first = single(operand(0), operand(1), true),
        Some(Opcode::LLVMCall | Opcode::LLVMInvoke) => match bulk(instruction) {
            Some(kind) => {
                first = (kind != Bulk::Set).then(|| argument(1, operand(2), false, true));
                rest.push(argument(0, operand(2), true, true));
            }
            None if let Some(ranges) = fixed_ranges(context, instruction) => {
                rest.extend(
                    ranges.iter().map(|&(index, size, write)| argument(index, context.unit.word(size), write, false)),
                );
            }
            None => rest.extend((0..instruction.arguments().count() as u32).filter_map(|index| {
                let copied = instruction.parameter_type(index, "byval")?;
                Some(argument(index, context.unit.word(context.unit.size_of(copied)), false, false))
            })),
        },
        _ => {}
    }
    first.into_iter().chain(rest).filter(move |access| {
        access.pointer.ty().is_plain_pointer()
            && access.fixed_size() != Some(0)
            && !instruction.has_metadata("nosanitize")
    })
}
