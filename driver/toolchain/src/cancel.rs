//! Stops the child processes of work that nobody waits for any more.

use anyhow::{Result, ensure};
use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

thread_local! {
    static CURRENT: RefCell<Option<Cancel>> = const { RefCell::new(None) };
}

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// The one that this thread obeys. Whoever starts a thread for the same work hands it on.
    pub fn current() -> Option<Self> {
        CURRENT.with_borrow(Clone::clone)
    }

    pub fn obey(cancel: Option<Self>) {
        CURRENT.set(cancel);
    }

    /// Fails if this thread's work is no longer wanted.
    pub fn check() -> Result<()> {
        ensure!(!Self::current().is_some_and(|cancel| cancel.0.load(Ordering::Relaxed)), "the work was cancelled");
        Ok(())
    }
}
