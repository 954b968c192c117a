//! The wording that the rules for accesses out of bounds share.

use super::prelude::*;

/// Adds the grounds, unless they are too weak to speak on.
pub fn grounded(draft: Draft, fault: &Bounds, query: &Query) -> Option<Draft> {
    // A loop that something else may end first is suspect only if its own bound is off by one.
    let is_off_by_one = fault.excess <= fault.element.unwrap_or(1);
    let is_weak = matches!(fault.grounds, Grounds::LastIteration { sure: false, .. }) && !is_off_by_one;
    let name = fault.field.clone().or_else(|| query.object(fault.object));
    let draft = draft.subject(name).note(query.acquired(fault.object), "allocated here").on(fault.grounds);
    let draft = if query.number(fault.size).is_none() { draft.cause(query.acquired(fault.object)) } else { draft };
    Some(draft.unless(is_weak, Filter::OtherExit).unless(query.is_library_business(fault.object), Filter::Library))
}

pub fn draft(rule: &'static Rule, fault: &Bounds, query: &Query) -> Option<Draft> {
    let Bounds { access, object, element, before_start, excess, grounds, .. } = *fault;
    let name = fault.field.clone().filter(|name| !name.is_empty()).or_else(|| query.object(object));
    let otherwise = if query.is_literal(object) {
        "a literal"
    } else if query.region(object) == Region::Heap {
        "the block"
    } else {
        "the buffer"
    };
    let target = quoted(&name, otherwise);
    let verb = match access.mode {
        Mode::Write => can(grounds, "writes", "can write"),
        _ => can(grounds, "reads", "can read"),
    };
    let who = access.by.map_or(String::new(), |function| format!("`{}` ", query.function(function)));
    let (size, bytes) = (query.number(fault.size), query.number(access.bytes));
    let element = element.filter(|&element| access.by.is_none() && bytes == Some(element) && excess % element == 0);
    let element = element.filter(|_| fault.field.is_some() || !query.is_struct(object));
    let is_unbounded = excess >= 1 << 24;
    let message = match (size, element, &name) {
        _ if is_unbounded && before_start => format!("{who}{verb} before the start of {target}"),
        (_, Some(element), Some(name)) if before_start => {
            format!("{verb} `{name}[-{}]`, before its start", excess / element)
        }
        _ if before_start => format!("{who}{verb} {} before the start of {target}", count(excess, "byte")),
        (Some(size), ..) if is_unbounded => {
            format!("{who}{verb} past the end of {target}, which has {}", count(size, "byte"))
        }
        _ if is_unbounded => format!("{who}{verb} past the end of {target}"),
        (Some(size), Some(element), Some(name)) if size % element == 0 => {
            format!(
                "{verb} `{name}[{}]`, but {target} has {}",
                (size + excess) / element - 1,
                count(size / element, "element")
            )
        }
        (Some(size), ..) if bytes == Some(size + excess) => {
            format!("{who}{verb} {}, but {target} has {}", count(size + excess, "byte"), count(size, "byte"))
        }
        (Some(size), ..) => {
            format!("{who}{verb} {} past the end of {target}, which has {}", count(excess, "byte"), count(size, "byte"))
        }
        (None, ..) => format!("{who}{verb} {} past the end of {target}", count(excess, "byte")),
    };
    grounded(Draft::new(rule, message), fault, query)
}
