//! The lines that scripts read from `ctrace` and `stack_usage_analyzer`.

use coretrace_finding::Severity;
use coretrace_finding::words::{demangle, printable};
use coretrace_report::{Entry, FunctionStack, Reviewed};
use std::collections::BTreeMap;

/// Each function that has findings, by file.
pub fn findings(reviewed: &Reviewed) -> String {
    listing(reviewed, &[])
}

/// Every function with its stack figures. A `brief` listing has only those with findings.
pub fn functions(reviewed: &Reviewed, brief: bool) -> String {
    let report = &reviewed.report;
    let places = reviewed.entries.iter().map(|entry| &entry.finding.place);
    let faulty: std::collections::HashSet<_> = places.map(|place| &place.function).collect();
    let listed = report.functions.iter().filter(|function| !brief || faulty.contains(&function.name));
    format!("Mode: {}\n\n{}", report.meta.mode, listing(reviewed, &listed.collect::<Vec<_>>()))
}

#[derive(Default)]
struct Function<'a> {
    order: usize,
    stack: Option<&'a FunctionStack>,
    entries: Vec<&'a Entry>,
}

fn listing(reviewed: &Reviewed, stacks: &[&FunctionStack]) -> String {
    let mut files: BTreeMap<String, BTreeMap<&str, Function>> = BTreeMap::new();
    for (order, &stack) in stacks.iter().enumerate() {
        let function = Function { order, stack: Some(stack), entries: Vec::new() };
        files.entry(stack.file.clone()).or_default().insert(&stack.name, function);
    }
    for (order, entry) in (stacks.len()..).zip(&reviewed.entries) {
        let place = &entry.finding.place;
        let functions = files.entry(reviewed.file(&place.file).shown.clone()).or_default();
        functions
            .entry(&place.function)
            .or_insert_with(|| Function { order, ..Function::default() })
            .entries
            .push(entry);
    }

    let mut lines = Vec::new();
    for (file, functions) in files {
        lines.push(format!("File: {file}"));
        let mut functions: Vec<_> = functions.into_iter().collect();
        functions.sort_by_key(|(_, function)| function.order);
        for (name, function) in functions {
            lines.extend((!name.is_empty()).then(|| format!("Function: {}", demangle(name))));
            lines.extend(function.stack.into_iter().flat_map(|stack| figures(stack, reviewed.report.meta.stack_limit)));
            lines.extend(function.entries.into_iter().flat_map(|entry| finding(reviewed, entry)));
            lines.push(String::new());
        }
    }
    lines.iter().map(|line| printable(line).into_owned() + "\n").collect()
}

fn figures(stack: &FunctionStack, limit: u64) -> Vec<String> {
    let size = |size, least| match (size, least) {
        (Some(size), _) => format!("{size} bytes"),
        (None, Some(least @ 1..)) => format!("unknown (>= {least} bytes)"),
        (None, _) => "unknown".to_owned(),
    };
    let mut lines = vec![
        format!("  local stack: {}", size(stack.local_stack, stack.local_stack_lower_bound)),
        format!("  max stack (including callees): {}", size(stack.max_stack, stack.max_stack_lower_bound)),
    ];
    lines
        .extend(stack.exceeds_limit.then(|| format!("  [!] potential stack overflow: exceeds limit of {limit} bytes")));
    lines
}

fn finding(reviewed: &Reviewed, entry @ Entry { finding, .. }: &Entry) -> Vec<String> {
    let tag = match finding.severity {
        Severity::Info => "[!Info]",
        Severity::Warning => "[ !!Warn ]",
        Severity::Error => "[!!Error]",
    };
    let cwe = finding.cwe.map(|cwe| format!(", CWE-{cwe}")).unwrap_or_default();
    let mut lines = vec![
        format!("  at line {}, column {}", finding.place.line, finding.place.column),
        format!("  {tag} {} [{}{cwe}] ({})", finding.message, finding.rule, entry.tool),
    ];
    let notes = finding.trace.iter().chain(finding.related.iter().filter(|note| !finding.trace.contains(note)));
    lines.extend(notes.map(|note| format!("       ↳ {}: {}", reviewed.locate(&note.place), note.message)));
    lines
        .extend(entry.also_reported_by.iter().map(|by| format!("       ↳ also reported by {} ({})", by.tool, by.rule)));
    lines.extend(entry.confirmed.then(|| "       ↳ confirmed by a run".to_owned()));
    lines
}
