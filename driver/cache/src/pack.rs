//! Many small values in one entry of the store: read at the first look-up, and written once.

use crate::recent::SPARE;
use crate::{Digest, Store};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use serde_bytes::{ByteArray, ByteBuf};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

pub struct Pack<'a> {
    store: &'a Store,
    key: Digest,
    contents: Mutex<Option<Contents>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Contents {
    /// Each value, and the last run that used it.
    values: FxHashMap<ByteArray<32>, (Value, u64)>,
    run: u64,
    /// The most bytes that one run has used.
    peak: usize,
    #[serde(skip)]
    changed: bool,
    /// The values that were made for text that is not saved.
    #[serde(skip)]
    drafts: FxHashSet<ByteArray<32>>,
}

#[derive(Debug, Deserialize)]
#[serde(from = "ByteBuf")]
struct Value(Arc<[u8]>);

impl From<ByteBuf> for Value {
    fn from(bytes: ByteBuf) -> Self {
        Self(bytes.into_vec().into())
    }
}

impl Serialize for Value {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}

impl<'a> Pack<'a> {
    pub fn new(store: &'a Store, key: Digest) -> Self {
        Self { store, key, contents: Mutex::new(None) }
    }

    pub fn get(&self, key: &Digest) -> Option<Arc<[u8]>> {
        let mut contents = self.load();
        let Contents { values, run, .. } = contents.as_mut()?;
        let (value, used) = values.get_mut(&ByteArray::new(*key))?;
        *used = *run;
        Some(value.0.clone())
    }

    pub fn put(&self, key: Digest, value: Vec<u8>) {
        if let Some(contents) = self.load().as_mut() {
            contents.values.insert(key.into(), (Value(value.into()), contents.run));
            contents.changed = true;
            contents.drafts.extend(self.store.is_read_only.then_some(ByteArray::new(key)));
        }
    }

    pub fn save(self) {
        let Some(mut contents) = self.contents.into_inner().unwrap() else { return };
        if std::mem::take(&mut contents.changed) {
            contents.drop_old_drafts();
            contents.trim();
            // A buffer that grew by doubling would set the peak of a large scan's memory.
            self.store.put_on_disk(&self.key, || {
                let room = Vec::with_capacity(postcard::experimental::serialized_size(&contents).ok()?);
                postcard::to_extend(&contents, room).ok()
            });
        }
        if let Some(recent) = &self.store.recent {
            *recent.pack.lock().unwrap() = Some((self.key, contents));
        }
    }

    fn load(&self) -> MutexGuard<'_, Option<Contents>> {
        let mut contents = self.contents.lock().unwrap();
        contents.get_or_insert_with(|| {
            let recent = self.store.recent.as_ref().and_then(|recent| recent.pack.lock().unwrap().take());
            let recent = recent.filter(|(key, _)| *key == self.key).map(|(_, contents)| contents);
            let stored = recent.or_else(|| postcard::from_bytes(&self.store.read(&self.key)?).ok()).unwrap_or_default();
            Contents { run: stored.run + 1, ..stored }
        });
        contents
    }
}

impl Contents {
    /// Every keystroke makes some, and few are wanted again.
    fn drop_old_drafts(&mut self) {
        let Self { values, drafts, run, .. } = self;
        let old = drafts.extract_if(|key| values.get(key).is_none_or(|(_, used)| used + (SPARE as u64) < *run));
        old.collect::<Vec<_>>().iter().for_each(|key| _ = values.remove(key));
    }

    /// A run may have needed only some programs, so it keeps the newest of what it did not use, up to twice the peak.
    fn trim(&mut self) {
        let mut by_run: BTreeMap<u64, usize> = BTreeMap::new();
        self.values
            .iter()
            .for_each(|(key, (value, used))| *by_run.entry(*used).or_default() += key.len() + value.0.len());
        self.peak = self.peak.max(by_run.get(&self.run).copied().unwrap_or(0));
        let mut size = 0;
        let too_old = by_run.into_iter().rev().find(|(_, bytes)| {
            size += bytes;
            size > 2 * self.peak
        });
        if let Some((too_old, _)) = too_old {
            self.values.retain(|_, (_, used)| *used > too_old);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_edits_leave_behind_does_not_pile_up() {
        let store = Store::default().behind(Arc::default(), false);
        for run in 0..100 {
            let pack = Pack::new(&store, [0; 32]);
            if pack.get(&[255; 32]).is_none() {
                assert_eq!(run, 0, "a value that is in use has gone");
                pack.put([255; 32], vec![0; 1 << 20]);
            }
            pack.put([run; 32], vec![run]);
            pack.save();
        }
        let pack = Pack::new(&store, [0; 32]);
        assert_eq!((0..100).filter(|&run| pack.get(&[run; 32]).is_some()).count(), SPARE + 1);
    }

    #[test]
    fn values_outlive_a_run_and_the_stalest_go_first() {
        let root = tempfile::tempdir().unwrap();
        let store = Store::new(root.path(), 1 << 20);
        for run in 1..=6 {
            let pack = Pack::new(&store, [0; 32]);
            match run {
                1 => pack.put([100; 32], vec![7; 10]),
                _ => assert_eq!(pack.get(&[100; 32]).unwrap()[..], [7; 10]),
            }
            pack.put([run; 32], vec![run; 10]);
            pack.save();
        }
        let pack = Pack::new(&store, [0; 32]);
        assert_eq!((1..=6).filter(|&run| pack.get(&[run; 32]).is_some()).collect::<Vec<_>>(), [4, 5, 6]);
    }
}
