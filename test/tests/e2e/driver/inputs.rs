//! Each kind of input, good and bad.

use super::*;
use coretrace_test::plugin;
use coretrace_test::scan::clangs;

const DEMO: &str = "int main(void)\n{\n    int values[4];\n    for (int i = 0; i <= 4; i++)\n        values[i] = i;\n    return 0;\n}\n";

fn two_files() -> Workbench {
    let bench = Workbench::default();
    bench.write("drop.c", "#include <stdlib.h>\nvoid drop(int *p) { free(p); }\n");
    bench.write(
        "main.c",
        "#include <stdlib.h>\nvoid drop(int *);\n\
         int main(void) { int *p = calloc(1, sizeof *p); if (!p) return 1; drop(p); return *p; }\n",
    );
    bench
}

#[test]
fn a_source_gives_its_findings_and_the_exit_code_that_is_asked_for() {
    let bench = Workbench::default();
    bench.write("demo.c", DEMO);
    bench.write("twin.c", &DEMO.replace("<=", "<"));
    for major in clangs() {
        scan(&bench, &format!("demo.c --clang {major}")).expect(2).finds(&[(OVERFLOW, "demo.c", 5)]).counts(1, 0, 0);
    }
    scan(&bench, "demo.c --fail-on=none").expect(0).finds(&[(OVERFLOW, "demo.c", 5)]);
    scan(&bench, "twin.c").expect(0).finds(&[]);
}

#[test]
fn ir_objects_archives_and_binaries_give_what_their_sources_give() {
    let bench = two_files();
    let major = clangs()[0];
    bench
        .sh(&format!(
            "cc='clang-{major} -g -w'; $cc -S -emit-llvm main.c; $cc -c -emit-llvm drop.c
         $cc -O2 -gz -fpass-plugin='{}' -c main.c drop.c; $cc main.o drop.o -o program
         ar qc libdrop.a drop.o; ar qcT libthin.a drop.o; strip program -o stripped; $cc -c drop.c -o plain.o",
            plugin(major).display()
        ))
        .expect(0);
    for inputs in
        ["main.c drop.c", ".", "main.ll drop.bc", "main.o drop.o", "main.c libdrop.a", "main.o libthin.a", "program"]
    {
        scan(&bench, inputs).expect(2).finds(&[(USE_AFTER_RELEASE, "main.c", 3)]).counts(2, 0, 0);
    }
    bench.write("x.c", &faulty());
    let library = plugin(major).display().to_string();
    bench
        .sh(&format!("clang-{major} --target=x86_64-pc-windows-msvc -gdwarf '-fpass-plugin={library}' -c x.c -o x.obj"))
        .expect(0);
    scan(&bench, "x.obj").finds(&[(OVERFLOW, "x.c", 1)]);
    scan(&bench, "main.c drop.c --no-resource-cross-tu").expect(0).finds(&[]);
    scan(&bench, "stripped plain.o").expect(3).says("holds no facts").counts(0, 0, 2);
}

#[test]
fn ir_keeps_the_layout_of_its_own_target() {
    let bench = Workbench::default();
    bench.write(
        "x.c",
        "struct pair { void *a, *b; };\n\
         char last(void) { struct pair pair = {0}; char *bytes = (char *)&pair; return bytes[8]; }\n",
    );
    bench
        .sh(&format!(
            "for form in -S -c; do clang-{} --target=thumbv7m-none-eabi -g -emit-llvm $form x.c; done",
            clangs()[0]
        ))
        .expect(0);
    for input in ["x.ll", "x.bc"] {
        scan(&bench, input).expect(2).finds(&[(OVERFLOW, "x.c", 2)]);
    }
}

#[test]
fn bad_files_are_named_and_the_good_ones_still_reported() {
    let bench = Workbench::default();
    bench.write("good.c", &faulty());
    bench.write("syntax.c", "int broken(void) {\n  return 1 +;\n}\n");
    bench.write("notes.txt", "not code");
    bench.write("cut.o", "\x7fELF\x02\x01");
    bench.write("cut.bc", "BC");
    scan(&bench, "good.c syntax.c missing.c notes.txt cut.o cut.bc")
        .expect(3)
        .finds(&[(OVERFLOW, "good.c", 1)])
        .says("missing.c: the file does not exist")
        .says("syntax.c:2:13: error: expected expression")
        .says("notes.txt: it is not C, C++")
        .counts(1, 0, 5);
}

#[test]
fn a_bad_database_is_never_a_clean_result() {
    let bench = Workbench::default();
    scan(&bench, "--compdb build").expect(1).says("cannot read the compile database build");
    bench.write("compile_commands.json", "[\n  {\"file\": \"x.c\",,}\n]");
    scan(&bench, "--compdb .").expect(1).says("line 2 column 18");
    bench.write("compile_commands.json", "{}");
    scan(&bench, "--compdb .").expect(1).says("a JSON list of commands");
    bench.write("compile_commands.json", "[]");
    scan(&bench, "--compdb .").expect(3).says("the compile database is empty").says("nothing was analysed");

    bench.write("x.c", &sound());
    database(&bench, &[("x.c", "cc -c x.c")]);
    scan(&bench, "--compdb . --exclude x.c").expect(3).says("nothing was analysed").counts(0, 1, 0);
}

#[test]
fn a_usage_error_is_1_and_help_is_0() {
    let bench = Workbench::default();
    for words in
        ["--no-such-flag", "x.c --jobs=many", "--print nothing", "run --no-such-flag", "explain NoSuchRule", ""]
    {
        bench.sh(&format!("coretrace-driver {words}")).expect(1).says("error: ");
    }
    bench.sh("coretrace-driver --help").expect(0).says("--compdb");
    bench.sh("coretrace-driver --version").expect(0).says(env!("CARGO_PKG_VERSION"));
    bench.sh("coretrace-driver explain SizeofPitfall").expect(0).says("CWE-467");
}

#[test]
fn a_first_slip_is_answered_with_its_cure() {
    let bench = Workbench::default();
    bench.write("x.c", &faulty());
    for (words, code, cure) in [
        ("--changed-since main", 1, "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"),
        ("explian StackBufferOverflow", 1, "the command `explain`"),
        ("stack.c", 3, "the file does not exist"),
        ("run x.c", 1, "run -- -O2 main.c"),
        ("run -O2 x.c", 1, "run -- -O2 main.c"),
        ("run --ct-unset -- x.c", 1, "run -- -O2 main.c"),
        ("x.c --dyn --ct-unset", 1, "`main.c -- --ct-unset`"),
        ("x.c --main-stack=4K", 1, "a flag of `coretrace-driver stack`"),
        ("help serve", 0, "--serve-port"),
        ("help lsp", 0, "--compdb"),
        ("lsp </dev/null", 1, "no editor"),
        ("x.c --no-cache --baseline old.json", 1, "--write-baseline makes one"),
        ("x.c --no-cache --write-baseline old.json", 0, "accepted in old.json"),
    ] {
        bench.sh(&format!("coretrace-driver {words}")).expect(code).says(cure);
    }
    bench.sh("CT_HOME=elsewhere coretrace-driver x.c").expect(1).says("name its tree in CT_HOME");
}

#[test]
fn files_named_beside_a_database_are_all_that_is_reported() {
    let bench = two_files();
    bench.write("other.c", &faulty());
    bench.write("broken.c", "int (");
    bench.write("new.c", &WRITES_AT_INDEX.replace("fill", "fresh"));
    let commands = ["main.c", "drop.c", "other.c", "broken.c"].map(|file| (file, "cc -DINDEX=9 -c"));
    database(&bench, &commands);
    scan(&bench, "--compdb . main.c")
        .expect(2)
        .finds(&[(USE_AFTER_RELEASE, "main.c", 3)])
        .says("calls into broken.c are not followed")
        .counts(1, 0, 0);
    scan(&bench, "--compdb . new.c")
        .expect(2)
        .finds(&[(OVERFLOW, "new.c", 1)])
        .says("new.c is not in the compile database");
}

#[test]
fn the_database_is_found_when_none_is_named() {
    let bench = Workbench::default();
    bench.write("x.c", &faulty());
    database(&bench, &[("x.c", "cc -c x.c")]);
    bench.sh("mkdir -p out/debug out/release build; mv compile_commands.json out/debug").expect(0);
    scan(&bench, "").expect(2).says("using out/debug/compile_commands.json");
    bench.sh("cp out/debug/* out/release").expect(0);
    scan(&bench, "").expect(1).says("out/debug, out/release; choose one with --compdb");
    bench.sh("cp out/debug/* build").expect(0);
    scan(&bench, "").expect(2).says("using build/compile_commands.json");
}

#[test]
fn git_and_the_exclusions_choose_the_files() {
    let bench = Workbench::default();
    let files = ["src/é.c", "vendor/v.c", "src/x_test.c", "build/_deps/d.c", "untracked.c"];
    files.iter().for_each(|file| bench.write(file, &faulty()));
    scan(&bench, "--inputs-from-git").expect(1).says("not a git repository");
    bench.sh("git init -q; git add src vendor").expect(0);
    let only = [(OVERFLOW, "é.c", 1)];
    scan(&bench, "--inputs-from-git --exclude vendor/ --exclude '*_test.c'").expect(2).finds(&only).counts(1, 2, 0);

    database(&bench, &[files[0], files[1], files[3], files[4]].map(|file| (file, "cc -c")));
    scan(&bench, "--inputs-from-git --exclude-dir=vendor,none").expect(2).finds(&only).counts(1, 2, 0);
    scan(&bench, "--compdb .").counts(3, 1, 0);
    scan(&bench, "--compdb . --include-compdb-deps").counts(4, 0, 0);
    // The bench's own folder is no part of what a pattern sees.
    scan(&bench, "--compdb . --exclude atelier").counts(3, 1, 0);
}
