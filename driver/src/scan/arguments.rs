//! The arguments that clang gets for a unit.

use super::{Remedies, triple, warnings};
use crate::BuildArgs;
use anyhow::Result;
use coretrace_cache::{Digest, digest};
use coretrace_compdb::{Kind, PathMap, Unit, anchored, include_folders, resolve};
use coretrace_toolchain::{Install, Language};
use serde_json::json;
use std::path::Path;

/// The IR as the front end leaves it.
pub const BITCODE: &[&str] = &["-emit-llvm", "-Xclang=-disable-llvm-passes"];

/// Begins each flag of [`gcc_macros`].
pub const GCC_MACROS: &str = "-fplugin-arg-coretrace-";

/// `-w` would leave on the errors that clang, unlike GCC, makes of old C.
const LENIENT: &str = "-Wno-everything";

const SCAN: &[&str] = &[
    "-O0",
    "-g",
    // It only hides the user's calls behind the C library's checking wrappers.
    "-U_FORTIFY_SOURCE",
    // Without it, clang marks no scopes at -O0.
    "-Xclang=-fsanitize-address-use-after-scope",
    "-Wno-error",
    "-fno-color-diagnostics",
    "-fno-crash-diagnostics",
];

/// What the command line adds to every compile.
pub struct Extra {
    words: Vec<String>,
    /// Finds `coretrace.h`.
    our_headers: String,
}

impl Extra {
    /// Paths start at the current folder, wherever a database says that a compile runs.
    pub fn new(args: &BuildArgs, install: &Install) -> Result<Self> {
        let here = std::env::current_dir()?;
        let include = |folder| format!("-I{}", resolve(&here, folder).display());
        let mut words: Vec<_> = args.include_dir.iter().map(include).collect();
        words.extend(args.define.iter().map(|definition| format!("-D{definition}")));
        words.extend(anchored(&args.compile_arg, &here));
        Ok(Self { words, our_headers: format!("-idirafter{}", install.include_dir().display()) })
    }
}

/// Equal for units whose options clang treats alike.
pub fn dialect(unit: &Unit) -> Digest {
    let targets: Vec<_> = unit.fixed.iter().filter(|flag| flag.starts_with("--target=")).collect();
    digest(&(language(unit), &unit.options, targets, unit.gcc_version()))
}

pub fn language(unit: &Unit) -> &'static str {
    match unit.kind {
        Kind::Source(Language::C) => "c",
        Kind::Source(Language::Cxx) => "c++",
        _ => "ir",
    }
}

pub fn for_build(unit: &Unit, remedies: &Remedies, extra: &Extra) -> Vec<String> {
    let options = unit.options.iter().filter(|option| !remedies.refused.contains(option));
    // Under a prefix such as /usr, ours lie among this machine's headers, which a cross build must not see.
    let is_hosted = !unit.options.iter().chain(&unit.fixed).any(|flag| flag == "-nostdinc" || flag == "-nostdlibinc");
    let last = remedies.added.iter().chain(is_hosted.then_some(&extra.our_headers));
    options.chain(&unit.fixed).chain(&extra.words).chain(last).cloned().chain([LENIENT.to_owned()]).collect()
}

pub fn for_scan(unit: &Unit, remedies: &Remedies, extra: &Extra) -> Vec<String> {
    let mut words = vec!["-x".to_owned(), language(unit).to_owned()];
    words
        .extend((unit.kind == Kind::Ir).then(|| triple::of(&unit.source)).flatten().map(|to| format!("--target={to}")));
    words.extend(for_build(unit, remedies, extra));
    let level = words.iter().rev().find_map(|word| word.strip_prefix("-O"));
    let implied: &[&str] = match level {
        None | Some("0") => &[],
        Some("s" | "z") => &["-D__OPTIMIZE__", "-D__OPTIMIZE_SIZE__"],
        Some("fast") => &["-D__OPTIMIZE__", "-ffast-math"],
        Some(_) => &["-D__OPTIMIZE__"],
    };
    let inlines = (!implied.is_empty()).then_some(&"-U__NO_INLINE__");
    words.extend(implied.iter().chain(inlines).chain(SCAN).map(|word| word.to_string()));
    words.extend(warnings::flags());
    words
}

/// A launcher may preprocess here and compile elsewhere, or key its cache on the preprocessed text. Macros are left for
/// the compile to expand, so that columns and warnings stay as they are, and so their definitions must reach it too.
pub fn for_launcher(words: Vec<String>) -> Vec<String> {
    let long = |word: String| match word.split_at_checked(2) {
        Some(("-D", rest)) if !rest.is_empty() => format!("--define-macro={rest}"),
        Some(("-U", rest)) if !rest.is_empty() => format!("--undefine-macro={rest}"),
        Some(("-D", _)) => "--define-macro".to_owned(),
        Some(("-U", _)) => "--undefine-macro".to_owned(),
        _ => word,
    };
    words.into_iter().map(long).chain(["-frewrite-includes".to_owned()]).collect()
}

/// The folders whose headers are not the user's. The plugin knows this machine's, but not those of a cross compiler, of
/// `-isystem`, or of what CMake fetched.
pub fn others_folders(unit: &Unit, with_deps: bool) -> impl Iterator<Item = &Path> {
    let is_fetched = |path: &Path| path.iter().any(|part| part == "_deps");
    let fetched = include_folders(&unit.fixed)
        .filter(move |folder| !with_deps && is_fetched(folder) && !is_fetched(&unit.source));
    unit.system_folders().filter(move |folder| !(with_deps && is_fetched(folder))).chain(fetched)
}

pub fn for_plugin(unit: &Unit, args: &BuildArgs) -> Vec<String> {
    let folders = others_folders(unit, args.include_compdb_deps).filter_map(Path::to_str);
    let folders = folders.filter(|folder| !folder.contains(':')).collect::<Vec<_>>().join(":");
    let system = (!folders.is_empty()).then(|| format!("-coretrace-system-dirs={folders}"));
    let uncalled = args.scan.uncalled.then(|| "-coretrace-uncalled".to_owned());
    ["-coretrace-scan".to_owned()].into_iter().chain(uncalled).chain(system).collect()
}

/// Has the plugin show the user's code the macros of the GCC that builds it.
pub fn gcc_macros(unit: &Unit, remedies: &Remedies, args: &BuildArgs) -> Vec<String> {
    let Some(version) = unit.gcc_version().filter(|_| !remedies.as_clang) else { return Vec::new() };
    let folders = others_folders(unit, args.include_compdb_deps).map(|folder| format!("system={}", folder.display()));
    let answers = remedies.answers.iter().map(|(question, answer)| format!("answer={question}={answer}"));
    folders.chain(answers).chain([format!("gcc={version}")]).map(|argument| format!("{GCC_MACROS}{argument}")).collect()
}

/// Generated files, such as CMake's precompiled headers and unity sources, include others by their old absolute paths.
/// This overlay of clang's file system finds those in the moved tree.
pub fn overlay(map: &PathMap) -> Option<String> {
    let root = |(old, new): (&Path, &Path)| json!({"type": "directory-remap", "name": old.to_string_lossy(), "external-contents": new.to_string_lossy()});
    let roots: Vec<_> = map.moves().map(root).collect();
    (!roots.is_empty()).then(|| json!({"version": 0, "roots": roots}).to_string())
}
