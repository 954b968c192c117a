//! What a command costs, with all that it starts.

use anyhow::{Context, Result, ensure};
use nix::sys::resource::{UsageWho, getrusage};
use nix::sys::time::TimeValLike;
use std::process::{Command, Stdio};
use std::time::Instant;

/// In seconds.
pub struct Cost {
    pub cpu: f64,
    pub wall: f64,
    pub stdout: Vec<u8>,
}

/// Runs a command, which must succeed. No other child of this process may end meanwhile.
pub fn cost(command: &mut Command) -> Result<Cost> {
    let (before, began) = (children_cpu()?, Instant::now());
    let output = command.stdin(Stdio::null()).output().with_context(|| format!("cannot run {command:?}"))?;
    let wall = began.elapsed().as_secs_f64();
    ensure!(output.status.success(), "{command:?}: {}\n{}", output.status, String::from_utf8_lossy(&output.stderr));
    Ok(Cost { cpu: children_cpu()? - before, wall, stdout: output.stdout })
}

/// As [`cost`], with the most MiB that any of its processes held.
pub fn cost_and_peak(command: &Command) -> Result<(Cost, f64)> {
    let written = tempfile::NamedTempFile::new()?;
    let mut timed = Command::new("time");
    timed.args(["-f", "%M", "-o"]).arg(written.path()).arg(command.get_program()).args(command.get_args());
    timed.current_dir(command.get_current_dir().unwrap_or(".".as_ref()));
    timed.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let cost = cost(&mut timed)?;
    Ok((cost, std::fs::read_to_string(written.path())?.trim().parse::<f64>()? / 1024.0))
}

fn children_cpu() -> Result<f64> {
    let usage = getrusage(UsageWho::RUSAGE_CHILDREN)?;
    Ok((usage.user_time() + usage.system_time()).num_microseconds() as f64 / 1e6)
}
