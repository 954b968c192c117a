//! `run` and `exec`.

use coretrace_test::workbench::Workbench;
use serde_json::{Value, json};

fn found(rule: &str, file: &str, line: u64) -> (String, String, u64) {
    (rule.to_owned(), file.to_owned(), line)
}

/// The message and line of each place in a SARIF list.
fn places(list: &Value) -> Vec<(&str, u64)> {
    let places = list.as_array().unwrap().iter().map(|item| item.get("location").unwrap_or(item));
    let line = |place: &Value| place["physicalLocation"]["region"]["startLine"].as_u64().unwrap();
    places.map(|place| (place["message"]["text"].as_str().unwrap_or_default(), line(place))).collect()
}

#[test]
fn a_heap_overflow_has_its_access_and_its_allocation() {
    let bench = Workbench::with("running");
    let sarif =
        bench.sh("coretrace-driver run --format sarif -- --ct-modules=alloc,bounds overflow.c").expect(2).json();
    let [result] = &sarif["runs"][0]["results"].as_array().unwrap()[..] else { panic!("{sarif:#}") };
    assert_eq!((&result["ruleId"], &result["properties"]["cwe"]), (&json!("heap-buffer-overflow"), &json!("CWE-122")));
    assert!(result["message"]["text"].as_str().unwrap().starts_with("heap-buffer-overflow WRITE of size 4"));
    let position =
        |place: &Value| ["startLine", "startColumn"].map(|key| place["physicalLocation"]["region"][key].clone());
    assert_eq!(position(&result["locations"][0]), [7, 15]);
    assert_eq!(position(&result["relatedLocations"][0]), [6, 19]);

    let text = bench.sh("coretrace-driver run -- --instrument overflow.c").expect(2);
    text.says("overflow.c:7:15")
        .says("allocated here")
        .says("exit_code=134")
        .says("findings=1")
        .says("bounds_errors=1");
    bench
        .sh("sed -i 's/values.4/values[3/' overflow.c; coretrace-driver run -- overflow.c")
        .expect(0)
        .says("findings=0");
}

#[test]
fn inlined_frames_are_told_apart() {
    let bench = Workbench::with("running");
    let line = |marker| bench.line_of("inlined.c", marker);
    let sarif = bench.sh("coretrace-driver run --format sarif -- -O2 inlined.c").expect(2).json();
    let result = &sarif["runs"][0]["results"][0];
    assert_eq!(places(&result["locations"])[0].1, line("// fault"));
    let related = [("allocated here", line("// allocation")), ("freed here", line("// release"))];
    assert_eq!(places(&result["relatedLocations"]), related);
    assert_eq!(places(&result["codeFlows"][0]["threadFlows"][0]["locations"])[0], ("calls `at`", line("// call")));
}

#[test]
fn a_fault_in_a_system_header_is_blamed_on_its_caller() {
    let bench = Workbench::with("running");
    let expected =
        [found("heap-buffer-overflow", "library_frames.cpp", bench.line_of("library_frames.cpp", "// fault"))];
    assert_eq!(bench.sh("coretrace-driver run --format json -- library_frames.cpp").expect(2).findings(), expected);
}

#[test]
fn the_program_gets_its_arguments_and_no_input() {
    let bench = Workbench::with("running");
    let line = "echo x | coretrace-driver run -o kept --run-arg '--a b' --env GREETING=x=y --cwd batch";
    let shown = bench.sh(&format!("{line} --show-output -- echo.c")).expect(0);
    shown.says("[--a b] [x=y] [").says("/batch] [-1]").says("to stderr").says("exit_code=7").says("binary=kept");
    let hidden = bench.sh(&format!("{line} -- echo.c")).expect(0);
    assert!(!hidden.to_string().contains("to stderr") && bench.path("kept").exists(), "{hidden}");
}

#[test]
fn events_are_traced_only_on_request() {
    let bench = Workbench::with("running");
    let collection =
        |flags| bench.sh(&format!("coretrace-driver run --format=json -- {flags} echo.c")).json()["collection"].take();
    assert_eq!(collection("")["coretrace_lines"], 0);
    let traced = collection("--ct-trace --ct-alloc-trace");
    assert!(
        traced["entry_events"] == 1 && traced["exit_events"] == 1 && traced["allocation_events"].as_u64() >= Some(2),
        "{traced}"
    );
    bench.sh("coretrace-driver run --show-events -- --ct-modules=trace echo.c").expect(0).says("enter main");
}

#[test]
fn what_cannot_be_built_or_run_is_never_clean() {
    let bench = Workbench::with("running");
    bench.write("broken.c", "int main(void) { return }");
    bench.sh("coretrace-driver run -- broken.c").expect(3).says("expected expression");
    bench.sh("coretrace-driver run -- missing.c").expect(3).says("missing.c");
    bench.sh("coretrace-driver run --cwd nowhere -- echo.c").expect(3).says("nowhere");
    bench.sh("coretrace-driver exec -- no-such-command").expect(3).says("no-such-command");
    bench.sh("coretrace-driver exec -- true").expect(3).says("no instrumented program");
    bench.sh("coretrace-cc echo.c; coretrace-driver exec -- ./a.out").expect(3).says("exit code 7");
    bench.write("plain.c", "int main(void) { return 0; }");
    bench.sh("cc -c plain.c; coretrace-cc plain.o -o plain; coretrace-cc plain.c").expect(0);
    bench.sh("coretrace-driver exec -- ./plain").expect(3).says("no instrumented code");
    bench.sh("coretrace-driver exec -- sh -c './plain; ./a.out'").expect(0).says("no instrumented code");
    for usage in ["", "--env NAME -- echo.c", "--timeout soon -- echo.c", "--test-dir nowhere", "-- --ct-bonds echo.c"]
    {
        bench.sh(&format!("coretrace-driver run {usage}")).expect(1);
    }
    bench.sh("coretrace-driver run --no-run -o built -- overflow.c; test -x built").expect(0);
}

#[test]
fn death_by_a_signal_is_a_finding() {
    let bench = Workbench::default();
    let head = "#include <assert.h>\n#include <signal.h>\nint main(int count, char **words) {\n";
    for (body, rule, line, words) in [
        ("assert(count == 2);", "assertion-failure", 4, "count == 2"),
        ("raise(SIGSEGV);", "fatal-signal", 4, "SIGSEGV"),
        ("raise(SIGKILL);", "fatal-signal", 3, "SIGKILL"),
    ] {
        bench.write("dies.c", &format!("{head}{body}\n}}\n"));
        let outcome = bench.sh("coretrace-driver run --format=json -- dies.c").expect(2).says(words);
        assert_eq!(outcome.findings(), [found(rule, "dies.c", line)]);
    }
    let outcome = bench.sh("coretrace-driver --no-cache --dyn --format=json dies.c").expect(2);
    assert_eq!(outcome.findings(), [found("fatal-signal", "dies.c", 3)]);
}

#[test]
fn a_sanitizer_that_cannot_run_is_refused() {
    let bench = Workbench::with("running");
    for sanitizer in ["thread", "undefined,memory"] {
        for command in ["coretrace-cc -c", "coretrace-driver run --"] {
            bench.sh(&format!("{command} -fsanitize={sanitizer} echo.c")).expect(1).says("cannot run beside");
        }
    }
    bench.sh("coretrace-cc --ct-vtable -fvirtual-function-elimination -c echo.c").expect(1).says("cannot be checked");
}

#[test]
fn dyn_keeps_a_builds_sanitizers_and_links_openmp() {
    let bench = Workbench::default();
    let source = "int main(int count, char **words) {\n  int threads = 0;
        #pragma omp parallel num_threads(2) reduction(+ : threads)\n  threads++;
        return 2147483647 + threads;\n}\n";
    bench.write("sum.c", source);
    let entry = json!([{"directory": bench.path(""), "file": "sum.c", "command": "gcc -fopenmp -fsanitize=undefined -c sum.c"}]);
    bench.write("compile_commands.json", &entry.to_string());
    bench.sh("coretrace-driver --compdb . --dyn --format=json").expect(2).says(r#""ruleId": "integer-overflow""#);
}

#[test]
fn dyn_takes_the_runtimes_flags_among_the_compilers() {
    let bench = Workbench::default();
    let source = "#include <stdlib.h>\nint *kept;\nint main(int count, char **words) {\n  kept = malloc(16);
        kept[count - 1] = 0;\n  if (kept[count]) free(kept);\n}\n";
    bench.write("unset.c", source);
    let run =
        |flags| bench.sh(&format!("coretrace-driver --dyn --rules=uninitialized-read --format=json unset.c {flags}"));
    run("").expect(0);
    assert_eq!(run("-- --ct-unset").expect(2).findings(), [found("uninitialized-read", "unset.c", 6)]);
    run("-- --ct-unste").expect(3).says("unknown flag --ct-unste");
}

#[test]
fn dyn_runs_what_scripts_start_and_says_what_it_cannot() {
    let bench = Workbench::with("running");
    bench.write(
        "loads.c",
        "#include <dlfcn.h>\nint main(int count, char **words) { return !dlopen(words[1], RTLD_NOW); }",
    );
    bench.write("part.c", "int part(void) { return 1; }");
    let project = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nenable_testing()
        add_executable(overflow overflow.c)
        add_test(NAME script COMMAND sh -c \"\\\"$0\\\"\" $<TARGET_FILE:overflow>)
        add_test(NAME unrelated COMMAND true)\n";
    let scan = "cmake -B build -DCMAKE_EXPORT_COMPILE_COMMANDS=ON >&2; coretrace-driver --compdb build --dyn";
    bench.write("CMakeLists.txt", project);
    bench.sh(scan).expect(2).says("heap-buffer-overflow").says("test unrelated");
    let loads = "add_executable(loads loads.c)\nadd_library(part MODULE part.c)
        add_test(NAME loads COMMAND loads $<TARGET_FILE:part>)";
    bench.write("CMakeLists.txt", &format!("{project}{loads}"));
    bench.sh(scan).expect(3).says("libpart.so with `dlopen`");
}

/// Waits until the child that `hang.c` left is dead, or a zombie that nothing reaps.
const CHILD_IS_GONE: &str =
    "test -s child; timeout 20 sh -c 'while grep -qs \"^State:.[^Z]\" /proc/$(cat child)/status; do sleep 0.05; done'";

#[test]
fn a_timeout_kills_the_whole_group() {
    let bench = Workbench::with("running");
    bench
        .sh("coretrace-driver run --timeout 2 -- hang.c")
        .expect(3)
        .says("timed_out=1")
        .says("program timed out after 2 s");
    bench.sh(CHILD_IS_GONE).expect(0);
}

#[test]
fn an_interrupt_stops_every_child_and_leaves_nothing() {
    let bench = Workbench::with("running");
    let script = "mkdir tmp; TMPDIR=$PWD/tmp coretrace-driver run -- hang.c &
        while ! test -f child && kill -0 $!; do sleep 0.05; done; kill -INT $!; wait $!";
    assert_eq!(bench.sh(script).expect(130).stdout, "");
    bench.sh(&format!("rmdir tmp; {CHILD_IS_GONE}")).expect(0);
}

#[test]
fn a_batch_goes_on_after_each_kind_of_failure() {
    let bench = Workbench::with("running");
    let batch = "coretrace-driver run --test-dir batch --output-dir kept";
    let outcome = bench.sh(&format!("{batch} --format json")).expect(2);
    assert_eq!(outcome.findings(), [found("double-free", "twice.cpp", 5)]);
    assert_eq!(std::fs::read_dir(bench.path("kept")).unwrap().count(), 3);

    bench.sh(&format!("rm batch/nested/twice.cpp; {batch}")).expect(0);
    bench.sh(&format!("{batch} --strict-test-exit")).expect(2).says("[RUNTIME] batch/nested/clean.c");
    bench.write("batch/broken.c", "int main(void) { return }");
    let outcome = bench.sh(&format!("cp hang.c overflow.c batch; {batch} --timeout 2")).expect(3);
    outcome
        .says("[COMPILE] batch/broken.c")
        .says("[TIMEOUT] batch/hang.c")
        .says("[OK] batch/clean.c")
        .says("overflow.c:7:15");
}

#[test]
fn the_same_fault_in_many_processes_is_one_finding() {
    let bench = Workbench::with("running");
    bench.sh("coretrace-cc overflow.c -o one; coretrace-cc overflow.c -o two; coretrace-cc echo.c -o three").expect(0);
    let outcome =
        bench.sh("coretrace-driver exec --format json -- sh -c './one; ./one; ./two; ./three; true'").expect(2);
    assert_eq!(outcome.findings(), [found("heap-buffer-overflow", "overflow.c", 7)]);
    assert_eq!(outcome.json()["collection"]["bounds_errors"], 3);
    assert!(outcome.stderr.contains("[./three]"), "{outcome}");
    assert_eq!(outcome.stderr.matches("==coretrace==").count(), 3, "one line for each process that stops: {outcome}");
}
