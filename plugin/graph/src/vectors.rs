//! The table through which a Cortex-M calls its handlers.

use crate::constants::{Known, initializer, read};
use crate::link::{Id, Linked};
use coretrace_ir::Operand;

/// A Cortex-M vector table in the sources: the first stack pointer, the reset handler, and then the other handlers.
pub struct Vectors {
    pub table: Id,
    pub reset: Id,
    /// One for each vector that is set.
    pub handlers: Vec<Id>,
}

pub fn find(linked: &Linked) -> Option<Vectors> {
    let table = |table: Id| {
        let triple = &linked.module(table).target.triple;
        let addresses = &initializer(linked, table).filter(|_| triple.starts_with("thumb"))?.addresses;
        let mut handlers = addresses.iter().filter(|it| it.at > 0).map(|it| linked.resolve(table, it.symbol));
        let is_handler = |id| linked.is_function(id) && linked.body(id).is_none_or(|body| body.parameters.is_empty());
        let (Known::Address(reset, 0), true) = (read(linked, table, 4, 4), handlers.clone().all(is_handler)) else {
            return None;
        };
        let says = |id, words: &[&str]| words.iter().any(|word| linked.name(id).to_lowercase().contains(word));
        let is_stack = match read(linked, table, 0, 4) {
            Known::Address(top, _) => linked.body(top).is_none() && (says(top, &["stack"]) || !linked.is_function(top)),
            Known::Number(top) => top != 0 && top % 4 == 0,
            _ => true,
        };
        let is_named = says(table, &["vec", "isr"]) || says(reset, &["reset", "start"]);
        handlers.next();
        (is_stack && is_named).then(|| Vectors { table, reset, handlers: handlers.collect() })
    };
    linked.ids().find_map(table)
}

/// Zephyr's tables of handlers and its records of `IRQ_CONNECT`, where only assembly and the build's scripts read them.
pub fn of_zephyr(linked: &Linked) -> Vec<Id> {
    let is_table = |&id: &Id| {
        let name = linked.name(id);
        let is_record = || name.split_once("__isr_").is_some_and(|parts| parts.1.contains("_irq_"));
        initializer(linked, id).is_some_and(|first| !first.addresses.is_empty())
            && (["_sw_isr_table", "_irq_vector_table"].contains(&name) || is_record())
    };
    let mut tables: Vec<_> = linked.ids().filter(|&id| !linked.is_function(id)).filter(is_table).collect();
    if tables.is_empty() {
        return tables;
    }
    for (id, body) in linked.functions() {
        for inst in body.insts.values() {
            inst.op.for_each_operand(|operand| {
                if let Operand::Symbol(symbol, _) = operand {
                    tables.retain(|&table| table != linked.resolve(id, symbol));
                }
            });
        }
    }
    tables
}
