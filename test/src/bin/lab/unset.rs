//! Uses of uninitialised values, in every combination of a type, a place, a way there and a use.

use anyhow::{Result, ensure};
use coretrace_test::workbench::Workbench;
use std::collections::{BTreeMap, BTreeSet};

#[derive(clap::Args)]
pub struct Args {
    #[arg(long, default_value_t = 19)]
    clang: u32,
    /// The optimisation level
    #[arg(long, default_value = "1")]
    level: String,
}

const TYPES: [&str; 7] = ["char", "short", "int", "unsigned", "long", "float", "double"];

/// Each makes an object, and names the part of it that may stay uninitialised.
const PLACES: [(&str, &str, &str); 7] = [
    ("local", "T x;", "x"),
    ("escaped local", "T x; keep(&x);", "x"),
    ("local array", "T a[9]; a[0] = 1; keep(a);", "a[7]"),
    ("local struct", "struct { int tag; T field; } s; s.tag = 1; keep(&s);", "s.field"),
    ("block", "T *p = kept = malloc(sizeof *p);", "(*p)"),
    ("field", "struct { int tag; T field; } *p = kept = malloc(sizeof *p); p->tag = 1;", "p->field"),
    ("grown block", "T *p = kept = realloc(calloc(8, sizeof *p), 40 * sizeof *p);", "p[30]"),
];

/// Each takes `@` to `value`.
const WAYS: [(&str, &str); 5] = [
    ("directly", "T value = @;"),
    ("through memory", "T box[2]; keep(box); box[1] = @; keep(box); T value = box[1];"),
    ("by memcpy", "T value; memcpy(&value, &@, sizeof value);"),
    ("by arithmetic", "T value = @ * 3 + 1;"),
    ("by arithmetic and memory", "T box[2]; box[1] = @ + 1; keep(box); T value = box[1];"),
];

const USES: [(&str, &str); 4] = [
    ("branch", "if (value > 1) keep(0);"),
    ("loop", "for (int i = 0; i < value && i < 3; i++) keep(0);"),
    ("index", "total += table[(unsigned long)value % 8];"),
    ("argument", "take(value);"),
];

const PRELUDE: &str = "#include <stdio.h>\n#include <stdlib.h>\n#include <string.h>\n#include <sys/wait.h>
#include <unistd.h>\nvoid *volatile kept;\nvolatile int table[8], total, is_set;
__attribute__((noinline, weak)) void keep(void *pointer) {}
__attribute__((noinline, weak)) void take(double value) {}\n";

/// Prints the number of each case that does not end well. With an argument, every case sets its value first.
const MAIN: &str = r#"int main(int argc, char **argv) {
  is_set = argc > 1;
  for (size_t number = 0; number < sizeof cases / sizeof *cases; number++) {
    int status;
    if (fork() == 0) cases[number](), _exit(0);
    wait(&status);
    if (status) printf("%zu\n", number), fflush(stdout);
  }
}"#;

pub fn run(args: &Args) -> Result<()> {
    let (mut source, mut labels) = (PRELUDE.to_owned(), Vec::new());
    for ty in TYPES {
        for (place, make, part) in PLACES {
            for ((way, carry), (usage, act)) in WAYS.into_iter().flat_map(|way| USES.map(|usage| (way, usage))) {
                let body = format!("typedef {ty} T; {make} if (is_set) @ = 1; {carry} {act}").replace('@', part);
                source += &format!("static void case_{}(void) {{ {body} }}\n", labels.len());
                labels.push([ty, place, way, usage]);
            }
        }
    }
    let table: Vec<_> = (0..labels.len()).map(|number| format!("case_{number}")).collect();
    let bench = Workbench::default();
    bench.write("cases.c", &format!("{source}static void (*cases[])(void) = {{{}}};\n{MAIN}\n", table.join(", ")));

    let found = |compiler: String| -> Result<BTreeSet<usize>> {
        bench.sh(&format!("{compiler} -w -O{} cases.c", args.level)).expect(0);
        // With no program to name frames by, a report takes no time.
        let run = |argument| {
            bench.sh(&format!("PATH= MSAN_OPTIONS=symbolize=0 ./a.out {argument} 2>/dev/null")).expect(0).stdout
        };
        let alarms = run("set");
        ensure!(alarms.is_empty(), "{compiler} stops these correct cases:\n{alarms}");
        Ok(run("").lines().map(str::parse).collect::<Result<_, _>>()?)
    };
    let peer = found(format!("clang-{} -fsanitize=memory", args.clang))?;
    let ours = found(format!("coretrace-cc --ct-clang={} --ct-unset", args.clang))?;

    let mut rows = BTreeMap::<_, (usize, usize)>::new();
    for number in &peer {
        for label in labels[*number].iter().enumerate() {
            let (all, hit) = rows.entry(label).or_default();
            (*all, *hit) = (*all + 1, *hit + usize::from(ours.contains(number)));
        }
    }
    rows.iter().for_each(|((_, label), (all, hit))| println!("{label:<26} {hit:>4} of {all}"));
    let both = peer.intersection(&ours).count();
    println!("Of {} faults, MemorySanitizer finds {} and CoreTrace {}.", labels.len(), peer.len(), ours.len());
    println!("That is {}% of MemorySanitizer's. Neither stops a corrected twin.", 100 * both / peer.len().max(1));
    Ok(())
}
