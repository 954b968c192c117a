//! The ways to the driver that [`coretrace_abi::channel`] describes.

use super::text::Buffer;
use crate::platform::PATH_MAX;
use crate::platform::sys::{self, File};
use crate::start::variable;
use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicPtr, AtomicUsize};
use coretrace_abi::channel::{self, ENTRY_HEADER, SPILL_HEADER, SPILL_SIZE};
use coretrace_abi::event::DIRECTORY_VARIABLE;

pub type Path = Buffer<{ PATH_MAX + 64 }>;

static SPILL: AtomicPtr<u8> = AtomicPtr::new(core::ptr::null_mut());

pub fn c_path(path: &[u8]) -> &CStr {
    CStr::from_bytes_with_nul(path).unwrap_or_default()
}

/// The path of a file in the signpost, if this process runs under a driver.
fn in_signpost(name: &str) -> Option<Buffer<64>> {
    let key = channel::key_of(sys::limit(libc::RLIMIT_LOCKS).rlim_cur)?;
    let (parent, prefix) = (channel::SIGNPOST_PARENT.as_bytes(), channel::SIGNPOST_PREFIX.as_bytes());
    let mut path = Buffer::new();
    [parent, b"/", prefix, &key, b"/", name.as_bytes(), b"\0"].iter().for_each(|part| path.push(part));
    Some(path)
}

/// Adds the folder of events to an empty path, if a driver is listening.
pub fn connect(folder: &mut Path) {
    if let Some(limit) = variable(channel::KEY_VARIABLE).and_then(|text| str::from_utf8(text).ok()?.parse().ok()) {
        sys::set_limit(libc::RLIMIT_LOCKS, limit);
    }
    match (variable(DIRECTORY_VARIABLE), in_signpost(channel::LINK)) {
        (Some(named), _) => folder.push(named),
        (None, Some(link)) => folder.push(sys::read_link(c_path(&link), &mut [0; PATH_MAX])),
        (None, None) => {}
    }
    let length = folder.len();
    if length != 0 {
        [b"/", channel::SPILL.as_bytes(), b"\0"].iter().for_each(|part| folder.push(part));
        if let Some(spill) = File::open(c_path(folder), libc::O_RDWR).ok().and_then(|file| file.map(SPILL_SIZE)) {
            SPILL.store(spill, Relaxed);
        }
        folder.truncate(length);
    }
}

pub fn is_spill(address: usize) -> bool {
    address == SPILL.load(Relaxed) as usize
}

/// Sends a record that could not be written to the process's own file, or else says that there was one.
pub fn spill(pid: u32, record: &[u8]) {
    let spill = SPILL.load(Relaxed);
    if spill.is_null() {
        if let Some(path) = in_signpost(channel::UNHEARD) {
            _ = File::open(c_path(&path), libc::O_WRONLY | libc::O_CREAT | libc::O_EXCL);
        }
        return;
    }
    let size = ENTRY_HEADER + record.len();
    // SAFETY: the spill starts with its count, and the bytes that this adds to it are ours.
    unsafe {
        let start = AtomicUsize::from_ptr(spill.cast()).fetch_add(size, Relaxed).saturating_add(SPILL_HEADER);
        if start <= SPILL_SIZE - size {
            spill.add(start).cast::<[u32; 2]>().write_unaligned([pid, record.len() as u32]);
            spill.add(start + ENTRY_HEADER).copy_from_nonoverlapping(record.as_ptr(), record.len());
        }
    }
}
