use super::invalidated;
use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "ResourceLifetime.ReleasedHandleEscapes",
    cwe: 416,
    severity: Severity::Error,
    title: "Released pointer is returned",
    explanation: "A function returns a pointer that it has already released, so whatever its caller does with it is a use \
        after release.\n\n\
        Return null on that path, or do not release it.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::ReleasedEscapes { object, released } = event else { return None };
    if let Some(draft) = invalidated::draft(&RULE, "returns a reference".to_owned(), None, (object, released), query) {
        return Some(draft);
    }
    let name = query.object(object);
    let message = format!("returns {} after it has been released", quoted(&name, "a pointer"));
    Some(Draft::new(&RULE, message).subject(name).evidence(released, "released here"))
}
