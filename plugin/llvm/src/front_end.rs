//! What clang's front end has read, kept until the first pass asks for it.

pub use crate::bridge::front_end::ffi::{Claim, ClaimKind, Count, Declared, Signature, Slot, Template};
use std::sync::{Mutex, PoisonError};

static DECLARED: Mutex<Option<Declared>> = Mutex::new(None);

pub(crate) fn keep_declared(declared: Declared) {
    *DECLARED.lock().unwrap_or_else(PoisonError::into_inner) = Some(declared);
}

/// Empty if the input is IR, or if the compiler loaded the plugin only after it had parsed the source.
pub fn take() -> Declared {
    DECLARED.lock().unwrap_or_else(PoisonError::into_inner).take().unwrap_or_default()
}
