//! The functions in which a bug may be reported: those that its fix changed, and their direct callers.

use super::bug::Bug;
use super::tree::Tree;
use crate::outline::{self, Function};
use crate::peers::kept_in;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::fs;
use std::ops::RangeInclusive;
use std::path::PathBuf;

#[derive(Serialize, Deserialize)]
pub struct Span {
    /// The linker's name of the function.
    pub name: String,
    pub file: PathBuf,
    pub lines: RangeInclusive<u32>,
    /// The place in [`Tree::compiles`] of one that defines it.
    pub compile: usize,
}

pub fn changed_and_callers(bug: &Bug, tree: &Tree) -> Result<(Vec<Span>, Vec<Span>)> {
    let mut functions = Vec::new();
    for &compile in &bug.compiles {
        let own = outline::functions(&tree.compiles[compile].entry, &bug.flags())?;
        functions.extend(own.into_iter().map(|function| (compile, function)));
    }
    let is_changed = |(_, function): &&(usize, Function)| bug.edits.iter().any(|edit| edit.touches(function));
    let changed: Vec<_> = functions.iter().filter(is_changed).cloned().collect();

    // Only a file whose facts hold a function's name can call it.
    let exported = changed.iter().filter(|(_, function)| !function.is_static);
    let names = regex::bytes::RegexSet::new(exported.map(|(_, function)| regex::escape(&function.name)))?;
    for (index, compile) in tree.compiles.iter().enumerate().filter(|(index, _)| !bug.compiles.contains(index)) {
        if names.is_match(&fs::read(&compile.object)?) {
            let outline = || outline::functions(&compile.entry, &[]);
            let own = kept_in(&tree.kept.join("outlines"), &index.to_string(), outline)?;
            functions.extend(own.into_iter().map(|function| (index, function)));
        }
    }
    functions.retain(|(compile, caller)| {
        changed
            .iter()
            .any(|(own, callee)| caller.callees.contains(&callee.name) && (!callee.is_static || own == compile))
    });

    let mut seen = HashSet::new();
    let mut spans = |functions: Vec<(usize, Function)>| {
        let spans = functions.into_iter().map(|(compile, it)| Span {
            lines: it.lines(),
            name: it.name,
            file: it.file,
            compile,
        });
        spans.filter(|span| seen.insert((span.file.clone(), span.lines.clone()))).collect()
    };
    Ok((spans(changed), spans(functions)))
}
