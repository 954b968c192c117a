//! A temporary folder in which a test builds and runs programs, as a user would.

use crate::machine::Machine;
use crate::{checkout, driver};
use serde_json::Value;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub struct Workbench {
    folder: tempfile::TempDir,
    /// Where [`Self::exec`] runs.
    pub machine: Machine,
}

impl Default for Workbench {
    /// Its path has a space and an accent, as users' paths do.
    fn default() -> Self {
        Self {
            folder: tempfile::TempDir::with_prefix("atelier é ").expect("a temporary folder"),
            machine: Machine::Here,
        }
    }
}

impl Workbench {
    /// One that holds a copy of a folder of `test/fixtures`.
    pub fn with(fixtures: &str) -> Self {
        let bench = Self::default();
        bench
            .run(
                "cp",
                [OsStr::new("-R"), checkout().join("test/fixtures").join(fixtures).join(".").as_ref(), ".".as_ref()],
            )
            .expect(0);
        bench
    }

    pub fn on(self, machine: Machine) -> Self {
        Self { machine, ..self }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a folder")).and_then(|()| fs::write(path, text)).expect(name);
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).expect(name)
    }

    /// The number of the first line of a file that holds `text`.
    pub fn line_of(&self, name: &str, text: &str) -> u64 {
        self.read(name).lines().position(|line| line.contains(text)).expect(text) as u64 + 1
    }

    /// A command that runs in the folder, with our programs first on its `PATH`.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let path = std::env::var_os("PATH").unwrap_or_default();
        let ours = driver().parent().map(Path::to_owned);
        let mut command = Command::new(program);
        command
            .current_dir(self.folder.path())
            .stdin(Stdio::null())
            .env("CT_CACHE_DIR", checkout().join("target/test-cache"));
        command.env("PATH", std::env::join_paths(ours.into_iter().chain(std::env::split_paths(&path))).expect("PATH"));
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Outcome {
        let mut command = self.command(program);
        let output = command.args(args).output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Outcome {
            command: format!("{:?}", command.get_args().collect::<Vec<_>>()),
            code: output.status.code().unwrap_or_else(|| 128 + output.status.signal().unwrap_or(0)),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }

    /// Runs a line of shell.
    pub fn sh(&self, script: &str) -> Outcome {
        self.run("sh", ["-ec", script])
    }

    /// Runs one under the driver's `exec`, for a report in JSON.
    pub fn exec(&self, script: &str) -> Outcome {
        // An emulated machine is slow, and may be busy with another test.
        let timeout = if self.machine == Machine::Here { "--timeout=60" } else { "--timeout=1800" };
        let options = ["exec", "--format=json", timeout, "--"].map(String::from);
        self.run("coretrace-driver", options.into_iter().chain(self.machine.shell(script)))
    }
}

pub struct Outcome {
    command: String,
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{} ended with {}\n--- stdout\n{}--- stderr\n{}", self.command, self.code, self.stdout, self.stderr)
    }
}

impl Outcome {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert!(self.code == code, "expected exit code {code}, but {self}");
        self
    }

    /// Asserts that either stream holds `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(self.stdout.contains(text) || self.stderr.contains(text), "expected `{text}`, but {self}");
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self}"))
    }

    /// The rule, file name and line of each finding of a JSON report, sorted.
    #[track_caller]
    pub fn findings(&self) -> Vec<(String, String, u64)> {
        let finding = |found: &Value| {
            let file = found["location"]["file"].as_str()?.rsplit('/').next()?;
            Some((found["ruleId"].as_str()?.to_owned(), file.to_owned(), found["location"]["startLine"].as_u64()?))
        };
        let listed = self.json()["diagnostics"].as_array().and_then(|all| all.iter().map(finding).collect());
        let mut findings: Vec<_> = listed.unwrap_or_else(|| panic!("malformed diagnostics: {self}"));
        findings.sort();
        findings
    }
}
