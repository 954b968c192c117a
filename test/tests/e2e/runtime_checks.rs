//! Every runtime rule, on the programs in `test/fixtures/runtime` and on their corrected twins.

use coretrace_test::machine::Machine;
use coretrace_test::workbench::Workbench;

/// Each clang takes the bugs at one level and the twins at the other.
pub fn builds() -> [(u32, &'static str); 5] {
    let majors = coretrace_test::scan::clangs();
    let (oldest, newest) = (majors[0], majors[majors.len() - 1]);
    [(oldest, "-O2"), (newest, "-O2"), (oldest, "-O0"), (newest, "-O0 -DFIXED"), (oldest, "-O2 -DFIXED")]
}

/// Each line that says `// expect: RULE` must be reported, and nothing else. A first line `// flags: ...` adds to the
/// compiler's.
pub fn check_on(machine: Machine, file: &str, builds: &[(u32, &str)]) {
    let bench = Workbench::with("runtime").on(machine);
    let marked =
        |(number, line): (u64, &str)| Some((line.split_once("// expect: ")?.1.to_owned(), file.to_owned(), number));
    let mut expected: Vec<_> = (1..).zip(bench.read(file).lines()).filter_map(marked).collect();
    expected.sort();
    let compiler = if file.ends_with(".c") { "cc" } else { "c++" };
    let source = bench.read(file);
    let more = source.lines().next().and_then(|line| line.strip_prefix("// flags: ")).unwrap_or_default();
    for (clang, flags) in builds {
        let compiler = format!("CT_CLANG=clang-{clang} coretrace-driver {compiler} {}", machine.target_flag());
        bench.sh(&format!("{compiler} -w -fverify-intermediate-code {flags} {more} {file} -lm")).expect(0);
        let (ran, fixed) = (bench.exec("./a.out"), flags.contains("FIXED"));
        let (found, wanted) = (ran.findings(), if fixed { &[][..] } else { &expected });
        let missing: Vec<_> = wanted.iter().filter(|finding| !found.contains(finding)).collect();
        let extra: Vec<_> = found.iter().filter(|finding| !wanted.contains(finding)).collect();
        assert!(
            missing.is_empty() && extra.is_empty(),
            "{file}, clang {clang} {flags}: missing {missing:?}, extra {extra:?}"
        );
        ran.expect(if fixed { 0 } else { 2 });
    }
}

macro_rules! fixtures {
    ($($name:ident: $file:literal,)*) => {
        #[cfg(target_arch = "x86_64")]
        mod arm64 {$(
            #[test]
            #[ignore = "slow"]
            fn $name() {
                super::check_on(super::Machine::Arm64, $file, &super::builds());
            }
        )*}
        $(
            #[test]
            fn $name() {
                check_on(Machine::Here, $file, &builds());
            }
        )*
    };
}

fixtures! {
    heap: "heap.c",
    leaks: "leaks.c",
    stack: "stack.c",
    globals: "globals.c",
    fields: "fields.c",
    library: "library.c",
    signals: "signals.c",
    objects: "objects.cpp",
    replaced_operators: "operators.cpp",
    virtual_calls: "vcalls.cpp",
    undefined_behaviour: "undefined.cpp",
    system: "system.c",
    containers: "containers.cpp",
    uninitialised_values: "unset.c",
}

#[test]
#[cfg(target_arch = "x86_64")]
fn masked() {
    if std::arch::is_x86_feature_detected!("avx2") {
        check_on(Machine::Here, "masked.c", &builds());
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
