//! Turns a fault into an event, tells the driver and the user, and stops the program.

mod channel;
pub mod hooks;
mod log;
mod symbols;
mod text;

pub use log::{executable, has_listener, is_spill, start, with_frame};
pub use symbols::{any_name, first_name};
pub use text::{Buffer, set_descriptor, set_path};

use crate::locate::{self, Found};
use crate::lock::Lock;
use crate::options::{self, suppressions};
use crate::platform::{self, local, space, sys};
use crate::shadow;
use crate::stack::{DEPTH, Stack};
use core::ffi::{CStr, c_char};
use core::fmt::{Arguments, Write};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use coretrace_abi::event::{Access, Call, Event, Family, Fault, Kind, Level, Object, Source};
use coretrace_abi::layout::feature;
use log::Frames;

/// Hashes of the faults that were met, and whether each was reported.
type Seen = [(usize, bool); 1021];

/// Those, and the top of the stack for reports. It is held for the whole of a report, so that reports do not mix.
static REPORTER: Lock<(Seen, usize)> = Lock::new(([(0, false); 1021], 0));

/// For when their holder will never go on, as in the child of a `fork`.
pub fn reset_locks() {
    REPORTER.reset();
    log::reset_lock();
    hooks::HOOKS.reset();
    text::reset_lock();
}

/// A fault, as its finder knows it.
#[derive(Clone, Copy)]
pub struct Finding<'a> {
    pub kind: Kind,
    pub address: usize,
    pub access: Option<Access>,
    pub function: &'static str,
    pub released_as: Option<Family>,
    pub signal: Option<i32>,
    pub object: Option<Found>,
    pub call: Option<Call<'static>>,
    pub detail: &'a str,
    pub source: Option<Source<'static>>,
    /// The name that `-fsanitize=` has for the check that failed, or empty.
    pub check: &'static str,
}

impl Finding<'_> {
    pub fn new(kind: Kind, address: usize, object: Option<Found>) -> Self {
        let (access, released_as, signal, call, source) = (None, None, None, None, None);
        Self { kind, address, access, function: "", released_as, signal, object, call, detail: "", source, check: "" }
    }

    pub fn bad_division() -> Self {
        let detail = "the divisor is zero, or the least integer is divided by -1";
        Self { detail, ..Self::new(Kind::DivisionByZero, 0, None) }
    }

    /// Reports it where the thread is now, and aborts unless it is a warning or the user wants to go on.
    pub fn raise(self) {
        if self.report() && !self.kind.is_warning() && !options::any(feature::NO_ABORT) {
            abort();
        }
    }

    /// Reports it where the thread is now, unless it is suppressed: then this returns false.
    pub fn report(self) -> bool {
        let mut counts = true;
        exclusively(|seen| {
            // SAFETY: this thread's variables. The pointer is withdrawn before its target goes.
            let stack = unsafe {
                ((*local()).crash, (*local()).crash_pc) = ((&raw const self).cast(), 0);
                let stack = Stack::unwind(DEPTH);
                (*local()).crash = core::ptr::null();
                stack
            };
            counts = self.emit_once(seen, &stack.unwrap_or(Stack::of(&[])));
        });
        if counts {
            hooks::after_fault(&self);
        } else {
            note_suppressed();
        }
        counts
    }

    /// Reports a fault that ends the program, even if it has cut another report short.
    pub fn report_last(self, stack: &Stack) {
        // SAFETY: this thread's variables.
        if unsafe { core::ptr::replace(&raw mut (*local()).reporting, false) } {
            reset_locks();
        }
        exclusively(|seen| _ = self.emit_once(seen, stack));
        hooks::after_fault(&self);
    }

    fn is_suppressed(&self, stack: &Stack) -> bool {
        let by_file = self.source.is_some_and(|source| suppressions::covers(self.check, source.file));
        let by_caller = |kind| !self.function.is_empty() && suppressions::covers_stack(kind, stack);
        self.kind == Kind::StackUseAfterReturn && options::any(options::NO_USE_AFTER_RETURN)
            || by_file
            || suppressions::covers_stack(self.check, &stack[..stack.len().min(1)])
            || suppressions::covers("interceptor_name", self.function)
            || ["interceptor_via_fun", "interceptor_via_lib"].into_iter().any(by_caller)
    }

    /// Returns false if it is suppressed.
    fn emit_once(self, seen: &mut Seen, stack: &Stack) -> bool {
        let place = self.source.map_or(0, |source| (source.line as usize) << 32 | (source.column as usize) << 8);
        let hash = stack.iter().take(4).fold(place + self.kind as usize + 1, |hash, pc| hash.wrapping_mul(31) ^ pc);
        let (known, counts) = &mut seen[hash % seen.len()];
        if core::mem::replace(known, hash) != hash {
            *counts = !self.is_suppressed(stack);
            if *counts {
                self.emit(stack);
            }
        }
        *counts
    }

    fn emit(self, stack: &Stack) {
        let tell = |object: Option<Object<Frames>>| {
            emit(&Event::Fault(Fault {
                kind: self.kind,
                address: if self.object.is_some_and(|found| found.start == 0) { 0 } else { self.address as u64 },
                access: self.access,
                function: Some(self.function).filter(|name| !name.is_empty()),
                released_as: self.released_as,
                signal: self.signal,
                thread: sys::thread_id(),
                stack: Frames(stack),
                object,
                call: self.call,
                detail: self.detail,
                source: self.source,
            }));
        };
        match self.object {
            Some(found) => with_object(found, self.address, |object| tell(Some(object))),
            None => tell(None),
        }
    }
}

fn with_object(found: Found, address: usize, work: impl FnOnce(Object<Frames>)) {
    let [allocated, freed] =
        [found.allocated, found.freed].map(|site| site.map_or(Stack::of(&[]), |site| site.stack()));
    work(Object {
        storage: found.storage,
        name: found.variable.map_or("", |variable| string(variable.name)),
        size: found.size as u64,
        offset: address.wrapping_sub(found.start) as i64,
        function: found.variable.map_or("", |variable| string(variable.function)),
        file: found.variable.map_or("", |variable| string(variable.file)),
        line: found.variable.map_or(0, |variable| variable.line),
        family: found.family,
        allocated: Frames(&allocated),
        freed: Frames(&freed),
    });
}

/// Runs `work` on a stack of the runtime's own, since the thread's may be small or nearly full. It does nothing if this
/// thread is reporting already, as when a signal handler interrupts it.
fn exclusively(work: impl FnOnce(&mut Seen)) {
    const STACK_SIZE: usize = 256 << 10;
    let mut work = Some(work);
    // SAFETY: this thread's variables, and a stack that only the holder of the lock uses.
    unsafe {
        if !core::ptr::replace(&raw mut (*local()).reporting, true) {
            REPORTER.with(|(seen, stack)| {
                if *stack == 0 {
                    *stack = crate::metadata::allocate::<u8>(STACK_SIZE) as usize + STACK_SIZE;
                }
                sys::keeping_errno(|| {
                    platform::on_stack(*stack, &mut || work.take().into_iter().for_each(|work| work(seen)))
                });
            });
            (*local()).reporting = false;
        }
    }
}

pub fn on_own_stack(work: impl FnOnce()) {
    exclusively(|_| work());
}

pub fn string(text: *const c_char) -> &'static str {
    // SAFETY: a string that the plugin made.
    unsafe { CStr::from_ptr(text) }.to_str().unwrap_or_default()
}

fn emit(event: &Event<Frames>) {
    log::write(event);
    text::print(event);
}

/// Reports an event that has one stack, or none.
pub fn event<'a>(stack: &'a [usize], make: impl FnOnce(Frames<'a>) -> Event<'a, Frames<'a>>) {
    exclusively(|_| emit(&make(Frames(stack))));
}

/// The process that has told a driver that it is instrumented. Its children have not.
static ANNOUNCED: AtomicU32 = AtomicU32::new(0);

pub fn instrumented() {
    if has_listener() {
        ANNOUNCED.store(sys::process_id(), Relaxed);
        event(&[], |_| Event::Instrumented);
    }
}

/// Without this, a driver takes the process to have been killed or replaced.
pub fn ended() {
    if ANNOUNCED.compare_exchange(sys::process_id(), 0, Relaxed, Relaxed).is_ok() {
        crate::gaps::at_end();
        event(&[], |_| Event::Ended);
    }
}

/// Traces a virtual call that the thread is about to make.
pub fn virtual_call(object: usize, call: Call, target: usize) {
    /// Enough to get from the C++ library's templates to the program's own code.
    const FRAMES: usize = 8;
    exclusively(|_| {
        // Frames are return addresses, and so stand for the byte before them.
        let (site, target) = (Stack::unwind(FRAMES).unwrap_or(Stack::of(&[])), [target.saturating_add(1)]);
        let (thread, object) = (sys::thread_id(), object as u64);
        emit(&Event::VirtualCall { thread, object, call, site: Frames(&site), target: Frames(&target) });
    });
}

/// Ends the program after a fault that has been reported.
pub fn abort() -> ! {
    options::set(options::ENDING);
    hooks::before_death();
    // SAFETY: they take nothing, or a number.
    unsafe { if options::any(options::EXITS) { libc::_exit(options::sanitizers::exit_code()) } else { libc::abort() } }
}

/// Whether accesses are checked. Library functions are, unless every module was built without `bounds`.
fn checks_bounds() -> bool {
    options::any(feature::BOUNDS) || !options::any(options::INSTRUMENTED)
}

/// An access from `start` whose first invalid byte is at `address`.
#[cold]
pub fn bad_access(function: &'static str, start: usize, address: usize, access: Access) {
    if checks_bounds() {
        let object = locate::object_near(start).or_else(|| locate::object_near(address));
        let mark = shadow::covers(address, 16).then(|| shadow::reason(address));
        let by_program = mark == Some(shadow::POISONED_BY_PROGRAM);
        let kind = match object {
            _ if mark == Some(shadow::SPARE_CAPACITY) => Kind::ContainerOverflow,
            Some(object) if !by_program => object.fault_at(address),
            None if space().small_heap.contains(&address) => Kind::HeapBufferOverflow,
            None if space().frames.contains(&address) => Kind::StackBufferOverflow,
            _ => Kind::InvalidAccess,
        };
        Finding { access: Some(access), function, ..Finding::new(kind, address, object) }.raise();
    }
}

#[cold]
pub fn overlap(function: &'static str, address: usize, size: usize) {
    if checks_bounds() {
        let (access, object) = (Some(Access { write: true, size: size as u64 }), locate::object_near(address));
        Finding { access, function, ..Finding::new(Kind::OverlappingCopy, address, object) }.raise();
    }
}

#[cold]
pub fn bad_release(kind: Kind, address: usize, family: Family, size: Option<usize>) {
    let access = size.map(|size| Access { write: false, size: size as u64 });
    Finding { access, released_as: Some(family), ..Finding::new(kind, address, locate::object_near(address)) }.raise();
}

#[cold]
pub fn stack_exhausted() -> ! {
    Finding::new(Kind::StackExhaustion, platform::stack_pointer(), None).raise();
    abort()
}

fn tell(level: Level, message: Arguments) {
    let mut text = text::Buffer::<400>::new();
    let _ = text.write_fmt(message);
    emit(&Event::Notice { level, text: text.as_str() });
}

/// Prints a stack, as the program has asked.
pub fn print_stack(stack: &[usize]) {
    exclusively(|_| text::stack(Frames(stack)));
}

/// Prints what is known of an address, as the program has asked.
pub fn describe(address: usize) {
    exclusively(|_| match locate::object_near(address) {
        Some(found) => with_object(found, address, |object| text::object(&object, Kind::InvalidAccess)),
        None => text::line(format_args!("{address:#x} is in no object that the runtime knows")),
    });
}

pub fn notice(message: Arguments) {
    exclusively(|_| tell(Level::Note, message));
}

/// Says what a check cannot do in this run. Only the driver's report has it: tests compare what programs print.
pub fn note_limit(message: Arguments) {
    exclusively(|_| {
        if has_listener() {
            let mut text = text::Buffer::<400>::new();
            let _ = text.write_fmt(message);
            log::write(&Event::Notice { level: Level::Note, text: text.as_str() });
        }
    });
}

pub fn note_suppressed() {
    static SAID: Once = Once::new();
    SAID.note(format_args!("the sanitizers' suppressions or options have hidden a finding"));
}

/// Such a note that a process gives only once.
pub struct Once(AtomicBool);

impl Once {
    pub const fn new() -> Self {
        Self(AtomicBool::new(false))
    }

    pub fn note(&self, message: Arguments) {
        if !self.0.load(Relaxed) && !self.0.swap(true, Relaxed) {
            note_limit(message);
        }
    }
}

/// Says that a check is off, which makes the run incomplete.
pub fn unchecked(message: Arguments) {
    exclusively(|_| tell(Level::Unchecked, message));
}

/// Ends a program that cannot be run.
pub fn fatal(message: Arguments) -> ! {
    start();
    tell(Level::Fatal, message);
    // SAFETY: takes a number.
    unsafe { libc::_exit(1) }
}

/// Waits for no lock, since one may be held.
#[cfg(panic = "abort")]
pub fn internal_error(info: &core::panic::PanicInfo) -> ! {
    text::reset_lock();
    text::line(format_args!("error: the runtime {info}"));
    abort()
}
