//! What `printf` and `scanf` do with their arguments.

use super::access::Halt;
use super::effects::{Case, Given};
use super::event::{Mode, Sink};
use crate::domain::{Kind, LONGEST, Range, Stamp, Traits, Value};
use crate::heap::Role;
use crate::models::format::{Amount, Conversion, parse};
use crate::models::{Effect, Family};
use coretrace_ir::Operand;

impl Case<'_, '_> {
    /// The conversions of the format at `index`. If they are not known, the other arguments are given up.
    fn conversions(&mut self, index: usize, writes: bool) -> Result<Option<(i64, Vec<Conversion>)>, Halt> {
        let Some(format) = self.argument(index) else { return Ok(None) };
        self.check_sink(Sink::Format, format);
        let parsed =
            self.executor.heap.known_string(&self.state, format.0, self.unit).and_then(|text| parse(&text, writes));
        if parsed.is_none() {
            let access = self.access(format, Value::ZERO, Mode::Read);
            self.executor.measure(&mut self.state, access, self.unit, None)?;
            for base in self.invocation.arguments[index + 1..]
                .iter()
                .filter(|_| writes)
                .map(|&rest| self.executor.heap.terms.base(rest))
                .collect::<Vec<_>>()
            {
                base.into_iter().for_each(|base| self.executor.heap.havoc_object(&mut self.state, base, false));
            }
        }
        Ok(parsed)
    }

    fn some_length(&mut self, low: i64, high: i64) -> Value {
        self.executor.heap.terms.fresh(Kind::Fresh, Traits::within(Range::new(low, high.max(low))))
    }

    /// The length in decimal of a constant, or of a number that outside input can make as long as its range allows.
    fn digits(&mut self, number: Value) -> Option<Value> {
        let state = &mut self.state;
        let length = |number: i64| number.to_string().len() as i64;
        let Some(taint) = self.executor.heap.solver(state).taint_in(number) else {
            return number.constant().map(length).map(Value::int);
        };
        let range = self.executor.heap.solver(state).free_range(number)?;
        let lengths = Range::new(1, length(range.low).max(length(range.high)));
        Some(self.executor.heap.terms.fresh(Kind::Fresh, Traits { taint, ..Traits::within(lengths) }))
    }

    /// Checks the arguments of a `printf`, and gives the length of its output.
    pub(super) fn print(&mut self, index: usize) -> Result<Value, Halt> {
        let Some((plain, conversions)) = self.conversions(index, false)? else {
            return Ok(self.some_length(0, LONGEST));
        };
        let (mut total, mut inexact, mut next) = (Value::int(plain), Range::exactly(0), index + 1..);
        let wide = self.executor.trace.body().module.target.wchar_bytes.max(2).into();
        for conversion in conversions {
            let mut take = |case: &Self| next.next().and_then(|index| case.argument(index));
            let [width, precision] = [conversion.width, conversion.precision].map(|amount| match amount {
                Amount::Absent => None,
                Amount::Fixed(count) => Some(Value::int(count)),
                Amount::Star => take(self).map(|given| given.0),
            });
            let Some(argument) = take(self) else { break };
            let length = match conversion.letter {
                // The C library prints a null string as "(null)".
                's' | 'S' if self.executor.heap.range(&self.state, argument.0).single() != Some(0) => {
                    let before = self
                        .state
                        .constraints
                        .may_be(&self.executor.heap.terms, argument.0, 0)
                        .then(|| self.state.constraints.clone());
                    self.taint =
                        self.taint.max(self.executor.heap.taint_in_string(&self.state, argument.0).unwrap_or(0));
                    let access = self.access(argument, Value::ZERO, Mode::Read);
                    let length = self.executor.measure(&mut self.state, access, conversion.unit(wide), precision)?;
                    before.into_iter().for_each(|constraints| self.state.constraints = constraints);
                    Some(length)
                }
                'c' | 'C' => Some(Value::int(1)),
                'd' | 'i' | 'u' if precision.is_none() => {
                    let bits = conversion.integer_bytes(self.executor.heap.word()) as u8 * 8;
                    let number = self.executor.heap.solver(&mut self.state).interpret(
                        argument.0,
                        bits,
                        conversion.letter != 'u',
                    );
                    self.digits(number)
                }
                'n' => {
                    self.executor
                        .heap
                        .terms
                        .base(argument.0)
                        .into_iter()
                        .for_each(|base| self.executor.heap.havoc_object(&mut self.state, base, false));
                    Some(Value::ZERO)
                }
                _ => None,
            };
            match (length, width.map(Value::constant)) {
                (Some(length), None) => total = self.executor.heap.terms.add(total, length),
                (Some(length), Some(Some(width))) if length.constant().is_some() => {
                    total = total.plus(length.offset.max(width))
                }
                (_, width) => {
                    let least = i64::from(precision.is_none() && !"sSn".contains(conversion.letter));
                    // The longest integer is a 64-bit one in octal.
                    let is_bounded =
                        "diuoxXp".contains(conversion.letter) && width != Some(None) && precision.is_none();
                    let width = width.flatten().unwrap_or(0).clamp(least, LONGEST);
                    inexact = inexact.plus(Range::new(width, if is_bounded { width.max(24) } else { LONGEST }))
                }
            }
        }
        let rest =
            if inexact.high == 0 { Value::ZERO } else { self.some_length(inexact.low, inexact.high.min(LONGEST)) };
        Ok(self.executor.heap.terms.add(total, rest))
    }

    fn is_uninitialised(&mut self, pointer: Value) -> bool {
        let (heap, traits) = (&mut self.executor.heap, Traits::within(Range::of_type(8, true)));
        heap.target(&self.state, pointer)
            .is_some_and(|it| heap.load(&mut self.state, it, 1, traits, false).is_uninitialised())
    }

    /// The block of a `%m` conversion. Only of the last can the result tell whether it was made, so the others cannot leak.
    fn scan_into_block(&mut self, out: Given, taint: Stamp, is_last: bool) -> Result<Value, Halt> {
        let (heap, made) = (&mut self.executor.heap, self.executor.trace.mark());
        let role = Role::Owned(Family { name: "malloc".into(), listed: false });
        let block = heap.create(&mut self.state, role, None, Traits { range: Range::ADDRESS, ..Traits::POINTER }, made);
        heap.havoc_range(&mut self.state, heap.start_of(block.term), Value::int(LONGEST), taint);
        if !is_last {
            heap.escape(&mut self.state, block);
        }
        self.touch_memory(Effect::Store, &[out, (block, Operand::Unknown)])?;
        Ok(block)
    }

    /// Fills the arguments of a `scanf`, from the string `source` or else from outside.
    pub(super) fn scan(&mut self, index: usize, source: Option<&Given>) -> Result<Value, Halt> {
        let taint = match source {
            Some(source) => self.executor.heap.taint_in_string(&self.state, source.0).unwrap_or(0),
            None => self.executor.trace.mark(),
        };
        let conversions = self.conversions(index, true)?.map_or(Vec::new(), |parsed| parsed.1);
        let wide = self.executor.trace.body().module.target.wchar_bytes.max(2).into();
        let stored = conversions.iter().filter(|conversion| conversion.width != Amount::Star);
        let is_counted = |it: &Conversion| it.width != Amount::Star && it.letter != 'n';
        let (most, last) = (
            conversions.iter().filter(|it| is_counted(it)).count() as i64,
            conversions.iter().rfind(|it| is_counted(it)),
        );
        let (mut is_after_last, mut allocated) = (false, None);
        for (conversion, pointer) in
            stored.zip(index + 1..).filter_map(|(it, at)| Some((it, self.argument(at)?))).collect::<Vec<_>>()
        {
            let is_last = last.is_some_and(|last| std::ptr::eq(last, conversion));
            // The result does not say whether the text after the last conversion was there.
            if is_after_last && conversion.follows_text && self.is_uninitialised(pointer.0) {
                continue;
            }
            is_after_last |= is_last;
            if conversion.length.contains('m') {
                let block = self.scan_into_block(pointer, taint, is_last)?;
                allocated = is_last.then_some(block);
                continue;
            }
            let width = if let Amount::Fixed(width) = conversion.width { Some(width) } else { None };
            let unit = conversion.unit(wide);
            let (bytes, length) = match conversion.letter {
                's' | 'S' | '[' => {
                    let range = Range::new(1, width.unwrap_or(LONGEST).max(1));
                    let length = self.executor.heap.terms.fresh(
                        Kind::Fresh,
                        Traits { taint: if source.is_none() { taint } else { 0 }, ..Traits::within(range) },
                    );
                    (self.executor.heap.terms.scale(length.plus(1), unit), Some(length))
                }
                'c' | 'C' => (Value::int(width.unwrap_or(1) * unit), None),
                'p' => (Value::int(self.executor.heap.word()), None),
                letter if "diuoxXn".contains(letter) => {
                    (Value::int(conversion.integer_bytes(self.executor.heap.word())), None)
                }
                _ => (Value::int(if conversion.length.is_empty() { 4 } else { 8 }), None),
            };
            if let Some(target) = self.reach(pointer, bytes, Mode::Write)? {
                self.executor.heap.havoc_range(
                    &mut self.state,
                    target,
                    bytes,
                    if conversion.letter == 'n' { 0 } else { taint },
                );
                length
                    .into_iter()
                    .for_each(|length| self.executor.heap.terminate(&mut self.state, target, length, unit));
            }
        }
        if let Some(block) = allocated {
            let has_failed = self.executor.heap.solver(&mut self.state).is_zero(block);
            return Ok(self.executor.heap.terms.subtract(Value::int(most), has_failed));
        }
        Ok(self.executor.unknown_from(
            self.invocation,
            0,
            Traits::within(Range::new(-1, if most == 0 { 1 << 16 } else { most })),
        ))
    }
}
