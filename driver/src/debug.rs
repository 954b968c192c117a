//! What the engine says of its own work, on standard error.

use coretrace_analysis::{Dropped, Outcome};
use coretrace_finding::Place;
use coretrace_finding::words::bare_name;
use std::collections::BTreeMap;

fn at(Place { file, line, column, .. }: &Place) -> String {
    format!("{file}:{line}:{column}")
}

pub fn print_summaries(results: &[Outcome]) {
    for (place, summary) in results.iter().flat_map(|outcome| &outcome.summaries) {
        eprint!("{}: summary of {}\n{summary}", at(place), bare_name(&place.function));
    }
}

/// Each finding that a filter dropped, then how many each filter did.
pub fn print_dropped(results: &[Outcome]) {
    let mut counts: BTreeMap<&str, usize> = BTreeMap::new();
    for Dropped { finding, filter } in results.iter().flat_map(|outcome| &outcome.dropped) {
        eprintln!("{}: dropped as {filter}: {} [{}]", at(&finding.place), finding.message, finding.rule);
        *counts.entry(filter).or_default() += 1;
    }
    counts.iter().for_each(|(filter, count)| eprintln!("{count} dropped as {filter}"));
}
