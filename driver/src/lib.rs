//! `coretrace-driver` as a library: [`main`] is the whole program, and [`check`] one analysis of what [`parse`] reads.

mod analysis;
mod args;
mod cli;
mod cmake;
mod compat;
mod config;
mod debug;
mod facts;
mod front;
mod git;
mod headers;
mod inputs;
mod lsp;
pub mod mangle;
mod models;
mod objects;
mod programs;
mod project;
mod revision;
mod scan;
mod smt;
mod stack;
mod status;
mod types;
mod unknown;

pub use analysis::analyse;
pub use args::{Args, BuildArgs, CacheArgs, Jobs, ModelArgs, Profile, ScanMode};
pub use cli::{Cli, Command, main, parse};
pub use compat::{CompatArgs, NeedlessArgs};
pub use facts::Facts;
pub use front::{FrontArgs, Ipc, Manual, check};
pub use programs::Program;
pub use project::Project;
pub use scan::Memory;
pub use smt::{Backend as SmtBackend, Mode as SmtMode, SmtArgs};
pub use stack::{Mode, StackArgs, StackCommand};
pub use types::{TypechkCommand, interp::InterpCommand};

use coretrace_finding::Rule;

/// Every rule that the driver can report, by the part that defines it.
pub fn rules() -> [&'static [&'static Rule]; 5] {
    [
        coretrace_analysis::RULES,
        coretrace_analysis::tags::RULES,
        coretrace_stack::RULES,
        scan::warnings::RULES,
        coretrace_dynamic::RULES,
    ]
}
