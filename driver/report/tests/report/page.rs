//! The HTML page, in headless Chromium.

use crate::{HOSTILE, LEAK, RULES, hostile};
use coretrace_report::{Format, STATIC_TOOL};
use serde_json::{Value, json};

#[test]
fn hostile_text_stays_text_and_the_filters_work() {
    let (project, mut report) = hostile();
    project.write("leaks.c", "leak();\n".repeat(250));
    report.add(STATIC_TOOL, RULES, project.findings(&LEAK, "leaks.c", "leak"));
    project.write("report.html", project.render(Format::Html, report));
    project.write("probe.html", include_str!("probe.html"));

    let seen = coretrace_test::browser::output_of(project.path("probe.html").as_ref());
    let seen: Value = serde_json::from_str(&html_escape::decode_html_entities(&seen)).unwrap();

    let hostile = coretrace_finding::words::printable(HOSTILE);
    let expected = json!({
        "active": ["SCRIPT"],
        "line": format!("2bad(); // {hostile}</script><script>alert(1)</script>"),
        "file": format!("{hostile},a:b#? .c"),
        "arrows": 1,
        "shown": {"first": 200, "more": 251, "level": 1, "file": 1, "search": 1, "nothing": 0},
        "browsing": {
            "printed": 251, "onPath": 1, "restored": 1, "resultsInSight": true, "saysHowToSuppress": true,
            "titleInSight": true, "wholeNumbers": true,
        },
    });
    assert_eq!(seen, expected);
}
