//! Hands the inputs to external tools, and their findings to the report.

use super::platform::Platforms;
use super::selection::Selection;
use crate::inputs::{Inputs, gap};
use crate::status::Status;
use crate::{Args, BuildArgs};
use anyhow::Result;
use coretrace_compdb::{Kind, Unit, resolve};
use coretrace_report::{Gap, Report, output};
use coretrace_tools::{Input, Outcome, PYTHON, is_python};
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// The flags for the inputs that are not Python, unless there are only Python files, and those files.
pub fn split_inputs(args: &Args, selection: &Selection) -> (Option<Args>, Vec<PathBuf>) {
    let mut own = Args { dynamic: selection.dynamic, ..args.clone() };
    let build = &mut own.build;
    build.files.append(&mut build.input);
    let mut python: Vec<_> = build.files.extract_if(.., |path| is_python(path)).collect();
    let only_python = !python.is_empty() && build.files.is_empty();
    if selection.others.iter().any(|(tool, _)| tool.name == PYTHON) {
        let visible = |entry: &walkdir::DirEntry| {
            let hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
            entry.depth() == 0 || !(hidden || entry.path().join("pyvenv.cfg").exists())
        };
        let found = build.files.iter().flat_map(|path| walkdir::WalkDir::new(path).into_iter().filter_entry(visible));
        let files = found.flatten().filter(|entry| entry.file_type().is_file());
        python.extend(files.map(walkdir::DirEntry::into_path).filter(|path| is_python(path)));
    }
    ((!only_python).then_some(own), python)
}

/// The C and C++ inputs, found without a word: the built-in analysis says what there is to say of them.
pub fn list(build: &BuildArgs) -> Result<Inputs> {
    Inputs::gather(build, &build.cache.for_facts(), &Status::silent())
}

#[derive(Default)]
pub struct Ran {
    outcomes: Vec<Outcome>,
    /// The inputs that the built-in analysis does not account for.
    inputs: Vec<PathBuf>,
    skipped: Vec<Gap>,
    failed: Vec<Gap>,
    caveats: Vec<String>,
}

pub fn run(args: &Args, own: Option<&Args>, python: &[PathBuf], selection: &Selection) -> Result<Ran> {
    let mut ran = Ran::default();
    if python.is_empty() && selection.others.is_empty() {
        return Ok(ran);
    }
    let here = std::env::current_dir()?;
    let (mut inputs, mut platforms) = (Vec::new(), Platforms::new()?);
    if let Some(own) = own.filter(|_| !selection.others.is_empty()) {
        let found = list(&own.build)?;
        let mut seen = BTreeSet::new();
        let sources = found.units.iter().filter(|unit| found.is_reported(&unit.source) && seen.insert(&unit.source));
        let (sources, ir): (Vec<_>, Vec<_>) = sources.partition(|unit| matches!(unit.kind, Kind::Source(_)));
        let wants_platform = selection.others.iter().any(|(tool, _)| tool.name == "cppcheck");
        for unit in sources {
            let mut describe = || platforms.of(unit, &own.build.compile_arg, own.build.clang.as_deref());
            let platform = if wants_platform { describe()? } else { None };
            inputs.push(Input { platform, ..input(unit, &own.build) });
        }
        if !selection.is_built_in() {
            let unread = ir.into_iter().map(|unit| &unit.source).chain(&found.binaries);
            ran.inputs.extend(inputs.iter().map(|input| &input.path).chain(unread).cloned());
            (ran.skipped, ran.failed) = (found.skipped, found.failed);
            let named = found.headers.iter().filter(|header| header.by_name);
            ran.skipped
                .extend(named.map(|header| gap(&header.unit.source, "a header, which only the built-in rules take")));
        }
    }
    for path in python.iter().map(|path| resolve(&here, path)).collect::<BTreeSet<_>>() {
        if path.is_file() {
            ran.inputs.push(path.clone());
            inputs.push(Input { path, flags: Vec::new(), language: "python", platform: None });
        } else {
            ran.failed.push(gap(&path, "the file does not exist"));
        }
    }

    let fitting = selection.others.iter().filter(|(tool, _)| inputs.iter().any(|input| tool.takes(input)));
    let (tools, absent): (Vec<_>, Vec<_>) =
        fitting.partition(|(tool, required)| *required || tool.path.is_some() || tool.program().is_ok());
    if !absent.is_empty() {
        let names: Vec<_> = absent.iter().map(|(tool, _)| tool.name.as_str()).collect();
        let caveat = format!("not installed, so not run: {}", names.join(", "));
        output::status(&format!("note: {caveat}\n"));
        ran.caveats.push(caveat);
    }
    for (tool, _) in
        selection.others.iter().filter(|(tool, required)| *required && !inputs.iter().any(|i| tool.takes(i)))
    {
        output::status(&format!("note: no input is in a language that {} reads\n", tool.name));
    }
    let run = || Ok(tools.par_iter().map(|(tool, _)| tool.run(&inputs, &args.front.entry_points)).collect());
    ran.outcomes = args.build.jobs.install(run)?;
    Ok(ran)
}

fn input(unit: &Unit, build: &BuildArgs) -> Input {
    let folders = build.include_dir.iter().filter_map(|folder| std::path::absolute(folder).ok());
    let typed =
        folders.map(|folder| format!("-I{}", folder.display())).chain(build.define.iter().map(|d| format!("-D{d}")));
    let flags = unit.fixed.iter().chain(&build.compile_arg).map(|flag| flag.replacen("-iquote", "-I", 1)).chain(typed);
    let wanted = |flag: &String| flag.len() > 2 && ["-I", "-D", "-U"].iter().any(|start| flag.starts_with(start));
    let flags = flags.filter(wanted).map(Into::into).collect();
    Input { path: unit.source.clone(), flags, language: crate::scan::language(unit), platform: None }
}

impl Ran {
    pub fn add_to(mut self, report: &mut Report, args: &Args) -> Vec<Outcome> {
        let typed = args.build.files.iter().chain(&args.build.input).map(|path| path.to_string_lossy().into_owned());
        let typed: Vec<_> = typed.collect();
        if !typed.is_empty() {
            report.meta.input_files = typed;
        }
        let coverage = &mut report.coverage;
        let finished: BTreeSet<_> = self.outcomes.iter().flat_map(|outcome| &outcome.analysed).collect();
        let attempted: BTreeSet<_> = self.outcomes.iter().flat_map(|outcome| &outcome.attempted).collect();
        for path in &self.inputs {
            match (finished.contains(path), attempted.contains(path)) {
                (true, _) => coverage.analysed.push(path.to_string_lossy().into_owned()),
                (_, true) => coverage.failed.push(gap(path, "no tool finished it")),
                _ if is_python(path) => coverage.skipped.push(gap(path, format!("Python, which {PYTHON} reads"))),
                _ => coverage.skipped.push(gap(path, "none of the chosen tools reads it")),
            }
        }
        coverage.skipped.append(&mut self.skipped);
        coverage.failed.append(&mut self.failed);
        coverage.caveats.append(&mut self.caveats);
        for outcome in &mut self.outcomes {
            let tool = outcome.run.tool.clone();
            if !outcome.failures.is_empty() {
                report.coverage.failed_tools.push(Gap::new(&tool, outcome.failures.join("\n")));
            }
            report.add_run(std::mem::take(&mut outcome.run));
            outcome.run.tool = tool;
        }
        self.outcomes
    }
}
