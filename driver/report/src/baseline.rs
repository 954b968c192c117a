//! The findings that a team has accepted. Each record accounts for one finding at most.

use crate::identity::{Identity, statement_digests};
use crate::review::Entry;
use crate::source::Source;
use anyhow::{Context, Result, bail, ensure};
use coretrace_finding::Severity;
use coretrace_text::read_text;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::path::Path;

const VERSION: u64 = 1;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Record {
    #[serde(flatten)]
    pub identity: Identity,
    #[serde(with = "Level")]
    severity: Severity,
    /// For whoever reads the file. It is not compared.
    #[serde(default)]
    message: String,
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "Severity", rename_all = "lowercase")]
enum Level {
    Info,
    Warning,
    Error,
}

#[derive(Deserialize)]
struct Header {
    coretrace_baseline: Option<u64>,
}

#[derive(Deserialize)]
pub struct Baseline {
    findings: Vec<Record>,
}

/// What must be equal, besides the rule, the function, the subject and the statement.
#[derive(Clone, Copy)]
struct Likeness {
    file: bool,
    before: bool,
    after: bool,
}

/// The closest pairs come first, so that of two twins it is the newcomer that is reported.
const PASSES: [Likeness; 7] = [
    Likeness { file: true, before: true, after: true },
    Likeness { file: true, before: true, after: false },
    Likeness { file: true, before: false, after: true },
    Likeness { file: true, before: false, after: false },
    Likeness { file: false, before: true, after: true },
    Likeness { file: false, before: true, after: false },
    Likeness { file: false, before: false, after: true },
];

impl Likeness {
    fn key(self, of: &Identity) -> [&str; 8] {
        let [file, before, after] = [(self.file, &of.file), (self.before, &of.before), (self.after, &of.after)]
            .map(|(counts, part)| if counts { part.as_str() } else { "" });
        [&of.rule, &of.function, &of.subject, &of.from, &of.code, file, before, after]
    }
}

/// Each statement of a file as two of three digests: its own and its neighbours'.
struct Spots(FxHashSet<[String; 3]>);

impl Spots {
    fn of(file: &Path) -> Self {
        let digests = Source::read(file).map(|source| statement_digests(&source)).unwrap_or_default();
        Self(digests.windows(3).flat_map(|three| Self::pairs([&three[0], &three[1], &three[2]])).collect())
    }

    fn pairs(three: [&String; 3]) -> [[String; 3]; 3] {
        [0, 1, 2].map(|blank| [0, 1, 2].map(|index| if index == blank { String::new() } else { three[index].clone() }))
    }

    /// Whether the record's place can still be recognised. If no finding there has claimed it, its fault was mended,
    /// and the same statement elsewhere is a new one.
    fn hold(&self, Record { identity, .. }: &Record) -> bool {
        Self::pairs([&identity.before, &identity.code, &identity.after]).iter().any(|pair| self.0.contains(pair))
    }
}

impl Baseline {
    pub fn read(path: &Path) -> Result<Self> {
        let parse = || {
            let text = read_text(path)?;
            ensure!(!text.trim().is_empty(), "it is empty; --write-baseline makes one");
            match serde_json::from_str::<Header>(&text)?.coretrace_baseline {
                Some(VERSION) => Ok(serde_json::from_str(&text)?),
                Some(other) => bail!("it has version {other}, and this release of CoreTrace reads version {VERSION}"),
                None => bail!("it has no `coretrace_baseline` key, so --write-baseline did not make it"),
            }
        };
        parse().with_context(|| format!("cannot read the baseline {}", path.display()))
    }

    /// Whether each entry is known, and the records that no entry claimed.
    pub fn pair(&self, entries: &[Entry], base: &Path) -> (Vec<bool>, Vec<&Record>) {
        let listed: FxHashSet<_> = self.findings.iter().map(|record| record.identity.file.as_str()).collect();
        let gone: FxHashSet<_> = listed.iter().filter(|file| !base.join(file).exists()).copied().collect();
        let mut known = vec![false; entries.len()];
        let mut claimed = vec![false; self.findings.len()];
        for likeness in PASSES {
            // A file was renamed only if the old name is gone and the new name is new.
            let mut free: FxHashMap<_, Vec<usize>> = FxHashMap::default();
            let loose = !likeness.before && !likeness.after;
            let mut spots = FxHashMap::default();
            for (index, record) in self.findings.iter().enumerate().filter(|&(index, _)| !claimed[index]) {
                let file = record.identity.file.as_str();
                let mended = loose && spots.entry(file).or_insert_with(|| Spots::of(&base.join(file))).hold(record);
                if !mended && (likeness.file || gone.contains(file)) {
                    free.entry((likeness.key(&record.identity), record.severity)).or_default().push(index);
                }
            }
            for (entry, known) in entries.iter().zip(&mut known).filter(|(_, known)| !**known) {
                if !likeness.file && listed.contains(entry.identity.file.as_str()) {
                    continue;
                }
                // A finding that has grown worse is new.
                let record = [Severity::Info, Severity::Warning, Severity::Error]
                    .into_iter()
                    .filter(|&severity| severity >= entry.finding.severity)
                    .find_map(|severity| free.get_mut(&(likeness.key(&entry.identity), severity))?.pop());
                if let Some(record) = record {
                    (*known, claimed[record]) = (true, true);
                }
            }
        }
        (known, self.findings.iter().zip(claimed).filter(|(_, claimed)| !claimed).map(|(record, _)| record).collect())
    }
}

/// Sorted, one record a line, so that version control merges it well.
pub fn text<'a>(entries: &[Entry], kept: impl Iterator<Item = &'a Record>) -> Result<String> {
    let new = entries.iter().map(|Entry { identity, finding, .. }| Record {
        identity: identity.clone(),
        severity: finding.severity,
        message: finding.message.clone(),
    });
    let mut records: Vec<_> = new.chain(kept.cloned()).collect();
    records.sort();
    let lines = records.iter().map(|record| Ok(format!("\n    {}", serde_json::to_string(record)?)));
    let lines = lines.collect::<Result<Vec<_>>>()?.join(",");
    Ok(format!("{{\n  \"coretrace_baseline\": {VERSION},\n  \"findings\": [{lines}\n  ]\n}}\n"))
}
