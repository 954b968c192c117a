//! Reads compile databases, and turns their commands into ones that clang can safely run.

mod command;
mod compiler;
mod database;
mod flags;
mod modules;
mod native;
mod paths;
mod refusal;
mod shell;
mod trust;

pub use command::{Given, Refusal, Unit};
pub use compiler::Compilers;
pub use coretrace_toolchain::line::Kind;
pub use database::{Database, FILE_NAME, find};
pub use flags::{OPENMP, anchored, for_clang, include_folders};
pub use modules::Modules;
pub use native::{Compiler, Native};
pub use paths::{PathMap, Replacement, resolve};
pub use refusal::refused_flags;
