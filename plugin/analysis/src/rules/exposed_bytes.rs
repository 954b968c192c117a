use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "InformationExposure.UninitializedStackBytes",
    cwe: 200,
    severity: Severity::Warning,
    title: "Unset bytes leave the program",
    explanation: "A buffer goes to an output function while some of its bytes, padding included, have not been set. They hold \
        earlier data of the program, which the receiver then sees.\n\n\
        Clear the whole buffer with `memset` before filling it.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::UninitialisedSent { access, object, bytes, since } = event else { return None };
    let (name, by) = (query.object(object), query.function(access.by?));
    let which =
        bytes.single().map_or(format!("bytes {} to {} have", bytes.low, bytes.high), |byte| format!("byte {byte} has"));
    let message = format!("`{by}` sends {}, whose {which} not been set", quoted(&name, "a buffer"));
    Some(Draft::new(&RULE, message).subject(name).about(object).since(since))
}
