//! Markdown for a job summary or a comment on a pull request.

use super::{human, labels, level, summary, worst_first};
use crate::review::{Entry, Reviewed};
use coretrace_finding::words::{printable, shorten};
use std::collections::BTreeMap;
use std::fmt::{Error, Write};

/// GitHub refuses a job summary over 1 MiB.
const MOST_BYTES: usize = 800_000;
const MOST_REMARKS: usize = 50;

pub fn render(reviewed: &Reviewed) -> Result<String, Error> {
    let mut text =
        format!("## CoreTrace: {}\n\n{}.\n", summary::findings(reviewed), escape(&summary::coverage(reviewed)));
    let mut remarks = summary::remarks(reviewed).peekable();
    text += if remarks.peek().is_some() { "\n" } else { "" };
    for (heading, detail) in remarks.by_ref().take(MOST_REMARKS) {
        writeln!(text, "- {}: {}", code(&shorten(&heading, 300)), code(&shorten(detail.trim(), 300)))?;
    }
    if let more @ 1.. = remarks.count() {
        writeln!(text, "- and {more} more")?;
    }

    let entries = worst_first(reviewed);
    let mut by_rule: BTreeMap<_, usize> = BTreeMap::new();
    for Entry { finding, .. } in &entries {
        *by_rule.entry((std::cmp::Reverse(finding.severity), &finding.rule)).or_default() += 1;
    }
    text += if entries.is_empty() { "" } else { "\n| Level | Rule | Findings |\n|---|---|--:|\n" };
    for ((severity, rule), number) in by_rule.into_iter().take(200) {
        writeln!(text, "| {} | {} | {number} |", level(severity.0), escape(&shorten(rule, 100)))?;
    }
    for (shown, entry) in entries.iter().enumerate() {
        let section = section(reviewed, entry)?;
        if text.len() + section.len() > MOST_BYTES {
            writeln!(text, "\n{} more findings do not fit here; the other formats hold them.", entries.len() - shown)?;
            break;
        }
        text += &section;
    }
    // The text of other commands holds what programs print, which is not for a pull request.
    let own = &reviewed.report.summary;
    if reviewed.report.extra.contains_key("stack") && text.len() + own.len() <= MOST_BYTES {
        let fence = fence(own, 3);
        writeln!(text, "\n{fence}text\n{}\n{fence}", own.trim_end())?;
    }
    Ok(text)
}

fn section(reviewed: &Reviewed, entry: &Entry) -> Result<String, Error> {
    let finding = &entry.finding;
    let place = code(&reviewed.locate(&finding.place));
    let mut text = format!("\n### {} at {place}\n\n", level(finding.severity));
    writeln!(text, "**{}**: {}", escape(&labels(entry)), message(&finding.message))?;
    let body = human::body(reviewed, entry)?;
    if !body.is_empty() {
        let fence = fence(&body, 3);
        writeln!(text, "\n{fence}text\n{body}{fence}")?;
    }
    Ok(text)
}

/// Our messages quote code in backticks.
fn message(text: &str) -> String {
    let pieces: Vec<_> = text.split('`').collect();
    if pieces.len() % 2 == 0 || pieces[1..].iter().rev().skip(1).any(|piece| piece.is_empty()) {
        return escape(text);
    }
    pieces.iter().enumerate().map(|(index, piece)| if index % 2 == 0 { escape(piece) } else { code(piece) }).collect()
}

fn fence(text: &str, least: usize) -> String {
    "`".repeat(text.split(|c| c != '`').map(|run| run.len() + 1).fold(least, usize::max))
}

fn code(text: &str) -> String {
    let fence = fence(text, 1);
    let pad = if fence.len() > 1 || text.is_empty() { " " } else { "" };
    format!("{fence}{pad}{}{pad}{fence}", printable(text))
}

fn escape(text: &str) -> String {
    let mut escaped = String::new();
    for c in printable(text).replace("://", ":\u{200b}//").chars() {
        match c {
            '<' => escaped += "&lt;",
            '&' => escaped += "&amp;",
            // GitHub finds mentions after it has undone the escapes.
            '@' => escaped += "@\u{200b}",
            '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '>' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}
