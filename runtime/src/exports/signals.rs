//! The program's own handlers and masks, which must not keep a crash from being reported.

use super::{reads, writes};
use crate::platform::local;
use crate::signals::{self, FAULTS};
use core::ffi::c_int;

/// The signals that the kernel knows are in the first word of a set.
const SET: usize = size_of::<u64>();

/// `sigaction`, as libc has it.
pub fn swap_action(signal: c_int, new: Option<&libc::sigaction>) -> libc::sigaction {
    // SAFETY: a zeroed action is valid, and libc takes these pointers.
    unsafe {
        let mut old = core::mem::zeroed();
        let new = new.map_or(0, |new| core::ptr::from_ref(new) as usize);
        real!(sigaction(signal as usize, new, &raw mut old as usize));
        old
    }
}

fn first_word(set: &mut libc::sigset_t) -> &mut u64 {
    // SAFETY: a set is an array of such words.
    unsafe { &mut *core::ptr::from_mut(set).cast() }
}

/// libstdc++ says what has failed only on standard error.
unsafe extern "C" fn assertion_failed(file: usize, line: usize, function: usize, condition: usize) -> ! {
    // SAFETY: this thread's variables, and the program's own call.
    unsafe {
        (*local()).failed_assertion = [function, condition].map(|text| text as *const _);
        // A program that holds its own copy of that library has taken this function in place of the original.
        if real!(@hidden _ZSt21__glibcxx_assert_failPKciS0_S0_).address() != 0 {
            real!(_ZSt21__glibcxx_assert_failPKciS0_S0_(file, line, function, condition));
        }
        libc::abort()
    }
}

export!("_ZSt21__glibcxx_assert_failPKciS0_S0_", assertion_failed);

wrap! {
    fn sigaction | __sigaction(signal, new, old) {
        crate::start::start();
        let mut action = (new as *const libc::sigaction).as_ref().copied();
        if let Some(action) = action.as_mut().filter(|_| !signals::is_crash(signal as c_int)) {
            *first_word(&mut action.sa_mask) &= !FAULTS;
        }
        let error = call!(signal, action.as_ref().map_or(0, |action| core::ptr::from_ref(action) as usize), old);
        if error as c_int == 0 {
            if let Some(old) = (old as *mut libc::sigaction).as_mut() {
                writes(NAME, core::ptr::from_ref(old) as usize, size_of_val(old));
                *old = signals::programs_action(signal as c_int, old.sa_sigaction).unwrap_or(*old);
            }
            if new != 0 {
                signals::take_over(signal as c_int);
            }
        }
        error
    }
    fn signal | bsd_signal | ssignal | sysv_signal | __sysv_signal | sigset(signal, handler) {
        crate::start::start();
        let old = call!();
        let old = signals::programs_action(signal as c_int, old).map_or(old, |action| action.sa_sigaction);
        signals::take_over(signal as c_int);
        old
    }
    // The kernel kills a thread that faults with the signal blocked. So those stay open, and only seem to be blocked.
    fn sigprocmask | pthread_sigmask(how, new, old) {
        let (was, mut wanted) = ((*local()).blocked, None);
        if new != 0 {
            reads(NAME, new, SET);
            let set = wanted.insert(core::mem::zeroed::<libc::sigset_t>());
            let given = (new as *const u64).read_unaligned();
            (*local()).blocked = match how as c_int {
                libc::SIG_BLOCK => was | given & FAULTS,
                libc::SIG_UNBLOCK => was & !given,
                libc::SIG_SETMASK => given & FAULTS,
                _ => was,
            };
            *first_word(set) = if how as c_int == libc::SIG_UNBLOCK { given } else { given & !FAULTS };
        }
        let error = call!(how, wanted.as_ref().map_or(0, |set| core::ptr::from_ref(set) as usize), old);
        if error as c_int == 0 && old != 0 {
            writes(NAME, old, SET);
            *(old as *mut u64) |= was;
        }
        error
    }
}
