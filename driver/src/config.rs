//! `--config`: a file of `key=value` lines. Each key is a long flag, so a flag and its setting cannot drift apart.

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Command};
use coretrace_text::read_text;
use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

const VERSION: &str = "1";

/// Flags that do something other than set how an analysis runs.
const NOT_SETTINGS: [&str; 6] = ["language-server", "config", "print", "print-effective-config", "help", "version"];

/// The flags that `file` sets and the command line, which gave `given`, does not.
pub(crate) fn read(file: &Path, command: &Command, given: &ArgMatches) -> Result<Vec<OsString>> {
    let text = read_text(file).with_context(|| format!("cannot read the config file {}", file.display()))?;
    let folder = file.parent().unwrap_or(file);
    let mut words = Vec::new();
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).map(without_comment).enumerate() {
        if !line.is_empty() {
            words.extend(
                setting(line, folder, command, given).with_context(|| format!("{}:{}", file.display(), index + 1))?,
            );
        }
    }
    Ok(words)
}

/// A `#` or `;` starts a comment at the start of a line or after a space, unless it is quoted.
fn without_comment(line: &str) -> &str {
    let starts = |&(at, _): &(usize, &str)| {
        let before = &line[..at];
        (before.is_empty() || before.ends_with([' ', '\t'])) && before.matches('"').count().is_multiple_of(2)
    };
    line[..line.match_indices(['#', ';']).find(starts).map_or(line.len(), |(at, _)| at)].trim()
}

fn settings(command: &Command) -> impl Iterator<Item = (&str, &Arg)> {
    let named = command.get_arguments().filter_map(|arg| Some((arg.get_long()?, arg)));
    named.filter(|(name, _)| !NOT_SETTINGS.contains(name))
}

fn find<'a>(command: &'a Command, key: &str) -> Option<(&'a str, &'a Arg)> {
    settings(command).find(|(name, arg)| {
        arg.get_all_aliases().into_iter().flatten().chain([*name]).any(|name| name.eq_ignore_ascii_case(key))
    })
}

pub(crate) fn setting(line: &str, folder: &Path, command: &Command, given: &ArgMatches) -> Result<Vec<OsString>> {
    let (key, value) = line.split_once('=').with_context(|| format!("expected `key=value`, but found `{line}`"))?;
    let (key, value) = (key.trim().replace('_', "-"), unquoted(value.trim()));
    if key == "version" {
        ensure!(value == VERSION, "this CoreTrace reads version {VERSION} of the config file, not {value}");
        return Ok(Vec::new());
    }
    let Some(mut flag) = find(command, &key) else {
        let keys: Vec<_> = settings(command).filter(|(_, arg)| !arg.is_hide_set()).map(|(name, _)| name).collect();
        bail!("unknown key `{key}`; the keys are {}", keys.join(", "));
    };
    let is_given = |(_, arg): (&str, &Arg)| given.value_source(arg.get_id().as_str()) == Some(ValueSource::CommandLine);

    if !flag.1.get_action().takes_values() {
        let opposite = find(command, &format!("no-{key}"));
        if is_given(flag) || opposite.is_some_and(is_given) {
            return Ok(Vec::new());
        }
        match (value.to_lowercase().as_str(), opposite) {
            ("true" | "on" | "yes" | "1", _) => {}
            ("false" | "off" | "no" | "0", Some(opposite)) => flag = opposite,
            ("false" | "off" | "no" | "0", None) => return Ok(Vec::new()),
            _ => bail!("`{key}` is `true` or `false`, not `{value}`"),
        }
        return Ok(vec![format!("--{}", flag.0).into()]);
    }

    let (name, arg) = flag;
    if value.is_empty() || is_given(flag) {
        return Ok(Vec::new());
    }
    let is_path =
        arg.get_value_parser().type_id() == TypeId::of::<PathBuf>() && (name != "clang" || value.contains('/'));
    let word = |value: &str| {
        let mut word = OsString::from(format!("--{name}="));
        match value.split_once('=') {
            Some((old, new)) if name == "path-map" => word.push(format!("{old}={}", folder.join(new).display())),
            _ if is_path => word.push(folder.join(value)),
            _ => word.push(value),
        }
        let alone = Command::new(name.to_owned()).no_binary_name(true).arg(
            Arg::new("value")
                .long(name.to_owned())
                .value_parser(arg.get_value_parser().clone())
                .ignore_case(arg.is_ignore_case_set()),
        );
        alone.try_get_matches_from([&word]).map_err(|error| {
            let text = error.to_string();
            let cause = text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: ");
            anyhow!("{}", cause.split_whitespace().collect::<Vec<_>>().join(" "))
        })?;
        Ok(word)
    };
    match arg.get_value_delimiter() {
        Some(comma) => value.split(comma).map(str::trim).map(word).collect(),
        None => Ok(vec![word(value)?]),
    }
}

fn unquoted(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    inside('"').or(inside('\'')).unwrap_or(value)
}

/// Every setting, in the form that [`read`] takes.
pub(crate) fn effective(command: &Command, matches: &ArgMatches) -> String {
    let mut text = format!("version={VERSION}\n");
    for (name, arg) in settings(command) {
        let id = arg.get_id().as_str();
        if arg.is_hide_set() && matches.value_source(id) != Some(ValueSource::CommandLine) {
            continue;
        }
        let values: Vec<_> = matches.get_raw(id).into_iter().flatten().map(|value| value.to_string_lossy()).collect();
        for value in values.iter().map(|value| &**value).chain(values.is_empty().then_some("")) {
            text += &format!("{name}={value}\n");
        }
    }
    text
}
