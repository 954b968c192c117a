//! The other analyzers, with their default checks. They are slow, so what they say is kept in `target/peers`.

use anyhow::{Context, Result, ensure};
use coretrace_test::checkout;
use coretrace_test::scan::{self, Warning};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs;
use std::path::Path;
use std::process::Command;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Peer {
    Clang,
    Gcc,
    Cppcheck,
}

/// The newest clang that has a plugin, whose analyzer is the one to beat.
pub fn newest_clang() -> u32 {
    *scan::clangs().last().expect("there is one")
}

impl Peer {
    pub fn name(self) -> String {
        match self {
            Peer::Clang => format!("clang {} --analyze", newest_clang()),
            Peer::Gcc => "gcc -fanalyzer".into(),
            Peer::Cppcheck => "cppcheck".into(),
        }
    }

    /// Whether it looks across the files that it is given. The others take one at a time.
    pub fn reads_programs(self) -> bool {
        self == Peer::Cppcheck
    }

    /// Add the flags and the files.
    pub fn command(self) -> Command {
        let (program, arguments): (_, &[&str]) = match self {
            Peer::Clang => (scan::clang_path(newest_clang()), &["--analyze", "-o", "/dev/null"]),
            Peer::Gcc => ("gcc".into(), &["-fanalyzer", "-fdiagnostics-plain-output", "-S", "-o", "/dev/null"]),
            Peer::Cppcheck => (
                "cppcheck".into(),
                &[
                    "-q",
                    "--enable=warning",
                    "--library=posix",
                    "--template={file}:{line}:{column}: warning: {message} [{id}]",
                ],
            ),
        };
        let mut command = Command::new(program);
        command.args(arguments).env("LC_ALL", "C");
        command
    }
}

/// What a peer's command says. `inputs` is the text that it will read.
pub fn warnings(command: &mut Command, inputs: &str) -> Result<Vec<Warning>> {
    kept(&format!("{command:?}{inputs}"), || run(command))
}

pub fn run(command: &mut Command) -> Result<Vec<Warning>> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed:\n{said}");
    Ok(scan::warnings(&said))
}

/// The result of `work`, which runs only if none is kept for `key`.
pub fn kept<T: Serialize + DeserializeOwned>(key: &str, work: impl FnOnce() -> Result<T>) -> Result<T> {
    kept_in(&checkout().join("target/peers"), key, work)
}

pub fn kept_in<T: Serialize + DeserializeOwned>(
    folder: &Path,
    key: &str,
    work: impl FnOnce() -> Result<T>,
) -> Result<T> {
    let file = folder.join(blake3::hash(key.as_bytes()).to_hex().as_str());
    if let Some(result) = fs::read(&file).ok().and_then(|text| serde_json::from_slice(&text).ok()) {
        return Ok(result);
    }
    let result = work()?;
    fs::create_dir_all(folder)?;
    fs::write(file, serde_json::to_vec(&result)?)?;
    Ok(result)
}
