//! `--print`: the paths that build scripts ask for.

use crate::{Install, Toolchain};
use anyhow::Result;
use std::path::{Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Print {
    /// The plugin for the clang in use
    Plugin,
    /// The runtime's static library
    Runtime,
    /// The clang in use
    Clang,
    /// The CMake toolchain file
    Toolchain,
    /// The folder for find_package(CoreTrace)
    CmakeDir,
    /// The folder of coretrace.h
    IncludeDir,
    /// The folder of coretrace-cc and the driver's other names
    BinDir,
}

impl Print {
    /// `choice` is the value of `--clang`.
    pub fn path(self, choice: Option<&Path>) -> Result<PathBuf> {
        Ok(match self {
            Self::Plugin => Toolchain::find(choice)?.plugin(),
            Self::Clang => Toolchain::find(choice)?.clang,
            Self::Runtime => {
                let install = Install::current()?;
                install.require_runtime()?;
                install.runtime()
            }
            Self::Toolchain => Install::current()?.toolchain_file(),
            Self::CmakeDir => Install::current()?.cmake_dir(),
            Self::IncludeDir => Install::current()?.include_dir(),
            Self::BinDir => Install::current()?.bin_dir(),
        })
    }
}
