use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "InvalidShift",
    cwe: 1335,
    severity: Severity::Error,
    title: "Shift by an invalid amount",
    explanation: "A value is shifted by a negative amount, or by as many bits as it has or more. The result is undefined, and \
        differs between processors.\n\n\
        Bound the amount, or shift a wider type.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::BadShift { operand, amount, bits, grounds } = event else { return None };
    let name = query.expression(operand).filter(|name| *name != amount.to_string());
    let by = name
        .as_ref()
        .map_or(amount.to_string(), |name| format!("`{name}`, which {} {amount}", can(grounds, "is", "can be")));
    let is_likely = !matches!(grounds, Grounds::LastIteration { sure: false, .. }) && !query.is_in_library();
    is_likely.then(|| Draft::new(&RULE, format!("shifts a {bits}-bit value by {by}")).subject(name).on(grounds))
}
