//! Reads through pointers that may be wild.

use crate::platform::maps::{each_mapping, module_at};
use crate::platform::{SMALLEST_PAGE, sys};
use core::cell::Cell;
use core::ffi::CStr;

const WORD: usize = size_of::<usize>();

/// A right call reads only its object and the loaded modules, which takes no system call.
pub struct Memory {
    object_page: usize,
    /// The ends of the segment that was last read.
    segment: Cell<[usize; 2]>,
}

impl Memory {
    /// The object's first word is known to be readable.
    pub fn around(object: usize) -> Self {
        Self { object_page: object / SMALLEST_PAGE, segment: Cell::default() }
    }

    /// From an address in a module to the end of its segment.
    fn in_module(&self, address: usize) -> Option<&'static [u8]> {
        let [start, end] = self.segment.get();
        if !(start..end).contains(&address) {
            self.segment.set(module_at(address)?.segment);
        }
        // SAFETY: the loader has mapped the segment.
        Some(unsafe { core::slice::from_raw_parts(address as *const u8, self.segment.get()[1] - address) })
    }

    /// The word that is `index` words from an address.
    pub fn word(&self, address: usize, index: isize) -> Option<usize> {
        let address = address.wrapping_add_signed(index * WORD as isize);
        if address / SMALLEST_PAGE == self.object_page && address % SMALLEST_PAGE <= SMALLEST_PAGE - WORD {
            // SAFETY: in the object's page.
            return Some(unsafe { (address as *const usize).read_unaligned() });
        }
        match self.in_module(address).and_then(<[u8]>::first_chunk) {
            Some(&bytes) => Some(usize::from_ne_bytes(bytes)),
            None => sys::peek(address).ok(),
        }
    }

    /// A C string in a module.
    pub fn text(&self, address: usize) -> Option<&'static str> {
        CStr::from_bytes_until_nul(self.in_module(address)?).ok()?.to_str().ok()
    }
}

/// Code that the program made at run time counts too.
pub fn is_code(address: usize) -> bool {
    module_at(address).is_some_and(|module| module.code) || {
        let mut found = false;
        each_mapping(|mapping| found |= mapping.executable && mapping.range.contains(&address));
        found
    }
}
