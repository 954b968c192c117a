//! `--entry-points`: keeps the findings in the code that the named functions can reach.

use crate::Project;
use crate::status::Status;
use coretrace_finding::words::count;
use coretrace_ir::{Linkage, Module, Operand, SymbolId, SymbolKind};
use coretrace_report::{Gap, Report, names_function};
use rustc_hash::{FxHashMap, FxHashSet};

/// A function is reached if reached code calls it, or takes its address, or uses a table that holds its address.
pub(crate) fn restrict(project: &Project, entries: &[String], report: &mut Report, status: &Status) {
    if entries.is_empty() || project.facts.is_empty() {
        return;
    }
    let modules: Vec<_> = project.facts.iter().map(|facts| facts.module()).collect();
    let all = || modules.iter().enumerate().flat_map(|(unit, m)| m.symbols.iter().map(move |(id, s)| ((unit, id), s)));
    let mut shared: FxHashMap<&str, Vec<_>> = FxHashMap::default();
    for (key, symbol) in all().filter(|(_, symbol)| symbol.is_defined() && symbol.linkage != Linkage::Internal) {
        shared.entry(&symbol.name).or_default().push(key);
    }

    let mut work = Vec::new();
    for entry in entries.chunks(1) {
        let before = work.len();
        work.extend(all().filter(|(_, s)| s.body().is_some() && names_function(entry, &s.name)).map(|(key, _)| key));
        if work.len() == before {
            let reason = format!("no function that was analysed is named `{}`, so nothing is left out", entry[0]);
            return report.coverage.failed_tools.push(Gap::new("--entry-points", reason));
        }
    }
    work.extend(modules.iter().enumerate().flat_map(|(unit, m)| m.constructors.iter().map(move |&id| (unit, id))));
    let (mut seen, mut reached) = (FxHashSet::default(), FxHashSet::default());
    while let Some(key @ (unit, id)) = work.pop() {
        if seen.insert(key) {
            let symbol = &modules[unit].symbols[id];
            reached.insert(symbol.name.as_str());
            if symbol.linkage != Linkage::Internal {
                work.extend(shared.remove(symbol.name.as_str()).into_iter().flatten());
            }
            for_each_use(modules[unit], id, |used| work.push((unit, used)));
        }
    }

    let defined: FxHashSet<_> = all().filter(|(_, s)| s.body().is_some()).map(|(_, s)| s.name.as_str()).collect();
    let counts = |function: &str| reached.contains(function) || !defined.contains(function);
    let total = |report: &Report| report.runs.iter().map(|run| run.findings.len()).sum::<usize>();
    let before = total(report);
    for run in &mut report.runs {
        run.findings.retain(|found| {
            found.trace.iter().take(1).map(|step| &step.place).chain([&found.place]).all(|at| counts(&at.function))
        });
    }
    if let hidden @ 1.. = before - total(report) {
        status.caveat(format!("--entry-points hides {} in code that they do not reach", count(hidden, "finding")));
    }
    report.functions.retain(|function| counts(&function.name));
    report.coverage.unfinished.retain(|(place, _)| counts(&place.function));
}

fn for_each_use(module: &Module, id: SymbolId, mut visit: impl FnMut(SymbolId)) {
    match &module.symbols[id].kind {
        SymbolKind::Alias(target) => visit(*target),
        SymbolKind::Global(global) => {
            global.initializer.iter().flat_map(|i| &i.addresses).for_each(|a| visit(a.symbol))
        }
        SymbolKind::Function { body: None, .. } => {}
        SymbolKind::Function { body: Some(body), .. } => {
            let mut operand = |operand| {
                if let Operand::Symbol(used, _) = operand {
                    visit(used);
                }
            };
            body.insts.values().iter().for_each(|inst| inst.op.for_each_operand(&mut operand));
            body.blocks.values().iter().filter_map(|block| block.terminator.operand()).for_each(operand);
        }
    }
}
