//! Turns faults into findings, as a client of the executor.
//!
//! A fault inside a callee is reported at the call in the function under analysis, whose values make it real.

mod draft;
mod query;
mod story;

pub use draft::Draft;
pub use query::Query;

use crate::domain::Term;
use crate::engine::event::Event;
use crate::engine::{Client, Executor};
use crate::heap::{FOR_GOOD, State};
use crate::summary::Report;
use crate::trace::Site;
use coretrace_finding::{Confidence, Place, Severity};
use coretrace_ir::Location;
use rustc_hash::{FxHashMap, FxHashSet};

/// What the rules have to say of an event.
pub type Judge = fn(&Event, &Query) -> Option<Draft>;

pub struct Reporter {
    judge: Judge,
    pub reports: Vec<Report>,
    /// The place in `reports` of each rule's finding at a location.
    reported: FxHashMap<(&'static str, Location, Option<Location>), usize>,
    spoken_of: FxHashSet<(&'static str, Term)>,
}

impl Client for Reporter {
    fn fault(&mut self, executor: &Executor, state: &State, event: &Event) {
        let query = Query::new(executor, state);
        if let Some(draft) = (self.judge)(event, &query) {
            self.file(&query, draft);
        }
    }
}

impl Reporter {
    pub fn new(judge: Judge) -> Self {
        Self { judge, reports: Vec::new(), reported: FxHashMap::default(), spoken_of: FxHashSet::default() }
    }

    fn file(&mut self, query: &Query, draft: Draft) {
        let Query { engine, state } = *query;
        let Draft { rule, mut finding, since, at, here, is_per_exit, whatever_callee, about, notes } = draft;
        let called = engine.trace.chain(engine.trace.here).take_while(|site| site.frame != 0).last();
        let is_callers = called.is_some_and(|site| since < engine.trace.frame(site).started);
        let is_latent = state.latent != 0 && at.is_none() && !(whatever_callee && is_callers);
        if since != 0 && since < state.suspect
            || state.suspect == FOR_GOOD
            || is_latent
            || finding.severity == Severity::Info && !engine.options.advice
        {
            return;
        }
        let site = at.map_or(engine.trace.here, |stamp| engine.trace.step(stamp).site);
        let sites: Vec<Site> = engine.trace.chain(site).collect();
        let exit = is_per_exit.then_some(engine.trace.here);
        let key = (rule.id, sites[sites.len() - 1].location, exit.map(|site| site.location));
        let earlier = self.reported.get(&key).copied();
        let is_repeat = about.is_some_and(|object| !self.spoken_of.insert((rule.id, object)));
        let path = engine.options.formulas.then(|| state.constraints.formula(&engine.heap.terms, engine.claim));
        // A report that stands for this one too may be dropped only if this path is impossible as well.
        match (earlier, &path) {
            (Some(at), Some(_)) => self.reports[at].add_path(path.as_ref()),
            (None, Some(_)) if is_repeat => {
                let alike = self.reports.iter_mut().filter(|report| report.finding.rule == rule.id);
                alike.for_each(|report| report.add_path(path.as_ref()));
            }
            _ => {}
        }
        if earlier.map_or(is_repeat, |at| self.reports[at].finding.severity >= finding.severity) {
            return;
        }
        let chain: Vec<Place> = sites.iter().rev().map(|&site| query.place_of(site)).collect();
        finding.place = chain[0].clone();
        finding.exit = exit.map(|site| query.place_of(site));
        if finding.severity < Severity::Error {
            finding.confidence =
                if finding.severity == Severity::Warning { Confidence::Medium } else { Confidence::Low };
        }
        finding.trace = query.story(&notes);
        finding.related =
            notes.into_iter().map(|(stamp, message)| query.note_at(engine.trace.step(stamp).site, message)).collect();
        if let Some(note) = here.map(|message| query.note_at(engine.trace.here, message.to_owned())) {
            finding.related.push(note.clone());
            finding.trace.push(note);
        }
        if let Some(&[callee, _]) = sites.last_chunk().filter(|_| at.is_none()) {
            let name = |site: Site| engine.program.display_name(engine.trace.frame(site).body.entity);
            finding.message += &format!(", in this call to `{}`", name(callee));
            let inside = query.user_site(site);
            finding.related.extend(
                (inside.frame != 0).then(|| query.note_at(inside, format!("it happens here, in `{}`", name(inside)))),
            );
        }
        match earlier {
            Some(at) => (self.reports[at].finding, self.reports[at].chain) = (finding, chain),
            None => {
                self.reported.insert(key, self.reports.len());
                self.reports.push(Report { finding, chain, paths: path.into_iter().collect() });
            }
        }
    }
}
