//! One entry of a database, from its words to the unit that clang compiles.

use crate::Native;
use crate::compiler::{self, Dialect};
use crate::flags::{self, Flags, Header};
use crate::trust::Project;
use coretrace_toolchain::Language;
use coretrace_toolchain::line::{self, Kind, Unread};
use std::collections::HashMap;
use std::path::{Path, PathBuf};

const LAUNCHERS: [&str; 7] = ["env", "ccache", "sccache", "distcc", "icecc", "buildcache", "pump"];

/// Why a file is not analysed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// It is not ours to analyse.
    Skipped(String),
    /// It should have been.
    Failed(String),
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
    /// Flags that have clang claim the version of the build's GCC to the system's headers too, for one that insists on it.
    /// They are not the rule, since those headers then use what only GCC has.
    pub as_gcc: Vec<String>,
    /// The folders that it searches as the system's, although they are a part of the project.
    pub own_folders: Vec<PathBuf>,
    /// The objects that the user's build makes of it.
    pub outputs: Vec<PathBuf>,
    /// The flags of the original command that were left out.
    pub dropped: Vec<String>,
    pub native: Native,
    /// Where it is built both with position-independent code and without, each of those builds.
    pub twins: Vec<Unit>,
}

impl Unit {
    /// A file that no database describes.
    pub fn bare(source: PathBuf, directory: PathBuf, kind: Kind) -> Self {
        let (options, fixed, spare, as_gcc, own_folders, outputs, dropped, native) = Default::default();
        Self {
            source,
            directory,
            kind,
            options,
            fixed,
            spare,
            as_gcc,
            own_folders,
            outputs,
            dropped,
            native,
            twins: Vec::new(),
        }
    }

    /// MAJOR.MINOR.PATCH, if GCC builds it.
    pub fn gcc_version(&self) -> Option<&str> {
        self.as_gcc.iter().find_map(|flag| flag.strip_prefix("-fgnuc-version="))
    }

    /// The folders whose headers are not the user's code.
    pub fn system_folders(&self) -> impl Iterator<Item = &Path> {
        let is_others =
            |folder: &&Path| !self.source.starts_with(folder) && !self.own_folders.iter().any(|own| own == folder);
        let roots =
            self.fixed.iter().filter_map(|word| word.strip_prefix("--sysroot=").or(word.strip_prefix("-isysroot")));
        flags::system_folders(&self.fixed).chain(roots.map(Path::new)).filter(is_others)
    }

    pub fn uses_openmp(&self) -> bool {
        self.fixed.iter().any(|flag| flag == flags::OPENMP)
    }

    pub(crate) fn identity(&self) -> coretrace_cache::Digest {
        let options: Vec<_> = self.options.iter().filter(|option| !flags::is_position_flag(option)).collect();
        let source = self.source.as_os_str().as_encoded_bytes();
        coretrace_cache::digest(&(source, format!("{:?}", self.kind), options, &self.fixed))
    }

    /// Position-independent code links into anything, so it wins.
    pub(crate) fn merge(&mut self, twin: &Self) {
        for build in [Self { twins: Vec::new(), ..self.clone() }, twin.clone()] {
            if self.options != twin.options && self.twins.iter().all(|known| known.options != build.options) {
                self.twins.push(build);
            }
        }
        if twin.options.iter().any(|option| option.eq_ignore_ascii_case("-fpic")) {
            self.options.clone_from(&twin.options);
        }
        self.outputs.extend(twin.outputs.iter().cloned());
    }
}

#[derive(Clone)]
pub(crate) struct Command {
    /// A bare name, or an absolute path.
    pub compiler: PathBuf,
    pub directory: PathBuf,
    pub kind: Kind,
    pub flags: Flags,
}

/// `place` makes a path of the command absolute.
pub(crate) fn read(
    words: Vec<String>,
    output: Option<&str>,
    source: &Path,
    place: &impl Fn(&str) -> PathBuf,
) -> Result<Command, Refusal> {
    let skip = |why: &str| Err(Refusal::Skipped(why.to_owned()));
    let fail = |why: &str| Refusal::Failed(why.to_owned());
    let (compiler, arguments) = split_launchers(words);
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
    let arguments = expand(arguments, place).map_err(Refusal::Failed)?;

    let mut flags = flags::sort(arguments, source, place);
    flags.output = flags.output.take().or(output.map(place));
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
fn expand(arguments: Vec<String>, place: &impl Fn(&str) -> PathBuf) -> Result<Vec<String>, String> {
    let (words, unread) = line::expand(arguments.into_iter().map(Into::into), |name| place(&name.to_string_lossy()));
    // CMake writes a map of C++ modules only when it builds.
    let is_map =
        |why: &Unread| matches!(why, Unread::Missing(path) if path.extension().is_some_and(|end| end == "modmap"));
    match unread.iter().find(|why| !is_map(why)) {
        Some(why) => Err(why.to_string()),
        None => Ok(words
            .into_iter()
            .map(|word| word.into_string().unwrap_or_else(|odd| odd.to_string_lossy().into()))
            .collect()),
    }
}

/// The flags that follow `--` on our own command line. They are sorted as a database's are.
pub struct Given {
    flags: Flags,
    folder: PathBuf,
}

impl Given {
    /// Paths start at `folder`.
    pub fn read(words: Vec<String>, folder: &Path) -> Result<Self, String> {
        let place = |path: &str| crate::resolve(folder, path);
        Ok(Self { flags: flags::sort(expand(words, &place)?, Path::new(""), &place), folder: folder.to_owned() })
    }

    /// What `-x` says that the files are.
    pub fn language(&self) -> Option<Language> {
        match Kind::named(self.flags.language.as_deref()?.trim_end_matches("-header")) {
            Kind::Source(language) => Some(language),
            _ => None,
        }
    }

    pub fn add_to(&self, unit: &mut Unit) {
        if let (Kind::Source(_), Some(language)) = (unit.kind, self.language()) {
            unit.kind = Kind::Source(language);
        }
        let flags = &self.flags;
        unit.options.extend_from_slice(&flags.options);
        unit.fixed.extend_from_slice(&flags.fixed);
        unit.fixed.extend(included(flags, &self.folder, &Precompiled::new()));
        unit.dropped.extend_from_slice(&flags.dropped);
        unit.own_folders
            .extend(flags::system_folders(&flags.fixed).filter(|it| it.starts_with(&self.folder)).map(Path::to_owned));
    }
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

/// The flags that include the command's headers as text.
fn included(flags: &Flags, directory: &Path, precompiled: &Precompiled) -> Vec<String> {
    let (mut fixed, mut included) = (Vec::new(), Vec::new());
    for header in &flags.headers {
        let folders = || [directory].into_iter().chain(flags::include_folders(&flags.fixed));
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
    fixed
}

impl Command {
    pub fn into_unit(
        self,
        source: PathBuf,
        dialect: &Dialect,
        precompiled: &Precompiled,
        project: &Project,
    ) -> Result<Unit, Refusal> {
        let Self { directory, kind, flags, .. } = self;
        if kind == Kind::Header {
            return Err(Refusal::Skipped("a precompiled header, analysed where it is included".to_owned()));
        }
        let mut fixed = [&dialect.first[..], &flags.fixed, &dialect.last].concat();
        let added_fixed = [0..dialect.first.len(), fixed.len() - dialect.last.len()..fixed.len()];
        fixed.extend(included(&flags, &directory, precompiled));
        let own_folders =
            flags::system_folders(&flags.fixed).filter(|it| project.wrote(it)).map(Path::to_owned).collect();
        let mut options = dialect.options.clone();
        options.extend(flags.options);
        let Flags { output, dropped, specs, .. } = flags;
        let native =
            Native { compiler: dialect.compiler.clone(), specs, added_options: dialect.options.len(), added_fixed };
        let (spare, as_gcc, outputs) = (dialect.spare.clone(), dialect.as_gcc.clone(), Vec::from_iter(output));
        Ok(Unit {
            source,
            directory,
            kind,
            options,
            fixed,
            spare,
            as_gcc,
            own_folders,
            outputs,
            dropped,
            native,
            twins: Vec::new(),
        })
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
