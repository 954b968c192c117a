//! A leak belongs to the exit that leaks.

use crate::{LEAK, Project};
use coretrace_finding::Finding;
use coretrace_report::{Report, Reviewed};

const OLD: &str = "int f() {\n  p = take();\n  if (a)\n    return -1;\n  one();\n  two();\n  give(p);\n}\n";

/// One finding for each `return`.
fn scan(project: &Project) -> Report {
    let leak = project.findings(&LEAK, "a.c", "take").remove(0);
    let exits = project.places("a.c", "return").into_iter();
    project.report(&["a.c"], exits.map(|exit| Finding { exit: Some(exit), ..leak.clone() }).collect())
}

fn exits(reviewed: &Reviewed) -> Vec<u32> {
    reviewed.entries.iter().map(|entry| entry.finding.exit.as_ref().unwrap().line).collect()
}

fn with_second_exit() -> String {
    OLD.replace("  two();", "  if (b)\n    return -1;\n  two();")
}

#[test]
fn a_baseline_hides_the_old_exit_and_not_a_new_one() {
    let project = Project::with("a.c", OLD);
    project.review(&["--write-baseline=@b.json"], scan(&project));
    let new_in = |text: &str| {
        project.write("a.c", text);
        exits(&project.review(&["--baseline=@b.json"], scan(&project)))
    };
    assert_eq!(new_in(&OLD.replace("if (a)", "log();\nif (a && c)")), [0; 0]);
    assert_eq!(new_in(&with_second_exit()), [7]);
    assert_eq!(new_in(&with_second_exit().replacen("return -1", "goto out", 1)), [7]);
}

#[test]
fn a_baseline_from_before_exits_hides_them_all_until_it_is_rewritten() {
    let project = Project::with("a.c", with_second_exit());
    let without_exit = project.report(&["a.c"], project.findings(&LEAK, "a.c", "take"));
    project.review(&["--write-baseline=@b.json"], without_exit);
    let reviewed = project.review(&["--baseline=@b.json"], scan(&project));
    assert_eq!((exits(&reviewed), reviewed.fixed), (vec![], 0));

    project.review(&["--write-baseline=@b.json"], scan(&project));
    project.write("a.c", with_second_exit().replace("  give", "  if (c) return 2;\n  give"));
    assert_eq!(exits(&project.review(&["--baseline=@b.json"], scan(&project))), [9]);
}

#[test]
fn a_comment_hides_one_exit_or_the_acquisition_with_all() {
    let left = |old: &str| {
        let project =
            Project::with("a.c", with_second_exit().replacen(old, &format!("{old} // coretrace-ignore all: why"), 1));
        let reviewed = project.review(&[], scan(&project));
        assert!(reviewed.entries.windows(2).all(|pair| pair[0].fingerprint != pair[1].fingerprint));
        exits(&reviewed)
    };
    assert_eq!([left("one();"), left("return -1;"), left("take();")], [vec![4, 7], vec![7], vec![]]);
}
