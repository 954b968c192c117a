//! Which files a compile read.

use coretrace_compdb::{Kind, Unit};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// The input of a compile whose source comes by `-include`.
pub const NO_INPUT: &str = "/dev/null";

/// Have a compile write the list.
pub fn flags(depfile: &Path) -> Vec<OsString> {
    vec!["-MD".into(), "-MF".into(), depfile.into(), "-MT".into(), "facts".into()]
}

/// `None` if clang did not say.
pub fn files_read(depfile: &Path, unit: &Unit, command: &[String]) -> Option<Vec<PathBuf>> {
    let mut names = match unit.kind {
        Kind::Ir => Vec::new(),
        _ => prerequisites(&std::fs::read_to_string(depfile).ok()?)?,
    };
    // Clang lists neither response files nor compiled modules.
    if command.iter().any(|word| word.starts_with("-fprebuilt-module-path=")) {
        return None;
    }
    let unlisted = |word: &String| {
        let module = || word.strip_prefix("-fmodule-file=")?.rsplit('=').next();
        word.strip_prefix('@').or_else(module).map(str::to_owned)
    };
    names.retain(|name| name != NO_INPUT);
    names.extend(command.iter().filter_map(unlisted));
    let mut files: Vec<_> = names.iter().map(|name| unit.directory.join(name)).chain([unit.source.clone()]).collect();
    files.sort_unstable_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    files.dedup();
    Some(files)
}

/// Of a Makefile's one rule.
fn prerequisites(rule: &str) -> Option<Vec<String>> {
    let mut names = vec![String::new()];
    let mut letters = rule.split_once(": ")?.1.chars().peekable();
    while let Some(letter) = letters.next() {
        let escaped = letters.next_if(|&next| matches!((letter, next), ('\\', ' ' | '#' | '\n') | ('$', '$')));
        match (letter, escaped) {
            (' ' | '\n', None) | (_, Some('\n')) => names.push(String::new()),
            _ => names.last_mut()?.push(escaped.unwrap_or(letter)),
        }
    }
    names.retain(|name| !name.is_empty());
    Some(names)
}

#[cfg(test)]
mod tests {
    #[test]
    fn names_are_unescaped() {
        let names = super::prerequisites("facts: /a\\ b/x.c \\\n  /c\\#/$$d.h é.h\n").unwrap();
        assert_eq!(names, ["/a b/x.c", "/c#/$d.h", "é.h"]);
    }
}
