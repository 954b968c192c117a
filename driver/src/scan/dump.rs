//! `--dump-ir`.

use super::{Scanner, arguments};
use anyhow::{Context, Result};
use coretrace_compdb::{Kind, Unit};
use coretrace_report::output::{self, Content, IR_MARK};
use rayon::prelude::*;
use std::collections::HashSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// `path` is the file for a single unit, unless it is a folder or ends in a slash.
fn outputs(units: &[&Unit], path: &Path) -> Result<Vec<PathBuf>> {
    let is_folder = units.len() > 1 || path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/");
    if !is_folder {
        return Ok(vec![path.to_owned()]);
    }
    let path = std::path::absolute(path)?;
    let mut taken: HashSet<_> =
        units.iter().filter(|unit| unit.kind == Kind::Ir).map(|unit| unit.source.clone()).collect();
    let name = |unit: &&Unit| {
        let stem = unit.source.file_stem().unwrap_or_default().to_string_lossy();
        let names = [format!("{stem}.ll")].into_iter().chain((2..).map(|number| format!("{stem}-{number}.ll")));
        names.map(|name| path.join(name)).find(|output| taken.insert(output.clone()))
    };
    Ok(units.iter().filter_map(name).collect())
}

/// Fails before the work if an output could not be written, or would replace something else.
pub fn check(units: &[&Unit], path: &Path) -> Result<()> {
    outputs(units, path)?.iter().try_for_each(|output| output::guard(output, Content::Ir)).context("--dump-ir")
}

impl Scanner<'_> {
    pub fn dump_ir(&self, units: &[&Unit], path: &Path) -> Result<()> {
        let as_text: Vec<_> =
            arguments::BITCODE.iter().chain(&["-S", "-fno-discard-value-names"]).map(OsString::from).collect();
        let dump = |(number, (unit, output)): (usize, (&&Unit, PathBuf))| {
            let draft = self.scratch.path().join(format!("{number}.ll"));
            self.front_end(unit, &[], &as_text, &draft)?;
            output::guard(&output, Content::Ir)?;
            output::write(&output, &(IR_MARK.to_owned() + &String::from_utf8_lossy(&std::fs::read(&draft)?)))
        };
        units.par_iter().zip(outputs(units, path)?).enumerate().try_for_each(dump).context("--dump-ir")
    }
}
