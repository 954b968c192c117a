//! What library functions do, as data.

mod contracts;
mod effect;
mod evaluate;
mod firmware;
pub mod format;
mod lists;
mod misfits;
mod parse;
mod promises;

pub use contracts::{Invalidation, Precondition, contract};
pub use effect::{Effect, Expression, Family, Model, Statement};
pub use evaluate::{Domain, evaluate};
pub use promises::Promised;

use crate::{ModelError, ModelFormat};
use coretrace_finding::words::{bare_name, demangle};
use glob::Pattern;
use rustc_hash::FxHashMap;
use std::borrow::Cow;
use std::sync::Arc;

/// These win over a function's code.
const SHIPPED: &[&str] = &[
    include_str!("../../../../models/c.model"),
    include_str!("../../../../models/strings.model"),
    include_str!("../../../../models/stdio.model"),
    include_str!("../../../../models/cxx.model"),
    include_str!("../../../../models/threads.model"),
    include_str!("../../../../models/testing.model"),
];

/// These describe a library as its callers see it, which does not hold inside it, and a program may use their names for
/// functions of its own. So they give way to the user's code.
const LIBRARIES: &[&str] = &[
    include_str!("../../../../models/math.model"),
    include_str!("../../../../models/files.model"),
    include_str!("../../../../models/sockets.model"),
    include_str!("../../../../models/process.model"),
    include_str!("../../../../models/pthread.model"),
    include_str!("../../../../models/posix.model"),
    include_str!("../../../../models/curl.model"),
    include_str!("../../../../models/glib.model"),
    include_str!("../../../../models/openssl.model"),
    include_str!("../../../../models/sqlite.model"),
    include_str!("../../../../models/vulkan.model"),
    include_str!("../../../../models/zlib.model"),
];

/// Models by exact name, and by pattern in the order that they were read.
#[derive(Clone, Default)]
struct Index {
    exact: FxHashMap<String, Arc<Model>>,
    patterns: Vec<(Glob, Arc<Model>)>,
    of_contracts: bool,
}

#[derive(Clone)]
struct Glob {
    /// The text before the first wildcard, which rules most names out at once.
    prefix: String,
    /// The text after the last, and where there is neither, the longest between two.
    suffix: String,
    inner: String,
    pattern: Pattern,
}

#[derive(Clone, Default)]
pub struct Models {
    shipped: Index,
    libraries: Index,
    user: Index,
    /// The entries with an effect on threads, shipped and the user's. They stand beside a function's other model.
    threads: [Index; 2],
    firmware: Index,
    lines: Vec<(Glob, lists::Line)>,
    /// What each of the user's files says, in the order that they were loaded.
    stated: Vec<Vec<misfits::Stated>>,
    digest: blake3::Hasher,
}

const WILDCARDS: [char; 3] = ['*', '?', '['];

impl Glob {
    fn new(text: &str, line: usize) -> Result<Self, ModelError> {
        let pattern = Pattern::new(&text.replace("[]", "[[][]]"));
        let pattern = pattern
            .map_err(|error| ModelError { line, message: format!("`{text}` is not a valid pattern: {}", error.msg) })?;
        let prefix = text.split(WILDCARDS).next().unwrap_or_default().to_owned();
        let suffix = text.rsplit(['*', '?', ']']).next().unwrap_or_default().to_owned();
        let is_open = prefix.is_empty() && suffix.is_empty();
        let pieces = text.split('[').take(is_open.into()).flat_map(|start| start.split(WILDCARDS));
        Ok(Self {
            prefix,
            suffix,
            inner: pieces.max_by_key(|piece| piece.len()).unwrap_or_default().to_owned(),
            pattern,
        })
    }

    fn matches(&self, spellings: &[&str]) -> bool {
        // Most names differ at their first byte, which a call of `memcmp` takes far longer to find.
        let may_match = |name: &str| {
            name.bytes().zip(self.prefix.bytes()).all(|(a, b)| a == b)
                && name.bytes().rev().zip(self.suffix.bytes().rev()).all(|(a, b)| a == b)
                && (self.inner.is_empty() || name.contains(&self.inner))
        };
        spellings.iter().any(|name| may_match(name) && self.pattern.matches(name))
    }
}

/// The names that `a{b|c}` stands for.
fn expand(name: &str) -> Box<dyn Iterator<Item = Cow<'_, str>> + '_> {
    let group = name.match_indices('{').find_map(|(open, _)| {
        let (inside, after) = name[open + 1..].split_once('}')?;
        inside.contains('|').then_some((&name[..open], inside, after))
    });
    match group {
        Some((before, inside, after)) => Box::new(
            inside
                .split('|')
                .flat_map(move |choice| expand(after).map(move |rest| format!("{before}{choice}{rest}").into())),
        ),
        None => Box::new(std::iter::once(name.into())),
    }
}

impl Index {
    fn add(&mut self, threads: &mut Self, text: &str) -> Result<(), ModelError> {
        let is_contract = self.of_contracts;
        for entry in parse::parse(text)? {
            let wide = entry.patterns.iter().any(|pattern| pattern.1).then(|| {
                Arc::new(Model { cases: entry.cases.clone(), wide: true, parameters: entry.parameters, is_contract })
            });
            let narrow = Arc::new(Model { cases: entry.cases, wide: false, parameters: entry.parameters, is_contract });
            let index = if narrow.thread_effects().is_empty() { &mut *self } else { &mut *threads };
            for (name, is_wide) in
                entry.patterns.iter().flat_map(|&(name, wide)| expand(name).map(move |it| (it, wide)))
            {
                let model = wide.as_ref().filter(|_| is_wide).unwrap_or(&narrow).clone();
                if name.contains(WILDCARDS) {
                    index.patterns.push((Glob::new(&name, entry.line)?, model));
                } else {
                    index.exact.insert(name.into_owned(), model);
                }
            }
        }
        Ok(())
    }

    fn find(&self, spellings: &[&str]) -> Option<&Arc<Model>> {
        let exact = spellings.iter().find_map(|name| self.exact.get(*name));
        exact.or_else(|| Some(&self.patterns.iter().rfind(|entry| entry.0.matches(spellings))?.1))
    }
}

impl Models {
    pub fn shipped() -> Self {
        let mut models = Self::default();
        for (index, texts) in [(&mut models.shipped, SHIPPED), (&mut models.libraries, LIBRARIES)] {
            for text in texts {
                index.add(&mut models.threads[0], text).expect("a test reads every shipped model");
                models.digest.update(text.as_bytes());
            }
        }
        models.digest.update(contracts::TEXT.as_bytes());
        models.with_firmware()
    }

    /// Adds a user's model file, whose entries win over earlier ones.
    pub fn load(&mut self, format: ModelFormat, text: &str) -> Result<(), ModelError> {
        let text = text.trim_start_matches('\u{feff}');
        self.digest.update(&[0xff, format as u8]).update(text.as_bytes());
        if format == ModelFormat::Native {
            self.stated.push(misfits::Stated::of_entries(&parse::parse(text)?)?);
            return self.user.add(&mut self.threads[1], text);
        }
        let mut stated = Vec::new();
        for (number, pattern, line) in lists::parse(format, text)? {
            stated.push(misfits::Stated::of_line(number, pattern, &line)?);
            self.lines.push((Glob::new(pattern, number)?, line));
        }
        self.stated.push(stated);
        Ok(())
    }

    /// Whether some model speaks of the library function with this symbol.
    pub fn describes(&self, name: &str) -> bool {
        self.find(name, false, false).is_some()
    }

    pub(crate) fn digest(&self) -> blake3::Hash {
        self.digest.finalize()
    }

    pub(crate) fn find_for_threads(&self, name: &str, is_file_local: bool) -> Option<Arc<Model>> {
        let [shipped, user] = &self.threads;
        let has_user_models = !user.exact.is_empty() || !user.patterns.is_empty();
        let readable = has_user_models.then(|| [demangle(name), bare_name(name)]);
        let spellings: Vec<&str> = [name].into_iter().chain(readable.iter().flatten().map(AsRef::as_ref)).collect();
        user.find(&spellings).or_else(|| shipped.find(&[name]).filter(|_| !is_file_local)).cloned()
    }

    /// A user's own model wins, then a shipped one, which says more than a list can, then the lists.
    pub(crate) fn find(&self, name: &str, has_body: bool, is_file_local: bool) -> Option<Arc<Model>> {
        let has_user_models = !self.lines.is_empty() || !self.user.exact.is_empty() || !self.user.patterns.is_empty();
        let readable = has_user_models.then(|| [demangle(name), bare_name(name)]);
        let spellings: Vec<&str> = [name].into_iter().chain(readable.iter().flatten().map(AsRef::as_ref)).collect();
        let shipped = || self.shipped.find(&[name]).or_else(|| self.libraries.find(&[name]).filter(|_| !has_body));
        let stated = self.user.find(&spellings).or_else(|| shipped().filter(|_| !is_file_local));
        if let Some(model) = stated {
            return Some(model.clone());
        }
        let lines: Vec<_> = self.lines.iter().filter(|line| line.0.matches(&spellings)).map(|line| &line.1).collect();
        // A body shows for itself what escapes.
        let says_more = lines.iter().any(|line| !has_body || !matches!(line.fact, lists::Fact::NoEscape(_)));
        says_more.then(|| Arc::new(lists::compose(&lines)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn error(format: ModelFormat, text: &str) -> (usize, String) {
        let error = Models::default().load(format, text).unwrap_err();
        (error.line, error.message)
    }

    #[test]
    fn shipped_models_are_found_by_name_and_by_pattern() {
        let models = Models::shipped();
        assert!(models.find("wcscpy", false, false).is_some_and(|model| model.wide));
        assert!(models.find("vkCreateBuffer", false, false).is_some());
        assert!(models.find("read", true, true).is_none());
    }

    #[test]
    fn a_bad_model_names_its_line_and_cause() {
        let native = |body: &str| error(ModelFormat::Native, &format!("version 1\n\n{body}"));
        assert_eq!(native("f(p) { reed(p, 1) }"), (3, "`reed` is not an effect".into()));
        assert_eq!(native("f(p) {\n read(q, 1) }").0, 4);
        assert_eq!(native("f(p) { read(p) }").1, "`read` takes 2 operands, not 1");
        assert!(native(&format!("f() {{ return {}1 }}", "(".repeat(9999))).1.contains("nest"));
        assert_eq!(native("// frees it\nf(p) {}"), (3, "a comment starts with `#`".into()));
        assert!(native("f(char *p) {}").1.contains("without its type"));
        assert!(native("f(text, ...) {}").1.contains("only the fixed parameters"));
        assert!(error(ModelFormat::Native, "version 2").1.contains("version `2`"));
        assert_eq!(
            error(ModelFormat::Resource, "# note\nrelease_arg f Kind"),
            (2, "expected `release_arg FUNCTION INDEX KIND`".into())
        );
        assert!(error(ModelFormat::Escape, "acquire_ret f Kind").1.contains("noescape_arg"));
    }

    #[test]
    fn lists_match_demangled_names_in_files_as_windows_saves_them() {
        let mut models = Models::default();
        models.load(ModelFormat::Resource, "\u{feff}acquire_out pool::open* 0 Handle if_ret==0\r\n").unwrap();
        assert_eq!(models.find("_ZN4pool4openEPi", false, false).map(|model| model.cases.len()), Some(2));
    }
}
