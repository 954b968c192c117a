//! Files as they were in another revision, or as they are in an editor.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

/// It knows files by their real paths, so any spelling finds them.
#[derive(Clone, Debug, Default)]
pub struct Overlay {
    /// The file that holds the text to read instead of each.
    texts: BTreeMap<PathBuf, PathBuf>,
    absent: BTreeSet<PathBuf>,
}

impl Overlay {
    pub fn replace(&mut self, path: &Path, text: PathBuf) {
        self.texts.insert(real_path(path), text);
    }

    /// It is no input, although it is on disk.
    pub fn leave_out(&mut self, path: &Path) {
        self.absent.insert(real_path(path));
    }

    pub fn texts(&self) -> &BTreeMap<PathBuf, PathBuf> {
        &self.texts
    }

    pub fn text_of(&self, path: &Path) -> Option<&Path> {
        if self.texts.is_empty() { None } else { self.texts.get(&real_path(path)).map(PathBuf::as_path) }
    }

    pub fn leaves_out(&self, path: &Path) -> bool {
        !self.absent.is_empty() && self.absent.contains(&real_path(path))
    }
}

/// Without links, as far as the path exists.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.file_name()) {
        (Some(folder), Some(name)) => real_path(folder).join(name),
        _ => path.to_owned(),
    })
}
