//! Holds a `std::array` to its own length, and tells the C++ library's checks of an index which way the access goes.

use super::paths::Path;
use crate::access::Access;
use crate::address::{self, Kind, Offset};
use crate::context::{Context, Variable, called};
use crate::marker::Marker;
use coretrace_abi::event::{Storage, WRITING};
use coretrace_abi::layout::outside;
use coretrace_llvm::read::Value;

/// What follows the namespace in the name of a member of the standard library.
fn member_of_std(name: &str) -> Option<&str> {
    let rest = name.strip_prefix("_ZNSt").or_else(|| name.strip_prefix("_ZNKSt"))?;
    Some(rest.strip_prefix("3__1").unwrap_or(rest))
}

fn is_in_struct(context: &Context, array: Value) -> bool {
    let steps = address::steps(context.unit, array).unwrap_or_default();
    steps.last().is_some_and(|step| matches!(step.kind, Kind::Field { .. }))
}

/// Takes an access through a pointer that a call may have returned. `written` holds the calls that are marked already.
pub fn hold<'m>(context: &Context<'m>, path: &Path<'m>, access: &Access<'m>, written: &mut Vec<Value<'m>>) {
    let (unit, call) = (context.unit, path.root);
    let Some(name) = called(call).map(Value::name) else { return };
    let Some(member) = member_of_std(&name) else { return };
    let subscript = ["ixE", "ixB"].iter().any(|it| member.contains(it)) && call.arguments().count() == 2;
    let starts = ["4dataB", "4dataEv", "5beginB", "5beginEv"].iter().any(|it| member.contains(it));
    let extent = call.dereferenceable(Some(0)).filter(|_| member.starts_with("5arrayI") && (subscript || starts));
    let Some(extent) = extent else {
        if subscript && access.write && !written.contains(&call) {
            written.push(call);
            call.inline_position_into(WRITING);
        }
        return;
    };

    // A pointer into the first row of a matrix may mean the rows that follow too.
    if !subscript && !is_in_struct(context, call.operand(0)) {
        return;
    }
    // The library's own check of a subscript would come first, and know less.
    let (at, offset, size, pointer) = match call.dereferenceable(None).filter(|_| subscript) {
        Some(each) => {
            let at = context.before(call).with_position_of(access.instruction);
            let offset = at.mul(at.to_word(call.operand(1)), unit.word(each));
            let pointer = at.advance(call.operand(0), offset);
            (at, offset, unit.word(each), pointer)
        }
        None if subscript => return,
        None => {
            let at = context.before(access.instruction);
            let (offset, size) = (Offset::of(&path.steps).build(&at), at.to_word(access.size));
            (at, offset, size, access.pointer)
        }
    };
    let (name, place) = (String::new(), unit.word(0));
    let variable = Variable { name, function: None, declaration: None, place, size: extent, storage: Storage::Unknown };
    let variable = context.table(context.record(&variable));
    let kind = unit.word(outside::FIELD | if access.write { outside::WRITE } else { 0 });
    Marker { offset, size, extent: unit.word(extent), kind, variable, pointer }.place(context, &at);
}
