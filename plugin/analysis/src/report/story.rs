//! The places and the path that a finding shows.

use super::{Draft, Query};
use crate::domain::Stamp;
use crate::trace::{Site, What};
use coretrace_finding::{Confidence, Finding, Note, Place, Severity};

/// How many of a path's choices, the latest, a finding shows.
const CHOICES_SHOWN: usize = 8;

impl Query<'_, '_> {
    /// The nearest site that is in the user's code.
    pub(super) fn user_site(&self, site: Site) -> Site {
        self.engine.trace.chain(site).find(|&site| !self.engine.trace.in_system_code(site)).unwrap_or(site)
    }

    pub(super) fn place_of(&self, site: Site) -> Place {
        self.engine.program.place(self.engine.trace.frame(site).body.entity, site.location)
    }

    pub(super) fn note_at(&self, site: Site, message: String) -> Note {
        Note { place: self.place_of(self.user_site(site)), message }
    }

    /// `sites` lead from the fault up to the function under analysis.
    pub(super) fn finding(&self, draft: Draft, sites: &[Site], choices: &[Stamp]) -> Finding {
        let (Draft { mut finding, at, here, exit, notes, .. }, trace) = (draft, &self.engine.trace);
        finding.place = self.place_of(sites[sites.len() - 1]);
        finding.confidence = match finding.severity {
            Severity::Error => Confidence::High,
            Severity::Warning => Confidence::Medium,
            Severity::Info => Confidence::Low,
        };
        finding.exit = exit.map(|location| self.place_of(Site { location, ..trace.here }));
        finding.trace = self.story(&notes, choices);
        finding.related =
            notes.into_iter().map(|(stamp, message)| self.note_at(trace.step(stamp).site, message)).collect();
        if let Some(note) = here.map(|message| self.note_at(trace.here, message.to_owned())) {
            finding.related.push(note.clone());
            finding.trace.push(note);
        }
        if let Some(&[callee, _]) = sites.last_chunk().filter(|_| at.is_none()) {
            let name = |site: Site| self.function(trace.frame(site).body.entity);
            finding.message += &format!(", in this call to `{}`", name(callee));
            let inside = self.user_site(sites[0]);
            if inside.frame != 0 {
                finding.related.push(self.note_at(inside, format!("it happens here, in `{}`", name(inside))));
            }
        }
        finding
    }

    /// The path as the user needs it: the evidence, the calls that lead to it and to the fault, and the last choices.
    pub(super) fn story(&self, notes: &[(Stamp, String)], choices: &[Stamp]) -> Vec<Note> {
        let site_at = |stamp: Stamp| self.engine.trace.step(stamp).site;
        let mut told: Vec<(Stamp, Note)> =
            notes.iter().map(|(stamp, message)| (*stamp, self.note_at(site_at(*stamp), message.clone()))).collect();
        for site in notes
            .iter()
            .map(|note| site_at(note.0))
            .chain([self.engine.trace.here])
            .flat_map(|site| self.engine.trace.chain(site))
        {
            let frame = &self.engine.trace.frame(site);
            if let Some(caller) = frame.caller.filter(|_| !frame.body.system) {
                told.push((
                    frame.started,
                    self.note_at(caller, format!("calls `{}`", self.engine.program.display_name(frame.body.entity))),
                ));
            }
        }
        let choices = choices.iter().filter_map(|&stamp| {
            let step = self.engine.trace.step(stamp);
            let namer = self.engine.trace.namer(step.site);
            let message = match step.what {
                What::Choice { operand, truth, .. } => match namer.condition(operand, truth) {
                    Some(condition) => format!("assuming `{condition}`"),
                    None => format!("assuming that this condition is {truth}"),
                },
                What::Case { operand, value: Some(value), .. } => match namer.value(operand) {
                    Some(name) => format!("assuming `{name} == {value}`"),
                    None => format!("taking case {value}"),
                },
                What::Case { value: None, .. } => "taking none of the cases".to_owned(),
                What::Outcome { callee, value, .. }
                    if self.engine.program.entities[callee].symbol.body()?.result.is_some() =>
                {
                    format!(
                        "assuming that `{}` returns {}",
                        self.engine.program.display_name(callee),
                        value.constant()?
                    )
                }
                What::LaterIteration => "on a later iteration of this loop".to_owned(),
                _ => return None,
            };
            Some((stamp, self.note_at(step.site, message)))
        });
        told.extend(choices.take(CHOICES_SHOWN));
        told.sort_by_key(|step| step.0);
        told.dedup_by_key(|step| step.0);
        told.into_iter().map(|step| step.1).collect()
    }
}
