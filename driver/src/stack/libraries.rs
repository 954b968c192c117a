//! The code of a bare-metal Arm toolchain's own libraries, which every program links statically.

use coretrace_cache::{Stamp, Store, digest};
use coretrace_compdb::{Compiler, Unit};
use coretrace_stack::code::{Binding, Code, Isa};
use coretrace_toolchain::process;
use object::read::archive::ArchiveFile;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(300);

/// Unless the compile says so, only the link says which of the two C libraries is taken, so the worse of the two counts.
const ARCHIVES: [&str; 4] = ["libgcc.a", "libc.a", "libc_nano.a", "libm.a"];

pub struct Libraries<'a> {
    store: &'a Store,
    compiler: &'a Path,
    machine: Vec<String>,
    /// The code is compiled for newlib-nano, whose structures differ from those of the full library.
    is_nano: bool,
    archives: OnceLock<Vec<Archive>>,
}

struct Archive {
    path: PathBuf,
    symbols: HashSet<Vec<u8>>,
    members: OnceLock<Vec<Code>>,
}

impl<'a> Libraries<'a> {
    pub fn of(unit: &'a Unit, triple: &str, store: &'a Store) -> Option<Self> {
        let Compiler::Gcc(compiler) = &unit.native.compiler else { return None };
        let mut machine = unit.native_flags();
        machine.retain(|flag| flag.starts_with("-m"));
        // Another C library, or none, may be linked with code that is built without the usual headers.
        let is_usual = !unit.native_flags().iter().any(|flag| flag == "-nostdinc" || flag.contains("picolibc"));
        let is_nano = unit.native_flags().iter().any(|flag| flag.ends_with("nano.specs"));
        let libraries = Self { store, compiler, machine, is_nano, archives: OnceLock::new() };
        if !is_usual {
            libraries.archives.get_or_init(|| Vec::from_iter(libraries.archive(ARCHIVES[0])));
        }
        (Isa::of(triple) == Isa::Arm && !triple.contains("linux")).then_some(libraries)
    }

    fn ask(&self, question: String) -> Option<PathBuf> {
        let answer =
            process::capture(Command::new(self.compiler).args(&self.machine).arg(question), Some(TIMEOUT)).ok()?;
        Some(PathBuf::from(String::from_utf8(answer.stdout).ok()?.trim_end())).filter(|path| path.is_absolute())
    }

    fn archive(&self, name: &str) -> Option<Archive> {
        let path = self.ask(format!("-print-file-name={name}"))?;
        let bytes = std::fs::read(&path).ok()?;
        let symbols =
            ArchiveFile::parse(&*bytes).ok()?.symbols().ok()??.flatten().map(|it| it.name().to_vec()).collect();
        Some(Archive { path, symbols, members: OnceLock::new() })
    }

    fn disassemble(&self, archive: &Path) -> Option<Vec<Code>> {
        let driver = crate::objects::identity(&std::env::current_exe().ok()?);
        let key = digest(&("library", driver, archive, Stamp::of(archive)));
        self.store.get(&key).or_else(|| {
            let mut objdump = Command::new(self.ask("-print-prog-name=objdump".to_owned())?);
            objdump.args(["-drtz", "--no-show-raw-insn"]).arg(archive).env("LC_ALL", "C");
            let listed = process::capture(&mut objdump, Some(TIMEOUT)).ok().filter(process::Finished::success)?;
            let members = Code::from_disassembly(&String::from_utf8_lossy(&listed.stdout), Isa::Arm);
            self.store.put(&key, &members);
            Some(members)
        })
    }

    /// The members that define a name. None if one of them cannot be read.
    pub fn defining(&self, name: &str) -> Vec<&Code> {
        let names = ARCHIVES.into_iter().filter(|&name| !(self.is_nano && name == "libc.a"));
        let archives = self.archives.get_or_init(|| names.filter_map(|name| self.archive(name)).collect());
        let mut found = Vec::new();
        for archive in archives.iter().filter(|archive| archive.symbols.contains(name.as_bytes())) {
            let members = archive.members.get_or_init(|| self.disassemble(&archive.path).unwrap_or_default());
            let defines = |code: &&Code| code.routines.iter().any(|it| it.name == name && it.binding != Binding::Local);
            let before = found.len();
            found.extend(members.iter().filter(defines));
            if found.len() == before {
                return Vec::new();
            }
        }
        found
    }
}
