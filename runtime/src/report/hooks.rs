//! The program's own functions that hear of a fault, and what they may ask about it.

use super::{Buffer, Finding};
use crate::lock::Lock;
use core::ffi::c_char;
use core::fmt::Write;
use coretrace_abi::event::Access;

#[derive(Clone, Copy)]
pub struct LastFault {
    pub address: usize,
    pub access: Option<Access>,
    /// The rule, as a C string.
    pub description: *const c_char,
}

pub struct Hooks {
    pub on_death: Option<extern "C" fn()>,
    pub on_report: Option<extern "C" fn(*const c_char)>,
    pub last: Option<LastFault>,
    description: Buffer<64>,
}

pub static HOOKS: Lock<Hooks> =
    Lock::new(Hooks { on_death: None, on_report: None, last: None, description: Buffer::new() });

pub fn after_fault(finding: &Finding) {
    let (on_report, description) = HOOKS.with(|hooks| {
        hooks.description.truncate(0);
        let _ = write!(hooks.description, "{}\0", finding.kind.rule());
        let description = hooks.description.as_ptr().cast();
        hooks.last = Some(LastFault { address: finding.address, access: finding.access, description });
        (hooks.on_report, description)
    });
    if let Some(hook) = weak!(__asan_on_error: fn()).filter(|_| finding.check.is_empty()) {
        hook();
    }
    if let Some(on_report) = on_report {
        on_report(description);
    }
}

pub fn before_death() {
    if let Some(on_death) = HOOKS.with(|hooks| hooks.on_death.take()) {
        on_death();
    }
}
