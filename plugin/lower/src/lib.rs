//! Lowers LLVM IR to our IR, without changing it.

#![allow(clippy::mutable_key_type, reason = "handles hash by address")]

mod body;
mod declarations;
mod files;
mod globals;
mod library;
mod symbols;
mod types;

pub use files::is_system_header;

use coretrace_llvm::front_end::Declared;
use coretrace_llvm::inkwell::module::Module;
use coretrace_llvm::read::Unit;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;

/// Lowers the user's definitions and all that they reach. Headers under `system_directories` count as the system's,
/// as do those in the usual places.
pub fn lower(module: &Module, declared: &Declared, system_directories: &[PathBuf]) -> coretrace_ir::Module {
    symbols::Lowering::new(Unit::new(module), declared, system_directories).run()
}

/// Runs `work`, and turns a panic into its message.
pub fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        format!("internal error: {}", message.unwrap_or("no message"))
    })
}
