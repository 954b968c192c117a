use super::invalidated;
use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "ResourceLifetime.ReleasedHandleEscapes",
    cwe: 416,
    severity: Severity::Error,
    title: "Released pointer is returned",
    explanation: "A function returns a pointer that it has already released, so whatever its caller does with it is a use \
        after release. It is a warning if the pointer is left in a member that other paths replace, or in a new \
        object.\n\n\
        Return null on that path, or do not release it.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::ReleasedEscapes { object, released, is_linked } = event else { return dangling(event, query) };
    if let Some(draft) = invalidated::draft(&RULE, "returns a reference".to_owned(), None, (object, released), query) {
        return Some(draft);
    }
    let name = query.object(object);
    if is_linked {
        let message =
            format!("returns with {} released, though a new object still points to it", quoted(&name, "a block"));
        return Some(
            Draft::new(&RULE, message).subject(name).evidence(released, "released here").severity(Severity::Warning),
        );
    }
    let message = format!("returns {} after it has been released", quoted(&name, "a pointer"));
    Some(Draft::new(&RULE, message).subject(name).evidence(released, "released here"))
}

fn dangling(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::Dangling { object, address, released, replaced } = event else { return None };
    let name = query.member(address);
    let message = format!("returns with {} still pointing to what has been released", quoted(&name, "a member"));
    let draft = Draft::new(&RULE, message).subject(name).about(object).severity(Severity::Warning);
    Some(draft.evidence(released, "released here").note(replaced, "another path replaces it here"))
}
