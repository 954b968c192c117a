//! Runs a command with the runtime told where to record, and reads the record.

use crate::channel::Channel;
use crate::record::Record;
use anyhow::{Context, Result, ensure};
use coretrace_toolchain::process::{self, Finished};
use serde_json::{Value, json};
use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub const HEADING: &str = "Running programs";

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone, Debug, Default, clap::Args)]
pub struct LaunchArgs {
    /// An argument for the program
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = HEADING)]
    pub run_arg: Vec<OsString>,
    /// A variable for the program
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable, help_heading = HEADING)]
    pub env: Vec<(String, String)>,
    /// The program's working directory
    #[arg(long, value_name = "DIR", help_heading = HEADING)]
    pub cwd: Option<PathBuf>,
    /// Kill the program and all that it started after this long; 0 is no limit [default: 60; none for exec]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, help_heading = HEADING)]
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Shown {
    /// Add what the program printed to the report
    #[arg(long, help_heading = HEADING)]
    pub show_output: bool,
    /// Add the runtime's events to the report, one a line
    #[arg(long, help_heading = HEADING)]
    pub show_events: bool,
}

pub fn variable(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').filter(|(name, _)| !name.is_empty()).context("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn seconds(text: &str) -> Result<Duration> {
    let duration = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    duration.context("expected a number of seconds, 0 or more")
}

#[derive(Debug)]
pub struct Ran {
    pub finished: Finished,
    pub record: Record,
    timeout: Option<Duration>,
}

/// What kind of command is run.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Subject {
    /// One that we built. It gets no input, and its output is captured.
    Program,
    /// One that starts such a program, and is run as that would be.
    Script,
    /// The only one of this driver, with our own input and output.
    Command,
}

impl LaunchArgs {
    pub(crate) fn launch(&self, program: &Path, shown: &Shown) -> Result<Ran> {
        self.observe(Command::new(std::path::absolute(program)?), Subject::Program, shown)
    }

    pub(crate) fn observe(&self, mut command: Command, subject: Subject, shown: &Shown) -> Result<Ran> {
        if let Some(cwd) = &self.cwd {
            ensure!(cwd.is_dir(), "the working directory {} does not exist", cwd.display());
            command.current_dir(cwd);
        }
        let channel = Channel::open().context("cannot create a folder for the runtime's events")?;
        command.args(&self.run_arg).envs(self.env.iter().map(|(name, value)| (name, value)));
        channel.offer_to(&mut command);
        let timeout = self.timeout.or((subject != Subject::Command).then_some(DEFAULT_TIMEOUT));
        let timeout = timeout.filter(|timeout| !timeout.is_zero());
        let finished = if subject == Subject::Command {
            channel.offer_to_all();
            process::relay(&mut command, timeout)?
        } else {
            process::capture(&mut command, timeout)?
        };

        let mut record = Record::read(&channel.events, shown.show_events)?;
        if channel.missed_any() {
            let why = "a process that changed both its user and its environment could not say what it found; pass \
                       CT_EVENTS_DIR on to it";
            record.problems.insert(why.to_owned());
        }
        if let Some(signal) = finished.status.signal().filter(|_| subject == Subject::Program && !finished.timed_out) {
            record.add_death(Path::new(command.get_program()), signal);
        }
        Ok(Ran { finished, record, timeout })
    }
}

impl Ran {
    /// Why this run gives no verdict. One that made a finding has run, however it ended.
    pub fn failure(&self) -> Option<String> {
        if !self.record.problems.is_empty() {
            return Some(Vec::from_iter(self.record.problems.iter().cloned()).join("\n"));
        }
        if self.record.programs.is_empty() {
            let said = self.finished.stderr_text();
            let last_lines = said.lines().skip(said.lines().count().saturating_sub(5)).collect::<Vec<_>>().join("\n");
            let code = self.finished.exit_code();
            return Some(format!("no instrumented program started (exit code {code})\n{last_lines}").trim_end().into());
        }
        self.remark().filter(|_| self.finished.timed_out && self.record.findings.is_empty())
    }

    /// How it ended, where no finding explains that.
    pub fn remark(&self) -> Option<String> {
        match self.timeout {
            Some(timeout) if self.finished.timed_out => {
                Some(format!("program timed out after {} s", timeout.as_secs_f64()))
            }
            _ if self.finished.success() || !self.record.findings.is_empty() => None,
            _ => Some(format!("it ended with exit code {}, and no finding", self.finished.exit_code())),
        }
    }

    /// The lines that scripts read.
    pub fn facts(&self) -> [String; 3] {
        [
            format!("exit_code={}", self.finished.exit_code()),
            format!("timed_out={}", u8::from(self.finished.timed_out)),
            format!("findings={}", self.record.findings.len()),
        ]
    }

    fn sections(&self, shown: &Shown) -> Vec<(&'static str, String)> {
        let mut sections = Vec::new();
        if shown.show_events {
            sections.push(("events", self.record.events.join("\n")));
        }
        if shown.show_output {
            sections.push(("stdout", String::from_utf8_lossy(&self.finished.stdout).into_owned()));
            sections.push(("stderr", self.finished.stderr_text()));
        }
        sections
    }

    /// What --show-events and --show-output ask for, as text.
    pub fn show(&self, shown: &Shown) -> String {
        let section = |(title, text): (_, String)| format!("--- {title} ---\n{}\n", text.trim_end_matches('\n'));
        self.sections(shown).into_iter().filter(|(_, text)| !text.is_empty()).map(section).collect()
    }

    pub(crate) fn describe(&self, shown: &Shown) -> Value {
        let mut description = json!({
            "exitCode": self.finished.exit_code(),
            "timedOut": self.finished.timed_out,
            "findings": self.record.findings.len(),
        });
        self.sections(shown).into_iter().for_each(|(title, text)| description[title] = text.into());
        description
    }
}
