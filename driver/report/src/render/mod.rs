//! The formats.

mod excerpt;
mod github;
mod gitlab;
mod html;
mod human;
mod json;
mod markdown;
mod sarif;
pub(crate) mod summary;

pub use html::escape as escape_html;

use crate::args::{Format, ReportArgs};
use crate::review::{Entry, Reviewed};
use anstyle::{AnsiColor, Style};
use anyhow::Result;
use clap::ColorChoice;
use coretrace_finding::{Confidence, Severity};
use std::cmp::Reverse;
use std::fmt::Display;
use std::io::IsTerminal;

pub(crate) fn render(reviewed: &Reviewed, format: Format, args: &ReportArgs, palette: Palette) -> Result<String> {
    Ok(match format {
        Format::Human => human::render(reviewed, palette)?,
        Format::Json => json::render(reviewed, args.demangle)?,
        Format::Sarif => sarif::render(reviewed, args.keep_spelling)?,
        Format::Html => html::render(reviewed)?,
        Format::Markdown => markdown::render(reviewed)?,
        Format::Github => github::render(reviewed),
        Format::Gitlab => gitlab::render(reviewed)?,
    })
}

pub fn level(severity: Severity) -> &'static str {
    match severity {
        Severity::Info => "info",
        Severity::Warning => "warning",
        Severity::Error => "error",
    }
}

pub fn confidence(confidence: Confidence) -> &'static str {
    match confidence {
        Confidence::Low => "low",
        Confidence::Medium => "medium",
        Confidence::High => "high",
    }
}

pub fn cwe_url(cwe: u32) -> String {
    format!("https://cwe.mitre.org/data/definitions/{cwe}.html")
}

/// "StackBufferOverflow, CWE-121".
fn labels(Entry { finding, .. }: &Entry) -> String {
    finding.cwe.map_or_else(|| finding.rule.clone(), |cwe| format!("{}, CWE-{cwe}", finding.rule))
}

/// Who else saw it, in a sentence.
fn corroboration(entry: &Entry) -> Option<String> {
    let others: Vec<_> = entry.also_reported_by.iter().map(|by| format!("{} ({})", by.tool, by.rule)).collect();
    match (entry.confirmed, others.join(", ")) {
        (false, others) if others.is_empty() => None,
        (false, others) => Some(format!("also reported by {others}")),
        (true, others) if others.is_empty() => Some("confirmed by a run".to_owned()),
        (true, others) => Some(format!("confirmed by a run; also reported by {others}")),
    }
}

/// For the formats whose readers cut a long list short.
fn worst_first(reviewed: &Reviewed) -> Vec<&Entry> {
    let mut entries: Vec<_> = reviewed.entries.iter().collect();
    entries.sort_by_key(|entry| Reverse(entry.finding.severity));
    entries
}

/// Serialises a sequence one item at a time, so that a large report is never held twice.
struct Stream<I>(I);

impl<I: Iterator<Item: serde::Serialize> + Clone> serde::Serialize for Stream<I> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Palette {
    coloured: bool,
}

impl Palette {
    pub fn for_stream(choice: ColorChoice, stream: &impl IsTerminal) -> Self {
        let set = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        let capable = stream.is_terminal() && set("TERM").is_some_and(|term| term != "dumb");
        let automatic = set("NO_COLOR").is_none() && (capable || set("CLICOLOR_FORCE").is_some_and(|on| on != "0"));
        Self { coloured: choice == ColorChoice::Always || (choice == ColorChoice::Auto && automatic) }
    }

    fn paint(self, style: Style, text: impl Display) -> String {
        if self.coloured { format!("{style}{text}{style:#}") } else { text.to_string() }
    }

    pub fn strong(self, text: impl Display) -> String {
        self.paint(Style::new().bold(), text)
    }

    pub fn faint(self, text: impl Display) -> String {
        self.paint(Style::new().dimmed(), text)
    }

    pub fn step(self, text: impl Display) -> String {
        self.paint(AnsiColor::Cyan.on_default(), text)
    }

    pub fn good(self, text: impl Display) -> String {
        self.paint(AnsiColor::Green.on_default().bold(), text)
    }

    pub fn severity(self, severity: Severity, text: impl Display) -> String {
        let colour = match severity {
            Severity::Info => AnsiColor::Blue,
            Severity::Warning => AnsiColor::Yellow,
            Severity::Error => AnsiColor::Red,
        };
        self.paint(colour.on_default().bold(), text)
    }
}
