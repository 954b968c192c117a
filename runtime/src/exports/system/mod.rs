//! The functions of libc whose use of memory can be said in a table.
//!
//! What a function reads is checked before the call, and what it writes after one that has succeeded. A null pointer is
//! passed over: most of these take one for "not wanted".

use super::strings::{reads_string, wrote_string};
use super::{reads, writes};
use libc::{c_int, socklen_t};

/// How a result shows that the call has succeeded.
#[derive(Clone, Copy)]
enum Success {
    Always,
    /// An `int` of 0.
    Zero,
    /// An `int` that is not negative.
    Count,
    /// An `ssize_t` that is not negative.
    Length,
    /// An `int` above 0.
    Positive,
    Pointer,
}

/// Each starts with the index of the argument that is the pointer.
#[derive(Clone, Copy)]
enum Use {
    Text(usize),
    Reads(usize, Size),
    /// It is read before it is written, and so is checked before the call.
    Updates(usize, Size),
    Writes(usize, Size),
    WritesText(usize),
    /// It writes a pointer that is null or to a struct, and what that points to.
    WritesEntry(usize, &'static Entry),
}

/// An entry of one of the system's databases, by the offsets of its fields.
struct Entry {
    texts: &'static [usize],
    /// Arrays of strings that end with a null.
    lists: &'static [usize],
}

#[derive(Clone, Copy)]
enum Size {
    Bytes(usize),
    /// So many bytes for each that an argument counts, as a `size_t` or as an `int`.
    Each(usize, usize),
    EachInt(usize, usize),
    /// So many bytes for each that the result counts, up to what an argument allows.
    Result(usize, usize),
    /// The lesser of what a `socklen_t` behind an argument holds before the call and after it.
    Returned(usize),
}

use {Size::*, Success::*, Use::*};

#[inline(always)]
unsafe fn checked(
    name: &'static str,
    success: Success,
    uses: &[Use],
    given: [usize; 6],
    call: impl FnOnce() -> usize,
) -> usize {
    // SAFETY: the function reads the same.
    let length_at = |index: usize| unsafe { (given[index] as *const socklen_t).as_ref() }.map_or(0, |&it| it as usize);
    let room =
        uses.iter().find_map(|it| if let Writes(_, Returned(index)) = *it { Some(length_at(index)) } else { None });
    let bytes = |size: Size, result: usize| match size {
        Bytes(bytes) => bytes,
        Each(index, each) => given[index].saturating_mul(each),
        EachInt(index, each) => (given[index] as c_int).max(0) as usize * each,
        Result(index, each) => (result as u32 as usize).min(given[index]) * each,
        Returned(index) => length_at(index).min(room.unwrap_or(0)),
    };
    for &usage in uses {
        match usage {
            // SAFETY: the program's own string.
            Text(index) => unsafe { reads_string(name, given[index]) },
            Reads(index, size) if given[index] != 0 => reads(name, given[index], bytes(size, 0)),
            Updates(index, size) if given[index] != 0 => writes(name, given[index], bytes(size, 0)),
            _ => {}
        }
    }
    let result = call();
    let succeeded = match success {
        Always => true,
        Zero => result as c_int == 0,
        Count => result as c_int >= 0,
        Length => result as isize >= 0,
        Positive => result as c_int > 0,
        Pointer => result != 0,
    };
    for &usage in uses.iter().filter(|_| succeeded) {
        match usage {
            Writes(index, size) if given[index] != 0 => writes(name, given[index], bytes(size, result)),
            // SAFETY: it has just been written.
            WritesText(index) if given[index] != 0 => unsafe { wrote_string::<u8>(name, given[index]) },
            // SAFETY: as above.
            WritesEntry(index, fields) => unsafe { wrote_entry(name, given[index], fields) },
            _ => {}
        }
    }
    result
}

unsafe fn wrote_entry(name: &'static str, result: usize, fields: &Entry) {
    // SAFETY: the pointers that the function has just written.
    unsafe {
        let pointer_at = |place: usize| Some(*(place as *const usize)).filter(|&pointer| pointer != 0);
        let Some(entry) = pointer_at(result) else { return };
        let pointers = |offsets: &'static [usize]| offsets.iter().filter_map(move |offset| pointer_at(entry + offset));
        pointers(fields.texts).for_each(|text| wrote_string::<u8>(name, text));
        for list in pointers(fields.lists) {
            let places = (list..).step_by(size_of::<usize>()).inspect(|&place| writes(name, place, size_of::<usize>()));
            places.map_while(pointer_at).for_each(|text| wrote_string::<u8>(name, text));
        }
    }
}

/// One copy of the checks serves the functions that are not called in tight loops.
#[inline(never)]
unsafe fn checked_apart(
    name: &'static str,
    success: Success,
    uses: &[Use],
    given: [usize; 6],
    function: usize,
) -> usize {
    let [a, b, c, d, e, f] = given;
    // SAFETY: the program's own call, with registers that it may not have set.
    unsafe { checked(name, success, uses, given, || real!(@call (a, b, c, d, e, f) function)) }
}

macro_rules! table {
    ($($($name:ident)|+: $success:ident $uses:tt;)*) => { $($(table!(@one $name $success $uses);)+)* };
    (@one $name:ident $success:ident $uses:tt) => {
        mod $name {
            use super::*;
            unsafe extern "C" fn wrapper(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                const USES: &[Use] = &$uses;
                let (name, given, function) = (stringify!($name), [a, b, c, d, e, f], real!(@hidden $name).address());
                // SAFETY: the arguments are those that the program gave to this very function.
                unsafe {
                    match USES {
                        [Reads(_, Bytes(_)) | Updates(_, Bytes(_))] => {
                            checked(name, $success, USES, given, || real!(@call (a, b, c, d, e, f) function))
                        }
                        _ => checked_apart(name, $success, USES, given, function),
                    }
                }
            }
            export!(stringify!($name), wrapper);
        }
    };
}

mod derived;
mod others;
mod stated;
