use super::prelude::*;
use super::stack_block::describe;

pub const RULE: Rule = Rule {
    id: "AllocaUserControlled",
    cwe: 789,
    severity: Severity::Warning,
    title: "Outside input sizes a stack block",
    explanation: "Outside input sets the size of an `alloca` block or a variable-length array, and can make it negative or \
        larger than an eighth of the stack. Neither can fail: the stack pointer just moves past the end.\n\n\
        Test the size against both limits first, or take the memory from the heap.",
};

pub fn check(event: &Event, query: &Query) -> Option<Draft> {
    let &Event::LargeStackBlock { count, is_array, bytes, grounds: grounds @ Grounds::Taint(_), .. } = event else {
        return None;
    };
    let (block, name) = describe(count, is_array, query);
    let reach = if bytes < i32::MAX.into() { format!("up to {bytes} bytes") } else { "without a limit".to_owned() };
    let message = format!("outside input sets the size of {block}, {reach}");
    (!query.is_in_library()).then(|| Draft::new(&RULE, message).subject(name).on(grounds))
}
