//! The places and the path that a finding shows.

use super::{Draft, Query};
use crate::domain::Stamp;
use crate::program::{Body, EntityId, Namer, block_of};
use crate::trace::{Site, Step, What};
use coretrace_finding::{Confidence, Finding, Note, Place, Severity};
use coretrace_ir::{Binary, Block, Function, Location, Op, Operand, Terminator};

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

    pub fn definition(&self, function: EntityId) -> Place {
        let program = self.engine.program;
        program.body(function).map(|body| program.place(function, body.function.location)).unwrap_or_default()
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
        let notes = notes.into_iter().map(|(stamp, message)| self.note_at(trace.step(stamp).site, message));
        finding.related.splice(..0, notes);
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
        let mut told: Vec<_> = told.into_iter().map(|(stamp, note)| (stamp, vec![note])).collect();
        told.extend(choices.iter().filter_map(|&stamp| Some((stamp, self.choice(stamp)?))).take(CHOICES_SHOWN));
        told.sort_by_key(|step| step.0);
        told.dedup_by_key(|step| step.0);
        told.into_iter().flat_map(|step| step.1).collect()
    }

    /// The driver knows these wordings, and where each stands, and gives their numbers the names that the source has there.
    fn choice(&self, stamp: Stamp) -> Option<Vec<Note>> {
        let (program, &Step { site, what, .. }) = (self.engine.program, self.engine.trace.step(stamp));
        let (body, namer) = (self.engine.trace.frame(site).body, self.engine.trace.namer(site));
        let (location, message) = match what {
            What::Choice { operand, truth, .. } => {
                (operator_of(body.function, operand), assuming(namer, operand, truth))
            }
            What::Case { operand, value: Some(value), .. } => {
                let of = namer.value(operand).map(|name| format!(" of `{name}`")).unwrap_or_default();
                (arm_of(body.function, operand, value), format!("taking case `{value}`{of}"))
            }
            What::Case { value: None, .. } => (None, "taking none of the cases".to_owned()),
            What::Outcome { callee, value, .. } if program.entities[callee].symbol.body()?.result.is_some() => {
                let (name, value) = (program.display_name(callee), value.constant()?);
                let assumed = self.note_at(site, format!("assuming that `{name}` returns `{value}`"));
                return Some([vec![assumed], self.way_to_result(callee, value).unwrap_or_default()].concat());
            }
            What::LaterIteration => (None, "on a later iteration of this loop".to_owned()),
            _ => return None,
        };
        Some(vec![self.note_at(Site { location: location.unwrap_or(site.location), ..site }, message)])
    }

    /// The first statement that makes a number the callee's result, after the test that leads there.
    fn way_to_result(&self, callee: EntityId, value: i64) -> Option<Vec<Note>> {
        let program = self.engine.program;
        let body @ Body { function, .. } = program.body(callee).filter(|body| !body.system)?;
        let returns = |variable| {
            function.blocks.values().iter().any(|block| match block.terminator {
                Terminator::Return(Some(Operand::Inst(result))) => function.insts[result].op == Op::Get(variable),
                _ => false,
            })
        };
        let sets_result =
            |op: &Op| matches!(*op, Op::Set(variable, Operand::Int(it)) if it == value && returns(variable));
        let (inst, set) = function.insts.iter().find(|entry| sets_result(&entry.1.op))?;
        let note = |location, message| Note { place: program.place(callee, location), message };
        let own = block_of(function, inst);
        let mut before = Vec::new();
        for block in function.blocks.values() {
            block.terminator.for_each_successor(|next| before.extend((next == own).then_some(block)));
        }
        let test = match before[..] {
            [&Block { terminator: Terminator::Branch { condition, then, .. }, location, .. }] => {
                let location = operator_of(function, condition).unwrap_or(location);
                let holds = Namer::new(program, body).condition(condition, then == own);
                holds.map(|holds| note(location, format!("which needs `{holds}`")))
            }
            _ => None,
        };
        let result = note(set.location, format!("`{}` can return `{value}` here", program.display_name(callee)));
        Some(test.into_iter().chain([result]).collect())
    }
}

fn assuming(namer: Namer, condition: Operand, truth: bool) -> String {
    match namer.condition(condition, truth) {
        Some(condition) => format!("assuming `{condition}`"),
        None => format!("assuming that this condition is {truth}"),
    }
}

/// Where the comparison is written, or the mask that is tested.
fn operator_of(function: &Function, condition: Operand) -> Option<Location> {
    let inst_of = |operand| if let Operand::Inst(inst) = operand { Some(&function.insts[inst]) } else { None };
    let inst = inst_of(condition)?;
    let Op::Compare { left, right, .. } = inst.op else { return None };
    let mask =
        inst_of(left).filter(|it| matches!(it.op, Op::Binary { op: Binary::And, .. }) && right == Operand::Int(0));
    Some(mask.unwrap_or(inst).location)
}

/// The first statement of a switch's case.
fn arm_of(function: &Function, tested: Operand, case: i64) -> Option<Location> {
    let arm = function.blocks.values().iter().find_map(|block| match &block.terminator {
        Terminator::Switch { value, cases, .. } if *value == tested => cases.iter().find(|it| it.0 == case),
        _ => None,
    })?;
    let arm = &function.blocks[arm.1];
    Some(arm.insts().next().map_or(arm.location, |first| function.insts[first].location))
}
