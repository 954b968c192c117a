//! What a sum of outside input is for, which decides whether it may wrap.

use super::Executor;
use super::event::{Event, Grounds};
use crate::domain::{Kind, Range, Solver, Terms, Value};
use crate::heap::State;
use crate::program::spelling;
use coretrace_ir::{Binary, Function, InstId, Op, Operand, Predicate};

/// The most instructions between a sum and the comparison that takes it.
const SPAN: usize = 16;

/// Whether the operands are bytes that are being put together, each in a place of its own, so that no carry arises.
pub fn is_assembly(terms: &Terms, operands: [Value; 2]) -> bool {
    let mut taken = 0;
    operands.into_iter().all(|operand| take_places(terms, operand, &mut taken))
}

fn take_places(terms: &Terms, value: Value, taken: &mut i64) -> bool {
    let is_placed = |(atom, scale): (_, i64)| match *terms.kind(atom) {
        Kind::Wrap { value, .. } if scale == 1 => take_places(terms, value, taken),
        Kind::Binary(Binary::Or, a, b, _) if scale == 1 => take_places(terms, a, taken) && take_places(terms, b, taken),
        Kind::Load { bytes: 1, .. } if scale.count_ones() == 1 && scale.trailing_zeros() % 8 == 0 => {
            std::mem::replace(taken, *taken | scale) & scale == 0
        }
        _ => false,
    };
    value.offset == 0 && value.scale != 0 && terms.parts(value).into_iter().all(is_placed)
}

/// Whether an unsigned sum goes straight into a comparison with something other than its own operands.
fn is_range_test(function: &Function, sum: InstId) -> bool {
    let Op::Binary { left, right, .. } = function.insts[sum].op else { return false };
    let is_limit = |limit| ![left, right].map(|it| spelling(function, it)).contains(&spelling(function, limit));
    let mut value = Operand::Inst(sum);
    for (inst, found) in function.insts.iter().skip(sum.0 as usize + 1).take(SPAN) {
        match found.op {
            Op::Cast { value: inner, .. } if inner == value => value = Operand::Inst(inst),
            Op::Compare { predicate: Predicate::ULt | Predicate::ULe, left, right, .. } => {
                return left == value && is_limit(right) || right == value && is_limit(left);
            }
            _ => {}
        }
    }
    false
}

impl Executor<'_> {
    /// An unsigned sum that is compared with a limit passes the test if outside input makes it wrap.
    pub(super) fn check_tested_sum(&mut self, state: &mut State, operands: [Value; 2], bits: u8) {
        let (function, mut solver) = (self.trace.body().function, self.heap.solver(state));
        let Some(entered) = operands.into_iter().filter_map(|operand| solver.taint_in(operand)).max() else { return };
        if bits != 32 || !self.trace.here.inst.is_some_and(|sum| is_range_test(function, sum)) {
            return;
        }
        let (most, [a, b]) = (Range::of_type(bits, false).high, operands.map(|it| solver.interpret(it, bits, false)));
        let can_be_huge = |solver: &mut Solver, value: Value| {
            value.constant().is_none() && solver.free_range(value).is_some_and(|range| range.high == most)
        };
        // Adding a constant with its top bit set is a subtraction.
        let is_added = |value: Value| value.constant().is_none_or(|it| it <= most / 2);
        if !(can_be_huge(&mut solver, a) && is_added(b) || can_be_huge(&mut solver, b) && is_added(a)) {
            return;
        }
        let whole = solver.terms.add(a, b);
        let (excess, wrapped) = (whole.plus(-most), solver.interpret(whole, bits, false).term);
        let can_wrap = solver.constraints.tight_range(solver.terms, excess).high > 0;
        let mentions = |test: (Value, bool)| self.heap.terms.mentions(test.0, wrapped);
        if can_wrap && !self.trace.path(state).filter_map(|step| step.1.assumption()).any(mentions) {
            let grounds = Grounds::Taint(entered);
            let event = Event::Overflow { op: Binary::Add, bits, signed: false, upwards: true, grounds };
            self.announce_where(state, excess, &event);
        }
    }
}
