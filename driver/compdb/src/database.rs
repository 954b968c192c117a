//! Finds and reads `compile_commands.json`.

use crate::command::{self, Command, Refusal, Unit};
use crate::paths::Places;
use crate::shell::{self, Script};
use crate::{Compilers, PathMap, resolve, trust};
use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::Deserialize;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

pub const FILE_NAME: &str = "compile_commands.json";

const USUAL_FOLDERS: [&str; 3] = ["build", ".", ".coretrace/build-linux"];
const SEARCH_DEPTH: usize = 4;
const MOST_MIB: u64 = 4096;

#[derive(Deserialize)]
#[serde(expecting = "an entry with `directory`, `file`, and `arguments` or `command`")]
pub(crate) struct Entry {
    pub directory: Option<String>,
    pub file: Option<String>,
    pub arguments: Option<Vec<String>>,
    pub command: Option<String>,
    pub output: Option<String>,
}

pub struct Database {
    /// Absolute.
    pub path: PathBuf,
    commands: Vec<(PathBuf, Result<Command, Refusal>)>,
}

impl Database {
    /// `path` is the file, or the folder that holds it.
    pub fn file(path: &Path) -> PathBuf {
        if path.is_dir() { path.join(FILE_NAME) } else { path.to_owned() }
    }

    pub fn read(path: &Path, map: &PathMap) -> Result<Self> {
        let named = Self::file(path);
        fs::metadata(&named).with_context(|| {
            format!(
                "cannot read the compile database {} (CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON, \
                 and `bear -- make` for a Makefile)",
                named.display()
            )
        })?;
        let text = coretrace_text::read_text_within(&named, MOST_MIB)
            .with_context(|| format!("cannot read {}", named.display()))?;
        // Fragments from `clang -MJ` are joined with a comma after the last.
        let entries: Vec<Entry> = serde_json_lenient::from_str(&text).with_context(|| {
            format!("{} is not a compile database, which is a JSON list of commands", named.display())
        })?;
        drop(text);

        let path = resolve(&std::env::current_dir()?, named);
        // Projects link the build's database into their root; relative folders start where it was written.
        let home = if path.is_symlink() { path.canonicalize()? } else { path };
        let folder = home.parent().unwrap_or(&home);
        let read = |places: &mut Places, (index, entry): (usize, Entry)| {
            let directory = resolve(folder, entry.directory.as_deref().unwrap_or("."));
            let Some(file) = &entry.file else {
                return (home.clone(), Err(Refusal::Failed(format!("entry {} has no `file`", index + 1))));
            };
            let mut source = map.resolve(&directory, file);
            let step = match (entry.arguments, &entry.command) {
                (Some(words), _) if !words.is_empty() => shell::compile_of(Script::Words(words), &source),
                (_, Some(text)) => shell::compile_of(Script::Text(text), &source),
                _ => Err("its entry has neither `arguments` nor `command`".to_owned()),
            };
            let command = step.map_err(Refusal::Failed).and_then(|step| {
                let directory = resolve(&directory, &step.folder);
                if !step.folder.as_os_str().is_empty() && !source.exists() {
                    source = map.resolve(&directory, file);
                }
                command::read(step.words, entry.output.as_deref(), &source, &places.starting_at(directory, map))
            });
            (source, command)
        };
        let commands = entries.into_par_iter().enumerate().map_init(Places::default, read).collect();
        Ok(Self { path: home, commands })
    }

    /// Holds one compile of `source`, which runs in `directory`.
    pub fn of_command(words: Vec<String>, source: &Path, directory: &Path) -> Self {
        let source = resolve(directory, source);
        let command = command::read(words, None, &source, &|path| resolve(directory, path));
        Self { path: directory.join(FILE_NAME), commands: vec![(source, command)] }
    }

    pub fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Each source and how to compile it, sorted by path. Commands that differ only in their output, or in whether the
    /// code is position-independent, are one unit.
    pub fn units(self, compilers: &mut Compilers) -> Vec<(PathBuf, Result<Unit, Refusal>)> {
        let project = trust::Project::new(self.folder(), self.commands.iter().map(|(source, _)| source.as_path()));
        let precompiled = command::precompiled(&self.commands);
        let mut units: Vec<(PathBuf, Result<Unit, Refusal>)> = Vec::new();
        let mut seen = HashMap::new();
        for (source, command) in self.commands {
            let unit = command.and_then(|command| {
                let dialect = compilers.dialect(&command, &project).map_err(Refusal::Failed)?;
                command.into_unit(source.clone(), &dialect, &precompiled, &project)
            });
            if let Ok(unit) = &unit {
                let index = *seen.entry(unit.identity()).or_insert(units.len());
                if let Some((_, Ok(earlier))) = units.get_mut(index) {
                    earlier.merge(unit);
                    continue;
                }
            }
            units.push((source, unit));
        }
        units.sort_by(|(left, _), (right, _)| left.cmp(right));
        units
    }
}

/// The database in one of the usual places under `root`, or else the only one nearest to it.
pub fn find(root: &Path) -> Result<Option<PathBuf>> {
    let holds_one = |folder: &PathBuf| folder.join(FILE_NAME).is_file();
    if let Some(folder) = USUAL_FOLDERS.iter().map(|folder| resolve(root, folder)).find(holds_one) {
        return Ok(Some(folder.join(FILE_NAME)));
    }
    let mut level = vec![root.to_owned()];
    for _ in 0..SEARCH_DEPTH {
        let entries = level.iter().flat_map(|folder| fs::read_dir(folder).into_iter().flatten().flatten());
        let searched = |entry: &fs::DirEntry| {
            entry.file_type().is_ok_and(|kind| kind.is_dir())
                && ![".git", "node_modules", "_deps"].iter().any(|name| entry.file_name() == *name)
        };
        level = entries.filter(searched).map(|entry| entry.path()).collect();
        level.sort();
        match level.iter().filter(|folder| holds_one(folder)).collect::<Vec<_>>()[..] {
            [] => {}
            [only] => return Ok(Some(only.join(FILE_NAME))),
            ref several => {
                let name = |folder: &&PathBuf| folder.strip_prefix(root).unwrap_or(folder).display().to_string();
                let names: Vec<_> = several.iter().map(name).collect();
                bail!("there are compile databases in {}; choose one with --compdb", names.join(", "));
            }
        }
    }
    Ok(None)
}
