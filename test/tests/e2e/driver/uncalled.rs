//! Functions that nothing calls, and headers as inputs.

use super::*;
use coretrace_test::scan::clangs;

const TWICE: &str = "ResourceLifetime.DoubleRelease";

fn twice(heading: &str) -> String {
    format!("{heading} {{ __builtin_free(p); __builtin_free(p); }}\n")
}

#[test]
fn every_kind_of_uncalled_function_is_analysed() {
    let bench = Workbench::default();
    let c = ["static void a(char *p)", "static inline void b(char *p)", "inline void c(char *p)"];
    bench.write("lib.h", &c.map(twice).concat());
    bench.write("main.c", &format!("#include \"lib.h\"\n{}int main(void) {{}}\n", twice("static void d(char *p)")));
    let members = ["S(char *p)", "void m(char *p)", "static void s(char *p)", "friend void f(S &, char *p)"];
    let lambda = twice("inline auto l = [](char *p)");
    bench.write("lib.hpp", &format!("namespace n {{ struct S {{\n{}}};\n{lambda};}}\n", members.map(twice).concat()));
    bench.write("main.cpp", "#include <vector>\n#include \"lib.hpp\"\nint main() {}\n");
    for major in clangs() {
        let expected = [(TWICE, "lib.h", 1), (TWICE, "lib.h", 2), (TWICE, "lib.h", 3), (TWICE, "main.c", 2)];
        scan(&bench, &format!("--clang={major} main.c")).expect(2).finds(&expected);
        let outcome =
            scan(&bench, &format!("--clang={major} main.cpp")).finds(&[2, 3, 4, 5, 7].map(|it| (TWICE, "lib.hpp", it)));
        assert!(!outcome.stdout.contains("vector"), "the system's functions were emitted: {outcome}");
    }
}

#[test]
fn a_headers_function_is_analysed_once_for_each_way_that_it_reads() {
    let bench = Workbench::default();
    bench.write("lib.h", &format!("static inline {WRITES_AT_INDEX}"));
    for (name, index) in [("a", 3), ("b", 3), ("c", 3), ("d", 4)] {
        bench.write(&format!("{name}.c"), &format!("#define INDEX {index}\n#include \"lib.h\"\n"));
    }
    scan(&bench, "a.c b.c c.c -v").expect(0).says("reused 0 of 1 functions");
    scan(&bench, "a.c b.c d.c").expect(2).finds(&[(OVERFLOW, "lib.h", 1)]);
}

#[test]
fn a_headers_fault_is_found_whichever_file_keeps_the_copy() {
    let bench = Workbench::default();
    bench.write("lib.h", &format!("static inline {}", faulty()));
    for name in ["a", "b", "c"] {
        bench.write(&format!("{name}.c"), &format!("#include \"lib.h\"\nvoid {name}(void) {{}}\n"));
    }
    let fault = [(OVERFLOW, "lib.h", 1)];
    scan(&bench, "a.c b.c c.c").expect(2).finds(&fault);
    // The cached facts of the others, which went without it, still have it.
    scan(&bench, "b.c c.c").expect(2).finds(&fault);
    bench.write("a.c", "void a(void) {}\n");
    scan(&bench, "a.c b.c c.c").expect(2).finds(&fault);
    database(&bench, &[("b.c", "cc -c b.c"), ("c.c", "cc -c c.c")]);
    scan(&bench, "-p . c.c").expect(2).finds(&fault);
    bench.write("lib.h", &format!("static inline {}", sound()));
    scan(&bench, "a.c b.c c.c").expect(0);
}

#[test]
fn uncalled_code_need_not_suit_the_target() {
    let bench = Workbench::default();
    bench.write("x.c", "#include <immintrin.h>\nstatic inline void f(__m256 *x) { *x = _mm256_add_ps(*x, *x); }\n");
    scan(&bench, "x.c -- --target=x86_64-linux-gnu").expect(0).counts(1, 0, 0);
}

#[test]
fn a_header_is_an_input() {
    let bench = Workbench::default();
    bench.write("lib/c.h", &format!("#pragma once\n#include \"loop.h\"\n{}", twice("static inline void c(char *p)")));
    bench.write("lib/loop.h", "#pragma once\n#include \"c.h\"\n");
    bench.write("lib/cxx.h", &format!("#include <cstdlib>\n{}", twice("inline void cxx(char *p)")));
    bench.write("lib/part.h", &twice("static void part(text p)"));
    bench.write("lib/whole.h", "typedef char *text;\n#include \"part.h\"\n");
    scan(&bench, "lib/c.h").expect(2).finds(&[(TWICE, "c.h", 3)]).counts(1, 0, 0);
    scan(&bench, "lib/cxx.h").expect(2).finds(&[(TWICE, "cxx.h", 2)]);
    scan(&bench, "lib")
        .expect(2)
        .finds(&[(TWICE, "c.h", 3), (TWICE, "cxx.h", 2), (TWICE, "part.h", 1)])
        .counts(5, 0, 0);

    bench.write("off.h", &format!("#ifdef IMPLEMENTATION\n{}#endif\n", twice("void off(char *p)")));
    scan(&bench, "off.h").expect(3).says("it defines no function");
    scan(&bench, "off.h -DIMPLEMENTATION").expect(2);
}

#[test]
fn a_header_beside_a_database_is_read_as_its_includers_read_it() {
    let bench = Workbench::default();
    bench.write("lib.h", &format!("static {WRITES_AT_INDEX}"));
    bench.write("alone.h", &format!("static {WRITES_AT_INDEX}"));
    bench.write("x.c", &format!("#include \"lib.h\"\n{}", twice("void x(char *p)")));
    database(&bench, &[("x.c", "cc -DINDEX=4 -c x.c")]);
    scan(&bench, "-p . lib.h").expect(2).finds(&[(OVERFLOW, "lib.h", 1)]).counts(1, 0, 0);
    scan(&bench, "-p . alone.h").expect(2).finds(&[(OVERFLOW, "alone.h", 1)]);
    scan(&bench, "-p . --exclude lib.h").finds(&[(TWICE, "x.c", 2)]);
}

#[test]
fn a_template_that_nothing_uses_is_named() {
    let bench = Workbench::default();
    bench.write("t.hpp", "template <class T> void used(T) {}\ntemplate <class T> struct Box {\nvoid idle() {} };\n");
    bench.write("a.cpp", "#include \"t.hpp\"\nvoid a() { used(1); }\n");
    bench.write("b.cpp", "#include \"t.hpp\"\nvoid b() {}\n");
    scan(&bench, "a.cpp b.cpp")
        .expect(0)
        .says("not analysed: Box::idle (t.hpp:3): ")
        .says("1 unused template not analysed");
}

#[test]
fn a_launcher_loses_no_uncalled_function() {
    let bench = Workbench::default();
    bench.write("x.cpp", &format!("#include <string>\nstruct S {{ {} }};", twice("void m(char *p)")));
    scan(&bench, "x.cpp --launcher env").expect(2).finds(&[(TWICE, "x.cpp", 2)]);
}
