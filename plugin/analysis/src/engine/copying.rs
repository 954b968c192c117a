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
            && self.is_in_loop_of(counter) != Some(false)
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
        let (entered, terminator) = self.heap.survey(state, self.heap.start_of(text), 0, 1);
        (entered != 0).then_some(())?;
        let longest = (room - offset.offset) / offset.scale + 2;
        let end = self.heap.settled(state, text).and_then(|object| object.text).map(|text| text.end);
        let ends = [Some(Value::int(terminator + 1)), end.map(|end| end.plus(1)), self.heap.size(text)];
        let is_short = ends.into_iter().flatten().any(|end| self.heap.range(state, end).high <= longest);
        // A number that a test has held to the room may well be the text's length, or that of its first word.
        let is_length = |atom| {
            let range = self.heap.range(state, Value::of(atom));
            match *terms.kind(atom) {
                Kind::Length { base, .. } => base == text,
                Kind::Load { .. } => false,
                _ => (2..=longest).contains(&range.high) && range.low < range.high,
            }
        };
        let mut is_measured = false;
        let tests = self.trace.path(state).skip_while(|step| step.0 > since).filter_map(|step| step.1.assumption());
        for (condition, _) in tests {
            terms.visit_sources(condition, &mut |atom| is_measured |= is_length(atom));
        }
        (!is_short && !is_measured).then_some(entered)
    }
}
