//! What an edit costs the language server, beside a syntax check of the same file.

use anyhow::{Result, ensure};
use coretrace_test::corpus;
use coretrace_test::editor::Editor;
use coretrace_test::timing::cost;
use serde_json::json;
use std::path::PathBuf;
use std::process::Command;

/// How many syntax checks are timed.
const CHECKS: u32 = 10;

#[derive(clap::Args)]
pub struct Args {
    #[arg(default_value = "libgit2")]
    project: String,
    /// How many files to edit, spread evenly from the smallest to the largest
    #[arg(long, default_value_t = 3)]
    files: usize,
    /// How many edits each gets. Of every four, one brings a fault and one does not compile
    #[arg(long, default_value_t = 12)]
    edits: usize,
    /// Type above the file's first function, so that all the others move
    #[arg(long)]
    above: bool,
    /// The build of the driver to measure
    #[arg(long, default_value_os_t = coretrace_test::driver())]
    driver: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let (project, major) = (corpus::project(&args.project)?.fetch()?, crate::peers::newest_clang());
    let mut command = Command::new(&args.driver);
    let mut editor = Editor::start(command.args(["lsp", &format!("--clang={major}")]), &project.folder)?;
    let mut entries = project.entries.clone();
    entries.sort_by_key(|entry| entry.file.metadata().map_or(0, |file| file.len()));
    println!("| File | Lines | An edit, in s | ÷ `-fsyntax-only` | MiB after a quarter of the edits | After all |");
    for index in 0..args.files {
        let entry = &entries[(2 * index + 1) * entries.len() / (2 * args.files)];
        let text = std::fs::read_to_string(&entry.file)?;
        let known = editor.open(&entry.file, &text)?.len();
        let at_first = json!(editor.diagnostics());
        editor.edit(&entry.file, &format!("{text}\n"))?;
        let place = if args.above { after_includes(&text) } else { text.len() };
        let (head, tail) = text.split_at(place);
        let (mut cpu, mut compiled, mut early) = (0.0, 0.0, 0.0);
        for edit in 0..args.edits {
            let (body, more) = match edit % 4 {
                1 => (format!("int v[2] = {{0}}; return v[{edit} + 2];"), 1),
                2 => ("return (".to_owned(), 0),
                _ => (format!("return {edit};"), 0),
            };
            let before = editor.cpu()?;
            let gap = "\n".repeat(if args.above { edit % 100 } else { 0 });
            let found =
                editor.edit(&entry.file, &format!("{head}\nint being_edited(void) {{ {body} }}\n{gap}{tail}"))?;
            if edit % 4 == 2 {
                ensure!(found.len() == 1 && found[0]["code"] == "AnalysisIncomplete", "edit {edit} gave {found:?}");
            } else {
                ensure!(found.len() == known + more, "edit {edit} gave {found:?}");
                (cpu, compiled) = (cpu + editor.cpu()? - before, compiled + 1.0);
            }
            if edit == args.edits / 4 {
                early = editor.resident_mib()?;
            }
        }
        let checks = (0..CHECKS).map(|_| Ok(cost(entry.clang(major).arg("-fsyntax-only"))?.cpu));
        let (each, check) = (cpu / compiled, checks.sum::<Result<f64>>()? / f64::from(CHECKS));
        let (name, lines) = (entry.file.file_name().unwrap_or_default().display(), text.lines().count());
        println!("| {name} | {lines} | {each:.3} | {:.2} | {early:.0} | {:.0} |", each / check, editor.resident_mib()?);
        editor.edit(&entry.file, &text)?;
        ensure!(json!(editor.diagnostics()) == at_first, "with its first text again, {name} gives other findings");
    }
    editor.quit()
}

/// Where the line after the last `#include` starts.
fn after_includes(text: &str) -> usize {
    let last = text.rfind("\n#include").map_or(0, |at| at + 1);
    text[last..].find('\n').map_or(0, |end| last + end + 1)
}
