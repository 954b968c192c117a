//! The command line, and which part answers each command.

use crate::front::json_config::{self, Config};
use crate::{Args, Manual, cmake, compat, config, front, rules};
use anyhow::{Result, anyhow, bail};
use clap::error::{ContextKind, ErrorKind};
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};
use coretrace_report::{FailOn, output};
use coretrace_toolchain::Print;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

const USAGE_ERROR: u8 = 1;
pub(crate) const INCOMPLETE: u8 = 3;

const EXAMPLES: &str = "Examples:
  coretrace-driver --compdb build/          analyse a project
  coretrace-driver main.c util.c -Iinclude  analyse some files as one program
  coretrace-driver main.cpp -- -std=c++20   give the compiler its flags
  coretrace-driver --changed-since main     report only what is new since a git revision
  coretrace-driver --compdb build/ --dyn    also build its programs instrumented, and run them

Exit codes: 0 complete and clean, 1 usage error, 2 findings, 3 incomplete
The man page also lists the flags that are seldom needed.";

/// Finds bugs in C and C++ programs
#[derive(Debug, Parser)]
#[command(name = "coretrace-driver", version, after_help = EXAMPLES)]
#[command(args_conflicts_with_subcommands = true, args_override_self = true)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// Print the path of a part of CoreTrace
    #[arg(long, value_name = "PART", value_enum)]
    pub print: Option<Print>,
    /// What the command `lsp` stands for. Editors add `--stdio` by themselves.
    #[arg(long, alias = "stdio", hide = true)]
    pub language_server: bool,
    #[command(flatten)]
    pub args: Args,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Build one program instrumented, run it and report
    Run(Box<coretrace_dynamic::RunArgs>),
    /// Run a command, and report for every instrumented process under it
    Exec(Box<coretrace_dynamic::ExecArgs>),
    /// Show the worst-case stack of each entry point, thread, task and interrupt
    Stack(Box<crate::StackCommand>),
    /// Check tagged unions and downcasts against an annotation
    Typechk(Box<crate::TypechkCommand>),
    /// Run LLVM instructions, or a program, on typed memory
    Interp(Box<crate::InterpCommand>),
    /// Be clang, with instrumentation and the runtime
    Cc,
    /// Be clang++, with instrumentation and the runtime
    #[command(name = "c++")]
    Cxx,
    /// Answer the HTTP API for the current folder; it takes the flags of an analysis
    Serve,
    /// Be a language server on standard input and output; it takes the flags of an analysis
    Lsp,
    /// Print the man page, the page of rules, or a shell's completions
    Manual { part: Manual },
    /// Describe a rule, or list them all
    Explain { rule: Option<String> },
    /// Say what is installed and what is wrong
    Doctor {
        /// The clang to check: a path, a name or a release [default: $CT_CLANG, else `clang`, else the newest]
        #[arg(long, value_name = "CLANG")]
        clang: Option<PathBuf>,
    },
}

/// Runs a command line, whose first word is the program's name.
pub fn main(words: Vec<OsString>) -> ExitCode {
    run(words).unwrap_or_else(|error| match error.downcast::<clap::Error>() {
        Ok(usage) => {
            _ = usage.print();
            ExitCode::from(if usage.use_stderr() { USAGE_ERROR } else { 0 })
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::from(USAGE_ERROR)
        }
    })
}

/// Reads a command line, and the `--config` file that it names. A usage error is a [`clap::Error`].
pub fn parse(words: Vec<OsString>) -> Result<Cli> {
    let mut words = compat::unwrap_script_flags(words);
    // These two stand for flags of the main command, so their help is its help.
    if let [_, help, command] = &mut words[..]
        && help == "help"
        && (command == "serve" || command == "lsp")
    {
        *help = std::mem::replace(command, "--help".into());
    }
    let is_driver = words.first().is_some_and(|name| Path::new(name).ends_with("coretrace-driver"));
    let is_brief = is_driver && words.get(1).is_none_or(|word| word != "serve");
    match words.get(1).and_then(|word| word.to_str()) {
        Some("serve") => words[1] = "--ipc=serve".into(),
        Some("lsp") => words[1] = "--language-server".into(),
        _ => {}
    }
    let mut json = Config::default();
    let mut command = Cli::command();
    let mut matches = command.try_get_matches_from_mut(&words).map_err(|error| explained(error, &words, is_brief))?;
    if let Some(file) = matches.get_one::<PathBuf>("config") {
        let set = if json_config::is_json(file) {
            json = Config::read(file)?;
            json.words(file, &command, &matches)?
        } else {
            config::read(file, &command, &matches)?
        };
        words.splice(1..1, set);
        matches = command.try_get_matches_from_mut(&words)?;
    }
    if let Some(file) = matches.subcommand_matches("stack").and_then(|given| given.get_one::<PathBuf>("config")) {
        words.splice(2..2, crate::stack::configured(file, &mut command)?);
        matches = command.try_get_matches_from_mut(&words)?;
    }
    let mut cli = Cli::from_arg_matches(&matches)?;
    if let Some(first) = cli.args.build.files.first().filter(|first| is_driver && !first.exists())
        && let Some(meant) = nearest_command(&command, &first.to_string_lossy())
    {
        bail!("there is no file `{}`; if you meant the command `{meant}`, it goes first", first.display());
    }
    (cli.args.front.tools, cli.args.front.concurrency_rules) = (json.tools, json.concurrency_rules);
    if cli.args.print_effective_config {
        eprint!("{}", config::effective(&command, &matches));
    }
    Ok(cli)
}

fn nearest_command<'c>(driver: &'c clap::Command, word: &str) -> Option<&'c str> {
    let mut names = driver.get_subcommands().map(clap::Command::get_name).filter(|_| !word.contains(['.', '/']));
    names.find(|name| strsim::normalized_damerau_levenshtein(name, word) >= 0.7)
}

/// Gives the driver's help without the replaced tools' flags, and tells a compiler's flag where it belongs.
fn explained(error: clap::Error, words: &[OsString], is_brief: bool) -> anyhow::Error {
    let ours = words.iter().skip(1).filter_map(|word| word.to_str()).take_while(|word| *word != "--");
    let starts = [
        "-std",
        "-W",
        "-f",
        "-m",
        "-O",
        "-g",
        "-U",
        "-x",
        "-isystem",
        "-iquote",
        "-include",
        "--target",
        "--sysroot",
        "--ct-",
    ];
    let mut misplaced = ours.filter(|word| starts.iter().any(|start| word.starts_with(start)));
    let is_run = words.get(1).is_some_and(|word| word == "run");
    let unknown = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let is_operand = !unknown.is_empty() && !unknown.starts_with('-');
    match (error.kind(), misplaced.next()) {
        (ErrorKind::DisplayHelp, _) if is_brief => {
            compat::hide_from_help(Cli::command()).try_get_matches_from(words).err().unwrap_or(error).into()
        }
        (ErrorKind::UnknownArgument, flag) if is_run && (is_operand || flag.is_some()) => {
            anyhow!("`run` takes the sources and the compiler's flags after `--`, as in `run -- -O2 main.c`")
        }
        (ErrorKind::UnknownArgument, Some(flag)) => {
            anyhow!("`{flag}` is a compiler's flag; give it after `--`, as in `main.c -- {flag}`")
        }
        (ErrorKind::UnknownArgument, None) if let Some(commands) = commands_with(&unknown) => {
            anyhow!("`{unknown}` is a flag of {commands}")
        }
        _ => error.into(),
    }
}

/// The commands that take a flag which the main one does not.
fn commands_with(flag: &str) -> Option<String> {
    let (driver, long) = (Cli::command(), flag.strip_prefix("--")?);
    let takes = |command: &clap::Command| command.get_arguments().any(|it| it.get_long() == Some(long));
    let commands = driver.get_subcommands().filter(|command| takes(command) && !takes(&driver));
    let names: Vec<_> = commands.map(|command| format!("`coretrace-driver {}`", command.get_name())).collect();
    (!names.is_empty()).then(|| names.join(" and "))
}

fn run(words: Vec<OsString>) -> Result<ExitCode> {
    // A compiler's arguments are not ours to parse.
    let words = cmake::translated(words);
    if let Some(result) = coretrace_dynamic::as_compiler(&words).or_else(|| cmake::scan_deps(&words)) {
        return result;
    }
    compat::answer(&words).unwrap_or_else(|| dispatch(parse(words)?))
}

pub(crate) fn dispatch(Cli { command, print, language_server, mut args }: Cli) -> Result<ExitCode> {
    match (command, print) {
        (Some(Command::Run(args)), _) => {
            args.output.iter().try_for_each(|program| output::guard(program, output::Content::Program))?;
            coretrace_dynamic::run(*args)
        }
        (Some(Command::Exec(args)), _) => coretrace_dynamic::exec(*args),
        (Some(Command::Stack(args)), _) => crate::stack::command(&args),
        (Some(Command::Typechk(args)), _) => crate::types::command(&args),
        (Some(Command::Interp(args)), _) => crate::types::interp::command(&args),
        (Some(Command::Cc | Command::Cxx | Command::Serve | Command::Lsp), _) => {
            unreachable!("answered before parsing")
        }
        (Some(Command::Manual { part }), _) => front::manual::print(part).map(|()| ExitCode::SUCCESS),
        (Some(Command::Explain { rule }), _) => {
            coretrace_report::explain(rule.as_deref(), &rules())?;
            Ok(ExitCode::SUCCESS)
        }
        (Some(Command::Doctor { clang }), _) => {
            Ok(ExitCode::from(if coretrace_toolchain::doctor(clang.as_deref())? { 0 } else { INCOMPLETE }))
        }
        (None, Some(part)) => {
            println!("{}", part.path(args.build.clang.as_deref())?.display());
            Ok(ExitCode::SUCCESS)
        }
        (None, None) if language_server => crate::lsp::serve(args),
        (None, None) => {
            args.build.scan.without_figures = !args.report.uses_figures();
            Ok(front::command(&args, FailOn::Error, |_| None)?.exit_code())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_flags_clash() {
        Cli::command().debug_assert();
    }
}
