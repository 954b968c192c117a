//! The accesses of vector instructions that are more than a plain load or store.

use crate::access::Access;
use crate::context::{Context, called};
use coretrace_llvm::edit::Convention;
use coretrace_llvm::read::{IntPredicate, Opcode, Value};

/// Where the lanes of a masked access lie.
enum Layout<'m> {
    /// One after another, from a pointer. If packed, only those that are used take room.
    Row {
        start: Value<'m>,
        packed: bool,
    },
    Pointers(Value<'m>),
    Indexed {
        base: Value<'m>,
        indices: Value<'m>,
        scale: Value<'m>,
    },
}

/// The layout, the mask and the data of a masked intrinsic, and whether it writes.
fn masked<'m>(instruction: Value<'m>) -> Option<(Layout<'m>, Value<'m>, Value<'m>, bool)> {
    let name = called(instruction).filter(|callee| callee.is_intrinsic())?.name();
    let is =
        |starts: &[&str]| starts.iter().any(|start| name.strip_prefix("llvm.").is_some_and(|it| it.starts_with(start)));
    let row = |start| Layout::Row { start, packed: is(&["masked.expandload", "masked.compressstore"]) };
    let either = |place: Value<'m>| if place.ty().lanes().is_some() { Layout::Pointers(place) } else { row(place) };
    let arguments: Vec<_> = instruction.arguments().collect();
    Some(match arguments[..] {
        [place, .., mask, _] if is(&["masked.load", "masked.gather", "masked.expandload"]) => {
            (either(place), mask, instruction, false)
        }
        [data, place, .., mask] if is(&["masked.store", "masked.scatter", "masked.compressstore"]) => {
            (either(place), mask, data, true)
        }
        [mask, start] if is(&["aarch64.sve.ld1.", "aarch64.sve.ldnt1."]) => (row(start), mask, instruction, false),
        [start, mask] if is(&["x86.avx.maskload", "x86.avx2.maskload"]) => (row(start), mask, instruction, false),
        [start, mask, data] if is(&["x86.avx.maskstore", "x86.avx2.maskstore"]) => (row(start), mask, data, true),
        [data, mask, start] if is(&["x86.sse2.maskmov.dqu", "aarch64.sve.st1.", "aarch64.sve.stnt1."]) => {
            (row(start), mask, data, true)
        }
        [_, base, indices, mask, scale] if is(&["x86.avx2.gather", "x86.avx512.mask.gather"]) => {
            (Layout::Indexed { base, indices, scale }, mask, instruction, false)
        }
        [base, mask, indices, data, scale] if is(&["x86.avx512.mask.scatter"]) => {
            (Layout::Indexed { base, indices, scale }, mask, data, true)
        }
        _ => return None,
    })
}

/// The argument through which one of NEON's loads or stores of several vectors goes, its bytes, and whether it writes.
pub fn interleaved(context: &Context, instruction: Value, name: &str) -> Option<(u32, u64, bool)> {
    let (verb, form) = name.strip_prefix("llvm.aarch64.neon.")?.split('.').next()?.split_at_checked(2)?;
    let (count, part) = form.trim_start_matches("1x").split_at_checked(1)?;
    let count: u64 = count.parse().ok()?;
    let vector = match verb {
        "ld" => instruction.ty().field(0),
        "st" => instruction.operand(0).ty(),
        _ => return None,
    };
    // The forms for one lane, and those that fill every lane alike, take one element for each vector.
    let each = context.unit.size_of(if part.is_empty() { vector } else { vector.lanes()?.0 });
    Some((instruction.arguments().count() as u32 - 1, count * each, verb == "st"))
}

/// A load or a store of one of SVE's vectors, whose length is known only as the program runs. Of a masked one, all
/// from the first lane that is used to the last, which lie in one object.
fn scalable<'m>(context: &Context<'m>, instruction: Value<'m>) -> Option<Vec<Access<'m>>> {
    let (start, mask, data, write) = match (instruction.opcode()?, masked(instruction)) {
        (Opcode::LLVMLoad, _) => (instruction.operand(0), None, instruction, false),
        (Opcode::LLVMStore, _) => (instruction.operand(1), None, instruction.operand(0), true),
        (_, Some((Layout::Row { start, packed: false }, mask, data, write))) => (start, Some(mask), data, write),
        _ => return None,
    };
    let (element, least) = data.ty().scalable_lanes().filter(|_| start.ty().is_plain_pointer())?;
    let (unit, at) = (context.unit, context.before(instruction));
    let call = |name: &str, result, arguments: &[_]| at.call(name, Convention::C, result, arguments);
    let scale = call("llvm.vscale.i64", unit.int(64), &[]);
    let access = |pointer, size| Access::unmarkable(instruction, pointer, size, write);
    let Some(mask) = mask else {
        return Some(vec![access(start, at.mul(scale, unit.word(instruction.stored_size(data))))]);
    };
    let unused = |mask| {
        call(&format!("llvm.experimental.cttz.elts.i64.nxv{least}i1"), unit.int(64), &[mask, unit.int(1).zero()])
    };
    let (count, first) = (at.mul(scale, unit.word(least.into())), unused(mask));
    let after = unused(call(&format!("llvm.vector.reverse.nxv{least}i1"), mask.ty(), &[mask]));
    let (any, size) = (at.compare(IntPredicate::LLVMIntULT, first, count), unit.word(unit.size_of(element)));
    let spanned = at.select(any, at.sub(at.sub(count, after), first), unit.word(0));
    Some(vec![access(at.advance(start, at.mul(first, size)), at.mul(spanned, size))])
}

/// The lanes of a masked or scalable access. It adds code that points each unused lane at null, whose shadow is clear.
pub fn lanes<'m>(context: &Context<'m>, instruction: Value<'m>) -> Option<Vec<Access<'m>>> {
    if let Some(accesses) = scalable(context, instruction) {
        return Some(accesses);
    }
    let (layout, mask, data, write) = masked(instruction)?;
    let (element, mut count) = data.ty().lanes()?;
    if let Layout::Indexed { indices, .. } = layout {
        count = count.min(indices.ty().lanes()?.1);
    }
    let (at, size) = (context.before(instruction), context.unit.word(context.unit.size_of(element)));
    let mut offset = context.unit.word(0);
    let accesses = (0..count).map(|lane| {
        let bit = at.to_bits(at.lane(mask, lane));
        let used = at.compare(IntPredicate::LLVMIntSLT, bit, bit.ty().zero());
        let pointer = match layout {
            Layout::Row { start, packed } => {
                let pointer = at.advance(start, offset);
                offset = at.add(offset, if packed { at.mul(at.to_word(used), size) } else { size });
                pointer
            }
            Layout::Pointers(pointers) => at.lane(pointers, lane),
            Layout::Indexed { base, indices, scale } => {
                at.advance(base, at.mul(at.to_int(at.lane(indices, lane), 64, true), at.to_word(scale)))
            }
        };
        let pointer = at.select(used, pointer, pointer.ty().zero());
        Access::unmarkable(instruction, pointer, size, write)
    });
    Some(accesses.filter(|access| access.pointer.ty().is_plain_pointer()).collect())
}
