//! The wording that the rules for the C++ library's preconditions share.

use super::prelude::*;
use crate::models::Precondition;

/// `state` says what is wrong with the object, and `set` how it came to be so.
pub fn draft(rule: &'static Rule, wanted: Precondition, state: &str, event: &Event, query: &Query) -> Option<Draft> {
    let &Event::Unmet { precondition, by, cause, is_certain, filter } = event else { return None };
    let name = query.receiver().filter(|_| precondition == wanted);
    let (since, note) = match cause {
        Null::Tested(test) => (test, format!("this test finds it {state}")),
        Null::Exhausted(test) => (test, format!("the loop can end with it {state}")),
        Null::Assigned(set) | Null::Returned { call: set, .. } => (set, format!("it is {state} from here on")),
    };
    let is_certain = is_certain && !matches!(cause, Null::Exhausted(_));
    let (is, function) = (if is_certain { "is" } else { "may be" }, query.function(by));
    let message = match precondition {
        Precondition::Position => {
            let iterator = name.clone().filter(|_| function.contains("_iterator::"));
            format!("{} {}, which {is} {state}", given(&function), quoted(&iterator, "an iterator"))
        }
        _ => format!("`{function}` is called on {}, which {is} {state}", quoted(&name, "an object")),
    };
    let draft = Draft::new(rule, message).subject(name).evidence(since, note).cause(since);
    let draft = draft.severity(if is_certain { Severity::Error } else { Severity::Warning });
    (precondition == wanted).then(|| filter.into_iter().fold(draft, |draft, filter| draft.unless(true, filter)))
}
