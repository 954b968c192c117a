use super::concurrent::*;

pub const RULE: Rule = Rule {
    id: "InterruptRace",
    cwe: 362,
    severity: Severity::Error,
    title: "Race with an interrupt handler",
    explanation: "A task or the main loop reads a variable and writes it back, as `|=` and `++` do, while a handler that \
        writes it can run. The handler's write is then lost. `volatile` does not help. It is a warning where the handler \
        only stores, or signals the task, and for an access that is merely wider than a word.\n\n\
        Mask the interrupt around the access, or use an atomic operation.",
};

pub fn check(hazard: &Hazard) -> Option<Finding> {
    preemption(&RULE, hazard)
}
