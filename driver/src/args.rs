//! The flags of an analysis.

use crate::Memory;
use anyhow::{Context, Result};
use clap::ValueEnum;
use coretrace_cache::Store;
use coretrace_compdb::Replacement;
use coretrace_dynamic::DynArgs;
use coretrace_report::ReportArgs;
use coretrace_text::Overlay;
use coretrace_toolchain::Cancel;
use rayon::ThreadPool;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

const INPUTS: &str = "Inputs";
const COMPILING: &str = "Compiling";
const ANALYSIS: &str = "Analysis";
const CACHE: &str = "Cache";
const STATUS: &str = "Settings and status";

const DEFAULT_CACHE_SIZE: u64 = 2 << 30;

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub build: BuildArgs,
    #[command(flatten)]
    pub models: ModelArgs,
    /// `fast` gives each function a smaller budget
    #[arg(long, value_name = "PROFILE", value_enum, ignore_case = true, default_value_t, help_heading = ANALYSIS)]
    pub analysis_profile: Profile,
    /// Also report faults that lie wholly in system headers
    #[arg(long = "STL", alias = "stl", help_heading = ANALYSIS)]
    pub stl: bool,
    /// Print each finding that the engine dropped, with the name of what dropped it
    #[arg(long, help_heading = ANALYSIS)]
    pub show_dropped: bool,
    /// Print each function's summary
    #[arg(long, help_heading = ANALYSIS)]
    pub dump_summaries: bool,
    /// Also check the tagged unions and downcasts that this annotation describes
    #[arg(long, value_name = "FILE", help_heading = ANALYSIS)]
    pub annot: Option<PathBuf>,
    /// Analyse each file by itself
    #[arg(long, help_heading = ANALYSIS)]
    pub no_cross_tu: bool,
    /// Follow calls from file to file, which is the default
    #[arg(long, hide = true, overrides_with = "no_cross_tu")]
    pub cross_tu: bool,
    #[command(flatten)]
    pub compat: crate::compat::CompatArgs,
    /// Report only the findings that the working tree has and this git revision has not
    #[arg(long, value_name = "REF", help_heading = "Choosing findings")]
    pub changed_since: Option<String>,
    /// Also build each program instrumented, run it, and merge what it finds
    #[arg(long = "dyn", help_heading = ANALYSIS)]
    pub dynamic: bool,
    #[command(flatten)]
    pub dyn_args: DynArgs,
    #[command(flatten)]
    pub stack: crate::StackArgs,
    #[command(flatten)]
    pub smt: crate::SmtArgs,
    #[command(flatten)]
    pub report: ReportArgs,
    #[command(flatten)]
    pub front: crate::FrontArgs,
    /// Read settings from FILE, as JSON or one `flag=value` a line; the command line wins
    #[arg(long, value_name = "FILE", help_heading = STATUS)]
    pub config: Option<PathBuf>,
    /// Print the settings in force on stderr
    #[arg(long, help_heading = STATUS)]
    pub print_effective_config: bool,
}

/// What to read, and how to compile it.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct BuildArgs {
    /// Sources, headers, folders of them, LLVM IR, or objects, archives and binaries built with the plugin
    #[arg(value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// The compiler's flags, such as -std=c++20
    #[arg(last = true, value_name = "FLAGS")]
    pub flags: Vec<String>,
    /// The same as naming the files
    #[arg(long, value_name = "FILES", value_delimiter = ',', hide = true)]
    pub input: Vec<PathBuf>,
    /// A compile_commands.json, or its folder; with FILEs, only they are reported [default: found, if no FILE is named]
    #[arg(long, short = 'p', visible_alias = "compile-commands", value_name = "PATH", help_heading = INPUTS)]
    pub compdb: Option<PathBuf>,
    /// Report on the sources that git tracks
    #[arg(long, help_heading = INPUTS)]
    pub inputs_from_git: bool,
    /// Where to look for a database and for git's files [default: the current folder]
    #[arg(long, value_name = "DIR", help_heading = INPUTS)]
    pub repo_root: Option<PathBuf>,
    /// Leave out the files whose paths hold this text, or match this glob
    #[arg(long, value_name = "PATTERN", help_heading = INPUTS)]
    pub exclude: Vec<String>,
    /// Leave out the files under these folders
    #[arg(long, value_name = "DIRS", value_delimiter = ',', help_heading = INPUTS)]
    pub exclude_dir: Vec<PathBuf>,
    /// Also analyse what CMake fetched into `_deps`
    #[arg(long, help_heading = INPUTS)]
    pub include_compdb_deps: bool,
    /// The tree that the build saw at OLD is now at NEW
    #[arg(long, value_name = "OLD=NEW", help_heading = INPUTS)]
    pub path_map: Vec<Replacement>,

    /// Search DIR for headers
    #[arg(short = 'I', long, value_name = "DIR", help_heading = COMPILING)]
    pub include_dir: Vec<PathBuf>,
    /// Define a macro
    #[arg(short = 'D', long, value_name = "NAME[=VALUE]", help_heading = COMPILING)]
    pub define: Vec<String>,
    /// One more argument for every compile
    #[arg(long, value_name = "ARG", allow_hyphen_values = true, help_heading = COMPILING)]
    pub compile_arg: Vec<String>,
    /// The clang to use: a path, a name or a release [default: $CT_CLANG, else `clang`, else the newest]
    #[arg(long, value_name = "CLANG", help_heading = COMPILING)]
    pub clang: Option<PathBuf>,
    /// Let this compiler, or those in this folder, be asked for their defaults although they lie in the project
    #[arg(long, value_name = "PATH", help_heading = COMPILING)]
    pub allow_compiler: Vec<PathBuf>,
    /// Send each compile through CMD, such as ccache, sccache or distcc
    #[arg(long, value_name = "CMD", help_heading = COMPILING)]
    pub launcher: Option<String>,
    /// How many files and functions to work on at once
    #[arg(long, short, value_name = "N|auto", default_value = "auto", help_heading = COMPILING)]
    pub jobs: Jobs,
    /// Write the LLVM IR to this file, or into this folder
    #[arg(long, value_name = "PATH", help_heading = COMPILING)]
    pub dump_ir: Option<PathBuf>,
    #[command(flatten)]
    pub needless: crate::compat::NeedlessArgs,

    #[command(flatten)]
    pub cache: CacheArgs,
    /// Say which flags were dropped, which programs were found and what the cache saved
    #[arg(long, short, help_heading = STATUS)]
    pub verbose: bool,
    /// Say where the time went
    #[arg(long, help_heading = STATUS)]
    pub timing: bool,

    #[arg(skip)]
    pub scan: ScanMode,
}

/// What the command, and not the user, decides about a scan.
#[derive(Clone, Debug, Default)]
pub struct ScanMode {
    /// Keep the functions that nothing calls, and take headers as inputs.
    pub uncalled: bool,
    /// Say nothing on stderr.
    pub silent: bool,
    /// Pass on no message of the compiler's that may quote a file outside the current folder.
    pub confined: bool,
    /// Work out the stack figures only as far as a finding could depend on them.
    pub without_figures: bool,
    pub overlay: Overlay,
    /// Files to analyse with those of the database, whether or not it lists them.
    pub also: Vec<PathBuf>,
    /// What a server keeps from one analysis to the next.
    pub memory: Option<Arc<Memory>>,
}

impl BuildArgs {
    /// What comes of text that is not saved stays off the disk.
    pub(crate) fn summaries(&self) -> Store {
        let store = self.cache.for_summaries();
        match &self.scan.memory {
            Some(memory) => store.behind(memory.results.clone(), self.scan.overlay.texts().is_empty()),
            None => store,
        }
    }

    /// Runs `work` on as many threads as `--jobs` says. A server keeps its threads, since each has a heap to set up.
    pub(crate) fn in_pool<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        let Some(memory) = &self.scan.memory else { return self.jobs.install(work) };
        let mut kept = memory.pool.lock().unwrap();
        let pool = kept.take().map_or_else(|| self.jobs.pool(), Ok)?;
        Jobs::install_in(kept.insert(pool), work)
    }

    /// For the commands that look for faults, as opposed to those that measure or run a program.
    pub(crate) fn with_uncalled(&self) -> Self {
        Self { scan: ScanMode { uncalled: true, ..self.scan.clone() }, ..self.clone() }
    }
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct CacheArgs {
    /// Neither read nor write the cache
    #[arg(long, help_heading = CACHE)]
    pub no_cache: bool,
    /// Where the cache is [default: $CT_CACHE_DIR, else ~/.cache/coretrace]
    #[arg(long, value_name = "DIR", help_heading = CACHE)]
    pub cache_dir: Option<PathBuf>,
    /// The most that the cache may hold, such as 500MiB [default: 2GiB]
    #[arg(long, value_name = "SIZE", value_parser = coretrace_stack::parse_size, help_heading = CACHE)]
    pub cache_size: Option<u64>,
    /// Where the facts of files are cached, if not with the rest
    #[arg(long, value_name = "DIR", hide = true)]
    pub compile_ir_cache_dir: Option<PathBuf>,
    /// Where the summaries of functions are cached, if not with the rest
    #[arg(long, value_name = "DIR", hide = true)]
    pub resource_summary_cache_dir: Option<PathBuf>,
    /// Keep no summaries on disk
    #[arg(long, hide = true)]
    pub resource_summary_cache_memory_only: bool,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ModelArgs {
    /// What your libraries' functions do
    #[arg(long, value_name = "FILE", help_heading = ANALYSIS)]
    pub model: Vec<PathBuf>,
    /// Functions that acquire and release resources (acquire_out, acquire_ret, release_arg)
    #[arg(long, value_name = "FILE", help_heading = ANALYSIS)]
    pub resource_model: Vec<PathBuf>,
    /// Functions that do not keep their arguments (noescape_arg)
    #[arg(long, value_name = "FILE", help_heading = ANALYSIS)]
    pub escape_model: Vec<PathBuf>,
    /// Functions that write to buffers (bounded_write, unbounded_write)
    #[arg(long, value_name = "FILE", help_heading = ANALYSIS)]
    pub buffer_model: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Profile {
    Fast,
    #[default]
    Full,
}

/// `None` is one job a core.
#[derive(Clone, Copy, Debug, Default)]
pub struct Jobs(pub Option<NonZeroUsize>);

impl Jobs {
    const LIMIT: usize = 1024;
    /// Long chains of calls and deep types are walked by recursion. Only the pages that are used cost anything.
    const STACK: usize = 64 << 20;

    /// Runs `work` where rayon has this many threads.
    pub fn install<T: Send>(self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        Self::install_in(&self.pool()?, work)
    }

    fn pool(self) -> Result<ThreadPool> {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(self.0.map_or(0, NonZeroUsize::get));
        pool.stack_size(Self::STACK).build().context("cannot start threads; try fewer --jobs")
    }

    /// The pool must have no other work.
    fn install_in<T: Send>(pool: &ThreadPool, work: impl FnOnce() -> T + Send) -> T {
        let cancel = Cancel::current();
        pool.broadcast(|_| Cancel::obey(cancel.clone()));
        pool.install(work)
    }
}

impl FromStr for Jobs {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.parse::<usize>() {
            Ok(count @ 0..=Self::LIMIT) => Ok(Self(NonZeroUsize::new(count))),
            _ if text == "auto" => Ok(Self(None)),
            _ => Err(format!("expected `auto`, or a number up to {}", Self::LIMIT)),
        }
    }
}

impl CacheArgs {
    pub(crate) fn for_facts(&self) -> Store {
        self.open(self.compile_ir_cache_dir.clone())
    }

    fn for_summaries(&self) -> Store {
        match self.resource_summary_cache_memory_only {
            true => Store::default(),
            false => self.open(self.resource_summary_cache_dir.clone()),
        }
    }

    fn open(&self, own: Option<PathBuf>) -> Store {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let caches = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let folder = own.or(self.cache_dir.clone()).or(variable("CT_CACHE_DIR"));
        match folder.or_else(|| Some(caches()?.join("coretrace"))) {
            Some(folder) if !self.no_cache => Store::new(&folder, self.cache_size.unwrap_or(DEFAULT_CACHE_SIZE)),
            _ => Store::default(),
        }
    }
}
