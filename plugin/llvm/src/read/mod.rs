//! A read-only view of a module, for code that must take whatever it meets.
//!
//! inkwell's typed values panic on tokens, metadata and constant expressions, and know no debug records. These
//! handles are plain references. Each method checks the kind of its value, and panics if LLVM would misread it.

/// Declares a handle to one of LLVM's objects. Handles compare by address.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident($target:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $name<'m>(pub(crate) &'m $target);

        impl $name<'_> {
            /// # Safety
            /// `pointer` is null, or points to such an object of a module that outlives the handle.
            pub(crate) unsafe fn from_raw<T>(pointer: *const T) -> Option<Self> {
                // SAFETY: the caller's promise. The C API's handles are the C++ pointers.
                unsafe { pointer.cast::<$target>().as_ref() }.map(Self)
            }

            pub(crate) fn raw<T>(self) -> *mut T {
                std::ptr::from_ref(self.0).cast_mut().cast()
            }
        }

        impl PartialEq for $name<'_> {
            fn eq(&self, other: &Self) -> bool {
                self.raw::<u8>() == other.raw()
            }
        }

        impl Eq for $name<'_> {}

        impl std::hash::Hash for $name<'_> {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                state.write_usize(self.raw::<u8>() as usize);
            }
        }
    };
}

/// Calls the C API on a live handle, once the condition that the function needs is seen to hold.
macro_rules! checked {
    ($condition:expr, $call:expr) => {{
        #[allow(unused_unsafe, reason = "some conditions call the C API too")]
        // SAFETY: handles are live for their lifetime, and the condition is what the function asks of them.
        unsafe {
            assert!($condition);
            $call
        }
    }};
    ($call:expr) => {{
        // SAFETY: handles are live for their lifetime, and the function takes any of their kind.
        unsafe { $call }
    }};
}

mod debug;
mod types;
mod value;

pub use crate::bridge::read::ffi::Demangled;
pub use debug::{Declare, Node, Position, Tag};
pub use inkwell::llvm_sys::{
    LLVMAtomicOrdering as Ordering, LLVMAtomicRMWBinOp as Update, LLVMIntPredicate as IntPredicate,
    LLVMLinkage as Linkage, LLVMOpcode as Opcode, LLVMRealPredicate as RealPredicate, LLVMValueKind as ValueKind,
};
pub use types::{Shape, Type};
pub use value::Value;

use crate::bridge::read::ffi;
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::target::{LLVMByteOrder, LLVMByteOrdering, LLVMGetModuleDataLayout, LLVMPointerSize};
use inkwell::module::Module;
use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char};
use std::iter::successors;

handle! {
    /// A module.
    Unit(ffi::Module)
}

impl<'m> Unit<'m> {
    pub fn new(module: &'m Module) -> Self {
        checked!(Self::from_raw(module.as_mut_ptr())).expect("a module is not null")
    }

    pub fn source(self) -> Cow<'m, str> {
        let mut length = 0;
        String::from_utf8_lossy(checked!(bytes(LLVMGetSourceFileName(self.raw(), &mut length), length)))
    }

    pub fn triple(self) -> Cow<'m, str> {
        checked!(CStr::from_ptr(LLVMGetTarget(self.raw()))).to_string_lossy()
    }

    pub fn pointer_bytes(self) -> u32 {
        checked!(LLVMPointerSize(LLVMGetModuleDataLayout(self.raw())))
    }

    pub fn big_endian(self) -> bool {
        checked!(LLVMByteOrder(LLVMGetModuleDataLayout(self.raw()))) == LLVMByteOrdering::LLVMBigEndian
    }

    pub fn wchar_bytes(self) -> Option<u32> {
        Some(ffi::wchar_size(self.0)).filter(|&size| size != 0)
    }

    /// Bytes from one array element to the next; 0 for a type that has no size.
    pub fn size_of(self, ty: Type) -> u64 {
        ffi::type_size(self.0, ty.0)
    }

    pub fn offset_of(self, record: Type, field: u32) -> u64 {
        ffi::field_offset(self.0, record.0, field)
    }

    pub fn function(self, name: &str) -> Option<Value<'m>> {
        let name = CString::new(name).ok()?;
        checked!(Value::from_raw(LLVMGetNamedFunction(self.raw(), name.as_ptr())))
    }

    /// Whether the front end has made a struct of this name, even if the optimiser has left no use of it.
    pub fn has_struct(self, name: &CStr) -> bool {
        !checked!(LLVMGetTypeByName2(LLVMGetModuleContext(self.raw()), name.as_ptr())).is_null()
    }

    pub fn functions(self) -> impl Iterator<Item = Value<'m>> {
        let first = checked!(Value::from_raw(LLVMGetFirstFunction(self.raw())));
        successors(first, |last| checked!(Value::from_raw(LLVMGetNextFunction(last.raw()))))
    }

    pub fn globals(self) -> impl Iterator<Item = Value<'m>> {
        let first = checked!(Value::from_raw(LLVMGetFirstGlobal(self.raw())));
        successors(first, |last| checked!(Value::from_raw(LLVMGetNextGlobal(last.raw()))))
    }

    pub fn aliases(self) -> impl Iterator<Item = Value<'m>> {
        let first = checked!(Value::from_raw(LLVMGetFirstGlobalAlias(self.raw())));
        successors(first, |last| checked!(Value::from_raw(LLVMGetNextGlobalAlias(last.raw()))))
    }
}

/// # Safety
/// Unless `length` is 0, `start` points to that many bytes that live for `'m`.
pub(crate) unsafe fn bytes<'m>(start: *const c_char, length: usize) -> &'m [u8] {
    // SAFETY: the caller's promise.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), length) } }
}

impl Demangled {
    pub fn new(symbol: &str) -> Option<Self> {
        Some(ffi::demangle_function(symbol)).filter(|parts| !parts.base.is_empty())
    }
}
