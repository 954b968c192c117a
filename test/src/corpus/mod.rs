//! Real projects, taken from their registries at pinned versions into `target/corpus`. None is committed.

mod debian;
mod list;

pub use list::{JSON, LUA_5_4_0, OPENSSL, PATCHED, PROJECTS, SANITIZED, ZSTD, project, projects};

use crate::checkout;
use crate::scan::{self, Report};
use anyhow::{Context, Result, bail, ensure};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Project {
    pub name: &'static str,
    origin: Origin,
    build: Build,
}

#[derive(Debug)]
enum Origin {
    /// A crate, its version, and the folder in it.
    Crate(&'static str, &'static str, &'static str),
    /// A Debian package, and where it installs the sources.
    Package(&'static str, &'static str),
    /// A Debian source package and its version.
    Source(&'static str, &'static str),
}

#[derive(Debug)]
enum Build {
    /// These files and the C files of these folders, or of the top one if nothing is named, with these flags.
    Files(&'static [&'static str], &'static [&'static str]),
    CMake(&'static [&'static str]),
    /// A script that leaves a Makefile in the top folder, and every generated file.
    Make(&'static str),
}

/// One compile of a project.
#[derive(Clone, Serialize, Deserialize)]
pub struct Entry {
    pub directory: PathBuf,
    /// Absolute.
    pub file: PathBuf,
    /// The compiler, its flags, then `-c FILE`.
    pub arguments: Vec<String>,
}

impl Entry {
    pub fn new(directory: &Path, file: &Path, flags: impl IntoIterator<Item = String>) -> Self {
        let compiler = if file.extension().is_some_and(|extension| extension == "c") { "cc" } else { "c++" };
        let arguments = [compiler.to_owned()].into_iter().chain(flags).chain(["-c".into(), file.display().to_string()]);
        Self { directory: directory.to_owned(), file: file.to_owned(), arguments: arguments.collect() }
    }

    /// All but the compiler, the file and the output. There is no `-O` among them.
    pub fn flags(&self) -> &[String] {
        &self.arguments[1..self.arguments.len() - 2]
    }

    /// The given release of clang, about to compile this file; add the mode and the output.
    pub fn clang(&self, major: u32) -> Command {
        let mut command = Command::new(format!("clang-{major}"));
        command.current_dir(&self.directory).args(self.flags()).arg("-w").arg(&self.file);
        command
    }
}

/// Writes `folder/compile_commands.json`.
pub fn write_database(folder: &Path, entries: &[Entry]) -> Result<()> {
    Ok(fs::write(folder.join("compile_commands.json"), serde_json::to_string_pretty(entries)?)?)
}

/// A project on disk.
pub struct Fetched {
    /// Holds `compile_commands.json`, `src` and, for a CMake project, a configured `build`.
    pub folder: PathBuf,
    pub sources: PathBuf,
    pub entries: Vec<Entry>,
    /// Keeps other processes out of a copy that is being edited.
    _lock: Option<File>,
}

impl Project {
    /// Fetches and configures it, unless that has been done.
    pub fn fetch(&self) -> Result<Fetched> {
        let folder = checkout().join("target/corpus").join(self.name);
        let _lock = lock(&folder)?;
        let (sources, stamp) = (folder.join("src"), folder.join("recipe"));
        let recipe = format!("{:?} {:?} {folder:?}", self.origin, self.build);
        if fs::read_to_string(&stamp).ok().as_ref() != Some(&recipe) {
            empty(&folder)?;
            copy_tree(&self.origin.unpack()?, &sources)?;
            write_database(&folder, &self.build.entries(&sources, &folder.join("build"))?)?;
            fs::write(&stamp, recipe)?;
        }
        let entries = serde_json::from_slice(&fs::read(folder.join("compile_commands.json"))?)?;
        Ok(Fetched { folder, sources, entries, _lock: None })
    }
}

impl Fetched {
    /// Takes a copy of a checkout, whose compiles these are, into `target/corpus`.
    pub fn of_checkout(name: &str, root: &Path, entries: &[Entry]) -> Result<Self> {
        let folder = checkout().join("target/corpus/checkouts").join(name);
        let (lock, sources) = (lock(&folder)?, folder.join("src"));
        empty(&folder)?;
        copy_tree(root, &sources)?;
        let entries = one_for_each_file(moved(entries, root, &sources)?);
        write_database(&folder, &entries)?;
        Ok(Self { folder, sources, entries, _lock: Some(lock) })
    }

    /// A copy in `folder` that may be edited.
    pub fn copy_to(&self, folder: &Path) -> Result<Self> {
        let lock = lock(folder)?;
        empty(folder)?;
        copy_tree(&self.folder.join("."), folder)?;
        let entries = moved(&self.entries, &self.folder, folder)?;
        write_database(folder, &entries)?;
        Ok(Self { folder: folder.to_owned(), sources: folder.join("src"), entries, _lock: Some(lock) })
    }

    /// The driver's report, with paths from `sources`. With `reuse_facts` it is given [`scan::facts`] objects.
    pub fn scan(&self, reuse_facts: bool) -> Result<Report> {
        let mut command = scan::command(&self.sources);
        if reuse_facts {
            command.arg("--no-cache").args(self.entries.par_iter().map(scan::facts).collect::<Result<Vec<_>>>()?);
        } else {
            command.arg("--cache-dir").arg(checkout().join("target/corpus/cache")).arg("--compdb").arg(&self.folder);
        }
        let report = scan::report(&mut command)?;
        let (analysed, all) = (report.coverage.analysed, self.entries.len());
        ensure!(analysed == all, "{}: {analysed} of {all} files were analysed", self.folder.display());
        Ok(report)
    }
}

impl Origin {
    fn unpack(&self) -> Result<PathBuf> {
        match *self {
            Origin::Package(package, path) => {
                ensure!(Path::new(path).is_dir(), "{path} is missing: install the package `{package}`");
                Ok(path.into())
            }
            Origin::Source(package, version) => debian::unpack(package, version),
            Origin::Crate(name, version, folder) => {
                run(Command::new("cargo")
                    .current_dir(std::env::temp_dir())
                    .arg("info")
                    .arg(format!("{name}@{version}")))?;
                let stem = format!("{name}-{version}");
                for registry in fs::read_dir(home::cargo_home()?.join("registry/src"))? {
                    for unpacked in fs::read_dir(registry?.path())?.flatten() {
                        // A version may go on with `+` and the release of the library in it.
                        if unpacked.file_name().to_string_lossy().split('+').next() == Some(&stem) {
                            return Ok(unpacked.path().join(folder));
                        }
                    }
                }
                bail!("cargo did not unpack {stem}")
            }
        }
    }
}

impl Build {
    fn entries(&self, sources: &Path, build: &Path) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        match *self {
            Build::Files(names, flags) => {
                let mut add = |file: &Path| entries.push(Entry::new(sources, file, flags.iter().map(|&it| it.into())));
                for path in names.iter().chain(names.is_empty().then_some(&"")).map(|name| sources.join(name)) {
                    if path.is_file() {
                        add(&path);
                        continue;
                    }
                    let files = fs::read_dir(path)?.flatten().map(|file| file.path());
                    files.filter(|file| file.extension().is_some_and(|it| it == "c")).for_each(|file| add(&file));
                }
            }
            Build::CMake(options) => {
                #[derive(Deserialize)]
                struct Listed {
                    directory: PathBuf,
                    file: PathBuf,
                    command: String,
                }
                let mut cmake = Command::new("cmake");
                cmake.args(["-GNinja", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON", "-DCMAKE_BUILD_TYPE=Debug"]).args(options);
                run(cmake.arg("-S").arg(sources).arg("-B").arg(build))?;
                for listed in serde_json::from_slice::<Vec<Listed>>(&fs::read(build.join("compile_commands.json"))?)? {
                    let words = shlex::split(&listed.command).context("CMake wrote a command that does not split")?;
                    entries.push(Entry::new(&listed.directory, &listed.file, plain_flags(words)));
                }
            }
            Build::Make(script) => {
                run(Command::new("sh").current_dir(sources).args(["-ec", script]))?;
                let planned = Command::new("make").current_dir(sources).arg("--dry-run").output()?.stdout;
                for words in String::from_utf8_lossy(&planned).lines().filter_map(shlex::split) {
                    if let [.., compile, _, _, file] = &words[..]
                        && compile == "-c"
                    {
                        entries.push(Entry::new(sources, &sources.join(file), plain_flags(words.clone())));
                    }
                }
            }
        }
        Ok(one_for_each_file(entries))
    }
}

fn one_for_each_file(mut entries: Vec<Entry>) -> Vec<Entry> {
    entries.sort_by(|left, right| left.file.cmp(&right.file));
    entries.dedup_by(|left, right| left.file == right.file);
    entries
}

fn moved(entries: &[Entry], from: &Path, to: &Path) -> Result<Vec<Entry>> {
    Ok(serde_json::from_str(&serde_json::to_string(entries)?.replace(&*from.to_string_lossy(), &to.to_string_lossy()))?)
}

/// The flags of a compile command that bear on what its source means.
fn plain_flags(words: Vec<String>) -> impl Iterator<Item = String> {
    let flags = words.into_iter().skip(1).take_while(|word| !["-o", "-c", "-MMD"].contains(&word.as_str()));
    flags.filter(|flag| !flag.starts_with("-O") && !flag.starts_with("-W"))
}

/// Makes the folder, and waits until no other process holds it.
fn lock(folder: &Path) -> Result<File> {
    fs::create_dir_all(folder)?;
    let lock = File::create(folder.with_extension("lock"))?;
    lock.lock()?;
    Ok(lock)
}

fn empty(folder: &Path) -> Result<()> {
    fs::remove_dir_all(folder)?;
    Ok(fs::create_dir(folder)?)
}

pub fn copy_tree(from: &Path, to: &Path) -> Result<()> {
    run(Command::new("cp").arg("-RL").arg(from).arg(to))
}

/// Runs a command that must succeed, and shows what it printed only if it does not.
pub fn run(command: &mut Command) -> Result<()> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    ensure!(output.status.success(), "{command:?} failed:\n{}", String::from_utf8_lossy(&output.stderr));
    Ok(())
}
