//! What a run says on stderr while it works.

use crate::BuildArgs;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

/// How many notes of one kind are shown without `--verbose`.
const NOTES_SHOWN: usize = 5;

pub(crate) struct Status {
    verbose: bool,
    timing: bool,
    silent: bool,
    here: PathBuf,
    caveats: Mutex<Vec<String>>,
    phases: Mutex<Vec<(&'static str, Duration)>>,
    hotspots: Mutex<Vec<(Duration, String)>>,
}

impl Status {
    pub fn new(args: &BuildArgs) -> Self {
        let here = std::env::current_dir().unwrap_or_default();
        Self {
            verbose: args.verbose,
            timing: args.timing,
            silent: args.scan.silent,
            here,
            caveats: Mutex::default(),
            phases: Mutex::default(),
            hotspots: Mutex::default(),
        }
    }

    /// For a second look at inputs that have been spoken of.
    pub fn silent() -> Self {
        Self { silent: true, ..Self::new(&BuildArgs::default()) }
    }

    pub fn note(&self, text: impl Display) {
        self.say("note", text);
    }

    fn say(&self, level: &str, text: impl Display) {
        if self.silent {
            return;
        }
        eprintln!("{level}: {}", coretrace_finding::words::printable(&text.to_string()));
    }

    pub fn notes(&self, notes: &[String]) {
        self.say_some("note", notes);
    }

    /// Faults in what the user has given, which do not stop the run. The report holds them too.
    pub fn warnings(&self, warnings: &[String]) {
        self.say_some("warning", warnings);
        self.caveats.lock().unwrap().extend_from_slice(warnings);
    }

    fn say_some(&self, level: &str, notes: &[String]) {
        let shown = if self.verbose { notes.len() } else { notes.len().min(NOTES_SHOWN) };
        notes[..shown].iter().for_each(|note| self.say(level, note));
        if shown < notes.len() {
            self.note(format_args!("{} more like these; --verbose shows them", notes.len() - shown));
        }
    }

    /// Notes on what narrowed the analysis. The report holds them too.
    pub fn caveats(&self, notes: &[String]) {
        self.notes(notes);
        self.caveats.lock().unwrap().extend_from_slice(notes);
    }

    pub fn caveat(&self, text: impl Into<String>) {
        self.caveats(&[text.into()]);
    }

    pub fn take_caveats(&self) -> Vec<String> {
        std::mem::take(&mut self.caveats.lock().unwrap())
    }

    pub fn detail(&self, text: impl FnOnce() -> String) {
        if self.verbose {
            self.note(text());
        }
    }

    /// Relative to the current folder, where it lies below it.
    pub fn name(&self, path: &Path) -> String {
        path.strip_prefix(&self.here).unwrap_or(path).display().to_string()
    }

    /// It shows only on a terminal.
    pub fn progress(&self, doing: &'static str, total: usize) -> ProgressBar {
        if total < 2 {
            return ProgressBar::hidden();
        }
        let style = ProgressStyle::with_template("{prefix:>10.bold} [{bar:30}] {pos}/{len} {wide_msg}");
        let bar = ProgressBar::new(total as u64).with_prefix(doing).with_finish(ProgressFinish::AndClear);
        bar.with_style(style.expect("the template is valid").progress_chars("=> "))
    }

    pub fn phase<T>(&self, name: &'static str, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = work();
        self.phases.lock().unwrap().push((name, began.elapsed()));
        result
    }

    /// Times one file's or one program's share of a phase.
    pub fn step<T>(&self, doing: &str, path: &Path, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let result = work();
        if self.timing {
            self.hotspots.lock().unwrap().push((began.elapsed(), format!("{doing} {}", self.name(path))));
        }
        result
    }

    pub fn print_timing(&self) {
        if !self.timing {
            return;
        }
        let line = |time: Duration, name: &str| eprintln!("  {:>9.1} ms  {name}", time.as_secs_f64() * 1e3);
        let phases = self.phases.lock().unwrap();
        eprintln!("timing:");
        phases.iter().for_each(|&(name, time)| line(time, name));
        line(phases.iter().map(|(_, time)| time).sum(), "total");

        let top = std::env::var("CTRACE_HOTSPOT_TOP").ok().and_then(|top| top.parse().ok()).unwrap_or(20).min(200);
        let mut hotspots = self.hotspots.lock().unwrap();
        hotspots.sort();
        eprintln!("hotspots:");
        hotspots.iter().rev().take(top).for_each(|(time, name)| line(*time, name));
    }
}
