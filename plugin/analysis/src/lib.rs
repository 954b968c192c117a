//! The static engine. It knows nothing of LLVM, files or processes.

mod api;
mod budget;
mod digests;
mod domain;
mod engine;
mod extents;
mod heap;
mod models;
mod names;
mod parallel;
mod program;
mod refute;
mod report;
mod reuse;
mod rules;
mod schedule;
mod summary;
pub mod tags;
mod threads;
mod trace;

pub use api::*;
pub use extents::extents;
pub use models::Models;
pub use refute::{Formula, Refuter, Verdict};
pub use rules::RULES;
pub use schedule::analyze;
