//! Reads compile databases, and turns their commands into ones that clang can safely run.

mod command;
mod compiler;
mod database;
mod flags;
mod native;
mod paths;
mod refusal;
mod trust;

pub use command::{Kind, Refusal, Unit};
pub use compiler::Compilers;
pub use database::{Database, FILE_NAME, find};
pub use flags::include_folders;
pub use native::{Compiler, Native};
pub use paths::{PathMap, Replacement, resolve};
pub use refusal::refused_flags;
