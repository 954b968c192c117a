//! What a compiler's command line asks for.

use coretrace_toolchain::Language;
use coretrace_toolchain::line::{self, Kind};
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

/// The options that stop before any code is generated.
const MAKE_NO_CODE: &[&str] =
    &["-E", "-M", "-MM", "-fsyntax-only", "--analyze", "--precompile", "--preprocess", "-emit-ast"];

const STOP_BEFORE_LINKING: &[&str] = &["-c", "-S", "-r", "-Wl,-r", "--compile", "--assemble", "--emit-static-lib"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    C,
    Cxx,
    Header,
    /// Source in a language that is not instrumented.
    Foreign,
    /// Assembly, objects, libraries and the rest.
    Other,
}

#[derive(Debug)]
pub enum Word<'a> {
    Option(&'a OsString, Option<&'a OsString>),
    Input(&'a OsString, FileKind),
}

impl<'a> Word<'a> {
    pub fn input(&self) -> Option<&'a OsString> {
        if let Self::Input(path, _) = self { Some(path) } else { None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Product {
    Program,
    Library,
    /// Text, objects, or only an answer such as the version.
    Unlinked,
}

pub struct Line<'a> {
    pub words: Vec<Word<'a>>,
}

impl<'a> Line<'a> {
    /// `args` has its response files expanded.
    pub fn new(args: &'a [OsString]) -> Self {
        let mut words = Vec::new();
        let mut forced = None;
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            if arg == "-" || !arg.as_bytes().starts_with(b"-") {
                words.push(Word::Input(arg, forced.unwrap_or_else(|| FileKind::of(arg.as_ref()))));
                continue;
            }
            let value = line::takes_value(arg).then(|| args.next()).flatten();
            let word = Word::Option(arg, value);
            if let Some(language) = value_of(&word, "-x") {
                forced = FileKind::named(&language.to_string_lossy());
            }
            words.push(word);
        }
        Self { words }
    }

    pub fn options(&self) -> impl Iterator<Item = &'a str> {
        self.words.iter().filter_map(|word| if let Word::Option(name, _) = word { name.to_str() } else { None })
    }

    pub fn has(&self, names: &[&str]) -> bool {
        self.options().any(|option| names.contains(&option))
    }

    /// Whether any option, or the value of one, has this text in it.
    pub fn mentions(&self, text: &str) -> bool {
        let has = |word: &OsString| word.to_string_lossy().contains(text);
        self.words.iter().any(|word| matches!(word, Word::Option(name, value) if has(name) || value.is_some_and(has)))
    }

    /// The last value given to an option, joined to it or as the next word.
    pub fn value(&self, name: &str) -> Option<&'a OsStr> {
        self.words.iter().rev().find_map(|word| value_of(word, name))
    }

    pub fn output(&self) -> Option<OsString> {
        self.value("--output=").or(self.value("--output")).or(self.value("-o")).map(OsStr::to_owned)
    }

    pub fn has_input(&self, wanted: FileKind) -> bool {
        self.words.iter().any(|word| matches!(word, Word::Input(_, kind) if *kind == wanted))
    }

    pub fn makes_code(&self) -> bool {
        !self.has(MAKE_NO_CODE)
    }

    pub fn product(&self) -> Product {
        let has_file = self.words.iter().any(|word| matches!(word, Word::Input(_, kind) if *kind != FileKind::Header));
        // `cc -o app -lmain` links with no file named, but `cc -Wl,--version` only asks a question.
        let links = has_file || self.value("-l").is_some() || (self.output().is_some() && self.value("-Wl,").is_some());
        if !links || !self.makes_code() || self.has(STOP_BEFORE_LINKING) {
            Product::Unlinked
        } else if self.has(&["-shared", "--shared"]) {
            Product::Library
        } else {
            Product::Program
        }
    }
}

fn value_of<'a>(word: &Word<'a>, name: &str) -> Option<&'a OsStr> {
    match *word {
        Word::Option(option, Some(value)) => (option == name).then_some(value),
        Word::Option(option, None) => option.as_bytes().strip_prefix(name.as_bytes()).map(OsStr::from_bytes),
        Word::Input(..) => None,
    }
}

impl FileKind {
    pub fn of(file: &Path) -> Self {
        Kind::of(file).into()
    }

    /// The kind that `-x` gives to the files after it.
    fn named(language: &str) -> Option<Self> {
        (language != "none").then(|| Kind::named(language).into())
    }
}

impl From<Kind> for FileKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Source(Language::C) => Self::C,
            Kind::Source(Language::Cxx) => Self::Cxx,
            Kind::Header => Self::Header,
            Kind::Foreign("assembly") | Kind::Ir | Kind::Unknown => Self::Other,
            Kind::Foreign(_) => Self::Foreign,
        }
    }
}

/// Replaces each `@file` with its words. One that cannot be read stays, for the compiler to complain of.
pub fn expand(args: &[OsString], directory: &Path) -> Vec<OsString> {
    line::expand(args.iter().cloned(), |name| directory.join(name)).0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_link_makes_a_program_or_a_library() {
        let product = |line: &str| Line::new(&line.split(' ').map(OsString::from).collect::<Vec<_>>()).product();
        for line in ["a.c", "a.o -MD -o a", "-x c -", "-o a -L . -lmain", "a.h a.c", "-Xlinker -E a.o", "a.s -v"] {
            assert_eq!(product(line), Product::Program, "{line}");
        }
        for line in
            ["-c a.c", "-E a.c", "-MM a.c", "-r a.o", "-v", "-I dir --version", "a.h", "-x c++-header a -o a.pch"]
        {
            assert_eq!(product(line), Product::Unlinked, "{line}");
        }
        assert_eq!(product("-shared a.o"), Product::Library);
    }
}
