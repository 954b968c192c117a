//! Compares a file as two preprocessors leave it. The facts are made by clang, and the build's compiler may take other
//! branches of `#if`, in which pointers are set to other functions.

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// Compilers spell their own types differently.
const TYPE_WORDS: [&str; 8] = ["char", "short", "int", "long", "signed", "unsigned", "void", "const"];

/// What the build's compiler sees, and clang does not.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unseen {
    /// The names that may be functions, and are used as values.
    pub names: Vec<String>,
    pub statements: Vec<Statement>,
}

/// A statement, or a declaration that has a value or a size.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Statement {
    /// Without its folder.
    pub file: String,
    pub lines: RangeInclusive<u32>,
    /// The name that an assignment starts with.
    pub assigned: Option<String>,
}

/// Each line of the text that is no directive, with its file, its number and whether it lies in a system header.
fn lines(text: &str) -> impl Iterator<Item = (&str, u32, bool, &str)> {
    let (mut file, mut number, mut is_system) = ("", 0, false);
    text.lines().filter_map(move |line| {
        number += 1;
        let Some(marker) = line.strip_prefix('#') else { return Some((file, number - 1, is_system, line)) };
        // The flag 3 of a line marker means a system header.
        let (place, flags) = marker.rsplit_once('"').filter(|_| !marker.starts_with("pragma"))?;
        let (next, path) = place.split_once('"')?;
        (file, number, is_system) = (path.rsplit('/').next()?, next.trim().parse().ok()?, flags.contains('3'));
        None
    })
}

/// The statements outside system headers, each with the names and the integers that it is made of.
fn statements(text: &str) -> Vec<(Vec<String>, Statement)> {
    let (mut found, mut words, mut first, mut depth) = (Vec::new(), Vec::<String>::new(), 0, 0);
    for (file, number, _, line) in lines(text).filter(|line| !line.2) {
        let pieces = line.split('"').step_by(2).flat_map(|code| code.split_inclusive(|letter| !is_name(letter)));
        for piece in pieces {
            let word = piece.trim_end_matches(|letter| !is_name(letter));
            first = if words.is_empty() { number } else { first };
            if word.starts_with(|letter: char| letter.is_ascii_digit()) {
                words.extend(super::isa::number(word.trim_end_matches(['u', 'U', 'l', 'L'])).map(|it| it.to_string()));
            } else if word.trim_matches('_') == "asm" {
                words.push("asm".to_owned());
            } else if !word.is_empty() && !word.starts_with("__") && !TYPE_WORDS.contains(&word) {
                words.push(word.to_owned());
            }
            match &piece[word.len()..] {
                sign @ ("=" | "[") => words.push(sign.to_owned()),
                end @ (";" | "{" | "}") => {
                    let words = std::mem::take(&mut words);
                    let has = |wanted: &str| words.iter().any(|word| word == wanted);
                    if (depth > 0 && !words.is_empty() || has("=") || has("[")) && !has("asm") {
                        let assigned = words.first().filter(|_| has("=")).cloned();
                        found.push((words, Statement { file: file.to_owned(), lines: first..=number, assigned }));
                    }
                    depth += i32::from(end == "{") - i32::from(end == "}");
                }
                _ => {}
            }
        }
    }
    found
}

/// How often each name stands uncalled after each other name, outside system headers; and the names before a `(`.
#[derive(Default)]
struct Uses<'a> {
    bare: FxHashMap<(&'a str, &'a str), usize>,
    called: FxHashSet<&'a str>,
}

fn uses(text: &str) -> Uses<'_> {
    let (mut uses, mut last) = (Uses::default(), "");
    for (_, _, is_system, line) in lines(text) {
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

/// What `theirs` has and `ours` has not.
pub fn unseen_uses(theirs: &str, ours: &str) -> Unseen {
    let mut seen: FxHashMap<Vec<String>, usize> = FxHashMap::default();
    statements(ours).into_iter().for_each(|(words, _)| *seen.entry(words).or_default() += 1);
    let mut unseen = Vec::new();
    for (words, statement) in statements(theirs) {
        match seen.get_mut(&words).filter(|count| **count > 0) {
            Some(count) => *count -= 1,
            None => unseen.push(statement),
        }
    }
    let (theirs, ours) = (uses(theirs), uses(ours));
    let is_unseen = |(pair, count): &(&(&str, &str), &usize)| {
        theirs.called.contains(pair.1) && ours.bare.get(*pair).is_none_or(|seen| seen < count)
    };
    let names: BTreeSet<_> = theirs.bare.iter().filter(is_unseen).map(|(pair, _)| pair.1).collect();
    Unseen { names: names.into_iter().map(str::to_owned).collect(), statements: unseen }
}
