//! Rules and findings, as the static engine, the runtime's reader and the reports all state them.

pub mod words;

use serde::{Deserialize, Serialize};

/// What `explain`, SARIF and the docs say about one kind of finding.
#[derive(Debug, PartialEq, Eq)]
pub struct Rule {
    pub id: &'static str,
    /// The usual weakness; a finding may name a closer one.
    pub cwe: u32,
    pub title: &'static str,
    /// What is wrong, when the rule speaks, and the cure. Its first paragraph stands alone.
    pub explanation: &'static str,
    /// The highest severity that it reports.
    pub severity: Severity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Severity {
    /// Advice: a pattern that is not a fault by itself. Off by default.
    Info,
    /// There is evidence, but the fault depends on a value that cannot be seen.
    Warning,
    /// The fault happens on a feasible path.
    Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Confidence {
    Low,
    Medium,
    High,
}

/// A place in the source. Line or column 0 means that it is not known.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Place {
    /// Absolute wherever the compiler's directory is known.
    pub file: String,
    pub line: u32,
    pub column: u32,
    /// The linker's name for the enclosing function.
    pub function: String,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Note {
    pub place: Place,
    pub message: String,
}

/// Sorts by place first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Finding {
    pub place: Place,
    pub rule: String,
    pub severity: Severity,
    pub confidence: Confidence,
    pub cwe: Option<u32>,
    pub message: String,
    /// The variable or object at fault, or empty. It holds no line, address or process id, so fingerprints may use it.
    pub subject: String,
    /// The other places involved, such as the allocation.
    pub related: Vec<Note>,
    /// The path to the fault, in the order that it runs. The fault itself is not a step.
    pub trace: Vec<Note>,
    /// For a leak, whose place is the acquisition: the exit that loses the resource. Each exit is a finding of its own.
    pub exit: Option<Place>,
    /// An edit that surely mends it.
    pub fix: Option<Fix>,
}

/// Replaces a part of one line of the finding's file. Columns count bytes from 1, and the end is exclusive.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Fix {
    pub line: u32,
    pub start: u32,
    pub end: u32,
    pub text: String,
}

impl Finding {
    /// Its own place, and every other that it names.
    pub fn places_mut(&mut self) -> impl Iterator<Item = &mut Place> {
        let notes = self.related.iter_mut().chain(&mut self.trace);
        notes.map(|note| &mut note.place).chain(&mut self.exit).chain([&mut self.place])
    }
}

impl Rule {
    /// A finding with this rule's own severity and weakness.
    pub fn finding(&self, place: Place, message: String) -> Finding {
        Finding {
            place,
            rule: self.id.to_owned(),
            severity: self.severity,
            confidence: Confidence::High,
            cwe: Some(self.cwe),
            message,
            subject: String::new(),
            related: Vec::new(),
            trace: Vec::new(),
            exit: None,
            fix: None,
        }
    }
}

pub const ANALYSIS_INCOMPLETE: Rule = Rule {
    id: "AnalysisIncomplete",
    cwe: 0,
    title: "A function was not analysed to its end",
    explanation: "The analysis gave up on this function, so faults in it may be missing from the report, and the \
        coverage is not complete.\n\n\
        The message gives the reason. Findings that were made before the analysis gave up are still reported.\n\n\
        Split the function, or leave out `--analysis-profile=fast`. If the reason is an internal error, please report it.",
    severity: Severity::Warning,
};

/// Says that the function which is defined at `place` was not analysed to its end.
pub fn unfinished(place: Place, reason: &str) -> Finding {
    let message = format!("`{}` was not analysed to its end: {reason}", words::bare_name(&place.function));
    ANALYSIS_INCOMPLETE.finding(place, message)
}
