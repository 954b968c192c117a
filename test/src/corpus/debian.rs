//! Debian's source packages. Apt works from lists of its own here, so this needs no root and changes no setting.

use super::run;
use crate::checkout;
use crate::timing::cost;
use anyhow::{Context, Result};
use std::fs;
use std::path::PathBuf;
use std::process::Command;

/// The release that has the pinned versions.
const RELEASE: &str = "bookworm";

/// The package's tree, with its patches applied.
pub fn unpack(package: &str, version: &str) -> Result<PathBuf> {
    let folder = checkout().join("target/corpus/apt");
    let _lock = super::lock(&folder)?;
    let download = folder.join(package);
    [&download, &folder.join("lists/partial")].into_iter().try_for_each(fs::create_dir_all)?;
    super::empty(&download)?;

    let mut ask = Command::new("apt-get");
    let mirrors = cost(ask.args(["indextargets", "--format", "$(REPO_URI)", "Label: Debian", "Identifier: Packages"]))?;
    let mirrors = String::from_utf8(mirrors.stdout)?;
    let mirror = mirrors.lines().next().context("apt knows no mirror of Debian: run `apt-get update`")?;
    fs::write(folder.join("sources.list"), format!("deb-src {mirror} {RELEASE} main\n"))?;
    let apt = || {
        let mut apt = Command::new("apt-get");
        apt.current_dir(&download).arg("-oDir::Etc::SourceParts=-");
        for (setting, path) in [("State::Lists", "lists"), ("Etc::SourceList", "sources.list"), ("Cache", "")] {
            apt.arg(format!("-oDir::{setting}={}", folder.join(path).display()));
        }
        apt
    };
    run(apt().arg("update"))?;
    run(apt().arg("source").arg(format!("{package}={version}")))?;
    let tree = fs::read_dir(&download)?.flatten().map(|entry| entry.path()).find(|path| path.is_dir());
    tree.with_context(|| format!("apt did not unpack {package}"))
}
