//! Asks git.

use anyhow::{Result, ensure};
use coretrace_toolchain::process;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

/// What the command prints.
pub(crate) fn ask(folder: &Path, args: &[&str]) -> Result<Vec<u8>> {
    let mut git = Command::new("git");
    git.args(["-c", "core.fsmonitor=false", "--no-optional-locks", "-C"]).arg(folder).args(args);
    let answer = process::capture(&mut git, None)?;
    ensure!(answer.success(), "{}", answer.stderr_text().trim_end());
    Ok(answer.stdout)
}

pub(crate) fn path(folder: &Path, name: &[u8]) -> PathBuf {
    folder.join(OsStr::from_bytes(name))
}

/// What `git ls-files` lists under `folder` with these options.
pub(crate) fn files(folder: &Path, options: &[&str]) -> Result<Vec<PathBuf>> {
    let listed = ask(folder, &[&["ls-files", "-z"], options].concat())?;
    Ok(listed.split(|&byte| byte == 0).filter(|name| !name.is_empty()).map(|name| path(folder, name)).collect())
}
