//! What a server has made of files, for as long as they stay as they are.

use crate::Stamp;
use rustc_hash::FxHashMap;
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

/// A file system's clock may tick this seldom, so a younger file can change again and keep its stamp.
const TICK: Duration = Duration::from_millis(20);

pub struct Parsed<T>(Mutex<FxHashMap<OsString, (Stamp, Arc<T>)>>);

impl<T> Default for Parsed<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T> std::fmt::Debug for Parsed<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Parsed")
    }
}

impl<T> Parsed<T> {
    /// Calls `parse` only if `file` has a new stamp. A failure is not kept.
    pub fn get<E>(&self, file: &Path, stamp: Option<Stamp>, parse: impl FnOnce() -> Result<T, E>) -> Result<Arc<T>, E> {
        let stamp = stamp.filter(|stamp| stamp.is_before(SystemTime::now() - TICK));
        if let Some((_, known)) = self.0.lock().unwrap().get(file.as_os_str()).filter(|(of, _)| Some(*of) == stamp) {
            return Ok(known.clone());
        }
        let parsed = Arc::new(parse()?);
        if let Some(stamp) = stamp {
            self.0.lock().unwrap().insert(file.into(), (stamp, parsed.clone()));
        }
        Ok(parsed)
    }

    pub fn clear(&self) {
        self.0.lock().unwrap().clear();
    }
}
