//! What the commands of real builds hold.

use super::*;

const FOUND: [(&str, &str, u64); 1] = [(OVERFLOW, "x.c", 1)];

/// A bench whose `x.c` has its fault only where `check`, which follows it, compiles.
fn checked_by(check: &str) -> Workbench {
    let bench = Workbench::default();
    bench.write("x.c", &format!("{}{check}\n", faulty()));
    bench
}

#[track_caller]
fn compiles(bench: &Workbench, command: &str) -> Outcome {
    database(bench, &[("x.c", command)]);
    scan(bench, "--compdb . --verbose").expect(2).finds(&FOUND).counts(1, 0, 0)
}

#[test]
fn arguments_are_taken_as_they_are_and_a_command_never_meets_a_shell() {
    let bench = checked_by("_Static_assert(sizeof TEXT == sizeof \"a $(b) `c`\", \"\");");
    compiles(&bench, r#"cc '-DTEXT="a $(b) `c`"' -c x.c && touch ran"#);
    assert!(!bench.path("ran").exists());
    let entry =
        json!({"directory": ".", "file": "x.c", "arguments": ["cc", "-DTEXT=\"a $(b) `c`\"", "x.c"], "new": [1]});
    bench.write("compile_commands.json", &format!("\u{feff}[\r\n{entry},\r\n]\r\n"));
    scan(&bench, "--compdb compile_commands.json").expect(2).finds(&FOUND);
}

#[test]
fn relative_paths_and_response_files_start_at_the_directory() {
    let bench = Workbench::default();
    bench.write("src/x.c", &format!("#include <index.h>\n{WRITES_AT_INDEX}"));
    bench.write("my include/index.h", "#define INDEX LAST\n");
    bench.write("build/flags.rsp", "\"-I../my include\"\r\n@more.rsp\r\n");
    bench.write("build/more.rsp", "-DLAST=4");
    let entry = json!({"directory": bench.path("build"), "file": "../src/x.c", "command": "cc @flags.rsp @x.modmap -c ../src/x.c"});
    bench.write("build/compile_commands.json", &format!("[{entry}]"));
    let outcome = scan(&bench, "--compdb build").expect(2).finds(&[(OVERFLOW, "x.c", 2)]);
    assert_eq!(outcome.json()["diagnostics"][0]["location"]["file"], "src/x.c");
    bench.write("build/more.rsp", "@more.rsp");
    scan(&bench, "--compdb build").expect(3).says("names itself");
    bench.sh("rm build/more.rsp").expect(0);
    scan(&bench, "--compdb build").expect(3).says("more.rsp does not exist");
}

#[test]
fn launchers_are_stripped_and_the_compiler_chooses_the_language() {
    let cxx = checked_by("namespace only_in_cxx {}");
    compiles(&cxx, "env A=B ccache distcc g++ -c x.c");
    compiles(&cxx, "sccache gcc -x c++ -c x.c");
    compiles(&checked_by("int class;"), "g++ -x c -c x.c");
}

#[test]
fn old_c_compiles_as_gcc_compiles_it() {
    let old = "static count; old(a) { int *p = a; if (a) return; return undeclared(p); }\n\
               #pragma GCC diagnostic error \"-Wunused-variable\"\nvoid lax(void) { int unused; }";
    compiles(&checked_by(old), "gcc -Wall -Werror -pedantic-errors -c x.c");
}

#[test]
fn gccs_own_headers_are_found_and_hide_none_of_clangs() {
    compiles(&checked_by("#include <omp.h>\n#include <backtrace.h>"), "gcc -fopenmp -c x.c");
    compiles(&checked_by("#include <stdatomic.h>\nint get(atomic_int *p) { return atomic_load(p); }"), "gcc -c x.c");
}

#[test]
fn flags_that_clang_lacks_are_dropped_and_listed() {
    let known = "-fipa-pta -fconserve-stack -flto=4 -mthumb-interwork -fmodules-ts";
    let learned = "-maccumulate-outgoing-args -march=nano-x2 -std=c++17 -fexec-charset=latin1";
    let bench = checked_by("#ifndef __AVX2__\n#error a good flag was lost\n#endif");
    for _ in ["cold", "warm"] {
        let outcome = compiles(&bench, &format!("gcc {known} -mavx2 {learned} -c x.c"));
        let listed = outcome.stderr.lines().find(|line| line.contains("flags left out")).expect("a list");
        assert!(known.split(' ').chain(learned.split(' ')).all(|flag| listed.contains(flag)), "{listed}");
    }
    scan(&bench, "x.c --compile-arg=-mno-such").expect(3).says("unknown argument");
}

#[test]
fn optimisation_leaves_its_macros_and_nothing_else() {
    let bench = checked_by(
        "#if !defined __OPTIMIZE__ || !defined __OPTIMIZE_SIZE__ || defined __NO_INLINE__ || __has_feature(address_sanitizer)\n\
         #error\n#endif",
    );
    compiles(&bench, "clang -O3 -Os -flto -fsanitize=address --coverage -ftrivial-auto-var-init=zero -c x.c");
}

#[test]
fn a_scan_writes_nothing_into_the_tree_and_reports_real_paths() {
    let bench = checked_by("");
    let outcome = compiles(
        &bench,
        &format!(
            "clang -g0 '-ffile-prefix-map={}=/elsewhere/' -MD -MF x.d -Wp,-MMD,y.d -MJ x.json -save-temps -ftime-trace \
             -gsplit-dwarf -fstack-usage -c x.c -o x.o",
            bench.path("").display()
        ),
    );
    assert_eq!(outcome.json()["diagnostics"][0]["location"]["file"], "x.c");
    assert_eq!(bench.sh("ls").stdout, "compile_commands.json\nx.c\n");
}

#[test]
fn fortified_calls_are_reported_on_the_callers_line() {
    let bench = Workbench::default();
    let copy = "#include <string.h>\nchar copy(const char *from) { char to[4]; memcpy(to, from, 8); return to[0]; }\n";
    bench.write("flag.c", copy);
    bench.write("source.c", &format!("#define _FORTIFY_SOURCE 2\n{}", copy.replace("copy(", "again(")));
    database(&bench, &[("flag.c", "gcc -O2 -D_FORTIFY_SOURCE=2 -c flag.c"), ("source.c", "gcc -O2 -c source.c")]);
    scan(&bench, "--compdb .").finds(&[("MemcpyWithStackDest", "flag.c", 2), ("MemcpyWithStackDest", "source.c", 3)]);
}

#[test]
fn a_strangers_database_runs_and_loads_nothing() {
    let bench = checked_by("");
    let marks = format!("#!/bin/sh\ntouch '{}'\nexec arm-none-eabi-gcc \"$@\"\n", bench.path("ran").display());
    ["tools/gcc", "tools/as", "tools/cc1", "tools/arm-none-eabi-gcc"].iter().for_each(|tool| bench.write(tool, &marks));
    bench.sh("chmod +x tools/*").expect(0);
    // Clang would fail on the plugin, which does not exist, if it tried to load it.
    let flags = "-fplugin=./p.so -fpass-plugin=./p.so -Xclang -load -Xclang ./p.so -wrapper tools/gcc -B tools \
                 -fno-integrated-as -c x.c";
    compiles(&bench, &format!("gcc {flags}"));
    compiles(&bench, &format!("tools/gcc {flags}")).says("is run only with --allow-compiler");
    database(&bench, &[("x.c", "tools/arm-none-eabi-gcc -c x.c")]);
    scan(&bench, "--compdb .").expect(3).says("is run only with --allow-compiler");
    assert!(!bench.path("ran").exists());

    scan(&bench, "--compdb . --allow-compiler tools").expect(2).finds(&FOUND);
    assert!(bench.path("ran").exists());
}

#[test]
fn a_cross_build_never_gets_this_machines_headers() {
    let bench = checked_by("#include <sys/epoll.h>");
    database(&bench, &[("x.c", "arm-none-eabi-gcc -c x.c")]);
    scan(&bench, "--compdb .").expect(3).says("'sys/epoll.h' file not found");
    database(&bench, &[("x.c", "/opt/sdk/bin/riscv32-nowhere-elf-gcc -c x.c")]);
    scan(&bench, "--compdb .").expect(3).says("riscv32-nowhere-elf-gcc is not installed");
}

#[test]
fn a_precompiled_header_is_read_as_text() {
    let bench = Workbench::default();
    bench.write("x.c", WRITES_AT_INDEX);
    bench.write("all.h", "#define INDEX 4\nstruct defined_once { int x; };\n");
    bench.sh("gcc -x c-header all.h; cp all.h.gch all.h.pch").expect(0);
    compiles(&bench, "gcc -Winvalid-pch -include all.h -c x.c");
    compiles(&bench, "clang -include-pch all.h.pch -c x.c");
}

#[test]
fn one_file_twice_is_compiled_once_unless_its_flags_matter() {
    let bench = Workbench::default();
    bench.write("x.c", WRITES_AT_INDEX);
    database(&bench, &[("x.c", "cc -DINDEX=4 -c x.c -o a.o"), ("x.c", "cc -fPIC -DINDEX=4 -c x.c -o b.o")]);
    scan(&bench, "--compdb . -v").finds(&FOUND).says("compiled 1 of 1 units").counts(1, 0, 0);
    database(&bench, &[("x.c", "cc -DINDEX=3 -c x.c"), ("x.c", "cc -DINDEX=5 -c x.c"), ("x.c", "cc -DINDEX=6 -c x.c")]);
    scan(&bench, "--compdb . -v").finds(&FOUND).says("compiled 3 of 3 units").counts(1, 0, 0);
}

#[test]
fn other_languages_are_counted_and_broken_entries_named() {
    let bench = checked_by("");
    let mut entries = vec![
        ("x.c", "cc -c x.c"),
        ("start.S", "cc -c start.S"),
        ("kernel.cu", "nvcc -c kernel.cu"),
        ("view.m", "clang -c view.m"),
        ("x.o", "cc x.o -o program"),
        ("y.c", "clang -cc1 -emit-obj y.c"),
    ];
    database(&bench, &entries);
    scan(&bench, "--compdb .").expect(2).finds(&FOUND).counts(1, 5, 0);
    entries.extend([("generated.c", "cc -c generated.c"), ("quote.c", "cc 'quote.c")]);
    database(&bench, &entries);
    scan(&bench, "--compdb .").expect(3).finds(&FOUND).says("build first").says("unclosed quote").counts(1, 5, 2);
}

#[test]
fn a_file_may_insist_on_the_version_of_its_gcc() {
    let check = "#if __GNUC__ < 9\n#error too old\n#endif\n#include <math.h>\n#include <stdio.h>\n#include <stdlib.h>";
    compiles(&checked_by(check), "gcc -D_GNU_SOURCE -O2 -c x.c");
    compiles(&checked_by(&format!("{check}\n#include <string>")), "g++ -c x.c");
}

#[test]
fn a_response_file_is_quoted_as_gcc_quotes_it() {
    let bench = checked_by("_Static_assert(sizeof TEXT == sizeof \"it's\" && LAST, \"\");");
    bench.write("flags", "'-DTEXT=\"it\\'s\"' #input -DLAST=1\n");
    compiles(&bench, "gcc @flags -c x.c");
}

#[test]
fn modules_are_scanned_before_a_build_and_from_gccs_commands() {
    let bench = Workbench::default();
    bench.write("part.cppm", "export module pool:part;\nexport void drop(int *p) { delete p; }\n");
    bench.write("pool.cpp", "export module pool;\nexport import :part;\n");
    bench.write("main.cpp", "import pool;\nint main() { int *p = new int(1); drop(p); return *p; }\n");
    let command = |file| format!("g++ -std=c++20 -fmodules-ts @{file}.modmap -x c++ -c {file}");
    let commands = ["main.cpp", "pool.cpp", "part.cppm"].map(|file| (file, command(file)));
    database(&bench, &commands.each_ref().map(|(file, command)| (*file, command.as_str())));
    for major in coretrace_test::scan::clangs() {
        scan(&bench, &format!("--clang={major}"))
            .expect(2)
            .finds(&[(USE_AFTER_RELEASE, "main.cpp", 2)])
            .counts(3, 0, 0);
    }
}
