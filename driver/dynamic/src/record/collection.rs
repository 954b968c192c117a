//! The `collection` block: how many events of each kind were recorded.

use super::Event;
use coretrace_abi::event::{Kind, Level};
use std::fmt;
use std::ops::AddAssign;

#[derive(Clone, Copy)]
enum Counter {
    Lines,
    Entries,
    Exits,
    Allocations,
    BoundsErrors,
    Leaks,
    Vtable,
    Warnings,
    Errors,
}

/// In the order of [`Counter`].
const NAMES: [&str; 9] = [
    "coretrace_lines",
    "entry_events",
    "exit_events",
    "allocation_events",
    "bounds_errors",
    "leak_reports",
    "vtable_events",
    "warnings",
    "errors",
];

#[derive(Clone, Debug, Default)]
pub struct Collection([u64; NAMES.len()]);

impl Collection {
    pub(super) fn count(&mut self, event: &Event) {
        use Counter::*;
        let counters: &[Counter] = match event {
            Event::Process { .. }
            | Event::Reaped { .. }
            | Event::Succeeded
            | Event::Opens { .. }
            | Event::Instrumented
            | Event::Loaded { .. }
            | Event::Ended => return,
            Event::Enter { .. } => &[Entries],
            Event::Exit { .. } => &[Exits],
            Event::Allocate { .. } | Event::Release { .. } => &[Allocations],
            Event::VirtualCall { .. } => &[Vtable],
            Event::Leak { .. } => &[Leaks, Warnings],
            Event::Notice { level: Level::Fatal, .. } => &[Errors],
            Event::Notice { .. } => &[Warnings],
            Event::Fault(fault) => match fault.kind {
                Kind::DoubleFree | Kind::InvalidFree | Kind::AllocDeallocMismatch => &[Errors],
                kind if kind.is_warning() => &[Vtable, Warnings],
                _ if fault.call.is_some() => &[Vtable, Errors],
                _ if fault.signal.is_some() || fault.source.is_some() => &[Errors],
                _ => &[BoundsErrors, Errors],
            },
        };
        counters.iter().chain([&Lines]).for_each(|&counter| self.0[counter as usize] += 1);
    }

    pub fn to_json(&self) -> serde_json::Value {
        NAMES.into_iter().zip(self.0).collect()
    }
}

impl AddAssign<&Self> for Collection {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }
}

impl fmt::Display for Collection {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "collection")?;
        NAMES.iter().zip(self.0).try_for_each(|(name, count)| writeln!(f, "  {name}={count}"))
    }
}
