//! Where blocks are allocated and freed.
//!
//! Walking and storing a stack costs more than an allocation. So a call site gets its stack recorded until it turns out
//! to be hot, and from then on only itself and its caller.

use crate::platform::{Caller, SMALLEST_PAGE, maps::module_at, return_address, space};
use crate::stack::{DEPTH, Stack};
use crate::thread::Thread;
use crate::{metadata, options};
use core::ops::Range;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicPtr, AtomicUsize};

/// How far frame pointers are followed.
const WALKED: usize = 12;
const WALKED_FOR_PATTERNS: usize = 30;
const BUCKETS: usize = 1 << 12;
/// The room that the unwinder is given, at least.
const UNWINDER_STACK: usize = 16 << 10;

/// The code of the C and C++ libraries. They allocate for the program, and keep no frame pointers to find it by.
static LIBRARIES: [[AtomicUsize; 2]; 2] = [const { [const { AtomicUsize::new(0) }; 2] }; 2];

/// Takes a function of each of those libraries, or 0.
pub fn note_libraries(functions: [usize; 2]) {
    for (library, module) in LIBRARIES.iter().zip(functions.map(module_at)) {
        library.iter().zip(module.map_or([0; 2], |module| module.segment)).for_each(|(end, at)| end.store(at, Relaxed));
    }
}

/// A return address and the one outside it, which may be 0 or wrong; or else a stored stack.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[repr(C)]
pub struct Site {
    pub inner: usize,
    pub outer: usize,
}

/// Its return addresses follow it.
#[repr(C)]
struct Stored {
    next: *mut Stored,
    length: usize,
    /// It was unwound by the tables, and not guessed from frame pointers.
    exact: bool,
}

static STORED: [AtomicPtr<Stored>; BUCKETS] = [const { AtomicPtr::new(core::ptr::null_mut()) }; BUCKETS];

/// The saved frame pointer and the return address, if `frame` can be a frame pointer.
#[inline(always)]
fn step(frame: usize, stack: &Range<usize>) -> Option<[usize; 2]> {
    // SAFETY: the words are in this thread's stack.
    (frame >= stack.start && frame < stack.end.saturating_sub(16))
        .then(|| unsafe { (frame as *const [usize; 2]).read_unaligned() })
        .map(|[outer, saved]| [outer, return_address(saved)])
}

#[inline(always)]
fn count(thread: &mut Thread, caller: Caller) -> &mut u8 {
    &mut thread.site_counts[caller.pc % thread.site_counts.len()]
}

/// The part of the stack that is in use, if the thread is running on it.
#[inline(always)]
fn live_stack(thread: &Thread) -> Range<usize> {
    let pointer = crate::platform::stack_pointer();
    if pointer < thread.stack.start { 0..0 } else { pointer..thread.stack.end }
}

impl Site {
    /// The site of a call that is known to be hot.
    #[inline(always)]
    pub fn if_hot(thread: &mut Thread, caller: Caller) -> Option<Self> {
        (*count(thread, caller) == u8::MAX)
            .then(|| Self { inner: caller.pc, outer: step(caller.frame, &live_stack(thread)).map_or(0, |[_, pc]| pc) })
    }

    pub fn of(thread: &mut Thread, caller: Caller) -> Self {
        let unwound =
            |depth| Stack::unwind(depth).map_or(Self { inner: caller.pc, outer: 0 }, |stack| store(&stack, true));
        if options::any(options::BACKTRACE) {
            return unwound(DEPTH);
        }
        Self::if_hot(thread, caller).unwrap_or_else(|| {
            // A site that stays cold keeps off the fast path, which neither traces blocks nor marks them.
            if !(crate::trace::allocations()
                || crate::leaks::allowed()
                || options::any(options::FOREIGN_HEAP | options::COLD_SITES))
            {
                *count(thread, caller) += 1;
            }
            let (mut stack, mut frame, mut rest) = (Stack::of(&[caller.pc]), caller.frame, live_stack(thread));
            let depth = if options::any(options::COLD_SITES) { WALKED_FOR_PATTERNS } else { WALKED };
            let in_library =
                |[start, end]: &[AtomicUsize; 2]| (start.load(Relaxed)..end.load(Relaxed)).contains(&caller.pc);
            if !rest.is_empty() && rest.start - thread.stack.start > UNWINDER_STACK && LIBRARIES.iter().any(in_library)
            {
                return unwound(depth / 2);
            }
            while let Some([outer, pc]) = step(frame, &rest).filter(|&[_, pc]| stack.len() < depth && may_be_code(pc)) {
                stack.push(pc);
                (rest.start, frame) = (frame + 16, outer);
            }
            store(&stack, false)
        })
    }

    /// The same site, without an outer address that is wrong.
    pub fn verified(self) -> Self {
        if self.outer == 0 || self.stack().len() == 2 { self } else { Self { outer: 0, ..self } }
    }

    pub fn stack(self) -> Stack {
        if !space().metadata.contains(&self.inner) {
            return Stack::of(&[self.inner, self.outer]).verified();
        }
        // SAFETY: the tables are always mapped, and `addresses` stays near.
        let stored = unsafe { &*((self.inner & !7) as *const Stored) };
        let stack = Stack::of(addresses(stored));
        if stored.exact { stack } else { stack.verified() }
    }
}

/// Keeps most data out of stored stacks, where it would make each one differ.
fn may_be_code(address: usize) -> bool {
    (SMALLEST_PAGE..space().limit).contains(&address) && !space().areas().contains(&address)
}

fn addresses(stored: &Stored) -> &[usize] {
    // SAFETY: `store` put them there.
    unsafe { core::slice::from_raw_parts(core::ptr::from_ref(stored).add(1).cast(), stored.length.min(DEPTH)) }
}

fn store(stack: &[usize], exact: bool) -> Site {
    let hash = stack.iter().fold(0, |hash: usize, &pc| (hash ^ pc).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(20));
    let bucket = &STORED[hash % BUCKETS];
    let first = bucket.load(Acquire);
    // SAFETY: stored stacks never change. If two threads add at once, one stack is merely not found again.
    unsafe {
        let mut known = core::iter::successors(first.as_ref(), |stored| stored.next.as_ref());
        let stored = known.find(|stored| addresses(stored).iter().eq(stack)).unwrap_or_else(|| {
            let stored = metadata::allocate::<u8>(size_of::<Stored>() + size_of_val(stack)).cast::<Stored>();
            stored.write(Stored { next: first, length: stack.len(), exact });
            stored.add(1).cast::<usize>().copy_from_nonoverlapping(stack.as_ptr(), stack.len());
            bucket.store(stored, Release);
            &*stored
        });
        Site { inner: core::ptr::from_ref(stored) as usize, outer: 0 }
    }
}
