//! The concurrency rules beyond what `static_fixtures` checks.

use anyhow::Result;
use coretrace_test::corpus;
use coretrace_test::fixture;
use coretrace_test::scan::{clang_path, clangs};
use coretrace_test::shapes::repeated;
use coretrace_test::workbench::{Outcome, Workbench};
use rayon::prelude::*;
use std::process::Command;

#[test]
fn the_cxx_fixtures_give_the_same_findings_with_libcxx() -> Result<()> {
    let has_libcxx = |&major: &u32| {
        let probe = ["-stdlib=libc++", "-include", "__config", "-fsyntax-only", "-xc++", "/dev/null"];
        corpus::run(Command::new(clang_path(major)).args(probe)).is_ok()
    };
    let Some(major) = clangs().into_iter().find(has_libcxx) else {
        eprintln!("skipped: no clang here finds libc++");
        return Ok(());
    };
    let arguments = [format!("--clang={major}"), "--compile-arg=-stdlib=libc++".to_owned()];
    let fixtures = fixture::all()?.into_par_iter().filter(|it| !it.name.starts_with("libraries/") && it.is_cxx());
    fixture::all_pass(fixtures.map(|fixture| fixture.with(&arguments).check_driver()).collect())
}

fn scan(files: &[&str]) -> Outcome {
    let bench = Workbench::default();
    for (index, text) in files.iter().enumerate() {
        bench.write(&format!("{index}.c"), &format!("#include <pthread.h>\n{text}"));
    }
    bench.sh("coretrace-driver --format=json --no-cache --rules=concurrency,AnalysisIncomplete *.c")
}

fn rules(outcome: &Outcome) -> Vec<String> {
    outcome.findings().into_iter().map(|(rule, ..)| rule).collect()
}

const RACER: &str = "static int count; static void *bump(void *p) { count++; return p; }\n";
const TWO: &str = "pthread_t a, b; pthread_create(&a, 0, run, 0); pthread_create(&b, 0, run, 0);
    pthread_join(a, 0); pthread_join(b, 0);";

#[test]
fn a_race_is_found_far_down_the_calls() {
    let chain = repeated(1000, |i| format!("static void f{}(void) {{ f{i}(); }}", i + 1));
    let text = format!(
        "{RACER} static void f0(void) {{ bump(0); }} {chain}
         static void *run(void *p) {{ f1000(); return p; }} int main(void) {{ {TWO} }}"
    );
    assert_eq!(rules(&scan(&[&text])), ["DataRaceGlobal"]);
}

#[test]
fn a_walk_that_passes_its_budget_is_degraded_and_finishes() {
    let loops = repeated(24, |i| format!("for (int i{i} = 0; i{i} < n; i{i}++)"));
    let text = format!(
        "{RACER} static void *run(void *p) {{ return bump(p); }} int main(int n, char **v) {{ {loops} v[n]++; {TWO} }}"
    );
    assert_eq!(rules(&scan(&[&text])), ["DataRaceGlobal"]);
}

#[test]
fn threads_beyond_the_budget_are_followed_or_reported() {
    let program = |kinds: usize| {
        let functions = repeated(kinds, |i| format!("static void *t{i}(void *p) {{ return p; }}"));
        let starts = repeated(300, |i| format!("pthread_create(&t, 0, t{}, 0); pthread_detach(t);", i % kinds));
        format!(
            "{RACER} {functions} static void *run(void *p) {{ return bump(p); }}
             int main(void) {{ pthread_t t; {starts} {TWO} }}"
        )
    };
    assert_eq!(rules(&scan(&[&program(3)])), ["DataRaceGlobal"]);
    assert_eq!(rules(&scan(&[&program(300)]).says("threads that are followed")), ["AnalysisIncomplete"]);
}

#[test]
fn the_search_for_callers_that_hold_a_lock_goes_far_or_says_that_it_stopped() {
    let library = |locks: usize| {
        let bumps = repeated(locks, |i| format!("bump{i}(&s{i});"));
        let types = repeated(locks, |i| format!("struct s{i} {{ pthread_mutex_t lock; int value; }} s{i};"));
        let each = |i| {
            format!(
                "void lock{i}(struct s{i} *s) {{ pthread_mutex_lock(&s->lock); f1500(); pthread_mutex_unlock(&s->lock); }}
                 static void bump{i}(struct s{i} *s) {{ s->value++; }}"
            )
        };
        let chain = repeated(1500, |i| format!("static void f{}(void) {{ f{i}(); }}", i + 1));
        format!(
            "{types} static void f1500(void); {} static void f0(void) {{ {bumps} }} {chain}
             int peek(struct s0 *s) {{ return s->value; }}",
            repeated(locks, each)
        )
    };
    assert_eq!(rules(&scan(&[&library(1), "int other;"])), ["DataRaceShared"]);
    // Each value is now reached under the other locks too, so none guards it. The searches still finish.
    assert!(rules(&scan(&[&library(100), "int other;"]).expect(0)).is_empty());
    scan(&[&library(600), "int other;"]).says("the search for the callers that hold");
}

#[test]
fn a_far_way_through_pointers_does_not_show_that_callers_hold_the_lock() {
    let library = |peek: &str, report: &str| {
        let entries = repeated(100, |i| format!("int entry{i}(struct s *s) {{ return peek(s); }}"));
        format!(
            "#define LOCKED(work) pthread_mutex_lock(&s->lock); work; pthread_mutex_unlock(&s->lock)
             struct s {{ pthread_mutex_t lock; int value, kind; }}; void add(struct s *s) {{ LOCKED(s->value++); }}
             int peek(struct s *s) {{ {peek}; return value; }} {entries}
             static int nothing(struct s *s) {{ return 0; }} static int show(struct s *s) {{ return peek(s); }}
             static int (*const formats[])(struct s *) = {{ nothing, show }};
             static int print(struct s *s) {{ return formats[s->kind](s); }}
             static int (*const sinks[])(struct s *) = {{ nothing, print }};
             void report(struct s *s) {{ LOCKED({report}); }}"
        )
    };
    let (bare, far) = ("int value = s->value", "sinks[s->kind](s)");
    assert_eq!(rules(&scan(&[&library(bare, far), "int other;"])), ["DataRaceShared"]);
    assert!(rules(&scan(&[&library("LOCKED(int value = s->value)", "0"), "int other;"]).expect(0)).is_empty());
    // One caller is seen to lock for it and a hundred are not, so the lock does not guard the value.
    assert!(rules(&scan(&[&library(bare, "peek(s)"), "int other;"]).expect(0)).is_empty());
}

#[test]
fn the_search_for_callers_finishes_where_many_calls_share_many_targets() {
    let library = |peek: &str| {
        let targets = repeated(2000, |i| format!("static void t{i}(struct s *s) {{ bump(s); }}"));
        let table = repeated(2000, |i| format!("t{i},"));
        let callers = repeated(2000, |i| format!("static void c{i}(struct s *s, int n) {{ table[n](s); }}"));
        let calls = repeated(2000, |i| format!("c{i}(s, n);"));
        format!(
            "#define LOCKED(work) pthread_mutex_lock(&s->lock); work; pthread_mutex_unlock(&s->lock)
             struct s {{ pthread_mutex_t lock; int value; }}; static void bump(struct s *s) {{ s->value++; }}
             {targets} static void (*const table[])(struct s *) = {{ {table} }}; {callers}
             static void all(struct s *s, int n) {{ {calls} }} void run(struct s *s, int n) {{ LOCKED(all(s, n)); }}
             int peek(struct s *s) {{ {peek}; return value; }}"
        )
    };
    assert_eq!(rules(&scan(&[&library("int value = s->value"), "int other;"])), ["DataRaceShared"]);
    assert!(rules(&scan(&[&library("LOCKED(int value = s->value)"), "int other;"]).expect(0)).is_empty());
}

#[test]
fn walks_from_the_cache_give_what_fresh_ones_do_after_each_edit() {
    let bench = Workbench::default();
    let write = |name: &str, text: &str| {
        let shared =
            "struct pair { pthread_mutex_t a, b; int n; }; extern pthread_mutex_t big; void enter(void), leave(void);";
        bench.write(name, &format!("#include <pthread.h>\n{shared}\n{text}\n"));
    };
    let both = |name: &str, [first, second]: [&str; 2]| {
        format!(
            "void {name}(struct pair *p) {{ pthread_mutex_lock(&p->{first}); pthread_mutex_lock(&p->{second}); p->n++;
             pthread_mutex_unlock(&p->{second}); pthread_mutex_unlock(&p->{first}); }}"
        )
    };
    let locking = "pthread_mutex_t big; void enter(void) { pthread_mutex_lock(&big); } void leave(void) { pthread_mutex_unlock(&big); }";
    write(
        "run.c",
        &format!(
            "static int count; static void *run(void *p) {{ enter(); count++; leave(); return p; }} void go(void) {{ {TWO} }}"
        ),
    );
    write("forth.c", &both("forth", ["a", "b"]));
    write("back.c", &both("back", ["a", "b"]));
    let edits = [
        ("locks.c", locking.to_owned(), &[][..]),
        ("locks.c", "void enter(void) {} void leave(void) {}".to_owned(), &["DataRaceGlobal"]),
        // New symbols in the first file give all others new numbers.
        ("back.c", format!("int one, two; {}", both("back", ["b", "a"])), &["DataRaceGlobal", "DeadlockLockOrder"]),
        ("locks.c", locking.to_owned(), &["DeadlockLockOrder"]),
    ];
    for (file, text, expected) in edits {
        write(file, &text);
        let [cached, fresh] = ["--cache-dir kept", "--no-cache"]
            .map(|how| bench.sh(&format!("coretrace-driver --format=json {how} *.c")));
        assert_eq!(cached.json()["diagnostics"], fresh.json()["diagnostics"]);
        assert_eq!(rules(&cached), expected, "{cached}");
    }
}
