//! The table through which a Cortex-M calls its handlers.

use crate::constants::{Known, initializer, read};
use crate::link::{Id, Linked};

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
