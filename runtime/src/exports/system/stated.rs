//! The rows that `models/` cannot give: a model is silent on a string that may be null and on how much of an array is
//! written, and some of these functions have none.

use super::*;
use core::mem::offset_of;
use libc::{
    addrinfo, c_long, gid_t, group, hostent, in_addr, itimerval, passwd, pollfd, protoent, regex_t, siginfo_t, time_t,
    timespec, tm,
};

const USER: &Entry = &Entry {
    texts: &[
        offset_of!(passwd, pw_name),
        offset_of!(passwd, pw_passwd),
        offset_of!(passwd, pw_gecos),
        offset_of!(passwd, pw_dir),
        offset_of!(passwd, pw_shell),
    ],
    lists: &[],
};
const GROUP: &Entry =
    &Entry { texts: &[offset_of!(group, gr_name), offset_of!(group, gr_passwd)], lists: &[offset_of!(group, gr_mem)] };
pub const HOST: &Entry = &Entry { texts: &[offset_of!(hostent, h_name)], lists: &[offset_of!(hostent, h_aliases)] };
const PROTOCOL: &Entry = &Entry { texts: &[offset_of!(protoent, p_name)], lists: &[offset_of!(protoent, p_aliases)] };

const fn of<T>() -> Size {
    Bytes(size_of::<T>())
}

/// The flags of a `FILE`, which is a heap block until it is closed.
const fn stream(argument: usize) -> Use {
    Reads(argument, of::<c_int>())
}

/// The signals that the kernel knows, of the many that a `sigset_t` has room for.
const SIGNALS: Size = of::<u64>();

/// A `struct obstack`: ten words, and then its flags.
const OBSTACK: Size = Bytes(10 * size_of::<usize>() + 1);

// Files and folders.
table! {
    fstatat | fstatat64: Zero [Text(1), Writes(2, of::<libc::stat>())];
    __xstat | __xstat64 | __lxstat | __lxstat64: Zero [Text(1), Writes(2, of::<libc::stat>())];
    getxattr | lgetxattr: Length [Text(0), Text(1), Writes(2, Result(3, 1))];
    listxattr | llistxattr: Length [Text(0), Writes(1, Result(2, 1))];
    tempnam: Always [Text(0), Text(1)];
    readdir_r | readdir64_r: Zero [stream(0), Writes(2, of::<usize>())];
    scandir | scandir64: Count [Text(0), Writes(1, of::<usize>())];
    open_by_handle_at: Always [Reads(1, of::<[c_int; 2]>())];
    ctermid: Pointer [WritesText(0)];
    ppoll: Always [Updates(0, Each(1, size_of::<pollfd>())), Reads(2, of::<timespec>()), Reads(3, SIGNALS)];
}

// Streams.
table! {
    freopen | freopen64: Always [Text(0), Text(1), stream(2)];
    __underflow | __woverflow | __wuflow | __wunderflow: Always [stream(0)];
    fmemopen: Always [Text(2)];
    open_memstream | open_wmemstream: Pointer [Writes(0, of::<usize>()), Writes(1, of::<usize>())];
}

// Time.
table! {
    ftime: Always [Writes(0, Bytes(size_of::<time_t>() + 3 * size_of::<u16>()))];
    mktime | timegm: Always [Updates(0, of::<tm>())];
    setitimer: Zero [Reads(1, of::<itimerval>()), Writes(2, of::<itimerval>())];
}

// The network.
table! {
    accept | accept4: Count [Updates(2, of::<socklen_t>()), Writes(1, Returned(2))];
    inet_aton: Positive [Text(0), Writes(1, of::<in_addr>())];
    ether_aton: Always [Text(0)];
    gethostbyname_r: Zero [Text(0), Writes(1, of::<hostent>()), Writes(4, of::<usize>()), WritesEntry(4, HOST)];
    gethostent_r: Zero [Writes(0, of::<hostent>()), Writes(3, of::<usize>()), WritesEntry(3, HOST)];
    getprotoent_r: Zero [Writes(0, of::<protoent>()), Writes(3, of::<usize>()), WritesEntry(3, PROTOCOL)];
    recvmmsg | sendmmsg: Count [Writes(1, Result(2, size_of::<libc::mmsghdr>()))];
    dn_expand: Positive [WritesText(3)];
    dn_comp: Positive [Text(0), Writes(1, Result(2, 1))];
    ether_hostton: Zero [Text(0), Writes(1, Bytes(6))];
    ether_line: Zero [Text(0), Writes(1, Bytes(6)), WritesText(2)];
    ether_ntohost: Zero [Reads(1, Bytes(6)), WritesText(0)];
    getprotobyname_r: Zero [Text(0), Writes(1, of::<protoent>()), Writes(4, of::<usize>()), WritesEntry(4, PROTOCOL)];
    getprotobynumber_r: Zero [Writes(1, of::<protoent>()), Writes(4, of::<usize>()), WritesEntry(4, PROTOCOL)];
    getaddrinfo: Zero [Text(0), Text(1), Reads(2, of::<addrinfo>()), Writes(3, of::<usize>())];
    ether_aton_r: Pointer [Text(0), Writes(1, Bytes(6))];
    ether_ntoa: Always [Reads(0, Bytes(6))];
    ether_ntoa_r: Pointer [Reads(0, Bytes(6)), WritesText(1)];
}

// Users and the system.
table! {
    textdomain: Always [Text(0)];
    getpwnam_r: Zero [Text(0), Writes(1, of::<passwd>()), Writes(4, of::<usize>()), WritesEntry(4, USER)];
    getpwuid_r: Zero [Writes(1, of::<passwd>()), Writes(4, of::<usize>()), WritesEntry(4, USER)];
    getgrnam_r: Zero [Text(0), Writes(1, of::<group>()), Writes(4, of::<usize>()), WritesEntry(4, GROUP)];
    getgrgid_r: Zero [Writes(1, of::<group>()), Writes(4, of::<usize>()), WritesEntry(4, GROUP)];
    getpwent_r: Zero [Writes(0, of::<passwd>()), Writes(3, of::<usize>()), WritesEntry(3, USER)];
    getgrent_r: Zero [Writes(0, of::<group>()), Writes(3, of::<usize>()), WritesEntry(3, GROUP)];
    fgetpwent_r: Zero [stream(0), Writes(1, of::<passwd>()), Writes(4, of::<usize>()), WritesEntry(4, USER)];
    fgetgrent_r: Zero [stream(0), Writes(1, of::<group>()), Writes(4, of::<usize>()), WritesEntry(4, GROUP)];
    process_vm_readv | process_vm_writev: Always [Reads(1, Each(2, size_of::<libc::iovec>()))];
    capget | capset: Always [Reads(0, of::<[u32; 2]>())];
    getgroups: Count [Writes(1, Result(0, size_of::<gid_t>()))];
    getgrouplist: Count [Text(0), Updates(3, of::<c_int>())];
    confstr: Pointer [Writes(1, Result(2, 1))];
    argp_parse: Always [Reads(2, EachInt(1, size_of::<usize>()))];
    _obstack_begin | _obstack_begin_1 | _obstack_newchunk: Always [Updates(0, OBSTACK)];
    random_r: Zero [Writes(1, of::<i32>())];
    regexec | regfree: Always [Reads(0, of::<regex_t>())];
    regerror: Pointer [Writes(2, Result(3, 1))];
    __xpg_strerror_r: Zero [WritesText(1)];
    msgsnd: Always [Reads(1, of::<c_long>())];
    msgrcv: Length [Writes(1, of::<c_long>())];
}

// Signals and threads.
table! {
    pthread_mutexattr_getrobust_np: Zero [Writes(1, of::<c_int>())];
    sigaltstack: Zero [Reads(0, of::<libc::stack_t>()), Writes(1, of::<libc::stack_t>())];
    sigwaitinfo | sigtimedwait: Positive [Reads(0, SIGNALS), Writes(1, of::<siginfo_t>())];
}
