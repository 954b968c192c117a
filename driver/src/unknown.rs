//! Points out a function without code that many findings pass through, since one line of a model may settle them all.

use crate::Project;
use coretrace_finding::Finding;
use coretrace_finding::words::bare_name;
use coretrace_ir::{Function, Inst, Module, Op, Operand, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;

/// Fewer findings are quicker to read than a model is to write.
const MANY: usize = 20;
const MOST_HINTS: usize = 3;

/// The linker's name of a function, and what a call of it yields.
type Callee<'a> = (&'a str, Scalar);

pub(crate) fn hints<'a>(project: &Project, findings: impl Iterator<Item = &'a Finding>) -> Vec<String> {
    let findings: Vec<_> = findings.filter(|finding| !finding.trace.is_empty()).collect();
    if findings.len() < MANY {
        return Vec::new();
    }
    let calls = unknown_calls(project, &findings);
    let mut counts: FxHashMap<Callee, usize> = FxHashMap::default();
    for finding in findings {
        let steps = finding.trace.iter().filter_map(|step| calls.get(&(step.place.function.as_str(), step.place.line)));
        steps
            .flatten()
            .collect::<FxHashSet<_>>()
            .into_iter()
            .for_each(|callee| *counts.entry(*callee).or_default() += 1);
    }
    let mut common: Vec<_> = counts.into_iter().filter(|&(_, count)| count >= MANY).collect();
    common.sort_by_key(|&((name, _), count)| (Reverse(count), name));
    common.into_iter().take(MOST_HINTS).map(|(callee, count)| hint(callee, count)).collect()
}

fn hint((name, result): Callee, count: usize) -> String {
    let (condition, body) = match result {
        Scalar::Pointer => ("it never returns null", "opaque(); return object()"),
        _ => ("its result has bounds", "opaque(); return any(LOW, HIGH)"),
    };
    format!(
        "{count} findings pass through `{}`, whose code is not in sight. If {condition}, give --model a file with the \
         lines `version 1` and `{name}() {{ {body} }}`",
        bare_name(name)
    )
}

/// For each line of the functions on the findings' paths, the unknown functions whose results it takes.
fn unknown_calls<'a>(project: &'a Project, findings: &[&Finding]) -> FxHashMap<(&'a str, u32), Vec<Callee<'a>>> {
    let on_paths: FxHashSet<_> =
        findings.iter().flat_map(|it| &it.trace).map(|step| step.place.function.as_str()).collect();
    let modules = || project.facts.iter().map(|facts| facts.module());
    let symbols = modules().flat_map(|module| module.symbols.values());
    let defined: FxHashSet<_> =
        symbols.filter(|symbol| symbol.is_defined()).map(|symbol| symbol.name.as_str()).collect();
    let mut calls = FxHashMap::<_, Vec<_>>::default();
    for module in modules() {
        for (id, body) in module.functions().filter(|&(id, _)| on_paths.contains(module.symbols[id].name.as_str())) {
            for (line, callee) in calls_of(module, body).into_iter().filter(|(_, (name, _))| !defined.contains(name)) {
                calls.entry((module.symbols[id].name.as_str(), line)).or_default().push(callee);
            }
        }
    }
    calls
}

/// The system's functions are left out: the shipped models speak for those.
fn calls_of<'a>(module: &'a Module, body: &Function) -> Vec<(u32, Callee<'a>)> {
    let callee = |inst: &Inst| {
        let Op::Call(call) = &inst.op else { return None };
        let Operand::Symbol(id, 0) = call.callee else { return None };
        let symbol = &module.symbols[id];
        let is_users = symbol.declaration.as_ref().is_some_and(|declaration| !declaration.system);
        is_users.then_some((symbol.name.as_str(), inst.scalar?))
    };
    body.insts.values().iter().filter_map(|inst| Some((inst.location.line, callee(inst)?))).collect()
}
