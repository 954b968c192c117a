//! The examples that `explain` shows: each bad one gets its rule's finding, and each good one gets none.

use super::*;
use rayon::prelude::*;

const HEADERS: &str = "alloca assert fcntl limits pthread signal stddef stdint stdio stdlib string sys/wait unistd";

#[test]
fn every_rule_has_a_bad_example_that_is_found_and_a_good_one_that_is_clean() {
    let list = Workbench::default().sh("coretrace-driver explain").expect(0).stdout;
    let rules: Vec<_> = list.lines().filter_map(|line| line.split(' ').next()).collect();
    assert!(rules.len() > 100);
    let wrong: Vec<_> = rules.par_iter().flat_map_iter(|rule| faults(rule)).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

fn faults(rule: &str) -> Vec<String> {
    let pages = Workbench::default().sh(&format!("coretrace-driver explain {rule}")).expect(0).stdout;
    // A name can stand for several rules.
    let page = &pages[pages.find(&format!("{rule}: ")).unwrap()..];
    let parts = page.split_once("\nBad:\n").and_then(|(_, rest)| rest.split_once("\nGood:\n"));
    let Some((bad, rest)) = parts else { return vec![format!("{rule} has no example in driver/report/src/examples")] };
    let (good, rest) = rest.split_once("\nTo try either, add its standard headers and run: ").unwrap();
    let command = rest.lines().next().unwrap();

    let (bad, good) = (check(command, bad), check(command, good));
    let mut faults = Vec::new();
    if !bad.findings().iter().any(|(found, ..)| found == rule) {
        faults.push(format!("{rule}: the bad example gives {:?}\n{}", bad.findings(), bad.stderr));
    }
    if good.code != 0 || !good.findings().is_empty() {
        faults.push(format!("{rule}: the good example gives {:?}\n{}", good.findings(), good.stderr));
    }
    faults
}

fn check(command: &str, code: &str) -> Outcome {
    let bench = Workbench::default();
    let first = command.split(' ').find(|word| word.starts_with("a.c")).unwrap();
    let code = if code.contains("    // ") { code.to_owned() } else { format!("    // {first}\n{code}") };
    for (name, text) in code.split("    // ").skip(1).filter_map(|file| file.split_once('\n')) {
        let headers =
            HEADERS.split(' ').chain(name.ends_with(".c").then_some("stdatomic")).filter(|_| name.contains(".c"));
        bench.write(name, &(headers.map(|header| format!("#include <{header}.h>\n")).collect::<String>() + text));
    }
    match command.split_once(" -- ") {
        Some((ours, compilers)) => bench.sh(&format!("{ours} --format=json -- {compilers}")),
        None => bench.sh(&format!("{command} --format=json --no-cache")),
    }
}
