//! The functions that no row of a table can describe.

use super::super::strings::{Character, Wide};
use super::{reads, reads_string, writes, wrote_entry, wrote_string};
use crate::check;
use crate::stack::{DEPTH, Stack};
use libc::{AF_INET, AF_INET6, c_int, hostent, in_addr, in6_addr};

const INT: usize = size_of::<c_int>();

/// Checks the memory that a request has used, unless it has failed.
fn used_if_done(name: &'static str, result: usize, start: usize, size: usize, write: bool) -> usize {
    if result as c_int != -1 && start != 0 {
        check::access(name, start, size, write);
    }
    result
}

/// Checks what a search for a host has written.
unsafe fn looked_up(name: &'static str, error: usize, entry: usize, result: usize) -> usize {
    if error as c_int == 0 {
        writes(name, entry, size_of::<hostent>());
        writes(name, result, size_of::<usize>());
        // SAFETY: the function has just written it.
        unsafe { wrote_entry(name, result, super::stated::HOST) };
    }
    error
}

/// The bytes of an address of a family.
fn address_size(family: usize) -> usize {
    match family as c_int {
        AF_INET => size_of::<in_addr>(),
        AF_INET6 => size_of::<in6_addr>(),
        _ => 0,
    }
}

/// The size of an `ioctl`'s argument, and whether it is written, as `_IOR`, `_IOW` and `_IOWR` put them in a request.
fn encoded_use(request: u32, argument: usize) -> (usize, bool) {
    let (direction, size) = (request >> 30, (request >> 16 & 0x3fff) as usize);
    // Some requests name a `long` or a pointer, and take an `int`. Others name a type, and take a number for a pointer.
    let size = if size == size_of::<usize>() { INT } else { size };
    (if direction != 0 && crate::shadow::covers(argument, size) { size } else { 0 }, direction & 2 != 0)
}

wrap! {
    fn inet_ntop(family, address, to, room) {
        reads(NAME, address, address_size(family));
        let result = call!();
        if result != 0 {
            wrote_string::<u8>(NAME, to);
        }
        result
    }
    fn inet_pton(family, text, to) {
        reads_string(NAME, text);
        let result = call!();
        writes(NAME, to, if result as i32 == 1 { address_size(family) } else { 0 });
        result
    }
    fn getnameinfo(address, length, host, host_room, service, service_room, flags) {
        let error = call!();
        for (text, room) in [(host, host_room), (service, service_room)] {
            if error as i32 == 0 && text != 0 && room as u32 != 0 {
                wrote_string::<u8>(NAME, text);
            }
        }
        error
    }
    fn iconv(converter, from, from_left, to, to_left) {
        let word = |place: usize| (place as *const usize).as_ref().copied().unwrap_or(0);
        let (source, target) = (word(from), word(to));
        reads(NAME, source, if source == 0 { 0 } else { word(from_left) });
        let result = call!();
        writes(NAME, target, word(to) - target);
        result
    }
    fn strsep(state, set) {
        writes(NAME, state, size_of::<usize>());
        reads_string(NAME, set);
        let token = call!();
        reads_string(NAME, token);
        token
    }
    fn wctomb(to, character) {
        let length = call!();
        writes(NAME, to, if to == 0 { 0 } else { (length as i32).max(0) as usize });
        length
    }
    fn mincore(start, length, pages) {
        let error = call!();
        writes(NAME, pages, if error as i32 == 0 { length.div_ceil(crate::platform::space().page) } else { 0 });
        error
    }
    fn strerror_r(error, to, room) {
        let text = call!();
        if text == to && room != 0 {
            wrote_string::<u8>(NAME, to);
        }
        text
    }
    fn mbsrtowcs | mbsnrtowcs(to, from, third, fourth, fifth) {
        let length = call!();
        writes(NAME, to, if to == 0 || length == usize::MAX { 0 } else { length * Wide::SIZE });
        length
    }
    fn wcsrtombs | wcsnrtombs | wcrtomb(to, from, third, fourth, fifth) {
        let length = call!();
        writes(NAME, to, if to == 0 || length == usize::MAX { 0 } else { length });
        length
    }
    fn gethostbyname2_r(name, family, entry, to, room, result, error) {
        reads_string(NAME, name);
        looked_up(NAME, call!(), entry, result)
    }
    fn gethostbyaddr_r(address, length, family, entry, to, room, result, error) {
        reads(NAME, address, length as u32 as usize);
        looked_up(NAME, call!(), entry, result)
    }
    fn ioctl(descriptor, request, argument) {
        let (size, write) = match request as u32 as libc::Ioctl {
            libc::FIONREAD | libc::TIOCOUTQ | libc::TIOCGPGRP | libc::TIOCGSID | libc::TIOCMGET | libc::TIOCGPTN => (INT, true),
            libc::FIONBIO | libc::FIOASYNC | libc::TIOCSPGRP | libc::TIOCMSET | libc::TIOCSPTLCK => (INT, false),
            libc::TIOCGWINSZ => (size_of::<libc::winsize>(), true),
            libc::TIOCSWINSZ => (size_of::<libc::winsize>(), false),
            libc::SIOCGIFCONF => (size_of::<libc::ifconf>(), true),
            libc::SIOCGIFNAME | libc::SIOCGIFFLAGS | libc::SIOCGIFADDR | libc::SIOCGIFDSTADDR | libc::SIOCGIFBRDADDR
            | libc::SIOCGIFNETMASK | libc::SIOCGIFMTU | libc::SIOCGIFHWADDR | libc::SIOCGIFINDEX => (size_of::<libc::ifreq>(), true),
            libc::SIOCSIFFLAGS | libc::SIOCSIFADDR | libc::SIOCSIFDSTADDR | libc::SIOCSIFBRDADDR | libc::SIOCSIFNETMASK
            | libc::SIOCSIFMTU | libc::SIOCSIFHWADDR => (size_of::<libc::ifreq>(), false),
            _ => encoded_use(request as u32, argument),
        };
        used_if_done(NAME, call!(), argument, size, write)
    }
    fn prctl(request, second, third, fourth, fifth) {
        /// The kernel's `TASK_COMM_LEN`.
        const NAME_SIZE: usize = 16;
        const PR_GET_AUXV: c_int = 0x4155_5856;
        let result = call!();
        let (start, size, write) = match (request as c_int, second as c_int) {
            _ if result as c_int == -1 => return result,
            (libc::PR_SET_NAME, _) => (second, (u8::length(second, NAME_SIZE - 1) + 1).min(NAME_SIZE - 1), false),
            (libc::PR_GET_NAME, _) => (second, NAME_SIZE, true),
            (libc::PR_GET_PDEATHSIG | libc::PR_GET_CHILD_SUBREAPER | libc::PR_GET_TSC, _) => (second, INT, true),
            (libc::PR_GET_TID_ADDRESS, _) => (second, size_of::<usize>(), true),
            (PR_GET_AUXV, _) => (second, third.min(result as c_int as usize), true),
            (libc::PR_SCHED_CORE, libc::PR_SCHED_CORE_GET) => (fifth, size_of::<u64>(), true),
            (libc::PR_SET_MM, libc::PR_SET_MM_AUXV | libc::PR_SET_MM_MAP) => (third, fourth, false),
            (libc::PR_SET_MM, libc::PR_SET_MM_MAP_SIZE) => (third, INT, true),
            (libc::PR_SET_VMA, libc::PR_SET_VMA_ANON_NAME) if fifth != 0 => (fifth, u8::length(fifth, usize::MAX) + 1, false),
            (libc::PR_SET_SECCOMP, mode) if mode == libc::SECCOMP_MODE_FILTER as c_int => {
                reads(NAME, third, size_of::<libc::sock_fprog>());
                let program = (third as *const libc::sock_fprog).read_unaligned();
                (program.filter as usize, usize::from(program.len) * size_of::<libc::sock_filter>(), false)
            }
            _ => return result,
        };
        used_if_done(NAME, result, start, size, write)
    }
    fn ptrace(request, process, address, data) {
        let (size, write) = match request as libc::c_uint {
            #[cfg(target_arch = "x86_64")]
            libc::PTRACE_GETREGS => (size_of::<libc::user_regs_struct>(), true),
            #[cfg(target_arch = "x86_64")]
            libc::PTRACE_SETREGS => (size_of::<libc::user_regs_struct>(), false),
            #[cfg(target_arch = "x86_64")]
            libc::PTRACE_GETFPREGS => (size_of::<libc::user_fpregs_struct>(), true),
            #[cfg(target_arch = "x86_64")]
            libc::PTRACE_SETFPREGS => (size_of::<libc::user_fpregs_struct>(), false),
            libc::PTRACE_GETSIGINFO => (size_of::<libc::siginfo_t>(), true),
            libc::PTRACE_SETSIGINFO => (size_of::<libc::siginfo_t>(), false),
            libc::PTRACE_GETEVENTMSG => (size_of::<libc::c_ulong>(), true),
            request @ (libc::PTRACE_GETREGSET | libc::PTRACE_SETREGSET) => {
                let error = used_if_done(NAME, call!(), data, size_of::<libc::iovec>(), true);
                let part = (error == 0).then(|| (data as *const libc::iovec).read_unaligned());
                let (start, size) = part.map_or((0, 0), |part| (part.iov_base as usize, part.iov_len));
                return used_if_done(NAME, error, start, size, request == libc::PTRACE_GETREGSET);
            }
            _ => (0, false),
        };
        used_if_done(NAME, call!(), data, size, write)
    }
    fn shmctl(segment, request, buffer) {
        let size = if matches!(request as c_int, libc::IPC_STAT | libc::IPC_SET) { size_of::<libc::shmid_ds>() } else { 0 };
        used_if_done(NAME, call!(), buffer, size, request as c_int == libc::IPC_STAT)
    }
}

/// A wrapper would add its own frame to the result, and so this counts the frames first, where they might not fit.
extern "C" fn before_backtrace(to: usize, room: c_int) -> usize {
    let room = room.max(0) as usize;
    if check::first_invalid(to, room * size_of::<usize>()).is_some() {
        writes("backtrace", to, Stack::unwind(DEPTH).map_or(0, |stack| stack.len().min(room)) * size_of::<usize>());
    }
    real!(@hidden backtrace).address()
}

export_before!("backtrace", before_backtrace);
