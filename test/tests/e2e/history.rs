//! `lab history`, on a repository with a short history.

use coretrace_test::workbench::Workbench;

const BUGGY: &str = "#include <stdlib.h>
#include \"size.h\"

int leaky(int fail) {
    char *block = malloc(8);
    if (fail) {
        return -1;
    }
    free(block);
    return 0;
}

int unseen(int *maybe) {
    return *maybe;
}

int last(void) {
    char name[SIZE];
    name[7] = 0;
    return name[7];
}

void still_leaky(void) {
    char *other = malloc(8);
    other = 0;
}

#ifdef ELSEWHERE
void elsewhere(char *p) { free(p); free(p); }
#endif

int rewritten(void) { int n; return n; }
";

#[test]
fn fixed_bugs_are_put_back_and_scored() {
    let bench = Workbench::default();
    bench.write("tiny/a.c", BUGGY);
    bench.write("tiny/size.h", "#define SIZE 7\n");
    bench.write("tiny/compile_commands.json", r#"[{"directory": ".", "file": "a.c", "command": "cc -c a.c"}]"#);
    let script = r#"
        cd tiny && git init -q && git add .
        commit() { sed -i "$2" a.c size.h; git -c user.name=t -c user.email=t@example.com commit -qam "$1"; }
        commit 'Start' ''
        commit 'Fix a memory leak' 's/return -1;/free(block);\n        &/'
        commit 'Fix a null dereference' 's/return \*maybe/return maybe ? *maybe : 0/'
        commit 'Fix a buffer overflow' 's/SIZE 7/SIZE 8/'
        commit 'Fix a double free' 's/free(p); free(p);/free(p);/'
        commit 'Fix an uninitialised read' 's/int n;/int n = 0;/'
        commit 'Simplify' 's/int n = 0; return n;/return 0;/'
        commit 'Try to fix another leak' 's/other = 0;/other = (char *)0;/'
    "#;
    bench.sh(script).expect(0);
    let history = |more: &[&str]| {
        let arguments = ["history", "tiny", "--keep=kept", "--labels=."];
        bench.run(env!("CARGO_BIN_EXE_lab"), arguments.iter().chain(more)).expect(0)
    };

    let all = history(&[]).says("4 bugs, 4 of them unlabelled; dropped {DoesNotReverse: 1, SameCode: 1}");
    let verdict = |subject: &str| all.stdout.lines().find(|line| line.ends_with(subject)).expect(subject);
    assert!(verdict("leak a.c:leaky: Fix a memory leak").starts_with("found  (clang found )"), "{all}");
    assert!(verdict("buffer size.h:-: Fix a buffer overflow").starts_with("found "), "{all}");
    assert!(verdict("null a.c:unseen: Fix a null dereference").starts_with("missed (clang missed)"), "{all}");
    // Both tools report this leak with the fix too, so it is not new.
    let unfixed = verdict("Try to fix another leak");
    assert!(unfixed.starts_with("missed (clang missed)"), "{all}");
    assert_eq!(bench.sh("git -C tiny status --porcelain").stdout, "");

    let id = unfixed.split(' ').nth(4).expect("an id");
    bench.write("tiny.tsv", &format!("{id}\tnone\tOnly adds a cast\n"));
    history(&["--no-peer"]).says("NotABug: 1").says("| leak | 1 | 1 | not run |").says("| All | 3 | 2 | not run |");
    history(&["--kind=leak", "--show=diffs"]).says("+        free(block);");
}
