//! The reports, made from real files in a scratch folder.

mod baseline;
mod formats;
mod leaks;
mod merge;
mod page;
mod sarif;
mod selection;
mod suppress;

use clap::Parser;
use coretrace_finding::{Finding, Note, Place, Rule, Severity};
use coretrace_report::{FailOn, Format, Report, ReportArgs, Reporter, Reviewed, STATIC_TOOL};
use std::fs;

const fn rule(id: &'static str, cwe: u32, severity: Severity) -> Rule {
    Rule { id, cwe, title: "A title", explanation: "What is\nwrong.\n\nThe cure.", severity }
}

const OVERFLOW: Rule = rule("StackBufferOverflow", 121, Severity::Error);
const LEAK: Rule = rule("ResourceLifetime.MissingRelease", 772, Severity::Warning);
const UNSURE: Rule = rule("ResourceLifetime.IncompleteInterproc", 0, Severity::Info);
const RACE: Rule = rule("DataRaceGlobal", 362, Severity::Error);
const RULES: &[&Rule] = &[&OVERFLOW, &LEAK, &UNSURE, &RACE];

const HOSTILE: &str = "<img src=x onerror=alert(1)>\"'`*[a](b)|%0A\u{1b}[2J\u{202e}";

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    args: ReportArgs,
}

struct Project(tempfile::TempDir);

impl Project {
    fn with(name: &str, text: impl AsRef<[u8]>) -> Self {
        let project = Self(tempfile::TempDir::with_prefix("report é ").unwrap());
        project.write(name, text);
        project
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    fn write(&self, name: &str, text: impl AsRef<[u8]>) {
        let path = self.0.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    /// Every place where `needle` starts, in the function `f`.
    fn places(&self, name: &str, needle: &str) -> Vec<Place> {
        let text = fs::read(self.path(name)).unwrap();
        let lines = (1..).zip(text.split(|&byte| byte == b'\n'));
        let found = lines.flat_map(|(line, text)| memchr::memmem::find_iter(text, needle).map(move |at| (line, at)));
        found
            .map(|(line, at)| Place { file: self.path(name), line, column: at as u32 + 1, function: "f".into() })
            .collect()
    }

    fn note(&self, name: &str, needle: &str, message: &str) -> Note {
        Note { place: self.places(name, needle).remove(0), message: message.to_owned() }
    }

    fn findings(&self, rule: &Rule, name: &str, needle: &str) -> Vec<Finding> {
        self.places(name, needle).into_iter().map(|place| rule.finding(place, format!("`{needle}` is bad"))).collect()
    }

    /// `@` in a flag stands for the project's folder.
    fn reporter(&self, flags: &[&str]) -> anyhow::Result<Reporter> {
        let flags = ["report", "--base-dir=@"].iter().chain(flags).map(|flag| flag.replace('@', &self.path("")));
        Reporter::new(&Flags::try_parse_from(flags)?.args, &[RULES], FailOn::Error)
    }

    fn refusal(&self, flags: &[&str]) -> String {
        format!("{:#}", self.reporter(flags).err().expect("a refusal"))
    }

    /// A run that analysed the named files.
    fn report(&self, names: &[&str], findings: Vec<Finding>) -> Report {
        let mut report = Report::default();
        report.coverage.analysed = names.iter().map(|name| self.path(name)).collect();
        report.add(STATIC_TOOL, RULES, findings);
        report
    }

    fn review(&self, flags: &[&str], report: Report) -> Reviewed {
        let reporter = self.reporter(flags).unwrap();
        let reviewed = reporter.review(report).unwrap();
        reporter.save(&reviewed, None).unwrap();
        reviewed
    }

    fn render(&self, format: Format, report: Report) -> String {
        self.reporter(&[]).unwrap().render(&self.review(&[], report), format).unwrap()
    }
}

fn lines(reviewed: &Reviewed) -> Vec<u32> {
    reviewed.entries.iter().map(|entry| entry.finding.place.line).collect()
}

/// One finding with hostile text in every field that a user's code can reach.
fn hostile() -> (Project, Report) {
    let name = format!("{HOSTILE},a:b#?\n.c");
    let project = Project::with(&name, format!("```\nbad(); // {HOSTILE}</script><script>alert(1)</script>\n"));
    let mut finding = project.findings(&OVERFLOW, &name, "bad").remove(0);
    finding.message = format!("{HOSTILE}\n::error::forged\n# {{0}}");
    finding.place.function = HOSTILE.to_owned();
    finding.trace.push(project.note(&name, "```", HOSTILE));
    finding.related.push(project.note(&name, "alert", HOSTILE));
    let mut report = project.report(&[&name], vec![finding]);
    report
        .coverage
        .failed
        .push(coretrace_report::Gap::new(project.path(HOSTILE), format!("{HOSTILE}\n::error::forged")));
    (project, report)
}
