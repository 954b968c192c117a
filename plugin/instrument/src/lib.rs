//! Inserts the runtime's checks, in several stages of the compiler's pipeline.

#![allow(clippy::mutable_key_type, reason = "handles hash by address")]

mod access;
mod address;
mod barriers;
mod branches;
mod checks;
mod context;
mod early;
mod escape;
mod frames;
mod gaps;
mod globals;
mod late;
mod library;
mod loops;
mod marker;
mod middle;
mod order;
mod origin;
mod sanitizers;
mod scopes;
mod settings;
mod stack_users;
mod vcalls;
mod vectors;

pub use settings::FLAGS;

use context::Context;
use coretrace_abi::machine::Machine;
use coretrace_llvm::edit::{Flow, Loop};
use coretrace_llvm::inkwell::module::Module;
use coretrace_llvm::read::{Unit, Value};
use settings::Settings;

/// Runs a stage if instrumentation was asked for and has not been done, and says whether it ran.
fn stage(module: &Module, run: fn(&Context)) -> Result<bool, String> {
    let unit = Unit::new(module);
    let Some(settings) = Settings::read()?.filter(|_| unit.variable(globals::UNIT).is_none()) else { return Ok(false) };
    let triple = unit.triple();
    let Some(machine) = Machine::of_triple(&triple).filter(|_| unit.pointer_bytes() == 8) else {
        return Err(format!(
            "only code for x86-64 or AArch64 with glibc can be instrumented, and this is for {triple}"
        ));
    };
    run(&Context::new(unit, machine, settings));
    Ok(true)
}

/// Removes what the front end has added only for AddressSanitizer's own runtime. It comes before any analysis.
pub fn prepare(module: &Module) -> Result<bool, String> {
    stage(module, |context| sanitizers::unguard_array_cookies(context.unit))
}

/// Marks what only unoptimised code shows.
pub fn early(module: &Module) -> Result<bool, String> {
    stage(module, early::run)
}

/// Drops a loop's checks that cannot fail, which would otherwise keep it from being unrolled.
pub fn in_loop(function: Value, flow: &Flow, of: Loop) -> bool {
    function.has_attribute(context::CHECKED)
        && Settings::read().is_ok_and(|settings| settings.is_some_and(|settings| settings.proofs))
        && marker::drop_proved(flow, flow.blocks(of).into_iter().flat_map(Value::instructions))
}

/// Takes checks out of loops, before those are vectorised. [`early`] has reported any error.
pub fn middle(module: &Module) -> bool {
    stage(module, middle::run).unwrap_or(false)
}

/// Instruments the optimised code.
pub fn late(module: &Module) -> bool {
    stage(module, late::run).unwrap_or(false)
}
