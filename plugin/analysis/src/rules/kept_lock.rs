use super::concurrent::*;

pub const RULE: Rule = Rule {
    id: "LockNotReleased",
    cwe: 667,
    severity: Severity::Warning,
    title: "Lock not released",
    explanation: "One return path keeps a lock that the function's other paths release, or a thread ends while it \
        holds one. The next thread to ask for it waits for ever. A function that returns locked on success, \
        for its caller to unlock, is not reported, unless it is in firmware and no caller does.\n\n\
        Release the lock on that path too, or hold it with a guard object.",
};

pub fn check(hazard: &Hazard) -> Option<Finding> {
    let Hazard::KeptLock { lock, taken, function, kept } = hazard else { return None };
    let (message, returns) = match kept {
        Kept::AtEnd => (format!("the thread that runs `{function}` ends while it holds `{lock}`"), None),
        Kept::OnReturn(at) => (
            format!("`{function}` takes `{lock}` here and keeps it on one return path, while others release it"),
            at.as_ref().map(|at| note(at, "this path returns with the lock held")),
        ),
        _ => (format!("`{function}` takes `{lock}` here, and its task goes on without ever releasing it"), None),
    };
    Some(with_notes(taken.finding(&RULE, lock, message), [returns]))
}
