//! One entry of a database, from its words to the unit that clang compiles.

use crate::Native;
use crate::compiler::{self, Dialect};
use crate::database::Entry;
use crate::flags::{self, Flags, Header};
use coretrace_text::read_text;
use coretrace_toolchain::Language;
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const LAUNCHERS: [&str; 7] = ["env", "ccache", "sccache", "distcc", "icecc", "buildcache", "pump"];
const RESPONSE_FILE_LIMIT: usize = 64;

/// Why a file is not analysed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is not ours to analyse.
    Skipped(String),
    /// It should have been.
    Failed(String),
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
            "h" | "hh" | "hpp" | "hxx" | "h++" | "H" => Self::Header,
            "ll" | "bc" => Self::Ir,
            "s" | "S" | "sx" | "asm" => Self::Foreign("assembly"),
            "cu" | "hip" => Self::Foreign("CUDA or HIP"),
            "m" | "mm" | "M" => Self::Foreign("Objective-C"),
            "f" | "f90" | "F" | "F90" | "for" => Self::Foreign("Fortran"),
            _ => Self::Unknown,
        }
    }

    fn named(language: &str) -> Self {
        match language {
            "c" | "cpp-output" => Self::Source(Language::C),
            "c++" | "c++-cpp-output" | "c++-module" => Self::Source(Language::Cxx),
            "c-header" | "c++-header" => Self::Header,
            "ir" => Self::Ir,
            "assembler" | "assembler-with-cpp" => Self::Foreign("assembly"),
            "cuda" | "cu" | "hip" => Self::Foreign("CUDA or HIP"),
            _ if language.starts_with("objective-c") => Self::Foreign("Objective-C"),
            _ => Self::Foreign("another language"),
        }
    }
}

/// One compile, in clang's terms.
#[derive(Clone, Debug)]
pub struct Unit {
    /// Absolute, as every path here is.
    pub source: PathBuf,
    pub directory: PathBuf,
    /// `Source` or `Ir`.
    pub kind: Kind,
    /// The flags that choose the dialect and the machine, one word each. Clang may refuse some.
    pub options: Vec<String>,
    /// Macros, headers and the folders to search, and the other flags that must stay.
    pub fixed: Vec<String>,
    /// Flags that reach GCC's own headers, such as `omp.h`. They are for a file that lacks a header without them, since
    /// clang's `stdatomic.h` would defer to GCC's, which it cannot compile.
    pub spare: Vec<String>,
    /// The objects that the user's build makes of it.
    pub outputs: Vec<PathBuf>,
    /// The flags of the original command that were left out.
    pub dropped: Vec<String>,
    pub native: Native,
}

impl Unit {
    /// A file that no database describes.
    pub fn bare(source: PathBuf, directory: PathBuf, kind: Kind) -> Self {
        let (options, fixed, spare, outputs, dropped, native) = Default::default();
        Self { source, directory, kind, options, fixed, spare, outputs, dropped, native }
    }

    pub(crate) fn identity(&self) -> coretrace_cache::Digest {
        let options: Vec<_> = self.options.iter().filter(|option| !flags::is_position_flag(option)).collect();
        let source = self.source.as_os_str().as_encoded_bytes();
        coretrace_cache::digest(&(source, format!("{:?}", self.kind), options, &self.fixed))
    }

    /// Position-independent code links into anything, so it wins.
    pub(crate) fn merge(&mut self, twin: &Self) {
        if twin.options.iter().any(|option| option.eq_ignore_ascii_case("-fpic")) {
            self.options.clone_from(&twin.options);
        }
        self.outputs.extend(twin.outputs.iter().cloned());
    }
}

pub(crate) struct Command {
    /// A bare name, or an absolute path.
    pub compiler: PathBuf,
    pub directory: PathBuf,
    pub kind: Kind,
    pub flags: Flags,
}

/// `place` makes a path of the command absolute.
pub(crate) fn read(entry: Entry, source: &Path, place: &impl Fn(&str) -> PathBuf) -> Result<Command, Refusal> {
    let skip = |why: &str| Err(Refusal::Skipped(why.to_owned()));
    let fail = |why: &str| Refusal::Failed(why.to_owned());
    let words = match (entry.arguments, entry.command) {
        (Some(arguments), _) if !arguments.is_empty() => arguments,
        (_, Some(command)) => {
            let mut words = shlex::split(&command).ok_or_else(|| fail("its `command` has an unclosed quote"))?;
            words.truncate(
                words.iter().position(|word| ["&&", "||", ";", "|"].contains(&&**word)).unwrap_or(usize::MAX),
            );
            words
        }
        _ => return Err(fail("its entry has neither `arguments` nor `command`")),
    };
    let (compiler, mut arguments) = split_launchers(words);
    let name = file_name(&compiler).trim_end_matches(".exe");
    if name == "nvcc" {
        return skip("CUDA or HIP");
    }
    if arguments.first().is_some_and(|first| first.starts_with("-cc1")) || name.starts_with("cc1") {
        return skip("an internal step of the compiler");
    }
    if ["cl", "clang-cl"].contains(&name) && matches!(Kind::of(source), Kind::Source(_)) {
        return Err(fail("its command is in MSVC's style, and only GCC's and clang's is read"));
    }
    expand(&mut arguments, place).map_err(Refusal::Failed)?;

    let mut flags = flags::sort(arguments, source, place);
    flags.output = flags.output.take().or(entry.output.as_deref().map(place));
    let kind = match (flags.language.as_deref(), Kind::of(source)) {
        (Some(language), _) => Kind::named(language),
        (None, Kind::Source(_)) if name.contains("++") || flags.as_cxx => Kind::Source(Language::Cxx),
        (None, kind) => kind,
    };
    match kind {
        Kind::Foreign(language) => skip(language),
        Kind::Unknown => skip("not a compile of C or C++"),
        _ if flags.preprocesses_only => skip("the command only preprocesses"),
        _ => {
            let compiler = if compiler.contains('/') { place(&compiler) } else { compiler.into() };
            Ok(Command { compiler, directory: place("."), kind, flags })
        }
    }
}

fn file_name(word: &str) -> &str {
    word.rsplit('/').next().unwrap_or(word)
}

/// The compiler and its arguments, without whatever starts it. The search paths that `env` sets become flags.
fn split_launchers(mut words: Vec<String>) -> (String, Vec<String>) {
    let is_compiler = |word: &String| compiler::Name::of(Path::new(word)).is_some() && !word.contains('=');
    let through_env = words.iter().take(3).any(|word| file_name(word) == "env");
    let mut leading = words.iter().take_while(|word| through_env || !word.starts_with('-'));
    let at = leading.position(is_compiler).unwrap_or_else(|| {
        let launches = |word: &&String| LAUNCHERS.contains(&file_name(word)) || word.contains('=');
        words.iter().take_while(launches).count()
    });
    let mut arguments = words.split_off(at);
    // Plain `distcc -c x.c` means `cc`.
    let named = arguments.first().is_some_and(|first| !first.starts_with('-'));
    let compiler = if named { arguments.remove(0) } else { "cc".to_owned() };
    for (variable, folders) in words.iter().filter_map(|word| word.split_once('=')) {
        let flag = match variable {
            "CPATH" => "-I",
            "C_INCLUDE_PATH" | "CPLUS_INCLUDE_PATH" => "-isystem",
            _ => continue,
        };
        arguments.extend(folders.split(':').flat_map(|folder| [flag.to_owned(), folder.to_owned()]));
    }
    (compiler, arguments)
}

/// Puts the contents of each `@file` in its place.
fn expand(arguments: &mut Vec<String>, place: &impl Fn(&str) -> PathBuf) -> Result<(), String> {
    for _ in 0..=RESPONSE_FILE_LIMIT {
        let Some(at) = arguments.iter().position(|word| word.starts_with('@')) else { return Ok(()) };
        let path = place(&arguments[at][1..]);
        let words = match path.is_file().then(|| read_text(&path)) {
            Some(Ok(text)) => shlex::split(&text.replace('\r', ""))
                .ok_or_else(|| format!("its response file {} has an unclosed quote", path.display()))?,
            Some(Err(error)) => return Err(format!("cannot read its response file {}: {error}", path.display())),
            // CMake writes a map of C++ modules only when it builds.
            None if path.extension().is_some_and(|extension| extension == "modmap") => Vec::new(),
            None => {
                return Err(format!("its response file {} does not exist; build the project first", path.display()));
            }
        };
        arguments.splice(at..=at, words);
    }
    Err(format!("its command reads more than {RESPONSE_FILE_LIMIT} response files, or one that names itself"))
}

/// The header that each precompiled header is made from, by its own path without `.gch` or `.pch`.
pub(crate) type Precompiled = HashMap<PathBuf, PathBuf>;

pub(crate) fn precompiled(commands: &[(PathBuf, Result<Command, Refusal>)]) -> Precompiled {
    let made = |(source, command): &(PathBuf, Result<Command, Refusal>)| {
        let command = command.as_ref().ok().filter(|command| command.kind == Kind::Header)?;
        Some((command.flags.output.as_ref()?.with_extension(""), source.clone()))
    };
    commands.iter().filter_map(made).collect()
}

impl Command {
    pub fn into_unit(self, source: PathBuf, dialect: &Dialect, precompiled: &Precompiled) -> Result<Unit, Refusal> {
        let Self { directory, kind, flags, .. } = self;
        if kind == Kind::Header {
            return Err(Refusal::Skipped("a precompiled header, analysed where it is included".to_owned()));
        }
        let mut fixed = [&dialect.first[..], &flags.fixed, &dialect.last].concat();
        let added_fixed = [0..dialect.first.len(), fixed.len() - dialect.last.len()..fixed.len()];
        let mut included = Vec::new();
        for header in &flags.headers {
            let folders = || [directory.as_path()].into_iter().chain(flags::include_folders(&flags.fixed));
            let text = |path: PathBuf| if path.is_file() { Some(path) } else { precompiled.get(&path).cloned() };
            let path = match header {
                Header::Text(name) => folders().find_map(|folder| text(folder.join(name))).unwrap_or(name.clone()),
                Header::Precompiled(path) => text(path.with_extension("")).unwrap_or(path.with_extension("")),
            };
            if !included.contains(&path) {
                // Given `-include`, clang's driver takes a precompiled header that lies beside the text, whoever made it.
                let spelled = path.to_string_lossy();
                match [".gch", ".pch"].iter().any(|suffix| Path::new(&format!("{spelled}{suffix}")).exists()) {
                    true => fixed.extend(["-Xclang", "-include", "-Xclang", &spelled].map(str::to_owned)),
                    false => fixed.extend(["-include", &spelled].map(str::to_owned)),
                }
                included.push(path);
            }
        }
        let mut options = dialect.options.clone();
        options.extend(flags.options);
        let Flags { output, dropped, specs, .. } = flags;
        let native =
            Native { compiler: dialect.compiler.clone(), specs, added_options: dialect.options.len(), added_fixed };
        let spare = dialect.spare.clone();
        Ok(Unit { source, directory, kind, options, fixed, spare, outputs: Vec::from_iter(output), dropped, native })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_starts_the_compiler_is_stripped() {
        let split = |line: &str| {
            let (compiler, arguments) = split_launchers(shlex::split(line).unwrap());
            format!("{compiler}: {}", arguments.join(" "))
        };
        assert_eq!(split("/usr/bin/ccache distcc g++-12 -c x.c"), "g++-12: -c x.c");
        assert_eq!(split("env -u X CC=/bin/gcc sccache clang -c x.c"), "clang: -c x.c");
        assert_eq!(split("cmake -E env CPATH=/a:/b cc -c x.c"), "cc: -c x.c -I /a -I /b");
        assert_eq!(split("distcc -c x.c"), "cc: -c x.c");
        assert_eq!(split("ccache mycompiler -x c++ x.c"), "mycompiler: -x c++ x.c");
    }
}
