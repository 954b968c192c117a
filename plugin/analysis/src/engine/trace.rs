//! The steps of all paths, as one tree.

use super::state::State;
use super::{Engine, Site};
use crate::domain::{Stamp, Term, Value};
use crate::program::EntityId;
use coretrace_ir::Operand;

#[derive(Clone, Copy)]
pub struct Step {
    pub parent: Stamp,
    pub site: Site,
    pub what: What,
}

#[derive(Clone, Copy)]
pub enum What {
    /// Something that the state refers to by its stamp: a constant assigned, a release, outside input.
    Mark,
    /// A choice that the path's knowledge left open: `condition`, which is `operand`, was taken to be `truth`.
    Choice {
        condition: Value,
        operand: Operand,
        truth: bool,
    },
    Case {
        condition: Value,
        operand: Operand,
        value: Option<i64>,
    },
    /// A call returned in one of several ways.
    Outcome {
        callee: EntityId,
        value: Value,
    },
    /// A pointer that was not known to be valid was used.
    Used(Term),
    /// A modelled function tested the file that this pointer names.
    PathTested(Value, EntityId),
    /// A test for null met a pointer that was already known to be null.
    FoundNull(Value),
    /// A constant lost its high bits.
    Truncated,
    Thrown,
    /// A callee returned that on other paths ends the program.
    MayStop,
    /// A loop goes on to some later turn.
    LaterTurn,
}

impl Step {
    pub fn start(site: Site) -> Self {
        Self { parent: 0, site, what: What::Mark }
    }

    /// The condition that this step assumed.
    pub fn assumption(&self) -> Option<(Value, bool)> {
        match self.what {
            What::Choice { condition, truth, .. } => Some((condition, truth)),
            What::Case { condition, value, .. } => Some((condition, value.is_some())),
            _ => None,
        }
    }
}

impl Engine<'_> {
    pub(super) fn now(&self) -> Stamp {
        self.trace.len() as Stamp
    }

    pub(super) fn record(&mut self, state: &mut State, what: What) -> Stamp {
        self.trace.push(Step { parent: state.trace, site: self.here, what });
        state.trace = self.now() - 1;
        state.trace
    }

    /// A stamp for the current place that is not a step of any path.
    pub(super) fn mark(&mut self) -> Stamp {
        self.trace.push(Step::start(self.here));
        self.now() - 1
    }

    /// A constant remembers where it was first stored.
    pub(super) fn stamped(&mut self, value: Value) -> Value {
        if value.tag == 0 && value.constant().is_some() { value.tagged(self.mark()) } else { value }
    }

    /// The path's recent steps, the latest first.
    pub(super) fn steps(&self, state: &State) -> impl Iterator<Item = (Stamp, &Step)> {
        let stamps = std::iter::successors(Some(state.trace), |&stamp| Some(self.trace[stamp as usize].parent));
        stamps
            .take_while(|&stamp| stamp != 0)
            .take(self.budget.history)
            .map(|stamp| (stamp, &self.trace[stamp as usize]))
    }

    /// The site, then the calls that led to it.
    pub(super) fn chain(&self, site: Site) -> impl Iterator<Item = Site> {
        std::iter::successors(Some(site), |site| self.activations.get(site.activation as usize)?.caller)
    }

    pub(super) fn is_active(&self, site: Site) -> bool {
        !self.activations[site.activation as usize].finished
    }

    pub(super) fn in_system_code(&self, site: Site) -> bool {
        self.activations[site.activation as usize].body.system
    }

    pub(super) fn mentions(&self, value: Value, atom: Term) -> bool {
        let mut found = false;
        self.terms.visit_sources(value, &mut |source| found |= source == atom);
        found
    }
}
