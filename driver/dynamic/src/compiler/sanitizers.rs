//! What becomes of a command's own `-fsanitize=` flags.

use super::line::Line;
use anyhow::{Context, Result, bail};
use coretrace_toolchain::{Language, Toolchain, process};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

/// Each needs a runtime of its own, and finds what ours does not.
const REFUSED: [(&str, &str); 6] = [
    ("thread", "data races"),
    ("memory", "all reads of uninitialised memory"),
    ("type", "breaches of strict aliasing"),
    ("numerical", "losses of precision"),
    ("realtime", "blocking calls"),
    ("dataflow", "flows of data"),
];

/// Our checks take the place of these.
const REPLACED: &str = "-fno-sanitize=address,hwaddress,leak,safe-stack,scudo";

/// Of the flags that a scan drops, those that choose checks for a program that is run. They may be GCC's.
pub fn sanitizer_flags(dropped: &[String]) -> impl Iterator<Item = String> {
    const CHOOSING: [&str; 4] = ["-fsanitize=", "-fno-sanitize=", "-fsanitize-ignorelist=", "-fsanitize-blacklist="];
    let chosen = dropped.iter().filter(|flag| CHOOSING.iter().any(|start| flag.starts_with(start)));
    chosen.map(|flag| flag.replace("bounds-strict", "bounds"))
}

/// The sanitizers that a line turns on, as it names them.
pub struct Sanitizers<'a>(BTreeSet<&'a str>);

impl<'a> Sanitizers<'a> {
    pub fn of(line: &Line<'a>) -> Result<Self> {
        let mut named = BTreeSet::new();
        for option in line.options() {
            named.extend(option.strip_prefix("-fsanitize=").into_iter().flat_map(|list| list.split(',')));
            for off in option.strip_prefix("-fno-sanitize=").into_iter().flat_map(|list| list.split(',')) {
                named.retain(|&name| name != off && off != "all");
            }
        }
        if let Some((name, faults)) = REFUSED.iter().find(|(name, _)| named.contains(name)) {
            bail!(
                "-fsanitize={name} cannot run beside CoreTrace's checks, which do not find {faults} as the program \
                 runs; build that job with plain clang, or leave the flag out"
            );
        }
        Ok(Self(named))
    }

    /// The flags that come after the user's. No library of clang's is linked: the runtime answers for them.
    pub fn flags(&self) -> Vec<OsString> {
        let flags = [REPLACED, "-fno-sanitize-minimal-runtime", "-fno-sanitize-link-runtime"];
        flags.map(OsString::from).into()
    }

    /// libFuzzer, for a program that asks for it. clang would link it only together with its own sanitizer runtime.
    pub fn fuzzer(&self, toolchain: &Toolchain, line: &Line) -> Result<Option<PathBuf>> {
        if !self.0.contains("fuzzer") || line.has(&["-fno-sanitize-link-runtime"]) {
            return Ok(None);
        }
        let mut clang = toolchain.command(Language::C);
        let answer = process::capture(clang.args(["-rtlib=compiler-rt", "-print-libgcc-file-name"]), None)?;
        let builtins = String::from_utf8_lossy(&answer.stdout);
        let (folder, suffix) = builtins.trim_end().rsplit_once("builtins").context("clang names no compiler-rt")?;
        Ok(Some(format!("{folder}fuzzer{suffix}").into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(line: &str) -> Option<String> {
        let args: Vec<_> = line.split(' ').map(OsString::from).collect();
        Sanitizers::of(&Line::new(&args)).err().map(|error| error.to_string())
    }

    #[test]
    fn only_a_sanitizer_that_is_still_on_is_refused() {
        assert!(refusal("-fsanitize=undefined,thread").unwrap().contains("data races"));
        assert!(refusal("-fno-sanitize=all -fsanitize=memory").is_some());
        for line in ["-fsanitize=thread -fno-sanitize=thread", "-fsanitize=memory -fno-sanitize=all", "-fsanitize=leak"]
        {
            assert_eq!(refusal(line), None, "{line}");
        }
    }
}
