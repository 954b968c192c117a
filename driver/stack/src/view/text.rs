//! The table and the paths, for a terminal.

use super::{COLUMNS, Change, row};
use crate::entry::{Cause, Via};
use crate::{Entry, Mode, Role};
use coretrace_finding::words::{bare_name, printable};

/// Without `--all`: how many plain functions of a program are listed, and how many of those with their paths.
const LISTED: usize = 20;
const DETAILED: usize = 3;
/// How many reasons of one cause are spelled out.
const REASONS: usize = 6;

pub fn text(entries: &[Entry], mode: Mode, changes: Option<&[Change]>, all: bool) -> String {
    let mut lines = vec![mode.heading().to_owned()];
    for program in entries.chunk_by(|left, right| left.program == right.program) {
        lines.push(String::new());
        lines.extend((!program[0].program.is_empty()).then(|| format!("Program {}", program[0].program)));
        let special = program.iter().filter(|entry| entry.kind != Role::Function).count();
        let first = |count: usize| if all { program } else { &program[..program.len().min(special + count)] };
        let rows = first(LISTED).iter().map(|entry| row(entry, mode));
        lines.extend(table(&[COLUMNS.map(str::to_owned)].into_iter().chain(rows).collect::<Vec<_>>(), &[2, 4, 5]));
        let hidden = program.len() - first(LISTED).len();
        lines.extend((hidden > 0).then(|| format!("  and {hidden} more functions, which --all lists")));
        for entry in first(DETAILED) {
            lines.push(String::new());
            lines.extend(details(entry, mode, all));
        }
    }
    if entries.is_empty() {
        lines.push("No entry point was found.".to_owned());
    }
    if let Some(changes) = changes {
        let heading = if changes.is_empty() { "No change since the saved run" } else { "Since the saved run" };
        lines.extend([String::new(), heading.to_owned()]);
        lines.extend(table(&changes.iter().map(Change::row).collect::<Vec<_>>(), &[1, 3, 4]));
    }
    lines.iter().map(|line| printable(line).into_owned() + "\n").collect()
}

/// The columns in `numeric` are set to the right.
fn table<const N: usize>(rows: &[[String; N]], numeric: &[usize]) -> Vec<String> {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cell = |(at, cell): (usize, &String)| match (numeric.contains(&at), widths[at].min(60)) {
            (true, width) => format!("  {cell:>width$}"),
            (false, width) => format!("  {cell:width$}"),
        };
        row.iter().enumerate().map(cell).collect::<String>().trim_end().to_owned()
    };
    rows.iter().map(line).collect()
}

/// A heading, and under it the path and what the figure rests on.
pub(super) fn details(entry: &Entry, mode: Mode, all: bool) -> Vec<String> {
    let [label, _, figure, bound, ..] = row(entry, mode);
    let mut lines = vec![format!("{label}: {figure} bytes, {bound}")];
    let steps = entry.path.iter().map(|step| {
        let how = match step.via {
            Via::Start | Via::Call => "",
            Via::TailCall => " (tail call)",
            Via::Pointer | Via::Choice => " (through a pointer)",
            Via::Interrupt => " (interrupt)",
        };
        let times = if step.times > 1 { format!("{} x ", step.times) } else { String::new() };
        let place = if step.file.is_empty() { String::new() } else { format!("{}:{}", step.file, step.line) };
        [format!("{times}{}", step.bytes), format!("{}{how}", bare_name(&step.function)), place]
    });
    let overhead =
        (entry.overhead > 0).then(|| [entry.overhead.to_string(), entry.overhead_name().to_owned(), String::new()]);
    lines.extend(table(&steps.chain(overhead).collect::<Vec<_>>(), &[0]));
    lines.extend((entry.reserved > 0).then(|| format!("  {} more must stay spare", entry.reserved)));
    let locals =
        entry.largest_locals.iter().map(|it| format!("{} in {} ({})", it.name, bare_name(&it.function), it.bytes));
    let locals = locals.collect::<Vec<_>>().join(", ");
    lines.extend((!locals.is_empty()).then(|| format!("  largest locals: {locals}")));
    for group in entry.reasons.chunk_by(|left, right| left.cause == right.cause) {
        let shown = if all { group } else { &group[..group.len().min(REASONS)] };
        let more = if shown.len() < group.len() { " and more, which --all lists" } else { "" };
        let names = || shown.iter().map(|reason| bare_name(&reason.function)).collect::<Vec<_>>().join(", ");
        match group[0].cause {
            Cause::External => lines.push(format!("  left out, with no code to read: {}{more}", names())),
            Cause::Assumed => lines.push(format!("  assumed: {}{more}", names())),
            cause => {
                let word = match cause {
                    Cause::Premise => "assumed",
                    Cause::Size => "not checked",
                    _ => "no bound",
                };
                lines.extend(shown.iter().map(|reason| format!("  {word}: {}", reason.text)));
                lines.extend((!more.is_empty()).then(|| format!("  {more}")));
            }
        }
    }
    lines
}
