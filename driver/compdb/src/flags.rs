//! Sorts a command's flags. Only those that are known to change what the code means are kept, so a database cannot
//! make clang load a plugin, run a tool or write a file, whatever flags a later compiler gains.

use coretrace_toolchain::line;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Flags that name a folder to search for headers.
const INCLUDE_FOLDERS: &[&str] =
    &["-isystem-after", "-isystem", "-iquote", "-idirafter", "-cxx-isystem", "-stdlib++-isystem", "-I"];

/// The other flags that name something to read.
const PATHS: &[&str] =
    &["--sysroot=", "-isysroot", "--gcc-toolchain=", "--gcc-install-dir=", "-fprebuilt-module-path=", "--embed-dir="];

/// Flags that are kept with their values as they are.
const VERBATIM: &[&str] = &["-D", "-U", "-iprefix", "-iwithprefixbefore", "-iwithprefix", "-iwithsysroot"];

/// Other spellings of flags that take a value.
const ALIASES: &[(&str, &str)] = &[
    ("--include-directory", "-I"),
    ("--define-macro", "-D"),
    ("--undefine-macro", "-U"),
    ("--include", "-include"),
    ("--imacros", "-imacros"),
    ("--language", "-x"),
    ("--output", "-o"),
    ("--sysroot", "--sysroot="),
    ("--std", "-std="),
    ("-target", "--target="),
    ("--specs", "-specs="),
    ("-specs", "-specs="),
];

/// Stands for `-fopenmp`. With the flag itself, clang would hide each parallel region behind a call to its runtime. The
/// value is that of OpenMP 4.5, which every supported compiler has.
pub const OPENMP: &str = "-D_OPENMP=201511";

/// The `-f` flags that are kept, with or without `no-` and a value.
const MEANINGFUL: &str = "PIC pic PIE pie access-control aligned-allocation aligned-new asm asynchronous-unwind-tables \
    blocks bracket-depth builtin char8_t check-new common complete-member-pointers constexpr-depth constexpr-steps \
    coroutines cx-limited-range cxx-exceptions declspec delayed-template-parsing delete-null-pointer-checks digraphs \
    dollars-in-identifiers elide-constructors exceptions exec-charset experimental-library fast-math \
    finite-math-only fixed-point fp-contract freestanding gnu-keywords gnu89-inline gnuc-version hosted \
    input-charset lax-vector-conversions math-errno ms-anonymous-structs ms-compatibility ms-extensions \
    operator-names pack-struct rounding-math rtti short-enums short-wchar signed-char signed-zeros \
    sized-deallocation strict-aliasing strict-enums strict-flex-arrays strict-overflow template-depth \
    threadsafe-statics trapping-math trigraphs unsigned-char unwind-tables use-cxa-atexit visibility \
    visibility-inlines-hidden wrapv wrapv-pointer";

/// Flags outside the `-f` and `-m` families that are kept, by their beginnings.
const OTHER_OPTIONS: &[&str] = &[
    "-O",
    "-std=",
    "-stdlib=",
    "-ansi",
    "-pthread",
    "-nostdinc",
    "-nostdlibinc",
    "-nobuiltininc",
    "-undef",
    "-trigraphs",
];

/// `-m` flags that only GCC has, that only steer code generation, or that name a file.
const MACHINE_DROPPED: &[&str] = &[
    "-mthumb-interwork",
    "-mno-thumb-interwork",
    "-mfpu=auto",
    "-mindirect-branch",
    "-mfunction-return",
    "-mpreferred-stack-boundary",
    "-mrecord-mcount",
    "-mfentry",
    "-mtune=",
    "-module",
    "-multi",
    "-main-file",
];

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Header {
    /// By the name that it is searched under.
    Text(PathBuf),
    Precompiled(PathBuf),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Flags {
    pub options: Vec<String>,
    pub fixed: Vec<String>,
    /// Those that are included before the source.
    pub headers: Vec<Header>,
    /// GCC's, which only its own driver understands.
    pub specs: Vec<String>,
    pub dropped: Vec<String>,
    /// The `-x` that holds for the source.
    pub language: Option<String>,
    pub as_cxx: bool,
    pub preprocesses_only: bool,
    pub output: Option<PathBuf>,
}

/// The folders that one-word flags add to the search for headers.
pub fn include_folders(flags: &[String]) -> impl Iterator<Item = &Path> {
    flags.iter().filter_map(|word| INCLUDE_FOLDERS.iter().find_map(|flag| word.strip_prefix(flag))).map(Path::new)
}

/// Those of them that are searched as the system's.
pub(crate) fn system_folders(flags: &[String]) -> impl Iterator<Item = &Path> {
    let folders = flags.iter().filter_map(|word| word.strip_prefix("-isystem").or(word.strip_prefix("-idirafter")));
    folders.map(Path::new).filter(|folder| folder.is_absolute())
}

/// Keeps every flag, and makes its path start at `folder`, so that it holds wherever a compile runs.
pub fn anchored(arguments: &[String], folder: &Path) -> Vec<String> {
    let (mut words, mut anchored) = (arguments.iter().cloned(), Vec::new());
    while let Some(word) = words.next() {
        let word = respell(word, &mut words);
        let mut flags = INCLUDE_FOLDERS.iter().chain(PATHS).chain(&["-include-pch", "-include", "-imacros", "@"]);
        let Some(flag) = flags.find(|flag| word.starts_with(*flag)) else {
            let value = line::takes_value(&word).then(|| words.next()).flatten();
            anchored.push(word);
            anchored.extend(value);
            continue;
        };
        let name = if word == *flag { words.next().unwrap_or_default() } else { word[flag.len()..].to_owned() };
        let path = crate::resolve(folder, &name);
        // A header that is not here is sought in the include folders.
        let is_searched = name.starts_with(['-', '=']) || ["-include", "-imacros"].contains(flag) && !path.is_file();
        let name = if is_searched { name } else { path.to_string_lossy().into_owned() };
        match *flag {
            "-include-pch" => anchored.extend([flag.to_string(), name]),
            _ => anchored.push(format!("{flag}{name}")),
        }
    }
    anchored
}

/// The `-f` flags, besides those that are meaningful, that a real compile keeps when clang takes GCC's place.
const GENERATING: &str = "data-sections function-sections omit-frame-pointer stack-protector stack-protector-all \
    stack-protector-strong stack-clash-protection cf-protection file-prefix-map debug-prefix-map macro-prefix-map plt \
    semantic-interposition tls-model inline optimize-sibling-calls sanitize sanitize-recover openmp diagnostics-color \
    trapv instrument-functions non-call-exceptions permissive";

/// GCC's command for clang, whose object GCC will link. So there is no link-time optimisation and no coverage, which
/// need the compiler's own linker plugin and library, and no warning, since the project is not written to clang's.
pub fn for_clang(arguments: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let (mut words, mut kept) = (arguments.into_iter(), vec!["-Wno-everything".into()]);
    while let Some(word) = words.next() {
        let value = line::takes_value(&word).then(|| words.next()).flatten();
        let flag = word.to_string_lossy();
        let begins = |starts: &[&str]| starts.iter().any(|start| flag.starts_with(start));
        let is_kept = match flag.strip_prefix("-fno-").or(flag.strip_prefix("-f")) {
            Some(name) => is_option(&flag) || GENERATING.split(' ').any(|known| name.split('=').next() == Some(known)),
            None if begins(&["-Wp,", "-Wa,"]) => true,
            None => !begins(&["-W", "-pedantic", "--coverage", "-coverage", "--param"]) && !begins(MACHINE_DROPPED),
        };
        if is_kept {
            kept.push(word);
            kept.extend(value);
        }
    }
    kept
}

pub(crate) fn is_position_flag(flag: &str) -> bool {
    let name = flag.strip_prefix("-fno-").or(flag.strip_prefix("-f"));
    name.is_some_and(|name| name.eq_ignore_ascii_case("pic") || name.eq_ignore_ascii_case("pie"))
}

/// `place` makes a path of the command absolute.
pub(crate) fn sort(arguments: Vec<String>, source: &Path, place: &impl Fn(&str) -> PathBuf) -> Flags {
    let mut flags = Flags::default();
    let mut words = unwrap(arguments, &mut flags.dropped).into_iter();
    let mut source_seen = false;
    let spell = |path: &str| match path.starts_with('=') || path.starts_with("$SYSROOT") {
        true => path.to_owned(),
        false => place(path).to_string_lossy().into_owned(),
    };
    while let Some(word) = words.next() {
        let word = respell(word, &mut words);
        let mut value = |flag: &str| match word.strip_prefix(flag)? {
            "" if !flag.ends_with('=') => words.next(),
            joined => Some(joined.to_owned()),
        };
        let mut one_of = |names: &[&'static str]| names.iter().find_map(|&flag| Some((flag, value(flag)?)));
        if !word.starts_with('-') {
            source_seen |= Path::new(&word).file_name() == source.file_name();
        } else if word == "-I-" {
            flags.dropped.push(word);
        } else if let Some((flag, path)) = one_of(INCLUDE_FOLDERS).or_else(|| one_of(PATHS)) {
            flags.fixed.push(format!("{flag}{}", spell(&path)));
        } else if let Some((flag, text)) = one_of(VERBATIM) {
            flags.fixed.extend((!text.is_empty()).then(|| format!("{flag}{text}")));
        } else if let Some((flag, text)) =
            one_of(&["-include-pch", "-include", "-imacros", "-fmodule-file=", "-x", "-o"])
        {
            let searched = || if text.starts_with('/') { place(&text) } else { PathBuf::from(&text) };
            match flag {
                "-include-pch" => flags.headers.push(Header::Precompiled(place(&text))),
                "-include" => flags.headers.push(Header::Text(searched())),
                "-imacros" => flags.fixed.push(format!("--imacros={}", searched().display())),
                "-fmodule-file=" => flags.fixed.push(match text.split_once('=') {
                    Some((name, path)) => format!("{flag}{name}={}", spell(path)),
                    None => format!("{flag}{}", spell(&text)),
                }),
                "-x" if source_seen => {}
                "-x" => flags.language = Some(text).filter(|language| language != "none"),
                _ => flags.output = Some(place(&text)),
            }
        } else if line::takes_value(&word) {
            flags.dropped.push(format!("{word} {}", words.next().unwrap_or_default()));
        } else {
            flags.add_plain(word);
        }
    }
    flags
}

impl Flags {
    fn add_plain(&mut self, word: String) {
        match word.as_str() {
            "-c" | "-S" | "--" => {}
            "-E" | "-M" | "-MM" => self.preprocesses_only = true,
            "--driver-mode=g++" => self.as_cxx = true,
            "-fno-openmp" => self.fixed.retain(|flag| flag != OPENMP),
            _ if word == "-fopenmp" || word.starts_with("-fopenmp=") => {
                self.fixed.push(OPENMP.to_owned());
                self.dropped.push(word);
            }
            _ if word.starts_with("--target=") => self.fixed.push(word),
            _ if word.starts_with("-specs=") && !word.contains('/') => self.specs.push(word),
            _ if is_option(&word) => self.options.push(word),
            _ => self.dropped.push(word),
        }
    }
}

fn is_option(flag: &str) -> bool {
    let begins = |starts: &[&str]| starts.iter().any(|start| flag.starts_with(start));
    if let Some(name) = flag.strip_prefix("-fno-").or(flag.strip_prefix("-f")) {
        let name = name.split('=').next().unwrap_or(name);
        return MEANINGFUL.split_whitespace().any(|kept| kept == name) || name.starts_with("builtin-");
    }
    begins(OTHER_OPTIONS) && !flag.starts_with("-Obj") || flag.starts_with("-m") && !begins(MACHINE_DROPPED)
}

/// Lifts the macros and headers out of `-Wp,`, `-Xpreprocessor` and `-Xclang`, and drops all else that they carry.
fn unwrap(arguments: Vec<String>, dropped: &mut Vec<String>) -> Vec<String> {
    let mut plain = Vec::with_capacity(arguments.len());
    let mut words = arguments.into_iter();
    let mut value_follows = false;
    while let Some(word) = words.next() {
        let carried: Vec<String> = match (word.as_str(), word.strip_prefix("-Wp,")) {
            ("-Xclang" | "-Xpreprocessor", _) => words.next().into_iter().collect(),
            (_, Some(list)) => list.split(',').map(str::to_owned).collect(),
            _ => {
                plain.push(word);
                continue;
            }
        };
        let carrier = word.split(',').next().unwrap_or_default();
        for inner in carried {
            let flag = ["-D", "-U", "-I", "-include-pch", "-include", "-isystem"]
                .into_iter()
                .find(|flag| inner.starts_with(flag));
            let lifted = value_follows || flag.is_some();
            value_follows = !value_follows && flag == Some(&inner);
            if lifted { plain.push(inner) } else { dropped.push(format!("{carrier} {inner}")) }
        }
    }
    plain
}

fn respell(word: String, rest: &mut impl Iterator<Item = String>) -> String {
    let (name, joined) = word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
    match ALIASES.iter().find(|(alias, _)| *alias == name) {
        Some((_, flag)) => format!("{flag}{}", joined.map(str::to_owned).or_else(|| rest.next()).unwrap_or_default()),
        None => word,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sorted(line: &str) -> Flags {
        sort(shlex::split(line).unwrap(), Path::new("/b/x.c"), &|path| crate::resolve(Path::new("/b"), path))
    }

    #[test]
    fn every_spelling_of_a_macro_or_folder_is_kept() {
        let flags = sorted(
            "-I inc -I../i -isystem sys --include-directory=d -D A=1 -DB='x y' -Wp,-DC,-MMD,dep,-U,E --sysroot r \
             -Xclang -include -Xclang p.h -target arm-none-eabi --std c11 -c x.c",
        );
        let fixed = "-I/b/inc|-I/i|-isystem/b/sys|-I/b/d|-DA=1|-DB=x y|-DC|-UE|--sysroot=/b/r|--target=arm-none-eabi";
        assert_eq!(flags.fixed.join("|"), fixed);
        assert_eq!(flags.options, ["-std=c11"]);
        assert_eq!(flags.headers, [Header::Text("p.h".into())]);
    }

    #[test]
    fn nothing_that_loads_runs_or_writes_is_kept() {
        let flags = sorted(
            "-fplugin=p.so -fpass-plugin=p.so -Xclang -load -Xclang p.so -Wp,-load,p.so -wrapper w -B b -Bb --config c \
             -mllvm -load=p.so -fno-integrated-as -specs=../s -MD -MF d -MJ j -save-temps -ftime-trace -gsplit-dwarf \
             -fproc-stat-report=r -fmodules -module-dependency-dir m -fsanitize=address --coverage -flto=4 -Werror \
             -pedantic-errors -ffile-prefix-map=/b=. -g0 -o x.o",
        );
        assert_eq!((flags.options, flags.fixed, flags.specs), Default::default());
        assert_eq!(flags.output, Some("/b/x.o".into()));
    }

    #[test]
    fn a_language_holds_for_the_files_after_it() {
        assert_eq!(sorted("-x c++ x.c -x assembler y.s").language.as_deref(), Some("c++"));
        assert_eq!(sorted("-xc++ y.c -x none x.c").language, None);
    }
}
