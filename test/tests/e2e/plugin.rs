//! The bare plugin in clang: its warnings, its flags, and what it leaves in the object.

use crate::lowering::section;
use coretrace_ir::facts;
use coretrace_test::scan::{clang_path, clangs, plugin_arguments, warnings};
use coretrace_test::workbench::{Outcome, Workbench};
use coretrace_test::{checkout, plugin};

fn compile(bench: &Workbench, major: u32, flags: &[&str], arguments: &str) -> Outcome {
    bench.run(clang_path(major), plugin_arguments(major, flags).iter().map(String::as_str).chain(arguments.split(' ')))
}

/// The sources whose facts a file holds.
fn sources_in(bench: &Workbench, file: &str) -> Vec<String> {
    let mut sources: Vec<_> = facts::decode(&section(bench, file)).unwrap().into_iter().map(|it| it.source).collect();
    sources.sort();
    sources
}

#[test]
fn the_demo_is_reported_at_its_line() {
    let bench = Workbench::with("plugin");
    for (major, level) in clangs().into_iter().flat_map(|major| [(major, "-O0"), (major, "-O2")]) {
        let said = compile(&bench, major, &[], &format!("-g {level} -c demo.c")).expect(0).says("values[i] = i;");
        let found: Vec<_> = warnings(&said.stderr).into_iter().map(|it| (it.file, it.line, it.rule)).collect();
        assert_eq!(found, [("demo.c".into(), 5, "StackBufferOverflow".into())], "{said}");
    }
}

#[test]
fn without_debug_information_the_warning_falls_on_the_function() {
    let said = compile(&Workbench::with("plugin"), clangs()[0], &[], "-c demo.c").expect(0);
    said.says("demo.c:1:5: warning: ").says("[StackBufferOverflow]");
}

#[test]
fn warnings_have_notes_and_obey_the_compiler() {
    let bench = Workbench::with("plugin");
    for major in clangs() {
        let run = |flags: &[&str], more: &str| compile(&bench, major, flags, &format!("-g {more} -c release.c"));
        run(&[], "-Wall").expect(0).says("release.c:8:12: warning: ").says("release.c:7:5: note: ");
        run(&[], "-Werror").expect(1).says("release.c:8:12: error: ").says("release.c:7:5: note: ");
        run(&["werror=false"], "-Werror").expect(0).says("release.c:8:12: warning: ").says("return *block;");
        assert_eq!(run(&[], "-w").expect(0).stderr, "");
        assert_eq!(run(&["analyze=false"], "-Werror").expect(0).stderr, "");
    }
}

#[test]
fn a_bad_flag_is_named() {
    let bench = Workbench::with("plugin");
    bench.write("bad.model", "\n???\n");
    for (flag, message) in [
        ("scan=maybe", "-coretrace-scan takes `true` or `false`, not `maybe`"),
        ("profile=slow", "-coretrace-profile takes `full` or `fast`, not `slow`"),
        ("model", "-coretrace-model needs a path"),
        ("model=missing.model", "cannot read the model missing.model"),
        ("resource-model=bad.model", "bad.model:2: "),
    ] {
        compile(&bench, clangs()[0], &[flag], "-c first.c").expect(1).says(message);
    }
}

#[test]
fn a_model_file_is_used() {
    let bench = Workbench::default();
    bench.write("pool.model", "acquire_ret take Ticket\nrelease_arg give 0 Ticket\n");
    bench.write("x.c", "void *take(void);\nvoid give(void *);\nvoid f(void) { void *t = take(); give(t); give(t); }\n");
    compile(&bench, clangs()[0], &["resource-model=pool.model"], "-g -c x.c").says("[ResourceLifetime.DoubleRelease]");
}

#[test]
fn the_code_is_what_it_would_have_been() {
    let bench = Workbench::with("lowering");
    std::fs::copy(checkout().join("test/fixtures/plugin/second.c"), bench.path("second.c")).unwrap();
    for major in clangs() {
        for arguments in ["-O0 c.c", "-O2 -g c.c", "-O2 -g cpp.cpp", "-O2 second.c"] {
            let arguments = format!("{arguments} -c -o x.o");
            // Every loaded section's bytes and relocations, and the symbols.
            let objdump = format!("llvm-objcopy-{major} -g -R .llvm_addrsig x.o y.o; llvm-objdump-{major} -srt y.o");
            bench.run(clang_path(major), arguments.split(' ')).expect(0);
            let plain = bench.sh(&objdump).expect(0).says("Contents of section .text").stdout;
            compile(&bench, major, &[], &arguments).expect(0);
            assert_eq!(sources_in(&bench, "x.o").len(), 1);
            assert_eq!(plain, bench.sh(&objdump).stdout, "clang {major} {arguments}");
        }
    }
}

#[test]
fn without_facts_the_whole_object_is_the_same() {
    let bench = Workbench::with("plugin");
    bench.run(clang_path(clangs()[0]), "-g -O2 -c release.c -o plain.o".split(' ')).expect(0);
    compile(&bench, clangs()[0], &["facts=false"], "-g -O2 -c release.c").expect(0).says("warning");
    bench.run("cmp", ["plain.o", "release.o"]).expect(0);
}

#[test]
fn facts_survive_the_link_and_not_strip() {
    let (bench, major) = (Workbench::with("plugin"), clangs()[0]);
    let lld = format!("--ld-path=ld.lld-{major}");
    for link in ["-fuse-ld=bfd", &lld, &format!("{lld} -flto"), &format!("{lld} -flto=thin"), "-fno-integrated-as"] {
        let arguments = format!("-O2 -ffunction-sections -Wl,--gc-sections {link} first.c second.c -o program");
        compile(&bench, major, &[], &arguments).expect(0);
        assert_eq!(sources_in(&bench, "program"), ["first.c", "second.c"], "{link}");
        bench.sh("./program; strip program; ./program; ! grep -q CTRF program").expect(0);
    }
}

#[test]
fn assembly_and_ir_carry_the_facts_once() {
    let bench = Workbench::with("plugin");
    for major in clangs() {
        for (emit, file) in [("-S", "x.s"), ("-S -emit-llvm", "x.ll"), ("-c -emit-llvm", "x.bc")] {
            compile(&bench, major, &[], &format!("-O1 {emit} second.c -o {file}")).expect(0);
            compile(&bench, major, &[], &format!("-c {file} -o x.o")).expect(0);
            assert_eq!(sources_in(&bench, "x.o"), ["second.c"], "clang {major} {file}");
        }
        compile(&bench, major, &["scan"], "-c x.bc -o x.o").expect(0);
        assert_eq!(sources_in(&bench, "x.o"), ["second.c"]);
    }
}

#[test]
fn a_scan_leaves_facts_and_no_code() {
    let bench = Workbench::with("plugin");
    for major in clangs() {
        assert_eq!(compile(&bench, major, &["scan"], "-g -O2 -c release.c second.c").expect(0).stderr, "");
        assert_eq!(sources_in(&bench, "release.o"), ["release.c"]);
        assert_eq!(bench.sh("nm -A release.o second.o").stdout, "");
    }
}

#[test]
fn a_target_that_cannot_hold_facts_still_compiles() {
    let bench = Workbench::with("plugin");
    let arguments = "--target=wasm32 -g -c demo.c";
    compile(&bench, clangs()[0], &[], arguments).expect(0).says("[StackBufferOverflow]");
    compile(&bench, clangs()[0], &["scan"], arguments).expect(1).says("cannot hold facts");
}

#[test]
fn code_for_macos_is_scanned_and_its_objects_hold_facts() {
    let bench = Workbench::with("plugin");
    for major in clangs() {
        compile(&bench, major, &[], "--target=arm64-apple-macos -g -c demo.c").expect(0);
        for input in ["demo.o", "demo.c -- --target=arm64-apple-macos"] {
            bench.sh(&format!("coretrace-driver --clang {major} {input}")).expect(2).says("StackBufferOverflow");
        }
    }
}

#[test]
fn the_wrong_clang_gets_a_sentence() {
    let bench = Workbench::with("plugin");
    for (built, host) in clangs().into_iter().flat_map(|built| clangs().into_iter().map(move |host| (built, host))) {
        if built != host {
            let load = format!("-fpass-plugin={}", plugin(built).display());
            let said = bench.run(clang_path(host), [&load, "-c", "first.c"]).expect(0);
            said.says(&format!("built for clang {built} but is loaded by clang {host}"));
        }
    }
}
