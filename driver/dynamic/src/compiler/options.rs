//! The `--ct-*` flags, which stand among the compiler's own.

use super::line::Line;
use anyhow::{Result, bail};
use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

const MODULES: [&str; 4] = ["trace", "alloc", "bounds", "vtable"];

/// Each is the plugin's flag of the same name.
const SWITCHES: [&str; 8] = [
    "alloc-trace",
    "autofree",
    "vcall-trace",
    "vtable-diag",
    "optnone",
    "bounds-no-abort",
    "shadow-aggressive",
    "unset",
];

#[derive(Debug, PartialEq)]
pub struct Options {
    modules: BTreeSet<&'static str>,
    switches: BTreeSet<&'static str>,
    /// Print static findings while compiling.
    pub analyze: bool,
    pub clang: Option<PathBuf>,
}

/// Whether clang must not see it. We load the plugin ourselves, and a second copy would do all its work twice.
pub fn is_ours(arg: &OsStr) -> bool {
    let text = arg.as_bytes();
    let loads_plugin = text.starts_with(b"-fplugin=") || text.starts_with(b"-fpass-plugin=");
    text.starts_with(b"--ct-") || arg == "--instrument" || (loads_plugin && text.ends_with(b"libcoretrace.so"))
}

impl Options {
    /// Reads our flags among `args`. A later one overrides an earlier one.
    pub fn parse(args: &[OsString]) -> Result<Self> {
        let mut options =
            Self { modules: ["alloc", "bounds"].into(), switches: [].into(), analyze: false, clang: None };
        for flag in args.iter().filter_map(|arg| arg.as_bytes().strip_prefix(b"--ct-")) {
            match flag.strip_prefix(b"clang=") {
                Some(clang) => options.clang = Some(OsStr::from_bytes(clang).into()),
                None => options.set(&String::from_utf8_lossy(flag))?,
            }
        }
        Ok(options)
    }

    fn set(&mut self, flag: &str) -> Result<()> {
        if let Some(list) = flag.strip_prefix("modules=") {
            self.modules.clear();
            for name in list.split(',').map(str::trim) {
                match MODULES.iter().find(|&&module| module == name) {
                    Some(module) => _ = self.modules.insert(module),
                    None if name == "all" => self.modules.extend(MODULES),
                    None => bail!("--ct-modules has no module `{name}`; there are {} and all", MODULES.join(", ")),
                }
            }
            return Ok(());
        }
        let (name, on) = flag.strip_prefix("no-").map_or((flag, true), |name| (name, false));
        if matches!(flag, "vtable-diag" | "vcall-trace") {
            self.modules.insert("vtable");
        }
        for (known, chosen) in [(&MODULES[..], &mut self.modules), (&SWITCHES[..], &mut self.switches)] {
            if let Some(&name) = known.iter().find(|&&known| known == name) {
                _ = if on { chosen.insert(name) } else { chosen.remove(name) };
                return Ok(());
            }
        }
        match name {
            "analyze" => self.analyze = on,
            // Shadow memory is always in use.
            "shadow" => {}
            _ => bail!(
                "unknown flag --ct-{flag}; there are --ct-modules=LIST, --ct-clang=CLANG, and --ct-NAME and \
                 --ct-no-NAME for {}, {}, shadow and analyze",
                MODULES.join(", "),
                SWITCHES.join(", ")
            ),
        }
        Ok(())
    }

    pub fn checks_bounds(&self) -> bool {
        self.modules.contains("bounds")
    }

    /// Refuses the compiler's flags under which a module would check nothing.
    pub fn allow(&self, line: &Line) -> Result<()> {
        let hiding = ["-fexperimental-relative-c++-abi-vtables", "-fvirtual-function-elimination"];
        match line.options().find(|option| hiding.contains(option) && self.modules.contains("vtable")) {
            Some(flag) => {
                bail!("virtual calls cannot be checked with {flag}; leave out that flag or the `vtable` module")
            }
            None => Ok(()),
        }
    }

    /// What clang must be asked for. These make it name the class of each virtual call, and the classes of each vtable.
    pub fn clang_flags(&self) -> &'static [&'static str] {
        if self.modules.contains("vtable") {
            &["-Xclang", "-fwhole-program-vtables", "-Xclang", "-flto-unit"]
        } else {
            &[]
        }
    }

    /// The plugin's flags that ask for this instrumentation.
    pub fn plugin_flags(&self) -> impl Iterator<Item = String> {
        let modules = format!("modules={}", Vec::from_iter(self.modules.iter().copied()).join(","));
        let switches = self.switches.iter().map(|switch| switch.to_string());
        switches.chain([modules]).map(|flag| format!("-coretrace-{flag}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(line: &str) -> Result<String> {
        let options = Options::parse(&line.split(' ').map(OsString::from).collect::<Vec<_>>())?;
        Ok(options.plugin_flags().collect::<Vec<_>>().join(" ").replace("-coretrace-", ""))
    }

    #[test]
    fn later_flags_override_earlier_ones() {
        assert_eq!(flags("-O2 --instrument --ct-shadow").unwrap(), "modules=alloc,bounds");
        assert_eq!(flags("--ct-modules=all --ct-no-trace").unwrap(), "modules=alloc,bounds,vtable");
        assert_eq!(flags("--ct-trace --ct-modules=alloc").unwrap(), "modules=alloc");
        assert_eq!(flags("--ct-vtable-diag").unwrap(), "vtable-diag modules=alloc,bounds,vtable");
        let line = "--ct-autofree --ct-bounds-no-abort --ct-no-autofree --ct-no-alloc";
        assert_eq!(flags(line).unwrap(), "bounds-no-abort modules=bounds");
    }

    #[test]
    fn a_misspelling_is_named() {
        assert!(flags("--ct-modules=alloc,bound").unwrap_err().to_string().contains("`bound`"));
        assert!(flags("--ct-bonds").unwrap_err().to_string().contains("--ct-bonds"));
    }
}
