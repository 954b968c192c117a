//! The programs in `test/fixtures/static/TOPIC`: each file there is one, and so is each folder.
//!
//! | Comment | Meaning |
//! |---|---|
//! | `// expect: Rule[, Rule]` | These rules report this line. Any other finding fails |
//! | `// args: ...` | More arguments for the driver, which runs in the program's folder |
//! | `// driver only: why` | The bare plugin, which sees one file, cannot give these findings |

use crate::checkout;
use crate::scan::{self, Warning};
use anyhow::{Context, Result, bail, ensure};
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Fixture {
    /// Its path from `test/fixtures/static`.
    pub name: String,
    folder: PathBuf,
    /// These and the files in `expected` are relative to `folder`.
    sources: Vec<PathBuf>,
    arguments: Vec<String>,
    driver_only: bool,
    expected: BTreeSet<(PathBuf, u32, String)>,
}

fn listing(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).with_context(|| folder.display().to_string())?;
    let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    extensions.iter().any(|extension| path.extension().is_some_and(|own| own == *extension))
}

fn is_source(path: &Path) -> bool {
    has_extension(path, &["c", "cc", "cpp"])
}

pub fn all() -> Result<Vec<Fixture>> {
    let root = checkout().join("test/fixtures/static");
    let mut fixtures = Vec::new();
    for topic in listing(&root)?.iter().filter(|path| path.is_dir()) {
        for program in listing(topic)? {
            let name = program.strip_prefix(&root)?.display().to_string();
            if program.is_dir() {
                fixtures.push(Fixture::read(name, &program, &listing(&program)?)?);
            } else if is_source(&program) {
                fixtures.push(Fixture::read(name, topic, &[program])?);
            }
        }
    }
    Ok(fixtures)
}

impl Fixture {
    fn read(name: String, folder: &Path, files: &[PathBuf]) -> Result<Self> {
        let (mut sources, mut arguments, mut expected, mut driver_only) = (vec![], vec![], BTreeSet::new(), false);
        for path in files.iter().filter(|path| is_source(path) || has_extension(path, &["h", "hpp"])) {
            let file = path.strip_prefix(folder)?;
            sources.extend(is_source(path).then(|| file.to_owned()));
            for (number, line) in (1..).zip(fs::read_to_string(path)?.lines()) {
                if let Some((_, rules)) = line.split_once("// expect:") {
                    expected.extend(rules.split(',').map(|rule| (file.to_owned(), number, rule.trim().to_owned())));
                } else if let Some(words) = line.strip_prefix("// args:") {
                    arguments.extend(shlex::split(words).with_context(|| format!("{name}: an unclosed quote"))?);
                }
                driver_only |= line.starts_with("// driver only");
            }
        }
        Ok(Self { name, folder: folder.to_owned(), sources, arguments, driver_only, expected })
    }

    pub fn is_cxx(&self) -> bool {
        self.sources.iter().any(|source| !has_extension(source, &["c"]))
    }

    /// The same, with more arguments for the driver.
    pub fn with(mut self, arguments: &[String]) -> Self {
        self.arguments.extend_from_slice(arguments);
        self
    }

    pub fn suits_bare_plugin(&self) -> bool {
        self.sources.len() == 1 && self.arguments.is_empty() && !self.driver_only
    }

    /// The same program, in a copy of `test/fixtures/static`.
    pub fn moved_to(self, root: &Path) -> Result<Self> {
        Ok(Self { folder: root.join(self.folder.strip_prefix(checkout().join("test/fixtures/static"))?), ..self })
    }

    /// How many findings it should give, those that the driver misses, and those that it adds.
    pub fn score(&self) -> Result<(usize, Vec<String>, Vec<String>)> {
        let (missing, extra) =
            self.differences(self.report()?.diagnostics.iter().map(scan::Diagnostic::warning).collect());
        Ok((self.expected.len(), missing, extra))
    }

    fn report(&self) -> Result<scan::Report> {
        scan::report(scan::command(&self.folder).arg("--no-cache").args(&self.sources).args(&self.arguments))
    }

    pub fn check_driver(&self) -> Result<()> {
        let report = self.report()?;
        if let Some(first) = report.coverage.unfinished_functions.first() {
            bail!("{}: {} was not finished: {}", self.name, first.location.function, first.reason);
        }
        self.compare("the driver", report.diagnostics.iter().map(scan::Diagnostic::warning).collect())
    }

    pub fn check_bare_plugin(&self, major: u32, level: &str) -> Result<()> {
        let mut clang = Command::new(scan::clang_path(major));
        clang.current_dir(&self.folder).args(scan::plugin_arguments(major, &[])).args(&self.sources);
        let output = clang.args([level, "-g", "-c", "-o", "/dev/null"]).output()?;
        let said = String::from_utf8_lossy(&output.stderr);
        ensure!(output.status.success() && !said.contains("internal error"), "{}: {said}", self.name);
        let mut found = scan::warnings(&said);
        found.retain(|warning| !warning.rule.starts_with("-W"));
        self.compare(&format!("clang {major} {level}"), found)
    }

    fn compare(&self, tool: &str, found: Vec<Warning>) -> Result<()> {
        let (missing, extra) = self.differences(found);
        let faults = [extra, missing].concat().join("\n  ");
        ensure!(faults.is_empty(), "{}, through {tool}:\n  {faults}", self.name);
        Ok(())
    }

    fn differences(&self, found: Vec<Warning>) -> (Vec<String>, Vec<String>) {
        let (mut missing, mut extra) = (self.expected.clone(), Vec::new());
        for warning in found {
            let file = self.folder.join(&warning.file);
            let file = file.strip_prefix(&self.folder).unwrap_or(&file).to_owned();
            let key = (file, warning.line, warning.rule.clone());
            missing.remove(&key);
            if !self.expected.contains(&key) {
                extra.push(format!("extra   {warning}"));
            }
        }
        (
            missing.iter().map(|(file, line, rule)| format!("missing {}:{line} [{rule}]", file.display())).collect(),
            extra,
        )
    }
}

/// Fails with every failure's message.
pub fn all_pass(results: Vec<Result<()>>) -> Result<()> {
    let total = results.len();
    let failures: Vec<_> = results.into_iter().filter_map(Result::err).map(|error| format!("{error:#}")).collect();
    ensure!(total > 0, "no fixture was chosen");
    ensure!(failures.is_empty(), "{} of {total} failed\n{}", failures.len(), failures.join("\n"));
    Ok(())
}
