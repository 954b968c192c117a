//! What real programs and their surroundings do to a sanitizer.

use coretrace_test::machine::Machine;
use coretrace_test::workbench::{Outcome, Workbench};

pub fn bench_on(machine: Machine) -> Workbench {
    let bench = Workbench::with("situations").on(machine);
    bench.sh(&format!("{} -O1 -shared -fPIC plain.c -o libplain.so", machine.plain_compiler())).expect(0);
    bench
}

fn bench() -> Workbench {
    bench_on(Machine::Here)
}

pub fn build(bench: &Workbench, source: &str, flags: &str) {
    let compiler = if source.ends_with(".cpp") { "coretrace-c++ -std=c++20" } else { "coretrace-cc" };
    let compiler = format!("{compiler} {}", bench.machine.target_flag());
    bench.sh(&format!("{compiler} -w {source} {flags} -pthread -L. -lplain -Wl,-rpath,'$ORIGIN' -o program")).expect(0);
}

/// Asserts that the one finding is that which `source` marks.
#[track_caller]
fn assert_finds(bench: &Workbench, source: &str, outcome: &Outcome) {
    let text = bench.read(source);
    let rule = text.split_once("// expect: ").and_then(|(_, rest)| rest.lines().next()).unwrap();
    let expected = [(rule.to_owned(), source.to_owned(), bench.line_of(source, "// expect: "))];
    assert!(outcome.findings() == expected && outcome.code == 2, "expected {expected:?}, but {outcome}");
}

/// The program is silent as it is, and has its fault found when told to commit it.
#[track_caller]
pub fn check_runs(bench: &Workbench, source: &str, launcher: &str) {
    bench.exec(&format!("{launcher} ./program")).expect(0);
    assert_finds(bench, source, &bench.exec(&format!("{launcher} ./program fault")));
}

#[track_caller]
pub fn check_on(machine: Machine, source: &str) -> Workbench {
    let bench = bench_on(machine);
    for level in ["-O0", "-O2"] {
        build(&bench, source, level);
        check_runs(&bench, source, "");
    }
    bench
}

macro_rules! situations {
    ($($name:ident: $source:literal,)*) => {
        #[cfg(target_arch = "x86_64")]
        mod arm64 {$(
            #[test]
            #[ignore = "slow"]
            fn $name() {
                super::check_on(super::Machine::Arm64, $source);
            }
        )*}
        $(
            #[test]
            fn $name() {
                check_on(Machine::Here, $source);
            }
        )*
    };
}

situations! {
    forks_with_threads_running: "fork.c",
    shares_memory_with_uninstrumented_libraries: "uninstrumented.c",
    longjmp_leaves_only_live_marks: "longjmp.c",
    exceptions_leave_only_live_marks: "exceptions.cpp",
    cancelled_threads_leave_no_marks: "cancel.c",
    fibres_keep_their_own_marks: "swapcontext.c",
    coroutines_keep_their_locals: "coroutines.cpp",
    handlers_run_on_an_alternate_stack: "sigaltstack.c",
    coroutines_may_share_one_stack: "shared_stack.c",
    a_continuation_may_enter_calls_that_have_returned: "continuation.c",
    a_programs_own_collector_sees_its_locals: "own_collector.c",
    an_array_grows_in_linear_time: "growth.c",
    a_program_keeps_its_own_operator_new: "own_new.cpp",
    an_arena_poisons_through_our_header: "arena.c",
    an_arena_poisons_through_asans_calls: "arena_asan.c",
    a_program_can_tell_how_its_stack_grows: "stack_direction.cpp",
    reports_before_main: "before_main.c",
    reports_on_the_smallest_thread_stack: "small_stack.c",
}

#[test]
fn a_program_keeps_its_own_malloc_and_the_run_is_incomplete() {
    let bench = bench();
    build(&bench, "own_malloc.c", "-O2 --ct-no-alloc");
    check_runs(&bench, "own_malloc.c", "");
    build(&bench, "own_malloc.c", "-O2");
    bench.sh("coretrace-driver exec -- ./program").expect(3).says("incomplete");
    for format in ["json", "sarif", "html", "markdown", "github"] {
        let outcome = bench.sh(&format!("coretrace-driver exec --format={format} -- sh -c './program 2>/dev/null'"));
        assert!(outcome.code == 3 && outcome.stdout.contains("the heap is not checked"), "{outcome}");
    }
}

#[test]
fn a_link_that_hides_symbols_keeps_the_heap_checked() {
    let bench = bench();
    bench.write("hide.map", "{ global: main; local: *; };");
    for flags in [
        "-Wl,--exclude-libs,ALL",
        "-Wl,--version-script=hide.map",
        "-Xlinker -version-script -Xlinker hide.map -no-pie",
    ] {
        build(&bench, "library_heap.c", flags);
        check_runs(&bench, "library_heap.c", "");
    }
    // What the wrapper cannot see, the runtime does.
    bench.write("hide.ld", "VERSION { { global: main; local: *; }; }");
    build(&bench, "library_heap.c", "hide.ld");
    bench.exec("./program fault").expect(3).says("the heap is not checked");
}

#[test]
fn an_inline_variable_has_a_redzone_unless_the_linker_takes_a_plain_one() {
    let bench = bench();
    bench.write("other.cpp", "inline char table[10];\nchar *other() { return table; }");
    bench.sh("coretrace-c++ -std=c++20 -c other.cpp; c++ -std=c++20 -c other.cpp -o plain.o").expect(0);
    for flags in [
        "-O0",
        "-O2 -fuse-ld=gold",
        "-O2 -fuse-ld=lld-19 -Wl,--gc-sections",
        "-O2 --ct-clang=19 -fuse-ld=lld-19 -flto=thin",
    ] {
        build(&bench, "inline_variable.cpp", &format!("other.cpp plain.o -Wl,-z,muldefs {flags}"));
        check_runs(&bench, "inline_variable.cpp", "");
    }
    build(&bench, "plain.o inline_variable.cpp", "-O2");
    bench.exec("./program").expect(0);
}

#[test]
fn a_check_that_is_off_is_named_in_the_report_alone() {
    let bench = bench();
    let run = |file: &str, text: &str, options: &str| {
        bench.write(file, &format!("#include <stdlib.h>\n{text}\nint main(void) {{ return 0; }}"));
        bench.sh(&format!("coretrace-driver run -o program {options} -- {file}")).expect(0)
    };
    assert!(!run("plain.c", "int table[2];", "").to_string().contains("note"));
    run("plain.c", "", "--env ASAN_OPTIONS=detect_leaks=0").says("`detect_leaks=0`");
    run("plain.c", "", "--env ASAN_OPTIONS=handle_segv=0").says("`handle_segv=0`");
    run("hasty.c", "__attribute__((constructor)) void end(void) { _Exit(0); }", "").says("ends with `_Exit`");
    let replaced = r#"#include <unistd.h>
        __attribute__((constructor)) void go(void) { execlp("true", "true", NULL); }"#;
    run("replaced.c", replaced, "").says("was killed or called `exec`");
    run("huge.c", "__attribute__((constructor)) void ask(void) { free(malloc(1L << 38)); }", "").says("has failed");
    run("table.c", r#"__attribute__((section("entries"))) int entry;"#, "").says("such as `entry`, have no redzones");
    assert_eq!(bench.sh("./program 2>&1").expect(0).stdout, "");
    if cfg!(target_arch = "x86_64") {
        let saves = "void save(void *area) { __builtin_ia32_fxsave(area); }";
        run("state.c", saves, "").says("such as `x86.fxsave`, are not checked");
    }
    let assembly = |text| format!(r#"void touch(int *place) {{ __asm__ volatile("{text}" : "+m"(*place)); }}"#);
    run("assembly.c", &assembly("nop"), "").says("such as the assembly in `touch`, are not checked");
    assert!(!run("barrier.c", &assembly(""), "").to_string().contains("note"));
    let vector = "#include <vector>\nstd::vector<int> numbers(3);";
    run("vector.cpp", vector, "").says("spare capacity");
    let annotated = "coretrace-driver run -- -D_GLIBCXX_SANITIZE_VECTOR vector.cpp";
    bench.write("vector.cpp", "#include <vector>\nint main() { std::vector<int> all(3); all.pop_back(); }");
    assert!(!bench.sh(annotated).expect(0).to_string().contains("note"));
    let pool = "alignas(16) char pool[64]; void *operator new(size_t) { return pool; } int *made = new int;";
    run("pool.cpp", pool, "").says("not told from `malloc`").says("parts of larger blocks");

    bench.write("own.c", "_Thread_local char own[10]; void *get(void *unused) { return own; }");
    bench.sh("coretrace-cc -shared -fPIC own.c -o own.so").expect(0);
    let loader = r#"#include <dlfcn.h>
        #include <pthread.h>
        __attribute__((constructor)) void load(void) {
            pthread_t thread;
            void *library = dlopen("./own.so", RTLD_NOW);
            pthread_create(&thread, 0, dlsym(library, "get"), 0), pthread_join(thread, 0), dlclose(library);
        }"#;
    run("loader.c", loader, "").says("only in the thread that loads them");
}

#[test]
fn every_kind_of_run_reports_the_code_that_had_no_checks() {
    let bench = Workbench::default();
    bench.write("main.c", "int part(void); int main(void) { return part(); }");
    bench.write("part.c", "int table[9]; int part(void) { return table[0]; }");
    bench.write("again.c", "int table[2];");
    let built =
        "cc -c part.c && cc -shared -fPIC part.c -o plain.so && coretrace-cc -shared -fPIC part.c -o checked.so";
    bench.sh(built).expect(0);
    let caveats = |words: &str| {
        let outcome = bench.sh(&format!("coretrace-driver {words}")).expect(0);
        outcome.json()["coverage"]["caveats"].to_string()
    };
    let run = |inputs: &str| caveats(&format!("run --format=json -o program -- main.c {inputs}"));
    assert_eq!([run("part.c"), run("./checked.so")], ["[]", "[]"]);
    assert!(run("./checked.so again.c").contains("a global of a library, such as `table`"));
    assert!(run("./plain.so").contains("/plain.so\""));
    let by_source = "did not compile: part.c\"";
    assert!(run("part.o").contains(by_source));
    assert!(caveats("exec --format=json -- ./program").contains(by_source));
    assert!(caveats("--dyn --format=json main.c --link-arg \"$PWD/part.o\"").contains(by_source));
}

#[test]
fn a_library_may_keep_its_operator_new_to_itself() {
    let bench = bench();
    let library = "#include <stdlib.h>
        void *operator new(size_t size) { return malloc(size); }
        void operator delete(void *block) noexcept { free(block); }
        void work() { operator delete(operator new(4)); }";
    bench.write("own.cpp", library);
    bench.write("main.cpp", "void work(); int main() { work(); }");
    bench.sh("coretrace-c++ -shared -fPIC -Wl,-Bsymbolic own.cpp -o own.so; coretrace-c++ main.cpp ./own.so").expect(0);
    bench.exec("./a.out").expect(0);
}

#[test]
fn a_mock_in_an_archive_is_linked() {
    let bench = bench();
    bench.sh("cc -fPIC -c mock.c; ar rcs libmock.a mock.o").expect(0);
    for flags in ["", "-fuse-ld=gold", "-Wl,--exclude-libs,ALL"] {
        build(&bench, "mocked.c", &format!("{flags} libmock.a"));
        check_runs(&bench, "mocked.c", "");
    }
    bench
        .sh("coretrace-cc -c mocked.c; coretrace-cc --ct-print-link-args | sed 's/.*/-Xlinker \"&\"/' >link.rsp")
        .expect(0);
    bench.sh("cc @link.rsp mocked.o libmock.a -o program").expect(0);
    check_runs(&bench, "mocked.c", "");
}

#[test]
fn a_wrapped_function_has_its_default_version() {
    let bench = bench();
    bench.write("versions.map", "OLD { realpath; }; NEW { realpath; } OLD;");
    bench.write("main.c", "#include <stdlib.h>\nint main(void) { return !realpath(\"/nowhere\", 0); }");
    for style in ["gnu", "sysv"] {
        let library = format!("cc -shared -fPIC versions.c -Wl,--version-script=versions.map,--hash-style={style}");
        bench.sh(&format!("{library} -o libversions.so; coretrace-cc main.c ./libversions.so; ./a.out")).expect(0);
    }
}

#[test]
fn a_process_that_cuts_itself_off_is_heard() {
    let bench = bench();
    build(&bench, "unheard.c", "-O1");
    for how in ["size", "descriptors", "environment"] {
        check_runs(&bench, "unheard.c", &format!("HOW={how}"));
    }
    check_runs(&bench, "unheard.c", "env -i");
    assert_finds(
        &bench,
        "unheard.c",
        &bench.sh("coretrace-driver run --format=json --env HOW=environment --run-arg fault -- unheard.c"),
    );
    if bench.sh("test $(id -u) = 0").code == 0 {
        check_runs(&bench, "unheard.c", "umask 077; HOW=user");
        assert_finds(&bench, "unheard.c", &bench.exec("HOW=root ./program fault"));
        bench.exec("HOW=root ./program").expect(3).says("leaks were not checked");
        // As another user, it may not be able to reach the folder of a library.
        bench.sh("coretrace-cc -w unheard.c -o program").expect(0);
        bench.exec("HOW=user-environment ./program").expect(0);
        bench.exec("HOW=user-environment ./program fault").expect(3).says("could not say what it found");
    }
}

#[test]
fn libgc_sees_locals() {
    let bench = bench();
    for flags in ["-O0 -lgc", "-O2 -l:libgc.a"] {
        build(&bench, "libgc.c", flags);
        check_runs(&bench, "libgc.c", "");
    }
}

#[test]
fn large_blocks_outnumber_the_kernels_mappings() {
    let bench = bench();
    build(&bench, "many_blocks.c", "-O1");
    check_runs(&bench, "many_blocks.c", "CT_DISABLE_LEAKS=1");
}

#[test]
fn starts_in_every_layout_of_memory() {
    let bench = bench();
    build(&bench, "start.c", "-O1");
    for launcher in ["", "ulimit -s $(ulimit -Hs);"] {
        check_runs(&bench, "start.c", launcher);
        bench.exec(&format!("{launcher} for run in $(seq 50); do ./program || exit; done")).expect(0);
    }
    // Only root can widen the kernel's randomisation to 32 bits, so the program is put at the ends of that range.
    #[cfg(target_arch = "x86_64")]
    for address in ["0x655555000000", "0x6ffff0000000", "0x3aaaaa000000"] {
        build(&bench, "start.c", &format!("-O1 -fPIE -pie -Wl,-Ttext-segment={address}"));
        check_runs(&bench, "start.c", "");
    }
    build(&bench, "start.c", "-O1 -DCROWDED -fno-plt -Wl,-z,now");
    check_runs(&bench, "start.c", "ulimit -s $(ulimit -Hs);");
    build(&bench, "start.c", "-O1 -fno-pie -no-pie");
    check_runs(&bench, "start.c", "");
}

#[test]
fn works_under_a_memory_limit_or_names_it() {
    let bench = bench();
    build(&bench, "start.c", "-O1");
    for limit in ["ulimit -v", "ulimit -d"] {
        let outcome = bench.exec(&format!("{limit} 1000000; ./program fault"));
        match outcome.code {
            2 => assert_finds(&bench, "start.c", &outcome),
            _ => _ = outcome.expect(3).says(limit),
        }
    }
}

#[test]
fn a_loaded_library_shares_the_programs_state() {
    let bench = bench();
    bench.sh("coretrace-cc -O1 -shared -fPIC -Wl,--no-undefined module.c -o module.so").expect(0);
    build(&bench, "dlopen.c", "-O1");
    check_runs(&bench, "module.c", "");
    check_runs(&bench, "module.c", "DEEP=1");
    bench.sh("cc -shared -fPIC module.c -o module.so").expect(0);
    bench.exec("DEEP=1 ./program").expect(0);
}

#[test]
fn a_plain_program_can_load_an_instrumented_library() {
    let bench = bench();
    bench
        .sh("coretrace-cc -O1 -shared -fPIC module.c -o module.so; cc -w dlopen.c -L. -lplain -Wl,-rpath,. -o program")
        .expect(0);
    bench.sh("./program").expect(0);
    bench.exec("./program fault").expect(3).says("preload libcoretrace_rt.so");
    let preload = r#"LD_LIBRARY_PATH="$(dirname "$(coretrace-driver --print runtime)")" LD_PRELOAD=libcoretrace_rt.so"#;
    check_runs(&bench, "module.c", preload);
    check_runs(&bench, "module.c", &format!("DEEP=1 {preload}"));
    bench.sh("cc -w -DTAKES_MALLOC -fno-pie -no-pie dlopen.c -L. -lplain -Wl,-rpath,. -o program").expect(0);
    check_runs(&bench, "module.c", preload);
    bench.sh(&format!("timeout 60 env LANG=C.UTF-8 {preload} bash -c 'echo $((6 * 7))'")).expect(0).says("42");
}

#[test]
fn a_static_link_is_refused_in_words() {
    bench().sh("coretrace-cc -static start.c").expect(1).says("cannot be linked with -static");
}

#[test]
fn finds_leaks_under_a_debugger() {
    let bench = check_on(Machine::Here, "leak.c");
    check_runs(&bench, "leak.c", "strace -f -o /dev/null");
    check_runs(&bench, "leak.c", "gdb -nx -batch -ex 'handle all nostop noprint pass' -ex run --args");
}

#[test]
fn reports_from_a_daemon_and_leaves_its_files_alone() {
    assert_eq!(check_on(Machine::Here, "daemon.c").read("daemon.data"), "");
}

#[test]
fn a_report_preserves_errno() {
    let bench = bench();
    build(&bench, "errno.c", "-O1 --ct-bounds-no-abort");
    bench.exec("./program").expect(0);
    assert_finds(&bench, "errno.c", &bench.exec("./program fault").says("errno is kept"));
}

#[test]
fn a_killed_program_has_written_its_findings() {
    let bench = bench();
    build(&bench, "killed.c", "-O1 --ct-bounds-no-abort");
    check_runs(&bench, "killed.c", "");
    let hung =
        bench.sh("coretrace-driver exec --format=json --timeout=2 -- ./program hang").says("timed out after 2 s");
    assert_finds(&bench, "killed.c", &hung);
}

#[test]
fn aborts_so_that_a_fuzzer_sees_a_crash() {
    let bench = bench();
    build(&bench, "start.c", "-O1");
    bench.sh("exec ./program fault").expect(134).says("global-buffer-overflow");
    bench.sh("trap '' ABRT; exec ./program fault").expect(134);
}

#[test]
fn libfuzzer_finds_an_overflow_and_keeps_its_input() {
    let bench = bench();
    build(&bench, "fuzz.c", "-O1 -fsanitize=fuzzer -DLIMIT=16");
    bench.exec("./program -seed=1 -runs=20000").expect(0);
    build(&bench, "fuzz.c", "-O1 -fsanitize=fuzzer,address -DLIMIT=255");
    assert_finds(&bench, "fuzz.c", &bench.exec("./program -seed=1 -runs=2000000 -len_control=0"));
    assert_finds(&bench, "fuzz.c", &bench.exec("./program crash-*"));
}
