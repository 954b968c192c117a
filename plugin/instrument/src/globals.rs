//! Gives globals their redzones, and has the module register with the runtime as it is loaded.

use crate::context::{Context, PREFIX, Variable, call};
use crate::escape::Escapes;
use coretrace_abi::layout::{GRANULE, padded};
use coretrace_llvm::read::{Linkage, Value};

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
        && !(global.is_thread_local() || global.has_section() || global.has_comdat())
}

/// The globals that can be reached in a way that only the shadow can check.
pub fn exposed<'m>(context: &Context<'m>, escapes: &mut Escapes<'_, 'm>) -> Vec<Value<'m>> {
    let size = |global: Value| context.unit.size_of(global.content_type());
    let exposed = |&global: &Value<'m>| {
        global.linkage() == Linkage::LLVMExternalLinkage || escapes.escapes(global, size(global), |_| true)
    };
    context.unit.globals().filter(|&global| can_pad(global) && size(global) != 0).filter(exposed).collect()
}

pub fn register<'m>(context: &Context<'m>, globals: &[Value<'m>], features: u64) {
    let unit = context.unit;
    let pad = |&global: &Value<'m>| {
        let variable = context.variable(None, global, unit.size_of(global.content_type()));
        let place = global.pad(padded(variable.size) - variable.size, GRANULE as u32);
        context.record(&Variable { place, ..variable })
    };
    let records: Vec<_> = globals.iter().map(pad).collect();
    // The runtime makes a slice of it, and so even an empty table needs an address.
    let table = context.table(if records.is_empty() { unit.word(0) } else { unit.list(&records) });
    let fields = [context.null(), table, unit.word(records.len() as u64), unit.word(features)];
    let state = unit.add_private(UNIT, unit.record(&fields), false);
    // With the lowest priority they run before and after all the program's own constructors and destructors.
    for (hook, unload, function) in
        [("__ct_on_load", false, "__ct_register"), ("__ct_on_unload", true, "__ct_unregister")]
    {
        call(&context.before(unit.add_hook(hook, unload, 1)), function, &[state]);
    }
}
