//! Runs clang on a unit, again and again until it takes a command that was written for another compiler.

use super::{Scanner, arguments, depfile, questions};
use anyhow::{Result, bail, ensure};
use coretrace_compdb::{Unit, refused_flags};
use coretrace_toolchain::process;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

const COMPILE_LIMIT: Duration = Duration::from_secs(30 * 60);

/// How many lines of a failed compile's messages are passed on.
const MESSAGE_LINES: usize = 24;

/// What it took to make a unit compile.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Remedies {
    /// The unit's options that clang does not take.
    pub refused: Vec<String>,
    pub added: Vec<String>,
    /// GCC builds it, but clang cannot compile the branches that GCC takes.
    pub as_clang: bool,
    /// GCC's answers to the [`questions`] that clang answers otherwise.
    pub answers: BTreeMap<String, u32>,
}

impl Scanner<'_> {
    /// All the options that clang has refused for units like this one.
    pub(super) fn learn(&self, unit: &Unit, refused: &[String]) -> Vec<String> {
        let mut known = self.refused.lock().unwrap();
        let known = known.entry(arguments::dialect(unit)).or_default();
        known.extend(refused.iter().filter(|flag| !known.contains(flag)).cloned().collect::<Vec<_>>());
        known.clone()
    }

    /// Compiles `unit` to `output`, with `more` arguments. Returns what clang said.
    pub(super) fn front_end(
        &self,
        unit: &Unit,
        launcher: &[String],
        more: &[OsString],
        output: &Path,
    ) -> Result<(String, Remedies)> {
        let mut remedies =
            Remedies { refused: self.learn(unit, &[]), answers: self.known_answers(unit), ..Remedies::default() };
        loop {
            let mut command = self.command(unit, launcher, &remedies, more);
            let finished = process::capture(command.arg("-o").arg(output), Some(COMPILE_LIMIT))?;
            let stderr = finished.stderr_text();
            let (messages, asked) = questions::split(&stderr);
            let answers = self.disagreements(unit, &remedies.refused, &asked)?;
            if answers.keys().any(|question| !remedies.answers.contains_key(question)) {
                remedies.answers.extend(answers);
                continue;
            }
            if finished.success() {
                self.learn(unit, &remedies.refused);
                return Ok((messages, Remedies { answers, ..remedies }));
            }
            ensure!(!finished.timed_out, "clang did not finish in {} minutes", COMPILE_LIMIT.as_secs() / 60);
            ensure!(!messages.trim().is_empty(), "clang ended with status {} and no message", finished.exit_code());
            if !remedies.extend(unit, &messages) {
                bail!("it does not compile\n{}", first_errors(&messages));
            }
        }
    }

    fn command(&self, unit: &Unit, launcher: &[String], remedies: &Remedies, more: &[OsString]) -> Command {
        let mut words = launcher.iter().map(OsStr::new).chain([self.toolchain.clang.as_os_str()]);
        let mut command = Command::new(words.next().unwrap_or_default());
        let mut flags = arguments::for_scan(unit, remedies, &self.extra);
        self.modules.redirect(unit, &mut flags);
        command.args(words).args(if launcher.is_empty() { flags } else { arguments::for_launcher(flags) });
        let macros = arguments::gcc_macros(unit, remedies, self.args);
        if launcher.is_empty() && !macros.is_empty() {
            command.arg(format!("-fplugin={}", self.toolchain.plugin().display())).args(macros);
            command.arg(format!("{}list-questions", arguments::GCC_MACROS));
        }
        if let Some(overlay) = self.moves.as_ref().filter(|_| launcher.is_empty()) {
            command.arg("-ivfsoverlay").arg(overlay);
        }
        // The command's paths are absolute, so a build folder that has been deleted is no obstacle.
        let directory = unit.directory.ancestors().find(|folder| folder.is_dir()).unwrap_or(&unit.directory);
        command.args(more).arg("-c");
        // Clang's driver looks for its input on disk, and not in an overlay.
        match unit.source.exists() {
            true => command.arg(&unit.source),
            false => command.arg("-include").arg(&unit.source).arg(depfile::NO_INPUT),
        };
        command.current_dir(directory).env("PWD", directory);
        command.env_remove("CCC_OVERRIDE_OPTIONS");
        command
    }
}

impl Remedies {
    /// Whether clang's `messages` suggest something that has not been tried.
    fn extend(&mut self, unit: &Unit, messages: &str) -> bool {
        let mut untried = unit.options.clone();
        untried.retain(|option| !self.refused.contains(option));
        let refused = refused_flags(messages, &untried);
        if !refused.is_empty() {
            self.refused.extend(refused);
            return true;
        }
        let says = |text| messages.lines().any(|line| line.contains(" error: ") && line.contains(text));
        let is_spare = |name: &str| {
            unit.spare
                .iter()
                .filter_map(|flag| flag.strip_prefix("-idirafter"))
                .any(|folder| Path::new(folder).join(name).is_file())
        };
        let missing = messages.split_once("' file not found").and_then(|(before, _)| before.rsplit('\'').next());
        let flags = match missing {
            Some(name) if is_spare(name) => &unit.spare[..],
            None if messages.contains("__GNUC") || messages.lines().any(is_error_directive) => &unit.as_gcc[..],
            // GCC allows it, and the facts are the same without the attribute.
            None if says("non-ASM statement in naked function") => {
                &["-Dnaked=__noinline__".to_owned(), "-D__naked__=__noinline__".to_owned()]
            }
            // A pragma can make an error of a warning that the project's own compiler does not give.
            None if says("[-W") => &["-w".to_owned()],
            _ => &[],
        };
        if flags.iter().any(|flag| !self.added.contains(flag)) {
            self.added.extend_from_slice(flags);
        } else if unit.gcc_version().is_some() && !self.as_clang {
            (self.as_clang, self.added) = (true, Vec::new());
        } else {
            return false;
        }
        true
    }
}

/// Whether clang quotes a line that is `#error`.
fn is_error_directive(line: &str) -> bool {
    let directive = line.split_once(" | ").and_then(|(_, source)| source.trim_start().strip_prefix('#'));
    directive.is_some_and(|directive| directive.trim_start().starts_with("error"))
}

/// The beginning of clang's messages, from the first error on.
pub fn first_errors(messages: &str) -> String {
    let mut lines: Vec<_> = messages.lines().filter(|line| !line.starts_with("fix-it:")).collect();
    // Those describe frames, and are for the driver to read.
    while let Some(start) = lines.iter().position(|line| line.contains(": remark: ")) {
        let last = lines[start..].iter().position(|line| line.contains(" [-Rpass")).unwrap_or(0);
        lines.drain(start..=start + last);
    }
    let first = lines.iter().position(|line| line.contains("error: ")).unwrap_or(0);
    let context = lines[..first].iter().rev().take_while(|line| line.starts_with("In file included from")).count();
    let mut shown = lines[first - context..].to_vec();
    if shown.len() > MESSAGE_LINES {
        shown.drain(MESSAGE_LINES - 1..shown.len() - 1);
    }
    shown.join("\n")
}
