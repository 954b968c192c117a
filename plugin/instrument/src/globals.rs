//! Gives globals their redzones, and has the module register with the runtime as it is loaded.

use crate::context::{Context, PREFIX, Variable, call};
use crate::early::constructors::{BEGIN, CONSTRUCTED};
use crate::escape::Escapes;
use coretrace_abi::event::Storage;
use coretrace_abi::layout::{GRANULE, padded};
use coretrace_llvm::read::{Linkage, Value};
use rustc_hash::FxHashSet;
use std::collections::BTreeSet;

/// The module's `Unit`. A module that has one has been instrumented.
pub const UNIT: &str = "__ct_unit";

/// Whether this module alone decides a global's size and place.
fn can_pad(global: Value) -> bool {
    let own = matches!(
        global.linkage(),
        Linkage::LLVMExternalLinkage | Linkage::LLVMInternalLinkage | Linkage::LLVMPrivateLinkage
    );
    let made_by_compiler =
        [PREFIX, "llvm.", "_ZT", "_ZGV", "__llvm", "__prof", "__sancov"].iter().any(|it| global.name().starts_with(it));
    own && !made_by_compiler
        && !global.is_declaration()
        && global.ty().is_plain_pointer()
        && !(global.is_thread_local() || global.has_section() || global.has_comdat() || global.is_left_alone())
}

/// The globals that can be reached in a way that only the shadow can check.
pub fn exposed<'m>(context: &Context<'m>, escapes: &mut Escapes<'_, 'm>) -> Vec<Value<'m>> {
    let size = |global: Value| context.unit.size_of(global.content_type());
    let exposed = |&global: &Value<'m>| {
        global.linkage() == Linkage::LLVMExternalLinkage || escapes.escapes(global, size(global), |_| true)
    };
    context.unit.globals().filter(|&global| can_pad(global) && size(global) != 0).filter(exposed).collect()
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

pub fn register<'m>(context: &Context<'m>, globals: &[Value<'m>], features: u64) {
    let unit = context.unit;
    let calls = |name| unit.function(name).into_iter().flat_map(Value::users);
    let constructed: FxHashSet<_> = calls(CONSTRUCTED).map(|call| call.operand(0)).collect();
    context.erase_calls(CONSTRUCTED);
    let pad = |&global: &Value<'m>| {
        let variable = context.variable(None, global, unit.size_of(global.content_type()));
        let awaits_constructor = constructed.contains(&global);
        let place = global.pad(padded(variable.size) - variable.size, GRANULE as u32);
        context.record_of_global(&Variable { place, ..variable }, awaits_constructor)
    };
    let mut records = front_redzones(context, globals);
    records.extend(globals.iter().map(pad));
    // The runtime makes a slice of it, and so even an empty table needs an address.
    let table = context.table(if records.is_empty() { unit.word(0) } else { unit.list(&records) });
    let fields = [context.null(), table, unit.word(records.len() as u64), unit.word(features)];
    let state = unit.add_private(UNIT, unit.record(&fields), false);
    calls(BEGIN).for_each(|call| call.set_operand(0, state));
    // With the lowest priority they run before and after all the program's own constructors and destructors.
    for (hook, unload, function) in
        [("__ct_on_load", false, "__ct_register"), ("__ct_on_unload", true, "__ct_unregister")]
    {
        call(&context.before(unit.add_hook(hook, unload, 1)), function, &[state]);
    }
}
