//! Writes to files, whole or not at all, and to the standard streams.

use anyhow::{Context, Result, ensure};
use coretrace_text::real_path;
use coretrace_toolchain::line::Kind;
use std::fs::{self, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A reader that has seen enough, such as `head`, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to standard output"),
    }
}

/// There is nowhere to report a failure to write to stderr.
pub fn status(text: &str) {
    _ = io::stderr().write_all(text.as_bytes());
}

/// What an output holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Report,
    Baseline,
    StackRun,
    /// LLVM IR that starts with [`IR_MARK`].
    Ir,
    Program,
}

/// The first line of a dump, which tells it from IR that the user made.
pub const IR_MARK: &str = "; Written by coretrace-driver --dump-ir\n";

/// How much of a file is read to tell what it is.
const HEAD: u64 = 4096;

impl Content {
    fn name(self) -> &'static str {
        match self {
            Self::Report => "a report",
            Self::Baseline => "a baseline",
            Self::StackRun => "a stack run",
            Self::Ir => "a dump of IR",
            Self::Program => "a program",
        }
    }

    /// A report is any text, so it cannot be told from a stranger's file. It only spares what is surely no report.
    fn may_replace(self, path: &Path, head: &[u8]) -> bool {
        let first_key = |key: &str| {
            let text = String::from_utf8_lossy(head);
            let start =
                text.trim_start_matches(|letter: char| letter.is_whitespace() || "\u{feff}{\"".contains(letter));
            start.starts_with(&format!("{key}\""))
        };
        let is_binary = head.contains(&0) || head.starts_with(b"!<");
        match self {
            Self::Ir => {
                head.is_empty() && path.extension().is_some_and(|end| end == "ll")
                    || head.starts_with(IR_MARK.as_bytes())
            }
            _ if is_input(path) => false,
            _ if head.trim_ascii().is_empty() => true,
            Self::Report => !is_binary && !["coretrace_baseline", "stack", "schema_version"].into_iter().any(first_key),
            Self::Baseline => first_key("coretrace_baseline"),
            Self::StackRun => first_key("stack") || first_key("meta"),
            Self::Program => is_binary,
        }
    }
}

/// Whether the name is that of a source, a model or a build's own file.
fn is_input(path: &Path) -> bool {
    let names =
        ["compile_commands.json", "CMakeLists.txt", "Makefile", "meson.build", "build.ninja", ".coretrace-ignore"];
    Kind::of(path) != Kind::Unknown
        || names.iter().any(|name| path.ends_with(name))
        || path.extension().is_some_and(|end| ["py", "model", "lisp", "cmake"].iter().any(|known| end == *known))
}

/// Every output passes here before the work starts. A forgotten value, as in `--dump-ir a.c b.c`, must not cost the
/// user a file, and a file that cannot be written must not cost an analysis.
pub fn guard(path: &Path, content: Content) -> Result<()> {
    if !is_descriptor(path) && path.is_file() {
        let mut head = Vec::new();
        let read = fs::File::open(path).and_then(|file| file.take(HEAD).read_to_end(&mut head));
        read.with_context(|| format!("cannot tell what {} holds", path.display()))?;
        let allowed = content.may_replace(path, &head) && content.may_replace(&real_path(path), &head);
        ensure!(allowed, "refusing to write {} over {}, which is something else", content.name(), path.display());
    }
    check(path)
}

fn is_descriptor(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|name| path.starts_with(name))
}

/// Fails now if [`write`] would fail after the analysis.
pub fn check(path: &Path) -> Result<()> {
    draft(path).map(drop).with_context(|| format!("cannot write {}", path.display()))
}

pub fn write(path: &Path, text: &str) -> Result<()> {
    let write = || -> Result<()> {
        let Some((mut draft, target)) = draft(path)? else {
            return Ok(fs::OpenOptions::new().append(true).open(path)?.write_all(text.as_bytes())?);
        };
        draft.write_all(text.as_bytes())?;
        draft.persist(target).map_err(|failed| failed.error)?;
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// A temporary file, and the file that it is to replace. A pipe or a device is written in place.
fn draft(path: &Path) -> Result<Option<(NamedTempFile, PathBuf)>> {
    let old = path.metadata().ok();
    ensure!(!old.as_ref().is_some_and(fs::Metadata::is_dir), "it is a folder");
    if is_descriptor(path) || old.as_ref().is_some_and(|old| !old.is_file()) {
        return Ok(None);
    }
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let folder = target.parent().context("it is not a file")?;
    fs::create_dir_all(folder).with_context(|| format!("cannot create the folder {}", folder.display()))?;
    let permissions = old.map_or(Permissions::from_mode(0o666), |old| old.permissions());
    let draft = tempfile::Builder::new().prefix(".coretrace-").permissions(permissions).tempfile_in(folder);
    Ok(Some((draft.map_err(|error| io::Error::from(error.kind()))?, target)))
}
