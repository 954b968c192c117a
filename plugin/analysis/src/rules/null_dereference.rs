use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "NullPointerDereference",
    cwe: 476,
    severity: Severity::Error,
    title: "Null pointer dereferenced",
    explanation: "A pointer is used on a path where it is null: it was set so, a test found it so, or a callee returned it. A \
        pointer that is used and only then tested is a warning, since one of the two is wrong. Using an allocation \
        without testing it is advice.\n\n\
        Test the pointer before its first use, and leave the function where it is null.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::Null { access, cause } = event else { return tested_late(event, query) };
    let name = query.pointer(access.pointer, access.operand);
    let is = if matches!(cause, Null::Assigned(_) | Null::Tested(_)) { "is" } else { "may be" };
    let message = format!("{} {}, which {is} null", action(access, query, "dereferences"), quoted(&name, "a pointer"));
    let draft = Draft::new(&RULE, message).subject(name);
    Some(match cause {
        Null::Assigned(set) if query.is_in_library() && (set == 0 || query.arose_in_library(set)) => return None,
        Null::Assigned(set) => draft.evidence(set, "it becomes null here"),
        Null::Tested(test) => draft.evidence(test, "this test finds it null"),
        Null::Exhausted(test) => draft.evidence(test, "the loop can end with it null").severity(Severity::Warning),
        Null::Returned(..) if query.is_in_library() => return None,
        Null::Returned(call, callee) => {
            draft.evidence(call, format!("`{}` can return null", query.function(callee))).severity(Severity::Warning)
        }
        Null::Unchecked(made) => {
            draft.evidence(made, "this can fail, and is not tested").severity(Severity::Info).cwe(690)
        }
    })
}

fn tested_late(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::TestedAfterUse { operand, used } = event else { return None };
    let name = query.expression(operand);
    let message = format!("{} is tested for null after it has been dereferenced", quoted(&name, "this pointer"));
    Some(Draft::new(&RULE, message).subject(name).note(used, "dereferenced here").severity(Severity::Warning))
}
