//! Filters findings, gates on them, and writes them for people and for machines.
//!
//! A command makes a [`Reporter`] before its work, so that a bad flag costs no analysis, and hands it a [`Report`].

mod args;
mod baseline;
mod constants;
mod examples;
mod explain;
mod files;
mod filter;
mod identity;
mod merge;
mod model;
mod outline;
pub mod output;
mod render;
mod review;
mod selection;
mod source;
mod suppress;

pub use args::{FailOn, Format, ReportArgs};
pub use examples::Example;
pub use explain::{explain, rules_page};
pub use files::File;
pub use filter::names_function;
pub use model::{Counted, Coverage, FunctionStack, Gap, Meta, RUNTIME_TOOL, Report, RuleInfo, STATIC_TOOL, ToolRun};
pub use render::{confidence, cwe_url, escape_html, level};
pub use review::{Entry, Hidden, Reporting, Reviewed, Totals, Verdict};
pub use selection::{CONCURRENCY, lookup};
pub use source::Sources;

use anyhow::{Result, ensure};
use coretrace_finding::{Rule, Severity};
use coretrace_text::real_path;
use output::Content;
use render::Palette;
use std::io::{self, IsTerminal};
use std::path::Path;

pub struct Reporter {
    args: ReportArgs,
    fail_on: FailOn,
    base: files::Base,
    selection: selection::Selection,
    filter: filter::Filter,
    patterns: Vec<suppress::Pattern>,
    baseline: Option<baseline::Baseline>,
    earlier: Option<baseline::Baseline>,
}

impl Reporter {
    /// `rules` are those that `--rules` may name, and `fail_on` is the command's default.
    pub fn new(args: &ReportArgs, rules: &[&[&Rule]], fail_on: FailOn) -> Result<Self> {
        let base = files::Base::new(args)?;
        let format = if args.sarif_format { Format::Sarif } else { args.format };
        let reporter = Self {
            args: ReportArgs { format, ..args.clone() },
            fail_on: args.fail_on.unwrap_or(fail_on),
            selection: selection::Selection::parse(args, rules)?,
            filter: filter::Filter::new(args, &base),
            patterns: suppress::Pattern::read_all(args, &base)?,
            baseline: args.baseline.as_deref().map(baseline::Baseline::read).transpose()?,
            earlier: None,
            base,
        };
        reporter.check_outputs()?;
        Ok(reporter)
    }

    /// From now on, hides the findings that a review of an earlier revision has too.
    pub fn compare_with(&mut self, earlier: &Reviewed) {
        self.earlier = Some(baseline::Baseline::of(&earlier.entries));
    }

    pub fn wants_advice(&self) -> bool {
        self.selection.wants_advice()
    }

    pub fn wants_concurrency(&self) -> bool {
        self.selection.ids().any(|id| selection::short_name(id).is_some() && self.wants_rule(id))
    }

    pub fn wants_rule(&self, id: &str) -> bool {
        self.selection.wants(id, Severity::Error)
    }

    /// The format of standard output.
    pub fn format(&self) -> Format {
        self.args.format
    }

    /// Reviews the report, prints it, writes the files that were asked for, and ends with the counts on stderr.
    pub fn finish(&self, report: Report) -> Result<Verdict> {
        self.deliver(&self.review(report)?, None)
    }

    /// The second half of [`Self::finish`]. A `text` takes the place of the human format.
    pub fn deliver(&self, reviewed: &Reviewed, text: Option<&str>) -> Result<Verdict> {
        output::status(&reviewed.decisions);
        // A document that is saved to a file is of no use on a screen as well.
        let watched = self.args.report_file.is_some() && io::stdout().is_terminal();
        let printed = match (if watched { Format::Human } else { self.args.format }, text) {
            (Format::Human, _) if self.args.quiet => Ok(()),
            (Format::Human, Some(text)) => output::print(text),
            (format, _) => {
                let palette = Palette::for_stream(self.args.color, &io::stdout());
                render::render(reviewed, format, &self.args, palette).and_then(|text| output::print(&text))
            }
        };
        let saved = self.save(reviewed, text);
        output::status(&render::summary::closing(reviewed, Palette::for_stream(self.args.color, &io::stderr())));
        printed.and(saved).map(|()| reviewed.verdict())
    }

    /// Without colour.
    pub fn render(&self, reviewed: &Reviewed, format: Format) -> Result<String> {
        render::render(reviewed, format, &self.args, Palette::default())
    }

    /// A report that is read without stderr beside it: text ends with the gaps and the counts.
    pub fn document(&self, reviewed: &Reviewed, format: Format, text: Option<&str>) -> Result<String> {
        let closing = || render::summary::closing(reviewed, Palette::default());
        match (format, text) {
            (Format::Human, Some(text)) => Ok(text.to_owned() + &closing()),
            (Format::Human, None) => Ok(self.render(reviewed, format)? + &closing()),
            _ => self.render(reviewed, format),
        }
    }

    /// Writes every file that was asked for, even after one has failed.
    pub fn save(&self, reviewed: &Reviewed, text: Option<&str>) -> Result<()> {
        let mut saved = Ok(());
        for (path, format) in self.outputs() {
            let content = self.document(reviewed, format, text);
            saved = saved.and(content.and_then(|content| output::write(path, &content)));
        }
        if let (Some(path), Some(baseline)) = (&self.args.write_baseline, &reviewed.new_baseline) {
            let written = output::write(path, baseline);
            if written.is_ok() {
                output::status(&format!("note: the findings are accepted in {}\n", path.display()));
            }
            saved = saved.and(written);
        }
        saved
    }

    fn outputs(&self) -> impl Iterator<Item = (&Path, Format)> {
        let args = &self.args;
        let outputs = [
            (&args.report_file, args.format),
            (&args.json_out, Format::Json),
            (&args.sarif_out, Format::Sarif),
            (&args.html_out, Format::Html),
            (&args.markdown_out, Format::Markdown),
            (&args.gitlab_out, Format::Gitlab),
        ];
        outputs.into_iter().filter_map(|(path, format)| Some((path.as_deref()?, format)))
    }

    fn check_outputs(&self) -> Result<()> {
        let args = &self.args;
        let others = args.baseline.iter().chain(&args.write_baseline).chain(&args.suppressions).chain(&args.protected);
        let mut taken: Vec<_> = others.map(|path| (real_path(&self.base.resolve(path)), None)).collect();
        for (path, format) in self.outputs().filter(|(path, _)| !path.starts_with("/dev")) {
            let target = real_path(&self.base.resolve(path));
            let clash = taken.iter().any(|(other, other_format)| *other == target && *other_format != Some(format));
            ensure!(!clash, "{} is named for two different things", path.display());
            taken.push((target, Some(format)));
        }
        self.outputs().try_for_each(|(path, _)| output::guard(path, Content::Report))?;
        args.write_baseline.iter().try_for_each(|path| output::guard(path, Content::Baseline))
    }
}
