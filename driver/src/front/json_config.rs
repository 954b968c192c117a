//! The JSON form of `--config`. Each of its keys stands for a flag, and goes the way of the `key=value` form.

use super::selection::{CONCURRENCY_TOOL, MEMORY_TOOL};
use crate::config;
use anyhow::{Context, Result, bail, ensure};
use clap::{ArgMatches, Command};
use coretrace_report::RUNTIME_TOOL;
use coretrace_tools::{KNOWN, Tool};
use serde::Deserialize;
use serde_json::{Map, Value};
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::time::Duration;

const VERSION: u64 = 1;

/// Each group's keys. After a colon stands the flag, where its name is another.
const GROUPS: [(&str, &str); 5] = [
    ("analysis", "static dynamic:dyn invoke fail_on"),
    ("files", "input entry_points compile_commands include_compdb_deps"),
    ("output", "sarif_format report_file output_file verbose quiet demangle"),
    ("runtime", "jobs async ipc ipc_path"),
    (
        "server",
        "host:serve_host port:serve_port shutdown_token shutdown_timeout_ms allow_dynamic_analysis:serve_allow_dynamic \
         max_body_bytes:serve_max_body_bytes cors_origin:serve_cors_origin",
    ),
];

/// A flag's name with underscores, its value, and what the user calls it.
pub(crate) struct Setting {
    pub flag: String,
    pub value: Value,
    pub name: String,
}

#[derive(Default)]
pub(crate) struct Config {
    pub settings: Vec<Setting>,
    pub extra_args: Vec<String>,
    pub tools: Vec<Tool>,
    pub concurrency_rules: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ToolKeys {
    path: Option<PathBuf>,
    #[serde(default)]
    args: Vec<String>,
    timeout_s: Option<f64>,
    #[serde(default)]
    rules: Vec<String>,
    #[serde(default)]
    compile_args: Vec<String>,
    jobs: Option<usize>,
}

pub(crate) fn is_json(file: &Path) -> bool {
    file.extension().is_some_and(|ending| ending == "json")
        || coretrace_text::read_text(file).is_ok_and(|text| text.trim_start().starts_with('{'))
}

impl Config {
    pub fn read(file: &Path) -> Result<Self> {
        let read = || {
            let groups = serde_json::from_str(&coretrace_text::read_text(file)?)?;
            Self::parse(groups, file.parent().unwrap_or(file))
        };
        read().with_context(|| format!("cannot read the config file {}", file.display()))
    }

    fn parse(mut groups: Map<String, Value>, folder: &Path) -> Result<Self> {
        let version = groups.remove("schema_version").unwrap_or(VERSION.into());
        ensure!(version == VERSION, "this CoreTrace reads `schema_version` {VERSION}, not {version}");
        groups.remove("$schema");
        let mut config = Self::default();
        for (group, keys) in groups {
            let listed = GROUPS.iter().find(|(name, _)| *name == group).map(|(_, keys)| keys.split(' '));
            if listed.is_none() && !["tools", "stack_analyzer"].contains(&group.as_str()) {
                let groups = GROUPS.map(|(name, _)| name).join(", ");
                bail!("unknown key `{group}`; the keys are schema_version, {groups}, tools, stack_analyzer");
            }
            let Value::Object(keys) = keys else { bail!("`{group}` must be an object") };
            for (key, value) in keys {
                let name = format!("{group}.{key}");
                let flag = match (listed.clone(), key.as_str()) {
                    (Some(listed), _) => {
                        let mut known = listed.map(|key| key.split_once(':').unwrap_or((key, key)));
                        let keys = known.clone().map(|(key, _)| key).collect::<Vec<_>>().join(", ");
                        let found = known.find(|(known, _)| *known == key);
                        found.with_context(|| format!("unknown key `{name}`; the keys of `{group}` are {keys}"))?.1
                    }
                    _ if group == "tools" => {
                        config.add_tool(&key, value, folder).with_context(|| format!("`{name}`"))?;
                        continue;
                    }
                    (_, "extra_args") => {
                        config.extra_args.extend(Vec::deserialize(value).with_context(|| format!("`{name}`"))?);
                        continue;
                    }
                    (_, "include_dirs") => "include_dir",
                    (_, "defines") => "define",
                    (_, "compile_args") => "compile_arg",
                    (_, key) => key,
                };
                config.settings.push(Setting { flag: flag.to_owned(), value, name });
            }
        }
        Ok(config)
    }

    fn add_tool(&mut self, name: &str, keys: Value, folder: &Path) -> Result<()> {
        let ToolKeys { path, args, timeout_s, rules, compile_args, jobs } = ToolKeys::deserialize(keys)?;
        ensure!(rules.is_empty() || name == CONCURRENCY_TOOL, "it has no `rules`; use `args`");
        let timeout = timeout_s.map(Duration::try_from_secs_f64).transpose().context("`timeout_s`")?;
        if ![MEMORY_TOOL, CONCURRENCY_TOOL, RUNTIME_TOOL].contains(&name) {
            let path = path.filter(|path| !path.as_os_str().is_empty());
            ensure!(path.is_some() || KNOWN.contains(&name), "a tool other than {} needs a `path`", KNOWN.join(", "));
            // A bare name is looked for on PATH.
            let path = path.map(|path| if path.components().count() > 1 { folder.join(path) } else { path });
            self.tools.push(Tool { name: name.to_owned(), path, args, compile_args, timeout, jobs, ceiling: None });
            return Ok(());
        }
        let mut set = |flag: &str, value| self.settings.push(Setting { flag: flag.into(), value, name: name.into() });
        set("compile_arg", compile_args.into());
        set("jobs", jobs.into());
        match name {
            RUNTIME_TOOL => set("timeout", timeout_s.into()),
            MEMORY_TOOL => {}
            _ => self.concurrency_rules = rules,
        }
        self.extra_args.extend(args);
        Ok(())
    }

    /// The flags that the file sets and the command line, which gave `given`, does not.
    pub fn words(&self, file: &Path, command: &Command, given: &ArgMatches) -> Result<Vec<OsString>> {
        let mut words = Vec::new();
        for setting in &self.settings {
            let of_one = setting.words(file.parent().unwrap_or(file), command, given);
            words.extend(of_one.with_context(|| file.display().to_string())?);
        }
        Ok(words.into_iter().chain(self.extra_args.iter().map(Into::into)).collect())
    }
}

impl Setting {
    pub fn values(&self) -> &[Value] {
        match &self.value {
            Value::Array(values) => values,
            Value::Null => &[],
            value => std::slice::from_ref(value),
        }
    }

    pub fn words(&self, folder: &Path, command: &Command, given: &ArgMatches) -> Result<Vec<OsString>> {
        let flag = self.flag.replace('_', "-");
        let named = |arg: &&clap::Arg| arg.get_long_and_visible_aliases().is_some_and(|names| names.contains(&&*flag));
        let arg = command.get_arguments().find(named);
        let is_switch = arg.map(|arg| !arg.get_action().takes_values());
        let is_list = arg.is_none_or(|arg| matches!(arg.get_action(), clap::ArgAction::Append));
        let one = |value: &Value| {
            let text = match (value, is_switch) {
                (Value::Bool(on), _) if flag == "smt" => if *on { "on" } else { "off" }.to_owned(),
                (Value::Bool(on), Some(true) | None) => on.to_string(),
                (_, Some(true)) => bail!("expected true or false, not {value}"),
                // The quotes keep the value's own spaces and quotes.
                (Value::String(text), _) => format!("\"{text}\""),
                (Value::Number(number), _) if !is_list || arg.is_none() => number.to_string(),
                _ => bail!(
                    "expected {}, not {value}",
                    if is_list { "a list of strings" } else { "a string or a number" }
                ),
            };
            config::setting(&format!("{flag}={text}"), folder, command, given)
        };
        let words = match &self.value {
            Value::Array(_) if !is_list => one(&self.value),
            _ => self.values().iter().map(one).collect::<Result<Vec<_>>>().map(|words| words.concat()),
        };
        words.with_context(|| format!("`{}`", self.name))
    }
}
