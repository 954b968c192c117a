//! Names frames, for suppressions and for a program that runs without the driver, if `addr2line` is installed.

use super::log::with_frame;
use super::text::Buffer;
use crate::platform::sys::File;
use crate::platform::{self, PATH_MAX};
use crate::stack::DEPTH;
use core::ffi::{CStr, c_char};
use core::fmt::Write;
use core::mem::MaybeUninit;
use core::ptr::{null, null_mut};
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use coretrace_abi::event::Level;

/// The runs of frames that lie in one module.
pub fn by_module(stack: &[usize]) -> impl Iterator<Item = &[usize]> {
    let bias = |address: usize| with_frame(address, |frame| address - frame.offset as usize);
    stack.chunk_by(move |&one, &other| bias(one) == bias(other))
}

/// The function and the file in a line from `addr2line`.
fn names(line: &[u8]) -> Option<(&str, &str)> {
    let (function, place) = str::from_utf8(line).ok()?.trim_start_matches(" (inlined by) ").rsplit_once(" at ")?;
    Some((function, place.rsplit_once(':')?.0))
}

/// Whether a test holds for the name of any module, function or source file on a stack.
pub fn any_name(stack: &[usize], test: impl Fn(&str) -> bool) -> bool {
    let in_module = |run: &[usize]| with_frame(run[0], |frame| str::from_utf8(frame.module).is_ok_and(&test));
    let in_source = |run: &[usize]| {
        let mut found = false;
        if !describe(run, |line| found |= names(line).is_some_and(|(function, file)| test(function) || test(file)))
            && with_frame(run[0], |frame| !frame.module.is_empty())
            && !SAID_NO_NAMES.swap(true, Relaxed)
        {
            super::tell(Level::Note, format_args!("suppressions by function or file need `addr2line` on PATH"));
        }
        found
    };
    static SAID_NO_NAMES: AtomicBool = AtomicBool::new(false);
    by_module(stack).any(in_module) || by_module(stack).any(in_source)
}

/// Calls `work` with the function at a return address and its place, if they can be told.
pub fn first_name(address: usize, work: impl FnOnce(&str, &str)) {
    let mut work = Some(work);
    describe(&[address], |line| {
        let parts = str::from_utf8(line).ok().and_then(|line| line.rsplit_once(" at "));
        if let Some((work, (function, place))) = work.take().zip(parts) {
            work(function, place);
        }
    });
}

/// Calls `each` with lines that describe these frames of one module. Returns whether there were any.
pub fn describe(addresses: &[usize], mut each: impl FnMut(&[u8])) -> bool {
    const OPTIONS: [&CStr; 2] = [c"addr2line", c"-Cfipe"];
    let mut text = Buffer::<{ PATH_MAX + 20 * DEPTH }>::new();
    with_frame(addresses[0], |frame| text.push(frame.module));
    for &address in addresses {
        let _ = write!(text, "\0{:#x}", with_frame(address, |frame| frame.offset));
    }
    text.push(b"\0");
    let mut arguments = [null::<c_char>(); DEPTH + 4];
    let words = text.split_inclusive(|&byte| byte == 0).map(|word| word.as_ptr().cast());
    arguments.iter_mut().zip(OPTIONS.map(CStr::as_ptr).into_iter().chain(words)).for_each(|(to, word)| *to = word);

    let (mut pipe, mut child, mut actions, mut any) = ([0; 2], 0, MaybeUninit::uninit(), false);
    // SAFETY: the arguments are C strings up to a null, and the actions are used only while they are set.
    unsafe {
        if libc::pipe2(pipe.as_mut_ptr(), libc::O_CLOEXEC) != 0 {
            return false;
        }
        let (output, input, actions) = (File(pipe[0]), File(pipe[1]), actions.as_mut_ptr());
        libc::posix_spawn_file_actions_init(actions);
        libc::posix_spawn_file_actions_adddup2(actions, input.0, libc::STDOUT_FILENO);
        libc::posix_spawn_file_actions_addopen(actions, libc::STDERR_FILENO, c"/dev/null".as_ptr(), libc::O_WRONLY, 0);
        let error =
            libc::posix_spawnp(&mut child, arguments[0], actions, null(), arguments.as_ptr().cast(), &null_mut());
        libc::posix_spawn_file_actions_destroy(actions);
        drop(input);
        if error == 0 {
            output.lines(&mut [0; PATH_MAX], |line| {
                any = true;
                each(line);
            });
            platform::syscall(libc::SYS_wait4, [child as usize]);
        }
    }
    any
}
