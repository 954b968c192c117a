//! One self-contained page. It reads whole without its script, which only adds the filters and the arrows.

use super::excerpt::{self, Extent, Leg, Line, Mark, Row};
use super::{confidence, corroboration, cwe_url, level, summary, worst_first};
use crate::review::{Entry, Reviewed};
use base64::prelude::{BASE64_STANDARD, Engine};
use coretrace_finding::words::{bare_name, count, printable};
use sha2::{Digest, Sha256};
use std::collections::BTreeMap;
use std::fmt::{Error, Result, Write};
use unicode_width::UnicodeWidthStr;

const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");
const EXTENT: Extent = Extent { context: 2, steps: 300 };
/// How many findings start unfolded.
const OPEN: usize = 10;

pub fn render(reviewed: &Reviewed) -> std::result::Result<String, Error> {
    let found = escape(&summary::findings(reviewed));
    let script = BASE64_STANDARD.encode(Sha256::digest(SCRIPT));
    let mut page = format!(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
         <meta http-equiv=\"Content-Security-Policy\" \
         content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-{script}'\">\n\
         <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n\
         <title>CoreTrace: {found}</title>\n<style>{STYLE}</style>\n\
         <header><h1>CoreTrace <span>{found}</span></h1><p>{}</p></header>\n",
        escape(&summary::coverage(reviewed)),
    );
    remarks(&mut page, reviewed)?;
    let entries = worst_first(reviewed);
    if !entries.is_empty() {
        filters(&mut page, reviewed)?;
    }
    page += "<main>\n";
    for (index, entry) in entries.iter().enumerate() {
        finding(&mut page, reviewed, entry, index < OPEN)?;
    }
    page += "</main>\n<button id=\"more\" hidden></button>\n";
    page.extend(reviewed.report.html_sections.iter().map(String::as_str));
    rules(&mut page, reviewed)?;
    Ok(page + "<script>" + SCRIPT + "</script>\n</html>\n")
}

/// Safe in an element and in a quoted attribute.
pub fn escape(text: &str) -> String {
    html_escape::encode_quoted_attribute(&printable(text)).into_owned()
}

/// Our messages quote code in backticks.
fn prose(text: &str) -> String {
    if text.matches('`').count() % 2 == 1 {
        return escape(text);
    }
    let piece = |(index, piece)| if index % 2 == 0 { escape(piece) } else { format!("<code>{}</code>", escape(piece)) };
    text.split('`').enumerate().map(piece).collect()
}

fn lines(text: &str) -> String {
    text.trim_end().lines().map(escape).collect::<Vec<_>>().join("\n")
}

fn remarks(page: &mut String, reviewed: &Reviewed) -> Result {
    let remarks: Vec<_> = summary::remarks(reviewed).collect();
    if remarks.is_empty() {
        return Ok(());
    }
    let state = if reviewed.report.coverage.is_complete() { "\"" } else { " error\" open" };
    write!(
        page,
        "<details class=\"remarks{state}><summary>{} on this run</summary><dl>",
        count(remarks.len(), "note")
    )?;
    for (heading, detail) in remarks {
        writeln!(page, "<dt>{}</dt><dd>{}</dd>", escape(&heading), lines(detail))?;
    }
    writeln!(page, "</dl></details>")
}

fn filters(page: &mut String, reviewed: &Reviewed) -> Result {
    let tally = |key: &dyn Fn(&Entry) -> String| {
        let mut tally: BTreeMap<String, usize> = BTreeMap::new();
        reviewed.entries.iter().for_each(|entry| *tally.entry(escape(&key(entry))).or_default() += 1);
        tally
    };
    *page += "<nav hidden><input id=\"search\" type=\"search\" autocomplete=\"off\" placeholder=\"Search\" aria-label=\"Search\">";
    let menus = [
        ("level", tally(&|entry| level(entry.finding.severity).to_owned())),
        ("rule", tally(&|entry| entry.finding.rule.clone())),
        ("file", tally(&|entry| reviewed.file(&entry.finding.place.file).shown.clone())),
        ("tool", tally(&|entry| entry.tool.clone())),
    ];
    for (name, tally) in menus.iter().filter(|(name, tally)| *name != "tool" || tally.len() > 1) {
        write!(page, "<select id=\"{name}\" aria-label=\"{name}\" autocomplete=\"off\"><option>Every {name}</option>")?;
        for (value, number) in tally {
            write!(page, "<option value=\"{value}\">{value} ({number})</option>")?;
        }
        *page += "</select>";
    }
    writeln!(page, "<output id=\"count\"></output></nav>")
}

fn finding(page: &mut String, reviewed: &Reviewed, entry: &Entry, open: bool) -> Result {
    let finding = &entry.finding;
    let (level, rule, tool) = (level(finding.severity), escape(&finding.rule), escape(&entry.tool));
    write!(
        page,
        "<details class=\"finding {level}\" id=\"{}\" data-level=\"{level}\" data-rule=\"{rule}\" data-file=\"{}\" \
         data-tool=\"{tool}\"{}><summary><b class=\"level\">{level}</b> <span class=\"message\">{}</span> \
         <span class=\"where\">{} · {} · {rule}{}</span></summary>",
        entry.fingerprint,
        escape(&reviewed.file(&finding.place.file).shown),
        if open { " open" } else { "" },
        prose(&finding.message),
        unbroken(&reviewed.locate(&finding.place)),
        escape(&bare_name(if finding.place.function.is_empty() { &entry.tool } else { &finding.place.function })),
        if entry.confirmed { " · <b>confirmed by a run</b>" } else { "" },
    )?;
    *page += "<div class=\"path\">";
    for part in excerpt::path(reviewed, entry, &finding.message, EXTENT) {
        leg(page, reviewed, &part)?;
    }
    *page += "</div>";
    let on_path = |note| finding.trace.contains(note);
    for note in finding.related.iter().filter(|note| !on_path(note)) {
        leg(page, reviewed, &excerpt::leg(reviewed, &[Mark::of(note)], 0))?;
    }
    *page += "<footer>";
    if reviewed.rule(entry).is_some() {
        write!(page, "<a href=\"#rule-{tool}-{rule}\">About this rule</a> · ")?;
    }
    if let Some(cwe) = finding.cwe {
        write!(page, "<a href=\"{}\" rel=\"noreferrer\">CWE-{cwe}</a> · ", cwe_url(cwe))?;
    }
    write!(
        page,
        "<a href=\"#{}\">Link</a> · {tool}, {} confidence",
        entry.fingerprint,
        confidence(finding.confidence)
    )?;
    let others = corroboration(entry).map(|others| format!(" · {}", escape(&others)));
    let comment = if finding.place.file.ends_with(".py") { "#" } else { "//" };
    writeln!(
        page,
        "{}<br>To suppress it, put <code>{comment} coretrace-ignore {rule}: your reason</code> on its line, or above its \
         statement or function.</footer></details>",
        others.unwrap_or_default()
    )
}

/// A long path breaks before its last part rather than within its line and column.
fn unbroken(place: &str) -> String {
    let (folder, rest) = place.split_at(place.rfind('/').map_or(0, |slash| slash + 1));
    format!("{}<span class=\"number\">{}</span>", escape(folder), escape(rest))
}

fn leg(page: &mut String, reviewed: &Reviewed, leg: &Leg) -> Result {
    if leg.omitted > 0 {
        write!(page, "<h3>{} not shown</h3>", count(leg.omitted, "step"))?;
    }
    let (function, file) = (escape(&bare_name(&leg.start.function)), escape(&reviewed.file(&leg.start.file).shown));
    write!(page, "<h3><b>{function}</b> {file}</h3><div class=\"code\">")?;
    for row in &leg.rows {
        match row {
            Row::Gap => *page += "<div class=\"gap\"><i>⋮</i></div>",
            Row::Loose(mark) => label(page, mark, 0, &format!(" ({})", escape(&reviewed.locate(mark.place))))?,
            Row::Line(line) => {
                source_line(page, line)?;
                line.marks
                    .iter()
                    .try_for_each(|(bytes, mark)| label(page, mark, line.text[..bytes.start].width(), ""))?;
            }
        }
    }
    write!(page, "</div>")
}

fn source_line(page: &mut String, line: &Line) -> Result {
    let class = match line.marks.iter().map(|(_, mark)| mark.fault).max() {
        Some(true) => " class=\"fault\"",
        Some(false) => " class=\"step\"",
        None => "",
    };
    write!(page, "<div{class}><i>{}</i>", line.number)?;
    let mut spans: Vec<_> = line.marks.iter().map(|(bytes, _)| bytes).collect();
    spans.sort_by_key(|bytes| bytes.start);
    let mut done = 0;
    for bytes in spans {
        if bytes.start >= done {
            write!(
                page,
                "{}<mark>{}</mark>",
                escape(&line.text[done..bytes.start]),
                escape(&line.text[bytes.clone()])
            )?;
            done = bytes.end;
        }
    }
    write!(page, "{}</div>", escape(&line.text[done..]))
}

fn label(page: &mut String, mark: &Mark, indent: usize, suffix: &str) -> Result {
    let step = mark.step.map(|step| format!("<b>{step}</b>")).unwrap_or_default();
    let (class, text) = (if mark.fault { "label fault" } else { "label" }, prose(mark.message));
    write!(page, "<p class=\"{class}\" style=\"--at:{}ch\"><span>{step}{text}{suffix}</span></p>", indent.min(60))
}

fn rules(page: &mut String, reviewed: &Reviewed) -> Result {
    let described = reviewed.entries.iter().filter_map(|e| Some(((&e.finding.rule, &e.tool), reviewed.rule(e)?)));
    let described: BTreeMap<_, _> = described.collect();
    *page += if described.is_empty() { "" } else { "<h2>Rules</h2>\n" };
    for ((id, tool), rule) in described {
        let (id, title) = (escape(id), prose(&rule.title));
        write!(page, "<section id=\"rule-{}-{id}\"><h3><b>{id}</b> {title}</h3>", escape(tool))?;
        for paragraph in rule.explanation.split("\n\n") {
            match paragraph.starts_with("    ") || paragraph.starts_with("```") {
                true => write!(page, "<pre>{}</pre>", lines(paragraph))?,
                false => write!(page, "<p>{}</p>", prose(paragraph))?,
            }
        }
        *page += "</section>\n";
    }
    Ok(())
}
