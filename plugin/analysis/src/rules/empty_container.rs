use super::prelude::*;
use super::unmet;
use crate::models::Precondition;

pub const RULE: Rule = Rule {
    id: "Container.Empty",
    cwe: 125,
    severity: Severity::Error,
    title: "Element taken from an empty container",
    explanation: "`front`, `back`, `pop_back`, `top` or `[]` is used on a container that is empty on this path: nothing has \
        been added to it, or a test has found it so.\n\n\
        Test `empty()` first, and leave where it is true.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    unmet::draft(&RULE, Precondition::Element, "empty", event, query)
}
