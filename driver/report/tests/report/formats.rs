use crate::{OVERFLOW, Project, hostile};
use coretrace_finding::Place;
use coretrace_report::{Format, Gap, Verdict};
use pulldown_cmark::{Event, Options, Parser, Tag};
use serde_json::{Value, json};

#[test]
fn text_draws_the_path_through_the_source() {
    let project = Project::with("a.c", "void g() {\n  char b[4];\n\n\n\n\n  if (n >= 4)\n\n    put(b, n);\n}\n");
    project.write("put.c", "void put(char *p, int n) {\n  p[n] = 0;\n}\n");
    let mut finding = project.findings(&OVERFLOW, "put.c", "= 0").remove(0);
    finding.place.function = "_ZN2io3putEPci".to_owned();
    finding.trace = vec![project.note("a.c", "void", "starts"), project.note("a.c", ">=", "`n` may be 4")];
    finding.trace.push(project.note("a.c", "put", "passes `b`"));
    finding.related.push(project.note("a.c", "b[4]", "declared here"));
    let expected = "\
put.c:2:8: error: `= 0` is bad [StackBufferOverflow, CWE-121]
     ╭─ in f  a.c:1:1
   1 │ void g() {
     │ ──── (1) starts
     ┆
   7 │   if (n >= 4)
     │         ── (2) `n` may be 4
   8 │
   9 │     put(b, n);
     │     ─── (3) passes `b`
     ├─ in io::put  put.c:2:8
   2 │   p[n] = 0;
     │        ^ (4) A title
a.c:2:8: note: declared here
   2 │   char b[4];
     │        ─

";
    assert_eq!(project.render(Format::Human, project.report(&["a.c"], vec![finding])), expected);
}

#[test]
fn the_mark_stands_under_its_token_however_the_file_is_saved() {
    let long = format!("{0} bad {0}", "é".repeat(5000));
    let lines: [&[u8]; 6] = [
        b"\tx =\tbad;\r\n",
        b"/* caf\xe9 \xff */ bad;",
        "\u{feff}bad;".as_bytes(),
        "/* 日本語 é */ bad".as_bytes(),
        b"\x1b[2J\x00 bad",
        long.as_bytes(),
    ];
    for line in lines {
        let project = Project::with("a.c", line);
        let text = project.render(Format::Human, project.report(&["a.c"], project.findings(&OVERFLOW, "a.c", "bad")));
        let rows: Vec<_> = text.split('\n').collect();
        let column = |row: &str, needle| unicode_width::UnicodeWidthStr::width(&row[..row.find(needle).unwrap()]);
        assert_eq!(column(rows[2], "bad"), column(rows[3], "^^^ "), "{text}");
        assert!(rows[2].len() < 200 && !rows[2].contains(char::is_control), "{text}");
    }
}

#[test]
fn every_format_takes_a_place_that_cannot_be_shown() {
    let project = Project::with("a.c", "x\n\n");
    let at = |file: &str, line, column| Place { file: file.to_owned(), line, column, function: String::new() };
    let file = project.path("a.c");
    let places = [
        at("", 0, 0),
        at("/dev/zero", 1, 1),
        at(&file, 0, 0),
        at(&file, 1, 99),
        at(&file, 2, 0),
        at(&file, u32::MAX, 1),
    ];
    let report = || project.report(&["a.c"], places.clone().map(|place| OVERFLOW.finding(place, "oops".into())).into());
    for format in [Format::Json, Format::Sarif, Format::Html, Format::Markdown, Format::Github] {
        assert!(project.render(format, report()).matches("oops").count() >= places.len(), "{format:?}");
    }
    let text = project.render(Format::Human, report());
    for start in ["<unknown>: error", "\na.c: error", "\na.c:2: error", "\n/dev/zero:1:1: error"] {
        assert!(text.contains(start), "{text}");
    }
}

#[test]
fn json_has_the_documented_shape() {
    let project = Project::with("src/a.c", "  bad();");
    let mut report = project.report(&["src/a.c"], project.findings(&OVERFLOW, "src/../src/a.c", "bad"));
    report.coverage.failed.push(Gap::new(project.path("b.c"), "no such file"));
    let json: Value = serde_json::from_str(&project.render(Format::Json, report)).unwrap();
    let found = &json["diagnostics"][0];
    let place =
        json!({"file": "src/a.c", "function": "f", "startLine": 1, "startColumn": 3, "endLine": 1, "endColumn": 6});
    assert_eq!(found["location"], place);
    assert_eq!([&found["severity"], &found["ruleId"], &found["cwe"]], ["ERROR", "StackBufferOverflow", "CWE-121"]);
    assert_eq!(json["diagnosticsSummary"], json!({"info": 0, "warning": 0, "error": 1}));
    assert_eq!(json["coverage"]["failedFiles"], json!([{"name": "b.c", "reason": "no such file"}]));
}

#[test]
fn code_that_was_not_analysed_is_never_called_clean() {
    let project = Project::with("a.c", "");
    let mut partial = project.report(&["a.c"], Vec::new());
    partial.coverage.failed_tools.push(Gap::new("cppcheck", "it crashed"));
    let cases = [(vec![], project.report(&[], Vec::new())), (vec![], partial)];
    let slip = (vec!["--only-dir=scr"], project.report(&["a.c"], Vec::new()));
    for (flags, report) in cases.into_iter().chain([slip]) {
        let reviewed = project.review(&flags, report);
        assert_eq!(reviewed.verdict(), Verdict::Incomplete);
        for format in [Format::Markdown, Format::Html] {
            assert!(!project.reporter(&[]).unwrap().render(&reviewed, format).unwrap().contains("no findings"));
        }
    }
}

#[test]
fn hostile_text_stays_text_in_the_terminal_and_in_annotations() {
    let (project, report) = hostile();
    let text = project.render(Format::Human, report);
    assert!(!text.contains(['\u{1b}', '\u{202e}']) && !text.contains("\n::error"), "{text}");

    let (project, report) = hostile();
    let commands = project.render(Format::Github, report);
    let commands: Vec<_> = commands.lines().collect();
    assert_eq!(commands.len(), 2, "{commands:?}");
    let (properties, message) = commands[1].strip_prefix("::error ").unwrap().split_once("::").unwrap();
    let properties: Vec<_> = properties.split(',').collect();
    assert!(properties[0].contains("%250A") && properties[0].ends_with("%2Ca%3Ab#?%0A.c"), "{properties:?}");
    assert_eq!(properties[1..], ["line=2", "col=1", "endColumn=4", "title=StackBufferOverflow%2C CWE-121"]);
    assert!(message.contains("|%250A"), "{message}");
}

#[test]
fn hostile_text_stays_text_in_markdown() {
    let (project, report) = hostile();
    let markdown = project.render(Format::Markdown, report);
    let (mut headings, mut blocks) = (0, 0);
    for event in Parser::new_ext(&markdown, Options::ENABLE_TABLES) {
        match event {
            Event::Html(_) | Event::InlineHtml(_) | Event::Start(Tag::Link { .. } | Tag::Emphasis) => {
                panic!("{event:?} in {markdown}")
            }
            Event::Start(Tag::Heading { .. }) => headings += 1,
            Event::Start(Tag::CodeBlock(_)) => blocks += 1,
            _ => {}
        }
    }
    assert_eq!((headings, blocks), (2, 1), "{markdown}");
}

#[test]
fn markdown_fits_a_job_summary() {
    let project = Project::with("a.c", "bad();\n".repeat(8000));
    let text = project.render(Format::Markdown, project.report(&["a.c"], project.findings(&OVERFLOW, "a.c", "bad")));
    assert!(text.len() < 1 << 20 && text.contains("| 8000 |") && text.contains("more findings do not fit"));
}

#[test]
fn an_output_that_cannot_be_written_is_refused_before_the_work() {
    let project = Project::with("a.c", "int x;");
    assert!(project.refusal(&["--report-file=@a.c/report"]).contains("cannot write"));
    assert!(project.refusal(&["--sarif-out=@"]).contains("it is a folder"));
    assert!(project.refusal(&["--report-file=@a.c"]).contains("refusing to write a report over"));
}

#[test]
fn outputs_make_their_folders_and_follow_links() {
    let project = Project::with("real.json", "old");
    std::os::unix::fs::symlink("real.json", project.path("link.json")).unwrap();
    project.review(&["--json-out=@link.json", "--sarif-out=@new/deep/a.sarif"], project.report(&["a.c"], Vec::new()));
    assert!(std::fs::read_to_string(project.path("real.json")).unwrap().contains("diagnostics"));
    assert_eq!(std::fs::read_dir(project.path("new/deep")).unwrap().count(), 1);
}

#[test]
fn a_path_that_comes_back_shows_each_line_once() {
    let project = Project::with("a.c", "void g() { inner(); }\nvoid f() { outer(); bad(); }\n");
    let mut finding = project.findings(&OVERFLOW, "a.c", "bad").remove(0);
    let mut inner = project.note("a.c", "inner", "second");
    inner.place.function = "g".to_owned();
    finding.trace = vec![project.note("a.c", "outer", "first"), inner];
    let text = project.render(Format::Human, project.report(&["a.c"], vec![finding]));
    assert_eq!([text.matches("void f()").count(), text.matches("void g()").count()], [1, 1], "{text}");
    assert!(["(1) first", "(2) second", "(3) "].iter().all(|step| text.contains(step)), "{text}");
}
