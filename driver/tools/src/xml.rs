//! The XML of cppcheck, and of TscanCode, which descends from it and puts the place on the error itself.

use crate::Outcome;
use anyhow::{Context, Result, ensure};
use coretrace_finding::{Confidence, Finding, Note, Place, Severity};
use roxmltree::{Document, Node};

pub fn read(text: &str) -> Result<Outcome> {
    let document = Document::parse(text.trim())?;
    let root = document.root_element();
    ensure!(root.has_tag_name("results"), "it is not a list of results");
    let mut outcome = Outcome::default();
    outcome.run.version = root.children().find_map(|node| node.attribute("version")).unwrap_or_default().to_owned();
    for error in root.descendants().filter(|node| node.has_tag_name("error")) {
        outcome.run.findings.push(finding(error)?);
    }
    Ok(outcome)
}

fn finding(error: Node) -> Result<Finding> {
    let id = error.attribute("id").context("an error has no id")?;
    // The fault comes first, then the path to it, backwards.
    let mut locations = error.children().filter(|node| node.has_tag_name("location"));
    let at = place(locations.next().unwrap_or(error))?;
    let step =
        |node: Node| Ok(Note { place: place(node)?, message: node.attribute("info").unwrap_or("related").into() });
    let symbol = error.children().find(|node| node.has_tag_name("symbol")).and_then(|node| node.text());
    Ok(Finding {
        place: at,
        rule: error.attribute("subid").filter(|sub| !sub.is_empty()).map_or(id.to_owned(), |sub| format!("{id}.{sub}")),
        severity: match error.attribute("severity").unwrap_or_default().to_ascii_lowercase().as_str() {
            "error" | "critical" | "serious" => Severity::Error,
            "style" | "performance" | "information" | "debug" => Severity::Info,
            _ => Severity::Warning,
        },
        confidence: if error.attribute("inconclusive") == Some("true") { Confidence::Low } else { Confidence::Medium },
        cwe: error.attribute("cwe").and_then(|cwe| cwe.parse().ok()).filter(|&cwe| cwe != 0),
        message: error.attribute("msg").context("an error has no message")?.to_owned(),
        subject: symbol.unwrap_or_default().to_owned(),
        related: Vec::new(),
        trace: locations.rev().map(step).collect::<Result<_>>()?,
        exit: None,
        fix: None,
    })
}

fn place(node: Node) -> Result<Place> {
    let number = |name| {
        let value = node.attribute(name).unwrap_or("0");
        let number: i64 = value.parse().ok().with_context(|| format!("`{value}` is not a {name} number"))?;
        anyhow::Ok(u32::try_from(number).unwrap_or(0))
    };
    let file = node.attribute("file").unwrap_or_default().to_owned();
    Ok(Place { file, line: number("line")?, column: number("column")?, function: String::new() })
}
