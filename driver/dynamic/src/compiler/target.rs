//! The machine that a command builds for, and its runtime.

use super::line::Line;
use anyhow::Result;
use coretrace_abi::machine::Machine;
use coretrace_toolchain::Install;
use std::ffi::OsStr;
use std::path::PathBuf;

pub enum Target {
    Here,
    /// Another processor that has a runtime.
    Cross(Machine),
    /// As the line names it.
    Unsupported(String),
}

impl Target {
    pub fn of(line: &Line) -> Self {
        let width = line.options().filter(|option| ["-m16", "-m32", "-mx32", "-m64"].contains(option)).last();
        let triple = line.value("--target=").or(line.value("-target")).map(OsStr::to_string_lossy);
        match (triple.as_deref().map(|triple| (triple, Machine::of_triple(triple))), width) {
            (Some((triple, None)), _) => Self::Unsupported(triple.to_owned()),
            (_, Some(width)) if width != "-m64" => Self::Unsupported(width.to_owned()),
            (Some((_, Some(machine))), _) if Some(machine) != Machine::OWN => Self::Cross(machine),
            _ => Self::Here,
        }
    }

    /// The runtime's archive, or why the code goes uninstrumented. Only for this machine is it an error to have none.
    pub fn runtime(&self, install: &Install) -> Result<Result<PathBuf, String>> {
        Ok(match self {
            Self::Here => install.require_runtime().map(|()| Ok(install.runtime()))?,
            Self::Cross(machine) => install.cross_runtime(machine.name()).ok_or_else(|| {
                let cure = if *machine == Machine::AArch64 { "; `make arm64-runtime install` adds it" } else { "" };
                format!("the runtime for {} is not installed{cure}", machine.name())
            }),
            Self::Unsupported(name) => Err(format!("the runtime does not support {name}")),
        })
    }

    /// The loop vectoriser must keep to vectors whose every lane can be checked.
    pub fn clang_flags(&self) -> &'static [&'static str] {
        let machine = if let Self::Cross(machine) = self { Some(*machine) } else { Machine::OWN };
        match machine {
            Some(Machine::AArch64) => &["-Xclang", "-mllvm", "-Xclang", "-scalable-vectorization=off"],
            _ => &[],
        }
    }
}
