use super::prelude::*;
use crate::models::Invalidation;

pub const RULE: Rule = Rule {
    id: "UseAfterMove",
    cwe: 672,
    severity: Severity::Warning,
    title: "Container read after it was moved from",
    explanation: "A string or a container is read, copied or moved again after its value has been moved away. What it \
        holds then is unspecified, and mostly nothing. Giving it a new value, or adding to it, is not reported.\n\n\
        Move it at its last use, or copy it.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::Dead { object, since, .. } = event else { return None };
    query.invalidation(since, None).filter(|found| found.0 == Invalidation::Moved)?;
    let name = query.moved_at(since);
    let message =
        format!("uses {} after its value has been moved away", quoted(&name.clone().flatten(), "a container"));
    let draft = Draft::new(&RULE, message).about(object).whatever_callee().evidence(since, "moved from here");
    // A callee that takes a member's value away may leave it empty on purpose.
    Some(draft.unless(name.is_none(), Filter::Caution).subject(name.flatten()))
}
