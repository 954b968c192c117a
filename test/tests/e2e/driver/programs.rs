//! Each program is resolved by itself.

use super::*;

const MAIN: &str = "#include <stdlib.h>\nvoid finish(int *);\n\
    int main(void) { int *p = calloc(1, sizeof *p); if (!p) return 1; finish(p); int v = *p; free(p); return v; }\n";
const FREES: &str = "#include <stdlib.h>\nvoid finish(int *p) { free(p); }\n";
const KEEPS: &str = "void finish(int *p) { *p = 1; }\n";

fn bench() -> Workbench {
    let bench = Workbench::default();
    for (file, text) in [("bad.c", MAIN), ("good.c", MAIN), ("frees.c", FREES), ("keeps.c", KEEPS)] {
        bench.write(file, text);
    }
    bench
}

#[track_caller]
fn only_bad_is_faulty(outcome: Outcome) -> Outcome {
    let found = outcome.findings();
    assert!(found.contains(&(USE_AFTER_RELEASE.to_owned(), "bad.c".to_owned(), 3)), "{outcome}");
    assert!(found.iter().all(|(_, file, _)| file == "bad.c"), "{outcome}");
    outcome
}

#[test]
fn link_lines_choose_between_libraries() {
    let bench = bench();
    bench.write("unused.c", &sound());
    bench.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(frees frees.c)\nadd_library(keeps SHARED keeps.c)\n\
         add_library(unused unused.c)\nadd_executable(bad bad.c)\ntarget_link_libraries(bad frees)\n\
         add_executable(good good.c)\ntarget_link_libraries(good keeps)\n",
    );
    bench.sh("cmake -B build -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON").expect(0);
    only_bad_is_faulty(scan(&bench, "--compdb build")).counts(5, 0, 0);
}

#[test]
fn a_whole_archive_is_in_its_program_though_nothing_refers_to_it() {
    let bench = bench();
    bench.write("bad.c", &MAIN.replace("void finish(int *);", "void (*finish)(int *);"));
    let hook =
        "extern void (*finish)(int *);\n__attribute__((constructor)) static void install(void) { finish = drop; }";
    bench.write("driver.c", &format!("{}{hook}", FREES.replace("void finish", "static void drop")));
    bench.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_library(driver driver.c)\nadd_executable(bad bad.c)\n\
         target_link_libraries(bad -Wl,--whole-archive driver -Wl,--no-whole-archive)\nadd_executable(good good.c keeps.c)\n",
    );
    bench.sh("cmake -B build -G Ninja -DCMAKE_EXPORT_COMPILE_COMMANDS=ON").expect(0);
    only_bad_is_faulty(scan(&bench, "--compdb build"));
}

#[test]
fn a_name_defined_twice_is_never_chosen_in_silence() {
    scan(&bench(), "good.c frees.c keeps.c")
        .expect(0)
        .says("`finish` is defined in frees.c and keeps.c")
        .counts(3, 0, 0);
}

#[test]
fn strong_beats_weak() {
    let bench = bench();
    bench.write("weak-keeps.c", &format!("__attribute__((weak)) {KEEPS}"));
    bench.write("weak-frees.c", &FREES.replace("void", "__attribute__((weak)) void"));
    only_bad_is_faulty(scan(&bench, "bad.c weak-keeps.c frees.c"));
    only_bad_is_faulty(scan(&bench, "bad.c weak-frees.c"));
    scan(&bench, "good.c bad.c weak-frees.c keeps.c").expect(0).finds(&[]);
}

#[test]
fn programs_share_the_summaries_of_their_library() {
    let bench = bench();
    bench.write("more.c", &format!("{KEEPS}{}", sound()));
    bench.write("good.c", &MAIN.replace("return 1", "return 2"));
    scan(&bench, "good.c bad.c more.c --no-cache --verbose").expect(0).says("reused 2 of 6 functions");
}

#[test]
fn a_class_that_is_built_in_two_ways_keeps_both() {
    let bench = Workbench::default();
    let class = "struct Point {\n  long x = 0;\n#ifdef DEEP\n  long z = 0;\n#endif\n};\n";
    bench.write("deep.cpp", &format!("#define DEEP\n{class}long deep() {{ Point p; return p.x + p.z; }}\n"));
    bench.write("flat.cpp", &format!("{class}long flat() {{ Point p; return p.x; }}\n"));
    for files in ["deep.cpp flat.cpp", "flat.cpp deep.cpp"] {
        scan(&bench, files).finds(&[]);
    }
}

#[test]
fn a_null_that_takes_two_guesses_at_the_data_is_no_error() {
    let bench = Workbench::default();
    let choose = "int either(struct ends *e) {
        int *left = &e->left, *right = &e->right;
        if (!e->has_left) left = 0;
        if (!e->has_right) right = 0;
        if (!left) left = right;
        return *left;
    }";
    bench.write("ends.c", &format!("struct ends {{ int has_left, has_right, left, right; }};\n{choose}\n"));
    let found = scan(&bench, "ends.c --fail-on=error").expect(0).findings();
    assert_eq!(found, [("NullPointerDereference".to_owned(), "ends.c".to_owned(), 7)]);
}

#[test]
fn a_destructor_that_no_program_uses_is_still_checked() {
    let bench = Workbench::default();
    for main in ["first.c", "second.c"] {
        bench.write(main, "int main(void) { return 0; }\n");
    }
    let start = "#include <stdlib.h>\n#include <string.h>\nstruct song { char *title, *words; };\n";
    bench.write(
        "set.c",
        &format!("{start}void set(struct song *s) {{ s->title = strdup(\"a\"); s->words = strdup(\"b\"); }}\n"),
    );
    let with = |rest: &str| {
        bench.write(
            "discard.c",
            &format!("{start}void discard(struct song *s) {{ free(s->title); {rest} free(s); }}\n"),
        );
        scan(&bench, "first.c second.c set.c discard.c").findings()
    };
    assert_eq!(with(""), [("ResourceLifetime.MissingDestructorRelease".to_owned(), "discard.c".to_owned(), 4)]);
    assert_eq!(with("free(s->words);"), []);
}
