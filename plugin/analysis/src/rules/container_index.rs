use super::prelude::*;

pub const RULE: Rule = Rule {
    id: "Container.IndexOutOfRange",
    cwe: 125,
    severity: Severity::Error,
    title: "Index outside a container",
    explanation: "`[]` is given an index that is not below the size of its vector, string, array, deque or view, or below the count of a `counted_by` array. Room that \
        `reserve` has made holds no elements. The result of a `find` that was not compared with `npos` is a warning.\n\n\
        Keep the index below `size()`, or use `at()`.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::BadIndex { count: size, fault, grounds, filter } = event else { return None };
    let name = query.receiver();
    let (container, is) = (quoted(&name, "a container"), can(grounds, "is", "can be"));
    let message = match (fault, query.number(size)) {
        (BadIndex::NotFound, _) => format!("the index into {container} is `npos` if the search finds nothing"),
        (BadIndex::Negative, _) => format!("the index into {container} {is} negative"),
        (BadIndex::TooLarge, Some(size)) => {
            format!("the index {is} past the end of {container}, which has {}", count(size, "element"))
        }
        (BadIndex::TooLarge, None) => format!("the index {is} past the end of {container}"),
    };
    let draft = Draft::new(&RULE, message).subject(name).cwe(if query.writes_result() { 787 } else { 125 });
    let draft = match fault {
        BadIndex::NotFound => draft.evidence(grounds.since(), "searched here").severity(Severity::Warning),
        _ => draft.on(grounds),
    };
    Some(filter.into_iter().fold(draft, |draft, filter| draft.unless(true, filter)))
}
