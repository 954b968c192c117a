//! Suppression by comment, by path and by rule.

use crate::args::ReportArgs;
use crate::files::{Base, File, Files};
use crate::selection::names;
use crate::source::Source;
use anyhow::{Context, Result, ensure};
use coretrace_finding::{Finding, Note, Place};
use coretrace_text::read_text;
use globset::{GlobBuilder, GlobSet};
use rustc_hash::{FxHashMap, FxHashSet};
use std::ops::Range;
use std::path::Path;
use std::rc::Rc;

pub const MARKER: &str = "coretrace-ignore";

/// `GLOB[:RULES]`.
pub struct Pattern {
    text: String,
    /// Where it is written. The command line has no place.
    place: Place,
    globs: GlobSet,
    /// Empty for every rule.
    rules: Vec<String>,
}

impl Pattern {
    pub fn read_all(args: &ReportArgs, base: &Base) -> Result<Vec<Self>> {
        let parse = |text: &str, place| Self::parse(text, place).with_context(|| format!("bad suppression `{text}`"));
        let mut patterns =
            args.suppress.iter().map(|text| parse(text, Place::default())).collect::<Result<Vec<_>>>()?;
        let usual = Some(base.folder.join(format!(".{MARKER}"))).filter(|usual| usual.exists());
        if let Some(path) = args.suppressions.clone().or(usual) {
            let text = read_text(&path).with_context(|| format!("cannot read {}", path.display()))?;
            for (line, text) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
                let text = text.replace('\t', " ");
                let text = text.split(" #").next().unwrap_or_default().trim();
                if !text.is_empty() && !text.starts_with('#') {
                    let place = Place { file: path.to_string_lossy().into_owned(), line, ..Place::default() };
                    patterns.push(parse(text, place).with_context(|| format!("{}:{line}", path.display()))?);
                }
            }
        }
        Ok(patterns)
    }

    /// As in `.gitignore`, a name without a slash matches at any depth, and a folder stands for all that is in it.
    fn parse(text: &str, place: Place) -> Result<Self> {
        let (glob, rules) = text.rsplit_once(':').unwrap_or((text, ""));
        let glob = glob.trim().trim_end_matches('/');
        ensure!(!glob.is_empty(), "it names no path; `*` stands for every file");
        ensure!(!glob.starts_with('!'), "a suppression cannot be negated");
        let depth = if glob.contains('/') { "" } else { "**/" };
        let glob = glob.trim_start_matches("./");
        let mut globs = GlobSet::builder();
        for glob in [glob, glob.trim_start_matches('/')] {
            for below in ["", "/**"] {
                globs.add(GlobBuilder::new(&format!("{depth}{glob}{below}")).literal_separator(true).build()?);
            }
        }
        let rules = rules.split([',', ' ']).filter(|rule| !rule.is_empty()).map(str::to_owned).collect();
        Ok(Self { text: text.to_owned(), place, globs: globs.build()?, rules })
    }

    fn covers(&self, file: &File) -> bool {
        self.globs.is_match(&file.portable) || (self.text.starts_with('/') && self.globs.is_match(&file.path))
    }

    /// Whether it is about files that exist, though this run did not look at them.
    fn lies_elsewhere(&self, analysed: &[Rc<File>], base: &Path) -> bool {
        let fixed = self.text.split([':', '*', '?', '[', '{']).next().unwrap_or_default();
        let fixed = if self.text[fixed.len()..].starts_with(['*', '?', '[', '{']) {
            fixed.rsplit_once('/').map_or("", |(folder, _)| folder)
        } else {
            fixed
        };
        !analysed.iter().any(|file| self.covers(file)) && base.join(fixed.trim_start_matches('/')).exists()
    }
}

struct Comment {
    line: u32,
    rules: Vec<String>,
    has_reason: bool,
    used: bool,
    /// The macro in or above whose definition it stands.
    definition: Option<String>,
}

impl Comment {
    fn applies(&self, rule: &str) -> bool {
        self.has_reason && named(&self.rules, rule)
    }
}

fn named(rules: &[String], rule: &str) -> bool {
    rules.iter().any(|name| name == "all" || names(name, rule))
}

/// The macro's name, and then every other word of its definition.
fn words_of(source: &Source, definition: &Range<usize>) -> Vec<String> {
    let text = String::from_utf8_lossy(&source.bytes[definition.clone()]);
    let words = text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty());
    words.skip(1).map(str::to_owned).collect()
}

fn macros_of(file: &File) -> FxHashMap<String, Vec<String>> {
    let mut macros: FxHashMap<_, Vec<_>> = FxHashMap::default();
    let Some(source) = file.source() else { return macros };
    for definition in &source.outline().definitions {
        let mut words = words_of(source, definition).into_iter();
        if let Some(name) = words.next() {
            macros.entry(name).or_default().extend(words);
        }
    }
    macros
}

/// The comments of one file.
#[derive(Default)]
struct Comments {
    all: Vec<Comment>,
    /// Those that cover each line. Line 0 holds those that cover the file.
    by_line: FxHashMap<u32, Vec<usize>>,
}

impl Comments {
    fn of(source: &Source) -> Self {
        let mut found = Self::default();
        if !source.has_marker {
            return found;
        }
        let outline = source.outline();
        for comment in &outline.comments {
            let text = String::from_utf8_lossy(&source.bytes[comment.span.clone()]);
            let decoration = |c: char| c.is_whitespace() || "/*!#".contains(c);
            let Some(text) = text.trim_start_matches(decoration).strip_prefix(MARKER) else { continue };
            let (whole_file, text) = text.strip_prefix("-file").map_or((false, text), |text| (true, text));
            let (rules, reason) = text.split_once(':').unwrap_or((text.trim_end_matches(decoration), ""));
            let line = source.line_at(comment.span.start);
            let lines = match (whole_file, comment.trailing) {
                (true, _) => 0..=0,
                (false, true) => line..=line,
                (false, false) => {
                    let end = outline.end(outline.statement_at(comment.span.end)).unwrap_or(comment.span.end);
                    match outline.function_after(&source.bytes, comment.span.end) {
                        Some(end) => line..=source.line_at(end - 1),
                        None => line..=source.line_at(end.saturating_sub(1)).min(line + 100),
                    }
                }
            };
            let next = source.bytes.len() - source.bytes[comment.span.end..].trim_ascii_start().len();
            let is_its =
                |span: &&Range<usize>| span.contains(&comment.span.start) || !comment.trailing && span.start == next;
            let definition = outline.definitions.iter().find(is_its).filter(|_| !whole_file);
            let definition = definition.and_then(|span| words_of(source, span).into_iter().next());
            let rules: Vec<_> = rules.split([',', ' ', '\t']).filter(|r| !r.is_empty()).map(str::to_owned).collect();
            let has_reason = !rules.is_empty() && reason.contains(char::is_alphanumeric);
            for line in lines.filter(|_| has_reason) {
                found.by_line.entry(line).or_default().push(found.all.len());
            }
            found.all.push(Comment { line, rules, has_reason, used: false, definition });
        }
        found
    }
}

/// Tells which suppressions could have applied in this run.
pub struct Scope<'a> {
    /// The files that were analysed in full.
    pub analysed: &'a [Rc<File>],
    pub base: &'a Path,
    /// The rules that were looked for, and every rule that could have been.
    pub ran: &'a [&'a str],
    pub known: &'a [&'a str],
}

impl Scope<'_> {
    /// Why a suppression of these rules that matched nothing deserves a word, if it does.
    fn complaint(&self, rules: &[String]) -> Option<String> {
        let among = |name: &str, ids: &[&str]| name == "all" || ids.iter().any(|id| names(name, id));
        match rules.iter().find(|name| !among(name, self.known)) {
            Some(name) => Some(format!("it hides nothing, and `{name}` is not a rule of the tools that ran")),
            None => rules.iter().all(|name| among(name, self.ran)).then(|| "it hides nothing".to_owned()),
        }
    }
}

pub struct Suppressions<'a> {
    patterns: Vec<(&'a Pattern, bool)>,
    files: &'a Files,
    headers: &'a [String],
    /// For each file, its comments and the patterns that cover it.
    seen: FxHashMap<String, (Comments, Vec<usize>)>,
    /// The headers that have a comment on a macro, once a finding has made it worth a look.
    headers_with_macros: Option<Vec<Rc<File>>>,
    /// For each file, the words in the definition of each of its macros.
    macros: FxHashMap<String, FxHashMap<String, Vec<String>>>,
}

impl<'a> Suppressions<'a> {
    pub fn new(patterns: &'a [Pattern], files: &'a Files, headers: &'a [String]) -> Self {
        let patterns = patterns.iter().map(|pattern| (pattern, false)).collect();
        Self {
            patterns,
            files,
            headers,
            seen: FxHashMap::default(),
            headers_with_macros: None,
            macros: FxHashMap::default(),
        }
    }

    fn load(&mut self, file: &File) {
        if !self.seen.contains_key(&file.path) {
            let covering = (0..self.patterns.len()).filter(|&index| self.patterns[index].0.covers(file)).collect();
            self.seen.insert(file.path.clone(), (file.source().map(Comments::of).unwrap_or_default(), covering));
        }
    }

    /// Says what hides the finding, if anything does. A leak is hidden where it is acquired, or at its own exit.
    pub fn hide(&mut self, finding: &Finding) -> Option<String> {
        let mut cause = None;
        for place in finding.exit.iter().chain([&finding.place]) {
            cause = self.by_macro(place, &finding.rule).or(cause);
            cause = self.by_comment(place, &finding.rule).or(cause);
        }
        let (_, covering) = self.seen.get(&self.files.get(&finding.place.file).path)?;
        for &index in covering {
            let (pattern, used) = &mut self.patterns[index];
            if pattern.rules.is_empty() || named(&pattern.rules, &finding.rule) {
                *used = true;
                cause = Some(format!("the suppression `{}`", pattern.text));
            }
        }
        cause
    }

    fn by_comment(&mut self, place: &Place, rule: &str) -> Option<String> {
        let file = self.files.get(&place.file);
        self.load(&file);
        let (comments, _) = self.seen.get_mut(&file.path)?;
        let mut cause = None;
        for &index in [place.line, 0].iter().filter_map(|line| comments.by_line.get(line)).flatten() {
            let comment = &mut comments.all[index];
            if comment.applies(rule) {
                comment.used = true;
                cause = Some(format!("the comment on line {}", comment.line));
            }
        }
        cause
    }

    fn has_comment_on_macro(&mut self, file: &File) -> bool {
        self.load(file);
        self.seen[&file.path].0.all.iter().any(|comment| comment.definition.is_some())
    }

    /// The compiler places all the code of a macro at the name with which it is used.
    fn by_macro(&mut self, place: &Place, rule: &str) -> Option<String> {
        let (files, file) = (self.files, self.files.get(&place.file));
        if self.headers_with_macros.is_none() {
            let headers = self.headers.iter().map(|name| files.get(name));
            self.headers_with_macros = Some(headers.filter(|header| self.has_comment_on_macro(header)).collect());
        }
        let mut homes = self.headers_with_macros.clone().unwrap_or_default();
        homes.extend(self.has_comment_on_macro(&file).then(|| file.clone()));
        if homes.is_empty() || place.column == 0 {
            return None;
        }
        let source = file.source()?;
        let word = &source.line(place.line)?[source.token(place.line, place.column)?];
        let expanded = self.expansion(&file, String::from_utf8_lossy(word).into_owned());
        let mut cause = None;
        for home in homes {
            for comment in &mut self.seen.get_mut(&home.path)?.0.all {
                if comment.applies(rule) && comment.definition.as_ref().is_some_and(|name| expanded.contains(name)) {
                    comment.used = true;
                    cause = Some(format!("the comment at {}:{}", home.shown, comment.line));
                }
            }
        }
        cause
    }

    /// `word`, and if it is a macro of `file` or of a header, every word that it expands to.
    fn expansion(&mut self, file: &Rc<File>, word: String) -> FxHashSet<String> {
        let visible: Vec<_> = self.headers.iter().map(|name| self.files.get(name)).chain([file.clone()]).collect();
        for file in &visible {
            self.macros.entry(file.path.clone()).or_insert_with(|| macros_of(file));
        }
        let (mut found, mut waiting) = (FxHashSet::default(), vec![word]);
        while let Some(word) = waiting.pop() {
            let definitions = visible.iter().filter_map(|file| self.macros[&file.path].get(&word));
            if !found.contains(&word) {
                waiting.extend(definitions.flatten().cloned());
                found.insert(word);
            }
        }
        found
    }

    /// The suppressions that are malformed or hid nothing.
    pub fn faults(mut self, scope: &Scope) -> Vec<Note> {
        scope.analysed.iter().for_each(|file| self.load(file));
        let analysed: FxHashSet<_> = scope.analysed.iter().map(|file| &file.path).collect();
        let mut faults = Vec::new();
        for (path, (comments, _)) in &self.seen {
            for comment in comments.all.iter().filter(|comment| !comment.used) {
                let message = match scope.complaint(&comment.rules).filter(|_| analysed.contains(path)) {
                    _ if !comment.has_reason => {
                        format!("this suppression is not applied: write `{MARKER} RULE: reason`")
                    }
                    Some(complaint) => format!("unused suppression: {complaint}"),
                    None => continue,
                };
                faults.push(Note {
                    place: Place { file: path.clone(), line: comment.line, ..Place::default() },
                    message,
                });
            }
        }
        for (pattern, _) in self.patterns.iter().filter(|(_, used)| !used && !analysed.is_empty()) {
            let expected = !pattern.place.file.is_empty() && pattern.lies_elsewhere(scope.analysed, scope.base);
            if let Some(complaint) = scope.complaint(&pattern.rules).filter(|_| !expected) {
                let message = format!("unused suppression `{}`: {complaint}", pattern.text);
                faults.push(Note { place: pattern.place.clone(), message });
            }
        }
        faults.sort();
        faults
    }
}
