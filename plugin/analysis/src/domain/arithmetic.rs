//! The machine's integer operations on symbolic values.

use super::{Kind, Operation, Range, Solver, Traits, Value};
use coretrace_ir::{Binary, Predicate};

/// No string is assumed to be longer, so that its length fits an `int`.
pub const LONGEST: i64 = 1 << 28;

impl Solver<'_> {
    /// Computes an atom again from other operands. `traits` are those of the first.
    pub fn operate(&mut self, operation: Operation, [a, b]: [Value; 2], traits: Traits) -> Value {
        let derived = self.terms.derived(&[a, b], traits.range);
        match operation {
            Operation::Binary(op, bits) => self.binary(op, a, b, bits),
            Operation::Pure(function) => {
                self.terms.atom(Kind::Pure(function, a, b), Traits { taint: 0, pointer: traits.pointer, ..derived })
            }
            Operation::Derived(function) => self.terms.atom(Kind::Derived(function, a), derived),
            Operation::Least => self.least(a, b),
            Operation::Wrap { bits, signed } => self.interpret(a, bits, signed),
            Operation::IsZero => self.is_zero(a),
            Operation::IsNegative => self.is_negative(a),
            Operation::IsBelow => self.compare(Predicate::ULt, a, b, 64),
        }
    }

    /// The smaller of two sizes.
    pub fn least(&mut self, a: Value, b: Value) -> Value {
        if self.compare(Predicate::ULe, a, b, 64) == Value::int(1) {
            return a;
        }
        if self.compare(Predicate::ULe, b, a, 64) == Value::int(1) {
            return b;
        }
        let traits = self.terms.derived(&[a, b], Range::new(0, LONGEST));
        let least = self.terms.atom(Kind::Least(a, b), traits);
        for side in [a, b] {
            let spare = self.terms.subtract(side, least);
            self.assume(spare, Range::NATURAL);
        }
        least
    }

    /// The value read as a signed or unsigned integer of `bits`.
    pub fn interpret(&mut self, value: Value, bits: u8, signed: bool) -> Value {
        let window = Range::of_type(bits, signed);
        if bits >= 64 || self.range(value).within(window) {
            return value;
        }
        let value = match *self.terms.kind(value.term) {
            Kind::Wrap { value: inner, bits: wider, .. } if wider >= bits => {
                self.terms.scale(inner, value.scale).plus(value.offset)
            }
            _ => value,
        };
        let range = self.constraints.tight_range(self.terms, value);
        let iteration = |end: i64| (i128::from(end) - i128::from(window.low)) >> bits;
        if iteration(range.low) == iteration(range.high) {
            return value.plus((-(iteration(range.low) << bits)) as i64);
        }
        let traits = self.terms.derived(&[value], window);
        self.terms.atom(Kind::Wrap { value, bits, signed }, traits)
    }

    pub fn binary(&mut self, op: Binary, left: Value, right: Value, bits: u8) -> Value {
        use Binary::*;
        match op {
            Add => return self.terms.add(left, right),
            Sub => return self.terms.subtract(left, right),
            _ => {}
        }
        let signed = match op {
            UDiv | URem | LShr => false,
            SDiv | SRem | AShr => true,
            _ => self.range(left).low < 0 || self.range(right).low < 0 && right.constant().is_none(),
        };
        let (left, right) = match op {
            Mul => (left, right),
            Shl => (left, self.interpret(right, bits, false)),
            _ => (self.interpret(left, bits, signed), self.interpret(right, bits, signed)),
        };
        let (left, right) = (self.simplify(left), self.simplify(right));
        let commutes = matches!(op, Mul | And | Or | Xor);
        let (left, right) = if commutes && left.constant().is_some() { (right, left) } else { (left, right) };
        if let Some(exact) = self.exact(op, left, right, bits) {
            return exact;
        }
        let window = Range::of_type(bits, signed);
        let range = estimate(op, self.range(left), self.range(right)).filter(|range| range.within(window));
        if let Some(only) = range.and_then(Range::single) {
            return Value::int(only);
        }
        let traits = self.terms.derived(&[left, right], Range::of_type(bits, true).hull(Range::of_type(bits, false)));
        let atom = self.terms.atom(Kind::Binary(op, left, right, bits), traits);
        self.bound(atom, range.unwrap_or(window));
        // Rounding down to a multiple of a power of two takes off less than that power.
        let spare = right.constant().map(|mask| !mask & Range::of_type(bits, false).high.max(0));
        if let Some(spare) =
            spare.filter(|&spare| op == And && spare < 1 << 16 && spare & (spare + 1) == 0 && self.range(left).low >= 0)
        {
            let lost = self.terms.subtract(left, atom);
            self.assume(lost, Range::new(0, spare));
        }
        atom
    }

    /// The result where it is linear.
    fn exact(&mut self, op: Binary, left: Value, right: Value, bits: u8) -> Option<Value> {
        use Binary::*;
        let constant = right.constant()?;
        if matches!(op, Shl | LShr | AShr) && !(0..bits.into()).contains(&constant) {
            return None;
        }
        if let Some(known) = left.constant() {
            let result = Value::int(fold(op, known, constant)?).tagged(left.tag.max(right.tag));
            return Some(if bits == 1 { self.interpret(result, 1, false) } else { result });
        }
        let range = self.range(left);
        let divides = |by: i64| by > 0 && left.scale % by == 0 && left.offset % by == 0;
        let quotient = |by: i64| Value { scale: left.scale / by, offset: left.offset / by, ..left };
        let all_ones = constant == -1 || bits < 64 && constant == Range::of_type(bits, false).high;
        match op {
            Mul => Some(self.terms.scale(left, constant)),
            Shl => Some(self.terms.scale(left, 1 << constant)),
            SDiv if divides(constant) => Some(quotient(constant)),
            UDiv if range.low >= 0 && divides(constant) => Some(quotient(constant)),
            AShr if divides(1 << constant) => Some(quotient(1 << constant)),
            LShr if range.low >= 0 && divides(1 << constant) => Some(quotient(1 << constant)),
            SRem | URem if range.low >= 0 && range.high < constant => Some(left),
            And if constant == 0 => Some(Value::ZERO),
            And if all_ones || range.within(Range::new(0, constant)) && constant & constant.wrapping_add(1) == 0 => {
                Some(left)
            }
            Or | Xor if constant == 0 => Some(left),
            Xor if constant == 1 && range.within(Range::BOOL) => Some(left.not()),
            Xor if all_ones => Some(self.terms.scale(left, -1).plus(constant)),
            And => self.masked(left, constant),
            _ => None,
        }
    }

    /// Sees through flags that were set or cleared: `(x | 4) & 4` and `(x & !4) & 4`.
    fn masked(&mut self, value: Value, mask: i64) -> Option<Value> {
        if let Kind::Wrap { value: inner, bits, .. } = *self.terms.kind(value.term)
            && value == Value::of(value.term)
            && mask >> bits == 0
        {
            return self.masked(inner, mask);
        }
        let Kind::Binary(op, inner, flags, bits) = *self.terms.kind(value.term) else { return None };
        let flags = flags.constant().filter(|_| value == Value::of(value.term))?;
        match op {
            Binary::Or if flags & mask == mask => Some(Value::int(mask)),
            Binary::Or if flags & mask == 0 => Some(self.binary(Binary::And, inner, Value::int(mask), bits)),
            Binary::Or => Some(Value::int(self.masked(inner, mask & !flags)?.constant()? | flags & mask)),
            Binary::And => Some(self.binary(Binary::And, inner, Value::int(mask & flags), bits)),
            _ => None,
        }
    }
}

/// The operation on constants that already have its signedness. `None` where it is undefined.
pub fn fold(op: Binary, a: i64, b: i64) -> Option<i64> {
    Some(match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Sub => a.wrapping_sub(b),
        Binary::Mul => a.wrapping_mul(b),
        Binary::SDiv => a.checked_div(b)?,
        Binary::SRem => a.checked_rem(b)?,
        Binary::UDiv => (a as u64).checked_div(b as u64)? as i64,
        Binary::URem => (a as u64).checked_rem(b as u64)? as i64,
        Binary::Shl => a << b,
        Binary::LShr => (a as u64 >> b) as i64,
        Binary::AShr => a >> b,
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
    })
}

/// Bounds on a result that is not linear.
fn estimate(op: Binary, a: Range, b: Range) -> Option<Range> {
    let ones = |high: i64| i64::MAX >> (high.leading_zeros() - 1);
    let shifts = b.within(Range::new(0, 62));
    Some(match op {
        Binary::Mul => a.times(b),
        Binary::SDiv if b.low > 0 => {
            Range::new((a.low / b.low).min(a.low / b.high), (a.high / b.low).max(a.high / b.high))
        }
        Binary::UDiv if a.low >= 0 && b.low >= 0 => Range::new(a.low / b.high.max(1), a.high / b.low.max(1)),
        Binary::SRem if b.low >= 0 => Range::new(a.low.max(1 - b.high).min(0), a.high.min(b.high - 1).max(0)),
        Binary::URem if b.low >= 0 => {
            Range::new(0, if a.low >= 0 { a.high.min(b.high - 1) } else { b.high - 1 }.max(0))
        }
        Binary::Shl if shifts => a.times(Range::new(1 << b.low, 1 << b.high)),
        Binary::LShr if a.low < 0 && b.low > 0 && shifts => Range::new(0, (u64::MAX >> b.low) as i64),
        Binary::LShr | Binary::AShr if shifts && (a.low >= 0 || op == Binary::AShr) => {
            Range::new((a.low >> b.low).min(a.low >> b.high), (a.high >> b.low).max(a.high >> b.high))
        }
        Binary::And if a.low >= 0 && b.low >= 0 => Range::new(0, a.high.min(b.high)),
        Binary::And if a.low >= 0 || b.low >= 0 => Range::new(0, if a.low >= 0 { a.high } else { b.high }),
        Binary::Or if a.low >= 0 && b.low >= 0 => Range::new(a.low.max(b.low), ones(a.high | b.high)),
        Binary::Xor if a.low >= 0 && b.low >= 0 => Range::new(0, ones(a.high | b.high)),
        _ => return None,
    })
}
