//! `lab planted`: the share of seeded faults in the real projects that we and clang's analyzer find.
//!
//! A fault is found by a warning of its kind that the untouched project lacks, and whose place or path lies in the
//! changed function. Not every change can do harm at run time, so no tool could find them all.

mod sites;

use crate::outline::Function;
use crate::peers::{self, Peer};
use anyhow::{Context, Result};
use coretrace_test::checkout;
use coretrace_test::corpus::{self, Entry, Fetched};
use coretrace_test::scan::{Diagnostic, Warning};
use fastrand::Rng;
use sites::Kind;
use std::collections::HashMap;
use std::collections::hash_map::Entry as Slot;
use std::fs;

/// How many faults share one scan. Each lies in a function of its own.
const BATCH: usize = 8;

/// Past this many bytes, clang's analyzer is given the changed function and not its whole file.
const HUGE_FILE: usize = 2 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// Only the faults that fall in these projects
    projects: Vec<String>,
    /// Plant in these checkouts, each with its compile database, and not in the corpus
    #[arg(long, num_args = 1.., conflicts_with = "projects")]
    checkouts: Vec<std::path::PathBuf>,
    /// Only the faults of these kinds
    #[arg(long, value_delimiter = ',')]
    kind: Vec<Kind>,
    /// Names the sample. Check a change on one that it was not tuned to
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many faults of each kind
    #[arg(long, default_value_t = 24)]
    each: usize,
    /// Leave clang's analyzer out
    #[arg(long)]
    no_peer: bool,
    /// Compile only what has changed since the last such run: for work on the engine
    #[arg(long)]
    reuse_facts: bool,
}

struct Fault {
    kind: Kind,
    /// Positions in the project's entries and in the file's lines.
    entry: usize,
    line: u32,
    function: Function,
    planted: String,
}

struct Subject {
    name: String,
    original: Fetched,
    /// Of each entry.
    texts: Vec<String>,
    functions: HashMap<usize, Vec<Function>>,
    faults: Vec<Fault>,
}

pub fn run(args: &Args) -> Result<()> {
    let mut subjects: Vec<_> = match &args.checkouts[..] {
        [] => corpus::PROJECTS
            .iter()
            .map(|project| Subject::new(project.name, project.fetch()?))
            .collect::<Result<_>>()?,
        roots => roots.iter().map(|root| Subject::of_checkout(root)).collect::<Result<_>>()?,
    };
    choose(&mut subjects, args)?;
    subjects
        .iter_mut()
        .for_each(|subject| subject.faults.retain(|it| args.kind.is_empty() || args.kind.contains(&it.kind)));
    let wanted = corpus::projects(&args.projects)?;
    let mut results = Vec::new();
    for subject in subjects
        .iter()
        .filter(|subject| args.projects.is_empty() || wanted.iter().any(|project| project.name == subject.name))
    {
        results.extend(subject.measure(args)?);
    }
    println!("\n| Fault | Planted | CoreTrace | {} |\n|---|---:|---:|---:|", Peer::Clang.name());
    for kind in Kind::ALL.map(Some).into_iter().chain([None]) {
        let own: Vec<_> = results.iter().filter(|(it, _)| kind.is_none_or(|kind| kind == *it)).collect();
        let [ours, theirs] = [0, 1].map(|tool| own.iter().filter(|(_, found)| found[tool]).count().to_string());
        let title = kind.map_or("All".into(), |kind| format!("{kind:?}"));
        println!("| {title} | {} | {ours} | {} |", own.len(), if args.no_peer { "not run" } else { &theirs });
    }
    Ok(())
}

/// For each kind, the projects take turns to give a site at random, for as long as they have any.
fn choose(subjects: &mut [Subject], args: &Args) -> Result<()> {
    let mut rng = Rng::with_seed(args.seed);
    for kind in Kind::ALL {
        let mut sites: Vec<_> = subjects.iter().map(|subject| subject.sites(kind)).collect();
        sites.iter_mut().for_each(|sites| rng.shuffle(sites));
        let mut chosen = 0;
        while chosen < args.each && sites.iter().any(|sites| !sites.is_empty()) {
            for (subject, sites) in subjects.iter_mut().zip(&mut sites) {
                while chosen < args.each
                    && let Some((entry, line)) = sites.pop()
                {
                    if subject.take(kind, entry, line)? {
                        chosen += 1;
                        break;
                    }
                }
            }
        }
    }
    Ok(())
}

impl Subject {
    fn of_checkout(root: &std::path::Path) -> Result<Self> {
        let root = root.canonicalize().with_context(|| format!("cannot open {}", root.display()))?;
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let database = coretrace_compdb::find(&root)?.with_context(|| format!("{name} has no compile database"))?;
        let entries = crate::history::tree::entries(&database, &checkout().join("target/corpus/cache"))?;
        Self::new(&name, Fetched::of_checkout(&name, &root, &entries)?)
    }

    fn new(name: &str, original: Fetched) -> Result<Self> {
        let texts =
            original.entries.iter().map(|entry| Ok(String::from_utf8_lossy(&fs::read(&entry.file)?).into_owned()));
        let texts = texts.collect::<Result<_>>()?;
        Ok(Self { name: name.into(), original, texts, functions: HashMap::new(), faults: Vec::new() })
    }

    fn sites(&self, kind: Kind) -> Vec<(usize, u32)> {
        let lines =
            self.texts.iter().enumerate().flat_map(|(entry, text)| (1..).zip(text.lines()).map(move |it| (entry, it)));
        lines.filter(|(_, (_, line))| kind.may_fit(line)).map(|(entry, (number, _))| (entry, number)).collect()
    }

    /// Takes the site, if it is one and its function has no fault yet.
    fn take(&mut self, kind: Kind, entry: usize, line: u32) -> Result<bool> {
        let functions = match self.functions.entry(entry) {
            Slot::Occupied(known) => known.into_mut(),
            Slot::Vacant(slot) => slot.insert(sites::functions(&self.original.entries[entry], &self.texts[entry])?),
        };
        let around = functions.iter().filter(|function| function.lines().contains(&line));
        let Some(function) = around.min_by_key(|function| function.lines().count()) else { return Ok(false) };
        let taken = self.faults.iter().any(|fault| fault.entry == entry && fault.function.lines().contains(&line));
        let lines: Vec<_> = self.texts[entry].lines().collect();
        let Some(planted) = kind.plant(&lines, line, function).filter(|_| !taken) else { return Ok(false) };
        self.faults.push(Fault { kind, entry, line, function: function.clone(), planted });
        Ok(true)
    }

    /// The text of an entry with these faults in it. No line moves.
    fn text_with(&self, entry: usize, faults: &[Fault]) -> String {
        let planted = |number| faults.iter().find(|fault| (fault.entry, fault.line) == (entry, number));
        let lines = (1..).zip(self.texts[entry].lines());
        lines.flat_map(|(number, line)| [planted(number).map_or(line, |fault| &fault.planted), "\n"]).collect()
    }

    /// For each fault, whether we found it and whether clang's analyzer did.
    fn measure(&self, args: &Args) -> Result<Vec<(Kind, [bool; 2])>> {
        // A slow run with the peer does not hold up a quick one without it.
        let folder = checkout().join("target/planted").join(if args.no_peer { "alone" } else { "beside" });
        let copy = self.original.copy_to(&folder.join(&self.name))?;
        let ours = || -> Result<Vec<_>> {
            Ok(copy.scan(args.reuse_facts)?.diagnostics.iter().map(Diagnostic::warning).collect())
        };
        let untouched = ours()?;
        let mut results = Vec::new();
        for batch in self.faults.chunks(BATCH) {
            let write = |fault: &Fault, with: &[Fault]| {
                let text = self.text_with(fault.entry, with);
                fs::write(&copy.entries[fault.entry].file, &text).map(|()| text)
            };
            batch.iter().try_for_each(|fault| write(fault, batch).map(drop))?;
            let changed = ours()?;
            for fault in batch {
                let entry = &copy.entries[fault.entry];
                let we_found = fault.is_found(&copy, &changed, &untouched);
                let they_found = !args.no_peer && {
                    let theirs = |with| fault.analyzer_warnings(entry, &write(fault, with)?);
                    let changed = theirs(batch)?;
                    fault.is_found(&copy, &changed, &[]) && fault.is_found(&copy, &changed, &theirs(&[])?)
                };
                let word = |found| if found { "found " } else { "missed" };
                let place = self.original.entries[fault.entry].file.strip_prefix(checkout())?.display();
                let peer = if args.no_peer { String::new() } else { format!(" (clang {})", word(they_found)) };
                println!("{}{peer} {:?} {place}:{}: {}", word(we_found), fault.kind, fault.line, fault.planted.trim());
                results.push((fault.kind, [we_found, they_found]));
            }
            batch.iter().try_for_each(|fault| write(fault, &[]).map(drop))?;
        }
        Ok(results)
    }
}

impl Fault {
    fn is_found(&self, project: &Fetched, changed: &[Warning], untouched: &[Warning]) -> bool {
        let file = &project.entries[self.entry].file;
        let is_old = |it: &Warning| {
            untouched.iter().any(|old| (&old.file, old.line, &old.rule) == (&it.file, it.line, &it.rule))
        };
        changed.iter().filter(|warning| !is_old(warning)).any(|warning| {
            let mut places =
                warning.notes.iter().map(|(file, line)| (file, line)).chain([(&warning.file, &warning.line)]);
            self.kind.families().iter().any(|family| family.covers(warning))
                && places.any(|(own, line)| project.sources.join(own) == *file && self.function.lines().contains(line))
        })
    }

    /// Of the fault's file, which now holds `text`.
    fn analyzer_warnings(&self, entry: &Entry, text: &str) -> Result<Vec<Warning>> {
        let mut command = Peer::Clang.command();
        command.current_dir(&entry.directory).args(entry.flags()).arg(&entry.file).args(["--analyzer-output", "text"]);
        command.args((text.len() > HUGE_FILE).then(|| format!("-Xclang=-analyze-function={}", self.function.name)));
        peers::warnings(&mut command, text)
    }
}
