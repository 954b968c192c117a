//! Refutation, with the built-in solver and the real Z3 and cvc5.

use coretrace_test::driver;
use coretrace_test::workbench::{Outcome, Workbench};

const ALL: [&str; 4] = ["narrow", "wide", "possible", "either"];
const REAL: [&str; 2] = ["possible", "either"];
const ALL_BUT_NARROW: [&str; 3] = ["wide", "possible", "either"];

/// The runs of one test share a cache, which must not mix their settings up.
fn scan(bench: &Workbench, flags: &str) -> Outcome {
    let usual = ["--format=json", "--fail-on=none", "--cache-dir=cache", "--smt-timeout-ms=60000", "paths.c"];
    bench.run(driver(), usual.into_iter().chain(flags.split(' ')))
}

#[track_caller]
fn reports(bench: &Workbench, flags: &str, functions: &[&str]) {
    let report = scan(bench, flags).expect(0).json();
    let found: Vec<_> = report["diagnostics"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["location"]["function"].as_str().unwrap())
        .collect();
    assert_eq!(found, functions, "{flags}");
}

#[test]
fn each_solver_drops_impossible_paths_and_no_others() {
    let bench = Workbench::with("smt");
    reports(&bench, "--smt=off --smt-backend=z3", &ALL);
    reports(&bench, "--smt=on", &ALL_BUT_NARROW);
    reports(&bench, "--smt=on --smt-backend=z3", &REAL);
    reports(&bench, "--smt=on --smt-backend=cvc5", &REAL);
    scan(&bench, "--smt --smt-backend=z3").says("findings refuted: 2;");
}

/// The built-in solver cannot tell about `wide`.
#[test]
fn the_modes_combine_two_answers() {
    let bench = Workbench::with("smt");
    for (mode, first, second, left) in [
        ("single", "interval", "z3", &ALL_BUT_NARROW[..]),
        ("portfolio", "interval", "z3", &REAL),
        ("portfolio", "z3", "interval", &REAL),
        ("cross-check", "interval", "cvc5", &REAL),
        ("dual-consensus", "z3", "interval", &ALL_BUT_NARROW),
        ("dual-consensus", "z3", "cvc5", &REAL),
    ] {
        reports(
            &bench,
            &format!("--smt --smt-mode={mode} --smt-backend={first} --smt-secondary-backend={second}"),
            left,
        );
    }
}

#[test]
fn budgets_and_rule_lists_limit_what_is_asked() {
    let bench = Workbench::with("smt");
    reports(&bench, "--smt --smt-backend=z3 --smt-budget-nodes=2", &ALL);
    reports(&bench, "--smt --smt-backend=z3 --smt-rules=recursion,stack-buffer", &ALL);
    reports(&bench, "--smt --smt-backend=z3 --smt-rules=NullPointerDereference", &ALL_BUT_NARROW);
    scan(&bench, "--smt-backend=z3").says("no solver is asked without --smt");
    scan(&bench, "--smt --smt-rules=Nul").expect(1).says("`Nul` is no static rule's id");
    scan(&bench, "--smt --smt-backend=yices").expect(1).says("interval, z3, cvc5");
}

#[test]
fn a_solver_that_fails_refutes_nothing_and_is_not_remembered() {
    let bench = Workbench::with("smt");
    let script =
        "PATH=\"$PWD/bin:$PATH\" coretrace-driver --format=json --cache-dir=cache --smt --smt-backend=z3 paths.c";
    bench.write("bin/z3", "#!/bin/sh\necho '(error \"out of memory\")'\necho unsat\n");
    let broken = bench.sh(&format!("chmod +x bin/z3; {script}")).expect(2).says("findings refuted: 0;");
    assert_eq!(broken.findings().len(), ALL.len());
    assert_eq!(bench.sh(&format!("ln -sf \"$(command -v z3)\" bin/z3; {script}")).findings().len(), REAL.len());
}

#[test]
fn no_real_fault_is_refuted() {
    let bench = Workbench::with("static");
    for backend in ["interval", "z3"] {
        let flags = format!("--no-cache --format=json --smt --smt-timeout-ms=60000 --smt-backend={backend}");
        let said = bench.sh(&format!("coretrace-driver {flags} bounds/stack.c bounds/heap.c numbers/numbers.c"));
        said.expect(2).says("findings refuted: 0;").says("timed out: 0");
    }
}
