//! `lab libc`: the share of the real projects' calls into the C library that meet a model.

use anyhow::{Context, Result, anyhow};
use coretrace_analysis::Models;
use coretrace_ir::{Module, Op, Operand, facts};
use coretrace_test::corpus::{self, Entry};
use coretrace_test::{libc, scan};
use rayon::prelude::*;
use std::collections::BTreeMap;

#[derive(clap::Args)]
pub struct Args {
    /// Default: all
    projects: Vec<String>,
}

fn module(entry: &Entry) -> Result<Module> {
    let (object, prefix) = (std::fs::read(scan::facts(entry)?)?, facts::prefix());
    let start = object.windows(prefix.len()).position(|bytes| bytes == prefix).context("an object has no facts")?;
    let length = object[start + prefix.len()..].first_chunk().context("the facts are cut short")?;
    let record = &object[start..][..prefix.len() + length.len() + u64::from_le_bytes(*length) as usize];
    facts::decode(record).map_err(|error| anyhow!(error))?.pop().context("the facts are empty")
}

/// The names that the user's code calls, once for each call.
fn callees(module: &Module) -> Vec<String> {
    let own = module.functions().filter(|(_, body)| !module.files[body.location.file].system);
    let called = own.flat_map(|(_, body)| body.insts.values()).filter_map(|inst| match &inst.op {
        Op::Call(call) if let Operand::Symbol(callee, _) = call.callee => Some(&module.symbols[callee]),
        _ => None,
    });
    let is_libraries = |symbol: &&coretrace_ir::Symbol| symbol.declaration.as_ref().is_none_or(|it| it.system);
    called.filter(|symbol| !symbol.is_defined()).filter(is_libraries).map(|symbol| symbol.name.clone()).collect()
}

pub fn run(args: &Args) -> Result<()> {
    let (models, declared) = (Models::shipped(), libc::declared()?);
    let (mut all, mut unmodelled) = (0, BTreeMap::<String, usize>::new());
    for project in corpus::projects(&args.projects)? {
        let entries = project.fetch()?.entries;
        let calls: Result<Vec<_>> = entries.par_iter().map(|entry| Ok(callees(&module(entry)?))).collect();
        for name in calls?.into_iter().flatten().filter(|name| declared.contains(name) || name.starts_with("__isoc")) {
            all += 1;
            if !models.describes(&name) {
                *unmodelled.entry(name).or_default() += 1;
            }
        }
    }
    let met = all - unmodelled.values().sum::<usize>();
    println!("{met} of {all} calls meet a model ({:.1}%). The rest: {unmodelled:?}", 100.0 * met as f64 / all as f64);
    Ok(())
}
