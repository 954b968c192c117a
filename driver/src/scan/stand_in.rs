//! Has clang take GCC's place in a build, so that what it compiles fits the files that GCC does.

use super::{Scanner, arguments};
use anyhow::{Context, Result};
use coretrace_cache::{Digest, Store};
use coretrace_compdb::{Compilers, Database};
use coretrace_report::output;
use coretrace_toolchain::Toolchain;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// How GCC's command changes, so that clang has GCC's defaults and takes its `#if` branches.
pub(crate) struct StandIn {
    pub before: Vec<String>,
    pub refused: Vec<String>,
    pub after: Vec<String>,
}

impl StandIn {
    /// Parses the file as a scan would. `command` is CMake's: the compiler, and arguments with `-c SOURCE` among them.
    pub fn for_command(command: &[OsString]) -> Result<Self> {
        let mut words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let source = PathBuf::from(words.iter().skip_while(|word| *word != "-c").nth(1).context("no source")?);
        // A precompiled header takes the same branches as a source that includes it.
        for word in words.iter_mut().filter(|word| ["c-header", "c++-header"].contains(&word.as_str())) {
            *word = word.replace("-header", "");
        }
        let store = Store::default();
        let mut compilers = Compilers::new(&store, &[PathBuf::from(&command[0])]);
        let mut units = Database::of_command(words, &source, &std::env::current_dir()?).units(&mut compilers);
        let unit = units.pop().and_then(|(_, unit)| unit.ok()).filter(|unit| unit.gcc_version().is_some());
        let unit = unit.context("not a compile by GCC")?;

        let (args, toolchain) = (crate::parse(vec!["coretrace-driver".into()])?.args.build, Toolchain::find(None)?);
        let scanner = Scanner::new(&args, &toolchain, &store, Digest::default())?;
        let (_, remedies) = scanner.front_end(&unit, &[], &["-fsyntax-only".into()], Path::new("/dev/null"))?;
        if remedies.as_clang {
            output::status(&format!(
                "coretrace: note: clang cannot compile the `#if` branches that GCC takes in {}, so clang's are built\n",
                source.display()
            ));
        }
        let after = [arguments::gcc_macros(&unit, &remedies, &args), remedies.added].concat();
        Ok(Self { before: unit.implied_options().to_vec(), refused: remedies.refused, after })
    }
}
