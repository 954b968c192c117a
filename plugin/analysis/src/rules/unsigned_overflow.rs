use super::overflow;
use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "IntegerOverflow.UnsignedArithmetic",
    cwe: 190,
    severity: Severity::Warning,
    title: "Unsigned count wraps around",
    explanation: "An `unsigned` variable is stepped, doubled or squared past the end of its range, for a known value or \
        for outside input. That is defined, but seldom meant. So is a 32-bit sum of outside input that wraps, and then \
        passes a test against a limit. Arithmetic with large constants, as in a hash, and \
        `while (n--)` are left alone.\n\n\
        Test the value first, or compute in a wider type.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    overflow::draft(&RULE, false, event, query)
}
