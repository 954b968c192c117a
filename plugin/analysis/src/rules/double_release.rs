use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "ResourceLifetime.DoubleRelease",
    cwe: 415,
    severity: Severity::Error,
    title: "Resource released twice",
    explanation: "A second release corrupts the allocator, or closes a descriptor that by then belongs to something else.\n\n\
        Give the resource one owner, or set the pointer to null when releasing it.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::BadRelease { object, pointer, operand, misuse: Misuse::Again(first), .. } = event else { return None };
    let name = query.pointer(pointer, operand).or_else(|| query.object(object));
    let draft = Draft::new(&RULE, format!("{} is released a second time", quoted(&name, "a resource")))
        .subject(name)
        .about(object)
        .whatever_callee();
    let is_libraries = query.is_library_business(object) && query.arose_in_library(first);
    Some(
        draft
            .note(query.acquired(object), "acquired here")
            .evidence(first, "first released here")
            .unless(is_libraries, Filter::Library),
    )
}
