//! What the standard functions do with memory.

use crate::access::Access;
use crate::address;
use crate::context::called;
use coretrace_llvm::read::{Opcode, Unit, Value};

/// How the size of a new block follows from the arguments.
#[derive(Clone, Copy)]
pub enum Size {
    Argument(u32),
    Product(u32, u32),
    /// The pages that the argument's bytes take.
    Pages(u32),
    Unknown,
}

/// The size of the block that a function returns, and the function that frees it.
pub fn allocator(name: &str) -> Option<(Size, &'static str)> {
    Some(match name {
        "malloc" | "valloc" => (Size::Argument(0), "free"),
        "calloc" => (Size::Product(0, 1), "free"),
        "realloc" | "aligned_alloc" | "memalign" => (Size::Argument(1), "free"),
        "reallocarray" => (Size::Product(1, 2), "free"),
        "strdup" | "strndup" | "wcsdup" => (Size::Unknown, "free"),
        "mmap" | "mmap64" => (Size::Pages(1), "munmap"),
        "_Znwm" | "_ZnwmRKSt9nothrow_t" | "_ZnwmSt11align_val_t" | "_ZnwmSt11align_val_tRKSt9nothrow_t" => {
            (Size::Argument(0), "_ZdlPv")
        }
        "_Znam" | "_ZnamRKSt9nothrow_t" | "_ZnamSt11align_val_t" | "_ZnamSt11align_val_tRKSt9nothrow_t" => {
            (Size::Argument(0), "_ZdaPv")
        }
        _ => return None,
    })
}

/// Whether a function allocates or frees.
pub fn manages_heap(name: &str) -> bool {
    allocator(name).is_some()
        || ["free", "posix_memalign"].contains(&name)
        || name.starts_with("_ZdlPv")
        || name.starts_with("_ZdaPv")
}

/// The name of the library function that is called: one that this module does not define.
pub fn called_by(instruction: Value) -> Option<std::borrow::Cow<str>> {
    called(instruction).filter(|callee| callee.is_declaration()).map(Value::name)
}

/// How many bytes a function writes through a pointer.
#[derive(Clone, Copy)]
pub enum Written {
    /// As many as an argument says.
    Argument(u32),
    /// The string that is there afterwards, unless the call returned null.
    String,
    /// Its result, times an argument.
    Result(Option<u32>),
    /// Its result and a zero, but no more than an argument says.
    Printed(Option<u32>),
}

/// The argument that a function writes through, and how far.
pub fn writer(name: &str) -> Option<(u32, Written)> {
    Some(match name {
        "strncpy" | "stpncpy" | "memcpy" | "memmove" | "memset" | "mempcpy" => (0, Written::Argument(2)),
        "bzero" | "explicit_bzero" => (0, Written::Argument(1)),
        "strcpy" | "stpcpy" | "strcat" | "strncat" | "fgets" | "gets" => (0, Written::String),
        "sprintf" | "vsprintf" => (0, Written::Printed(None)),
        "snprintf" | "vsnprintf" => (0, Written::Printed(Some(1))),
        "read" | "pread" | "pread64" => (1, Written::Result(None)),
        "fread" => (0, Written::Result(Some(1))),
        _ => return None,
    })
}

/// Whether a function neither keeps, frees nor returns a pointer that it is given.
pub fn only_borrows(name: &str) -> bool {
    const NAMES: &[&str] = &[
        "strlen", "strnlen", "strcmp", "strncmp", "memcmp", "atoi", "atol", "printf", "fprintf", "sprintf", "snprintf",
        "puts", "fputs", "fread", "fwrite", "read", "write",
    ];
    NAMES.contains(&name) || name.starts_with("llvm.mem")
}

/// Whether a call may be of a function that the runtime checks. libc's headers say that most of them do not throw.
pub fn may_be_checked(instruction: Value) -> bool {
    let Some(name) = called_by(instruction).filter(|_| !instruction.callee().is_intrinsic()) else { return false };
    let like_libc =
        !name.starts_with("_Z") && ["nofree", "nounwind"].iter().any(|it| instruction.callee().has_attribute(it));
    // Those at which a thread can be cancelled do throw, and so do those that may load or call other code.
    const CANCELLABLE: &str = "readv writev recv recvfrom recvmsg send sendto sendmsg accept accept4 connect poll ppoll \
        epoll_wait epoll_pwait warn warnx vwarn vwarnx syslog dprintf fclose fflush getaddrinfo getnameinfo iconv \
        nanosleep openat pthread_join sem_wait sem_timedwait sigwait wait waitpid backtrace argp_parse \
        _obstack_begin _obstack_begin_1 _obstack_newchunk";
    let like_libc = like_libc || name.starts_with("get") && name.ends_with("_r");
    like_libc || CANCELLABLE.split_whitespace().any(|it| it == name) || writer(&name).is_some() || only_borrows(&name)
}

/// Whether an access is to memory that the shadow says nothing about: libc's own variables and tables, or a vtable.
pub fn is_always_valid<'m>(unit: Unit<'m>, access: &Access<'m>) -> bool {
    let of_libc = |pointer: Value| {
        called_by(pointer)
            .is_some_and(|name| name == "__errno_location" || name.starts_with("__ctype_") && name.ends_with("_loc"))
    };
    let root = address::split(unit, access.pointer).0;
    of_libc(root) || root.opcode() == Some(Opcode::LLVMLoad) && (of_libc(root.operand(0)) || root.loads_vtable())
}
