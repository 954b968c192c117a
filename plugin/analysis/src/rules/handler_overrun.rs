use super::concurrent::*;

pub const RULE: Rule = Rule {
    id: "InterruptOverrunsBuffer",
    cwe: 787,
    severity: Severity::Warning,
    title: "Handler that fills an array without a limit",
    explanation: "An interrupt handler stores at an index that it raises each time, and tests nothing that it changes. \
        The hardware decides how often it runs, so enough input writes past the array.\n\n\
        Test the index in the handler, or wrap it.",
};

pub fn check(hazard: &Hazard) -> Option<Finding> {
    let Hazard::Overrun { element, index, count, at, runner } = hazard else { return None };
    let message = format!(
        "{} writes `{element}` at `{index}`, which it raises and never tests, but the array has {count} elements",
        runner.name()
    );
    Some(at.finding(&RULE, index, message))
}
