//! SARIF 2.1.0, within what GitHub code scanning accepts.

use super::{Stream, confidence, cwe_url, worst_first};
use crate::model::{Counted, Gap, RuleInfo, STATIC_TOOL, ToolRun};
use crate::review::{Entry, Reviewed};
use anyhow::Result;
use coretrace_finding::words::{demangle, shorten};
use coretrace_finding::{Note, Place, Severity};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use serde_json::{Value, json};
use std::io::Write;

const MOST_RUNS: usize = 20;
const MOST_RESULTS: usize = 25_000;
const MOST_STEPS: usize = 10_000;
const MOST_RELATED: usize = 100;
const MOST_GZIPPED: usize = 9_000_000;
const LONGEST_DESCRIPTION: usize = 1024;

const IN_URI: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Serialize)]
struct Log<R> {
    #[serde(rename = "$schema")]
    schema: &'static str,
    version: &'static str,
    runs: Vec<R>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Run<R> {
    tool: Value,
    invocations: [Value; 1],
    column_kind: &'static str,
    results: R,
}

#[derive(Clone, Copy)]
struct Writer<'a> {
    reviewed: &'a Reviewed,
    keep_spelling: bool,
    /// How much fits in the log: results a run, and steps a result.
    results: usize,
    steps: usize,
}

/// A log that would be too large first loses the start of its long paths, then its least severe results.
pub fn render(reviewed: &Reviewed, keep_spelling: bool) -> Result<String> {
    let mut writer = Writer { reviewed, keep_spelling, results: MOST_RESULTS, steps: MOST_STEPS };
    let longest = reviewed.entries.iter().map(|entry| entry.finding.trace.len() + 1).max().unwrap_or(0);
    loop {
        let (log, left_out) = writer.log()?;
        if log.len() <= MOST_GZIPPED || writer.results == 0 || gzipped(&log)? <= MOST_GZIPPED {
            if left_out > 0 {
                crate::output::status(&format!("note: {}\n", overflow(left_out)));
            }
            return Ok(log);
        }
        match writer.steps.min(longest) {
            ..=4 => writer.results = writer.results.min(reviewed.entries.len()) / 2,
            steps => writer.steps = (steps / 4).max(4),
        }
    }
}

fn gzipped(log: &str) -> Result<usize> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    encoder.write_all(log.as_bytes())?;
    Ok(encoder.finish()?.len())
}

fn overflow(left_out: usize) -> String {
    format!(
        "the SARIF log leaves out the {left_out} least severe findings, to fit GitHub's limits; JSON holds them all"
    )
}

impl<'a> Writer<'a> {
    /// The text, and how many findings it leaves out.
    fn log(self) -> Result<(String, usize)> {
        let none = [ToolRun { tool: STATIC_TOOL.to_owned(), ..ToolRun::default() }];
        let tools = if self.reviewed.report.runs.is_empty() { &none } else { &self.reviewed.report.runs[..] };
        let mut shares = vec![Vec::new(); tools.len().min(MOST_RUNS)];
        for entry in worst_first(self.reviewed).into_iter().filter(|entry| !entry.absorbed) {
            let run = tools.iter().position(|run| run.tool == entry.tool).unwrap_or(0);
            shares[run.min(MOST_RUNS - 1)].push(entry);
        }
        let others = ToolRun { tool: "other tools".to_owned(), ..ToolRun::default() };
        let left_out = shares.iter().map(|share| share.len().saturating_sub(self.results)).sum();
        let runs = shares.into_iter().enumerate().map(|(index, entries)| {
            self.run(if index == MOST_RUNS - 1 && tools.len() > MOST_RUNS { &others } else { &tools[index] }, entries)
        });
        let schema = "https://json.schemastore.org/sarif-2.1.0.json";
        let log = Log { schema, version: "2.1.0", runs: runs.collect() };
        // Nobody reads a large log by eye, and its indentation would be most of it.
        let large = self.reviewed.entries.len() > 1000;
        let text = if large { serde_json::to_string(&log)? } else { serde_json::to_string_pretty(&log)? };
        Ok((text + "\n", left_out))
    }

    fn run(self, tool: &ToolRun, mut entries: Vec<&'a Entry>) -> Run<impl Serialize + use<'a>> {
        let left_out = entries.len().saturating_sub(self.results);
        entries.truncate(self.results);
        entries.sort_by_key(|entry| &entry.finding.place);
        let mut rules = Vec::new();
        let mut indices = FxHashMap::default();
        let mut index_of = |entry: &'a Entry| {
            *indices.entry(&entry.finding.rule).or_insert_with(|| {
                rules.push(rule(self.reviewed.rule(entry), entry));
                rules.len() - 1
            })
        };
        let results: Vec<_> = entries.into_iter().map(|entry| (entry, index_of(entry))).collect();
        let mut driver = json!({ "name": tool.tool, "rules": rules });
        if !tool.version.is_empty() {
            driver["version"] = tool.version.as_str().into();
        }
        Run {
            tool: json!({ "driver": driver }),
            invocations: [self.invocation(left_out)],
            column_kind: "utf16CodeUnits",
            results: Stream(results.into_iter().map(move |(entry, index)| self.result(entry, index))),
        }
    }

    fn invocation(self, left_out: usize) -> Value {
        let coverage = &self.reviewed.report.coverage;
        let say = |level: &str, text: &str| json!({ "level": level, "message": { "text": plain(text) } });
        let gap = |level, what, gap: &Gap| say(level, &format!("{what}: {}: {}", gap.name, shorten(&gap.reason, 2000)));
        let mut notifications: Vec<_> = self.reviewed.failures().map(|failed| gap("error", "failed", failed)).collect();
        notifications.extend(coverage.analysed.is_empty().then(|| say("error", "nothing was analysed")));
        notifications.extend((left_out > 0).then(|| say("warning", &overflow(left_out))));
        notifications.extend(
            coverage
                .unfinished
                .iter()
                .map(|(place, reason)| say("warning", &format!("unfinished: {}: {reason}", demangle(&place.function)))),
        );
        let template =
            |place: &Place| say("note", &format!("not analysed: {}: {}", place.function, super::summary::NO_CODE));
        notifications.extend(coverage.caveats.iter().map(|caveat| say("note", caveat)));
        notifications.extend(coverage.skipped.iter().map(|skipped| gap("note", "skipped", skipped)));
        notifications.extend(coverage.templates.iter().map(template));
        notifications.truncate(1000);
        let analysed = if coverage.counted == Counted::Files { "filesAnalysed" } else { "programsRun" };
        json!({
            "executionSuccessful": coverage.is_complete(),
            "toolExecutionNotifications": notifications,
            "properties": { analysed: coverage.analysed.len() },
        })
    }

    fn result(self, entry: &Entry, rule_index: usize) -> Value {
        let finding = &entry.finding;
        let mut seen = FxHashSet::default();
        let related = finding.related.iter().filter(|Note { place, message }| {
            !place.file.is_empty() && seen.insert((&place.file, place.line, place.column, message))
        });
        let related: Vec<_> = related.take(MOST_RELATED).collect();
        let mut text = plain(if finding.message.is_empty() { &finding.rule } else { &finding.message });
        for (id, note) in related.iter().enumerate() {
            let label = if note.message.is_empty() { "related" } else { &note.message };
            text += &format!("\n[{}]({id})", braces(&brackets(label)));
        }
        let mut result = json!({
            "ruleId": finding.rule,
            "ruleIndex": rule_index,
            "level": level(finding.severity),
            "message": { "text": text },
            "locations": [self.primary(entry)],
            "partialFingerprints": { "coretrace/v1": entry.fingerprint },
            "properties": { "confidence": confidence(finding.confidence) },
        });
        if let Some(cwe) = finding.cwe {
            result["properties"]["cwe"] = format!("CWE-{cwe}").into();
        }
        if entry.confirmed {
            result["properties"]["confirmed"] = true.into();
        }
        if !entry.also_reported_by.is_empty() {
            result["properties"]["alsoReportedBy"] = json!(entry.also_reported_by);
        }
        if !related.is_empty() {
            let numbered = related.iter().enumerate().map(|(id, note)| {
                let mut location = self.noted(&note.place, &note.message);
                location["id"] = id.into();
                location
            });
            result["relatedLocations"] = numbered.collect();
        }
        let steps = finding.trace.iter().map(|note| (&note.place, &note.message));
        let steps: Vec<_> =
            steps.chain([(&finding.place, &finding.message)]).filter(|s| !s.0.file.is_empty()).collect();
        if steps.len() > 1 {
            let last = steps[steps.len().saturating_sub(self.steps)..].iter();
            let step = |(place, message): &(&Place, &String)| object("location", self.noted(place, message));
            let flow = object("locations", last.map(step).collect());
            result["codeFlows"] = vec![object("threadFlows", vec![flow].into())].into();
        }
        result
    }

    /// GitHub drops a result that has no file, so one without a place borrows the nearest that is known.
    fn primary(self, Entry { finding, .. }: &Entry) -> Value {
        let others = finding.trace.iter().rev().chain(&finding.related).map(|note| &note.place);
        let report = &self.reviewed.report;
        let input = report.meta.input_files.iter().chain(&report.coverage.analysed).next();
        let input = Place { file: input.cloned().unwrap_or_else(|| "unknown".to_owned()), ..Place::default() };
        let place = [&finding.place].into_iter().chain(others).find(|place| !place.file.is_empty());
        let mut location = self.location(place.unwrap_or(&input));
        if !finding.place.function.is_empty() {
            let name = demangle(&finding.place.function);
            location["logicalLocations"] = json!([{ "fullyQualifiedName": name, "kind": "function" }]);
        }
        location
    }

    fn noted(self, place: &Place, message: &str) -> Value {
        let mut location = self.location(place);
        if !message.is_empty() {
            location["message"] = object("text", plain(message).into());
        }
        location
    }

    fn location(self, place: &Place) -> Value {
        let file = self.reviewed.file(&place.file);
        let path = if self.keep_spelling { &file.shown } else { &file.portable };
        let scheme = if path.starts_with('/') { "file://" } else { "" };
        let mut region = json!({ "startLine": place.line.max(1) });
        if let Some((start, end)) = file.editor_columns(place) {
            region["startColumn"] = start.into();
            if let Some(end) = end {
                region["endColumn"] = end.into();
            }
        }
        let uri = object("uri", format!("{scheme}{}", utf8_percent_encode(path, IN_URI)).into());
        object("physicalLocation", Value::from_iter([("artifactLocation", uri), ("region", region)]))
    }
}

/// Unlike `json!`, it does not copy the value.
fn object(key: &str, value: Value) -> Value {
    Value::from_iter([(key, value)])
}

fn rule(info: Option<&RuleInfo>, Entry { finding, .. }: &Entry) -> Value {
    let given = |text: fn(&RuleInfo) -> &String| info.map(|info| text(info).as_str()).filter(|text| !text.is_empty());
    let title = given(|info| &info.title).unwrap_or(&finding.rule);
    let help = given(|info| &info.explanation).unwrap_or(title);
    let description = help.split("\n\n").next().unwrap_or(help).split_whitespace().collect::<Vec<_>>().join(" ");
    let severity = info.map_or(finding.severity, |info| info.severity);
    let cwe = info.and_then(|info| info.cwe).or(finding.cwe);
    let mut rule = json!({
        "id": finding.rule,
        "shortDescription": { "text": shorten(&braces(title), LONGEST_DESCRIPTION) },
        "fullDescription": { "text": shorten(&braces(&description), LONGEST_DESCRIPTION) },
        "help": { "text": help, "markdown": help },
        "defaultConfiguration": { "level": level(severity) },
        "properties": match (cwe, severity) {
            (None, _) | (_, Severity::Info) => json!({ "tags": ["maintainability"] }),
            // GitHub calls 7.0 to 8.9 high, and 4.0 to 6.9 medium.
            (Some(cwe), _) => json!({
                "tags": ["security", format!("external/cwe/cwe-{cwe:03}")],
                "security-severity": if severity == Severity::Error { "8.0" } else { "5.0" },
            }),
        },
    });
    if let Some(uri) = given(|info| &info.help_uri).map(str::to_owned).or(cwe.map(cwe_url)) {
        rule["helpUri"] = uri.into();
    }
    rule
}

fn level(severity: Severity) -> &'static str {
    if severity == Severity::Info { "note" } else { super::level(severity) }
}

/// Text in which SARIF finds no link and no placeholder.
fn plain(text: &str) -> String {
    if text.contains("](") { braces(&brackets(text)) } else { braces(text) }
}

fn brackets(text: &str) -> String {
    text.replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]")
}

fn braces(text: &str) -> String {
    text.replace('{', "{{").replace('}', "}}")
}
