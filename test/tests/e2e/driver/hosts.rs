//! A host that the runtime does not support.

use super::*;

#[test]
fn without_the_runtime_the_analysis_works_and_the_rest_says_why_not() {
    let bench = Workbench::default();
    let makefile = coretrace_test::checkout().join("Makefile");
    let make = format!("make -f '{}' runtime HOST=aarch64-apple-darwin CARGO=false", makefile.display());
    bench.sh(&make).expect(0).says("does not support aarch64-apple-darwin");

    private_tree(&bench, coretrace_test::scan::clangs()[0]);
    bench.write("x.c", &format!("{}int main(void) {{ return 0; }}\n", faulty()));
    bench.write("CMakeLists.txt", "cmake_minimum_required(VERSION 3.16)\nproject(p C)\nadd_executable(x x.c)\n");
    bench.sh("rm tree/lib/coretrace/*_rt.*; cp -R target/lib tree").expect(0);
    let ours = |line: &str| bench.sh(&format!("unset CT_CLANG; PATH=$PWD/tree/bin:$PATH; {line}"));
    ours("coretrace-driver x.c").expect(2).says(OVERFLOW);
    ours("coretrace-driver doctor").expect(0).says("absent   runtime").says("C++: a scan finds");
    ours("cmake -B build --toolchain \"$(coretrace-driver --print toolchain)\"; cmake --build build; build/x")
        .expect(0)
        .says(OVERFLOW)
        .says("not instrumented");
    for arguments in ["cc x.c", "cc --ct-print-link-args", "x.c --dyn", "run -- x.c", "exec -- true", "--print runtime"]
    {
        ours(&format!("coretrace-driver {arguments}")).expect(1).says("checks at run time need the runtime");
    }
}
