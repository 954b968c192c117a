//! `explain`, and the manual's page of rules.

use crate::Example;
use crate::render::{Palette, cwe_url, level};
use crate::selection::{lookup, short_name};
use anyhow::Result;
use clap::ColorChoice;
use coretrace_finding::{Rule, Severity};
use std::fmt::Write;

/// Prints the page of each rule that `name` stands for, or the list of all rules.
pub fn explain(name: Option<&str>, lists: &[&[&Rule]]) -> Result<()> {
    let palette = Palette::for_stream(ColorChoice::Auto, &std::io::stdout());
    let mut text = String::new();
    if let Some(name) = name {
        for rule in lookup(name, lists)? {
            let gap = if text.is_empty() { "" } else { "\n" };
            writeln!(text, "{gap}{}: {}", palette.strong(rule.id), rule.title)?;
            writeln!(text, "{}\n", palette.faint(facts(rule, |cwe| format!("CWE-{cwe} ({})", cwe_url(cwe)))))?;
            text += &wrap(rule.explanation);
            if let Some(Example { arguments, bad, good }) = Example::of(rule.id) {
                for (heading, code) in [("Bad:", bad), ("Good:", good)] {
                    writeln!(text, "\n{}\n", palette.strong(heading))?;
                    code.lines().try_for_each(|line| writeln!(text, "{}", format!("    {line}").trim_end()))?;
                }
                let advice =
                    if rule.severity == Severity::Info { format!(" --rules=+{}", rule.id) } else { String::new() };
                let check =
                    format!("To try either, add its standard headers and run: coretrace-driver {arguments}{advice}");
                writeln!(text, "\n{}", palette.faint(check))?;
            }
        }
    } else {
        let rules = sorted(&lists.concat());
        let width = rules.iter().map(|rule| rule.id.len()).max().unwrap_or(0);
        for rule in rules {
            let kind = palette.severity(rule.severity, format!("{:7}", kind(rule)));
            writeln!(text, "{}  {kind}  {}", palette.strong(format!("{:width$}", rule.id)), rule.title)?;
        }
    }
    crate::output::print(&text)
}

/// The text of `docs/rules.md`, from lists of rules under their headings.
pub fn rules_page(sections: &[(&str, &[&Rule])]) -> String {
    let mut page = include_str!("rules_preface.md").to_owned();
    let link = |cwe| format!("[CWE-{cwe}]({})", cwe_url(cwe));
    for (heading, rules) in sections {
        let rules = sorted(rules);
        page += &format!("\n## {heading}\n\n| Rule | Level | CWE | Finds |\n|---|---|---|---|\n");
        for rule @ Rule { id, cwe, title, .. } in &rules {
            let anchor = id.to_lowercase().replace('.', "");
            let cwe = if *cwe == 0 { String::new() } else { cwe.to_string() };
            page += &format!("| [`{id}`](#{anchor}) | {} | {cwe} | {} |\n", kind(rule), title.replace('|', "\\|"));
        }
        for rule in rules {
            page +=
                &format!("\n### {}\n\n{}. {}\n\n{}", rule.id, rule.title, facts(rule, link), wrap(rule.explanation));
        }
    }
    page
}

fn sorted<'a>(rules: &[&'a Rule]) -> Vec<&'a Rule> {
    let mut rules = rules.to_vec();
    rules.sort_by_key(|rule| rule.id);
    rules
}

fn kind(rule: &Rule) -> &'static str {
    if rule.severity == Severity::Info { "advice" } else { level(rule.severity) }
}

fn facts(rule: &Rule, cwe: impl Fn(u32) -> String) -> String {
    let mut facts = match rule.severity {
        Severity::Info => format!("Advice, off by default: `--rules=+{}` adds it.", rule.id),
        severity => format!("Highest level: {}.", level(severity)),
    };
    if let Some(short) = short_name(rule.id) {
        facts += &format!(" Short name: `{short}`.");
    }
    if rule.cwe != 0 {
        facts += &format!(" {}", cwe(rule.cwe));
    }
    facts
}

/// Folds long lines of prose. Indented lines are code.
fn wrap(text: &str) -> String {
    let mut wrapped = String::new();
    for mut line in text.trim_end().lines() {
        while line.len() > 120 && !line.starts_with(' ') {
            let Some(space) = line.as_bytes()[..=100].iter().rposition(|&byte| byte == b' ') else { break };
            wrapped.extend([&line[..space], "\n"]);
            line = &line[space + 1..];
        }
        wrapped.extend([line, "\n"]);
    }
    wrapped
}
