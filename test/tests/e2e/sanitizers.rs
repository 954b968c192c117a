//! Programs and settings that were made for AddressSanitizer and its kin.

use coretrace_test::workbench::{Outcome, Workbench};

fn habits(flags: &str) -> Workbench {
    let bench = Workbench::with("sanitizers");
    bench.sh(&format!("coretrace-cc -O1 -fno-omit-frame-pointer {flags} habits.c")).expect(0);
    bench
}

#[track_caller]
fn assert_finds(bench: &Workbench, outcome: Outcome, rule: &str, file: &str, marker: &str) {
    assert_eq!(outcome.expect(2).findings(), [(rule.to_owned(), file.to_owned(), bench.line_of(file, marker))]);
}

#[test]
fn a_program_sees_addresssanitizer() {
    for major in coretrace_test::scan::clangs() {
        let bench = habits(&format!("--ct-clang={major} -Werror"));
        bench.exec("./a.out && ./a.out hooks").expect(0);
        bench.sh("./a.out stack").expect(0).says("main at");
        assert_finds(&bench, bench.exec("./a.out pool").says("last words"), "invalid-access", "habits.c", "// pool");
        assert_finds(&bench, bench.exec("./a.out listed"), "heap-buffer-overflow", "habits.c", "// listed");
    }
}

#[test]
fn the_headers_stand_in_for_clangs() {
    let ours = r#"-I"$(coretrace-driver --print include-dir)/coretrace""#;
    habits(&format!("{ours} -Werror")).exec("./a.out pool").expect(2);
}

#[test]
fn gccs_libraries_are_left_out_of_a_link() {
    let bench = habits("-lasan -Xlinker -lubsan");
    assert_finds(&bench, bench.exec("./a.out listed"), "heap-buffer-overflow", "habits.c", "// listed");
}

#[test]
fn our_header_gives_a_plain_build_no_warning() {
    let bench = Workbench::default();
    let calls = "coretrace_poison(v, 1); coretrace_unpoison(v, 1); coretrace_keep(v); coretrace_check_leaks();";
    bench.write("a.c", &format!("#include <coretrace.h>\nvoid f(char *v) {{ {calls} }}\n"));
    bench.sh(r#"gcc -std=c89 -Wall -Wextra -Werror -I"$(coretrace-driver --print include-dir)" -c a.c"#).expect(0);
}

#[test]
fn a_block_that_is_meant_to_stay_is_no_leak_to_the_static_rules() {
    let bench = Workbench::default();
    let source = "#include <coretrace.h>\n#include <sanitizer/lsan_interface.h>\n#include <stdlib.h>
        void ours(void) { coretrace_keep(malloc(1)); }
        void theirs(void) { __lsan_ignore_object(malloc(1)); }
        void lost(void) { char *p = malloc(1); coretrace_unpoison(p, 0); }\n";
    bench.write("a.c", source);
    for flags in ["", "-D__CORETRACE__"] {
        let found = bench.sh(&format!("coretrace-driver --format=json a.c {flags}")).expect(2).findings();
        assert_eq!(Vec::from_iter(found.iter().map(|finding| finding.2)), [6], "{flags}");
    }
}

#[test]
fn an_ignore_list_and_an_opt_out_are_honoured() {
    let bench = Workbench::with("sanitizers");
    bench.write("ignored.txt", "fun:listed\n");
    bench.sh("coretrace-cc -fsanitize=address -fsanitize-ignorelist=ignored.txt habits.c").expect(0);
    bench.exec("./a.out listed").expect(0);
    bench.exec("./a.out pool").expect(2);
    bench
        .write("past.c", "#include <stdlib.h>\nchar *block;\nint main(void) { return (block = calloc(8, 1))[8] & 0; }");
    bench.sh("coretrace-driver run -- -fsanitize=address -fno-sanitize=address past.c").expect(0);
    bench.sh("coretrace-driver run -- -fno-sanitize=all past.c").expect(2);
}

#[test]
fn options_come_from_the_environment_and_from_hooks() {
    let bench = habits("-fsanitize=address,undefined");
    bench.sh("./a.out leak").expect(1).says("memory-leak");
    bench.sh("LSAN_OPTIONS=exitcode=23 ./a.out leak").expect(23);
    bench.exec("ASAN_OPTIONS=symbolize=1:detect_leaks=0 ./a.out leak").expect(0);
    bench.sh("ASAN_OPTIONS=exitcode=42 ./a.out pool").expect(42);
    bench.sh("ASAN_OPTIONS=exitcode=42,abort_on_error=1 exec ./a.out pool").expect(134);
    bench.sh("ASAN_OPTIONS=allow_user_poisoning=0 ./a.out pool").expect(0);
    bench.sh("ASAN_OPTIONS=log_path=log ./a.out pool || grep -q invalid-access log.*").expect(0);
    bench.sh("ASAN_OPTIONS=strict_string_checks=1 ./a.out").expect(0).says("`strict_string_checks=1` is not supported");
    bench.sh("./a.out overflow").expect(0).says("2147483646 + 2 does not fit in `int`");
    bench.sh("UBSAN_OPTIONS=halt_on_error=1 exec ./a.out overflow").expect(134);

    let bench = habits("-DDEFAULTS");
    bench.sh("./a.out pool").expect(0).says("invalid-access");
    bench.sh("ASAN_OPTIONS=halt_on_error=1 exec ./a.out pool").expect(134);
    bench.exec("./a.out leak").expect(0);
}

#[test]
fn a_hook_hears_of_undefined_behaviour() {
    let bench = Workbench::default();
    let source = r#"#include <stdio.h>
        void __ubsan_get_current_report_data(char **, char **, char **, unsigned *, unsigned *, char **);
        void __ubsan_on_report(void) {
            char *kind, *message, *file, *address;
            unsigned line, column;
            __ubsan_get_current_report_data(&kind, &message, &file, &line, &column, &address);
            printf("%s at %s:%u: %s", kind, file, line, message);
        }
        int main(int count, char **words) { return count + 2147483647 == 0; }"#;
    bench.write("hook.c", source);
    let ran = bench.sh("coretrace-cc -fsanitize=undefined hook.c && ./a.out 2>/dev/null").expect(0);
    ran.says("integer-overflow at hook.c:9: 1 + 2147483647 does not fit in `int`");
}

#[test]
fn suppressions_hide_only_what_they_name() {
    let bench = habits("-fsanitize=undefined");
    for (variable, line, fault, code) in [
        ("LSAN", "leak:^make_t*e$", "leak", 0),
        ("LSAN", "leak:habits.c", "leak", 0),
        // What a suppressed block points to is no leak either.
        ("LSAN", "leak:allocate", "leak", 0),
        ("LSAN", "leak:other", "leak", 2),
        ("ASAN", "interceptor_name:memchr", "library", 0),
        ("ASAN", "interceptor_via_fun:main", "library", 0),
        ("ASAN", "interceptor_via_fun:main", "pool", 2),
        ("UBSAN", "signed-integer-overflow:habits.c", "overflow", 0),
        ("UBSAN", "signed-integer-overflow:main", "overflow", 0),
        ("UBSAN", "shift-base:habits.c", "overflow", 2),
    ] {
        bench.write("my list", &format!("\u{feff}# A comment\r\n\r\n{line}\r\n"));
        let ran = bench.exec(&format!("{variable}_OPTIONS=\"suppressions='my list'\" ./a.out {fault}")).expect(code);
        assert_eq!(ran.stderr.contains("have hidden a finding"), code == 0, "{ran}");
    }
    bench.exec("LSAN_OPTIONS=suppressions=missing ./a.out").expect(3).says("cannot read the suppressions in missing");
}

#[test]
fn a_global_may_not_be_used_before_its_constructor() {
    let bench = Workbench::with("sanitizers");
    for level in ["-O0", "-O2"] {
        let run =
            |flags: &str| bench.sh(&format!("coretrace-driver run --format=json {flags} {level} early.cpp late.cpp"));
        assert_finds(&bench, run("--"), "initialization-order", "early.cpp", "// early");
        run("-- -DFIXED").expect(0);
        run("--env ASAN_OPTIONS=check_initialization_order=0 --").expect(0);
    }
}

#[test]
fn a_leak_is_placed_in_a_library_that_has_gone() {
    let bench = Workbench::with("sanitizers");
    bench.sh("coretrace-cc -shared -fPIC plugin.c -o plugin.so; cc -shared -fPIC plugin.c -o other.so").expect(0);
    assert_finds(
        &bench,
        bench.sh("coretrace-driver run --format=json -- host.c"),
        "memory-leak",
        "plugin.c",
        "// allocation",
    );
}

#[test]
fn both_cxx_libraries_check_an_index_and_the_finding_has_its_direction() {
    let bench = Workbench::default();
    for library in ["libstdc++", "libc++"] {
        for (access, weakness) in [("values[count] = 1", "CWE-787"), ("return values[count]", "CWE-125")] {
            let main = format!("int main(int count, char **) {{\n  std::vector<int> values(1);\n  {access};\n}}");
            bench.write("index.cpp", &format!("#include <vector>\n{main}\n"));
            let build = format!(
                "coretrace-c++ --ct-clang={} -O1 -stdlib={library} index.cpp",
                coretrace_test::scan::clangs()[0]
            );
            bench.sh(&build).expect(0);
            assert_finds(&bench, bench.exec("./a.out").says(weakness), "assertion-failure", "index.cpp", access);
        }
    }
}

#[test]
fn libcxx_annotates_its_containers() {
    let bench = Workbench::with("runtime");
    let clang = coretrace_test::scan::clangs()[0];
    let build = format!("coretrace-c++ --ct-clang={clang} -w -O1 -std=c++20 -stdlib=libc++ containers.cpp");
    bench.sh(&format!("{build} -DFIXED")).expect(0);
    bench.exec("./a.out").expect(0);
    bench.sh(&build).expect(0);
    bench.exec("./a.out").expect(2).says("container-overflow");
}
