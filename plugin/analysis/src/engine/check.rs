//! Makes a check that a callee has left to its caller.

use super::Executor;
use super::event::{Access, Event, Mode, Uninitialised};
use super::summaries::Latent;
use crate::domain::{Kind, LONGEST, Range, Traits, Value};
use crate::heap::{State, Target, traits_of};
use crate::summary::{Check, Expected};
use coretrace_ir::Scalar;

impl Executor<'_> {
    pub(super) fn check(&mut self, state: &mut State, latent: &Latent) {
        let Latent { values: [a, b], operand, by, .. } = *latent;
        let access = |bytes, mode| Access { by, ..Access::new(a, operand, bytes, mode) };
        match (&latent.check, by) {
            (Check::Handle, _) => _ = self.is_dead(state, access(b, Mode::Use), a.term, true),
            (&Check::Access(mode, expected), _) => {
                let access = Access { expected, ..access(self.heap.solver(state).simplify(b), mode) };
                let target = if by.is_some() { self.reach(state, access) } else { self.access(state, access) };
                let Some(target) = target.ok().flatten().filter(|_| expected != Expected::Anything) else { return };
                match b.constant().filter(|_| by.is_none()) {
                    Some(bytes) => {
                        let offset = self.in_last_iteration(state, target).map_or(target.offset, Value::int);
                        let target = Target { offset, ..target };
                        let value = self.heap.load(state, target, bytes, traits_of(Scalar::Int(64), false), false);
                        let what = Uninitialised::Memory { object: target.base, access };
                        if value.is_uninitialised() && !self.guesses_extent(state, target) {
                            self.announce(state, &Event::UninitialisedRead { what, since: value.tag });
                        }
                    }
                    None => self.check_initialised(state, access, target),
                }
            }
            (&Check::Text(unit), _) => _ = self.measure(state, access(b, Mode::Read), unit.into(), None),
            (&Check::Format(unit), Some(by)) => _ = self.print_list(state, by, (a, operand), b, unit.into()),
            (Check::Release(family), _) if b == Value::ZERO => self.release(state, family, a, operand),
            // The pointer is this one or some later one.
            (Check::Release(family), _) => {
                let further = self.heap.terms.fresh(Kind::Fresh, Traits::within(Range::new(0, LONGEST)));
                let pointer = self.heap.terms.add(a, further);
                self.release(state, family, pointer, operand);
            }
            (&Check::Sink(sink), Some(by)) => self.check_sink(state, sink, (a, operand), by, b.offset),
            (&Check::Divisor(bits), _) => _ = self.check_divisor(state, a, operand, bits),
            (Check::FloatDivisor, _) => self.check_float_divisor(state, a, operand),
            (&Check::Shift(bits), _) => self.check_shift(state, a, operand, bits),
            (&Check::Overflow { op, bits, signed }, _) => self.check_overflow(state, op, [a, b], bits, signed),
            (Check::Size, Some(by)) => _ = self.check_size(state, a, operand, by),
            (&Check::StackBlock { is_array }, _) => self.check_stack_block(state, a, operand, is_array),
            (&Check::Precondition(precondition), Some(by)) => _ = self.check_precondition(state, precondition, a, by),
            (Check::Index, _) => _ = self.check_index(state, a, b),
            (Check::Format(_) | Check::Sink(_) | Check::Size | Check::Precondition(_), None) => {}
        }
    }
}
