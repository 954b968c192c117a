//! `__has_attribute`, `__has_builtin` and their kin in a GCC build.
//!
//! The plugin lists what the user's code asks. Both compilers are asked the same, and where they disagree the file is
//! compiled again with GCC's answer.

use super::{Scanner, arguments};
use anyhow::{Result, ensure};
use coretrace_cache::{Stamp, digest};
use coretrace_compdb::{Compiler, Unit};
use coretrace_toolchain::process;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

/// Starts the plugin's line for a question, such as `__has_builtin(__builtin_assume)`.
const ASKS: &str = "coretrace asks: ";

/// The analysis reads these attributes, and the runtime stands in for the sanitizers. They keep clang's answer.
const OURS: [&str; 8] = [
    "analyzer_noreturn",
    "counted_by",
    "sized_by",
    "lifetimebound",
    "noescape",
    "nullability",
    "ownership_",
    "sanitize",
];

/// These answer with the date of a standard's attribute.
const DATED: [&str; 2] = ["__has_cpp_attribute", "__has_c_attribute"];

/// GCC's answer to each question, if it is not clang's.
pub type Answers = BTreeMap<String, Option<u32>>;

/// Parts clang's messages from the plugin's questions.
pub fn split(stderr: &str) -> (String, BTreeSet<&str>) {
    let questions = stderr.lines().filter_map(|line| line.strip_prefix(ASKS));
    let messages = stderr.split_inclusive('\n').filter(|line| !line.starts_with(ASKS));
    (messages.collect(), questions.filter(|question| !OURS.iter().any(|name| question.contains(name))).collect())
}

impl Scanner<'_> {
    /// The disagreements that units like this one have met.
    pub(super) fn known_answers(&self, unit: &Unit) -> BTreeMap<String, u32> {
        let all = self.answers.lock().unwrap();
        let known = all.get(&arguments::dialect(unit)).into_iter().flatten();
        known.filter_map(|(question, answer)| Some((question.clone(), (*answer)?))).collect()
    }

    /// GCC's answers to those of the questions that clang answers otherwise. Clang has `refused` some options.
    pub(super) fn disagreements(
        &self,
        unit: &Unit,
        refused: &[String],
        questions: &BTreeSet<&str>,
    ) -> Result<BTreeMap<String, u32>> {
        let Compiler::Gcc(gcc) = &unit.native.compiler else { return Ok(BTreeMap::new()) };
        let mut all = self.answers.lock().unwrap();
        let known = all.entry(arguments::dialect(unit)).or_default();
        let new: Vec<_> = questions.iter().copied().filter(|&question| !known.contains_key(question)).collect();
        if !new.is_empty() {
            let targets = unit.fixed.iter().filter(|flag| flag.starts_with("--target="));
            let options = unit.options.iter().filter(|option| !refused.contains(option));
            let ours = self.ask(&self.toolchain.clang, unit, options.chain(targets).cloned().collect(), &new)?;
            let mut flags = unit.native_flags();
            flags.retain(|flag| unit.options.contains(flag));
            let theirs = self.ask(gcc, unit, flags, &new)?;
            for (index, question) in new.into_iter().enumerate() {
                known.insert(question.to_owned(), Some(theirs[index]).filter(|&answer| answer != ours[index]));
            }
        }
        Ok(questions.iter().filter_map(|&question| Some((question.to_owned(), known[question]?))).collect())
    }

    fn ask(&self, compiler: &Path, unit: &Unit, flags: Vec<String>, questions: &[&str]) -> Result<Vec<u32>> {
        let test = |question: &&str| {
            let operator = question.split('(').next().unwrap_or_default();
            let granted = if DATED.contains(&operator) { question } else { "1" };
            format!("#ifndef {operator}\n0\n#elif {question}\n{granted}\n#else\n0\n#endif\n")
        };
        let (text, language) = (questions.iter().map(test).collect::<String>(), arguments::language(unit));
        let key = digest(&("answers", compiler.as_os_str(), Stamp::of(compiler), language, &flags, &text));
        if let Some(answers) = self.store.get(&key) {
            return Ok(answers);
        }
        let file = self.scratch.path().join("questions");
        std::fs::write(&file, text)?;
        let mut command = Command::new(compiler);
        command.args(flags).args(["-w", "-E", "-P", "-x", language]).arg(file).current_dir(self.scratch.path());
        let said = process::capture(&mut command, Some(Duration::from_secs(60)))?;
        let words = String::from_utf8_lossy(&said.stdout);
        let answers: Vec<_> =
            words.split_whitespace().filter_map(|word| word.trim_end_matches('L').parse().ok()).collect();
        ensure!(
            answers.len() == questions.len(),
            "{} does not answer `{}`\n{}",
            compiler.display(),
            questions[0],
            said.stderr_text().trim_end()
        );
        self.store.put(&key, &answers);
        Ok(answers)
    }
}
