//! Where CoreTrace's own files lie.

use anyhow::{Context, Result, bail, ensure};
use std::ops::RangeInclusive;
use std::path::PathBuf;

/// The releases of LLVM that the plugin can be built for.
pub const LLVM_MAJORS: RangeInclusive<u32> = 19..=22;

/// The installed tree, which may have been moved. Cargo's `target` folder is laid out as one too.
#[derive(Clone, Debug)]
pub struct Install {
    root: PathBuf,
}

impl Install {
    /// The tree that holds the running program or that it carries, or the one that `CT_HOME` names, as for a program
    /// that embeds the driver.
    pub fn current() -> Result<Self> {
        if let Some(home) = std::env::var_os("CT_HOME").filter(|home| !home.is_empty()) {
            return Ok(Self { root: std::path::absolute(home)? });
        }
        let program = std::env::current_exe().context("cannot find the running program")?;
        if let Some(bundle) = crate::bundle::CARRIED.get() {
            return Ok(Self { root: bundle.root(&program)? });
        }
        let root = program.ancestors().nth(2).context("the running program is not in an installed tree")?;
        Ok(Self { root: root.to_owned() })
    }

    pub fn plugin(&self, llvm_major: u32) -> PathBuf {
        self.root.join(format!("lib/coretrace/llvm-{llvm_major}/libcoretrace.so"))
    }

    /// The clang that the archive of `make dist` brings.
    pub fn clang(&self, llvm_major: u32) -> Option<PathBuf> {
        Some(self.plugin(llvm_major).with_file_name("bin/clang")).filter(|clang| clang.is_file())
    }

    pub fn bin_dir(&self) -> PathBuf {
        self.root.join("bin")
    }

    /// The releases of LLVM that this tree has a plugin for, newest first.
    pub fn plugin_majors(&self) -> Vec<u32> {
        LLVM_MAJORS.rev().filter(|&major| self.plugin(major).is_file()).collect()
    }

    pub(crate) fn lib_dir(&self) -> PathBuf {
        self.root.join("lib/coretrace")
    }

    pub fn runtime(&self) -> PathBuf {
        self.lib_dir().join("libcoretrace_rt.a")
    }

    /// The runtime for another processor, such as `aarch64`, if this tree has one.
    pub fn cross_runtime(&self, processor: &str) -> Option<PathBuf> {
        Some(self.lib_dir().join(processor).join("libcoretrace_rt.a")).filter(|runtime| runtime.is_file())
    }

    /// Whether `make` has left the runtime out, as it does on a host that the runtime does not support.
    pub fn omits_runtime(&self) -> bool {
        self.lib_dir().join("no-runtime").exists()
    }

    pub fn require_runtime(&self) -> Result<()> {
        if self.runtime().is_file() {
            return Ok(());
        }
        ensure!(
            !self.omits_runtime(),
            "checks at run time need the runtime, which is built only on x86-64 and AArch64 Linux with glibc"
        );
        bail!("{} is missing; run `make install` again", self.runtime().display())
    }

    pub fn cmake_dir(&self) -> PathBuf {
        self.root.join("lib/cmake/CoreTrace")
    }

    pub fn toolchain_file(&self) -> PathBuf {
        self.cmake_dir().join("toolchain.cmake")
    }

    pub fn include_dir(&self) -> PathBuf {
        self.root.join("include")
    }

    /// Other analyzers that come with this tree.
    pub fn libexec_dir(&self) -> PathBuf {
        self.root.join("libexec/coretrace")
    }
}
