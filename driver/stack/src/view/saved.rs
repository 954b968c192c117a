//! A run as JSON, and what has changed since one.

use crate::model::stem;
use crate::{Bound, Entry, Mode};
use anyhow::{Context, Result, ensure};
use coretrace_finding::words::bare_name;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::path::Path;

const VERSION: u64 = 1;
/// How many functions a change is put down to.
const CULPRITS: usize = 3;

/// The `stack` member of the JSON report.
#[derive(Serialize, Deserialize)]
pub struct Saved {
    version: u64,
    mode: String,
    pub entries: Vec<Entry>,
}

#[derive(Serialize)]
pub struct Change {
    entry: String,
    before: Option<Figure>,
    now: Option<Figure>,
    /// The functions whose share of the path changed most, and by how much.
    functions: Vec<(String, i128)>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
struct Figure {
    bytes: u64,
    bound: Bound,
}

impl Saved {
    pub fn new(mode: Mode, entries: Vec<Entry>) -> Self {
        Self { version: VERSION, mode: mode.name().to_owned(), entries }
    }

    /// Makes the paths under `base` relative.
    pub fn spell_from(&mut self, base: &Path) {
        self.entries.iter_mut().for_each(|entry| entry.spell_from(base));
    }

    /// Reads a JSON report that is to be compared with a run in `mode`.
    pub fn read(report: &str, mode: Mode) -> Result<Self> {
        let report: serde_json::Value = serde_json::from_str(report).context("it is not JSON")?;
        let version = report["stack"]["version"].as_u64().context("it is not a report of `coretrace-driver stack`")?;
        ensure!(version == VERSION, "this release reads version {VERSION} of a saved run, not {version}");
        let saved = Self::deserialize(&report["stack"]).context("it is damaged")?;
        ensure!(saved.mode == mode.name(), "its figures are of mode {}, and these of {}", saved.mode, mode.name());
        Ok(saved)
    }

    pub fn changes(&self, now: &Self) -> Vec<Change> {
        let mut pairs: BTreeMap<_, [Option<&Entry>; 2]> = BTreeMap::new();
        for (side, run) in [self, now].into_iter().enumerate() {
            for entry in &run.entries {
                // Static functions of different files may share a name.
                let file = entry.path.first().and_then(|step| step.file.rsplit('/').next());
                let pair = pairs.entry((&entry.program, entry.kind, stem(&entry.function), file)).or_default();
                pair[side].get_or_insert(entry);
            }
        }
        let change = |pair: [Option<&Entry>; 2]| {
            let [before, now] = pair.map(|entry| entry.map(|it| Figure { bytes: it.bytes, bound: it.bound }));
            let mut shares: BTreeMap<&str, i128> = BTreeMap::new();
            if let [Some(earlier), Some(later)] = pair {
                for (sign, step) in earlier.path.iter().map(|it| (-1, it)).chain(later.path.iter().map(|it| (1, it))) {
                    *shares.entry(stem(&step.function)).or_default() +=
                        sign * i128::from(step.bytes.saturating_mul(step.times));
                }
            }
            let mut functions: Vec<_> =
                shares.into_iter().filter(|it| it.1 != 0).map(|it| (it.0.to_owned(), it.1)).collect();
            functions.sort_by_key(|share| -share.1.abs());
            functions.truncate(CULPRITS);
            let entry = pair[1].or(pair[0])?;
            let program = if entry.program.is_empty() { String::new() } else { format!("{}: ", entry.program) };
            (before != now).then(|| Change { entry: program + &entry.label(), before, now, functions })
        };
        pairs.into_values().filter_map(change).collect()
    }
}

impl Change {
    pub(super) fn row(&self) -> [String; 6] {
        let figure = |figure: Option<Figure>| figure.map_or("none".to_owned(), |it| it.bound.figure(it.bytes));
        let change = match (self.before, self.now) {
            (Some(before), Some(now)) => format!("{:+}", i128::from(now.bytes) - i128::from(before.bytes)),
            (None, _) => "new".to_owned(),
            (_, None) => "gone".to_owned(),
        };
        let shares: Vec<_> = self.functions.iter().map(|(name, by)| format!("{} {by:+}", bare_name(name))).collect();
        [self.entry.clone(), figure(self.before), "->".to_owned(), figure(self.now), change, shares.join(", ")]
    }
}
