//! `run`: builds and runs one program, or each source of a folder as a program of its own.

use crate::compiler::{self, line, line::FileKind};
use crate::launch::{LaunchArgs, Ran, Shown};
use crate::record::{self, Collection};
use crate::{RULES, TOOL};
use anyhow::{Context, Result, ensure};
use coretrace_report::{Counted, FailOn, Format, Gap, Report, ReportArgs, Reporter};
use coretrace_toolchain::{Language, Scratch, Toolchain};
use rayon::prelude::*;
use serde_json::json;
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{fs, iter};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(version)]
pub struct RunArgs {
    /// Keep the program at this path, unless the compiler's arguments have an -o
    #[arg(long, short, value_name = "FILE", conflicts_with = "test_dir")]
    pub output: Option<PathBuf>,
    /// Only build
    #[arg(long)]
    pub no_run: bool,
    /// Build and run each C and C++ source under DIR as a program of its own
    #[arg(long, value_name = "DIR")]
    pub test_dir: Vec<PathBuf>,
    /// Keep the programs of --test-dir here
    #[arg(long, value_name = "DIR")]
    pub output_dir: Option<PathBuf>,
    /// With --test-dir, count a program's own failure as a finding
    #[arg(long)]
    pub strict_test_exit: bool,
    /// How many programs to build and run at once [default: every core]
    #[arg(long, short, value_name = "N")]
    pub jobs: Option<usize>,
    /// The clang to use: a path, a name or a release number [env: CT_CLANG]
    #[arg(long, value_name = "CLANG")]
    pub clang: Option<PathBuf>,
    #[command(flatten)]
    pub launch: LaunchArgs,
    #[command(flatten)]
    pub shown: Shown,
    #[command(flatten)]
    pub report: ReportArgs,
    /// Sources, clang's flags and --ct-* flags
    #[arg(last = true, value_name = "COMPILER_ARGS")]
    pub compiler_args: Vec<OsString>,
}

#[derive(Debug)]
pub struct Program {
    /// Its sources, as they were typed or found.
    pub sources: Vec<String>,
    /// `None` if it was not kept.
    pub binary: Option<PathBuf>,
    pub state: State,
}

#[derive(Debug)]
pub enum State {
    NotBuilt(String),
    /// It was not meant to run.
    Built,
    NotStarted(String),
    Ran(Box<Ran>),
}

pub fn run(args: RunArgs) -> Result<ExitCode> {
    let reporter = Reporter::new(&args.report, &[RULES], FailOn::Warning)?;
    let programs = build_and_run(&args)?;
    let report = report(&args, &programs);
    if programs.iter().all(|program| matches!(program.state, State::Built)) {
        // No verdict was asked for, and an empty report would read as one.
        match args.report.format == Format::Human && !args.report.sarif_format {
            true => print!("{}", report.summary),
            false => eprint!("{}", report.summary),
        }
        return Ok(ExitCode::SUCCESS);
    }
    let verdict = reporter.finish(report)?.exit_code();
    let failed = programs.iter().filter_map(Program::ran).any(|ran| !ran.finished.success());
    Ok(if args.strict_test_exit && failed && verdict == ExitCode::SUCCESS { 2.into() } else { verdict })
}

pub fn build_and_run(args: &RunArgs) -> Result<Vec<Program>> {
    let scratch = Scratch::new()?;
    let given = line::expand(&args.compiler_args, Path::new("."));
    let options = compiler::Options::parse(&given)?;
    let toolchain = Toolchain::find(args.clang.as_deref().or(options.clang.as_deref()))?;
    toolchain.install.require_runtime()?;
    let line = line::Line::new(&given);
    compiler::Sanitizers::of(&line)?;
    let has_input = line.words.iter().any(|word| word.input().is_some());
    let job = Job { args, toolchain: &toolchain, scratch: scratch.path() };

    if args.test_dir.is_empty() {
        ensure!(has_input, "nothing to build: give sources after `--`, or --test-dir");
        let only_builds = args.no_run || line.product() != line::Product::Program;
        let output = line.output().map(PathBuf::from).or(args.output.clone());
        return Ok(vec![job.program(given.clone(), output.or(only_builds.then(|| "a.out".into())), 0)]);
    }
    ensure!(line.output().is_none(), "--test-dir builds many programs, so -o cannot name them; use --output-dir");
    if let Some(folder) = &args.output_dir {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
    }
    let test = |(index, source): (usize, PathBuf)| {
        let name = format!("{index:03}-{}", source.file_stem().unwrap_or_default().display());
        let output = args.output_dir.as_ref().map(|folder| folder.join(name));
        job.program(iter::once(source.into()).chain(given.iter().cloned()).collect(), output, index)
    };
    let sources = sources(&args.test_dir)?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(args.jobs.unwrap_or(0)).build()?;
    Ok(pool.install(|| sources.into_par_iter().enumerate().map(test).collect()))
}

fn sources(folders: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let mut sources = Vec::new();
    for folder in folders {
        let earlier = sources.len();
        for entry in walkdir::WalkDir::new(folder).sort_by_file_name() {
            let path = entry.with_context(|| format!("cannot read the test folder {}", folder.display()))?.into_path();
            if matches!(FileKind::of(&path), FileKind::C | FileKind::Cxx) && path.is_file() {
                sources.push(path);
            }
        }
        ensure!(sources.len() > earlier, "there is no C or C++ source under {}", folder.display());
    }
    Ok(sources)
}

struct Job<'a> {
    args: &'a RunArgs,
    toolchain: &'a Toolchain,
    scratch: &'a Path,
}

impl Job<'_> {
    fn program(&self, mut args: Vec<OsString>, binary: Option<PathBuf>, index: usize) -> Program {
        let line = line::Line::new(&args);
        let sources = line.words.iter().filter_map(|word| Some(word.input()?.to_string_lossy().into())).collect();
        let runs = !self.args.no_run && line.product() == line::Product::Program;
        let path = binary.clone().unwrap_or_else(|| self.scratch.join(format!("program-{index}")));
        // As `cc`, clang reads each source in its own language, where `c++` would read C as C++.
        let mut more = vec!["-g".into()];
        if line.product() != line::Product::Unlinked {
            more.extend(line.has_input(FileKind::Cxx).then(|| "-lstdc++".into()));
            more.push("-lm".into());
        }
        if line.output().is_none() {
            more.extend(["-o".into(), path.clone().into()]);
        }
        args.extend(more);

        let state = match compiler::build(self.toolchain, Language::C, &args, Path::new(".")) {
            Err(error) => State::NotBuilt(format!("it does not build\n{error:#}")),
            Ok(warnings) => {
                eprint!("{warnings}");
                match runs.then(|| self.args.launch.launch(&path, &self.args.shown)) {
                    None => State::Built,
                    Some(Ok(ran)) => State::Ran(Box::new(ran)),
                    Some(Err(error)) => State::NotStarted(format!("{error:#}")),
                }
            }
        };
        Program { sources, binary, state }
    }
}

impl Program {
    pub fn ran(&self) -> Option<&Ran> {
        if let State::Ran(ran) = &self.state { Some(ran) } else { None }
    }

    pub fn name(&self) -> String {
        self.sources.join(" ")
    }

    /// Why it has no verdict.
    pub fn failure(&self) -> Option<String> {
        match &self.state {
            State::NotBuilt(why) | State::NotStarted(why) => Some(why.clone()),
            State::Built => None,
            State::Ran(ran) => ran.failure(),
        }
    }

    /// Its mark in the list of a batch.
    pub fn mark(&self) -> &'static str {
        match &self.state {
            State::NotBuilt(_) => "COMPILE",
            State::Ran(ran) if ran.finished.timed_out => "TIMEOUT",
            State::NotStarted(_) => "RUNTIME",
            State::Ran(ran) if !ran.finished.success() || !ran.record.findings.is_empty() => "RUNTIME",
            State::Built | State::Ran(_) => "OK",
        }
    }
}

pub fn report(args: &RunArgs, programs: &[Program]) -> Report {
    let mut report = Report::default();
    report.coverage.counted = Counted::Programs;
    report.meta.tool = TOOL.to_owned();
    let (mut findings, mut collection, mut described) = (Vec::new(), Collection::default(), Vec::new());
    let mut caveats = BTreeSet::new();
    for program in programs {
        report.meta.input_files.extend(program.sources.iter().cloned());
        match program.failure() {
            Some(why) => report.coverage.failed.push(Gap::new(program.name(), why)),
            None if program.ran().is_some() => report.coverage.analysed.push(program.name()),
            None => report.coverage.skipped.push(Gap::new(program.name(), "it was only built")),
        }
        let mut description = program.ran().map_or(json!({}), |ran| ran.describe(&args.shown));
        description["sources"] = json!(program.sources);
        description["binary"] = json!(program.binary.as_ref().map(|path| path.to_string_lossy()));
        described.push(description);

        let mut facts: Vec<_> = program.binary.iter().map(|path| format!("binary={}", path.display())).collect();
        if let Some(ran) = program.ran() {
            if ran.finished.timed_out && ran.failure().is_none() {
                caveats.insert(format!("{}: {}", program.name(), ran.remark().unwrap_or_default()));
            }
            caveats.extend(ran.record.caveats.iter().cloned());
            findings.extend(ran.record.findings.iter().cloned());
            collection += &ran.record.collection;
            facts.extend(ran.facts());
        }
        report.summary += &match args.test_dir.is_empty() {
            true => facts.iter().map(|fact| format!("{fact}\n")).collect(),
            false => {
                format!("[{}] {} {}", program.mark(), program.name(), facts.join(" ")).trim_end().to_owned() + "\n"
            }
        };
        report.summary += &program.ran().map(|ran| ran.show(&args.shown)).unwrap_or_default();
    }

    if !args.test_dir.is_empty() {
        let marked = |mark| programs.iter().filter(|program| program.mark() == mark).count();
        let [passed, compile, runtime, timeouts] = ["OK", "COMPILE", "RUNTIME", "TIMEOUT"].map(marked);
        report.summary += &format!(
            "tests={} passed={passed} compile_failures={compile} runtime_failures={runtime} timeouts={timeouts}\n",
            programs.len()
        );
    }
    if programs.iter().any(|program| program.ran().is_some()) {
        report.summary += &collection.to_string();
    }
    report.extra.extend([("programs".to_owned(), json!(described)), ("collection".to_owned(), collection.to_json())]);
    record::tell(caveats, &mut report);
    report.add(TOOL, RULES, record::merge(findings));
    report
}
