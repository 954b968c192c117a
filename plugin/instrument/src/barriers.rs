//! The instructions across which valid memory may become invalid.

use crate::context::{Context, called, instructions};
use crate::marker::Marker;
use crate::sanitizers::UNDEFINED_HANDLER;
use coretrace_llvm::read::{Ordering, Value};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Barriers<'m> {
    /// The module's functions that have no barrier in them.
    harmless: FxHashSet<Value<'m>>,
    trusts_attributes: bool,
}

impl<'m> Barriers<'m> {
    pub fn of(context: &Context<'m>) -> Self {
        let trusts_attributes = context.settings.nofree;
        let known = |function: &Value| trusts_attributes && !function.is_declaration() && !function.may_be_replaced();
        let functions: Vec<_> = context.unit.functions().filter(known).collect();
        let mut barriers = Self { harmless: functions.iter().copied().collect(), trusts_attributes };
        let mut callers = FxHashMap::<_, Vec<_>>::default();
        let mut harmful = Vec::new();
        for &function in &functions {
            if instructions(function).any(|inst| barriers.is_one(inst)) {
                harmful.push(function);
            } else {
                let callees =
                    instructions(function).filter(|inst| inst.is_call() && inst.may_write()).filter_map(called);
                callees.for_each(|callee| callers.entry(callee).or_default().push(function));
            }
        }
        while let Some(function) = harmful.pop() {
            barriers.harmless.remove(&function);
            harmful.extend(callers.remove(&function).unwrap_or_default());
        }
        barriers
    }

    /// The end of a local's scope is not counted: it matters only to the function that owns the local.
    pub fn is_one(&self, instruction: Value<'m>) -> bool {
        if !instruction.is_call() {
            // Another thread may be waiting for this to free something.
            return instruction.ordering() != Ordering::LLVMAtomicOrderingNotAtomic;
        }
        let Some(callee) = called(instruction) else { return !self.trusts_attributes || instruction.may_write() };
        if callee.is_intrinsic() {
            return callee.name().starts_with("llvm.stackrestore") || callee.name().starts_with("llvm.coro");
        }
        let pure_library =
            callee.is_declaration() && callee.has_attribute("nofree") && callee.has_attribute("willreturn");
        let pure_library = pure_library || callee.name().starts_with(UNDEFINED_HANDLER);
        let harmless =
            self.trusts_attributes && (!instruction.may_write() || pure_library || self.harmless.contains(&callee));
        !harmless && Marker::of(instruction).is_none()
    }
}
