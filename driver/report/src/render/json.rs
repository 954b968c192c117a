//! The JSON report.

use super::{Stream, confidence, level};
use crate::model::FunctionStack;
use crate::review::{Entry, Reviewed};
use coretrace_finding::words::demangle;
use coretrace_finding::{Note, Place};
use serde::Serialize;
use serde::ser::{SerializeMap, Serializer};
use serde_json::json;
use std::borrow::Cow;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Diagnostic<'a> {
    id: String,
    severity: String,
    rule_id: &'a str,
    confidence: &'static str,
    cwe: Option<String>,
    tool: &'a str,
    location: Location<'a>,
    details: Details<'a>,
    related: Vec<Step<'a>>,
    trace: Vec<Step<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    exit: Option<Location<'a>>,
    fingerprint: &'a str,
    confirmed: bool,
    also_reported_by: &'a [crate::Reporting],
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details<'a> {
    message: &'a str,
    variable_aliasing: Vec<&'a str>,
}

#[derive(Serialize)]
struct Step<'a> {
    location: Location<'a>,
    message: &'a str,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Location<'a> {
    file: String,
    function: Cow<'a, str>,
    start_line: u32,
    start_column: u32,
    end_line: u32,
    end_column: u32,
}

#[derive(Clone, Copy)]
struct Writer<'a> {
    reviewed: &'a Reviewed,
    demangled: bool,
}

pub fn render(reviewed: &Reviewed, demangled: bool) -> serde_json::Result<String> {
    Ok(serde_json::to_string_pretty(&Writer { reviewed, demangled })? + "\n")
}

impl Serialize for Writer<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Reviewed { report, entries, .. } = self.reviewed;
        let coverage = &report.coverage;
        let functions = report.functions.iter().map(|f| FunctionStack { name: self.name(&f.name).into(), ..f.clone() });
        let diagnostics = entries.iter().enumerate().map(|(index, entry)| self.diagnostic(index, entry));
        let unfinished = coverage.unfinished.iter();
        let unfinished =
            unfinished.map(|(place, reason)| json!({ "location": self.location(place), "reason": reason }));
        let coverage = json!({
            "complete": coverage.is_complete() && coverage.unfinished.is_empty(),
            "unit": coverage.counted,
            "analysed": coverage.analysed.len(),
            "skipped": coverage.skipped.len(),
            "failed": coverage.failed.len(),
            "analysedFiles": coverage.analysed,
            "skippedFiles": coverage.skipped,
            "failedFiles": coverage.failed,
            "failedTools": coverage.failed_tools,
            "functions": coverage.functions,
            "unfinishedFunctions": Stream(unfinished),
            "caveats": coverage.caveats,
            "unusedTemplates": Stream(coverage.templates.iter().map(|place| self.location(place))),
        });

        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("meta", &report.meta)?;
        map.serialize_entry("functions", &Stream(functions))?;
        map.serialize_entry("diagnostics", &Stream(diagnostics))?;
        map.serialize_entry("diagnosticsSummary", &self.reviewed.totals())?;
        map.serialize_entry("hidden", &self.reviewed.hidden)?;
        map.serialize_entry("unusedSuppressions", &self.steps(&self.reviewed.notices))?;
        map.serialize_entry("coverage", &coverage)?;
        report.extra.iter().try_for_each(|(key, value)| map.serialize_entry(key, value))?;
        map.end()
    }
}

impl<'a> Writer<'a> {
    fn diagnostic(self, index: usize, entry: &'a Entry) -> Diagnostic<'a> {
        let finding = &entry.finding;
        let subject = Some(finding.subject.as_str()).filter(|subject| !subject.is_empty());
        Diagnostic {
            id: format!("diag-{}", index + 1),
            severity: level(finding.severity).to_uppercase(),
            rule_id: &finding.rule,
            confidence: confidence(finding.confidence),
            cwe: finding.cwe.map(|cwe| format!("CWE-{cwe}")),
            tool: &entry.tool,
            location: self.location(&finding.place),
            details: Details { message: &finding.message, variable_aliasing: subject.into_iter().collect() },
            related: self.steps(&finding.related),
            trace: self.steps(&finding.trace),
            exit: finding.exit.as_ref().map(|exit| self.location(exit)),
            fingerprint: &entry.fingerprint,
            confirmed: entry.confirmed,
            also_reported_by: &entry.also_reported_by,
        }
    }

    fn steps(self, notes: &'a [Note]) -> Vec<Step<'a>> {
        notes.iter().map(|note| Step { location: self.location(&note.place), message: &note.message }).collect()
    }

    fn location(self, place: &'a Place) -> Location<'a> {
        let file = self.reviewed.file(&place.file);
        Location {
            file: file.shown.clone(),
            function: self.name(&place.function),
            start_line: place.line,
            start_column: place.column,
            end_line: place.line,
            end_column: file.source().and_then(|source| source.end_column(place)).unwrap_or(place.column),
        }
    }

    fn name(self, symbol: &'a str) -> Cow<'a, str> {
        if self.demangled { demangle(symbol) } else { symbol.into() }
    }
}
