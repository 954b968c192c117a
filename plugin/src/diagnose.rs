//! Prints findings as the compiler prints its own warnings.

use coretrace_finding::{Finding, Place, Severity, words};
use coretrace_llvm::inkwell::module::Module;
use coretrace_llvm::output;
use std::collections::HashMap;
use std::io::{self, Write};
use std::path::Path;
use std::{env, fs};

/// A longer path keeps its first and last steps. The driver shows all of it.
const MOST_STEPS: usize = 12;

pub struct Printer<'a, 'c> {
    module: &'a Module<'c>,
    lowered: &'a coretrace_ir::Module,
    /// The lines of each file that has been quoted.
    sources: HashMap<String, Vec<String>>,
}

/// Writes to stderr, and carries on if that is closed.
pub fn say(text: &str) {
    _ = io::stderr().write_all(text.as_bytes());
}

impl<'a, 'c> Printer<'a, 'c> {
    pub fn new(module: &'a Module<'c>, lowered: &'a coretrace_ir::Module) -> Self {
        Self { module, lowered, sources: HashMap::new() }
    }

    /// With `werror` the warning is clang's own, which `-w` silences and `-Werror` makes fatal. Clang takes no notes
    /// with a place from a pass, so those are always printed here.
    pub fn finding(&mut self, finding: &Finding, werror: bool) {
        let Finding { place, message, rule, .. } = finding;
        let message = format!("{} [{rule}]", printable(message));
        if finding.severity == Severity::Info {
            self.print(place, "remark", &message);
        } else if !werror {
            self.print(place, "warning", &message);
        } else if !output::warning(self.module, &place.function, &place.file, (place.line, place.column), &message) {
            return;
        }
        let steps = &finding.trace;
        let left_out = MOST_STEPS / 2..steps.len().saturating_sub(MOST_STEPS / 2);
        let related = finding.related.iter().filter(|note| !steps.contains(note));
        related.for_each(|note| self.print(&note.place, "note", &printable(&note.message)));
        for (index, step) in steps.iter().enumerate() {
            if !left_out.contains(&index) || finding.related.contains(step) {
                self.print(&step.place, "note", &printable(&step.message));
            } else if index == left_out.start {
                self.print(&step.place, "note", "(steps are left out from here; coretrace-driver shows them all)");
            }
        }
    }

    /// Says that a function was not checked. It never fails the compile.
    pub fn unfinished(&mut self, place: &Place, reason: &str) {
        let Finding { message, rule, .. } = coretrace_finding::unfinished(place.clone(), reason);
        self.print(place, "warning", &format!("{} [{rule}]", printable(&message)));
    }

    fn print(&mut self, place: &Place, level: &str, message: &str) {
        let (file, line) = (printable(&self.spelling(&place.file)), place.line);
        let mut text = match (line, place.column) {
            (0, _) => format!("{file}: {level}: {message}\n"),
            (_, 0) => format!("{file}:{line}: {level}: {message}\n"),
            (_, column) => format!("{file}:{line}:{column}: {level}: {message}\n"),
        };
        let lines = self.sources.entry(place.file.clone()).or_insert_with(|| {
            String::from_utf8_lossy(&fs::read(&place.file).unwrap_or_default()).lines().map(str::to_owned).collect()
        });
        if let Some(source) = (line as usize).checked_sub(1).and_then(|index| lines.get(index)) {
            text += &format!("{line:5} | {}\n", printable(source));
            if let Some(before) = (place.column as usize).checked_sub(1).and_then(|bytes| source.get(..bytes)) {
                text += &format!("{:5} | {}^\n", "", " ".repeat(printable(before).chars().count()));
            }
        }
        say(&text);
    }

    /// The path as the compiler was given it, where that still leads to the file from here.
    fn spelling(&self, file: &str) -> String {
        let directory = env::current_dir().unwrap_or_default();
        let known = self.lowered.files.values().iter().find(|known| directory.join(&known.path) == Path::new(file));
        known.map_or(file, |known| &known.path).to_owned()
    }
}

/// With tabs as wide as the mark under a line counts them.
fn printable(text: &str) -> String {
    words::printable(&text.trim_start_matches('\u{feff}').replace('\t', "    ")).into_owned()
}
