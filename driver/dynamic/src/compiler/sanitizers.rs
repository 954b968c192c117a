//! What becomes of a command's own `-fsanitize=` flags.

use super::line::Line;
use super::target::Target;
use anyhow::{Context, Result, bail};
use coretrace_toolchain::{Language, Toolchain, process};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;

/// Each needs a runtime of its own, and finds what ours does not.
const REFUSED: [(&str, &str); 6] = [
    ("thread", "data races"),
    ("memory", "every uninitialised value (--ct-unset finds many)"),
    ("type", "breaches of strict aliasing"),
    ("numerical", "losses of precision"),
    ("realtime", "blocking calls"),
    ("dataflow", "flows of data"),
];

/// Our checks take the place of these.
const REPLACED: &str =
    "-fno-sanitize=address,kernel-address,hwaddress,leak,safe-stack,scudo,pointer-compare,pointer-subtract";

/// Makes the front end act as for AddressSanitizer, so that the program does too, and leaves its pass nothing to do.
const AS_ASAN: &str = "-fsanitize=address -Xclang -mllvm -Xclang -asan-globals=0 -Xclang -mllvm -Xclang \
    -asan-constructor-kind=none -D__SANITIZE_ADDRESS__ -Wno-macro-redefined";

/// Of the flags that a scan drops, those that choose checks for a program that is run. They may be GCC's.
pub fn sanitizer_flags(dropped: &[String]) -> impl Iterator<Item = String> {
    const CHOOSING: [&str; 4] = ["-fsanitize=", "-fno-sanitize=", "-fsanitize-ignorelist=", "-fsanitize-blacklist="];
    let chosen = dropped.iter().filter(|flag| CHOOSING.iter().any(|start| flag.starts_with(start)));
    chosen.map(|flag| flag.replace("bounds-strict", "bounds"))
}

/// Builds for GCC often name these beside `-fsanitize=`. They cannot share a process with the runtime, or with clang's.
pub fn is_gccs_library(word: &OsString) -> bool {
    ["-lasan", "-llsan", "-lubsan"].iter().any(|library| word == library)
}

fn listed<'a>(option: &'a str, name: &str) -> impl Iterator<Item = &'a str> {
    option.strip_prefix(name).into_iter().flat_map(|list| list.split(','))
}

pub struct Sanitizers<'a> {
    /// Those that a line turns on, as it names them.
    named: BTreeSet<&'a str>,
    /// The line turns AddressSanitizer on and then off again, as a build does for a file that cannot bear it.
    opts_out: bool,
}

impl<'a> Sanitizers<'a> {
    pub fn of(line: &Line<'a>) -> Result<Self> {
        let (mut named, mut had_address) = (BTreeSet::new(), false);
        for option in line.options() {
            named.extend(listed(option, "-fsanitize="));
            had_address |= named.contains("address");
            for off in listed(option, "-fno-sanitize=") {
                named.retain(|&name| name != off && off != "all");
            }
        }
        if let Some((name, faults)) = REFUSED.iter().find(|(name, _)| named.contains(name)) {
            bail!(
                "-fsanitize={name} cannot run beside CoreTrace's checks, which do not find {faults} as the program \
                 runs; build that job with plain clang, or leave the flag out"
            );
        }
        Ok(Self { opts_out: had_address && !named.contains("address"), named })
    }

    /// The flags that come after the user's. No library of clang's is linked: the runtime answers for them.
    pub fn flags(&self, line: &Line, checks_bounds: bool) -> Vec<OsString> {
        let mut flags = vec![REPLACED, "-fno-sanitize-minimal-runtime", "-fno-sanitize-link-runtime"];
        if checks_bounds && !self.opts_out {
            flags.extend(AS_ASAN.split_whitespace());
        }
        // It was part of `undefined` until clang 21, and is for GCC.
        let has_rtti = line.options().filter(|it| ["-frtti", "-fno-rtti"].contains(it)).last() != Some("-fno-rtti");
        let is_against = |option: &str| {
            option.starts_with("-fsanitize-trap")
                || ["-fsanitize-undefined-trap-on-error", "-fsanitize-minimal-runtime"].contains(&option)
                || listed(option, "-fno-sanitize=").any(|name| name == "vptr")
        };
        if self.named.contains("undefined") && has_rtti && !line.options().any(is_against) {
            flags.push("-fsanitize=vptr");
        }
        flags.into_iter().map(OsString::from).collect()
    }

    pub fn plugin_flags(&self) -> impl Iterator<Item = String> {
        let leaks_fail = ["address", "leak"].iter().any(|name| self.named.contains(name));
        ["-coretrace-as-asan"].into_iter().chain(leaks_fail.then_some("-coretrace-leaks-fail")).map(String::from)
    }

    /// libFuzzer, for a program that asks for it. clang would link it only together with its own sanitizer runtime.
    pub fn fuzzer(&self, toolchain: &Toolchain, line: &Line) -> Result<Option<PathBuf>> {
        if !self.named.contains("fuzzer") || line.has(&["-fno-sanitize-link-runtime"]) {
            return Ok(None);
        }
        let mut clang = toolchain.command(Language::C);
        if let Target::Cross(machine) = Target::of(line) {
            clang.arg(format!("--target={}-linux-gnu", machine.name()));
        }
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
