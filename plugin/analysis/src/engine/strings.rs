//! The lengths and contents of strings.

use super::Executor;
use super::access::Halt;
use super::event::{Access, Event, Uninitialised};
use super::summaries::Latent;
use crate::domain::{Entry, Kind, LONGEST, Range, Traits, Value};
use crate::heap::{State, Target, Walk};
use crate::program::BARE;
use crate::summary::Check;

impl Executor<'_> {
    /// Reads a string, or at most `most` characters of it, and gives how many characters that was.
    pub(super) fn measure(
        &mut self,
        state: &mut State,
        access: Access,
        unit: i64,
        most: Option<Value>,
    ) -> Result<Value, Halt> {
        if most == Some(Value::ZERO) {
            return Ok(Value::ZERO);
        }
        let Some(target) = self.access(state, Access { bytes: Value::int(unit), ..access })? else {
            return Ok(self.heap.terms.fresh(Kind::Fresh, Traits::within(Range::new(0, LONGEST))));
        };
        if most.is_none() && self.heap.entry_of_text(state, target) <= Entry::Likely {
            let Access { pointer, operand, by, .. } = access;
            self.defer(state, Latent { check: Check::Text(unit as u8), values: [pointer, Value::ZERO], operand, by });
        }
        let length = self.length(state, Some(access), target, unit, most);
        if length.constant().is_none() && unit == 1 && most.is_none() && target.offset.constant().is_some() {
            let first = self.heap.load(state, target, 1, Traits::within(Range::of_type(8, true)), false);
            if !first.is_uninitialised() && !state.constraints.may_be(&self.heap.terms, first, 0) {
                self.heap.solver(state).assume(length, Range::at_least(1));
            }
        }
        Ok(most.map_or(length, |most| self.heap.solver(state).least(length, most)))
    }

    /// With no access, it checks nothing.
    pub(super) fn length(
        &mut self,
        state: &mut State,
        access: Option<Access>,
        target: Target,
        unit: i64,
        most: Option<Value>,
    ) -> Value {
        let start = self.heap.extent(state, target, 0).0;
        let stop = most
            .and_then(Value::constant)
            .filter(|most| (0..LONGEST).contains(most))
            .map_or(i64::MAX, |most| start + most * unit);
        let text =
            self.heap.settled(state, target.base).and_then(|object| object.text).filter(|text| text.unit == unit);
        let walk = match (target.offset.constant(), text) {
            (Some(_), _) => self.heap.walk(state, target, start, stop, unit, |_, _| {}),
            (None, Some(text)) if text.end == target.offset => Walk::Continues(text),
            (None, _) => Walk::Unknown(start),
        };
        let checked = access.filter(|_| most.is_none_or(|most| most.constant().is_some()));
        let object = target.base;
        let known = match walk {
            Walk::Terminated(end) => return Value::int((end - start) / unit),
            Walk::Continues(text) => {
                let bytes = self.heap.terms.subtract(text.end, target.offset);
                return self.heap.solver(state).binary(coretrace_ir::Binary::SDiv, bytes, Value::int(unit), 64);
            }
            Walk::Unknown(at) => at - start,
            Walk::Uninitialised(at, since)
                if at == start
                    && let Some(access) = checked =>
            {
                self.announce(
                    state,
                    &Event::UninitialisedRead { what: Uninitialised::Memory { object, access }, since },
                );
                0
            }
            Walk::Uninitialised(_, since) if let Some(access) = checked => {
                self.announce(state, &Event::Unterminated { access, object, since });
                0
            }
            Walk::OffTheEnd if let Some(access) = checked => {
                let filled = self.heap.cells(state, target, start, start + 1)[0].content.value().map(|value| value.tag);
                self.announce(state, &Event::Unterminated { access, object, since: filled.unwrap_or(1) });
                0
            }
            Walk::Uninitialised(..) | Walk::OffTheEnd => 0,
        };
        let (taint, end) = self.heap.survey(state, target, start + known, unit);
        let kind = Kind::Length {
            base: object,
            offset: target.offset,
            unit: unit as u8,
            version: self.heap.version_of(state, object, BARE),
        };
        let length = self.heap.terms.atom(
            kind,
            Traits {
                taint,
                entry: self.heap.entry_of_text(state, target),
                field: target.field,
                ..Traits::within(Range::new(0, LONGEST))
            },
        );
        let most_room =
            if target.offset.constant().is_some() && most.is_none() { (end - start) / unit } else { LONGEST };
        let mut solver = self.heap.solver(state);
        solver.assume(length, Range::new(known / unit, most_room.max(known / unit)));
        if self.heap.size(object).is_some_and(|size| size.constant().is_none())
            || target.offset.constant().is_none() && self.heap.size(object).is_some()
        {
            self.heap.solver(state).sanitise(length);
        }
        length
    }
}
