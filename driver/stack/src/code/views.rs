//! Compares a file as two preprocessors leave it. The facts are made by clang, and the build's compiler may take other
//! branches of `#if`, in which pointers are set to other functions.

use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;

/// How often each name stands uncalled after each other name, outside system headers; and the names before a `(`.
#[derive(Default)]
struct Uses<'a> {
    bare: FxHashMap<(&'a str, &'a str), usize>,
    called: FxHashSet<&'a str>,
}

fn uses(text: &str) -> Uses<'_> {
    let (mut uses, mut is_system, mut last) = (Uses::default(), false, "");
    for line in text.lines() {
        if let Some(marker) = line.strip_prefix('#') {
            // The flag 3 of a line marker means a system header. GCC sets it for such a header's macros too.
            if let Some((_, flags)) = marker.rsplit_once('"').filter(|_| !marker.starts_with("pragma")) {
                is_system = flags.contains('3');
            }
            continue;
        }
        for code in line.split('"').step_by(2) {
            let mut rest = code;
            while let Some(start) = rest.find(is_name) {
                let (name, after) =
                    rest[start..].split_at(rest[start..].find(|it| !is_name(it)).unwrap_or(rest.len() - start));
                rest = after;
                if name.starts_with(|letter: char| letter.is_ascii_digit()) {
                    continue;
                }
                if after.trim_start().starts_with('(') {
                    uses.called.insert(name);
                } else if !is_system {
                    *uses.bare.entry((last, name)).or_default() += 1;
                    // Compilers spell their own types and constants differently.
                    last = if name.starts_with("__") { last } else { name };
                }
            }
        }
    }
    uses
}

fn is_name(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// The names that may be functions, and that `theirs` uses as values where `ours` does not.
pub fn unseen_uses(theirs: &str, ours: &str) -> Vec<String> {
    let (theirs, ours) = (uses(theirs), uses(ours));
    let is_unseen = |(pair, count): &(&(&str, &str), &usize)| {
        theirs.called.contains(pair.1) && ours.bare.get(*pair).is_none_or(|seen| seen < count)
    };
    let names: BTreeSet<_> = theirs.bare.iter().filter(is_unseen).map(|(pair, _)| pair.1).collect();
    names.into_iter().map(str::to_owned).collect()
}
