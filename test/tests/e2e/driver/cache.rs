//! The cache never changes a result, whatever happens to it.

use super::*;
use coretrace_test::driver;
use coretrace_test::scan::clangs;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

const FOUND: [(&str, &str, u64); 1] = [(USE_AFTER_RELEASE, "main.c", 6)];

fn project() -> Workbench {
    let bench = Workbench::with("builds/project");
    let files = ["lib/pool.c", "app/main.c", "app/finish.c", "tool/main.c", "tool/finish.c"];
    database(&bench, &files.map(|file| (file, "clang -Ifirst -Iinclude -DBLOCK_SIZE=16 -c")));
    bench
}

fn start(bench: &Workbench, words: &[&str]) -> Child {
    let mut command = bench.command(driver());
    command.args(["--cache-dir=.cache", "--format=json"]).args(words).env("TMPDIR", bench.path("tmp"));
    std::fs::create_dir_all(bench.path("tmp")).unwrap();
    command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap()
}

#[test]
fn only_what_changed_is_done_again() {
    let bench = project();
    let cold = scan(&bench, "-v --jobs=1").finds(&FOUND).says("compiled 5 of 5");
    bench.sh("touch lib/pool.c include/pool.h").expect(0);
    let warm = scan(&bench, "-v --jobs=4").says("compiled 0 of 5").says("analysed 0 of 2 groups");
    assert_eq!(warm.stdout, cold.stdout);

    // The same size and the same date.
    bench.sh("cp -p app/finish.c old; sed -i 's/pool_give(block);/*block = 1;      /' app/finish.c; touch -r old app/finish.c").expect(0);
    let edited =
        scan(&bench, "-v").says("compiled 1 of 5").says("analysed 1 of 2 groups").says("reused 2 of 4 functions");
    assert_ne!(edited.stdout, cold.stdout);
    assert_eq!(edited.stdout, scan(&bench, "-v --no-cache").says("compiled 5 of 5").stdout);
}

#[test]
fn an_edit_within_a_function_leaves_the_rest_of_its_file_reused() {
    let bench = Workbench::default();
    let source = "static int place(void) { return PLACE; }
        int get(void) { int values[4] = {0}; return values[place()]; }
        const int last = LAST; int other(void) { int values[4] = {0}; return values[last]; }
        int alone(int n) { return n + 1; }";
    let with = |place: &str, last: &str, lead: &str| {
        bench.write("x.c", &format!("{lead}{}", source.replace("PLACE", place).replace("LAST", last)));
        let cached = scan(&bench, "x.c -v");
        assert_eq!(cached.stdout, scan(&bench, "x.c --no-cache").stdout);
        cached
    };
    with("3", "3", "").expect(0);
    with("4", "3", "").finds(&[(OVERFLOW, "x.c", 2)]).says("reused 2 of 4 functions");
    with("3", "4", "").finds(&[(OVERFLOW, "x.c", 3)]);
    // Only a function with a finding depends on its lines, and none on the numbers of types and symbols.
    with("4", "3", "\n").finds(&[(OVERFLOW, "x.c", 3)]).says("reused 3 of 4 functions");
    let added = "int rand(void); int added(void) { short more[3] = {rand()}; return more[0]; }\n";
    with("4", "3", added).finds(&[(OVERFLOW, "x.c", 3)]).says("reused 4 of 5 functions");
}

#[test]
fn headers_flags_and_the_environment_are_in_the_key() {
    let bench = Workbench::default();
    bench.write("x.c", &format!("#include <index.h>\n{WRITES_AT_INDEX}"));
    bench.write("second/index.h", "#define INDEX (3 + MORE)\n");
    scan(&bench, "x.c -Ifirst -Isecond -DMORE=0").expect(0);
    scan(&bench, "x.c -Ifirst -Isecond -DMORE=1").expect(2);
    bench.write("second/index.h", "#define INDEX (4 + MORE)\n");
    scan(&bench, "x.c -Ifirst -Isecond -DMORE=0").expect(2);
    bench.write("first/index.h", "#define INDEX 0\n");
    scan(&bench, "x.c -Ifirst -Isecond -DMORE=0").expect(0);
    bench.sh("CPATH=first coretrace-driver --cache-dir=.cache x.c -DMORE=0").expect(0);
    bench.sh("CPATH=second coretrace-driver --cache-dir=.cache x.c -DMORE=0").expect(2);
}

#[test]
fn another_plugin_or_clang_is_never_served_old_results() {
    let bench = Workbench::default();
    bench.write("x.c", &faulty());
    let major = clangs()[0];
    let plugin = private_tree(&bench, major);
    let run = || bench.sh(&format!("tree/bin/coretrace-driver --cache-dir=.cache --clang {major} -v x.c")).expect(2);
    run().says("compiled 1 of 1");
    run().says("compiled 0 of 1");
    bench.sh(&format!("echo >> {plugin}")).expect(0);
    run().says("compiled 1 of 1");
    for &other in &clangs()[1..] {
        scan(&bench, &format!("--clang {other} -v x.c")).says("compiled 1 of 1");
    }
}

#[test]
fn damage_is_mended_and_the_size_is_bounded() {
    let bench = project();
    let cold = scan(&bench, "").finds(&FOUND).stdout;
    for damage in ["truncate -s 40 $file", "printf XXXX | dd of=$file bs=1 seek=50 conv=notrunc"] {
        bench.sh(&format!("for file in .cache/*/*; do {damage}; done")).expect(0);
        assert_eq!(scan(&bench, "-v").says("compiled 5 of 5").stdout, cold);
        assert_eq!(scan(&bench, "-v").says("compiled 0 of 5").stdout, cold);
    }
    bench.write("small/mine.txt", "kept");
    assert_eq!(scan(&bench, "--cache-dir=small --cache-size=16KiB").stdout, cold);
    let used: u64 = bench.sh("cat small/*/* | wc -c").stdout.trim().parse().unwrap();
    assert!((1..=16 << 10).contains(&used), "{used}");
    assert_eq!(bench.read("small/mine.txt"), "kept");
    assert_eq!(scan(&bench, "--cache-dir=small/mine.txt").says("cannot write to the cache").stdout, cold);
}

#[test]
fn runs_may_share_a_cache_and_be_killed_at_any_moment() {
    let bench = project();
    let began = Instant::now();
    let expected = scan(&bench, "--no-cache --write-baseline=whole.json").stdout;
    let duration = began.elapsed();
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..6 {
        bench.sh("rm -rf .cache baseline.json report.json").expect(0);
        let mut killed = start(&bench, &["--write-baseline=baseline.json", "--report-file=report.json"]);
        let beside = start(&bench, &["--write-baseline=other.json"]);
        std::thread::sleep(duration.mul_f64(random.f64() * 2.0));
        killed.kill().and_then(|()| killed.wait()).unwrap();
        assert_eq!(String::from_utf8(beside.wait_with_output().unwrap().stdout).unwrap(), expected);
        for (file, whole) in [("baseline.json", &bench.read("whole.json")), ("report.json", &expected)] {
            assert!(!bench.path(file).exists() || bench.read(file) == *whole, "{file}");
        }
        scan(&bench, "").expect(2).finds(&FOUND);
    }
}

#[test]
fn ctrl_c_stops_every_child_and_cleans_up() {
    let bench = Workbench::default();
    // Each compile waits for ever to read its header, once this wrapper has told us its id.
    let clang = format!("clang-{}", coretrace_test::scan::clangs()[0]);
    bench.write(&clang, &format!("#!/bin/sh\necho $$ > \"started-$$\"\nexec {clang} \"$@\"\n"));
    ["a.c", "b.c", "c.c"].iter().for_each(|file| bench.write(file, "#include \"never.h\"\n"));
    bench.sh("chmod +x clang-*; mkfifo never.h").expect(0);
    let run = start(&bench, &["a.c", "b.c", "c.c", "--jobs=2", &format!("--clang=./{clang}")]);
    let children = bench
        .sh("for _ in $(seq 600); do [ $(cat started-* | wc -l) = 2 ] && break; sleep 0.05; done; cat started-*")
        .stdout;
    bench.sh(&format!("kill -INT {}", run.id())).expect(0);
    let ended = run.wait_with_output().unwrap();
    assert_eq!((ended.status.signal(), ended.stdout.len()), (Some(2), 0));

    std::thread::sleep(Duration::from_millis(50));
    assert_eq!(bench.sh("cat started-*").stdout.lines().count(), 2, "a compile began after the interrupt");
    for child in children.lines() {
        let state = std::fs::read_to_string(format!("/proc/{child}/status")).unwrap_or_default();
        assert!(state.is_empty() || state.contains("zombie"), "{state}");
    }
    assert_eq!(bench.sh("ls -A tmp").stdout, "");
}
