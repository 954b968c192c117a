//! `--launcher`. It gets the front end alone: another machine then needs clang and nothing of ours, and no cache but our
//! own ever holds what a plugin made. The declarations, which bitcode has lost, are read on this machine.

use super::{Remedies, Scanner, arguments};
use anyhow::Result;
use coretrace_compdb::{Kind, Unit};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

impl Scanner<'_> {
    /// `None` if clang makes other code of the unit without the plugin, as when it has branches for GCC.
    pub(super) fn save_declarations(&self, unit: &Unit, object: &Path) -> Option<PathBuf> {
        let saved = object.with_extension("declarations");
        let mut flags = self.plugin_with(unit, "-coretrace-save-declarations", &saved);
        flags.push("-fsyntax-only".into());
        let (_, remedies) = self.front_end(unit, &[], &flags, object).ok()?;
        (!remedies.as_clang && remedies.answers.is_empty() && saved.exists()).then_some(saved)
    }

    pub(super) fn launch(
        &self,
        unit: &Unit,
        mut flags: Vec<OsString>,
        declarations: &Path,
        object: &Path,
    ) -> Result<(String, Remedies)> {
        let bitcode = object.with_extension("bc");
        flags.extend(arguments::BITCODE.iter().map(OsString::from));
        // Without the plugin, clang can only emit the uncalled functions of every header. Lowering drops the system's.
        flags.extend(self.args.scan.uncalled.then(|| "-femit-all-decls".into()));
        let said = self.front_end(unit, &self.launcher, &flags, &bitcode)?;
        let mut lowering = Unit::bare(bitcode.clone(), unit.directory.clone(), Kind::Ir);
        lowering.options.clone_from(&unit.options);
        self.front_end(&lowering, &[], &self.plugin_with(unit, "-coretrace-declarations", declarations), object)?;
        _ = std::fs::remove_file(bitcode);
        _ = std::fs::remove_file(declarations);
        Ok(said)
    }

    fn plugin_with(&self, unit: &Unit, flag: &str, file: &Path) -> Vec<OsString> {
        let mut flags = arguments::for_plugin(unit, self.args);
        flags.push(format!("{flag}={}", file.display()));
        self.toolchain.plugin_args(&flags)
    }
}
