//! `exec`: runs any command, and reports for every instrumented process under it.

use crate::launch::{HEADING, LaunchArgs, Shown, Subject};
use crate::{RULES, TOOL, record};
use anyhow::{Context, Result};
use coretrace_report::{Counted, FailOn, Gap, Report, ReportArgs, Reporter};
use std::ffi::OsString;
use std::process::{Command, ExitCode};

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ExecArgs {
    #[command(flatten)]
    pub launch: LaunchArgs,
    /// Add the runtime's events to the report, one a line
    #[arg(long, help_heading = HEADING)]
    pub show_events: bool,
    #[command(flatten)]
    pub report: ReportArgs,
    /// The command and its arguments, such as ctest
    #[arg(required = true, trailing_var_arg = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

pub fn exec(args: ExecArgs) -> Result<ExitCode> {
    let reporter = Reporter::new(&args.report, &[RULES], FailOn::Warning)?;
    coretrace_toolchain::Install::current()?.require_runtime()?;
    let (program, rest) = args.command.split_first().context("give a command after `--`")?;
    let name = program.to_string_lossy();
    let mut command = Command::new(program);
    command.args(rest);

    let mut report = Report::default();
    report.coverage.counted = Counted::Programs;
    report.meta.tool = TOOL.to_owned();
    let shown = Shown { show_events: args.show_events, show_output: false };
    let (findings, failure) = match args.launch.observe(command, Subject::Command, &shown) {
        Err(error) => (Vec::new(), Some(format!("{error:#}"))),
        Ok(mut ran) => {
            let failure = match (ran.failure(), ran.remark()) {
                (Some(why), _) if ran.record.programs.is_empty() => {
                    Some(format!("{why}; build with coretrace-cc, coretrace-c++ or the CMake toolchain file"))
                }
                (None, Some(remark)) if !ran.record.findings.is_empty() => {
                    ran.record.caveats.insert(remark);
                    None
                }
                (failure, remark) => failure.or(remark),
            };
            report.summary = ran.show(&shown);
            report.extra.insert("command".to_owned(), ran.describe(&shown));
            report.extra.insert("collection".to_owned(), ran.record.collection.to_json());
            report.coverage.analysed.extend(ran.record.programs);
            record::tell(ran.record.caveats, &mut report);
            (ran.record.findings, failure)
        }
    };
    report.coverage.failed_tools.extend(failure.map(|why| Gap::new(name, why)));
    report.add(TOOL, RULES, findings);
    Ok(reporter.finish(report)?.exit_code())
}
