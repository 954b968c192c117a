//! Files as they were in another revision, or as they are in an editor.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

/// It knows files by their real paths, so any spelling finds them.
#[derive(Clone, Debug, Default)]
pub struct Overlay {
    /// The file that holds the text to read instead of each.
    texts: BTreeMap<PathBuf, PathBuf>,
    absent: BTreeSet<PathBuf>,
    /// The last parts of all those paths.
    names: BTreeSet<OsString>,
    /// What the disk has said of each name, if it is asked only once.
    seen: Option<Arc<Mutex<Seen>>>,
}

type Seen = HashMap<OsString, Option<Metadata>>;

impl Overlay {
    /// It and its copies look at each file on disk once, so they must not outlive the analysis.
    pub fn for_one_analysis() -> Self {
        Self { seen: Some(Arc::default()), ..Self::default() }
    }

    /// Of the file on disk, through any link.
    pub fn metadata(&self, path: &Path) -> Option<Metadata> {
        self.own_metadata(path).and_then(|own| if own.is_symlink() { path.metadata().ok() } else { Some(own) })
    }

    fn own_metadata(&self, path: &Path) -> Option<Metadata> {
        let ask = || path.symlink_metadata().ok();
        let Some(mut seen) = self.seen.as_ref().map(|seen| seen.lock().unwrap()) else { return ask() };
        seen.get(path.as_os_str()).cloned().unwrap_or_else(|| seen.entry(path.into()).or_insert_with(ask).clone())
    }

    pub fn replace(&mut self, path: &Path, text: PathBuf) {
        let path = self.note(path);
        self.texts.insert(path, text);
    }

    /// It is no input, although it is on disk.
    pub fn leave_out(&mut self, path: &Path) {
        let path = self.note(path);
        self.absent.insert(path);
    }

    fn note(&mut self, path: &Path) -> PathBuf {
        let real = real_path(path);
        self.names.extend(real.file_name().map(Into::into));
        real
    }

    /// The real path, unless the name shows that it is none of these. Resolving takes a system call for each part.
    fn candidate(&self, path: &Path) -> Option<PathBuf> {
        let is_link = || self.own_metadata(path).is_some_and(|own| own.is_symlink());
        let is_possible = |name| self.names.contains(name) || !self.names.is_empty() && is_link();
        path.file_name().is_some_and(is_possible).then(|| real_path(path))
    }

    pub fn texts(&self) -> &BTreeMap<PathBuf, PathBuf> {
        &self.texts
    }

    pub fn text_of(&self, path: &Path) -> Option<&Path> {
        self.texts.get(&self.candidate(path)?).map(PathBuf::as_path)
    }

    pub fn leaves_out(&self, path: &Path) -> bool {
        !self.absent.is_empty() && self.candidate(path).is_some_and(|path| self.absent.contains(&path))
    }
}

/// Resolving a path takes a system call for each of its parts, and a project's files lie in few folders.
#[derive(Default)]
pub struct RealFolders(HashMap<PathBuf, Option<PathBuf>>);

impl RealFolders {
    /// As [`Path::canonicalize`], but it asks about each folder once.
    pub fn canonicalize(&mut self, path: &Path) -> Option<PathBuf> {
        match path.parent().zip(path.file_name()) {
            Some((folder, name)) if path.is_absolute() && !path.symlink_metadata().ok()?.is_symlink() => {
                let real = self.0.entry(folder.to_owned()).or_insert_with(|| folder.canonicalize().ok());
                Some(real.as_ref()?.join(name))
            }
            _ => path.canonicalize().ok(),
        }
    }
}

/// Without links, as far as the path exists.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real_path(folder).join(name),
        _ => path.to_owned(),
    })
}
