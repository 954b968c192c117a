//! A project as it is checked out, compiled to facts once. The tree itself is only ever read.

use super::tools::Tools;
use anyhow::{Context, Result, ensure};
use coretrace_cache::Store;
use coretrace_compdb::{Compilers, Database, Kind, PathMap, Refusal, Unit, resolve};
use coretrace_test::corpus::Entry;
use coretrace_toolchain::Language;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

pub struct Tree {
    pub root: PathBuf,
    pub compiles: Vec<Compile>,
    /// Holds all that is kept about the tree in its present state.
    pub kept: PathBuf,
}

pub struct Compile {
    pub entry: Entry,
    /// The source and the project's headers that it reads.
    pub files: BTreeSet<PathBuf>,
    /// Of the command and those files' contents.
    digest: blake3::Hash,
    pub object: PathBuf,
}

impl Tree {
    pub fn open(name: &str, root: &Path, database: &Path, tools: &Tools) -> Result<Self> {
        let (entries, folder) = (entries(database, &tools.cache())?, tools.keep.join(name));
        fs::create_dir_all(folder.join("facts"))?;
        let compiles = entries.into_par_iter().map(|entry| Compile::new(entry, &folder.join("facts"), tools));
        let compiles = compiles.collect::<Result<Vec<_>>>()?;
        let digests: Vec<u8> = compiles.iter().flat_map(|compile| *compile.digest.as_bytes()).collect();
        let kept = folder.join(&blake3::hash(&digests).to_hex()[..16]);
        Ok(Self { root: root.to_owned(), compiles, kept })
    }

    pub fn files(&self) -> BTreeSet<&Path> {
        self.compiles.iter().flat_map(|compile| &compile.files).map(PathBuf::as_path).collect()
    }

    /// The file that is built and that a patch means by `path`: that one, or the only one of its name if it has moved.
    pub fn built_file(&self, path: &Path) -> Option<PathBuf> {
        let (files, unmoved) = (self.files(), self.root.join(path));
        if unmoved.exists() {
            return files.contains(&*unmoved).then_some(unmoved);
        }
        match files.into_iter().filter(|file| file.file_name() == path.file_name()).collect::<Vec<_>>()[..] {
            [only] => Some(only.to_owned()),
            _ => None,
        }
    }

    /// In the project's files that are built.
    pub fn lines(&self) -> Result<usize> {
        let own = self.files().into_iter().filter(|file| file.starts_with(&self.root));
        own.map(|file| Ok(fs::read(file)?.iter().filter(|&&byte| byte == b'\n').count())).sum()
    }

    pub fn objects(&self) -> Vec<PathBuf> {
        self.compiles.iter().map(|compile| compile.object.clone()).collect()
    }
}

pub fn entries(database: &Path, cache: &Path) -> Result<Vec<Entry>> {
    let store = Store::new(cache, u64::MAX);
    let mut entries = Vec::new();
    for (source, unit) in Database::read(database, &PathMap::default())?.units(&mut Compilers::new(&store, &[])) {
        match unit {
            Ok(unit) => entries.push(entry(&unit)),
            Err(Refusal::Skipped(_)) => {}
            Err(Refusal::Failed(why)) => anyhow::bail!("{}: {why}", source.display()),
        }
    }
    ensure!(!entries.is_empty(), "{} lists no C or C++ file", database.display());
    Ok(entries)
}

/// The compile as the driver would run it.
fn entry(unit: &Unit) -> Entry {
    let language = if unit.kind == Kind::Source(Language::C) { "-xc" } else { "-xc++" };
    let own = unit.options.iter().chain(&unit.fixed).filter(|flag| !flag.starts_with("-O")).cloned();
    let ours = [language, "-U_FORTIFY_SOURCE", "-Wno-everything"].map(String::from);
    Entry::new(&unit.directory, &unit.source, own.chain(ours))
}

impl Compile {
    fn new(entry: Entry, folder: &Path, tools: &Tools) -> Result<Self> {
        let command = serde_json::to_vec(&entry)?;
        let depfile = folder.join(format!("{}.d", blake3::hash(&command)));
        let as_listed = || -> Result<Self> {
            let rule = fs::read_to_string(&depfile)?.replace("\\\n", " ");
            let words = shlex::split(&rule).with_context(|| format!("cannot read {}", depfile.display()))?;
            let files: BTreeSet<_> = words.iter().skip(1).map(|file| resolve(&entry.directory, file)).collect();
            let mut hasher = blake3::Hasher::new();
            hasher.update(&command);
            for file in &files {
                hasher.update(&fs::read(file)?);
            }
            let digest = hasher.finalize();
            let object = folder.join(format!("{digest}-{}.o", tools.facts_version));
            Ok(Self { entry: entry.clone(), files, digest, object })
        };
        if let Some(kept) = as_listed().ok().filter(|kept| kept.object.exists()) {
            return Ok(kept);
        }
        let written = tempfile::NamedTempFile::new_in(folder)?;
        tools.compile(&entry, &["-MMD".into(), "-MTx".into(), format!("-MF{}", depfile.display())], written.path())?;
        let compile = as_listed()?;
        fs::rename(written.path(), &compile.object)?;
        Ok(compile)
    }
}
