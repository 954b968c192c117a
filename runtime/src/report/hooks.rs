//! The program's own functions that hear of a fault, and what they may ask about it.

use super::{Buffer, Finding};
use crate::lock::Lock;
use crate::platform::PATH_MAX;
use core::ffi::c_char;
use coretrace_abi::event::Access;

#[derive(Clone, Copy)]
pub struct LastFault {
    pub address: usize,
    pub access: Option<Access>,
    /// The rule, as a C string.
    pub description: *const c_char,
    /// Of undefined behaviour, as C strings, and then its line and column.
    pub detail: *const c_char,
    pub file: *const c_char,
    pub position: [u32; 2],
}

pub struct Hooks {
    pub on_death: Option<extern "C" fn()>,
    pub on_report: Option<extern "C" fn(*const c_char)>,
    pub last: Option<LastFault>,
    description: Buffer<64>,
    detail: Buffer<400>,
    file: Buffer<PATH_MAX>,
}

pub static HOOKS: Lock<Hooks> = Lock::new(Hooks {
    on_death: None,
    on_report: None,
    last: None,
    description: Buffer::new(),
    detail: Buffer::new(),
    file: Buffer::new(),
});

/// Keeps as much of a text as fits, as a C string.
fn keep<const N: usize>(buffer: &mut Buffer<N>, text: &str) -> *const c_char {
    buffer.truncate(0);
    buffer.push(&text.as_bytes()[..text.len().min(N - 1)]);
    buffer.push(&[0]);
    buffer.as_ptr().cast()
}

pub fn after_fault(finding: &Finding) {
    let (on_report, description) = HOOKS.with(|hooks| {
        let description = keep(&mut hooks.description, finding.kind.rule());
        hooks.last = Some(LastFault {
            address: finding.address,
            access: finding.access,
            description,
            detail: keep(&mut hooks.detail, finding.detail),
            file: keep(&mut hooks.file, finding.source.map_or("", |source| source.file)),
            position: finding.source.map_or([0; 2], |source| [source.line, source.column]),
        });
        (hooks.on_report, description)
    });
    let hook = if finding.check.is_empty() { weak!(__asan_on_error: fn()) } else { weak!(__ubsan_on_report: fn()) };
    if let Some(hook) = hook {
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
