//! One name for each file, whichever tool speaks of it, and its text.

use crate::args::ReportArgs;
use crate::source::{Source, Sources};
use anyhow::{Context, Result, ensure};
use coretrace_cache::Stamp;
use coretrace_finding::Place;
use coretrace_text::{Overlay, RealFolders};
use rustc_hash::FxHashMap;
use std::cell::{OnceCell, RefCell};
use std::path::{Component, Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

pub struct File {
    /// Absolute, or empty where a finding names no file.
    pub path: String,
    /// Relative to the base folder if it lies below it, else absolute. It is the same on every machine.
    pub portable: String,
    /// As the user typed it, else `portable`.
    pub shown: String,
    /// Where its text is, if that may be read.
    text: Option<PathBuf>,
    /// Where a text that is the file's own is kept for later reviews, and the file's stamp.
    sources: Option<(Sources, Option<Stamp>)>,
    source: OnceCell<Option<Arc<Source>>>,
}

impl File {
    pub(crate) fn source(&self) -> Option<&Source> {
        let read = || match &self.sources {
            Some((sources, stamp)) => sources.get(self.text.as_ref()?, *stamp),
            None => Source::read(self.text.as_ref()?).map(Arc::new),
        };
        self.source.get_or_init(read).as_deref()
    }

    /// Where the token at `place` starts and ends, as far as is known, in the columns that editors count.
    pub fn editor_columns(&self, place: &Place) -> Option<(u32, Option<u32>)> {
        let convert = |column| self.source().map_or(column, |source| source.utf16_column(place.line, column));
        let end = self.source().and_then(|source| source.end_column(place));
        (place.line > 0 && place.column > 0).then(|| (convert(place.column), end.map(convert)))
    }
}

/// The folder that paths are relative to.
#[derive(Clone)]
pub struct Base {
    pub folder: PathBuf,
    chosen: bool,
    confined: bool,
    overlay: Overlay,
    sources: Option<Sources>,
}

impl Base {
    pub fn new(args: &ReportArgs) -> Result<Self> {
        let chosen = args.base_dir.as_deref();
        let named = chosen.unwrap_or(Path::new("."));
        let folder = named.canonicalize().with_context(|| format!("cannot use the folder {}", named.display()))?;
        ensure!(folder.is_dir(), "--base-dir {} is not a folder", named.display());
        let (overlay, sources) = (args.overlay.clone(), args.sources.clone());
        Ok(Self { folder, chosen: chosen.is_some(), confined: args.confined, overlay, sources })
    }

    /// Symbolic links below the base folder are kept, since the repository knows its files by them.
    pub fn resolve(&self, path: &Path) -> PathBuf {
        self.resolve_in(path, &mut RealFolders::default())
    }

    fn resolve_in(&self, path: &Path, folders: &mut RealFolders) -> PathBuf {
        let absolute: PathBuf = std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).components().collect();
        let climbs = absolute.components().any(|part| part == Component::ParentDir);
        if !climbs && absolute.starts_with(&self.folder) {
            return absolute;
        }
        folders.canonicalize(&absolute).unwrap_or_else(|| {
            absolute.components().fold(PathBuf::new(), |mut plain, part| {
                match part {
                    Component::ParentDir => _ = plain.pop(),
                    _ => plain.push(part),
                }
                plain
            })
        })
    }
}

pub struct Files {
    base: Base,
    typed: FxHashMap<PathBuf, String>,
    known: RefCell<FxHashMap<String, Rc<File>>>,
    folders: RefCell<RealFolders>,
}

impl Files {
    pub fn new(base: &Base, inputs: &[String]) -> Self {
        let typed = inputs.iter().filter(|_| !base.chosen).map(|name| (base.resolve(name.as_ref()), name.clone()));
        Self { base: base.clone(), typed: typed.collect(), known: RefCell::default(), folders: RefCell::default() }
    }

    pub fn get(&self, name: &str) -> Rc<File> {
        let mut known = self.known.borrow_mut();
        if let Some(file) = known.get(name) {
            return file.clone();
        }
        let folders = &mut self.folders.borrow_mut();
        let path = if name.is_empty() { PathBuf::new() } else { self.base.resolve_in(name.as_ref(), folders) };
        let file = known.entry(path.to_string_lossy().into_owned()).or_insert_with(|| self.describe(&path)).clone();
        known.insert(name.to_owned(), file.clone());
        file
    }

    /// Rewrites a name as it is shown. `get` takes that spelling from then on, wherever the base folder lies.
    pub fn spell(&self, name: &mut String) {
        let file = self.get(name);
        name.clone_from(&file.shown);
        self.known.borrow_mut().insert(file.shown.clone(), file);
    }

    fn describe(&self, path: &Path) -> Rc<File> {
        let portable = path.strip_prefix(&self.base.folder).unwrap_or(path).to_string_lossy().into_owned();
        let shown = self.typed.get(path).unwrap_or(&portable).clone();
        let barred = self.base.confined && !path.canonicalize().is_ok_and(|real| real.starts_with(&self.base.folder));
        let replacement = self.base.overlay.text_of(path);
        let text = (!barred).then(|| replacement.unwrap_or(path).to_owned());
        let sources = self.base.sources.clone().filter(|_| replacement.is_none());
        let sources = sources.map(|sources| (sources, self.base.overlay.metadata(path).and_then(Stamp::new)));
        Rc::new(File {
            path: path.to_string_lossy().into_owned(),
            portable,
            shown,
            text,
            sources,
            source: OnceCell::new(),
        })
    }
}
