//! String functions, narrow and wide. Each is checked for the bytes that it needs, and no more.

use super::fuzzing::compared;
use super::memory::searched;
use super::{reads, writes};
use crate::check::apart;
use crate::unset;

/// A kind of character.
pub trait Character: Copy + Into<u32> {
    const SIZE: usize = size_of::<Self>();

    /// `strnlen`, unchecked.
    unsafe fn length(string: usize, limit: usize) -> usize;
}

pub type Wide = u32;
pub const UNLIMITED: usize = usize::MAX;

impl Character for u8 {
    #[inline(always)]
    unsafe fn length(string: usize, limit: usize) -> usize {
        // SAFETY: the caller is about to read the same.
        unsafe { if limit == UNLIMITED { real!(strlen(string)) } else { real!(strnlen(string, limit)) } }
    }
}

impl Character for Wide {
    unsafe fn length(string: usize, limit: usize) -> usize {
        // SAFETY: the caller is about to read the same.
        unsafe { if limit == UNLIMITED { real!(wcslen(string)) } else { real!(wcsnlen(string, limit)) } }
    }
}

/// Checks a string up to its end or the limit, and returns its length.
#[inline(always)]
pub unsafe fn reads_up_to<C: Character>(function: &'static str, string: usize, limit: usize) -> usize {
    // SAFETY: the program's own string.
    let length = unsafe { C::length(string, limit) };
    unset::check(function, string, length * C::SIZE);
    reads(function, string, (length + 1).min(limit) * C::SIZE);
    length
}

/// Checks a string that may be null.
pub unsafe fn reads_string(function: &'static str, string: usize) {
    if string != 0 {
        // SAFETY: the program's own string.
        unsafe { reads_up_to::<u8>(function, string, UNLIMITED) };
    }
}

/// Checks a string that a function has just written.
pub unsafe fn wrote_string<C: Character>(function: &'static str, string: usize) {
    // SAFETY: it has an end.
    writes(function, string, (unsafe { C::length(string, UNLIMITED) } + 1) * C::SIZE);
}

/// With a limit, the rest is filled with zeros.
unsafe fn copies<C: Character>(function: &'static str, to: usize, from: usize, limit: Option<usize>) {
    // SAFETY: the program's own string.
    let read =
        (unsafe { reads_up_to::<C>(function, from, limit.unwrap_or(UNLIMITED)) } + 1).min(limit.unwrap_or(UNLIMITED));
    writes(function, to, limit.unwrap_or(read).saturating_mul(C::SIZE));
    apart(function, to, read * C::SIZE, from, read * C::SIZE);
}

unsafe fn appends<C: Character>(function: &'static str, to: usize, from: usize, limit: usize) {
    // SAFETY: the program's own strings.
    let (had, added) = unsafe { (reads_up_to::<C>(function, to, UNLIMITED), reads_up_to::<C>(function, from, limit)) };
    writes(function, to + had * C::SIZE, (added + 1) * C::SIZE);
    apart(function, to, (had + added + 1) * C::SIZE, from, added * C::SIZE);
}

/// Checks two strings as far as they agree, and gives the difference of the characters there.
#[inline(always)]
unsafe fn compares<C: Character>(
    function: &'static str,
    one: usize,
    other: usize,
    limit: usize,
    fold: fn(u32) -> u32,
) -> usize {
    // SAFETY: the function is about to read the same.
    let at = |string: usize, index: usize| fold(unsafe { (string as *const C).add(index).read_unaligned() }.into());
    let last = (0..limit).find(|&index| at(one, index) != at(other, index) || at(one, index) == 0);
    let read = last.map_or(limit, |last| last + 1) * C::SIZE;
    reads(function, one, read);
    reads(function, other, read);
    last.map_or(0, |last| at(one, last).wrapping_sub(at(other, last)) as usize)
}

fn exact(character: u32) -> u32 {
    character
}

fn lower(character: u32) -> u32 {
    char::from_u32(character).map_or(character, |letter| letter.to_ascii_lowercase().into())
}

/// Checks a string up to the `length` characters that were found in it.
unsafe fn finds<C: Character>(function: &'static str, string: usize, found: usize, length: usize) -> usize {
    // SAFETY: the function has read the same.
    reads(
        function,
        string,
        searched(string, found, length * C::SIZE, || (unsafe { C::length(string, UNLIMITED) } + 1) * C::SIZE),
    );
    found
}

/// Checks the text that a number was read from. `convert` is given a place for where it ends.
unsafe fn converts(function: &'static str, string: usize, end: usize, convert: impl FnOnce(usize) -> usize) -> usize {
    let mut stop = string;
    let result = convert(&raw mut stop as usize);
    reads(function, string, stop - string + 1);
    if end != 0 {
        writes(function, end, size_of::<usize>());
        // SAFETY: the program's own place for it.
        unsafe { *(end as *mut usize) = stop };
    }
    result
}

/// Wraps the narrow and the wide form of the same functions.
macro_rules! both {
    ($(fn $($narrow:ident)|+, $($wide:ident)|+ ($($argument:ident),*) $body:block)*) => {
        mod narrow {
            use super::*;
            type C = u8;
            wrap! { $(fn $($narrow)|+ ($($argument),*) $body)* }
        }
        mod wide {
            use super::*;
            type C = Wide;
            wrap! { $(fn $($wide)|+ ($($argument),*) $body)* }
        }
    };
}

both! {
    fn strlen, wcslen(string) {
        reads_up_to::<C>(NAME, string, UNLIMITED)
    }
    fn strnlen, wcsnlen(string, limit) {
        reads_up_to::<C>(NAME, string, limit)
    }
    fn strcpy | stpcpy | __strcpy_chk | __stpcpy_chk, wcscpy | wcpcpy | __wcscpy_chk(to, from, room) {
        copies::<C>(NAME, to, from, None);
        call!()
    }
    fn strncpy | stpncpy | __strncpy_chk | __stpncpy_chk, wcsncpy | wcpncpy | __wcsncpy_chk(to, from, limit, room) {
        copies::<C>(NAME, to, from, Some(limit));
        call!()
    }
    fn strcat | __strcat_chk, wcscat | __wcscat_chk(to, from, room) {
        appends::<C>(NAME, to, from, UNLIMITED);
        call!()
    }
    fn strncat | __strncat_chk, wcsncat | __wcsncat_chk(to, from, limit, room) {
        appends::<C>(NAME, to, from, limit);
        call!()
    }
    fn strcmp, wcscmp(one, other) {
        let difference = compares::<C>(NAME, one, other, UNLIMITED, exact);
        compared(NAME, one, other, UNLIMITED, if C::SIZE == 1 { difference } else { call!() })
    }
    fn strncmp, wcsncmp(one, other, limit) {
        let difference = compares::<C>(NAME, one, other, limit, exact);
        compared(NAME, one, other, limit, if C::SIZE == 1 { difference } else { call!() })
    }
    fn strcasecmp, wcscasecmp(one, other) {
        compares::<C>(NAME, one, other, UNLIMITED, lower);
        compared(NAME, one, other, UNLIMITED, call!())
    }
    fn strncasecmp, wcsncasecmp(one, other, limit) {
        compares::<C>(NAME, one, other, limit, lower);
        compared(NAME, one, other, limit, call!())
    }
    fn strcoll, wcscoll(one, other) {
        reads_up_to::<C>(NAME, one, UNLIMITED);
        reads_up_to::<C>(NAME, other, UNLIMITED);
        call!()
    }
    fn strchr | strchrnul | index, wcschr(string, character) {
        finds::<C>(NAME, string, call!(), 1)
    }
    fn strrchr | rindex, wcsrchr(string, character) {
        reads_up_to::<C>(NAME, string, UNLIMITED);
        call!()
    }
    fn strstr | strcasestr, wcsstr(string, needle) {
        let found = finds::<C>(NAME, string, call!(), reads_up_to::<C>(NAME, needle, UNLIMITED));
        compared(NAME, string, needle, UNLIMITED, found)
    }
    fn strpbrk, wcspbrk(string, set) {
        reads_up_to::<C>(NAME, set, UNLIMITED);
        finds::<C>(NAME, string, call!(), 1)
    }
    fn strspn | strcspn, wcsspn | wcscspn(string, set) {
        reads_up_to::<C>(NAME, set, UNLIMITED);
        let length = call!();
        reads(NAME, string, (length + 1) * C::SIZE);
        length
    }
    fn strtok | strtok_r, wcstok(string, set, state) {
        reads_up_to::<C>(NAME, set, UNLIMITED);
        let token = call!();
        if token != 0 {
            reads_up_to::<C>(NAME, token, UNLIMITED);
        }
        token
    }
    fn strxfrm | strxfrm_l | __strxfrm_l | strftime, wcsxfrm | wcsxfrm_l | __wcsxfrm_l | wcsftime(to, second, third, fourth) {
        let (length, limit) = (call!(), if NAME.ends_with("xfrm") || NAME.ends_with("xfrm_l") { third } else { second });
        writes(NAME, to, (length + 1).min(limit) * C::SIZE);
        length
    }
}

wrap! {
    fn strtol | strtoul | strtoll | strtoull | strtoimax | strtoumax | __isoc23_strtol | __isoc23_strtoul
        | __isoc23_strtoll | __isoc23_strtoull | __isoc23_strtoimax | __isoc23_strtoumax(string, end, base) {
        converts(NAME, string, end, |stop| call!(string, stop, base))
    }
    fn atoi | atol | atoll(string) {
        converts(NAME, string, 0, |end| real!(strtol(string, end, 10)))
    }
    fn mbstowcs(to, from, limit) {
        let length = call!();
        if to != 0 && length != usize::MAX {
            writes(NAME, to, (length + 1).min(limit) * Wide::SIZE);
        }
        length
    }
    fn wcstombs(to, from, limit) {
        let length = call!();
        if to != 0 && length != usize::MAX {
            writes(NAME, to, (length + 1).min(limit));
        }
        length
    }
}
