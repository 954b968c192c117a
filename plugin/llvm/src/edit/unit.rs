//! Adds types, constants and symbols to a module.

use super::{raw_values, ty, value};
use crate::bridge::edit::ffi;
use crate::read::{Linkage, Type, Unit, Value};
use inkwell::llvm_sys::core::*;
use inkwell::llvm_sys::prelude::{LLVMContextRef, LLVMTypeRef};
use inkwell::llvm_sys::{LLVMThreadLocalMode, LLVMUnnamedAddr};
use std::ffi::CString;

/// LLVM's numbers for calling conventions.
#[derive(Clone, Copy, PartialEq)]
pub enum Convention {
    C = 0,
    /// The callee keeps the integer registers.
    PreserveMost = 14,
    /// The callee keeps the vector registers too.
    PreserveAll = 15,
}

fn c_name(name: &str) -> CString {
    CString::new(name).expect("our names have no zeros")
}

impl<'m> Unit<'m> {
    pub(super) fn context(self) -> LLVMContextRef {
        checked!(LLVMGetModuleContext(self.raw()))
    }

    pub fn int(self, bits: u32) -> Type<'m> {
        checked!(ty(LLVMIntTypeInContext(self.context(), bits)))
    }

    pub fn pointer(self) -> Type<'m> {
        checked!(ty(LLVMPointerTypeInContext(self.context(), 0)))
    }

    pub fn void(self) -> Type<'m> {
        checked!(ty(LLVMVoidTypeInContext(self.context())))
    }

    /// A 64-bit constant.
    pub fn word(self, number: u64) -> Value<'m> {
        self.int(64).constant(number as i64)
    }

    /// A constant struct, laid out as C would.
    pub fn record(self, fields: &[Value<'m>]) -> Value<'m> {
        checked!(
            fields.iter().all(|field| field.is_constant()),
            value(LLVMConstStructInContext(self.context(), raw_values(fields).as_mut_ptr(), fields.len() as u32, 0))
        )
    }

    /// A constant array of at least one element.
    pub fn list(self, elements: &[Value<'m>]) -> Value<'m> {
        let element = elements[0].ty();
        checked!(
            elements.iter().all(|each| each.is_constant() && each.ty() == element),
            value(LLVMConstArray2(element.raw(), raw_values(elements).as_mut_ptr(), elements.len() as u64))
        )
    }

    /// A constant C string.
    pub fn text(self, text: &str) -> Value<'m> {
        checked!(value(LLVMConstStringInContext2(self.context(), text.as_ptr().cast(), text.len(), 0)))
    }

    pub fn variable(self, name: &str) -> Option<Value<'m>> {
        checked!(Value::from_raw(LLVMGetNamedGlobal(self.raw(), c_name(name).as_ptr())))
    }

    /// A global that only this module sees.
    pub fn add_private(self, name: &str, contents: Value<'m>, constant: bool) -> Value<'m> {
        checked!(contents.is_constant(), {
            let global = LLVMAddGlobal(self.raw(), contents.ty().raw(), c_name(name).as_ptr());
            LLVMSetInitializer(global, contents.raw());
            LLVMSetLinkage(global, Linkage::LLVMPrivateLinkage);
            LLVMSetGlobalConstant(global, constant.into());
            LLVMSetUnnamedAddress(global, LLVMUnnamedAddr::LLVMGlobalUnnamedAddr);
            LLVMSetAlignment(
                global,
                if matches!(contents.ty().shape(), crate::read::Shape::Array { element, .. } if element == self.int(8))
                {
                    1
                } else {
                    8
                },
            );
            value(global)
        })
    }

    /// Finds or declares a variable.
    pub fn declare_variable(self, name: &str, contents: Type<'m>) -> Value<'m> {
        let add = || checked!(value(LLVMAddGlobal(self.raw(), contents.raw(), c_name(name).as_ptr())));
        self.variable(name).unwrap_or_else(add)
    }

    /// Finds or declares a variable that has its value before any of the module's code runs.
    pub fn declare_constant(self, name: &str, contents: Type<'m>) -> Value<'m> {
        let global = self.declare_variable(name, contents);
        checked!(LLVMSetGlobalConstant(global.raw(), 1));
        global
    }

    /// A thread-local variable of a library that is loaded with the program.
    pub fn declare_thread_local(self, name: &str, contents: Type<'m>) -> Value<'m> {
        let global = self.declare_variable(name, contents);
        checked!(LLVMSetThreadLocalMode(global.raw(), LLVMThreadLocalMode::LLVMInitialExecTLSModel));
        global
    }

    /// Finds or declares a function.
    pub fn declare(self, name: &str, result: Type<'m>, parameters: &[Type<'m>]) -> Value<'m> {
        self.function(name).unwrap_or_else(|| {
            let mut parameters: Vec<LLVMTypeRef> = parameters.iter().map(|parameter| parameter.raw()).collect();
            let signature =
                checked!(LLVMFunctionType(result.raw(), parameters.as_mut_ptr(), parameters.len() as u32, 0));
            checked!(value(LLVMAddFunction(self.raw(), c_name(name).as_ptr(), signature)))
        })
    }

    /// Adds an empty function that runs as the module is loaded or unloaded, and returns its `ret`. The linker keeps
    /// it only if it keeps the definition `beside`.
    pub fn add_hook(self, name: &str, unload: bool, priority: i32, beside: Option<Value<'m>>) -> Value<'m> {
        let signature = checked!(LLVMFunctionType(self.void().raw(), std::ptr::null_mut(), 0, 0));
        let function = checked!(value(LLVMAddFunction(self.raw(), c_name(name).as_ptr(), signature)));
        if let Some(member) = beside {
            function.join_comdat(member);
        }
        ffi::run_at_load(function.0, unload, priority);
        checked!(function.is_declaration(), {
            LLVMSetLinkage(function.raw(), Linkage::LLVMInternalLinkage);
            let builder = LLVMCreateBuilderInContext(self.context());
            LLVMPositionBuilderAtEnd(
                builder,
                LLVMAppendBasicBlockInContext(self.context(), function.raw(), c"".as_ptr()),
            );
            let end = value(LLVMBuildRetVoid(builder));
            LLVMDisposeBuilder(builder);
            end
        })
    }
}
