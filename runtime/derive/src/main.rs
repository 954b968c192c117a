//! Writes the runtime's table of libc's functions, from `models/` and the system's headers. `make libc-checks` runs it.

mod headers;
mod uses;

/// The engine's own reader of models.
#[path = "../../../plugin/analysis/src/models"]
#[allow(dead_code, reason = "only the syntax is needed")]
mod models {
    pub mod effect;
    pub mod parse;
}

use anyhow::{Context, Result, anyhow, ensure};
use coretrace_abi::machine::Machine;
use headers::Headers;
use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;

const MODELS: [&str; 8] = ["c", "strings", "stdio", "files", "sockets", "process", "pthread", "posix"];
const TABLE: &str = "runtime/src/exports/system/derived.rs";
const HEADING: &str = "//! Written by `make libc-checks`, from `models/` and the headers of glibc.

use super::*;
";
const MACHINES: [Machine; 2] = [Machine::X86_64, Machine::AArch64];
/// The runtime passes on no more arguments than fit in registers.
const MOST_PARAMETERS: usize = 6;

struct ModelError {
    line: usize,
    message: String,
}

fn in_checkout(path: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "../..", path].iter().collect()
}

fn rows(machine: Machine) -> Result<Vec<String>> {
    let read = |name| fs::read_to_string(in_checkout(&format!("models/{name}.model"))).context(name);
    let texts = MODELS.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    let mut entries = Vec::new();
    for (name, text) in MODELS.iter().zip(&texts) {
        entries.extend(models::parse::parse(text).map_err(|it| anyhow!("{name}.model:{}: {}", it.line, it.message))?);
    }
    let with = |test: &dyn Fn(&str) -> bool| entries.iter().rfind(|it| it.patterns.iter().any(|&(it, _)| test(it)));

    let headers = Headers::read(machine)?;
    let lines = include_str!("../functions.txt").lines().filter(|line| !line.starts_with('#'));
    let mut rows = Vec::new();
    for name in lines.flat_map(str::split_whitespace).collect::<BTreeSet<_>>() {
        let matches = |pattern: &str| glob::Pattern::new(pattern).is_ok_and(|pattern| pattern.matches(name));
        let model = with(&|pattern| pattern == name).or_else(|| with(&matches));
        let model = model.with_context(|| format!("`{name}` has no model"))?;
        let signature = headers.signature(name).with_context(|| format!("no header declares `{name}`"))?;
        ensure!(signature.parameters.len() <= MOST_PARAMETERS, "`{name}` has too many parameters");
        let row =
            uses::row(&model.cases, &signature).with_context(|| format!("the model of `{name}` gives no check"))?;
        rows.push(format!("    {name}: {row};\n"));
    }
    Ok(rows)
}

/// The rows that all machines share, and then each one's own.
fn table() -> Result<String> {
    let all = MACHINES.into_iter().map(rows).collect::<Result<Vec<_>>>()?;
    let part = |rows: &[String], shared: bool| {
        let is_shared = |row: &String| all.iter().all(|rows| rows.contains(row));
        format!("table! {{\n{}}}\n", rows.iter().filter(|row| is_shared(row) == shared).cloned().collect::<String>())
    };
    let mut table = format!("{HEADING}\n{}", part(&all[0], true));
    for (machine, rows) in MACHINES.iter().zip(&all) {
        table += &format!("\n#[cfg(target_arch = \"{}\")]\n{}", machine.name(), part(rows, false));
    }
    Ok(table)
}

fn main() -> Result<()> {
    Ok(fs::write(in_checkout(TABLE), table()?)?)
}
