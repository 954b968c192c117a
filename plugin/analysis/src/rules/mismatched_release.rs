use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "ResourceLifetime.MismatchedRelease",
    cwe: 762,
    severity: Severity::Error,
    title: "Released by the wrong function",
    explanation: "A resource is released by a function of another family than the one that acquired it: `free` after `new`, \
        `delete` after `new[]`, `free` after `fopen`. So is an object that is deleted through a base class \
        with no virtual destructor.\n\n\
        Use the function that pairs with the acquisition.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let Event::BadRelease { object, pointer, operand, ref family, misuse: Misuse::WrongFamily(ref own) } = *event
    else {
        return through_base(event, query);
    };
    let name = query.pointer(pointer, operand).or_else(|| query.object(object));
    let message = format!(
        "{} comes from `{}`, but is released as if it came from `{}`",
        quoted(&name, "a resource"),
        own.name,
        family.name
    );
    Some(Draft::new(&RULE, message).subject(name).evidence(query.acquired(object), "acquired here"))
}

fn through_base(event: &Event, query: &Query) -> Option<Draft> {
    let Event::BadRelease { object, pointer, operand, misuse: Misuse::WrongSize { made, stated }, .. } = *event else {
        return None;
    };
    let name = query.pointer(pointer, operand).or_else(|| query.object(object));
    let (what, size) = (quoted(&name, "an object"), count(made, "byte"));
    let message = format!("{what} has {size}, but is deleted as a type of {stated} with no virtual destructor");
    Some(Draft::new(&RULE, message).subject(name).evidence(query.acquired(object), "made here"))
}
