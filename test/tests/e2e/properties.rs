//! Merging paths and summarising callees agree with running the program, on seeded random programs.

use coretrace_test::workbench::Workbench;
use fastrand::Rng;
use std::collections::BTreeSet;

const PROGRAMS: u64 = 200;
const FLAGS: usize = 4;
const FIELDS: usize = 3;
const PARAMETERS: &str = "int f0, int f1, int f2, int f3";

/// `if (flag == wanted) to = from + addend`, where no `from` counts as zero.
struct Assignment {
    flag: usize,
    wanted: bool,
    to: usize,
    from: Option<usize>,
    addend: i32,
}

/// Its fields start as 1. At the end it divides by the first.
struct Program(Vec<Assignment>);

impl Program {
    fn new(rng: &mut Rng, length: usize) -> Self {
        let assignment = |_| Assignment {
            flag: rng.usize(..FLAGS),
            wanted: rng.bool(),
            to: rng.usize(..FIELDS),
            from: rng.bool().then(|| rng.usize(..FIELDS)),
            addend: rng.i32(0..2),
        };
        Self((0..length).map(assignment).collect())
    }

    fn divides_by_zero(&self, flags: usize) -> bool {
        let mut fields = [1; FIELDS];
        for step in self.0.iter().filter(|step| (flags >> step.flag & 1 == 1) == step.wanted) {
            fields[step.to] = step.from.map_or(0, |from| fields[from]) + step.addend;
        }
        fields[0] == 0
    }

    fn statements(&self) -> String {
        let statement = |&Assignment { flag, wanted, to, from, addend }: &Assignment| {
            let from = from.map_or("0".to_owned(), |from| format!("s->v{from}"));
            format!("if ({}f{flag}) s->v{to} = {from} + {addend}; ", if wanted { "" } else { "!" })
        };
        self.0.iter().map(statement).collect()
    }
}

/// `make` gives a line of C, and whether it can fault. Nothing sound may be reported, and few faults missed.
fn agrees(make: impl Fn(u64, &mut Rng) -> (String, bool)) {
    let (mut source, mut faulty) = ("struct s { int v0, v1, v2; };\n".to_owned(), BTreeSet::new());
    for seed in 0..PROGRAMS {
        let (line, faults) = make(seed, &mut Rng::with_seed(seed));
        source += &format!("{line}\n");
        faulty.extend(faults.then_some(seed + 2));
    }
    let bench = Workbench::default();
    bench.write("x.c", &source);
    let outcome = bench.sh("coretrace-driver --no-cache --format=json --rules=DivisionByZero x.c").expect(2);
    let found: BTreeSet<_> = outcome.findings().into_iter().map(|finding| finding.2).collect();
    let wrong: Vec<_> = found.difference(&faulty).map(|&line| source.lines().nth(line as usize - 1)).collect();
    assert!(wrong.is_empty(), "sound programs are reported: {wrong:#?}");
    assert!(faulty.len() >= 20 && found.len() * 10 >= faulty.len() * 9, "{} of {} found", found.len(), faulty.len());
}

#[test]
fn a_test_after_a_merge_selects_the_paths_that_a_run_takes() {
    agrees(|seed, rng| {
        let (program, flag) = (Program::new(rng, 10), rng.usize(..FLAGS));
        let faults = (0..1 << FLAGS).any(|flags| flags >> flag & 1 == 1 && program.divides_by_zero(flags));
        let body = format!("struct s all = {{1, 1, 1}}, *s = &all; {}", program.statements());
        (format!("int p{seed}({PARAMETERS}) {{ {body} return f{flag} ? 100 / s->v0 : 0; }}"), faults)
    });
}

#[test]
fn a_summary_leaves_the_values_that_a_run_leaves() {
    agrees(|seed, rng| {
        let (program, flags) = (Program::new(rng, 6), rng.usize(..1 << FLAGS));
        let callee = format!("void set{seed}(struct s *s, {PARAMETERS}) {{ {} }}", program.statements());
        let arguments: String = (0..FLAGS).map(|flag| format!(", {}", flags >> flag & 1)).collect();
        let body = format!("struct s s = {{1, 1, 1}}; set{seed}(&s{arguments}); return 100 / s.v0;");
        (format!("{callee} int p{seed}(void) {{ {body} }}"), program.divides_by_zero(flags))
    });
}
