use super::invalidated;
use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "ResourceLifetime.UseAfterRelease",
    cwe: 416,
    severity: Severity::Error,
    title: "Resource used after its release",
    explanation: "Memory or a handle is used after it has been released, or a local or a temporary after its scope has ended. \
        Handing a released pointer to a function whose use of it is not known is a warning.\n\n\
        Release it after its last use, and keep no pointers into what a container or a string owns.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::Dead { access, object, since, out_of_scope, certain } = event else { return None };
    let name = query.pointer(access.pointer, access.operand).or_else(|| query.object(object));
    let used = format!(
        "{} {}",
        action(access, query, "uses"),
        quoted(&query.iterator(access).or(name.clone()), "a reference")
    );
    if let Some(draft) = invalidated::draft(&RULE, used, Some(access.pointer), (object, since), query) {
        return Some(draft.subject(name).severity(if certain { Severity::Error } else { Severity::Warning }));
    }
    let (after, note) = match query.object(object) {
        _ if !out_of_scope => ("it has been released".to_owned(), "released here"),
        Some(local) => (format!("the scope of `{local}` has ended"), "its scope ends here"),
        None => ("the temporary that it points to is gone".to_owned(), "the temporary is destroyed here"),
    };
    let message = format!("{} {} after {after}", action(access, query, "uses"), quoted(&name, "a pointer"));
    let draft = Draft::new(&RULE, message)
        .subject(name)
        .about(object)
        .whatever_callee()
        .note(query.acquired(object), "acquired here");
    let is_libraries = query.is_library_business(object)
        && query.arose_in_library(since)
        && !query.is_through_stale_handle(object, since);
    Some(
        draft
            .evidence(since, note)
            .severity(if certain { Severity::Error } else { Severity::Warning })
            .unless(is_libraries, Filter::Library),
    )
}
