//! No output costs the user a file.

use super::*;

#[test]
fn an_output_replaces_only_its_own_kind() {
    let bench = Workbench::default();
    bench.write("a.c", &sound());
    bench.write("b.c", &faulty());
    bench.write("own.ll", "; ModuleID = 'mine'\n");
    bench.write("notes.json", "{\"mine\": 1}\n");
    bench.write("settings", "jobs=1\n");
    bench.sh("gcc -c a.c; ln -s a.c link.txt").expect(0);
    for _ in 0..2 {
        scan(&bench, "b.c --write-baseline known.json --dump-ir dump.ll --report-file report.txt").expect(0);
    }
    let listing = || bench.sh("cksum *").stdout;
    let before = listing();
    for words in [
        "--dump-ir a.c",
        "--dump-ir own.ll",
        "--write-baseline notes.json",
        "--write-baseline report.txt",
        "--report-file a.o",
        "--html-out link.txt",
        "--json-out known.json",
        "--config settings --gitlab-out settings",
    ] {
        scan(&bench, &format!("{words} b.c")).expect(1);
        assert_eq!(listing(), before, "{words}");
    }
    for words in ["run -o a.c -- b.c", "stack --save notes.json b.c"] {
        bench.sh(&format!("coretrace-driver {words}")).expect(1).says("refusing");
        assert_eq!(listing(), before, "{words}");
    }
}
