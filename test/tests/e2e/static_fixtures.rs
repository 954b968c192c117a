//! The marked programs of `test/fixtures/static`.

use anyhow::Result;
use coretrace_test::fixture::{self, Fixture};
use coretrace_test::scan::clangs;
use coretrace_test::workbench::Workbench;
use rayon::prelude::*;

#[test]
fn the_driver_reports_the_marked_lines_and_no_others() -> Result<()> {
    fixture::all_pass(fixture::all()?.par_iter().map(Fixture::check_driver).collect())
}

/// `lab fixtures --bare` runs them all.
#[test]
fn the_bare_plugin_agrees_on_a_sample_in_each_clang_and_at_each_level() -> Result<()> {
    const SAMPLE: usize = 5;
    let fixtures: Vec<_> = fixture::all()?.into_iter().filter(Fixture::suits_bare_plugin).collect();
    let sample = fixtures.iter().step_by(fixtures.len().div_ceil(SAMPLE).max(1));
    let settings: Vec<_> = clangs().into_iter().flat_map(|major| [(major, "-O0"), (major, "-O2")]).collect();
    let runs: Vec<_> = sample.flat_map(|fixture| settings.iter().map(move |setting| (fixture, setting))).collect();
    fixture::all_pass(
        runs.par_iter().map(|(fixture, (major, level))| fixture.check_bare_plugin(*major, level)).collect(),
    )
}

#[test]
fn a_leak_names_the_call_that_is_taken_not_to_keep_it_and_the_one_that_spares_it() {
    let bench = Workbench::default();
    bench.write("loans.c", include_str!("../../fixtures/static/lifetime/loans.c"));
    bench
        .sh("coretrace-driver loans.c")
        .says("warning: `buffer` from `malloc` is not released")
        .says("note: this call is taken not to keep it")
        .says("error: `cell` from `malloc` is not released")
        .says("note: `forget` does not release it");
}
