//! The wording for a reference that a container has invalidated.

use super::prelude::*;
use crate::domain::{Stamp, Term, Value};
use crate::models::Invalidation;

/// `action` says what is done with the reference, and `pointer` is that, if it is known.
pub fn draft(
    rule: &'static Rule,
    action: String,
    pointer: Option<Value>,
    (object, since): (Term, Stamp),
    query: &Query,
) -> Option<Draft> {
    let (cause, is_affected) = query.invalidation(since, pointer)?;
    let container = quoted(&query.receiver_at(since), "a container");
    let (after, note, severity) = match cause {
        Invalidation::Destroyed => (format!("{container} has released its storage"), "released here", Severity::Error),
        Invalidation::Grown => {
            (format!("{container} has grown, which can move its elements"), "it grows here", Severity::Warning)
        }
        Invalidation::Replaced => {
            (format!("the contents of {container} have been replaced"), "replaced here", Severity::Warning)
        }
        Invalidation::Erased => (format!("{container} has erased its element"), "erased here", Severity::Error),
        Invalidation::Shortened | Invalidation::Moved => {
            (format!("{container} has changed"), "changed here", Severity::Warning)
        }
    };
    let draft = Draft::new(rule, format!("{action} after {after}")).about(object).whatever_callee();
    Some(draft.evidence(since, note).severity(severity).unless(!is_affected, Filter::Library))
}
