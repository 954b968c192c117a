//! All that depends on the processor or on the kernel. Another processor needs a sibling of `x86_64.rs`.

pub mod loader;
pub mod maps;
pub mod sys;
#[macro_use]
mod x86_64;

pub use x86_64::*;

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("the runtime supports only x86-64 Linux");
