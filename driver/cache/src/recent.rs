//! The entries that a server has used lately, kept in memory.

use crate::{Digest, pack};
use rustc_hash::FxHashMap;
use std::sync::{Arc, Mutex};

/// How many edits can be undone before their results have to be made again.
pub(crate) const SPARE: usize = 32;

#[derive(Debug, Default)]
pub struct Recent {
    entries: Mutex<Entries>,
    /// The last one, decoded: an edit changes little of it.
    pub(crate) pack: Mutex<Option<(Digest, pack::Contents)>>,
}

#[derive(Debug, Default)]
struct Entries {
    /// Each with the last round that used it.
    values: FxHashMap<Digest, (Arc<Vec<u8>>, u64)>,
    round: u64,
}

impl Recent {
    pub(crate) fn get(&self, key: &Digest) -> Option<Arc<Vec<u8>>> {
        let Entries { values, round } = &mut *self.entries.lock().unwrap();
        let (value, used) = values.get_mut(key)?;
        *used = *round;
        Some(value.clone())
    }

    pub(crate) fn put(&self, key: Digest, value: Arc<Vec<u8>>) {
        let Entries { values, round } = &mut *self.entries.lock().unwrap();
        values.insert(key, (value, *round));
    }

    pub fn end_round(&self) {
        let Entries { values, round } = &mut *self.entries.lock().unwrap();
        let mut unused: Vec<_> =
            values.iter().filter(|(_, (_, used))| used < round).map(|(key, (_, used))| (*used, *key)).collect();
        unused.sort_unstable();
        unused.iter().rev().skip(SPARE).for_each(|(_, key)| _ = values.remove(key));
        *round += 1;
    }
}
