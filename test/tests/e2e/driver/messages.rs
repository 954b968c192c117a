//! Messages and paths speak in the words of the source.

use coretrace_test::workbench::Workbench;

/// Asserts that the report of a source holds each of these texts.
#[track_caller]
fn tells(name: &str, source: &str, wanted: &[&str]) {
    let bench = Workbench::default();
    bench.write(name, source);
    let outcome = bench.sh(&format!("coretrace-driver --no-cache --fail-on=warning {name}")).expect(2);
    for text in wanted {
        assert!(outcome.stdout.contains(text), "no {text} in {outcome}");
    }
}

#[test]
fn numbers_have_the_names_that_the_source_gives_them() {
    let source = "#include <errno.h>
        #include <fcntl.h>
        enum mode { IDLE, FAST = 7, SLOW = 9 };
        #define LIMIT 512
        #define LEVEL (*level)
        void tests(enum mode m, int flags, const char *s, int n, int *level) {
            int *p = 0;
            if (m != SLOW && m != FAST && (flags & O_TRUNC))
                if (*s == '\\n' && LIMIT < n && LEVEL == 3)
                    if (errno != EINTR && (flags & O_ACCMODE) == O_RDWR) *p = 1;
        }
        void cases(enum mode m) {
            int *p = 0;
            switch (m) {
            case IDLE: break;
            case SLOW: *p = 1;
            }
            *p = 2;
        }
        void shares(enum mode other) {
            int *p = 0;
            switch (other) {
            case FAST:
            case SLOW: *p = 3;
            }
        }";
    let conditions = [
        "`m != SLOW`",
        "`m != FAST`",
        "`(flags & O_TRUNC) != 0`",
        "`*s == '\\n'`",
        "`n > LIMIT`",
        "`*level == 3`",
        "`errno != EINTR`",
        "`(flags & O_ACCMODE) == O_RDWR`",
        "taking case `SLOW` of `m`",
        "taking case `IDLE` of `m`",
        "taking case `7` of `other`",
    ];
    tells("a.c", source, &conditions);
}

#[test]
fn smart_pointers_and_containers_have_their_own_names() {
    let source = "#include <memory>
        #include <vector>
        enum class Color { Red = 1, Blue = 4 };
        struct Job { int *out; Color color; int size() const; };
        int unset() { std::unique_ptr<Job> job; return *job->out; }
        void tests(std::unique_ptr<Job> job, std::vector<int> &v, Job *other) {
            job->out = nullptr;
            if (job && job->color == Color::Blue && v.size() > 3 && v[2] == 5) *job->out = 1;
            int *p = nullptr;
            if (other->size() == 2) *p = 1;
        }";
    let names = [
        "`job`, which is null",
        "`job->color == Color::Blue`",
        "`v.size() > 3`",
        "`v[2] == 5`",
        "`other->size() == 2`",
    ];
    tells("a.cpp", source, &names);
}

#[test]
fn an_assumed_result_is_shown_where_it_is_returned() {
    let source = "#include <stdlib.h>
        #define FULL 2
        int room;
        int push(char *item, int n) {
            if (room < n) {
                free(item);
                return FULL;
            }
            return 0;
        }
        void add(int n) { char *item = malloc(4); if (push(item, n)) free(item); else free(item); }";
    tells(
        "a.c",
        source,
        &["assuming that `push` returns `FULL`", "which needs `room < n`", "`push` can return `FULL` here"],
    );
}

#[test]
fn an_annotation_tells_each_step_once() {
    let bench = Workbench::default();
    bench.write("a.c", "#include <stdlib.h>\nvoid f(char *p) {\n  free(p);\n  free(p);\n}\n");
    let outcome = bench.sh("coretrace-driver --no-cache --format=github a.c").expect(2);
    assert_eq!(outcome.stdout.matches("first released here").count(), 1, "{outcome}");
}

#[test]
fn a_fault_at_a_return_is_reported_there_and_each_line_is_shown_once() {
    let bench = Workbench::default();
    bench.write("a.c", "int *f(int n) {\n  int x;\n  if (n > 1 && n < 9) return &x;\n  return 0;\n}\n");
    let outcome = bench.sh("coretrace-driver --no-cache a.c").expect(2).says("a.c:3:");
    assert_eq!(outcome.stdout.matches("return &x;").count(), 1, "{outcome}");
}
