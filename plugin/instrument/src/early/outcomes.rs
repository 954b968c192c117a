//! Tells the runtime what a call of libresolv or of XDR has done.
//!
//! The runtime cannot stand in for those functions, as it does for libc's: a program may not have their library, and
//! its link would then succeed, or would drop the library as unused.

use crate::context::{Context, after_return, call};
use crate::library;
use coretrace_llvm::read::{Opcode, Shape, Value};

/// Each parameter is `p` for a pointer or `i` for an integer.
fn parameters(name: &str) -> Option<&'static str> {
    Some(match name {
        "__b64_ntop" => "pipi",
        "__b64_pton" | "xdr_opaque" | "xdr_string" => "ppi",
        "xdrmem_create" => "ppii",
        "xdr_wrapstring" => "pp",
        "xdr_bytes" => "pppi",
        "xdr_vector" => "ppiip",
        "xdr_array" => "pppiip",
        _ => return None,
    })
}

/// After a call of `NAME`, calls `__ct_after_NAME` with the result, or 0, and the arguments, all as words.
pub fn tell<'m>(context: &Context<'m>, instruction: Value<'m>) {
    let Some(name) = library::called_by(instruction).filter(|_| !instruction.is_must_tail()) else { return };
    let letter = |value: Value| match value.ty().shape() {
        Shape::Int { .. } => 'i',
        _ if value.ty().is_plain_pointer() => 'p',
        _ => '?',
    };
    // A program may declare a function of the same name as it likes.
    if !parameters(&name).is_some_and(|letters| instruction.arguments().map(letter).eq(letters.chars())) {
        return;
    }
    let next = after_return(instruction);
    // clang gives each `invoke` a block of its own to return to.
    if instruction.opcode() == Some(Opcode::LLVMInvoke) && next.parent().users().count() != 1 {
        return;
    }
    let at = context.before(next).with_position_of(instruction);
    let result = if letter(instruction) == 'i' { instruction } else { context.unit.word(0) };
    let words: Vec<_> = [result].into_iter().chain(instruction.arguments()).map(|it| at.to_word(it)).collect();
    call(&at, &format!("__ct_after_{name}"), &words).forbid_tail_call();
}
