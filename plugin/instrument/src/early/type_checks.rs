//! Merges the checks that `-fsanitize=undefined` makes of a pointer: that it is not null, is aligned and has room.
//!
//! clang repeats them at every use, and the optimiser cannot drop any, since the program goes on after one that fails.

use super::paths::is_pointer_variable;
use crate::address::{self, Kind, Offset};
use crate::context::{Context, calls, instructions};
use coretrace_llvm::edit::Flow;
use coretrace_llvm::read::{Opcode, Value};
use rustc_hash::FxHashMap;

/// How many earlier checks of one pointer are looked through.
const REMEMBERED: usize = 64;
/// Up to this, clang's kinds of check are plain uses: a load, a store, a reference, a member and a call of one.
const LAST_PLAIN_KIND: i64 = 4;
const MEMBER_KIND: i64 = 3;

/// All that decides whether a check fails.
#[derive(PartialEq, Eq, Hash)]
struct Question<'m> {
    pointer: Value<'m>,
    ty: Value<'m>,
    /// Its logarithm.
    alignment: i64,
    /// The comparisons that it makes. clang leaves out those that it knows to hold.
    tests: Vec<u32>,
}

fn tests(condition: Value, found: &mut Vec<u32>) -> Option<()> {
    match condition.opcode()? {
        Opcode::LLVMAnd => condition.operands().try_for_each(|part| tests(part, found)),
        Opcode::LLVMICmp => {
            found.push(condition.int_predicate() as u32);
            Some(())
        }
        _ => None,
    }
}

/// The variable that a pointer is loaded from, if that is set in one place, and else the pointer.
fn source<'m>(flow: &Flow, pointer: Value<'m>, stores: &mut FxHashMap<Value<'m>, Option<Value<'m>>>) -> Value<'m> {
    if pointer.opcode() != Some(Opcode::LLVMLoad) {
        return pointer;
    }
    let variable = pointer.operand(0);
    let store = stores.entry(variable).or_insert_with(|| {
        let mut all = is_pointer_variable(variable)
            .then(|| variable.users())?
            .filter(|it| it.opcode() == Some(Opcode::LLVMStore));
        all.next().filter(|_| all.next().is_none())
    });
    if store.is_some_and(|store| flow.dominates(store, pointer)) { variable } else { pointer }
}

pub fn merge<'m>(context: &Context<'m>, function: Value<'m>) {
    let handlers: Vec<_> = instructions(function).filter(|&it| calls(it, "__ubsan_handle_type_mismatch_v1")).collect();
    if handlers.is_empty() {
        return;
    }
    let (flow, mut stores) = (Flow::of_blocks(function), FxHashMap::default());
    let mut check_of = |handler: Value<'m>| {
        let mut branches = handler.parent().users();
        let branch = branches.next().filter(|branch| branch.operand_count() == 3 && branches.next().is_none())?;
        let (data, address) =
            (Some(handler.operand(0)).filter(|it| it.is_variable())?.initializer()?, handler.operand(1));
        let is_plain = data.operand_count() == 4 && data.operand(3).as_int()? <= LAST_PLAIN_KIND;
        let fails_second = branch.successors().nth(1) == Some(handler.parent());
        (is_plain && fails_second && address.opcode() == Some(Opcode::LLVMPtrToInt)).then_some(())?;
        let mut found = Vec::new();
        tests(branch.operand(0), &mut found)?;
        let variable = source(&flow, address.operand(0), &mut stores);
        // A variable's own address is another pointer than the one that it holds.
        found.push(u32::from(variable == address.operand(0)));
        let question =
            Question { pointer: variable, ty: data.operand(1), alignment: data.operand(2).as_int()?, tests: found };
        Some((branch, address.operand(0), data.operand(3).as_int()?, question))
    };
    let (mut asked, mut records) = (FxHashMap::<_, Vec<_>>::default(), FxHashMap::default());
    for (branch, pointer, kind, question) in handlers.into_iter().filter_map(&mut check_of) {
        // A field is as good as the struct that holds it.
        let follows_from_record = field_of(context, pointer).is_some_and(|(record, offset)| {
            records.get(&record).is_some_and(|&(check, alignment)| {
                alignment >= question.alignment
                    && offset % (1 << question.alignment) == 0
                    && flow.dominates(check, branch)
            })
        });
        if kind == MEMBER_KIND {
            records.insert(pointer, (branch, question.alignment));
        }
        let earlier = asked.entry(question).or_default();
        if follows_from_record || earlier.iter().rev().take(REMEMBERED).any(|&first| flow.dominates(first, branch)) {
            branch.set_operand(0, context.unit.int(1).constant(1));
        } else {
            earlier.push(branch);
        }
    }
}

/// The struct that a pointer is to a field of, and the field's offset.
fn field_of<'m>(context: &Context<'m>, pointer: Value<'m>) -> Option<(Value<'m>, i64)> {
    let steps = address::steps(context.unit, pointer)?;
    let is_field =
        matches!(steps[..], [first, field] if first.index.is_zero() && matches!(field.kind, Kind::Field { .. }));
    Some((pointer.operand(0), Offset::of(&steps).fixed().filter(|_| is_field)?))
}
