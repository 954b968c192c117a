//! Reads what the processes of one run recorded.

mod collection;
mod explain;
mod symbols;
mod uninstrumented;

pub use collection::Collection;

use anyhow::{Context, Result};
use coretrace_abi::channel;
use coretrace_abi::event::{self, Frame, Kind, Level};
use coretrace_finding::Finding;
use coretrace_report::Report;
use explain::{Explainer, Leaks};
use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

type Event<'a> = event::Event<'a, Vec<Frame<'a>>>;

#[derive(Debug, Default)]
pub struct Record {
    /// The executables that started with the runtime.
    pub programs: BTreeSet<String>,
    pub findings: Vec<Finding>,
    pub collection: Collection,
    /// One line an event, if they were asked for.
    pub events: Vec<String>,
    /// Why the record cannot be taken for the whole story.
    pub problems: BTreeSet<String>,
    /// What narrowed the checks, short of that.
    pub caveats: BTreeSet<String>,
    /// What `dlopen` was asked for.
    pub opened: BTreeSet<String>,
    /// The signals that a finding accounts for.
    explained: BTreeSet<i32>,
}

/// Gathers the events of one run.
#[derive(Default)]
struct Reader {
    record: Record,
    explainer: Explainer,
    list_events: bool,
    /// The executables and libraries of the instrumented processes.
    modules: BTreeSet<String>,
    /// The aborts and traps, by process. A test may have asked for one.
    aborts: Vec<(u32, Finding)>,
    /// Each process that crashed, with the parent that saw it.
    reaped: BTreeMap<u32, u32>,
    succeeded: BTreeSet<u32>,
    /// The executables that had instrumented code in some process.
    instrumented: BTreeSet<String>,
    /// By process, those that have not been heard to end. Each `exec` adds one.
    unended: BTreeMap<u32, Vec<String>>,
}

impl Record {
    pub fn read(folder: &Path, list_events: bool) -> Result<Self> {
        let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<_> = listed.context("cannot read the runtime's events")?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == event::EXTENSION));
        // Shorter names first, which orders them by process id.
        files.sort_by_key(|file| (file.as_os_str().len(), file.clone()));

        let mut reader = Reader { list_events, ..Reader::default() };
        for file in files {
            reader.process(0, &fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?);
        }
        reader.spill(&read_spill(&folder.join(channel::SPILL)).context("cannot read the runtime's events")?);
        Ok(reader.finish())
    }

    /// Says that a program died by a signal. That is a finding even where the runtime could not make one.
    pub(crate) fn add_death(&mut self, program: &Path, signal: i32) {
        if !self.programs.is_empty() && self.explained.insert(signal) {
            self.findings.push(Explainer::default().death(program, signal));
        }
    }
}

/// The part of the spill that is in use.
fn read_spill(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        file => file?,
    };
    let mut claimed = [0; channel::SPILL_HEADER];
    file.read_exact(&mut claimed)?;
    let mut bytes = claimed.to_vec();
    file.take(u64::from_ne_bytes(claimed)).read_to_end(&mut bytes)?;
    Ok(bytes)
}

impl Reader {
    fn spill(&mut self, spill: &[u8]) {
        let (entries, is_whole) = channel::spilled(spill);
        let mut files = BTreeMap::new();
        entries.for_each(|(pid, record)| files.entry(pid).or_insert_with(|| event::MAGIC.to_vec()).extend(record));
        files.into_iter().for_each(|(pid, file)| self.process(pid, &file));
        if !is_whole {
            let why = "processes that could not write files had more to say than there was room for";
            self.record.problems.insert(why.to_owned());
        }
    }

    /// Takes one file of events, which may start by naming another process than `pid`.
    fn process(&mut self, mut pid: u32, file: &[u8]) {
        let Self { record, explainer, .. } = self;
        let mut program = String::new();
        let mut leaks = Leaks::default();
        for event in event::decode(file) {
            let event: Event = match event {
                Ok(event) => event,
                Err(error) => {
                    record.problems.insert(format!("cannot read what {program} recorded: {error}"));
                    break;
                }
            };
            record.collection.count(&event);
            record.events.extend(self.list_events.then(|| explainer.line(&event)).flatten());
            match event {
                Event::Process { pid: named, executable } => {
                    (pid, program) = (named, String::from_utf8_lossy(executable).into_owned());
                    record.programs.insert(program.clone());
                }
                Event::Fault(fault) => {
                    self.unended.remove(&pid);
                    record.explained.extend(fault.signal);
                    record.explained.extend((!fault.kind.is_warning()).then_some(signal_hook::consts::SIGABRT));
                    match fault.kind {
                        Kind::AssertionFailure | Kind::FatalSignal => self.aborts.push((pid, explainer.fault(&fault))),
                        _ => record.findings.push(explainer.fault(&fault)),
                    }
                }
                Event::Leak { blocks, bytes, indirect, allocated } => {
                    leaks.add(explainer.stack(&allocated), blocks, bytes, indirect);
                }
                Event::Notice { level: Level::Note, text } => _ = record.caveats.insert(text.to_owned()),
                Event::Notice { text, .. } => _ = record.problems.insert(text.to_owned()),
                Event::Reaped { child } => _ = self.reaped.insert(child, pid),
                Event::Instrumented => {
                    self.instrumented.insert(program.clone());
                    self.unended.entry(pid).or_default().push(program.clone());
                }
                Event::Ended => _ = self.unended.entry(pid).or_default().pop(),
                Event::Loaded { modules } => {
                    self.modules.extend(modules.iter().map(|it| String::from_utf8_lossy(it.module).into_owned()));
                }
                Event::Succeeded => _ = self.succeeded.insert(pid),
                Event::Opens { library } => _ = record.opened.insert(library.to_owned()),
                _ => {}
            }
        }
        record.findings.extend(leaks.findings());
    }

    fn finish(mut self) -> Record {
        for (pid, finding) in self.aborts {
            if self.reaped.get(&pid).is_some_and(|parent| self.succeeded.contains(parent)) {
                let place = format!("{}:{}", finding.place.file, finding.place.line);
                self.record.caveats.insert(format!("a child aborted at {place}, as its parent expected"));
            } else {
                self.record.findings.push(finding);
            }
        }
        for program in self.unended.into_values().flatten() {
            self.record.caveats.insert(format!("leaks were not checked where {program} was killed or called `exec`"));
        }
        let has_verdict =
            !(self.instrumented.is_empty() && self.record.findings.is_empty() && self.record.problems.is_empty());
        for program in self.record.programs.difference(&self.instrumented) {
            let said = if has_verdict { &mut self.record.caveats } else { &mut self.record.problems };
            said.insert(format!(
                "{program} has the runtime but no instrumented code; compile its files with coretrace-cc"
            ));
        }
        self.modules.extend(self.record.opened.iter().filter(|library| library.starts_with('/')).cloned());
        self.record.caveats.extend(uninstrumented::note(&self.modules));
        Record { findings: merge(self.record.findings), ..self.record }
    }
}

/// Prints each caveat, and puts it in the report.
pub(crate) fn tell(caveats: BTreeSet<String>, report: &mut Report) {
    caveats.iter().for_each(|caveat| eprintln!("note: {caveat}"));
    report.coverage.caveats.extend(caveats);
}

/// Keeps one finding of each fault, however many processes met it, and always the same one.
pub(crate) fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort();
    findings.dedup_by(|later, kept| (&later.place, &later.rule, later.cwe) == (&kept.place, &kept.rule, kept.cwe));
    findings
}
