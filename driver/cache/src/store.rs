//! One file an entry, written whole by a rename and checked when read.

use crate::{Digest, Recent};
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

/// The least time between two marks of one entry's use.
const MARK_EVERY: Duration = Duration::from_secs(600);

/// What the file system spends on even the smallest entry.
const BLOCK: u64 = 4096;

/// The default store keeps nothing.
#[derive(Debug, Default)]
pub struct Store {
    folder: Option<PathBuf>,
    limit: u64,
    failure: OnceLock<io::Error>,
    pub(crate) recent: Option<Arc<Recent>>,
    pub(crate) is_read_only: bool,
}

impl Store {
    /// Keeps at most `limit` bytes in a subfolder of `root`, and touches nothing else there.
    pub fn new(root: &Path, limit: u64) -> Self {
        Self { folder: Some(root.join("coretrace-v1")), limit, ..Self::default() }
    }

    /// Looks in `recent` first, and puts everything there too, or unless it `writes`, only there.
    pub fn behind(self, recent: Arc<Recent>, writes: bool) -> Self {
        Self { recent: Some(recent), is_read_only: !writes, ..self }
    }

    pub fn is_enabled(&self) -> bool {
        self.folder.is_some() || self.recent.is_some()
    }

    /// Why an entry could not be written, if one could not.
    pub fn failure(&self) -> Option<&io::Error> {
        self.failure.get()
    }

    pub fn get<T: DeserializeOwned>(&self, key: &Digest) -> Option<T> {
        let body = self.recent.as_ref().and_then(|recent| recent.get(key)).or_else(|| {
            let body = Arc::new(self.read(key)?);
            self.recent.iter().for_each(|recent| recent.put(*key, body.clone()));
            Some(body)
        })?;
        postcard::from_bytes(&body).ok()
    }

    pub(crate) fn read(&self, key: &Digest) -> Option<Vec<u8>> {
        let mut file = File::open(self.folder.as_ref()?.join(name(key))).ok()?;
        let (mut sum, mut body) = ([0; 32], Vec::new());
        file.read_exact(&mut sum).and_then(|()| file.read_to_end(&mut body)).ok()?;
        if blake3::keyed_hash(key, &body) != sum {
            return None;
        }
        if file.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age > MARK_EVERY) {
            _ = file.set_modified(SystemTime::now());
        }
        Some(body)
    }

    pub fn put(&self, key: &Digest, value: &impl Serialize) {
        let Some(Ok(body)) = self.is_enabled().then(|| postcard::to_stdvec(value)) else { return };
        self.put_on_disk(key, || Some(&body));
        if let Some(recent) = &self.recent {
            recent.put(*key, Arc::new(body));
        }
    }

    pub(crate) fn put_on_disk<B: AsRef<[u8]>>(&self, key: &Digest, body: impl FnOnce() -> Option<B>) {
        if let Some(folder) = self.folder.as_ref().filter(|_| !self.is_read_only)
            && let Some(body) = body()
            && let Err(error) = self.write(folder, key, body.as_ref())
        {
            _ = self.failure.set(error);
        }
    }

    /// The `usage` file is the writers' lock, and holds an upper bound of the entries' size. Space is counted before
    /// it is taken, so a run that is killed cannot make the cache outgrow its limit.
    fn write(&self, folder: &Path, key: &Digest, body: &[u8]) -> io::Result<()> {
        let sum = blake3::keyed_hash(key, body);
        let size = ((body.len() + sum.as_bytes().len()) as u64).next_multiple_of(BLOCK);
        if size > self.limit {
            return Ok(());
        }
        fs::create_dir_all(folder)?;
        let usage = File::options().read(true).write(true).create(true).truncate(false).open(folder.join("usage"))?;
        usage.lock()?;
        let used = match read_usage(&usage) {
            Some(used) if used.saturating_add(size) <= self.limit => used,
            _ => evict(folder, (self.limit / 5 * 4).min(self.limit - size))?,
        } + size;
        usage.write_all_at(&[used.to_le_bytes(), (!used).to_le_bytes()].concat(), 0)?;
        drop(usage);

        let shared = fs::Permissions::from_mode(0o666);
        let mut file = tempfile::Builder::new().prefix("partial-").permissions(shared).tempfile_in(folder)?;
        file.write_all(sum.as_bytes())?;
        file.write_all(body)?;
        match file.persist(folder.join(name(key))) {
            // Another run's eviction may take a file that is still being written.
            Err(failed) if failed.error.kind() != io::ErrorKind::NotFound => Err(failed.error),
            _ => Ok(()),
        }
    }
}

fn name(key: &Digest) -> String {
    blake3::Hash::from_bytes(*key).to_hex().to_string()
}

/// The figure is stored with its complement, which shows damage.
fn read_usage(file: &File) -> Option<u64> {
    let mut halves = [[0; 8]; 2];
    file.read_exact_at(halves.as_flattened_mut(), 0).ok()?;
    let [used, complement] = halves.map(u64::from_le_bytes);
    (used == !complement).then_some(used)
}

/// Keeps the most recently used entries that fit in `room`, and returns their size.
fn evict(folder: &Path, room: u64) -> io::Result<u64> {
    let mut entries = Vec::new();
    for entry in fs::read_dir(folder)?.flatten().filter(|entry| entry.file_name() != "usage") {
        if let Ok(metadata) = entry.metadata() {
            entries.push((metadata.modified()?, metadata.len().next_multiple_of(BLOCK), entry.path()));
        }
    }
    entries.sort_unstable();
    let mut used: u64 = entries.iter().map(|(_, size, _)| size).sum();
    for (_, size, path) in entries {
        if used <= room {
            break;
        }
        _ = fs::remove_file(path);
        used -= size;
    }
    Ok(used)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(root: &Path) -> Vec<PathBuf> {
        fs::read_dir(root.join("coretrace-v1")).unwrap().map(|entry| entry.unwrap().path()).collect()
    }

    #[test]
    fn any_damaged_byte_is_a_miss() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::new(root.path(), 1 << 20);
        store.put(&[1; 32], &"kept");
        let path = root.path().join("coretrace-v1").join(name(&[1; 32]));
        let whole = fs::read(&path).unwrap();
        assert_eq!(store.get::<String>(&[1; 32]).as_deref(), Some("kept"));
        for at in 0..whole.len() {
            let mut flipped = whole.clone();
            flipped[at] ^= 1;
            for damaged in [&flipped, &whole[..at]] {
                fs::write(&path, damaged).unwrap();
                assert_eq!(store.get::<String>(&[1; 32]), None);
            }
        }
    }

    #[test]
    fn an_entry_under_another_name_is_a_miss() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::new(root.path(), 1 << 20);
        store.put(&[1; 32], &"kept");
        let folder = root.path().join("coretrace-v1");
        fs::rename(folder.join(name(&[1; 32])), folder.join(name(&[2; 32]))).unwrap();
        assert_eq!(store.get::<String>(&[2; 32]), None);
    }

    #[test]
    fn the_size_stays_bounded_even_when_the_count_is_lost() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::new(root.path(), 20 * BLOCK);
        for key in 0..100 {
            store.put(&[key; 32], &vec![key; 5000]);
            assert_eq!(store.get(&[key; 32]), Some(vec![key; 5000]));
            assert!(files(root.path()).len() <= 11);
            if key % 7 == 0 {
                fs::write(root.path().join("coretrace-v1/usage"), [0; 16]).unwrap();
            }
        }
        assert!(store.failure().is_none());
    }
}
