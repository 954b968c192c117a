//! Runs other analyzers and reads their findings.

mod plan;
mod sarif;
mod xml;

use anyhow::{Context, Result, bail};
use coretrace_report::ToolRun;
use coretrace_toolchain::process::{self, Finished};
use coretrace_toolchain::{Install, Scratch};
use plan::{Call, Reader};
use rayon::prelude::*;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub const PYTHON: &str = "coretrace-python-analyzer";
/// The tools that need no configuration. Any other must write SARIF.
pub const KNOWN: [&str; 5] = ["cppcheck", "flawfinder", "tscancode", "ikos", PYTHON];

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(600);
/// How much of a failed tool's output is quoted.
const QUOTED_LINES: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct Tool {
    pub name: String,
    pub path: Option<PathBuf>,
    pub args: Vec<String>,
    pub compile_args: Vec<String>,
    /// For each call. Zero is no limit.
    pub timeout: Option<Duration>,
    pub jobs: Option<usize>,
    /// No Python project starts above this folder.
    pub ceiling: Option<PathBuf>,
}

#[derive(Clone, Debug)]
pub struct Input {
    /// Absolute.
    pub path: PathBuf,
    /// Its `-I`, `-D` and `-U` flags, each one word, with absolute paths.
    pub flags: Vec<OsString>,
    /// `c` or `c++`, as it is compiled, whatever its name ends in.
    pub language: &'static str,
    /// The sizes of its target's types, in cppcheck's format, if that is not this machine.
    pub platform: Option<PathBuf>,
}

pub fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|ending| ending == "py")
}

/// What came of one tool.
#[derive(Debug, Default)]
pub struct Outcome {
    pub run: ToolRun,
    /// The inputs of its language, and those that it finished.
    pub attempted: Vec<PathBuf>,
    pub analysed: Vec<PathBuf>,
    pub failures: Vec<String>,
    /// It ran, but some of its output could not be read.
    pub unread: bool,
    /// What it printed, by the name of the stream.
    pub outputs: Vec<(&'static str, String)>,
}

impl Tool {
    /// A bundled copy comes before one on `PATH`.
    pub fn program(&self) -> Result<PathBuf> {
        if let Some(path) = &self.path {
            return which::which(path).ok().with_context(|| format!("{} is not a program", path.display()));
        }
        let bundled = Install::current().ok().map(|install| install.libexec_dir());
        let bundled = bundled.into_iter().flat_map(|dir| [dir.join(&self.name), dir.join(&self.name).join(&self.name)]);
        let found = bundled.chain([PathBuf::from(&self.name)]).find_map(|program| which::which(program).ok());
        found.context("it is not installed")
    }

    pub fn takes(&self, input: &Input) -> bool {
        !KNOWN.contains(&self.name.as_str()) || (self.name == PYTHON) == is_python(&input.path)
    }

    /// Runs on the inputs of its language, in rayon's current pool. One call's failure does not lose another's findings.
    pub fn run(&self, inputs: &[Input], entry_points: &[String]) -> Outcome {
        let mut outcome = Outcome::default();
        outcome.run.tool.clone_from(&self.name);
        let inputs: Vec<_> = inputs.iter().filter(|input| self.takes(input)).collect();
        outcome.attempted.extend(inputs.iter().map(|input| input.path.clone()));
        match self.program() {
            Err(error) => outcome.failures.push(format!("{error:#}")),
            Ok(program) => {
                let calls = plan::calls(self, &inputs, entry_points);
                let parts: Vec<_> = calls.par_iter().map(|call| self.call(&program, call)).collect();
                parts.into_iter().for_each(|part| outcome.add(part));
            }
        }
        outcome
    }

    fn call(&self, program: &Path, call: &Call) -> Outcome {
        let mut outcome = Outcome::default();
        match self.try_call(program, call, &mut outcome) {
            Ok(()) if outcome.failures.is_empty() => outcome.analysed.clone_from(&call.inputs),
            Ok(()) => {}
            Err(error) => {
                let on =
                    if let [input] = &call.inputs[..] { format!("on {}, ", input.display()) } else { String::new() };
                let said = outcome.outputs.iter().flat_map(|(_, text)| text.lines().take(QUOTED_LINES));
                let said: String = said.map(|line| format!("\n{}", &line[..line.floor_char_boundary(300)])).collect();
                outcome.failures.push(format!("{on}{error:#}{said}"));
            }
        }
        outcome
    }

    fn try_call(&self, program: &Path, call: &Call, outcome: &mut Outcome) -> Result<()> {
        let scratch = Scratch::new()?;
        let (args, file) = call.arguments(scratch.path());
        let mut command = Command::new(program);
        // Python tools would otherwise read sources in the encoding of the locale.
        command.args(args).env("PYTHONUTF8", "1").env("TMPDIR", scratch.path());
        let timeout = Some(self.timeout.unwrap_or(DEFAULT_TIMEOUT)).filter(|timeout| !timeout.is_zero());
        let finished = process::capture(&mut command, timeout)?;
        let [stdout, stderr] = [&finished.stdout, &finished.stderr].map(|bytes| String::from_utf8_lossy(bytes));
        let streams = [("stdout", &stdout), ("stderr", &stderr)].into_iter().filter(|(_, text)| !text.is_empty());
        outcome.outputs.extend(streams.map(|(stream, text)| (stream, text.to_string())));

        let read = match (call.reader, file) {
            (Reader::Xml, _) => xml::read(&stderr),
            (_, None) => sarif::read(&stdout),
            (_, Some(file)) => coretrace_text::read_text(&file).map_err(Into::into).and_then(|log| sarif::read(&log)),
        };
        let read = read.map(|part| outcome.add(call.polish(part)));
        let ended = ended_well(&finished, timeout, call.fails_on_findings && !outcome.run.findings.is_empty());
        outcome.unread = ended.is_ok() && read.is_err();
        ended.and(read.context("its output cannot be read"))
    }
}

fn ended_well(finished: &Finished, timeout: Option<Duration>, excused: bool) -> Result<()> {
    match finished.status.code() {
        _ if finished.timed_out => bail!("it timed out after {} s", timeout.unwrap_or_default().as_secs_f64()),
        None => bail!("it crashed ({})", finished.status),
        Some(0) => Ok(()),
        Some(1) if excused => Ok(()),
        Some(code) => bail!("it ended with exit code {code}"),
    }
}

impl Outcome {
    fn add(&mut self, part: Self) {
        if self.run.version.is_empty() {
            self.run.version = part.run.version;
        }
        let new: Vec<_> = part.run.rules.into_iter().filter(|r| self.run.rules.iter().all(|o| o.id != r.id)).collect();
        self.run.rules.extend(new);
        self.run.findings.extend(part.run.findings);
        self.analysed.extend(part.analysed);
        self.failures.extend(part.failures);
        self.unread |= part.unread;
        self.outputs.extend(part.outputs);
    }
}
