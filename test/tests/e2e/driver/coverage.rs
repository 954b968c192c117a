//! No code is left out of a scan in silence.

use super::*;
use coretrace_test::plugin;
use coretrace_test::scan::clangs;

const FOUND: [(&str, &str, u64); 1] = [(OVERFLOW, "x.c", 1)];

#[test]
fn an_unfinished_function_is_a_warning_in_every_format() {
    let bench = Workbench::default();
    let taken: String = (0..300).map(|index| format!("void *p{index} = malloc(4);")).collect();
    let given: String = (0..300).map(|index| format!("free(p{index});")).collect();
    bench.write("x.c", &format!("void free(void *), *malloc(unsigned long); void many(void) {{ {taken}{given} }}\n"));
    let outcome =
        scan(&bench, "x.c").expect(0).finds(&[("AnalysisIncomplete", "x.c", 1)]).says("incomplete, with 1 warning");
    assert_eq!(outcome.json()["coverage"]["complete"], false);
    for format in ["human", "sarif", "html", "markdown", "github", "gitlab"] {
        let outcome =
            scan(&bench, &format!("x.c --format={format} --rules=DivisionByZero --fail-on=warning")).expect(2);
        assert!(outcome.stdout.contains("AnalysisIncomplete"), "{outcome}");
    }
    scan(&bench, "x.c --rules=-AnalysisIncomplete").expect(0).finds(&[]).says("incomplete;");
}

#[test]
fn a_new_header_that_takes_anothers_place_is_a_change() {
    for (include, flags, old, new) in [
        ("#include <n.h>", "CPATH=new:old", "old/n.h", "new/n.h"),
        ("#include <n.h>", "-- --sysroot=root", "root/usr/include/n.h", "root/usr/local/include/n.h"),
        ("#include \"../n.h\"", "-Iold/below", "old/n.h", "n.h"),
        ("#include <a/b/c/d/n.h>", "-Inew -Iold", "old/a/b/c/d/n.h", "new/a/b/c/d/n.h"),
        (
            "#define HAS(n) __has_include(n)\n#if HAS(<m>)\n#include <m>\n#else\n#include <n.h>\n#endif",
            "-Iold",
            "old/n.h",
            "old/m",
        ),
        ("#if __has_include(\"m.h\")\n#define INDEX 4\n#else\n#include <n.h>\n#endif", "-Iold", "old/n.h", "src/m.h"),
    ] {
        let bench = Workbench::default();
        bench.write("src/x.c", &format!("{include}\n{WRITES_AT_INDEX}"));
        bench.write(old, "#define INDEX 3\n");
        bench.sh("mkdir -p old/below new/a/b/c/d").expect(0);
        let (variable, flags) = if flags.starts_with("CPATH") { (flags, "") } else { ("", flags) };
        let run = || bench.sh(&format!("{variable} coretrace-driver -v --cache-dir=.cache src/x.c {flags}"));
        run().expect(0);
        run().expect(0).says("compiled 0 of 1");
        bench.write(new, "#define INDEX 4\n");
        run().expect(2);
    }
}

#[test]
fn a_command_that_is_a_script_keeps_its_flags() {
    let bench = Workbench::default();
    bench.write("sub/inc/index.h", "#ifdef A\n#define INDEX 4\n#endif\n");
    bench.write("sub/x.c", &format!("#include <index.h>\n{WRITES_AT_INDEX}"));
    for (file, command) in [
        ("sub/x.c", "cd sub && gcc -DA -Iinc -c x.c"),
        ("x.c", "cd sub; gcc -DA -Iinc -c x.c"),
        ("sub/x.c", "sh -c \"gcc -DA -Isub/inc -c sub/x.c\""),
    ] {
        database(&bench, &[(file, command)]);
        scan(&bench, "").expect(2).finds(&[(OVERFLOW, "x.c", 2)]);
    }
    database(&bench, &[("sub/x.c", "gcc $CFLAGS -c sub/x.c")]);
    scan(&bench, "").expect(3).says("only a shell");
}

#[test]
fn code_under_openmp_is_seen_and_run() {
    let bench = Workbench::default();
    let text = "#ifdef _OPENMP\n#include <omp.h>\nint main(void) { int v[4] = {0};\n#pragma omp parallel\n\
        v[omp_get_thread_num() + 4] = 1;\nreturn v[0]; }\nFILL#else\nint main(void) {}\n#endif\n";
    bench.write("x.c", &text.replace("FILL", &faulty()));
    database(&bench, &[("x.c", "gcc -fopenmp -c x.c")]);
    scan(&bench, "").expect(2).finds(&[(OVERFLOW, "x.c", 7)]);
    let run = scan(&bench, "--dyn").expect(2).says("run in one thread");
    assert_eq!(
        run.findings().iter().map(|found| found.2).collect::<std::collections::BTreeSet<_>>(),
        [5, 7].into(),
        "{run}"
    );
}

#[test]
fn targets_from_before_find_package_are_analysed() {
    let bench = Workbench::default();
    bench.write("early/x.c", &faulty());
    bench.write("early/CMakeLists.txt", "add_library(early x.c)\n");
    bench.write("main.c", "int main(void) {}\n");
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nadd_subdirectory(early)\n\
        find_package(CoreTrace REQUIRED)\nadd_executable(late main.c)\n";
    bench.write("CMakeLists.txt", lists);
    bench.sh("cmake -B build").expect(0);
    scan(&bench, "").expect(2).finds(&FOUND).counts(2, 0, 0);
}

#[test]
fn an_object_without_facts_in_a_binary_is_counted() {
    let (bench, major) = (Workbench::default(), clangs()[0]);
    bench.write("x.c", &faulty());
    bench.write("main.c", "int fill(void);\nint main(void) { return fill(); }\n");
    let with_plugin = format!("clang-{major} -g '-fpass-plugin={}'", plugin(major).display());
    bench.sh(&format!("gcc -c x.c; {with_plugin} main.c x.o -o program")).expect(0);
    scan(&bench, "program").says("program(x.c): built without the plugin").counts(1, 1, 0);
}

#[test]
fn linked_folders_are_followed_and_hidden_ones_counted() {
    let bench = Workbench::default();
    bench.write("elsewhere/x.c", &faulty());
    bench.write("src/main.c", "int main(void) {}\n");
    bench.write("src/.old/y.c", &faulty());
    bench
        .sh("cd src; ln -s ../elsewhere lib; ln -s lib again; ln -s . loop; git init -q; git add lib main.c")
        .expect(0);
    scan(&bench, "src").expect(2).finds(&FOUND).says("a hidden folder").counts(2, 1, 0);
    scan(&bench, "--inputs-from-git --repo-root src").expect(2).finds(&FOUND).counts(2, 0, 0);
}

#[test]
fn the_projects_own_system_folder_is_its_code_and_anothers_is_not() {
    let (bench, other) = (Workbench::default(), Workbench::default());
    bench.write("vendor/own.h", &format!("static {}", faulty()));
    bench.write("_deps/fetched.h", &format!("static {}", faulty().replace("fill", "fetched")));
    other.write("sdk.h", &format!("static {}", faulty().replace("fill", "sdk")));
    bench.write("x.c", "#include <own.h>\n#include <fetched.h>\n#include <sdk.h>\nint x;\n");
    database(&bench, &[("x.c", &format!("cc -isystem vendor -I_deps -isystem '{}' -c x.c", other.path("").display()))]);
    scan(&bench, "").expect(2).finds(&[(OVERFLOW, "own.h", 1)]);
    scan(&bench, "--include-compdb-deps").finds(&[(OVERFLOW, "fetched.h", 1), (OVERFLOW, "own.h", 1)]);
}

#[test]
fn keeping_one_family_within_files_leaves_the_others_whole() {
    let bench = Workbench::default();
    bench.write("lib.c", "void drop(char *p) { __builtin_free(p); }\nvoid idle(int *p) {}\n");
    let uses = "int gone(char *p) { drop(p); return *p; }\nint unset(void) { int n; idle(&n); return n; }\n";
    bench.write("use.c", &format!("void drop(char *), idle(int *);\n{uses}"));
    bench.write("settings", "uninitialized-cross-tu=false\n");
    let (released, unset) = ((USE_AFTER_RELEASE, "use.c", 2), ("UninitializedLocalRead", "use.c", 3));
    scan(&bench, "lib.c use.c").finds(&[released, unset]);
    scan(&bench, "lib.c use.c --config settings").finds(&[released]);
    scan(&bench, "lib.c use.c --no-resource-cross-tu").finds(&[unset]);
}

#[test]
fn what_narrows_an_analysis_is_in_the_report() {
    let bench = Workbench::default();
    bench.write("x.c", &sound());
    bench.write("broken.c", "int = ;\n");
    bench.write("unread.h", &faulty());
    database(&bench, &[("x.c", "clang-99 -march=next -c x.c"), ("broken.c", "cc -c broken.c")]);
    for format in ["json", "sarif", "html", "markdown", "github"] {
        let report = scan(&bench, &format!("-p . x.c --format={format}")).expect(0).stdout;
        assert!(
            report.contains("clang refuses -march=next") && report.contains("broken.c are not followed"),
            "{report}"
        );
    }
    bench.write(
        "nested.h",
        "#ifndef __clang__\nint outer(void) { int inner(void) { return 1; } return inner(); }\n#endif\n",
    );
    bench.write("new.c", &format!("{}#include \"nested.h\"\n", faulty()));
    database(&bench, &[("new.c", "gcc -c new.c")]);
    let report = scan(&bench, "").finds(&[(OVERFLOW, "new.c", 1)]).stdout;
    assert!(report.contains("cannot compile the `#if` branches that GCC takes in new.c"), "{report}");
    scan(&bench, "x.c --only-file unread.h").expect(3).says("matches nothing");
}

#[test]
fn what_a_walk_of_threads_passes_over_is_named() {
    let bench = Workbench::default();
    let says = |words: &str, text: &str| scan(&bench, words).json()["coverage"]["caveats"].to_string().contains(text);
    let pool = "#include <pthread.h>
        int n, read_job(void); void step(void); static void up(void) { n++; } static void down(void) { n--; }
        static void (*jobs[2])(void);
        static void *worker(void *unused) { WORK; return 0; }
        int main(void) {
            pthread_t thread;
            jobs[read_job()] = up, jobs[read_job()] = down;
            pthread_create(&thread, 0, worker, 0), pthread_join(thread, 0);
        }";
    bench.write("pool.cpp", pool);
    let (queued, thrown) = ("not followed, as in `worker`", "exceptions, as in `worker`");
    assert!(says("pool.cpp '-DWORK=jobs[read_job()]()'", queued));
    assert!(says("pool.cpp '-DWORK=try { step(); } catch (...) { up(); }'", thrown));
    assert!(!says("pool.cpp '-DWORK=step(), up()'", "`worker`"));

    let tasks = "int n; int xTaskCreate(void (*)(void *), const char *, int, void *, int, void *);
        static void task(void *unused) { for (;;) STEP; }
        int main(void) { xTaskCreate(task, 0, 999, 0, 1, 0); xTaskCreate(task, 0, 999, 0, 2, 0); }";
    bench.write("tasks.c", tasks);
    assert!(says("tasks.c -DSTEP=n++", "cooperative") && !says("tasks.c -DSTEP=n=1", "cooperative"));
}

#[test]
fn a_search_that_cannot_be_made_is_named() {
    let bench = Workbench::default();
    let locked = "#include <pthread.h>\nstatic pthread_mutex_t m; int n;
        void add(void) { pthread_mutex_lock(&m); n++; pthread_mutex_unlock(&m); }";
    bench.write("locked.c", locked);
    bench.write("x.c", &faulty());
    bench.write("board.c", "int main(void) { for (;;) {} }\n#ifdef HANDLER\nvoid KEY_IRQHandler(void) {}\n#endif\n");
    let (partial, bare) = ("not checked against the locks", "no interrupt handler is known");
    let says = |words: &str, text: &str| scan(&bench, words).json()["coverage"]["caveats"].to_string().contains(text);
    assert!(says("locked.c x.c --exclude x.c", partial) && !says("locked.c x.c", partial));
    let board = "board.c --compile-arg=--target=riscv32-unknown-elf";
    assert!(says(board, bare) && !says(&format!("{board} -DHANDLER"), bare) && !says("board.c", bare));
    let installed = "int n; void install(void (*)(void)); static void on_key(void) { n++; }
        int main(void) { install(on_key); for (;;) n--; }
        void A_IRQHandler(void) { static int once; once++; SHARED; } void B_IRQHandler(void) { SHARED; } int count;";
    bench.write("installed.c", &format!("extern int count; {installed}"));
    bench.write("installer.model", "version 1\ninstall(function) { on_interrupt(function) }\n");
    let installed = |more: &str| format!("installed.c --compile-arg=--target=riscv32-unknown-elf -DSHARED={more}");
    let (unplaced, nested) = ("1 callback, such as `on_key`", "they race on `count`");
    assert!(says(&installed(""), unplaced) && !says(&installed(" --model installer.model"), "callback"));
    assert!(says(&installed("count++"), nested) && !says(&installed("count=1"), nested));
    let (masked, cores) = ("the update of `n` in `main`", "races between cores");
    let guarded = "int n; void A_IRQHandler(void) { n++; } void xTaskCreatePinnedToCore(void);
        int main(void) { START; for (;;) { MASK; n--; MASK; } }";
    bench.write("guarded.c", guarded);
    let guarded = |more: &str| format!("guarded.c --compile-arg=--target=riscv32-unknown-elf {more}");
    let by_assembly = guarded("-DSTART= '-DMASK=__asm__ volatile(\"csrc mstatus, 8\")'");
    assert!(says(&by_assembly, masked) && !says(&by_assembly, cores) && !says(&guarded("-DSTART= -DMASK="), masked));
    assert!(says(&guarded("'-DSTART=xTaskCreatePinnedToCore()' -DMASK="), cores));
    assert!(says("x.c -- -fopenmp", "OpenMP") && !says("x.c", "OpenMP"));
    assert!(says("locked.c x.c --entry-points add", "--entry-points hides 1 finding"));
}

#[test]
fn the_branches_that_gcc_takes_are_analysed_and_run() {
    let bench = Workbench::default();
    let choice = "#if defined __clang__ || __GNUC__ < 9\n#define INDEX 3\n#else\n#define INDEX 4\n#endif\n";
    bench.write("choice.h", &format!("#include <math.h>\n{choice}#include <stdlib.h>\n"));
    let main = "int main(int count, char **words) { char *p = (char *)malloc(4); p[INDEX - 1 + count] = 1; free(p); }";
    bench.write("x.c", &format!("#include \"choice.h\"\n{WRITES_AT_INDEX}{main}\n"));
    for major in coretrace_test::scan::clangs() {
        for compiler in ["gcc -D_GNU_SOURCE -O2", "g++ -include string"] {
            database(&bench, &[("x.c", &format!("{compiler} -c x.c"))]);
            scan(&bench, &format!("--clang {major}")).finds(&[(OVERFLOW, "x.c", 2)]);
        }
        database(&bench, &[("x.c", &format!("clang-{major} -c x.c"))]);
        scan(&bench, &format!("--clang {major}")).finds(&[]);
    }
    database(&bench, &[("x.c", "gcc -c x.c")]);
    scan(&bench, "--launcher env").finds(&[(OVERFLOW, "x.c", 2)]).says("1 file did not go through --launcher");
    assert!(scan(&bench, "--dyn").stdout.contains("heap-buffer-overflow"));
}

#[test]
fn gcc_answers_for_its_attributes_and_builtins() {
    let bench = Workbench::default();
    // The first answer uncovers the other questions.
    let choice = "#define HAS(name) __has_builtin(name)
        #if !HAS(__builtin_debugtrap)
        #if __has_attribute(noipa) && __has_attribute(unused) && !__has_attribute(overloadable) && HAS(__builtin_expect)
        #if !__has_feature(c_atomic) || __GNUC__ >= 14
        #define INDEX 4
        #endif
        #endif
        #endif
        #ifndef INDEX
        #define INDEX 3
        #endif
        #include <stdlib.h>";
    bench.write("choice.h", choice);
    let main = "int main(int count, char **words) { char *p = malloc(4); p[INDEX - 1 + count] = 1; free(p); }";
    bench.write("x.c", &format!("#include \"choice.h\"\n{WRITES_AT_INDEX}{main}\n"));
    for major in coretrace_test::scan::clangs() {
        database(&bench, &[("x.c", &format!("clang-{major} -c x.c"))]);
        scan(&bench, &format!("--clang {major}")).finds(&[]);
        database(&bench, &[("x.c", "gcc -c x.c")]);
        scan(&bench, &format!("--clang {major}")).finds(&[(OVERFLOW, "x.c", 2)]);
    }
    scan(&bench, "--launcher env").finds(&[(OVERFLOW, "x.c", 2)]);
    assert!(scan(&bench, "--dyn").stdout.contains("heap-buffer-overflow"));
}

#[test]
fn gcc_answers_for_the_standards_attributes() {
    let bench = Workbench::default();
    for (file, compiler, has) in [("x.c", "gcc", "__has_c_attribute"), ("x.cpp", "g++", "__has_cpp_attribute")] {
        let choice = format!(
            "#define NAME noipa
            #if {has}(gnu::NAME) == 1 && !{has}(clang::optnone) && {has}(deprecated) > 201000 && {has}(nodiscard) == DATE
            #define INDEX 4
            #else
            #define INDEX 3
            #endif\n"
        );
        bench.write("choice.h", &choice);
        bench.write(file, &format!("#include \"choice.h\"\n{WRITES_AT_INDEX}"));
        let date = bench.sh(&format!("echo '{has}(nodiscard)' >date{file}; {compiler} -E -P date{file}")).stdout;
        database(&bench, &[(file, &format!("{compiler} -DDATE={} -c {file}", date.trim()))]);
        for major in clangs() {
            scan(&bench, &format!("--clang {major}")).finds(&[(OVERFLOW, file, 2)]);
        }
    }
}

#[test]
fn a_fault_behind_many_backward_gotos_or_many_scopes_is_found() {
    let labels: String = (0..300).map(|index| format!("l{index}: n++;")).collect();
    let jumps: String = (0..300).rev().map(|index| format!("if (*p++) goto l{index};")).collect();
    let scopes = "{ char a[4]; a[0] = 1; }".repeat(250);
    let arrays: String = (0..250).map(|index| format!("char a{index}[4]; a{index}[0] = 1;")).collect();
    for between in [labels + &jumps, scopes, arrays] {
        let bench = Workbench::default();
        let function = format!("void f(char *p, char *q, unsigned n) {{ free(q); {between} free(q); }}");
        bench.write("x.c", &format!("void free(void *); {function}\n"));
        let outcome = scan(&bench, "x.c").expect(2).finds(&[("ResourceLifetime.DoubleRelease", "x.c", 1)]);
        assert_eq!(outcome.json()["coverage"]["complete"], true);
    }
}

#[test]
fn a_baseline_does_not_hide_a_new_exit_of_a_known_leak() {
    let bench = Workbench::default();
    let source = |exits: &str| {
        format!("#include <stdlib.h>\nint f(int n) {{\nchar *p = malloc(4);\n{exits}free(p);\nreturn 0;\n}}\n")
    };
    let known = "if (n == 1) return -1;\nif (n == 2) return -2;\nif (n == 3) return -3;\n";
    bench.write("x.c", &source(known));
    scan(&bench, "x.c --write-baseline known.json");
    scan(&bench, "x.c --baseline known.json").expect(0);
    bench.write("x.c", &source(&format!("{known}if (n == 4) return -4;\n")));
    let outcome = scan(&bench, "x.c --baseline known.json").expect(2);
    let report = outcome.finds(&[("ResourceLifetime.MissingRelease", "x.c", 3)]).json();
    assert_eq!(report["diagnostics"][0]["exit"]["startLine"], 7, "{report}");
}
