//! A finding about the one place that differs from the rest of the program.

use crate::program::{EXAMPLES, EntityId, Program};
use coretrace_finding::{Confidence, Finding, Note, Rule, Severity};
use coretrace_ir::InstId;

pub fn finding(
    program: &Program,
    rule: &Rule,
    at: (EntityId, InstId),
    (subject, message): (String, String),
    others: &[(EntityId, InstId)],
    note: &str,
) -> Finding {
    let related =
        others.iter().take(EXAMPLES).map(|&it| Note { place: program.place_of(it), message: note.to_owned() });
    let (severity, confidence) = (Severity::Warning, Confidence::Medium);
    Finding { subject, severity, confidence, related: related.collect(), ..rule.finding(program.place_of(at), message) }
}
