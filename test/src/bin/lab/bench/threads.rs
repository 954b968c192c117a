//! What the concurrency rules add to a scan, and how that grows.

use super::{cold_scan, growth};
use anyhow::Result;
use coretrace_test::shapes::{Shape, shape};
use coretrace_test::timing::cost;
use coretrace_test::{corpus, scan};
use rayon::prelude::*;

const WITHOUT: &str = "--rules=-concurrency";

#[derive(clap::Args)]
pub struct Args {
    /// The last two have no threads and no signals
    #[arg(default_values = ["leveldb", "libgit2", "sqlite", "googletest", "lua", "zlib"])]
    projects: Vec<String>,
    /// Each analysis is the best of this many
    #[arg(long, default_value_t = 5)]
    rounds: u32,
    /// Leave out the generated projects
    #[arg(long)]
    no_growth: bool,
}

/// The rules' time is taken on objects with facts, where it is not lost in the noise of compiling. They keep nothing in
/// the cache, so it is also what they add to a re-run after an edit.
pub fn run(args: &Args) -> Result<()> {
    println!(
        "| Project | Cold scan without the rules: CPU s | Its analysis | The rules | They add | Wall s they add |"
    );
    println!("|---|{}", "---:|".repeat(5));
    for project in corpus::projects(&args.projects)? {
        let fetched = project.fetch()?;
        let objects = fetched.entries.par_iter().map(scan::facts).collect::<Result<Vec<_>>>()?;
        let mut best = [(f64::MAX, f64::MAX); 2];
        for _ in 0..args.rounds {
            for (best, rules) in best.iter_mut().zip([WITHOUT, "--rules=default"]) {
                let cost = cost(scan::command(&fetched.sources).args(["--no-cache", rules]).args(&objects))?;
                *best = (best.0.min(cost.cpu), best.1.min(cost.wall));
            }
        }
        let ([without, with], cold) = (best, cold_scan(&fetched.folder, &[WITHOUT])?.0.cpu);
        let (cpu, wall) = (with.0 - without.0, with.1 - without.1);
        let share = 100.0 * cpu / cold;
        println!("| {} | {cold:.2} | {:.2} | {cpu:.3} | {share:.1}% | {wall:.3} |", project.name, without.0);
    }
    if !args.no_growth {
        println!();
        growth::heading();
        SHAPES.iter().try_for_each(growth::measure)?;
    }
    Ok(())
}

const SHAPES: &[Shape] = &[
    shape("locked-chain", 50_000, "calls deep, under a lock and in a thread", |size| calls(size, "")),
    shape("locked-cycle", 5_000, "functions in a cycle, with a lock", |size| calls(size, "if (n) f0(s, n - 1);")),
    shape("nested-locks", 20_000, "locks, each held over the next", nested),
    shape("lock-ring", 5_000, "locks in one cycle", ring),
    shape("one-lock", 20_000, "functions that take one lock", takers),
    shape("starts", 10_000, "functions that start a thread", starts),
];

const PRELUDE: &str = "#include <pthread.h>
#define LOCKED(lock, work) pthread_mutex_lock(lock); work; pthread_mutex_unlock(lock);
#define BESIDE(function, argument, work) pthread_t t; pthread_create(&t, 0, function, argument); work; pthread_join(t, 0);
struct shared { pthread_mutex_t lock; int count; };
pthread_mutex_t lock;
int probe(int);
";
const FAULT: &str = "void keeps(void) { LOCKED(&lock, if (probe(0)) return) }\n";

/// One file, with a line for each number below `size`, from the highest down.
fn file(head: &str, size: usize, line: impl Fn(usize) -> String, tail: &str) -> Vec<String> {
    let lines: Vec<_> = (0..size).rev().map(line).collect();
    vec![format!("{PRELUDE}{head}\n{}\n{tail}", lines.join("\n"))]
}

fn calls(size: usize, again: &str) -> Vec<String> {
    let parameters = "(struct shared *s, int n)";
    let head = format!("void f0{parameters};\nvoid f{size}{parameters} {{ LOCKED(&lock, s->count++) {again} }}");
    let link = |i| format!("void f{i}{parameters} {{ if (n == {i}) probe(n); f{}(s, n); }}", i + 1);
    let tail = "void enter(struct shared *s) { LOCKED(&s->lock, f0(s, probe(1))) }
        static void *work(void *s) { enter(s); return 0; }
        int main(void) { static struct shared s; BESIDE(work, &s, enter(&s)) }\n";
    file(&head, size, link, &[tail, FAULT].concat())
}

fn nested(size: usize) -> Vec<String> {
    let link = |i| format!("pthread_mutex_t m{i}; int g{i}; void f{i}(void) {{ LOCKED(&m{i}, g{i}++; f{}()) }}", i + 1);
    file(&format!("void f{size}(void) {{}}"), size, link, FAULT)
}

fn ring(size: usize) -> Vec<String> {
    let link = |i| format!("void f{i}(void) {{ LOCKED(m + {i}, LOCKED(m + {}, probe(0))) }}", (i + 1) % size);
    file(&format!("pthread_mutex_t m[{size}];"), size, link, "")
}

fn takers(size: usize) -> Vec<String> {
    let taker =
        |i| format!("int g{i}; void f{i}(struct shared *s) {{ LOCKED(&lock, g{i}++) LOCKED(&s->lock, s->count++) }}");
    file("", size, taker, FAULT)
}

fn starts(size: usize) -> Vec<String> {
    let starter = |i| {
        let work = format!("LOCKED(&lock, g{i}++)");
        format!(
            "int g{i}; static void *t{i}(void *p) {{ {work} return p; }} void f{i}(void) {{ BESIDE(t{i}, 0, {work}) }}"
        )
    };
    file("", size, starter, FAULT)
}
