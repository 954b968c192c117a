//! `run_analysis`: one analysis in the served folder, and its answer.

mod confine;
mod request;

use crate::{Args, rules};
use anyhow::Result;
use coretrace_report::{Entry, FailOn, Format, Reporter, Reviewed, confidence, level};
use coretrace_server::{Code, Refusal};
use coretrace_tools::Outcome;
use serde_json::{Map, Value, json};

/// Serves the current folder.
pub fn serve(args: &Args) -> Result<()> {
    let jobs = args.build.jobs.0.map_or_else(std::thread::available_parallelism, Ok)?;
    let server = args.clone();
    // One slow request must not hold up all the others, even on one core.
    coretrace_server::serve(&args.front.server, jobs.get().max(4), Box::new(move |params| answer(&server, params)))
}

fn answer(server: &Args, params: Map<String, Value>) -> Result<Value, Refusal> {
    let args = request::arguments(server, params)?;
    let invalid = |error| Code::InvalidParams.because(error);
    let reporter = Reporter::new(&args.report, &rules(), FailOn::Error).map_err(invalid)?;
    let analyse = || {
        let (report, outcomes) = super::gather(&args, &reporter)?;
        let reviewed = reporter.review(report)?;
        reporter.save(&reviewed, None)?;
        let mut result = result(&reviewed, outcomes);
        if reporter.format() == Format::Sarif {
            result["sarif"] = serde_json::from_str(&reporter.render(&reviewed, Format::Sarif)?)?;
        }
        anyhow::Ok(result)
    };
    analyse().map_err(|error| Code::InternalError.because(error))
}

fn result(reviewed: &Reviewed, outcomes: Vec<Outcome>) -> Value {
    let diagnostic = |entry @ Entry { finding, .. }: &Entry| {
        let note = |note: &coretrace_finding::Note| {
            let (file, line, column) = (&reviewed.file(&note.place.file).shown, note.place.line, note.place.column);
            json!({ "file": file, "line": line, "column": column, "message": note.message })
        };
        json!({
            "tool": entry.tool,
            "rule_id": finding.rule,
            "file": reviewed.file(&finding.place.file).shown,
            "line": finding.place.line,
            "column": finding.place.column,
            "severity": level(finding.severity),
            "message": finding.message,
            "cwe": finding.cwe.map(|cwe| format!("CWE-{cwe}")),
            "confidence": confidence(finding.confidence),
            "related": finding.related.iter().map(note).collect::<Value>(),
            "trace": finding.trace.iter().map(note).collect::<Value>(),
            "fingerprint": entry.fingerprint,
            "confirmed": entry.confirmed,
            "also_reported_by": entry.also_reported_by,
        })
    };
    let report = &reviewed.report;
    let coverage = &report.coverage;
    let unread: Vec<_> = outcomes.iter().filter(|outcome| outcome.unread).map(|outcome| &outcome.run.tool).collect();
    let mut failed: Vec<_> =
        coverage.failed_tools.iter().map(|gap| &gap.name).filter(|t| !unread.contains(t)).collect();
    let mut outputs = Map::new();
    for tool in report.runs.iter().map(|run| &run.tool) {
        let printed: Value = match outcomes.iter().find(|outcome| outcome.run.tool == *tool) {
            Some(outcome) => outcome.outputs.iter().map(|(stream, text)| output(stream, text)).collect(),
            None => {
                failed.extend((!coverage.failed.is_empty()).then_some(tool));
                coverage.failed.iter().map(|gap| output("stderr", &format!("{}: {}", gap.name, gap.reason))).collect()
            }
        };
        outputs.insert(tool.clone(), printed);
    }
    json!({
        "diagnostics": reviewed.entries.iter().map(diagnostic).collect::<Value>(),
        "diagnostics_summary_total": reviewed.totals(),
        "gate": {
            "fail_on": reviewed.fail_on,
            "exit_code": reviewed.verdict() as u8,
            "failed_tools": failed,
            "unread_tools": unread,
        },
        "uninterpreted_tools": unread,
        "outputs": outputs,
        "coverage": {
            "analysed": coverage.analysed,
            "skipped": coverage.skipped,
            "failed": coverage.failed,
            "failed_tools": coverage.failed_tools,
            "caveats": coverage.caveats,
        },
    })
}

fn output(stream: &str, text: &str) -> Value {
    let message = serde_json::from_str(text).ok().filter(Value::is_object).unwrap_or_else(|| text.into());
    json!({ "stream": stream, "message": message })
}
