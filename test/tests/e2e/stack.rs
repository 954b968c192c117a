//! Stack figures: against painted stacks, and through each interface.

use anyhow::Result;
use coretrace_test::workbench::{Outcome, Workbench};
use coretrace_test::{browser, fixture, scan, stack};
use rayon::prelude::*;
use serde_json::{Value, json};

const THREE_FUNCTIONS: &str = "int foo(void) { char test[8192000000]; return 0; }\n\
    int bar(void) { return 0; }\nint main(void) { foo(); bar(); return 0; }\n";

fn with(name: &str, text: &str) -> Workbench {
    let bench = Workbench::default();
    bench.write(name, text);
    bench
}

fn driver(bench: &Workbench, arguments: &str) -> Outcome {
    bench.run("coretrace-driver", arguments.split(' '))
}

fn function(report: &Value, name: &str) -> Value {
    report["functions"].as_array().unwrap().iter().find(|function| function["name"] == name).expect(name).clone()
}

/// Each entry as `KIND FUNCTION STACK-SIZE BOUND`.
fn entries(outcome: &Outcome) -> Vec<String> {
    let line =
        |entry: &Value| ["kind", "function", "stackSize", "bound"].map(|key| entry[key].to_string().replace('"', ""));
    let mut lines: Vec<_> =
        outcome.json()["stack"]["entries"].as_array().unwrap().iter().map(|it| line(it).join(" ")).collect();
    lines.sort();
    lines
}

/// Each program in one build. `lab stack` runs each in all of them.
#[test]
fn no_painted_stack_passes_its_bound_or_falls_a_tenth_short() -> Result<()> {
    let (bench, clang) = (stack::painter(), scan::clang_path(scan::clangs()[0]).display().to_string());
    let builds = [format!("{clang} -O2"), "gcc -O2".into(), format!("{clang} -O0"), "gcc -Os".into()];
    let one =
        |(index, program): (usize, &String)| stack::painted(&bench, program, &builds[index % builds.len()]).map(drop);
    fixture::all_pass(stack::programs()?.par_iter().enumerate().map(one).collect())
}

#[test]
fn firmware_keeps_within_its_bounds_on_a_cortex_m() -> Result<()> {
    fixture::all_pass([(false, "-Os"), (true, "-O2")].map(|(fpu, level)| stack::firmware(fpu, level).map(drop)).into())
}

#[test]
fn a_huge_frame_is_flagged_with_its_callers_in_both_modes() {
    let bench = with("a.c", THREE_FUNCTIONS);
    for mode in ["ir", "abi"] {
        let outcome = driver(&bench, &format!("a.c --format=json --mode={mode}")).expect(2);
        assert_eq!(outcome.findings(), [1, 3].map(|line| ("StackFrameTooLarge".to_owned(), "a.c".to_owned(), line)));
        assert_eq!(outcome.json()["meta"]["mode"], mode.to_uppercase());
    }
    let report = driver(&bench, "a.c --format=json").json();
    let figures = |name| ["localStack", "maxStack", "exceedsLimit"].map(|key| function(&report, name)[key].clone());
    let expected = json!([[8192000000u64, 8192000000u64, true], [0, 0, false], [16, 8192000016u64, true]]);
    assert_eq!(json!(["foo", "bar", "main"].map(figures)), expected);
    driver(&bench, "a.c --stack-limit=8GiB").expect(0);
    bench.run("stack_usage_analyzer", ["a.c", "--mode=ir"]).says(
        "Function: main\n  local stack: 16 bytes\n  max stack (including callees): 8192000016 bytes\n  [!] potential",
    );
    bench.run("stack_usage_analyzer", ["a.c", "--mode=abi"]).says("Mode: ABI").says("exceeds limit of 8388608 bytes");
}

#[test]
fn each_of_hundreds_of_pointers_leads_to_its_own_function() {
    let numbers = || 1..=300;
    let pair = |n| {
        format!(
            "static void to{n}(void) {{ char room[{n} * 16]; }}\nstatic void (*hook{n})(void) = to{n};\n\
            void from{n}(void) {{ hook{n}(); }}\n"
        )
    };
    let bench = with("a.c", &String::from_iter(numbers().map(pair)));
    let report = driver(&bench, "a.c --format=json").expect(0).json();
    numbers().for_each(|n| assert_eq!(function(&report, &format!("from{n}"))["maxStack"], n * 16));
}

#[test]
fn what_is_unknown_is_never_counted_as_zero() {
    let source = "void outside(void *);\nvoid calls(void) { char b[64]; outside(b); }\n\
        void sized(int n) { char b[n]; b[0] = 0; }\nvoid given(void (*f)(void)) { f(); }\n";
    let bench = with("a.c", source);
    for mode in ["ir", "abi"] {
        let report = driver(&bench, &format!("a.c --format=json --mode={mode}")).expect(0).json();
        for name in ["calls", "sized", "given"] {
            let found = function(&report, name);
            assert!(found["maxStack"].is_null() && found["maxStackUnknown"] == true, "{found}");
            assert_eq!(found["localStack"].is_null(), name == "sized");
        }
        let assumed = driver(&bench, &format!("a.c --format=json --mode={mode} --assume-external-frame=1KiB")).json();
        for name in ["calls", "given"] {
            let least = function(&report, name)["maxStackLowerBound"].as_u64().unwrap();
            assert_eq!(function(&assumed, name)["maxStack"], least + 1024);
        }
        assert_eq!(function(&assumed, "sized")["maxStackUnknown"], true);
    }
    driver(&bench, "stack a.c").expect(0).says("no code to read: outside").says("block of unknown size (a.c:3)");
    assert_eq!(driver(&bench, "stack a.c --require-bounds --format=json").expect(2).findings().len(), 3);
}

#[test]
fn threads_and_tasks_are_held_against_their_own_stacks() {
    let source = r#"
        int pthread_attr_setstacksize(void *, unsigned long), pthread_create(void *, void *, void *(*)(void *), void *);
        void xTaskCreate(void (*)(void *), const char *, unsigned, void *, int, void *), os_start(int, void (*)(void *));
        void k_thread_create(void *, void *, unsigned, void (*)(void *, void *, void *));
        #define USE(size) { volatile char b[size]; b[0] = 1; }
        static void *thread(void *p) { USE(20000) return p; }
        static void fits(void *p) USE(100)
        static void tight(void *p) USE(1000)
        static void wrapped(void *p) USE(10)
        static void own(void *p) USE(10)
        static void zephyr(void *p, void *q, void *r) USE(10)
        static void start(void (*entry)(void *), unsigned bytes) { xTaskCreate(entry, "w", bytes, 0, 0, 0); }
        static const struct { void (*entry)(void *); short words; } table[] = {{fits, 128}, {tight, 64}};
        int main(void) {
            long attributes[8], id;
            pthread_attr_setstacksize(attributes, 16384);
            pthread_create(&id, attributes, thread, 0);
            for (int i = 0; i < 2; i++) xTaskCreate(table[i].entry, "t", table[i].words, 0, 0, 0);
            start(wrapped, 100);
            k_thread_create(0, 0, 512, zephyr);
            os_start(300, own);
        }"#;
    let bench = with("a.c", source);
    bench
        .write("model", "\u{feff}version 1\r\ncontext 64 # ours\r\ncreates os_start 1 0\r\ncost z_thread_entry 16\r\n");
    let outcome = driver(&bench, "stack a.c --format=json --stack-model model").expect(2);
    let expected = "main main 8388608 atLeast|task fits 1024 bounded|task own 300 bounded|task tight 512 bounded|\
        task wrapped 800 bounded|task zephyr 512 bounded|thread thread 16384 bounded";
    assert_eq!(entries(&outcome).join("|"), expected);
    let lines: Vec<_> = outcome.findings().into_iter().map(|finding| finding.2).collect();
    assert_eq!(lines, ["pthread_create(&id", "xTaskCreate(table"].map(|text| bench.line_of("a.c", text)));
    assert!(entries(&driver(&bench, "stack a.c --format=json")).contains(&"task fits 1024 atLeast".to_owned()));
}

#[test]
fn a_run_is_compared_with_a_saved_one_and_drawn() {
    let source =
        "static int work(void) { volatile char b[SIZE]; return b[0] = 1; }\nint main(void) { return work(); }\n";
    let bench = with("a.c", source);
    driver(&bench, "stack a.c -DSIZE=1024 --save old.json").expect(0).says("b in work (1024)");
    driver(&bench, "stack a.c -DSIZE=1024 --since old.json").expect(0).says("No change");
    driver(&bench, "stack a.c -DSIZE=2048 --since old.json").expect(0).says("work +1024");
    let narrowed = driver(&bench, "stack a.c -DSIZE=2048 --since old.json --entry-points work").expect(0);
    assert!(!narrowed.stdout.contains("gone"), "{narrowed}");
    driver(&bench, "stack a.c -DSIZE=2048 --since old.json --mode=ir").expect(1).says("of mode ABI");
    driver(&bench, "stack a.c -DSIZE=1 --save a.c").expect(1).says("refusing");
    driver(&bench, "stack a.c -DSIZE=1 --entry-points nobody").expect(3).says("nobody");
    bench.write("settings", "stack-limit=1000\nanalysis-profile=fast\n");
    driver(&bench, "stack a.c -DSIZE=1024 --config settings").expect(2);
    for command in ["stack a.c", "a.c"] {
        driver(&bench, &format!("{command} -DSIZE=1024 --format=html")).expect(0).says("class=\"flame worst\"");
    }
}

/// The labels of the marked boxes of the first graph, whether they reach highest, and the list under them.
const FLAME_PROBE: &str = r#"<!DOCTYPE html><meta charset="utf-8"><output></output><script>
    function probe(page) {
      const figure = page.querySelector("figure");
      const boxes = (selector) => [...figure.querySelectorAll(selector + " > span")];
      const top = (selector) => Math.min(...boxes(selector).map((box) => box.getBoundingClientRect().top));
      document.querySelector("output").textContent = JSON.stringify({
        marked: boxes(".worst").map((box) => box.textContent), all: boxes(".flame").map((box) => box.textContent),
        isHighest: top(".worst") == top(".flame"), listed: figure.querySelector("pre").innerText,
      });
    }</script><iframe src="report.html" width="1000" height="800" onload="probe(this.contentDocument)"></iframe>"#;

#[test]
fn the_flame_graph_marks_and_lists_the_reported_path() {
    let source = "#define USE(n) volatile char b[n]; b[more] = 1\n#define F __attribute__((noinline)) void\n\
        volatile int more;\nF big(void) { USE(750); }\nF small(void) { USE(600); }\nF tiny(void) { USE(200); }\n\
        F again(void) { USE(40); if (more) again(); more = 0; }\n\
        F middle(void) { { USE(300); small(); tiny(); again(); more = 0; } big(); }\n\
        void xTaskCreate(void (*)(void), const char *, unsigned, void *, int, void *);\n\
        int main(void) { START; return 0; }\n";
    let bench = with("a.c", source);
    bench.write("probe.html", FLAME_PROBE);
    let (call, task) = ("-DSTART=middle()", "-DSTART=xTaskCreate(middle,0,900,0,0,0) --target=thumbv7m-none-eabi");
    for (depth, entry, flags, last) in
        [(2, "main", call, "small"), (150, "main", call, "again"), (2, "middle", task, "(exception frame")]
    {
        bench.write("model", &format!("version 1\ndepth again {depth}\ncost xTaskCreate 0\n"));
        let command = format!("stack a.c --stack-model model --entry-points {entry} --html-out report.html");
        let report = |format| driver(&bench, &format!("{command} --format={format} -- -O2 {flags}"));
        let entry = report("json").json()["stack"]["entries"][0].clone();
        let seen: Value = serde_json::from_str(&browser::output_of(&bench.path("probe.html"))).unwrap();

        let marked = Vec::from_iter(seen["marked"].as_array().unwrap().iter().filter_map(Value::as_str));
        for (step, label) in entry["path"].as_array().unwrap().iter().zip(&marked) {
            assert_eq!(step["function"], label.split(' ').next().unwrap(), "{seen}");
        }
        let bytes = marked.iter().map(|label| label.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
        assert_eq!(entry["bytes"], bytes.sum::<u64>(), "{seen}");
        assert!(marked.last().unwrap().starts_with(last) && seen["isHighest"] == true, "{seen}");
        assert!(seen["all"].as_array().unwrap().contains(&json!("middle 0")), "a tail call keeps nothing: {seen}");
        let listed = seen["listed"].as_str().unwrap();
        assert!(listed.contains(last) && report("human").stdout.contains(listed), "{listed}");
    }
}

#[test]
fn a_file_that_gives_no_code_shows_its_error_alone() {
    let bench = with("a.c", "void f(void) { __asm__(\"no_such_instruction\"); }\nint main(void) { return 0; }\n");
    let outcome = driver(&bench, "stack a.c").expect(3).says("no_such_instruction");
    assert!(!outcome.to_string().contains("Function: main"), "{outcome}");
}

#[test]
fn a_build_that_is_not_reproduced_gives_no_bound() {
    let bench = with("a.c", "int main(void) { return 0; }\n");
    for (command, bound) in
        [("gcc -fno-omit-frame-pointer", "bounded"), ("gcc -flto", "atLeast"), ("gcc-99", "atLeast")]
    {
        let entry = json!([{"directory": bench.path("."), "file": "a.c", "command": format!("{command} -O2 -c a.c")}]);
        bench.write("compile_commands.json", &entry.to_string());
        assert_eq!(entries(&driver(&bench, "stack --format=json").expect(0)), [format!("main main 8388608 {bound}")]);
    }
}

#[test]
fn a_bad_model_names_its_line_and_an_idle_statement_is_pointed_out() {
    let bench = with("a.c", "int main(void) { return 0; }\n");
    for (text, code, said) in [
        ("cost f 1", 1, "starts with `version 1`"),
        ("version 2", 1, "reads version 1"),
        ("version 1\n\ncost f", 1, "model:3: expected `cost FUNCTION BYTES`"),
        ("version 1\ndepth f -1", 1, "not a whole number"),
        ("version 1\ndepth mian 3", 0, "model:2: `mian` names no function"),
    ] {
        bench.write("model", text);
        driver(&bench, "stack a.c --stack-model model").expect(code).says(said);
    }
}
