use crate::{OVERFLOW, Project, lines};
use coretrace_report::Reviewed;

fn review(project: &Project, flags: &[&str], names: &[&str]) -> Reviewed {
    let findings = names.iter().flat_map(|name| project.findings(&OVERFLOW, name, "bad")).collect();
    project.review(flags, project.report(names, findings))
}

fn notices(reviewed: &Reviewed) -> Vec<String> {
    reviewed.notices.iter().map(|notice| format!("{} {}", notice.place.line, notice.message)).collect()
}

#[test]
fn a_comment_covers_its_line_or_the_next_statement() {
    let text = "bad(); // coretrace-ignore StackBufferOverflow: on purpose\r\n\
                bad();\r\n\
                /* coretrace-ignore data-race, StackBufferOverflow: a long\r\n   reason */\r\n\
                call(1,\r\n     bad());\r\n\
                bad();\r\n\
                bad(\"// coretrace-ignore all: in a string\");\r\n";
    let reviewed = review(&Project::with("a.c", text), &[], &["a.c"]);
    assert_eq!((lines(&reviewed), reviewed.hidden.suppressed, notices(&reviewed)), (vec![2, 7, 8], 2, vec![]));
}

#[test]
fn a_comment_may_cover_its_file() {
    let project = Project::with("a.c", "bad();\n// coretrace-ignore-file all: generated\nbad();\nbad();");
    assert_eq!(review(&project, &[], &["a.c"]).hidden.suppressed, 3);
}

#[test]
fn a_comment_without_a_reason_or_a_finding_is_reported() {
    let text = "bad(); /* coretrace-ignore StackBufferOverflow */\n\
                bad(); // coretrace-ignore StackOverflow: a slip\n\
                good(); // coretrace-ignore data-race: fixed since\n";
    let project = Project::with("a.c", text);
    let reviewed = review(&project, &[], &["a.c"]);
    let expected = [
        "1 this suppression is not applied: write `coretrace-ignore RULE: reason`",
        "2 unused suppression: it hides nothing, and `StackOverflow` is not a rule of the tools that ran",
        "3 unused suppression: it hides nothing",
    ];
    assert_eq!((lines(&reviewed), notices(&reviewed)), (vec![1, 2], expected.map(String::from).into()));
    assert_eq!(notices(&review(&project, &["--rules=-data-race"], &["a.c"])), expected[..2]);
}

#[test]
fn paths_are_matched_as_git_matches_them() {
    let project = Project::with("vendor/z/a.c", "bad();");
    project.write("src/vendor.c", "\nbad();");
    let shown = |flag| lines(&review(&project, &[flag], &["vendor/z/a.c", "src/vendor.c"]));
    for flag in
        ["--suppress=vendor/", "--suppress=z", "--suppress=/vendor", "--suppress=@vendor/**/*.c:StackBufferOverflow"]
    {
        assert_eq!(shown(flag), [2], "{flag}");
    }
    assert_eq!(shown("--suppress=./z"), [2, 1]);
    assert_eq!(shown("--suppress=*:data-race"), [2, 1]);
    assert_eq!(shown("--suppress=*:StackBufferOverflow"), [0; 0]);
}

#[test]
fn the_ignore_file_is_found_and_its_stale_lines_are_reported() {
    let project = Project::with("a.c", "bad();");
    project.write("tools/b.c", "");
    project.write(".coretrace-ignore", "\u{feff}# why\r\na.c: StackBufferOverflow  # known\r\n\r\ngone/\r\ntools/\r\n");
    let reviewed = review(&project, &[], &["a.c"]);
    assert_eq!(reviewed.hidden.suppressed, 1);
    assert_eq!(notices(&reviewed), ["4 unused suppression `gone/`: it hides nothing"]);
    project.write(".coretrace-ignore", "\nsrc/[a");
    assert!(project.refusal(&[]).contains(".coretrace-ignore:2: bad suppression `src/[a`"));
}

#[test]
fn a_comment_above_a_function_covers_it() {
    let text = "// coretrace-ignore all: why\nstatic int\nf(int a)\n{\n  if (a) { bad(); }\n  bad();\n}\nint g() { bad(); }\n\
        // coretrace-ignore all: why\nS::S() : a{1}, b{2} {\n  one();\n  bad();\n}\n\
        // coretrace-ignore all: why\nnamespace n {\n  int h() { bad(); }\n}\n";
    let project = Project::with("a.c", text);
    assert_eq!(
        lines(&project.review(&[], project.report(&["a.c"], project.findings(&OVERFLOW, "a.c", "bad")))),
        [8, 16]
    );
}

#[test]
fn a_comment_in_a_macro_covers_its_uses() {
    let header = "#define USE_INSIDE(p) do { \\\n  p[4] = 0; /* coretrace-ignore StackBufferOverflow: why */ \\\n} while (0)\n\
        // coretrace-ignore StackBufferOverflow: why\n#define USE_ABOVE(p) p[4]\n\
        #define USE_NESTED(p) USE_ABOVE(p)\n#define USE_PLAIN(p) p[4]\n";
    let project = Project::with("a.c", "USE_INSIDE(a);\nUSE_ABOVE(a);\nUSE_NESTED(a);\nUSE_PLAIN(a);\n");
    project.write("a.h", header);
    let mut report = project.report(&["a.c"], project.findings(&OVERFLOW, "a.c", "USE_"));
    report.coverage.headers.push(project.path("a.h"));
    let reviewed = project.review(&[], report);
    assert_eq!((lines(&reviewed), reviewed.notices), (vec![4], vec![]));
}
