//! The instructions that neither fork nor call.

use super::Executor;
use super::access::{Halt, NULL_PAGE};
use super::effects::ERRNO;
use super::event::{Access, Event, Expected, Mode, Uninitialised};
use crate::domain::{Kind, Range, Traits, Value};
use crate::heap::object::{Content, Life, Object};
use crate::heap::{Path, Role, State, Target, View};
use crate::program::{BARE, Body, Field};
use coretrace_ir::{InstId, Op, Operand, Order, Predicate, Scalar, TypeId, TypeKind};

impl<'a> Executor<'a> {
    pub fn evaluate(&mut self, registers: &[Value], operand: Operand) -> Value {
        let body = self.trace.body();
        match operand {
            Operand::Inst(inst) => registers[body.layout.register(inst)],
            Operand::Parameter(index) => registers[body.function.variables.len() + index as usize],
            Operand::Int(value) => Value::int(value),
            Operand::Float(bits) => Value::int(bits as i64),
            Operand::Slot(slot) => self.trace.slot_address(&mut self.heap, slot),
            Operand::Symbol(symbol, offset) => self.heap.entity_address(body.resolve(symbol)).plus(offset),
            Operand::Unknown => self.heap.unknown(Scalar::Int(64), false),
        }
    }

    pub fn unknown_result(&mut self) -> Value {
        let traits = self.trace.result_traits();
        self.heap.terms.fresh(Kind::Fresh, traits)
    }

    pub(super) fn step(&mut self, body: Body<'a>, path: &mut Path, id: InstId) -> Result<(), Halt> {
        let inst = &body.function.insts[id];
        let scalar = inst.scalar.unwrap_or(Scalar::Int(64));
        let Path { state, registers, .. } = path;
        let result = match inst.op {
            Op::Phi(_) | Op::Fence(_) => return Ok(()),
            // `(void)x` only silences a warning.
            Op::Get(_) if body.layout.usage[id].uses == 0 => return Ok(()),
            Op::Get(variable) => {
                let register = variable.0 as usize;
                if registers[register].is_uninitialised() {
                    // Falling off the end of a function is a fault only if the caller uses the result.
                    if !(body.layout.usage[id].returned && body.function.variables[variable].location.is_none()) {
                        self.announce(
                            state,
                            &Event::UninitialisedRead {
                                what: Uninitialised::Variable(variable),
                                since: registers[register].tag,
                            },
                        );
                    }
                    registers[register] = self.unknown_result();
                }
                registers[register]
            }
            Op::Set(variable, value) => {
                let value = self.evaluate(registers, value);
                registers[variable.0 as usize] = self.trace.stamped(value);
                return Ok(());
            }
            Op::Unset(variable) => {
                registers[variable.0 as usize] = Value::uninitialised(self.trace.mark());
                return Ok(());
            }
            Op::Load { address, order } => {
                let pointer = self.evaluate(registers, address);
                self.read_scalar(
                    state,
                    (pointer, address),
                    scalar,
                    order,
                    body.layout.usage[id].moved || body.layout.usage[id].uses == 0,
                )?
            }
            Op::Store { address, value, scalar, order } => {
                let (pointer, value) = (self.evaluate(registers, address), self.evaluate(registers, value));
                return self.write_scalar(state, (pointer, address), value, scalar, order);
            }
            Op::Assume(condition) => {
                let condition = self.evaluate(registers, condition);
                let condition = self.heap.solver(state).interpret(condition, 1, false);
                let paths = self.heap.meaning(condition, self.test());
                return if self.assume(state, condition, true, paths) { Ok(()) } else { Err(Halt) };
            }
            // A count of references is known as well as any other field.
            Op::Exchange { address, value, update: Some(op), scalar: scalar @ Scalar::Int(bits), order } => {
                let (pointer, value) = (self.evaluate(registers, address), self.evaluate(registers, value));
                let found = self.read_scalar(state, (pointer, address), scalar, Order::Plain, false)?;
                let left = self.heap.solver(state).binary(op, found, value, bits);
                self.write_scalar(state, (pointer, address), left, scalar, order)?;
                found
            }
            Op::Exchange { address, value, scalar, order, .. } => {
                let (pointer, value) = (self.evaluate(registers, address), self.evaluate(registers, value));
                self.heap.escape(state, value);
                // What it finds is mostly a count of references, which the code knows and the engine does not.
                let found =
                    self.heap.terms.fresh(Kind::Fresh, Traits { imprecise: true, ..self.trace.result_traits() });
                let left = self.heap.unknown(scalar, false);
                self.heap.terms.base(pointer).into_iter().for_each(|base| self.heap.expose(state, base));
                self.write_scalar(state, (pointer, address), left, scalar, order)?;
                found
            }
            Op::Field { base, ty, index } => {
                let pointer = self.evaluate(registers, base);
                let offset = body.module.field(ty, index).map_or(0, |field| field.offset as i64);
                self.advance(pointer, Value::int(offset), 1, pointer.constant().is_some())
            }
            Op::Element { base, index, element, count } => {
                let (mut pointer, steps) = (self.evaluate(registers, base), self.evaluate(registers, index));
                let steps = self.heap.solver(state).interpret(steps, body.module.target.pointer_bytes * 8, true);
                if let Some(count) =
                    count.filter(|&count| count > 1 && pointer.constant().is_none() && is_inner_array(body, base))
                {
                    let (element, made) = (body.module.types[element].size as i64, self.trace.mark());
                    pointer = self.heap.confine(View { start: pointer, element, count: count as i64, made });
                }
                self.check_counted(state, id, base, pointer, steps);
                let stride = body.module.types[element].size as i64;
                let moved = self.advance(pointer, steps, stride, true);
                if matches!(index, Operand::Int(..0)) && stride == 1 {
                    self.check_rebase(state, id, moved);
                }
                moved
            }
            Op::Allocate { count: operand, element, is_array, .. } => {
                let mut count = self.evaluate(registers, operand);
                // An `int` length is widened as if it were unsigned, since it may not be negative.
                if let Kind::Wrap { value, signed: false, .. } = *self.heap.terms.kind(count.term)
                    && count == Value::of(count.term)
                    && self.heap.terms.traits(count.term).taint == 0
                    && self.heap.solver(state).assume(value, Range::NATURAL)
                {
                    count = value;
                }
                let size = self.heap.terms.scale(count, body.module.types[element].size as i64);
                self.check_stack_block(state, size, operand, is_array);
                self.heap.create(state, Role::Stack, Some(size), Traits::OBJECT, self.trace.mark())
            }
            Op::Begin(slot) | Op::End(slot) => {
                let (base, now) = (self.trace.slot_address(&mut self.heap, slot).term, self.trace.mark());
                let life = if matches!(inst.op, Op::Begin(_)) { Life::Live } else { Life::OutOfScope(now) };
                let rest = if life == Life::Live { Content::Uninitialised(now) } else { Content::Ambient };
                let changed = self.heap.next_version();
                *self.heap.object_mut(state, base) = Object { life, changed, ..Object::filled(rest) };
                return Ok(());
            }
            Op::Binary { op, left, right, signed } => {
                let operands = [self.evaluate(registers, left), self.evaluate(registers, right)];
                self.binary(state, op, operands, right, scalar, signed)?
            }
            Op::Compare { predicate, left, right, bits } => {
                let (a, b) = (self.evaluate(registers, left), self.evaluate(registers, right));
                let result = self.heap.compare(state, predicate, a, b, bits);
                let is_null_test = right == Operand::Int(0) && matches!(predicate, Predicate::Eq | Predicate::Ne);
                if is_null_test && bits <= 32 {
                    self.note_zero_test(a);
                }
                if is_null_test
                    && self.trace.here.frame == 0
                    && matches!(left, Operand::Inst(inst) if body.function.insts[inst].scalar == Some(Scalar::Pointer))
                {
                    self.note_null_test(state, id, a, result.constant().is_some());
                }
                result
            }
            Op::Cast { cast, value, from } => {
                let operand = self.evaluate(registers, value);
                self.cast(state, cast, (operand, value), from, scalar)
            }
            Op::FloatBinary { op, left, right } => {
                let operands = [self.evaluate(registers, left), self.evaluate(registers, right)];
                self.float_binary(state, op, operands, [left, right])
            }
            Op::FloatCompare { predicate, left, right } => {
                let operands = [self.evaluate(registers, left), self.evaluate(registers, right)];
                self.float_compare(state, predicate, operands)
            }
            Op::Extract { aggregate, offset } => {
                let whole = self.evaluate(registers, aggregate);
                match self.part_of(whole, offset) {
                    Some(part) => self.load_moved(state, part, scalar),
                    None if *self.heap.terms.kind(whole.term) == Kind::Selector && offset > 0 => whole,
                    None => {
                        let part = self.unknown_result();
                        self.calls.dependent.extend(self.calls.dependent.contains(&whole.term).then_some(part.term));
                        part
                    }
                }
            }
            Op::Insert { aggregate, offset, value, scalar: part } => {
                let (whole, value) = (self.evaluate(registers, aggregate), self.evaluate(registers, value));
                let copy =
                    self.heap.bundle(state, self.part_of(whole, 0), self.heap.bytes_of(scalar), self.trace.mark());
                let target = Target { offset: Value::int(offset.into()), ..self.heap.start_of(copy.term) };
                self.heap.store(
                    state,
                    target,
                    self.heap.bytes_of(part),
                    self.trace.stamped(value),
                    matches!(part, Scalar::Float(_)),
                );
                copy
            }
            Op::LandingPad => self.heap.terms.fresh(Kind::Selector, Traits::within(Range::of_type(32, true))),
            Op::Unknown { ref operands, writes } => {
                let mut is_callers = false;
                for &operand in operands {
                    let value = self.evaluate(registers, operand);
                    self.heap.escape(state, value);
                    is_callers |= self.calls.depends_on_caller(&self.heap.terms, value);
                }
                if writes {
                    self.heap.havoc_all(state);
                }
                let result = self.unknown_result();
                self.calls.dependent.extend(is_callers.then_some(result.term));
                result
            }
            Op::Call(_) | Op::Select { .. } => unreachable!("these fork, so the flow runs them"),
        };
        registers[body.layout.register(id)] = result;
        Ok(())
    }

    /// `pointer + steps * stride`. Null stays null, whatever is added.
    fn advance(&mut self, pointer: Value, steps: Value, stride: i64, keeps_tag: bool) -> Value {
        let moved = self.heap.terms.add_scaled(pointer, steps, stride);
        match pointer.constant() {
            Some(0) if moved.constant().is_none_or(|address| address >= NULL_PAGE) => pointer,
            None if self.heap.terms.base(moved).is_none() && self.heap.terms.base(pointer).is_some() => {
                let offset =
                    self.heap.terms.fresh(Kind::Fresh, Traits { imprecise: true, ..Traits::within(Range::ALL) });
                self.heap.terms.add(pointer, offset)
            }
            _ => moved.tagged(if keeps_tag { pointer.tag } else { 0 }),
        }
    }

    /// Checks the subtraction that turns a member's address into its struct's.
    fn check_rebase(&mut self, state: &State, inst: InstId, pointer: Value) {
        let Some((object, offset)) = self.heap.terms.split(pointer) else { return };
        let is_struct = self.heap.is_struct(object);
        if let Some(offset) =
            offset.constant().filter(|&offset| offset < 0 && is_struct && self.trace.body().layout.usage[inst].uses > 0)
        {
            self.announce(state, &Event::Rebased { object, offset });
        }
    }

    fn part_of(&self, whole: Value, offset: u32) -> Option<Target> {
        let is_bundle = self.heap.resource(whole.term).is_some_and(|resource| resource.role == Role::Bundle);
        is_bundle.then(|| Target { offset: Value::int(offset.into()), ..self.heap.start_of(whole.term) })
    }

    /// Reads bits that are only being moved, keeping the several values that they may hold.
    fn load_moved(&mut self, state: &mut State, target: Target, scalar: Scalar) -> Value {
        let bytes = self.heap.bytes_of(scalar);
        let is_mixed = target
            .offset
            .constant()
            .is_some_and(|start| self.heap.cells(state, target, start, start + bytes).len() > 1);
        match scalar {
            Scalar::Aggregate(_) | Scalar::Other(_) => self.heap.bundle(state, Some(target), bytes, self.trace.mark()),
            Scalar::Int(64) if is_mixed => self.heap.bundle(state, Some(target), bytes, self.trace.mark()),
            _ => self.heap.load(state, target, bytes, self.trace.result_traits(), matches!(scalar, Scalar::Float(_))),
        }
    }

    fn read_scalar(
        &mut self,
        state: &mut State,
        from: (Value, Operand),
        scalar: Scalar,
        order: Order,
        moved: bool,
    ) -> Result<Value, Halt> {
        let bytes = self.heap.bytes_of(scalar);
        let expected = if moved { Expected::Anything } else { Expected::Initialised };
        let access = Access { expected, ..Access::new(from.0, from.1, Value::int(bytes), Mode::Read) };
        // Firmware reads fixed addresses, even zero, through volatile pointers.
        let is_device = order == Order::Volatile && from.0.constant().is_some();
        let target = if is_device { None } else { self.access(state, access)? };
        let field = self.field_of(from.1);
        let target = target.map(|target| Target { field: self.heap.field_in(target.base, field), ..target });
        let Some(target) = target.filter(|target| order == Order::Plain || self.heap.is_private(state, target.base))
        else {
            return Ok(self.unknown_result());
        };
        if moved {
            return Ok(self.load_moved(state, target, scalar));
        }
        let value = match self.uninitialised_on_last_iteration(state, target, bytes) {
            Some(since) => Value::uninitialised(since),
            None => {
                self.heap.load(state, target, bytes, self.trace.result_traits(), matches!(scalar, Scalar::Float(_)))
            }
        };
        if self.heap.is_hidden(target.base) && target.base == self.heap.hidden(ERRNO).term && value.constant().is_none()
        {
            return Ok(self.errno(state, value));
        } else if !value.is_uninitialised() {
            return Ok(value);
        }
        if self.guesses_extent(state, target) {
            return Ok(self.unknown_result());
        }
        self.announce(
            state,
            &Event::UninitialisedRead { what: Uninitialised::Memory { object: target.base, access }, since: value.tag },
        );
        Ok(self.unknown_result())
    }

    /// How much of an array has been set depends on how many iterations its loops made, where that was a guess.
    pub(super) fn guesses_extent(&self, state: &State, target: Target) -> bool {
        let is_array = target.offset.constant().is_none()
            || self.heap.size(target.base).is_some_and(|size| size.constant().is_none());
        is_array && self.trace.path(state).any(|step| self.guesses_iterations(step.1))
    }

    /// Code reads `errno` after a failure, when it is positive, unless it has cleared it first.
    fn errno(&mut self, state: &State, loaded: Value) -> Value {
        let Kind::Load { base, .. } = *self.heap.terms.kind(loaded.term) else { return loaded };
        let range = Range::new(state.object(base).is_none().into(), 4095);
        self.heap.terms.fresh_shaped(Kind::Fresh, Traits::within(range), self.heap.terms.shape(Value::of(base)))
    }

    fn field_of(&self, address: Operand) -> Field {
        if let Operand::Inst(inst) = address { self.trace.body().layout.usage[inst].field } else { BARE }
    }

    fn write_scalar(
        &mut self,
        state: &mut State,
        to: (Value, Operand),
        value: Value,
        scalar: Scalar,
        order: Order,
    ) -> Result<(), Halt> {
        let bytes = self.heap.bytes_of(scalar);
        let access = Access::new(to.0, to.1, Value::int(bytes), Mode::Write);
        let is_device = order == Order::Volatile && to.0.constant().is_some();
        match if is_device { None } else { self.access(state, access)? } {
            Some(target) => {
                let target = Target { field: self.heap.field_in(target.base, self.field_of(to.1)), ..target };
                let (value, float) = (self.trace.stamped(value), matches!(scalar, Scalar::Float(_)));
                if scalar == Scalar::Pointer && order == Order::Plain {
                    self.note_replacement(state, target, value);
                }
                if order != Order::Plain && !self.heap.is_private(state, target.base) {
                    self.heap.escape(state, value);
                } else if self.trace.here.frame != 0 && !self.heap.is_local(target.base) {
                    self.heap.abandon(state, target, bytes);
                }
                match self.swept_by_loop(state, target, bytes).filter(|_| value.constant().is_some()) {
                    Some((start, end)) => {
                        let content = Content::Value { value, at: start, bytes: bytes as u8, float };
                        self.heap.put(state, target, start, end, content);
                    }
                    None => self.heap.store(state, target, bytes, value, float),
                }
            }
            None => self.heap.escape(state, value),
        }
        Ok(())
    }
}

/// Whether an array is a field of a struct, other than the last, which may be longer than it is declared.
fn is_inner_array(body: Body, array: Operand) -> bool {
    let has_more = |ty: TypeId, index: u32| {
        let is_union = matches!(&body.module.types[ty].kind, TypeKind::Struct { name, .. } if name.is_empty() || name.starts_with("union."));
        let next = body.module.field(ty, index + 1).map(|field| (&field.name, &body.module.types[field.ty].kind));
        let is_padding = matches!(next, Some((name, TypeKind::Array { .. })) if name.is_empty() && body.module.field(ty, index + 2).is_none());
        !is_union && next.is_some() && !is_padding
    };
    match array {
        Operand::Inst(inst) => {
            matches!(body.function.insts[inst].op, Op::Field { ty, index, .. } if has_more(ty, index))
        }
        Operand::Symbol(symbol, 0) => body.module.symbols[symbol].global().is_some_and(|global| has_more(global.ty, 0)),
        _ => false,
    }
}
