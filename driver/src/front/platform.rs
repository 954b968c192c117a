//! Describes a target to cppcheck, which otherwise takes the sizes of this machine's types.

use anyhow::{Context, Result, ensure};
use coretrace_compdb::Unit;
use coretrace_toolchain::{Language, Scratch, Toolchain, process};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const BEARING: [&str; 8] =
    ["--target=", "-m16", "-m32", "-mx32", "-mabi=", "-fsigned-char", "-funsigned-char", "-fshort-wchar"];

/// cppcheck's name for each type, and the end of the compiler's macro for its size.
const TYPES: [(&str, &str); 10] = [
    ("short", "SHORT"),
    ("int", "INT"),
    ("long", "LONG"),
    ("long-long", "LONG_LONG"),
    ("float", "FLOAT"),
    ("double", "DOUBLE"),
    ("long-double", "LONG_DOUBLE"),
    ("pointer", "POINTER"),
    ("size_t", "SIZE_T"),
    ("wchar_t", "WCHAR_T"),
];

/// The files last as long as this does.
pub struct Platforms {
    scratch: Scratch,
    written: HashMap<Vec<String>, PathBuf>,
}

impl Platforms {
    pub fn new() -> Result<Self> {
        Ok(Self { scratch: Scratch::new()?, written: HashMap::new() })
    }

    /// `None` for this machine. `more` are the flags that every compile gets.
    pub fn of(&mut self, unit: &Unit, more: &[String], clang: Option<&Path>) -> Result<Option<PathBuf>> {
        let flags = unit.options.iter().chain(&unit.fixed).chain(more);
        let flags: Vec<_> = flags.filter(|flag| BEARING.iter().any(|start| flag.starts_with(start))).cloned().collect();
        if !flags.is_empty() && !self.written.contains_key(&flags) {
            let mut command = Toolchain::find(clang)?.command(Language::C);
            let answer = process::capture(command.args(&flags).args(["-E", "-dM", "-xc", "/dev/null"]), None)?;
            ensure!(answer.success(), "clang does not describe the target: {}", answer.stderr_text().trim_end());
            let file = self.scratch.path().join(format!("{}.xml", self.written.len()));
            std::fs::write(&file, xml(&String::from_utf8_lossy(&answer.stdout)))
                .context("cannot write a temporary file")?;
            self.written.insert(flags.clone(), file);
        }
        Ok(self.written.get(&flags).cloned())
    }
}

fn xml(macros: &str) -> String {
    let value = |name: &str| macros.lines().find_map(|line| line.strip_prefix(&format!("#define {name} ")));
    let size = |(tag, name)| Some(format!("<{tag}>{}</{tag}>", value(&format!("__SIZEOF_{name}__"))?));
    let sizes: String = TYPES.into_iter().filter_map(size).collect();
    let sign = if value("__CHAR_UNSIGNED__").is_some() { "unsigned" } else { "signed" };
    format!(
        "<?xml version=\"1.0\"?>\n<platform><char_bit>8</char_bit><default-sign>{sign}</default-sign>\
         <sizeof><bool>1</bool>{sizes}</sizeof></platform>\n"
    )
}
