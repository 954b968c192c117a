//! Precompiles the C++20 modules that units import. The build's own may not exist yet, or be another compiler's.

use super::{Scanner, depfile};
use coretrace_compdb::{Kind, Modules, Unit};
use coretrace_toolchain::Language;
use rayon::prelude::*;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub(super) struct Precompiled {
    folder: PathBuf,
    names: HashSet<String>,
    /// The sources that import any module.
    importers: HashSet<PathBuf>,
}

impl Precompiled {
    pub fn is_imported_by(&self, unit: &Unit) -> bool {
        self.importers.contains(&unit.source)
    }

    /// Has the unit's compile find ours, and not the build's.
    pub fn redirect(&self, unit: &Unit, flags: &mut Vec<String>) {
        if self.is_imported_by(unit) {
            let name = |flag: &str| Some(flag.strip_prefix("-fmodule-file=")?.split_once('=')?.0.to_owned());
            flags.retain(|flag| !name(flag).is_some_and(|name| self.names.contains(&name)));
            flags.insert(0, format!("-fprebuilt-module-path={}", self.folder.display()));
        }
    }
}

impl Scanner<'_> {
    /// `hidden` are not analysed, but may provide modules. Whatever fails here fails again in the scan, and is reported.
    pub fn precompile_modules(&mut self, units: &[Unit], hidden: &[Unit]) {
        let all: Vec<_> = units.iter().chain(hidden).filter(|unit| unit.kind == Kind::Source(Language::Cxx)).collect();
        let found =
            all.into_par_iter().enumerate().filter_map(|(number, unit)| Some((unit, self.modules_of(unit, number)?)));
        let found: Vec<_> = found.collect();
        let providers = found.iter().filter_map(|(unit, it)| Some((it.provides.as_ref()?, (*unit, &it.requires))));
        let mut waiting: HashMap<_, _> = providers.collect();
        self.modules = Precompiled {
            folder: self.scratch.path().to_owned(),
            names: waiting.keys().map(|name| name.to_string()).collect(),
            importers: found
                .iter()
                .filter(|(_, it)| !it.requires.is_empty())
                .map(|(unit, _)| unit.source.clone())
                .collect(),
        };
        loop {
            let blocked: HashSet<_> = waiting.keys().copied().collect();
            let is_ready = |requires: &[String]| !requires.iter().any(|name| blocked.contains(name));
            let ready: Vec<_> = waiting.extract_if(|_, (_, requires)| is_ready(requires)).collect();
            if ready.is_empty() {
                break;
            }
            ready.into_par_iter().for_each(|(name, (unit, _))| {
                let output = self.modules.folder.join(format!("{}.pcm", name.replace(':', "-")));
                _ = self.in_overlay(unit, &["-xc++-module".into(), "--precompile".into()], &output);
            });
        }
    }

    /// Only a file whose own text speaks of modules is preprocessed for this.
    fn modules_of(&self, unit: &Unit, number: usize) -> Option<Modules> {
        let read = |path: &Path| Some(Modules::of(&String::from_utf8_lossy(&std::fs::read(path).ok()?)));
        read(self.args.scan.overlay.text_of(&unit.source).unwrap_or(&unit.source))
            .filter(|it| *it != Modules::default())?;
        let preprocessed = self.scratch.path().join(format!("modules-{number}.ii"));
        self.in_overlay(unit, &["-E".into()], &preprocessed).ok()?;
        read(&preprocessed)
    }

    fn in_overlay(&self, unit: &Unit, more: &[OsString], output: &Path) -> anyhow::Result<()> {
        let depfile = output.with_added_extension("d");
        let compile = |replacing: &[OsString]| {
            self.front_end(unit, &[], &[more, &depfile::flags(&depfile), replacing].concat(), output)
        };
        self.with_replacements(unit, &depfile, None, compile).map(drop)
    }
}
