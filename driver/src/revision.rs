//! `--changed-since`: the working tree as a git revision has it. Files keep their paths and their flags, so the cache
//! answers for all that the change does not reach, and nothing is checked out.

use crate::{Args, git};
use anyhow::{Context, Result};
use coretrace_compdb::Kind;
use coretrace_text::Overlay;
use coretrace_toolchain::Scratch;
use rayon::prelude::*;
use std::path::{Path, PathBuf};
use walkdir::{DirEntry, WalkDir};

const ABSENT: &str = "000000";
const SUBMODULE: &str = "160000";

pub(crate) struct Revision {
    overlay: Overlay,
    /// Holds the old texts.
    scratch: Scratch,
    /// One of the changed files that can set flags or generate code.
    pub build_file: Option<PathBuf>,
}

fn is_build_file(path: &Path) -> bool {
    let names = ["CMakeLists.txt", "Makefile", "GNUmakefile", "meson.build", coretrace_compdb::FILE_NAME];
    let endings = ["cmake", "mk", "am", "ac", "in", "y", "l", "proto"];
    names.iter().any(|name| path.ends_with(name))
        || path.extension().is_some_and(|own| endings.iter().any(|it| own == *it))
}

impl Revision {
    /// Of the repository that holds `folder`.
    pub fn read(name: &str, folder: &Path) -> Result<Self> {
        let read = || -> Result<Self> {
            let root = git::path(Path::new(""), git::ask(folder, &["rev-parse", "--show-toplevel"])?.trim_ascii_end());
            let commit = git::ask(&root, &["rev-parse", "--verify", "--end-of-options", &format!("{name}^{{commit}}")])
                .ok()
                .context("the repository has no such revision; a shallow clone must fetch it")?;
            let mut revision = Self { overlay: Overlay::default(), scratch: Scratch::new()?, build_file: None };
            revision.add(&root, String::from_utf8_lossy(&commit).trim())?;
            Ok(revision)
        };
        read().with_context(|| format!("--changed-since {name}"))
    }

    fn add(&mut self, root: &Path, commit: &str) -> Result<()> {
        let options = [
            "diff",
            "--raw",
            "-z",
            "--no-abbrev",
            "--no-renames",
            "--no-relative",
            "--ignore-submodules=none",
            commit,
            "--",
        ];
        let changes = git::ask(root, &options)?;
        let fields: Vec<_> = changes.split(|&byte| byte == 0).collect();
        let (mut added, mut old) = (git::files(root, &["--others", "--exclude-standard"])?, Vec::new());
        for change in fields.chunks_exact(2) {
            let (about, path) = (String::from_utf8_lossy(&change[0][1..]), git::path(root, change[1]));
            match about.split(' ').collect::<Vec<_>>()[..] {
                [SUBMODULE, SUBMODULE, commit, ..] => self.add(&path, commit)?,
                [_, SUBMODULE, ..] => added.extend(git::files(&path, &["--recurse-submodules"])?),
                [ABSENT, ..] => added.push(path),
                [mode, _, blob, ..] if mode.starts_with("100") => old.push((path, blob.to_owned())),
                _ => {}
            }
        }
        let write = |(path, blob): (PathBuf, String)| -> Result<_> {
            let copy = self.scratch.path().join(format!("{:x}", crate::facts::hash(&path)));
            let copy = copy.with_extension(path.extension().unwrap_or_default());
            std::fs::write(&copy, git::ask(root, &["cat-file", "blob", &blob])?)
                .context("cannot write a temporary file")?;
            Ok((path, copy))
        };
        for (path, copy) in old.into_par_iter().map(write).collect::<Result<Vec<_>>>()? {
            self.overlay.replace(&path, copy);
            self.build_file = self.build_file.take().or(is_build_file(&path).then_some(path));
        }
        // Git lists a repository that lies untracked in this one as a single name.
        let inside =
            added.iter().filter(|path| path.is_dir()).flat_map(|folder| WalkDir::new(folder).follow_root_links(false));
        added.extend(inside.flatten().map(DirEntry::into_path).collect::<Vec<_>>());
        // A link is no file of its own: what it leads to may be old. A file that git has only stopped tracking is too.
        added.retain(|path| {
            Kind::of(path) != Kind::Unknown && !path.is_symlink() && self.overlay.text_of(path).is_none()
        });
        added.iter().for_each(|path| self.overlay.leave_out(path));
        Ok(())
    }

    /// The same analysis of the revision, without a word or an output.
    pub fn arguments(&self, args: &Args) -> Args {
        let mut earlier = Args { changed_since: None, ..args.clone() };
        let Args { build, report, .. } = &mut earlier;
        (build.dump_ir, build.timing, build.scan.silent) = (None, false, true);
        build.scan.without_figures = true;
        (report.baseline, report.write_baseline) = (None, None);
        (build.scan.overlay, report.overlay) = (self.overlay.clone(), self.overlay.clone());
        earlier
    }
}
