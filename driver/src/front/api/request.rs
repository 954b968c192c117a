//! From a request's parameters to the flags of an analysis. Only what is listed here can be set by a client.

use super::confine;
use crate::front::json_config::{Config, Setting};
use crate::front::others;
use crate::front::selection::Selection;
use crate::{Args, Cli};
use anyhow::{Context, Result, ensure};
use clap::{CommandFactory, FromArgMatches};
use coretrace_server::{Code, Refusal};
use serde_json::{Map, Value};
use std::path::Path;

/// None of these can name a program, a plugin or an argument of the compiler's.
const ALLOWED: &str = "input entry_points static dyn invoke fail_on compile_commands include_compdb_deps sarif_format \
    report_file jobs demangle rules baseline warnings_only only_file only_dir only_function exclude_dir include_dir \
    define analysis_profile model resource_model escape_model buffer_model mode stack_limit";

/// These would steer the server's own process.
const IGNORED: [&str; 6] = ["ipc", "ipc_path", "output_file", "async", "verbose", "quiet"];

pub fn arguments(server: &Args, params: Map<String, Value>) -> Result<Args, Refusal> {
    let invalid = |error| Code::InvalidParams.because(error);
    let mut args = parse(params).map_err(invalid)?;
    args.front.tools.clone_from(&server.front.tools);
    if args.front.concurrency_rules.is_empty() {
        args.front.concurrency_rules.clone_from(&server.front.concurrency_rules);
    }
    args.follow_ctrace();
    (args.report.confined, args.build.scan.confined) = (true, true);
    if Selection::is_empty(&args) {
        return Err(Code::NoAnalysisSelected.because("set `static_analysis`, `dynamic_analysis` or `invoke`"));
    }
    let selection = Selection::of(&args).map_err(invalid)?;
    if selection.dynamic && !server.front.server.serve_allow_dynamic {
        return Err(Code::DynamicAnalysisDisabled.because("the server was started without --serve-allow-dynamic"));
    }
    if args.build.input.is_empty() && args.build.compdb.is_none() {
        return Err(Code::MissingInput.because("set `input` or `compile_commands`"));
    }
    confine::settings(&args).map_err(invalid)?;
    inherit(&mut args, server);
    let (own, python) = others::split_inputs(&args, &selection);
    confine::inputs(&args, own.as_ref(), &python).map_err(|error| Code::InvalidInput.because(error))?;
    Ok(args)
}

fn parse(mut params: Map<String, Value>) -> Result<Args> {
    let mut config = Config::default();
    let file = params.remove("config").filter(|file| !file.is_null() && file != "");
    let file = file.as_ref().map(|file| file.as_str().context("`config` must be a string")).transpose()?.map(Path::new);
    if let Some(file) = file {
        confine::existing(file)?;
        config = Config::read(file)?;
        let starts_programs = config.tools.iter().any(|t| t.path.is_some() || t.args.len() + t.compile_args.len() > 0);
        ensure!(
            !starts_programs && config.extra_args.is_empty(),
            "only the server's own config file may give a tool's `path`, `args` or `extra_args`"
        );
        config.settings.retain(|setting| !setting.name.starts_with("server.") && !setting.values().is_empty());
    }
    let setting = |(name, value): (String, Value)| {
        let flag = match name.as_str() {
            "static_analysis" => "static",
            "dynamic_analysis" => "dyn",
            "include_dirs" => "include_dir",
            "defines" => "define",
            other => other,
        };
        Setting { flag: flag.to_owned(), value, name }
    };
    let own: Vec<_> = params.into_iter().map(setting).collect();
    config.settings.retain(|of_file| own.iter().all(|setting| setting.flag != of_file.flag));

    let mut command = Cli::command();
    let nothing = command.try_get_matches_from_mut(["request"])?;
    let folder = file.and_then(Path::parent).unwrap_or(Path::new(""));
    let settings =
        config.settings.iter().map(|setting| (setting, folder)).chain(own.iter().map(|s| (s, Path::new(""))));
    let mut words = vec!["request".into()];
    for (setting, folder) in settings.filter(|(setting, _)| !IGNORED.contains(&setting.flag.as_str())) {
        let allowed = ALLOWED.split(' ').any(|flag| flag == setting.flag);
        ensure!(allowed, "a request cannot set `{}`; it can set {}", setting.name, ALLOWED.replace(' ', ", "));
        words.extend(setting.words(folder, &command, &nothing)?);
    }
    let mut args = Cli::from_arg_matches(&command.try_get_matches_from_mut(words)?)?.args;
    args.front.concurrency_rules = config.concurrency_rules;
    Ok(args)
}

/// What the operator chose for the server holds for each request.
fn inherit(args: &mut Args, server: &Args) {
    let (build, theirs) = (&mut args.build, &server.build);
    build.include_dir.extend_from_slice(&theirs.include_dir);
    build.define.splice(..0, theirs.define.iter().cloned());
    build.compile_arg.clone_from(&theirs.compile_arg);
    build.flags.clone_from(&theirs.flags);
    build.clang.clone_from(&theirs.clang);
    build.launcher.clone_from(&theirs.launcher);
    build.allow_compiler.clone_from(&theirs.allow_compiler);
    build.path_map.clone_from(&theirs.path_map);
    build.cache.clone_from(&theirs.cache);
    let most = theirs.jobs.0.or(std::thread::available_parallelism().ok());
    build.jobs.0 = build.jobs.0.into_iter().chain(most).min();
    args.dyn_args.clone_from(&server.dyn_args);
    let (models, theirs) = (&mut args.models, &server.models);
    models.model.splice(..0, theirs.model.iter().cloned());
    models.resource_model.splice(..0, theirs.resource_model.iter().cloned());
    models.escape_model.splice(..0, theirs.escape_model.iter().cloned());
    models.buffer_model.splice(..0, theirs.buffer_model.iter().cloned());
}
