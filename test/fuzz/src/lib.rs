//! What the fuzz targets share. `test/fuzz/run` makes the sample that they read.

use coretrace_analysis::{Models, Options, Outcome};
use coretrace_ir::{Module, facts};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use tempfile::TempDir;

static SCRATCH: LazyLock<TempDir> = LazyLock::new(|| tempfile::tempdir().expect("a temporary folder"));

pub static MODELS: LazyLock<Models> = LazyLock::new(Models::shipped);

/// A small program, for what has been parsed to be used on.
pub static SAMPLE: LazyLock<Vec<Module>> = LazyLock::new(|| {
    let file = std::env::var_os("CT_FUZZ_SAMPLE").expect("CT_FUZZ_SAMPLE names a file of facts");
    facts::decode(&std::fs::read(file).expect("the sample can be read")).expect("the sample is valid")
});

pub fn scratch() -> &'static Path {
    SCRATCH.path()
}

/// A file of this name in [`scratch`], which holds the bytes.
pub fn saved(name: &str, bytes: &[u8]) -> PathBuf {
    let file = scratch().join(name);
    std::fs::write(&file, bytes).expect("the scratch folder can be written");
    file
}

pub fn analyse(modules: &[Module], models: &Models) -> Outcome {
    let options = Options { advice: true, whole_program: true, ..Options::default() };
    coretrace_analysis::analyze(Vec::from_iter(modules)[..].into(), models, options, None, None)
}
