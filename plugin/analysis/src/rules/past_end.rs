use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "OutOfBoundsRead.PastEnd",
    cwe: 125,
    severity: Severity::Warning,
    title: "Read past the end that the code tests for",
    explanation: "A function tests its reads of a buffer against a length, an end pointer or the terminator, and on one path \
                  reads beyond that: after a loop that can stop at the end, or after stepping over a byte that was never \
                  tested. The same goes for `text[strlen(text) - 1]` of a text that can be empty. Stepping over a byte \
                  and an empty text are advice unless the text is outside input, since the data often rules them out.\n\n\
                  Test for the end again after each step, before the read.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::PastEnd { access, test, is_string, is_found, is_tainted } = event else {
        return before_start(event, query);
    };
    let name = query.place(access).or_else(|| query.pointer(access.pointer, access.operand));
    let end = if is_string { "the string's terminator" } else { "the end that is tested for" };
    let message = format!("{} {}, which can lie past {end}", action(access, query, "reads"), quoted(&name, "a byte"));
    let note = if is_found { "this test finds the end" } else { "this test covers only an earlier byte" };
    Some(
        Draft::new(&RULE, message)
            .subject(name)
            .evidence(test, note)
            .cause(test)
            .severity(if is_found && !is_string || is_tainted { Severity::Warning } else { Severity::Info }),
    )
}

fn before_start(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::BeforeStart { access, grounds } = event else { return None };
    let name = query.place(access).or_else(|| query.pointer(access.pointer, access.operand));
    let verb = if access.mode == Mode::Write { "writes" } else { "reads" };
    let message =
        format!("{verb} {}, which lies before the start if the text is empty", quoted(&name, "the last byte"));
    let draft = Draft::new(&RULE, message).subject(name).cwe(if access.mode == Mode::Write { 124 } else { 127 });
    Some(if grounds.is_certain() { draft.since(1).severity(Severity::Info) } else { draft.on(grounds) })
}
