//! What cannot be checked in a module. The runtime passes it on to the report.

use crate::context::{Context, called};
use coretrace_abi::layout::feature;
use coretrace_llvm::read::Value;

/// The intrinsics of the processors that read or write the program's memory.
const ACCESSING: &str = "masked. aarch64.sve.ld aarch64.sve.st aarch64.sme.ld aarch64.sme.st aarch64.ld aarch64.st \
    x86.tileload x86.tilestore x86.fxsave x86.fxrstor x86.xsave x86.xrstor x86.movdir x86.directstore \
    x86.avx512.mask.pmov x86.avx512.gather x86.avx512.scatter";

/// Words for an instruction that may access memory, of those whose lanes [`crate::vectors`] does not know.
///
/// An operand of assembly says nothing sure of its use: code names memory that it only prefetches, or gives it a huge type.
pub fn unknown_access(function: Value, instruction: Value) -> Option<String> {
    if instruction.is_call() && instruction.callee().is_assembly_with_code() {
        let has_pointer = instruction.arguments().any(|argument| argument.ty().is_plain_pointer());
        return has_pointer.then(|| format!("the assembly in `{}`", function.name()));
    }
    let name = called(instruction).filter(|callee| callee.is_intrinsic())?.name();
    let name = name.strip_prefix("llvm.")?;
    let is_of_registers = name.contains(".pmov") && !name.contains(".mem.");
    (ACCESSING.split_whitespace().any(|start| name.starts_with(start)) && !is_of_registers).then(|| format!("`{name}`"))
}

/// The bits of [`feature`] for what is checked only if the program asks.
pub fn features(context: &Context) -> u64 {
    if context.settings.bounds && context.unit.has_struct(c"struct.std::_Vector_base") { feature::VECTORS } else { 0 }
}
