//! Other analyzers, the JSON config file, and the driver as a library.

use coretrace_test::workbench::Workbench;
use coretrace_test::{checkout, driver};
use serde_json::{Value, json};
use std::io::Read;
use std::os::unix::net::UnixListener;

pub fn project() -> Workbench {
    let bench = Workbench::with("front");
    bench.write("clean.c", "int main(void) { return 0; }\n");
    bench
}

/// `tool rule line` for each finding.
fn listed(report: &Value) -> Vec<String> {
    let line = |found: &Value| format!("{} {} {}", found["tool"], found["ruleId"], found["location"]["startLine"]);
    report["diagnostics"].as_array().unwrap().iter().map(|found| line(found).replace('"', "")).collect()
}

/// A config file that makes a shell script stand for a tool.
fn stand_in(bench: &Workbench, name: &str, script: &str, mut keys: Value) {
    bench.write("conf/tool.sh", &format!("#!/bin/sh\n{script}\n"));
    bench.sh("chmod +x conf/tool.sh").expect(0);
    keys["path"] = "./tool.sh".into();
    bench.write("conf/c.json", &json!({ "schema_version": 1, "tools": { name: keys } }).to_string());
}

#[test]
fn cppcheck_gets_the_macros_and_merges_with_our_finding() {
    let bench = project();
    let report =
        bench.sh("coretrace-driver twice.c -DSIZE=4 --invoke coretrace,cppcheck --format=json").expect(2).json();
    assert_eq!(listed(&report), ["coretrace ResourceLifetime.DoubleRelease 7"]);
    assert_eq!(report["diagnostics"][0]["alsoReportedBy"], json!([{"tool": "cppcheck", "ruleId": "doubleFree"}]));

    let ctrace = "ctrace --input twice.c -DSIZE=4 --invoke cppcheck,ctrace_stack_analyzer";
    bench.sh(ctrace).expect(2).says("coretrace: 2 errors");
    assert_eq!(bench.sh(&format!("{ctrace} --sarif-format")).json()["runs"][1]["results"], json!([]));

    bench.write("sized.c", "void f(void) { char a[SIZE]; a[4] = 0; }");
    bench.sh("coretrace-driver sized.c -DSIZE=4 --invoke cppcheck").expect(2).says("[cppcheck: arrayIndexOutOfBounds");
    bench.sh("coretrace-driver sized.c -DSIZE=5 --invoke cppcheck").expect(0).says("1 file analysed");
    bench.write("broken.c", "int f( {");
    let run = bench.sh("coretrace-driver broken.c demo.c --invoke cppcheck").expect(3);
    run.says("failed: cppcheck: ").says("demo.c:5:").says("1 file analysed, 0 skipped, 1 failed");
}

#[test]
fn each_tool_has_its_run_and_describes_its_rules() {
    let bench = project();
    let tools = "cppcheck,flawfinder,ctrace_stack_analyzer";
    let line =
        format!("ctrace --sarif-format --invoke {tools} --input ./tests/buffer_overflow.cc --report-file ctrace.sarif");
    let run = bench.sh(&line).expect(2);
    assert_eq!(run.stdout, bench.read("ctrace.sarif"));
    let log = run.json();
    let names: Vec<_> = log["runs"].as_array().unwrap().iter().map(|run| &run["tool"]["driver"]["name"]).collect();
    assert_eq!(names, ["ctrace_stack_analyzer", "cppcheck", "flawfinder"]);
    let flawfinder = &log["runs"][2];
    assert_eq!(flawfinder["tool"]["driver"]["rules"][0]["helpUri"], "https://cwe.mitre.org/data/definitions/119.html");
    let result = &flawfinder["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "./tests/buffer_overflow.cc");
    assert_eq!(result["properties"]["cwe"], "CWE-120");
}

#[test]
fn python_is_followed_across_modules_and_reported_for_the_inputs() {
    let (bench, home) = (project(), checkout().join("target/python-analyzer"));
    let install = r#"[ -x "$0/bin/coretrace-python-analyzer" ] ||
                     { python3 -m venv "$0" && "$0/bin/pip" install -q coretrace-python-analyzer==0.24.0; }"#;
    bench.run("sh", ["-ec".as_ref(), install.as_ref(), home.as_os_str()]).expect(0);
    std::os::unix::fs::symlink(home.join("bin"), bench.path("bin")).unwrap();
    bench.write("app/pyproject.toml", "");
    bench.write("app/requirements.txt", "PyYAML==5.1\n");
    bench.write("app/pkg/__init__.py", "");
    bench.write("app/pkg/source.py", "def ask():\n    return input()\neval(input())\n");
    bench.write("app/pkg/app.py", "import os\nfrom pkg.source import ask\nos.system(ask())\n");
    let ctrace = "PATH=$PWD/bin:$PATH ctrace --invoke coretrace-python-analyzer";
    let run =
        bench.sh(&format!("{ctrace},ctrace_stack_analyzer --input app/pkg/app.py,demo.c --format=json")).expect(2);
    let expected = [
        ("StackBufferOverflow", "demo.c", 5),
        ("command-injection", "app.py", 3),
        ("vulnerable-dependency", "requirements.txt", 1),
    ];
    assert_eq!(run.findings(), expected.map(|(rule, file, line)| (rule.to_owned(), file.to_owned(), line)));

    bench.write("lone/app.py", "def (");
    bench.sh(&format!("{ctrace} --input lone/app.py")).expect(3).says("invalid syntax");
    bench.sh("coretrace-driver lone/app.py").expect(3).says("Python, which coretrace-python-analyzer reads");
}

#[test]
fn a_tool_that_fails_is_named_and_the_other_findings_stay() {
    let failures = [
        ("sleep 100", "timed out after 0.2 s"),
        ("kill -SEGV $$", "it crashed"),
        ("echo 'a.c:3: what?' >&2", "its output cannot be read"),
        ("echo '<results><error id=\"a\" msg=\"b\" line=\"x\"/></results>' >&2", "`x` is not a line number"),
        ("echo '<results/>' >&2; exit 7", "exit code 7"),
        ("true", "its output cannot be read"),
    ];
    let bench = project();
    let line = "ctrace --config conf/c.json --input demo.c --invoke cppcheck,ctrace_stack_analyzer --fail-on none";
    for (script, cause) in failures {
        stand_in(&bench, "cppcheck", script, json!({ "timeout_s": if script == "sleep 100" { 0.2 } else { 60.0 } }));
        bench.sh(line).expect(3).says("failed: cppcheck: ").says(cause).says("at line 5, column 19");
    }
    bench.sh(&format!("rm conf/tool.sh; {line}")).expect(3).says("failed: cppcheck: ").says("at line 5, column 19");
    bench.sh("ctrace --input clean.c --invoke tscancode").expect(3).says("tscancode: it is not installed");
    bench.sh("ctrace --input clean.c --static").expect(0).says("not installed, so not run: tscancode, ikos");
    bench.sh("ctrace --input clean.c --invoke cpp-check").expect(1).says("there is no tool `cpp-check`");
}

#[test]
fn ikos_and_tscancode_are_read_in_their_formats() {
    let bench = project();
    let place = json!({"physicalLocation": {"artifactLocation": {"uri": "clean.c"}, "region": {"startLine": 1}}});
    let result = json!({"ruleId": "division-by-zero", "level": "error", "message": {"text": "\"x &lt; 1\""}, "locations": [place]});
    bench.write("log", &json!({"runs": [{"results": [result]}]}).to_string());
    let ikos = r#"[ "$4" = --entry-points=main ] && cp log "${2#--report-file=}""#;
    stand_in(&bench, "ikos", ikos, json!({}));
    let line = "coretrace-driver --config conf/c.json clean.c --entry-points=main --invoke";
    bench.sh(&format!("{line} ikos")).expect(2).says("clean.c:1: error: x < 1 [ikos: division-by-zero, CWE-369]");

    let error =
        r#"<error file="clean.c" line="1" id="nullpointer" subid="funcRetNull" severity="Serious" msg="null"/>"#;
    stand_in(&bench, "tscancode", &format!("echo '<results>{error}</results>' >&2"), json!({}));
    bench
        .sh(&format!("{line} tscancode"))
        .expect(2)
        .says("clean.c:1: error: null [tscancode: nullpointer.funcRetNull]");
}

#[test]
fn any_tool_that_writes_sarif_can_be_configured() {
    let bench = project();
    let args = json!({ "args": ["--analyze", "--analyzer-output", "sarif", "-o", "{output}", "-DSIZE=1"] });
    stand_in(&bench, "clang-analyzer", r#"exec "$(coretrace-driver --print clang)" "$@""#, args);
    let report = bench.sh("coretrace-driver --config conf/c.json twice.c --invoke clang-analyzer --format=json").json();
    assert_eq!(listed(&report), ["clang-analyzer unix.Malloc 7"]);
    assert!(report["diagnostics"][0]["trace"].as_array().unwrap().len() >= 2, "{report:#}");
}

#[test]
fn a_json_config_starts_at_its_folder_and_yields_to_flags() {
    let bench = project();
    let config = json!({
        "schema_version": 1,
        "analysis": {"invoke": ["ctrace_stack_analyzer"], "fail_on": "none", "dynamic": false},
        "files": {"input": ["../twice.c"]},
        "output": {"sarif_format": true, "report_file": "out.sarif"},
        "runtime": {"jobs": 1, "async": true, "ipc": "standardIO"},
        "stack_analyzer": {"defines": ["SIZE=4"], "analysis_profile": "full", "extra_args": ["--no-cache"]},
    });
    bench.write("conf/c.json", &format!("\u{feff}{config:#}").replace('\n', "\r\n"));
    bench.sh("ctrace --config conf/c.json").expect(0);
    assert!(bench.read("conf/out.sarif").contains("DoubleRelease"));
    bench.sh("ctrace --config conf/c.json --fail-on error").expect(2);

    let slips = [
        (json!({"analysis": {"statik": true}}), "the keys of `analysis` are static, dynamic, invoke, fail_on"),
        (json!({"analyses": {}}), "unknown key `analyses`; the keys are schema_version, analysis,"),
        (json!({"schema_version": 2}), "reads `schema_version` 1"),
        (json!({"analysis": {"static": "yes"}}), "`analysis.static`: expected true or false"),
        (json!({"analysis": {"fail_on": "never"}}), "error, warning, none"),
        (json!({"tools": {"cppcheck": {"timeout": 1}}}), "`timeout_s`"),
        (json!({"tools": {"cppchek": {}}}), "needs a `path`"),
        (json!({"stack_analyzer": {"stack_limits": 1}}), "unknown key `stack-limits`"),
    ];
    for (config, cause) in slips {
        bench.write("c.json", &config.to_string());
        bench.sh("ctrace --config c.json --static --input clean.c").expect(1).says("c.json").says(cause);
    }
}

#[test]
fn entry_points_keep_what_they_can_reach() {
    let bench = project();
    let lines = |entries: &str, code| {
        let run = bench.sh(&format!("coretrace-driver entries.c --format=json --entry-points={entries}")).expect(code);
        run.findings().into_iter().map(|(_, _, line)| line).collect::<Vec<_>>()
    };
    assert_eq!(lines("first", 2), [1]);
    assert_eq!(lines("first,second", 2), [1, 2]);
    assert_eq!(lines("mian", 3), [1, 2, 4]);
}

#[test]
fn the_report_goes_to_a_socket() {
    let bench = project();
    let line = "ctrace --input demo.c --invoke ctrace_stack_analyzer --sarif-format --ipc socket --ipc-path socket";
    bench.sh(line).expect(1).says("cannot send the report to the socket");
    let listener = UnixListener::bind(bench.path("socket")).unwrap();
    let (run, mut received) = (bench.sh(line).expect(2), String::new());
    listener.accept().unwrap().0.read_to_string(&mut received).unwrap();
    assert_eq!(received, run.stdout);
}

#[test]
fn the_man_page_and_the_completions_know_the_flags() {
    let bench = Workbench::default();
    bench.sh("coretrace-driver manual man").expect(0).says("write\\-baseline").says("test\\-dir");
    let complete = "source <(coretrace-driver manual bash); COMP_WORDS=(coretrace-driver --write-b); COMP_CWORD=1; \
                    $(complete -p coretrace-driver | grep -o '_coretrace[a-z_-]*') coretrace-driver --write-b; echo $COMPREPLY";
    assert_eq!(bench.run("bash", ["-c", complete]).expect(0).stdout, "--write-baseline\n");
    assert!(driver().with_file_name("../share/man/man1/coretrace-driver.1").is_file());
}

#[test]
fn cppcheck_is_told_the_target_and_the_language() {
    let bench = Workbench::default();
    bench.write("x.c", "namespace n { char f() { char bytes[sizeof(long)] = {}; return bytes[5]; } }\n");
    let scan =
        |flags: &str| bench.sh(&format!("coretrace-driver --invoke cppcheck --format=json x.c -- -xc++ {flags}"));
    assert_eq!(scan("").expect(0).findings(), []);
    scan("--target=thumbv7m-none-eabi").expect(2).says("arrayIndexOutOfBounds");
}
