//! The names and flags of the tools that CoreTrace replaces. Each name only maps
//! a command line, a text and the exit codes.

mod flags;
mod runtime;
mod text;

pub use flags::{CompatArgs, NeedlessArgs};
pub(crate) use flags::{hide_from_help, unwrap_script_flags};

use crate::cli::{self, Cli};
use crate::front;
use anyhow::Result;
use coretrace_report::{FailOn, Verdict};
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

/// `None` where the program was called by any other name.
pub(crate) fn answer(words: &[OsString]) -> Option<Result<ExitCode>> {
    match Path::new(words.first()?).file_name()?.to_str()? {
        "ctrace" => Some(parsed(words, ctrace)),
        "stack_usage_analyzer" => Some(parsed(words, stack_usage_analyzer)),
        "runtime-analyzer" => Some(Ok(runtime::main(words))),
        _ => None,
    }
}

fn parsed(words: &[OsString], main: fn(crate::Args) -> Result<ExitCode>) -> Result<ExitCode> {
    match cli::parse(words.to_vec())? {
        Cli { command: None, print: None, language_server: false, args } => main(args),
        other => cli::dispatch(other),
    }
}

fn ctrace(mut args: crate::Args) -> Result<ExitCode> {
    args.follow_ctrace();
    Ok(front::command(&args, FailOn::Error, |reviewed| Some(text::findings(reviewed)))?.exit_code())
}

/// It gives advice, and does not fail on findings unless `--fail-on` says so.
fn stack_usage_analyzer(mut args: crate::Args) -> Result<ExitCode> {
    if args.report.rules.first().is_none_or(|first| first.starts_with(['-', '+', '!'])) {
        args.report.rules.insert(0, "all".to_owned());
    }
    args.report.keep_spelling = true;
    let brief = args.report.warnings_only;
    match front::command(&args, FailOn::None, |reviewed| Some(text::functions(reviewed, brief)))? {
        Verdict::Incomplete => Ok(ExitCode::FAILURE),
        verdict => Ok(verdict.exit_code()),
    }
}
