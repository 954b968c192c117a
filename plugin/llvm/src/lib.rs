//! The boundary with LLVM: inkwell, and safe calls for what it lacks. The plugin's `unsafe` is all in this crate.

#![allow(unsafe_code, reason = "calls into LLVM's C API and the C++ bridge")]

mod bridge;
pub mod front_end;
pub mod host;
pub mod output;
#[macro_use]
pub mod read;

pub mod edit;

pub use inkwell;
