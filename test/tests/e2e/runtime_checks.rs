//! Every runtime rule, on the programs in `test/fixtures/runtime` and on their corrected twins.

use coretrace_test::workbench::Workbench;

/// Each line that says `// expect: RULE` must be reported, and nothing else. Each clang takes the bugs at one level
/// and the twins at the other. A first line `// flags: ...` adds to the compiler's.
fn check(file: &str) {
    let bench = Workbench::with("runtime");
    let marked =
        |(number, line): (u64, &str)| Some((line.split_once("// expect: ")?.1.to_owned(), file.to_owned(), number));
    let mut expected: Vec<_> = (1..).zip(bench.read(file).lines()).filter_map(marked).collect();
    expected.sort();
    let compiler = if file.ends_with(".c") { "cc" } else { "c++" };
    let source = bench.read(file);
    let more = source.lines().next().and_then(|line| line.strip_prefix("// flags: ")).unwrap_or_default();
    let majors = coretrace_test::scan::clangs();
    let (oldest, newest) = (majors[0], majors[majors.len() - 1]);
    for (clang, flags) in
        [(oldest, "-O2"), (newest, "-O2"), (oldest, "-O0"), (newest, "-O0 -DFIXED"), (oldest, "-O2 -DFIXED")]
    {
        bench
            .sh(&format!(
                "CT_CLANG=clang-{clang} coretrace-driver {compiler} -w -fverify-intermediate-code {flags} {more} {file}"
            ))
            .expect(0);
        let (ran, fixed) = (bench.sh("coretrace-driver exec --format=json -- ./a.out"), flags.contains("FIXED"));
        let (found, wanted) = (ran.findings(), if fixed { &[][..] } else { &expected });
        let missing: Vec<_> = wanted.iter().filter(|finding| !found.contains(finding)).collect();
        let extra: Vec<_> = found.iter().filter(|finding| !wanted.contains(finding)).collect();
        assert!(missing.is_empty() && extra.is_empty(), "clang {clang} {flags}: missing {missing:?}, extra {extra:?}");
        ran.expect(if fixed { 0 } else { 2 });
    }
}

#[test]
fn heap() {
    check("heap.c");
}

#[test]
fn leaks() {
    check("leaks.c");
}

#[test]
fn stack() {
    check("stack.c");
}

#[test]
fn globals() {
    check("globals.c");
}

#[test]
fn fields() {
    check("fields.c");
}

#[test]
fn library() {
    check("library.c");
}

#[test]
fn signals() {
    check("signals.c");
}

#[test]
fn objects() {
    check("objects.cpp");
}

#[test]
fn replaced_operators() {
    check("operators.cpp");
}

#[test]
fn virtual_calls() {
    check("vcalls.cpp");
}

#[test]
fn undefined_behaviour() {
    check("undefined.cpp");
}

#[test]
fn system() {
    check("system.c");
}

#[test]
fn containers() {
    check("containers.cpp");
}

#[test]
fn uninitialised_values() {
    check("unset.c");
}

#[test]
fn masked() {
    if std::arch::is_x86_feature_detected!("avx2") {
        check("masked.c");
    }
}

/// The rule and the line of each finding in `options.c`.
fn findings(bench: &Workbench, flags: &str, word: &str) -> Vec<(String, u64)> {
    let ran = bench.sh(&format!("coretrace-driver run --format=json --run-arg {word} -- {flags} options.c"));
    assert!(matches!(ran.code, 0 | 2), "{ran}");
    ran.findings().into_iter().map(|(rule, _, line)| (rule, line)).collect()
}

#[test]
fn autofree_frees_only_what_stays_in_its_function() {
    let bench = Workbench::with("runtime");
    let leak = ("memory-leak".to_owned(), bench.line_of("options.c", "// stays here"));
    for level in ["-O0", "-O2"] {
        assert_eq!(findings(&bench, level, "autofree"), std::slice::from_ref(&leak));
        assert_eq!(findings(&bench, &format!("{level} --ct-autofree"), "autofree"), []);
    }
}

#[test]
fn only_the_aggressive_mode_trusts_a_base_of_unknown_origin() {
    let bench = Workbench::with("runtime");
    let overflow = ("heap-buffer-overflow".to_owned(), bench.line_of("options.c", "// jumps"));
    assert_eq!(findings(&bench, "-O2", "jump"), []);
    assert_eq!(findings(&bench, "-O2 --ct-shadow-aggressive", "jump"), std::slice::from_ref(&overflow));
    assert_eq!(findings(&bench, "-O2 --ct-shadow-aggressive --ct-optnone", "jump"), [overflow]);
}

#[test]
fn a_function_can_be_left_unchecked_with_all_that_is_inlined_into_it() {
    assert_eq!(findings(&Workbench::with("runtime"), "-O1", "unchecked"), []);
}

#[test]
fn a_program_may_replace_part_of_the_allocator() {
    let bench = Workbench::with("runtime");
    bench.sh("coretrace-cc -O1 counting_malloc.c && ./a.out").expect(0).says("done").says("the heap is not checked");
    bench.sh("coretrace-driver run -- counting_malloc.c").expect(3).says("has its own `malloc`");
    bench.sh("coretrace-driver run -- --ct-no-alloc counting_malloc.c").expect(0);
}
