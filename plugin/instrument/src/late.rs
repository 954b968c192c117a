//! After optimisation: puts in the checks and the frames.

use crate::access::{self, Access, Bulk, Mark, bulk};
use crate::barriers::Barriers;
use crate::checks::{self, LONGEST_INLINE};
use crate::context::{self, CHECKED, Context, call, call_as, instructions};
use crate::escape::Escapes;
use crate::marker::{self, Marker};
use crate::order::Order;
use crate::origin::{self, Origin};
use crate::scopes::{self, Scopes};
use crate::{branches, frames, gaps, globals, library, stack_users, vcalls, vectors};
use coretrace_abi::layout::feature;
use coretrace_llvm::edit::Convention;
use coretrace_llvm::read::{Opcode, Value};
use rustc_hash::FxHashSet;
use std::cell::OnceCell;

pub fn run(context: &Context) {
    let functions = context.checked_functions();
    let scans_stack = if stack_users::scans_stack(context) { feature::SCANS_STACK } else { 0 };
    let features = context.settings.features | scans_stack | gaps::features(context);
    for &function in &functions {
        gather_locals(function);
        copy_arguments(context, function);
        bound_all(context, function);
    }
    let (barriers, mut escapes) = (Barriers::of(context), Escapes::of(context));
    let exposed = if context.settings.bounds { globals::exposed(context, &mut escapes) } else { Vec::new() };
    let unchecked = OnceCell::new();
    for &function in &functions {
        check(context, function, &barriers, &mut escapes, &unchecked);
        function.remove_attribute(CHECKED);
    }
    vcalls::check(context);
    // These have been inlined into functions that are not checked.
    context.erase_calls(marker::NAME);
    context.unit.functions().filter(|function| !function.is_declaration()).for_each(keep_frame_pointer);
    let on_load = globals::register(context, &exposed, features);
    if let Some(what) = unchecked.get() {
        call(&on_load, "__ct_note_unknown_access", &[context.text(what)]);
    }
}

/// Holds every access to its origin.
pub fn bound_all<'m>(context: &Context<'m>, function: Value<'m>) {
    let mut scopes = Scopes::of(function);
    let accesses: Vec<_> = instructions(function).flat_map(|inst| access::of(context, inst)).collect();
    for access in accesses.iter().filter(|access| access.is_markable()) {
        origin::bound(context, function, &mut scopes, access);
    }
}

/// Moves the fixed locals to the very start, as the entry block is about to be split.
fn gather_locals(function: Value) {
    let start = context::start(function);
    let strays: Vec<_> =
        std::iter::successors(Some(start), |inst| inst.next()).filter(|&inst| context::is_fixed_local(inst)).collect();
    strays.into_iter().for_each(|local| local.move_before(start));
}

/// An argument that is passed in memory has no redzones. If its address is used, it is copied to a local.
fn copy_arguments<'m>(context: &Context<'m>, function: Value<'m>) {
    fn only_accessed(pointer: Value) -> bool {
        pointer.users().all(|user| match user.opcode() {
            Some(Opcode::LLVMLoad) => true,
            Some(Opcode::LLVMStore) => user.operand(0) != pointer,
            Some(Opcode::LLVMGetElementPtr) => user.operands().skip(1).all(Value::is_constant) && only_accessed(user),
            _ => bulk(user).is_some() && user.operand(2).is_constant() || user.is_must_tail(),
        })
    }
    let unit = context.unit;
    for (index, parameter) in (0..).zip(function.parameters()) {
        if let Some(ty) = function.parameter_type(index, "byval").filter(|_| !only_accessed(parameter)) {
            let at = context.before(context::start(function));
            let copy = at.alloca(ty, function.parameter_alignment(index));
            parameter.replace_uses(copy);
            let arguments = [copy, parameter, unit.word(unit.size_of(ty)), unit.int(1).zero()];
            at.call("llvm.memcpy.p0.p0.i64", Convention::C, unit.void(), &arguments);
        }
    }
}

/// An allocation's site is its caller and that one's caller, which the runtime finds by the frame pointer.
fn keep_frame_pointer(function: Value) {
    if instructions(function).filter_map(library::called_by).any(|name| library::manages_heap(&name)) {
        function.add_text_attribute("frame-pointer", "all");
    }
}

/// `unchecked` gets words for the first instruction whose accesses cannot be checked.
fn check<'m>(
    context: &Context<'m>,
    function: Value<'m>,
    barriers: &Barriers<'m>,
    escapes: &mut Escapes<'_, 'm>,
    unchecked: &OnceCell<String>,
) {
    let mut scopes = Scopes::of(function);
    let (mut fixed, mut dynamic) = (Vec::new(), Vec::new());
    let allocas =
        instructions(function).filter(|inst| inst.opcode() == Some(Opcode::LLVMAlloca) && inst.ty().is_plain_pointer());
    for origin in allocas.filter_map(|alloca| Origin::of(context.unit, alloca)) {
        let (local, size) = (origin.object, origin.fixed_extent().unwrap_or(0));
        if escapes.escapes(local, size, |at| scopes.surely_alive(local, at)) {
            if scopes.is_fixed(local) {
                fixed.push((local, size));
            } else {
                dynamic.push(origin);
            }
        }
    }
    let framed: FxHashSet<_> = fixed.iter().map(|&(local, _)| local).collect();
    let ends_scope = |inst| scopes::marked(inst).is_some_and(|(local, starts)| !starts && framed.contains(&local));
    let order = Order::of(function, |inst| barriers.is_one(inst) || ends_scope(inst));

    let all: Vec<_> = instructions(function).collect();
    all.iter().filter(|&&inst| is_long_bulk(inst)).for_each(|&inst| hand_to_runtime(context, inst));
    keep_callers(function);
    let planned = checks::plan(context, &order, |instruction| {
        let unsettled =
            |access: &Access<'m>| !access.is(Mark::Covered) && !library::is_always_valid(context.unit, access);
        vectors::lanes(context, instruction).unwrap_or_else(|| {
            if let Some(what) = gaps::unknown_access(function, instruction) {
                unchecked.get_or_init(|| what);
            }
            access::of(context, instruction).filter(unsettled).collect()
        })
    });
    branches::add(context, planned, !function.has_attribute("optnone"));
    instructions(function)
        .filter(|&inst| Marker::of(inst).is_some())
        .collect::<Vec<_>>()
        .into_iter()
        .for_each(Value::erase);
    note_mappings(context, function);
    frames::dynamic(context, function, &dynamic);
    frames::fixed(context, function, &fixed);
}

/// A fault that a library function finds is reported at its caller, which must then still be on the stack.
fn keep_callers(function: Value) {
    instructions(function).filter(|&inst| library::may_be_checked(inst)).for_each(Value::forbid_tail_call);
}

fn is_long_bulk(instruction: Value) -> bool {
    let plain = |pointer: Value| pointer.ty().is_plain_pointer();
    bulk(instruction).is_some_and(|kind| {
        let pointers = plain(instruction.operand(0)) && (kind == Bulk::Set || plain(instruction.operand(1)));
        pointers && instruction.operand(2).as_int().is_none_or(|size| size as u64 > LONGEST_INLINE)
    })
}

/// The runtime checks and then calls libc, which the code would have done anyway.
fn hand_to_runtime<'m>(context: &Context<'m>, instruction: Value<'m>) {
    let at = context.before(instruction);
    let (name, second) = match bulk(instruction) {
        Some(Bulk::Copy) => ("__ct_memcpy", instruction.operand(1)),
        Some(Bulk::Move) => ("__ct_memmove", instruction.operand(1)),
        _ => ("__ct_memset", at.to_int(instruction.operand(1), 32, false)),
    };
    call_as(
        &at,
        name,
        Convention::C,
        context.unit.pointer(),
        &[instruction.operand(0), second, at.to_word(instruction.operand(2))],
    );
    instruction.erase();
}

/// Tells the runtime of each mapping that instrumented code makes, so that it can name one that is used after `munmap`.
fn note_mappings<'m>(context: &Context<'m>, function: Value<'m>) {
    let maps = |inst: &Value| {
        inst.opcode() == Some(Opcode::LLVMCall)
            && library::called_by(*inst).is_some_and(|name| matches!(&*name, "mmap" | "mmap64"))
    };
    for mapping in
        instructions(function).filter(maps).filter(|inst| inst.arguments().count() == 6 && !inst.is_must_tail())
    {
        let at = context.after(mapping);
        call(&at, "__ct_mapped", &[mapping, at.to_word(mapping.operand(1)), at.to_word(mapping.operand(3))]);
    }
}
