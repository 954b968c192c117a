//! What the plugin and the driver call.

use coretrace_finding::{Finding, Place};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ModelFormat {
    /// `--model`
    Native,
    /// `--resource-model`
    Resource,
    /// `--escape-model`
    Escape,
    /// `--buffer-model`
    Buffer,
}

#[derive(Debug, PartialEq, Eq)]
pub struct ModelError {
    pub line: usize,
    pub message: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Profile {
    Fast,
    #[default]
    Full,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub profile: Profile,
    /// Also report advice.
    pub advice: bool,
    /// Leave out the concurrency rules.
    pub without_concurrency: bool,
    /// Also report faults that lie wholly in system headers.
    pub system: bool,
    /// The modules are all of the user's code, so a global that none of them writes keeps its first value.
    pub whole_program: bool,
    /// The modules are one of the programs or libraries of a project, all of whose code is scanned.
    pub whole_project: bool,
    /// Use rayon's current pool. Otherwise no thread is started.
    pub parallel: bool,
    /// The size of the stack, if it is not [`USUAL_STACK`].
    pub stack_limit: Option<u64>,
    /// Keep the paths to each finding, for a [`Refuter`](crate::Refuter). `analyze` sets it.
    pub formulas: bool,
    /// Keep the findings that were dropped, and the text of each summary. The cache is not used.
    pub explains: bool,
}

/// The stack of a Linux process, in bytes.
pub const USUAL_STACK: u64 = 8 << 20;

/// An `alloca` block or a variable-length array.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The place of its module among those that were given.
    pub module: usize,
    pub function: coretrace_ir::SymbolId,
    pub inst: coretrace_ir::InstId,
    /// The most bytes that it has in any run, if that is known.
    pub most: Option<u64>,
}

/// What a [`Cache`] holds, without a copy.
pub type Bytes = Arc<[u8]>;

/// Keeps each function's summary and findings between runs. Keys are digests of content.
pub trait Cache: Sync {
    /// Of the content of the module at this place among those that were given.
    fn digest(&self, module: usize) -> [u8; 32];
    fn get(&self, key: &[u8; 32]) -> Option<Bytes>;
    fn put(&self, key: [u8; 32], value: Vec<u8>);
}

/// A function that was not analysed to its end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Unfinished {
    pub place: Place,
    pub reason: String,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Outcome {
    /// Sorted, and without repeats.
    pub findings: Vec<Finding>,
    /// How many functions outside system headers were analysed, and how many of those came from the cache.
    pub functions: usize,
    pub reused: usize,
    pub unfinished: Vec<Unfinished>,
    /// Searches that could not be made at all.
    pub caveats: Vec<String>,
    /// How many findings were dropped because every path to them was refuted.
    pub refuted: usize,
    /// Only with [`Options::explains`]. Both are sorted.
    pub dropped: Vec<Dropped>,
    pub summaries: Vec<(Place, String)>,
}

/// A finding that is not reported.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Dropped {
    pub finding: Finding,
    /// The name of what dropped it.
    pub filter: String,
}
