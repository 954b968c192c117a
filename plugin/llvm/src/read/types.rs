//! LLVM's types.

use crate::bridge::read::ffi;
use inkwell::llvm_sys::LLVMTypeKind::*;
use inkwell::llvm_sys::core::*;
use std::borrow::Cow;
use std::ffi::CStr;

handle!(Type(ffi::Type));

#[derive(Clone, Copy, PartialEq)]
pub enum Shape<'m> {
    Void,
    Int { bits: u32 },
    Float,
    Pointer,
    Array { element: Type<'m>, count: u64 },
    Struct { fields: u32 },
    Function { parameters: u32, variadic: bool },
    Other,
}

impl<'m> Type<'m> {
    pub(super) fn present(found: Option<Self>) -> Self {
        found.expect("LLVM gives a type")
    }

    /// Whether it is a pointer into another address space, where 0 is an address like any other.
    pub fn is_segmented(self) -> bool {
        self.shape() == Shape::Pointer && checked!(LLVMGetPointerAddressSpace(self.raw())) != 0
    }

    pub fn shape(self) -> Shape<'m> {
        let raw = self.raw();
        checked!(match LLVMGetTypeKind(raw) {
            LLVMVoidTypeKind => Shape::Void,
            LLVMIntegerTypeKind => Shape::Int { bits: LLVMGetIntTypeWidth(raw) },
            LLVMPointerTypeKind => Shape::Pointer,
            LLVMHalfTypeKind
            | LLVMBFloatTypeKind
            | LLVMFloatTypeKind
            | LLVMDoubleTypeKind
            | LLVMX86_FP80TypeKind
            | LLVMFP128TypeKind
            | LLVMPPC_FP128TypeKind => Shape::Float,
            LLVMArrayTypeKind => Shape::Array {
                element: Self::present(Self::from_raw(LLVMGetElementType(raw))),
                count: LLVMGetArrayLength2(raw),
            },
            LLVMStructTypeKind => Shape::Struct { fields: LLVMCountStructElementTypes(raw) },
            LLVMFunctionTypeKind => {
                Shape::Function { parameters: LLVMCountParamTypes(raw), variadic: LLVMIsFunctionVarArg(raw) != 0 }
            }
            _ => Shape::Other,
        })
    }

    pub fn field(self, index: u32) -> Self {
        let exists = matches!(self.shape(), Shape::Struct { fields } if index < fields);
        Self::present(checked!(exists, Self::from_raw(LLVMStructGetTypeAtIndex(self.raw(), index))))
    }

    /// A struct's name. A literal struct has none.
    pub fn name(self) -> Option<Cow<'m, str>> {
        let name = checked!(matches!(self.shape(), Shape::Struct { .. }), LLVMGetStructName(self.raw()));
        (!name.is_null()).then(|| checked!(CStr::from_ptr(name)).to_string_lossy())
    }

    pub fn is_packed(self) -> bool {
        matches!(self.shape(), Shape::Struct { .. }) && checked!(LLVMIsPackedStruct(self.raw())) != 0
    }

    pub fn result(self) -> Self {
        let is_function = matches!(self.shape(), Shape::Function { .. });
        Self::present(checked!(is_function, Self::from_raw(LLVMGetReturnType(self.raw()))))
    }
}
