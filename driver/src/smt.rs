//! Asks solvers whether the paths to a finding can happen.

use crate::status::Status;
use anyhow::{Result, bail};
use clap::ValueEnum;
use coretrace_analysis::{Formula, RULES, Refuter, Verdict};
use coretrace_cache::Digest;
use coretrace_toolchain::process::capture;
use std::io::Write;
use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

const SOLVER: &str = "Solver";

/// What a solver gets beyond its own time limit, to start and to stop.
const GRACE: Duration = Duration::from_secs(10);

/// The names that `--smt-rules` has for groups of rules, each with how those rules' ids start.
const GROUPS: [(&str, &[&str]); 6] = [
    ("integer-overflow", &["Integer"]),
    ("oob-read", &["OutOfBoundsRead"]),
    ("recursion", &["Recursion"]),
    ("size-minus-k", &["SizeMinusOneWrite"]),
    ("stack-buffer", &["StackBufferOverflow", "NegativeStackIndex", "MemcpyWithStackDest"]),
    ("type-confusion", &["TypeConfusion"]),
];

#[derive(Clone, Debug, Default, clap::Args)]
pub struct SmtArgs {
    /// Drop each finding whose every path a solver shows to be impossible [default: off]
    #[arg(long, value_name = "on|off", num_args = 0..=1, require_equals = true, default_missing_value = "on")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new(), hide_possible_values = true, help_heading = SOLVER)]
    pub smt: Option<bool>,
    /// The solver to ask
    #[arg(long, value_name = "NAME", value_enum, ignore_case = true, default_value_t, help_heading = SOLVER)]
    pub smt_backend: Backend,
    /// The other solver, for every mode but `single`
    #[arg(long, value_name = "NAME", value_enum, ignore_case = true, default_value_t, help_heading = SOLVER)]
    pub smt_secondary_backend: Backend,
    /// How the two solvers' answers are combined
    #[arg(long, value_name = "MODE", value_enum, ignore_case = true, default_value_t, help_heading = SOLVER)]
    pub smt_mode: Mode,
    /// The time that Z3 or cvc5 may take for one path [default: 2000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..), help_heading = SOLVER)]
    pub smt_timeout_ms: Option<u32>,
    /// The largest formula that is asked about, and the steps that `interval` may take for one [default: 100000]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..), help_heading = SOLVER)]
    pub smt_budget_nodes: Option<u64>,
    /// Ask only about these rules, or groups such as `stack-buffer` [default: all]
    #[arg(long, value_name = "LIST", value_delimiter = ',', help_heading = SOLVER)]
    pub smt_rules: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Backend {
    /// Built in
    #[default]
    Interval,
    Z3,
    Cvc5,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Mode {
    /// Ask the first solver alone
    #[default]
    Single,
    /// Ask both: one must refute the path, and the other must not find it possible
    Portfolio,
    /// Ask the second only if the first cannot tell
    CrossCheck,
    /// Both must refute the path
    DualConsensus,
}

#[derive(Debug)]
enum Solver {
    Interval,
    /// A program, and the arguments that go before the script's path.
    Program(PathBuf, Vec<String>),
    Missing,
}

pub(crate) struct Solvers {
    solvers: [Solver; 2],
    mode: Mode,
    timeout: Duration,
    budget: u64,
    /// How the ids of the chosen rules start. Empty for all.
    rules: Vec<String>,
    undecided: AtomicUsize,
    failures: AtomicUsize,
}

impl Solvers {
    /// `None` unless `--smt` is on.
    pub fn new(args: &SmtArgs, status: &Status) -> Result<Option<Self>> {
        let rules = args.smt_rules.iter().map(|name| rule_prefixes(name.trim())).collect::<Result<Vec<_>>>()?.concat();
        if args.smt.is_none() && args.smt_backend != Backend::default() {
            status.note("no solver is asked without --smt");
        }
        if args.smt != Some(true) {
            return Ok(None);
        }
        let milliseconds = args.smt_timeout_ms.unwrap_or(2000);
        let find = |backend| {
            let (name, arguments) = match backend {
                Backend::Interval => return Solver::Interval,
                Backend::Z3 => ("z3", ["-smt2".to_owned(), format!("-t:{milliseconds}")]),
                Backend::Cvc5 => ("cvc5", ["--lang=smt2".to_owned(), format!("--tlimit-per={milliseconds}")]),
            };
            which::which(name).map(|program| Solver::Program(program, arguments.into())).unwrap_or_else(|_| {
                status.note(format!("{name} is not on PATH, so it refutes no finding"));
                Solver::Missing
            })
        };
        let second = if args.smt_mode == Mode::Single { Solver::Missing } else { find(args.smt_secondary_backend) };
        Ok(Some(Self {
            solvers: [find(args.smt_backend), second],
            mode: args.smt_mode,
            timeout: Duration::from_millis(milliseconds.into()),
            budget: args.smt_budget_nodes.unwrap_or(100_000),
            rules,
            undecided: 0.into(),
            failures: 0.into(),
        }))
    }

    /// Of all that its answers depend on.
    pub fn digest(&self) -> Digest {
        let Self { solvers, mode, timeout, budget, rules, .. } = self;
        coretrace_cache::digest(&format!("{solvers:?} {mode:?} {timeout:?} {budget} {rules:?}"))
    }

    /// Whether every answer so far would be the same another time, as one that ran out of time may not.
    pub fn is_repeatable(&self) -> bool {
        self.failures.load(Ordering::Relaxed) == 0
    }

    pub fn summary(&self, refuted: usize) -> String {
        let [undecided, failures] = [&self.undecided, &self.failures].map(|count| count.load(Ordering::Relaxed));
        format!(
            "findings refuted: {refuted}; paths undecided: {undecided}; solver runs that failed or timed out: {failures}"
        )
    }

    fn ask(&self, solver: &Solver, path: &Formula) -> Verdict {
        match solver {
            _ if path.size() as u64 > self.budget => Verdict::Unknown,
            Solver::Missing => Verdict::Unknown,
            Solver::Interval => path.search(self.budget),
            Solver::Program(program, arguments) => {
                self.run(Command::new(program).args(arguments), path).unwrap_or_else(|_| {
                    self.failures.fetch_add(1, Ordering::Relaxed);
                    Verdict::Unknown
                })
            }
        }
    }

    fn run(&self, command: &mut Command, path: &Formula) -> Result<Verdict> {
        let mut script = tempfile::NamedTempFile::new()?;
        script.write_all(path.smtlib().as_bytes())?;
        // An error is printed before the answer, which then counts for nothing.
        match capture(command.arg(script.path()), Some(self.timeout + GRACE))?.stdout.trim_ascii() {
            b"unsat" => Ok(Verdict::Impossible),
            b"sat" => Ok(Verdict::Possible),
            _ => bail!("no answer"),
        }
    }
}

impl Refuter for Solvers {
    fn refutes(&self, rule: &str, path: &Formula) -> bool {
        use Verdict::*;
        if !self.rules.is_empty() && !self.rules.iter().any(|start| rule.starts_with(start)) {
            return false;
        }
        let second = || self.ask(&self.solvers[1], path);
        let verdict = match (self.mode, self.ask(&self.solvers[0], path)) {
            (_, Possible) => Possible,
            (Mode::Single, first) | (Mode::CrossCheck, first @ Impossible) => first,
            (Mode::Portfolio | Mode::CrossCheck, Unknown) | (Mode::DualConsensus, Impossible) => second(),
            (Mode::Portfolio, Impossible) if second() != Possible => Impossible,
            (Mode::Portfolio | Mode::DualConsensus, _) => Unknown,
        };
        self.undecided.fetch_add(usize::from(verdict == Unknown), Ordering::Relaxed);
        verdict == Impossible
    }
}

fn rule_prefixes(name: &str) -> Result<Vec<String>> {
    if let Some((_, starts)) = GROUPS.iter().find(|(group, _)| group.eq_ignore_ascii_case(name)) {
        return Ok(starts.iter().map(|&start| start.to_owned()).collect());
    }
    let names = |id: &str| id.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    if !RULES.iter().any(|rule| names(rule.id)) {
        bail!("--smt-rules: `{name}` is no static rule's id, and none of {}", GROUPS.map(|group| group.0).join(", "));
    }
    Ok(vec![name.to_owned()])
}
