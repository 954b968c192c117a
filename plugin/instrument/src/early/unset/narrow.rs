//! Uninitialised values of one or two bytes in memory.
//!
//! Such a value counts only if the whole word around it is the pattern. Even so, a write of one byte leaves a new word as
//! it was once in 256 times. So each thread has an *epoch*, which changes whenever that may have happened, and the runtime
//! believes only the objects that were made in the present one.
//!
//! Code that is not instrumented may make any write. A call therefore adds a hash of its callee's name to the epoch, which
//! only an instrumented callee takes off again, and a return does likewise. Any other way in or out changes the epoch.

use super::{READS_ALL, ask, if_rare, pattern, pattern_variable};
use crate::access::{self, Bulk, Mark, bulk};
use crate::context::{self, Context, called};
use crate::library;
use crate::sanitizers::UNDEFINED_HANDLER;
use coretrace_abi::layout::UNSET_BYTE_BITS;
use coretrace_llvm::edit::Builder;
use coretrace_llvm::read::{IntPredicate, Linkage, Opcode, Ordering, Shape, Type, Value};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

const WORD: u64 = 4;

/// Whether a type has any such part.
pub fn is_within(ty: Type) -> bool {
    match ty.shape() {
        Shape::Int { bits } => bits < 32,
        Shape::Array { element, .. } => is_within(element),
        Shape::Struct { fields } => (0..fields).any(|number| is_within(ty.field(number))),
        _ => false,
    }
}

/// What so many bytes of new memory hold at an address.
pub fn pattern_at<'m>(context: &Context<'m>, at: &Builder<'m>, pointer: Value<'m>, size: u64) -> Value<'m> {
    let place = at.advance(pattern_variable(at), at.and(at.to_word(pointer), at.unit.word(WORD - 1)));
    let bytes = at.load_unaligned(at.unit.int(8 * size as u32), place);
    access::of(context, bytes).for_each(|it| it.mark(Mark::Covered));
    bytes
}

/// The distance of what a load gives.
pub fn distance<'m>(context: &Context<'m>, load: Value<'m>) -> Option<Value<'m>> {
    let next =
        load.next().filter(|_| matches!(load.ty().shape(), Shape::Int { bits: 8 | 16 }) && !load.is_volatile())?;
    let (at, pointer) = (context.after(load), load.operand(0));
    let matches = at.compare(IntPredicate::LLVMIntEQ, load, pattern_at(context, &at, pointer, load.stored_size(load)));
    Some(if_rare(context, next, matches, at.unit.int(32).constant(-1), |at| {
        ask(at, "__ct_unset_narrow", READS_ALL, pointer)
    }))
}

fn add_to_epoch(at: &Builder, step: u64) {
    let epoch = at.unit.declare_thread_local("__ct_unset_epoch", at.unit.int(64));
    at.store(at.add(at.load(at.unit.int(64), epoch), at.unit.word(step)), epoch);
}

/// Ends the epoch if a store may leave a word looking new. `distance` is that of its data.
pub fn watch_store<'m>(context: &Context<'m>, store: Value<'m>, distance: Option<Value<'m>>) {
    let (data, pointer, at) = (store.operand(0), store.operand(1), context.before(store));
    let (size, equal) = (store.stored_size(data), |one, other| at.compare(IntPredicate::LLVMIntEQ, one, other));
    let is_number = matches!(data.ty().shape(), Shape::Int { .. });
    let is_whole = size % WORD == 0 && store.alignment() >= WORD;
    let is_unlike = |byte: u8| byte & UNSET_BYTE_BITS != UNSET_BYTE_BITS;
    let is_bool = data.opcode() == Some(Opcode::LLVMZExt) && data.operand(0).ty() == at.unit.int(1);
    let is_copy = !data.is_constant()
        && matches!(
            data.opcode(),
            None | Some(
                Opcode::LLVMLoad | Opcode::LLVMCall | Opcode::LLVMInvoke | Opcode::LLVMExtractValue | Opcode::LLVMPHI
            )
        );
    let looks_new = match size {
        _ if is_bool
            || data.as_int().is_some_and(|it| it.to_le_bytes().into_iter().take(size as usize).all(is_unlike)) =>
        {
            return;
        }
        1 | 2 if is_number && store.alignment() >= size => {
            let matches = equal(data, pattern_at(context, &at, pointer, size));
            let is_set = |distance: Value<'m>| at.compare(IntPredicate::LLVMIntNE, distance, distance.ty().zero());
            distance.map_or(matches, |distance| at.and(matches, is_set(distance)))
        }
        // It may be a copy of a word that looked new in an earlier epoch.
        4 | 8 if is_whole && is_number && is_copy => {
            let half = |shift| equal(at.to_int(at.shift_right(data, shift), 32, false), pattern(&at, WORD));
            if size == WORD { half(0) } else { at.or(half(0), half(32)) }
        }
        4 | 8 if is_whole && data.ty().lanes().is_none() => return,
        _ => return add_to_epoch(&at, 1),
    };
    add_to_epoch(&context.before(store.precede_if(looks_new, true)), 1);
}

/// What a call adds to the epoch, and what a return adds. `None` if every caller of the function is in sight.
fn steps(function: Value) -> Option<[u64; 2]> {
    let is_hidden = matches!(function.linkage(), Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage)
        && function.has_attribute(context::CHECKED)
        && function.users().all(|user| called(user) == Some(function));
    // They fit an instruction's immediate operand.
    (!is_hidden).then(|| {
        [0, 1].map(|way| FxBuildHasher.hash_one((function.name(), way)).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 33)
    })
}

/// Whether a call is known to leave no word looking new.
fn is_harmless(call: Value) -> bool {
    let Some(name) = library::called_by(call) else { return false };
    match bulk(call) {
        Some(kind) => kind == Bulk::Set && call.operand(1).is_zero(),
        None if call.callee().is_intrinsic() => {
            let inert = ["llvm.lifetime.", "llvm.invariant.", "llvm.assume", "llvm.stack", "llvm.coro.", "llvm.dbg."];
            !call.may_write() || inert.iter().any(|start| name.starts_with(start))
        }
        None => {
            let is_new = ["malloc", "calloc", "realloc", "free"].contains(&&*name) || name.starts_with("_Z");
            is_new && library::manages_heap(&name)
                || library::only_borrows(&name) && library::writer(&name).is_none()
                || name.starts_with(UNDEFINED_HANDLER)
        }
    }
}

/// Changes the epoch at the ways into and out of a function, and where another thread's writes may come into view.
pub fn count_transitions<'m>(context: &Context<'m>, function: Value<'m>, code: &[Value<'m>]) {
    let (own, exits) = (steps(function), context::exits(function));
    for &instruction in code {
        let is_shared = match instruction.opcode() {
            Some(Opcode::LLVMLoad) => instruction.ordering() != Ordering::LLVMAtomicOrderingNotAtomic,
            Some(Opcode::LLVMAtomicRMW | Opcode::LLVMAtomicCmpXchg | Opcode::LLVMFence | Opcode::LLVMLandingPad) => {
                true
            }
            _ => false,
        };
        if is_shared {
            add_to_epoch(&context.after(instruction), 1);
        }
        if !instruction.is_call() || is_harmless(instruction) {
            continue;
        }
        let returns_here = !instruction.is_must_tail() && instruction.opcode() != Some(Opcode::LLVMCallBr);
        match called(instruction).filter(|callee| !callee.is_intrinsic()).map(steps) {
            Some(None) => {}
            Some(Some([enter, leave])) if returns_here => {
                add_to_epoch(&context.before(instruction), enter);
                add_to_epoch(&context.before(context::after_return(instruction)), leave.wrapping_neg());
            }
            _ if returns_here => add_to_epoch(&context.before(context::after_return(instruction)), 1),
            _ => add_to_epoch(&context.before(instruction), 1),
        }
    }
    if let Some([enter, leave]) = own {
        add_to_epoch(&context.before(context::start(function)), enter.wrapping_neg());
        exits.into_iter().for_each(|exit| add_to_epoch(&context.before(exit), leave));
    }
}
