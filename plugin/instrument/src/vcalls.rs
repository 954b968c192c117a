//! Checks virtual calls.
//!
//! Before optimisation each gets a marker, which outlasts inlining and devirtualisation. Afterwards the marker becomes
//! a test of the object's shadow, and a look for the call's ticket among the runtime's verdicts.

use crate::access::{self, Mark};
use crate::branches::{self, Branch, Call};
use crate::context::{Context, call, called, calls, instructions, is_exempt};
use crate::marker::HIDDEN_MEMORY;
use coretrace_abi::layout::{GRANULE, NULL_AREA, RUN, VERDICT_PLACE};
use coretrace_llvm::read::{IntPredicate, Opcode, Value};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

/// Takes the object, the runtime's `CallSite`, and its key.
const MARKER: &str = "__ct_vcall";
/// With `-fwhole-program-vtables`, clang calls one of these with each vtable pointer and the class that it is taken for.
const TYPE_TESTS: [&str; 2] = ["llvm.public.type.test", "llvm.type.test"];

/// The loads of a virtual call, as clang writes it.
struct Dispatch<'m> {
    table: Value<'m>,
    function: Value<'m>,
    slot: u64,
    class: Option<Value<'m>>,
}

impl<'m> Dispatch<'m> {
    fn of(context: &Context<'m>, call: Value<'m>) -> Option<Self> {
        let with = |opcode, value: Value<'m>| (value.opcode() == Some(opcode)).then_some(value);
        let function = with(Opcode::LLVMLoad, call.is_call().then(|| call.callee())?)?;
        let entry = with(Opcode::LLVMGetElementPtr, function.operand(0))?;
        let table = with(Opcode::LLVMLoad, entry.operand(0))?;
        let index = (entry.indexed_type() == context.unit.pointer()).then(|| entry.operand(1).as_int())??;
        let is_test = |user: &Value| called(*user).is_some_and(|callee| TYPE_TESTS.contains(&&*callee.name()));
        let class = table.users().find(is_test).map(|test| test.operand(1));
        // Without clang's word for it, the sign is that one computed pointer also serves as `this`, which may follow the
        // place for a result. Source code that does the like computes it twice, or names a variable.
        let object = table.operand(0);
        let is_computed = object.is_instruction() && object.opcode() != Some(Opcode::LLVMAlloca);
        let is_virtual = class.is_some() || is_computed && call.arguments().take(2).any(|argument| argument == object);
        (is_virtual && object.ty().is_plain_pointer()).then_some(Self {
            table,
            function,
            slot: 8 * index as u64,
            class,
        })
    }
}

pub fn mark<'m>(context: &Context<'m>, functions: &[Value<'m>]) {
    let unit = context.unit;
    let tables = tables_of_local_classes(context);
    let none = std::cell::LazyCell::new(|| context.table(context.null()));
    let all = functions.iter().flat_map(|&function| instructions(function));
    for Dispatch { table, function, slot, class } in
        all.filter_map(|inst| Dispatch::of(context, inst)).collect::<Vec<_>>()
    {
        let id = class.and_then(Value::metadata_text).unwrap_or_default();
        let name = id.strip_prefix("_ZTS").and_then(|name| name.split('.').next()).unwrap_or_default();
        let local = class.and_then(|class| tables.get(&class));
        // It fits an instruction's immediate operand.
        let key = FxBuildHasher.hash_one((name, local.map(|it| (unit.source(), it.0)), slot)) >> 33;
        let fields = [context.text(name), local.map_or_else(|| *none, |it| it.1), unit.word(slot), unit.word(key)];
        // A constant could be merged with another call's.
        let site = unit.add_private("__ct_site", unit.record(&fields), false);
        let marker = call(&context.before(table), MARKER, &[table.operand(0), site, unit.word(key)]);
        marker.add_text_attribute("call-inline-cost", "0");
        [table, function].into_iter().flat_map(|load| access::of(context, load)).for_each(|it| it.mark(Mark::Covered));
    }
    if let Some(marker) = unit.function(MARKER) {
        // It reads its arguments.
        marker.add_attribute("memory", HIDDEN_MEMORY | 1);
        ["nofree", "nosync", "nocallback"].iter().for_each(|name| marker.add_attribute(name, 0));
    }
    drop_type_tests(context);
}

/// A class that only this file can see has no name, but all its vtables are here. Gives each a number and their list.
fn tables_of_local_classes<'m>(context: &Context<'m>) -> FxHashMap<Value<'m>, (usize, Value<'m>)> {
    let tests = type_tests(context);
    let mut places = FxHashMap::<_, Vec<_>>::default();
    for table in context.unit.globals() {
        for (offset, class) in table.address_points().into_iter().filter(|it| it.1.metadata_text().is_none()) {
            places.entry(class).or_default().push((table, offset));
        }
    }
    let lists = tests.into_iter().enumerate().filter_map(|(number, test)| {
        let (at, class) = (context.before(test), test.operand(1));
        let points = places.remove(&class)?.into_iter().map(|(table, offset)| at.offset(table, offset));
        let list = context.unit.list(&points.chain([context.null()]).collect::<Vec<_>>());
        Some((class, (number, context.table(list))))
    });
    lists.collect()
}

/// Those of virtual calls, which clang assumes to hold.
fn type_tests<'m>(context: &Context<'m>) -> Vec<Value<'m>> {
    let tests = TYPE_TESTS.iter().filter_map(|name| context.unit.function(name)).flat_map(Value::users);
    tests.filter(|test| test.users().all(|user| calls(user, "llvm.assume"))).collect()
}

/// Only link-time optimisation could lower them. Those of `-fsanitize=cfi` are branched on, and stay.
fn drop_type_tests(context: &Context) {
    for test in type_tests(context) {
        test.users().collect::<Vec<_>>().into_iter().chain([test]).for_each(Value::erase);
    }
}

/// Turns the markers into checks. It comes after the checks of accesses, which must not take in the loads made here.
pub fn check(context: &Context) {
    let unit = context.unit;
    if unit.function(MARKER).is_none() {
        return;
    }
    let verdicts = unit.declare_variable("__ct_verdicts", unit.int(8).array(0));
    for function in unit.functions().filter(|&function| !is_exempt(function)).collect::<Vec<_>>() {
        let mut planned = Vec::new();
        let is_marker = |inst: &Value| called(*inst).is_some_and(|callee| callee.name() == MARKER);
        for marker in instructions(function).filter(is_marker).collect::<Vec<_>>() {
            let [object, site, key] = [0, 1, 2].map(|index| marker.operand(index));
            let mut branch = |before, condition, function, arguments: &[_]| {
                planned.push(Branch { before, condition, calls: vec![Call::new(marker, function, arguments)] });
            };
            let at = context.before(marker);
            let address = at.to_word(object);
            let is_null = at.compare(IntPredicate::LLVMIntULT, address, unit.word(NULL_AREA));
            let shadow = at.load(unit.int(8), context.shadow_of(&at, address));
            let is_invalid = at.compare(IntPredicate::LLVMIntUGT, shadow, unit.int(8).constant((RUN - GRANULE) as i64));
            let (is_bad, table) = (at.or(is_null, is_invalid), at.load(unit.int(64), object));
            branch(table, is_bad, "__ct_vcall_object", &[object, site]);

            let ticket = at.add(table, key);
            let known = at.load(unit.int(64), at.advance(verdicts, at.and(ticket, unit.word(VERDICT_PLACE))));
            let is_new = at.compare(IntPredicate::LLVMIntNE, known, ticket);
            branch(marker, is_new, "__ct_vcall_table", &[object, site, ticket]);
            if context.settings.vcall_trace {
                let after = marker.next().expect("a block ends with a terminator");
                branch(after, unit.int(1).constant(1), "__ct_vcall_trace", &[object, site, table]);
            }
        }
        branches::add(context, planned, !function.has_attribute("optnone"));
    }
    context.erase_calls(MARKER);
}
