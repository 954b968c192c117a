//! The benchmarks. Each measures CoreTrace beside what it is compared with, in one run.

mod analysis;
mod cache;
mod editor;
mod growth;
mod interfaces;
mod million;
mod runtime;
mod threads;
mod vtable;

use coretrace_test::scan;
use coretrace_test::timing::{Cost, cost_and_peak};
use std::path::Path;

#[derive(clap::Subcommand)]
pub enum Bench {
    /// A cold scan and the bare plugin, beside plain compiles and clang's analyzer
    Static(analysis::Args),
    /// A re-run and a one-file edit beside a cold scan, and a small file beside its compile
    Cache(cache::Args),
    /// Edits in the language server, beside syntax checks
    Editor(editor::Args),
    /// Scans of generated projects, each beside one of a tenth of its size
    Growth(growth::Args),
    /// Every command and format, on a small input and on large ones
    Interfaces(interfaces::Args),
    /// A million lines of real code in one scan, with one job and with two
    Million,
    /// Instrumented programs beside plain ones and AddressSanitizer's
    Runtime(runtime::Args),
    /// Scans with the concurrency rules beside scans without, and of generated projects with many locks
    Threads(threads::Args),
    /// The vtable module beside clang's -fsanitize=vptr
    Vtable(vtable::Args),
}

pub fn run(bench: &Bench) -> anyhow::Result<()> {
    match bench {
        Bench::Static(args) => analysis::run(args),
        Bench::Cache(args) => cache::run(args),
        Bench::Editor(args) => editor::run(args),
        Bench::Growth(args) => growth::run(args),
        Bench::Interfaces(args) => interfaces::run(args),
        Bench::Million => million::run(),
        Bench::Runtime(args) => runtime::run(args),
        Bench::Threads(args) => threads::run(args),
        Bench::Vtable(args) => vtable::run(args),
    }
}

/// Scans the database in `folder` with an empty cache. Gives the peak in MiB too.
fn cold_scan(folder: &Path, flags: &[&str]) -> anyhow::Result<(Cost, f64)> {
    let (cache, clang) = (tempfile::tempdir()?, format!("--clang={}", crate::peers::newest_clang()));
    cost_and_peak(scan::command(folder).args(["--compdb=.", &clang, "--cache-dir"]).arg(cache.path()).args(flags))
}
