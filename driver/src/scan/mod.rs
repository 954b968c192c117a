//! Compiles each unit as far as its facts, unless the cache has them.

mod arguments;
mod confine;
mod depfile;
pub(crate) mod dump;
mod front_end;
mod generate;
mod launcher;
mod memory;
mod modules;
mod preamble;
mod questions;
mod replace;
mod search;
mod stand_in;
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
pub use memory::Memory;
use serde::{Deserialize, Serialize};
pub(crate) use stand_in::StandIn;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

/// The variables through which the environment adds include folders.
const SEARCH_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];

/// Where this machine's own headers lie.
pub(crate) const SYSTEM: [&str; 3] = ["/usr/include", "/usr/lib", "/usr/local/include"];

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scanned {
    pub facts: Arc<Facts>,
    /// What clang's own warnings showed.
    pub findings: Vec<Finding>,
    pub remedies: Remedies,
    /// The user's headers that it includes.
    pub headers: Arc<[FileName]>,
    #[serde(skip)]
    pub compiled: bool,
}

/// Most units list most headers, so those are told apart by a hash.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FileName {
    pub path: PathBuf,
    pub hash: u64,
}

impl FileName {
    fn new(path: PathBuf) -> Self {
        Self { hash: crate::facts::hash(path.as_os_str()), path }
    }
}

pub(crate) struct Scanner<'a> {
    args: &'a BuildArgs,
    toolchain: &'a Toolchain,
    store: &'a Store,
    extra: Extra,
    launcher: Vec<String>,
    /// How many units had to be compiled without it.
    pub unlaunched: AtomicUsize,
    /// Clang's overlay for `--path-map`.
    moves: Option<PathBuf>,
    /// Of the texts that replace files.
    replaced: Digest,
    /// All that a result depends on, but for its command and the files that it reads.
    tools: Digest,
    files: Files,
    versions: memory::Versions,
    modules: modules::Precompiled,
    /// By a unit's [`arguments::dialect`], so that what one file teaches holds for its like, and for no other.
    refused: Mutex<HashMap<Digest, Vec<String>>>,
    answers: Mutex<HashMap<Digest, questions::Answers>>,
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
            unlaunched: 0.into(),
            tools: digest(&tools),
            files: Files::default(),
            versions: memory::Versions::default(),
            modules: modules::Precompiled::default(),
            refused: Mutex::default(),
            answers: Mutex::default(),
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
        let scan = || self.cached(&key).map_or_else(|| self.scan_afresh(unit, number, &key), Ok);
        let scanned = match &self.args.scan.memory {
            Some(memory) => memory.recall(self, unit, key, scan),
            None => scan(),
        }?;
        self.learn(unit, &scanned.remedies.refused);
        Ok(scanned)
    }

    fn is_replaced(&self, file: &Path) -> bool {
        self.args.scan.overlay.text_of(file).is_some()
    }

    /// What a compile makes of replaced files is kept apart from what it makes of those on disk.
    fn replaced_key(&self, key: &Digest) -> Digest {
        digest(&(key, self.replaced))
    }

    fn cached(&self, key: &Digest) -> Option<Scanned> {
        let get = |key: &Digest| self.store.get::<(Snapshot, Scanned)>(key);
        let is_current = |(snapshot, _): &(Snapshot, Scanned)| self.files.unchanged(snapshot);
        let on_disk =
            get(key).filter(|(snapshot, _)| !snapshot.files().any(|file| self.is_replaced(file))).filter(is_current);
        on_disk.or_else(|| get(&self.replaced_key(key)).filter(is_current)).map(|(_, scanned)| scanned)
    }

    fn scan_afresh(&self, unit: &Unit, number: usize, key: &Digest) -> Result<Scanned> {
        let began = SystemTime::now();
        let stem = self.scratch.path().join(number.to_string());
        let (object, depfile) = (stem.with_extension("o"), stem.with_extension("d"));
        let preamble = self.preamble(unit, key, &stem);
        let compile = |more: &[OsString]| self.compile(unit, &object, &depfile, more);
        let (messages, remedies) =
            match self.with_replacements(unit, &depfile, preamble.as_ref().map(|it| &it.changes), compile) {
                Err(error) if self.args.scan.confined => return Err(self.without_secrets(error, unit, &depfile)),
                compiled => compiled?,
            };
        let facts = read_facts(unit, &object, &messages)?;
        let findings = warnings::findings(&messages, &unit.directory, facts.module());
        let mut included = depfile::files_read(&depfile, unit, &[]).unwrap_or_default();
        included.extend(preamble.iter().flat_map(|preamble| preamble.files()));
        let headers = self.users_headers(unit, included);

        // Clang does not list what modules were made of, and an editor's text is soon another.
        let flags = arguments::for_scan(unit, &remedies, &self.extra);
        let mut scanned = Scanned { facts: Arc::new(facts), findings, remedies, headers, compiled: true };
        let can_be_kept = self.store.is_enabled() && !self.modules.is_imported_by(unit);
        if let Some(mut read) = depfile::files_read(&depfile, unit, &flags).filter(|_| can_be_kept) {
            let is_plain = read.extract_if(.., |file| self.is_replaced(file)).count() == 0;
            if is_plain || self.args.scan.memory.is_none() {
                let key = if is_plain { *key } else { self.replaced_key(key) };
                if let Some(snapshot) = self.snapshot(&self.toolchain.clang, unit, &flags, read, began) {
                    self.store.put(&key, &(snapshot, &scanned));
                }
            }
        }
        if let Some(facts) = Arc::get_mut(&mut scanned.facts) {
            facts.settle();
        }
        Ok(scanned)
    }

    fn users_headers(&self, unit: &Unit, included: Vec<PathBuf>) -> Arc<[FileName]> {
        let others = arguments::others_folders(unit, self.args.include_compdb_deps).chain(SYSTEM.map(Path::new));
        let others: Vec<_> = others.collect();
        let is_users = |file: &PathBuf| *file != unit.source && !others.iter().any(|folder| file.starts_with(folder));
        let resolved = included.into_iter().filter(is_users).map(|file| resolve(Path::new("/"), file));
        resolved.filter(is_users).map(FileName::new).collect()
    }

    /// The unit's flags for a real build with clang. `remedies` are those of its scan, if it has compiled.
    pub fn build_flags(&self, unit: &Unit, remedies: Option<Remedies>) -> Vec<String> {
        let macros = remedies.as_ref().map(|remedies| arguments::gcc_macros(unit, remedies, self.args));
        let remedies = Remedies { refused: self.learn(unit, &[]), ..remedies.unwrap_or_default() };
        [arguments::for_build(unit, &remedies, &self.extra), macros.unwrap_or_default()].concat()
    }

    /// Writes the object that holds the facts. Returns clang's messages.
    fn compile(&self, unit: &Unit, object: &Path, depfile: &Path, more: &[OsString]) -> Result<(String, Remedies)> {
        let mut flags = depfile::flags(depfile);
        let can_launch = !self.launcher.is_empty() && unit.kind != Kind::Ir && more.is_empty();
        if can_launch
            && !self.modules.is_imported_by(unit)
            && let Some(declarations) = self.save_declarations(unit, object)
        {
            return self.launch(unit, flags, &declarations, object);
        }
        self.unlaunched.fetch_add(can_launch.into(), Ordering::Relaxed);
        flags.extend_from_slice(more);
        flags.extend(self.toolchain.plugin_args(&arguments::for_plugin(unit, self.args)));
        self.front_end(unit, &[], &flags, object)
    }
}

fn read_facts(unit: &Unit, object: &Path, messages: &str) -> Result<Facts> {
    let record = objects::section_of(object).context("cannot read what clang wrote")?;
    _ = std::fs::remove_file(object);
    let record = record.with_context(|| format!("the plugin left no facts\n{}", first_errors(messages)))?;
    let mut modules = coretrace_ir::facts::decode(&record)?;
    let mut module = modules.pop().context("the plugin left no facts")?;
    // Another machine compiles a copy under a name of its own.
    let is_copy = unit.kind != Kind::Ir && unit.source != Path::new(&module.source);
    if is_copy {
        rename_source(&mut module, &unit.source.to_string_lossy());
    }
    let record = if modules.is_empty() && !is_copy { record } else { coretrace_ir::facts::encode(&module) };
    Ok(Facts::new(module, record))
}

fn rename_source(module: &mut Module, name: &str) {
    let copy = std::mem::replace(&mut module.source, name.to_owned());
    let files = module.files.values_mut().iter_mut();
    files.filter(|file| file.path == copy).for_each(|file| name.clone_into(&mut file.path));
}
