//! The HTML page, in headless Chromium.

use crate::{HOSTILE, LEAK, RULES, hostile};
use coretrace_report::{Format, STATIC_TOOL};
use serde_json::{Value, json};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

#[test]
fn hostile_text_stays_text_and_the_filters_work() {
    let (project, mut report) = hostile();
    project.write("leaks.c", "leak();\n".repeat(250));
    report.add(STATIC_TOOL, RULES, project.findings(&LEAK, "leaks.c", "leak"));
    project.write("report.html", project.render(Format::Html, report));
    project.write("probe.html", include_str!("probe.html"));

    let mut chromium = Command::new("timeout");
    chromium.args([
        "120",
        "chromium",
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-sync",
    ]);
    chromium.args(["--disable-background-networking", "--disable-component-update", "--allow-file-access-from-files"]);
    chromium.args((project.0.path().metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    chromium
        .arg(format!("--user-data-dir={}", project.path("profile")))
        .args(["--virtual-time-budget=60000", "--dump-dom"])
        .arg(project.path("probe.html"));
    let output = chromium.output().unwrap();
    let dom = String::from_utf8_lossy(&output.stdout);
    let seen = dom.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
    let (seen, _) = seen.unwrap_or_else(|| panic!("{dom}\n{}", String::from_utf8_lossy(&output.stderr)));
    let seen: Value = serde_json::from_str(&html_escape::decode_html_entities(seen)).unwrap();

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
