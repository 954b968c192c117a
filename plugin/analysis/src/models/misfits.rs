//! The lines of a user's models that fit no function of the program.

use super::lists::{Fact, Line};
use super::parse::Entry;
use super::{Glob, Models, WILDCARDS, expand};
use crate::ModelError;
use coretrace_finding::words::{bare_name, count, demangle};
use coretrace_ir::{Module, Symbol};
use rustc_hash::FxHashSet;

/// One name in a model file.
#[derive(Clone)]
pub struct Stated {
    line: usize,
    name: String,
    glob: Glob,
    /// How many arguments the function must have, and whether the model has listed all of them.
    arguments: u32,
    lists_all: bool,
}

impl Stated {
    pub(super) fn of_entries(entries: &[Entry]) -> Result<Vec<Self>, ModelError> {
        let names = entries.iter().flat_map(|entry| entry.patterns.iter().map(move |pattern| (entry, pattern.0)));
        let stated = |entry: &Entry, name: &str| {
            // The functions of one pattern may differ after the parameters that they share.
            let lists_all = entry.parameters > 0 && entry.patterns.len() == 1 && !name.contains(WILDCARDS);
            let glob = Glob::new(name, entry.line)?;
            Ok(Self { line: entry.line, name: name.to_owned(), glob, arguments: entry.parameters, lists_all })
        };
        names.flat_map(|(entry, name)| expand(name).map(move |name| stated(entry, &name))).collect()
    }

    pub(super) fn of_line(line: usize, name: &str, Line { fact, .. }: &Line) -> Result<Self, ModelError> {
        let arguments = match *fact {
            Fact::AcquireResult(_) => 0,
            Fact::AcquireOut(index, _) | Fact::Release(index, _) | Fact::NoEscape(index) => index + 1,
            Fact::BoundedWrite(to, size) => to.max(size) + 1,
            Fact::UnboundedWrite(to) => to + 2,
        };
        Ok(Self { line, name: name.to_owned(), glob: Glob::new(name, line)?, arguments, lists_all: false })
    }

    /// What is wrong with it for a function.
    fn fault(&self, symbol: &Symbol) -> Option<String> {
        let (arguments, variadic) = match (symbol.body(), &symbol.declaration) {
            (Some(body), _) => (body.parameters.len() as u32, body.variadic),
            (None, Some(declared)) if declared.parameters.is_some() => (declared.arguments, declared.variadic),
            _ => return None,
        };
        let is_unfit = self.arguments > arguments && !variadic || self.arguments < arguments && self.lists_all;
        let written = symbol.declaration.as_ref().and_then(|declared| declared.parameters);
        let hidden =
            if written.is_some_and(|written| written < arguments) { ", with those that C++ hides" } else { "" };
        is_unfit.then(|| {
            let (name, own) = (bare_name(&symbol.name), count(self.arguments, "parameter"));
            format!("this model has {own}, but `{name}` takes {arguments}{hidden}")
        })
    }
}

impl Models {
    /// For each of the user's files, in the order that they were loaded: the names that no function has, and those whose
    /// functions all have other parameters.
    pub fn misfits<'a>(&self, modules: impl Iterator<Item = &'a Module>) -> Vec<Vec<ModelError>> {
        if self.stated.iter().all(Vec::is_empty) {
            return Vec::new();
        }
        let mut seen = FxHashSet::default();
        let symbols = modules.flat_map(|module| module.symbols.values()).filter(|symbol| symbol.global().is_none());
        let functions: Vec<_> = symbols
            .filter(|symbol| seen.insert((&symbol.name, symbol.is_defined())))
            .map(|symbol| (symbol, demangle(&symbol.name), bare_name(&symbol.name)))
            .collect();
        let misfit = |stated: &Stated| {
            let is_named = |it: &&(&Symbol, _, _)| {
                let spellings: [&str; 3] = [&it.0.name, AsRef::as_ref(&it.1), AsRef::as_ref(&it.2)];
                stated.glob.matches(&spellings)
            };
            let faults: Option<Vec<_>> = functions.iter().filter(is_named).map(|it| stated.fault(it.0)).collect();
            let unknown = || format!("`{}` names no function that this code defines or calls", stated.name);
            Some(ModelError { line: stated.line, message: faults?.into_iter().next().unwrap_or_else(unknown) })
        };
        self.stated.iter().map(|file| file.iter().filter_map(misfit).collect()).collect()
    }
}
