//! The facts of everything that the user named, sorted into programs.

use crate::inputs::{Filter, Inputs, gap};
use crate::programs::{self, Link, Member, Program};
use crate::scan::{self, Scanned, Scanner};
use crate::status::Status;
use crate::{BuildArgs, Facts, headers, objects};
use anyhow::{Context, Result};
use coretrace_cache::{Digest, Store};
use coretrace_compdb::{Compiler, Kind, OPENMP, PathMap, Unit};
use coretrace_finding::Finding;
use coretrace_ir::link::Modules;
use coretrace_report::Coverage;
use coretrace_text::Overlay;
use coretrace_toolchain::{Cancel, Toolchain};
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const NO_SOURCES: &str = "in IR and binaries, uncalled inline functions, formats and uses of `sizeof` are not checked; \
    nor are the ends of scopes in code built at -O0, or what an optimiser has removed from IR";
const OPENMP_RACES: &str =
    "OpenMP's parallel regions are analysed as if one thread ran them, so their races are not found";

/// Links GCC's OpenMP library.
pub(crate) const SERIAL_OPENMP: &str = "-fopenmp=libgomp";

#[derive(Default)]
pub struct Project {
    /// Each distinct translation unit, with its source in `sources`.
    pub facts: Vec<Arc<Facts>>,
    pub sources: Vec<PathBuf>,
    pub programs: Vec<Program>,
    /// The same, but with programs that share most of their code joined.
    pub joined: Vec<Program>,
    /// The only sources to report on, if some were named beside a database.
    pub named: Option<BTreeSet<PathBuf>>,
    /// What clang's own warnings showed.
    pub findings: Vec<Finding>,
    pub coverage: Coverage,
    /// The folder of the compile database.
    pub database: Option<PathBuf>,
    /// Every compile of C or C++, with the flags that a real build with clang takes.
    pub builds: Vec<coretrace_dynamic::Unit>,
    /// Every compile that gave facts, with their place in `facts`.
    pub(crate) units: Vec<(usize, Unit)>,
    /// Tells this build of the driver from another.
    pub(crate) driver: Digest,
    /// The user's headers that the reported sources include, by the hashes of their names.
    pub(crate) headers: FxHashMap<u64, PathBuf>,
    pub(crate) filter: Filter,
    /// What the links of `builds` need besides their own flags.
    pub(crate) link_args: BTreeSet<&'static str>,
    /// The units that include a named header.
    includers: BTreeSet<usize>,
    targets: Vec<Vec<PathBuf>>,
    by_digest: HashMap<Digest, usize>,
}

impl Project {
    /// Compiles in rayon's current pool. With `cross_tu` off, each file is a program by itself.
    pub fn load(args: &BuildArgs, cross_tu: bool) -> Result<Self> {
        Self::load_saying(args, cross_tu, &Status::new(args))
    }

    pub(crate) fn load_saying(args: &BuildArgs, cross_tu: bool, status: &Status) -> Result<Self> {
        let store = args.cache.for_facts();
        let mut inputs = status.phase("reading the inputs", || Inputs::gather(args, &store, status))?;
        if !cross_tu {
            let (units, context) =
                std::mem::take(&mut inputs.units).into_iter().partition(|unit| inputs.is_reported(&unit.source));
            inputs.units = units;
            inputs.hidden.extend::<Vec<_>>(context);
        }
        let driver = objects::identity(&std::env::current_exe().context("cannot find the running program")?);
        let mut project = Self { driver, database: inputs.database.clone(), ..Self::default() };
        let built = status.phase("compiling", || project.compile(args, &mut inputs, &store, status))?;
        Cancel::check()?;
        project.read_binaries(&mut inputs, &PathMap(args.path_map.clone()));
        let has_ir = project.units.iter().any(|(_, unit)| unit.kind == Kind::Ir);
        if args.scan.uncalled && (has_ir || !inputs.binaries.is_empty()) {
            status.caveat(NO_SOURCES);
        }
        if args.scan.uncalled && project.units.iter().any(|(_, unit)| unit.uses_openmp()) {
            status.caveat(OPENMP_RACES);
        }
        warn_if_unwritable(&store, status);

        project.programs = status.phase("finding the programs", || match cross_tu {
            true => project.find_programs(&built, !inputs.partial, status),
            false => project.each_file_alone(),
        });
        if let Some(named) = &inputs.named {
            let is_reported =
                |member: &usize| named.contains(&project.sources[*member]) || project.includers.contains(member);
            project.programs.retain(|program| program.members.iter().any(is_reported));
        }
        let interfaces: Vec<_> = project.facts.iter().map(|facts| &facts.interface).collect();
        project.joined = programs::joined(&project.programs, &interfaces);
        crate::facts::drop_spare_copies(&mut project.facts, &project.joined);
        let coverage = &mut project.coverage;
        coverage.caveats = status.take_caveats();
        (coverage.skipped, coverage.failed) = (inputs.skipped, inputs.failed);
        for gaps in [&mut coverage.skipped, &mut coverage.failed] {
            gaps.sort();
            gaps.dedup_by(|later, earlier| later.name == earlier.name);
        }
        // A file is counted once: as failed if any of its commands failed, else as analysed if any was.
        let failed: BTreeSet<_> = coverage.failed.iter().map(|gap| &gap.name).collect();
        coverage.analysed.sort();
        coverage.analysed.dedup();
        coverage.analysed.retain(|name| !failed.contains(name));
        coverage
            .skipped
            .retain(|gap| !failed.contains(&gap.name) && coverage.analysed.binary_search(&gap.name).is_err());
        (project.named, project.filter) = (inputs.named, inputs.filter);
        Ok(project)
    }

    pub(crate) fn each_file_alone(&self) -> Vec<Program> {
        self.sources.iter().enumerate().map(|(index, source)| Program::new(source, [index], false)).collect()
    }

    /// Does some work on the modules of a program.
    pub fn linked<R>(&self, program: &Program, work: impl FnOnce(Modules) -> R) -> R {
        let all: Vec<_> = program.members.iter().map(|&member| self.facts[member].module()).collect();
        work(Modules { all: &all, owners: &program.owners })
    }

    /// Of all in a program that its results depend on.
    pub(crate) fn digest(&self, program: &Program) -> Digest {
        let units: Vec<_> = program.members.iter().map(|&member| self.facts[member].digest).collect();
        coretrace_cache::digest(&(program.whole, program.is_of_whole_project, units, &program.owners))
    }

    /// Returns the place in `facts` of each of `builds`.
    fn compile(
        &mut self,
        args: &BuildArgs,
        inputs: &mut Inputs,
        store: &Store,
        status: &Status,
    ) -> Result<Vec<Option<usize>>> {
        if !args.scan.uncalled {
            let named = std::mem::take(&mut inputs.headers).into_iter().filter(|header| header.by_name);
            inputs
                .skipped
                .extend(named.map(|header| gap(&header.unit.source, "a header; name a source that includes it")));
        }
        if inputs.units.is_empty() && inputs.headers.is_empty() {
            return Ok(Vec::new());
        }
        let toolchain = Toolchain::find(args.clang.as_deref())?;
        let mut scanner = Scanner::new(args, &toolchain, store, self.driver)?;
        let mut units = std::mem::take(&mut inputs.units);
        if let Some(path) = &args.dump_ir {
            let reported = units.iter().chain(inputs.headers.iter().map(|header| &header.unit));
            scan::dump::check(&reported.filter(|unit| inputs.is_reported(&unit.source)).collect::<Vec<_>>(), path)?;
        }
        scanner.precompile_modules(&units, &inputs.hidden);
        let mut results = scan_all(&scanner, &units, &args.scan.overlay, status);
        let included = headers::scan(&scanner, inputs, &mut units, &mut results);
        self.coverage.analysed.extend(included.analysed.iter().map(|path| path.to_string_lossy().into_owned()));

        let (mut built, mut dumped, mut unread) = (Vec::new(), Vec::new(), Vec::new());
        let listed = units.iter().filter(|_| args.verbose).flat_map(|unit| &unit.dropped);
        let mut dropped: BTreeSet<String> = listed.map(|flag| family(flag)).collect();
        let mut by_compiler = BTreeSet::new();
        let (mut compiled, mut places, mut refused) = (0, Vec::new(), BTreeSet::new());
        for (unit, result) in units.iter().zip(results) {
            let reported = inputs.is_reported(&unit.source);
            let mut remedies = None;
            let index = match result {
                Ok(scanned) => {
                    compiled += usize::from(scanned.compiled);
                    refused.extend(scanned.remedies.refused.iter().filter(|flag| unit.options.contains(flag)).cloned());
                    dropped.extend(scanned.remedies.refused.iter().cloned());
                    by_compiler.extend(scanned.remedies.as_clang.then(|| status.name(&unit.source)));
                    remedies = Some(scanned.remedies);
                    self.findings.extend(scanned.findings);
                    if reported {
                        for header in scanned.headers.iter() {
                            self.headers.entry(header.hash).or_insert_with(|| header.path.clone());
                        }
                        self.coverage.analysed.push(unit.source.to_string_lossy().into_owned());
                        dumped.push(unit);
                    }
                    let targets = unit.outputs.iter().filter_map(|output| programs::target_of(output));
                    Some(self.add(&unit.source, scanned.facts, targets))
                }
                Err(error) => {
                    inputs.partial = true;
                    match reported {
                        true => inputs.failed.push(gap(&unit.source, format!("{error:#}"))),
                        false => unread.push(format!(
                            "calls into {} are not followed: it does not compile",
                            status.name(&unit.source)
                        )),
                    }
                    None
                }
            };
            places.push(index);
            built.extend(self.add_build(unit, scanner.build_flags(unit, remedies)).then_some(index));
        }
        for unit in &inputs.hidden {
            built.extend(self.add_build(unit, scanner.build_flags(unit, None)).then_some(None));
        }
        status.caveats(&unread);
        if let Some(first) = by_compiler.first() {
            let others =
                if by_compiler.len() > 1 { format!(" and {} more", by_compiler.len() - 1) } else { String::new() };
            status.caveat(format!(
                "clang cannot compile the `#if` branches that GCC takes in {first}{others}, so clang's are analysed instead"
            ));
        }
        if !refused.is_empty() {
            let flags = Vec::from_iter(refused).join(" ");
            status
                .caveat(format!("clang refuses {flags}, so code that depends on that may not be seen as it is built"));
        }

        if let unlaunched @ 1.. = *scanner.unlaunched.get_mut() {
            let files = coretrace_finding::words::count(unlaunched, "file");
            status.note(format_args!(
                "{files} did not go through --launcher: only the plugin gives the code as it is built"
            ));
        }
        status.detail(|| format!("compiled {compiled} of {} units with {}", units.len(), toolchain.clang.display()));
        if !dropped.is_empty() {
            status.detail(|| format!("flags left out: {}", Vec::from_iter(dropped).join(" ")));
        }
        if let Some(path) = &args.dump_ir {
            scanner.dump_ir(&dumped, path)?;
        }
        self.includers = included.includers.into_iter().filter_map(|unit| places[unit]).collect();
        self.units = places.into_iter().zip(units).filter_map(|(place, unit)| Some((place?, unit))).collect();
        Ok(built)
    }

    fn add_build(&mut self, unit: &Unit, mut flags: Vec<String>) -> bool {
        let (Kind::Source(language), false) = (unit.kind, Kind::of(&unit.source) == Kind::Header) else { return false };
        // Clang makes no code for GCC's OpenMP library, so there each parallel region runs in one thread.
        if unit.uses_openmp() && matches!(unit.native.compiler, Compiler::Gcc(_) | Compiler::Absent(_)) {
            self.link_args.insert(SERIAL_OPENMP);
        } else if unit.uses_openmp() {
            flags.retain(|flag| flag != OPENMP);
            flags.push("-fopenmp".to_owned());
            self.link_args.insert("-fopenmp");
        }
        self.builds.push(coretrace_dynamic::Unit {
            source: unit.source.clone(),
            directory: unit.directory.clone(),
            language,
            args: flags.into_iter().chain(coretrace_dynamic::sanitizer_flags(&unit.dropped)).map(Into::into).collect(),
            outputs: unit.outputs.clone(),
        });
        true
    }

    fn read_binaries(&mut self, inputs: &mut Inputs, map: &PathMap) {
        let read: Vec<_> = inputs.binaries.par_iter().map(|path| objects::read(path, map)).collect();
        for (path, contents) in inputs.binaries.iter().zip(read) {
            let contents = match contents {
                Ok(contents) => contents,
                Err(error) => {
                    inputs.partial = true;
                    inputs.failed.push(gap(path, format!("{error:#}")));
                    continue;
                }
            };
            for member in contents.without_facts {
                inputs.partial = true;
                inputs
                    .skipped
                    .push(gap(Path::new(&format!("{}({member})", path.display())), "built without the plugin"));
            }
            for (source, mut facts) in contents.units {
                facts.settle();
                self.coverage.analysed.push(source.to_string_lossy().into_owned());
                self.add(&source, Arc::new(facts), programs::target_of(path).into_iter());
                if let Some(named) = &mut inputs.named {
                    named.insert(source);
                }
            }
        }
    }

    /// Commands that differ to no effect, as those of a static and a shared library often do, give one unit.
    fn add(&mut self, source: &Path, facts: Arc<Facts>, targets: impl Iterator<Item = PathBuf>) -> usize {
        let index = *self.by_digest.entry(facts.digest).or_insert(self.facts.len());
        if index == self.facts.len() {
            self.facts.push(facts);
            self.sources.push(source.to_owned());
            self.targets.push(Vec::new());
        }
        self.targets[index].extend(targets);
        index
    }

    fn find_programs(&self, built: &[Option<usize>], complete: bool, status: &Status) -> Vec<Program> {
        let member = |index: usize| Member {
            source: &self.sources[index],
            targets: &self.targets[index],
            interface: &self.facts[index].interface,
        };
        let members: Vec<_> = (0..self.facts.len()).map(member).collect();
        let links = || {
            let lines = self.database.iter().flat_map(|database| coretrace_dynamic::link_lines(&self.builds, database));
            let placed = |units: Vec<usize>| units.into_iter().filter_map(|unit| built[unit]).collect();
            lines.map(|line| Link { objects: placed(line.objects), libraries: placed(line.libraries) }).collect()
        };
        let (programs, notes) = programs::resolve(&members, links, complete, &|path| status.name(path));
        status.caveats(&notes);
        for program in &programs {
            status.detail(|| {
                format!("{} is analysed in a group of {} units", status.name(&program.name), program.members.len())
            });
        }
        programs
    }
}

/// The largest first, so that no core is left with a long file at the end.
fn scan_all(scanner: &Scanner, units: &[Unit], overlay: &Overlay, status: &Status) -> Vec<Result<Scanned>> {
    let mut order: Vec<_> = units.iter().enumerate().collect();
    order.sort_by_cached_key(|(_, unit)| Reverse(overlay.metadata(&unit.source).map_or(0, |file| file.len())));
    let bar = status.progress("Compiling", units.len());
    let scan = |(index, unit): (usize, &Unit)| {
        bar.set_message(status.name(&unit.source));
        let scanned = status.step("compiling", &unit.source, || scanner.scan(unit, index));
        bar.inc(1);
        (index, scanned)
    };
    let mut results: Vec<_> = order.into_iter().par_bridge().map(scan).collect();
    results.sort_unstable_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, scanned)| scanned).collect()
}

/// A flag without the value that differs from file to file.
fn family(flag: &str) -> String {
    flag.split_once(' ').filter(|(name, _)| name.starts_with("-M")).map_or(flag, |(name, _)| name).to_owned()
}

pub(crate) fn warn_if_unwritable(store: &Store, status: &Status) -> bool {
    let failure = store.failure();
    failure.inspect(|error| status.note(format_args!("cannot write to the cache ({error}); see --cache-dir"))).is_some()
}
