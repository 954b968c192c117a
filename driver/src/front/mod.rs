//! One front door: chooses among the built-in analyses and other tools, and sends the report where it is wanted.

mod api;
mod args;
pub(crate) mod entries;
pub(crate) mod json_config;
pub(crate) mod manual;
mod others;
mod platform;
mod selection;

pub use args::{FrontArgs, Ipc};
pub use manual::Manual;

use crate::revision::Revision;
use crate::status::Status;
use crate::{Args, ModelArgs, analyse, rules};
use anyhow::{Context, Result, ensure};
use coretrace_finding::words::printable;
use coretrace_report::{FailOn, Report, ReportArgs, Reporter, Reviewed, Verdict, output};
use coretrace_toolchain::Cancel;
use coretrace_tools::Outcome;
use selection::Selection;
use std::io::Write;
use std::os::unix::net::UnixStream;
use std::path::Path;

/// Runs every analysis that `args` select, and reviews the findings. It prints no report and writes no file.
pub fn check(args: &Args) -> Result<Reviewed> {
    review(args, &mut reporter(args, FailOn::Error)?)
}

fn reporter(args: &Args, fail_on: FailOn) -> Result<Reporter> {
    let ModelArgs { model, resource_model, escape_model, buffer_model } = &args.models;
    let lists = [model, resource_model, escape_model, buffer_model, &args.stack.stack_model, &args.build.files];
    let protected = lists.into_iter().flatten().chain(&args.config).chain(&args.annot).chain(&args.build.compdb);
    Reporter::new(&ReportArgs { protected: protected.cloned().collect(), ..args.report.clone() }, &rules(), fail_on)
}

fn review(args: &Args, reporter: &mut Reporter) -> Result<Reviewed> {
    let Some(name) = &args.changed_since else { return reporter.review(gather(args, reporter)?.0) };
    let selection = Selection::of(args)?;
    ensure!(
        !selection.dynamic && selection.others.is_empty(),
        "--changed-since compares the built-in static rules alone"
    );
    let has_binaries = !others::list(&args.build)?.binaries.is_empty();
    ensure!(!has_binaries, "--changed-since needs sources: a binary cannot be read as it was at {name}");
    let revision = Revision::read(name, args.build.repo_root.as_deref().unwrap_or(Path::new(".")))?;
    let mut report = gather(args, reporter)?.0;
    if report.runs.iter().any(|run| !run.findings.is_empty()) || !report.coverage.unfinished.is_empty() {
        let earlier = check(&revision.arguments(args))?;
        for gap in &earlier.report.coverage.failed {
            output::status(&format!("note: {} fails at {name}, so its findings count as new\n", printable(&gap.name)));
        }
        if let Some(file) = &revision.build_file {
            let status = Status::new(&args.build);
            status.caveat(format!(
                "{} has changed, but {name} is compiled with today's flags and generated files: a finding that those bring \
                 counts as old",
                status.name(file)
            ));
            report.coverage.caveats.extend(status.take_caveats());
        }
        reporter.compare_with(&earlier);
    }
    reporter.review(report)
}

/// The report, and what came of each external tool. Their findings have moved into the report.
fn gather(args: &Args, reporter: &Reporter) -> Result<(Report, Vec<Outcome>)> {
    let selection = Selection::of(args)?;
    let (own, python) = others::split_inputs(args, &selection);
    let (report, outcomes) = std::thread::scope(|scope| {
        let cancel = Cancel::current();
        let others = scope.spawn(|| {
            Cancel::obey(cancel);
            others::run(args, own.as_ref(), &python, &selection)
        });
        let report = own.as_ref().filter(|_| selection.is_built_in()).map(|own| analyse(own, reporter)).transpose();
        (report, others.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    });
    let mut report = report?.unwrap_or_default();
    selection.keep_chosen(&mut report);
    let outcomes = outcomes?.add_to(&mut report, args);
    Ok((report, outcomes))
}

/// The main command. `text` may give the human format another form.
pub(crate) fn command(args: &Args, fail_on: FailOn, text: impl FnOnce(&Reviewed) -> Option<String>) -> Result<Verdict> {
    if args.front.ipc == Ipc::Serve {
        return api::serve(args).map(|()| Verdict::Clean);
    }
    let mut reporter = reporter(args, fail_on)?;
    let path = args.front.ipc_path.as_deref().unwrap_or(Path::new("/tmp/coretrace_ipc"));
    let cannot_send = || format!("cannot send the report to the socket {}", path.display());
    let socket =
        (args.front.ipc == Ipc::Socket).then(|| UnixStream::connect(path)).transpose().with_context(cannot_send)?;

    let reviewed = review(args, &mut reporter)?;
    let text = text(&reviewed);
    let verdict = reporter.deliver(&reviewed, text.as_deref())?;
    if let Some(mut socket) = socket {
        let report = reporter.document(&reviewed, reporter.format(), text.as_deref())?;
        socket.write_all(report.as_bytes()).with_context(cannot_send)?;
    }
    Ok(verdict)
}
