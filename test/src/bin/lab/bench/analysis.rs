//! What the static analysis costs, beside a compile and beside clang's analyzer. Times are CPU seconds.

use crate::peers::{Peer, kept, newest_clang};
use anyhow::Result;
use coretrace_test::corpus::{self, Entry, Fetched};
use coretrace_test::scan;
use coretrace_test::timing::cost;
use std::process::Command;

/// Clang's analyzer is given no more files of a project once it has used this many seconds.
const ANALYZER_LIMIT: f64 = 400.0;

#[derive(clap::Args)]
pub struct Args {
    /// Default: all
    projects: Vec<String>,
    /// Each figure is the best of this many
    #[arg(long, default_value_t = 2)]
    rounds: u32,
    /// Leave out clang's analyzer, which runs once and whose time is then kept in target/peers
    #[arg(long)]
    no_peer: bool,
    /// Leave out the bare plugin, which takes two optimised builds a round
    #[arg(long)]
    no_bare: bool,
}

pub fn run(args: &Args) -> Result<()> {
    let major = newest_clang();
    println!(
        "| Project | clang-{major} -O0 -g | Cold scan | Ratio | Peak MiB | --analyze | Scan's share | -O2 -g | Plugin adds |"
    );
    println!("|---|{}", "---:|".repeat(8));
    for project in corpus::projects(&args.projects)? {
        let fetched = project.fetch()?;
        let (mut compiled, mut scanned, mut peak) = (f64::MAX, f64::MAX, 0f64);
        for _ in 0..args.rounds {
            let each = fetched.entries.iter().map(|entry| compile(entry, "-O0", &[]));
            compiled = compiled.min(each.sum::<Result<f64>>()?);
            let (scan, memory) = super::cold_scan(&fetched.folder, &[])?;
            (scanned, peak) = (scanned.min(scan.cpu), peak.max(memory));
        }
        let peer = if args.no_peer { "|".into() } else { beside_analyzer(&fetched, scanned)? };
        let bare = if args.no_bare { "|".into() } else { bare_plugin(&fetched, args.rounds)? };
        println!(
            "| {} | {compiled:.2} | {scanned:.2} | {:.2} | {peak:.0} | {peer} | {bare} |",
            project.name,
            scanned / compiled
        );
    }
    Ok(())
}

fn compile(entry: &Entry, level: &str, more: &[String]) -> Result<f64> {
    Ok(cost(entry.clang(newest_clang()).args([level, "-g", "-c", "-o", "/dev/null"]).args(more))?.cpu)
}

fn beside_analyzer(project: &Fetched, scanned: f64) -> Result<String> {
    let mut total = 0.0;
    for entry in project.entries.iter() {
        let analyzer = Peer::Clang.command();
        // At the limit the kernel stops it, which `cost` must not take for a failure.
        let script = format!("ulimit -c 0; ulimit -t {ANALYZER_LIMIT}; \"$@\"; [ $? != 1 ]");
        let mut command = Command::new("sh");
        command.args(["-c", &script, "sh"]).arg(analyzer.get_program()).args(analyzer.get_args());
        command.current_dir(&entry.directory).args(entry.flags()).arg(&entry.file);
        total += kept(&format!("{command:?}"), || Ok(cost(&mut command)?.cpu))?;
        if total >= ANALYZER_LIMIT - 1.0 {
            return Ok(format!("over {total:.0} | under {:.1}%", 100.0 * scanned / total));
        }
    }
    Ok(format!("{total:.0} | {:.1}%", 100.0 * scanned / total))
}

/// Each file is compiled with and without the plugin in turn, so that both meet the same load.
fn bare_plugin(project: &Fetched, rounds: u32) -> Result<String> {
    let plugin = scan::plugin_arguments(newest_clang(), &[]);
    let (mut plain, mut loaded) = (0.0, 0.0);
    for entry in &project.entries {
        let (mut without, mut with) = (f64::MAX, f64::MAX);
        for _ in 0..rounds {
            without = without.min(compile(entry, "-O2", &[])?);
            with = with.min(compile(entry, "-O2", &plugin)?);
        }
        (plain, loaded) = (plain + without, loaded + with);
    }
    Ok(format!("{plain:.1} | {:.1}%", 100.0 * (loaded / plain - 1.0)))
}
