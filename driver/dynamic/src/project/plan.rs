//! What goes into each archive, library and program, as the build's own commands state it.

use super::Unit;
use super::commands::BuildCommand;
use crate::compiler::line::{self, Word};
use coretrace_toolchain::Language;
use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::path::{Component, Path, PathBuf};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Archive,
    Library,
    Program,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Input {
    Unit(usize),
    Target(usize),
    /// A file that we do not build, such as an assembled object or an installed library.
    File(PathBuf),
    Flag(OsString),
}

#[derive(Debug)]
pub struct Target {
    /// The file that the user's build makes, or the source that holds `main`.
    pub path: PathBuf,
    pub kind: Kind,
    pub language: Language,
    pub directory: PathBuf,
    pub inputs: Vec<Input>,
}

impl Target {
    pub fn units(&self) -> impl Iterator<Item = usize> {
        self.inputs.iter().filter_map(|input| if let Input::Unit(unit) = input { Some(*unit) } else { None })
    }

    /// The archives of which the linker takes every member, whether or not anything refers to it.
    pub fn whole_archives(&self) -> Vec<usize> {
        let (mut archives, mut is_whole) = (Vec::new(), false);
        for input in &self.inputs {
            match (input, flag(input).map(|flag| flag.trim_start_matches('-'))) {
                (_, Some("whole-archive")) => is_whole = true,
                (_, Some("no-whole-archive" | "pop-state")) => is_whole = false,
                (&Input::Target(archive), _) if is_whole => archives.push(archive),
                _ => {}
            }
        }
        archives
    }
}

/// `roots` and the targets that go into them, each once, in the order that a linker meets them.
pub fn reach(targets: &[Target], roots: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut reached = Vec::from_iter(roots);
    let mut seen: HashSet<_> = reached.iter().copied().collect();
    let mut next = 0;
    while let Some(&index) = reached.get(next) {
        next += 1;
        for input in &targets[index].inputs {
            if let Input::Target(other) = *input
                && seen.insert(other)
            {
                reached.push(other);
            }
        }
    }
    reached
}

/// The options of a link that matter to us. The others choose code generation, sanitizers or side files.
const KEPT: &[&str] = &[
    "-l",
    "-L",
    "-T",
    "-u",
    "-z",
    "-Wl,",
    "-Xlinker",
    "-pthread",
    "-rdynamic",
    "-fuse-ld=",
    "-pie",
    "-no-pie",
    "-stdlib=",
    "-static-lib",
    "-fopenmp",
    "-nostartfiles",
    "--sysroot",
];

/// The linker's options that write a side file, and those that would have a program load the user's own build of a
/// library instead of ours. Each takes a value.
const DROPPED: &[&str] = &["Map", "dependency-file", "out-implib", "soname", "h", "o", "output"];

pub fn from_commands(commands: &[BuildCommand], units: &[Unit]) -> Vec<Target> {
    let mut targets: Vec<Target> = Vec::new();
    let mut made = HashMap::new();
    for (index, unit) in units.iter().enumerate() {
        made.extend(unit.outputs.iter().map(|output| (real(output), Input::Unit(index))));
    }
    for target in commands.iter().filter_map(target) {
        match made.get(&target.path) {
            // A long archive is written by several commands.
            Some(&Input::Target(earlier)) if target.kind == Kind::Archive => {
                targets[earlier].inputs.extend(target.inputs)
            }
            Some(_) => {}
            None => {
                made.insert(target.path.clone(), Input::Target(targets.len()));
                targets.push(target);
            }
        }
    }
    for target in &mut targets {
        let flags = target.inputs.iter().filter_map(flag);
        let folders: Vec<_> = flags.filter_map(|flag| Some(target.directory.join(flag.strip_prefix("-L")?))).collect();
        for input in &mut target.inputs {
            let candidates = match (&*input, flag(input).and_then(|flag| flag.strip_prefix("-l"))) {
                (Input::File(path), _) => vec![path.clone()],
                (_, Some(name)) => {
                    let files = [format!("lib{name}.so"), format!("lib{name}.a")];
                    folders.iter().flat_map(|folder| files.iter().map(|file| real(&folder.join(file)))).collect()
                }
                _ => continue,
            };
            if let Some(ours) = candidates.iter().filter(|&path| *path != target.path).find_map(|path| made.get(path)) {
                *input = ours.clone();
            }
        }
    }
    targets
}

fn flag(input: &Input) -> Option<&str> {
    if let Input::Flag(flag) = input { flag.to_str() } else { None }
}

fn target(command: &BuildCommand) -> Option<Target> {
    let name = |word: &str| word.rsplit('/').next().unwrap_or(word).to_owned();
    let is = |word: &str, tools: &[&str]| name(word).split('-').any(|part| tools.contains(&part));
    // Launchers come first, so the tool is the last word before its own arguments.
    let is_tool = |word: &String| is(word, &["ar", "cc", "c++", "gcc", "g++", "clang", "clang++"]);
    let first = command.words.iter().position(is_tool)?;
    let tool = &command.words[first];
    let args: Vec<_> = command.words[first + 1..].iter().map(OsString::from).collect();
    let args = line::expand(&args, &command.directory);
    let file = |path: &OsString| real(&command.directory.join(path));
    let language = if name(tool).contains("++") { Language::Cxx } else { Language::C };
    let directory = command.directory.clone();

    if is(tool, &["ar"]) {
        let [_mode, archive, members @ ..] = args.as_slice() else { return None };
        let inputs = members.iter().map(|member| Input::File(file(member))).collect();
        return Some(Target { path: file(archive), kind: Kind::Archive, language, directory, inputs });
    }
    let line = line::Line::new(&args);
    let kind = match line.product() {
        line::Product::Program => Kind::Program,
        line::Product::Library => Kind::Library,
        line::Product::Unlinked => return None,
    };
    let mut inputs = Vec::new();
    let mut skip_value = false;
    for word in &line.words {
        let Word::Option(name, value) = word else {
            inputs.extend(word.input().map(|path| Input::File(file(path))));
            continue;
        };
        let (name, value) = (name.to_string_lossy(), value.map(|value| value.to_string_lossy()).unwrap_or_default());
        let for_linker = match (&*name, name.strip_prefix("-Wl,")) {
            ("-Xlinker", _) => vec![&*value],
            (_, Some(list)) => list.split(',').collect(),
            _ if KEPT.iter().any(|kept| name.starts_with(kept)) => {
                inputs.push(Input::Flag(format!("{name}{value}").into()));
                continue;
            }
            _ => continue,
        };
        for option in for_linker {
            let key = option.split('=').next().unwrap_or(option).trim_start_matches('-');
            if std::mem::take(&mut skip_value) {
            } else if option.starts_with('-') && DROPPED.contains(&key) {
                skip_value = !option.contains('=');
            } else if option.ends_with(".a") && !option.starts_with('-') && option.contains('/') {
                inputs.push(Input::File(file(&option.into())));
            } else {
                inputs.extend(["-Xlinker", option].map(|word| Input::Flag(word.into())));
            }
        }
    }
    Some(Target { path: file(&line.output()?), kind, language, directory, inputs })
}

/// The one spelling of a file that may not have been built yet.
pub fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| match (path.parent(), path.components().next_back()) {
        (Some(parent), Some(Component::Normal(name))) => real(parent).join(name),
        (Some(parent), Some(Component::ParentDir)) => real(parent).parent().unwrap_or(parent).to_owned(),
        _ => path.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(lines: &[&str]) -> Vec<Target> {
        let command = |line: &&str| BuildCommand { directory: "/b".into(), words: shlex::split(line).unwrap() };
        let unit = |name: &str| Unit {
            source: format!("/s/{name}.c").into(),
            directory: "/b".into(),
            language: Language::C,
            args: Vec::new(),
            outputs: vec![format!("/b/{name}.o").into()],
        };
        from_commands(&lines.iter().map(command).collect::<Vec<_>>(), &[unit("main"), unit("x"), unit("y")])
    }

    #[test]
    fn libraries_are_found_by_path_and_by_name() {
        let targets = plan(&[
            "gcc -c x.c -o x.o",
            "/usr/bin/x86_64-linux-gnu-gcc-ar-12 qc sub/libx.a x.o",
            "ar q sub/libx.a sub/../y.o",
            "ccache g++ -O2 main.o -o app -L sub -lx -lm",
        ]);
        let flag = |text: &str| Input::Flag(text.into());
        assert_eq!(targets[0].inputs, [Input::Unit(1), Input::Unit(2)]);
        assert_eq!(targets[1].inputs, [Input::Unit(0), flag("-Lsub"), Input::Target(0), flag("-lm")]);
        assert_eq!((targets.len(), targets[1].kind, targets[1].language), (2, Kind::Program, Language::Cxx));
    }

    #[test]
    fn a_link_writes_no_side_file() {
        let line = "cc -shared x.o -o x.so -Wl,-Map,x.map,-soname=x -Wl,--dependency-file=d -Xlinker -Map -Xlinker m \
                    -Wl,--as-needed --coverage";
        let flag = |text: &str| Input::Flag(text.into());
        assert_eq!(plan(&[line])[0].inputs, [Input::Unit(1), flag("-Xlinker"), flag("--as-needed")]);
    }
}
