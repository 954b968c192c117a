use super::concurrent::*;

pub const RULE: Rule = Rule {
    id: "TaskReturns",
    cwe: 705,
    severity: Severity::Error,
    title: "Task that returns",
    explanation: "A task's function returns, under a kernel that gives it nothing to return to. FreeRTOS then stops with \
        interrupts off, or jumps to a bad address.\n\n\
        Loop for ever, or end with `vTaskDelete(NULL)` or `osThreadExit()`.",
};

pub fn check(hazard: &Hazard) -> Option<Finding> {
    let Hazard::TaskReturns { runner, at } = hazard else { return None };
    let message = format!("{} returns, which its kernel does not allow", runner.name());
    Some(with_notes(at.finding(&RULE, &runner.function, message), [runner.start_note()]))
}
