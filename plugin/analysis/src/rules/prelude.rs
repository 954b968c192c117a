//! What every rule uses.

pub use crate::engine::event::*;
pub use crate::heap::Region;
pub use crate::report::{Draft, Query};
pub use coretrace_finding::{Rule, Severity};

/// The name in backquotes, or else a description.
pub fn quoted(name: &Option<String>, otherwise: &str) -> String {
    name.as_ref().map_or_else(|| otherwise.to_owned(), |name| format!("`{name}`"))
}

pub fn count(amount: i64, unit: &str) -> String {
    format!("{amount} {unit}{}", if amount == 1 { "" } else { "s" })
}

pub fn can(grounds: Grounds, certain: &'static str, possible: &'static str) -> &'static str {
    if grounds.is_certain() { certain } else { possible }
}

/// The start of a sentence about an access, up to the pointer.
pub fn action(access: Access, query: &Query, directly: &str) -> String {
    access.by.map_or_else(|| directly.to_owned(), |function| given(&query.function(function)))
}

/// The same, where a function makes the access.
pub fn given(function: &str) -> String {
    match function.split_once("_iterator::") {
        Some((_, "operator++")) => "advances".to_owned(),
        Some(_) => "dereferences".to_owned(),
        None => format!("`{function}` is given"),
    }
}
