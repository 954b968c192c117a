//! A baseline or a list of suppressions is refused, or can be applied to findings.

#![no_main]

use coretrace_fuzz::{MODELS, SAMPLE, analyse, saved, scratch};
use coretrace_report::{FailOn, Format, Report, ReportArgs, Reporter, STATIC_TOOL};
use std::sync::LazyLock;

static FOUND: LazyLock<coretrace_analysis::Outcome> = LazyLock::new(|| analyse(&SAMPLE, &MODELS));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (file, base_dir) = (Some(saved("list", bytes)), Some(scratch().to_owned()));
    let usual = ReportArgs { base_dir, write_baseline: Some(scratch().join("new.json")), ..ReportArgs::default() };
    for args in [ReportArgs { baseline: file.clone(), ..usual.clone() }, ReportArgs { suppressions: file, ..usual }] {
        let Ok(reporter) = Reporter::new(&args, &coretrace_driver::rules(), FailOn::Error) else { continue };
        let mut report = Report::default();
        report.add(STATIC_TOOL, coretrace_analysis::RULES, FOUND.findings.clone());
        let reviewed = reporter.review(report).expect("what was read can be applied");
        reporter.document(&reviewed, Format::Sarif, None).expect("a report can be written");
    }
});
