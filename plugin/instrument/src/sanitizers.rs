//! What clang's front end adds for its own sanitizers.

use crate::context::{Context, called};
use coretrace_llvm::edit::Builder;
use coretrace_llvm::read::{Opcode, Unit, Value};

pub const UNDEFINED_HANDLER: &str = "__ubsan_handle_";

/// Undoes AddressSanitizer's guard on the length that `new[]` stores, which hides the block from every analysis.
pub fn unguard_array_cookies(unit: Unit) {
    let calls = |name| unit.function(name).into_iter().flat_map(Value::users).collect::<Vec<_>>();
    calls("__asan_poison_cxx_array_cookie").into_iter().for_each(Value::erase);
    for call in calls("__asan_load_cxx_array_cookie") {
        call.replace_uses(Builder::before(unit, call).load(call.ty(), call.operand(0)));
        call.erase();
    }
}

/// Makes plain accesses of the calls by which a program tells the sanitizers that an address may not be aligned.
pub fn inline_unaligned_accesses(unit: Unit) {
    for bits in [16, 32, 64] {
        let calls = |verb: &str, count: usize| {
            let function = unit.function(&format!("__sanitizer_unaligned_{verb}{bits}"));
            let users = function.filter(|it| it.is_declaration()).into_iter().flat_map(Value::users);
            let is_call = |it: &Value| it.opcode() == Some(Opcode::LLVMCall) && it.arguments().count() == count;
            users.filter(is_call).filter(|&it| called(it) == function).collect::<Vec<_>>()
        };
        for call in calls("load", 1).into_iter().filter(|call| call.ty() == unit.int(bits)) {
            call.replace_uses(Builder::before(unit, call).load_unaligned(call.ty(), call.operand(0)));
            call.erase();
        }
        for call in calls("store", 2) {
            Builder::before(unit, call).store(call.operand(1), call.operand(0));
            call.erase();
        }
    }
}

/// Says that the runtime's handlers for undefined behaviour change none of the program's memory. Otherwise each check
/// would end what the optimiser, and our own checks, know of it.
pub fn describe_handlers(context: &Context) {
    /// LLVM's `memory(read, argmem: readwrite, inaccessiblemem: readwrite)`, with or without a place for `errno`.
    const MEMORY: u64 = 0b0101_1111;
    for handler in context.unit.functions().filter(|it| it.is_declaration() && it.name().starts_with(UNDEFINED_HANDLER))
    {
        handler.add_attribute("memory", MEMORY);
        ["nofree", "nosync", "nocallback", "nomerge", "cold"].iter().for_each(|name| handler.add_attribute(name, 0));
        for call in handler.users().filter(|&user| called(user) == Some(handler)) {
            call.forbid_tail_call();
            call.add_text_attribute("call-inline-cost", "0");
        }
    }
    if context.unit.functions().any(|it| it.name().starts_with("__ubsan_handle_dynamic_type_cache_miss")) {
        weaken_type_information(context.unit);
    }
}

/// A library that was built without RTTI has none for its classes. Where only a check asks for it, the link goes on.
fn weaken_type_information(unit: Unit) {
    let is_check =
        |holder: Value| holder.is_variable() && !holder.is_constant_global() && holder.users().all(is_given_to_handler);
    let only_checked = |info: &Value| info.users().all(|data| data.is_constant() && data.users().all(is_check));
    let declared = unit.globals().filter(|global| global.is_declaration() && global.name().starts_with("_ZTI"));
    declared.filter(only_checked).for_each(Value::make_weak);
}

fn is_given_to_handler(user: Value) -> bool {
    called(user).is_some_and(|callee| callee.name().starts_with(UNDEFINED_HANDLER))
}
