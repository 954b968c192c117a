//! The linked image that `stack` is given, and the assembly files that are not read without one.

use crate::{BuildArgs, Program, Project};
use anyhow::{Context, Result, bail, ensure};
use coretrace_compdb::Kind;
use coretrace_stack::{Image, is_linked};
use coretrace_toolchain::{Toolchain, process};
use rustc_hash::FxHashSet;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(30 * 60);

/// Lines of assembly that start so use a name, and do not define it.
const USES: [&str; 15] = [
    "b",
    "bl",
    "blx",
    "ldr",
    "call",
    "tail",
    "j",
    "jal",
    "jmp",
    "la",
    ".word",
    ".long",
    ".extern",
    ".weak",
    ".thumb_set",
];

pub struct Linked {
    pub path: PathBuf,
    pub image: Image,
}

impl Linked {
    /// Reads the linked program among the files, if there is one. It is taken from them, unless its own facts are all
    /// that there is to stand for its sources.
    pub fn take(build: &mut BuildArgs) -> Result<Option<Self>> {
        let starts_as_one = |path: &&PathBuf| {
            let mut header = [0; 18];
            path.is_file()
                && File::open(path).and_then(|mut file| file.read_exact(&mut header)).is_ok()
                && is_linked(&header)
        };
        let path = match build.files.iter().filter(starts_as_one).collect::<Vec<_>>()[..] {
            [] => return Ok(None),
            [only] => only.clone(),
            [first, second, ..] => {
                bail!("{} and {} are both linked programs; give one", first.display(), second.display())
            }
        };
        let image = read(&path, build).with_context(|| format!("cannot read the image {}", path.display()))?;
        let is_alone = build.files.len() == 1 && build.compdb.is_none();
        if !(is_alone && crate::objects::section_of(&path)?.is_some()) {
            build.files.retain(|file| *file != path);
        }
        Ok(Some(Self { path: std::path::absolute(path)?, image }))
    }

    /// The program that has the most functions and variables in the image, and of those the smallest.
    pub fn program(&self, project: &Project) -> Result<Program> {
        let names: FxHashSet<_> = self.image.names().chain(self.image.variables()).collect();
        let shared = |program: &&Program| {
            let modules = program.members.iter().map(|&member| project.facts[member].module());
            let symbols = modules.flat_map(|module| module.symbols.values());
            symbols.filter(|symbol| symbol.is_defined() && names.contains(&*symbol.name)).count()
        };
        match project.programs.iter().max_by_key(|program| (shared(program), std::cmp::Reverse(program.members.len())))
        {
            None => Ok(Program::new(&self.path, [], false)),
            Some(program) if shared(&program) > 0 => Ok(program.clone()),
            Some(_) => bail!("{} holds no function of the sources", self.path.display()),
        }
    }

    /// A source that has changed since the link, so that its sizes and pointers may not be the image's.
    pub fn newer_source<'p>(&self, project: &'p Project, program: &Program) -> Option<&'p PathBuf> {
        let changed = |path: &Path| path.metadata().and_then(|file| file.modified()).ok();
        let linked = changed(&self.path)?;
        let mut files = program.members.iter().flat_map(|&member| &project.facts[member].interface.files);
        files.find(|file| changed(file).is_some_and(|time| time > linked))
    }
}

fn read(path: &Path, build: &BuildArgs) -> Result<Image> {
    let bytes = std::fs::read(path)?;
    let options = Image::check(&bytes)?;
    let toolchain = Toolchain::find(build.clang.as_deref())?;
    let program = toolchain.clang.canonicalize()?.with_file_name("llvm-objdump");
    ensure!(program.is_file(), "{} is missing; install llvm-{}", program.display(), toolchain.major);
    let mut objdump = Command::new(program);
    objdump.args(["-d", "-z", "--no-show-raw-insn"]).args(options).arg(std::path::absolute(path)?);
    let listed = process::capture(&mut objdump, Some(TIMEOUT))?;
    ensure!(listed.success(), "llvm-objdump failed: {}", listed.stderr_text().trim_end());
    ensure!(
        listed.stdout.len() < process::CAPTURE_LIMIT,
        "its disassembly takes more than {} MiB",
        process::CAPTURE_LIMIT >> 20
    );
    Image::read(&bytes, &String::from_utf8_lossy(&listed.stdout))
}

/// The names that the project's assembly files may define. `None` if it has none.
pub fn assembly_names(project: &Project) -> Option<FxHashSet<String>> {
    let files = project.coverage.skipped.iter().map(|gap| Path::new(&gap.name));
    let mut names = None;
    for file in files.filter(|file| Kind::of(file) == Kind::Foreign("assembly")) {
        let text = String::from_utf8_lossy(&std::fs::read(file).unwrap_or_default()).into_owned();
        let is_use =
            |line: &str| line.split_whitespace().next().is_some_and(|first| USES.contains(&&*first.to_lowercase()));
        let words = text
            .lines()
            .filter(|line| !is_use(line))
            .flat_map(|line| line.split(|it: char| !it.is_alphanumeric() && it != '_'));
        names.get_or_insert_with(FxHashSet::default).extend(words.map(str::to_owned));
    }
    names
}
