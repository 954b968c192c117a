//! The instructions that do not call.

use super::flow::Path;
use super::{Unread, Walk};
use crate::program::{Body, EntityId};
use crate::threads::log::{Act, Shape};
use crate::threads::value::{Kind, Value, digest};
use coretrace_ir::{Binary, Cast, InstId, Op, Operand, Predicate, Scalar};

fn unsigned(number: i64, bits: u8) -> u64 {
    number as u64 & (u64::MAX >> (64 - bits))
}

/// As the IR writes a constant of this shape.
pub fn wrapped(number: i64, scalar: Scalar) -> i64 {
    match scalar {
        Scalar::Int(1) => number & 1,
        Scalar::Int(bits) => number << (64 - bits) >> (64 - bits),
        _ => number,
    }
}

/// The operation on constants as the IR writes them.
fn fold(op: Binary, a: i64, b: i64, bits: u8) -> Option<i64> {
    let is_unsigned = matches!(op, Binary::UDiv | Binary::URem | Binary::LShr);
    let read = |number| if is_unsigned { unsigned(number, bits) as i64 } else { number };
    let is_shift = matches!(op, Binary::Shl | Binary::LShr | Binary::AShr);
    crate::domain::fold(op, read(a), if is_shift { b & 63 } else { read(b) })
}

impl<'a> Walk<'_, 'a> {
    pub(super) fn address_of(&mut self, entity: EntityId) -> Value {
        let is_local = self.index.program.entities[entity].symbol.global().is_some_and(|global| global.thread_local);
        self.names.atoms.of(if is_local { Kind::ThreadLocal(entity, self.thread) } else { Kind::Entity(entity) })
    }

    pub(super) fn evaluate(&mut self, registers: &[Value], operand: Operand) -> Value {
        let (body, context) = (self.frame().body, self.frame().context);
        match operand {
            Operand::Inst(inst) => registers[body.layout.register(inst)],
            Operand::Parameter(index) => registers[body.function.variables.len() + index as usize],
            Operand::Int(number) => Value::int(number),
            Operand::Symbol(symbol, offset) => self.address_of(body.resolve(symbol)).plus(offset),
            Operand::Slot(slot) => self.frame().locals[slot.0 as usize].unwrap_or_else(|| {
                let local = self.names.atoms.of(Kind::Local(context, body.entity, slot));
                *self.frame_mut().locals[slot.0 as usize].insert(local)
            }),
            Operand::Float(_) | Operand::Unknown => self.fresh(),
        }
    }

    pub(super) fn step(&mut self, body: Body<'a>, Path { state, registers }: &mut Path, id: InstId) {
        let inst = &body.function.insts[id];
        let scalar = inst.scalar.unwrap_or(Scalar::Int(64));
        let mut operands = [Value::ZERO; 3];
        if !matches!(inst.op, Op::Phi(_) | Op::Unknown { .. }) {
            let mut next = operands.iter_mut();
            inst.op.for_each_operand(|operand| {
                next.next().into_iter().for_each(|value| *value = self.evaluate(registers, operand));
            });
        }
        let [a, b, c] = operands;
        registers[body.layout.register(id)] = match inst.op {
            Op::Phi(_) | Op::Unset(_) => return,
            Op::Get(variable) => registers[variable.0 as usize],
            Op::Set(variable, _) => {
                if self.frames.len() == 1
                    && a.constant().is_some()
                    && body.function.variables[variable].location.is_none()
                {
                    state.returned = Some(self.site());
                }
                return registers[variable.0 as usize] = a;
            }
            Op::Load { order, .. } => self.read(state, a, scalar, order),
            Op::Store { scalar, order, .. } => return self.write(state, a, b, scalar, order),
            Op::Exchange { scalar, order, .. } => {
                let (found, left) = (self.read(state, a, scalar, order), self.fresh());
                self.write(state, a, left, scalar, order);
                found
            }
            Op::Fence(_) => return self.log.threads[self.thread].fenced = true,
            Op::Field { ty, index, .. } => {
                if !body.system && a.constant().is_none() {
                    let shapes = self.names.shapes.entry(a.atom).or_default();
                    let shape = Shape { start: a.offset, module: body.module, ty };
                    if !shapes.iter().any(|known| (known.start, known.size()) == (shape.start, shape.size())) {
                        shapes.push(shape);
                    }
                }
                a.plus(body.module.field(ty, index).map_or(0, |field| field.offset as i64))
            }
            Op::Element { element, count, .. } => match b.constant() {
                Some(index) => a.plus(index.wrapping_mul(body.module.types[element].size as i64)),
                None => {
                    let element = self.names.atoms.of(Kind::Indexed(a, b));
                    if let Some(count) = count {
                        self.note_cursor(element, b, count);
                    }
                    element
                }
            },
            Op::Allocate { .. } => self.names.atoms.of(Kind::Heap(self.context())),
            // Each iteration of a loop has a local of its own.
            Op::Begin(slot) => {
                let local = self.names.atoms.of(Kind::Local(self.context(), body.entity, slot));
                return self.frame_mut().locals[slot.0 as usize] = Some(local);
            }
            Op::End(slot) => {
                let local = self.evaluate(registers, Operand::Slot(slot));
                if self.frame().iterations != 0 || !self.index.is_main(body.entity) {
                    self.access(state, local, 0, Act::Expire);
                }
                return state.memory.remove(local.atom);
            }
            Op::Binary { op, .. } => self.binary(op, a, b, scalar),
            Op::Compare { predicate, bits, .. } => self.compare(predicate, a, b, bits),
            Op::Cast { cast, from, .. } => match (cast, a.constant(), from) {
                (Cast::ZeroExtend, Some(number), Scalar::Int(bits)) => Value::int(unsigned(number, bits) as i64),
                (Cast::SignExtend, Some(number), Scalar::Int(1)) => Value::int(-number),
                (Cast::Truncate, Some(number), _) => Value::int(wrapped(number, scalar)),
                (Cast::Truncate | Cast::ZeroExtend | Cast::SignExtend | Cast::Reinterpret, ..) => a,
                _ => self.fresh(),
            },
            Op::Select { .. } => match self.truth(state, a) {
                Some(truth) => [c, b][usize::from(truth)],
                None => self.names.atoms.derive(Kind::Derived(digest((a, b, c))), [a, b, c]),
            },
            Op::Extract { offset, .. } => match self.kind(a) {
                Kind::Pair(first, _) if offset == 0 => first,
                Kind::Pair(_, second) if i64::from(offset) == self.word() => second,
                _ => self.names.atoms.fresh(self.names.atoms.source(a)),
            },
            Op::Insert { offset, .. } if offset == 0 || i64::from(offset) == self.word() => {
                let (first, second) =
                    if let Kind::Pair(first, second) = self.kind(a) { (first, second) } else { (a, a) };
                self.names.atoms.of(if offset == 0 { Kind::Pair(b, second) } else { Kind::Pair(first, b) })
            }
            // Inline assembly may be a lock or a barrier.
            Op::Unknown { writes: true, .. } => self.unseen(state, Unread::Assembly),
            _ => self.fresh(),
        };
    }

    pub(super) fn binary(&mut self, op: Binary, a: Value, b: Value, scalar: Scalar) -> Value {
        let bits = if let Scalar::Int(bits) = scalar { bits } else { 64 };
        match (op, a.constant(), b.constant()) {
            (_, Some(a), Some(b)) => {
                fold(op, a, b, bits).map_or_else(|| self.fresh(), |it| Value::int(wrapped(it, scalar)))
            }
            (Binary::Add, _, Some(b)) => a.plus(b),
            (Binary::Add, Some(a), _) => b.plus(a),
            (Binary::Sub, _, Some(b)) => a.plus(b.wrapping_neg()),
            (Binary::Sub, ..) if a.atom == b.atom => Value::int(a.offset.wrapping_sub(b.offset)),
            // A pointer to a member function is odd if the function is virtual.
            (Binary::And, _, Some(1)) if matches!(self.kind(a), Kind::Entity(_)) => Value::int(a.offset & 1),
            (Binary::Xor, _, Some(1)) if bits == 1 => self.names.atoms.not(a),
            _ => self.names.atoms.derive(Kind::Derived(digest((op, a, b))), [a, b]),
        }
    }

    pub(super) fn compare(&mut self, predicate: Predicate, a: Value, b: Value, bits: u8) -> Value {
        let atoms = &mut self.names.atoms;
        let (x, y) = (a.offset, b.offset);
        let known = match predicate {
            Predicate::Ne => {
                let equal = self.compare(Predicate::Eq, a, b, bits);
                return self.names.atoms.not(equal);
            }
            Predicate::Eq if a.atom == b.atom => x == y,
            Predicate::Eq if b == Value::ZERO => return atoms.not(a),
            Predicate::Eq if a == Value::ZERO => return atoms.not(b),
            Predicate::Eq if [a, b].iter().all(|&it| atoms.is_object(it) || it.constant().is_some()) => false,
            Predicate::SLt if a.atom == b.atom => x < y,
            Predicate::SLe if a.atom == b.atom => x <= y,
            Predicate::ULt if a.atom == b.atom => unsigned(x, bits) < unsigned(y, bits),
            Predicate::ULe if a.atom == b.atom => unsigned(x, bits) <= unsigned(y, bits),
            // Objects are laid out in some order, and every thread sees the same one.
            Predicate::ULt | Predicate::ULe if atoms.is_object(a) && atoms.is_object(b) => a < b,
            Predicate::SLe | Predicate::ULe => {
                let strict = if predicate == Predicate::SLe { Predicate::SLt } else { Predicate::ULt };
                let greater = self.compare(strict, b, a, bits);
                return self.names.atoms.not(greater);
            }
            _ => return atoms.derive(Kind::Derived(digest((predicate, a, b, bits))), [a, b]),
        };
        Value::int(known.into())
    }
}
