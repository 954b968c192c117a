//! `runtime-analyzer`: `run`, with that tool's lines and exit codes.

use anyhow::Result;
use clap::Parser;
use coretrace_dynamic::{Collection, Program, RULES, RunArgs, State, build_and_run, run_report};
use coretrace_finding::Finding;
use coretrace_finding::words::printable;
use coretrace_report::{Entry, FailOn, Format, Reporter, Reviewed, Verdict, level, output};
use std::collections::HashSet;
use std::ffi::OsString;
use std::process::ExitCode;

const NAME: &str = "runtime-analyzer";
const FINDINGS: u8 = 1;
const FAILURE: u8 = 2;

/// Builds a C or C++ program with instrumentation, runs it, and reports its memory errors
#[derive(Parser)]
#[command(name = NAME, version, after_help = "Exit codes: 0 clean, 1 findings, 2 it could not be built or run")]
struct Cli {
    #[command(flatten)]
    args: RunArgs,
}

pub fn main(words: &[OsString]) -> ExitCode {
    ExitCode::from(match Cli::try_parse_from(words).map(|cli| run(cli.args)) {
        Ok(Ok(code)) => code,
        Ok(Err(error)) => {
            output::status(&format!("{NAME}: error: {error:#}\n"));
            FAILURE
        }
        Err(usage) => {
            _ = usage.print();
            if usage.use_stderr() { FAILURE } else { 0 }
        }
    })
}

fn run(mut args: RunArgs) -> Result<u8> {
    match args.test_dir.is_empty() {
        true => args.output.get_or_insert_with(|| format!("{NAME}.out").into()),
        false => args.output_dir.get_or_insert_with(|| format!("{NAME}-artifacts").into()),
    };
    args.output.iter().try_for_each(|program| output::guard(program, output::Content::Program))?;
    args.report.keep_spelling = true;
    let reporter = Reporter::new(&args.report, &[RULES], FailOn::Warning)?;
    let programs = build_and_run(&args)?;
    let reviewed = reporter.review(run_report(&args, &programs))?;
    let text = text(&args, &programs, &reviewed);
    if programs.iter().all(|program| matches!(program.state, State::Built)) {
        let format = reporter.format();
        output::print(&if format == Format::Human { text } else { reporter.render(&reviewed, format)? })?;
        return Ok(0);
    }
    let failed = programs.iter().filter_map(Program::ran).any(|ran| !ran.finished.success());
    Ok(match reporter.deliver(&reviewed, Some(&text))? {
        Verdict::Incomplete => FAILURE,
        Verdict::Findings => FINDINGS,
        Verdict::Clean => u8::from(failed && args.strict_test_exit && !args.test_dir.is_empty()),
    })
}

fn text(args: &RunArgs, programs: &[Program], reviewed: &Reviewed) -> String {
    let batch = !args.test_dir.is_empty();
    let (mut text, mut collection) = (String::new(), Collection::default());
    let fault = |found: &Finding| (reviewed.locate(&found.place), found.rule.clone());
    for program in programs {
        let own: HashSet<_> = program.ran().iter().flat_map(|ran| &ran.record.findings).map(fault).collect();
        let entries: Vec<_> = reviewed.entries.iter().filter(|entry| own.contains(&fault(&entry.finding))).collect();
        let mut facts: Vec<_> = program.binary.iter().map(|path| format!("binary={}", path.display())).collect();
        if let Some(ran) = program.ran() {
            let [exit_code, timed_out, _] = ran.facts();
            facts.extend([exit_code, timed_out, format!("findings={}", entries.len())]);
            collection += &ran.record.collection;
            if let Some(remark) = ran.remark().filter(|_| ran.finished.timed_out && ran.failure().is_none()) {
                output::status(&format!("{NAME}: {remark}\n"));
            }
        }
        if batch {
            facts = vec![format!("[{}] {} {}", program.mark(), program.name(), facts.join(" "))];
        }
        text.extend(facts.iter().map(|fact| format!("{NAME}: {}\n", printable(fact))));
        text.extend(entries.into_iter().map(|entry| finding(reviewed, entry)));
        text.extend(program.ran().filter(|_| batch).map(|ran| ran.show(&args.shown)));
    }
    if let Some(counts) = reviewed.report.summary.lines().rfind(|line| batch && line.starts_with("tests=")) {
        text += &format!("{NAME}: batch {counts} findings={}\n", reviewed.entries.len());
    }
    if let Some(ran) = programs.iter().find_map(Program::ran) {
        text += &format!("{NAME}: {collection}");
        text.extend((!batch).then(|| ran.show(&args.shown)));
    }
    text
}

fn finding(reviewed: &Reviewed, Entry { finding, .. }: &Entry) -> String {
    let cwe = finding.cwe.map(|cwe| format!(", CWE-{cwe}")).unwrap_or_default();
    let (place, level) = (reviewed.locate(&finding.place), level(finding.severity));
    let heading = format!("  {place}: {level}: {} [{}{cwe}]", finding.message, finding.rule);
    let notes =
        finding.related.iter().map(|note| format!("    {}: note: {}", reviewed.locate(&note.place), note.message));
    [heading].into_iter().chain(notes).map(|line| printable(&line).into_owned() + "\n").collect()
}
