//! The flags that choose tools and where the report goes.

use clap::ValueEnum;
use coretrace_server::ServerArgs;
use coretrace_tools::Tool;
use std::path::PathBuf;

const TOOLS: &str = "Choosing tools";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct FrontArgs {
    /// Run the built-in static rules, and every other analyzer that is installed or configured
    #[arg(long = "static", help_heading = TOOLS)]
    pub all_static: bool,
    /// Run these, each of which must succeed: ctrace_stack_analyzer, coretrace-concurrency-analyzer,
    /// coretrace-runtime-analyzer, coretrace-python-analyzer, cppcheck, flawfinder, tscancode, ikos
    #[arg(long, value_name = "TOOLS", value_delimiter = ',', help_heading = TOOLS)]
    pub invoke: Vec<String>,
    /// Report only on the code that these functions can reach
    #[arg(long, value_name = "FUNCTIONS", value_delimiter = ',', help_heading = TOOLS)]
    pub entry_points: Vec<String>,
    /// Also send the report to a socket, or serve the HTTP API
    #[arg(long, value_name = "HOW", value_enum, ignore_case = true, default_value_t, help_heading = "Output")]
    pub ipc: Ipc,
    /// The Unix socket for --ipc socket [default: /tmp/coretrace_ipc]
    #[arg(long, value_name = "PATH", help_heading = "Output")]
    pub ipc_path: Option<PathBuf>,
    #[command(flatten)]
    pub server: ServerArgs,

    /// What a JSON config file says of other tools.
    #[arg(skip)]
    pub tools: Vec<Tool>,
    /// The concurrency rules that a JSON config file chooses; empty for all.
    #[arg(skip)]
    pub concurrency_rules: Vec<String>,
    /// Nothing runs unless it is selected, and the built-in rules are reported as two tools, as `ctrace` has it.
    #[arg(skip)]
    pub explicit: bool,
}

impl crate::Args {
    /// The conventions of `ctrace`, which the HTTP API shares.
    pub(crate) fn follow_ctrace(&mut self) {
        self.front.explicit = true;
        self.report.keep_spelling = true;
        self.report.every_report = true;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Ipc {
    #[default]
    #[value(name = "standardIO", alias = "stdio")]
    Standard,
    Socket,
    Serve,
}
