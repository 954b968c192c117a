//! Where a file's functions lie and whom they call, read from the assembly that clang makes of it.

use anyhow::Result;
use coretrace_compdb::resolve;
use coretrace_test::corpus::Entry;
use coretrace_test::scan::clangs;
use coretrace_test::timing::cost;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashMap};
use std::ops::RangeInclusive;
use std::path::PathBuf;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Function {
    /// The linker's.
    pub name: String,
    pub file: PathBuf,
    /// The lines of that file that have code. There is at least one.
    pub code: BTreeSet<u32>,
    pub is_static: bool,
    pub callees: BTreeSet<String>,
}

impl Function {
    pub fn lines(&self) -> RangeInclusive<u32> {
        self.code.first().copied().unwrap_or(0)..=self.code.last().copied().unwrap_or(0)
    }
}

/// The functions of one compile, with those of its headers, leaving out what the preprocessor does.
pub fn functions(entry: &Entry, flags: &[String]) -> Result<Vec<Function>> {
    let mut clang = entry.clang(clangs()[0]);
    clang.args(flags).args(["-gdwarf-4", "-gline-tables-only", "-fno-verbose-asm", "-S", "-o", "-"]);
    let assembly = String::from_utf8(cost(&mut clang)?.stdout)?;
    let (mut files, mut exported, mut functions) = (HashMap::new(), "", Vec::<Function>::new());
    for line in assembly.lines() {
        match (&line.split_whitespace().collect::<Vec<_>>()[..], functions.last_mut()) {
            (&[".file", number, _, ..], _) => {
                let path: PathBuf = line.split('"').skip(1).step_by(2).map(unescaped).collect();
                files.insert(number, resolve(&entry.directory, path));
            }
            (&[".globl" | ".weak", name], _) => exported = name,
            (&[".type", declared], _) if let Some(name) = declared.strip_suffix(",@function") => {
                functions.push(Function { name: name.into(), is_static: name != exported, ..Function::default() });
            }
            (&[".loc", file, line, ..], Some(function)) if line != "0" => {
                if function.code.is_empty() {
                    function.file = files[file].clone();
                }
                if function.file == files[file] {
                    function.code.insert(line.parse()?);
                }
            }
            (&["callq", callee], Some(function)) => _ = function.callees.insert(callee.trim_end_matches("@PLT").into()),
            _ => {}
        }
    }
    functions.retain(|function| !function.code.is_empty());
    Ok(functions)
}

/// Bytes that are not ASCII are written in octal.
fn unescaped(quoted: &str) -> String {
    let mut parts = quoted.split('\\');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for (octal, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        bytes.extend(u8::from_str_radix(octal, 8).into_iter().chain(rest.bytes()));
    }
    String::from_utf8_lossy(&bytes).into_owned()
}
