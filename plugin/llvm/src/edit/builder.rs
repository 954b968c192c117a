//! Makes instructions.

use super::{Convention, raw_values, value};
use crate::bridge::edit::ffi;
use crate::read::{IntPredicate, Opcode, Shape, Type, Unit, Value};
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMBuilderRef, LLVMValueRef};
use std::ffi::c_char;

const UNNAMED: *const c_char = c"".as_ptr();

/// Inserts before one instruction, with the source position of that or another. It folds constants.
pub struct Builder<'m> {
    pub unit: Unit<'m>,
    raw: LLVMBuilderRef,
    before: Value<'m>,
    position: Value<'m>,
}

impl Drop for Builder<'_> {
    fn drop(&mut self) {
        checked!(LLVMDisposeBuilder(self.raw));
    }
}

impl<'m> Builder<'m> {
    pub fn before(unit: Unit<'m>, before: Value<'m>) -> Self {
        Self { unit, raw: checked!(LLVMCreateBuilderInContext(unit.context())), before, position: before }
    }

    pub fn with_position_of(mut self, instruction: Value<'m>) -> Self {
        self.position = instruction;
        self
    }

    /// The instruction may have moved to another block since the last one was made.
    fn make(&self, build: impl FnOnce(LLVMBuilderRef) -> LLVMValueRef) -> Value<'m> {
        let last = self.before.previous();
        checked!(LLVMPositionBuilderBefore(self.raw, self.before.raw()));
        let made = checked!(value(build(self.raw)));
        if self.before.previous() != last {
            ffi::copy_position(self.position.0, made.0);
        }
        made
    }

    fn binary(&self, opcode: Opcode, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        self.make(|at| checked!(left.ty() == right.ty(), LLVMBuildBinOp(at, opcode, left.raw(), right.raw(), UNNAMED)))
    }

    pub fn add(&self, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        match (left.as_int(), right.as_int()) {
            (Some(0), _) => right,
            (_, Some(0)) => left,
            _ => self.binary(Opcode::LLVMAdd, left, right),
        }
    }

    pub fn sub(&self, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        self.binary(Opcode::LLVMSub, left, right)
    }

    pub fn mul(&self, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        if right.as_int() == Some(1) { left } else { self.binary(Opcode::LLVMMul, left, right) }
    }

    pub fn and(&self, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        self.binary(Opcode::LLVMAnd, left, right)
    }

    pub fn or(&self, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        self.binary(Opcode::LLVMOr, left, right)
    }

    pub fn xor(&self, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        self.binary(Opcode::LLVMXor, left, right)
    }

    pub fn shift_right(&self, left: Value<'m>, bits: u32) -> Value<'m> {
        self.binary(Opcode::LLVMLShr, left, left.ty().constant(bits.into()))
    }

    pub fn compare(&self, predicate: IntPredicate, left: Value<'m>, right: Value<'m>) -> Value<'m> {
        self.make(|at| {
            checked!(left.ty() == right.ty(), LLVMBuildICmp(at, predicate, left.raw(), right.raw(), UNNAMED))
        })
    }

    pub fn select(&self, condition: Value<'m>, then: Value<'m>, otherwise: Value<'m>) -> Value<'m> {
        self.make(|at| {
            checked!(
                then.ty() == otherwise.ty(),
                LLVMBuildSelect(at, condition.raw(), then.raw(), otherwise.raw(), UNNAMED)
            )
        })
    }

    pub fn freeze(&self, operand: Value<'m>) -> Value<'m> {
        self.make(|at| checked!(LLVMBuildFreeze(at, operand.raw(), UNNAMED)))
    }

    pub fn lane(&self, vector: Value<'m>, index: u32) -> Value<'m> {
        let index = self.unit.word(index.into());
        self.make(|at| {
            checked!(vector.ty().lanes().is_some(), LLVMBuildExtractElement(at, vector.raw(), index.raw(), UNNAMED))
        })
    }

    /// An integer or a pointer as an integer of this width.
    pub fn to_int(&self, operand: Value<'m>, bits: u32, signed: bool) -> Value<'m> {
        let to = self.unit.int(bits).raw();
        self.make(|at| match operand.ty().shape() {
            Shape::Pointer => checked!(LLVMBuildPtrToInt(at, operand.raw(), to, UNNAMED)),
            shape => checked!(
                matches!(shape, Shape::Int { .. }),
                LLVMBuildIntCast2(at, operand.raw(), to, signed.into(), UNNAMED)
            ),
        })
    }

    /// The bits of a scalar, as an integer.
    pub fn to_bits(&self, operand: Value<'m>) -> Value<'m> {
        if matches!(operand.ty().shape(), Shape::Int { .. }) {
            return operand;
        } else if operand.ty().shape() == Shape::Pointer {
            return self.to_word(operand);
        }
        self.cast_bits(operand, self.unit.int(8 * self.unit.size_of(operand.ty()) as u32))
    }

    /// The same bits as a number of another type.
    pub fn cast_bits(&self, operand: Value<'m>, to: Type<'m>) -> Value<'m> {
        self.make(|at| checked!(LLVMBuildBitCast(at, operand.raw(), to.raw(), UNNAMED)))
    }

    /// An unsigned integer or a pointer in 64 bits.
    pub fn to_word(&self, operand: Value<'m>) -> Value<'m> {
        self.to_int(operand, 64, false)
    }

    pub fn to_pointer(&self, address: Value<'m>) -> Value<'m> {
        self.make(|at| checked!(LLVMBuildIntToPtr(at, address.raw(), self.unit.pointer().raw(), UNNAMED)))
    }

    /// A pointer so many bytes further on, with no claim that it stays in its object.
    pub fn advance(&self, pointer: Value<'m>, bytes: Value<'m>) -> Value<'m> {
        if bytes.as_int() == Some(0) {
            return pointer;
        }
        self.make(|at| checked!(LLVMBuildGEP2(at, self.unit.int(8).raw(), pointer.raw(), &mut bytes.raw(), 1, UNNAMED)))
    }

    pub fn offset(&self, pointer: Value<'m>, bytes: i64) -> Value<'m> {
        self.advance(pointer, self.unit.word(bytes as u64))
    }

    pub fn load(&self, ty: Type<'m>, pointer: Value<'m>) -> Value<'m> {
        self.make(|at| checked!(LLVMBuildLoad2(at, ty.raw(), pointer.raw(), UNNAMED)))
    }

    pub fn load_unaligned(&self, ty: Type<'m>, pointer: Value<'m>) -> Value<'m> {
        let load = self.load(ty, pointer);
        checked!(LLVMSetAlignment(load.raw(), 1));
        load
    }

    /// It claims no alignment.
    pub fn store(&self, data: Value<'m>, pointer: Value<'m>) -> Value<'m> {
        let store = self.make(|at| checked!(LLVMBuildStore(at, data.raw(), pointer.raw())));
        checked!(LLVMSetAlignment(store.raw(), 1));
        store
    }

    /// A store that is neither dropped nor reordered with others of its kind.
    pub fn store_volatile(&self, data: Value<'m>, pointer: Value<'m>) {
        self.store(data, pointer).make_volatile();
    }

    pub fn alloca(&self, ty: Type<'m>, alignment: u64) -> Value<'m> {
        let local = self.make(|at| checked!(LLVMBuildAlloca(at, ty.raw(), UNNAMED)));
        checked!(alignment.is_power_of_two(), LLVMSetAlignment(local.raw(), alignment as u32));
        local
    }

    /// Takes blocks, each with its value.
    pub fn phi(&self, incoming: &[(Value<'m>, Value<'m>)]) -> Value<'m> {
        let phi = self.make(|at| checked!(LLVMBuildPhi(at, incoming[0].1.ty().raw(), UNNAMED)));
        for (block, data) in incoming {
            checked!(LLVMValueIsBasicBlock(block.raw()) != 0, {
                LLVMAddIncoming(phi.raw(), &mut data.raw(), &mut LLVMValueAsBasicBlock(block.raw()), 1);
            });
        }
        phi
    }

    /// Calls a function by its name, and declares it to take these arguments if need be.
    pub fn call(&self, name: &str, convention: Convention, result: Type<'m>, arguments: &[Value<'m>]) -> Value<'m> {
        let parameters: Vec<_> = arguments.iter().map(|argument| argument.ty()).collect();
        let function = self.unit.declare(name, result, &parameters);
        let mut parameters: Vec<_> = parameters.iter().map(|parameter| parameter.raw()).collect();
        let count = arguments.len() as u32;
        let call = self.make(|at| {
            checked!({
                let signature = LLVMFunctionType(result.raw(), parameters.as_mut_ptr(), count, 0);
                LLVMBuildCall2(at, signature, function.raw(), raw_values(arguments).as_mut_ptr(), count, UNNAMED)
            })
        });
        checked!(LLVMSetInstructionCallConv(call.raw(), convention as u32));
        if convention != Convention::C {
            checked!(LLVMSetFunctionCallConv(function.raw(), convention as u32));
        }
        call
    }
}
