use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "ResourceLifetime.InvalidRelease",
    cwe: 590,
    severity: Severity::Error,
    title: "Release of what was not allocated",
    explanation: "The pointer that is released is not the start of an allocated block: it points to a local, a global or a \
        literal, or it has been moved since the allocation.\n\n\
        Keep the pointer that the allocation returned, and release only that.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let Event::BadRelease { object, pointer, operand, ref misuse, .. } = *event else { return None };
    let (what, cwe) = match (misuse, query.object(object)) {
        (Misuse::NotAtStart(Some(offset)), _) => {
            (format!("is {} from the start of its block", count(*offset, "byte")), 761)
        }
        (Misuse::NotAtStart(None), _) => ("is not at the start of its block".to_owned(), 761),
        (Misuse::NotAllocated, Some(name)) => (format!("points to `{name}`, not to an allocated block"), 590),
        (Misuse::NotAllocated, None) => ("does not point to an allocated block".to_owned(), 590),
        _ => return None,
    };
    let name = query.pointer(pointer, operand);
    let draft =
        Draft::new(&RULE, format!("releases {}, which {what}", quoted(&name, "a pointer"))).subject(name).cwe(cwe);
    Some(
        draft
            .since(query.began(object))
            .note(query.acquired(object), "acquired here")
            .unless(query.is_library_business(object), Filter::Library),
    )
}
