//! The driver's side of a static scan: inputs, builds, the cache and the flags.

mod build_systems;
mod cache;
mod changes;
mod coverage;
mod databases;
mod examples;
mod flags;
mod hosts;
mod inputs;
mod launchers;
mod lsp;
mod messages;
mod outputs;
mod programs;
mod uncalled;

use coretrace_test::workbench::{Outcome, Workbench};
use serde_json::json;

/// A function with one fault, on the first line, if `INDEX` is 4 or more.
const WRITES_AT_INDEX: &str =
    "int fill(void) { int values[4] = {0}; int at = INDEX; values[at] = 1; return values[0]; }\n";

const OVERFLOW: &str = "StackBufferOverflow";
const USE_AFTER_RELEASE: &str = "ResourceLifetime.UseAfterRelease";

fn faulty() -> String {
    WRITES_AT_INDEX.replace("INDEX", "4")
}

fn sound() -> String {
    WRITES_AT_INDEX.replace("INDEX", "3")
}

/// A scan with a JSON report and a cache of the bench's own. `words` are read by the shell.
fn scan(bench: &Workbench, words: &str) -> Outcome {
    bench.sh(&format!("CT_CACHE_DIR=.cache exec coretrace-driver --format=json {words}"))
}

/// Writes `compile_commands.json` with a `command` for each file.
fn database(bench: &Workbench, entries: &[(&str, &str)]) {
    let entry = |(file, command): &(&str, &str)| json!({"directory": bench.path(""), "file": file, "command": command});
    bench.write("compile_commands.json", &json!(entries.iter().map(entry).collect::<Vec<_>>()).to_string());
}

/// Copies the installed tree to `tree`, with one plugin, whose path it returns.
fn private_tree(bench: &Workbench, major: u32) -> String {
    let built = coretrace_test::checkout().join("target");
    let parts = format!("bin include lib/cmake lib/coretrace/llvm-{major} lib/coretrace/*_rt.*");
    bench
        .sh(&format!("mkdir tree; tree=$PWD/tree; cd '{}'; cp -RP --parents {parts} \"$tree\"", built.display()))
        .expect(0);
    format!("tree/lib/coretrace/llvm-{major}/libcoretrace.so")
}

trait Checks: Sized {
    /// Asserts every finding: its rule, its file's name and its line.
    fn finds(self, expected: &[(&str, &str, u64)]) -> Self;
    /// Asserts the closing count.
    fn counts(self, analysed: usize, skipped: usize, failed: usize) -> Self;
}

impl Checks for Outcome {
    #[track_caller]
    fn finds(self, expected: &[(&str, &str, u64)]) -> Self {
        let found = self.findings();
        let found: Vec<_> = found.iter().map(|(rule, file, line)| (rule.as_str(), file.as_str(), *line)).collect();
        assert_eq!(found, expected, "{self}");
        self
    }

    #[track_caller]
    fn counts(self, analysed: usize, skipped: usize, failed: usize) -> Self {
        let files = if analysed == 1 { "file" } else { "files" };
        self.says(&format!(" {analysed} {files} analysed, {skipped} skipped, {failed} failed"))
    }
}
