//! The `vtable` module on right programs, and its tracing. Its faults are in `runtime_checks`.

use coretrace_test::scan::clangs;
use coretrace_test::workbench::Workbench;

const FLAGS: &str = "-w -fverify-intermediate-code --ct-modules=alloc,bounds,vtable --ct-vtable-diag";

fn oldest_and_newest() -> [u32; 2] {
    let majors = clangs();
    [majors[0], majors[majors.len() - 1]]
}

#[test]
fn right_calls_raise_nothing() {
    let (bench, [oldest, newest]) = (Workbench::with("vcalls"), oldest_and_newest());
    let plain = bench.sh(&format!("clang++-{oldest} -w right.cpp && ./a.out")).expect(0).stdout;
    for (clang, flags) in [(oldest, "-O0"), (newest, "-O2"), (newest, "-O0 -fno-rtti -no-pie -fno-pie")] {
        let build = format!("CT_CLANG={clang} coretrace-c++ {FLAGS} {flags} right.cpp");
        let ran = bench.sh(&format!("{build} && coretrace-driver exec --format=json -- ./a.out"));
        assert_eq!(ran.expect(0).says(&plain).findings(), []);
    }
}

#[test]
fn objects_may_come_from_any_library() {
    let (bench, [oldest, newest]) = (Workbench::with("vcalls"), oldest_and_newest());
    let ran = bench.sh(&format!(
        "export CT_CLANG={newest}
         library='-w -shared -fPIC -Wl,-Bsymbolic library.cpp -o'
         coretrace-c++ {FLAGS} -O2 $library checked.so
         coretrace-c++ {FLAGS} -fvisibility=hidden $library hidden.so
         clang++-{oldest} -fno-rtti $library bare.so
         g++ $library gcc.so
         g++ -static-libstdc++ -Wl,--exclude-libs,ALL,-z,nodelete $library static.so
         coretrace-c++ {FLAGS} -O2 loader.cpp ./checked.so
         coretrace-driver exec --format=json -- ./a.out ./hidden.so ./bare.so ./gcc.so ./static.so ./hidden.so"
    ));
    assert_eq!(ran.expect(0).says("sum 42").says("without RTTI").findings(), []);
}

#[test]
fn a_trace_names_the_classes_and_a_mismatch_does_not_stop_the_program() {
    let bench = Workbench::with("vcalls");
    bench
        .sh("coretrace-driver run --show-events -- -O1 --ct-vcall-trace traced.cpp")
        .expect(2)
        .says("vcall zoo::Bird::legs static=zoo::Animal dynamic=zoo::Bird")
        .says("a virtual function of `zoo::Dog` is called on an object of class `zoo::Bird`")
        .says("exit_code=0")
        .says("vtable_events=4");
    let quiet = "coretrace-driver run --env CT_DISABLE_TRACE=1 -- --ct-modules=vtable --ct-vcall-trace traced.cpp";
    bench.sh(quiet).expect(2).says("vtable_events=1");
}

#[test]
fn it_works_under_link_time_optimisation() {
    let (bench, [oldest, _]) = (Workbench::with("vcalls"), oldest_and_newest());
    for lto in ["-flto=thin", "-flto -fwhole-program-vtables -fvisibility=hidden"] {
        let build = format!("CT_CLANG={oldest} coretrace-c++ {FLAGS} -O2 {lto} -fuse-ld=lld traced.cpp");
        bench.sh(&format!("{build} && ./a.out")).expect(0).says("warning: vtable-type-mismatch");
    }
}
