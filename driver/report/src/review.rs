//! From what the tools found to what is reported.

use crate::args::FailOn;
use crate::files::{File, Files};
use crate::identity::Identity;
use crate::model::{Counted, Gap, RUNTIME_TOOL, Report, RuleInfo};
use crate::suppress::{Scope, Suppressions};
use crate::{Reporter, baseline, constants, merge};
use anyhow::Result;
use coretrace_finding::words::{bare_name, printable};
use coretrace_finding::{ANALYSIS_INCOMPLETE, Finding, Note, Place, Severity};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;
use std::rc::Rc;

#[derive(Clone, Debug)]
pub struct Entry {
    pub finding: Finding,
    pub tool: String,
    /// Unique in a report, and the same from run to run.
    pub fingerprint: String,
    pub also_reported_by: Vec<Reporting>,
    /// A static tool reports it, and it happened in a run.
    pub confirmed: bool,
    pub(crate) identity: Identity,
    /// Another tool's entry stands for it.
    pub(crate) absorbed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Reporting {
    pub tool: String,
    #[serde(rename = "ruleId")]
    pub rule: String,
}

/// How many findings are left out, by cause.
#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Hidden {
    pub suppressed: usize,
    pub baseline: usize,
    /// The revision of `--changed-since` has them too.
    pub earlier: usize,
    pub filtered: usize,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Totals {
    pub info: usize,
    pub warning: usize,
    pub error: usize,
}

/// A report that is ready to be written.
pub struct Reviewed {
    /// Sorted by place.
    pub entries: Vec<Entry>,
    /// Its runs no longer hold their findings.
    pub report: Report,
    pub hidden: Hidden,
    /// Suppressions that are malformed or unused.
    pub notices: Vec<Note>,
    /// How many of the baseline's findings were looked for and no longer occur.
    pub fixed: usize,
    pub fail_on: FailOn,
    pub(crate) files: Files,
    pub(crate) new_baseline: Option<String>,
    pub(crate) decisions: String,
    rules: FxHashMap<String, FxHashMap<String, RuleInfo>>,
}

impl Reviewed {
    pub fn totals(&self) -> Totals {
        let of = |severity| self.entries.iter().filter(|entry| entry.finding.severity == severity).count();
        Totals { info: of(Severity::Info), warning: of(Severity::Warning), error: of(Severity::Error) }
    }

    pub fn verdict(&self) -> Verdict {
        if !self.report.coverage.is_complete() {
            Verdict::Incomplete
        } else if self.entries.iter().any(|entry| self.fail_on.fails(entry.finding.severity)) {
            Verdict::Findings
        } else {
            Verdict::Clean
        }
    }

    pub fn file(&self, name: &str) -> Rc<File> {
        self.files.get(name)
    }

    /// `file:line:column`, as far as it is known.
    pub fn locate(&self, place: &Place) -> String {
        let file = self.file(&place.file);
        match (file.shown.as_str(), place.line, place.column) {
            ("", ..) => "<unknown>".to_owned(),
            (file, 0, _) => file.to_owned(),
            (file, line, 0) => format!("{file}:{line}"),
            (file, line, column) => format!("{file}:{line}:{column}"),
        }
    }

    pub fn rule(&self, entry: &Entry) -> Option<&RuleInfo> {
        self.rules.get(&entry.tool)?.get(&entry.finding.rule)
    }

    /// The files or programs that failed, then the tools.
    pub(crate) fn failures(&self) -> impl Iterator<Item = &Gap> {
        self.report.coverage.failed.iter().chain(&self.report.coverage.failed_tools)
    }

    /// Drops the entries for which `cause` names one, and counts them.
    fn hide(&mut self, log: bool, mut cause: impl FnMut(&Entry) -> Option<String>) -> usize {
        let mut entries = std::mem::take(&mut self.entries);
        let before = entries.len();
        entries.retain(|entry| {
            let cause = cause(entry);
            if let Some(cause) = cause.as_ref().filter(|_| log) {
                self.decide(&self.locate(&entry.finding.place), &entry.finding.rule, &format!("hidden by {cause}"));
            }
            cause.is_none()
        });
        self.entries = entries;
        before - self.entries.len()
    }

    fn hide_marked(&mut self, log: bool, marks: &[bool], cause: &str) -> usize {
        let mut marks = marks.iter();
        self.hide(log, |_| (marks.next() == Some(&true)).then(|| cause.to_owned()))
    }

    fn decide(&mut self, place: &str, what: &str, decision: &str) {
        self.decisions += &printable(&format!("filter: {place}: {what}: {decision}"));
        self.decisions.push('\n');
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Clean = 0,
    Findings = 2,
    Incomplete = 3,
}

impl Verdict {
    pub fn exit_code(self) -> std::process::ExitCode {
        (self as u8).into()
    }
}

impl Reporter {
    /// Filters and merges. It prints nothing and writes nothing.
    pub fn review(&self, mut report: Report) -> Result<Reviewed> {
        let files = Files::new(&self.base, &report.meta.input_files);
        add_unfinished(&mut report);
        let findings = report.runs.iter_mut().flat_map(|run| &mut run.findings);
        findings.for_each(|finding| self.selection.set_severity(finding));
        let mut entries = gather(&mut report, &files);
        let by_id = |rules: &[RuleInfo]| rules.iter().map(|rule| (rule.id.clone(), rule.clone())).collect();
        let rules = report.runs.iter().map(|run| (run.tool.clone(), by_id(&run.rules))).collect();
        let (analysed, ran) = (self.analysed(&report, &files), self.rules_that_ran(&report));

        let mut suppressions = Suppressions::new(&self.patterns, &files, &report.coverage.headers);
        let causes: Vec<_> = entries.iter().map(|entry| suppressions.hide(&entry.finding)).collect();
        let reported = entries.iter().map(|entry| entry.finding.rule.as_str());
        let known: Vec<_> = reported.chain(self.selection.ids()).collect::<FxHashSet<_>>().into_iter().collect();
        let ran_ids: Vec<_> = ran.iter().map(String::as_str).collect();
        let scope = Scope { analysed: &analysed, base: &self.base.folder, ran: &ran_ids, known: &known };
        let notices = suppressions.faults(&scope);
        number(&mut entries);

        let mut reviewed = Reviewed {
            entries,
            report,
            hidden: Hidden::default(),
            notices,
            fixed: 0,
            fail_on: self.fail_on,
            files,
            new_baseline: None,
            decisions: String::new(),
            rules,
        };
        self.sift(&mut reviewed, causes);
        let analysed: FxHashSet<_> = analysed.iter().map(|file| file.portable.as_str()).collect();
        let unfinished = reviewed.report.coverage.unfinished.iter();
        let unfinished: FxHashSet<_> = unfinished.map(|(place, _)| bare_name(&place.function).into_owned()).collect();
        self.apply_baselines(&mut reviewed, |identity| {
            ran.contains(&identity.rule)
                && !unfinished.contains(&identity.function)
                && !self.filter.narrows_functions()
                && (analysed.contains(identity.file.as_str()) || !self.base.folder.join(&identity.file).exists())
        })?;
        merge::merge(&mut reviewed.entries);
        reviewed.entries.retain(|entry| !entry.absorbed || self.args.every_report);
        for entry in &mut reviewed.entries {
            constants::name_all(&mut entry.finding.trace, &reviewed.files);
        }
        if self.args.dump_filter {
            for Entry { finding, .. } in reviewed.entries.clone() {
                reviewed.decide(&reviewed.locate(&finding.place), &finding.rule, "kept");
            }
        }
        spell(&mut reviewed);
        Ok(reviewed)
    }

    fn analysed(&self, report: &Report, files: &Files) -> Vec<Rc<File>> {
        let coverage = &report.coverage;
        let names = coverage.analysed.iter().filter(|_| coverage.counted == Counted::Files);
        let headers = coverage.headers.iter().filter(|_| coverage.is_complete());
        let headers = headers.map(|name| files.get(name)).filter(|file| !file.portable.starts_with('/'));
        names.map(|name| files.get(name)).chain(headers).filter(|file| self.filter.admits_path(&file.path)).collect()
    }

    /// A run that does not meet a fault says nothing about it, so the runtime's rules are not among them.
    fn rules_that_ran(&self, report: &Report) -> FxHashSet<String> {
        let rules = report.runs.iter().filter(|run| run.tool != RUNTIME_TOOL).flat_map(|run| &run.rules);
        rules.filter(|rule| self.wants_rule(&rule.id)).map(|rule| rule.id.clone()).collect()
    }

    /// Applies the rule selection, the suppressions, whose verdicts are `causes`, and the filters.
    fn sift(&self, reviewed: &mut Reviewed, causes: Vec<Option<String>>) {
        let log = self.args.dump_filter;
        let wanted = |Entry { finding, .. }: &Entry| {
            self.selection.wants(&finding.rule, finding.severity)
                && !(self.args.warnings_only && finding.severity == Severity::Info)
        };
        let mut causes = causes.into_iter();
        reviewed.hidden.suppressed = reviewed.hide(log, |entry| causes.next().flatten().filter(|_| wanted(entry)));
        reviewed.hide(log, |entry| (!wanted(entry)).then(|| "the choice of rules".to_owned()));

        let outside = |file: &str, function: &str| match self.filter.admits_path(file) {
            true => (!self.filter.admits_function(function)).then_some("--only-function"),
            false => Some("--only-file or --only-dir"),
        };
        let cause = |Entry { finding: Finding { place, .. }, .. }: &Entry| outside(&place.file, &place.function);
        reviewed.hidden.filtered = reviewed.hide(log, |entry| cause(entry).map(str::to_owned));

        let mut functions = std::mem::take(&mut reviewed.report.functions);
        let listed = !functions.is_empty();
        functions.retain(|function| {
            let file = reviewed.file(&function.file);
            let cause = outside(&file.path, &function.name);
            if log {
                reviewed.decide(
                    &file.shown,
                    &function.name,
                    &cause.map_or("kept".into(), |c| format!("hidden by {c}")),
                );
            }
            cause.is_none()
        });

        // A filter with a slip in it must not pass for clean code.
        let coverage = &reviewed.report.coverage;
        let mut names = coverage.analysed.iter().chain(&coverage.headers);
        let no_file = self.filter.narrows_paths()
            && coverage.counted == Counted::Files
            && !names.any(|name| self.filter.admits_path(&reviewed.file(name).path));
        let no_function = self.filter.narrows_functions() && listed;
        if (no_file || no_function) && functions.is_empty() && reviewed.entries.is_empty() && coverage.is_complete() {
            let flag = if no_file { "--only-file or --only-dir" } else { "--only-function" };
            reviewed.report.coverage.failed_tools.push(Gap::new(flag, "it matches nothing that was analysed"));
        }
        reviewed.report.functions = functions;
    }

    fn apply_baselines(&self, reviewed: &mut Reviewed, looked_for: impl Fn(&Identity) -> bool) -> Result<()> {
        let complete = reviewed.report.coverage.is_complete();
        if let Some(path) = &self.args.write_baseline {
            // What this run could not have found stays accepted.
            let old = baseline::Baseline::read(path).ok();
            let unclaimed = old.iter().flat_map(|old| old.pair(&reviewed.entries, &self.base.folder).1);
            let kept = unclaimed.filter(|record| !complete || !looked_for(&record.identity));
            reviewed.new_baseline = Some(baseline::text(&reviewed.entries, kept)?);
            if self.baseline.is_none() && self.args.fail_on.is_none() {
                reviewed.fail_on = FailOn::None;
            }
        }
        // Both see every finding, since a record that one of two twins has not claimed would go to the other.
        let mut older = self.earlier.as_ref().map(|earlier| earlier.pair(&reviewed.entries, &self.base.folder).0);
        if let Some(baseline) = &self.baseline {
            let (known, unclaimed) = baseline.pair(&reviewed.entries, &self.base.folder);
            reviewed.fixed = unclaimed.iter().filter(|record| complete && looked_for(&record.identity)).count();
            reviewed.hidden.baseline = reviewed.hide_marked(self.args.dump_filter, &known, "the baseline");
            older =
                older.map(|older| older.into_iter().zip(known).filter(|(_, known)| !known).map(|(it, _)| it).collect());
        }
        if let Some(older) = older {
            reviewed.hidden.earlier = reviewed.hide_marked(self.args.dump_filter, &older, "--changed-since");
        }
        Ok(())
    }
}

/// The built-in rules come first among the runs, under whichever name.
fn add_unfinished(report: &mut Report) {
    let unfinished = &report.coverage.unfinished;
    if let Some(run) = report.runs.first_mut().filter(|_| !unfinished.is_empty()) {
        run.rules.push((&ANALYSIS_INCOMPLETE).into());
        run.findings
            .extend(unfinished.iter().map(|(place, reason)| coretrace_finding::unfinished(place.clone(), reason)));
    }
}

/// Every tool's findings, sorted and without repeats, with one name for each file.
fn gather(report: &mut Report, files: &Files) -> Vec<Entry> {
    let mut entries = Vec::new();
    for run in &mut report.runs {
        let mut findings = std::mem::take(&mut run.findings);
        for place in findings.iter_mut().flat_map(Finding::places_mut) {
            place.file.clone_from(&files.get(&place.file).path);
        }
        findings.sort();
        findings.dedup();
        entries.extend(findings.into_iter().map(|finding| Entry {
            identity: Identity::of(&finding, files),
            finding,
            tool: run.tool.clone(),
            fingerprint: String::new(),
            also_reported_by: Vec::new(),
            confirmed: false,
            absorbed: false,
        }));
    }
    entries.sort_by(|a, b| (&a.finding.place, &a.finding.exit).cmp(&(&b.finding.place, &b.finding.exit)));
    // Instances of one template, or one header in several files, say the same thing.
    let mut said = FxHashSet::default();
    entries.retain(
        |Entry { finding: Finding { place, rule, message, severity, exit, .. }, identity, tool, .. }| {
            let place =
                if place.line == 0 { place.clone() } else { Place { function: String::new(), ..place.clone() } };
            let exit = exit.as_ref().map(|exit| (exit.line, exit.column));
            said.insert((tool.clone(), place, rule.clone(), *severity, message.clone(), identity.from.clone(), exit))
        },
    );
    entries
}

fn number(entries: &mut [Entry]) {
    let mut twins: FxHashMap<String, usize> = FxHashMap::default();
    for entry in entries {
        let digest = entry.identity.digest();
        let count = twins.entry(digest.clone()).or_default();
        *count += 1;
        entry.fingerprint = format!("{digest}:{count}");
    }
}

/// Spells the files of the coverage and of the stack figures as those of the findings are spelled.
fn spell(reviewed: &mut Reviewed) {
    let Report { coverage, functions, meta, .. } = &mut reviewed.report;
    let gaps = coverage.skipped.iter_mut().chain(&mut coverage.failed).map(|gap| &mut gap.name);
    let covered = coverage.analysed.iter_mut().chain(gaps).filter(|_| coverage.counted == Counted::Files);
    for name in covered.chain(functions.iter_mut().map(|function| &mut function.file)) {
        reviewed.files.spell(name);
    }
    if meta.input_files.is_empty() && coverage.counted == Counted::Files {
        meta.input_files.clone_from(&coverage.analysed);
    }
}
