//! The functions of libc whose use of memory can be said in a table.
//!
//! What a function reads is checked before the call, and what it writes after one that has succeeded. A null pointer is
//! passed over: most of these take one for "not wanted".

use super::strings::{reads_string, wrote_string};
use super::{reads, writes};
use libc::{
    AF_INET, AF_INET6, addrinfo, c_int, c_long, c_uint, clockid_t, epoll_event, gid_t, glob_t, group, hostent, in_addr,
    in6_addr, itimerspec, itimerval, mntent, passwd, pollfd, protoent, pthread_cond_t, pthread_mutex_t,
    pthread_rwlock_t, regex_t, rlimit, rusage, sched_param, sem_t, siginfo_t, socklen_t, termios, time_t, timespec,
    timeval, tm, tms, uid_t, utsname,
};

/// How a result shows that the call has succeeded.
#[derive(Clone, Copy)]
enum Success {
    Always,
    /// An `int` of 0.
    Zero,
    /// An `int` that is not negative.
    Count,
    /// An `ssize_t` that is not negative.
    Length,
    /// An `int` above 0.
    Positive,
    Pointer,
}

/// Each starts with the index of the argument that is the pointer.
#[derive(Clone, Copy)]
enum Use {
    Text(usize),
    Reads(usize, Size),
    /// It is read before it is written, and so is checked before the call.
    Updates(usize, Size),
    Writes(usize, Size),
    WritesText(usize),
}

#[derive(Clone, Copy)]
enum Size {
    Bytes(usize),
    /// So many bytes for each that an argument counts, as a `size_t` or as an `int`.
    Each(usize, usize),
    EachInt(usize, usize),
    /// So many bytes for each that the result counts, up to what an argument allows.
    Result(usize, usize),
    /// The lesser of what a `socklen_t` behind an argument holds before the call and after it.
    Returned(usize),
}

use {Size::*, Success::*, Use::*};

const fn of<T>() -> Size {
    Bytes(size_of::<T>())
}

/// The flags of a `FILE`, which is a heap block until it is closed.
const fn stream(argument: usize) -> Use {
    Reads(argument, of::<c_int>())
}

/// The signals that the kernel knows, of the many that a `sigset_t` has room for.
const SIGNALS: Size = of::<u64>();

#[inline(always)]
unsafe fn checked(
    name: &'static str,
    success: Success,
    uses: &[Use],
    given: [usize; 6],
    call: impl FnOnce() -> usize,
) -> usize {
    // SAFETY: the function reads the same.
    let length_at = |index: usize| unsafe { (given[index] as *const socklen_t).as_ref() }.map_or(0, |&it| it as usize);
    let room =
        uses.iter().find_map(|it| if let Writes(_, Returned(index)) = *it { Some(length_at(index)) } else { None });
    let bytes = |size: Size, result: usize| match size {
        Bytes(bytes) => bytes,
        Each(index, each) => given[index].saturating_mul(each),
        EachInt(index, each) => (given[index] as c_int).max(0) as usize * each,
        Result(index, each) => (result as u32 as usize).min(given[index]) * each,
        Returned(index) => length_at(index).min(room.unwrap_or(0)),
    };
    for &usage in uses {
        match usage {
            // SAFETY: the program's own string.
            Text(index) => unsafe { reads_string(name, given[index]) },
            Reads(index, size) if given[index] != 0 => reads(name, given[index], bytes(size, 0)),
            Updates(index, size) if given[index] != 0 => writes(name, given[index], bytes(size, 0)),
            _ => {}
        }
    }
    let result = call();
    let succeeded = match success {
        Always => true,
        Zero => result as c_int == 0,
        Count => result as c_int >= 0,
        Length => result as isize >= 0,
        Positive => result as c_int > 0,
        Pointer => result != 0,
    };
    for &usage in uses.iter().filter(|_| succeeded) {
        match usage {
            Writes(index, size) if given[index] != 0 => writes(name, given[index], bytes(size, result)),
            // SAFETY: it has just been written.
            WritesText(index) if given[index] != 0 => unsafe { wrote_string::<u8>(name, given[index]) },
            _ => {}
        }
    }
    result
}

/// One copy of the checks serves the functions that are not called in tight loops.
#[inline(never)]
unsafe fn checked_apart(
    name: &'static str,
    success: Success,
    uses: &[Use],
    given: [usize; 6],
    function: usize,
) -> usize {
    let [a, b, c, d, e, f] = given;
    // SAFETY: the program's own call, with registers that it may not have set.
    unsafe { checked(name, success, uses, given, || real!(@call (a, b, c, d, e, f) function)) }
}

macro_rules! table {
    ($($($name:ident)|+: $success:ident $uses:tt;)*) => { $($(table!(@one $name $success $uses);)+)* };
    (@one $name:ident $success:ident $uses:tt) => {
        mod $name {
            use super::*;
            unsafe extern "C" fn wrapper(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                const USES: &[Use] = &$uses;
                let (name, given, function) = (stringify!($name), [a, b, c, d, e, f], real!(@hidden $name).address());
                // SAFETY: the arguments are those that the program gave to this very function.
                unsafe {
                    match USES {
                        [Reads(_, Bytes(_)) | Updates(_, Bytes(_))] => {
                            checked(name, $success, USES, given, || real!(@call (a, b, c, d, e, f) function))
                        }
                        _ => checked_apart(name, $success, USES, given, function),
                    }
                }
            }
            export!(stringify!($name), wrapper);
        }
    };
}

// Files and folders.
table! {
    stat | stat64 | lstat | lstat64: Zero [Text(0), Writes(1, of::<libc::stat>())];
    fstat | fstat64: Zero [Writes(1, of::<libc::stat>())];
    fstatat | fstatat64: Zero [Text(1), Writes(2, of::<libc::stat>())];
    __xstat | __xstat64 | __lxstat | __lxstat64: Zero [Text(1), Writes(2, of::<libc::stat>())];
    statfs | statfs64: Zero [Text(0), Writes(1, of::<libc::statfs>())];
    fstatfs | fstatfs64: Zero [Writes(1, of::<libc::statfs>())];
    statvfs | statvfs64: Zero [Text(0), Writes(1, of::<libc::statvfs>())];
    fstatvfs | fstatvfs64: Zero [Writes(1, of::<libc::statvfs>())];
    readlinkat: Length [Text(1), Writes(2, Result(3, 1))];
    getxattr | lgetxattr: Length [Text(0), Text(1), Writes(2, Result(3, 1))];
    fgetxattr: Length [Text(1), Writes(2, Result(3, 1))];
    listxattr | llistxattr: Length [Text(0), Writes(1, Result(2, 1))];
    flistxattr: Length [Writes(1, Result(2, 1))];
    rmdir | chmod | chown | creat | truncate | mkfifo | mkstemp | mkdtemp | canonicalize_file_name: Always [Text(0)];
    link | symlink | tempnam: Always [Text(0), Text(1)];
    openat | openat64 | unlinkat | mkdirat | faccessat | fdopen: Always [Text(1)];
    readdir | readdir64 | closedir | rewinddir: Always [stream(0)];
    readdir_r | readdir64_r: Zero [stream(0), Writes(2, of::<usize>())];
    scandir | scandir64: Count [Text(0), Writes(1, of::<usize>())];
    glob | glob64: Zero [Text(0), Writes(3, of::<glob_t>())];
    wordexp: Zero [Text(0), Writes(1, of::<[usize; 3]>())];
    getmntent_r: Pointer [stream(0), Writes(1, of::<mntent>())];
    getmntent | fgetpwent | fgetgrent: Always [stream(0)];
    name_to_handle_at: Zero [Text(1), Updates(2, of::<[c_int; 2]>()), Writes(3, of::<c_int>())];
    open_by_handle_at: Always [Reads(1, of::<[c_int; 2]>())];
    pipe2: Zero [Writes(0, of::<[c_int; 2]>())];
    eventfd_read: Zero [Writes(1, of::<u64>())];
    tcgetattr: Zero [Writes(1, of::<termios>())];
    ttyname_r | ptsname_r: Zero [WritesText(1)];
    ctermid | tmpnam | tmpnam_r: Pointer [WritesText(0)];
    epoll_wait | epoll_pwait: Count [Writes(1, Result(2, size_of::<epoll_event>()))];
    ppoll: Always [Updates(0, Each(1, size_of::<pollfd>())), Reads(2, of::<timespec>()), Reads(3, SIGNALS)];
}

// Streams.
table! {
    fclose | pclose | fflush | fgetc | getc | feof | ferror | fileno | fseek | fseeko | ftell | ftello | rewind
        | setvbuf | setbuf | setbuffer | setlinebuf: Always [stream(0)];
    fputc | putc | ungetc: Always [stream(1)];
    freopen | freopen64: Always [Text(0), Text(1), stream(2)];
    fmemopen: Always [Text(2)];
    open_memstream | open_wmemstream: Pointer [Writes(0, of::<usize>()), Writes(1, of::<usize>())];
}

// Time.
table! {
    time: Always [Writes(0, of::<time_t>())];
    times: Always [Writes(0, of::<tms>())];
    gettimeofday: Zero [Writes(0, of::<timeval>())];
    clock_gettime | clock_getres: Zero [Writes(1, of::<timespec>())];
    clock_settime: Always [Reads(1, of::<timespec>())];
    clock_getcpuclockid | pthread_getcpuclockid: Zero [Writes(1, of::<clockid_t>())];
    nanosleep: Always [Reads(0, of::<timespec>())];
    localtime | gmtime | ctime: Always [Reads(0, of::<time_t>())];
    localtime_r | gmtime_r: Pointer [Reads(0, of::<time_t>()), Writes(1, of::<tm>())];
    ctime_r: Pointer [Reads(0, of::<time_t>()), WritesText(1)];
    asctime: Always [Reads(0, of::<[c_int; 9]>())];
    asctime_r: Pointer [Reads(0, of::<[c_int; 9]>()), WritesText(1)];
    mktime | timegm: Always [Updates(0, of::<tm>())];
    strptime: Pointer [Text(0), Text(1), Writes(2, of::<tm>())];
    getitimer: Zero [Writes(1, of::<itimerval>())];
    setitimer: Zero [Reads(1, of::<itimerval>()), Writes(2, of::<itimerval>())];
    timerfd_gettime: Zero [Writes(1, of::<itimerspec>())];
    timerfd_settime: Zero [Reads(2, of::<itimerspec>()), Writes(3, of::<itimerspec>())];
}

// The network.
table! {
    accept | accept4 | getsockname | getpeername: Count [Updates(2, of::<socklen_t>()), Writes(1, Returned(2))];
    bind | connect: Always [Reads(1, EachInt(2, 1))];
    getsockopt: Zero [Updates(4, of::<socklen_t>()), Writes(3, Returned(4))];
    setsockopt: Always [Reads(3, EachInt(4, 1))];
    socketpair: Zero [Writes(3, of::<[c_int; 2]>())];
    inet_aton: Positive [Text(0), Writes(1, of::<in_addr>())];
    inet_addr | gethostbyname | gethostbyname2 | getnetbyname | getprotobyname | if_nametoindex | ether_aton: Always [Text(0)];
    gethostbyaddr: Always [Reads(0, EachInt(1, 1))];
    gethostbyname_r: Zero [Text(0), Writes(1, of::<hostent>()), Writes(4, of::<usize>())];
    gethostbyname2_r: Zero [Text(0), Writes(2, of::<hostent>()), Writes(5, of::<usize>())];
    gethostent_r: Zero [Writes(0, of::<hostent>()), Writes(3, of::<usize>())];
    getprotoent_r: Zero [Writes(0, of::<protoent>()), Writes(3, of::<usize>())];
    recvmmsg | sendmmsg: Count [Writes(1, Result(2, size_of::<libc::mmsghdr>()))];
    ether_hostton: Zero [Text(0), Writes(1, Bytes(6))];
    ether_line: Zero [Text(0), Writes(1, Bytes(6)), WritesText(2)];
    ether_ntohost: Zero [Reads(1, Bytes(6)), WritesText(0)];
    getprotobyname_r: Zero [Text(0), Writes(1, of::<protoent>()), Writes(4, of::<usize>())];
    getprotobynumber_r: Zero [Writes(1, of::<protoent>()), Writes(4, of::<usize>())];
    getaddrinfo: Zero [Text(0), Text(1), Reads(2, of::<addrinfo>()), Writes(3, of::<usize>())];
    getifaddrs: Zero [Writes(0, of::<usize>())];
    if_indextoname: Pointer [WritesText(1)];
    ether_aton_r: Pointer [Text(0), Writes(1, Bytes(6))];
    ether_ntoa: Always [Reads(0, Bytes(6))];
    ether_ntoa_r: Pointer [Reads(0, Bytes(6)), WritesText(1)];
}

// Users and the system.
table! {
    getpwnam | getgrnam | initgroups | unsetenv | textdomain | getpass | sem_unlink: Always [Text(0)];
    getpwnam_r: Zero [Text(0), Writes(1, of::<passwd>()), Writes(4, of::<usize>())];
    getpwuid_r: Zero [Writes(1, of::<passwd>()), Writes(4, of::<usize>())];
    getgrnam_r: Zero [Text(0), Writes(1, of::<group>()), Writes(4, of::<usize>())];
    getgrgid_r: Zero [Writes(1, of::<group>()), Writes(4, of::<usize>())];
    getpwent_r: Zero [Writes(0, of::<passwd>()), Writes(3, of::<usize>())];
    getgrent_r: Zero [Writes(0, of::<group>()), Writes(3, of::<usize>())];
    fgetpwent_r: Zero [stream(0), Writes(1, of::<passwd>()), Writes(4, of::<usize>())];
    fgetgrent_r: Zero [stream(0), Writes(1, of::<group>()), Writes(4, of::<usize>())];
    pututxline: Always [Reads(0, of::<libc::utmpx>())];
    posix_spawn | posix_spawnp: Zero [Text(1), Writes(0, of::<libc::pid_t>())];
    process_vm_readv | process_vm_writev: Always [Reads(1, Each(2, size_of::<libc::iovec>()))];
    capget | capset: Always [Reads(0, of::<[u32; 2]>())];
    getgroups: Count [Writes(1, Result(0, size_of::<gid_t>()))];
    getgrouplist: Count [Text(0), Updates(3, of::<c_int>())];
    getresuid | getresgid: Zero [Writes(0, of::<uid_t>()), Writes(1, of::<uid_t>()), Writes(2, of::<uid_t>())];
    uname: Zero [Writes(0, of::<utsname>())];
    sysinfo: Zero [Writes(0, of::<libc::sysinfo>())];
    getrusage: Zero [Writes(1, of::<rusage>())];
    getrlimit | getrlimit64: Zero [Writes(1, of::<rlimit>())];
    getloadavg: Count [Writes(0, Result(1, size_of::<f64>()))];
    getentropy: Zero [Writes(0, Each(1, 1))];
    confstr: Pointer [Writes(1, Result(2, 1))];
    sched_getaffinity | pthread_getaffinity_np: Zero [Writes(2, Each(1, 1))];
    sched_getparam: Zero [Writes(1, of::<sched_param>())];
    setlocale: Always [Text(1)];
    backtrace_symbols: Always [Reads(0, EachInt(1, size_of::<usize>()))];
    rand_r: Always [Updates(0, of::<c_uint>())];
    random_r: Zero [Writes(1, of::<i32>())];
    drand48_r | lrand48_r: Zero [Writes(1, of::<u64>())];
    regcomp: Zero [Text(1), Writes(0, of::<regex_t>())];
    regexec | regfree: Always [Reads(0, of::<regex_t>())];
    regerror: Pointer [Writes(2, Result(3, 1))];
    __xpg_strerror_r: Zero [WritesText(1)];
    msgsnd: Always [Reads(1, of::<c_long>())];
    msgrcv: Length [Writes(1, of::<c_long>())];
}

// Signals and threads.
table! {
    sigemptyset | sigfillset | sigpending: Zero [Writes(0, SIGNALS)];
    sigandset | sigorset: Zero [Reads(1, SIGNALS), Reads(2, SIGNALS), Writes(0, SIGNALS)];
    sigaltstack: Zero [Reads(0, of::<libc::stack_t>()), Writes(1, of::<libc::stack_t>())];
    sem_open: Always [Text(0)];
    pthread_setcancelstate | pthread_setcanceltype | pthread_mutexattr_getprioceiling | pthread_rwlockattr_getkind_np:
        Zero [Writes(1, of::<c_int>())];
    pthread_attr_getaffinity_np: Zero [Writes(2, Each(1, 1))];
    sigwait: Zero [Reads(0, SIGNALS), Writes(1, of::<c_int>())];
    sigwaitinfo | sigtimedwait: Positive [Reads(0, SIGNALS), Writes(1, of::<siginfo_t>())];
    pthread_mutex_init | pthread_mutex_destroy | pthread_mutex_lock | pthread_mutex_trylock | pthread_mutex_unlock:
        Always [Updates(0, of::<pthread_mutex_t>())];
    pthread_rwlock_rdlock | pthread_rwlock_wrlock | pthread_rwlock_unlock: Always [Updates(0, of::<pthread_rwlock_t>())];
    pthread_cond_signal | pthread_cond_broadcast: Always [Updates(0, of::<pthread_cond_t>())];
    sem_init | sem_destroy | sem_post | sem_wait | sem_trywait | sem_timedwait: Always [Updates(0, of::<sem_t>())];
    sem_getvalue: Zero [Reads(0, of::<sem_t>()), Writes(1, of::<c_int>())];
    pthread_join | pthread_tryjoin_np | pthread_timedjoin_np | pthread_attr_getguardsize | pthread_attr_getstacksize:
        Zero [Writes(1, of::<usize>())];
    pthread_attr_getstack: Zero [Writes(1, of::<usize>()), Writes(2, of::<usize>())];
    pthread_attr_getdetachstate | pthread_attr_getinheritsched | pthread_attr_getschedparam | pthread_attr_getschedpolicy
        | pthread_attr_getscope | pthread_mutexattr_gettype | pthread_mutexattr_getpshared | pthread_mutexattr_getprotocol
        | pthread_mutexattr_getrobust | pthread_condattr_getclock | pthread_condattr_getpshared
        | pthread_rwlockattr_getpshared | pthread_barrierattr_getpshared: Zero [Writes(1, of::<c_int>())];
    pthread_getschedparam: Zero [Writes(1, of::<c_int>()), Writes(2, of::<sched_param>())];
    pthread_getname_np: Zero [WritesText(1)];
    pthread_setname_np: Always [Text(1)];
}

/// The bytes of an address of a family.
fn address_size(family: usize) -> usize {
    match family as c_int {
        AF_INET => size_of::<in_addr>(),
        AF_INET6 => size_of::<in6_addr>(),
        _ => 0,
    }
}

// Those that the table cannot say.
mod others {
    use super::super::strings::{Character, Wide};
    use super::{address_size, reads, reads_string, writes, wrote_string};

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
            writes(NAME, pages, if error as i32 == 0 { length.div_ceil(crate::platform::PAGE) } else { 0 });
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
    }
}
