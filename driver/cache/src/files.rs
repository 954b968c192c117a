//! Tells whether the files that a compile read are as they were.

use crate::names::{self, Tree};
use crate::{Digest, digest_bytes};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::hash::Hash;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

/// Changes whenever a file does. The time of the last change of status is one that no tool can set back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    size: u64,
    inode: u64,
    changed: (i64, i64),
}

impl Stamp {
    pub fn of(path: &Path) -> Option<Self> {
        Self::new(fs::metadata(path).ok()?)
    }

    /// `None` for anything but a regular file.
    pub fn new(file: fs::Metadata) -> Option<Self> {
        file.is_file().then(|| Self { size: file.len(), inode: file.ino(), changed: (file.ctime(), file.ctime_nsec()) })
    }

    pub(crate) fn is_before(&self, moment: SystemTime) -> bool {
        // Some file systems round times down by as much as two seconds.
        let (seconds, nanoseconds) = if self.changed.1 == 0 { (self.changed.0 + 2, 0) } else { self.changed };
        SystemTime::UNIX_EPOCH + Duration::new(seconds.max(0) as u64, nanoseconds as u32) < moment
    }
}

/// What one compile read.
#[derive(Debug, Serialize, Deserialize)]
pub struct Snapshot {
    files: Vec<(PathBuf, Stamp, Digest)>,
    /// Where it looked for files and under which names, and a digest of which of those existed.
    folders: Vec<PathBuf>,
    names: Vec<String>,
    found: Digest,
}

impl Snapshot {
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.files.iter().map(|(path, ..)| path.as_path())
    }
}

/// One run's view of the file system. Most headers are read by many compiles, and are looked at once.
#[derive(Default)]
pub struct Files {
    stamps: Memo<PathBuf, Option<Stamp>>,
    digests: Memo<(PathBuf, Stamp), Option<Digest>>,
    names: Memo<Digest, Option<Arc<[String]>>>,
    listings: Memo<PathBuf, Arc<[OsString]>>,
}

impl Files {
    /// Records the files that a compile with these `flags` read, searching `folders`. It is `None` if one has changed
    /// since the compile `began`, for then nobody knows which contents it saw.
    pub fn snapshot(
        &self,
        read: Vec<PathBuf>,
        mut folders: Vec<PathBuf>,
        flags: &[String],
        began: SystemTime,
    ) -> Option<Snapshot> {
        let file = |path: PathBuf| {
            let stamp = Stamp::of(&path).filter(|stamp| stamp.is_before(began))?;
            let digest = self.digest(&path, stamp)?;
            Some((path, stamp, digest))
        };
        let files: Vec<_> = read.into_iter().map(file).collect::<Option<_>>()?;
        // A quoted name is first sought beside the file that includes it.
        let own = files
            .iter()
            .map(|(path, ..)| path)
            .filter(|path| !path.starts_with("/usr/include") && !path.starts_with("/usr/lib"));
        folders.extend(own.filter_map(|path| Some(path.parent()?.to_owned())));
        folders.sort_unstable();
        folders.dedup();

        let mut names: BTreeSet<_> =
            flags.iter().filter(|flag| flag.starts_with("-D")).flat_map(|it| names::in_line(it)).collect();
        for (path, _, digest) in &files {
            let written = self.names.get(digest, || Some(names::in_directives(&fs::read(path).ok()?).into()))?;
            names.extend(written.iter().cloned());
            // A macro may have put the name together.
            let searched =
                path.ancestors().filter(|above| folders.binary_search_by(|it| it.as_path().cmp(above)).is_ok());
            names.extend(searched.filter_map(|folder| Some(path.strip_prefix(folder).ok()?.to_str()?.to_owned())));
        }
        let names = Vec::from_iter(names);
        Some(Snapshot { found: self.found(&names, &folders), files, folders, names })
    }

    /// A file that was only touched, or checked out again, is unchanged.
    pub fn unchanged(&self, snapshot: &Snapshot) -> bool {
        let same = |(path, stamp, digest): &(PathBuf, Stamp, Digest)| {
            let now = self.stamps.get(path, || Stamp::of(path));
            now.is_some_and(|now| now == *stamp || self.digest(path, now) == Some(*digest))
        };
        snapshot.files.iter().all(same) && self.found(&snapshot.names, &snapshot.folders) == snapshot.found
    }

    fn digest(&self, path: &Path, stamp: Stamp) -> Option<Digest> {
        self.digests.get(&(path.to_owned(), stamp), || {
            let digest = digest_bytes(&fs::read(path).ok()?);
            (Stamp::of(path)? == stamp).then_some(digest)
        })
    }

    fn found(&self, names: &[String], folders: &[PathBuf]) -> Digest {
        let (names, mut hasher) = (Tree::of(names), blake3::Hasher::new());
        folders.iter().for_each(|folder| self.add_found(folder, &names, &mut hasher));
        if let Some(absolute) = names.below.get(OsStr::new("/")) {
            self.add_found(&PathBuf::from("/"), absolute, &mut hasher);
        }
        hasher.finalize().into()
    }

    fn add_found(&self, folder: &PathBuf, names: &Tree, hasher: &mut blake3::Hasher) {
        let listing = self.listings.get(folder, || {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let mut listing: Vec<_> = entries.map(|entry| entry.file_name()).chain(["..".into()]).collect();
            listing.sort_unstable();
            listing.into()
        });
        for (part, rest) in listing.iter().filter_map(|part| Some((part, names.below.get(part.as_os_str())?))) {
            if rest.is_name {
                hasher
                    .update(folder.as_os_str().as_encoded_bytes())
                    .update(b"/")
                    .update(part.as_encoded_bytes())
                    .update(b"\0");
            }
            if !rest.below.is_empty() {
                self.add_found(&folder.join(part), rest, hasher);
            }
        }
    }
}

struct Memo<K, V>(Mutex<FxHashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Memo<K, V> {
    fn get(&self, key: &K, compute: impl FnOnce() -> V) -> V {
        let known = self.0.lock().unwrap().get(key).cloned();
        known.unwrap_or_else(|| {
            let value = compute();
            self.0.lock().unwrap().insert(key.clone(), value.clone());
            value
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn later() -> SystemTime {
        SystemTime::now() + Duration::from_secs(5)
    }

    #[test]
    fn only_other_contents_or_a_rival_header_are_a_change() {
        let root = tempfile::tempdir().unwrap();
        let at = |name: &str| root.path().join(name);
        ["first/lib", "second/lib"].iter().for_each(|folder| fs::create_dir_all(at(folder)).unwrap());
        fs::write(at("second/lib/a.h"), "one").unwrap();
        let folders = vec![at("first"), at("second")];
        let snapshot = Files::default().snapshot(vec![at("second/lib/a.h")], folders, &[], later()).unwrap();
        let after = |name: &str, text: &str| {
            fs::write(at("new"), text).unwrap();
            fs::rename(at("new"), at(name)).unwrap();
            Files::default().unchanged(&snapshot)
        };
        assert!(!after("second/lib/a.h", "two"));
        assert!(after("second/lib/a.h", "one"));
        assert!(after("first/lib/unrelated.h", "one"));
        assert!(!after("first/lib/a.h", "one"));
    }

    #[test]
    fn a_file_saved_during_the_compile_is_not_recorded() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let began = SystemTime::now() - Duration::from_secs(5);
        assert!(Files::default().snapshot(vec![file.path().to_owned()], Vec::new(), &[], began).is_none());
    }
}
