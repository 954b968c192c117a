use super::prelude::*;
use super::unmet;
use crate::models::Precondition;

pub const RULE: Rule = Rule {
    id: "EmptyOptional",
    cwe: 908,
    severity: Severity::Error,
    title: "Empty optional dereferenced",
    explanation: "`*` or `->` is used on an `optional` or an `expected` that holds no value on this path. Neither tests for \
        that, so what they give is uninitialised.\n\n\
        Test it first, or use `value()` or `value_or()`.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    unmet::draft(&RULE, Precondition::Value, "empty", event, query)
}
