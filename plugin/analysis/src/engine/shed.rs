//! Keeps a path within a fixed size, so that a function costs no more than its length. The oldest knowledge goes first.

use super::Engine;
use super::object::{Cell, Content, Life};
use super::state::State;
use crate::domain::Term;

impl Engine<'_> {
    /// Objects whose life has ended go before the others, since few faults rest on them any more.
    pub(super) fn shed_objects(&mut self, state: &mut State) {
        let kept = self.budget.objects / 2;
        if state.objects.len() <= self.budget.objects {
            return;
        }
        let has_ended = |life| matches!(life, Life::Released(_) | Life::OutOfScope(_));
        if state.objects.iter().filter(|entry| !has_ended(entry.1.life)).count() > kept {
            self.clobber(state);
            state.distrust(self.now());
        }
        let mut leaving: Vec<_> = state.objects.iter().map(|entry| (!has_ended(entry.1.life), entry.0)).collect();
        leaving.sort_unstable();
        leaving.truncate(leaving.len().saturating_sub(kept));
        leaving.iter().for_each(|&(_, base)| self.expose(state, base));
        for (_, base) in leaving {
            state.remove(base);
            self.shed.insert(base);
        }
    }

    /// Makes one unknown cell of all that an object holds, if it has too many.
    pub(super) fn shed_cells(&mut self, state: &mut State, base: Term) {
        let cells = state.object(base).map(|object| &object.cells).filter(|cells| cells.len() > self.budget.cells);
        let Some((start, end)) = cells.map(|cells| (cells[0].start, cells[cells.len() - 1].end)) else { return };
        self.expose(state, base);
        let written = self.next_version();
        self.object_mut(state, base).write(Cell { start, end, content: Content::blurred(base, written, 0), written });
    }

    /// What is known of the parameters stays, since any line may use them.
    pub(super) fn shed_constraints(&self, state: &mut State) {
        if state.constraints.len() > self.budget.constraints {
            state.constraints.keep_newest(self.budget.constraints / 8, self.activations[0].horizon);
            state.distrust(self.now());
        }
    }
}
