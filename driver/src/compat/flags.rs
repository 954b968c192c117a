//! The flags that only scripts for the replaced tools give. The driver takes them, and leaves them out of its help.

use std::ffi::OsString;

/// Those that set a field of another part's flags. Each tool's own `--help` lists them, as does the man page.
const OLD_FLAGS: &str = "STL resource-model escape-model buffer-model repo-root exclude-dir include-compdb-deps \
    compile-arg dump-ir assume-external-frame demangle warnings-only only-file only-dir only-function dump-filter \
    print-effective-config ipc ipc-path smt-secondary-backend smt-mode smt-timeout-ms smt-budget-nodes smt-rules";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct CompatArgs {
    /// Follow no resource from file to file
    #[arg(long, hide = true)]
    pub no_resource_cross_tu: bool,
    #[arg(long, hide = true, overrides_with = "no_resource_cross_tu")]
    resource_cross_tu: bool,
    /// Follow no uninitialised value from file to file
    #[arg(long, hide = true)]
    pub no_uninitialized_cross_tu: bool,
    #[arg(long, hide = true, overrides_with = "no_uninitialized_cross_tu")]
    uninitialized_cross_tu: bool,
    /// Needless: tools always run side by side
    #[arg(long = "async", hide = true)]
    asynchronous: bool,
    /// Needless: programs are built in a temporary folder
    #[arg(long, value_name = "FILE", hide = true)]
    output_file: Option<String>,
}

/// Every command that compiles takes these.
#[derive(Clone, Debug, Default, clap::Args)]
pub struct NeedlessArgs {
    /// Needless: a scan always leaves out optimisation, sanitizers and profiling
    #[arg(long, hide = true)]
    compdb_fast: bool,
    /// Needless: the plugin reads the IR inside clang
    #[arg(long, value_name = "FORMAT", value_parser = ["bc", "ll"], hide = true)]
    compile_ir_format: Option<String>,
}

impl CompatArgs {
    pub(crate) fn keeps_any_rule_local(&self) -> bool {
        self.no_resource_cross_tu || self.no_uninitialized_cross_tu
    }

    /// Whether the rule is to see each file by itself.
    pub(crate) fn keeps_local(&self, rule: &str) -> bool {
        self.no_resource_cross_tu && rule.starts_with("ResourceLifetime.")
            || self.no_uninitialized_cross_tu && rule.contains("Uninitialized")
    }
}

/// Also hides the server's flags, which `serve --help` shows.
pub(crate) fn hide_from_help(command: clap::Command) -> clap::Command {
    command.mut_args(|arg| {
        let is_old = OLD_FLAGS.split_whitespace().any(|name| arg.get_long() == Some(name));
        if is_old || arg.get_help_heading() == Some("Server") { arg.hide(true) } else { arg }
    })
}

/// Rewrites the flags that belonged to the static analyzer's CI script and container.
pub(crate) fn unwrap_script_flags(words: Vec<OsString>) -> Vec<OsString> {
    let mut words = words.into_iter();
    let mut plain: Vec<_> = words.next().into_iter().collect();
    while let Some(word) = words.next() {
        let text = word.to_str().unwrap_or_default();
        let (flag, attached) = text.split_once('=').map_or((text, None), |(flag, value)| (flag, Some(value.into())));
        let mut value = || attached.clone().or_else(|| words.next());
        match flag {
            "--" => plain.extend([word].into_iter().chain(words.by_ref())),
            "--raw" if plain.len() == 1 => {}
            "--analyzer" => _ = value(),
            "--analyzer-arg" => plain.extend(value()),
            "--print-diagnostics" => match value() {
                Some(level) if level == "none" => plain.push("--quiet".into()),
                Some(level) if level == "warning" || level == "error" => plain.push("--warnings-only".into()),
                _ => {}
            },
            _ => plain.push(word),
        }
    }
    plain
}
