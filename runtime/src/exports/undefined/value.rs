//! The places, types and values that clang describes for `-fsanitize=undefined`.

use crate::report;
use core::ffi::c_char;
use core::fmt::{self, Display};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::event::Source;

#[repr(C)]
pub struct Location {
    file: *const c_char,
    line: u32,
    /// clang leaves it writable, for the runtime to say that the place has been reported.
    column: AtomicU32,
}

impl Location {
    /// The place, the first time that it is asked for.
    pub fn take(&self) -> Option<Source<'static>> {
        let column = Some(self.column.load(Relaxed)).filter(|&column| column != u32::MAX)?;
        self.column.store(u32::MAX, Relaxed);
        Some(Source { file: if self.file.is_null() { "" } else { report::string(self.file) }, line: self.line, column })
    }
}

const INTEGER: u16 = 0;
const FLOAT: u16 = 1;

#[repr(C)]
pub struct Type {
    kind: u16,
    /// For an integer, the logarithm of its bits and then its sign. For a float, its bits.
    info: u16,
    /// A C string in quotes.
    name: [c_char; 0],
}

impl Type {
    pub fn is_signed(&self) -> bool {
        self.kind == INTEGER && self.info & 1 != 0
    }

    pub fn is_float(&self) -> bool {
        self.kind == FLOAT
    }

    pub fn is_bool(&self) -> bool {
        matches!(report::string(self.name.as_ptr()), "'bool'" | "'_Bool'")
    }

    pub fn bits(&self) -> u32 {
        if self.is_float() { self.info.into() } else { 1 << (self.info >> 1).min(31) }
    }
}

impl Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let name = report::string(self.name.as_ptr());
        write!(f, "`{}`", name.split('\'').nth(1).unwrap_or(name))
    }
}

/// A value that is wider than a word is passed by its address.
#[derive(Clone, Copy)]
pub struct Value<'a>(pub &'a Type, pub usize);

impl Value<'_> {
    /// An unsigned value of 128 bits may come out negative.
    pub fn integer(self) -> Option<i128> {
        let Self(ty, handle) = self;
        match (ty.kind, ty.bits()) {
            (INTEGER, bits @ ..=64) if ty.is_signed() => Some(((handle << (64 - bits)) as i64 >> (64 - bits)).into()),
            (INTEGER, ..=64) => Some(handle as i128),
            // SAFETY: the address that the check passed.
            (INTEGER, 128) => Some(unsafe { (handle as *const i128).read_unaligned() }),
            _ => None,
        }
    }

    pub fn is_negative(self) -> bool {
        self.0.is_signed() && self.integer().is_some_and(i128::is_negative)
    }
}

impl Display for Value<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match (self.integer(), self.0.is_float(), self.0.bits()) {
            (Some(number), ..) if self.0.is_signed() => write!(f, "{number}"),
            (Some(number), ..) => write!(f, "{}", number as u128),
            (None, true, 32) => write!(f, "{:?}", f32::from_bits(self.1 as u32)),
            (None, true, 64) => write!(f, "{:?}", f64::from_bits(self.1 as u64)),
            _ => f.write_str("a value"),
        }
    }
}
