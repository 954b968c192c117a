//! `lab csmith`: valid random programs through the plugin, the whole-program analysis and the runtime.

use anyhow::{Context, Result, bail, ensure};
use coretrace_test::{checkout, driver, scan};
use serde_json::Value;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

#[derive(clap::Args)]
pub struct Args {
    /// How many programs
    #[arg(default_value_t = 500)]
    count: usize,
    /// The seed of the first. A seed also chooses the clang and the level
    #[arg(long, default_value_t = 1)]
    seed: usize,
}

/// Seconds after which a step counts as hung.
const PATIENCE: u32 = 60;
/// What `timeout` ends with.
const TIMED_OUT: i32 = 124;

/// Both outputs of a step that must succeed, or `None` if it runs out of time.
fn step(folder: &Path, seconds: u32, program: impl AsRef<OsStr>, arguments: &str) -> Result<Option<[String; 2]>> {
    let mut command = Command::new("timeout");
    command.arg(seconds.to_string()).arg(program).args(arguments.split_whitespace());
    let output = command.current_dir(folder).stdin(Stdio::null()).output()?;
    let said = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    match output.status.code() {
        Some(0) => Ok(Some(said)),
        Some(TIMED_OUT) => Ok(None),
        _ => bail!("{command:?}: {}\n{}", output.status, said[1]),
    }
}

fn finish(folder: &Path, program: impl AsRef<OsStr>, arguments: &str) -> Result<[String; 2]> {
    let name = program.as_ref().display().to_string();
    step(folder, PATIENCE, program, arguments)?.with_context(|| format!("`{name} {arguments}` hangs"))
}

/// Fails on any fault of ours. Gives the static findings of severity error, each as its rule and its text.
fn check(folder: &Path, clang: u32, flags: &str, expected: &str) -> Result<Vec<(String, String)>> {
    let [_, warned] = finish(folder, driver(), &format!("cc --ct-clang={clang} --ct-analyze {flags} -o checked"))?;
    let failure = warned.lines().find(|line| line.contains("internal error") || line.contains("was not analysed"));
    ensure!(failure.is_none(), "the plugin says: {}", failure.unwrap_or_default());
    let [printed, alarm] = finish(folder, "./checked", "")?;
    ensure!(alarm.is_empty(), "the runtime says: {alarm}");
    ensure!(printed == expected, "it prints {printed:?} instead of {expected:?}");

    let [report, _] = finish(folder, driver(), "--format=json --fail-on=none --no-cache --jobs=1 checked")?;
    ensure!(!report.contains("internal error"), "the whole-program analysis has an internal error");
    let report: Value = serde_json::from_str(&report)?;
    let errors =
        report["diagnostics"].as_array().context("no diagnostics")?.iter().filter(|it| it["severity"] == "ERROR");
    let error = |it: &Value| {
        let text = format!("{}: {}", it["location"]["startLine"], it["details"]["message"].as_str()?);
        Some((it["ruleId"].as_str()?.to_owned(), text))
    };
    errors.map(error).collect::<Option<_>>().context("a malformed finding")
}

pub fn run(args: &Args) -> Result<()> {
    let (scratch, kept, clangs) = (tempfile::tempdir()?, checkout().join("target/csmith"), scan::clangs());
    let folder = scratch.path();
    fs::create_dir_all(&kept)?;
    let (mut checked, mut replaced, mut faults, mut by_rule) = (0, 0, 0, BTreeMap::<_, usize>::new());
    for seed in args.seed.. {
        if checked == args.count {
            break;
        }
        let (clang, level) = (clangs[seed / 2 % clangs.len()], ["-O0", "-O2"][seed % 2]);
        let flags = format!("{level} -w -isystem /usr/include/csmith random.c");
        finish(folder, "csmith", &format!("--seed {seed} --output random.c"))?;
        finish(folder, scan::clang_path(clang), &format!("{flags} -o plain"))?;
        let plain = step(folder, 1, "./plain", "").inspect_err(|_| println!("seed {seed} fails without us"));
        let Ok(Some([expected, _])) = plain else {
            replaced += 1;
            continue;
        };
        checked += 1;
        if checked % 50 == 0 {
            eprintln!("program {checked} of {}", args.count);
        }
        let (result, name) = (check(folder, clang, &flags, &expected), format!("{seed}.c"));
        if !result.as_ref().is_ok_and(Vec::is_empty) {
            fs::copy(folder.join("random.c"), kept.join(&name))?;
        }
        match result {
            Ok(errors) => errors.into_iter().for_each(|(rule, text)| {
                println!("target/csmith/{name}:{text} [{rule}]");
                *by_rule.entry(rule).or_default() += 1;
            }),
            Err(fault) => {
                println!("FAULT target/csmith/{name}, clang {clang} {level}: {fault:#}");
                faults += 1;
            }
        }
    }
    println!(
        "{checked} programs ({replaced} more were too slow, or failed without us): {faults} with a crash, a hang, an alarm or other output"
    );
    println!("static findings of severity error: {}", by_rule.values().sum::<usize>());
    by_rule.iter().for_each(|(rule, count)| println!("{count:>6} {rule}"));
    ensure!(faults == 0, "run one again with: lab csmith 1 --seed SEED");
    Ok(())
}
