//! `lab corpus`: the findings that the real projects gain and lose, against the verdicts in `test/corpus`.

use anyhow::{Context, Result, ensure};
use coretrace_test::accuracy::Family;
use coretrace_test::checkout;
use coretrace_test::corpus::{self, Project};
use coretrace_test::scan::Report;
use std::collections::BTreeMap;
use std::fs;

const HEADING: &str =
    "# Model-labelled. Each line: true, false or unread; FILE:LINE; the rule; the reason. Tabs part them.\n";

#[derive(clap::Args)]
pub struct Args {
    /// Default: all
    projects: Vec<String>,
    /// Add gained findings to the verdict files as unread, and drop lost ones
    #[arg(long)]
    update: bool,
    /// Compile only what has changed since the last such run: for work on the engine
    #[arg(long)]
    reuse_facts: bool,
}

/// The verdict and its reason, by file, line and rule.
type Verdicts = BTreeMap<(String, u32, String), (String, String)>;

fn parse(text: &str) -> Result<Verdicts> {
    let parse = |line: &str| {
        let [verdict, place, rule, reason] = line.splitn(4, '\t').collect::<Vec<_>>()[..] else { return None };
        let (file, number) = place.rsplit_once(':').filter(|_| ["true", "false", "unread"].contains(&verdict))?;
        Some(((file.into(), number.parse().ok()?, rule.into()), (verdict.into(), reason.into())))
    };
    let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
    lines.map(|line| parse(line).with_context(|| format!("not a verdict: {line}"))).collect()
}

pub fn run(args: &Args) -> Result<()> {
    let projects = corpus::projects(&args.projects)?;
    let results = projects.iter().map(|project| compare(project, args)).collect::<Result<Vec<_>>>()?;
    println!("\n| Project | Files | Lines | Functions | Finished | True | False | Unread | False in 20,000 lines |");
    println!("|---|{}", "---:|".repeat(8));
    results.iter().for_each(|(row, _)| println!("{row}"));
    if projects.iter().any(|project| project.name == "lua") {
        planted_in_lua(args.reuse_facts)?;
    }
    let changes: usize = results.iter().map(|(_, changes)| changes).sum();
    ensure!(changes == 0 || args.update, "{changes} findings were gained or lost: read them, then use --update");
    Ok(())
}

/// Prints what a report of the project `name` has gained and lost. Returns how many of its findings are true, false and
/// unread, and the number of changes.
pub fn judge(name: &str, report: &Report, update: bool) -> Result<([usize; 3], usize)> {
    let path = checkout().join(format!("test/corpus/{name}.tsv"));
    let mut before = parse(&fs::read_to_string(&path)?).with_context(|| path.display().to_string())?;
    let (mut now, mut changes) = (Verdicts::new(), 0);
    for warning in report.diagnostics.iter().map(|found| found.warning()) {
        let key = (warning.file.display().to_string(), warning.line, warning.rule.clone());
        now.entry(key).or_insert_with_key(|key| {
            before.remove(key).unwrap_or_else(|| {
                println!("gained  target/corpus/{name}/src/{warning}");
                changes += 1;
                ("unread".into(), warning.message.clone())
            })
        });
    }
    for ((file, line, rule), (verdict, reason)) in &before {
        println!("lost    target/corpus/{name}/src/{file}:{line}: [{rule}] {verdict}: {reason}");
    }
    if update {
        let lines = now
            .iter()
            .map(|((file, line, rule), (verdict, reason))| format!("{verdict}\t{file}:{line}\t{rule}\t{reason}\n"));
        fs::write(&path, HEADING.to_owned() + &lines.collect::<String>())?;
    }
    let counts = ["true", "false", "unread"].map(|kind| now.values().filter(|it| it.0 == kind).count());
    Ok((counts, changes + before.len()))
}

/// Returns the project's row of the table, and the number of changes.
fn compare(project: &Project, args: &Args) -> Result<(String, usize)> {
    let (name, fetched) = (project.name, project.fetch()?);
    let report = fetched.scan(args.reuse_facts)?;
    let ([real, wrong, unread], changes) = judge(name, &report, args.update)?;
    let mut lines = 0;
    for entry in &fetched.entries {
        lines += fs::read(&entry.file)?.iter().filter(|&&byte| byte == b'\n').count();
    }
    let (files, functions) = (fetched.entries.len(), report.coverage.functions);
    let finished = 100.0 - 100.0 * report.coverage.unfinished_functions.len() as f64 / functions as f64;
    // What nobody has read counts against us.
    let rate = 20_000.0 * (wrong + unread) as f64 / lines as f64;
    let row = format!(
        "| {name} | {files} | {lines} | {functions} | {finished:.1}% | {real} | {wrong} | {unread} | {rate:.2} |"
    );
    Ok((row, changes))
}

/// An overflow, and a use after free whose `free` lies in another file, must each be found in a copy of Lua.
fn planted_in_lua(reuse_facts: bool) -> Result<()> {
    let copy = corpus::project("lua")?.fetch()?.copy_to(&checkout().join("target/corpus/lua-planted"))?;
    let use_after_free = "{ extern void luaL_discard (char *); char *copy = strdup(name); \
                          if (copy) { luaL_discard(copy); if (*copy == '?') return NULL; } } luaL_buffinit(L, &buff);";
    let edits = [
        ("lauxlib.c", "static int panic (", "void luaL_discard (char *text) { free(text); } static int panic (", None),
        ("loadlib.c", "luaL_buffinit(L, &buff);", use_after_free, Some(Family::UseAfterFree)),
        ("loslib.c", "char buff[LUA_TMPNAMBUFSIZE];", "char buff[8];", Some(Family::Bounds)),
    ];
    for (file, old, new, _) in edits {
        let text = fs::read_to_string(copy.sources.join(file))?;
        ensure!(text.contains(old), "{file} has no `{old}`");
        fs::write(copy.sources.join(file), text.replacen(old, new, 1))?;
    }
    let warnings: Vec<_> = copy.scan(reuse_facts)?.diagnostics.iter().map(|found| found.warning()).collect();
    println!();
    for (file, family) in edits.into_iter().filter_map(|(file, _, _, family)| Some((file, family?))) {
        let found = warnings.iter().find(|warning| warning.file.ends_with(file) && family.covers(warning));
        println!("planted {}", found.with_context(|| format!("the fault planted in Lua's {file} was missed"))?);
    }
    Ok(())
}
