//! The wording that the rules for reads of uninitialised memory share.

use super::prelude::*;
use crate::domain::{Stamp, Term};

pub fn draft(rule: &'static Rule, object: Term, access: Access, since: Stamp, query: &Query) -> Option<Draft> {
    let name = query.object(object);
    let what = query.place(access).or(name.clone());
    let who = access.by.map_or(String::new(), |function| format!("`{}` ", query.function(function)));
    let message = format!("{who}reads {} before it is set", quoted(&what, "memory"));
    // The library moves and swaps objects whose parts may rightly be uninitialised.
    let is_libraries = query.is_library_business(object) || query.is_in_library() && !query.is_scalar(object);
    let draft =
        Draft::new(rule, message).subject(name).about(object).since(since).unless(is_libraries, Filter::Library);
    Some(if query.has_guessed_outcome(since) { draft.severity(Severity::Info) } else { draft })
}
