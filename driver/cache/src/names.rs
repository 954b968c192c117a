//! The names under which a compile may have looked for a file.

use rustc_hash::FxHashMap;
use std::ffi::OsStr;
use std::path::Path;

/// Each word of a file's directives that could name a file. It takes those of `#define` and `#if` too, since a name
/// may reach `#include` or `__has_include` through a macro.
pub(crate) fn in_directives(text: &[u8]) -> Vec<String> {
    let (mut names, mut goes_on) = (Vec::new(), false);
    for line in
        String::from_utf8_lossy(text).trim_start_matches('\u{feff}').split(['\n', '\r']).filter(|it| !it.is_empty())
    {
        if goes_on || line.trim_start().starts_with('#') {
            names.extend(in_line(line));
            goes_on = line.trim_end().ends_with('\\');
        }
    }
    names.sort_unstable();
    names.dedup();
    names
}

/// What is quoted, what is in angle brackets, and each word with a header's ending.
pub(crate) fn in_line(line: &str) -> impl Iterator<Item = String> {
    let quoted = line.split('"').skip(1).step_by(2);
    let angled = line.split('<').skip(1).filter_map(|rest| Some(rest.split_once('>')?.0));
    let words = line.split(|letter: char| letter.is_whitespace() || "(),=\"<>".contains(letter));
    let words = words.filter(|word| word.rsplit_once('.').is_some_and(|(_, end)| end.starts_with(['h', 'H'])));
    let is_name =
        |name: &&str| !name.is_empty() && !name.starts_with(' ') && !name.contains(['%', '\\', '(', ',', '\0']);
    quoted.chain(angled).chain(words).filter(is_name).map(str::to_owned)
}

/// Names, by their parts.
#[derive(Default)]
pub(crate) struct Tree<'a> {
    pub is_name: bool,
    pub below: FxHashMap<&'a OsStr, Tree<'a>>,
}

impl<'a> Tree<'a> {
    pub fn of(names: &'a [String]) -> Self {
        let mut root = Self::default();
        for name in names {
            let parts = Path::new(name).iter().filter(|part| *part != ".");
            parts.fold(&mut root, |tree, part| tree.below.entry(part).or_default()).is_name = true;
        }
        root
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_found_however_it_reaches_the_preprocessor() {
        let text = "#include \"../a b.h\"\r\n # if HAS(<v>) && \\\r\n __has_include(STR(d/e.hpp))\nf(\"no.h\");\n";
        assert_eq!(super::in_directives(text.as_bytes()), ["../a b.h", "b.h", "d/e.hpp", "v"]);
    }
}
