//! Reads the text files that users give, however their editors saved them.

mod overlay;

pub use overlay::{Overlay, RealFolders, real_path};

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

/// In MiB. A baseline of a million findings fits.
const USUAL_LIMIT: u64 = 512;

pub fn read_text(path: &Path) -> io::Result<String> {
    read_text_within(path, USUAL_LIMIT)
}

/// Refuses a file of more MiB than `limit`, or a pipe that goes on for longer.
pub fn read_text_within(path: &Path, limit: u64) -> io::Result<String> {
    let (file, most, mut bytes) = (File::open(path)?, limit << 20, Vec::new());
    if file.metadata()?.len() > most || file.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it is larger than the limit of {limit} MiB")));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}
