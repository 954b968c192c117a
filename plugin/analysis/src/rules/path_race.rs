use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "TOCTOU.PathCheckThenUse",
    cwe: 367,
    severity: Severity::Warning,
    title: "Path tested, then used",
    explanation: "A path from outside input is tested with a function such as `access` or `stat`, and then opened. The file \
        can be replaced in between. For any other path this is advice.\n\n\
        Open the file first, and test the descriptor with `fstat`.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::PathRaced { operand, tested, tester, by, taint } = event else { return None };
    let (name, tester, by) = (query.expression(operand), query.function(tester), query.function(by));
    let message = format!("`{by}` uses {}, which may be another file than `{tester}` tested", quoted(&name, "a path"));
    let draft = Draft::new(&RULE, message).subject(name).evidence(tested, "tested here");
    Some(match taint {
        Some(entered) => draft.note(entered, "outside input enters here"),
        None => draft.severity(Severity::Info),
    })
}
