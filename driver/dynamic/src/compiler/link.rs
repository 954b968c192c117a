//! The linker's arguments that bring the runtime.
//!
//! The runtime defines many of libc's functions. A link that met those first would no longer take a program's own
//! versions from its archives, and one that hides the executable's symbols would keep them from its libraries.

use super::line::{Line, Product};
use std::ffi::{OsStr, OsString};
use std::path::Path;

/// The linker's options that can hide a symbol that the executable defines.
const HIDING: [&str; 2] = ["-version-script", "-exclude-libs"];

pub struct LinkArgs {
    /// To go before the user's, and after them.
    pub first: Vec<OsString>,
    pub last: Vec<OsString>,
}

impl LinkArgs {
    /// A program holds the runtime and exports it, unless its link may hide that. `runtime` is the archive.
    pub fn of(runtime: &Path, line: &Line) -> Self {
        if line.product() != Product::Program || HIDING.iter().any(|option| line.mentions(option)) {
            return Self { first: shared(runtime, line.product()), last: Vec::new() };
        }
        let exports = OsString::from_iter([OsStr::new("--dynamic-list="), &file(runtime, "exports")]);
        Self {
            first: vec![file(runtime, "o"), search_path(runtime)],
            last: vec!["--push-state".into(), "--whole-archive".into(), runtime.into(), "--pop-state".into(), exports],
        }
    }
}

fn file(runtime: &Path, extension: &str) -> OsString {
    runtime.with_extension(extension).into_os_string()
}

fn search_path(runtime: &Path) -> OsString {
    OsString::from_iter([OsStr::new("-rpath="), runtime.parent().unwrap_or(runtime).as_os_str()])
}

/// Names the shared runtime, in a way that is right whatever else the link has. In a library it serves only when the
/// program holds no runtime.
pub fn shared(runtime: &Path, product: Product) -> Vec<OsString> {
    if product == Product::Unlinked {
        return Vec::new();
    }
    let mut args = Vec::from_iter((product == Product::Program).then(|| file(runtime, "o")));
    args.extend(["--push-state".into(), "--no-as-needed".into(), file(runtime, "stub"), "--pop-state".into()]);
    args.push(search_path(runtime));
    args
}
