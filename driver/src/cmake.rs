//! What the CMake files have the driver do during a build.

use crate::scan::StandIn;
use anyhow::{Context, Result};
use coretrace_compdb::{Modules, for_clang};
use coretrace_report::output;
use coretrace_toolchain::process;
use serde_json::json;
use std::ffi::OsString;
use std::path::Path;
use std::process::{Command, ExitCode};

/// As a launcher with no clang of the project's to use, the driver is handed a command that was written for GCC.
pub(crate) fn translated(mut words: Vec<OsString>) -> Vec<OsString> {
    let Some(at) = words.iter().position(|word| word == "--ct-in-place-of").filter(|at| at + 2 < words.len()) else {
        return words;
    };
    if !words[..at].iter().any(|word| word.as_encoded_bytes().starts_with(b"--ct-clang=")) {
        let mut flags = for_clang(words[at + 2..].iter().cloned());
        match StandIn::for_command(&words[at + 1..]) {
            Ok(Some(StandIn { before, refused, after })) => {
                flags.retain(|flag| !refused.iter().any(|it| flag == it.as_str()));
                flags.splice(..0, before.into_iter().map(OsString::from));
                flags.extend(after.into_iter().map(OsString::from));
            }
            Ok(None) => {}
            // The first line is enough. If the file does not compile, clang itself is about to say why.
            Err(error) => output::status(&format!(
                "coretrace: note: clang's own defaults and `#if` branches are built: {}\n",
                format!("{error:#}").lines().next().unwrap_or_default()
            )),
        }
        words.splice(at + 2.., flags);
    }
    words
}

/// `coretrace-scan-deps -format=p1689 -- COMPILE` stands in for `clang-scan-deps`, which cannot read our compilers'
/// commands, and which a clang need not come with. `None` under any other name.
pub(crate) fn scan_deps(words: &[OsString]) -> Option<Result<ExitCode>> {
    Path::new(words.first()?).ends_with("coretrace-scan-deps").then(|| {
        let mut compile = words.iter().skip_while(|word| *word != "--").skip(1);
        let mut command = Command::new(compile.next().context("expected `-format=p1689 -- COMPILER ARGS`")?);
        let mut object = None;
        while let Some(word) = compile.next() {
            match word.to_str() {
                Some("-o") => object = compile.next(),
                Some("-c") => {}
                _ => _ = command.arg(word),
            }
        }
        let preprocessed = process::capture(command.args(["-E", "-w"]), None)?;
        output::status(&preprocessed.stderr_text());
        if !preprocessed.success() {
            return Ok(ExitCode::FAILURE);
        }
        let modules = Modules::of(&String::from_utf8_lossy(&preprocessed.stdout));
        let provides =
            modules.provides.map(|name| json!({ "logical-name": name, "is-interface": modules.is_interface }));
        let rule = json!({
            "primary-output": object.context("the command has no -o")?.to_string_lossy(),
            "provides": Vec::from_iter(provides),
            "requires": modules.requires.iter().map(|name| json!({ "logical-name": name })).collect::<Vec<_>>(),
        });
        output::print(&json!({ "version": 1, "revision": 0, "rules": [rule] }).to_string())?;
        Ok(ExitCode::SUCCESS)
    })
}
