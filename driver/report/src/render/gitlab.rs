//! GitLab's Code Quality report, which a merge request compares with that of its target branch.

use super::{labels, worst_first};
use crate::model::Gap;
use crate::review::{Entry, Reviewed};
use coretrace_finding::words::printable;
use coretrace_finding::{ANALYSIS_INCOMPLETE, Severity};
use serde_json::{Value, json};

/// The format has no place for what failed, so each failure is an issue: an empty list would read as clean code.
pub fn render(reviewed: &Reviewed) -> serde_json::Result<String> {
    let coverage = &reviewed.report.coverage;
    let nothing = coverage.analysed.is_empty().then(|| Gap::new(".", "nothing was analysed"));
    let failures = reviewed.failures().chain(&nothing).map(|gap| failure(reviewed, gap));
    let issues: Vec<_> =
        failures.chain(worst_first(reviewed).into_iter().map(|entry| finding(reviewed, entry))).collect();
    Ok(serde_json::to_string_pretty(&issues)? + "\n")
}

fn finding(reviewed: &Reviewed, entry: &Entry) -> Value {
    let finding = &entry.finding;
    let severity = match finding.severity {
        Severity::Info => "info",
        Severity::Warning => "major",
        Severity::Error => "critical",
    };
    let description = format!("{} [{}]", finding.message, labels(entry));
    let file = reviewed.file(&finding.place.file);
    issue(&finding.rule, &description, &entry.fingerprint, severity, (&file.portable, finding.place.line))
}

fn failure(reviewed: &Reviewed, gap: &Gap) -> Value {
    let is_file = reviewed.report.coverage.failed.contains(gap);
    let path = if is_file { reviewed.file(&gap.name).portable.clone() } else { String::new() };
    let name = if is_file { &path } else { &gap.name };
    let description = format!("Not analysed: {name}: {}", gap.reason.lines().take(2).collect::<Vec<_>>().join(": "));
    issue(ANALYSIS_INCOMPLETE.id, &description, &blake3::hash(name.as_bytes()).to_hex()[..32], "blocker", (&path, 1))
}

fn issue(rule: &str, description: &str, fingerprint: &str, severity: &str, (path, line): (&str, u32)) -> Value {
    json!({
        "description": printable(description),
        "check_name": rule,
        "fingerprint": fingerprint,
        "severity": severity,
        "location": { "path": if path.is_empty() { "." } else { path }, "lines": { "begin": line.max(1) } },
    })
}
