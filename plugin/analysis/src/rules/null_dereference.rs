use super::prelude::*;
use crate::program::Belief;

pub const RULE: Rule = Rule {
    id: "NullPointerDereference",
    cwe: 476,
    severity: Severity::Error,
    title: "Null pointer dereferenced",
    explanation: "A pointer is used on a path where it is null: it was set so, a test found it so, or a callee returned it. A \
        pointer that is used and only then tested is a warning, since one of the two is wrong. So is using a call's \
        result with no test, where the call can give null and most of the program's other such calls are tested; for a lookup in the program's own data that is advice.\n\n\
        Test the pointer before its first use, and leave the function where it is null.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::Null { access, cause, filter } = event else { return tested_late(event, query) };
    let name = query.pointer(access.pointer, access.operand);
    let is = if matches!(cause, Null::Assigned(_) | Null::Tested(_)) { "is" } else { "may be" };
    let message = format!("{} {}, which {is} null", action(access, query, "dereferences"), quoted(&name, "a pointer"));
    let draft = filter.into_iter().fold(Draft::new(&RULE, message).subject(name), |draft, it| draft.unless(true, it));
    Some(match cause {
        Null::Assigned(set) => draft
            .evidence(set, "it becomes null here")
            .unless(query.is_in_library() && (set == 0 || query.arose_in_library(set)), Filter::Library),
        Null::Tested(test) => draft.evidence(test, "this test finds it null").cause(test),
        Null::Exhausted(test) => {
            draft.evidence(test, "the loop can end with it null").cause(test).severity(Severity::Warning)
        }
        Null::Returned { call, callee, why } => {
            let (own, allocations) = query.beliefs(callee);
            let is_expected = match why {
                Failure::Allocation => own >= Belief::Likely || own == Belief::Open && allocations >= Belief::Likely,
                Failure::Input => true,
                Failure::Shown => own >= Belief::Open,
                Failure::Possible => own == Belief::Strong,
            };
            let draft = draft.evidence(call, format!("`{}` can return null", query.function(callee))).cause(call);
            let draft = draft.unless(query.arose_in_library(call), Filter::Library);
            match why {
                Failure::Allocation if !is_expected => draft.severity(Severity::Info).cwe(690),
                Failure::Input => draft.severity(Severity::Warning),
                // Those who leave out the test of a lookup mostly know that their data holds what they look for.
                Failure::Shown | Failure::Possible
                    if (own > Belief::Open || query.is_in_callee())
                        && !query.acquires(callee)
                        && query.searches(callee) =>
                {
                    draft.severity(Severity::Info).believing(callee).unless(!is_expected, Filter::Unbelieved)
                }
                _ => draft.severity(Severity::Warning).believing(callee).unless(!is_expected, Filter::Unbelieved),
            }
        }
    })
}

fn tested_late(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::TestedAfterUse { operand, used } = event else { return None };
    let name = query.expression(operand);
    let message = format!("{} is tested for null after it has been dereferenced", quoted(&name, "this pointer"));
    Some(Draft::new(&RULE, message).subject(name).note(used, "dereferenced here").severity(Severity::Warning))
}
