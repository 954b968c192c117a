use super::concurrent::*;

pub const RULE: Rule = Rule {
    id: "FlagNotVolatile",
    cwe: 662,
    severity: Severity::Error,
    title: "Polled flag that is neither volatile nor atomic",
    explanation: "A loop waits for a variable that an interrupt handler or another task writes. Nothing in the loop makes \
        the compiler read it again, so an optimised build reads it once and waits for ever.\n\n\
        Make the variable `volatile` or atomic.",
};

pub fn check(hazard: &Hazard) -> Option<Finding> {
    let Hazard::Polled { flag, read, write } = hazard else { return None };
    let message = format!(
        "{} waits for {} to change `{flag}`, which is neither volatile nor atomic",
        read.runner.name(),
        write.runner.name()
    );
    Some(with_notes(read.at.finding(&RULE, flag, message), [Some(note(&write.at.place, "it is written here"))]))
}
