//! Programs that are built for AArch64 and run under QEMU. `make check-arm64` also runs the ignored tests, here
//! and among the fixtures and the situations.

use crate::{runtime_checks, situations};
use coretrace_test::corpus;
use coretrace_test::generator::{Batch, Setting};
use coretrace_test::machine::Machine::Arm64;
use coretrace_test::scan::clangs;
use coretrace_test::workbench::Workbench;

#[test]
fn what_only_aarch64_has() {
    runtime_checks::check_on(Arm64, "aarch64.c", &runtime_checks::builds());
}

#[test]
fn an_intrinsic_without_checks_is_named() {
    let bench = Workbench::default().on(Arm64);
    let source = "#include <arm_sve.h>
        svint64_t gather(svbool_t used, long *from, svint64_t at) { return svld1_gather_index(used, from, at); }
        int main(void) {}";
    bench.write("gather.c", source);
    bench.sh(&format!("coretrace-cc {} -march=armv8-a+sve gather.c", Arm64.target_flag())).expect(0);
    bench.exec("./a.out").expect(0).says("such as `aarch64.sve.ld1.gather");
}

#[test]
fn some_fixtures() {
    for (file, flags) in [("heap.c", "-O2"), ("signals.c", "-O2"), ("stack.c", "-O2 -DFIXED"), ("system.c", "-O0")] {
        runtime_checks::check_on(Arm64, file, &[(clangs()[0], flags)]);
    }
}

#[test]
fn starts_with_any_stack_and_shares_its_state_with_libraries() {
    let bench = situations::bench_on(Arm64);
    for flags in ["-O1", "-O1 -fno-pie -no-pie -fuse-ld=lld-19"] {
        situations::build(&bench, "start.c", flags);
        situations::check_runs(&bench, "start.c", "ulimit -s unlimited;");
    }
    bench.sh(&format!("coretrace-cc {} -O1 -shared -fPIC module.c -o module.so", Arm64.target_flag())).expect(0);
    situations::build(&bench, "dlopen.c", "-O1");
    situations::check_runs(&bench, "module.c", "DEEP=1");
    bench.sh("aarch64-linux-gnu-gcc -w dlopen.c -L. -lplain -Wl,-rpath,. -o program").expect(0);
    let folder = coretrace_test::checkout().join("target/lib/coretrace/aarch64");
    let preload = format!("LD_LIBRARY_PATH='{}' LD_PRELOAD=libcoretrace_rt.so", folder.display());
    situations::check_runs(&bench, "module.c", &preload);
}

#[test]
fn a_signed_return_address_is_in_the_stack_of_an_allocation() {
    let bench = Workbench::default().on(Arm64);
    let source = "#include <stdlib.h>
        void *volatile sink;
        __attribute__((noinline)) void inner(void) { sink = malloc(8); }
        __attribute__((noinline)) void outer(void) { inner(); sink = 0; }
        int main(void) { outer(); }";
    bench.write("leak.c", source);
    bench.sh(&format!("coretrace-cc {} -mbranch-protection=standard leak.c", Arm64.target_flag())).expect(0);
    bench.exec("./a.out").expect(2).says("calls `outer`").says("calls `inner`");
}

fn check_generated(seeds: std::ops::Range<u64>, settings: &[Setting]) {
    let disagreements = Batch::new(seeds).disagreements(Arm64, settings);
    assert!(disagreements.is_empty(), "{}", disagreements.join("\n"));
}

#[test]
fn some_generated_programs() {
    check_generated(0..40, &[Setting { level: "-O2", disabled: "" }]);
}

#[test]
#[ignore = "slow"]
fn many_generated_programs() {
    let levels = ["-O0", "-O2", "-O3 -march=armv9-a"];
    let mut settings = Vec::from(levels.map(|level| Setting { level, disabled: "" }));
    settings.push(Setting { level: "-O2", disabled: "all" });
    check_generated(1000..1200, &settings);
}

/// The benchmark's workloads print what they print here, with no finding.
#[test]
#[ignore = "slow"]
fn lua_and_sqlite() {
    for name in ["lua", "sqlite"] {
        let project = corpus::project(name).and_then(|project| project.fetch()).expect(name);
        let sources = project.entries.iter().map(|entry| entry.file.clone()).filter(|file| !file.ends_with("lua.c"));
        let workload = coretrace_test::checkout().join(format!("test/workloads/{name}.c"));
        let mut arguments: Vec<_> = sources.chain([workload]).map(|file| file.display().to_string()).collect();
        arguments.extend(project.entries[0].flags().iter().cloned());
        arguments.extend(["-w".to_owned(), "-lm".to_owned(), format!("-I{}", project.sources.display())]);

        let bench = Workbench::default().on(Arm64);
        bench.run("cc", &arguments).expect(0);
        let expected = bench.sh("./a.out").expect(0).stdout;
        arguments.extend(["-O2", Arm64.target_flag()].map(String::from));
        bench.run("coretrace-cc", &arguments).expect(0);
        bench.exec("./a.out >printed").expect(0);
        assert_eq!(bench.read("printed"), expected);
    }
}

#[test]
fn what_cannot_be_done_for_another_machine_is_said() {
    let bench = Workbench::with("running");
    let target = Arm64.target_flag();
    bench.sh(&format!("coretrace-driver run -- {target} overflow.c")).expect(3).says("give `exec` the command");
    bench.run(coretrace_test::checkout().join(".ci/install"), ["tree"]).expect(0);
    let build = format!("rm -r tree/lib/coretrace/aarch64; tree/bin/coretrace-cc {target} overflow.c");
    bench.sh(&build).expect(0).says("not instrumented").says("make arm64-runtime");
}
