//! Before optimisation: marks what only the code as written shows, and keeps the optimiser from deleting its bugs.

mod arrays;
mod autofree;
pub mod constructors;
mod fields;
mod operators;
mod outcomes;
mod paths;
mod trace;
mod type_checks;
mod unset;

use crate::access::{self, Access, Bulk, bulk};
use crate::address::Offset;
use crate::context::{self, CHECKED, Context, call, call_as, called, instructions};
use crate::marker::{HIDDEN_MEMORY, Marker};
use crate::origin::Origin;
use crate::{library, sanitizers, scopes, stack_users, vcalls};
use coretrace_abi::event::Storage;
use coretrace_abi::layout::outside;
use coretrace_llvm::edit::Convention;
use coretrace_llvm::read::{Opcode, Value, ValueKind};
use fields::Fields;
use paths::Paths;
use rustc_hash::FxHashMap;

/// A call that seems to read a local array, and so keeps it in memory until inlining is over.
pub const PIN: &str = "__ct_pin";

pub fn run(context: &Context) {
    let settings = context.settings;
    let functions: Vec<_> = context.unit.functions().filter(|&function| !context::is_exempt(function)).collect();
    if settings.alloc || settings.bounds || settings.vtable {
        keep_allocations(context);
    }
    sanitizers::describe_handlers(context);
    sanitizers::inline_unaligned_accesses(context.unit);
    let is_checked = |function: Value| {
        settings.bounds && !context::is_exempt(function) && (!settings.as_asan || function.has_attribute(CHECKED))
    };
    context.unit.functions().filter(|&it| !is_checked(it)).for_each(|function| function.remove_attribute(CHECKED));
    if settings.bounds {
        stack_users::mark_landmarks(context, &functions);
        constructors::run(context);
    }
    let mut fields = Fields::new(context);
    for &function in &functions {
        if settings.alloc {
            operators::run(context, function);
        }
        if settings.autofree {
            autofree::run(context, function);
        }
        if settings.merge && !context::returns_twice(function) {
            type_checks::merge(context, function);
        }
        if settings.unset && (is_checked(function) || !settings.bounds) {
            unset::run(context, function);
        }
        if is_checked(function) {
            function.add_attribute(CHECKED, 0);
            // Inlined, a coroutine's reference to a temporary that has ended would be folded into some value.
            if function.has_attribute("presplitcoroutine")
                && !function.has_attribute("alwaysinline")
                && takes_reference(function)
            {
                function.add_attribute("noinline", 0);
            }
            // Or a dereference of a null constant would be taken as unreachable.
            function.add_attribute("null_pointer_is_valid", 0);
            Function { context, function, paths: Paths::of(context, function), flags: FxHashMap::default() }
                .mark(&mut fields);
        }
        if settings.trace {
            trace::run(context, function);
        }
        if settings.optnone && !function.has_attribute("alwaysinline") {
            ["optsize", "minsize", "optdebug"].iter().for_each(|name| function.remove_attribute(name));
            ["optnone", "noinline"].iter().for_each(|name| function.add_attribute(name, 0));
        }
    }
    if settings.vtable {
        vcalls::mark(context, &functions);
    }
}

fn takes_reference(function: Value) -> bool {
    let is_reference = |(index, parameter): (u32, Value)| {
        parameter.ty().is_plain_pointer() && function.parameter_type(index, "sret").is_none()
    };
    (0..).zip(function.parameters()).any(is_reference)
}

/// Hides what the allocator's functions are. The optimiser would drop a block that is never read, with every bug in it.
fn keep_allocations(context: &Context) {
    for function in context.unit.functions().filter(|function| library::manages_heap(&function.name())) {
        function.add_attribute("nobuiltin", 0);
        for call in function.users().filter(|&user| called(user) == Some(function)) {
            call.remove_attribute("builtin");
            // The return address is the allocation's site.
            call.add_attribute("nomerge", 0);
            call.forbid_tail_call();
        }
        if function.is_declaration() && matches!(&*function.name(), "malloc" | "calloc") && !context.settings.unset {
            function.add_attribute("memory", HIDDEN_MEMORY);
            ["nofree", "willreturn"].iter().for_each(|name| function.add_attribute(name, 0));
        }
    }
}

struct Function<'c, 'm> {
    context: &'c Context<'m>,
    function: Value<'m>,
    paths: Paths<'c, 'm>,
    /// For a local, a variable that says whether it is in scope.
    flags: FxHashMap<Value<'m>, Value<'m>>,
}

impl<'m> Function<'_, 'm> {
    fn mark(mut self, fields: &mut Fields<'_, 'm>) {
        let (context, function) = (self.context, self.function);
        let (entry, mut written) = (function.entry(), Vec::new());
        for instruction in instructions(function).collect::<Vec<_>>() {
            for access in access::of(context, instruction) {
                let path = self.paths.to(access.pointer, instruction);
                let origin = Origin::of(context.unit, path.root);
                // The object comes first: an access that leaves it is more than a field's overflow.
                if let Some(origin) = origin {
                    let fixed = context::is_fixed_local(origin.object) && Some(origin.object.parent()) == entry;
                    if fixed && path.indirect {
                        self.hold_to_scope(&origin, &access, &Offset::of(&path.steps));
                    }
                    origin.hold(context, function, &access, &Offset::of(&path.steps), fixed || !path.indirect);
                }
                // The optimiser would drop it, where the program as written crashes.
                if instruction.opcode() == Some(Opcode::LLVMStore)
                    && path.root.is_variable()
                    && path.root.is_constant_global()
                {
                    instruction.make_volatile();
                }
                fields.hold(&path, origin, &access);
                arrays::hold(context, &path, &access, &mut written);
            }
            if let Some((index, written)) = library::called_by(instruction).and_then(|name| library::writer(&name))
                && let Some(pointer) = instruction.arguments().nth(index as usize)
            {
                fields.hold_call(&self.paths.to(pointer, instruction), instruction, pointer, written);
            }
            outcomes::tell(context, instruction);
            self.keep_visible(instruction);
        }
    }

    /// Checks that a local which is reached through a pointer variable is still in scope.
    fn hold_to_scope(&mut self, origin: &Origin<'m>, access: &Access<'m>, offset: &Offset<'m>) {
        let (context, local, unit) = (self.context, origin.object, self.context.unit);
        if scopes::markers(local).all(|(_, starts)| starts) {
            return;
        }
        let flag = *self.flags.entry(local).or_insert_with(|| {
            let flag = context.before(local).alloca(unit.int(64), 8);
            context.before(context::start(self.function)).store(unit.word(u64::MAX), flag);
            for (marker, starts) in scopes::markers(local) {
                context.before(marker).store(unit.word(if starts { u64::MAX } else { 0 }), flag);
            }
            flag
        });
        let at = context.before(access.instruction);
        let kind = unit.word(outside::ENDED | if access.write { outside::WRITE } else { 0 });
        let variable = context.description(self.function, local, origin.fixed_extent().unwrap_or(0));
        let offset = unit.word(offset.fixed().unwrap_or(0).max(0) as u64);
        let (size, extent) = (at.to_word(access.size), at.load(unit.int(64), flag));
        Marker { offset, size, extent, kind, variable, pointer: context.null() }.place(context, &at);
    }

    fn local_behind(&mut self, pointer: Value<'m>, at: Value<'m>) -> Option<Value<'m>> {
        let root = pointer.ty().is_plain_pointer().then(|| self.paths.to(pointer, at).root)?;
        Origin::of(self.context.unit, root)
            .filter(|origin| origin.storage == Storage::Stack)
            .map(|origin| origin.object)
    }

    /// Keeps the bugs that inlining or folding would otherwise turn into some arbitrary value.
    fn keep_visible(&mut self, instruction: Value<'m>) {
        let handed_out = match instruction.opcode() {
            Some(Opcode::LLVMRet) => instruction.operands().next(),
            Some(Opcode::LLVMStore) if instruction.operand(0).ty().is_plain_pointer() => {
                let place = self.paths.to(instruction.operand(1), instruction);
                let outside = place.root.is_variable()
                    || place.root.kind() == ValueKind::LLVMArgumentValueKind && place.steps.is_empty();
                outside.then(|| instruction.operand(0))
            }
            _ => None,
        };
        if handed_out.and_then(|pointer| self.local_behind(pointer, instruction)).is_some()
            && !self.function.has_attribute("alwaysinline")
        {
            self.function.add_attribute("noinline", 0);
        }
        if bulk(instruction) == Some(Bulk::Copy) {
            self.report_fixed_overlap(instruction);
        } else if instruction.opcode() == Some(Opcode::LLVMCall)
            && !instruction.is_must_tail()
            && called(instruction).is_some_and(|it| !it.is_declaration())
        {
            for argument in instruction.arguments() {
                let is_array =
                    |local: &Value| local.allocated_type().is_array() || local.operand(0).as_int() != Some(1);
                if self.local_behind(argument, instruction).filter(is_array).is_some() {
                    let pin = call(&self.context.after(instruction), PIN, &[argument]);
                    pin.callee().add_attribute("memory", HIDDEN_MEMORY | 1);
                    pin.callee().add_attribute("willreturn", 0);
                    pin.add_text_attribute("call-inline-cost", "0");
                }
            }
        }
    }

    /// A short `memcpy` becomes a load and a store, which may overlap.
    fn report_fixed_overlap(&mut self, copy: Value<'m>) {
        let [to, from] = [0, 1].map(|index| self.paths.to(copy.operand(index), copy));
        let [to_offset, from_offset] = [&to, &from].map(|path| Offset::of(&path.steps));
        let distance = to_offset.constant.abs_diff(from_offset.constant);
        if (to.root, &to_offset.terms) == (from.root, &from_offset.terms)
            && copy.operand(2).as_int().is_some_and(|size| (1..size as u64).contains(&distance))
        {
            let at = self.context.before(copy);
            call_as(
                &at,
                "__ct_overlap",
                Convention::PreserveAll,
                at.unit.void(),
                &[copy.operand(0), copy.operand(1), at.to_word(copy.operand(2))],
            );
        }
    }
}
