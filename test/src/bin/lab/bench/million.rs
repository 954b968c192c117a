//! One scan of every real project together, which is a million lines.

use super::{cold_scan, growth};
use anyhow::Result;
use coretrace_test::corpus::{self, Entry, OPENSSL, PROJECTS};
use coretrace_test::scan::Report;
use std::fs;

pub fn run() -> Result<()> {
    let mut entries = Vec::new();
    for project in PROJECTS.iter().chain([&OPENSSL]) {
        entries.extend(project.fetch()?.entries);
    }
    let scan = |entries: &[Entry], jobs: &str| {
        let folder = tempfile::tempdir()?;
        corpus::write_database(folder.path(), entries)?;
        cold_scan(folder.path(), &[jobs])
    };
    let tenth = scan(&Vec::from_iter(entries.iter().step_by(10).cloned()), "--jobs=2")?;
    let (all, alone) = (scan(&entries, "--jobs=2")?, scan(&entries, "--jobs=1")?.0);
    anyhow::ensure!(all.0.stdout == alone.stdout, "the report depends on --jobs");

    let count = |entry: &Entry| Ok(fs::read(&entry.file)?.iter().filter(|&&byte| byte == b'\n').count());
    let (lines, files) = (entries.iter().map(count).sum::<Result<usize>>()?, entries.len());
    growth::heading();
    growth::row(&format!("{lines} lines in {files} files, beside every tenth file"), &tenth, &all);
    let Report { diagnostics, coverage } = serde_json::from_slice(&all.0.stdout)?;
    let (one, two) = (alone.wall, all.0.wall);
    println!("\nOne job takes {one:.0} s and two take {two:.0} s: {:.2} times as fast.", one / two);
    let (found, unfinished) = (diagnostics.len(), coverage.unfinished_functions.len());
    println!("{} functions, of which {unfinished} are unfinished, give {found} findings.", coverage.functions);
    Ok(())
}
