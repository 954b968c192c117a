//! `--only-file`, `--only-dir` and `--only-function`.

use crate::args::ReportArgs;
use crate::files::Base;
use coretrace_finding::words::{bare_name, demangle};
use std::path::{Path, PathBuf};

pub struct Filter {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    functions: Vec<String>,
}

impl Filter {
    pub fn new(args: &ReportArgs, base: &Base) -> Self {
        // A name that is not found from here stands for the end of a path, as `main.c` does for `src/main.c`.
        let locate = |path: &PathBuf| if path.exists() { base.resolve(path) } else { path.clone() };
        Self {
            files: args.only_file.iter().map(locate).collect(),
            folders: args.only_dir.iter().map(locate).collect(),
            functions: args.only_function.iter().flat_map(|list| split_names(list)).collect(),
        }
    }

    pub fn narrows_paths(&self) -> bool {
        !self.files.is_empty() || !self.folders.is_empty()
    }

    pub fn narrows_functions(&self) -> bool {
        !self.functions.is_empty()
    }

    pub fn admits_path(&self, path: &str) -> bool {
        let path = Path::new(path);
        !self.narrows_paths()
            || self.files.iter().any(|file| path.ends_with(file))
            || self.folders.iter().any(|folder| path.ancestors().any(|above| above.ends_with(folder)))
    }

    pub fn admits_function(&self, symbol: &str) -> bool {
        self.functions.is_empty() || names_function(&self.functions, symbol)
    }
}

/// Whether one of `names` is the linker's name, the full C++ name, or an ending of the qualified name.
pub fn names_function(names: &[String], symbol: &str) -> bool {
    let (full, bare) = (demangle(symbol), bare_name(symbol));
    let generic = bare.split('<').next().unwrap_or_default();
    let ends = |known: &str, name: &str| known.strip_suffix(name).is_some_and(|s| s.is_empty() || s.ends_with("::"));
    names.iter().any(|name| [symbol, &full, &bare, generic].iter().any(|known| ends(known, name)))
}

/// Commas part names, but not the parameters of one name.
fn split_names(list: &str) -> Vec<String> {
    if list.contains(['(', '<']) { vec![list.to_owned()] } else { list.split(',').map(|n| n.trim().into()).collect() }
}
