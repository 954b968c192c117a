use super::concurrent::*;

pub const RULE: Rule = Rule {
    id: "BlockingCallInInterrupt",
    cwe: 662,
    severity: Severity::Error,
    title: "Call for tasks in an interrupt handler",
    explanation: "An interrupt handler reaches a function of the kernel that waits, or that only tasks may call. The \
        kernel fails an assertion, returns an error or corrupts its lists.\n\n\
        Call the form for handlers, such as FreeRTOS's `…FromISR`, or give no timeout. Leave other work to a task.",
};

pub fn check(hazard: &Hazard) -> Option<Finding> {
    let Hazard::BlocksInHandler { callee, call, runner } = hazard else { return None };
    let message = format!("{} reaches `{callee}`, in a way that only a task may", runner.name());
    Some(call.finding(&RULE, callee, message))
}
