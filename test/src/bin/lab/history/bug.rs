//! A fixed bug, put back. Clang reads the changed files from copies, so the checkout is never written to.

use super::fixes::Fix;
use super::scope::{self, Span};
use super::tools::Tools;
use super::tree::Tree;
use crate::outline::Function;
use crate::peers::kept_in;
use anyhow::{Context, Result};
use coretrace_test::corpus::Entry;
use coretrace_test::scan::Warning;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use similar::{DiffTag, TextDiff};
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Why a fix cannot be measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Dropped {
    NotSmall,
    NotBuilt,
    DoesNotReverse,
    DoesNotCompile,
    SameCode,
    NotABug,
}

#[derive(Serialize, Deserialize)]
pub struct Bug {
    folder: PathBuf,
    pub edits: Vec<Edit>,
    /// The places in [`Tree::compiles`] of those that read a changed file.
    pub compiles: Vec<usize>,
    /// Empty where only macros, types or globals changed.
    pub changed: Vec<Span>,
    pub callers: Vec<Span>,
}

#[derive(Serialize, Deserialize)]
pub struct Edit {
    pub file: PathBuf,
    /// Holds the file with the bug in it.
    copy: PathBuf,
    hunks: Vec<Hunk>,
}

/// Lines that differ, counted from 1.
#[derive(Serialize, Deserialize)]
struct Hunk {
    fixed: Range<u32>,
    buggy: Range<u32>,
}

fn text(file: &Path) -> Result<String> {
    Ok(String::from_utf8_lossy(&fs::read(file)?).into_owned())
}

impl Edit {
    fn new(file: PathBuf, copy: PathBuf) -> Result<Self> {
        let (fixed, buggy) = (text(&file)?, text(&copy)?);
        let lines = |range: Range<usize>| range.start as u32 + 1..range.end as u32 + 1;
        let diff = TextDiff::from_lines(&fixed, &buggy);
        let changes = diff.ops().iter().filter(|op| op.tag() != DiffTag::Equal);
        let hunks = changes.map(|op| Hunk { fixed: lines(op.old_range()), buggy: lines(op.new_range()) }).collect();
        Ok(Self { file, copy, hunks })
    }

    pub fn touches(&self, function: &Function) -> bool {
        let lines = function.lines();
        let overlaps = |hunk: &Hunk| hunk.buggy.start <= *lines.end() && *lines.start() < hunk.buggy.end;
        function.file == self.file && self.hunks.iter().any(overlaps)
    }

    /// The lines of the fixed file that stand where this line of the buggy one does.
    fn fixed_lines(&self, line: u32) -> Range<u32> {
        let shifted = match self.hunks.iter().rfind(|hunk| hunk.buggy.start <= line) {
            Some(hunk) if hunk.buggy.contains(&line) => return hunk.fixed.clone(),
            Some(hunk) => line - hunk.buggy.end + hunk.fixed.end,
            None => line,
        };
        shifted..shifted + 1
    }
}

impl Bug {
    /// The work is done once for each state of the tree.
    pub fn put_back(fix: &Fix, tree: &Tree, tools: &Tools) -> Result<Result<Self, Dropped>> {
        kept_in(&tree.kept.join("bugs"), &fix.id, || Self::new(fix, tree, tools))
    }

    fn new(fix: &Fix, tree: &Tree, tools: &Tools) -> Result<Result<Self, Dropped>> {
        let Some(patches) = fix.small_patches(&tree.root)? else { return Ok(Err(Dropped::NotSmall)) };
        let folder = tree.kept.join(&fix.id);
        let mut edits = Vec::new();
        for (number, patch) in patches.iter().enumerate() {
            let Some(file) = tree.built_file(&patch.path) else { continue };
            let (diff, copy) = (folder.join(format!("{number}.diff")), folder.join(format!("{number}.buggy")));
            fs::create_dir_all(&folder)?;
            fs::write(&diff, &patch.text)?;
            let mut reverse = Command::new("patch");
            reverse.args(["--reverse", "--force", "--fuzz=1", "--ignore-whitespace", "--reject-file=-", "--output"]);
            if !reverse.arg(&copy).arg(&file).arg(&diff).output().context("cannot run patch")?.status.success() {
                fs::remove_dir_all(&folder)?;
                return Ok(Err(Dropped::DoesNotReverse));
            }
            edits.push(Edit::new(file, copy)?);
        }
        let reads_one = |&index: &usize| edits.iter().any(|edit| tree.compiles[index].files.contains(&edit.file));
        let compiles = (0..tree.compiles.len()).filter(reads_one).collect();
        let mut bug = Self { folder, edits, compiles, changed: Vec::new(), callers: Vec::new() };
        if bug.edits.is_empty() {
            return Ok(Err(Dropped::NotBuilt));
        }
        let differs = |&index: &usize| {
            let entry = &tree.compiles[index].entry;
            preprocessed(entry, &[], tools) != preprocessed(entry, &bug.flags(), tools)
        };
        if !bug.compiles.iter().any(differs) {
            return Ok(Err(Dropped::SameCode));
        }
        if bug.objects(tree, tools).is_err() {
            return Ok(Err(Dropped::DoesNotCompile));
        }
        (bug.changed, bug.callers) = scope::changed_and_callers(&bug, tree)?;
        Ok(Ok(bug))
    }

    /// What makes clang see the bug.
    pub fn flags(&self) -> Vec<String> {
        let remap = |edit: &Edit| {
            ["-Xclang=-remap-file".into(), format!("-Xclang={};{}", edit.file.display(), edit.copy.display())]
        };
        self.edits.iter().flat_map(remap).collect()
    }

    /// The facts of the whole project with the bug in it, in the order of [`Tree::compiles`].
    pub fn objects(&self, tree: &Tree, tools: &Tools) -> Result<Vec<PathBuf>> {
        let object = |(index, fixed): (usize, PathBuf)| {
            if !self.compiles.contains(&index) {
                return Ok(fixed);
            }
            let object = self.folder.join(format!("{index}-{}.o", tools.facts_version));
            if !object.exists() {
                tools.compile(&tree.compiles[index].entry, &self.flags(), &object)?;
            }
            Ok(object)
        };
        tree.objects().into_par_iter().enumerate().map(object).collect()
    }

    /// The fix as it applies to today's tree.
    pub fn diff(&self, context: usize) -> Result<String> {
        let diff = |edit: &Edit| {
            let (buggy, fixed, name) = (text(&edit.copy)?, text(&edit.file)?, edit.file.display().to_string());
            let diff = TextDiff::from_lines(&buggy, &fixed);
            Ok(diff.unified_diff().context_radius(context).header(&edit.copy.display().to_string(), &name).to_string())
        };
        self.edits.iter().map(diff).collect()
    }

    /// Whether a warning lies in, or its path goes through, a changed function or a direct caller of one. A change
    /// outside all functions may show anywhere.
    pub fn is_near(&self, warning: &Warning) -> bool {
        let holds = |file: &Path, line: u32| {
            self.changed.iter().chain(&self.callers).any(|it| it.file == file && it.lines.contains(&line))
        };
        self.changed.is_empty()
            || holds(&warning.file, warning.line)
            || warning.notes.iter().any(|(file, line)| holds(file, *line))
    }

    /// The warnings about the buggy code that the fixed code lacks. Each of `fixed` accounts for one of the same rule
    /// in the same place, and first for one in the same words.
    pub fn new_warnings(&self, mut buggy: Vec<Warning>, fixed: &[Warning]) -> Vec<Warning> {
        let is_same_place = |new: &Warning, old: &Warning| {
            let edit = self.edits.iter().find(|edit| edit.file == new.file);
            let lines = edit.map_or(new.line..new.line + 1, |edit| edit.fixed_lines(new.line));
            (&new.file, &new.rule) == (&old.file, &old.rule) && lines.contains(&old.line)
        };
        let mut unmatched: Vec<_> = fixed.iter().collect();
        for any_words in [false, true] {
            buggy.retain(|new| {
                let is_twin = |old: &&Warning| is_same_place(new, old) && (any_words || new.message == old.message);
                unmatched.iter().position(is_twin).map(|twin| unmatched.remove(twin)).is_none()
            });
        }
        buggy
    }
}

/// Without white space or line numbers, which a change to code that is not built also moves.
fn preprocessed(entry: &Entry, flags: &[String], tools: &Tools) -> Option<Vec<u8>> {
    let mut clang = entry.clang(tools.major);
    let output = clang.args(flags).args(["-E", "-P", "-D__LINE__=0", "-D__TIME__=0"]).output().ok()?;
    Some(output.stdout.into_iter().filter(|byte| !byte.is_ascii_whitespace()).collect())
}
