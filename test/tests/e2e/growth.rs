//! Code that is larger than what a path keeps. `lab bench growth` times the same shapes.

use coretrace_test::shapes::{SHAPES, repeated};
use coretrace_test::workbench::{Outcome, Workbench};
use serde_json::json;

fn scan(files: &[String]) -> Outcome {
    let bench = Workbench::default();
    files.iter().enumerate().for_each(|(index, text)| bench.write(&format!("{index}.c"), text));
    bench.sh("coretrace-driver --format=json --fail-on=none --no-cache *.c").expect(0)
}

#[test]
fn the_fault_at_the_end_of_each_shape_is_found_and_no_other() {
    for shape in SHAPES {
        let size = if ["database", "programs"].contains(&shape.name) { 10 } else { 1200 };
        let run = scan(&(shape.files)(size));
        assert_eq!(run.findings().len(), (shape.findings)(size), "{}: {run}", shape.name);
        assert_eq!(run.json()["coverage"]["unfinishedFunctions"], json!([]), "{}", shape.name);
    }
}

#[test]
fn what_a_path_has_to_forget_raises_no_alarm() {
    let each = |line: fn(usize) -> String| repeated(1200, line);
    let function = |name: &str, parts: [String; 2]| format!("int {name}(int n) {{\n{}return n; }}\n", parts.concat());
    let text = [
        "#include <stdlib.h>\nvoid fill(int *);\n".to_owned(),
        function("blocks", [each(|i| format!("char *p{i} = malloc(1);")), each(|i| format!("free(p{i});"))]),
        function("arrays", [each(|i| format!("int a{i}[2] = {{n, 1}};")), each(|i| format!("n /= a{i}[1];"))]),
        function(
            "table",
            [
                "char *t[1200];\n".to_owned() + &each(|i| format!("t[{i}] = malloc(1);")),
                each(|i| format!("free(t[{i}]);")),
            ],
        ),
        function(
            "tests",
            [
                "int a[4] = {0}, in[1200];\n".to_owned()
                    + &each(|i| format!("int v{i} = in[{i}] = rand(); if (v{i} > 3) return 0;")),
                each(|i| format!("n ^= a[v{i}];")),
            ],
        ),
    ];
    // The first and the third hold more blocks than a path can.
    let rules: Vec<_> = scan(&[text.concat()]).findings().into_iter().map(|(rule, _, line)| (rule, line)).collect();
    assert_eq!(rules, [3, 4807].map(|line| ("AnalysisIncomplete".to_owned(), line)));
}

#[test]
fn a_function_whose_loops_lie_very_deep_is_finished() {
    let nested = |name, depth: usize| {
        let labels = repeated(depth, |i| format!("l{i}: n++;"));
        let jumps = repeated(depth, |i| format!("if (*p++) goto l{};", depth - 1 - i));
        format!("unsigned {name}(char *p, unsigned n) {{\n{labels}{jumps}return n; }}\n")
    };
    let run = scan(&[nested("deep", 257) + "int zero(char *p) { return deep(p, 0) / (*p - *p); }\n"]);
    let rules: Vec<_> = run.findings().into_iter().map(|(rule, ..)| rule).collect();
    assert_eq!(rules, ["DivisionByZero"], "{run}");
}

/// They are analysed in one pass.
#[test]
fn each_of_many_programs_over_one_library_sees_its_own_definitions() {
    let bench = Workbench::default();
    let library = repeated(200, |i| format!("int spare{i}(int n) {{ return n; }}"));
    bench.write("library.cpp", &(library + "void drop(char *p) { delete p; }\n"));
    bench.write("runner.cpp", "int parts();\nextern int calls;\nint share() { calls++;\nreturn 60 / parts(); }\n");
    for test in 0..10 {
        let (parts, drops) = (u8::from(test != 3), if test == 7 { "drop(p);" } else { "" });
        let text = format!(
            "void drop(char *);\nint share(), calls;\nint parts() {{ return {parts}; }}\n\
             inline void use(char *p) {{ {drops} }}\n\
             int main() {{ char *p = new char; use(p); drop(p); int n = share(); return n / calls; }}\n"
        );
        bench.write(&format!("test{test}.cpp"), &text);
    }
    let run = bench.sh("coretrace-driver --format=json --no-cache --verbose *.cpp").says("analysed 1 of 1 groups");
    let expected = [("DivisionByZero", "runner.cpp", 4), ("ResourceLifetime.DoubleRelease", "test7.cpp", 5)];
    assert_eq!(run.findings(), expected.map(|(rule, file, line)| (rule.to_owned(), file.to_owned(), line)), "{run}");
}

#[test]
fn two_programs_are_analysed_in_one_pass_only_if_they_share_much() {
    for (functions, groups) in [(200, "analysed 2 of 2 groups"), (1200, "analysed 1 of 1 groups")] {
        let bench = Workbench::default();
        let library = repeated(functions, |i| format!("int spare{i}(int n) {{ return n; }}"));
        bench.write("library.c", &(library + "int share(int parts) { return 60 / parts; }\n"));
        for parts in 0..2 {
            bench.write(&format!("{parts}.c"), &format!("int share(int);\nint main() {{ return share({parts}); }}\n"));
        }
        let run = bench.sh("coretrace-driver --format=json --no-cache --verbose *.c").says(groups);
        assert_eq!(run.findings(), [("DivisionByZero".to_owned(), "0.c".to_owned(), 2)], "{run}");
    }
}
