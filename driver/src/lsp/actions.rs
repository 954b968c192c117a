//! What the editor offers at a finding: the rule's page, a fix, and suppressions.

use super::Document;
use super::diagnostics::Shown;
use coretrace_finding::{Finding, Fix};
use lsp_types::{
    CodeAction, CodeActionKind, Hover, HoverContents, MarkupContent, MarkupKind, Position, Range, TextEdit,
    WorkspaceEdit,
};

/// A suppression without a reason is not applied.
const REASON: &str = "say why this is safe";

pub fn hover(shown: &[Shown], at: Position) -> Option<Hover> {
    let under = shown
        .iter()
        .filter(|it| !it.page.is_empty() && it.diagnostic.range.start <= at && at <= it.diagnostic.range.end);
    let range = under.clone().next()?.diagnostic.range;
    let mut pages: Vec<_> = under.map(|it| &*it.page).collect();
    pages.dedup();
    let contents =
        HoverContents::Markup(MarkupContent { kind: MarkupKind::Markdown, value: pages.join("\n\n---\n\n") });
    Some(Hover { contents, range: Some(range) })
}

/// For the findings on the lines of `range`.
pub fn at(document: &Document, shown: &[Shown], range: Range) -> Vec<CodeAction> {
    let lines: Vec<_> = document.text.lines().collect();
    let line = |number: u32| lines.get((number as usize).checked_sub(1)?).copied();
    let ending = if document.text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut actions = Vec::new();
    for Shown { diagnostic, finding, .. } in shown {
        let is_asked = (range.start.line..=range.end.line).contains(&diagnostic.range.start.line);
        let Some(finding) = finding.as_ref().filter(|_| is_asked) else { continue };
        let mut offer = |title: String, edit: TextEdit, is_preferred: bool| {
            actions.push(CodeAction {
                title,
                kind: Some(CodeActionKind::QUICKFIX),
                diagnostics: Some(vec![diagnostic.clone()]),
                edit: Some(WorkspaceEdit::new([(document.uri.clone(), vec![edit])].into())),
                is_preferred: Some(is_preferred),
                ..CodeAction::default()
            });
        };
        let fix = finding.fix.clone().or_else(|| other_delete(finding, line(finding.place.line)?));
        if let Some((title, edit)) = fix.and_then(|fix| replacement(&fix, line(fix.line)?)) {
            offer(title, edit, true);
        }
        let above = |number: u32, marker: &str| {
            let text = line(number).unwrap_or_default();
            let (indent, start) =
                (&text[..text.len() - text.trim_start().len()], Position::new(number.saturating_sub(1), 0));
            TextEdit::new(Range::new(start, start), format!("{indent}// {marker} {}: {REASON}{ending}", finding.rule))
        };
        let rule = &finding.rule;
        if let Some(exit) = finding.exit.as_ref().filter(|exit| exit.file == finding.place.file && exit.line > 0) {
            offer(
                format!("Suppress {rule} for the exit on line {}", exit.line),
                above(exit.line, "coretrace-ignore"),
                false,
            );
        }
        offer(format!("Suppress {rule} here"), above(finding.place.line, "coretrace-ignore"), false);
        offer(format!("Suppress {rule} in this file"), above(1, "coretrace-ignore-file"), false);
    }
    actions
}

fn replacement(fix: &Fix, line: &str) -> Option<(String, TextEdit)> {
    let (start, end) = ((fix.start as usize).checked_sub(1)?, (fix.end as usize).checked_sub(1)?);
    let position = |byte| Some(Position::new(fix.line - 1, line.get(..byte)?.encode_utf16().count() as u32));
    let title = format!("Replace `{}` with `{}`", line.get(start..end)?, fix.text);
    Some((title, TextEdit::new(Range::new(position(start)?, position(end)?), fix.text.clone())))
}

/// `delete[]` for `delete`, or the reverse, where the block came from the other `new`.
fn other_delete(finding: &Finding, line: &str) -> Option<Fix> {
    let quotes = |name| finding.message.contains(&format!("`{name}`"));
    if finding.rule != "ResourceLifetime.MismatchedRelease" || !quotes("new") || !quotes("new[]") {
        return None;
    }
    let start = finding.place.column;
    let after = line.get((start as usize).checked_sub(1)?..)?.strip_prefix("delete")?;
    let (rest, text) = match after.trim_start().strip_prefix('[') {
        Some(brackets) => (brackets.trim_start().strip_prefix(']')?, "delete"),
        None => (after, "delete[]"),
    };
    let space = if text == "delete" && !rest.starts_with(' ') { " " } else { "" };
    Some(Fix {
        line: finding.place.line,
        start,
        end: (line.len() - rest.len()) as u32 + 1,
        text: format!("{text}{space}"),
    })
}
