//! Finds clang and the files that CoreTrace installs, and runs child processes.

pub mod bundle;
mod cancel;
mod clang;
mod doctor;
mod install;
pub mod interrupt;
pub mod line;
mod print;
pub mod process;

pub use cancel::Cancel;
pub use clang::{Language, Toolchain};
pub use doctor::doctor;
pub use install::Install;
pub use interrupt::Scratch;
pub use print::Print;
