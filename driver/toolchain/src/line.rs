//! The grammar of a GCC or clang command line, for all who read one.

use crate::Language;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

/// The options whose value may be the next word, which is then no input.
const TAKE_A_VALUE: &str = "-o -x -A -B -D -F -G -I -L -T -U -e -l -u -z -MF -MJ -MQ -MT -Xanalyzer -Xassembler -Xclang -Xlinker \
    -Xpreprocessor -arch -cxx-isystem -dependency-dot -dependency-file -dumpdir -idirafter -imacros \
    -imultilib -include -include-pch -iprefix -iquote -isysroot -isystem -isystem-after -ivfsoverlay \
    -iwithprefix -iwithprefixbefore -iwithsysroot -mllvm -resource-dir -rpath -serialize-diagnostics \
    -target -working-directory --config --include --language --output --param --serialize-diagnostics \
    --sysroot -aux-info -dumpbase -dumpbase-ext -wrapper -mmlir -meabi -mthread-model -Xarch_host \
    -Xarch_device -framework -imultiarch -module-dependency-dir -load -stdlib++-isystem \
    --include-directory --define-macro --undefine-macro --imacros --std --specs -specs";

/// As in GCC. It stops a file that names itself.
const RESPONSE_FILE_LIMIT: usize = 2000;

pub fn takes_value(option: impl AsRef<OsStr>) -> bool {
    TAKE_A_VALUE.split(' ').any(|known| option.as_ref() == known)
}

/// What a file holds, by its name or by `-x`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Source(Language),
    Header,
    /// LLVM IR, as text or bitcode.
    Ir,
    /// Another language, by name.
    Foreign(&'static str),
    Unknown,
}

impl Kind {
    pub fn of(path: &Path) -> Self {
        match path.extension().and_then(|extension| extension.to_str()).unwrap_or_default() {
            "c" | "i" => Self::Source(Language::C),
            "cc" | "cpp" | "cxx" | "c++" | "cp" | "C" | "CC" | "CPP" | "CXX" | "ii" => Self::Source(Language::Cxx),
            "cppm" | "ccm" | "cxxm" | "ixx" => Self::Source(Language::Cxx),
            "h" | "hh" | "hpp" | "hxx" | "h++" | "H" | "inl" | "ipp" | "tpp" | "tcc" => Self::Header,
            "ll" | "bc" => Self::Ir,
            "s" | "S" | "sx" | "asm" => Self::Foreign("assembly"),
            "cu" | "hip" => Self::Foreign("CUDA or HIP"),
            "m" | "mm" | "M" => Self::Foreign("Objective-C"),
            "f" | "f90" | "F" | "F90" | "for" => Self::Foreign("Fortran"),
            _ => Self::Unknown,
        }
    }

    /// The kind that `-x` gives to the files after it.
    pub fn named(language: &str) -> Self {
        match language {
            "c" | "cpp-output" => Self::Source(Language::C),
            "c++" | "c++-cpp-output" | "c++-module" => Self::Source(Language::Cxx),
            _ if language.ends_with("-header") => Self::Header,
            "ir" => Self::Ir,
            "assembler" | "assembler-with-cpp" => Self::Foreign("assembly"),
            "cuda" | "cu" | "hip" => Self::Foreign("CUDA or HIP"),
            _ if language.starts_with("objective-c") => Self::Foreign("Objective-C"),
            _ => Self::Foreign("another language"),
        }
    }
}

/// Why a response file was not read.
#[derive(Debug)]
pub enum Unread {
    Missing(PathBuf),
    Unreadable(PathBuf, io::Error),
    TooMany,
}

impl std::fmt::Display for Unread {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Missing(path) => {
                write!(f, "its response file {} does not exist; build the project first", path.display())
            }
            Self::Unreadable(path, error) => write!(f, "cannot read its response file {}: {error}", path.display()),
            Self::TooMany => {
                write!(f, "its command reads more than {RESPONSE_FILE_LIMIT} response files, or one that names itself")
            }
        }
    }
}

/// Replaces each `@file` with its words. One that is not read stays, and is listed. `place` finds a file by its name.
pub fn expand(
    args: impl IntoIterator<Item = OsString>,
    place: impl Fn(&OsStr) -> PathBuf,
) -> (Vec<OsString>, Vec<Unread>) {
    let mut waiting: Vec<_> = args.into_iter().collect();
    waiting.reverse();
    let (mut expanded, mut unread, mut files) = (Vec::new(), Vec::new(), 0);
    while let Some(arg) = waiting.pop() {
        if let Some(name) = arg.as_bytes().strip_prefix(b"@") {
            let path = place(OsStr::from_bytes(name));
            files += 1;
            match (files <= RESPONSE_FILE_LIMIT && path.is_file()).then(|| std::fs::read(&path)) {
                Some(Ok(text)) => {
                    waiting.extend(words(&text).into_iter().rev());
                    continue;
                }
                Some(Err(error)) => unread.push(Unread::Unreadable(path, error)),
                None if files > RESPONSE_FILE_LIMIT => unread.push(Unread::TooMany),
                None => unread.push(Unread::Missing(path)),
            }
        }
        expanded.push(arg);
    }
    (expanded, unread)
}

/// GCC's quoting, which is not a shell's: `#` starts no comment, a backslash escapes inside either quote, and a
/// carriage return is a space.
fn words(text: &[u8]) -> Vec<OsString> {
    let mut bytes = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text).iter().copied();
    let mut words = vec![Vec::new()];
    let mut quote = None;
    while let Some(byte) = bytes.next() {
        let last = words.len() - 1;
        match byte {
            b'\\' => words[last].extend(bytes.next()),
            _ if quote == Some(byte) => quote = None,
            b'"' | b'\'' if quote.is_none() => quote = Some(byte),
            _ if quote.is_none() && byte.is_ascii_whitespace() => words.push(Vec::new()),
            _ => words[last].push(byte),
        }
    }
    words.into_iter().filter(|word| !word.is_empty()).map(OsString::from_vec).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn response_files_are_quoted_as_gcc_quotes_them() {
        let expected = ["-c", "a b.c", "#x", "it's", "-DA=\"1\""];
        assert_eq!(words("\u{feff}-c\r\n\"a b.c\" #x 'it\\'s' -DA=\\\"1\\\"\r\n".as_bytes()), expected);
    }
}
