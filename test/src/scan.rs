//! Runs the static analysis, through the driver or the bare plugin, and reads what it says.

use crate::corpus::{self, Entry};
use crate::{checkout, driver, plugin};
use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// The LLVM releases that have both a plugin in the tree and a clang, oldest first.
pub fn clangs() -> Vec<u32> {
    let found: Vec<_> = (19..=22).filter(|&major| plugin(major).exists() && clang_path(major).exists()).collect();
    assert!(!found.is_empty(), "no plugin is built: run `make build`");
    found
}

pub fn clang_path(major: u32) -> PathBuf {
    let name = format!("clang-{major}");
    let path = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path).map(|folder| folder.join(&name)).find(|file| file.exists()).unwrap_or(name.into())
}

/// The arguments that load the plugin and give it `flags`, each without its `-coretrace-`.
pub fn plugin_arguments(major: u32, flags: &[&str]) -> Vec<String> {
    arguments_for(&plugin(major), flags)
}

fn arguments_for(plugin: &Path, flags: &[&str]) -> Vec<String> {
    let library = plugin.display();
    let mut arguments = vec![format!("-fpass-plugin={library}")];
    arguments.extend(flags.first().map(|_| format!("-fplugin={library}")));
    arguments.extend(flags.iter().flat_map(|flag| ["-mllvm".to_owned(), format!("-coretrace-{flag}")]));
    arguments
}

/// An object that holds the facts of one compile. It is kept in `target/facts` for as long as the command, the main
/// file and the facts' version stay the same, so remove that folder after a change to lowering or to a header.
pub fn facts(entry: &Entry) -> Result<PathBuf> {
    let mut key = blake3::Hasher::new();
    key.update(&coretrace_ir::facts::prefix()).update(&serde_json::to_vec(entry)?).update(&fs::read(&entry.file)?);
    let folder = checkout().join("target/facts");
    let object = folder.join(format!("{}.o", key.finalize()));
    if !object.exists() {
        fs::create_dir_all(folder)?;
        compile_facts(entry, &object)?;
    }
    Ok(object)
}

/// Writes an object that holds the facts of one compile, and nothing else.
pub fn compile_facts(entry: &Entry, object: &Path) -> Result<()> {
    let major = clangs()[0];
    corpus::run(&mut facts_command(entry, major, &plugin(major), object))
}

/// The command that does so with a given plugin.
pub fn facts_command(entry: &Entry, major: u32, plugin: &Path, object: &Path) -> Command {
    let mut clang = entry.clang(major);
    clang.args(arguments_for(plugin, &["scan"])).args(["-g", "-Xclang=-fsanitize-address-use-after-scope"]);
    clang.args(["-c", "-o"]).arg(object);
    clang
}

/// The driver's JSON report, as far as it is read here.
#[derive(Deserialize)]
pub struct Report {
    pub diagnostics: Vec<Diagnostic>,
    pub coverage: Coverage,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub analysed: usize,
    pub functions: usize,
    pub unfinished_functions: Vec<Unfinished>,
}

#[derive(Deserialize)]
pub struct Unfinished {
    pub location: Location,
    pub reason: String,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Diagnostic {
    pub rule_id: String,
    pub location: Location,
    pub details: Details,
    pub related: Vec<Step>,
    pub trace: Vec<Step>,
}

#[derive(Clone, Deserialize)]
pub struct Details {
    pub message: String,
}

#[derive(Clone, Deserialize)]
pub struct Step {
    pub location: Location,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Location {
    /// Relative to the folder that the scan ran in, if it lies there.
    pub file: PathBuf,
    pub function: String,
    pub start_line: u32,
}

/// The driver, about to scan with paths reported from `folder`. Add the inputs.
pub fn command(folder: &Path) -> Command {
    let mut command = Command::new(driver());
    command.current_dir(folder).args(["--format=json", "--fail-on=none", "--base-dir"]).arg(folder);
    command
}

/// Runs a [`command`], which must analyse every file.
pub fn report(command: &mut Command) -> Result<Report> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).with_context(|| format!("{command:?} printed no report"))
}

/// A line of the form `FILE:LINE:COLUMN: warning: MESSAGE [RULE]`, which clang, GCC and the plugin all print.
#[derive(Clone, Debug, PartialEq, serde::Serialize, Deserialize)]
pub struct Warning {
    pub file: PathBuf,
    pub line: u32,
    pub message: String,
    pub rule: String,
    /// The file and line of each of its notes.
    pub notes: Vec<(PathBuf, u32)>,
}

pub fn warnings(text: &str) -> Vec<Warning> {
    let place = |text: &str| {
        let mut parts = text.split(':');
        Some((PathBuf::from(parts.next()?), parts.next()?.parse().ok()?))
    };
    let mut warnings: Vec<Warning> = Vec::new();
    for line in text.lines() {
        if let Some((at, said)) = line.split_once(": warning: ")
            && let Some((message, rule)) = said.strip_suffix(']').and_then(|said| said.rsplit_once(" ["))
            && let Some((file, line)) = place(at)
        {
            warnings.push(Warning { file, line, message: message.into(), rule: rule.into(), notes: Vec::new() });
        } else if let (Some((at, _)), Some(last)) = (line.split_once(": note: "), warnings.last_mut()) {
            last.notes.extend(place(at));
        }
    }
    warnings
}

impl Diagnostic {
    pub fn warning(&self) -> Warning {
        let place = |at: &Location| (at.file.clone(), at.start_line);
        let (file, line) = place(&self.location);
        let notes = self.related.iter().chain(&self.trace).map(|step| place(&step.location)).collect();
        Warning { file, line, message: self.details.message.clone(), rule: self.rule_id.clone(), notes }
    }
}

impl Warning {
    /// With absolute paths, where relative ones start at `folder`.
    pub fn starting_at(mut self, folder: &Path) -> Self {
        for file in self.notes.iter_mut().map(|(file, _)| file).chain([&mut self.file]) {
            *file = coretrace_compdb::resolve(folder, &file);
        }
        self
    }
}

impl std::fmt::Display for Warning {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}:{}: {} [{}]", self.file.display(), self.line, self.message, self.rule)
    }
}
