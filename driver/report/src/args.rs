//! The flags that every reporting command shares.

use clap::{ColorChoice, ValueEnum};
use coretrace_finding::Severity;
use coretrace_text::Overlay;
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum Format {
    /// Source excerpts and the path to each fault
    #[default]
    #[value(alias = "text")]
    Human,
    Json,
    /// SARIF 2.1.0, ready for GitHub code scanning
    Sarif,
    /// One self-contained page
    Html,
    /// For job summaries and pull requests
    Markdown,
    /// Annotations for GitHub Actions
    Github,
    /// GitLab's Code Quality report
    Gitlab,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum FailOn {
    Error,
    Warning,
    None,
}

impl FailOn {
    pub fn fails(self, severity: Severity) -> bool {
        match self {
            Self::Error => severity >= Severity::Error,
            Self::Warning => severity >= Severity::Warning,
            Self::None => false,
        }
    }
}

const OUTPUT: &str = "Output";
const SELECTION: &str = "Choosing findings";

#[derive(Clone, Debug, Default, clap::Args)]
pub struct ReportArgs {
    /// What to print on stdout
    #[arg(long, value_enum, default_value_t, help_heading = OUTPUT)]
    pub format: Format,
    /// The same as --format=sarif
    #[arg(long, hide = true)]
    pub sarif_format: bool,
    /// Also write the report, in the chosen format, to FILE
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub report_file: Option<PathBuf>,
    /// Also write JSON to FILE
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub json_out: Option<PathBuf>,
    /// Also write SARIF to FILE
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub sarif_out: Option<PathBuf>,
    /// Also write the HTML page to FILE
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub html_out: Option<PathBuf>,
    /// Also write Markdown to FILE
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub markdown_out: Option<PathBuf>,
    /// Also write GitLab's Code Quality report to FILE
    #[arg(long, value_name = "FILE", help_heading = OUTPUT)]
    pub gitlab_out: Option<PathBuf>,
    /// Spell paths relative to DIR [default: the current folder]
    #[arg(long, value_name = "DIR", help_heading = OUTPUT)]
    pub base_dir: Option<PathBuf>,
    /// Print no findings as text; the exit code and the other formats stay as they are
    #[arg(long, short, help_heading = OUTPUT)]
    pub quiet: bool,
    /// Demangle C++ names in JSON too
    #[arg(long, help_heading = OUTPUT)]
    pub demangle: bool,
    /// Colour the text; `auto` honours NO_COLOR
    #[arg(long, alias = "colour", value_name = "WHEN", value_enum, default_value_t, help_heading = OUTPUT)]
    pub color: ColorChoice,

    /// Exit with 2 on a finding of this severity or worse [default: error; warning for run and exec]
    #[arg(long, value_name = "SEVERITY", value_enum, help_heading = SELECTION)]
    pub fail_on: Option<FailOn>,
    /// Rule ids, families, short names, `default` or `all`; a leading `-` turns one off
    #[arg(long, value_name = "LIST", value_delimiter = ',', allow_hyphen_values = true, help_heading = SELECTION)]
    pub rules: Vec<String>,
    /// Report a rule or a family as `error`, `warning` or `advice`
    #[arg(long, value_name = "RULE=LEVEL", value_delimiter = ',', help_heading = SELECTION)]
    pub severity: Vec<String>,
    /// Hide advice
    #[arg(long, help_heading = SELECTION)]
    pub warnings_only: bool,
    /// Report only the findings that FILE does not hold
    #[arg(long, value_name = "FILE", help_heading = SELECTION)]
    pub baseline: Option<PathBuf>,
    /// Accept today's findings, and record them in FILE
    #[arg(long, value_name = "FILE", help_heading = SELECTION)]
    pub write_baseline: Option<PathBuf>,
    /// Hide the findings in the paths that match, or only those of the given rules
    #[arg(long, value_name = "GLOB[:RULES]", help_heading = SELECTION)]
    pub suppress: Vec<String>,
    /// Read such suppressions from FILE, one a line [default: .coretrace-ignore in the base folder]
    #[arg(long, value_name = "FILE", help_heading = SELECTION)]
    pub suppressions: Option<PathBuf>,
    /// Report only on this file
    #[arg(long, value_name = "FILE", help_heading = SELECTION)]
    pub only_file: Vec<PathBuf>,
    /// Report only on the files under this folder
    #[arg(long, value_name = "DIR", help_heading = SELECTION)]
    pub only_dir: Vec<PathBuf>,
    /// Report only on this function
    #[arg(long, visible_alias = "only-func", value_name = "NAME", help_heading = SELECTION)]
    pub only_function: Vec<String>,
    /// Say on stderr what is kept and what is hidden, and why
    #[arg(long, help_heading = SELECTION)]
    pub dump_filter: bool,

    /// SARIF too spells the inputs as they were typed.
    #[arg(skip)]
    pub keep_spelling: bool,
    /// Only SARIF leaves out the reports that are merged into another tool's.
    #[arg(skip)]
    pub every_report: bool,
    /// No source outside the base folder is read for an excerpt.
    #[arg(skip)]
    pub confined: bool,
    /// The text of the files that were not analysed as they are on disk.
    #[arg(skip)]
    pub overlay: Overlay,
    #[arg(skip)]
    pub sources: Option<crate::Sources>,
    /// Other files that the command reads, and that no output may replace.
    #[arg(skip)]
    pub protected: Vec<PathBuf>,
}

impl ReportArgs {
    /// Whether an output or a filter looks at the stack figures of each function.
    pub fn uses_figures(&self) -> bool {
        matches!(self.format, Format::Json | Format::Html)
            || self.json_out.is_some()
            || self.html_out.is_some()
            || self.dump_filter
            || !self.only_function.is_empty()
    }
}
