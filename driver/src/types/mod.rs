//! The `typechk` command, and `--annot` on the main one.

pub mod interp;

use crate::status::Status;
use crate::{BuildArgs, ModelArgs, Project, models};
use anyhow::{Context, Result, anyhow};
use coretrace_analysis::tags::{self, Annotation, Checked, Schema, Verdict};
use coretrace_analysis::{Models, Options, Outcome};
use coretrace_ir::link::Modules;
use coretrace_report::{FailOn, Report, ReportArgs, Reporter, STATIC_TOOL, output};
use serde_json::json;
use std::cmp::Reverse;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const TYPES: &str = "Types";

#[derive(Clone, Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct TypechkCommand {
    /// Which tag stands for which type, and in which structs
    #[arg(long, value_name = "FILE", required_unless_present = "infer", help_heading = TYPES)]
    pub annot: Option<PathBuf>,
    /// Print an annotation that fits the code's own tests and stores
    #[arg(long, conflicts_with = "annot", help_heading = TYPES)]
    pub infer: bool,
    /// Also report what is merely unproved
    #[arg(long, help_heading = TYPES)]
    pub all: bool,
    /// Show the tags that each finding can meet, and those that it allows; --verbose shows them for every cast
    #[arg(long, help_heading = TYPES)]
    pub debug: bool,
    #[command(flatten)]
    pub models: ModelArgs,
    #[command(flatten)]
    pub build: BuildArgs,
    #[command(flatten)]
    pub report: ReportArgs,
}

/// An annotation, read before any work is done.
pub(crate) struct Annotated<'a> {
    file: &'a Path,
    annotation: Annotation,
}

impl<'a> Annotated<'a> {
    pub fn read(file: &'a Path) -> Result<Self> {
        let text = coretrace_text::read_text(file);
        let text = text.with_context(|| format!("cannot read the annotation {}", file.display()))?;
        let annotation = Annotation::parse(&text).map_err(|problem| anyhow!("{}:{problem}", file.display()))?;
        Ok(Self { file, annotation })
    }

    /// `None` if a struct may be missing only because its file did not compile, which the report says.
    fn bind(self, project: &Project, status: &Status) -> Result<Option<Schema>> {
        let (file, modules) = (self.file.display(), project.facts.iter().map(|it| it.module()).collect::<Vec<_>>());
        match Schema::bind(self.annotation, &modules) {
            Ok(schema) => {
                schema.unused.iter().for_each(|problem| status.caveat(format!("{file}:{problem}")));
                Ok(Some(schema))
            }
            Err(problem) if project.coverage.is_complete() => Err(anyhow!("{file}:{problem}")),
            Err(problem) => {
                status.caveat(format!("no tag was checked: {file}:{problem}"));
                Ok(None)
            }
        }
    }

    /// Each cast once, with the worst verdict that any program gives it.
    fn check(self, project: &Project, models: &Models, options: Options, status: &Status) -> Result<Checked> {
        let mut all = Checked::default();
        let Some(schema) = self.bind(project, status)? else { return Ok(all) };
        for program in &project.joined {
            let options = Options { whole_program: program.whole, parallel: true, advice: false, ..options };
            let check = |modules: Modules| tags::check(modules, models, options, &schema);
            let checked = status.phase("checking the tags", || project.linked(program, check));
            all.casts.extend(checked.casts);
            all.unfinished.extend(checked.unfinished);
        }
        let identity = |cast: &tags::Cast| (cast.place.clone(), cast.subject.clone(), cast.origin.clone());
        all.casts.sort_by_cached_key(|cast| (identity(cast), Reverse(cast.verdict), cast.message.clone()));
        all.casts.dedup_by_key(|cast| identity(cast));
        Ok(all)
    }

    /// What the main command adds to its results.
    pub fn outcome(self, project: &Project, models: &Models, options: Options, status: &Status) -> Result<Outcome> {
        let Checked { casts, unfinished } = self.check(project, models, options, status)?;
        mention_unproved(&casts, status);
        let findings = tags::findings(casts.iter().filter(|cast| cast.verdict >= Verdict::Unchecked), false);
        Ok(Outcome { findings, unfinished, ..Outcome::default() })
    }
}

fn mention_unproved(casts: &[tags::Cast], status: &Status) {
    let unproved = casts.iter().filter(|cast| cast.verdict == Verdict::Unproved).count();
    if unproved > 0 {
        let uses = coretrace_finding::words::count(unproved, "use");
        status
            .caveat(format!("{uses} of tagged values could be neither proved nor faulted; `typechk --all` lists them"));
    }
}

pub(crate) fn command(args: &TypechkCommand) -> Result<ExitCode> {
    let reporter = Reporter::new(&args.report, &crate::rules(), FailOn::Error)?;
    let annotated = args.annot.as_deref().map(Annotated::read).transpose()?;
    let (models, status) = (models::load(&args.models)?.0, Status::new(&args.build));
    let mut project = args.build.jobs.install(|| Project::load_saying(&args.build.with_uncalled(), true, &status))?;
    let Some(annotated) = annotated else { return args.build.jobs.install(|| infer(&project, &models)) };
    let Checked { mut casts, unfinished } =
        args.build.jobs.install(|| annotated.check(&project, &models, Options::default(), &status))?;
    for cast in &casts {
        let at = &cast.place;
        let file = status.name(Path::new(&at.file));
        status.detail(|| format!("{file}:{}:{}: {} [{}]", at.line, at.column, cast.message, cast.state));
    }
    status.print_timing();

    // With files named beside a database, the other sources are only context.
    let is_context = |file: &Path| {
        project.named.as_ref().is_some_and(|named| !named.contains(file) && project.sources.iter().any(|it| it == file))
    };
    casts.retain(|cast| !is_context(Path::new(&cast.place.file)));
    if !args.all {
        mention_unproved(&casts, &status);
    }
    let (analyzed, least) = (casts.len(), if args.all { Verdict::Unproved } else { Verdict::Unchecked });
    casts.retain(|cast| cast.verdict >= least);
    let outcome = Outcome { findings: tags::findings(&casts, args.debug), unfinished, ..Outcome::default() };

    let mut report = Report::default();
    project.findings.clear();
    crate::analysis::gather(&mut project, vec![outcome], &mut report);
    report.coverage.caveats.extend(status.take_caveats());
    report.runs.iter_mut().for_each(|run| run.rules.clear());
    report.add(STATIC_TOOL, tags::RULES, Vec::new());
    report.meta.input_files = args.build.files.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    report.summary = format!("typechk(cast):\n  {} possibly unsafe cast(s) found ({analyzed} analyzed)\n", casts.len());
    report.extra.insert("typechk".to_owned(), json!({ "unsafe": casts.len(), "analyzed": analyzed }));
    Ok(reporter.finish(report)?.exit_code())
}

fn infer(project: &Project, models: &Models) -> Result<ExitCode> {
    let modules: Vec<_> = project.facts.iter().map(|facts| facts.module()).collect();
    project.coverage.failed.iter().for_each(|gap| eprintln!("error: cannot load {}: {}", gap.name, gap.reason));
    match tags::infer(&modules, models, Options { parallel: true, ..Options::default() }) {
        Some(text) => output::print(&text)?,
        None => output::status("no union in the analysed code is used under a tag\n"),
    }
    Ok(ExitCode::from(if project.coverage.is_complete() { 0 } else { crate::cli::INCOMPLETE }))
}
