//! Turns what the user names into the compiles to run and the binaries to read.

use crate::headers::Header;
use crate::objects::{self, Binary};
use crate::status::Status;
use crate::{BuildArgs, git};
use anyhow::{Context, Result, anyhow, bail};
use coretrace_cache::{Stamp, Store};
use coretrace_compdb::{Compilers, Database, FILE_NAME, Given, Kind, PathMap, Refusal, Unit, resolve};
use coretrace_report::Gap;
use coretrace_text::{Overlay, real_path};
use globset::{Glob, GlobMatcher};
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use walkdir::WalkDir;

#[derive(Default)]
pub(crate) struct Inputs {
    /// The folder of the compile database.
    pub database: Option<PathBuf>,
    pub units: Vec<Unit>,
    /// Those that filters hide from the analysis. A program still needs them to run.
    pub hidden: Vec<Unit>,
    /// Each is compiled by itself only if no unit includes it.
    pub headers: Vec<Header>,
    pub binaries: Vec<PathBuf>,
    /// The only files to report on. The database's others give them their context.
    pub named: Option<BTreeSet<PathBuf>>,
    pub skipped: Vec<Gap>,
    pub failed: Vec<Gap>,
    /// Some of the user's code is not among the units.
    pub partial: bool,
    pub filter: Filter,
    overlay: Overlay,
    /// No link to a folder is followed out of this one.
    ceiling: Option<PathBuf>,
}

pub(crate) fn gap(path: &Path, reason: impl Into<String>) -> Gap {
    Gap::new(path.to_string_lossy(), reason)
}

/// A file that the user named, or that lies in a folder or repository that they named.
struct Wanted {
    path: PathBuf,
    by_name: bool,
}

/// What a compile database lists, in clang's terms.
#[derive(Clone)]
pub(crate) struct Listing {
    file: PathBuf,
    folder: PathBuf,
    entries: Vec<(PathBuf, Result<Unit, Refusal>)>,
    /// Of the compilers that were not asked.
    notes: Vec<String>,
}

impl Listing {
    fn read(path: &Path, args: &BuildArgs, store: &Store) -> Result<Self> {
        let database = Database::read(path, &PathMap(args.path_map.clone()))?;
        let (file, folder) = (database.path.clone(), database.folder().to_owned());
        let mut compilers = Compilers::new(store, &args.allow_compiler);
        Ok(Self { file, folder, entries: database.units(&mut compilers), notes: compilers.notes })
    }
}

impl Inputs {
    pub fn gather(args: &BuildArgs, store: &Store, status: &Status) -> Result<Self> {
        let here = std::env::current_dir().context("cannot find the current folder")?;
        let root = resolve(&here, args.repo_root.as_deref().unwrap_or(Path::new(".")));
        let filter = Filter::new(args, &here, &root)?;
        let given = Given::read(args.flags.clone(), &here).map_err(|why| anyhow!("after `--`: {why}"))?;
        let mut inputs = Self {
            overlay: args.scan.overlay.clone(),
            ceiling: args.scan.confined.then(|| here.clone()),
            ..Self::default()
        };
        let (database, wanted) = inputs.choose(args, &here, &root, status)?;
        let is_listed = wanted.as_ref().is_some_and(|wanted| wanted.iter().all(|it| it.by_name));
        match database {
            Some(database) => inputs.add_database(&database, wanted, args, (&here, &filter), store, status)?,
            None => wanted.into_iter().flatten().for_each(|it| inputs.add_file(it, &here, &[], &filter, status)),
        }
        inputs.add_unlisted(&args.scan.also, &here, &filter, status);
        for header in &mut inputs.headers {
            header.is_language_sure |= given.language().is_some();
        }
        let headers = inputs.headers.iter_mut().map(|header| &mut header.unit);
        inputs.units.iter_mut().chain(&mut inputs.hidden).chain(headers).for_each(|unit| given.add_to(unit));
        inputs.apply_overlay(is_listed, &filter);
        Ok(Self { filter, ..inputs })
    }

    fn add_unlisted(&mut self, files: &[PathBuf], here: &Path, filter: &Filter, status: &Status) {
        let is_listed = |file: &&PathBuf| {
            let mut sources = self.units.iter().chain(&self.hidden).map(|unit| &unit.source);
            sources.any(|source| source.file_name() == file.file_name() && real_path(source) == real_path(file))
        };
        let unlisted: Vec<_> = files.iter().filter(|file| !is_listed(file)).cloned().collect();
        let neighbours = if unlisted.is_empty() { Vec::new() } else { self.units.clone() };
        unlisted
            .into_iter()
            .for_each(|path| self.add_file(Wanted { path, by_name: true }, here, &neighbours, filter, status));
    }

    /// Leaves out the files that the overlay lacks, and adds the sources that only it has. Such a source is compiled as
    /// the nearest file that may be its successor, or else as one in its folder, unless the inputs are `listed` by name.
    fn apply_overlay(&mut self, listed: bool, filter: &Filter) {
        let (overlay, mut restored) = (&self.overlay, Vec::new());
        let is_missing = |path: &Path| !path.exists() && !self.units.iter().any(|unit| real_path(&unit.source) == path);
        for path in overlay.texts().keys().filter(|path| is_missing(path) && filter.excludes(path).is_none()) {
            let is_sibling = |unit: &Unit| !listed && real_path(&unit.source).parent() == path.parent();
            let lenders = self.units.iter().filter(|unit| unit.kind == Kind::of(path));
            let lenders = lenders.filter(|unit| overlay.leaves_out(&unit.source) || is_sibling(unit));
            let lender =
                lenders.max_by_key(|unit| (nearness(&real_path(&unit.source), path), overlay.leaves_out(&unit.source)));
            restored.extend(lender.map(|unit| Unit { source: path.clone(), ..unit.clone() }));
        }
        if let Some(named) = &mut self.named {
            named.extend(restored.iter().map(|unit| unit.source.clone()));
        }
        self.units.retain(|unit| !overlay.leaves_out(&unit.source));
        self.headers.retain(|header| !overlay.leaves_out(&header.unit.source));
        self.units.extend(restored);
    }

    fn add_database(
        &mut self,
        database: &Path,
        wanted: Option<Vec<Wanted>>,
        args: &BuildArgs,
        (here, filter): (&Path, &Filter),
        store: &Store,
        status: &Status,
    ) -> Result<()> {
        let read = || Listing::read(database, args, store);
        let Listing { file, folder, entries, notes } = match &args.scan.memory {
            Some(memory) => {
                let file = Database::file(database);
                Listing::clone(&*memory.databases.get(&file, Stamp::of(&file), read)?)
            }
            None => read()?,
        };
        self.database = Some(folder);
        if entries.is_empty() {
            self.failed.push(gap(&file, "the compile database is empty"));
        }
        status.caveats(&notes);

        let mut unlisted = Vec::new();
        if let Some(wanted) = wanted {
            let listed: HashSet<_> = entries.iter().map(|(source, _)| source).collect();
            let by_real_path = LazyCell::new(|| -> HashMap<_, _> {
                entries.iter().map(|(source, _)| (real_path(source), source)).collect()
            });
            let mut named = BTreeSet::new();
            for Wanted { path, by_name } in wanted {
                match listed.get(&path).or_else(|| by_real_path.get(&real_path(&path))) {
                    _ if Kind::of(&path) == Kind::Header => unlisted.push(Wanted { path, by_name }),
                    Some(&source) => _ = named.insert(source.clone()),
                    None if by_name => unlisted.push(Wanted { path, by_name }),
                    None => self.skipped.push(gap(&path, "not in the compile database")),
                }
            }
            named.extend(unlisted.iter().map(|it| it.path.clone()));
            self.named = Some(named);
        }
        for (source, unit) in entries {
            self.add_entry(&source, unit, filter);
        }
        let neighbours = if unlisted.is_empty() { Vec::new() } else { self.units.clone() };
        for wanted in unlisted {
            self.add_file(wanted, here, &neighbours, filter, status);
        }
        Ok(())
    }

    pub fn is_reported(&self, source: &Path) -> bool {
        self.named.as_ref().is_none_or(|named| named.contains(source))
    }

    fn add_entry(&mut self, source: &Path, unit: Result<Unit, Refusal>, filter: &Filter) {
        let is_named = self.named.as_ref().is_some_and(|named| named.contains(source));
        let within = self.database.as_deref().and_then(|database| source.strip_prefix(database).ok());
        let fetched = !filter.with_deps && !is_named && within.unwrap_or(source).iter().any(|part| part == "_deps");
        let hidden = match filter.excludes(source) {
            Some(why) => Some(why),
            None => fetched.then(|| "fetched into _deps; --include-compdb-deps analyses it".to_owned()),
        };
        let refusal = match (hidden, unit) {
            (Some(why), unit) => {
                self.partial |= !fetched && unit.is_ok();
                self.hidden.extend(unit);
                Refusal::Skipped(why)
            }
            (None, Ok(unit)) if self.overlay.metadata(&unit.source).is_some_and(|it| it.is_file()) => {
                return self.units.push(unit);
            }
            (None, Ok(unit)) if unit.directory.is_dir() => {
                Refusal::Failed("the file does not exist; if the build generates it, build first".to_owned())
            }
            (None, Ok(unit)) => Refusal::Failed(format!(
                "neither the file nor its folder {} exists; if the tree has moved, give --path-map OLD=NEW",
                unit.directory.display()
            )),
            (None, Err(refusal)) => refusal,
        };
        self.partial |= matches!(refusal, Refusal::Failed(_));
        match refusal {
            _ if !self.is_reported(source) => {}
            Refusal::Skipped(why) => self.skipped.push(gap(source, why)),
            Refusal::Failed(why) => self.failed.push(gap(source, why)),
        }
    }

    /// A source borrows the flags of the nearest of `neighbours` in its language.
    fn add_file(&mut self, wanted: Wanted, here: &Path, neighbours: &[Unit], filter: &Filter, status: &Status) {
        let Wanted { path, by_name } = wanted;
        if let Some(why) = filter.excludes(&path) {
            if !by_name && Kind::of(&path) == Kind::Header {
                return;
            }
            self.partial = true;
            return self.skipped.push(gap(&path, why));
        }
        let problem = match std::fs::metadata(self.overlay.text_of(&path).unwrap_or(&path)) {
            Ok(metadata) if metadata.is_file() => None,
            Ok(_) => Some("it is not a regular file".to_owned()),
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Some("the file does not exist".to_owned()),
            Err(error) => Some(error.to_string()),
        };
        let kind = match (problem, Kind::of(&path)) {
            (Some(why), _) => {
                self.partial = true;
                return self.failed.push(gap(&path, why));
            }
            (_, Kind::Header) => {
                return self.headers.push(Header::new(path, by_name, here, if by_name { neighbours } else { &[] }));
            }
            (_, Kind::Foreign(language)) => return self.skipped.push(gap(&path, language)),
            (_, Kind::Unknown) => match objects::sniff(&path) {
                Binary::Bitcode => Kind::Ir,
                Binary::Object => return self.binaries.push(path),
                Binary::Neither => {
                    return self
                        .failed
                        .push(gap(&path, "it is not C, C++, LLVM IR, an object, an archive or a binary"));
                }
            },
            (_, kind) => kind,
        };
        let nearest =
            neighbours.iter().filter(|unit| unit.kind == kind).max_by_key(|unit| nearness(&unit.source, &path));
        self.units.push(match nearest {
            Some(unit) => {
                let (name, lender) = (status.name(&path), status.name(&unit.source));
                status.note(format_args!("{name} is not in the compile database; it is compiled as {lender} is"));
                Unit { source: path, outputs: Vec::new(), ..unit.clone() }
            }
            None => Unit::bare(path, here.to_owned(), kind),
        });
    }
}

/// How many leading components two paths share.
pub(crate) fn nearness(left: &Path, right: &Path) -> usize {
    left.iter().zip(right).take_while(|(left, right)| left == right).count()
}

impl Inputs {
    /// The database to read, and the files to report on if they are not all of it.
    fn choose(
        &mut self,
        args: &BuildArgs,
        here: &Path,
        root: &Path,
        status: &Status,
    ) -> Result<(Option<PathBuf>, Option<Vec<Wanted>>)> {
        let typed: Vec<_> = args.files.iter().chain(&args.input).collect();
        let is_database =
            |path: &Path| path.join(FILE_NAME).is_file() || path.extension().is_some_and(|end| end == "json");
        if let ([only], None, false) = (&typed[..], &args.compdb, args.inputs_from_git)
            && is_database(only)
        {
            return Ok((Some(only.to_path_buf()), None));
        }
        let mut database = args.compdb.clone();
        if database.is_none() && typed.is_empty() {
            database = coretrace_compdb::find(root)?;
            match &database {
                Some(found) => status.note(format_args!("using {}", status.name(found))),
                None if args.inputs_from_git => {}
                None => bail!(
                    "nothing to analyse: no file is named, and there is no {FILE_NAME} under {}\n\
                 CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, and `bear -- make` for a Makefile. \
                 Or name some files or a folder, or give --inputs-from-git",
                    root.display()
                ),
            }
        }
        if typed.is_empty() && !args.inputs_from_git {
            return Ok((database, None));
        }

        let (mut wanted, mut found) = (Vec::new(), Vec::new());
        if args.inputs_from_git {
            for path in git::files(root, &[]).context("--inputs-from-git")? {
                // A submodule, or a link to a folder.
                if path.is_dir() { self.walk(&path, &mut found) } else { found.extend(path.is_file().then_some(path)) }
            }
        }
        for path in typed.into_iter().map(|path| resolve(here, path)) {
            if path.is_dir() { self.walk(&path, &mut found) } else { wanted.push(Wanted { path, by_name: true }) }
        }
        found.retain(|path| matches!(Kind::of(path), Kind::Source(_) | Kind::Header | Kind::Foreign(_)));
        // A file that links lead to as well is taken once, under its own name if that is among them.
        found.sort_by_cached_key(|path| (real_path(path) != *path, path.clone()));
        let mut seen: HashSet<_> = wanted.iter().map(|it| real_path(&it.path)).collect();
        found.retain(|path| seen.insert(real_path(path)));
        wanted.extend(found.into_iter().map(|path| Wanted { path, by_name: false }));
        wanted.sort_by(|left, right| left.path.cmp(&right.path));
        wanted.dedup_by(|left, right| left.path == right.path);
        Ok((database, Some(wanted)))
    }

    /// Adds every file below `folder`, through links too.
    fn walk(&mut self, folder: &Path, found: &mut Vec<PathBuf>) {
        let is_source = |path: &Path| matches!(Kind::of(path), Kind::Source(_));
        let mut entries = WalkDir::new(folder).follow_links(true).into_iter();
        while let Some(entry) = entries.next() {
            match entry {
                Ok(entry) if !entry.file_type().is_dir() => {
                    found.extend(entry.file_type().is_file().then(|| entry.into_path()))
                }
                Ok(entry) if entry.depth() == 0 => {}
                Ok(entry) if self.ceiling.as_ref().is_some_and(|it| !real_path(entry.path()).starts_with(it)) => {
                    entries.skip_current_dir();
                    self.skipped.push(gap(entry.path(), "a link out of the served folder"));
                }
                Ok(entry) if [".git", "CMakeFiles"].iter().any(|name| entry.file_name() == *name) => {
                    entries.skip_current_dir()
                }
                Ok(entry) if entry.file_name().as_encoded_bytes().starts_with(b".") => {
                    entries.skip_current_dir();
                    if WalkDir::new(entry.path()).into_iter().flatten().any(|inside| is_source(inside.path())) {
                        self.skipped.push(gap(entry.path(), "a hidden folder with sources; name it to analyse them"));
                    }
                }
                Ok(_) => {}
                Err(error) => match (error.path(), error.io_error()) {
                    // A link that leads nowhere, such as an editor's lock, hides no code. Nor does one that leads back.
                    (Some(path), Some(cause)) if path.exists() => {
                        self.partial = true;
                        self.failed.push(gap(path, cause.to_string()));
                    }
                    (Some(path), _) if is_source(path) => self.skipped.push(gap(path, "a link to nothing")),
                    _ => {}
                },
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Filter {
    root: PathBuf,
    patterns: Vec<(String, Option<GlobMatcher>)>,
    folders: Vec<PathBuf>,
    with_deps: bool,
}

impl Filter {
    fn new(args: &BuildArgs, here: &Path, root: &Path) -> Result<Self> {
        let pattern = |text: &String| {
            let text = text.trim_start_matches("./");
            let glob = text.contains(['*', '?', '[']).then(|| Glob::new(text)).transpose().context("--exclude")?;
            Ok((text.to_owned(), glob.map(|glob| glob.compile_matcher())))
        };
        let folders = args.exclude_dir.iter().filter(|folder| !folder.as_os_str().is_empty());
        let folders = folders.flat_map(|folder| [Some(resolve(here, folder)), folder.canonicalize().ok()]);
        Ok(Self {
            root: root.to_owned(),
            patterns: args.exclude.iter().filter(|text| !text.is_empty()).map(pattern).collect::<Result<_>>()?,
            folders: folders.flatten().collect(),
            with_deps: args.include_compdb_deps,
        })
    }

    /// Patterns see a path from the root, so that the folders above a checkout exclude nothing.
    pub fn excludes(&self, path: &Path) -> Option<String> {
        if self.folders.iter().any(|folder| path.starts_with(folder)) {
            return Some("left out by --exclude-dir".to_owned());
        }
        let within = path.strip_prefix(&self.root).unwrap_or(path);
        let matches = |(text, glob): &&(String, Option<GlobMatcher>)| match glob {
            Some(glob) => glob.is_match(within) || glob.is_match(path),
            None => Path::new("/").join(within).to_string_lossy().contains(text) || path.starts_with(text),
        };
        self.patterns.iter().find(matches).map(|(text, _)| format!("left out by --exclude {text}"))
    }
}
