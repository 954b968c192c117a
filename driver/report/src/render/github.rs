//! Workflow commands, which GitHub Actions shows as annotations on a pull request.

use super::{corroboration, labels, worst_first};
use crate::review::Reviewed;
use coretrace_finding::words::printable;
use coretrace_finding::{Note, Place, Severity};

/// The last steps of a path that an annotation lists.
const STEPS: usize = 12;

/// GitHub shows ten annotations of each level from a step, so the gaps and the worst findings come first.
pub fn render(reviewed: &Reviewed) -> String {
    let nowhere = Place::default();
    let mut text = String::new();
    for gap in reviewed.failures() {
        text += &command(reviewed, "error", &nowhere, &format!("Not analysed: {}", gap.name), gap.reason.lines());
    }
    if reviewed.report.coverage.analysed.is_empty() {
        text += &command(reviewed, "error", &nowhere, "CoreTrace", ["Nothing was analysed."]);
    }
    for entry in worst_first(reviewed) {
        let finding = &entry.finding;
        let located = |note: &Note| format!("{}: {}", reviewed.locate(&note.place), note.message);
        let first = finding.trace.len().saturating_sub(STEPS);
        let steps = finding.trace.iter().enumerate().skip(first);
        let others = finding.related.iter().filter(|note| !finding.trace[first..].contains(note));
        let mut lines = vec![finding.message.clone()];
        lines.extend(steps.map(|(index, step)| format!("({}) {}", index + 1, located(step))));
        lines.extend(others.map(located).chain(corroboration(entry)));
        let level = if finding.severity == Severity::Info { "notice" } else { super::level(finding.severity) };
        text += &command(reviewed, level, &finding.place, &labels(entry), lines);
    }
    if let caveats @ [_, ..] = &reviewed.report.coverage.caveats[..] {
        text += &command(reviewed, "notice", &nowhere, "CoreTrace coverage", caveats);
    }
    for notice in &reviewed.notices {
        text += &command(reviewed, "notice", &notice.place, "CoreTrace suppression", [&notice.message]);
    }
    text
}

fn command(
    reviewed: &Reviewed,
    level: &str,
    place: &Place,
    title: &str,
    lines: impl IntoIterator<Item: AsRef<str>>,
) -> String {
    let file = reviewed.file(&place.file);
    let mut properties = String::new();
    if !file.portable.is_empty() {
        properties += &format!("file={},line={},", property(&file.portable), place.line.max(1));
        match file.editor_columns(place) {
            Some((start, Some(end))) => properties += &format!("col={start},endColumn={end},"),
            Some((start, None)) => properties += &format!("col={start},"),
            None => {}
        }
    }
    let lines: Vec<_> = lines.into_iter().map(|line| data(&printable(line.as_ref()))).collect();
    format!("::{level} {properties}title={}::{}\n", property(title), lines.join("%0A"))
}

fn data(text: &str) -> String {
    text.replace('%', "%25")
}

fn property(text: &str) -> String {
    printable(&data(text).replace('\r', "%0D").replace('\n', "%0A")).replace(':', "%3A").replace(',', "%2C")
}
