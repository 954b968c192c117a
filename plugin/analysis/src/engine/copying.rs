//! Loops that copy outside input until it holds some character, whatever room there is.

use super::Executor;
use crate::domain::{Kind, Stamp, Value};
use crate::heap::State;
use crate::trace::What;

impl Executor<'_> {
    /// When the input entered that alone decides how far a loop takes this offset, if that can be past `room`.
    pub(super) fn driven_by_input(&self, state: &State, offset: Value, room: i64) -> Option<Stamp> {
        let (terms, counter) = (&self.heap.terms, offset.term);
        let is_open = *terms.kind(counter) == Kind::Counter
            && offset.scale > 0
            && self.heap.range(state, offset).high > i64::from(i16::MAX).max(room)
            && !state.constraints.is_related(terms, counter);
        is_open.then_some(())?;
        let since = self.loops[&counter].since;
        let (mut text, mut has_other_tests) = (None, false);
        for (_, step) in self.trace.path(state).take_while(|step| step.0 > since) {
            has_other_tests |= matches!(step.what, What::Outcome { .. });
            terms.visit_sources(
                step.assumption().map_or(Value::ZERO, |it| it.0),
                &mut |atom| match *terms.kind(atom) {
                    Kind::Load { base, offset, bytes: 1, .. } if terms.mentions(offset, counter) => text = Some(base),
                    _ => has_other_tests |= terms.operation(atom).is_none(),
                },
            );
        }
        let text = text.filter(|_| !has_other_tests)?;
        let entered =
            Some(self.heap.survey(state, self.heap.start_of(text), 0, 1).0).filter(|&entered| entered != 0)?;
        let iterations = (room - offset.offset) / offset.scale;
        let is_short = self.heap.size(text).is_some_and(|size| self.heap.range(state, size).high <= iterations + 2);
        let mut is_measured = false;
        for (condition, _) in self.trace.path(state).filter_map(|step| step.1.assumption()) {
            terms.visit_sources(condition, &mut |atom| {
                is_measured |= matches!(*terms.kind(atom), Kind::Length { base, .. } if base == text)
            });
        }
        (!is_short && !is_measured).then_some(entered)
    }
}
