//! LLVM's values: constants, globals, functions, blocks and instructions.

use super::{IntPredicate, Linkage, Opcode, Ordering, RealPredicate, Type, ValueKind, bytes};
use crate::bridge::read::ffi;
use inkwell::llvm_sys::LLVMAttributeFunctionIndex;
use inkwell::llvm_sys::LLVMOpcode::*;
use inkwell::llvm_sys::LLVMValueKind::*;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMAttributeRef, LLVMBasicBlockRef, LLVMUseRef, LLVMValueRef};
use std::borrow::Cow;
use std::iter::successors;

handle!(Value(ffi::Value));

/// Any value.
impl<'m> Value<'m> {
    /// # Safety
    /// `raw` is a value of a module that outlives the handle.
    unsafe fn of(raw: LLVMValueRef) -> Self {
        checked!(Self::from_raw(raw)).expect("LLVM gives a value")
    }

    /// # Safety
    /// `raw` is null, or a block of a module that outlives the handle.
    unsafe fn of_block(raw: LLVMBasicBlockRef) -> Option<Self> {
        (!raw.is_null()).then(|| checked!(Self::of(LLVMBasicBlockAsValue(raw))))
    }

    fn is(self, test: unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef) -> bool {
        !checked!(test(self.raw())).is_null()
    }

    pub fn kind(self) -> ValueKind {
        checked!(LLVMGetValueKind(self.raw()))
    }

    pub fn ty(self) -> Type<'m> {
        Type::present(checked!(Type::from_raw(LLVMTypeOf(self.raw()))))
    }

    pub fn name(self) -> Cow<'m, str> {
        let mut length = 0;
        String::from_utf8_lossy(checked!(bytes(LLVMGetValueName2(self.raw(), &mut length), length)))
    }

    /// Of an instruction or a constant expression.
    pub fn opcode(self) -> Option<Opcode> {
        match self.kind() {
            LLVMInstructionValueKind => Some(checked!(LLVMGetInstructionOpcode(self.raw()))),
            LLVMConstantExprValueKind => Some(checked!(LLVMGetConstOpcode(self.raw()))),
            _ => None,
        }
    }

    pub fn operand_count(self) -> u32 {
        if self.is(LLVMIsAUser) { checked!(LLVMGetNumOperands(self.raw())) as u32 } else { 0 }
    }

    pub fn operand(self, index: u32) -> Self {
        checked!(index < self.operand_count(), Self::of(LLVMGetOperand(self.raw(), index)))
    }

    pub fn operands(self) -> impl Iterator<Item = Self> {
        (0..self.operand_count()).map(move |index| self.operand(index))
    }

    pub fn users(self) -> impl Iterator<Item = Self> {
        let present = |usage: LLVMUseRef| (!usage.is_null()).then_some(usage);
        successors(present(checked!(LLVMGetFirstUse(self.raw()))), move |&last| present(checked!(LLVMGetNextUse(last))))
            .map(|usage| checked!(Self::of(LLVMGetUser(usage))))
    }
}

/// Constants.
impl<'m> Value<'m> {
    /// An integer constant of at most 64 bits, sign-extended.
    pub fn as_int(self) -> Option<i64> {
        let fits = self.kind() == LLVMConstantIntValueKind
            && matches!(self.ty().shape(), super::Shape::Int { bits } if bits <= 64);
        fits.then(|| checked!(LLVMConstIntGetSExtValue(self.raw())))
    }

    pub fn as_float(self) -> Option<f64> {
        (self.kind() == LLVMConstantFPValueKind).then(|| checked!(LLVMConstRealGetDouble(self.raw(), &mut 0)))
    }

    pub fn is_zero(self) -> bool {
        checked!(LLVMIsNull(self.raw())) != 0
    }

    /// The elements of a constant array or vector of numbers, in the host's byte order.
    pub fn data(self) -> &'m [u8] {
        ffi::constant_data(self.0)
    }
}

/// Functions, globals and aliases.
impl<'m> Value<'m> {
    pub fn is_symbol(self) -> bool {
        self.is(LLVMIsAGlobalValue)
    }

    pub fn linkage(self) -> Linkage {
        checked!(self.is_symbol(), LLVMGetLinkage(self.raw()))
    }

    pub fn is_declaration(self) -> bool {
        checked!(self.is_symbol(), LLVMIsDeclaration(self.raw())) != 0
    }

    /// The type of what a symbol names.
    pub fn content_type(self) -> Type<'m> {
        Type::present(checked!(self.is_symbol(), Type::from_raw(LLVMGlobalGetValueType(self.raw()))))
    }

    pub fn initializer(self) -> Option<Self> {
        checked!(self.is(LLVMIsAGlobalVariable), Self::from_raw(LLVMGetInitializer(self.raw())))
    }

    pub fn is_constant_global(self) -> bool {
        checked!(self.is(LLVMIsAGlobalVariable), LLVMIsGlobalConstant(self.raw())) != 0
    }

    pub fn is_thread_local(self) -> bool {
        checked!(self.is(LLVMIsAGlobalVariable), LLVMIsThreadLocal(self.raw())) != 0
    }

    pub fn is_intrinsic(self) -> bool {
        self.is(LLVMIsAFunction) && checked!(LLVMGetIntrinsicID(self.raw())) != 0
    }

    pub fn parameters(self) -> impl Iterator<Item = Self> {
        let first = checked!(self.is(LLVMIsAFunction), Self::from_raw(LLVMGetFirstParam(self.raw())));
        successors(first, |last| checked!(Self::from_raw(LLVMGetNextParam(last.raw()))))
    }

    pub fn entry(self) -> Option<Self> {
        checked!(self.is(LLVMIsAFunction), Self::of_block(LLVMGetFirstBasicBlock(self.raw())))
    }

    pub(crate) fn attribute(self, position: u32, name: &str) -> Option<LLVMAttributeRef> {
        let kind = checked!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()));
        let found = if self.is(LLVMIsAFunction) {
            checked!(LLVMGetEnumAttributeAtIndex(self.raw(), position, kind))
        } else {
            checked!(self.is_call(), LLVMGetCallSiteEnumAttribute(self.raw(), position, kind))
        };
        (!found.is_null()).then_some(found)
    }

    /// Of a function or a call.
    pub fn has_attribute(self, name: &str) -> bool {
        self.attribute(LLVMAttributeFunctionIndex, name).is_some()
    }

    /// Whether a function is compiled to be entered by an interrupt.
    pub fn is_interrupt_handler(self) -> bool {
        /// The calling conventions by which x86 and M68k say so. Other targets have an attribute.
        const CONVENTIONS: [u32; 2] = [83, 101];
        let has = |name: &str| {
            let (text, length) = (name.as_ptr().cast(), name.len() as u32);
            !checked!(LLVMGetStringAttributeAtIndex(self.raw(), LLVMAttributeFunctionIndex, text, length)).is_null()
        };
        self.is(LLVMIsAFunction)
            && (has("interrupt")
                || has("signal")
                || CONVENTIONS.contains(&checked!(LLVMGetFunctionCallConv(self.raw()))))
    }

    /// Whether a function's attributes say that it writes no memory.
    pub fn only_reads(self) -> bool {
        // Each kind of memory has two bits, of which the higher is "may write".
        const WRITES: u64 = 0xAAAA_AAAA;
        self.attribute(LLVMAttributeFunctionIndex, "memory")
            .is_some_and(|effects| checked!(LLVMGetEnumAttributeValue(effects)) & WRITES == 0)
    }

    pub fn parameter_has(self, index: u32, attribute: &str) -> bool {
        self.attribute(index + 1, attribute).is_some()
    }

    /// The number in an attribute of a parameter, or else of the result. 0 if there is none.
    pub fn attribute_number(self, parameter: Option<u32>, attribute: &str) -> u64 {
        let found = self.attribute(parameter.map_or(0, |index| index + 1), attribute);
        found.map_or(0, |found| checked!(LLVMGetEnumAttributeValue(found)))
    }

    /// The type in a parameter's `byval` or `sret` attribute.
    pub fn parameter_type(self, index: u32, attribute: &str) -> Option<Type<'m>> {
        let found = self.attribute(index + 1, attribute)?;
        checked!(LLVMIsTypeAttribute(found) != 0, Type::from_raw(LLVMGetTypeAttributeValue(found)))
    }
}

/// Blocks and instructions.
impl<'m> Value<'m> {
    fn block(self) -> LLVMBasicBlockRef {
        checked!(self.kind() == LLVMBasicBlockValueKind, LLVMValueAsBasicBlock(self.raw()))
    }

    pub fn instructions(self) -> impl Iterator<Item = Self> {
        let first = checked!(Self::from_raw(LLVMGetFirstInstruction(self.block())));
        successors(first, |last| checked!(Self::from_raw(LLVMGetNextInstruction(last.raw()))))
    }

    pub fn terminator(self) -> Self {
        checked!(Self::of(LLVMGetBasicBlockTerminator(self.block())))
    }

    /// Of a terminator.
    pub fn successors(self) -> impl DoubleEndedIterator<Item = Self> {
        let count = checked!(self.is(LLVMIsATerminatorInst), LLVMGetNumSuccessors(self.raw()));
        (0..count).filter_map(move |index| checked!(Self::of_block(LLVMGetSuccessor(self.raw(), index))))
    }

    /// The blocks that this one leads to, each before those that it dominates, and otherwise in the source's order.
    pub fn reverse_postorder(self) -> Vec<Self> {
        let (mut order, mut seen) = (Vec::new(), rustc_hash::FxHashSet::from_iter([self]));
        let mut path = vec![(self, self.terminator().successors())];
        while let Some((block, successors)) = path.last_mut() {
            match successors.rfind(|&next| seen.insert(next)) {
                Some(next) => path.push((next, next.terminator().successors())),
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order.reverse();
        order
    }

    /// The value that leads a switch to its successor `index + 1`.
    pub fn case(self, index: u32) -> Option<Self> {
        checked!(Self::from_raw(ffi::switch_case(self.0, index)))
    }

    /// A phi's blocks, each with its value.
    pub fn incoming(self) -> impl Iterator<Item = (Self, Self)> {
        let count = checked!(self.is(LLVMIsAPHINode), LLVMCountIncoming(self.raw()));
        (0..count).filter_map(move |index| {
            Some((checked!(Self::of_block(LLVMGetIncomingBlock(self.raw(), index)))?, self.operand(index)))
        })
    }

    pub fn is_call(self) -> bool {
        matches!(self.opcode(), Some(LLVMCall | LLVMInvoke | LLVMCallBr))
    }

    pub fn callee(self) -> Self {
        checked!(self.is_call(), Self::of(LLVMGetCalledValue(self.raw())))
    }

    /// Whether it is inline assembly with any instruction. Without one, it only holds the optimiser back.
    pub fn is_assembly_with_code(self) -> bool {
        let mut length = 0;
        self.kind() == LLVMInlineAsmValueKind
            && !checked!(bytes(LLVMGetInlineAsmAsmString(self.raw(), &mut length), length)).trim_ascii().is_empty()
    }

    pub fn callee_type(self) -> Type<'m> {
        Type::present(checked!(self.is_call(), Type::from_raw(LLVMGetCalledFunctionType(self.raw()))))
    }

    pub fn arguments(self) -> impl Iterator<Item = Self> {
        self.operands().take(checked!(self.is_call(), LLVMGetNumArgOperands(self.raw())) as usize)
    }

    pub fn allocated_type(self) -> Type<'m> {
        Type::present(checked!(self.is(LLVMIsAAllocaInst), Type::from_raw(LLVMGetAllocatedType(self.raw()))))
    }

    pub fn allocated_alignment(self) -> u32 {
        checked!(self.is(LLVMIsAAllocaInst), LLVMGetAlignment(self.raw()))
    }

    /// The type that a `getelementptr` steps through.
    pub fn indexed_type(self) -> Type<'m> {
        let is_gep = self.opcode() == Some(LLVMGetElementPtr);
        Type::present(checked!(is_gep, Type::from_raw(LLVMGetGEPSourceElementType(self.raw()))))
    }

    /// The path of an `extractvalue` or an `insertvalue`.
    pub fn indices(self) -> &'m [u32] {
        checked!(
            self.is(LLVMIsAExtractValueInst) || self.is(LLVMIsAInsertValueInst),
            std::slice::from_raw_parts(LLVMGetIndices(self.raw()), LLVMGetNumIndices(self.raw()) as usize)
        )
    }

    pub fn is_volatile(self) -> bool {
        checked!(matches!(self.opcode(), Some(LLVMLoad | LLVMStore)), LLVMGetVolatile(self.raw())) != 0
    }

    /// What an atomic read-modify-write does.
    pub fn update(self) -> Option<super::Update> {
        (self.opcode() == Some(LLVMAtomicRMW)).then(|| checked!(LLVMGetAtomicRMWBinOp(self.raw())))
    }

    pub fn ordering(self) -> Ordering {
        match self.opcode() {
            Some(LLVMAtomicCmpXchg) => checked!(LLVMGetCmpXchgSuccessOrdering(self.raw())),
            Some(LLVMLoad | LLVMStore | LLVMFence | LLVMAtomicRMW) => checked!(LLVMGetOrdering(self.raw())),
            _ => Ordering::LLVMAtomicOrderingNotAtomic,
        }
    }

    pub fn no_signed_wrap(self) -> bool {
        self.kind() == LLVMInstructionValueKind
            && matches!(self.opcode(), Some(LLVMAdd | LLVMSub | LLVMMul | LLVMShl))
            && checked!(LLVMGetNSW(self.raw())) != 0
    }

    pub fn int_predicate(self) -> IntPredicate {
        checked!(self.is(LLVMIsAICmpInst), LLVMGetICmpPredicate(self.raw()))
    }

    pub fn real_predicate(self) -> RealPredicate {
        checked!(self.is(LLVMIsAFCmpInst), LLVMGetFCmpPredicate(self.raw()))
    }
}
