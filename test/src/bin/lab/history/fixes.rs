//! The fixes in a project's history. They are chosen by their messages and their size, never by a finding.

use super::kind::Kind;
use anyhow::{Context, Result};
use clap::ValueEnum;
use coretrace_compdb::Kind as FileKind;
use coretrace_test::timing::cost;
use regex::Regex;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

/// A small fix changes at most so many files and lines of code, its tests aside.
const MOST_FILES: usize = 3;
const MOST_LINES: usize = 40;

pub struct Fix {
    /// The start of a commit's hash, or the name of a patch file.
    pub id: String,
    pub subject: String,
    pub kind: Kind,
    /// The text of a patch file. Git is asked for a commit's only when it is needed.
    patch: Option<String>,
}

/// What a patch does to one file.
pub struct FilePatch {
    /// From the top of the project.
    pub path: PathBuf,
    pub text: Vec<u8>,
    changed_lines: usize,
}

fn git(root: &Path, arguments: &[&str]) -> Result<Vec<u8>> {
    Ok(cost(Command::new("git").current_dir(root).args(arguments))?.stdout)
}

/// The commits that say that they fix a bug, newest first. The body counts only if the subject speaks of a fix.
pub fn commits(root: &Path) -> Result<Vec<Fix>> {
    static MENDS: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?i)\b(fix|prevent|avoid|check|guard|cve-)").expect("it is valid"));
    let log = git(root, &["log", "--no-merges", "-z", "--format=%H%n%s%n%b"])?;
    let fix = |record: &str| {
        let (hash, message) = record.split_once('\n')?;
        let (subject, body) = message.split_once('\n')?;
        Fix::new(hash.get(..10)?, subject, if MENDS.is_match(subject) { body } else { "" }, None)
    };
    Ok(String::from_utf8_lossy(&log).split('\0').filter_map(fix).collect())
}

/// The same of a Debian source package's patches.
pub fn debian_patches(root: &Path) -> Result<Vec<Fix>> {
    static SUBJECT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?m)^(?:Subject|Description): *(?:\[PATCH.*?\] *)?(.*)").expect("it is valid"));
    let folder = root.join("debian/patches");
    let series = fs::read_to_string(folder.join("series")).context("the package has no patches")?;
    let mut fixes = Vec::new();
    for name in series.lines().rev().filter_map(|line| line.split('#').next()?.split_whitespace().next()) {
        let patch = String::from_utf8_lossy(&fs::read(folder.join(name))?).into_owned();
        let header = patch.split("\n---").next().unwrap_or_default();
        let subject = SUBJECT.captures(header).map_or(name.to_owned(), |found| found[1].to_owned());
        fixes.extend(Fix::new(name.trim_end_matches(".patch"), &subject, header, Some(patch.clone())));
    }
    Ok(fixes)
}

impl Fix {
    fn new(id: &str, subject: &str, body: &str, patch: Option<String>) -> Option<Self> {
        let kind = Kind::named_in(subject).or_else(|| Kind::named_in(body))?;
        Some(Self { id: id.into(), subject: subject.into(), kind, patch })
    }

    /// Its changes to C and C++ files other than tests. `None` if there are none, or too many.
    pub fn small_patches(&self, root: &Path) -> Result<Option<Vec<FilePatch>>> {
        static TEST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"(?i)(^|[/_-])(test|fuzz)|tests?[./]").expect("it is valid"));
        let whole = match &self.patch {
            Some(text) => text.clone().into_bytes(),
            None => git(root, &["diff-tree", "--patch", "--relative", &self.id, "--", "*.[chCH]", "*.[ch][chpx+]*"])?,
        };
        let mut patches = split(&whole);
        patches.retain(|patch| {
            matches!(FileKind::of(&patch.path), FileKind::Source(_) | FileKind::Header)
                && !TEST.is_match(&patch.path.to_string_lossy())
        });
        let lines: usize = patches.iter().map(|patch| patch.changed_lines).sum();
        Ok(((1..=MOST_FILES).contains(&patches.len()) && lines <= MOST_LINES).then_some(patches))
    }
}

/// Cuts a unified diff at each `---` and `+++` pair.
fn split(diff: &[u8]) -> Vec<FilePatch> {
    let lines: Vec<_> = diff.split_inclusive(|&byte| byte == b'\n').collect();
    let is_start = |&at: &usize| lines[at].starts_with(b"--- ") && lines[at + 1].starts_with(b"+++ ");
    let starts: Vec<_> = (0..lines.len().saturating_sub(1)).filter(is_start).chain([lines.len()]).collect();
    let file = |range: &[usize]| {
        let name = String::from_utf8_lossy(&lines[range[0] + 1][4..]);
        let path = Path::new(name.split(['\t', '\n']).next().unwrap_or_default()).iter().skip(1).collect();
        let hunks = lines[range[0] + 2..range[1]].iter().take_while(|line| b"@ +-\\\r\n".contains(&line[0]));
        let changed_lines = hunks.clone().filter(|line| b"+-".contains(&line[0])).count();
        FilePatch { path, text: lines[range[0]..range[0] + 2 + hunks.count()].concat(), changed_lines }
    };
    starts.windows(2).map(file).collect()
}

/// The verdicts on a project's fixes: the kind of bug that the diff shows, or `None` where it shows none.
pub fn labels(file: &Path) -> Result<HashMap<String, Option<Kind>>> {
    if !file.exists() {
        return Ok(HashMap::new());
    }
    let label = |line: &str| match line.split('\t').collect::<Vec<_>>()[..] {
        [id, "none", reason] if !reason.is_empty() => Some((id.to_owned(), None)),
        [id, kind, ..] => Some((id.to_owned(), Some(Kind::from_str(kind, false).ok()?))),
        _ => None,
    };
    let text = fs::read_to_string(file)?;
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    let expected = "an id and a kind, or an id, `none` and the reason";
    lines.map(|line| label(line).with_context(|| format!("{}: `{line}` is not {expected}", file.display()))).collect()
}
