//! What the concurrency rules use.

pub use crate::threads::hazard::*;
pub use coretrace_finding::{Confidence, Finding, Note, Rule, Severity};

/// Adds places to a finding, each once.
pub fn with_notes(mut finding: Finding, notes: impl IntoIterator<Item = Option<Note>>) -> Finding {
    for note in notes.into_iter().flatten() {
        if !finding.related.contains(&note) {
            finding.related.push(note);
        }
    }
    finding
}

/// Where the threads were not seen, the fault rests on how callers use the code.
pub fn as_sure_as(shown: bool, finding: Finding) -> Finding {
    if shown { finding } else { Finding { severity: Severity::Warning, confidence: Confidence::Medium, ..finding } }
}

pub fn race(rule: &Rule, hazard: &Hazard, on_global: bool) -> Option<Finding> {
    if let Hazard::Preempted { is_global, other, .. } = hazard {
        return preemption(rule, hazard).filter(|_| *is_global == on_global && other.runner.role != Role::Interrupt);
    }
    let Hazard::Race { object, is_global, here, other, shown } = hazard else { return None };
    let is_twin = here.runner.start.is_some() && here.runner.name() == other.runner.name();
    let rival = if is_twin { "another such thread".to_owned() } else { other.runner.name() };
    let message = format!(
        "{} {} `{object}` holding {}, {} {rival} {} it holding {}",
        here.runner.name(),
        here.verb(),
        here.holding(),
        if *shown { "while" } else { "but" },
        other.verb(),
        other.holding()
    );
    let notes = [Some(other.note(object)), here.runner.start_note(), other.runner.start_note()];
    (*is_global == on_global).then(|| as_sure_as(*shown, with_notes(here.at.finding(rule, object, message), notes)))
}

pub fn preemption(rule: &Rule, hazard: &Hazard) -> Option<Finding> {
    let Hazard::Preempted { object, here, other, is_victim, harm, is_sure, .. } = hazard else { return None };
    let (own, holding) = (here.runner.name(), here.holding());
    let rival = if own == other.runner.name() { "another such task".to_owned() } else { other.runner.name() };
    let message = match (harm, is_victim) {
        (Harm::Lost, true) => {
            format!(
                "{own} updates `{object}` holding {holding}, so a write by {rival} between its read and its write is lost"
            )
        }
        (Harm::Lost, false) => format!(
            "{own} writes `{object}` holding {holding}, which is lost if {rival} is updating it holding {}",
            other.holding()
        ),
        (Harm::Torn, true) => {
            format!(
                "{own} {} `{object}` in several steps holding {holding}, and {rival} can come between them",
                here.verb()
            )
        }
        _ => format!(
            "{own} {} `{object}` holding {holding}, while {rival} {} it holding {}",
            here.verb(),
            other.verb(),
            other.holding()
        ),
    };
    let notes = [Some(other.note(object)), here.runner.start_note(), other.runner.start_note()];
    Some(as_sure_as(*is_sure, with_notes(here.at.finding(rule, object, message), notes)))
}
