//! The folders in which a compile looks for headers, also those that do not exist yet.

use super::Scanner;
use coretrace_cache::{Snapshot, Stamp, digest};
use coretrace_compdb::{Unit, include_folders};
use coretrace_toolchain::{line, process};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, SystemTime};

const TIMEOUT: Duration = Duration::from_secs(60);

/// Flags that add no folder, and that differ from file to file.
const IDLE: [&str; 9] = ["-D", "-U", "-W", "-O", "-g", "-include", "--imacros", "-Xclang", "-fmodule-file"];

impl Scanner<'_> {
    /// What must stay as it is for the result of a compile to be reused. `None` if that cannot be known.
    pub(super) fn snapshot(
        &self,
        compiler: &Path,
        unit: &Unit,
        flags: &[String],
        read: Vec<PathBuf>,
        began: SystemTime,
    ) -> Option<Snapshot> {
        let implied = self.implied_folders(compiler, flags)?;
        let folders = include_folders(flags).chain(implied.iter().map(PathBuf::as_path));
        // `-include` looks in the compile's own folder first.
        let own = flags
            .iter()
            .any(|flag| flag.starts_with("-include") || flag.starts_with("--imacros"))
            .then_some(Path::new(""));
        self.files.snapshot(read, folders.chain(own).map(|folder| unit.directory.join(folder)).collect(), flags, began)
    }

    /// Those of the compiler, its sysroot and the environment.
    fn implied_folders(&self, compiler: &Path, flags: &[String]) -> Option<Vec<PathBuf>> {
        let (mut words, mut question) = (flags.iter(), Vec::new());
        while let Some(word) = words.next() {
            let value = line::takes_value(word).then(|| words.next()).flatten();
            let is_plain_folder = include_folders(std::slice::from_ref(word)).any(Path::is_absolute);
            if !is_plain_folder && !IDLE.iter().any(|start| word.starts_with(start)) {
                question.push(word);
                question.extend(value);
            }
        }
        let key = digest(&("search", self.tools, compiler, Stamp::of(compiler), &question));
        self.store.get(&key).or_else(|| {
            let mut command = Command::new(compiler);
            command.args(question).args(["-E", "-v", "/dev/null"]).current_dir(self.scratch.path()).env("LC_ALL", "C");
            let answer = process::capture(command.env_remove("CCC_OVERRIDE_OPTIONS"), Some(TIMEOUT)).ok()?;
            let folders = answer.success().then(|| listed(&answer.stderr_text()))?;
            self.store.put(&key, &folders);
            Some(folders)
        })
    }
}

fn listed(log: &str) -> Vec<PathBuf> {
    let absent =
        log.lines().filter_map(|line| line.strip_prefix("ignoring nonexistent directory \"")?.strip_suffix('"'));
    let list =
        log.lines().skip_while(|line| !line.starts_with("#include ")).take_while(|line| !line.starts_with("End of"));
    absent.chain(list.filter_map(|line| line.strip_prefix(' '))).map(PathBuf::from).collect()
}
