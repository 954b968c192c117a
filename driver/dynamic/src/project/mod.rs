//! `--dyn`: builds a project's programs again, instrumented and outside its build tree, and runs them.

mod build;
mod closure;
mod commands;
mod ctest;
mod plan;
mod workdir;

use crate::launch::{LaunchArgs, Shown, Subject};
use anyhow::Result;
use build::Builder;
use coretrace_finding::Finding;
use coretrace_toolchain::{Language, Scratch, Toolchain};
use ctest::Test;
use plan::{Kind, Target};
use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct DynArgs {
    /// One more argument for every link, such as -lz
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = crate::launch::HEADING)]
    pub link_arg: Vec<OsString>,
    #[command(flatten)]
    pub launch: LaunchArgs,
}

/// One compile of the user's build.
#[derive(Clone, Debug)]
pub struct Unit {
    pub source: PathBuf,
    pub directory: PathBuf,
    pub language: Language,
    /// Flags that clang accepts, without the source, `-c` or any output.
    pub args: Vec<OsString>,
    /// The objects that the user's build makes of it. Link lines name it by these.
    pub outputs: Vec<PathBuf>,
}

#[derive(Debug, Default)]
pub struct Observed {
    pub findings: Vec<Finding>,
    pub ran: Vec<String>,
    /// Each program that could not be built or run to its end, and why.
    pub failed: Vec<(String, String)>,
    /// Each test that was not run, and why.
    pub skipped: Vec<(String, String)>,
    /// What narrowed the checks.
    pub caveats: BTreeSet<String>,
}

/// `database` is the folder of the compile database, if there is one.
pub fn run_programs(
    args: &DynArgs,
    toolchain: &Toolchain,
    units: &[Unit],
    database: Option<&Path>,
) -> Result<Observed> {
    let scratch = Scratch::new()?;
    let mut builder = Builder::new(toolchain, units, &args.link_arg, scratch.path());
    let mut observed = Observed::default();

    let root = database.and_then(|database| build_root(units, database));
    let mut targets = root.as_deref().map(|root| planned(root, units)).unwrap_or_default();
    if !targets.iter().any(|target| target.kind == Kind::Program) {
        targets = from_symbols(&mut builder, units, &mut observed);
    }
    let tests = root.as_deref().filter(|_| args.launch.run_arg.is_empty()).map(|root| {
        ctest::tests(root, scratch.path()).unwrap_or_else(|error| {
            observed.failed.push(("ctest".to_owned(), format!("cannot list the project's tests: {error:#}")));
            Vec::new()
        })
    });
    let mut programs = Vec::new();
    for (target, built) in builder.programs(&targets) {
        match built {
            Ok(program) => programs.push((target, program)),
            Err(why) => observed.failed.push((name(&target.path), why)),
        }
    }
    let runner = Runner { args: &args.launch, targets: &targets, programs, tree: root.or(database.map(plan::real)) };
    runner.run_all(&tests.unwrap_or_default(), &mut observed)?;
    if observed.ran.is_empty() && observed.failed.is_empty() {
        observed.failed.push(("--dyn".to_owned(), "there is no program to run: no file defines `main`".to_owned()));
    }
    if !observed.ran.is_empty() {
        eprintln!(
            "coretrace: ran {} instrumented {}",
            observed.ran.len(),
            if observed.ran.len() == 1 { "program" } else { "programs" }
        );
    }
    observed.findings = crate::record::merge(observed.findings);
    Ok(observed)
}

/// One program of the build, as indices of units.
#[derive(Debug)]
pub struct Linked {
    pub objects: Vec<usize>,
    /// The members of its archives and shared libraries, in the order of the link.
    pub libraries: Vec<usize>,
}

/// The programs that the build beside the compile database links; none if it does not say.
pub fn link_lines(units: &[Unit], database: &Path) -> Vec<Linked> {
    let commands = build_root(units, database).and_then(|root| commands::read(&root).ok()).unwrap_or_default();
    let targets = plan::from_commands(&commands, units);
    let linked = |index: usize| {
        let taken = std::iter::once(index).chain(targets[index].whole_archives());
        let objects: Vec<_> = taken.flat_map(|target| targets[target].units()).collect();
        let mut libraries = plan::reach(&targets, [index])
            .into_iter()
            .skip(1)
            .flat_map(|other| targets[other].units())
            .collect::<Vec<_>>();
        libraries.retain(|unit| !objects.contains(unit));
        Linked { objects, libraries }
    };
    (0..targets.len()).filter(|&index| targets[index].kind == Kind::Program).map(linked).collect()
}

fn build_root(units: &[Unit], database: &Path) -> Option<PathBuf> {
    let of_units = units.first().into_iter().flat_map(|unit| unit.directory.ancestors());
    of_units.chain([database]).find(|folder| commands::is_build_root(folder)).map(plan::real)
}

fn planned(root: &Path, units: &[Unit]) -> Vec<Target> {
    commands::read(root).map(|commands| plan::from_commands(&commands, units)).unwrap_or_else(|error| {
        eprintln!("note: linking by symbols, since the build's link lines cannot be read: {error:#}");
        Vec::new()
    })
}

fn from_symbols(builder: &mut Builder, units: &[Unit], observed: &mut Observed) -> Vec<Target> {
    let mut symbols = Vec::new();
    for (unit, object) in units.iter().zip(builder.all_objects()) {
        let read = object.and_then(|object| closure::Symbols::read(&object).map_err(|error| format!("{error:#}")));
        symbols.push(read.unwrap_or_else(|why| {
            observed.failed.push((name(&unit.source), why));
            closure::Symbols::default()
        }));
    }
    let definitions = closure::Definitions::new(units, &symbols);
    let program = |&main: &usize| {
        let failed = |error| observed.failed.push((name(&units[main].source), format!("{error:#}")));
        definitions.program(main).map_err(failed).ok()
    };
    definitions.mains().iter().filter_map(program).collect()
}

/// Relative to the current folder, where it lies below it.
fn name(path: &Path) -> String {
    let current = std::env::current_dir().unwrap_or_default();
    path.strip_prefix(current).unwrap_or(path).display().to_string()
}

struct Runner<'a> {
    args: &'a LaunchArgs,
    targets: &'a [Target],
    /// Each program with our build of it.
    programs: Vec<(&'a Target, PathBuf)>,
    /// The user's build tree.
    tree: Option<PathBuf>,
}

impl Runner<'_> {
    /// Runs each test, and each program that has none. One at a time, as CTest does, since they may share ports and files.
    fn run_all(&self, tests: &[Test], observed: &mut Observed) -> Result<()> {
        for test in tests.iter().filter(|test| !test.disabled) {
            let run_arg = test.args.iter().map(|arg| self.with_our_programs(arg).into()).collect();
            let env = test.env.iter().map(|(name, value)| (name.clone(), self.with_our_programs(value)));
            let args =
                LaunchArgs { run_arg, env: env.chain(self.args.env.iter().cloned()).collect(), ..self.args.clone() };
            let label = |target: &Target| format!("{} (test {})", name(&target.path), test.name);
            if let Some((target, program)) = self.programs.iter().find(|(target, _)| target.path == test.program) {
                self.run(label(target), program, Subject::Program, args, &test.directory, observed)?;
            } else if self.targets.iter().any(|target| target.path == test.program) {
                // It did not build, and that has been said.
            } else if let Some((target, _)) = self.programs.iter().find(|(target, _)| test.names(&target.path)) {
                self.run(label(target), &test.command, Subject::Script, args, &test.directory, observed)?;
            } else {
                let why = "its command names no program of the build; use the toolchain file and `exec`";
                observed.skipped.push((format!("test {}", test.name), why.to_owned()));
            }
        }
        for (target, program) in &self.programs {
            if !tests.iter().any(|test| test.program == target.path || test.names(&target.path)) {
                self.run(
                    name(&target.path),
                    program,
                    Subject::Program,
                    self.args.clone(),
                    &target.directory,
                    observed,
                )?;
            }
        }
        Ok(())
    }

    /// A test's argument, with our build of each program that it names.
    fn with_our_programs(&self, word: &str) -> String {
        let named =
            self.programs.iter().find_map(|(target, ours)| Some((ctest::before_path(word, &target.path)?, ours)));
        named.map_or_else(|| word.to_owned(), |(option, ours)| format!("{option}{}", ours.display()))
    }

    fn run(
        &self,
        label: String,
        program: &Path,
        subject: Subject,
        mut args: LaunchArgs,
        directory: &Path,
        observed: &mut Observed,
    ) -> Result<()> {
        let scratch = Scratch::new()?;
        if args.cwd.is_none() {
            args.cwd = Some(workdir::outside(self.tree.as_deref(), &plan::real(directory), scratch.path())?);
        }
        let ran = match args.observe(Command::new(program), subject, &Shown::default()) {
            Ok(ran) => ran,
            Err(error) => {
                observed.failed.push((label, format!("{error:#}")));
                return Ok(());
            }
        };
        match ran.failure().or_else(|| ran.record.opened.iter().find_map(|library| self.unchecked_library(library))) {
            Some(why) => observed.failed.push((label, why)),
            None => {
                if let Some(remark) = ran.remark() {
                    observed.caveats.insert(format!("{label}: {remark}"));
                }
                observed.ran.push(label);
            }
        }
        observed.caveats.extend(ran.record.caveats);
        observed.findings.extend(ran.record.findings);
        Ok(())
    }

    /// Says so if what a program gives to `dlopen` is a library of the project: it gets the user's build of that.
    fn unchecked_library(&self, opened: &str) -> Option<String> {
        let file = opened.rsplit('/').next().filter(|file| !file.is_empty())?;
        // `libx.so` may be a link to `libx.so.1`.
        let is_named =
            |name: &str| name.strip_prefix(file).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let mut libraries = self.targets.iter().filter(|target| target.kind == Kind::Library);
        let library =
            libraries.find(|target| target.path.file_name().is_some_and(|name| is_named(&name.to_string_lossy())))?;
        Some(format!(
            "it loads {} with `dlopen`, and so without checks; use the toolchain file and `exec`",
            name(&library.path)
        ))
    }
}
