use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "OutOfBoundsRead.MissingNullTerminator",
    cwe: 125,
    severity: Severity::Error,
    title: "String without a terminator",
    explanation: "A string function reads a buffer that has no terminator, so it runs on past the text. `strncpy` and `memcpy` \
        add none when the source fills the buffer.\n\n\
        Leave room for the terminator and write it.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::Unterminated { access, object, since } = event else { return None };
    let name = query.object(object).or_else(|| query.pointer(access.pointer, access.operand));
    let message = format!(
        "`{}` reads {} as a string, but it has no terminator",
        query.function(access.by?),
        quoted(&name, "a buffer")
    );
    Some(
        Draft::new(&RULE, message)
            .subject(name)
            .about(object)
            .since(since)
            .unless(query.is_library_business(object), Filter::Library),
    )
}
