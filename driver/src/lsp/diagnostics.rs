//! A report as an editor shows it.

use super::Documents;
use coretrace_finding::{ANALYSIS_INCOMPLETE, Finding, Note, Place, Severity};
use coretrace_report::{Entry, Example, Reviewed};
use coretrace_text::{RealFolders, real_path};
use lsp_types::{
    CodeDescription, Diagnostic, DiagnosticRelatedInformation, DiagnosticSeverity, Location, NumberOrString, Position,
    Range, Url,
};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const SOURCE: &str = "coretrace";

#[derive(Clone, Debug, PartialEq)]
pub struct Shown {
    pub diagnostic: Diagnostic,
    /// `None` where a file was not analysed.
    pub finding: Option<Finding>,
    /// The rule's page, in Markdown.
    pub page: Arc<str>,
    /// The function in which its path starts.
    pub within: Option<String>,
}

/// By real paths.
pub type ByFile = BTreeMap<PathBuf, Vec<Arc<Shown>>>;

/// `broken` are the sources whose older facts were analysed. Places in those would be wrong, so they get only the error.
pub fn of(reviewed: &Reviewed, broken: &[(PathBuf, String)], documents: &Documents) -> ByFile {
    let mut shown = ByFile::new();
    let mut describer = Describer { reviewed, files: FxHashMap::default(), pages: FxHashMap::default() };
    let mut by_name: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for entry in reviewed.entries.iter().filter(|entry| !entry.finding.place.file.is_empty()) {
        by_name.entry(&entry.finding.place.file).or_default().push(Arc::new(describer.finding(entry)));
    }
    let mut folders = RealFolders::default();
    for (name, all) in by_name {
        let real = folders.canonicalize(name.as_ref()).unwrap_or_else(|| real_path(name.as_ref()));
        shown.entry(real).or_default().extend(all);
    }
    let coverage = &reviewed.report.coverage;
    let path = |name: &str| real_path(reviewed.file(name).path.as_ref());
    let failed = coverage.failed.iter().map(|gap| (path(&gap.name), &gap.reason));
    for (source, reason) in failed.chain(broken.iter().map(|(source, reason)| (real_path(source), reason))) {
        let (file, line) = first_error(reason)
            .filter(|(file, _)| *file == source || documents.contains_key(file))
            .unwrap_or((source.clone(), 0));
        let mut error = not_analysed(reason);
        shown.insert(source, vec![error.clone().into()]);
        error.diagnostic.range = whole_line(line);
        shown.insert(file, vec![error.into()]);
    }
    // Silence would read as a clean file. A header with no function has nothing to hide.
    for gap in &coverage.skipped {
        let file = path(&gap.name);
        if documents.contains_key(&file) && coretrace_compdb::Kind::of(&file) != coretrace_compdb::Kind::Header {
            shown.entry(file).or_default().push(not_analysed(&gap.reason).into());
        }
    }
    shown
}

/// The file and the line, from 0, of the first of clang's errors.
fn first_error(messages: &str) -> Option<(PathBuf, u32)> {
    let (place, _) =
        messages.lines().find_map(|line| line.split_once(": error: ").or(line.split_once(": fatal error: ")))?;
    let mut parts = place.rsplitn(3, ':').skip(1);
    let line: u32 = parts.next()?.parse().ok()?;
    Some((real_path(Path::new(parts.next()?)), line.saturating_sub(1)))
}

fn whole_line(line: u32) -> Range {
    Range::new(Position::new(line, 0), Position::new(line + 1, 0))
}

/// It is no error of ours to report: the compiler's own server says more of it.
pub fn not_analysed(reason: &str) -> Shown {
    let telling = reason.lines().enumerate().filter(|(index, line)| *index == 0 || line.contains("error: "));
    let reason: Vec<_> = telling.map(|(_, line)| line).take(2).collect();
    let diagnostic = Diagnostic {
        range: whole_line(0),
        severity: Some(DiagnosticSeverity::INFORMATION),
        code: Some(NumberOrString::String(ANALYSIS_INCOMPLETE.id.to_owned())),
        source: Some(SOURCE.to_owned()),
        message: format!("not analysed: {}", reason.join(": ")),
        ..Diagnostic::default()
    };
    Shown { diagnostic, finding: None, page: Arc::default(), within: None }
}

/// Findings have most of their files and rules in common.
struct Describer<'r> {
    reviewed: &'r Reviewed,
    files: FxHashMap<&'r str, Option<Url>>,
    pages: FxHashMap<(&'r str, &'r str), Arc<str>>,
}

impl<'r> Describer<'r> {
    fn finding(&mut self, entry: &'r Entry) -> Shown {
        let (reviewed, finding) = (self.reviewed, &entry.finding);
        let related = |(note, message): (&'r Note, String)| {
            let uri =
                self.files.entry(&note.place.file).or_insert_with_key(|file| Url::from_file_path(file).ok()).clone()?;
            Some(DiagnosticRelatedInformation { location: Location::new(uri, range(reviewed, &note.place)), message })
        };
        let steps = (1..).zip(&finding.trace).map(|(number, step)| (step, format!("{number}. {}", step.message)));
        let others =
            finding.related.iter().filter(|note| !finding.trace.contains(note)).map(|it| (it, it.message.clone()));
        let cwe = finding.cwe.and_then(|cwe| Url::parse(&coretrace_report::cwe_url(cwe)).ok());
        let diagnostic = Diagnostic {
            range: range(reviewed, &finding.place),
            severity: Some(match finding.severity {
                Severity::Error => DiagnosticSeverity::ERROR,
                Severity::Warning => DiagnosticSeverity::WARNING,
                Severity::Info => DiagnosticSeverity::HINT,
            }),
            code: Some(NumberOrString::String(finding.rule.clone())),
            code_description: cwe.map(|href| CodeDescription { href }),
            source: Some(SOURCE.to_owned()),
            message: finding.message.clone(),
            related_information: Some(steps.chain(others).filter_map(related).collect()),
            ..Diagnostic::default()
        };
        let page =
            self.pages.entry((&entry.tool, &finding.rule)).or_insert_with(|| page(reviewed, entry).into()).clone();
        let within = finding.trace.first().map_or(&finding.place, |step| &step.place).function.clone();
        Shown { diagnostic, finding: Some(finding.clone()), page, within: Some(within) }
    }
}

fn page(reviewed: &Reviewed, entry: &Entry) -> String {
    let Some(rule) = reviewed.rule(entry) else { return String::new() };
    let example = Example::of(&rule.id).map(|example| example.markdown()).unwrap_or_default();
    format!("**{}**: {}\n\n{}\n\n{example}", rule.id, rule.title, rule.explanation)
}

fn range(reviewed: &Reviewed, place: &Place) -> Range {
    let line = place.line.saturating_sub(1);
    match reviewed.file(&place.file).editor_columns(place) {
        Some((start, end)) => Range::new(Position::new(line, start - 1), Position::new(line, end.unwrap_or(start) - 1)),
        None => whole_line(line),
    }
}
