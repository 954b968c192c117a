//! Has a program's own `operator new` and `operator delete` tell the runtime which form each block goes through.

use crate::context::{self, Context, call};
use coretrace_abi::event::Family;
use coretrace_llvm::read::{Opcode, Value};

/// What follows the size or the pointer in the forms that a program may replace. Placement forms are its own affair.
const REPLACEABLE: [&str; 6] =
    ["", "m", "RKSt9nothrow_t", "St11align_val_t", "mSt11align_val_t", "St11align_val_tRKSt9nothrow_t"];

pub fn run<'m>(context: &Context<'m>, function: Value<'m>) {
    let name = function.name();
    let family = |single: &str, array: &str| {
        let is = |start| name.strip_prefix(start).is_some_and(|rest| REPLACEABLE.contains(&rest));
        let found = [(single, Family::New), (array, Family::NewArray)].into_iter().find(|&(start, _)| is(start));
        found.map(|(_, family)| context.unit.word(family as u64))
    };
    let Some(first) = function.parameters().next() else { return };
    if let Some(family) = family("_Znwm", "_Znam") {
        for exit in context::exits(function).into_iter().filter(|exit| exit.opcode() == Some(Opcode::LLVMRet)) {
            call(&context.before(exit), "__ct_own_new", &[exit.operand(0), first, family]);
        }
    } else if let Some(family) = family("_ZdlPv", "_ZdaPv") {
        call(&context.before(context::start(function)), "__ct_own_delete", &[first, family]).forbid_tail_call();
    }
}
