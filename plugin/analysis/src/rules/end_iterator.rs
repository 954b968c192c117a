use super::prelude::*;
use super::unmet;
use crate::models::Precondition;

pub const RULE: Rule = Rule {
    id: "Container.EndIterator",
    cwe: 125,
    severity: Severity::Error,
    title: "End iterator dereferenced",
    explanation: "An iterator is dereferenced, advanced or erased on a path where it equals `end()`, as after a `find` that \
        has failed.\n\n\
        Compare it with `end()`, and use it only where they differ.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    unmet::draft(&RULE, Precondition::Position, "at the end", event, query)
}
