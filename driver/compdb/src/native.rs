//! The build's own compiler, and a unit's flags as that compiler had them.

use crate::Unit;
use std::ops::Range;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub enum Compiler {
    /// No database names one, or it names ours.
    #[default]
    Ours,
    Clang(PathBuf),
    Gcc(PathBuf),
    /// Why it cannot be run.
    Absent(String),
}

#[derive(Clone, Debug, Default)]
pub struct Native {
    pub compiler: Compiler,
    pub(crate) specs: Vec<String>,
    /// The parts of the unit's flags that only make clang behave as that compiler does.
    pub(crate) added_options: usize,
    pub(crate) added_fixed: [Range<usize>; 2],
}

impl Unit {
    /// The options that only state that compiler's defaults, such as its standard.
    pub fn implied_options(&self) -> &[String] {
        &self.options[..self.native.added_options]
    }

    /// Without those in [`Unit::dropped`].
    pub fn native_flags(&self) -> Vec<String> {
        let Native { compiler, specs, added_options, added_fixed } = &self.native;
        let fixed = self.fixed.iter().enumerate().filter(|(at, _)| !added_fixed.iter().any(|added| added.contains(at)));
        let flags = self.options.iter().skip(*added_options).chain(fixed.map(|(_, flag)| flag)).chain(specs);
        flags.filter(|flag| *flag != "-Xclang" || !matches!(compiler, Compiler::Gcc(_))).cloned().collect()
    }
}
