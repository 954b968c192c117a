//! Faults in locking, planted in source text.

use regex::{Captures, Regex};
use std::ops::Range;
use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// A function no longer takes or releases one lock.
    DropLock,
    /// One of a function's several releases of a lock is gone.
    DropUnlock,
    /// Two locks that a function holds together are taken the other way round.
    SwapLocks,
}

/// A call of a function whose name ends so, or of a method, with the lock in group 1 or 2.
fn call(functions: &str, method: &str) -> Regex {
    let text = format!(r"\b\w*(?:{functions})\(((?:[^()]|\([^()]*\))*)\)|([\w>.-]+?)(?:\.|->){method}\(\)");
    Regex::new(&text).expect("the pattern is valid")
}

static LOCK: LazyLock<Regex> = LazyLock::new(|| call("mutex_lock|mutex_enter|rdlock|wrlock", "Lock"));
static UNLOCK: LazyLock<Regex> = LazyLock::new(|| call(r"mutex_unlock|mutex_leave|rwlock_\w*unlock", "Unlock"));
static GUARD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^\s+\w*Lock \w+\(&.*\);").expect("the pattern is valid"));

fn operand<'t>(call: &Captures<'t>) -> &'t str {
    call.get(1).or(call.get(2)).map_or("", |found| found.as_str())
}

/// From a line to the end of its function, which is the next brace that is indented like a definition.
fn rest_of_function(lines: &[String], line: usize) -> Range<usize> {
    let start = lines[..line].iter().rposition(|text| text.starts_with(|first: char| first.is_ascii_alphabetic()));
    let in_class = start.is_some_and(|start| lines[start].starts_with("class "));
    let ends = |text: &String| text.starts_with('}') || in_class && text.starts_with("  }");
    line..lines[line..].iter().position(ends).map_or(lines.len(), |length| line + length + 1)
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::DropLock, Self::DropUnlock, Self::SwapLocks];

    /// The changed lines, if a lock is taken on this one and the fault fits. No line moves.
    pub fn plant(self, lines: &[String], line: usize) -> Option<Vec<String>> {
        let mut body = lines[rest_of_function(lines, line)].to_vec();
        if GUARD.is_match(&body[0]) {
            body[0].clear();
            return (self == Self::DropLock).then_some(body);
        }
        let first = LOCK.captures(&lines[line])?;
        let is_on_lock =
            |pattern: &Regex, text: &str| pattern.captures(text).is_some_and(|it| operand(&it) == operand(&first));
        let releases: Vec<_> = (0..body.len()).filter(|&at| is_on_lock(&UNLOCK, &body[at])).collect();
        match self {
            Self::DropLock if !releases.is_empty() => {
                for (pattern, at) in [&*LOCK, &*UNLOCK]
                    .into_iter()
                    .flat_map(|it| (0..=releases[releases.len() - 1]).map(move |at| (it, at)))
                {
                    if is_on_lock(pattern, &body[at]) {
                        body[at] = pattern.replace(&body[at], "0").into_owned();
                    }
                }
            }
            Self::DropUnlock if releases.len() > 1 => {
                body[releases[0]] = UNLOCK.replace(&body[releases[0]], "0").into_owned()
            }
            Self::SwapLocks => {
                let at =
                    (1..*releases.first()?).find(|&at| LOCK.is_match(&body[at]) && !is_on_lock(&LOCK, &body[at]))?;
                // Past a directive, the second lock may not be compiled at all.
                body[..at].iter().all(|text| !text.trim_start().starts_with('#')).then_some(())?;
                let second = LOCK.find(&lines[line + at])?.as_str();
                body[0] = body[0].replace(&first[0], second);
                body[at] = body[at].replace(second, &first[0]);
            }
            _ => return None,
        }
        Some(body)
    }
}

/// Whether a line takes a lock, outside any macro's definition.
pub fn is_site(text: &str) -> bool {
    text.starts_with([' ', '\t']) && !text.contains(['#', '\\']) && (LOCK.is_match(text) || GUARD.is_match(text))
}
