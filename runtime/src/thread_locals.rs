//! The redzones of thread-local variables.
//!
//! Those of the modules that a program starts with lie at the same distance from the runtime's own in every thread. The
//! loader takes the others from the heap, in each thread when that first uses them.

use crate::heap::Block;
use crate::locate::{Found, distance};
use crate::lock::Lock;
use crate::platform::local;
use crate::{globals, metadata, options, report, shadow, thread};
use core::iter::successors;
use core::ptr::null_mut;
use coretrace_abi::layout::{Unit, Variable, padded};

struct Entry {
    unit: *const Unit,
    variable: &'static Variable,
    /// From a thread's [`Member::base`].
    offset: usize,
    /// The base of the only thread for which that holds, or 0 if it holds for all.
    only_for: usize,
    next: *mut Entry,
}

/// A thread's place in the list of them. Valid when zero.
pub struct Member {
    /// The address of the runtime's own variables in the thread; 0 while the state belongs to none.
    base: usize,
    is_listed: bool,
    next: *mut Member,
}

struct State {
    entries: *mut Entry,
    members: *mut Member,
}

static STATE: Lock<State> = Lock::new(State { entries: null_mut(), members: null_mut() });

pub fn hold_lock(take: bool) {
    STATE.hold(take);
}

impl Entry {
    fn address(&self, member: &Member) -> Option<usize> {
        (member.base != 0 && [0, member.base].contains(&self.only_for)).then(|| member.base.wrapping_add(self.offset))
    }

    /// Returns false if the thread has a copy that cannot be found.
    fn guard(&self, member: &Member) -> bool {
        let Some(start) = self.address(member) else { return member.base == 0 };
        // SAFETY: the plugin padded the variable, and its thread is running.
        unsafe { globals::guard(start, self.variable.size as usize) };
        true
    }

    fn forget(&self, member: &Member) {
        if let Some(start) = self.address(member) {
            // SAFETY: the variable is about to go.
            unsafe { shadow::forget(start, padded(self.variable.size) as usize) };
        }
    }
}

impl State {
    fn entries(&self) -> impl Iterator<Item = &'static mut Entry> + use<> {
        // SAFETY: the lists' nodes are never given back, and the lock is held.
        unsafe { successors(self.entries.as_mut(), |entry| entry.next.as_mut()) }
    }

    fn members(&self) -> impl Iterator<Item = &'static mut Member> + use<> {
        // SAFETY: as above.
        unsafe { successors(self.members.as_mut(), |member| member.next.as_mut()) }
    }

    fn leave(&self, member: &mut Member) {
        /// No thread has this base.
        const NO_THREAD: usize = 1;
        for entry in self.entries() {
            entry.forget(member);
            if entry.only_for == member.base {
                entry.only_for = NO_THREAD;
            }
        }
        member.base = 0;
    }
}

fn note_unguarded(count: usize) {
    static SAID: report::Once = report::Once::new();
    if count != 0 {
        SAID.note(format_args!(
            "after `dlopen`, or with another `malloc`, thread-local variables have redzones only in the thread that loads them"
        ));
    }
}

/// Takes a variable's address in this thread.
pub extern "C" fn register(unit: &Unit, variable: &'static Variable, address: usize) {
    thread::with(|_| ());
    let base = local() as usize;
    let is_fixed = Block::containing(address).is_none() && !options::any(options::FOREIGN_HEAP);
    note_unguarded(STATE.with(|state| {
        let (offset, only_for) = (address.wrapping_sub(base), if is_fixed { 0 } else { base });
        let entry = metadata::keep(Entry { unit, variable, offset, only_for, next: state.entries });
        state.entries = entry;
        state.members().filter(|member| !entry.guard(member)).count()
    }));
}

pub fn unregister(unit: &Unit) {
    STATE.with(|state| {
        let mut link = &raw mut state.entries;
        // SAFETY: the list's own links.
        unsafe {
            while let Some(entry) = (*link).as_mut() {
                if core::ptr::eq(entry.unit, unit) {
                    state.members().for_each(|member| entry.forget(member));
                    *link = entry.next;
                } else {
                    link = &raw mut entry.next;
                }
            }
        }
    });
}

pub fn begin_thread(member: &mut Member) {
    note_unguarded(STATE.with(|state| {
        if !core::mem::replace(&mut member.is_listed, true) {
            member.next = core::mem::replace(&mut state.members, member);
        }
        member.base = local() as usize;
        state.entries().filter(|entry| !entry.guard(member)).count()
    }));
}

pub fn end_thread(member: &mut Member) {
    STATE.with(|state| state.leave(member));
}

/// The child of a `fork` uses the memory of the other threads again.
pub fn forget_other_threads() {
    let is_other = |member: &&mut Member| ![0, local() as usize].contains(&member.base);
    STATE.with(|state| state.members().filter(is_other).for_each(|member| state.leave(member)));
}

/// The variable that an address is in or, if it is in a redzone, nearest to.
pub fn near(address: usize) -> Option<Found> {
    STATE.with(|state| {
        let copies = |entry: &'static mut Entry| {
            let found = |entry: &Entry, start| Found::variable(entry.variable, start, entry.variable.size as usize);
            state.members().filter_map(move |member| Some(found(entry, entry.address(member)?)))
        };
        let all = || state.entries().flat_map(copies);
        all().find(|found| address.wrapping_sub(found.start) < padded(found.size as u64) as usize)?;
        all().min_by_key(|found| distance(address, found.start, found.size))
    })
}
