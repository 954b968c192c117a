//! `lab locks`: the share of faults in the locking of the real projects that we find.
//!
//! Sites are chosen at random from the text alone. One whose change leaves the facts as they were is not compiled, so
//! it is passed over. A fault is found by a new concurrency finding with a place in the changed function. Not every
//! change can do harm, so no tool could find them all.

use super::faults::{Kind, is_site};
use anyhow::Result;
use coretrace_test::checkout;
use coretrace_test::corpus::{self, Entry, Fetched};
use coretrace_test::scan::{self, Diagnostic, Warning};
use fastrand::Rng;
use rayon::prelude::*;
use std::fs;
use std::path::PathBuf;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_values = ["leveldb", "libgit2", "sqlite"])]
    projects: Vec<String>,
    /// Names the sample. Check a change on one that it was not tuned to
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How many faults of each kind in each project, where it has so many sites
    #[arg(long, default_value_t = 6)]
    each: usize,
}

/// A copy of a project, with an object for each of its files.
struct Subject {
    copy: Fetched,
    objects: Vec<PathBuf>,
}

impl Subject {
    fn new(copy: Fetched) -> Result<Self> {
        let objects: Vec<_> = (0..copy.entries.len()).map(|entry| copy.folder.join(format!("{entry}.o"))).collect();
        copy.entries.par_iter().zip(&objects).try_for_each(|(entry, object)| scan::compile_facts(entry, object))?;
        Ok(Self { copy, objects })
    }

    fn findings(&self) -> Result<Vec<Warning>> {
        let mut command = scan::command(&self.copy.sources);
        command.arg("--rules=concurrency").arg("--cache-dir").arg(self.copy.folder.join("cache"));
        let report = scan::report(command.args(&self.objects))?;
        Ok(report.diagnostics.iter().map(Diagnostic::warning).collect())
    }

    /// The findings with other lines in one file, unless its facts stay the same.
    fn findings_with(&self, entry: usize, lines: &[String]) -> Result<Option<Vec<Warning>>> {
        let (entry, object) = (&self.copy.entries[entry], &self.objects[entry]);
        let (text, facts) = (fs::read(&entry.file)?, fs::read(object)?);
        fs::write(&entry.file, lines.join("\n") + "\n")?;
        scan::compile_facts(entry, object)?;
        let findings = (fs::read(object)? != facts).then(|| self.findings()).transpose()?;
        fs::write(&entry.file, text)?;
        fs::write(object, facts)?;
        Ok(findings)
    }
}

pub fn run(args: &Args) -> Result<()> {
    let (mut rng, mut results) = (Rng::with_seed(args.seed), Vec::new());
    for project in corpus::projects(&args.projects)? {
        let folder = checkout().join("target/planted/locks").join(project.name);
        let subject = Subject::new(project.fetch()?.copy_to(&folder)?)?;
        let Fetched { entries, sources, .. } = &subject.copy;
        let read =
            |entry: &Entry| Ok(String::from_utf8_lossy(&fs::read(&entry.file)?).lines().map(String::from).collect());
        let texts: Vec<Vec<String>> = entries.iter().map(read).collect::<Result<_>>()?;
        let lines = texts.iter().enumerate().flat_map(|(entry, text)| (0..text.len()).map(move |line| (entry, line)));
        let mut sites: Vec<_> = lines.filter(|&(entry, line)| is_site(&texts[entry][line])).collect();
        let untouched = subject.findings()?;
        let is_new = |it: &&Warning| {
            !untouched.iter().any(|old| (&old.file, old.line, &old.rule) == (&it.file, it.line, &it.rule))
        };
        for kind in Kind::ALL {
            rng.shuffle(&mut sites);
            let enough = results.len() + args.each;
            for &(entry, line) in &sites {
                let Some(body) = kind.plant(&texts[entry], line).filter(|_| results.len() < enough) else { continue };
                let (file, mut text, span) = (&entries[entry].file, texts[entry].clone(), line + 1..=line + body.len());
                text.splice(line..line + body.len(), body);
                let Some(changed) = subject.findings_with(entry, &text)? else { continue };
                let found = changed.iter().filter(is_new).any(|it| {
                    let mut places = it.notes.iter().map(|(file, line)| (file, line)).chain([(&it.file, &it.line)]);
                    places.any(|(own, line)| sources.join(own) == *file && span.contains(&(*line as usize)))
                });
                let place = file.strip_prefix(sources)?.display();
                println!("{} {kind:?} {} {place}:{}", if found { "found " } else { "missed" }, project.name, line + 1);
                results.push(found);
            }
        }
    }
    println!("Found {} of {} faults", results.iter().filter(|&&found| found).count(), results.len());
    Ok(())
}
