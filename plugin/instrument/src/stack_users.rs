//! Code that works on its own stack, and so needs some locals to be on the real one.

use crate::address;
use crate::context::{Context, called, instructions, is_fixed_local};
use crate::scopes;
use coretrace_llvm::read::{Opcode, Shape, Type, Value};

/// The mark of a local that is only there for its address. Those of accesses come before it.
const LANDMARK: u32 = 4;

pub fn is_landmark(local: Value) -> bool {
    local.has_mark(LANDMARK)
}

fn is_scalar(local: Value) -> bool {
    is_fixed_local(local)
        && local.operand(0).as_int() == Some(1)
        && matches!(local.allocated_type().shape(), Shape::Int { .. } | Shape::Pointer)
}

/// Whether the local's address is subtracted from one that comes from elsewhere, or the other way round.
fn measures(context: &Context, local: Value) -> bool {
    let is_elsewhere = |number: Value| {
        let own =
            number.opcode() == Some(Opcode::LLVMPtrToInt) && address::split(context.unit, number.operand(0)).0 == local;
        !own && number.as_int().is_none()
    };
    let numbers = local.users().filter(|user| user.opcode() == Some(Opcode::LLVMPtrToInt));
    numbers.flat_map(Value::users).any(|it| it.opcode() == Some(Opcode::LLVMSub) && it.operands().any(is_elsewhere))
}

/// Whether nothing is done with a local but to note its address in memory.
fn is_only_noted(local: Value) -> bool {
    let notes = |user: Value| {
        user.opcode() == Some(Opcode::LLVMPtrToInt)
            || user.opcode() == Some(Opcode::LLVMStore)
                && user.operand(1).opcode() != Some(Opcode::LLVMAlloca)
                && user.operand(1) != local
    };
    local.users().all(|user| notes(user) || scopes::marked(user).is_some())
}

/// Marks the locals by which a program measures its stack, or finds the part of it to save.
pub fn mark_landmarks<'m>(context: &Context<'m>, functions: &[Value<'m>]) {
    let scalars = functions.iter().flat_map(|&function| instructions(function)).filter(|&inst| is_scalar(inst));
    let (measuring, others): (Vec<_>, Vec<_>) = scalars.partition(|&local| measures(context, local));
    let is_base = |&local: &Value| {
        (!measuring.is_empty() || local.allocated_type() == context.unit.int(8)) && is_only_noted(local)
    };
    others.into_iter().filter(is_base).chain(measuring.iter().copied()).for_each(|local| local.add_mark(LANDMARK));
}

/// Whether the module spills its registers with no way to come back to them, which is how a conservative collector
/// starts to search the stack.
pub fn scans_stack(context: &Context) -> bool {
    let unit = context.unit;
    let calls = |name| unit.function(name).into_iter().flat_map(Value::users).filter(|&user| called(user).is_some());
    let jumps = ["longjmp", "_longjmp", "siglongjmp", "__longjmp_chk"].iter().any(|name| unit.function(name).is_some());
    let spills = |call: Value| {
        let buffer = call.arguments().next().map(|buffer| address::split(unit, buffer).0);
        call.users().next().is_none() && buffer.is_some_and(|buffer| buffer.opcode() == Some(Opcode::LLVMAlloca))
    };
    calls("llvm.eh.unwind.init").next().is_some()
        || !jumps && ["setjmp", "_setjmp", "__sigsetjmp"].into_iter().flat_map(calls).any(spills)
}

/// Whether a collector has no need to see a local of this type: it is an array of small numbers.
pub fn is_plain_data(ty: Type, is_array: bool) -> bool {
    match ty.shape() {
        Shape::Array { element, .. } => is_plain_data(element, true),
        Shape::Int { bits } => is_array && bits < 64,
        _ => false,
    }
}
