//! Events as text, on stderr unless the user says otherwise.

use super::channel::{Path, c_path};
use super::log::{self, Frames, with_frame};
use super::symbols;
use crate::lock::Lock;
use crate::platform::sys::{self, File};
use core::ffi::c_int;
use core::fmt::{self, Arguments, Display, Write};
use core::ops::Deref;
use coretrace_abi::event::{Call, Event, Fault, Kind, Level, Object, Storage};

/// Bytes on the stack. What does not fit is dropped.
pub struct Buffer<const N: usize> {
    bytes: [u8; N],
    length: usize,
}

impl<const N: usize> Buffer<N> {
    pub const fn new() -> Self {
        Self { bytes: [0; N], length: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let count = bytes.len().min(N - self.length);
        self.bytes[self.length..][..count].copy_from_slice(&bytes[..count]);
        self.length += count;
    }

    /// Less a last character that was cut short.
    pub fn as_str(&self) -> &str {
        self.utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
    }
}

impl<const N: usize> Deref for Buffer<N> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes[..self.length]
    }
}

impl<const N: usize> Write for Buffer<N> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.push(text.as_bytes());
        Ok(())
    }
}

/// A path or a symbol, which need not be UTF-8.
struct Lossy<'a>(&'a [u8]);

impl Display for Lossy<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.utf8_chunks().try_for_each(|chunk| write!(f, "{}{}", chunk.valid(), chunk.invalid().escape_ascii()))
    }
}

pub fn line(text: Arguments) {
    const LONGEST: usize = 1024;
    let mut line = Buffer::<LONGEST>::new();
    let _ = write!(line, "==coretrace== {text}");
    line.truncate(LONGEST - 1);
    line.push(b"\n");
    OUTPUT.with(|(descriptor, path)| {
        if path.is_empty() {
            return sys::write_all(*descriptor, &line);
        }
        let length = path.len();
        let _ = write!(path, ".{}\0", sys::process_id());
        let file = File::open(c_path(path), libc::O_WRONLY | libc::O_CREAT | libc::O_APPEND);
        path.truncate(length);
        sys::write_all(file.as_ref().map_or(*descriptor, |file| file.0), &line)
    });
}

/// Where the text goes: to a file for each process if there is a path, and else to a descriptor.
static OUTPUT: Lock<(c_int, Path)> = Lock::new((libc::STDERR_FILENO, Buffer::new()));

pub fn reset_lock() {
    OUTPUT.reset();
}

pub fn set_descriptor(descriptor: c_int) {
    OUTPUT.with(|output| *output = (descriptor, Buffer::new()));
}

pub fn set_path(start: &str) {
    set_descriptor(if start == "stdout" { libc::STDOUT_FILENO } else { libc::STDERR_FILENO });
    if !["stdout", "stderr"].contains(&start) {
        OUTPUT.with(|(_, path)| path.push(start.as_bytes()));
    }
}

macro_rules! say {
    ($($text:tt)*) => { line(format_args!($($text)*)) };
}

fn offsets(addresses: &[usize]) {
    for &address in addresses {
        with_frame(address, |frame| say!("    {}+{:#x}", Lossy(frame.module), frame.offset));
    }
}

/// The driver, if it is listening, names the frames itself.
pub fn stack(frames: Frames) {
    for run in symbols::by_module(frames.0) {
        if log::has_listener() || !symbols::describe(run, |text| say!("    {}", Lossy(text))) {
            offsets(run);
        }
    }
}

/// A driver tells each fault once, and the user has asked for no log.
fn is_brief() -> bool {
    log::has_listener() && OUTPUT.with(|(_, path)| path.is_empty())
}

pub fn print(event: &Event<Frames>) {
    match *event {
        Event::Process { .. }
        | Event::Reaped { .. }
        | Event::Succeeded
        | Event::Opens { .. }
        | Event::Instrumented
        | Event::Loaded { .. }
        | Event::Ended => {}
        Event::Fault(ref found) => fault(found),
        Event::Leak { .. } if is_brief() => {}
        Event::Leak { blocks, bytes, indirect, allocated } => {
            let (plural, holder) =
                (if blocks == 1 { "" } else { "s" }, if indirect { "only leaked memory" } else { "nothing" });
            say!(
                "warning: memory-leak: {bytes} bytes in {blocks} block{plural} that {holder} points to, allocated here:"
            );
            stack(allocated);
        }
        Event::Enter { thread, function } => say!("thread {thread}: enter {function}"),
        Event::Exit { thread, function } => say!("thread {thread}: exit {function}"),
        Event::Allocate { address, size, family, .. } => say!("{}: {size} bytes at {address:#x}", family.allocator()),
        Event::Release { address, size, family, .. } => say!("{}: {size} bytes at {address:#x}", family.releaser()),
        Event::Notice { level: Level::Note, text } => say!("note: {text}"),
        Event::Notice { level: Level::Unchecked, text } => say!("warning: {text}"),
        Event::Notice { level: Level::Fatal, text } => say!("error: {text}"),
        Event::VirtualCall { thread, object, call, .. } => say!("thread {thread}: {}, at {object:#x}", Virtual(call)),
    }
}

struct Virtual<'a>(Call<'a>);

impl Display for Virtual<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Call { expected, actual, table, slot, is_pure } = self.0;
        write!(f, "{}virtual function {slot}", if is_pure { "pure " } else { "" })?;
        for (words, class) in [("of", expected), ("on an object of", actual)] {
            if !class.is_empty() {
                write!(f, " {words} class {class}")?;
            }
        }
        if table == 0 { Ok(()) } else { write!(f, ", through the vtable pointer {table:#x}") }
    }
}

fn fault(fault: &Fault<Frames>) {
    let mut what = Buffer::<200>::new();
    let _ = match (fault.released_as, fault.access) {
        (Some(family), None) => write!(what, " by {}", family.releaser()),
        (Some(family), Some(access)) => write!(what, " by {} of size {}", family.releaser(), access.size),
        (None, Some(access)) if access.size == 0 => write!(what, " {}", if access.write { "WRITE" } else { "READ" }),
        (None, Some(access)) => {
            write!(what, " {} of size {}", if access.write { "WRITE" } else { "READ" }, access.size)
        }
        (None, None) => Ok(()),
    };
    let _ = fault.function.map(|function| write!(what, " in {function}"));
    let _ = (fault.address != 0).then(|| write!(what, " at {:#x}", fault.address));
    let _ = fault.signal.map(|signal| write!(what, " (signal {signal})"));
    let level = if fault.kind.is_warning() { "warning" } else { "error" };
    say!("{level}: {}{}, in process {}", fault.kind.rule(), Lossy(&what), sys::process_id());
    if is_brief() {
        return;
    }
    match fault.source {
        Some(source) => say!("  {}:{}:{}: {}", source.file, source.line, source.column, fault.detail),
        None if fault.detail.is_empty() => {}
        None => say!("  {}", fault.detail),
    }
    stack(fault.stack);
    if let Some(call) = fault.call {
        say!("  in a call of {}", Virtual(call));
    }
    if let Some(found) = &fault.object {
        object(found, fault.kind);
    }
}

pub fn object(object: &Object<Frames>, kind: Kind) {
    let mut what = Buffer::<800>::new();
    what.push(match object.storage {
        _ if kind == Kind::FieldOverflow => b"the array field",
        Storage::Heap => b"a block",
        Storage::Stack => b"the local",
        Storage::Global => b"the global",
        Storage::Unknown => b"an object",
    });
    let _ = (!object.name.is_empty()).then(|| write!(what, " `{}`", object.name));
    let _ = write!(what, " of {} bytes", object.size);
    let _ = (!object.function.is_empty()).then(|| write!(what, " in {}", object.function));
    let _ = (object.line != 0).then(|| write!(what, ", declared at {}:{}", object.file, object.line));
    say!("  at offset {} of {}", object.offset, Lossy(&what));
    if let Some(family) = object.family {
        say!("  allocated by {} here:", family.allocator());
        stack(object.allocated);
    }
    if !object.freed.0.is_empty() {
        say!("  freed here:");
        stack(object.freed);
    }
}
