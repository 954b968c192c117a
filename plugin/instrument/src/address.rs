//! Address arithmetic, taken apart.

use coretrace_llvm::edit::Builder;
use coretrace_llvm::read::{Opcode, Shape, Type, Unit, Value};

/// One index of a `getelementptr`. It adds `index * stride` bytes.
#[derive(Clone, Copy)]
pub struct Step<'m> {
    pub index: Value<'m>,
    pub stride: u64,
    pub kind: Kind<'m>,
    /// The type of what it arrives at.
    pub reaches: Type<'m>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind<'m> {
    /// Arithmetic on a pointer.
    Pointer,
    /// A subscript of an array.
    Element,
    Field {
        record: Type<'m>,
        number: u32,
    },
}

/// The steps of a `getelementptr` on one pointer.
pub fn steps<'m>(unit: Unit<'m>, gep: Value<'m>) -> Option<Vec<Step<'m>>> {
    if gep.opcode() != Some(Opcode::LLVMGetElementPtr) || !gep.ty().is_plain_pointer() {
        return None;
    }
    let mut ty = Some(gep.indexed_type()).filter(|ty| !ty.is_scalable())?;
    let steps = gep.operands().skip(1).enumerate().map(|(position, index)| {
        let (index, stride, kind, reaches) = match ty.shape() {
            _ if position == 0 => (index, unit.size_of(ty), Kind::Pointer, ty),
            Shape::Array { element, .. } => (index, unit.size_of(element), Kind::Element, element),
            Shape::Struct { .. } => {
                let number = index.as_int()? as u32;
                (unit.word(1), unit.offset_of(ty, number), Kind::Field { record: ty, number }, ty.field(number))
            }
            _ => return None,
        };
        ty = reaches;
        Some(Step { index, stride, kind, reaches })
    });
    steps.collect()
}

/// A number of bytes: a constant, plus values that each count so many.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Offset<'m> {
    pub terms: Vec<(Value<'m>, u64)>,
    pub constant: i64,
}

impl<'m> Offset<'m> {
    pub fn of(steps: &[Step<'m>]) -> Self {
        let mut offset = Self::default();
        steps.iter().for_each(|step| offset.add(step.index, step.stride));
        offset
    }

    fn add(&mut self, index: Value<'m>, stride: u64) {
        let is_sum = index.opcode() == Some(Opcode::LLVMAdd) && index.ty().shape() == Shape::Int { bits: 64 };
        if let Some(count) = index.as_int() {
            self.constant = self.constant.wrapping_add(count.wrapping_mul(stride as i64));
        } else if is_sum && index.operand(1).as_int().is_some() {
            self.terms.push((index.operand(0), stride));
            self.add(index.operand(1), stride);
        } else if stride != 0 {
            self.terms.push((index, stride));
        }
    }

    pub fn fixed(&self) -> Option<i64> {
        self.terms.is_empty().then_some(self.constant)
    }

    pub fn build(&self, at: &Builder<'m>) -> Value<'m> {
        let terms = self.terms.iter().map(|&(index, stride)| at.mul(at.to_int(index, 64, true), at.unit.word(stride)));
        let sum = terms.fold(at.unit.word(0), |sum, term| at.add(sum, term));
        at.add(sum, at.unit.word(self.constant as u64))
    }
}

/// How many steps are followed from one pointer to the next, so that a long chain does not take quadratic time.
pub const LONGEST_CHAIN: usize = 32;

/// The pointer that another is computed from, and the offset.
pub fn split<'m>(unit: Unit<'m>, mut pointer: Value<'m>) -> (Value<'m>, Offset<'m>) {
    let mut offset = Offset::default();
    for _ in 0..LONGEST_CHAIN {
        let Some(steps) = steps(unit, pointer) else { break };
        steps.iter().rev().for_each(|step| offset.add(step.index, step.stride));
        pointer = pointer.operand(0);
    }
    (pointer, offset)
}

/// The same, for only the constant steps that a pointer ends with.
pub fn strip_constant<'m>(unit: Unit<'m>, pointer: Value<'m>) -> (Value<'m>, i64) {
    let back = |&(pointer, offset): &(Value<'m>, i64)| {
        let step = Offset::of(&steps(unit, pointer)?).fixed()?;
        Some((pointer.operand(0), offset.wrapping_add(step)))
    };
    std::iter::successors(Some((pointer, 0)), back).take(LONGEST_CHAIN).last().unwrap_or((pointer, 0))
}

/// Whether `size` bytes at `offset` lie within `extent` bytes.
pub fn fits(offset: i64, size: u64, extent: u64) -> bool {
    u64::try_from(offset).ok().and_then(|offset| offset.checked_add(size)).is_some_and(|end| end <= extent)
}
