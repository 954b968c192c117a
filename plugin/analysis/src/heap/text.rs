//! The contents of strings.

use super::object::{Content, Text};
use super::{Heap, State, Target};
use crate::domain::{Kind, LONGEST, Stamp, Value};
use crate::heap::{Entry, Traits};

/// How reading the known characters of a string ended, and at which byte.
pub enum Walk {
    Terminated(i64),
    Continues(Text),
    Uninitialised(i64, Stamp),
    OffTheEnd,
    Unknown(i64),
}

impl Heap<'_> {
    /// Reads characters from `start` to `stop` for as long as they are known. `visit` gets each with its repeat count.
    pub fn walk(
        &self,
        state: &State,
        target: Target,
        start: i64,
        stop: i64,
        unit: i64,
        mut visit: impl FnMut(i64, i64),
    ) -> Walk {
        let text = self.settled(state, target.base).and_then(|object| object.text).filter(|text| text.unit == unit);
        let mut at = start;
        for _ in 0..self.budget.string {
            if let Some(text) = text.filter(|text| text.start <= at && at <= self.range(state, text.end).low) {
                return Walk::Continues(text);
            }
            if at >= stop {
                return Walk::Terminated(stop);
            }
            if at + unit > target.limits.high {
                return Walk::OffTheEnd;
            }
            let cells = self.cells(state, target, at, at + unit);
            let count = match (self.spelled(&cells), cells[0].content) {
                (Some(0), _) => return Walk::Terminated(at),
                (None, Content::Uninitialised(since)) => return Walk::Uninitialised(at, since),
                (None, _) => break,
                (Some(_), Content::Value { bytes, .. }) if unit % i64::from(bytes) == 0 => {
                    let run = self.cells(state, target, at, stop.min(target.limits.high))[0];
                    ((run.end - at) / unit).max(1)
                }
                _ => 1,
            };
            visit(self.spelled(&cells).unwrap_or_default(), count);
            at += count * unit;
        }
        Walk::Unknown(at)
    }

    /// The characters of a string that is wholly known.
    pub fn known_string(&mut self, state: &State, pointer: Value, unit: i64) -> Option<Vec<u32>> {
        let target = self.target(state, pointer)?;
        let (start, mut characters) =
            (target.offset.constant().filter(|start| (0..LONGEST).contains(start))?, Vec::new());
        let keep =
            |character, count: i64| characters.extend((0..count.min(self.budget.string)).map(|_| character as u32));
        matches!(self.walk(state, target, start, i64::MAX, unit, keep), Walk::Terminated(_)).then_some(characters)
    }

    /// When outside input entered the string, if it did.
    pub fn taint_in_string(&mut self, state: &State, pointer: Value) -> Option<Stamp> {
        let target = self.target(state, pointer)?;
        Some(self.survey(state, target, self.extent(state, target, 0).0, 1).0).filter(|&entered| entered != 0)
    }

    /// The number that a text spells, which is outside input if the text is.
    pub fn parsed(&mut self, state: &State, text: Value, traits: Traits) -> Value {
        let taint = self.taint_in_string(state, text).unwrap_or(0);
        let entry = self.target(state, text).map_or(Entry::No, |target| self.entry_of_text(state, target));
        self.terms.fresh(
            Kind::Parsed(text),
            Traits { taint, entry: Some(entry).filter(|&it| it == Entry::Exact).unwrap_or(Entry::No), ..traits },
        )
    }

    /// How far the string at `target` is as it was on entry.
    pub fn entry_of_text(&self, state: &State, target: Target) -> Entry {
        let is_unwritten = state.object(target.base).is_none_or(|object| object.changed == 0);
        let index = self.terms.entry(target.offset);
        let entry = self.terms.traits(target.base).entry.max(self.havocs.last(state.epoch, target.field).1).max(index);
        if is_unwritten && index != Entry::Counted { entry } else { Entry::No }
    }

    /// The outside input between `start` and the first known terminator, and where that is.
    pub fn survey(&self, state: &State, target: Target, start: i64, unit: i64) -> (Stamp, i64) {
        let mut taint = 0;
        for cell in self.cells(state, target, start, target.limits.high) {
            let is_zero = cell.content.value() == Some(Value::ZERO) && cell.end - cell.start >= unit;
            if is_zero
                || matches!(cell.content, Content::Unknown(unknown) if self.initializer(unknown).is_some() && self.spelled(&[cell]) == Some(0))
            {
                return (taint, cell.start);
            }
            taint = taint.max(self.taint_of(&cell));
        }
        (taint, target.limits.high - unit)
    }

    /// States that the string at `target` has `length` characters.
    pub fn terminate(&mut self, state: &mut State, target: Target, length: Value, unit: i64) {
        let end = self.terms.add_scaled(target.offset, length, unit);
        self.store(state, Target { offset: end, ..target }, unit, Value::ZERO, false);
        if let Some(start) = target.offset.constant() {
            self.object_mut(state, target.base).text = Some(Text { start, end, unit });
        }
    }
}
