//! What the calls of libresolv and of XDR have used. Instrumented code calls these afterwards, with the result first.
//!
//! An XDR function either reads or writes, as its stream says. Each library has its own layout for that stream, and so
//! a fault is told as a read.

use super::strings::reads_string;
use super::{plain_name, reads, writes};
use libc::{c_int, c_uint};

const POINTER: usize = size_of::<usize>();

macro_rules! after {
    ($(fn $($name:ident)|+ ($($argument:tt)*) $body:block)*) => { $(after!(@each [$($name)+] ($($argument)*) $body);)* };
    (@each [$($name:ident)+] $arguments:tt $body:block) => { $(after!(@one $name $arguments $body);)+ };
    (@one $name:ident ($($argument:ident: $ty:ty),*) $body:block) => {
        mod $name {
            use super::*;
            const NAME: &str = plain_name(stringify!($name));
            unsafe extern "C" fn check($($argument: $ty),*) $body
            export!(concat!("__ct_after_", stringify!($name)), check);
        }
    };
}

/// The pointer at a place that the function has used.
unsafe fn pointer_at(name: &'static str, place: usize) -> usize {
    reads(name, place, POINTER);
    // SAFETY: the function has read it too.
    unsafe { (place as *const usize).read_unaligned() }
}

/// Checks an array that is given by the places of its pointer and of its count. The pointer is null once it is freed.
unsafe fn counted(name: &'static str, done: bool, pointer: usize, count: usize, each: usize) {
    reads(name, count, size_of::<c_uint>());
    // SAFETY: the function has read both too.
    let (start, count) = unsafe { (pointer_at(name, pointer), (count as *const c_uint).read_unaligned()) };
    if done && start != 0 {
        reads(name, start, count as usize * each);
    }
}

after! {
    fn __b64_ntop(length: c_int, from: usize, size: usize, to: usize) {
        if length >= 0 {
            reads(NAME, from, size);
            writes(NAME, to, length as usize + 1);
        }
    }
    fn __b64_pton(size: c_int, from: usize, to: usize) {
        if size >= 0 {
            // SAFETY: the function has read it to its end.
            unsafe { reads_string(NAME, from) };
            writes(NAME, to, if to == 0 { 0 } else { size as usize });
        }
    }
    fn xdrmem_create(_nothing: usize, _stream: usize, start: usize, size: c_uint, direction: c_int) {
        const DECODE: c_int = 1;
        // The room for what is encoded need not be used, and the largest sizes stand for no limit.
        if direction == DECODE && size < c_int::MAX as c_uint {
            reads(NAME, start, size as usize);
        }
    }
    fn xdr_opaque(done: c_int, _stream: usize, start: usize, size: c_uint) {
        reads(NAME, start, if done == 0 { 0 } else { size as usize });
    }
    fn xdr_vector(done: c_int, _stream: usize, start: usize, count: c_uint, each: c_uint) {
        reads(NAME, start, if done == 0 { 0 } else { count as usize * each as usize });
    }
    fn xdr_string | xdr_wrapstring(done: c_int, _stream: usize, place: usize) {
        // SAFETY: the program's own place, and a string that the function has read or written to its end.
        unsafe { reads_string(NAME, Some(pointer_at(NAME, place)).filter(|_| done != 0).unwrap_or(0)) };
    }
    fn xdr_bytes(done: c_int, _stream: usize, pointer: usize, count: usize) {
        // SAFETY: the program's own places.
        unsafe { counted(NAME, done != 0, pointer, count, 1) };
    }
    fn xdr_array(done: c_int, _stream: usize, pointer: usize, count: usize, _most: c_uint, each: c_uint) {
        // SAFETY: the program's own places.
        unsafe { counted(NAME, done != 0, pointer, count, each as usize) };
    }
}
