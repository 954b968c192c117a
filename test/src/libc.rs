//! The functions that the C library's headers declare.

use crate::checkout;
use crate::scan::{clang_path, clangs};
use anyhow::{Result, ensure};
use regex::Regex;
use std::collections::BTreeSet;
use std::process::Command;

/// With glibc's extensions, and the forms that `_FORTIFY_SOURCE` calls.
pub fn declared() -> Result<BTreeSet<String>> {
    let mut clang = Command::new(clang_path(clangs()[0]));
    clang.args(["-D_GNU_SOURCE", "-D_FORTIFY_SOURCE=2", "-O2", "-w", "-fsyntax-only", "-Xclang", "-ast-dump"]);
    let dump = clang.arg(checkout().join("test/fixtures/libc/headers.c")).output()?;
    ensure!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
    let function = Regex::new(r"(?m)^[|`]-FunctionDecl .*:\d+ (?:used |referenced )?(\w+) '.*' extern$")?;
    Ok(function.captures_iter(&String::from_utf8_lossy(&dump.stdout)).map(|found| found[1].to_owned()).collect())
}
