//! Turns faults into findings, as a client of the executor.
//!
//! A fault inside a callee is reported at the call in the function under analysis, whose values make it real.

mod draft;
mod library;
mod premises;
mod query;
mod record;
mod select;
mod story;

pub use draft::Draft;
pub use premises::{Passed, Possible, is_unreached};
pub use query::Query;
pub use record::Report;
pub use select::select;

use crate::Dropped;
use crate::domain::Guard;
use crate::domain::{Constraints, FOR_GOOD, Kind, Range, Refuted, Solver, Stamp, Term, Value};
use crate::engine::event::{Event, Filter};
use crate::engine::{Client, Executor};
use crate::heap::State;
use crate::trace::Site;
use coretrace_finding::{Place, Severity};
use coretrace_ir::{InstId, Linkage, Location};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// What the rules have to say of an event.
pub type Judge = fn(&Event, &Query) -> Option<Draft>;

pub struct Reporter {
    judge: Judge,
    pub reports: Vec<Report>,
    /// The place in `reports` of each rule's finding at a location.
    reported: FxHashMap<(&'static str, Location, Option<Location>), usize>,
    /// Only with [`Options::explains`](crate::Options::explains).
    pub dropped: Vec<Dropped>,
    /// The paths on which each rule has met a fault at a location.
    met: FxHashMap<(&'static str, Option<Location>), Guard>,
    spoken_of: FxHashSet<(&'static str, Term)>,
    /// What it passes to the functions whose reports have premises.
    pub passed: BTreeMap<InstId, Vec<Possible>>,
}

impl Client for Reporter {
    fn fault(&mut self, executor: &mut Executor, state: &State, event: &Event) {
        let Some(mut draft) = (self.judge)(event, &Query::new(executor, state)) else { return };
        if !executor.is_exact() || self.rests_on_a_guess(executor, state, &draft) {
            draft = draft.severity(Severity::Warning);
        }
        if draft.finding.severity > Severity::Info || executor.options.advice {
            self.file(executor, state, draft);
        }
    }

    fn passes(&mut self, executor: &Executor, state: &State, call: InstId, arguments: &[Value]) {
        // That nothing rules a null out is no evidence of one, unless the caller is itself open to anybody.
        let is_trusted = |value: Value| {
            let (terms, is_closed) = (&executor.heap.terms, !premises(executor, state).is_empty());
            let is_data = matches!(terms.kind(value.term), Kind::Load { .. })
                || is_closed && matches!(terms.kind(value.term), Kind::Parameter(_));
            is_data && terms.traits(value.term).pointer && executor.heap.is_held(state, value.term)
        };
        let possible = |&it| Possible {
            range: executor.heap.range(state, it),
            may_be_zero: executor.heap.may_be_null(state, it) && !is_trusted(it),
        };
        let known = self.passed.entry(call).or_insert_with(|| arguments.iter().map(possible).collect());
        known.iter_mut().zip(arguments).for_each(|(known, argument)| *known = known.hull(possible(argument)));
    }
}

/// A feasible path to the fault, or why there is none to report.
fn vouch(executor: &mut Executor, state: &State, draft: &Draft) -> Result<Constraints, Filter> {
    let trace = &executor.trace;
    let called = trace.chain(trace.here).take_while(|site| site.frame != 0).last();
    let is_callers = called.is_some_and(|site| draft.since < trace.frame(site).started);
    if let Some(filter) = draft.filter {
        return Err(filter);
    } else if state.latent != 0 && draft.at.is_none() && !(draft.whatever_callee && is_callers) {
        return Err(Filter::Latent);
    }
    let since = if draft.since == 0 { FOR_GOOD - 1 } else { draft.since };
    executor.witness(state, since, executor.claim).map_err(|refuted| match refuted {
        Refuted::Imprecise if executor.heap.suspicion(state) == FOR_GOOD => Filter::Caution,
        Refuted::Imprecise => Filter::Imprecise,
        Refuted::Contradictory => Filter::Infeasible,
        Refuted::Reversed => Filter::Reversed,
    })
}

/// The latest choices of the path whose story is told, less those that a merge has since made untrue.
fn choices(executor: &mut Executor, state: &State, mut witness: Constraints) -> Vec<Stamp> {
    const LOOKED_AT: usize = 64;
    let Executor { trace, heap, .. } = executor;
    let mut solver = Solver { terms: &mut heap.terms, constraints: &mut witness };
    let visible = trace.path(state).filter(|step| trace.is_active(step.1.site) && !trace.in_system_code(step.1.site));
    let mut holds = |(condition, truth)| solver.decide(condition).constant().is_none_or(|it| (it != 0) == truth);
    visible.take(LOOKED_AT).filter(|step| step.1.assumption().is_none_or(&mut holds)).map(|step| step.0).collect()
}

/// What the path takes each parameter to be, if the function's callers are all in its file.
fn premises(executor: &Executor, state: &State) -> Vec<Range> {
    let frame = &executor.trace.frames[0];
    let symbol = executor.program.entities[frame.body.entity].symbol;
    let is_closed = symbol.linkage == Linkage::Internal && !symbol.address_taken && symbol.copy.is_none();
    frame.arguments.iter().filter(|_| is_closed).map(|&argument| executor.heap.range(state, argument)).collect()
}

impl Reporter {
    pub fn new(judge: Judge) -> Self {
        Self {
            judge,
            reports: Vec::new(),
            dropped: Vec::new(),
            reported: FxHashMap::default(),
            met: FxHashMap::default(),
            spoken_of: FxHashSet::default(),
            passed: BTreeMap::new(),
        }
    }

    /// A test does not count once the fault has been met on both of its sides. Faults of lifetime are right either way.
    fn rests_on_a_guess(&mut self, executor: &mut Executor, state: &State, draft: &Draft) -> bool {
        if draft.finding.severity < Severity::Error || draft.since == 0 || draft.whatever_callee {
            return false;
        }
        let place = executor.trace.chain(executor.trace.here).last().map(|site| site.location);
        let paths = self.met.entry((draft.rule.id, place)).or_insert(Guard::FALSE);
        *paths = executor.heap.guards.or(*paths, state.guard);
        let since = executor.earliest_evidence(state, draft.since);
        [state.guard, *paths].into_iter().all(|paths| executor.has_guessed(paths, since))
    }

    fn file(&mut self, executor: &mut Executor, state: &State, draft: Draft) {
        let site = draft.at.map_or(executor.trace.here, |stamp| executor.trace.step(stamp).site);
        let sites: Vec<Site> = executor.trace.chain(site).collect();
        let key = (draft.rule.id, sites[sites.len() - 1].location, draft.exit);
        let earlier = self.reported.get(&key).copied();
        let is_repeat = draft.about.is_some_and(|object| self.spoken_of.contains(&(draft.rule.id, object)));
        let is_news = earlier.map_or(!is_repeat, |at| self.reports[at].finding.severity < draft.finding.severity);
        let premises = premises(executor, state);
        let is_alike =
            |at: usize, report: &Report| earlier == Some(at) || is_repeat && report.finding.rule == draft.rule.id;
        for (_, report) in self.reports.iter_mut().enumerate().filter(|it| !premises.is_empty() && is_alike(it.0, it.1))
        {
            report.premises.iter_mut().zip(&premises).for_each(|(known, &range)| *known = known.hull(range));
        }
        if !is_news && !executor.options.formulas {
            return;
        }
        let witness = match vouch(executor, state, &draft) {
            Ok(witness) => witness,
            Err(filter) => {
                if executor.options.explains {
                    let query = Query::new(executor, state);
                    let finding = query.finding(draft, &sites, &[]);
                    self.dropped.push(Dropped { finding, filter: filter.name().to_owned() });
                }
                return;
            }
        };
        self.spoken_of.extend(draft.about.map(|object| (draft.rule.id, object)));
        let path = executor.options.formulas.then(|| state.constraints.formula(&executor.heap.terms, executor.claim));
        // A report that stands for this one too may be dropped only if this path is impossible as well.
        match (earlier, &path) {
            (Some(at), Some(_)) => self.reports[at].add_path(path.as_ref()),
            (None, Some(_)) if is_repeat => {
                let alike = self.reports.iter_mut().filter(|report| report.finding.rule == draft.rule.id);
                alike.for_each(|report| report.add_path(path.as_ref()));
            }
            _ => {}
        }
        if !is_news {
            return;
        }
        let (choices, query) = (choices(executor, state, witness), Query::new(executor, state));
        let chain: Vec<Place> = sites.iter().rev().map(|&site| query.place_of(site)).collect();
        let belief = draft.belief.map(|callee| executor.program.entities[callee].symbol.name.clone());
        let cause = draft.cause.and_then(|stamp| executor.trace.chain(executor.trace.step(stamp).site).last());
        let report = Report {
            cause: cause.map(|site| query.place_of(site)),
            finding: query.finding(draft, &sites, &choices),
            chain,
            paths: path.into_iter().collect(),
            belief,
            premises: earlier.map_or(premises, |at| self.reports[at].premises.clone()),
        };
        match earlier {
            Some(at) => self.reports[at] = Report { paths: std::mem::take(&mut self.reports[at].paths), ..report },
            None => {
                self.reported.insert(key, self.reports.len());
                self.reports.push(report);
            }
        }
    }
}
