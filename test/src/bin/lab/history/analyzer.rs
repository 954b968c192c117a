//! Clang's analyzer on a bug. It sees one file at a time, so it is given the files that hold the changed functions.

use super::bug::Bug;
use super::kind::Kind;
use super::tree::Tree;
use crate::peers::{self, Peer};
use anyhow::Result;
use coretrace_test::scan::Warning;
use std::collections::BTreeSet;
use std::fs;

/// Past this many bytes of C, it analyses the changed functions and their callers in the file, one by one.
const LARGE_FILE: u64 = 20_000;

/// Unless there are more of them than this.
const MOST_FUNCTIONS: usize = 12;

/// The new warnings that are about the bug.
pub fn findings(bug: &Bug, kind: Kind, tree: &Tree) -> Result<Vec<Warning>> {
    let mut compiles: BTreeSet<_> = bug.changed.iter().map(|function| function.compile).collect();
    if compiles.is_empty() {
        compiles.extend(bug.compiles.iter().take(MOST_FUNCTIONS));
    }
    let mut found = Vec::new();
    for compile in compiles {
        let entry = &tree.compiles[compile].entry;
        let near = bug.changed.iter().chain(&bug.callers).filter(|function| function.compile == compile);
        let mut parts: Vec<_> =
            near.map(|function| Some(format!("-Xclang=-analyze-function={}", function.name))).collect();
        let is_large_c = entry.flags().contains(&"-xc".into()) && fs::metadata(&entry.file)?.len() > LARGE_FILE;
        if !is_large_c || !(1..=MOST_FUNCTIONS).contains(&parts.len()) {
            parts = vec![None];
        }
        for part in parts {
            let warnings = |flags: &[String]| -> Result<Vec<Warning>> {
                let mut command = Peer::Clang.command();
                command.current_dir(&entry.directory).args(entry.flags()).args(flags).args(&part).arg(&entry.file);
                command.args(["--analyzer-output", "text"]);
                let key = format!("{command:?}");
                let warnings = peers::kept_in(&tree.kept.join("clang"), &key, || peers::run(&mut command))?;
                Ok(warnings.into_iter().map(|warning| warning.starting_at(&entry.directory)).collect())
            };
            let is_about_it = |warning: &Warning| kind.covers(warning) && bug.is_near(warning);
            let buggy = warnings(&bug.flags())?;
            if buggy.iter().any(is_about_it) {
                found.extend(bug.new_warnings(buggy, &warnings(&[])?).into_iter().filter(is_about_it));
            }
        }
    }
    Ok(found)
}
