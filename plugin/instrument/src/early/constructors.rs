//! The order of globals' constructors: a global may not be used before those of its file have started.

use crate::address;
use crate::context::{self, Context, call, called, instructions};
use coretrace_llvm::read::{Opcode, Value};

/// Takes the module's `Unit`, and says that its constructors are starting.
pub const BEGIN: &str = "__ct_construct";
/// Takes a global that those give a value. It stands until optimisation is over.
pub const CONSTRUCTED: &str = "__ct_constructed";

/// Whether a function writes nothing but its own locals, as a constructor that leaves the zeros in place on purpose.
fn does_nothing(context: &Context, function: Value, depth: usize) -> bool {
    let is_idle = |inst: Value| match inst.opcode() {
        Some(Opcode::LLVMStore) => context::is_fixed_local(address::split(context.unit, inst.operand(1)).0),
        _ if !inst.is_call() => true,
        _ => called(inst).is_some_and(|callee| {
            let name = callee.name();
            ["llvm.lifetime.", "llvm.invariant.", "__cxa_atexit", "__ubsan_"].iter().any(|it| name.starts_with(it))
                || does_nothing(context, callee, depth + 1)
        }),
    };
    depth < 8 && !function.is_declaration() && instructions(function).all(is_idle)
}

pub fn run(context: &Context) {
    let named = |start: &'static str| context.unit.functions().filter(move |it| it.name().starts_with(start));
    let idle: Vec<_> = named("__cxx_global_var_init").filter(|&it| does_nothing(context, it, 0)).collect();
    let is_idle =
        |global: Value| idle.iter().flat_map(|&it| instructions(it)).any(|inst| inst.operands().any(|it| it == global));
    let globals: Vec<_> = context.unit.globals().filter(|&it| it.has_dynamic_initialiser() && !is_idle(it)).collect();
    let mut unnamed = globals.clone();
    // A member of a template has a constructor of its own, which the loader calls.
    let unordered = named("__cxx_global_var_init").filter(|function| !function.users().any(Value::is_call));
    for constructor in named("_GLOBAL__sub_I_").chain(named("_GLOBAL__I_")).chain(unordered).collect::<Vec<_>>() {
        if !globals.is_empty() {
            let at = context.before(context::start(constructor));
            call(&at, BEGIN, &[context.null()]);
            std::mem::take(&mut unnamed).into_iter().for_each(|global| _ = call(&at, CONSTRUCTED, &[global]));
        }
    }
}
