//! The flags of the stack figures.

use crate::BuildArgs;
use coretrace_report::ReportArgs;
use coretrace_stack::parse_size;
use std::path::PathBuf;

const STACK: &str = "Stack";

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Mode {
    /// An estimate from each function's locals
    Ir,
    /// True frames and calls, from the code that the build's compiler generates
    Abi,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub struct StackArgs {
    /// Where frames come from [default: ir, but abi under `stack`]
    #[arg(long, value_enum, ignore_case = true, help_heading = STACK)]
    pub mode: Option<Mode>,
    /// The size of the stack, such as 4096 or 64KiB [default: 8MiB]
    #[arg(long, value_name = "SIZE", value_parser = parse_limit, help_heading = STACK)]
    pub stack_limit: Option<u64>,
    /// Take each function whose code is not in sight to need at most this much
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = STACK)]
    pub assume_external_frame: Option<u64>,
    /// The costs of functions, the targets of pointers and the depths of recursion
    #[arg(long, value_name = "FILE", help_heading = STACK)]
    pub stack_model: Vec<PathBuf>,
}

#[derive(Clone, Debug, clap::Args)]
#[command(args_override_self = true)]
pub struct StackCommand {
    #[command(flatten)]
    pub stack: StackArgs,
    /// List only these functions, whether or not something calls them
    #[arg(long, alias = "entry", value_name = "FUNCTIONS", value_delimiter = ',', help_heading = STACK)]
    pub entry_points: Vec<String>,
    /// List every entry with its path, and every reason
    #[arg(long, help_heading = STACK)]
    pub all: bool,
    /// Report an error for each entry that is not shown to fit its stack
    #[arg(long, help_heading = STACK)]
    pub require_bounds: bool,
    /// The size of the stack that `main` and the interrupts run on
    #[arg(long, value_name = "SIZE", value_parser = parse_limit, help_heading = STACK)]
    pub main_stack: Option<u64>,
    /// What each stack must have spare
    #[arg(long, value_name = "SIZE", value_parser = parse_size, help_heading = STACK)]
    pub stack_margin: Option<u64>,
    /// Write the entries to FILE, for a later --since
    #[arg(long, value_name = "FILE", help_heading = STACK)]
    pub save: Option<PathBuf>,
    /// Show the change since a run that was saved, or written as JSON
    #[arg(long, value_name = "FILE", help_heading = STACK)]
    pub since: Option<PathBuf>,
    /// Read settings from FILE; those that only the main command has are passed over
    #[arg(long, value_name = "FILE", help_heading = STACK)]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    pub build: BuildArgs,
    #[command(flatten)]
    pub report: ReportArgs,
}

fn parse_limit(text: &str) -> Result<u64, String> {
    parse_size(text).and_then(|size| if size == 0 { Err("a stack has more than 0 bytes".to_owned()) } else { Ok(size) })
}
