//! The stack figures of the main command, and the `stack` command.

mod args;
mod image;
mod libraries;

pub use args::{Mode, StackArgs, StackCommand};

use crate::front::json_config;
use crate::inputs::gap;
use crate::scan::Scanner;
use crate::status::Status;
use crate::{Args, BuildArgs, Program, Project};
use anyhow::{Context, Result};
use coretrace_analysis::{Models, Options, USUAL_STACK};
use coretrace_cache::{Digest, digest};
use coretrace_compdb::{Kind, resolve};
use coretrace_finding::words::count;
use coretrace_finding::{Finding, Severity};
use coretrace_ir::link::Modules;
use coretrace_report::{FailOn, Format, FunctionStack, Gap, Report, ReportArgs, Reporter, STATIC_TOOL, output};
use coretrace_stack::code::Code;
use coretrace_stack::view::{self, Saved};
use coretrace_stack::{Generated, Input, Model, RULES, Settings, TOO_LARGE, Usage};
use coretrace_toolchain::Toolchain;
use image::Linked;
use libraries::Libraries;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde_json::json;
use std::cmp::Reverse;
use std::collections::hash_map::{Entry, HashMap};
use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const NO_SOURCES: &str =
    "an image alone shows neither the tasks nor the targets of pointers; give its sources too, as with --compdb";

/// What the flags ask for, read before any work is done.
pub(crate) struct Request {
    settings: Settings,
    model: Model,
    model_texts: Vec<String>,
    linked: Option<Linked>,
    /// No output shows the figures, and no flag bears on them.
    findings_only: bool,
    /// Where the names of files start.
    base: PathBuf,
}

impl Request {
    fn new(args: &StackArgs, usual: Mode, report: &ReportArgs, reporter: &Reporter) -> Result<Self> {
        let (mut model, mut model_texts) = (Model::default(), Vec::new());
        for file in &args.stack_model {
            let text = coretrace_text::read_text(file);
            let text = text.with_context(|| format!("cannot read the stack model {}", file.display()))?;
            model.load(&file.to_string_lossy(), &text)?;
            model_texts.push(text);
        }
        let settings = Settings {
            mode: match args.mode.unwrap_or(usual) {
                Mode::Ir => coretrace_stack::Mode::Ir,
                Mode::Abi => coretrace_stack::Mode::Abi,
            },
            limit: args.stack_limit.unwrap_or(USUAL_STACK),
            is_limit_given: args.stack_limit.is_some(),
            external_frame: args.assume_external_frame,
            advice: reporter.wants_advice(),
            is_detailed: reporter.format() == Format::Html || report.html_out.is_some(),
            ..Settings::default()
        };
        let base = std::path::absolute(report.base_dir.as_deref().unwrap_or(Path::new(".")))?;
        Ok(Self { settings, model, model_texts, linked: None, findings_only: false, base })
    }

    pub fn of(args: &Args, reporter: &Reporter) -> Result<Self> {
        let mut request = Self::new(&args.stack, Mode::Ir, &args.report, reporter)?;
        request.settings.system = args.stl;
        let Settings { mode, is_limit_given, external_frame, advice, .. } = request.settings;
        let is_usual = mode == coretrace_stack::Mode::Ir && !is_limit_given && external_frame.is_none() && !advice;
        request.findings_only = args.build.scan.without_figures && is_usual && request.model_texts.is_empty();
        Ok(request)
    }

    /// Puts the figures in the report and the findings in the project. `cached` is a digest of the models, if results
    /// may be reused.
    pub fn answer(
        &self,
        build: &BuildArgs,
        project: &mut Project,
        (models, cached): (&Models, Option<Digest>),
        report: &mut Report,
        status: &Status,
    ) -> Result<()> {
        let usage = self.measure(build, project, (models, cached), report, status)?;
        report.html_sections.extend(
            (!usage.entries.is_empty()).then(|| view::page(&usage.entries, self.settings.mode, None, &self.base)),
        );
        let is_close = |it: &&Finding| it.rule == TOO_LARGE.id && it.severity == Severity::Info;
        if let close @ 1.. = usage.findings.iter().filter(is_close).count() {
            let stacks = count(close, "stack");
            status
                .caveat(format!("an estimate cannot tell whether {stacks} will suffice; `coretrace-driver stack` can"));
        }
        project.findings.extend(usage.findings);
        Ok(())
    }

    fn measure(
        &self,
        build: &BuildArgs,
        project: &mut Project,
        (models, cached): (&Models, Option<Digest>),
        report: &mut Report,
        status: &Status,
    ) -> Result<Usage> {
        let is_abi = self.settings.mode == coretrace_stack::Mode::Abi;
        let generate = || generate(build, project, self.linked.is_some(), status);
        let code = is_abi.then(|| status.phase("generating code", generate)).transpose()?;
        let assembly = image::assembly_names(project);
        let store = build.summaries();
        let one = |program: &Program| {
            let key = cached.filter(|_| !is_abi).map(|models| {
                digest(&(
                    "stack",
                    project.driver,
                    models,
                    &self.settings,
                    &self.model_texts,
                    assembly.is_some(),
                    self.findings_only,
                    project.digest(program),
                ))
            });
            key.and_then(|key| store.get(&key)).or_else(|| {
                // A fault of ours here must not cost the user the other findings.
                let measure = AssertUnwindSafe(|| {
                    self.program(project, program, (code.as_deref(), assembly.as_ref()), models, &store)
                });
                let usage = catch_unwind(measure).ok()?;
                key.iter().for_each(|key| store.put(key, &usage));
                Some(usage)
            })
        };
        // Each function is listed with its worst figures anyway, so only entries and true frames need programs apart.
        let programs = if is_abi || self.settings.is_detailed { &project.programs } else { &project.joined };
        let usages: Vec<Option<Usage>> = status.phase("measuring the stack", || programs.par_iter().map(one).collect());

        let (mut all, mut listed) = (Usage::default(), HashMap::<_, usize>::new());
        for (program, usage) in programs.iter().zip(usages) {
            let Some(mut usage) = usage else {
                let name = format!("the stack figures of {}", status.name(&program.name));
                project.coverage.failed_tools.push(Gap::new(name, "internal error"));
                continue;
            };
            if programs.len() > 1 {
                usage.entries.iter_mut().for_each(|(entry, _)| entry.program = status.name(&program.name));
            }
            all.entries.extend(usage.entries);
            all.findings.extend(usage.findings);
            // A function of several programs is listed with its worst figures.
            let rank = |it: &FunctionStack| (it.max_stack_unknown, it.max_stack.or(it.max_stack_lower_bound));
            for mut function in usage.functions {
                if function.file.contains("/.") {
                    function.file = resolve(Path::new("/"), &function.file).to_string_lossy().into_owned();
                }
                match listed.entry(crate::facts::hash((&function.file, &function.name))) {
                    Entry::Vacant(place) => {
                        place.insert(report.functions.len());
                        report.functions.push(function);
                    }
                    Entry::Occupied(place) if rank(&function) > rank(&report.functions[*place.get()]) => {
                        report.functions[*place.get()] = function;
                    }
                    Entry::Occupied(_) => {}
                }
            }
        }
        (report.meta.mode, report.meta.stack_limit) = (self.settings.mode.name().to_owned(), self.settings.limit);
        Ok(all)
    }

    fn program(
        &self,
        project: &Project,
        program: &Program,
        (code, assembly): (Option<&[Vec<Code>]>, Option<&FxHashSet<String>>),
        models: &Models,
        store: &coretrace_cache::Store,
    ) -> Usage {
        let modules: Vec<_> = program.members.iter().map(|&member| project.facts[member].module()).collect();
        let modules = Modules { all: &modules, owners: &program.owners };
        let screened =
            self.findings_only.then(|| coretrace_stack::screen(modules, self.settings.limit, self.settings.system));
        if let Some(findings) = screened.flatten() {
            return Usage { findings, ..Usage::default() };
        }
        // A library's functions have callers that are not among its modules.
        let has_main =
            modules.all.iter().any(|module| module.functions().any(|(id, _)| module.symbols[id].name == "main"));
        let options = Options { whole_program: program.whole && has_main, ..Options::default() };
        let extents = coretrace_analysis::extents(modules, models, options).into_iter();
        let extents = extents.filter_map(|it| Some((it.module, it.function, it.inst, it.most?))).collect();
        let unit = code.and_then(|_| project.units.iter().find(|(member, _)| program.members.contains(member)));
        let libraries =
            unit.and_then(|(member, unit)| Libraries::of(unit, &project.facts[*member].module().target.triple, store));
        let library = |name: &str| libraries.as_ref().map(|libraries| libraries.defining(name)).unwrap_or_default();
        let generated = code.map(|code| Generated {
            code: program.members.iter().map(|&member| code[member].iter().collect()).collect(),
            library: &library,
        });
        let (settings, model) = (&self.settings, &self.model);
        let (image, home) = (self.linked.as_ref().map(|linked| &linked.image), &program.name.to_string_lossy());
        let is_whole = program.whole;
        coretrace_stack::analyse(&Input {
            modules,
            is_whole,
            extents,
            generated,
            image,
            assembly,
            home,
            settings,
            model,
        })
    }
}

/// The code of each of the project's facts. What cannot be generated counts as failed. With an image, it has no routines.
fn generate(build: &BuildArgs, project: &mut Project, has_image: bool, status: &Status) -> Result<Vec<Vec<Code>>> {
    let (toolchain, store) = (Toolchain::find(build.clang.as_deref())?, build.cache.for_facts());
    let scanner = Scanner::new(build, &toolchain, &store, project.driver)?;
    let builds: HashMap<_, _> = project.builds.iter().map(|unit| ((&unit.source, &unit.outputs), &unit.args)).collect();
    let each_build = project.units.iter().flat_map(|(member, unit)| {
        let builds = if unit.twins.is_empty() || has_image { std::slice::from_ref(unit) } else { &unit.twins };
        builds.iter().map(move |build| (member, build))
    });
    let mut order: Vec<_> = each_build.enumerate().collect();
    order.sort_by_cached_key(|(_, (_, unit))| Reverse(unit.source.metadata().map_or(0, |file| file.len())));
    let bar = status.progress("Generating", order.len());
    let one = |(number, (member, unit)): (usize, (&usize, &coretrace_compdb::Unit))| {
        bar.set_message(status.name(&unit.source));
        let flags = match builds.get(&(&unit.source, &unit.outputs)) {
            Some(flags) => flags.iter().map(|flag| flag.to_string_lossy().into_owned()).collect(),
            None => scanner.build_flags(unit, None),
        };
        let triple = &project.facts[*member].module().target.triple;
        let code =
            status.step("generating", &unit.source, || scanner.generate(unit, &flags, triple, has_image, number));
        bar.inc(1);
        (number, *member, code)
    };
    let mut results: Vec<_> = order.into_iter().par_bridge().map(one).collect();
    results.sort_by_key(|result| result.0);

    let (mut code, mut failures) = (vec![Vec::new(); project.facts.len()], HashMap::new());
    for (_, member, result) in results {
        match result {
            Ok(generated) => code[member].push(generated),
            Err(error) => _ = failures.insert(member, format!("{error:#}")),
        }
    }
    let is_missing = |(at, code): &(usize, &mut Vec<Code>)| code.is_empty() && !has_image || failures.contains_key(at);
    for (member, code) in code.iter_mut().enumerate().filter(is_missing) {
        let built = "true frames need its source and its flags; give those, or --mode=ir";
        let failed = gap(&project.sources[member], failures.get(&member).map_or(built, String::as_str));
        code.clear();
        project.coverage.analysed.retain(|name| *name != failed.name);
        project.coverage.failed.push(failed);
    }
    Ok(code)
}

/// The flags of the `stack` command that a config file of the main command sets.
pub(crate) fn configured(file: &Path, main: &mut clap::Command) -> Result<Vec<OsString>> {
    let none = main.try_get_matches_from_mut([""])?;
    let mut words = match json_config::is_json(file) {
        true => json_config::Config::read(file)?.words(file, main, &none)?,
        false => crate::config::read(file, main, &none)?,
    };
    let own = main.find_subcommand("stack").into_iter().flat_map(clap::Command::get_arguments);
    let flags: Vec<_> = own.filter_map(|flag| Some(format!("--{}", flag.get_long()?))).collect();
    words.retain(|word| flags.iter().any(|flag| word.to_string_lossy().split('=').next() == Some(flag)));
    Ok(words)
}

pub(crate) fn command(args: &StackCommand) -> Result<ExitCode> {
    let reporter = Reporter::new(&args.report, &crate::rules(), FailOn::Error)?;
    let mut request = Request::new(&args.stack, Mode::Abi, &args.report, &reporter)?;
    let (entries, require_bounds, mode) = (args.entry_points.clone(), args.require_bounds, request.settings.mode);
    let (main_stack, margin) = (args.main_stack, args.stack_margin.unwrap_or(0));
    request.settings = Settings { is_detailed: true, entries, require_bounds, main_stack, margin, ..request.settings };
    let read = |file: &Path| Saved::read(&coretrace_text::read_text(file)?, mode);
    let earlier = args.since.as_deref().map(|file| read(file).with_context(|| format!("--since {}", file.display())));
    let mut earlier = earlier.transpose()?;
    if let Some(earlier) = earlier.as_mut().filter(|_| !args.entry_points.is_empty()) {
        earlier.entries.retain(|entry| coretrace_report::names_function(&args.entry_points, &entry.function));
    }
    if let Some(file) = args.save.as_deref() {
        output::guard(file, output::Content::StackRun)?;
    }

    let (mut report, status) = (Report::default(), Status::new(&args.build));
    let mut build = args.build.clone();
    if mode == coretrace_stack::Mode::Abi {
        request.linked = status.phase("reading the image", || Linked::take(&mut build))?;
    }
    let (project, usage) = args.build.jobs.install(|| {
        let has_sources =
            !build.files.is_empty() || !build.input.is_empty() || build.compdb.is_some() || build.inputs_from_git;
        let mut project = match request.linked {
            Some(_) if !has_sources => {
                status.caveat(NO_SOURCES);
                Project::default()
            }
            _ => Project::load_saying(&build, true, &status)?,
        };
        if let Some(linked) = &request.linked {
            let program = linked.program(&project)?;
            if let Some(source) = linked.newer_source(&project, &program) {
                let [source, image] = [source, &linked.path].map(|path| status.name(path));
                status
                    .caveat(format!("{source} is newer than {image}; link again, or its sizes may not be the image's"));
            }
            project.programs = vec![program];
            project.coverage.skipped.retain(|gap| Kind::of(gap.name.as_ref()) != Kind::Foreign("assembly"));
            project.coverage.analysed.push(linked.path.to_string_lossy().into_owned());
        }
        let usage = request.measure(&build, &mut project, (&Models::shipped(), None), &mut report, &status)?;
        Ok((project, usage))
    })?;
    status.notes(&request.model.unused());
    status.print_timing();
    report.coverage = project.coverage;
    report.coverage.caveats.extend(status.take_caveats());
    report.coverage.functions = report.functions.len();
    report.meta.input_files = args.build.files.iter().map(|path| path.to_string_lossy().into_owned()).collect();
    for name in args.entry_points.chunks(1) {
        if !usage.entries.iter().any(|(entry, _)| coretrace_report::names_function(name, &entry.function)) {
            let reason = format!("no function with code of its own is named `{}`", name[0]);
            report.coverage.failed_tools.push(Gap::new("--entry-points", reason));
        }
    }
    let mut findings = usage.findings;
    findings.sort_by(|left, right| {
        (&left.place, &left.rule, right.severity).cmp(&(&right.place, &right.rule, left.severity))
    });
    findings.dedup_by(|later, earlier| {
        (&later.place, &later.rule, &later.subject) == (&earlier.place, &earlier.rule, &earlier.subject)
    });
    report.add(STATIC_TOOL, RULES, findings);

    let mut saved = Saved::new(mode, usage.entries.iter().map(|(entry, _)| entry.clone()).collect());
    saved.spell_from(&request.base);
    let changes = earlier.map(|earlier| earlier.changes(&saved));
    report.summary = view::text(&saved.entries, mode, changes.as_deref(), args.all);
    report.html_sections.push(view::page(&usage.entries, mode, changes.as_deref(), &request.base));
    report.extra.insert("stack".to_owned(), serde_json::to_value(&saved)?);
    report.extra.extend(changes.map(|changes| ("stackChanges".to_owned(), json!(changes))));
    // The figures of an incomplete run must not replace those that later runs are compared with.
    if let Some(file) = args.save.as_deref().filter(|_| report.coverage.is_complete()) {
        output::write(file, &(serde_json::to_string_pretty(&json!({ "stack": saved }))? + "\n"))?;
    }
    Ok(reporter.finish(report)?.exit_code())
}
