//! System calls, made directly: they must work before libc is ready, and pass by the runtime's own wrappers.

use super::syscall;
use core::ffi::{CStr, c_int};
use core::ops::Range;
use core::time::Duration;

pub const READ_WRITE: c_int = libc::PROT_READ | libc::PROT_WRITE;

/// Maps fresh zero pages at exactly this place.
unsafe fn map(range: &Range<usize>, protection: c_int, flags: c_int) -> Result<(), c_int> {
    let flags = (flags | libc::MAP_PRIVATE | libc::MAP_ANONYMOUS) as usize;
    // SAFETY: the caller owns the range, or asks not to replace anything.
    match unsafe { syscall(libc::SYS_mmap, [range.start, range.len(), protection as usize, flags, usize::MAX, 0]) } {
        place if place as usize == range.start => Ok(()),
        error @ -4095..0 => Err(-error as c_int),
        _ => Err(libc::EEXIST),
    }
}

/// Claims address space that nothing else has.
pub fn reserve(range: &Range<usize>, protection: c_int) -> Result<(), c_int> {
    // SAFETY: nothing is replaced.
    unsafe { map(range, protection, libc::MAP_NORESERVE | libc::MAP_FIXED_NOREPLACE) }
}

/// Backs reserved space with memory, if the kernel would grant as much to `malloc`.
pub unsafe fn commit(range: &Range<usize>) -> bool {
    // SAFETY: the caller owns the range.
    unsafe { map(range, READ_WRITE, libc::MAP_FIXED).is_ok() }
}

/// Gives the memory back, and makes any access fault.
pub unsafe fn decommit(range: &Range<usize>) {
    // SAFETY: the caller owns the range.
    let _ = unsafe { map(range, libc::PROT_NONE, libc::MAP_FIXED | libc::MAP_NORESERVE) };
}

/// Moves pages without copying them. Their old place is left reserved.
pub unsafe fn move_pages(from: &Range<usize>, to: &Range<usize>) -> bool {
    let flags = (libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED) as usize;
    // SAFETY: the caller owns both ranges.
    let moved = unsafe { syscall(libc::SYS_mremap, [from.start, from.len(), to.len(), flags, to.start]) };
    moved as usize == to.start && (reserve(from, libc::PROT_NONE), true).1
}

/// Unlike a new mapping, this keeps the advice that the range has had, and so lets it merge with its neighbours.
pub unsafe fn protect(range: &Range<usize>, protection: c_int) -> bool {
    // SAFETY: the caller owns the range.
    unsafe { syscall(libc::SYS_mprotect, [range.start, range.len(), protection as usize]) == 0 }
}

pub unsafe fn advise(range: &Range<usize>, advice: c_int) {
    // SAFETY: the caller owns the range.
    unsafe { syscall(libc::SYS_madvise, [range.start, range.len(), advice as usize]) };
}

/// Copies memory that may not be mapped: `Err(EFAULT)` then.
pub fn read_memory(address: usize, words: &mut [usize]) -> Result<(), c_int> {
    let (to, from) = ([words.as_mut_ptr() as usize, size_of_val(words)], [address, size_of_val(words)]);
    let arguments = [process_id() as usize, to.as_ptr() as usize, 1, from.as_ptr() as usize, 1];
    // SAFETY: writes only `words`.
    let result = unsafe { syscall(libc::SYS_process_vm_readv, arguments) };
    match -result as c_int {
        ..=0 => Ok(()),
        libc::ENOSYS | libc::EPERM => read_if_mapped(address, words),
        error => Err(error),
    }
}

/// For emulators and sandboxes that lack the call above. It takes no more than a page.
fn read_if_mapped(address: usize, words: &mut [usize]) -> Result<(), c_int> {
    let is_mapped = |address: usize| {
        let (word, operation) = (address & !3, (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG) as usize);
        // SAFETY: it compares the word, and moves none of its waiters.
        unsafe { syscall(libc::SYS_futex, [word, operation, 0, 0, word, 0]) != -libc::EFAULT as isize }
    };
    if !is_mapped(address) || !is_mapped(address.wrapping_add(size_of_val(words).max(1) - 1)) {
        return Err(libc::EFAULT);
    }
    for (index, word) in words.iter_mut().enumerate() {
        // SAFETY: it is mapped. A volatile read is not made into a call of `memcpy`, which would check it.
        *word =
            usize::from_ne_bytes(unsafe { (address as *const [u8; size_of::<usize>()]).add(index).read_volatile() });
    }
    Ok(())
}

pub fn peek(address: usize) -> Result<usize, c_int> {
    let mut word = [0];
    read_memory(address, &mut word).map(|()| word[0])
}

fn ask(number: libc::c_long) -> u32 {
    // SAFETY: used for calls that take nothing and change nothing.
    unsafe { syscall(number, []) as u32 }
}

/// Zeros, if the kernel has none to give.
pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    // SAFETY: writes only `bytes`.
    unsafe { syscall(libc::SYS_getrandom, [bytes.as_mut_ptr() as usize, N, libc::GRND_NONBLOCK as usize]) };
    bytes
}

pub fn process_id() -> u32 {
    ask(libc::SYS_getpid)
}

pub fn thread_id() -> u32 {
    ask(libc::SYS_gettid)
}

pub fn yield_now() {
    ask(libc::SYS_sched_yield);
}

/// The processor time that this thread has used.
pub fn thread_time() -> Duration {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: writes only `time`.
    unsafe { syscall(libc::SYS_clock_gettime, [libc::CLOCK_THREAD_CPUTIME_ID as usize, &raw mut time as usize]) };
    Duration::new(time.tv_sec as u64, time.tv_nsec as u32)
}

pub fn sleep_briefly() {
    let time = libc::timespec { tv_sec: 0, tv_nsec: 200_000 };
    // SAFETY: reads only `time`.
    unsafe { syscall(libc::SYS_nanosleep, [&raw const time as usize]) };
}

pub fn signal_thread(thread: u32, signal: c_int) -> bool {
    // SAFETY: touches no memory.
    unsafe { syscall(libc::SYS_tgkill, [process_id() as usize, thread as usize, signal as usize]) == 0 }
}

pub fn signal_process(signal: c_int) {
    // SAFETY: touches no memory.
    unsafe { syscall(libc::SYS_kill, [process_id() as usize, signal as usize]) };
}

fn change_mask(how: c_int, signals: u64) -> u64 {
    let mut old = 0u64;
    let arguments = [how as usize, &raw const signals as usize, &raw mut old as usize, size_of::<u64>()];
    // SAFETY: writes only `old`.
    unsafe { syscall(libc::SYS_rt_sigprocmask, arguments) };
    old
}

/// Lets these signals through to this thread, and returns those that were blocked. Signal 1 is bit 0.
pub fn unblock(signals: u64) -> u64 {
    change_mask(libc::SIG_UNBLOCK, signals)
}

pub fn block(signals: u64) {
    change_mask(libc::SIG_BLOCK, signals);
}

/// Sets the soft limit.
pub fn set_limit(resource: libc::__rlimit_resource_t, value: u64) -> bool {
    let new = libc::rlimit { rlim_cur: value, ..limit(resource) };
    // SAFETY: reads only `new`.
    unsafe { syscall(libc::SYS_prlimit64, [0, resource as usize, &raw const new as usize]) == 0 }
}

/// For a thread that is ending the process: if no descriptor is left, it closes its own copies of the last few.
pub fn make_room_for_files() {
    const NEEDED: usize = 3;
    let probes = [(); NEEDED].map(|()| File::open(c"/", libc::O_PATH));
    if probes.iter().any(|probe| matches!(probe, Err(libc::EMFILE))) {
        drop(probes);
        let count = limit(libc::RLIMIT_NOFILE).rlim_cur as usize;
        // SAFETY: the streams are written first, and other threads keep their descriptors.
        unsafe {
            libc::fflush(core::ptr::null_mut());
            if syscall(libc::SYS_unshare, [libc::CLONE_FILES as usize]) == 0 {
                (3..count).rev().take(NEEDED).for_each(|last| _ = syscall(libc::SYS_close, [last]));
            }
        }
    }
}

pub fn limit(resource: libc::__rlimit_resource_t) -> libc::rlimit {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: writes only `limit`.
    unsafe { syscall(libc::SYS_prlimit64, [0, resource as usize, 0, &raw mut limit as usize]) };
    limit
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, buffer.as_mut_ptr() as usize, buffer.len()];
    // SAFETY: writes only `buffer`.
    let length = unsafe { syscall(libc::SYS_readlinkat, arguments) };
    &buffer[..length.max(0) as usize]
}

pub fn write_all(descriptor: c_int, mut bytes: &[u8]) -> bool {
    while !bytes.is_empty() {
        // SAFETY: reads only `bytes`.
        match unsafe { syscall(libc::SYS_write, [descriptor as usize, bytes.as_ptr() as usize, bytes.len()]) } {
            written @ 1.. => bytes = &bytes[written as usize..],
            error if error == -libc::EINTR as isize => {}
            _ => return false,
        }
    }
    true
}

pub struct File(pub c_int);

impl File {
    pub fn open(path: &CStr, flags: c_int) -> Result<Self, c_int> {
        let arguments = [libc::AT_FDCWD as usize, path.as_ptr() as usize, (flags | libc::O_CLOEXEC) as usize, 0o666];
        // SAFETY: reads only `path`.
        let result = unsafe { syscall(libc::SYS_openat, arguments) } as c_int;
        if result < 0 { Err(-result) } else { Ok(Self(result)) }
    }

    /// Lets any user open it, whatever the `umask`.
    pub fn share(&self) {
        // SAFETY: touches no memory.
        unsafe { syscall(libc::SYS_fchmod, [self.0 as usize, 0o666]) };
    }

    /// Maps its start for good, shared with other processes.
    pub fn map(&self, size: usize) -> Option<*mut u8> {
        let arguments = [0, size, READ_WRITE as usize, libc::MAP_SHARED as usize, self.0 as usize, 0];
        // SAFETY: the kernel chooses a free place.
        let place = unsafe { syscall(libc::SYS_mmap, arguments) };
        (place > 0).then_some(place as *mut u8)
    }

    /// Makes a call that fills a buffer, and returns the part that was filled.
    fn fill<'a>(&self, call: libc::c_long, buffer: &'a mut [u8], offset: usize) -> &'a [u8] {
        loop {
            // SAFETY: writes only `buffer`.
            let length =
                unsafe { syscall(call, [self.0 as usize, buffer.as_mut_ptr() as usize, buffer.len(), offset]) };
            if length != -libc::EINTR as isize {
                return &buffer[..length.max(0) as usize];
            }
        }
    }

    pub fn read_at<'a>(&self, buffer: &'a mut [u8], offset: usize) -> &'a [u8] {
        self.fill(libc::SYS_pread64, buffer, offset)
    }

    /// Calls `each` with every line that fits in the buffer.
    pub fn lines(&self, buffer: &mut [u8], mut each: impl FnMut(&[u8])) {
        let mut kept = 0;
        loop {
            let read = self.fill(libc::SYS_read, &mut buffer[kept..], 0).len();
            if read == 0 {
                return;
            }
            let (mut start, end) = (0, kept + read);
            while let Some(length) = buffer[start..end].iter().position(|&byte| byte == b'\n') {
                each(&buffer[start..start + length]);
                start += length + 1;
            }
            buffer.copy_within(start..end, 0);
            kept = (end - start) % buffer.len();
        }
    }

    /// Calls `each` with the name of every entry of a directory.
    pub fn entries(&self, mut each: impl FnMut(&CStr)) {
        let mut buffer = [0; 1024];
        while let mut records @ [_, ..] = self.fill(libc::SYS_getdents64, &mut buffer, 0) {
            while let Some(&[low, high]) = records.get(16..18) {
                each(CStr::from_bytes_until_nul(&records[19..]).unwrap_or_default());
                records = &records[u16::from_ne_bytes([low, high]) as usize..];
            }
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours.
        unsafe { syscall(libc::SYS_close, [self.0 as usize]) };
    }
}

/// Runs work that calls into libc, and leaves `errno` as the program had it.
pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: libc's pointer to this thread's `errno`.
    let saved = unsafe { *libc::__errno_location() };
    let result = work();
    set_errno(saved);
    result
}

pub fn set_errno(value: c_int) {
    // SAFETY: libc's pointer to this thread's `errno`.
    unsafe { *libc::__errno_location() = value };
}
