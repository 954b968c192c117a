//! Which of all the functions' reports are shown.

use super::Report;
use crate::Dropped;
use crate::engine::event::Filter;
use crate::program::{Belief, Program};
use coretrace_finding::{Finding, Note, Place};
use rustc_hash::{FxHashMap, FxHashSet};

/// Gives one finding for each cause, sorted.
pub fn select(program: &Program, mut reports: Vec<Report>, dropped: &mut Vec<Dropped>) -> Vec<Finding> {
    // A fault that a callee has by itself is not its callers' too.
    let own: FxHashSet<_> = reports.iter().map(|report| (&report.finding.rule, &report.chain[..])).collect();
    let is_inherited = |report: &Report| {
        (1..report.chain.len()).any(|skip| own.contains(&(&report.finding.rule, &report.chain[skip..])))
    };
    let mut inherited = reports.iter().map(is_inherited).collect::<Vec<_>>().into_iter();
    reports.retain(|_| inherited.next() == Some(false));
    // Nor is one in a header that of every file.
    reports.sort_by(|a, b| spot(&a.finding).cmp(&spot(&b.finding)).then_with(|| a.finding.cmp(&b.finding)));
    reports.dedup_by(|a, b| a.finding.place.line != 0 && spot(&a.finding) == spot(&b.finding));
    // A callee that releases something again first uses it.
    let twice: FxHashSet<_> =
        reports.iter().filter(|it| it.finding.cwe == Some(415)).map(|it| it.finding.place.clone()).collect();
    reports.retain(|it| it.finding.cwe != Some(416) || !twice.contains(&it.finding.place));
    // An expression that is out of bounds is so for a read and a write, and in each object that it may be in.
    let mut places = FxHashSet::default();
    let is_bounds = |finding: &Finding| matches!(finding.cwe, Some(121..=127 | 787 | 788));
    reports.sort_by_key(|it| std::cmp::Reverse(it.finding.severity));
    reports.retain(|it| !is_bounds(&it.finding) || places.insert(it.chain.clone()));
    group_by_cause(&mut reports);
    weigh_beliefs(program, &mut reports, dropped);
    let mut findings: Vec<_> = reports.into_iter().map(|report| report.finding).collect();
    findings.sort();
    findings
}

fn spot(Finding { place: Place { file, line, column, .. }, rule, exit, .. }: &Finding) -> impl Ord {
    (file, line, column, rule, exit.as_ref().map(|exit| (exit.line, exit.column)))
}

/// Keeps the first of the gravest findings of each cause, with the places of the others as its notes.
fn group_by_cause(reports: &mut Vec<Report>) {
    let key = |report: &Report| (report.cause.clone(), report.finding.rule.clone());
    reports.sort_by_cached_key(|report| (key(report), std::cmp::Reverse(report.finding.severity)));
    reports.dedup_by(|later, first| {
        let is_same = first.cause.is_some() && key(first) == key(later);
        let note = Note { place: later.finding.place.clone(), message: "the same fault shows here".to_owned() };
        first.finding.related.extend(is_same.then_some(note));
        is_same
    });
}

/// The engine finds uses that the count of callers did not, such as those inside a callee. They weigh against the belief.
fn weigh_beliefs(program: &Program, reports: &mut Vec<Report>, dropped: &mut Vec<Dropped>) {
    let mut deviants: FxHashMap<String, u32> = FxHashMap::default();
    reports
        .iter()
        .filter_map(|report| report.belief.clone())
        .for_each(|callee| *deviants.entry(callee).or_default() += 1);
    reports.retain_mut(|Report { finding, belief, .. }| {
        let Some((callee, votes)) = belief.as_ref().and_then(|it| Some((it, program.beliefs.of_result(it)?))) else {
            return true;
        };
        let mut votes = votes.clone();
        votes.trusts = votes.trusts.max(deviants[callee]);
        if votes.belief() == Belief::Never {
            dropped.push(Dropped { finding: finding.clone(), filter: Filter::Unbelieved.name().to_owned() });
            return false;
        }
        let message = format!("{} of its other calls are tested, as here", votes.tests);
        finding.related.extend(votes.examples(program).map(|place| Note { place, message: message.clone() }));
        true
    });
}
