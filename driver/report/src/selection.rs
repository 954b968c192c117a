//! `--rules`, and the names by which users speak of rules.

use crate::args::ReportArgs;
use anyhow::{Context, Result, bail};
use coretrace_finding::{ANALYSIS_INCOMPLETE, Finding, Rule, Severity};
use rustc_hash::FxHashMap;

/// The concurrency rules and their short names.
pub const CONCURRENCY: &[(&str, &str)] = &[
    ("DataRaceGlobal", "data-race"),
    ("DataRaceShared", "data-race"),
    ("DeadlockLockOrder", "deadlock-lock-order"),
    ("LockNotReleased", "lock-not-released"),
    ("MissingJoin", "missing-join"),
    ("ConditionWaitWithoutPredicate", "condition-wait"),
    ("ThreadArgumentEscapesFrame", "thread-arg-escape"),
    ("ThreadArgumentFreedEarly", "thread-arg-freed"),
    ("ThreadLocalOutlivesThread", "thread-local-escape"),
    ("UnsafeSignalHandler", "unsafe-signal-handler"),
    ("WeakPublicationOrdering", "weak-publication"),
    ("ForkAfterThreadCreation", "fork-after-thread"),
    ("UnreapedChildProcess", "unreaped-child"),
    ("InterruptRace", "data-race"),
    ("FlagNotVolatile", "flag-not-volatile"),
    ("BlockingCallInInterrupt", "blocking-in-interrupt"),
    ("InterruptsLeftMasked", "interrupts-left-masked"),
    ("TaskReturns", "task-returns"),
    ("InterruptOverrunsBuffer", "interrupt-overrun"),
];

pub fn short_name(id: &str) -> Option<&'static str> {
    CONCURRENCY.iter().find(|(rule, _)| *rule == id).map(|&(_, short)| short)
}

/// The id itself, its family, and its short name and group if it has them.
fn names_of(id: &str) -> impl Iterator<Item = &str> {
    let family = id.split_once('.').map(|(family, _)| family);
    [Some(id), family, short_name(id), short_name(id).map(|_| "concurrency")].into_iter().flatten()
}

pub fn names(name: &str, id: &str) -> bool {
    let name = name.trim_end_matches(['*', '.']);
    names_of(id).any(|known| known.eq_ignore_ascii_case(name))
}

/// The rules that a name stands for: at least one.
pub fn lookup<'a>(name: &str, lists: &[&[&'a Rule]]) -> Result<Vec<&'a Rule>> {
    let rules = || lists.iter().copied().flatten().copied();
    let found: Vec<_> = rules().filter(|rule| names(name, rule.id)).collect();
    if found.is_empty() {
        bail!("there is no rule `{name}`; {}", suggestion(name, rules().map(|rule| rule.id)));
    }
    Ok(found)
}

pub fn suggestion<'a>(name: &str, ids: impl Iterator<Item = &'a str>) -> String {
    let letters = |text: &str| text.to_ascii_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
    let name = letters(name);
    let likeness = |known: &str| {
        let known = letters(known);
        let part = if name.len() >= 4 && known.contains(&name) { 0.75 } else { 0.0 };
        strsim::normalized_damerau_levenshtein(&name, &known).max(part)
    };
    let mut close: Vec<_> = ids.flat_map(names_of).map(|known| (likeness(known), known)).collect();
    close.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(b.1)));
    close.dedup();
    let best = close.first().map_or(0.0, |best| best.0).max(0.6);
    let close: Vec<_> = close.iter().take(3).filter(|c| c.0 > best - 0.05).map(|c| format!("`{}`", c.1)).collect();
    let hint = if close.is_empty() { String::new() } else { format!("did you mean {}? ", close.join(" or ")) };
    format!("{hint}`coretrace-driver explain` lists the rules")
}

/// Which of our own rules are on. Other tools choose their own.
pub struct Selection {
    /// For each of our rules, the least severity that is reported, or `None` if the rule is off.
    floors: FxHashMap<&'static str, Option<Severity>>,
    /// For the rules that `--severity` names: their own highest severity, and the one that is wanted.
    levels: FxHashMap<&'static str, (Severity, Severity)>,
}

/// Later words win.
fn levels(words: &[String], lists: &[&[&Rule]]) -> Result<FxHashMap<&'static str, (Severity, Severity)>> {
    let mut levels = FxHashMap::default();
    for word in words.iter().map(|word| word.trim()).filter(|word| !word.is_empty()) {
        let (name, level) =
            word.split_once('=').with_context(|| format!("--severity takes RULE=LEVEL, not `{word}`"))?;
        let level = match level.trim().to_ascii_lowercase().as_str() {
            "error" => Severity::Error,
            "warning" => Severity::Warning,
            "advice" => Severity::Info,
            other => bail!("--severity: a level is `error`, `warning` or `advice`, not `{other}`"),
        };
        // A family's advice is turned on only by its own name, as with `--rules`.
        let rules = lookup(name.trim(), lists).context("--severity")?;
        let is_all_advice = rules.iter().all(|rule| rule.severity == Severity::Info);
        let meant = rules.into_iter().filter(|rule| is_all_advice || rule.severity != Severity::Info);
        levels.extend(meant.map(|rule| (rule.id, (rule.severity, level))));
    }
    Ok(levels)
}

impl Selection {
    /// Later words win. A list that starts by turning a rule off starts from the default set.
    pub fn parse(args: &ReportArgs, lists: &[&[&Rule]]) -> Result<Self> {
        let (levels, warnings_only) = (levels(&args.severity, lists)?, args.warnings_only);
        let level = |rule: &Rule| levels.get(rule.id).map_or(rule.severity, |&(_, level)| level);
        let words: Vec<_> = args.rules.iter().map(|word| word.trim()).filter(|word| !word.is_empty()).collect();
        let all = || lists.iter().copied().flatten().copied();
        let usual = words.first().is_none_or(|first| first.starts_with(['-', '!', '+'])).then_some(Severity::Warning);
        let mut floors: FxHashMap<_, _> = all().map(|rule| (rule.id, usual)).collect();
        // Whichever rules are chosen, it matters that they did not see all of a function.
        floors.entry(ANALYSIS_INCOMPLETE.id).and_modify(|floor| *floor = Some(Severity::Warning));
        for word in &words {
            let name = word.trim_start_matches(['-', '!', '+']);
            let rules = if ["all", "default"].contains(&name) { all().collect() } else { lookup(name, lists)? };
            let advice = name == "all" || rules.iter().all(|rule| level(rule) == Severity::Info);
            for rule in rules {
                let advice = advice || rule.id.eq_ignore_ascii_case(name) || floors[rule.id] == Some(Severity::Info);
                let floor = if advice { Severity::Info } else { Severity::Warning };
                floors.insert(rule.id, (!word.starts_with(['-', '!'])).then_some(floor));
            }
        }
        for rule in all() {
            let floor = floors[rule.id].map(|floor| if warnings_only { Severity::Warning } else { floor });
            floors.insert(rule.id, floor.filter(|&floor| floor <= level(rule)));
        }
        let is_chosen = |id: &str| id != ANALYSIS_INCOMPLETE.id || words.iter().any(|word| names(word, id));
        if !words.is_empty() && !floors.is_empty() && !floors.iter().any(|(id, floor)| floor.is_some() && is_chosen(id))
        {
            bail!("--rules={} leaves no rule to report on", words.join(","));
        }
        Ok(Self { floors, levels })
    }

    pub fn wants_advice(&self) -> bool {
        let is_raised = |id| self.levels.get(id).is_some_and(|&(own, _)| own == Severity::Info);
        self.floors.iter().any(|(id, floor)| floor.is_some_and(|floor| floor == Severity::Info || is_raised(id)))
    }

    /// Applies `--severity`. The advice of a rule that also finds faults stays advice.
    pub fn set_severity(&self, finding: &mut Finding) {
        if let Some(&(own, level)) = self.levels.get(finding.rule.as_str())
            && (finding.severity != Severity::Info || own == Severity::Info)
        {
            finding.severity = level;
        }
    }

    pub fn wants(&self, id: &str, severity: Severity) -> bool {
        self.floors.get(id).is_none_or(|floor| floor.is_some_and(|floor| severity >= floor))
    }

    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.floors.keys().copied()
    }
}
