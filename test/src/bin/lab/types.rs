//! Checks Lua 5.4.0 against its annotation, as it is and with confusions planted in it.

use anyhow::{Context, Result, ensure};
use coretrace_test::corpus::{Fetched, LUA_5_4_0};
use coretrace_test::scan::{self, Report};
use coretrace_test::{checkout, timing};
use regex::Regex;
use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

#[derive(clap::Args)]
pub struct Args {
    /// Picks the places to plant in
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also time a cold check beside a cold scan
    #[arg(long)]
    time: bool,
    /// Add gained findings to the verdict file as unread, and drop lost ones
    #[arg(long)]
    update: bool,
}

const OF_EACH_KIND: usize = 14;

/// A kind of confusion, a pattern, and what replaces it.
const EDITS: &[(&str, &str, &str)] = &[
    (
        "test removed",
        r"\bttis(?:integer|float|string|shrstring|table|fulluserdata|lcf|LClosure|CClosure)\((\w+)\)",
        "coin",
    ),
    ("wrong accessor", r"\bivalue\(", "(lua_Integer)fltvalue("),
    ("wrong accessor", r"\bfltvalue\(", "(lua_Number)ivalue("),
    ("wrong accessor", r"\bhvalue\((\w+)\)", "((Table *)ivalue($1))"),
    ("wrong accessor", r"\btsvalue\((\w+)\)", "((TString *)ivalue($1))"),
    ("wrong tag", r"\bsetivalue\(", "MISTAG(i, LUA_VNUMFLT, "),
    ("wrong tag", r"\bsetfltvalue\(", "MISTAG(n, LUA_VNUMINT, "),
    ("wrong tag", r"\bsetpvalue\(", "MISTAG(p, LUA_VNUMINT, "),
];
const HELPERS: &str = "extern volatile int coin;\n\
    #define MISTAG(m,t,o,x) { TValue *io=(o); val_(io).m=(x); settt_(io, t); }\n";

type Lines = BTreeSet<(String, u64)>;

struct Plant {
    kind: &'static str,
    file: String,
    /// The line where its function ends, the line that is edited, and the one where the confusion happens.
    function: usize,
    line: usize,
    fault: u64,
    text: String,
}

fn typechk(lua: &Fetched, arguments: &[&str]) -> Command {
    let mut command = Command::new(coretrace_test::driver());
    command.current_dir(&lua.sources).arg("typechk").args(arguments).arg("--compdb").arg(&lua.folder);
    command
        .args(["--format=json", "--fail-on=none", "--base-dir=.", "--cache-dir"])
        .arg(checkout().join("target/corpus/cache"));
    command
}

fn printed(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

/// Every line that the findings name.
fn named_lines(report: &Report) -> Lines {
    let warnings = report.diagnostics.iter().map(|found| found.warning());
    let places = warnings.flat_map(|it| it.notes.into_iter().chain([(it.file, it.line)]));
    places.map(|(file, line)| (file.display().to_string(), line.into())).collect()
}

/// Every edit whose line is not reported already. A test counts only if a read of the same value follows it closely.
fn candidates(lua: &Fetched, known: &Lines) -> Result<Vec<Plant>> {
    let mut all = Vec::new();
    for entry in &lua.entries {
        let (text, file) =
            (fs::read_to_string(&entry.file)?, entry.file.strip_prefix(&lua.sources)?.display().to_string());
        let lines: Vec<_> = text.lines().collect();
        for &(kind, pattern, replacement) in EDITS {
            let pattern = Regex::new(pattern)?;
            for (line, &source) in lines.iter().enumerate() {
                let is_in_macro = |at: usize| lines[at].ends_with('\\') || lines[at].starts_with(['#', '*']);
                let Some(found) = pattern.captures(source) else { continue };
                let is_code = !is_in_macro(line)
                    && !lines[line - 1].ends_with('\\')
                    && !source.contains("assert")
                    && !source.contains("api_check");
                let fault = match kind {
                    "test removed" => (line..line + 3).find(|&at| lines[at].contains(&format!("value({})", &found[1]))),
                    _ => Some(line),
                };
                let Some(fault) =
                    fault.map(|at| at as u64 + 1).filter(|&at| is_code && !known.contains(&(file.clone(), at)))
                else {
                    continue;
                };
                let function = (line..lines.len()).find(|&at| lines[at] == "}").unwrap_or_default();
                all.push(Plant {
                    kind,
                    file: file.clone(),
                    function,
                    line,
                    fault,
                    text: pattern.replace(source, replacement).into_owned(),
                });
            }
        }
    }
    Ok(all)
}

pub fn run(args: &Args) -> Result<()> {
    let (lua, annotation) = (LUA_5_4_0.fetch()?, checkout().join("test/fixtures/types/lua.lisp"));
    let annotated = ["--annot", annotation.to_str().context("the checkout's path is not UTF-8")?];
    let report = scan::report(&mut typechk(&lua, &annotated))?;
    let (findings, known) = (report.diagnostics.len(), named_lines(&report));
    let ([real, wrong, unread], changes) = crate::verdicts::judge(LUA_5_4_0.name, &report, args.update)?;
    println!("Lua 5.4.0: {findings} findings; of their lines {real} are true, {wrong} false and {unread} unread");
    ensure!(findings <= 100, "too many findings to read");

    let inferred = printed(&mut typechk(&lua, &["--infer"]))?;
    let value = inferred.split("\n\n").find(|it| it.contains("apply-refiner \"struct.TValue\"")).unwrap_or_default();
    for case in ["0x03) i64)", "0x13) double)", "0x02) (ptr void))", "0x45) (ptr \"struct.Table\"))"] {
        ensure!(value.contains(case), "`{case}` was not inferred for TValue:\n{inferred}");
    }
    println!("inferred: the integer, float and pointer cases of TValue");

    let (mut all, mut plants) = (candidates(&lua, &known)?, Vec::<Plant>::new());
    fastrand::Rng::with_seed(args.seed).shuffle(&mut all);
    // The scarcest kind chooses first. One plant a function keeps them from hiding or showing each other.
    all.sort_by_key(|plant| plant.kind == "wrong accessor");
    for plant in all {
        let has_room = plants.iter().filter(|other| other.kind == plant.kind).count() < OF_EACH_KIND;
        if has_room && plants.iter().all(|other| (&other.file, other.function) != (&plant.file, plant.function)) {
            plants.push(plant);
        }
    }
    let copy = lua.copy_to(&checkout().join("target/corpus/lua-5.4.0-planted"))?;
    for plant in &plants {
        let text = fs::read_to_string(copy.sources.join(&plant.file))?;
        let lines = text.lines().enumerate().map(|(at, line)| if at == plant.line { &plant.text } else { line });
        fs::write(copy.sources.join(&plant.file), lines.collect::<Vec<_>>().join("\n") + "\n")?;
    }
    let header = copy.sources.join("lobject.h");
    fs::write(&header, fs::read_to_string(&header)? + HELPERS)?;
    let lines = named_lines(&scan::report(&mut typechk(&copy, &annotated))?);
    let missed: Vec<_> = plants.iter().filter(|it| !lines.contains(&(it.file.clone(), it.fault))).collect();
    missed.iter().for_each(|it| println!("missed ({}) {}:{}: {}", it.kind, it.file, it.line + 1, it.text.trim()));
    println!("planted: {} of {} found", plants.len() - missed.len(), plants.len());

    if args.time {
        let mut commands = [typechk(&lua, &annotated), scan::command(&lua.sources)];
        commands[1].arg("--compdb").arg(&lua.folder);
        for (name, command) in ["typechk", "scan"].into_iter().zip(&mut commands) {
            println!("{name}: {:.2} s of CPU", timing::cost(command.arg("--no-cache"))?.cpu);
        }
    }
    ensure!(plants.len() >= 30 && 10 * missed.len() <= plants.len(), "fewer than 90% of 30 or more were found");
    ensure!(changes == 0 || args.update, "{changes} findings were gained or lost: read them, then use --update");
    Ok(())
}
