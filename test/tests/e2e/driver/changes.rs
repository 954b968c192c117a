//! `--changed-since`.

use super::*;

const COMMIT: &str = "git add -A; git -c user.name=t -c user.email=t@example.invalid commit -qm old";

fn repository() -> Workbench {
    let bench = Workbench::default();
    bench.write(".gitignore", ".cache\n");
    bench.write("src/old.c", &faulty());
    bench.write("src/size.h", "#define INDEX 3\n");
    bench.write("src/user.c", &format!("#include \"size.h\"\n{}", WRITES_AT_INDEX.replace("fill", "user")));
    bench.write("src/drop.c", "void drop(char *p) {}\n");
    bench.write("src/keep.c", "void drop(char *);\nint keep(char *p) { drop(p); return *p; }\n");
    bench.sh(&format!("git init -q; {COMMIT}")).expect(0);
    bench
}

#[test]
fn only_what_the_revision_lacks_is_reported_wherever_it_lies() {
    let bench = repository();
    let since = || scan(&bench, "src --changed-since HEAD");
    since().expect(0).says("no new findings (not shown: 1 older than the change)");
    bench.write("src/old.c", &format!("\n\n{}", faulty()));
    bench.write("src/size.h", "#define INDEX 4\n");
    bench.write("src/drop.c", "void drop(char *p) { __builtin_free(p); }\n");
    bench.write("src/new.c", &faulty().replace("fill", "fresh"));
    let (status, new) = (
        bench.sh("git status --short").stdout,
        [(USE_AFTER_RELEASE, "keep.c", 2), (OVERFLOW, "new.c", 1), (OVERFLOW, "user.c", 2)],
    );
    for _ in 0..2 {
        since().expect(2).finds(&new);
    }
    assert_eq!(bench.sh("git status --short").stdout, status);
    assert_eq!(scan(&bench, "src").findings().len(), 4, "the revision's results were kept as the tree's");
    bench.sh("mv src/old.c src/moved.c").expect(0);
    bench.sh("rm -r .cache").expect(0);
    since().finds(&new);
    scan(&bench, "src --changed-since nowhere").expect(1).says("no such revision");
}

#[test]
fn a_database_may_reach_the_tree_through_a_link() {
    let (bench, build) = (repository(), Workbench::default());
    std::os::unix::fs::symlink(bench.path(""), build.path("tree")).unwrap();
    database(&build, &[("tree/src/user.c", "cc -c tree/src/user.c"), ("tree/src/old.c", "cc -c tree/src/old.c")]);
    bench.write("src/size.h", "#define INDEX 4\n");
    scan(&bench, &format!("-p '{}' --changed-since HEAD", build.path("").display())).finds(&[(OVERFLOW, "user.c", 2)]);
}

#[test]
fn a_submodule_has_its_own_past() {
    let (bench, outer) = (repository(), Workbench::default());
    let add = format!("git -c protocol.file.allow=always submodule -q add '{}' lib", bench.path("").display());
    outer.sh(&format!("git init -q; {add}; {COMMIT}")).expect(0);
    outer.write("lib/src/size.h", "#define INDEX 4\n");
    scan(&outer, "lib --changed-since HEAD").expect(2).finds(&[(OVERFLOW, "user.c", 2)]);
}

#[test]
fn what_the_revision_cannot_speak_for_is_not_called_old() {
    let bench = repository();
    bench.write("src/inner/x.c", &faulty().replace("fill", "inner"));
    bench.sh("git -C src/inner init -q; gcc -c src/old.c").expect(0);
    scan(&bench, "src --changed-since HEAD").expect(2).finds(&[(OVERFLOW, "x.c", 1)]);
    scan(&bench, "old.o --changed-since HEAD").expect(1).says("needs sources");
}

#[test]
fn a_changed_build_file_is_named() {
    let (bench, note) = (repository(), "Makefile has changed");
    bench.sh(&format!("touch Makefile; {COMMIT}")).expect(0);
    assert!(!scan(&bench, "src --changed-since HEAD").stdout.contains(note));
    bench.write("Makefile", "CFLAGS = -DNEW\n");
    assert!(scan(&bench, "src --changed-since HEAD").expect(0).stdout.contains(note));
}
