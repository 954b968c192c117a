//! Reports of real analyses, the manual's page of rules, and the CI scripts.

use coretrace_test::workbench::Workbench;
use coretrace_test::{checkout, driver};
use serde_json::Value;
use std::process::Stdio;

const SCAN: &str = "coretrace-driver --no-cache";

fn project() -> Workbench {
    Workbench::with("reports")
}

fn json(bench: &Workbench, name: &str) -> Value {
    serde_json::from_str(&bench.read(name)).unwrap()
}

#[test]
fn one_run_writes_every_format() {
    let bench = project();
    let outputs = "--json-out out/a.json --sarif-out out/a.sarif --html-out out/a.html --markdown-out out/a.md";
    let run = bench.sh(&format!("{SCAN} ./demo.c --report-file out/a.txt {outputs}")).expect(2);
    assert!(run.stdout.starts_with("./demo.c:5:19: error: ") && run.stdout.contains("5 │ "), "{run}");
    assert_eq!(run.stderr, "coretrace: 1 error; 1 file analysed, 0 skipped, 0 failed\n");
    assert_eq!(bench.read("out/a.txt"), run.stdout + &run.stderr);
    assert_eq!(json(&bench, "out/a.json")["diagnostics"][0]["ruleId"], "StackBufferOverflow");
    let result = &json(&bench, "out/a.sarif")["runs"][0]["results"][0];
    assert_eq!(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"], "demo.c");
    assert!(["out/a.html", "out/a.md"].iter().all(|name| bench.read(name).contains("demo.c:5:19")));
}

#[test]
fn a_closed_pipe_keeps_the_verdict_and_a_full_disk_does_not() {
    let bench = project();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let mut command = bench.command(driver());
    command.args(["--no-cache", "demo.c", "--json-out=a.json"]).stdout(writer.try_clone().unwrap()).stderr(writer);
    assert_eq!(command.stdin(Stdio::null()).status().unwrap().code(), Some(2));
    assert_eq!(json(&bench, "a.json")["diagnosticsSummary"]["error"], 1);
    bench
        .sh(&format!("{SCAN} demo.c --json-out /dev/full"))
        .expect(1)
        .says("cannot write /dev/full")
        .says("demo.c:5:19");
}

#[test]
fn a_baseline_follows_a_file_that_is_renamed_and_reformatted() {
    let bench = project();
    bench.sh(&format!("{SCAN} demo.c --write-baseline b.json")).expect(0);
    let moved = "\u{feff}/* moved */\r\n\r\nint main(void) {\r\n\tint values[4];\r\n\
                 \tfor(int i=0;i<=4;i++) values[i]=i;\r\n\treturn 0;\r\n}\r\n";
    bench.write("src/moved.c", moved);
    bench.sh(&format!("rm demo.c; {SCAN} src/moved.c --baseline b.json")).expect(0).says("no new findings");
    bench.write("src/moved.c", &format!("{moved}void more(void) {{ int values[4]; values[4] = 0; }}"));
    let run = bench.sh(&format!("{SCAN} src/moved.c --baseline b.json --format=json")).expect(2);
    assert_eq!(run.findings(), [("StackBufferOverflow".to_owned(), "moved.c".to_owned(), 8)]);
}

#[test]
fn a_comment_suppresses_and_a_stale_one_in_a_header_is_named() {
    let bench = project();
    bench
        .write("a.h", "// coretrace-ignore NullPointerDereference: mended since\nstatic int one(void) { return 1; }\n");
    let call = "int f(void) { int a[1]; a[one()] = 0; return 0; } // coretrace-ignore StackBufferOverflow: a test\n";
    bench.write("a.c", &format!("#include \"a.h\"\n{call}"));
    bench.sh(&format!("{SCAN} a.c")).expect(0).says("a.h:1: note: unused suppression").says("1 suppressed");
}

#[test]
fn a_run_confirms_a_static_finding() {
    let report = project().sh(&format!("{SCAN} demo.c --dyn --format=json")).expect(2).json();
    let [found] = &report["diagnostics"].as_array().unwrap()[..] else { panic!("{report:#}") };
    assert_eq!((&found["ruleId"], &found["confirmed"]), (&"StackBufferOverflow".into(), &true.into()));
    assert_eq!(found["alsoReportedBy"][0]["ruleId"], "stack-buffer-overflow");
}

#[test]
fn explain_takes_any_name_of_a_rule() {
    let bench = Workbench::default();
    bench.sh("coretrace-driver explain").expect(0).says("StackBufferOverflow").says("heap-use-after-free");
    bench.sh("coretrace-driver explain resourcelifetime").expect(0).says("CWE-415").says("CWE-416");
    bench.sh("coretrace-driver explain double_free").expect(1).says("did you mean `double-free`?");
}

#[test]
fn the_page_of_rules_is_current() {
    let page = Workbench::default().sh("coretrace-driver manual rules").expect(0).stdout;
    let committed = std::fs::read_to_string(checkout().join("docs/rules.md")).unwrap();
    assert!(page == committed, "docs/rules.md is stale: run `make rules-page`");
}

/// The action's analysis step, with its default inputs, then its outputs and the job summary.
fn action(bench: &Workbench, inputs: &str) -> (String, String, String) {
    let runner = "GITHUB_WORKSPACE=$PWD RUNNER_TEMP=$PWD/temp GITHUB_OUTPUT=output GITHUB_STEP_SUMMARY=summary";
    let usual = "INPUT_DRIVER=coretrace-driver INPUT_INPUTS_FROM_GIT_FALLBACK=true INPUT_ANALYSIS_PROFILE=full \
                 INPUT_RESOURCE_MODEL=default INPUT_FAIL_ON=error INPUT_SARIF_FILE=artifacts/a.sarif";
    let script = format!(": >output >summary; env {} {usual} {inputs} \"$0\"", runner.replace("$PWD", "\"$PWD\""));
    let step = bench.run("sh", ["-ec".as_ref(), script.as_ref(), checkout().join(".ci/action/analyse").as_os_str()]);
    (step.expect(0).stdout, bench.read("output"), bench.read("summary"))
}

#[test]
fn the_action_annotates_and_leaves_the_verdict_to_its_gate() {
    let bench = project();
    bench.sh("git init -q && git add .").expect(0);
    let (printed, outputs, summary) = action(&bench, "");
    assert!(printed.contains("\n::error file=demo.c,line=5,col=19,"), "{printed}");
    assert_eq!(outputs, "exit-code=2\nsarif=artifacts/a.sarif\n");
    assert!(summary.starts_with("## CoreTrace: 1 error"), "{summary}");

    bench.sh("cmake -S . -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON").expect(0);
    let (printed, outputs, _) = action(&bench, r#"INPUT_FAIL_ON=none 'INPUT_EXTRA_ARGS=--json-out "$(id) *.json"'"#);
    assert!(printed.starts_with("::error") && outputs.starts_with("exit-code=0\n"), "{printed}{outputs}");
    assert_eq!(json(&bench, "$(id) *.json")["meta"]["inputFiles"], serde_json::json!(["demo.c"]));
    assert!(bench.sh(&format!("{SCAN} --compdb build")).stdout.starts_with("demo.c:5:19"));

    bench.write("demo.c", "int main(");
    let (printed, outputs, _) = action(&bench, "INPUT_RESOURCE_CACHE_MEMORY_ONLY=true");
    assert!(printed.contains("title=Not analysed%3A demo.c") && outputs == "exit-code=3\n", "{printed}{outputs}");
}

#[test]
fn each_step_of_the_container_workflow_reports_the_bug() {
    let bench = project();
    let workflow = std::fs::read_to_string(checkout().join("docs/ci/github-container.yml")).unwrap();
    let scripts: Vec<_> = workflow.split("run: |\n").skip(1).filter_map(|step| step.split("      - ").next()).collect();
    assert_eq!(scripts.len(), 2);
    for script in scripts {
        let setting = "export CT_CACHE_DIR=$PWD/cache GITHUB_STEP_SUMMARY=summary";
        bench.run("bash", ["-ec", &format!("{setting}\n{script}")]).expect(2).says("::error file=demo.c,line=5,");
    }
}

/// Only GitHub and Docker can run these steps, so their text is checked.
#[test]
fn the_ci_files_have_what_a_checkout_an_upload_and_a_failed_gate_need() {
    let read = |name: &str| std::fs::read_to_string(checkout().join(name)).unwrap();
    let image = read(".ci/Dockerfile");
    let last_stage = image.rsplit("\nFROM ").next().unwrap();
    assert!(last_stage.contains(" ca-certificates ") && last_stage.contains(" git "), "{last_stage}");
    let workflow = read("docs/ci/github-action.yml");
    assert!(workflow.contains("actions: read") && workflow.contains("security-events: write"), "{workflow}");

    // `actions/cache@` saves when the job ends, and only if it has succeeded.
    let action = read("action.yml");
    let (before_gate, gate) = action.split_once("- name: Gate").unwrap();
    assert_eq!(before_gate.matches("actions/cache/save@").count(), action.matches("actions/cache/restore@").count());
    assert!(!action.contains("actions/cache@") && gate.contains(r#"exit "$EXIT_CODE""#), "{action}");
}
