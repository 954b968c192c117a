//! The instructions that neither call nor jump.

use crate::arithmetic::{binary, cast, float_binary, holds, width};
use crate::machine::{Frame, Machine};
use crate::memory::Storage;
use crate::value::{Kind, Value, signed, size};
use anyhow::{Context, Result, bail, ensure};
use coretrace_ir::{Binary, Inst, Op, Operand, Predicate, Scalar};

impl Machine<'_> {
    pub(crate) fn value(&self, frame: &Frame, operand: Operand, scalar: Scalar) -> Result<Value> {
        let value = match operand {
            Operand::Inst(inst) => frame.results[inst.0 as usize].clone(),
            Operand::Parameter(index) => frame.arguments[index as usize].clone(),
            Operand::Slot(slot) => Value::new(frame.objects[slot.0 as usize], scalar),
            Operand::Int(number) => Value::new(number as u64, scalar),
            Operand::Float(bits) => Value::real(f64::from_bits(bits), scalar)?,
            Operand::Symbol(symbol, offset) => {
                Value::new(self.addresses[frame.module][symbol.0 as usize].wrapping_add_signed(offset), scalar)
            }
            Operand::Unknown => Value::unset(scalar),
        };
        Ok(value)
    }

    pub(crate) fn number(&self, frame: &Frame, operand: Operand, scalar: Scalar) -> Result<u64> {
        self.value(frame, operand, scalar)?.used_as(scalar)
    }

    fn float(&self, frame: &Frame, operand: Operand) -> Result<f64> {
        self.value(frame, operand, Scalar::Float(8))?.float()
    }

    pub(crate) fn step(&mut self, frame: &mut Frame, inst: &Inst) -> Result<Value> {
        let (module, scalar) = (self.modules[frame.module], inst.scalar.unwrap_or(Scalar::Aggregate(0)));
        let pointer = |operand| self.number(frame, operand, Scalar::Pointer);
        let result = match inst.op {
            Op::Get(variable) => frame.variables[variable.0 as usize].clone(),
            Op::Set(variable, _) | Op::Unset(variable) => {
                let declared = &frame.function.variables[variable];
                let operand = if let Op::Set(_, value) = inst.op { value } else { Operand::Unknown };
                let value = self.value(frame, operand, declared.scalar)?;
                let name = || if declared.name.is_empty() { format!("${}", variable.0) } else { declared.name.clone() };
                self.trace(frame, || format!("store-to({}, {})", value.shown(declared.scalar), name()))?;
                frame.variables[variable.0 as usize] = value;
                return Ok(Value::default());
            }
            Op::Load { address, .. } => {
                Value((*self.memory.bytes(pointer(address)?, size(scalar) as u64, false)?).into())
            }
            Op::Store { address, value, scalar, .. } => {
                let (address, value) = (pointer(address)?, self.value(frame, value, scalar)?);
                self.memory.write(address, &value.0)?;
                let target = || Value::new(address, Scalar::Pointer).shown(Scalar::Pointer);
                self.trace(frame, || format!("store-to({}, {})", value.shown(scalar), target()))?;
                return Ok(Value::default());
            }
            Op::Fence(_) | Op::Assume(_) | Op::Begin(_) | Op::End(_) => return Ok(Value::default()),
            Op::Field { base, ty, index } => {
                let offset = module.field(ty, index).context("names no field")?.offset;
                Value::new(pointer(base)?.wrapping_add(offset), scalar)
            }
            Op::Element { base, index, element, .. } => {
                let offset = self.number(frame, index, Scalar::Int(64))?.wrapping_mul(module.types[element].size);
                ensure!(i32::try_from(offset as i64).is_ok(), "moves a pointer by {} bytes", offset as i64);
                Value::new(pointer(base)?.wrapping_add(offset), scalar)
            }
            Op::Allocate { count, element, .. } => {
                let bytes = self.number(frame, count, Scalar::Int(64))?.saturating_mul(module.types[element].size);
                let block = self.memory.create(Storage::Stack, bytes, Kind::Unset)?;
                frame.objects.push(block);
                Value::new(block, scalar)
            }
            Op::Binary { op, left, right, signed } => {
                let mut left = self.value(frame, left, scalar)?;
                // A bit-field is set by masking its unit, which may hold nothing yet.
                if op == Binary::And && matches!(right, Operand::Int(_)) && self.is_stored_back(frame) {
                    left.0.iter_mut().filter(|byte| byte.1 == Kind::Unset).for_each(|byte| *byte = (0, Kind::Plain));
                }
                let (left, right) = (left.used_as(scalar)?, self.number(frame, right, scalar)?);
                Value::new(binary(op, left, right, width(scalar), signed)?, scalar)
            }
            Op::Compare { predicate, left, right, bits } => {
                // Pointers and integers are compared alike.
                let read = |operand| self.value(frame, operand, Scalar::Int(bits))?.used_as(Scalar::Int(8));
                let (left, right) = (read(left)?, read(right)?);
                let truth = match predicate {
                    Predicate::SLt | Predicate::SLe => holds(predicate, signed(left, bits), signed(right, bits)),
                    _ => holds(predicate, left, right),
                };
                Value::new(truth.into(), scalar)
            }
            Op::Cast { cast: how, value, from } => cast(how, &self.value(frame, value, from)?, from, scalar)?,
            Op::FloatBinary { op, left, right } => {
                Value::real(float_binary(op, self.float(frame, left)?, self.float(frame, right)?), scalar)?
            }
            Op::FloatCompare { predicate, left, right } => {
                Value::new(holds(predicate, self.float(frame, left)?, self.float(frame, right)?).into(), scalar)
            }
            Op::Select { condition, then, otherwise } => {
                let is_true = self.number(frame, condition, Scalar::Int(1))? & 1 == 1;
                self.value(frame, if is_true { then } else { otherwise }, scalar)?
            }
            Op::Extract { aggregate, offset } => {
                let (start, end) = (offset as usize, offset as usize + size(scalar));
                let whole = self.value(frame, aggregate, Scalar::Aggregate(end as u32))?;
                Value(whole.0.get(start..end).context("takes a part from outside its aggregate")?.into())
            }
            Op::Insert { aggregate, offset, value, scalar: part } => {
                let (mut whole, part) = (self.value(frame, aggregate, scalar)?, self.value(frame, value, part)?);
                let place = whole.0.get_mut(offset as usize..offset as usize + part.0.len());
                place.context("puts a part outside its aggregate")?.copy_from_slice(&part.0);
                whole
            }
            Op::Exchange { .. } | Op::LandingPad | Op::Unknown { .. } | Op::Phi(_) | Op::Call(_) => {
                bail!("atomic updates, assembly, vectors, exceptions and most intrinsics cannot be run")
            }
        };
        self.trace(frame, || format!("define-local(%{}, {})", frame.next.0, result.shown(scalar)))?;
        Ok(result)
    }

    /// Whether the instruction at hand is followed by the `or` that puts new bits in.
    fn is_stored_back(&self, frame: &Frame) -> bool {
        let next = frame.function.insts.values().get(frame.next.0 as usize + 1).map(|inst| &inst.op);
        matches!(next, Some(&Op::Binary { op: Binary::Or, left, .. }) if left == Operand::Inst(frame.next))
    }
}
