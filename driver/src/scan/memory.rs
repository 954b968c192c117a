//! What a language server keeps of one project between analyses.

use super::preamble::Preamble;
use super::{FileName, Scanned, Scanner};
use crate::inputs::Listing;
use anyhow::Result;
use coretrace_cache::{Digest, Parsed, Recent, Stamp, digest_bytes};
use coretrace_compdb::Unit;
use coretrace_toolchain::Cancel;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub struct Memory {
    /// By the key of the unit's command.
    units: Mutex<FxHashMap<Digest, Remembered>>,
    pub(super) preambles: Mutex<FxHashMap<Digest, Arc<Preamble>>>,
    /// The sources that no longer compile, with the errors. Their last facts stand in for them.
    broken: Mutex<Vec<(PathBuf, String)>>,
    pub(crate) results: Arc<Recent>,
    pub(crate) databases: Parsed<Listing>,
    pub(crate) pool: Mutex<Option<rayon::ThreadPool>>,
}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Memory")
    }
}

#[derive(Default)]
struct Remembered {
    /// The last that compiled.
    scanned: Option<Scanned>,
    /// Of the last compile.
    error: Option<String>,
    /// Of the source and the user's headers at the last compile. `None` if the disk's cache is to be asked.
    version: Option<u64>,
    is_used: bool,
}

/// For one analysis, a hash that changes with each file, by the hash of its name.
#[derive(Default)]
pub(super) struct Versions(Mutex<FxHashMap<u64, u64>>);

impl Scanner<'_> {
    pub(super) fn version_of<'f>(&self, files: impl IntoIterator<Item = &'f FileName>) -> u64 {
        let (mut known, overlay) = (self.versions.0.lock().unwrap(), &self.args.scan.overlay);
        let look_at = |file: &Path| match overlay.text_of(file).and_then(|text| std::fs::read(text).ok()) {
            Some(text) => crate::facts::hash((file, digest_bytes(&text))),
            None => crate::facts::hash((file, overlay.metadata(file).and_then(Stamp::new))),
        };
        let versions = files.into_iter().map(|file| *known.entry(file.hash).or_insert_with(|| look_at(&file.path)));
        versions.fold(0, u64::wrapping_add)
    }
}

impl Memory {
    /// Calls `scan` only if one of the unit's own files has changed.
    pub(super) fn recall(
        &self,
        scanner: &Scanner,
        unit: &Unit,
        key: Digest,
        scan: impl FnOnce() -> Result<Scanned>,
    ) -> Result<Scanned> {
        let source = FileName::new(unit.source.clone());
        let version = |known: &Remembered| {
            // What a failed compile or an imported module read is not known, so any edit may bear on it.
            let is_opaque = known.error.is_some() || scanner.modules.is_imported_by(unit);
            let files = known.scanned.iter().flat_map(|it| &it.headers[..]).chain([&source]);
            crate::facts::hash((scanner.version_of(files), is_opaque.then_some(scanner.replaced)))
        };
        let mut known = self.units.lock().unwrap().remove(&key).unwrap_or_default();
        if known.version != Some(version(&known)) {
            match scan() {
                Ok(mut scanned) => {
                    // The old copy has been decoded.
                    if let Some(old) = known.scanned.take().filter(|old| old.facts.digest == scanned.facts.digest) {
                        scanned.facts = old.facts;
                    }
                    (known.scanned, known.error) = (Some(scanned), None);
                }
                Err(error) => known.error = Some(format!("{error:#}")),
            }
            known.version = Cancel::check().is_ok().then(|| version(&known));
        }
        let recalled = match (&known.scanned, &known.error) {
            (Some(scanned), error) => {
                self.broken.lock().unwrap().extend(error.iter().map(|error| (unit.source.clone(), error.clone())));
                Ok(scanned.clone())
            }
            (None, error) => Err(anyhow::anyhow!(error.clone().unwrap_or_default())),
        };
        self.units.lock().unwrap().insert(key, Remembered { is_used: true, ..known });
        recalled
    }

    /// The next analysis checks all that the disk's cache does, such as the system's headers, new files and response files.
    pub(crate) fn distrust(&self) {
        self.databases.clear();
        self.units.lock().unwrap().values_mut().for_each(|unit| unit.version = None);
    }

    pub(crate) fn begin_round(&self) {
        self.broken.lock().unwrap().clear();
        self.units.lock().unwrap().values_mut().for_each(|unit| unit.is_used = false);
    }

    /// After an analysis that ran to its end: forgets what that did not need, and the preambles of closed files. Returns
    /// the sources that no longer compile.
    pub(crate) fn end_round(&self, is_open: impl Fn(&Path) -> bool) -> Vec<(PathBuf, String)> {
        let mut units = self.units.lock().unwrap();
        units.retain(|_, unit| unit.is_used);
        self.preambles.lock().unwrap().retain(|key, preamble| units.contains_key(key) && is_open(&preamble.source));
        self.results.end_round();
        std::mem::take(&mut self.broken.lock().unwrap())
    }

    /// Those of `names` that some unit defines.
    pub(crate) fn defined<'n>(&self, names: &FxHashSet<&'n str>) -> FxHashSet<&'n str> {
        let units = self.units.lock().unwrap();
        let modules =
            units.values().filter(|_| !names.is_empty()).filter_map(|unit| Some(unit.scanned.as_ref()?.facts.module()));
        let symbols = modules.flat_map(|module| module.symbols.values()).filter(|symbol| symbol.is_defined());
        symbols.filter_map(|symbol| names.get(symbol.name.as_str()).copied()).collect()
    }
}
