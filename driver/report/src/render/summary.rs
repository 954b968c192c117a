//! What a run says last: what was not analysed, and the counts.

use super::Palette;
use crate::model::Counted;
use crate::review::{Reviewed, Totals};
use coretrace_finding::words::{bare_name, count, printable};
use coretrace_finding::{Place, Severity};
use std::collections::BTreeMap;

/// How many names a line lists before it only counts.
const NAMED: usize = 5;
const REASON_LINES: usize = 20;

pub const NO_CODE: &str = "a template has code only where it is used, and no analysed file uses these";

/// "2 errors, 1 warning". It never calls code clean that was not analysed.
pub fn findings(reviewed: &Reviewed) -> String {
    let Totals { info, warning, error } = reviewed.totals();
    let parts = [(error, "error"), (warning, "warning"), (info, "hint")].into_iter().filter(|&(number, _)| number > 0);
    let parts: Vec<_> = parts.map(|(number, noun)| count(number, noun)).collect();
    let (coverage, hidden) = (&reviewed.report.coverage, reviewed.hidden);
    let is_whole = coverage.is_complete() && coverage.unfinished.is_empty();
    let found = match parts.join(", ") {
        _ if coverage.analysed.is_empty() && parts.is_empty() => return "nothing was analysed".to_owned(),
        _ if !is_whole && parts.is_empty() => "incomplete".to_owned(),
        found if !is_whole => format!("incomplete, with {found}"),
        _ if parts.is_empty() && hidden.baseline + hidden.earlier > 0 => "no new findings".to_owned(),
        _ if parts.is_empty() => "no findings".to_owned(),
        found => found,
    };
    let hidden = [
        (hidden.baseline, "in the baseline"),
        (hidden.earlier, "older than the change"),
        (hidden.suppressed, "suppressed"),
        (hidden.filtered, "filtered"),
    ];
    let hidden: Vec<_> =
        hidden.iter().filter(|part| part.0 > 0).map(|(number, why)| format!("{number} {why}")).collect();
    if hidden.is_empty() { found } else { format!("{found} (not shown: {})", hidden.join(", ")) }
}

/// "3 files analysed, 0 skipped, 1 failed".
pub fn coverage(reviewed: &Reviewed) -> String {
    let coverage = &reviewed.report.coverage;
    let (noun, verb) = if coverage.counted == Counted::Files { ("file", "analysed") } else { ("program", "run") };
    let (skipped, failed) = (coverage.skipped.len(), coverage.failed.len());
    let mut text = format!("{} {verb}, {skipped} skipped, {failed} failed", count(coverage.analysed.len(), noun));
    if !coverage.unfinished.is_empty() {
        text += &format!("; {} unfinished", count(coverage.unfinished.len(), "function"));
    }
    if !coverage.templates.is_empty() {
        text += &format!("; {} not analysed", count(coverage.templates.len(), "unused template"));
    }
    if !coverage.failed_tools.is_empty() {
        text += &format!("; no result from {}", some(coverage.failed_tools.iter().map(|gap| gap.name.clone())));
    }
    text
}

/// Every gap and notice, as a heading and its detail.
pub fn remarks(reviewed: &Reviewed) -> impl Iterator<Item = (String, &str)> {
    let coverage = &reviewed.report.coverage;
    let failed = reviewed.failures().map(|gap| (format!("Failed: {}", gap.name), gap.reason.as_str()));
    let notices = reviewed.notices.iter().map(|note| (notice_place(reviewed, note), note.message.as_str()));
    let unfinished = coverage.unfinished.iter().map(|(place, reason)| {
        (format!("Unfinished: {} ({})", bare_name(&place.function), reviewed.locate(place)), reason.as_str())
    });
    let skipped = coverage.skipped.iter().map(|gap| (format!("Skipped: {}", gap.name), gap.reason.as_str()));
    let templates =
        coverage.templates.iter().map(|place| (format!("Not analysed: {}", template(reviewed, place)), NO_CODE));
    let caveats = coverage.caveats.iter().map(|caveat| ("Note".to_owned(), caveat.as_str()));
    failed.chain(notices).chain(caveats).chain(unfinished).chain(skipped).chain(templates)
}

fn template(reviewed: &Reviewed, place: &Place) -> String {
    format!("{} ({})", place.function, reviewed.locate(place))
}

fn notice_place(reviewed: &Reviewed, notice: &coretrace_finding::Note) -> String {
    if notice.place.file.is_empty() { "--suppress".to_owned() } else { reviewed.locate(&notice.place) }
}

pub fn closing(reviewed: &Reviewed, palette: Palette) -> String {
    let mut lines = Vec::new();
    let gaps = &reviewed.report.coverage;
    let skipped = gaps.skipped.iter().map(|gap| (("skipped", gap.reason.as_str()), gap.name.clone()));
    let unfinished = gaps.unfinished.iter().map(|(place, reason)| {
        (("unfinished", reason.as_str()), format!("{} ({})", bare_name(&place.function), reviewed.locate(place)))
    });
    let mut by_reason: BTreeMap<_, Vec<String>> = BTreeMap::new();
    let templates = gaps.templates.iter().map(|place| (("not analysed", NO_CODE), template(reviewed, place)));
    for (reason, name) in skipped.chain(unfinished).chain(templates) {
        by_reason.entry(reason).or_default().push(name);
    }
    for ((what, reason), names) in by_reason {
        let text = format!("{}: {reason}", some(names.into_iter()));
        lines.push(format!("{} {}", palette.strong(format_args!("{what}:")), printable(&text)));
    }
    for notice in &reviewed.notices {
        let place = palette.strong(format_args!("{}:", printable(&notice_place(reviewed, notice))));
        lines.push(format!("{place} {} {}", palette.step("note:"), printable(&notice.message)));
    }
    if reviewed.fixed > 0 {
        let fixed = count(reviewed.fixed, "finding");
        lines.push(format!(
            "{} the baseline holds {fixed} now gone; --write-baseline updates it",
            palette.step("note:")
        ));
    }
    for gap in reviewed.failures() {
        let mut reason = gap.reason.trim().lines();
        let first = format!("{}: {}", gap.name, reason.next().unwrap_or_default());
        lines.push(format!("{} {}", palette.severity(Severity::Error, "failed:"), printable(&first)));
        let more =
            reason.by_ref().take(REASON_LINES).map(|line| format!("{} {}", palette.faint("  │"), printable(line)));
        lines.extend(more);
        lines.extend(reason.next().map(|_| palette.faint("  ┆")));
    }

    let worst = reviewed.entries.iter().map(|entry| entry.finding.severity).max();
    let found = match worst.max((!gaps.is_complete()).then_some(Severity::Error)) {
        Some(severity) => palette.severity(severity, findings(reviewed)),
        None => palette.good(findings(reviewed)),
    };
    lines.push(format!("{} {found}; {}\n", palette.strong("coretrace:"), printable(&coverage(reviewed))));
    lines.join("\n")
}

fn some(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(NAMED);
    let named = names.take(NAMED).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}
