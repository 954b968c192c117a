//! Carries what the front end has read of a source to the compile that lowers its bitcode.

use crate::settings::Settings;
use coretrace_llvm::front_end::{self, Declared};

pub fn is_saved() -> bool {
    Settings::read().is_ok_and(|settings| settings.save_declarations.is_some())
}

/// Whoever asked takes a missing file to mean that the source must be compiled with the plugin.
pub fn save(declared: &Declared) {
    let path = Settings::read().ok().and_then(|settings| settings.save_declarations);
    if let (Some(path), Ok(bytes)) = (path, postcard::to_stdvec(declared)) {
        _ = std::fs::write(path, bytes);
    }
}

pub fn take(settings: &Settings) -> Result<Declared, String> {
    let Some(path) = &settings.declarations else { return Ok(front_end::take()) };
    let unreadable = |why: &dyn std::fmt::Display| format!("cannot read the declarations {}: {why}", path.display());
    postcard::from_bytes(&std::fs::read(path).map_err(|why| unreadable(&why))?).map_err(|why| unreadable(&why))
}
