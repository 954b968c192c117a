//! A bounded cache on disk that several runs can share. Whatever is missing, stale or damaged is simply a miss.

mod files;
mod names;
mod pack;
mod parsed;
mod recent;
mod store;

pub use files::{Files, Snapshot, Stamp};
pub use pack::Pack;
pub use parsed::Parsed;
pub use recent::Recent;
pub use store::Store;

use serde::Serialize;

pub type Digest = [u8; 32];

/// Values that differ never share a digest, however their parts are cut.
pub fn digest(value: &impl Serialize) -> Digest {
    blake3::hash(&postcard::to_stdvec(value).expect("a key has no unsized or failing parts")).into()
}

pub fn digest_bytes(bytes: &[u8]) -> Digest {
    blake3::hash(bytes).into()
}
