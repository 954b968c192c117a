//! Chooses the clang to use. This runs before every compile, so it starts no process where a path tells the release.

use crate::install::{Install, LLVM_MAJORS};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

/// The compiler driver to behave as: `cc`, or `c++`, which reads `.c` as C++ and links the C++ library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
}

/// A clang, and the plugin built for it.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub install: Install,
    /// Absolute, with links left as they are.
    pub clang: PathBuf,
    pub major: u32,
}

impl Toolchain {
    /// The clang that `choice` (`--clang`) names, else `CT_CLANG`, else the tree's own, else `clang`, else the newest
    /// `clang-N`, among those that have a plugin. A choice is a path, a name on `PATH` or a release number.
    pub fn find(choice: Option<&Path>) -> Result<Self> {
        let install = Install::current()?;
        let majors = install.plugin_majors();
        if majors.is_empty() {
            let folder = install.lib_dir().display().to_string();
            bail!("no plugin is installed under {folder}; run `make install` again, or name its tree in CT_HOME");
        }
        let from_environment = std::env::var_os("CT_CLANG").filter(|name| !name.is_empty()).map(PathBuf::from);
        let (clang, major) = match choice.or(from_environment.as_deref()) {
            Some(name) => named(&install, name)?,
            None => installed(&install, &majors).with_context(|| {
                format!(
                    "found no clang {} on PATH; install one (apt install clang-{}), or name it with --clang or CT_CLANG",
                    either(&majors),
                    majors[0]
                )
            })?,
        };
        if !majors.contains(&major) {
            let cure = match LLVM_MAJORS.contains(&major) {
                true => {
                    format!("install llvm-{major}-dev and libclang-{major}-dev and run `make install` again, or choose")
                }
                false => "choose".to_owned(),
            };
            bail!(
                "{} is clang {major}, and this CoreTrace has a plugin for clang {} only; \
                 {cure} another with --clang or CT_CLANG",
                clang.display(),
                either(&majors)
            );
        }
        Ok(Self { install, clang, major })
    }

    pub fn plugin(&self) -> PathBuf {
        self.install.plugin(self.major)
    }

    /// clang, with no arguments but the one that sets its language.
    pub fn command(&self, language: Language) -> Command {
        let mut command = Command::new(&self.clang);
        command.arg(match language {
            Language::C => "--driver-mode=gcc",
            Language::Cxx => "--driver-mode=g++",
        });
        command
    }

    /// The arguments that load the plugin and give it `flags`, each written as `-coretrace-scan`. They reach only
    /// the compiler proper: the assembler, which would refuse the flags, never sees them.
    pub fn plugin_args(&self, flags: &[impl AsRef<str>]) -> Vec<OsString> {
        let plugin = self.plugin();
        let load = |option: &str| OsString::from_iter([option.as_ref(), plugin.as_os_str()]);
        let mut args = vec![load("-fplugin="), load("-fpass-plugin=")];
        for flag in flags {
            args.extend(["-Xclang", "-mllvm", "-Xclang", flag.as_ref()].map(OsString::from));
        }
        args
    }
}

fn named(install: &Install, name: &Path) -> Result<(PathBuf, u32)> {
    if let Some(major) = name.to_str().and_then(|text| text.parse().ok()) {
        return installed(install, &[major]).with_context(|| format!("found no clang {major} on PATH"));
    }
    let clang = which::which(name).ok().with_context(|| format!("cannot find the clang `{}`", name.display()))?;
    ensure!(
        clang.canonicalize().ok() != std::env::current_exe().ok(),
        "{} is CoreTrace itself, not clang",
        clang.display()
    );
    let major = release(&clang).with_context(|| format!("{} is not clang", clang.display()))?;
    Ok((clang, major))
}

/// A clang of one of these releases: the tree's own, else the first on `PATH`.
pub(crate) fn installed(install: &Install, majors: &[u32]) -> Option<(PathBuf, u32)> {
    let own = majors.iter().find_map(|&major| Some((install.clang(major)?, major)));
    let plain = || {
        let clang = which::which("clang").ok()?;
        let major = release(&clang).filter(|major| majors.contains(major))?;
        Some((clang, major))
    };
    own.or_else(plain)
        .or_else(|| majors.iter().find_map(|&major| Some((which::which(format!("clang-{major}")).ok()?, major))))
}

fn release(clang: &Path) -> Option<u32> {
    release_in_path(&clang.canonicalize().ok()?).or_else(|| {
        let output = Command::new(clang).arg("--version").env_remove("CT_CLANG").stdin(Stdio::null()).output().ok()?;
        let text = String::from_utf8_lossy(&output.stdout);
        text.split_once("clang version ")?.1.split('.').next()?.parse().ok()
    })
}

/// LLVM's own build names the program `clang-19`; Debian's is `llvm-19/bin/clang`.
fn release_in_path(clang: &Path) -> Option<u32> {
    match clang.file_name()?.to_str()? {
        "clang" => clang.ancestors().nth(2)?.file_name()?.to_str()?.strip_prefix("llvm-")?.parse().ok(),
        name => name.strip_prefix("clang-")?.parse().ok(),
    }
}

fn either(majors: &[u32]) -> String {
    majors.iter().rev().map(u32::to_string).collect::<Vec<_>>().join(" or ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_tells_the_release_only_when_it_is_clangs() {
        let release = |path| release_in_path(Path::new(path));
        assert_eq!(release("/usr/lib/llvm-19/bin/clang"), Some(19));
        assert_eq!(release("/opt/llvm/bin/clang-22"), Some(22));
        assert_eq!(release("/usr/bin/clang"), None);
        assert_eq!(release("/usr/bin/gcc-19"), None);
        assert_eq!(release("/usr/lib/llvm-19/bin/lld"), None);
    }
}
