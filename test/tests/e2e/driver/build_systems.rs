//! Databases that CMake, Meson and Bear really wrote.

use super::*;
use coretrace_test::scan::clangs;

const LISTING: &str = "find . -path ./.cache -prune -o -mindepth 1 -printf '%p %s %T@\\n' | sort";

/// `configure` writes a database, with `$CC` as its compiler.
fn project_with(configure: &str, skipped: usize) {
    for compiler in ["gcc".to_owned(), format!("clang-{}", clangs()[0])] {
        let bench = Workbench::with("builds/project");
        bench.sh(&format!("export CC={compiler}; {configure}")).expect(0);
        let before = bench.sh(LISTING).stdout;
        let outcome = scan(&bench, "").expect(2).finds(&[(USE_AFTER_RELEASE, "main.c", 6)]).counts(5, skipped, 0);
        assert_eq!(outcome.json()["diagnostics"][0]["location"]["file"], "app/main.c");
        assert_eq!(bench.sh(LISTING).stdout, before, "the scan touched the tree");
    }
}

fn firmware_with(configure: &str) {
    let bench = Workbench::with("builds/firmware");
    bench.sh(configure).expect(0);
    let line = bench.line_of("main.c", "memcpy(tight");
    scan(&bench, "").expect(2).finds(&[("MemcpyWithStackDest", "main.c", line)]).counts(2, 1, 0);
}

#[test]
fn cmake_before_a_build() {
    project_with("cmake -B build -DCMAKE_BUILD_TYPE=Release", 1);
}

#[test]
fn cmake_with_ninja_after_a_build() {
    project_with("cmake -B build -G Ninja -DCMAKE_C_FLAGS='-ftest-coverage -gsplit-dwarf'; ninja -C build", 1);
}

#[test]
fn meson() {
    project_with("meson setup build", 1);
}

#[test]
fn bear() {
    project_with("bear -- make", 0);
}

#[test]
fn cmake_for_a_cortex_m() {
    firmware_with("cmake -B build");
}

#[test]
fn meson_for_a_cortex_m() {
    // Left to choose this machine's compilers, Meson starts an sccache server that outlives the test.
    firmware_with("CC_FOR_BUILD=gcc CXX_FOR_BUILD=g++ meson setup build --cross-file cross.ini");
}

#[test]
fn bear_for_a_cortex_m() {
    firmware_with("bear -- make");
}

#[test]
fn a_tree_that_has_moved_takes_a_path_map() {
    let bench = Workbench::with("builds/project");
    bench.sh("mkdir old; mv [A-Za-np-z]* old; cmake -S old -B old/build; mv old new").expect(0);
    scan(&bench, "--compdb new/build").expect(3).says("if the tree has moved, give --path-map");
    scan(&bench, "--compdb new/build --path-map \"$PWD/old=new\"").expect(2).finds(&[(USE_AFTER_RELEASE, "main.c", 6)]);
}

#[test]
fn a_gcc_project_is_instrumented_whatever_its_own_flags() {
    let bench = Workbench::default();
    bench.write("part.c", "int put(char *p, int at) { at = at; return p[at] = 1; }\n");
    bench.write(
        "main.c",
        "#include <stdlib.h>\nint put(char *, int);\nint main(int n, char **v) { return put(malloc(4), n + 3); }\n",
    );
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nfind_package(CoreTrace REQUIRED)\n\
        set(CMAKE_INTERPROCEDURAL_OPTIMIZATION ON)\n\
        add_compile_options(-Wall -Wlogical-op -Werror -fipa-pta --coverage)\nadd_link_options(--coverage)\n\
        add_library(part OBJECT part.c)\ncoretrace_instrument(part)\nadd_executable(app main.c $<TARGET_OBJECTS:part>)\n";
    bench.write("CMakeLists.txt", lists);
    bench.sh("CC=gcc cmake -B build -G Ninja; ninja -C build").expect(0);
    let run = bench.sh("coretrace-driver exec --format=json -- build/app").expect(2);
    assert_eq!(run.findings().iter().map(|found| (found.1.as_str(), found.2)).collect::<Vec<_>>(), [("part.c", 1)]);
}

#[test]
fn an_instrumented_target_of_a_gcc_project_takes_gccs_branches() {
    let bench = Workbench::default();
    bench.write(
        "size.h",
        "#if __GNUC__ >= 8 && __has_attribute(noipa)\n#define SIZE 8\n#else\n#define SIZE 16\n#endif\n",
    );
    bench.write("part.c", "#include \"size.h\"\nint last(char *p, int more) { return p[SIZE - 1 + more] = 1; }\n");
    bench.write(
        "nested.c",
        "#ifndef __clang__\nint outer(void) { int inner(void) { return 1; } return inner(); }\n#endif\n",
    );
    let main = "int last(char *, int);\nint main(int n, char **v) { char *p = malloc(SIZE); last(p, n - 1); free(p); }";
    bench.write("main.c", &format!("#include <stdlib.h>\n#include \"size.h\"\n{main}\n"));
    let lists = "cmake_minimum_required(VERSION 3.20)\nproject(p C)\nfind_package(CoreTrace REQUIRED)\n\
        add_library(part part.c nested.c)\ncoretrace_instrument(part)\nadd_executable(app main.c)\n\
        target_link_libraries(app part)\nif(PCH)\ntarget_precompile_headers(part PRIVATE size.h)\nendif()\n";
    bench.write("CMakeLists.txt", lists);
    for precompiled in ["OFF", "ON"] {
        let built = bench.sh(&format!("CC=gcc cmake -B build -G Ninja -DPCH={precompiled}; ninja -C build")).expect(0);
        built.says("the `#if` branches that GCC takes in");
        bench.sh("coretrace-driver exec -- build/app").expect(0);
        bench.sh("coretrace-driver exec -- build/app more").expect(2).says("heap-buffer-overflow");
    }
}

#[test]
fn a_launcher_that_cannot_learn_gccs_branches_says_so() {
    let bench = Workbench::default();
    bench.write("part.c", "int part;\n");
    bench.write("tools/gcc", "#!/bin/sh\nexit 1\n");
    let note = "clang's own defaults and `#if` branches are built: part.c";
    let build = |compiler: &str| {
        bench.sh(&format!(
            "rm -f part.o; coretrace-driver cc --ct-in-place-of {compiler} -o part.o -c part.c; ls part.o"
        ))
    };
    bench.sh("chmod +x tools/gcc").expect(0);
    build("\"$PWD/tools/gcc\"").expect(0).says(note);
    build("/absent/icx").expect(0).says(note).says("neither GCC nor clang");
    for compiler in ["gcc".to_owned(), format!("clang-{}", clangs()[0])] {
        assert_eq!(build(&compiler).expect(0).stderr, "");
    }
}

/// From 3.28 on, CMake asks a scanner which modules each C++20 file needs.
#[test]
fn the_toolchain_file_builds_modules_with_a_newer_cmake() {
    let (bench, home) = (Workbench::default(), coretrace_test::checkout().join("target/cmake-3.28"));
    let install = r#"[ -x "$0/bin/cmake" ] || { python3 -m venv "$0" && "$0/bin/pip" install -q cmake==3.28.4; }"#;
    bench.run("sh", ["-ec".as_ref(), install.as_ref(), home.as_os_str()]).expect(0);
    bench.write(
        "pool.cppm",
        "module;\n#include <stddef.h>\nexport module pool;\nexport void drop(int *p) { delete p; }\n",
    );
    bench.write("main.cpp", "import pool;\nint main() { int *p = new int(1); drop(p); return *p; }\n");
    let lists = "cmake_minimum_required(VERSION 3.28)\nproject(p CXX)\nset(CMAKE_CXX_STANDARD 20)\n\
        add_executable(app main.cpp)\ntarget_sources(app PRIVATE FILE_SET CXX_MODULES FILES pool.cppm)\n";
    bench.write("CMakeLists.txt", lists);
    let toolchain =
        "-DCMAKE_TOOLCHAIN_FILE=\"$(coretrace-driver --print toolchain)\" -DCMAKE_CXX_FLAGS=--ct-modules=all";
    let cmake = home.join("bin/cmake");
    bench
        .sh(&format!("'{}' -B build -G Ninja {toolchain} -DCORETRACE_CLANG={}", cmake.display(), clangs()[0]))
        .expect(0);
    let found = [(USE_AFTER_RELEASE, "main.cpp", 2)];
    scan(&bench, "").expect(2).finds(&found);
    bench.sh("ninja -C build").expect(0);
    scan(&bench, "").expect(2).finds(&found);
    bench.sh("coretrace-driver exec -- build/app").expect(2).says("main.cpp:2");
}
