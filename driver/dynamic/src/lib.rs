//! Builds and runs instrumented programs, and reads what they record.

mod channel;
mod compiler;
mod exec;
mod launch;
mod project;
mod record;
mod rules;
mod run;

pub use compiler::{as_compiler, compiler, sanitizer_flags};
pub use exec::{ExecArgs, exec};
pub use launch::{LaunchArgs, Ran, Shown};
pub use project::{DynArgs, Linked, Observed, Unit, link_lines, run_programs};
pub use record::{Collection, Record};
pub use rules::RULES;
pub use run::{Program, RunArgs, State, build_and_run, report as run_report, run};

/// The name under which reports list the runtime's findings.
pub const TOOL: &str = "coretrace-runtime-analyzer";
