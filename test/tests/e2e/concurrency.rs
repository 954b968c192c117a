//! The concurrency rules beyond what `static_fixtures` checks.

use anyhow::Result;
use coretrace_test::corpus;
use coretrace_test::fixture;
use coretrace_test::scan::{clang_path, clangs};
use rayon::prelude::*;
use std::process::Command;

#[test]
fn the_cxx_fixtures_give_the_same_findings_with_libcxx() -> Result<()> {
    let has_libcxx = |&major: &u32| {
        let probe = ["-stdlib=libc++", "-include", "__config", "-fsyntax-only", "-xc++", "/dev/null"];
        corpus::run(Command::new(clang_path(major)).args(probe)).is_ok()
    };
    let Some(major) = clangs().into_iter().find(has_libcxx) else {
        eprintln!("skipped: no clang here finds libc++");
        return Ok(());
    };
    let arguments = [format!("--clang={major}"), "--compile-arg=-stdlib=libc++".to_owned()];
    let fixtures = fixture::all()?.into_par_iter().filter(|it| it.name.starts_with("concurrency/") && it.is_cxx());
    fixture::all_pass(fixtures.map(|fixture| fixture.with(&arguments).check_driver()).collect())
}
