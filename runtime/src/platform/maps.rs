//! What is mapped in this process.

use super::sys::File;
use super::{PATH_MAX, space};
use core::ffi::{CStr, c_int, c_void};
use core::ops::Range;

pub struct Mapping<'a> {
    pub range: Range<usize>,
    pub writable: bool,
    pub executable: bool,
    pub path: &'a [u8],
}

/// Returns false if `/proc` cannot be read.
pub fn each_mapping(mut each: impl FnMut(Mapping)) -> bool {
    // An emulator answers only for the first, which is empty once the first thread has ended.
    [c"/proc/self/maps", c"/proc/thread-self/maps"].into_iter().any(|path| {
        let mut any = false;
        if let Ok(file) = File::open(path, libc::O_RDONLY) {
            file.lines(&mut [0; PATH_MAX + 128], |line| {
                any = true;
                parse(line).into_iter().for_each(&mut each);
            });
        }
        any
    })
}

fn parse(line: &[u8]) -> Option<Mapping<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let (start, end) = str::from_utf8(fields.next()?).ok()?.split_once('-')?;
    let access = fields.next()?;
    Some(Mapping {
        range: usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?,
        writable: access.starts_with(b"rw"),
        executable: access.contains(&b'x'),
        path: fields.nth(3).unwrap_or_default().trim_ascii_start(),
    })
}

/// Calls `each` with the parts of a range whose pages have been touched.
pub fn each_used_part(range: Range<usize>, mut each: impl FnMut(Range<usize>)) {
    const PRESENT_OR_SWAPPED: u8 = 0xc0;
    let Ok(pages) = File::open(c"/proc/thread-self/pagemap", libc::O_RDONLY) else { return each(range) };
    let (page, mut buffer) = (space().page, [0; 4096]);
    let mut at = range.start;
    while at < range.end {
        let wanted = ((range.end.div_ceil(page) - at / page) * 8).min(buffer.len());
        let entries = pages.read_at(&mut buffer[..wanted], at / page * 8);
        if entries.is_empty() {
            return each(at..range.end);
        }
        for entry in entries.chunks_exact(8) {
            let end = (at + 1).next_multiple_of(page).min(range.end);
            if entry[7] & PRESENT_OR_SWAPPED != 0 {
                each(at..end);
            }
            at = end;
        }
    }
}

/// A loaded executable or shared library.
#[derive(Clone, Copy)]
pub struct Module {
    /// As it was given to the loader; empty for the executable.
    pub name: &'static [u8],
    pub bias: usize,
    /// Whether the address that it was found by is in code.
    pub code: bool,
    /// The ends of the segment that holds that address.
    pub segment: [usize; 2],
}

pub fn module_at(address: usize) -> Option<Module> {
    unsafe extern "C" fn visit(info: *mut libc::dl_phdr_info, _: usize, search: *mut c_void) -> c_int {
        // SAFETY: the loader's description of a module, and the pair below.
        let (info, (address, found)) = unsafe { (&*info, &mut *search.cast::<(usize, Option<Module>)>()) };
        // SAFETY: the same description.
        let (segments, name) = unsafe {
            (core::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()), CStr::from_ptr(info.dlpi_name))
        };
        let offset = (*address as u64).wrapping_sub(info.dlpi_addr);
        *found = segments
            .iter()
            .find(|segment| segment.p_type == libc::PT_LOAD && offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
            .map(|segment| Module {
                name: name.to_bytes(),
                bias: info.dlpi_addr as usize,
                code: segment.p_flags & libc::PF_X != 0,
                segment: [0, segment.p_memsz].map(|end| (info.dlpi_addr + segment.p_vaddr + end) as usize),
            });
        found.is_some().into()
    }
    let mut search = (address, None::<Module>);
    // SAFETY: `visit` takes that pair.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}
