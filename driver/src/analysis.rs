//! The main command: analyses each program, runs it if asked to, and gathers one report.

use crate::facts::hash;
use crate::inputs::Filter;
use crate::project::{SERIAL_OPENMP, warn_if_unwritable};
use crate::scan::warnings;
use crate::smt::Solvers;
use crate::status::Status;
use crate::{Args, Profile, Program, Project, models};
use anyhow::Result;
use coretrace_analysis::{Bytes, Cache, Models, Options, Outcome, Refuter};
use coretrace_cache::{Digest, Pack, Store, digest};
use coretrace_compdb::resolve;
use coretrace_finding::{Finding, Place};
use coretrace_report::{Gap, Report, Reporter, STATIC_TOOL};
use coretrace_toolchain::{Cancel, Install, Toolchain};
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

/// Does the work that `args` ask for. An error is one of usage or configuration; files that fail are in the report.
pub fn analyse(args: &Args, reporter: &Reporter) -> Result<Report> {
    let options = Options {
        profile: match args.analysis_profile {
            Profile::Fast => coretrace_analysis::Profile::Fast,
            Profile::Full => coretrace_analysis::Profile::Full,
        },
        advice: reporter.wants_advice(),
        without_concurrency: !reporter.wants_concurrency(),
        system: args.stl,
        explains: args.show_dropped || args.dump_summaries,
        stack_limit: args.stack.stack_limit,
        ..Options::default()
    };
    if args.dynamic {
        Install::current()?.require_runtime()?;
    }
    let stack = crate::stack::Request::of(args, reporter)?;
    let annotated = args.annot.as_deref().map(crate::types::Annotated::read).transpose()?;
    args.build.in_pool(|| {
        let status = Status::new(&args.build);
        let (models, models_digest) = status.phase("reading the models", || models::load(&args.models))?;
        let solvers = Solvers::new(&args.smt, &status)?;
        let mut project = Project::load_saying(&args.build.with_uncalled(), !args.no_cross_tu, &status)?;
        status.warnings(&models::misfits(&args.models, &models, &project));
        let store = args.build.summaries();
        let settings =
            digest(&(project.driver, models_digest, format!("{options:?}"), solvers.as_ref().map(Solvers::digest)));
        let analyse = |programs: &[Program]| {
            let analyser = Analyser::new(&project, &models, options, settings, &store, &status);
            status.phase("analysing", || Analyser { solvers: solvers.as_ref(), ..analyser }.all(programs))
        };
        let mut results = analyse(&project.joined);
        if args.compat.keeps_any_rule_local() {
            let mut local = analyse(&project.each_file_alone());
            local.iter_mut().for_each(|found| found.findings.retain(|it| args.compat.keeps_local(&it.rule)));
            results.iter_mut().for_each(|found| found.findings.retain(|it| !args.compat.keeps_local(&it.rule)));
            results.extend(local);
        }
        Cancel::check()?;
        if args.dump_summaries {
            crate::debug::print_summaries(&results);
        }
        if args.show_dropped {
            crate::debug::print_dropped(&results);
        }
        let caveats: BTreeSet<_> = results.iter().flat_map(|found| &found.caveats).cloned().collect();
        status.caveats(&Vec::from_iter(caveats));
        if let Some(solvers) = &solvers {
            status.note(solvers.summary(results.iter().map(|found| found.refuted).sum()));
        }
        if args.analysis_profile == Profile::Fast {
            status.caveat(
                "the fast profile keeps fewer paths apart, runs fewer loop iterations and follows fewer calls, so it can miss faults",
            );
        }

        let mut report = Report::default();
        let typed = args.build.files.iter().chain(&args.build.input);
        report.meta.input_files = typed.map(|path| path.to_string_lossy().into_owned()).collect();
        stack.answer(&args.build, &mut project, (&models, Some(models_digest)), &mut report, &status)?;
        if let Some(annotated) = annotated {
            results.push(annotated.outcome(&project, &models, options, &status)?);
            report.add(STATIC_TOOL, coretrace_analysis::tags::RULES, Vec::new());
        }
        gather(&mut project, results, &mut report);
        crate::front::entries::restrict(&project, &args.front.entry_points, &mut report, &status);
        if !args.build.scan.silent {
            status.caveats(&crate::unknown::hints(&project, report.runs.iter().flat_map(|run| &run.findings)));
        }
        if args.dynamic {
            status.phase("building and running", || run(args, &project, &mut report, &status))?;
        }
        report.coverage.caveats.extend(status.take_caveats());
        status.print_timing();
        // Freeing every function one by one is work that the caller need not wait for. A server keeps them.
        if args.build.scan.memory.is_none() {
            std::thread::spawn(move || drop(project));
        }
        Ok(report)
    })
}

/// The cache as one program sees it.
struct Summaries<'a> {
    pack: &'a Pack<'a>,
    modules: Vec<Digest>,
}

impl Cache for Summaries<'_> {
    fn digest(&self, module: usize) -> [u8; 32] {
        self.modules[module]
    }

    fn get(&self, key: &[u8; 32]) -> Option<Bytes> {
        self.pack.get(key)
    }

    fn put(&self, key: [u8; 32], value: Vec<u8>) {
        self.pack.put(key, value);
    }
}

struct Analyser<'a> {
    project: &'a Project,
    models: &'a Models,
    options: Options,
    solvers: Option<&'a Solvers>,
    /// Of all that results depend on, but for the code.
    settings: Digest,
    store: &'a Store,
    summaries: Pack<'a>,
    status: &'a Status,
    analysed: AtomicUsize,
    reused: AtomicUsize,
}

impl<'a> Analyser<'a> {
    fn new(
        project: &'a Project,
        models: &'a Models,
        options: Options,
        settings: Digest,
        store: &'a Store,
        status: &'a Status,
    ) -> Self {
        let home = project.database.as_ref().or(project.sources.first()).map(|path| path.as_os_str());
        let summaries = Pack::new(store, digest(&("summaries", settings, home)));
        Self {
            project,
            models,
            options,
            solvers: None,
            settings,
            store,
            summaries,
            status,
            analysed: 0.into(),
            reused: 0.into(),
        }
    }

    /// A program whose every unit is unchanged is answered without a look at its code.
    fn all(self, programs: &[Program]) -> Vec<Outcome> {
        let key = |program: &Program| digest(&("program", self.settings, self.project.digest(program)));
        let (mut results, mut stale) = (Vec::new(), Vec::new());
        for (program, key) in programs.iter().map(|program| (program, key(program))) {
            match self.store.get(&key) {
                Some(found) => results.push(found),
                None => stale.push((program, key)),
            }
        }
        let needed: BTreeSet<_> = stale.iter().flat_map(|(program, _)| &program.members).collect();
        needed.into_par_iter().for_each(|&member| _ = self.project.facts[member].module());

        // The largest goes first and has every core, so that the others find their libraries' summaries made.
        stale.sort_by_key(|(program, _)| Reverse(program.members.len()));
        let in_turn = if stale.len() > 4 * rayon::current_num_threads() { 1 } else { stale.len() };
        let bar = self.status.progress("Analysing", stale.len());
        let analyse = |&(program, key): &(&Program, Digest), parallel| {
            if Cancel::check().is_err() {
                return Outcome::default();
            }
            bar.set_message(self.status.name(&program.name));
            let found = self.status.step("analysing", &program.name, || self.one(program, parallel));
            if self.solvers.is_none_or(Solvers::is_repeatable) {
                self.store.put(&key, &found);
            }
            bar.inc(1);
            found
        };
        results.extend(stale[..in_turn].iter().map(|program| analyse(program, true)));
        results.par_extend(stale[in_turn..].par_iter().map(|program| analyse(program, false)));
        drop(bar);

        self.summaries.save();
        warn_if_unwritable(self.store, self.status);
        self.status.detail(|| {
            let (analysed, reused) = (self.analysed.into_inner(), self.reused.into_inner());
            let (stale, groups) = (stale.len(), results.len());
            format!("analysed {stale} of {groups} groups, and reused {reused} of {analysed} functions in those")
        });
        results
    }

    fn one(&self, program: &Program, parallel: bool) -> Outcome {
        let options = Options {
            whole_program: program.whole,
            whole_project: program.is_of_whole_project,
            parallel,
            ..self.options
        };
        let shared = self.store.is_enabled() || self.project.joined.len() > 1;
        let modules = program.members.iter().map(|&member| self.project.facts[member].digest).collect();
        let summaries = Summaries { pack: &self.summaries, modules };
        let refuter = self.solvers.map(|solvers| solvers as &dyn Refuter);
        let outcome = self.project.linked(program, |modules| {
            coretrace_analysis::analyze(modules, self.models, options, shared.then_some(&summaries), refuter)
        });
        self.analysed.fetch_add(outcome.functions, Ordering::Relaxed);
        self.reused.fetch_add(outcome.reused, Ordering::Relaxed);
        outcome
    }
}

pub(crate) fn gather(project: &mut Project, results: Vec<Outcome>, report: &mut Report) {
    report.coverage = std::mem::take(&mut project.coverage);
    let mut findings = std::mem::take(&mut project.findings);
    let unfinished = &mut report.coverage.unfinished;
    for found in results {
        findings.extend(found.findings);
        unfinished.extend(found.unfinished.into_iter().map(|function| (function.place, function.reason)));
    }
    for (source, facts) in project.sources.iter().zip(&project.facts) {
        let place = |function: &String| Place {
            file: source.to_string_lossy().into(),
            function: function.clone(),
            ..Place::default()
        };
        unfinished.extend(facts.interface.skipped.iter().map(|(function, reason)| (place(function), reason.clone())));
    }
    findings.iter_mut().flat_map(Finding::places_mut).for_each(respell);
    unfinished.iter_mut().for_each(|(place, _)| respell(place));

    let scope = Scope::of(project);
    findings.retain(|finding| scope.holds(finding));
    unfinished.retain(|(place, _)| scope.holds_place(place));
    report.functions.retain(|function| scope.files.as_ref().is_none_or(|all| all.contains(Path::new(&function.file))));
    unfinished.sort();
    unfinished.dedup_by(|(later, _), (earlier, _)| later == earlier);
    report.coverage.functions = scope.functions;
    report.coverage.templates = unused_templates(project).filter(|place| scope.holds_place(place)).cloned().collect();
    report.coverage.headers = scope.headers.iter().map(|header| header.to_string_lossy().into_owned()).collect();
    report.add(
        STATIC_TOOL,
        &[coretrace_analysis::RULES, coretrace_stack::RULES, warnings::RULES].concat(),
        merged(findings),
    );
}

/// The user's templates that no unit has code for.
fn unused_templates(project: &Project) -> impl Iterator<Item = &Place> {
    let interfaces = || project.facts.iter().map(|facts| &facts.interface);
    let templates: BTreeSet<_> = interfaces().flat_map(|interface| &interface.templates).collect();
    let with_code: HashSet<_> = interfaces().filter(|_| !templates.is_empty()).flat_map(|it| &it.lines).collect();
    templates.into_iter().filter(move |place| !with_code.contains(&hash((&place.file, place.line))))
}

/// A header that is included as `../x.h` here and as `x.h` there is one file.
fn respell(place: &mut Place) {
    if place.file.starts_with('/') && place.file.contains("/.") {
        place.file = resolve(Path::new("/"), &place.file).to_string_lossy().into_owned();
    }
}

/// Several programs, or builds of one file, may show one fault by different paths. The surest and shortest stays.
/// A path from another caller is another fault, and so is a leak by another exit.
fn merged(mut findings: Vec<Finding>) -> Vec<Finding> {
    fn fault(finding: &Finding) -> (&Place, &str, &str, Option<&str>, &Option<Place>) {
        let subject = if finding.subject.is_empty() { &finding.message } else { &finding.subject };
        let start = finding.trace.first().map(|step| step.place.function.as_str());
        (&finding.place, &finding.rule, subject, start, &finding.exit)
    }
    let rank = |finding: &Finding| (Reverse(finding.severity), finding.trace.len());
    findings.sort_by(|left, right| (fault(left), rank(left), left).cmp(&(fault(right), rank(right), right)));
    findings.dedup_by(|later, earlier| fault(later) == fault(earlier));
    findings
}

/// The code that the report is about.
struct Scope<'a> {
    /// The named sources and the headers that they include; `None` for everything.
    files: Option<HashSet<&'a Path>>,
    headers: BTreeSet<&'a Path>,
    functions: usize,
    /// An excluded header is still compiled, as a part of whatever includes it.
    filter: &'a Filter,
}

impl<'a> Scope<'a> {
    fn of(project: &'a Project) -> Self {
        let reported = |source| project.named.as_ref().is_none_or(|named| named.contains(source));
        let units = project.sources.iter().zip(&project.facts).filter(|(source, _)| reported(*source));
        let functions: FxHashSet<_> = units.clone().flat_map(|(_, facts)| &facts.interface.functions).collect();
        let included =
            units.clone().flat_map(|(source, facts)| facts.interface.files.iter().filter(move |file| *file != source));
        let mut headers: FxHashSet<_> = included.map(|file| file.as_os_str()).collect();
        headers.extend(project.headers.values().map(|file| file.as_os_str()));
        let headers: BTreeSet<_> = headers.into_iter().map(Path::new).collect();
        let files =
            |named: &'a BTreeSet<PathBuf>| named.iter().map(PathBuf::as_path).chain(headers.iter().copied()).collect();
        Self { files: project.named.as_ref().map(files), filter: &project.filter, headers, functions: functions.len() }
    }

    fn holds_place(&self, place: &Place) -> bool {
        let file = Path::new(&place.file);
        self.files.as_ref().is_none_or(|files| files.contains(file)) && self.filter.excludes(file).is_none()
    }

    /// A fault elsewhere counts if the path to it starts here, as when a named file passes a short buffer on.
    fn holds(&self, finding: &Finding) -> bool {
        self.holds_place(&finding.place) || finding.trace.first().is_some_and(|step| self.holds_place(&step.place))
    }
}

fn run(args: &Args, project: &Project, report: &mut Report, status: &Status) -> Result<()> {
    let toolchain = Toolchain::find(args.build.clang.as_deref())?;
    let mut dyn_args = args.dyn_args.clone();
    dyn_args.link_arg.extend(project.link_args.iter().map(Into::into));
    if project.link_args.contains(SERIAL_OPENMP) {
        status.caveat("OpenMP's parallel regions run in one thread: clang makes no code for GCC's library");
    }
    // A scan drops the flags that choose the runtime's checks.
    let checks = args.build.flags.iter().filter(|flag| flag.starts_with("--ct-"));
    let mut builds = project.builds.clone();
    builds.iter_mut().for_each(|build| build.args.extend(checks.clone().map(Into::into)));
    let mut observed = coretrace_dynamic::run_programs(&dyn_args, &toolchain, &builds, project.database.as_deref())?;
    // What happened in a run is a fault of the program, wherever it lies.
    let scope = Scope { filter: &Filter::default(), ..Scope::of(project) };
    observed
        .findings
        .retain(|finding| scope.holds(finding) || finding.trace.iter().any(|step| scope.holds_place(&step.place)));
    report.coverage.failed_tools.extend(observed.failed.into_iter().map(|(name, why)| Gap::new(name, why)));
    report.coverage.skipped.extend(observed.skipped.into_iter().map(|(name, why)| Gap::new(name, why)));
    status.caveats(&Vec::from_iter(observed.caveats));
    report.add(coretrace_dynamic::TOOL, coretrace_dynamic::RULES, observed.findings);
    Ok(())
}
