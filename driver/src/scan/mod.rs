//! Compiles each unit as far as its facts, unless the cache has them.

mod arguments;
mod confine;
mod depfile;
pub(crate) mod dump;
mod front_end;
mod generate;
mod modules;
mod search;
mod triple;
pub(crate) mod warnings;

use crate::{BuildArgs, Facts, objects};
use anyhow::{Context, Result};
use arguments::Extra;
pub(crate) use arguments::language;
use coretrace_cache::{Digest, Files, Snapshot, Store, digest, digest_bytes};
use coretrace_compdb::{Kind, PathMap, Unit, resolve};
use coretrace_finding::Finding;
use coretrace_ir::Module;
use coretrace_toolchain::{Scratch, Toolchain};
pub(crate) use front_end::Remedies;
use front_end::first_errors;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};
use std::sync::Mutex;
use std::time::SystemTime;

/// The variables through which the environment adds include folders.
const SEARCH_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];

/// Where this machine's own headers lie.
const SYSTEM: [&str; 3] = ["/usr/include", "/usr/lib", "/usr/local/include"];

#[derive(Serialize, Deserialize)]
pub(crate) struct Scanned {
    pub facts: Facts,
    /// What clang's own warnings showed.
    pub findings: Vec<Finding>,
    pub remedies: Remedies,
    /// The user's headers that it includes.
    pub headers: Vec<PathBuf>,
    #[serde(skip)]
    pub compiled: bool,
}

pub(crate) struct Scanner<'a> {
    args: &'a BuildArgs,
    toolchain: &'a Toolchain,
    store: &'a Store,
    extra: Extra,
    launcher: Vec<String>,
    /// Clang's overlay for `--path-map`.
    moves: Option<PathBuf>,
    /// Of the texts that replace files.
    replaced: Digest,
    /// All that a result depends on, but for its command and the files that it reads.
    tools: Digest,
    files: Files,
    modules: modules::Precompiled,
    /// By a unit's [`arguments::dialect`], so that what one file teaches holds for its like, and for no other.
    refused: Mutex<HashMap<Digest, Vec<String>>>,
    scratch: Scratch,
}

impl<'a> Scanner<'a> {
    /// `driver` is the identity of the running program.
    pub fn new(args: &'a BuildArgs, toolchain: &'a Toolchain, store: &'a Store, driver: Digest) -> Result<Self> {
        let mut launcher =
            shlex::split(args.launcher.as_deref().unwrap_or("")).context("--launcher has an unclosed quote")?;
        if let Some(program) = launcher.first_mut() {
            let found =
                which::which(&*program).ok().with_context(|| format!("cannot find the launcher `{program}`"))?;
            *program = found.to_string_lossy().into_owned();
        }
        // Clang's libraries can be upgraded under an unchanged program, but never without a new date on it.
        let clang =
            (objects::identity(&toolchain.clang), toolchain.clang.metadata().and_then(|file| file.modified()).ok());
        let scratch = Scratch::new()?;
        let moves = arguments::overlay(&PathMap(args.path_map.clone()));
        let overlay = scratch.path().join("overlay.json");
        moves
            .as_ref()
            .map(|moves| std::fs::write(&overlay, moves))
            .transpose()
            .context("cannot write a temporary file")?;
        let tools =
            (driver, objects::identity(&toolchain.plugin()), clang, SEARCH_VARIABLES.map(std::env::var_os), &moves);
        let texts = args.scan.overlay.texts().iter();
        let texts: Vec<_> = texts
            .map(|(path, text)| (path.as_os_str(), std::fs::read(text).ok().map(|it| digest_bytes(&it))))
            .collect();
        Ok(Self {
            args,
            replaced: digest(&texts),
            toolchain,
            store,
            extra: Extra::new(args, &toolchain.install)?,
            launcher,
            tools: digest(&tools),
            files: Files::default(),
            modules: modules::Precompiled::default(),
            refused: Mutex::default(),
            moves: moves.map(|_| overlay),
            scratch,
        })
    }

    /// `number` sets this unit's temporary files apart.
    pub fn scan(&self, unit: &Unit, number: usize) -> Result<Scanned> {
        let command = arguments::for_scan(unit, &Remedies::default(), &self.extra);
        let flags =
            (&command, arguments::for_plugin(unit, self.args), &unit.spare, &unit.as_gcc, self.launcher.is_empty());
        let key = digest(&("facts", self.tools, unit.source.as_os_str(), unit.directory.as_os_str(), flags));
        // What a compile makes of replaced files is kept apart from what it makes of those on disk.
        let (overlay, replaced_key) = (&self.args.scan.overlay, digest(&(key, self.replaced)));
        let is_replaced = |file: &Path| overlay.text_of(file).is_some();
        let cached =
            |key| self.store.get::<(Snapshot, Scanned)>(key).filter(|(snapshot, _)| self.files.unchanged(snapshot));
        let on_disk = cached(&key).filter(|(snapshot, _)| !snapshot.files().any(is_replaced));
        if let Some((_, scanned)) = on_disk.or_else(|| cached(&replaced_key)) {
            self.learn(unit, &scanned.remedies.refused);
            return Ok(scanned);
        }

        let began = SystemTime::now();
        let stem = self.scratch.path().join(number.to_string());
        let (object, depfile) = (stem.with_extension("o"), stem.with_extension("d"));
        let (messages, remedies) = match self.compile_replaced(unit, &object, &depfile) {
            Err(error) if self.args.scan.confined => return Err(self.without_secrets(error, unit, &depfile)),
            compiled => compiled?,
        };
        let record = objects::section_of(&object).context("cannot read what clang wrote")?;
        _ = std::fs::remove_file(&object);
        let record = record.with_context(|| format!("the plugin left no facts\n{}", first_errors(&messages)))?;
        let mut modules = coretrace_ir::facts::decode(&record)?;
        let mut module = modules.pop().context("the plugin left no facts")?;
        // Another machine compiles a copy under a name of its own.
        let is_copy = unit.kind != Kind::Ir && unit.source != Path::new(&module.source);
        if is_copy {
            rename_source(&mut module, &unit.source.to_string_lossy());
        }
        let record = if modules.is_empty() && !is_copy { record } else { coretrace_ir::facts::encode(&module) };
        let findings = warnings::findings(&messages, &unit.directory, &module);
        let others: Vec<_> = arguments::others_folders(unit, self.args.include_compdb_deps).collect();
        let is_users = |file: &PathBuf| {
            *file != unit.source
                && !SYSTEM.iter().map(Path::new).chain(others.iter().copied()).any(|it| file.starts_with(it))
        };
        let included = depfile::files_read(&depfile, unit, &[]).into_iter().flatten();
        let headers = included.map(|file| resolve(Path::new("/"), file)).filter(is_users).collect();
        let built = arguments::for_scan(unit, &remedies, &self.extra);
        let mut scanned = Scanned { facts: Facts::new(module, record), findings, remedies, headers, compiled: true };

        // Clang does not list what the modules were made of.
        let can_be_kept = self.store.is_enabled() && !self.modules.is_imported_by(unit);
        if let Some(mut read) = depfile::files_read(&depfile, unit, &command).filter(|_| can_be_kept) {
            let key = if read.extract_if(.., |file| is_replaced(file)).count() > 0 { replaced_key } else { key };
            if let Some(snapshot) = self.snapshot(&self.toolchain.clang, unit, &built, read, began) {
                self.store.put(&key, &(snapshot, &scanned));
            }
        }
        scanned.facts.shed_record();
        Ok(scanned)
    }

    /// The unit's flags for a real build with clang.
    pub fn build_flags(&self, unit: &Unit, added: Vec<String>) -> Vec<String> {
        arguments::for_build(unit, &Remedies { refused: self.learn(unit, &[]), added }, &self.extra)
    }

    /// Clang knows a replaced file by one spelling. If the compile reached one through a link, it runs again with that too.
    fn compile_replaced(&self, unit: &Unit, object: &Path, depfile: &Path) -> Result<(String, Remedies)> {
        let overlay = &self.args.scan.overlay;
        let (mut texts, file) = (overlay.texts().clone(), object.with_extension("json"));
        if texts.is_empty() {
            return self.compile(unit, object, depfile, None);
        }
        texts.extend(overlay.text_of(&unit.source).map(|text| (unit.source.clone(), text.to_owned())));
        loop {
            std::fs::write(&file, arguments::replacements(&texts)).context("cannot write a temporary file")?;
            let (compiled, known) = (self.compile(unit, object, depfile, Some(&file)), texts.len());
            for read in depfile::files_read(depfile, unit, &[]).into_iter().flatten() {
                texts.extend(overlay.text_of(&read).map(|text| (without_dots(&read), text.to_owned())));
            }
            if texts.len() == known {
                return compiled;
            }
        }
    }

    /// Writes the object that holds the facts. Returns clang's messages.
    fn compile(
        &self,
        unit: &Unit,
        object: &Path,
        depfile: &Path,
        overlay: Option<&Path>,
    ) -> Result<(String, Remedies)> {
        let lower = self.toolchain.plugin_args(&arguments::for_plugin(unit, self.args));
        let mut output: Vec<OsString> = vec!["-MD".into(), "-MF".into(), depfile.into(), "-MT".into(), "facts".into()];
        output.extend(overlay.into_iter().flat_map(|file| ["-ivfsoverlay".into(), file.into()]));
        if self.launcher.is_empty() || unit.kind == Kind::Ir || overlay.is_some() || self.modules.is_imported_by(unit) {
            output.extend(lower);
            return self.front_end(unit, &[], &output, object);
        }
        // A launcher gets the front end alone. Another machine then needs clang and nothing of ours, and no cache
        // but our own ever holds what a plugin made.
        let bitcode = object.with_extension("bc");
        output.extend(arguments::BITCODE.iter().map(OsString::from));
        // Without the plugin, clang can only emit the uncalled functions of every header. Lowering drops the system's.
        output.extend(self.args.scan.uncalled.then(|| "-femit-all-decls".into()));
        let said = self.front_end(unit, &self.launcher, &output, &bitcode)?;
        let mut lowering = Unit::bare(bitcode.clone(), unit.directory.clone(), Kind::Ir);
        lowering.options.clone_from(&unit.options);
        self.front_end(&lowering, &[], &lower, object)?;
        _ = std::fs::remove_file(bitcode);
        Ok(said)
    }
}

/// As clang's overlay reads a path: `..` undoes the name before it, even that of a link.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir { _ = plain.pop() } else { plain.push(part) }
    }
    plain
}

fn rename_source(module: &mut Module, name: &str) {
    let copy = std::mem::replace(&mut module.source, name.to_owned());
    let files = module.files.values_mut().iter_mut();
    files.filter(|file| file.path == copy).for_each(|file| name.clone_into(&mut file.path));
}
