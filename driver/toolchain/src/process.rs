//! The one way to run a child process: in its own group, with a deadline, and stopped by Ctrl+C.

use crate::{Cancel, interrupt};
use anyhow::{Context, Result};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, waitid};
use std::io::{self, IsTerminal, PipeReader};
use std::os::fd::OwnedFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// The most that is kept of each stream. The rest is read and dropped, so that a runaway loop cannot fill memory.
pub const CAPTURE_LIMIT: usize = 256 << 20;

/// How soon a child is stopped once its work is cancelled.
const CANCEL_TICK: Duration = Duration::from_millis(20);

#[derive(Debug)]
pub struct Finished {
    pub status: ExitStatus,
    pub timed_out: bool,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Finished {
    pub fn success(&self) -> bool {
        self.status.success()
    }

    /// The status as a shell shows it: 128 plus the signal for a program that was killed.
    pub fn exit_code(&self) -> i32 {
        self.status.code().unwrap_or_else(|| 128 + self.status.signal().unwrap_or(0))
    }

    pub fn stderr_text(&self) -> String {
        String::from_utf8_lossy(&self.stderr).into_owned()
    }
}

/// Runs `command` with no input and captures what it prints. Whatever it leaves running is killed. It is an error
/// only that it cannot start, or that the work is cancelled.
pub fn capture(command: &mut Command, timeout: Option<Duration>) -> Result<Finished> {
    run(command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0), timeout)
}

/// Runs `command` with our input, and both of its outputs on our standard error.
pub fn relay(command: &mut Command, timeout: Option<Duration>) -> Result<Finished> {
    // Only the terminal's own group may read from it, so a group of its own gets no input from there.
    match (io::stdin().is_terminal(), timeout) {
        (true, None) => &mut *command,
        (true, Some(_)) => command.stdin(Stdio::null()).process_group(0),
        (false, _) => command.process_group(0),
    };
    run(command.stdout(io::stderr()), timeout)
}

fn run(command: &mut Command, timeout: Option<Duration>) -> Result<Finished> {
    Cancel::check()?;
    let (ended, notify) = io::pipe().context("cannot create a pipe")?;
    let mut child = interrupt::spawn(command)
        .with_context(|| format!("cannot run {}", Path::new(command.get_program()).display()))?;
    let pid = Pid::from_child(&child);
    // The child stays unreaped, which keeps its id ours until its group has been killed.
    thread::spawn(move || {
        _ = retry_on_intr(|| waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT));
        drop(notify);
    });

    let mut streams = [Stream::new(child.stdout.take()), Stream::new(child.stderr.take())];
    let deadline = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    let in_time = read_until(&ended, deadline, &mut streams);
    interrupt::send(pid, Signal::KILL);
    interrupt::forget(pid);
    let status = child.wait().context("cannot wait for a child process")?;
    Cancel::check()?;
    let [stdout, stderr] = streams.map(Stream::finish);
    Ok(Finished { status, timed_out: !in_time?, stdout, stderr })
}

/// Whether the child ended before the deadline. The end of its output says nothing: a daemon may hold the pipes.
fn read_until(ended: &PipeReader, deadline: Option<Instant>, streams: &mut [Stream]) -> io::Result<bool> {
    loop {
        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        let mut watched = vec![PollFd::new(ended, PollFlags::IN)];
        watched.extend(streams.iter().flat_map(|stream| &stream.pipe).map(|pipe| PollFd::new(pipe, PollFlags::IN)));
        let tick = Cancel::current().map(|_| CANCEL_TICK);
        let wait = left.into_iter().chain(tick).min().and_then(|left| Timespec::try_from(left).ok());
        retry_on_intr(|| poll(&mut watched, wait.as_ref()))?;
        if !watched[0].revents().is_empty() {
            return Ok(true);
        }
        if left == Some(Duration::ZERO) || Cancel::check().is_err() {
            return Ok(false);
        }
        streams.iter_mut().for_each(|stream| _ = stream.read());
    }
}

struct Stream {
    pipe: Option<OwnedFd>,
    bytes: Vec<u8>,
}

impl Stream {
    fn new(pipe: Option<impl Into<OwnedFd>>) -> Self {
        let pipe = pipe.map(Into::into).inspect(|pipe: &OwnedFd| _ = rustix::io::ioctl_fionbio(pipe, true));
        Self { pipe, bytes: Vec::new() }
    }

    /// Whether there was anything to read.
    fn read(&mut self) -> bool {
        let Some(pipe) = &self.pipe else { return false };
        let mut buffer = [0; 1 << 16];
        match rustix::io::read(pipe, &mut buffer) {
            Ok(count @ 1..) => {
                self.bytes.extend(&buffer[..count.min(CAPTURE_LIMIT - self.bytes.len())]);
                return true;
            }
            Err(Errno::AGAIN | Errno::INTR) => {}
            Ok(0) | Err(_) => self.pipe = None,
        }
        false
    }

    fn finish(mut self) -> Vec<u8> {
        while self.bytes.len() < CAPTURE_LIMIT && self.read() {}
        self.bytes
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, timeout: Option<Duration>) -> Finished {
        capture(Command::new("sh").args(["-c", script]), timeout).unwrap()
    }

    #[test]
    fn captures_more_than_a_pipe_holds_on_both_streams() {
        let finished = shell("head -c 300000 /dev/zero >&2; head -c 200000 /dev/zero; cat; exit 3", None);
        assert_eq!((finished.stdout.len(), finished.stderr.len(), finished.exit_code()), (200_000, 300_000, 3));
    }

    #[test]
    fn a_timeout_kills_a_program_that_never_stops_printing() {
        let finished = shell("while :; do echo more; done", Some(Duration::from_millis(50)));
        assert!(finished.timed_out);
        assert_eq!(finished.exit_code(), 137);
    }

    #[test]
    fn a_background_process_does_not_hold_the_run() {
        let finished = shell("sleep 1000 & echo done", None);
        assert_eq!((finished.stdout.as_slice(), finished.timed_out), (&b"done\n"[..], false));
    }
}
