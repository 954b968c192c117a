use super::prelude::*;
use super::uninitialised;

pub const RULE: Rule = Rule {
    id: "UninitializedLocalRead",
    cwe: 457,
    severity: Severity::Error,
    title: "Local read before it is set",
    explanation: "A local variable, or a part of one, is read on a path that has not set it. Bytes are followed through \
        pointers, callees and files, and a callee that sets its out-parameter only on success counts only there.\n\n\
        Initialise the variable, or test the callee's result before using it.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    match *event {
        Event::UninitialisedRead { what: Uninitialised::Memory { object, access }, since } => {
            uninitialised::draft(&RULE, object, access, since, query)
        }
        Event::UninitialisedRead { what: Uninitialised::Variable(variable), since } if !query.is_in_library() => {
            let name = query.variable(variable);
            Some(
                Draft::new(&RULE, format!("reads {} before it is set", quoted(&name, "a variable")))
                    .subject(name)
                    .since(since),
            )
        }
        _ => None,
    }
}
