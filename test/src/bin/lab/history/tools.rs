//! The driver under measurement, and the plugin that makes its facts.

use super::Args;
use anyhow::Result;
use coretrace_test::corpus::{self, Entry};
use coretrace_test::scan::{self, Warning};
use coretrace_test::timing::cost;
use std::fs;
use std::path::{Path, PathBuf, absolute};
use std::process::Command;

pub struct Tools {
    driver: PathBuf,
    driver_flags: Vec<String>,
    plugin: PathBuf,
    pub major: u32,
    /// A digest of an empty file's facts. A new engine leaves it as it is, and a new form of the facts changes it.
    pub facts_version: String,
    pub keep: PathBuf,
}

impl Tools {
    pub fn new(args: &Args) -> Result<Self> {
        let (driver, major) = (absolute(&args.driver)?, scan::clangs()[0]);
        let plugin = match &args.plugin {
            Some(plugin) => absolute(plugin)?,
            None => {
                let printed = cost(Command::new(&driver).args(["--print=plugin", &format!("--clang={major}")]))?.stdout;
                String::from_utf8(printed)?.trim_end().into()
            }
        };
        let (keep, driver_flags) = (absolute(&args.keep)?, args.driver_flags.clone());
        let mut tools = Self { driver, driver_flags, plugin, major, facts_version: String::new(), keep };
        let object = tempfile::NamedTempFile::new()?;
        tools.compile(&Entry::new("/".as_ref(), "/dev/null".as_ref(), ["-xc".into()]), &[], object.path())?;
        tools.facts_version = blake3::hash(&fs::read(object.path())?).to_hex()[..8].into();
        Ok(tools)
    }

    pub fn cache(&self) -> PathBuf {
        self.keep.join("cache")
    }

    pub fn compile(&self, entry: &Entry, flags: &[String], object: &Path) -> Result<()> {
        corpus::run(scan::facts_command(entry, self.major, &self.plugin, object).args(flags))
    }

    /// The driver, about to scan `objects` with paths reported from `root`.
    pub fn command(&self, root: &Path, objects: &[PathBuf]) -> Command {
        let mut command = Command::new(&self.driver);
        command.current_dir(root).args(["--fail-on=none", "--base-dir"]).arg(root).args(objects);
        command.arg("--cache-dir").arg(self.cache()).args(&self.driver_flags);
        command
    }

    /// Its findings, with absolute paths.
    pub fn scan(&self, root: &Path, objects: &[PathBuf]) -> Result<Vec<Warning>> {
        let report = scan::report(self.command(root, objects).arg("--format=json"))?;
        Ok(report.diagnostics.iter().map(|found| found.warning().starting_at(root)).collect())
    }
}
