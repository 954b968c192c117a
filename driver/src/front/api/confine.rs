//! Keeps a request inside the served folder, whatever links and `..` its paths hold.

use crate::Args;
use crate::front::others;
use anyhow::{Context, Result, ensure};
use std::path::{Component, Path, PathBuf};

/// One answer for a path that is absent and for one that lies outside, so that a client cannot probe for files.
pub fn existing(path: &Path) -> Result<PathBuf> {
    let root = std::env::current_dir()?;
    let real = path.canonicalize().ok().filter(|real| real.is_file() || real.is_dir());
    let inside = real.and_then(|real| Some(real.strip_prefix(root).ok()?.to_owned()));
    inside.with_context(|| format!("{} is not in the served folder", path.display()))
}

pub fn settings(args: &Args) -> Result<()> {
    let models = &args.models;
    let models = [&models.model, &models.resource_model, &models.escape_model, &models.buffer_model];
    let read = models.into_iter().flatten().chain(&args.build.include_dir).chain(&args.report.baseline);
    read.map(|path| existing(path)).try_for_each(|found| found.map(drop))?;
    crate::models::load(&args.models)?;
    // A macro can be the operand of an `#include`, or the file that an `.incbin` reads.
    let plain = |c: char| c.is_ascii_alphanumeric() || "_=+-(), ".contains(c);
    let odd = args.build.define.iter().find(|define| !define.chars().all(plain));
    ensure!(odd.is_none(), "a request can define a macro only as words and numbers");
    args.report.report_file.as_deref().map_or(Ok(()), report_file)
}

/// A client may make a report and replace a report, but not touch the project.
fn report_file(path: &Path) -> Result<()> {
    let known = path.extension().is_some_and(|end| ["txt", "log", "json", "sarif"].iter().any(|ours| end == *ours));
    ensure!(known, "`report_file` must end in .txt, .log, .json or .sarif");
    let there = path.ancestors().find(|above| above.symlink_metadata().is_ok()).unwrap_or(Path::new(""));
    let inside =
        existing(&Path::new(".").join(there)).map(|inside| inside.join(path.strip_prefix(there).unwrap_or(path)));
    let visible = |part: Component| !part.as_os_str().as_encoded_bytes().starts_with(b".");
    let allowed = inside.is_ok_and(|inside| inside.components().all(visible));
    ensure!(allowed, "`report_file` must lie in the served folder, and not be hidden");
    if there == path {
        let old = coretrace_text::read_text(path)?;
        let closing = old.lines().next_back().is_none_or(|line| line.starts_with("coretrace: "));
        ensure!(closing || old.contains("\"columnKind\""), "{} exists, and is not a report", path.display());
    }
    Ok(())
}

/// The inputs that were named, and those that a folder or a compile database brings.
pub fn inputs(args: &Args, own: Option<&Args>, python: &[PathBuf]) -> Result<()> {
    for path in args.build.input.iter().chain(&args.build.compdb).chain(python) {
        existing(path)?;
        let database = path.join(coretrace_compdb::FILE_NAME);
        if database.exists() {
            existing(&database)?;
        }
    }
    let Some(own) = own else { return Ok(()) };
    let found = others::list(&own.build)?;
    let hidden = found.hidden.iter().filter(|unit| unit.source.exists());
    let mut sources = found
        .units
        .iter()
        .chain(hidden)
        .chain(found.headers.iter().map(|header| &header.unit))
        .map(|unit| &unit.source)
        .chain(&found.binaries);
    sources.try_for_each(|source| existing(source).map(drop))
}
