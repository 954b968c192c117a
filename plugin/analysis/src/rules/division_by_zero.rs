use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "DivisionByZero",
    cwe: 369,
    severity: Severity::Error,
    title: "Division by zero",
    explanation: "The divisor of a `/` or `%` is zero on this path, or is outside input that has not been tested against zero.\n\n\
        Test the divisor first.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::ZeroDivisor { operand, grounds } = event else { return None };
    let name = query.expression(operand).filter(|name| name != "0");
    let message = format!("divides by {}, which {} zero", quoted(&name, "a value"), can(grounds, "is", "can be"));
    let draft = Draft::new(&RULE, message).subject(name).on(grounds);
    (!query.is_in_library()).then(|| {
        if let Grounds::Certain(set) = grounds { draft.note(set, "it becomes zero here").cause(set) } else { draft }
    })
}
