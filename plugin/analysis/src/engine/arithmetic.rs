//! Arithmetic as the program does it, with the faults that it can meet.

use super::Executor;
use super::access::{Halt, NULL_PAGE};
use super::event::{BadSize, Event, Grounds};
use super::summaries::Latent;
use super::sums::is_assembly;
use crate::domain::{Entry, Kind, Operation, Range, Reach, Stamp, Traits, Value};
use crate::heap::State;
use crate::program::EntityId;
use crate::summary::Check;
use crate::trace::What;
use coretrace_ir::{Binary, Cast, FloatBinary, Function, InstId, Op, Operand, Predicate, Scalar};

/// Tells the atoms of floating-point operations from those of pure functions.
const FLOAT: u32 = u32::MAX - 32;

/// One block may take this share of the stack before it counts as large.
const LARGE_SHARE: i64 = 8;

fn float(value: Value) -> Option<f64> {
    value.constant().map(|bits| f64::from_bits(bits as u64))
}

fn from_float(number: f64) -> Value {
    Value::int(number.to_bits() as i64)
}

impl Executor<'_> {
    pub(super) fn binary(
        &mut self,
        state: &mut State,
        op: Binary,
        operands: [Value; 2],
        second: Operand,
        scalar: Scalar,
        signed: bool,
    ) -> Result<Value, Halt> {
        let Scalar::Int(bits) = scalar else { return Ok(self.unknown_result()) };
        let [mut left, mut right] = operands;

        if op == Binary::Add && !signed {
            self.check_tested_sum(state, operands, bits);
        }
        match op {
            Binary::Add if is_assembly(&self.heap.terms, operands) => {}
            Binary::Add | Binary::Sub | Binary::Mul if signed => {
                [left, right] = operands.map(|operand| self.heap.solver(state).interpret(operand, bits, true));
                self.check_overflow(state, op, [left, right], bits, true);
            }
            Binary::Add | Binary::Sub | Binary::Mul if bits < 32 => self.check_narrow_step(state, op, operands, bits),
            Binary::Add | Binary::Sub | Binary::Mul => self.check_unsigned(state, op, operands, bits),
            Binary::SDiv | Binary::UDiv | Binary::SRem | Binary::URem => {
                self.check_divisor(state, right, second, bits)?
            }
            Binary::Shl | Binary::LShr | Binary::AShr => {
                self.check_shift(state, right, second, bits);
                if self.heap.resource(left.term).is_some() {
                    self.heap.escape(state, left);
                }
            }
            // The low bits of a pointer tell only its alignment.
            Binary::And if right.constant().is_some_and(|mask| (0..NULL_PAGE).contains(&mask)) => {}
            // A pointer that is masked or tagged can no longer be followed.
            _ => {
                for operand in operands {
                    if self.heap.object_of(operand).is_some() || self.heap.resource(operand.term).is_some() {
                        self.heap.escape(state, operand);
                    }
                }
            }
        }
        let mut solver = self.heap.solver(state);
        let result = solver.binary(op, left, right, bits);
        if signed && bits < 64 && result.constant().is_none() && matches!(op, Binary::Add | Binary::Sub | Binary::Mul) {
            solver.assume(result, Range::of_type(bits, true));
        }
        Ok(result)
    }

    /// The grounds on which a value takes any value of its range, and that range.
    fn attainable(&mut self, state: &mut State, value: Value) -> Option<(Range, Grounds)> {
        if let Some(constant) = value.constant() {
            return Some((Range::exactly(constant), Grounds::Certain(value.tag)));
        }
        let mut solver = self.heap.solver(state);
        let entered = solver.taint_in(value)?;
        Some((solver.free_range(value)?, Grounds::Taint(entered)))
    }

    pub(super) fn check_overflow(
        &mut self,
        state: &mut State,
        op: Binary,
        [left, right]: [Value; 2],
        bits: u8,
        signed: bool,
    ) {
        // Counting in a struct's field is too common to be worth a caller's time.
        let is_passed =
            |value: Value| self.heap.terms.parts(value).iter().all(|it| self.heap.terms.traits(it.0).depth <= 2);
        if is_passed(left)
            && is_passed(right)
            && self.heap.terms.entry(left).max(self.heap.terms.entry(right)) == Entry::Exact
        {
            self.defer_number(state, Check::Overflow { op, bits, signed }, [left, right], Operand::Unknown);
        }
        let Some((a, first)) = self.attainable(state, left) else { return };
        let Some((b, second)) = self.attainable(state, right) else { return };
        let apply = |a: i64, b: i64| match op {
            Binary::Add => i128::from(a) + i128::from(b),
            Binary::Sub => i128::from(a) - i128::from(b),
            _ => i128::from(a) * i128::from(b),
        };
        // Two operands that share an input cannot be driven apart.
        let are_tied = left.constant().is_none() && left.term == right.term;
        let corners = [(a.low, b.low), (a.high, b.high), (a.low, b.high), (a.high, b.low)].map(|(a, b)| apply(a, b));
        let corners = &corners[..if are_tied { 2 } else { 4 }];
        let window = Range::of_type(bits, signed);
        let upwards = corners.iter().any(|&result| result > window.high.into());
        if upwards || corners.iter().any(|&result| result < window.low.into()) {
            let grounds =
                if matches!(second, Grounds::Taint(_)) || first == Grounds::Certain(0) { second } else { first };
            self.announce(state, &Event::Overflow { op, bits, signed, upwards, grounds });
        }
    }

    /// If the current instruction's result goes straight into a variable, whether that is signed.
    fn stored_as_signed(&self) -> Option<bool> {
        let (function, inst) = (self.trace.body().function, self.trace.here.inst?);
        match function.insts.get(InstId(inst.0 + 1))?.op {
            Op::Set(variable, value) if value == Operand::Inst(inst) => function.variables[variable].signed,
            _ => None,
        }
    }

    /// Unsigned arithmetic may wrap on purpose, as hashes and `while (n--)` do. Counting into a variable should not.
    fn check_unsigned(&mut self, state: &mut State, op: Binary, operands: [Value; 2], bits: u8) {
        let is_known = |value: &Value| {
            self.heap.terms.entry(*value) == Entry::Exact || self.heap.terms.traits(value.term).taint != 0
        };
        let Some(inst) = self
            .trace
            .here
            .inst
            .filter(|_| bits == 32 && operands.iter().all(is_known) && self.stored_as_signed() == Some(false))
        else {
            return;
        };
        let body = self.trace.body();
        let Op::Binary { left: Operand::Inst(left), right, .. } = body.function.insts[inst].op else { return };
        let is_counting = matches!(right, Operand::Int(-8..=8)) || op == Binary::Mul && operands[0] == operands[1];
        if is_counting
            && body.layout.usage[left].uses == 1
            && matches!(body.function.insts[left].op, Op::Get(_) | Op::Load { .. })
        {
            let [left, right] = operands.map(|operand| self.heap.solver(state).interpret(operand, bits, false));
            let right = operands[1].constant().filter(|step| (-8..0).contains(step)).map_or(right, Value::int);
            self.check_overflow(state, op, [left, right], bits, false);
        }
    }

    /// `++` on a `char` or `short` is computed in its own width.
    fn check_narrow_step(&mut self, state: &mut State, op: Binary, operands: [Value; 2], bits: u8) {
        if self.stored_as_signed() == Some(true) {
            let operands = operands.map(|operand| self.heap.solver(state).interpret(operand, bits, true));
            self.check_overflow(state, op, operands, bits, true);
        }
    }

    /// Arithmetic on a `char` or `short` is done in `int`, and wraps when it is stored again.
    fn check_narrowed(&mut self, state: &mut State, value: Value, source: Operand, bits: u8) {
        let function = self.trace.body().function;
        let op_of = |operand| if let Operand::Inst(inst) = operand { Some(&function.insts[inst].op) } else { None };
        let computed = match op_of(source).filter(|_| bits < 32 && self.stored_as_signed() == Some(true)) {
            Some(Op::Phi(arms)) => arms.iter().find_map(|arm| op_of(arm.1)),
            other => other,
        };
        let Some(&Op::Binary { op, left, right, signed: true }) = computed else { return };
        let is_narrow = |operand| matches!(op_of(operand), Some(&Op::Cast { cast: Cast::SignExtend, from, .. }) if from == Scalar::Int(bits));
        // Adding a character constant converts between letters and digits, and is not counting.
        if !is_narrow(left) || !(is_narrow(right) || matches!(right, Operand::Int(-8..=8))) {
            return;
        }
        let (guard, arms) = (state.guard, self.heap.terms.arms(value.term).to_vec());
        for (own, value) in arms.iter().map(|arm| (arm.guard, arm.value)).chain([(guard, value)]) {
            if value.constant().is_none() && self.heap.terms.entry(value) == Entry::Exact {
                let operands = [value, Value::int((op == Binary::Mul).into())];
                state.guard = self.heap.guards.and(guard, own);
                self.defer_number(state, Check::Overflow { op, bits, signed: true }, operands, Operand::Unknown);
            }
        }
        state.guard = guard;
        let window = Range::of_type(bits, true);
        if let Some((range, grounds)) = self.attainable(state, value).filter(|found| !found.0.within(window)) {
            self.announce(
                state,
                &Event::Overflow { op, bits, signed: true, upwards: range.high > window.high, grounds },
            );
        }
    }

    /// Records that a constant loses its high bits, if it does.
    pub(super) fn truncated(&mut self, state: &mut State, value: Value, bits: u8) -> Option<Stamp> {
        let fits = Range::of_type(bits, true).hull(Range::of_type(bits, false));
        let is_cut = !fits.contains(value.constant()?) && value.tag >= self.heap.suspicion(state);
        is_cut.then(|| self.trace.record(state, What::Truncated))
    }

    pub(super) fn check_divisor(
        &mut self,
        state: &mut State,
        divisor: Value,
        operand: Operand,
        bits: u8,
    ) -> Result<(), Halt> {
        let is_zero = self.heap.solver(state).compare(Predicate::Eq, divisor, Value::ZERO, bits);
        let grounds = match is_zero.constant() {
            Some(0) => return Ok(()),
            Some(_) => {
                let guarded = self.heap.terms.parts(divisor).first().map(|part| part.0);
                let was_chosen = self.trace.path(state).any(|step| matches!(step.1.what, What::Outcome { value, .. } if value.tag == divisor.tag && value == divisor));
                self.grounds(state, Reach { guarded, upper_limit: true, ..Reach::default() }, divisor.tag)
                    .filter(|_| !was_chosen)
            }
            None => self.attainable(state, divisor).map(|found| found.1),
        };
        if let Some(grounds) = grounds {
            self.announce_where(state, is_zero, &Event::ZeroDivisor { operand, grounds });
        }
        let is_retested = self.has_tested_callee(state, operand);
        for (guard, zero) in self
            .unmerged(state, divisor)
            .into_iter()
            .filter(|it| it.1 == Value::ZERO && is_zero.constant().is_none() && !is_retested)
        {
            self.announce(
                &State { guard, ..state.clone() },
                &Event::ZeroDivisor { operand, grounds: Grounds::Certain(zero.tag) },
            );
        }
        self.lossy |= is_zero.constant().is_some();
        self.defer_number(state, Check::Divisor(bits), [divisor, Value::ZERO], operand);
        if self.heap.solver(state).assume_truth(is_zero, false) { Ok(()) } else { Err(Halt) }
    }

    /// Whether the operand is a call of a function whose result the path has tested before, as `size()` in `size() && x % size()`.
    fn has_tested_callee(&self, state: &State, operand: Operand) -> bool {
        fn callee(function: &Function, operand: Operand) -> Option<Operand> {
            let Operand::Inst(inst) = operand else { return None };
            match function.insts[inst].op {
                Op::Call(ref call) => Some(call.callee),
                Op::Cast { value, .. } => callee(function, value),
                Op::Compare { left, right, .. } => callee(function, left).or_else(|| callee(function, right)),
                _ => None,
            }
        }
        let (function, frame) = (self.trace.body().function, self.trace.here.frame);
        let own = callee(function, operand);
        let mut steps = self.trace.path(state).filter(|step| step.1.site.frame == frame);
        own.is_some()
            && steps.any(|step| matches!(step.1.what, What::Choice { operand, .. } if callee(function, operand) == own))
    }

    pub(super) fn check_shift(&mut self, state: &mut State, amount: Value, operand: Operand, bits: u8) {
        let amount = self.heap.solver(state).interpret(amount, bits, true);
        if self.heap.range(state, amount).within(Range::new(0, i64::from(bits) - 1)) {
            return;
        }
        self.defer_number(state, Check::Shift(bits), [amount, Value::ZERO], operand);
        for (sign, excess) in [(1, amount.plus(1 - i64::from(bits))), (-1, self.heap.terms.scale(amount, -1))] {
            let Some(reach) = self.heap.solver(state).reaches(excess) else { continue };
            if let Some(grounds) =
                self.grounds(state, reach, amount.tag.max(u32::from(!matches!(operand, Operand::Int(_)))))
            {
                let amount = if sign > 0 { reach.amount.saturating_add(i64::from(bits) - 1) } else { -reach.amount };
                return self.announce_where(state, excess, &Event::BadShift { operand, amount, bits, grounds });
            }
        }
    }

    /// Checks a size that goes to a modelled function. Returns whether it makes sense.
    pub(super) fn check_size(&mut self, state: &mut State, size: Value, operand: Operand, by: EntityId) -> bool {
        let bits = self.heap.word() as u8 * 8;
        let size = self.heap.solver(state).interpret(size, bits, true);
        let is_computed = |engine: &Self, value: Value| {
            value.scale.abs() > 1
                || matches!(engine.heap.terms.kind(value.term), Kind::Binary(Binary::Mul, ..) | Kind::Sum(..))
        };
        let found = match *self.heap.terms.kind(size.term) {
            _ if size.constant().is_some() && matches!(self.trace.step(size.tag).what, What::Truncated) => {
                Some((BadSize::Narrowed, Grounds::Certain(size.tag)))
            }
            Kind::Wrap { value, bits: narrow, signed }
                if (!signed || self.heap.range(state, size).low >= 0) && size == Value::of(size.term) =>
            {
                self.attainable(state, value).and_then(|(range, grounds)| {
                    let problem = match () {
                        () if is_computed(self, value) || value.offset > 0 => BadSize::Wrapped,
                        () if value.offset < 0 => BadSize::Subtracted,
                        () if range.high <= Range::of_type(narrow, false).high && narrow < 32 => return None,
                        () if range.within(Range::of_type(narrow, true)) => BadSize::Negative,
                        () => BadSize::Narrowed,
                    };
                    Some((problem, grounds))
                })
            }
            _ if self.is_deliberately_huge(size) || size == Value::int(-1) && self.is_clamped(operand) => None,
            _ => self.attainable(state, size).filter(|found| found.0.low < 0).and_then(|(range, grounds)| {
                // An unsigned 64-bit input is held as signed, so its being negative says only that it can be large.
                let is_unsigned = range.low == i64::MIN && !is_computed(self, size) && size.offset == 0;
                let problem = match () {
                    () if self.is_difference(operand) => BadSize::Subtracted,
                    () if is_computed(self, size) || range.low == i64::MIN => BadSize::Wrapped,
                    () => BadSize::Negative,
                };
                (!is_unsigned).then_some((problem, grounds))
            }),
        };
        if let Some((problem, grounds)) = found {
            self.announce(state, &Event::BadSize { operand, by, problem, grounds });
            // The call has failed or done its harm, so later sizes from the same input add nothing.
            self.heap.solver(state).sanitise(size);
        }
        if self.heap.range(state, size).low < 0 || matches!(self.heap.terms.kind(size.term), Kind::Wrap { .. }) {
            self.defer(state, Latent { check: Check::Size, values: [size, Value::ZERO], operand, by: Some(by) });
        }
        found.is_none()
    }

    pub(super) fn check_stack_block(&mut self, state: &mut State, size: Value, count: Operand, is_array: bool) {
        let limit = i64::try_from(self.options.stack_limit.unwrap_or(crate::USUAL_STACK)).unwrap_or(i64::MAX);
        let range = state.constraints.tight_range(&self.heap.terms, size);
        let large = limit / LARGE_SHARE;
        let excess = if range.low > large {
            Some((range.low, Grounds::Certain(size.tag)))
        } else if let Some(entered) = self.heap.solver(state).taint_in(size) {
            let free = self.heap.solver(state).free_range(size).filter(|range| range.low < 0 || range.high > large);
            free.map(|range| (if range.low < 0 { i64::MAX } else { range.high }, Grounds::Taint(entered)))
        } else {
            let reach = self.heap.solver(state).reaches(size.plus(-limit));
            reach.and_then(|reach| Some((limit.saturating_add(reach.amount), self.grounds(state, reach, size.tag)?)))
        };
        if let Some((bytes, grounds)) = excess {
            self.announce(state, &Event::LargeStackBlock { count, is_array, bytes, limit, grounds });
        }
        self.defer_number(state, Check::StackBlock { is_array }, [size, Value::ZERO], count);
        if self.trace.here.frame == 0 {
            self.announce(state, &Event::StackBlock { count, is_array });
        }
    }

    /// Whether a constant was written as a word-sized number, as `SIZE_MAX` is, and so never was negative.
    fn is_deliberately_huge(&self, size: Value) -> bool {
        let site = self.trace.step(size.tag).site;
        let Some(inst) = site.inst.filter(|_| size.constant().is_some() && size.tag != 0) else { return false };
        let function = self.trace.frame(site).body.function;
        let Op::Set(variable, value) = function.insts[inst].op else { return false };
        let is_chosen = |inst: InstId| matches!(function.insts[inst].op, Op::Phi(_) | Op::Select { .. });
        function.variables[variable].signed == Some(false)
            && function.variables[variable].scalar == Scalar::Int(self.heap.word() as u8 * 8)
            && (matches!(value, Operand::Int(_)) || matches!(value, Operand::Inst(inst) if is_chosen(inst)))
    }

    /// Whether a size is a `?:` that gives `SIZE_MAX`.
    fn is_clamped(&self, operand: Operand) -> bool {
        let Operand::Inst(inst) = operand else { return false };
        matches!(&self.trace.body().function.insts[inst].op, Op::Phi(arms) if arms.iter().any(|arm| arm.1 == Operand::Int(-1)))
    }

    fn is_difference(&self, operand: Operand) -> bool {
        let Operand::Inst(inst) = operand else { return false };
        match self.trace.body().function.insts[inst].op {
            Op::Cast { value, .. } => self.is_difference(value),
            Op::Binary { op, right, .. } => {
                op == Binary::Sub || op == Binary::Add && matches!(right, Operand::Int(..0))
            }
            _ => false,
        }
    }

    pub(super) fn cast(
        &mut self,
        state: &mut State,
        cast: Cast,
        (value, source): (Value, Operand),
        from: Scalar,
        to: Scalar,
    ) -> Value {
        let bits = if let Scalar::Int(bits) = from { bits } else { 64 };
        let is_address = self.heap.terms.base(value).is_some_and(|base| self.heap.terms.traits(base).pointer);
        let is_opaque = |scalar| matches!(scalar, Scalar::Other(_) | Scalar::Aggregate(_));
        match (cast, to) {
            _ if is_opaque(from) || is_opaque(to) => {
                self.heap.escape(state, value);
                self.unknown_result()
            }
            (Cast::Truncate, Scalar::Int(1)) => {
                // Only `bool` is narrowed to one bit, and it holds 0 or 1.
                let mut solver = self.heap.solver(state);
                solver.compare(Predicate::Ne, value, Value::ZERO, bits)
            }
            (Cast::Truncate, Scalar::Int(narrow)) => {
                // Descriptors are small numbers.
                if narrow >= 16 && !is_address && self.heap.resource(value.term).is_some() {
                    self.heap.solver(state).assume(value, Range::at_most(i16::MAX.into()));
                }
                self.check_narrowed(state, value, source, narrow);
                self.truncated(state, value, narrow).map_or(value, |at| value.tagged(at))
            }
            (Cast::ZeroExtend | Cast::SignExtend, _) if is_address => value,
            (Cast::SwapBytes, _) => match value.constant() {
                Some(number) => Value::int(number.swap_bytes() >> (64 - bits)).tagged(value.tag),
                None => self.heap.operate(
                    state,
                    Operation::Derived(bits.into()),
                    [value, Value::ZERO],
                    Traits::within(Range::of_type(bits, false)),
                ),
            },
            (Cast::SignExtend, _) if bits == 1 => self.heap.terms.scale(value, -1),
            (Cast::ZeroExtend | Cast::SignExtend, _) => {
                self.heap.solver(state).interpret(value, bits, cast == Cast::SignExtend)
            }
            (Cast::Reinterpret, _) if matches!(from, Scalar::Float(_)) != matches!(to, Scalar::Float(_)) => {
                self.unknown_result()
            }
            (Cast::IntToFloat { signed }, _) => match self.heap.solver(state).interpret(value, bits, signed) {
                whole if whole.constant().is_some() => from_float(whole.offset as f64).tagged(value.tag),
                whole => {
                    // All that is followed of a floating-point input is whether it can be zero.
                    let can_be_zero = state.constraints.may_be(&self.heap.terms, whole, 0);
                    let taint =
                        self.attainable(state, whole).filter(|_| can_be_zero).map_or(0, |found| found.1.since());
                    let traits = Traits { taint, ..self.heap.terms.derived(&[whole], Range::ALL) };
                    self.heap.terms.atom(Kind::Pure(FLOAT, whole, Value::int(taint.into())), traits)
                }
            },
            (Cast::FloatToInt { .. }, _) => match float(value) {
                Some(number) => Value::int(number as i64).tagged(value.tag),
                None => self.float_atom(1, [value, Value::int(self.heap.bytes_of(to))], self.trace.result_traits()),
            },
            _ => value,
        }
    }

    fn float_atom(&mut self, operation: u32, [a, b]: [Value; 2], traits: Traits) -> Value {
        let derived = self.heap.terms.derived(&[a, b], traits.range);
        self.heap.terms.atom(Kind::Pure(FLOAT + operation, a, b), Traits { taint: 0, ..derived })
    }

    pub(super) fn float_binary(
        &mut self,
        state: &mut State,
        op: FloatBinary,
        operands: [Value; 2],
        sources: [Operand; 2],
    ) -> Value {
        let [left, right] = operands;
        if op == FloatBinary::Div && !matches!(sources[1], Operand::Float(_)) {
            self.check_float_divisor(state, right, sources[1]);
        }
        match (op, float(left).zip(float(right))) {
            (FloatBinary::Add, Some((a, b))) => from_float(a + b),
            (FloatBinary::Sub, Some((a, b))) => from_float(a - b),
            (FloatBinary::Mul, Some((a, b))) => from_float(a * b),
            (FloatBinary::Div, Some((a, b))) => from_float(a / b),
            _ => self.float_atom(2 + op as u32, operands, Traits::within(Range::ALL)),
        }
    }

    pub(super) fn check_float_divisor(&mut self, state: &State, divisor: Value, operand: Operand) {
        let entered = self.heap.terms.traits(divisor.term).taint;
        let grounds = match float(divisor) {
            Some(number) => (number == 0.0).then_some(Grounds::Certain(divisor.tag)),
            None => (entered != 0 && !state.constraints.is_sanitised(divisor.term)).then_some(Grounds::Taint(entered)),
        };
        match grounds {
            Some(grounds) => self.announce(state, &Event::ZeroDivisor { operand, grounds }),
            None if self.calls.inspected == 0 => {
                self.defer_number(state, Check::FloatDivisor, [divisor, Value::ZERO], operand)
            }
            None => {}
        }
    }

    fn defer_number(&mut self, state: &State, check: Check, values: [Value; 2], operand: Operand) {
        self.defer(state, Latent { check, values, operand, by: None });
    }

    pub(super) fn float_compare(&mut self, state: &mut State, predicate: Predicate, operands: [Value; 2]) -> Value {
        if let (Some(a), Some(b)) = (float(operands[0]), float(operands[1])) {
            let holds = match predicate {
                Predicate::Eq => a == b,
                Predicate::Ne => a != b,
                Predicate::SLt | Predicate::ULt => a < b,
                Predicate::SLe | Predicate::ULe => a <= b,
            };
            return Value::int(holds.into());
        }
        operands.into_iter().for_each(|operand| self.heap.solver(state).sanitise(operand));
        self.float_atom(8 + predicate as u32, operands, Traits::within(Range::BOOL))
    }
}
