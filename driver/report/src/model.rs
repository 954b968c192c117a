//! What a command hands over: each tool's findings, and how much of the code they cover.

use coretrace_finding::{Finding, Place, Rule, Severity};
use serde::Serialize;

/// The tool name of the built-in static rules.
pub const STATIC_TOOL: &str = "coretrace";
/// The tool name of what happened in a run.
pub const RUNTIME_TOOL: &str = "coretrace-runtime-analyzer";

#[derive(Debug, Default)]
pub struct Report {
    pub runs: Vec<ToolRun>,
    pub coverage: Coverage,
    pub meta: Meta,
    pub functions: Vec<FunctionStack>,
    /// The command's own text, which human output prints after the findings.
    pub summary: String,
    /// The command's own part of the page, as markup. Users' text in it must have gone through `escape_html`.
    pub html_sections: Vec<String>,
    /// More top-level members of the JSON report, such as `collection`.
    pub extra: serde_json::Map<String, serde_json::Value>,
}

impl Report {
    /// Records that `tool` looked for `rules`. Call it even when the tool found nothing.
    pub fn add(&mut self, tool: &str, rules: &[&Rule], findings: Vec<Finding>) {
        let rules = rules.iter().map(|&rule| rule.into()).collect();
        self.add_run(ToolRun { tool: tool.to_owned(), version: env!("CARGO_PKG_VERSION").to_owned(), rules, findings });
    }

    /// Joins the run to an earlier one of the same tool, if there is one.
    pub fn add_run(&mut self, run: ToolRun) {
        match self.runs.iter_mut().find(|earlier| earlier.tool == run.tool) {
            Some(earlier) => {
                earlier.rules.extend(run.rules);
                earlier.findings.extend(run.findings);
            }
            None => self.runs.push(run),
        }
    }
}

#[derive(Debug, Default)]
pub struct ToolRun {
    pub tool: String,
    /// Empty when it is not known.
    pub version: String,
    pub rules: Vec<RuleInfo>,
    pub findings: Vec<Finding>,
}

/// A rule of ours or of another tool. Texts that the tool does not give are empty.
#[derive(Clone, Debug)]
pub struct RuleInfo {
    pub id: String,
    pub title: String,
    pub explanation: String,
    pub help_uri: String,
    pub cwe: Option<u32>,
    pub severity: Severity,
}

impl From<&Rule> for RuleInfo {
    fn from(rule: &Rule) -> Self {
        Self {
            id: rule.id.to_owned(),
            title: rule.title.to_owned(),
            explanation: rule.explanation.to_owned(),
            help_uri: String::new(),
            cwe: Some(rule.cwe).filter(|&cwe| cwe != 0),
            severity: rule.severity,
        }
    }
}

/// What the coverage counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Counted {
    #[default]
    Files,
    Programs,
}

#[derive(Debug, Default)]
pub struct Coverage {
    pub counted: Counted,
    /// Files by their absolute paths, or programs by their names.
    pub analysed: Vec<String>,
    /// The headers that they include, if known. They are searched for unused suppressions, and not counted.
    pub headers: Vec<String>,
    pub skipped: Vec<Gap>,
    /// Each of these makes the run incomplete.
    pub failed: Vec<Gap>,
    /// Tools and programs that could not run. Each makes the run incomplete, but is not counted as a file.
    pub failed_tools: Vec<Gap>,
    /// How many functions were analysed, and those that were not analysed to their end, with the reasons.
    pub functions: usize,
    pub unfinished: Vec<(Place, String)>,
    /// The user's templates that no file has code for. A place's function is the name in the source.
    pub templates: Vec<Place>,
    /// What else narrowed the analysis. Each was said on stderr when it happened, so the text format leaves them out.
    pub caveats: Vec<String>,
}

impl Coverage {
    /// Everything ran. An unfinished function is a finding, and not a failure.
    pub fn is_complete(&self) -> bool {
        !self.analysed.is_empty() && self.failed.is_empty() && self.failed_tools.is_empty()
    }
}

/// A file, program or tool that the report says nothing about.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Gap {
    pub name: String,
    /// It may run over several lines, as a compiler's message does.
    pub reason: String,
}

impl Gap {
    pub fn new(name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self { name: name.into(), reason: reason.into() }
    }
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Meta {
    pub tool: String,
    /// As the user typed them. Other files are spelled relative to the base folder; these keep their spelling.
    /// If none was typed, the report lists the files that were analysed.
    pub input_files: Vec<String>,
    /// `IR` or `ABI`.
    pub mode: String,
    pub stack_limit: u64,
}

impl Default for Meta {
    fn default() -> Self {
        Self { tool: STATIC_TOOL.to_owned(), input_files: Vec::new(), mode: "IR".to_owned(), stack_limit: 8 << 20 }
    }
}

/// One function's use of the stack, in bytes. A size that is not known is `None`.
#[derive(Clone, Debug, Default, Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct FunctionStack {
    pub file: String,
    /// The linker's name.
    pub name: String,
    pub local_stack: Option<u64>,
    pub local_stack_lower_bound: Option<u64>,
    pub local_stack_unknown: bool,
    pub max_stack: Option<u64>,
    pub max_stack_lower_bound: Option<u64>,
    pub max_stack_unknown: bool,
    pub has_dynamic_alloca: bool,
    pub is_recursive: bool,
    pub has_infinite_self_recursion: bool,
    pub exceeds_limit: bool,
}
