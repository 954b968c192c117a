//! `cc` and `c++` stand in for a compiler in any build.

use coretrace_test::workbench::Workbench;

const STRICT: &str = "-Werror -Wall -Wextra -Wunused-command-line-argument";

#[test]
fn every_step_of_a_build_is_silent_and_the_result_is_checked() {
    let bench = Workbench::with("running");
    bench.write("empty.S", ".section .note.GNU-stack,\"\",@progbits\n");
    bench.write("part.h", "int part(void);\n");
    bench.write("part.c", "int part(void) { return 1; }\n");
    let steps = [
        "-E overflow.c -o overflow.i",
        "-S overflow.i",
        "-c overflow.s",
        "-c empty.S",
        "-fPIC part.h -o part.pch",
        "-c -fPIC -MD -include-pch part.pch part.c",
        "-fsyntax-only part.c",
        "-r overflow.o empty.o -o both.o",
        "-shared -Wl,--no-undefined part.o -o libpart.so",
        "both.o -L. -lpart -o program",
    ];
    for step in steps {
        let outcome = bench.sh(&format!("coretrace-cc {STRICT} {step}")).expect(0);
        assert!(outcome.stderr.is_empty(), "{outcome}");
    }
    bench.sh("LD_LIBRARY_PATH=. exec ./program").expect(134).says("heap-buffer-overflow");
}

#[test]
fn questions_get_clangs_own_answers() {
    let bench = Workbench::default();
    for question in ["--version", "-v", "-dumpmachine", "-print-prog-name=ld", "-I include -v", "", "-c missing.c"] {
        let ours = bench.sh(&format!("coretrace-driver cc {question}"));
        let clangs = bench.sh(&format!(r#""$(coretrace-driver --print clang)" {question}"#));
        assert_eq!((ours.code, ours.stdout, ours.stderr), (clangs.code, clangs.stdout, clangs.stderr), "{question}");
    }
}

#[test]
fn reads_response_files_and_standard_input() {
    let bench = Workbench::with("running");
    bench.write("inner.rsp", "--ct-bounds-no-abort\r\n-o \"the program\"\r\n");
    bench.write("outer.rsp", "\u{feff}-x c @inner.rsp -");
    bench.sh("coretrace-cc @outer.rsp <overflow.c; exec './the program'").expect(0).says("heap-buffer-overflow");
    bench.write("compile.rsp", "-c overflow.c");
    bench.sh(&format!("coretrace-cc {STRICT} @compile.rsp; test -f overflow.o")).expect(0);
}

#[test]
fn a_projects_own_flags_do_not_hide_a_fault() {
    let bench = Workbench::with("running");
    for flags in
        ["-fsanitize=address,undefined", "-O2 -D_FORTIFY_SOURCE=2", "-O2 -flto -fuse-ld=gold", "-s -Wl,--gc-sections"]
    {
        let script = format!("coretrace-cc {flags} inlined.c; exec ./a.out");
        bench.sh(&script).expect(134).says("==coretrace==").says("heap-use-after-free");
    }
}

#[test]
fn code_for_another_machine_compiles_uninstrumented() {
    let bench = Workbench::default();
    bench.write("board.c", "int read(int *at) { return *at; }\n");
    let outcome = bench.sh("coretrace-cc -w --target=armv7m-none-eabi -c board.c; nm -u board.o").expect(0);
    let outcome = outcome.says("not instrumented");
    assert!(!outcome.stdout.contains("coretrace"), "{outcome}");
}

#[test]
fn code_in_another_language_is_said_to_be_uninstrumented() {
    let bench = Workbench::with("running");
    bench.sh("coretrace-cc -c -x objective-c overflow.c").expect(0).says("not instrumented");
}

#[test]
fn mistakes_are_named() {
    let bench = Workbench::with("running");
    bench.sh("coretrace-cc --ct-modules=bound overflow.c").expect(1).says("no module `bound`");
    bench.sh("CT_CLANG=no-such-clang coretrace-cc overflow.c").expect(1).says("no-such-clang");
    bench.sh("CT_CLANG=g++ coretrace-cc overflow.c").expect(1).says("is not clang");
    bench.sh("CT_CLANG=coretrace-cc coretrace-cc overflow.c").expect(1).says("is CoreTrace itself");
}

#[test]
fn an_installed_tree_can_be_moved() {
    let bench = Workbench::with("running");
    bench.run(coretrace_test::checkout().join(".ci/install"), ["first place"]).expect(0);
    bench.sh("mv 'first place' 'second, place'").expect(0);
    let driver = "'second, place/bin/coretrace-driver'";
    for what in ["plugin", "runtime", "toolchain", "cmake-dir", "include-dir"] {
        let printed = bench.sh(&format!("{driver} --print {what}")).expect(0).says("/second, place/");
        assert!(std::path::Path::new(printed.stdout.trim_end()).exists(), "{printed}");
    }
    bench.sh(&format!("{driver} doctor")).expect(0).says("has its overflow caught");
    bench
        .sh(&format!("rm 'second, place/lib/coretrace/libcoretrace_rt.a'; {driver} doctor"))
        .expect(3)
        .says("is missing");
}
