//! Reads what the processes of one run recorded.

mod collection;
mod explain;
mod symbols;

pub use collection::Collection;

use anyhow::{Context, Result};
use coretrace_abi::event::{self, Frame};
use coretrace_finding::Finding;
use explain::{Explainer, Leaks};
use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

type Event<'a> = event::Event<'a, Vec<Frame<'a>>>;

#[derive(Debug, Default)]
pub struct Record {
    /// The instrumented executables that started.
    pub programs: BTreeSet<String>,
    pub findings: Vec<Finding>,
    pub collection: Collection,
    /// One line an event, if they were asked for.
    pub events: Vec<String>,
    /// Why the record cannot be taken for the whole story.
    pub problems: BTreeSet<String>,
}

impl Record {
    pub fn read(folder: &Path, list_events: bool) -> Result<Self> {
        let listed = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
        let mut files: Vec<_> = listed.context("cannot read the runtime's events")?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == event::EXTENSION));
        // Shorter names first, which orders them by process id.
        files.sort_by_key(|file| (file.as_os_str().len(), file.clone()));

        let mut record = Self::default();
        let mut explainer = Explainer::default();
        let mut notices = BTreeSet::new();
        for file in files {
            let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
            let mut program = String::new();
            let mut leaks = Leaks::default();
            for event in event::decode(&bytes) {
                let event: Event = match event {
                    Ok(event) => event,
                    Err(error) => {
                        record.problems.insert(format!("cannot read what {program} recorded: {error}"));
                        break;
                    }
                };
                record.collection.count(&event);
                record.events.extend(list_events.then(|| explainer.line(&event)).flatten());
                match event {
                    Event::Process { executable, .. } => {
                        program = String::from_utf8_lossy(executable).into_owned();
                        record.programs.insert(program.clone());
                    }
                    Event::Fault(fault) => record.findings.push(explainer.fault(&fault)),
                    Event::Leak { blocks, bytes, indirect, allocated } => {
                        leaks.add(explainer.stack(&allocated), blocks, bytes, indirect);
                    }
                    Event::Notice { fatal: true, text } => _ = record.problems.insert(text.to_owned()),
                    Event::Notice { fatal: false, text } => _ = notices.insert(text.to_owned()),
                    _ => {}
                }
            }
            record.findings.extend(leaks.findings());
        }
        notices.iter().for_each(|notice| eprintln!("note: {notice}"));
        record.findings = merge(record.findings);
        Ok(record)
    }
}

/// Keeps one finding of each fault, however many processes met it, and always the same one.
pub(crate) fn merge(mut findings: Vec<Finding>) -> Vec<Finding> {
    findings.sort();
    findings.dedup_by(|later, kept| (&later.place, &later.rule, later.cwe) == (&kept.place, &kept.rule, kept.cwe));
    findings
}
