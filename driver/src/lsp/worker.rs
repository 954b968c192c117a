//! Analyses the projects of the open documents, always as the latest edit left them.

use super::diagnostics::{self, ByFile, Shown};
use super::{Document, Documents};
use crate::{Args, Memory, front};
use anyhow::{Context, Result};
use coretrace_compdb::FILE_NAME;
use coretrace_report::Sources;
use coretrace_text::Overlay;
use coretrace_toolchain::{Cancel, Scratch};
use lsp_server::Notification;
use lsp_types::notification::{Notification as _, PublishDiagnostics, ShowMessage};
use lsp_types::{MessageType, PublishDiagnosticsParams, ShowMessageParams, Url};
use rustc_hash::FxHashSet;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

pub struct Job {
    pub documents: Documents,
    /// Something has happened on disk.
    pub files_changed: bool,
}

/// What the editor has been sent for each file, and for which version of it if it is open.
type Published = BTreeMap<PathBuf, (Option<i32>, Vec<Arc<Shown>>)>;

pub struct Worker {
    jobs: Sender<(Job, Cancel)>,
    latest: Cancel,
    published: Arc<Mutex<Published>>,
    thread: JoinHandle<()>,
}

impl Worker {
    /// `roots` are the editor's folders.
    pub fn start(args: Args, roots: Vec<PathBuf>, send: impl Fn(Notification) + Send + 'static) -> Self {
        let ((jobs, waiting), published) = (channel(), Arc::<Mutex<Published>>::default());
        let mut analyser = Analyser { args, roots, projects: BTreeMap::new(), published: published.clone() };
        let thread = std::thread::spawn(move || analyser.run(&waiting, &send));
        Self { jobs, latest: Cancel::default(), published, thread }
    }

    /// Outdates every earlier job.
    pub fn submit(&mut self, job: Job) {
        std::mem::take(&mut self.latest).cancel();
        _ = self.jobs.send((job, self.latest.clone()));
    }

    pub fn shown(&self, path: &Path, version: i32) -> Option<Vec<Shown>> {
        let published = self.published.lock().unwrap();
        published
            .get(path)
            .filter(|(of, _)| *of == Some(version))
            .map(|(_, shown)| shown.iter().map(|it| Shown::clone(it)).collect())
    }

    pub fn stop(self) {
        self.latest.cancel();
        drop(self.jobs);
        _ = self.thread.join();
    }
}

/// The files that are analysed together: those of a database, or the open ones of a folder that has none.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Home {
    root: PathBuf,
    database: Option<PathBuf>,
}

#[derive(Default)]
struct Project {
    memory: Arc<Memory>,
    sources: Sources,
    shown: ByFile,
    /// What narrows the analysis, each with whether the editor has been told.
    caveats: BTreeMap<String, bool>,
}

struct Analyser {
    args: Args,
    roots: Vec<PathBuf>,
    projects: BTreeMap<Home, Project>,
    published: Arc<Mutex<Published>>,
}

impl Analyser {
    fn run(&mut self, waiting: &Receiver<(Job, Cancel)>, send: &dyn Fn(Notification)) {
        for (Job { documents, files_changed }, cancel) in waiting {
            if files_changed {
                self.projects.values().for_each(|project| project.memory.distrust());
            }
            Cancel::obey(Some(cancel));
            if self.analyse_all(&documents).is_ok() {
                self.tell_caveats(send);
                self.publish(&documents, send);
            }
        }
    }

    /// Fails only if it is cancelled.
    fn analyse_all(&mut self, documents: &Documents) -> Result<()> {
        Cancel::check()?;
        let mut homes: BTreeMap<Home, Vec<PathBuf>> = BTreeMap::new();
        documents.keys().for_each(|path| homes.entry(self.home_of(path)).or_default().push(path.clone()));
        self.projects.retain(|home, _| homes.contains_key(home));
        for (home, open) in homes {
            let project = self.projects.entry(home.clone()).or_default();
            let analyse = AssertUnwindSafe(|| project.analyse(&self.args, &home, &open, documents));
            let analysed = catch_unwind(analyse).unwrap_or_else(|_| Err(anyhow::anyhow!("internal error")));
            Cancel::check()?;
            if analysed.is_err() {
                project.memory = Arc::default();
            }
            project.shown = analysed.unwrap_or_else(|error| {
                open.into_iter()
                    .map(|path| (path, vec![diagnostics::not_analysed(&format!("{error:#}")).into()]))
                    .collect()
            });
        }
        Cancel::check()
    }

    /// The database is the one that `--compdb` names, or the nearest above the file, or one below the editor's folder.
    fn home_of(&self, file: &Path) -> Home {
        let root = self.roots.iter().filter(|root| file.starts_with(root)).max_by_key(|root| root.as_os_str().len());
        let above = file.ancestors().skip(1).find_map(|folder| {
            let database =
                [folder.join("build").join(FILE_NAME), folder.join(FILE_NAME)].into_iter().find(|it| it.is_file());
            Some((folder, database?))
        });
        let below = || coretrace_compdb::find(root?).ok()?;
        let database =
            self.args.build.compdb.clone().or(above.as_ref().map(|(_, database)| database.clone())).or_else(below);
        let root = root.map(PathBuf::as_path).or(above.map(|(folder, _)| folder)).or(file.parent());
        Home { root: root.unwrap_or(file).to_owned(), database }
    }

    fn tell_caveats(&mut self, send: &dyn Fn(Notification)) {
        for (caveat, is_told) in self.projects.values_mut().flat_map(|project| &mut project.caveats) {
            if !std::mem::replace(is_told, true) {
                let message = ShowMessageParams { typ: MessageType::INFO, message: format!("coretrace: {caveat}") };
                send(Notification::new(ShowMessage::METHOD.to_owned(), message));
            }
        }
    }

    /// Sends each list that has changed, and each open document's for a new version, even if it is the same. Those
    /// come last, so that whoever waits for them has all.
    fn publish(&self, documents: &Documents, send: &dyn Fn(Notification)) {
        let mut now: Published =
            documents.iter().map(|(path, it)| (path.clone(), (Some(it.version), Vec::new()))).collect();
        for (path, shown) in self.projects.values().flat_map(|project| &project.shown) {
            now.entry(path.clone()).or_default().1.extend_from_slice(shown);
        }
        let before = std::mem::replace(&mut *self.published.lock().unwrap(), now.clone());
        let paths: BTreeSet<_> = before.keys().chain(now.keys()).collect();
        let mut changed = Vec::from_iter(paths.into_iter().filter(|&path| before.get(path) != now.get(path)));
        let version = |published: &Published, path| published.get(path).and_then(|&(version, _)| version);
        changed.sort_by_key(|&path| version(&now, path).is_some_and(|new| Some(new) != version(&before, path)));
        for path in changed {
            let (version, shown) = now.get(path).cloned().unwrap_or_default();
            let Some(uri) = documents.get(path).map(|it| it.uri.clone()).or_else(|| Url::from_file_path(path).ok())
            else {
                continue;
            };
            let diagnostics = shown.into_iter().map(|shown| shown.diagnostic.clone()).collect();
            send(Notification::new(
                PublishDiagnostics::METHOD.to_owned(),
                PublishDiagnosticsParams { uri, diagnostics, version },
            ));
        }
    }
}

impl Project {
    fn analyse(&mut self, given: &Args, home: &Home, open: &[PathBuf], documents: &Documents) -> Result<ByFile> {
        let scratch = Scratch::new()?;
        let overlay = unsaved(documents, scratch.path())?;
        let mut args = given.clone();
        let Args { build, report, .. } = &mut args;
        match &home.database {
            Some(database) => (build.compdb, build.scan.also) = (Some(database.clone()), open.to_vec()),
            None => build.files.extend_from_slice(open),
        }
        build.repo_root.get_or_insert_with(|| home.root.clone());
        report.base_dir.get_or_insert_with(|| home.root.clone());
        (build.scan.silent, build.scan.without_figures) = (!build.verbose, true);
        build.scan.memory = Some(self.memory.clone());
        report.sources = Some(self.sources.clone());
        (build.scan.overlay, report.overlay) = (overlay.clone(), overlay.clone());

        self.memory.begin_round();
        let reviewed = front::check(&args)?;
        let broken = self.memory.end_round(|path| documents.contains_key(&coretrace_text::real_path(path)));
        let coverage = &reviewed.report.coverage;
        let failures = coverage.failed_tools.iter().map(|gap| format!("{}: {}", gap.name, gap.reason));
        for caveat in coverage.caveats.iter().cloned().chain(failures) {
            self.caveats.entry(caveat).or_default();
        }
        let mut shown = diagnostics::of(&reviewed, &broken, documents);
        if !overlay.texts().is_empty() {
            self.keep_precompiled(&mut shown, &overlay);
        }
        Ok(shown)
    }

    /// A preamble yields no code for its headers' uncalled functions, so their findings stand until the file is saved.
    fn keep_precompiled(&self, shown: &mut ByFile, overlay: &Overlay) {
        let is_saved_header = |path: &Path| {
            coretrace_compdb::Kind::of(path) == coretrace_compdb::Kind::Header && overlay.text_of(path).is_none()
        };
        let earlier = self.shown.iter().filter(|(path, _)| is_saved_header(path));
        let earlier = earlier.flat_map(|(path, all)| all.iter().map(move |one| (path, one)));
        let lost: Vec<_> =
            earlier.filter(|(path, one)| !shown.get(*path).is_some_and(|all| all.contains(one))).collect();
        let functions: FxHashSet<_> = lost.iter().filter_map(|(_, one)| one.within.as_deref()).collect();
        let defined = self.memory.defined(&functions);
        for (path, one) in lost {
            if one.within.as_deref().is_some_and(|function| !defined.contains(function)) {
                shown.entry(path.clone()).or_default().push(one.clone());
            }
        }
    }
}

/// Writes the documents that differ from their files into `folder`.
fn unsaved(documents: &Documents, folder: &Path) -> Result<Overlay> {
    let mut overlay = Overlay::for_one_analysis();
    for (number, (path, Document { text, .. })) in documents.iter().enumerate() {
        let saved = std::fs::read(path).ok();
        if saved.as_deref().map(|bytes| bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes))
            != Some(text.as_bytes())
        {
            let copy = folder.join(number.to_string());
            std::fs::write(&copy, text.as_bytes()).context("cannot write a temporary file")?;
            overlay.replace(path, copy);
        }
    }
    Ok(overlay)
}
