//! The shipped models, against the libraries that they describe.

use anyhow::Result;
use coretrace_analysis::{ModelFormat, Models};
use coretrace_test::{checkout, fixture, libc};
use rayon::prelude::*;

#[test]
fn each_function_of_libc_has_a_model_or_a_reason() -> Result<()> {
    let list = std::fs::read_to_string(checkout().join("models/unmodelled.txt"))?;
    let mut names = String::new();
    for group in list.split("\n\n") {
        assert!(group.starts_with("# "), "these have no reason: {group}");
        names.extend(group.lines().filter(|line| !line.starts_with('#')).flat_map(|line| [line, " "]));
    }
    let (shipped, mut excused, declared) = (Models::shipped(), Models::default(), libc::declared()?);
    excused.load(ModelFormat::Native, &format!("version 1 {names}() {{}}")).expect("the list holds only names");
    assert!(declared.len() > 2000, "only {} functions were found in the headers", declared.len());
    let left: Vec<_> = declared.iter().filter(|name| !shipped.describes(name) && !excused.describes(name)).collect();
    assert!(left.is_empty(), "give these a model, or a reason in models/unmodelled.txt: {left:?}");
    let stale: Vec<_> = names.split_whitespace().filter(|name| shipped.describes(name)).collect();
    assert!(stale.is_empty(), "these have models, so take them out of models/unmodelled.txt: {stale:?}");
    Ok(())
}

#[test]
fn the_findings_are_the_same_when_optimised_and_fortified() -> Result<()> {
    let arguments = ["-O2", "-D_FORTIFY_SOURCE=2"].map(|flag| format!("--compile-arg={flag}"));
    let fixtures = fixture::all()?.into_par_iter().filter(|it| it.name.starts_with("libraries/") && !it.is_cxx());
    fixture::all_pass(fixtures.map(|fixture| fixture.with(&arguments).check_driver()).collect())
}
