//! This process's file of events. It is opened anew for each record, since programs close descriptors they do not own.

pub use super::channel::is_spill;
use super::channel::{self, Path, c_path};
use super::text::Buffer;
use crate::lock::Lock;
use crate::platform::PATH_MAX;
use crate::platform::maps::{each_mapping, module_at};
use crate::platform::sys::{self, File};
use crate::unloaded;
use core::fmt::Write;
use coretrace_abi::channel::SPILL_SIZE;
use coretrace_abi::event::{self, EXTENSION, Event, Frame, MAGIC};
use serde::ser::{Serialize, SerializeSeq, Serializer};

struct Log {
    /// The folder and then, once the file is made, its name and a zero. Empty if no driver is listening.
    path: Path,
    folder_length: usize,
    /// The process that the file is for.
    process: u32,
    /// Has room for three stacks of the longest paths.
    record: [u8; 1 << 20],
}

static LOG: Lock<Log> = Lock::new(Log { path: Buffer::new(), folder_length: 0, process: 0, record: [0; 1 << 20] });

/// The executable's path. `/proc` may be out of reach by the time that it is needed.
static mut EXECUTABLE: Buffer<PATH_MAX> = Buffer::new();

pub fn executable() -> &'static [u8] {
    let path = &raw const EXECUTABLE;
    // SAFETY: only `start` writes it, before anything is reported.
    unsafe { &*path }
}

pub fn start() {
    LOG.with(|log| {
        if log.folder_length == 0 && executable().is_empty() {
            let path = &raw mut EXECUTABLE;
            // An emulator answers only for the first, which is gone once the first thread has ended.
            for link in [c"/proc/self/exe", c"/proc/thread-self/exe"].iter().take_while(|_| executable().is_empty()) {
                // SAFETY: nothing has been reported yet.
                unsafe { (*path).push(sys::read_link(link, &mut [0; PATH_MAX])) };
            }
            channel::connect(&mut log.path);
            log.folder_length = log.path.len();
            if log.folder_length != 0 && log.open().is_none() {
                log.spill(&Event::Process { pid: sys::process_id(), executable: executable() });
            }
        }
    });
}

pub fn reset_lock() {
    LOG.reset();
}

pub fn has_listener() -> bool {
    LOG.with(|log| log.folder_length != 0)
}

pub fn write(event: &Event<Frames>) {
    LOG.with(|log| {
        if !log.open().is_some_and(|file| log.append(&file, event)) {
            log.spill(event);
        }
    });
}

impl Log {
    fn open_path(&self, flags: i32) -> Result<File, i32> {
        File::open(c_path(&self.path), libc::O_WRONLY | libc::O_APPEND | flags)
    }

    fn open(&mut self) -> Option<File> {
        // A write past a limit on the size of files would kill the process, or leave half a record.
        if self.folder_length == 0 || sys::limit(libc::RLIMIT_FSIZE).rlim_cur < SPILL_SIZE as u64 {
            return None;
        }
        let pid = sys::process_id();
        if self.process == pid {
            return self.open_path(0).ok();
        }
        // A number may come again, and stays the same across `exec`.
        let mut attempts = (0..).map(|attempt| {
            self.path.truncate(self.folder_length);
            let _ = write!(self.path, "/{pid}-{attempt}.{EXTENSION}\0");
            self.open_path(libc::O_CREAT | libc::O_EXCL)
        });
        let file = attempts.find(|file| !matches!(file, Err(libc::EEXIST)))?.ok()?;
        self.process = pid;
        // The process may go on as another user.
        file.share();
        (sys::write_all(file.0, MAGIC) && self.append(&file, &Event::Process { pid, executable: executable() }))
            .then_some(file)
    }

    fn spill(&mut self, event: &Event<Frames>) {
        channel::spill(sys::process_id(), event::encode(event, &mut self.record).unwrap_or_default());
    }

    fn append(&mut self, file: &File, event: &Event<Frames>) -> bool {
        sys::write_all(file.0, event::encode(event, &mut self.record).unwrap_or_default())
    }
}

/// Return addresses, which are written as a list of [`Frame`].
#[derive(Clone, Copy)]
pub struct Frames<'a>(pub &'a [usize]);

/// Calls `work` with the module and the offset of the call that returns to an address.
pub fn with_frame<T>(address: usize, work: impl FnOnce(Frame) -> T) -> T {
    let address = address - 1;
    let Some(module) = module_at(address).or_else(|| unloaded::module_at(address)) else {
        return work(Frame { module: &[], offset: address as u64 });
    };
    let mut mapped = Buffer::<PATH_MAX>::new();
    let path = match module.name {
        [] => executable(),
        [b'/', ..] => module.name,
        // The program may have changed its folder since it loaded the library.
        _ => {
            each_mapping(|mapping| mapped.push(if mapping.range.contains(&address) { mapping.path } else { &[] }));
            &mapped
        }
    };
    work(Frame { module: path, offset: (address - module.bias) as u64 })
}

impl Serialize for Frames<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut list = serializer.serialize_seq(Some(self.0.len()))?;
        self.0.iter().try_for_each(|&address| with_frame(address, |frame| list.serialize_element(&frame)))?;
        list.end()
    }
}
