//! C++ symbol names as people write them.

use coretrace_finding::words::bare_name;

/// Without parameters, template arguments and the library's inline namespace.
pub fn short(name: &str) -> String {
    let qualified = bare_name(name);
    let (scope, operator) = qualified.split_at(qualified.find("operator").unwrap_or(qualified.len()));
    let mut depth = 0;
    let outside_brackets = |&character: &char| {
        depth += i32::from(character == '<');
        let keep = depth == 0;
        depth -= i32::from(character == '>');
        keep
    };
    scope.chars().filter(outside_brackets).collect::<String>().replace("__cxx11::", "") + operator
}

pub fn is_constructor_or_destructor(name: &str) -> bool {
    if !name.starts_with("_Z") {
        return false;
    }
    let short = short(name);
    let mut parts = short.rsplit("::");
    parts.next().zip(parts.next()).is_some_and(|(function, class)| function.trim_start_matches('~') == class)
}

pub fn is_constructor(name: &str) -> bool {
    (name.contains("C1") || name.contains("C2")) && is_constructor_or_destructor(name) && !short(name).contains('~')
}
