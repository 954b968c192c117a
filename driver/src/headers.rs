//! Headers as inputs. One that a source includes is analysed there, with that source's flags; any other by itself.

use crate::inputs::{Inputs, gap, nearness};
use crate::scan::{Scanned, Scanner};
use anyhow::Result;
use coretrace_compdb::{Kind, Unit};
use coretrace_text::real_path;
use coretrace_toolchain::Language;
use rayon::prelude::*;
use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

pub(crate) struct Header {
    pub unit: Unit,
    /// The user named it, and not only its folder.
    pub by_name: bool,
    pub is_language_sure: bool,
}

impl Header {
    /// It borrows the flags of the nearest of `neighbours`, and of those that are as near, of the one with its name.
    pub fn new(path: PathBuf, by_name: bool, here: &Path, neighbours: &[Unit]) -> Self {
        let is_language_sure = path.extension().is_none_or(|ending| ending != "h");
        let text = String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).into_owned();
        let starts = ["namespace ", "class ", "template<", "template <", "using "];
        let is_cxx = is_language_sure || text.lines().any(|line| starts.iter().any(|start| line.starts_with(start)));
        let guess = Kind::Source(if is_cxx { Language::Cxx } else { Language::C });
        let lenders = neighbours.iter().filter(|unit| unit.kind == guess || !is_cxx && unit.kind != Kind::Ir);
        let unit =
            match lenders.max_by_key(|it| (nearness(&it.source, &path), it.source.file_stem() == path.file_stem())) {
                Some(lender) => Unit { source: path, outputs: Vec::new(), ..lender.clone() },
                None => Unit::bare(path, here.to_owned(), guess),
            };
        Self { unit, by_name, is_language_sure }
    }

    fn scan(&mut self, scanner: &Scanner, number: usize) -> Result<Scanned> {
        let first = scanner.scan(&self.unit, number);
        if first.is_ok() || self.is_language_sure {
            return first;
        }
        let other = if self.unit.kind == Kind::Source(Language::C) { Language::Cxx } else { Language::C };
        self.unit.kind = Kind::Source(other);
        scanner.scan(&self.unit, number).or(first)
    }
}

/// What became of the headers that are no units of their own.
#[derive(Default)]
pub(crate) struct Included {
    /// Those that the user named.
    pub analysed: Vec<PathBuf>,
    /// The units that include any of them, by their places.
    pub includers: BTreeSet<usize>,
}

/// Adds a unit and its result for each header that no unit includes, and that has something to analyse.
pub(crate) fn scan(
    scanner: &Scanner,
    inputs: &mut Inputs,
    units: &mut Vec<Unit>,
    results: &mut Vec<Result<Scanned>>,
) -> Included {
    let mut included = Included::default();
    if inputs.headers.is_empty() {
        return included;
    }
    // Headers do not make a whole program of one file that is none.
    let has_main = |it: &Scanned| it.facts.interface.strong.iter().any(|(_, name)| name == "main");
    inputs.partial |= units.len() < 2 && !results.iter().flatten().any(has_main);
    let mut headers = std::mem::take(&mut inputs.headers);
    let by_sources = includers(results);
    headers.retain(|header| {
        let Some(places) = by_sources.get(&real_path(&header.unit.source)) else { return true };
        included.analysed.extend(header.by_name.then(|| header.unit.source.clone()));
        included.includers.extend(places.iter().map(|&(unit, _)| unit));
        if let Some(named) = &mut inputs.named {
            named.extend(places.iter().map(|(_, spelled)| spelled.clone()));
        }
        false
    });
    if inputs.database.is_some() {
        let unlisted = headers.extract_if(.., |header| !header.by_name);
        inputs.skipped.extend(unlisted.map(|it| gap(&it.unit.source, "no file of the compile database includes it")));
    }

    let first = units.len();
    let alone: Vec<_> = headers.par_iter_mut().enumerate().map(|(index, it)| it.scan(scanner, first + index)).collect();
    let by_headers = includers(&alone);
    for (Header { unit, by_name, .. }, result) in headers.into_iter().zip(alone) {
        let is_empty =
            |it: &Scanned| it.facts.interface.functions.is_empty() && it.facts.interface.templates.is_empty();
        match &result {
            Ok(scanned) if is_empty(scanned) && by_name => {
                inputs.skipped.push(gap(&unit.source, "with these flags it defines no function"))
            }
            Ok(scanned) if is_empty(scanned) => {}
            Err(_) if by_headers.contains_key(&real_path(&unit.source)) => included.analysed.push(unit.source),
            Err(_) if !by_name => {
                inputs.skipped.push(gap(&unit.source, "no source includes it, and it does not compile by itself"))
            }
            _ => {
                units.push(unit);
                results.push(result);
            }
        }
    }
    included
}

/// For each header's real path, the results that read it and how each spells it.
fn includers(results: &[Result<Scanned>]) -> HashMap<PathBuf, Vec<(usize, PathBuf)>> {
    let (mut real, mut includers) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
    for (index, result) in results.iter().enumerate() {
        for header in result.iter().flat_map(|scanned| &scanned.headers[..]).map(|header| &header.path) {
            let real = real.entry(header).or_insert_with(|| real_path(header));
            includers.entry(real.clone()).or_default().push((index, header.clone()));
        }
    }
    includers
}
