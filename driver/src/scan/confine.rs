//! Keeps the text of files outside the served folder out of the answers of the HTTP API.

use super::{SYSTEM, Scanner, depfile};
use coretrace_compdb::Unit;
use std::ffi::OsString;
use std::path::Path;

impl Scanner<'_> {
    /// Any line of a failed compile's messages may hold what it read, even one about another file, as through a macro.
    pub(super) fn without_secrets(&self, error: anyhow::Error, unit: &Unit, depfile: &Path) -> anyhow::Error {
        _ = std::fs::remove_file(depfile);
        let listing: [OsString; 6] =
            ["-M".into(), "-MG".into(), "-MT".into(), "facts".into(), "-MF".into(), depfile.into()];
        _ = self.front_end(unit, &[], &listing, Path::new("/dev/null"));

        let ours = [std::env::current_dir().ok(), Some(self.toolchain.install.include_dir())];
        let clang =
            self.toolchain.clang.canonicalize().ok().and_then(|clang| Some(clang.ancestors().nth(2)?.join("lib")));
        let open = ours.into_iter().chain([clang]).flatten().chain(SYSTEM.map(Into::into));
        let open: Vec<_> = open.filter_map(|folder| folder.canonicalize().ok()).collect();
        let is_open =
            |file: &Path| file.canonicalize().ok().is_none_or(|real| open.iter().any(|it| real.starts_with(it)));
        match depfile::files_read(depfile, unit, &[]) {
            Some(read) if read.iter().all(|file| is_open(file)) => error,
            _ => {
                anyhow::anyhow!("it does not compile, and clang's messages may quote a file outside the served folder")
            }
        }
    }
}
