use super::prelude::*;
use super::uninitialised;

pub const RULE: Rule = Rule {
    id: "UninitializedHeapRead",
    cwe: 457,
    severity: Severity::Error,
    title: "Allocated memory read before it is set",
    explanation: "Bytes of a block from `malloc` or `new` are read before anything has been written to them. They hold \
        whatever the block held before.\n\n\
        Set them first, or allocate with `calloc`.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::UninitialisedRead { what: Uninitialised::Memory { object, access }, since } = event else {
        return None;
    };
    let draft =
        uninitialised::draft(&RULE, object, access, since, query).filter(|_| query.region(object) == Region::Heap)?;
    Some(draft.note(query.acquired(object), "allocated here"))
}
