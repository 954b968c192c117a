//! The findings that a team has accepted. Each record accounts for one finding at most, but that of a leak with no
//! exit, which is older than exits, accounts for all the leaks of one acquisition.

use crate::identity::{Identity, Spot, statement_digests};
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

/// Which neighbours of a statement must be equal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Neighbours {
    Both,
    Before,
    After,
    Neither,
}

impl Neighbours {
    /// The closest pairs come first, so that of two twins it is the newcomer that is reported.
    const CLOSEST_FIRST: [Self; 4] = [Self::Both, Self::Before, Self::After, Self::Neither];

    fn key(self, spot: &Spot) -> [&str; 3] {
        let before = if matches!(self, Self::Both | Self::Before) { &spot.before } else { "" };
        let after = if matches!(self, Self::Both | Self::After) { &spot.after } else { "" };
        [&spot.code, before, after]
    }
}

/// What must be equal, besides the rule, the function, the subject and the statement.
#[derive(Clone, Copy)]
struct Likeness {
    file: bool,
    spot: Neighbours,
    /// `None` is for the records that have no exit.
    exit: Option<Neighbours>,
}

impl Likeness {
    fn all() -> impl Iterator<Item = Self> {
        let places = [true, false].into_iter().flat_map(|file| Neighbours::CLOSEST_FIRST.map(|spot| (file, spot)));
        let places = places.filter(|&(file, spot)| file || spot != Neighbours::Neither);
        let exits = || Neighbours::CLOSEST_FIRST.map(Some).into_iter().chain([None]);
        places.flat_map(move |(file, spot)| exits().map(move |exit| Self { file, spot, exit }))
    }

    fn key(self, of: &Identity) -> ([&str; 5], [&str; 3], Option<[&str; 3]>) {
        let names: [&str; 5] = [&of.rule, &of.function, &of.subject, &of.from, if self.file { &of.file } else { "" }];
        (names, self.spot.key(&of.spot), self.exit.zip(of.exit.as_ref()).map(|(equal, exit)| equal.key(exit)))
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
    fn hold(&self, spot: &Spot) -> bool {
        Self::pairs([&spot.before, &spot.code, &spot.after]).iter().any(|pair| self.0.contains(pair))
    }
}

impl From<&Entry> for Record {
    fn from(Entry { identity, finding, .. }: &Entry) -> Self {
        Self { identity: identity.clone(), severity: finding.severity, message: finding.message.clone() }
    }
}

impl Baseline {
    pub fn of(entries: &[Entry]) -> Self {
        Self { findings: entries.iter().map(Record::from).collect() }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let parse = || {
            ensure!(path.exists(), "it does not exist; --write-baseline makes one");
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
        let mut spots = FxHashMap::default();
        for likeness in Likeness::all() {
            let mut free: FxHashMap<_, Vec<usize>> = FxHashMap::default();
            for (index, Record { identity, severity, .. }) in self.findings.iter().enumerate() {
                // A file was renamed only if the old name is gone and the new name is new.
                let file = identity.file.as_str();
                if claimed[index]
                    || identity.exit.is_some() != likeness.exit.is_some()
                    || !(likeness.file || gone.contains(file))
                {
                    continue;
                }
                let mut is_still_there =
                    |spot| spots.entry(file).or_insert_with(|| Spots::of(&base.join(file))).hold(spot);
                let mended = likeness.spot == Neighbours::Neither && is_still_there(&identity.spot)
                    || likeness.exit == Some(Neighbours::Neither) && identity.exit.as_ref().is_some_and(is_still_there);
                if !mended {
                    free.entry((likeness.key(identity), *severity)).or_default().push(index);
                }
            }
            if free.is_empty() {
                continue;
            }
            let mut for_every_exit = FxHashMap::default();
            for (entry, known) in entries.iter().zip(&mut known).filter(|(_, known)| !**known) {
                if !likeness.file && listed.contains(entry.identity.file.as_str()) {
                    continue;
                }
                let (key, place) = (likeness.key(&entry.identity), &entry.finding.place);
                // A finding that has grown worse is new.
                let levels = [Severity::Info, Severity::Warning, Severity::Error];
                let record = levels.into_iter().filter(|&level| level >= entry.finding.severity).find_map(|level| {
                    if likeness.exit.is_some() || entry.identity.exit.is_none() {
                        return free.get_mut(&(key, level))?.pop();
                    }
                    *for_every_exit.entry((key, level, place)).or_insert_with(|| free.get_mut(&(key, level))?.pop())
                });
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
    let mut records: Vec<_> = entries.iter().map(Record::from).chain(kept.cloned()).collect();
    records.sort();
    let lines = records.iter().map(|record| Ok(format!("\n    {}", serde_json::to_string(record)?)));
    let lines = lines.collect::<Result<Vec<_>>>()?.join(",");
    Ok(format!("{{\n  \"coretrace_baseline\": {VERSION},\n  \"findings\": [{lines}\n  ]\n}}\n"))
}
