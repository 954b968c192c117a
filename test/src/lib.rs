//! What the end-to-end tests and the benchmarks share. They use the tree that `make build` lays out in `target`.

pub mod accuracy;
pub mod browser;
pub mod corpus;
pub mod editor;
pub mod fixture;
pub mod generator;
pub mod libc;
pub mod machine;
pub mod padding;
pub mod scan;
pub mod shapes;
pub mod stack;
pub mod timing;
pub mod workbench;

use std::path::{Path, PathBuf};

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("the crate lies in the checkout")
}

pub fn driver() -> PathBuf {
    checkout().join("target/bin/coretrace-driver")
}

pub fn plugin(llvm_major: u32) -> PathBuf {
    checkout().join(format!("target/lib/coretrace/llvm-{llvm_major}/libcoretrace.so"))
}
