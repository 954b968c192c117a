//! What instrumentation asks of values, and does to them.

use super::{ty, value};
use crate::bridge::edit::ffi;
use crate::read::{Node, Opcode, Shape, Type, Value, ValueKind};
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::LLVMAttributeRef;
use inkwell::llvm_sys::{LLVMAttributeFunctionIndex, LLVMTypeKind};
use std::iter::successors;

/// Places.
impl<'m> Value<'m> {
    pub fn is_instruction(self) -> bool {
        self.kind() == ValueKind::LLVMInstructionValueKind
    }

    pub fn is_function(self) -> bool {
        self.kind() == ValueKind::LLVMFunctionValueKind
    }

    pub fn is_variable(self) -> bool {
        self.kind() == ValueKind::LLVMGlobalVariableValueKind
    }

    pub fn is_constant(self) -> bool {
        checked!(LLVMIsConstant(self.raw())) != 0
    }

    /// A function's blocks, as they are laid out.
    pub fn blocks(self) -> impl Iterator<Item = Self> {
        successors(self.entry(), |block| {
            let next = checked!(LLVMGetNextBasicBlock(LLVMValueAsBasicBlock(block.raw())));
            (!next.is_null()).then(|| checked!(value(LLVMBasicBlockAsValue(next))))
        })
    }

    /// An instruction's block.
    pub fn parent(self) -> Self {
        let block = checked!(self.is_instruction(), LLVMGetInstructionParent(self.raw()));
        checked!(!block.is_null(), value(LLVMBasicBlockAsValue(block)))
    }

    pub fn next(self) -> Option<Self> {
        self.parent();
        checked!(Self::from_raw(LLVMGetNextInstruction(self.raw())))
    }

    pub fn previous(self) -> Option<Self> {
        self.parent();
        checked!(Self::from_raw(LLVMGetPreviousInstruction(self.raw())))
    }

    /// A block's first instruction that others may be put before.
    pub fn first_insertion_point(self) -> Option<Self> {
        checked!(Self::from_raw(ffi::first_insertion_point(self.0)))
    }

    pub fn move_before(self, other: Self) {
        ffi::move_before(self.0, other.0);
    }

    /// Makes a block that runs before this instruction if `condition` holds, and returns the branch that ends it.
    pub fn precede_if(self, condition: Self, rare: bool) -> Self {
        checked!(value(ffi::split_if(condition.0, self.0, rare)))
    }

    pub fn erase(self) {
        ffi::retire(self.0);
    }

    pub fn replace_uses(self, with: Self) {
        checked!(self.ty() == with.ty(), LLVMReplaceAllUsesWith(self.raw(), with.raw()));
    }

    pub fn set_operand(self, index: u32, to: Self) {
        checked!(
            self.is_instruction() && self.operand(index).ty() == to.ty(),
            LLVMSetOperand(self.raw(), index, to.raw())
        );
    }

    /// Tells debuggers that an instruction lies in an inlined function of this name, which is called where it was.
    pub fn inline_position_into(self, name: &str) {
        ffi::inline_position_into(self.0, name);
    }

    /// Tells debuggers that this local is now `offset` bytes past the address that `holder` contains.
    pub fn describe_through(self, holder: Self, offset: u64) {
        ffi::describe_through(self.0, holder.0, offset as i64);
    }
}

/// Accesses and calls.
impl Value<'_> {
    /// Of an `alloca` or an access.
    pub fn alignment(self) -> u64 {
        use Opcode::*;
        let has_one =
            matches!(self.opcode(), Some(LLVMAlloca | LLVMLoad | LLVMStore | LLVMAtomicRMW | LLVMAtomicCmpXchg));
        // The largest, which an access to null may get, does not fit the result.
        u64::from(checked!(has_one, LLVMGetAlignment(self.raw())).wrapping_sub(1)) + 1
    }

    /// The alignment that a call promises for an argument, or a function for a parameter.
    pub fn parameter_alignment(self, index: u32) -> u64 {
        self.attribute(index + 1, "align").map_or(1, |found| checked!(LLVMGetEnumAttributeValue(found)))
    }

    /// How many bytes a call promises that an argument points to, or with `None` its result.
    pub fn dereferenceable(self, index: Option<u32>) -> Option<u64> {
        let found = self.attribute(index.map_or(0, |index| index + 1), "dereferenceable")?;
        Some(checked!(LLVMGetEnumAttributeValue(found)))
    }

    /// Whether a call promises that an argument has a defined value, or with `None` a function that its result has.
    pub fn is_noundef(self, index: Option<u32>) -> bool {
        self.attribute(index.map_or(0, |index| index + 1), "noundef").is_some()
    }

    /// The bytes that this instruction reads or writes for `data`.
    pub fn stored_size(self, data: Value) -> u64 {
        ffi::stored_size(self.0, data.0)
    }

    /// Whether an access has a mark. Marks last through optimisation, or are dropped, but never spread.
    pub fn has_mark(self, mark: u32) -> bool {
        ffi::marks(self.0) >> mark & 1 != 0
    }

    pub fn add_mark(self, mark: u32) {
        ffi::add_mark(self.0, mark);
    }

    pub fn has_metadata(self, kind: &str) -> bool {
        ffi::has_metadata(self.0, kind)
    }

    /// Whether a load is known to read an object's pointer to its vtable.
    pub fn loads_vtable(self) -> bool {
        ffi::loads_vtable(self.0)
    }

    pub fn is_must_tail(self) -> bool {
        self.is_call() && ffi::is_must_tail(self.0)
    }

    /// Of a store.
    pub fn make_volatile(self) {
        checked!(self.opcode() == Some(Opcode::LLVMStore), LLVMSetVolatile(self.raw(), 1));
    }

    /// Keeps the caller on the stack during a call, where that is up to the compiler.
    pub fn forbid_tail_call(self) {
        if self.is_instruction() && self.opcode() == Some(Opcode::LLVMCall) && !self.is_must_tail() {
            checked!(LLVMSetTailCallKind(self.raw(), inkwell::llvm_sys::LLVMTailCallKind::LLVMTailCallKindNoTail));
        }
    }

    /// Of a call.
    pub fn may_write(self) -> bool {
        ffi::may_write(self.0)
    }

    fn add(self, attribute: LLVMAttributeRef) {
        if self.is_function() {
            checked!(LLVMAddAttributeAtIndex(self.raw(), LLVMAttributeFunctionIndex, attribute));
        } else {
            checked!(self.is_call(), LLVMAddCallSiteAttribute(self.raw(), LLVMAttributeFunctionIndex, attribute));
        }
    }

    /// Adds one of LLVM's own attributes to a function or a call. Those that are flags take the number 0.
    pub fn add_attribute(self, name: &str, number: u64) {
        let context = checked!(LLVMGetTypeContext(self.ty().raw()));
        self.add(checked!(LLVMCreateEnumAttribute(context, attribute_kind(name), number)));
    }

    pub fn add_text_attribute(self, key: &str, text: &str) {
        let context = checked!(LLVMGetTypeContext(self.ty().raw()));
        let (key_length, length) = (key.len() as u32, text.len() as u32);
        self.add(checked!(LLVMCreateStringAttribute(
            context,
            key.as_ptr().cast(),
            key_length,
            text.as_ptr().cast(),
            length
        )));
    }

    pub fn remove_attribute(self, name: &str) {
        if self.is_function() {
            checked!(LLVMRemoveEnumAttributeAtIndex(self.raw(), LLVMAttributeFunctionIndex, attribute_kind(name)));
        } else {
            let kind = attribute_kind(name);
            checked!(self.is_call(), LLVMRemoveCallSiteEnumAttribute(self.raw(), LLVMAttributeFunctionIndex, kind));
        }
    }

    /// Says that a function neither uses a pointer nor keeps it.
    pub fn ignore_parameter(self, index: u32) {
        // The second became the third in LLVM 21.
        for name in ["readnone", "nocapture", "captures"] {
            let kind = checked!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()));
            if kind != 0 {
                let attribute = checked!(LLVMCreateEnumAttribute(LLVMGetTypeContext(self.ty().raw()), kind, 0));
                checked!(self.is_function(), LLVMAddAttributeAtIndex(self.raw(), index + 1, attribute));
            }
        }
    }
}

fn attribute_kind(name: &str) -> u32 {
    let kind = checked!(LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()));
    assert!(kind != 0, "LLVM has no attribute `{name}`");
    kind
}

/// Symbols.
impl Value<'_> {
    /// Whether the linker may choose a definition that differs from this one.
    pub fn may_be_replaced(self) -> bool {
        ffi::may_be_replaced(self.0)
    }

    /// Whether the loader calls this function to choose another, before anything has started.
    pub fn is_resolver(self) -> bool {
        ffi::is_resolver(self.0)
    }

    /// The section that the source names for it.
    pub fn section(self) -> Option<String> {
        let name = checked!(self.is_symbol(), LLVMGetSection(self.raw()));
        let name = (!name.is_null()).then(|| checked!(std::ffi::CStr::from_ptr(name)))?;
        (!name.is_empty()).then(|| name.to_string_lossy().into_owned())
    }

    pub fn has_comdat(self) -> bool {
        !checked!(self.is_variable(), inkwell::llvm_sys::comdat::LLVMGetComdat(self.raw())).is_null()
    }

    /// Makes the linker keep or drop this definition together with another.
    pub fn join_comdat(self, member: Value) {
        ffi::join_comdat(self.0, member.0);
    }

    /// Whether the front end has exempted a global from AddressSanitizer, by an attribute or an ignore list.
    pub fn is_left_alone(self) -> bool {
        ffi::is_left_alone(self.0)
    }

    /// Whether code gives a global its first value. The front end says so only for AddressSanitizer.
    pub fn has_dynamic_initialiser(self) -> bool {
        ffi::has_dynamic_initialiser(self.0)
    }

    /// Lets a declared variable be null where nothing defines it.
    pub fn make_weak(self) {
        checked!(self.is_declaration(), LLVMSetLinkage(self.raw(), crate::read::Linkage::LLVMExternalWeakLinkage));
    }

    /// Replaces a global with one that has zeros after it, and returns the address of that very definition.
    pub fn pad(self, padding: u64, alignment: u32) -> Self {
        checked!(self.initializer().is_some(), value(ffi::pad_global(self.0, padding, alignment)))
    }
}

/// The classes that clang names for link-time optimisation. Each is metadata: a string, or a node for a file's own.
impl Value<'_> {
    pub fn metadata_text(self) -> Option<String> {
        let mut length = 0;
        let text = checked!(LLVMGetMDString(self.raw(), &mut length));
        let bytes = (!text.is_null()).then(|| checked!(std::slice::from_raw_parts(text.cast(), length as usize)))?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    }

    /// For a vtable, each offset that an object may point to, with a class that it may then be taken for.
    pub fn address_points(self) -> Vec<(i64, Self)> {
        checked!(self.is_variable(), {
            let (context, mut count) = (LLVMGetTypeContext(self.ty().raw()), 0);
            let kind = LLVMGetMDKindIDInContext(context, c"type".as_ptr(), 4);
            let all = LLVMGlobalCopyAllMetadata(self.raw(), &mut count);
            let points = (0..count as u32).filter(|&index| LLVMValueMetadataEntriesGetKind(all, index) == kind);
            let points = points.filter_map(|index| {
                let node = LLVMMetadataAsValue(context, LLVMValueMetadataEntriesGetMetadata(all, index));
                let mut pair = [std::ptr::null_mut(); 2];
                (LLVMGetMDNodeNumOperands(node) == 2).then(|| LLVMGetMDNodeOperands(node, pair.as_mut_ptr()));
                Some((Self::from_raw(pair[0])?.as_int()?, Self::from_raw(pair[1])?))
            });
            let points = points.collect();
            LLVMDisposeValueMetadataEntries(all);
            points
        })
    }
}

impl Node<'_> {
    /// Whether it is an array type that is declared with no length, rather than a length of 0.
    pub fn is_flexible_array(self) -> bool {
        ffi::is_flexible_array(self.0)
    }
}

impl<'m> Type<'m> {
    /// The element type and the length of a vector.
    pub fn lanes(self) -> Option<(Self, u32)> {
        self.lanes_if(LLVMTypeKind::LLVMVectorTypeKind)
    }

    /// The same for a vector whose length is a multiple of that count.
    pub fn scalable_lanes(self) -> Option<(Self, u32)> {
        self.lanes_if(LLVMTypeKind::LLVMScalableVectorTypeKind)
    }

    fn lanes_if(self, kind: LLVMTypeKind) -> Option<(Self, u32)> {
        (checked!(LLVMGetTypeKind(self.raw())) == kind)
            .then(|| checked!((ty(LLVMGetElementType(self.raw())), LLVMGetVectorSize(self.raw()))))
    }

    /// Whether its size is known only as the program runs.
    pub fn is_scalable(self) -> bool {
        match self.shape() {
            Shape::Struct { fields: 1.. } => self.field(0).is_scalable(),
            Shape::Other => {
                self.scalable_lanes().is_some()
                    || checked!(LLVMGetTypeKind(self.raw())) == LLVMTypeKind::LLVMTargetExtTypeKind
            }
            _ => false,
        }
    }

    pub fn is_array(self) -> bool {
        matches!(self.shape(), Shape::Array { .. })
    }

    /// Whether it is a pointer into ordinary memory.
    pub fn is_plain_pointer(self) -> bool {
        self.shape() == Shape::Pointer && checked!(LLVMGetPointerAddressSpace(self.raw())) == 0
    }

    /// An integer constant, cut to this type's width.
    pub fn constant(self, number: i64) -> Value<'m> {
        let Shape::Int { bits } = self.shape() else { panic!("not an integer type") };
        checked!(value(LLVMConstInt(self.raw(), number as u64 & u64::MAX >> 64u32.saturating_sub(bits), 0)))
    }

    pub fn zero(self) -> Value<'m> {
        checked!(value(LLVMConstNull(self.raw())))
    }

    pub fn array(self, count: u64) -> Self {
        checked!(ty(LLVMArrayType2(self.raw(), count)))
    }
}
