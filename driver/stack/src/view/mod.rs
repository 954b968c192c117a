//! The entries as text, as part of the HTML page, and as JSON that a later run is compared with.

mod page;
mod saved;
mod text;

pub use page::page;
pub use saved::{Change, Saved};
pub use text::text;

use crate::entry::Cause;
use crate::{Bound, Entry, Mode};

impl Mode {
    pub fn name(self) -> &'static str {
        if self == Self::Abi { "ABI" } else { "IR" }
    }

    fn heading(self) -> &'static str {
        match self {
            Self::Abi => "Worst-case stack in bytes, from the generated code",
            Self::Ir => "Stack in bytes: an estimate from the locals, which --mode=abi replaces with true frames",
        }
    }
}

impl Bound {
    fn word(self) -> &'static str {
        match self {
            Self::Bounded => "bounded",
            Self::AtLeast => "at least",
            Self::Unbounded => "unbounded",
        }
    }

    fn figure(self, bytes: u64) -> String {
        if self == Self::Bounded { bytes.to_string() } else { format!(">= {bytes}") }
    }
}

const COLUMNS: [&str; 6] = ["Entry", "Kind", "Worst", "Figure", "Stack", "Spare"];

/// One cell for each of [`COLUMNS`].
fn row(entry: &Entry, mode: Mode) -> [String; 6] {
    let is_assumed = entry.reasons.iter().any(|reason| matches!(reason.cause, Cause::Assumed | Cause::Premise));
    let figure = match entry.bound {
        Bound::Bounded if mode == Mode::Ir => "estimate",
        Bound::Bounded if is_assumed => "bounded, as assumed",
        bound => bound.word(),
    };
    let spare = entry.stack_size.map(|size| match size.checked_sub(entry.needed()) {
        Some(_) if entry.bound == Bound::Bounded => (size - entry.bytes).to_string(),
        Some(_) => "unknown".to_owned(),
        None => format!("{} short", entry.needed() - size),
    });
    let unknown = if entry.reasons.iter().any(|reason| reason.cause == Cause::Size) { "unknown" } else { "" };
    let size = entry.stack_size.map_or(unknown.to_owned(), |size| size.to_string());
    let (kind, worst) = (entry.kind.word().to_owned(), entry.bound.figure(entry.bytes));
    [entry.label(), kind, worst, figure.to_owned(), size, spare.unwrap_or_default()]
}
