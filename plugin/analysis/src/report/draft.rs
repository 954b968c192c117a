//! What a rule has to say, before it becomes a finding.

use crate::domain::{Stamp, Term};
use crate::engine::event::{Filter, Grounds};
use crate::program::EntityId;
use coretrace_finding::{Finding, Note, Place, Rule, Severity};
use coretrace_ir::Location;

/// A finding in the making.
pub struct Draft {
    pub(super) rule: &'static Rule,
    pub(super) finding: Finding,
    pub(super) since: Stamp,
    pub(super) at: Option<Stamp>,
    pub(super) here: Option<&'static str>,
    pub(super) whatever_callee: bool,
    pub(super) about: Option<Term>,
    pub(super) exit: Option<Location>,
    pub(super) cause: Option<Stamp>,
    pub(super) belief: Option<EntityId>,
    pub(super) filter: Option<Filter>,
    pub(super) notes: Vec<(Stamp, String)>,
}

impl Draft {
    pub fn new(rule: &'static Rule, message: String) -> Self {
        Self {
            rule,
            finding: rule.finding(Place::default(), message),
            since: 0,
            at: None,
            here: None,
            whatever_callee: false,
            about: None,
            exit: None,
            cause: None,
            belief: None,
            filter: None,
            notes: Vec::new(),
        }
    }

    /// Drops it for this reason, if `applies`.
    pub fn unless(self, applies: bool, filter: Filter) -> Self {
        Self { filter: self.filter.or(applies.then_some(filter)), ..self }
    }

    /// For a leak: where the function is left.
    pub fn exit(self, location: Location) -> Self {
        Self { exit: Some(location), ..self }
    }

    /// The function's findings of this rule that come of what happened here are given as one.
    pub fn cause(self, stamp: Stamp) -> Self {
        Self { cause: Some(stamp).filter(|&stamp| stamp != 0), ..self }
    }

    /// It rests on what the other callers of this function do with its result.
    pub fn believing(self, callee: EntityId) -> Self {
        Self { belief: Some(callee), ..self }
    }

    pub fn cwe(mut self, cwe: u32) -> Self {
        self.finding.cwe = Some(cwe);
        self
    }

    /// Lowers it to this severity.
    pub fn severity(mut self, severity: Severity) -> Self {
        self.finding.severity = self.finding.severity.min(severity);
        self
    }

    pub fn subject(mut self, name: Option<String>) -> Self {
        self.finding.subject = name.unwrap_or_default();
        self
    }

    /// The rule speaks of this object only once in a function.
    pub fn about(self, object: Term) -> Self {
        Self { about: Some(object), ..self }
    }

    /// Places it at an earlier moment of the path.
    pub fn at(self, stamp: Stamp) -> Self {
        Self { at: Some(stamp), ..self }
    }

    /// It rests on what was so at this moment, and is dropped if the path has been in doubt since.
    pub fn since(self, stamp: Stamp) -> Self {
        Self { since: stamp, ..self }
    }

    pub fn note(mut self, stamp: Stamp, message: impl Into<String>) -> Self {
        self.notes.extend((stamp != 0).then(|| (stamp, message.into())));
        self
    }

    /// A note off the path.
    pub fn related(mut self, place: Place, message: String) -> Self {
        self.finding.related.push(Note { place, message });
        self
    }

    /// A note at the place that the path has reached, for a finding that is placed earlier.
    pub fn note_here(self, message: &'static str) -> Self {
        Self { here: Some(message), ..self }
    }

    /// The caller is at fault even if only some paths of its callee show it.
    pub fn whatever_callee(self) -> Self {
        Self { whatever_callee: true, ..self }
    }

    /// It stands even if every path to it is possibly infeasible.
    pub fn whatever_path(self) -> Self {
        self.since(crate::domain::FOR_GOOD)
    }

    /// [`since`](Self::since) and [`note`](Self::note) for one moment.
    pub fn evidence(self, stamp: Stamp, message: impl Into<String>) -> Self {
        self.since(stamp).note(stamp, message)
    }

    pub fn on(self, grounds: Grounds) -> Self {
        let draft = self.since(grounds.since());
        match grounds {
            Grounds::Taint(entered) => draft.note(entered, "outside input enters here"),
            Grounds::Guard(test) => draft.note(test, "this test lets the value through").cause(test),
            _ => draft,
        }
        .severity(if grounds.is_certain() { Severity::Error } else { Severity::Warning })
    }
}
