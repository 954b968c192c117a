//! Asks the build's own compiler what it takes for granted, so that clang can take the same.

use crate::command::Command;
use crate::trust::Project;
use crate::{Compiler, Kind, resolve};
use coretrace_cache::{Stamp, Store, digest};
use coretrace_toolchain::{Language, Scratch, process};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(60);

/// A compiler's file name: `[TRIPLE-]FAMILY[-VERSION]`.
pub(crate) struct Name<'a> {
    triple: &'a str,
    is_clang: bool,
}

impl<'a> Name<'a> {
    pub fn of(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?.trim_end_matches(".exe");
        let name = name.trim_end_matches("-posix").trim_end_matches("-win32");
        let name = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.' || letter == '-');
        let (triple, family) = name.rsplit_once('-').unwrap_or(("", name));
        let known = ["cc", "c++", "gcc", "g++", "clang", "clang++"].contains(&family);
        // A prefix of one word, as in `afl-gcc` or `coretrace-cc`, is a wrapper's name, unless it is a machine's.
        let is_triple = triple.contains('-') || ["avr", "msp430"].contains(&triple);
        let is_ours = triple.starts_with("coretrace");
        let triple = if is_triple && !is_ours { triple } else { "" };
        known.then_some(Self { triple, is_clang: is_ours || family.starts_with("clang") })
    }
}

/// What makes clang read a source as another compiler does. The command's own flags come after `options` and `first`.
#[derive(Default)]
pub(crate) struct Dialect {
    pub options: Vec<String>,
    pub first: Vec<String>,
    pub last: Vec<String>,
    /// See [`crate::Unit::spare`].
    pub spare: Vec<String>,
    /// See [`crate::Unit::as_gcc`].
    pub as_gcc: Vec<String>,
    pub compiler: Compiler,
}

/// A compiler's answer.
#[derive(Serialize, Deserialize)]
struct Defaults {
    triple: String,
    /// The `-m` flags that its driver adds.
    machine: Vec<String>,
    include_folders: Vec<PathBuf>,
    macros: BTreeMap<String, String>,
}

pub struct Compilers<'a> {
    store: &'a Store,
    allowed: Vec<PathBuf>,
    known: HashMap<(PathBuf, Vec<String>), Result<Rc<Dialect>, String>>,
    /// What the user should know of the compilers that were not asked.
    pub notes: Vec<String>,
}

impl<'a> Compilers<'a> {
    /// `allowed` are compilers, or folders of them, that may be run although they lie in the project.
    pub fn new(store: &'a Store, allowed: &[PathBuf]) -> Self {
        let allowed = allowed.iter().filter_map(|path| path.canonicalize().ok()).collect();
        Self { store, allowed, known: HashMap::new(), notes: Vec::new() }
    }

    pub(crate) fn dialect(&mut self, command: &Command, project: &Project) -> Result<Rc<Dialect>, String> {
        let Kind::Source(language) = command.kind else { return Ok(Rc::default()) };
        let key = (command.compiler.clone(), question(command, language));
        if let Some(known) = self.known.get(&key) {
            return known.clone();
        }
        let dialect = self.learn(&key.0, &key.1, language, project).map(Rc::new);
        self.known.insert(key, dialect.clone());
        dialect
    }

    fn learn(
        &mut self,
        compiler: &Path,
        question: &[String],
        language: Language,
        project: &Project,
    ) -> Result<Dialect, String> {
        let plain = |compiler| Ok(Dialect { compiler, ..Dialect::default() });
        let Some(name) = Name::of(compiler) else {
            return plain(Compiler::Absent(format!("{} is neither GCC nor clang", compiler.display())));
        };
        let names_target = question.iter().any(|flag| flag.starts_with("--target="));
        if name.is_clang && name.triple.is_empty() && !names_target {
            let is_ours = compiler.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"coretrace"));
            let own = || self.locate(compiler, project).map_or_else(Compiler::Absent, Compiler::Clang);
            return plain(if is_ours { Compiler::Ours } else { own() });
        }
        match self.locate(compiler, project).and_then(|path| Ok((self.ask(&path, question)?, path))) {
            Ok((defaults, path)) => {
                let family = if defaults.macros.contains_key("__clang__") { Compiler::Clang } else { Compiler::Gcc };
                Ok(Dialect { compiler: family(path), ..defaults.dialect(language, question) })
            }
            Err(why) if name.triple.is_empty() || is_host(name.triple) => {
                let note = format!("{why}; clang's own defaults are used");
                self.notes.extend((!self.notes.contains(&note)).then_some(note));
                plain(Compiler::Absent(why))
            }
            Err(why) => Err(format!("{why}; this machine's headers cannot stand in for a cross compiler's")),
        }
    }

    fn locate(&self, compiler: &Path, project: &Project) -> Result<PathBuf, String> {
        let folders = std::env::var_os("PATH").unwrap_or_default();
        let on_path = || {
            let mut found = std::env::split_paths(&folders).filter(|folder| folder.is_absolute());
            found.find_map(|folder| Some(folder.join(compiler.file_name()?)).filter(|path| path.is_file()))
        };
        let path = Some(compiler.to_owned()).filter(|path| path.is_absolute() && path.is_file()).or_else(on_path);
        let path = path.ok_or_else(|| format!("the compiler {} is not installed", compiler.display()))?;
        let real = path.canonicalize().unwrap_or_else(|_| path.clone());
        if project.holds(&path) && !self.allowed.iter().any(|allowed| real.starts_with(allowed)) {
            return Err(format!(
                "the compiler {} lies in the project, and is run only with --allow-compiler",
                path.display()
            ));
        }
        Ok(path)
    }

    fn ask(&self, compiler: &Path, question: &[String]) -> Result<Defaults, String> {
        let key = digest(&("compiler", compiler.to_string_lossy(), Stamp::of(compiler), question));
        if let Some(defaults) = self.store.get::<Defaults>(&key)
            && defaults.include_folders.iter().all(|folder| folder.is_dir())
        {
            return Ok(defaults);
        }
        // An empty folder, so that GCC finds no specs file of the project's.
        let scratch = Scratch::new().map_err(|error| format!("{error:#}"))?;
        let mut command = std::process::Command::new(compiler);
        command.args(question).args(["-E", "-dM", "-v", "/dev/null"]).current_dir(scratch.path()).env("LC_ALL", "C");
        for variable in ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
            command.env_remove(variable);
        }
        let answer = process::capture(&mut command, Some(TIMEOUT)).map_err(|error| format!("{error:#}"))?;
        let stderr = answer.stderr_text();
        let defaults = answer.success().then(|| Defaults::parse(&String::from_utf8_lossy(&answer.stdout), &stderr));
        let defaults = defaults.flatten().ok_or_else(|| {
            let error = stderr.lines().find(|line| line.contains("error")).unwrap_or("no answer");
            format!("the compiler {} does not tell its defaults ({error})", compiler.display())
        })?;
        self.store.put(&key, &defaults);
        Ok(defaults)
    }
}

/// The flags of a command that bear on a compiler's target, headers and types.
fn question(command: &Command, language: Language) -> Vec<String> {
    let options = ["-m", "-nostdinc", "-stdlib=", "-fshort-", "-fno-short-", "-fsigned-char", "-funsigned-char"];
    let fixed = ["--target=", "--sysroot=", "-isysroot", "--gcc-"];
    let begins = |flag: &str, starts: &[&str]| starts.iter().any(|start| flag.starts_with(start));
    let flags = &command.flags;
    let mut question = vec![if language == Language::C { "-xc" } else { "-xc++" }.to_owned()];
    question.extend(flags.options.iter().filter(|flag| begins(flag, &options)).cloned());
    question.extend(flags.fixed.iter().filter(|flag| begins(flag, &fixed)).cloned());
    question.extend(flags.specs.iter().cloned());
    question
}

fn is_host(triple: &str) -> bool {
    triple.starts_with(std::env::consts::ARCH) && triple.contains("-linux") && !triple.contains("android")
}

impl Defaults {
    fn parse(macros: &str, log: &str) -> Option<Self> {
        let field = |name: &str| log.lines().find_map(|line| line.strip_prefix(name));
        let search = log.lines().skip_while(|line| !line.starts_with("#include <...>")).skip(1);
        let mut machine = shlex::split(field("COLLECT_GCC_OPTIONS=").unwrap_or_default()).unwrap_or_default();
        machine.retain(|flag| ["-march=", "-mabi=", "-mfloat-abi="].iter().any(|start| flag.starts_with(start)));
        let definitions = macros.lines().filter_map(|line| line.strip_prefix("#define ")?.split_once(' '));
        Some(Self {
            triple: field("Target: ")?.to_owned(),
            machine,
            include_folders: search.map_while(|line| Some(resolve(Path::new("/"), line.strip_prefix(' ')?))).collect(),
            macros: definitions.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        })
    }

    fn dialect<'a>(&'a self, language: Language, question: &[String]) -> Dialect {
        let mut dialect = Dialect { options: vec![format!("-std={}", self.standard(language))], ..Dialect::default() };
        let is_gcc = !self.macros.contains_key("__clang__");
        if is_gcc && self.number("__GNUC__").is_some_and(|major| major < 10) {
            dialect.options.push("-fcommon".to_owned());
        }
        if is_gcc {
            dialect.as_gcc = self.version_flags(language);
        }
        let asked = |start: &str| question.iter().any(|flag| flag.starts_with(start));
        let (own, libraries): (Vec<_>, Vec<_>) =
            self.include_folders.iter().partition(|folder| is_compilers_own(folder));
        let (cxx, c): (Vec<_>, Vec<_>) =
            libraries.into_iter().partition(|folder| folder.iter().any(|part| part == "c++"));
        let searched = |flag: &'static str, folders: Vec<&'a PathBuf>| {
            folders.into_iter().map(move |folder| format!("{flag}{}", folder.display()))
        };
        // Left to itself, clang takes the C++ library of the newest GCC that it finds, even one that has no headers.
        dialect.last.extend((!cxx.is_empty()).then(|| "-nostdinc++".to_owned()));
        dialect.last.extend(searched("-isystem", cxx));
        if is_gcc && !own.is_empty() {
            dialect.spare.extend(searched("-idirafter", own).chain(["-D__malloc__(...)=__malloc__".to_owned()]));
        }
        let host_headers = self.include_folders.iter().any(|folder| folder == Path::new("/usr/include"));
        if is_host(&self.triple) && (host_headers || asked("-nostdinc")) {
            return dialect;
        }

        dialect.first.extend([format!("--target={}", self.triple), "-nostdlibinc".to_owned()]);
        let chosen = |flag: &&String| {
            asked(&flag[..=flag.find('=').unwrap_or(0)]) || flag.starts_with("-march") && asked("-mcpu")
        };
        dialect.options.extend(self.machine.iter().filter(|flag| !chosen(flag)).cloned());
        let unsigned = self.macros.contains_key("__CHAR_UNSIGNED__");
        dialect.options.push(if unsigned { "-funsigned-char" } else { "-fsigned-char" }.to_owned());
        if self.number("__ARM_SIZEOF_MINIMAL_ENUM") == Some(1) {
            dialect.options.push("-fshort-enums".to_owned());
        }
        for (name, value) in self.macros.iter().filter(|(name, _)| is_gcc && is_integer_type_macro(name)) {
            dialect.first.extend([format!("-U{}", name.trim_end_matches("(c)")), format!("-D{name}={value}")]);
        }
        dialect.last.extend(searched("-idirafter", c));
        dialect
    }

    /// The macros stand for what glibc expects of such a GCC, and clang lacks.
    fn version_flags(&self, language: Language) -> Vec<String> {
        let [major, minor, patch] =
            ["__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"].map(|it| self.number(it).unwrap_or(0));
        let mut flags =
            vec![format!("-fgnuc-version={major}.{minor}.{patch}"), "-D__malloc__(...)=__malloc__".to_owned()];
        if major >= if language == Language::C { 7 } else { 13 } {
            let widest = if self.macros.contains_key("__SIZEOF_FLOAT128__") { "__float128" } else { "long double" };
            let types = [("32", "float"), ("64", "double"), ("32x", "double"), ("64x", "long double"), ("128", widest)];
            flags.extend(types.map(|(bits, ty)| format!("-D_Float{bits}={ty}")));
        }
        flags
    }

    fn number(&self, name: &str) -> Option<u32> {
        self.macros.get(name)?.trim_end_matches('L').parse().ok()
    }

    fn standard(&self, language: Language) -> &'static str {
        match language {
            Language::C => match self.number("__STDC_VERSION__").unwrap_or(0) {
                ..199901 => "gnu89",
                199901..201112 => "gnu99",
                201112..201710 => "gnu11",
                201710 => "gnu17",
                _ => "gnu23",
            },
            Language::Cxx => match self.number("__cplusplus").unwrap_or(0) {
                ..201103 => "gnu++98",
                201103..201402 => "gnu++11",
                201402..201703 => "gnu++14",
                201703 => "gnu++17",
                201704..=202002 => "gnu++20",
                _ => "gnu++23",
            },
        }
    }
}

/// Such as `__UINT32_TYPE__`, `__INT_LEAST8_MAX__` and `__INT64_C(c)`. `size_t` and its kin are built into clang.
fn is_integer_type_macro(name: &str) -> bool {
    let rest = name.strip_prefix("__UINT").or(name.strip_prefix("__INT")).unwrap_or_default();
    let rest = rest.trim_start_matches("_LEAST").trim_start_matches("_FAST");
    let suffix = ["8", "16", "32", "64"].iter().find_map(|bits| rest.strip_prefix(bits));
    matches!(suffix, Some("_TYPE__" | "_MAX__" | "_C(c)"))
}

/// `lib/gcc/TRIPLE/VERSION/include`, or `lib/clang/VERSION/include`.
fn is_compilers_own(folder: &Path) -> bool {
    let above = |levels| folder.iter().rev().nth(levels).and_then(|name| name.to_str()).unwrap_or_default();
    above(3).starts_with("gcc") && above(4).starts_with("lib") || above(2) == "clang"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_the_target_and_the_family() {
        let name = |text| Name::of(Path::new(text)).map(|name| (name.triple, name.is_clang));
        assert_eq!(name("/opt/bin/arm-none-eabi-gcc-12.2.1"), Some(("arm-none-eabi", false)));
        assert_eq!(name("aarch64-linux-android21-clang++"), Some(("aarch64-linux-android21", true)));
        assert_eq!(name("avr-g++"), Some(("avr", false)));
        assert_eq!(name("afl-gcc"), Some(("", false)));
        assert_eq!(name("clang-19"), Some(("", true)));
        assert_eq!(name("/bin/sh"), None);
        assert_eq!(name("distcc"), None);
    }
}
