//! A finding does not depend on whether a callee is small enough to inline.

use anyhow::Result;
use coretrace_test::accuracy::{CLASSES, Case, write_suite};
use coretrace_test::corpus::run;
use coretrace_test::padding::pad_all;
use coretrace_test::{checkout, fixture};
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::process::Command;

fn assert_nearly_all_stay(scores: Vec<(usize, Vec<String>, Vec<String>)>) {
    let all: usize = scores.iter().map(|score| score.0).sum();
    let lost: Vec<_> = scores.iter().flat_map(|score| &score.1).collect();
    let added: Vec<_> = scores.iter().flat_map(|score| &score.2).collect();
    println!("{} of {all} findings stay", all - lost.len());
    assert!(added.is_empty() && 100 * lost.len() <= 3 * all, "of {all} findings: {added:#?} {lost:#?}");
}

#[test]
fn the_fixtures_findings_stay_when_every_function_is_padded() -> Result<()> {
    let copy = tempfile::tempdir()?;
    run(Command::new("cp").arg("-R").arg(checkout().join("test/fixtures/static/.")).arg(copy.path()))?;
    pad_all(copy.path())?;
    let scores = fixture::all()?.into_par_iter().map(|fixture| fixture.moved_to(copy.path())?.score());
    assert_nearly_all_stay(scores.collect::<Result<_>>()?);
    Ok(())
}

#[test]
fn the_generated_cases_findings_stay_when_every_function_is_padded() -> Result<()> {
    let suite = tempfile::tempdir()?;
    let cases: Vec<_> = (0..CLASSES.len()).map(|number| Case::new(2, number)).collect();
    let programs: Vec<_> = write_suite(suite.path(), &cases)?.into_iter().flatten().collect();
    let scan = || -> Result<Vec<BTreeSet<_>>> {
        let found = programs.par_iter().map(|program| {
            let name = |it: coretrace_test::scan::Warning| {
                format!("{}:{} {}", program.folder.join(it.file).display(), it.line, it.rule)
            };
            Ok(program.scan(false)?.into_iter().map(name).collect())
        });
        found.collect()
    };
    let before = scan()?;
    pad_all(suite.path())?;
    let score = |(before, after): (BTreeSet<_>, BTreeSet<_>)| {
        (before.len(), Vec::from_iter(&before - &after), Vec::from_iter(&after - &before))
    };
    assert_nearly_all_stay(before.into_iter().zip(scan()?).map(score).collect());
    Ok(())
}
