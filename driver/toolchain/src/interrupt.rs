//! Ctrl+C: stops every child, removes every scratch folder, and ends the program by the same signal.

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::{Condvar, Mutex, MutexGuard, Once, PoisonError};
use std::time::Duration;
use std::{fs, io, thread};

/// How long children have to remove their own temporary files.
const GRACE: Duration = Duration::from_millis(500);

struct Live {
    children: Vec<Pid>,
    folders: Vec<PathBuf>,
    stopping: bool,
}

static LIVE: Mutex<Live> = Mutex::new(Live { children: Vec::new(), folders: Vec::new(), stopping: false });
static CHILD_ENDED: Condvar = Condvar::new();
static WATCHING: Once = Once::new();

fn lock() -> MutexGuard<'static, Live> {
    LIVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Never returns after an interrupt, so that no work starts and no partial report is printed.
fn unless_stopping(live: MutexGuard<'static, Live>) -> MutexGuard<'static, Live> {
    CHILD_ENDED.wait_while(live, |live| live.stopping).unwrap_or_else(PoisonError::into_inner)
}

fn watched() -> MutexGuard<'static, Live> {
    WATCHING.call_once(|| {
        let wanted = [SIGINT, SIGTERM].into_iter().chain((!hangup_is_ignored()).then_some(SIGHUP));
        let Ok(mut signals) = signal_hook::iterator::Signals::new(wanted) else { return };
        thread::spawn(move || signals.forever().next().map(end_by));
    });
    unless_stopping(lock())
}

/// As under `nohup`.
fn hangup_is_ignored() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| mask >> (SIGHUP - 1) & 1 == 1)
}

/// For a program that handles signals itself, such as a server, and calls [`end_by`] when it is ready to stop.
/// Call it before the first child or scratch folder.
pub fn leave_signals_to_caller() {
    WATCHING.call_once(|| ());
}

/// Stops every child, removes every scratch folder, and dies of `signal`.
pub fn end_by(signal: i32) {
    let mut live = lock();
    live.stopping = true;
    live.children.iter().for_each(|&child| send(child, Signal::TERM));
    let (live, _) = CHILD_ENDED
        .wait_timeout_while(live, GRACE, |live| !live.children.is_empty())
        .unwrap_or_else(PoisonError::into_inner);
    live.children.iter().for_each(|&child| send(child, Signal::KILL));
    for folder in &live.folders {
        _ = fs::remove_dir_all(folder);
    }
    _ = signal_hook::low_level::emulate_default_handler(signal);
    std::process::exit(128 + signal);
}

/// Signals the child's group, or the child alone if it leads none.
pub(crate) fn send(child: Pid, signal: Signal) {
    _ = kill_process_group(child, signal).or_else(|_| kill_process(child, signal));
}

pub(crate) fn spawn(command: &mut Command) -> io::Result<Child> {
    let mut live = watched();
    let child = command.spawn()?;
    live.children.push(Pid::from_child(&child));
    Ok(child)
}

/// Call it before the child is reaped, while its id cannot be another's.
pub(crate) fn forget(child: Pid) {
    let mut live = lock();
    live.children.retain(|&other| other != child);
    CHILD_ENDED.notify_all();
    drop(unless_stopping(live));
}

/// A private temporary folder, removed when dropped or on an interrupt.
#[derive(Debug)]
pub struct Scratch(tempfile::TempDir);

impl Scratch {
    pub fn new() -> Result<Self> {
        Self::new_in(&std::env::temp_dir())
    }

    /// Its name is `coretrace-` and six letters or digits.
    pub fn new_in(parent: &Path) -> Result<Self> {
        let mut live = watched();
        let folder = tempfile::Builder::new()
            .prefix("coretrace-")
            .permissions(fs::Permissions::from_mode(0o700))
            .rand_bytes(6)
            .tempdir_in(parent)
            .context("cannot create a temporary folder")?;
        live.folders.push(folder.path().to_owned());
        Ok(Self(folder))
    }

    /// Absolute.
    pub fn path(&self) -> &Path {
        self.0.path()
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let mut live = unless_stopping(lock());
        _ = fs::remove_dir_all(self.path());
        live.folders.retain(|folder| folder != self.path());
    }
}
