//! Has clang take GCC's place in a build, so that what it compiles fits the files that GCC does.

use super::{Scanner, arguments};
use anyhow::{Context, Result, bail};
use coretrace_cache::{Digest, Store};
use coretrace_compdb::{Compiler, Compilers, Database, Refusal};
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
    /// `None` if that compiler is a clang too.
    pub fn for_command(command: &[OsString]) -> Result<Option<Self>> {
        let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
        let source = words.iter().skip_while(|word| *word != "-c").nth(1).context("the command has no `-c SOURCE`")?;
        let source = PathBuf::from(source);
        Self::for_source(words, &source).with_context(|| source.display().to_string())
    }

    fn for_source(mut words: Vec<String>, source: &Path) -> Result<Option<Self>> {
        // A precompiled header takes the same branches as a source that includes it.
        for word in words.iter_mut().filter(|word| ["c-header", "c++-header"].contains(&word.as_str())) {
            *word = word.replace("-header", "");
        }
        let store = Store::default();
        let mut compilers = Compilers::new(&store, &[PathBuf::from(&words[0])]);
        let mut units = Database::of_command(words, source, &std::env::current_dir()?).units(&mut compilers);
        let unit = match units.pop().context("the command compiles nothing")?.1 {
            Ok(unit) => unit,
            Err(Refusal::Skipped(why) | Refusal::Failed(why)) => bail!(why),
        };
        match &unit.native.compiler {
            Compiler::Gcc(_) => {}
            Compiler::Clang(_) | Compiler::Ours => return Ok(None),
            Compiler::Absent(why) => bail!("{why}"),
        }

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
        Ok(Some(Self { before: unit.implied_options().to_vec(), refused: remedies.refused, after }))
    }
}
