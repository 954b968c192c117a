//! The effects that give a value.

use super::{Case, Given};
use crate::domain::{Kind, Operation, Range, Stamp, Traits, Value};
use crate::engine::access::Halt;
use crate::engine::event::Mode;
use crate::heap::{Role, Target, function_id};
use crate::models::{Effect, Family};
use coretrace_ir::{Operand, Scalar};

impl Case<'_, '_> {
    pub(super) fn value_of(&mut self, effect: Effect, operands: &[Given]) -> Result<Value, Halt> {
        let [a, b] = [0, 1].map(|index| operands.get(index).map_or(Value::ZERO, |given| given.0));
        let state = &mut self.state;
        Ok(match effect {
            Effect::Min => self.executor.heap.solver(state).least(a, b),
            Effect::At => {
                let element = self.element(a, b);
                // What a search finds is not null, even if it did not have to read anything.
                if !self.is_contract && b.constant().is_none() {
                    self.executor.heap.solver(&mut self.state).assume_not(element, 0);
                }
                element
            }
            Effect::Any if operands.is_empty() => self.executor.result_of(self.invocation),
            Effect::Any => self.number(operands, 0)?,
            Effect::Input => {
                let entered = self.executor.trace.mark();
                self.number(operands, entered)?
            }
            Effect::Parse => {
                // A number ends at the first other character, so the text needs no terminator.
                self.touch_memory(Effect::Read, &[operands[0], (Value::int(1), Operand::Unknown)])?;
                self.executor.heap.parsed(&self.state, a, self.executor.trace.result_traits())
            }
            Effect::Magnitude if a.constant().is_some() => Value::int(a.offset & i64::MAX),
            Effect::SquareRoot if a.constant().is_some() => {
                Value::int(f64::from_bits(a.offset as u64).sqrt().to_bits() as i64)
            }
            Effect::Pure | Effect::Magnitude | Effect::SquareRoot => {
                let traits = Traits { taint: 0, ..self.executor.trace.result_traits() };
                self.executor.heap.terms.atom(
                    Kind::Pure(function_id(&self.executor.program.entities[self.callee].symbol.name), a, b),
                    traits,
                )
            }
            Effect::Derive => {
                let function = function_id(&self.executor.program.entities[self.callee].symbol.name);
                self.executor.heap.operate(
                    state,
                    Operation::Derived(function),
                    [a, b],
                    self.executor.trace.result_traits(),
                )
            }
            Effect::TextInput => self
                .executor
                .heap
                .terms
                .fresh(Kind::Fresh, Traits { taint: self.executor.trace.mark(), ..Traits::OBJECT }),
            Effect::Unowned => {
                self.executor.heap.unowned.insert(a.term);
                a
            }
            Effect::Same => *self.executor.calls.answers.entry((self.callee, a)).or_insert(b),
            Effect::Block => {
                let role = Role::Borrowed(Family { name: "".into(), listed: true });
                let size = self.executor.check_size(state, a, operands[0].1, self.callee).then_some(a);
                let block = self.executor.heap.create(state, role, size, Traits::OBJECT, self.executor.trace.mark());
                self.executor.heap.havoc_object(state, block.term, false);
                block
            }
            Effect::FormatList => {
                let rest = operands.get(1).and_then(|list| self.executor.rest_of_list(state, list.0));
                let rest = rest.unwrap_or_else(|| self.executor.heap.unknown(Scalar::Pointer, false));
                self.executor.print_list(state, self.callee, operands[0], rest, self.unit)?
            }
            Effect::Object => self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT),
            Effect::Caught => {
                state.exception.take().unwrap_or_else(|| self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT))
            }
            Effect::Failure => {
                let taint = operands.first().and_then(|text| self.executor.heap.taint_in_string(state, text.0));
                let null = self
                    .executor
                    .heap
                    .terms
                    .fresh(Kind::Fresh, Traits { taint: taint.unwrap_or(0), ..Traits::POINTER });
                self.executor.heap.solver(state).assume(null, Range::exactly(0));
                null
            }
            Effect::Load => {
                let bytes = if operands.len() > 1 { b.offset.clamp(1, 8) } else { self.executor.heap.word() };
                let traits = if operands.len() > 1 {
                    Traits::within(Range::of_type(bytes as u8 * 8, true))
                } else {
                    Traits::POINTER
                };
                let target = self.reach(operands[0], Value::int(bytes), Mode::Read)?;
                let value = target.map(|target| self.executor.heap.load(&mut self.state, target, bytes, traits, false));
                value
                    .filter(|value| !value.is_uninitialised())
                    .unwrap_or_else(|| self.executor.heap.terms.fresh(Kind::Fresh, traits))
            }
            Effect::Peek => {
                let is_inside =
                    |target: &Target| target.offset.constant().is_some_and(|at| (0..target.limits.high).contains(&at));
                let target = self.executor.heap.target(state, a).filter(is_inside);
                let value = target.map(|target| {
                    self.executor.heap.load(state, target, self.executor.heap.word(), Traits::POINTER, false)
                });
                value.filter(|value| !value.is_uninitialised()).unwrap_or(Value::ZERO)
            }
            Effect::Length => {
                self.taint = self.taint.max(self.executor.heap.taint_in_string(&self.state, a).unwrap_or(0));
                let access = self.access(operands[0], Value::ZERO, Mode::Read);
                self.executor.measure(&mut self.state, access, self.unit, operands.get(1).map(|most| most.0))?
            }
            _ => {
                self.touch_memory(effect, operands)?;
                Value::ZERO
            }
        })
    }

    /// An unknown value of the call's type, or one between two bounds.
    fn number(&mut self, bounds: &[Given], taint: Stamp) -> Result<Value, Halt> {
        let state = &mut self.state;
        let &[(low, _), (high, _)] = bounds else {
            let traits = Traits { taint, ..self.executor.trace.result_traits() };
            return Ok(self.executor.heap.terms.fresh(Kind::Fresh, traits));
        };
        let range = Range::new(low.constant().unwrap_or(i64::MIN), high.constant().unwrap_or(i64::MAX));
        let number = self.executor.heap.terms.fresh(
            Kind::Fresh,
            Traits { taint, ..Traits::within(if range.is_empty() { Range::exactly(range.high) } else { range }) },
        );
        let mut solver = self.executor.heap.solver(state);
        for (small, large) in [(low, number), (number, high)].into_iter().filter(|_| !range.is_empty()) {
            let gap = solver.terms.subtract(large, small);
            // A size too large to be signed bounds nothing.
            if solver.range(large).high >= 0 || large == number {
                solver.assume(gap, Range::NATURAL);
            }
        }
        Ok(number)
    }
}
