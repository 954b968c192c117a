//! A finding with what is needed to weigh it against the others.

use coretrace_finding::{Finding, Place};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
pub struct Report {
    pub finding: Finding,
    /// The calls from the finding's place down to the fault itself.
    pub chain: Vec<Place>,
    /// Each path that led to it. Empty if they are not known, so that it cannot be refuted.
    pub paths: Vec<crate::Formula>,
    /// The function whose result it expects to be tested, on the word of its other callers.
    pub belief: Option<String>,
    /// The place in the same function that it comes of.
    pub cause: Option<Place>,
    /// For a function whose callers are all in sight: what each parameter is on every path to the fault.
    pub premises: Vec<crate::domain::Range>,
}

impl Report {
    pub fn of(finding: Finding) -> Self {
        Self {
            chain: vec![finding.place.clone()],
            finding,
            paths: Vec::new(),
            belief: None,
            cause: None,
            premises: Vec::new(),
        }
    }

    /// With too many paths, it keeps none.
    pub fn add_path(&mut self, path: Option<&crate::Formula>) {
        const MOST: usize = 32;
        match self.paths.len() {
            1..MOST => self.paths.extend(path.filter(|path| !self.paths.contains(path)).cloned()),
            _ => self.paths.clear(),
        }
    }
}
