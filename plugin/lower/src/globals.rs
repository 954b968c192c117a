//! Global variables and their first contents.

use crate::symbols::{Lowering, has_own_definition};
use coretrace_ir::{Address, Global, Initializer, Operand};
use coretrace_llvm::read::{Linkage, Opcode, Shape, Type, Value, ValueKind};

/// How many leading bytes of a global's plain data are kept.
const KEPT_BYTES: u64 = 64 * 1024;

impl<'m> Lowering<'m> {
    pub fn global(&mut self, global: Value<'m>) -> Global {
        // Newer releases describe a virtual table as if it were a variable.
        let source = global.definition().filter(|_| !global.name().starts_with("_ZTV"));
        let initializer = global.initializer().filter(|_| has_own_definition(global)).map(|value| {
            let mut initializer = Initializer::default();
            self.fill(&mut initializer, 0, value);
            let used = initializer.bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
            // In a partial one the length says how much is known.
            if !initializer.partial {
                initializer.bytes.truncate(used);
            }
            initializer
        });
        Global {
            name: source.map_or_else(|| name_from_symbol(global), |source| source.name().into_owned()),
            location: source.and_then(|source| self.files.declared(source, 0)),
            ty: match source.and_then(|source| source.base()) {
                None if let Some(local) = self.initialised_local(global) => self.types.id(local, None),
                source => self.types.of_global(global.content_type(), source),
            },
            constant: global.is_constant_global(),
            thread_local: global.is_thread_local(),
            initializer,
        }
    }

    /// The type of the local whose first contents a constant holds.
    fn initialised_local(&self, global: Value<'m>) -> Option<Type<'m>> {
        global.name().starts_with("__const.").then_some(())?;
        let local = global.users().find(|user| user.is_call())?.arguments().next()?;
        let ty = (local.opcode() == Some(Opcode::LLVMAlloca)).then(|| local.allocated_type())?;
        (self.unit.size_of(ty) == self.unit.size_of(global.content_type())).then_some(ty)
    }

    fn fill(&mut self, into: &mut Initializer, at: u64, value: Value<'m>) {
        use ValueKind::*;
        let ty = value.ty();
        let size = self.unit.size_of(ty);
        match (value.kind(), ty.shape()) {
            _ if value.is_zero() => {}
            (LLVMUndefValueValueKind | LLVMPoisonValueKind, _) => {}
            (LLVMConstantDataArrayValueKind, Shape::Array { element, .. }) => {
                self.put(into, at, value.data(), self.unit.size_of(element) as usize);
            }
            (LLVMConstantArrayValueKind, Shape::Array { element, .. }) => {
                let step = self.unit.size_of(element);
                (0..).zip(value.operands()).for_each(|(index, item)| self.fill(into, at + index * step, item));
            }
            (LLVMConstantStructValueKind, _) => {
                for (index, field) in (0..).zip(value.operands()) {
                    self.fill(into, at + self.unit.offset_of(ty, index), field);
                }
            }
            _ => match (self.constant(value), size) {
                (Operand::Symbol(symbol, offset), _) => into.addresses.push(Address { at, symbol, offset }),
                (Operand::Int(number), 1) => self.put(into, at, &[number as u8], 1),
                (Operand::Int(number), 2) => self.put(into, at, &(number as u16).to_ne_bytes(), 2),
                (Operand::Int(number), 4) => self.put(into, at, &(number as u32).to_ne_bytes(), 4),
                (Operand::Int(number), 8) => self.put(into, at, &number.to_ne_bytes(), 8),
                (Operand::Float(bits), 4) => self.put(into, at, &(f64::from_bits(bits) as f32).to_ne_bytes(), 4),
                (Operand::Float(bits), 8) => self.put(into, at, &bits.to_ne_bytes(), 8),
                _ => into.partial = true,
            },
        }
    }

    /// Writes numbers of `width` bytes each, given in the host's order.
    fn put(&self, into: &mut Initializer, at: u64, data: &[u8], width: usize) {
        let kept = data.len().min(KEPT_BYTES.saturating_sub(at) as usize);
        // What follows an unknown part is not stated either, so that every byte that is stated is right.
        if kept > 0 && !into.partial {
            into.bytes.resize(at as usize, 0);
            into.bytes.extend_from_slice(&data[..kept]);
            if self.unit.big_endian() != cfg!(target_endian = "big") {
                into.bytes[at as usize..].chunks_mut(width).for_each(<[u8]>::reverse);
            }
        }
        into.partial |= kept < data.len();
    }

    /// A constant as one operand. The symbols in it count as address-taken.
    pub fn constant(&mut self, value: Value<'m>) -> Operand {
        if let Some(number) = value.as_int() {
            return Operand::Int(if value.ty().shape() == (Shape::Int { bits: 1 }) { number & 1 } else { number });
        }
        if value.is_symbol() {
            return Operand::Symbol(self.address_of(value), 0);
        }
        if let Some(number) = value.as_float() {
            return Operand::Float(number.to_bits());
        }
        let whole_pointer = || self.unit.size_of(value.ty()) >= self.unit.pointer_bytes().into();
        match (value.kind(), value.opcode()) {
            (ValueKind::LLVMConstantPointerNullValueKind, _) if value.ty().is_segmented() => Operand::Unknown,
            (ValueKind::LLVMConstantPointerNullValueKind, _) => Operand::Int(0),
            (ValueKind::LLVMConstantExprValueKind, Some(Opcode::LLVMGetElementPtr)) => {
                match (self.constant(value.operand(0)), self.constant_offset(value)) {
                    (Operand::Symbol(symbol, base), Some(offset)) => Operand::Symbol(symbol, base.wrapping_add(offset)),
                    (Operand::Int(base), Some(offset)) => Operand::Int(base.wrapping_add(offset)),
                    _ => Operand::Unknown,
                }
            }
            (
                ValueKind::LLVMConstantExprValueKind,
                Some(Opcode::LLVMIntToPtr | Opcode::LLVMPtrToInt | Opcode::LLVMBitCast | Opcode::LLVMAddrSpaceCast),
            ) if whole_pointer() => self.constant(value.operand(0)),
            (ValueKind::LLVMBlockAddressValueKind | ValueKind::LLVMInstructionValueKind, _) => Operand::Unknown,
            _ => {
                value.operands().for_each(|part| _ = self.constant(part));
                Operand::Unknown
            }
        }
    }

    fn constant_offset(&self, gep: Value<'m>) -> Option<i64> {
        let mut ty = gep.indexed_type();
        let mut indices = gep.operands().skip(1).map(Value::as_int);
        let mut offset = indices.next().unwrap_or(Some(0))?.wrapping_mul(self.unit.size_of(ty) as i64);
        for index in indices {
            let (inner, step) = self.step(ty, index?)?;
            (ty, offset) = (inner, offset.wrapping_add(step));
        }
        Some(offset)
    }
}

/// The user's name for a global, as far as the linker's name tells it.
fn name_from_symbol(global: Value) -> String {
    let name = global.name();
    // `_ZT` and `_ZG` start the names of virtual tables, type information and guards.
    if global.linkage() == Linkage::LLVMPrivateLinkage || ["_ZT", "_ZG", "."].iter().any(|made| name.starts_with(made))
    {
        return String::new();
    }
    let demangled = name.starts_with("_Z").then(|| cpp_demangle::Symbol::new(name.as_bytes()).ok()?.demangle().ok());
    match demangled.flatten() {
        Some(scoped) => scoped.rsplit("::").next().unwrap_or_default().to_owned(),
        // A C function's static is `function.name`, perhaps with a number after it.
        None => name.rsplit('.').find(|part| part.parse::<u32>().is_err()).unwrap_or_default().to_owned(),
    }
}
