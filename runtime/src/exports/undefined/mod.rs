//! The handlers that clang calls for `-fsanitize=undefined`, with the data of LLVM's `ubsan_handlers.h`.

mod value;

use crate::report::{self, Buffer, Finding};
use crate::{options, vcalls};
use core::fmt::{Arguments, Write};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::event::{Kind, Source};
use value::{Location, Type, Value};

/// Most checks describe themselves by their place, and then by so many types.
#[repr(C)]
pub struct Check<const TYPES: usize, Rest = ()> {
    place: Location,
    types: [&'static Type; TYPES],
    rest: Rest,
}

/// `check` is the name that `-fsanitize=` has for what has failed.
fn tell(source: Option<Source<'static>>, check: &'static str, kind: Kind, message: Arguments) {
    let mut detail = Buffer::<400>::new();
    let _ = detail.write_fmt(message);
    let counts = Finding { detail: detail.as_str(), source, check, ..Finding::new(kind, 0, None) }.report();
    if counts && options::any(options::HALT_ON_UNDEFINED) {
        report::abort();
    }
}

/// Reports a place once.
fn fail(place: &Location, check: &'static str, kind: Kind, message: Arguments) {
    if let Some(source) = place.take() {
        tell(Some(source), check, kind, message);
    }
}

/// Defines each handler, and the form of it that does not return.
macro_rules! handlers {
    ($(fn $name:ident($($argument:ident: $ty:ty),*) $body:block)*) => {$(
        mod $name {
            use super::*;
            extern "C" fn recover($($argument: $ty),*) $body
            extern "C" fn stop($($argument: $ty),*) {
                recover($($argument),*);
                report::abort();
            }
            export!(concat!("__ubsan_handle_", stringify!($name)), recover);
            export!(concat!("__ubsan_handle_", stringify!($name), "_abort"), stop);
        }
    )*};
}

fn overflow(check: &Check<1>, message: Arguments) {
    let ty = check.types[0];
    let name = if ty.is_signed() { "signed-integer-overflow" } else { "unsigned-integer-overflow" };
    fail(&check.place, name, Kind::IntegerOverflow, format_args!("{message} does not fit in {ty}"));
}

fn binary_overflow(check: &Check<1>, left: usize, operator: char, right: usize) {
    let [left, right] = [left, right].map(|handle| Value(check.types[0], handle));
    overflow(check, format_args!("{left} {operator} {right}"));
}

/// What the program does with a pointer, by clang's `TypeCheckKind`.
fn action(kind: u8) -> &'static str {
    match kind {
        0 => "a load of",
        1 => "a store to",
        2 => "a reference to",
        3 => "an access to a member of",
        4 => "a call of a member of",
        5 => "the construction of",
        6 | 7 => "a downcast to",
        8 | 9 => "a cast from",
        _ => "a use of",
    }
}

#[repr(C)]
pub struct Argument {
    attribute: Location,
    number: i32,
}

fn null_argument(check: &Check<0, Argument>, name: &'static str) {
    let message = format_args!("argument {} is null, and is declared never to be", check.rest.number);
    fail(&check.place, name, Kind::NullNotAllowed, message);
}

fn null_result(place: &Location, name: &'static str) {
    fail(place, name, Kind::NullNotAllowed, format_args!("the function returns null, and is declared never to"));
}

handlers! {
    fn type_mismatch_v1(check: &Check<1, [u8; 2]>, pointer: usize) {
        let (ty, alignment, action) = (check.types[0], 1usize << check.rest[0], action(check.rest[1]));
        if pointer == 0 {
            fail(&check.place, "null", Kind::NullDereference, format_args!("{action} {ty} through a null pointer"));
        } else if !pointer.is_multiple_of(alignment) {
            let message = format_args!("{action} {ty} at an address that is no multiple of {alignment}");
            fail(&check.place, "alignment", Kind::MisalignedPointer, message);
        } else {
            let message = format_args!("{action} {ty} in an object that has no room for one");
            fail(&check.place, "object-size", Kind::ObjectTooSmall, message);
        }
    }
    fn alignment_assumption(check: &Check<0>, _pointer: usize, alignment: usize) {
        let message = format_args!("a pointer is assumed to be aligned to {alignment} bytes, and is not");
        fail(&check.place, "alignment", Kind::MisalignedPointer, message);
    }
    fn add_overflow(check: &Check<1>, left: usize, right: usize) {
        binary_overflow(check, left, '+', right);
    }
    fn sub_overflow(check: &Check<1>, left: usize, right: usize) {
        binary_overflow(check, left, '-', right);
    }
    fn mul_overflow(check: &Check<1>, left: usize, right: usize) {
        binary_overflow(check, left, '*', right);
    }
    fn negate_overflow(check: &Check<1>, operand: usize) {
        overflow(check, format_args!("the negation of {}", Value(check.types[0], operand)));
    }
    fn divrem_overflow(check: &Check<1>, left: usize, right: usize) {
        let ty = check.types[0];
        if Value(ty, right).is_negative() {
            return binary_overflow(check, left, '/', right);
        }
        let name = if ty.is_float() { "float-divide-by-zero" } else { "integer-divide-by-zero" };
        fail(&check.place, name, Kind::DivisionByZero, format_args!("{} is divided by zero", Value(ty, left)));
    }
    fn shift_out_of_bounds(check: &Check<2>, left: usize, right: usize) {
        let (ty, left, right) = (check.types[0], Value(check.types[0], left), Value(check.types[1], right));
        if right.integer().is_some_and(|places| !(0..ty.bits().into()).contains(&places)) {
            let message = format_args!("a shift by {right} of {ty}, which has {} bits", ty.bits());
            fail(&check.place, "shift-exponent", Kind::InvalidShift, message);
        } else if left.is_negative() {
            fail(&check.place, "shift-base", Kind::InvalidShift, format_args!("a left shift of the negative {left}"));
        } else {
            fail(&check.place, "shift-base", Kind::InvalidShift, format_args!("{left} << {right} does not fit in {ty}"));
        }
    }
    fn out_of_bounds(check: &Check<2>, index: usize) {
        let message = format_args!("index {} is outside {}", Value(check.types[1], index), check.types[0]);
        fail(&check.place, "bounds", Kind::IndexOutOfBounds, message);
    }
    fn local_out_of_bounds() {
        tell(None, "local-bounds", Kind::IndexOutOfBounds, format_args!("an access is outside its object"));
    }
    fn builtin_unreachable(check: &Check<0>) {
        let message = format_args!("the program has come to a point that is declared unreachable");
        fail(&check.place, "unreachable", Kind::UnreachableReached, message);
        report::abort();
    }
    fn missing_return(check: &Check<0>) {
        fail(&check.place, "return", Kind::MissingReturn, format_args!("the function ends without returning a value"));
        report::abort();
    }
    fn vla_bound_not_positive(check: &Check<1>, length: usize) {
        let message = format_args!("a variable-length array has {} elements", Value(check.types[0], length));
        fail(&check.place, "vla-bound", Kind::InvalidArrayLength, message);
    }
    fn float_cast_overflow(check: &Check<2>, from: usize) {
        let message = format_args!("{} is outside the range of {}", Value(check.types[0], from), check.types[1]);
        fail(&check.place, "float-cast-overflow", Kind::InvalidConversion, message);
    }
    fn implicit_conversion(check: &Check<2, u8>, from: usize, to: usize) {
        let name = match check.rest {
            1 => "implicit-unsigned-integer-truncation",
            3 => "implicit-integer-sign-change",
            _ => "implicit-signed-integer-truncation",
        };
        let (from, to) = (Value(check.types[0], from), Value(check.types[1], to));
        let message = format_args!("{from} becomes {to} as it is converted from {} to {}", from.0, to.0);
        fail(&check.place, name, Kind::InvalidConversion, message);
    }
    fn load_invalid_value(check: &Check<1>, loaded: usize) {
        let ty = check.types[0];
        let message = format_args!("{} is loaded, which is no value of {ty}", Value(ty, loaded));
        fail(&check.place, if ty.is_bool() { "bool" } else { "enum" }, Kind::InvalidValue, message);
    }
    fn invalid_builtin(check: &Check<0, u8>) {
        let what = match check.rest {
            0 => "`__builtin_ctz` is given zero",
            1 => "`__builtin_clz` is given zero",
            _ => "an assumption is false",
        };
        fail(&check.place, "invalid-builtin-use", Kind::InvalidBuiltinArgument, format_args!("{what}"));
    }
    fn nonnull_arg(check: &Check<0, Argument>) {
        null_argument(check, "nonnull-attribute");
    }
    fn nullability_arg(check: &Check<0, Argument>) {
        null_argument(check, "nullability-arg");
    }
    fn nonnull_return_v1(_attribute: usize, place: &Location) {
        null_result(place, "returns-nonnull-attribute");
    }
    fn nullability_return_v1(_attribute: usize, place: &Location) {
        null_result(place, "nullability-return");
    }
    fn pointer_overflow(check: &Check<0>, base: usize, result: usize) {
        let fail = |message: Arguments| fail(&check.place, "pointer-overflow", Kind::PointerOverflow, message);
        match (base, result) {
            (0, offset) => fail(format_args!("an offset of {} is added to a null pointer", offset as isize)),
            (_, 0) => fail(format_args!("arithmetic on a pointer makes it null")),
            _ => fail(format_args!("arithmetic on a pointer wraps around the address space")),
        }
    }
    fn function_type_mismatch(check: &Check<1>) {
        let message = format_args!("a function of another type is called through {}", check.types[0]);
        fail(&check.place, "function", Kind::TypeConfusion, message);
    }
    fn cfi_check_fail(check: &FlowCheck) {
        let message = format_args!("a call or a cast is made on something that is not of type {}", check.then.types[0]);
        fail(&check.then.place, "cfi", Kind::TypeConfusion, message);
    }
}

#[repr(C)]
pub struct FlowCheck {
    kind: u8,
    then: Check<1>,
}

#[repr(C)]
struct Class {
    type_info: usize,
    action: u8,
}

/// The hashes of the vtables and classes that have been found to agree. Checks look here first.
const CACHED: usize = 128;

core::arch::global_asm!(
    ".pushsection .bss",
    ".balign 8",
    ".globl __ubsan_vptr_type_cache",
    ".type __ubsan_vptr_type_cache, @object",
    "__ubsan_vptr_type_cache: .zero 8 * {count}",
    ".size __ubsan_vptr_type_cache, 8 * {count}",
    ".popsection",
    count = const CACHED,
);

unsafe extern "C" {
    safe static __ubsan_vptr_type_cache: [AtomicUsize; CACHED];
}

/// Unlike the other handlers, this one is called before it is known that anything is wrong.
extern "C" fn check_class<const STOPS: bool>(check: &Check<1, Class>, object: usize, hash: usize) {
    if vcalls::is_instance(object, check.rest.type_info, hash) {
        return __ubsan_vptr_type_cache[hash % CACHED].store(hash, Relaxed);
    }
    let message = format_args!("{} {} on an object of another class", action(check.rest.action), check.types[0]);
    fail(&check.place, "vptr", Kind::TypeConfusion, message);
    if STOPS {
        report::abort();
    }
}

export!("__ubsan_handle_dynamic_type_cache_miss", check_class::<false>);
export!("__ubsan_handle_dynamic_type_cache_miss_abort", check_class::<true>);
