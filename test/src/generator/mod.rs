//! Generates small programs whose verdict is known, and compares the runtime's with it.
//!
//! A batch of cases is one source file, whose `main` runs each case in a process of its own.

mod case;
mod shapes;

use crate::machine::Machine;
use crate::workbench::Workbench;
use case::Case;
use std::ops::Range;

/// The optimisations that remove checks, as `-coretrace-disable` names them.
pub const OPTIMISATIONS: [&str; 4] = ["merge", "loops", "proofs", "nofree"];

/// An optimisation level, and the list of our optimisations that are off.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub level: &'static str,
    pub disabled: &'static str,
}

impl Setting {
    /// Both levels, with everything on, each optimisation off, and everything off.
    pub fn all() -> Vec<Self> {
        let disabled = || ["", "all"].into_iter().chain(OPTIMISATIONS);
        ["-O0", "-O2"].into_iter().flat_map(|level| disabled().map(move |disabled| Self { level, disabled })).collect()
    }
}

pub struct Batch {
    pub source: String,
    /// Each case with its seed and its lines.
    cases: Vec<(u64, Case, Range<u64>)>,
}

impl Batch {
    pub fn new(seeds: Range<u64>) -> Self {
        let mut source = case::PRELUDE.to_owned();
        let mut cases = Vec::new();
        let mut line = source.lines().count() as u64 + 1;
        for (number, seed) in seeds.enumerate() {
            let case = case::case(seed, number);
            let lines = line..line + case.source.lines().count() as u64;
            line = lines.end;
            source += &case.source;
            cases.push((seed, case, lines));
        }
        let entry = |(number, (_, case, _)): (_, &(_, Case, _))| {
            format!("{{case_{number}, {}}},\n", !case.rules.is_empty() as u8)
        };
        let table: String = cases.iter().enumerate().map(entry).collect();
        source += &format!("static const struct {{ long (*run)(int); int faulty; }} cases[] = {{\n{table}}};\n{MAIN}");
        Self { source, cases }
    }

    pub fn faulty(&self) -> usize {
        self.cases.iter().filter(|(_, case, _)| !case.rules.is_empty()).count()
    }

    /// Describes each case on which the runtime, under any of the settings, disagrees with the known verdict, or on
    /// which a correct case computes something else than a plain build does.
    pub fn disagreements(&self, machine: Machine, settings: &[Setting]) -> Vec<String> {
        let (bench, target) = (Workbench::default().on(machine), machine.target_flag());
        bench.write("cases.c", &self.source);
        bench.sh(&format!(r#""$(coretrace-driver --print clang)" {target} -w cases.c -o plain"#)).expect(0);
        let plain = bench.run("env", machine.shell("./plain only-correct")).expect(0);
        let mut disagreements = Vec::new();
        for Setting { level, disabled } in settings {
            let off = if disabled.is_empty() { String::new() } else { format!("-mllvm -coretrace-disable={disabled}") };
            bench.sh(&format!("coretrace-cc {target} -w {level} {off} cases.c -o cases")).expect(0);
            let findings = bench.exec("./cases >sums 2>/dev/null").findings();
            let sums = bench.read("sums");
            let mut say = |text| disagreements.push(format!("{level} {off}: {text}"));

            for (number, (seed, case, lines)) in self.cases.iter().enumerate() {
                let found: Vec<_> = findings.iter().filter(|(_, _, line)| lines.contains(line)).collect();
                let sum = |output: &str| {
                    output.lines().find(|line| line.starts_with(&format!("{number} "))).map(str::to_owned)
                };
                // The optimiser merges neighbouring accesses, and may give them the line of their loop.
                let is_access = |line| {
                    *level != "-O0"
                        || case
                            .source
                            .lines()
                            .nth((line - lines.start) as usize)
                            .is_some_and(|text| text.ends_with(shapes::ACCESS))
                };
                match found[..] {
                    [] if case.rules.is_empty() && sum(&sums) == sum(&plain.stdout) => {}
                    [] if case.rules.is_empty() => {
                        say(format!("seed {seed} computes {:?}, not {:?}", sum(&sums), sum(&plain.stdout)))
                    }
                    [(rule, _, line)] if case.rules.contains(&rule.as_str()) && is_access(*line) => {}
                    _ => {
                        let found: Vec<_> = found
                            .iter()
                            .map(|(rule, _, line)| format!("{rule} on its line {}", line - lines.start + 1))
                            .collect();
                        say(format!("seed {seed} should give {:?}, but gives {found:?}", case.rules));
                    }
                }
            }
            for stray in
                findings.iter().filter(|(_, _, line)| !self.cases.iter().any(|(_, _, lines)| lines.contains(line)))
            {
                say(format!("{stray:?} is blamed on no case"));
            }
        }
        disagreements
    }
}

const MAIN: &str = r#"int main(int argc, char **argv) {
    for (size_t number = 0; number < sizeof cases / sizeof *cases; number++) {
        if (argc > 1 && cases[number].faulty)
            continue;
        if (fork() == 0) {
            printf("%zu %ld\n", number, cases[number].run(hide(5)));
            exit(0);
        }
        wait(0);
    }
    return 0;
}
"#;
