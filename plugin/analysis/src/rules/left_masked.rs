use super::concurrent::*;

pub const RULE: Rule = Rule {
    id: "InterruptsLeftMasked",
    cwe: 667,
    severity: Severity::Warning,
    title: "Interrupts or the scheduler left off",
    explanation: "Interrupts are masked, or a critical section is entered, or the scheduler is locked, and a path does not \
        undo it: one return path of several, an iteration of a loop, or a handler. Or the task then waits, under a kernel \
        that cannot switch tasks in that state.\n\n\
        Undo it on every path, and before any wait.",
};

pub fn check(hazard: &Hazard) -> Option<Finding> {
    let Hazard::LeftMasked { mask, taken, function, kept } = hazard else { return None };
    let (end, more) = match kept {
        Kept::OnReturn(at) => {
            let returns = at.as_ref().map(|at| note(at, "this path returns with it held"));
            ("keeps it on one return path, while others release it".to_owned(), returns)
        }
        Kept::InLoop => ("it is still held when the loop comes here again".to_owned(), None),
        Kept::ForGood => ("its task goes on without ever releasing it".to_owned(), None),
        Kept::AtEnd => ("it is still held when the handler returns".to_owned(), None),
        Kept::Waiting(callee, at) => {
            (format!("it is still held when `{callee}` waits"), Some(note(at, "the wait is here")))
        }
    };
    Some(with_notes(taken.finding(&RULE, mask, format!("`{function}` takes {mask} here, and {end}")), [more]))
}
