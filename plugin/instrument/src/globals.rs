//! Gives globals their redzones, and has the module register with the runtime as it is loaded.

use crate::context::{Context, PREFIX, Variable, call};
use crate::early::constructors::{BEGIN, CONSTRUCTED};
use crate::escape::Escapes;
use coretrace_abi::event::Storage;
use coretrace_abi::layout::{GRANULE, padded};
use coretrace_llvm::edit::Builder;
use coretrace_llvm::read::{Linkage, Value};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

/// The module's `Unit`. A module that has one has been instrumented.
pub const UNIT: &str = "__ct_unit";

/// Whether a global is one of the program's own that this module defines.
fn is_checked(global: Value) -> bool {
    let made_by_compiler = [PREFIX, "llvm.", "_ZT", "_ZGV", "__llvm", "__prof", "__cov", "__sancov"];
    !global.is_declaration()
        && global.linkage() != Linkage::LLVMAvailableExternallyLinkage
        && !made_by_compiler.iter().any(|it| global.name().starts_with(it))
        && global.ty().is_plain_pointer()
        && !global.is_left_alone()
        && !global.section().is_some_and(|name| is_for_tools(&name))
}

/// Whether a section is read by the loader or a tool, and not by the program.
fn is_for_tools(section: &str) -> bool {
    let starts = [".preinit_array", ".init_array", ".fini_array", ".ctors", ".dtors", ".interp", ".note", ".debug"];
    starts.iter().chain(&["llvm.", ".llvm", "__llvm"]).any(|start| section.starts_with(start))
}

/// Whether the linker may make one table of a global and its neighbours, which the program then walks.
pub fn may_be_in_table(context: &Context, global: Value) -> bool {
    global.section().is_some_and(|name| {
        let is_ordinary = matches!(name.split('.').nth(1), Some("data" | "rodata" | "bss" | "tdata" | "tbss"));
        // Only a linker script can find the ends of any other, and AddressSanitizer's users have none that does.
        let has_ends = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
        has_ends || !(is_ordinary || context.settings.replaces_asan)
    })
}

/// The globals that can be reached in a way that only the shadow can check.
pub fn exposed<'m>(context: &Context<'m>, escapes: &mut Escapes<'_, 'm>) -> Vec<Value<'m>> {
    let size = |global: Value| context.unit.size_of(global.content_type());
    let exposed = |&global: &Value<'m>| {
        !matches!(global.linkage(), Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage)
            || escapes.escapes(global, size(global), |_| true)
    };
    context.unit.globals().filter(|&global| is_checked(global) && size(global) != 0).filter(exposed).collect()
}

/// A global's redzone comes after it, and guards the next one's start. This adds one before the first in each section.
fn front_redzones<'m>(context: &Context<'m>, globals: &[Value<'m>]) -> Vec<Value<'m>> {
    let unit = context.unit;
    let section = |global: &Value| {
        let contents = global.initializer().expect("a definition");
        let has_address = std::iter::successors(Some(vec![contents]), |parts| {
            let inner = parts.iter().filter(|part| !part.is_symbol()).flat_map(|part| part.operands());
            Some(inner.collect::<Vec<_>>()).filter(|inner| !inner.is_empty())
        })
        .any(|parts| parts.iter().any(|part| part.is_symbol()));
        (global.is_constant_global(), if global.is_constant_global() { has_address } else { !contents.is_zero() })
    };
    let sections: BTreeSet<_> = globals.iter().map(section).collect();
    let redzone = |(constant, filled)| {
        let contents = match (constant, filled) {
            (true, true) => context.text(""),
            (false, false) => unit.word(0),
            _ => unit.word(1),
        };
        let place = unit.add_private("__ct_redzone", contents, constant).pad(padded(0) - GRANULE, padded(0) as u32);
        let storage = Storage::Global;
        context.record(&Variable { name: String::new(), function: None, declaration: None, place, size: 0, storage })
    };
    sections.into_iter().map(redzone).collect()
}

/// A global that has been given its redzone.
struct Padded<'m> {
    address: Value<'m>,
    /// The runtime's `Variable`.
    record: Value<'m>,
    is_thread_local: bool,
    /// The runtime's `Exported`, if no other module should define it.
    exported: Option<Value<'m>>,
}

/// Adds a `Unit`, and the hooks that register it. The linker keeps them only if it keeps the definition `beside`.
fn add_unit<'m>(
    context: &Context<'m>,
    mut records: Vec<Value<'m>>,
    globals: &[Padded<'m>],
    features: u64,
    beside: Option<Value<'m>>,
) -> (Value<'m>, Builder<'m>) {
    let unit = context.unit;
    records.extend(globals.iter().filter(|global| !global.is_thread_local).map(|global| global.record));
    // The runtime makes a slice of it, and so even an empty table needs an address.
    let table = context.table(if records.is_empty() { unit.word(0) } else { unit.list(&records) });
    let fields = [context.null(), table, unit.word(records.len() as u64), unit.word(features)];
    let state = unit.add_private(UNIT, unit.record(&fields), false);
    if let Some(member) = beside {
        [table, state].into_iter().for_each(|part| part.join_comdat(member));
    }
    // With the lowest priority they run before and after all the program's own constructors and destructors.
    let on_load = context.before(unit.add_hook("__ct_on_load", false, 1, beside));
    call(&on_load, "__ct_register", &[state]);
    call(&context.before(unit.add_hook("__ct_on_unload", true, 1, beside)), "__ct_unregister", &[state]);
    for global in globals.iter().filter(|global| global.is_thread_local) {
        call(&on_load, "__ct_register_thread_local", &[state, context.table(global.record), global.address]);
    }
    (state, on_load)
}

/// Returns the place for more to do as the module is loaded.
pub fn register<'m>(context: &Context<'m>, globals: &[Value<'m>], features: u64) -> Builder<'m> {
    let unit = context.unit;
    let calls = |name| unit.function(name).into_iter().flat_map(Value::users);
    let constructed: FxHashSet<_> = calls(CONSTRUCTED).map(|call| call.operand(0)).collect();
    context.erase_calls(CONSTRUCTED);
    let pad = |global: Value<'m>| {
        let variable = context.variable(None, global, unit.size_of(global.content_type()));
        let is_thread_local = global.is_thread_local();
        // Any file may be the one to construct an inline variable.
        let awaits_constructor = constructed.contains(&global) && !global.has_comdat() && !is_thread_local;
        let is_unique = global.linkage() == Linkage::LLVMExternalLinkage && !is_thread_local;
        let symbol = is_unique.then(|| global.name().into_owned());
        let address = global.pad(padded(variable.size) - variable.size, GRANULE as u32);
        let place = if is_thread_local { context.null() } else { address };
        let record = context.record_of_global(&Variable { place, ..variable }, awaits_constructor);
        let exported = symbol.and_then(|name| unit.variable(&name)).map(|bound| unit.record(&[bound, address]));
        Padded { address, record, is_thread_local, exported }
    };
    let is_bare = |&global: &Value| global.linkage() == Linkage::LLVMCommonLinkage || may_be_in_table(context, global);
    let (bare, guarded): (Vec<_>, Vec<_>) = globals.iter().copied().partition(is_bare);
    let (inline, own): (Vec<_>, Vec<_>) = guarded.into_iter().partition(|global| global.has_comdat());

    let ordinary: Vec<_> = own.iter().copied().filter(|it| !it.is_thread_local() && it.section().is_none()).collect();
    let redzones = front_redzones(context, &ordinary);
    let own: Vec<_> = own.into_iter().map(pad).collect();
    let (state, on_load) = add_unit(context, redzones, &own, features, None);
    calls(BEGIN).for_each(|call| call.set_operand(0, state));
    let exported: Vec<_> = own.iter().filter_map(|global| global.exported).collect();
    if !exported.is_empty() {
        call(&on_load, "__ct_note_preempted", &[context.table(unit.list(&exported)), unit.word(exported.len() as u64)]);
    }
    if let Some(&global) = bare.first() {
        call(&on_load, "__ct_note_bare_global", &[context.text(&context.variable(None, global, 0).name)]);
    }
    // The linker may take another file's definition of each of these, which need have no redzone.
    for global in inline.into_iter().map(pad) {
        add_unit(context, Vec::new(), std::slice::from_ref(&global), features, Some(global.address));
    }
    on_load
}
