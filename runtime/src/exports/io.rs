//! Input and output. A function that fills a buffer is checked for what it did write, which may be less than it could.

use super::strings::{UNLIMITED, Wide, reads_string, reads_up_to, wrote_string};
use super::{reads, writes};
use crate::check::access;
use crate::unset;

/// How many bytes a call moved, given its result.
fn moved(result: usize, limit: usize) -> usize {
    ((result as isize).max(0) as usize).min(limit)
}

/// A stream is a heap block until it is closed.
pub fn uses_stream(function: &'static str, stream: usize) {
    reads(function, stream, size_of::<libc::c_int>());
}

/// Checks the parts of a list of buffers that `result` bytes took.
unsafe fn scattered(function: &'static str, list: usize, count: usize, result: usize, write: bool) -> usize {
    let mut left = moved(result, usize::MAX);
    for index in 0..count as u32 as usize {
        if left == 0 {
            break;
        }
        let entry = (list as *const libc::iovec).wrapping_add(index);
        reads(function, entry as usize, size_of::<libc::iovec>());
        // SAFETY: the kernel has just read it.
        let part = unsafe { entry.read_unaligned() };
        access(function, part.iov_base as usize, part.iov_len.min(left), write);
        left = left.saturating_sub(part.iov_len);
    }
    result
}

wrap! {
    fn read | pread | pread64 | recv | recvfrom | readlink | __read_chk | __pread_chk | __pread64_chk | __recv_chk
        (source, to, length, fourth, fifth, sixth) {
        let result = call!();
        writes(NAME, to, moved(result, length));
        result
    }
    fn write | pwrite | pwrite64 | send | sendto(sink, from, length, fourth, fifth, sixth) {
        let result = call!();
        reads(NAME, from, moved(result, length));
        unset::check(NAME, from, moved(result, length));
        result
    }
    fn readv | preadv | preadv64 | preadv2(source, list, count, offset, flags) {
        scattered(NAME, list, count, call!(), true)
    }
    fn writev | pwritev | pwritev64 | pwritev2(sink, list, count, offset, flags) {
        scattered(NAME, list, count, call!(), false)
    }
    fn recvmsg | sendmsg(socket, message, flags) {
        reads(NAME, message, size_of::<libc::msghdr>());
        let (result, message) = (call!(), (message as *const libc::msghdr).as_ref());
        message.map_or(result, |message| scattered(NAME, message.msg_iov as usize, message.msg_iovlen, result, NAME == "recvmsg"))
    }
    fn getrandom(to, length, flags) {
        let result = call!();
        writes(NAME, to, moved(result, length));
        result
    }
    fn fread | fread_unlocked(to, size, count, stream) {
        uses_stream(NAME, stream);
        let result = call!();
        writes(NAME, to, result * size);
        result
    }
    fn __fread_chk(to, room, size, count, stream) {
        let result = call!();
        writes(NAME, to, result * size);
        result
    }
    fn fwrite | fwrite_unlocked(from, size, count, stream) {
        uses_stream(NAME, stream);
        reads(NAME, from, size.saturating_mul(count));
        unset::check(NAME, from, size.saturating_mul(count));
        call!()
    }
    fn fgets | fgets_unlocked(to, limit, stream) {
        uses_stream(NAME, stream);
        let result = call!();
        if result != 0 {
            wrote_string::<u8>(NAME, result);
        }
        result
    }
    fn __fgets_chk | gets | getcwd(to, second, third, fourth) {
        let result = call!();
        if result != 0 {
            wrote_string::<u8>(NAME, result);
        }
        result
    }
    fn fgetws(to, limit, stream) {
        let result = call!();
        if result != 0 {
            wrote_string::<Wide>(NAME, result);
        }
        result
    }
    fn getline | getdelim | __getdelim(line, capacity, third, fourth) {
        let result = call!();
        if result as isize > 0 {
            writes(NAME, *(line as *const usize), result + 1);
        }
        result
    }
    fn realpath(path, to) {
        reads_string(NAME, path);
        let result = call!();
        if result != 0 {
            wrote_string::<u8>(NAME, result);
        }
        result
    }
    fn fputs | fputs_unlocked(string, stream) {
        uses_stream(NAME, stream);
        reads_string(NAME, string);
        call!()
    }
    fn puts | perror | getenv | system | unlink | remove | chdir | access | opendir | mkdir
        | open | open64(string, second, third) {
        reads_string(NAME, string);
        call!()
    }
    fn fopen | fopen64 | popen | rename | setenv(one, other, third) {
        reads_string(NAME, one);
        reads_string(NAME, other);
        call!()
    }
    fn fputws(string, stream) {
        reads_up_to::<Wide>(NAME, string, UNLIMITED);
        call!()
    }
    fn pipe(descriptors) {
        writes(NAME, descriptors, size_of::<[libc::c_int; 2]>());
        call!()
    }
    fn poll(list, count, timeout) {
        writes(NAME, list, count.saturating_mul(size_of::<libc::pollfd>()));
        call!()
    }
}
