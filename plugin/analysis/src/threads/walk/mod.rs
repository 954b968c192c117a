//! Walks from one function down through its callees, and into each thread as it is started.
//!
//! Whether two accesses meet depends on what the callers above both have set up, so this goes from the top down.
//! Paths stay apart only while they differ in their locks or threads, and a loop is run for a few real iterations.

mod call;
mod contexts;
mod flow;
mod kernel;
mod locks;
mod memory;
mod model;
mod rows;
mod spawn;
mod step;

use super::index::Index;
use super::log::{Incident, Log, Moment, Names, Signal, Step, Thread, Time};
use super::state::{Memory, State};
use super::survey::Wrapper;
use super::value::{Atom, Context, Kind, Site, Source, ThreadId, Value, digest};
use crate::budget::WalkBudget;
use crate::program::{Body, EntityId};
use coretrace_ir::Location;
use rustc_hash::{FxHashMap, FxHashSet};

pub use contexts::Unread;

pub struct OutOfSteps;

/// The ways in which a call returns.
type Exits = Vec<(State, Value)>;

struct Frame<'a> {
    body: Body<'a>,
    caller: Option<Site>,
    context: Context,
    /// The instruction that is running, or a number past them for the end of a block.
    position: u32,
    location: Location,
    /// A digest of the iterations of the loops around it, or zero outside any.
    iterations: u64,
    is_in_endless_loop: bool,
    /// It is followed whatever it costs.
    essential: bool,
    locals: Vec<Option<Value>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// One function for any caller, with the callees that bear on its locks.
    Function,
    /// All that the root does, and all that its threads do.
    Program,
}

pub struct Walk<'w, 'a> {
    index: &'w Index<'a>,
    wrappers: &'w FxHashMap<EntityId, Wrapper>,
    names: &'w mut Names<'a>,
    scope: Scope,
    budget: WalkBudget,
    log: Log,
    frames: Vec<Frame<'a>>,
    thread: ThreadId,
    /// The first frame of the running thread or signal handler.
    floor: usize,
    /// The running signal handler, and where it was installed.
    handler: Option<(EntityId, Site)>,
    steps: u64,
    /// The steps up to which the running thread, and the running call, follow callees that are not essential.
    thread_inlining: u64,
    inlining: u64,
    times: FxHashMap<(ThreadId, Site, bool), Time>,
    /// Where in the log each thing is that has been noted, by a digest of it.
    noted: FxHashMap<u64, usize>,
    /// Locals and blocks that another thread than their maker has used.
    shared: FxHashSet<Atom>,
    /// In firmware: what runs after the root, and the memory that it starts from.
    deferred: Vec<contexts::Deferred>,
    set_up: Memory,
    /// The first function that each call through a pointer has gone to.
    first_rows: FxHashMap<(ThreadId, Site), EntityId>,
    /// The caller and the context of the next function that is entered, where it is the first of such a one.
    launch: Option<(Option<Site>, Context)>,
}

impl<'w, 'a> Walk<'w, 'a> {
    pub fn from(
        root: Body<'a>,
        (scope, budget): (Scope, WalkBudget),
        index: &'w Index<'a>,
        wrappers: &'w FxHashMap<EntityId, Wrapper>,
        names: &'w mut Names<'a>,
    ) -> Result<Log, OutOfSteps> {
        let mut log = Log::default();
        let thread = log.threads.push(Thread { function: Some(root.entity), ..Thread::default() });
        let arguments: Vec<_> =
            (0..root.function.parameters.len()).map(|index| names.atoms.of(Kind::Parameter(index as u32))).collect();
        let (frames, times, noted, shared, deferred, set_up, first_rows, launch) = Default::default();
        let mut walk = Self {
            index,
            wrappers,
            names,
            scope,
            budget: WalkBudget {
                total: budget.total + budget.per_instruction * index.slice(root).size() as u64,
                ..budget
            },
            log,
            frames,
            thread,
            floor: 0,
            handler: None,
            steps: 0,
            thread_inlining: budget.thread,
            inlining: budget.thread,
            times,
            noted,
            shared,
            deferred,
            set_up,
            first_rows,
            launch,
        };
        if scope == Scope::Program && walk.is_firmware() {
            walk.run_firmware(root, &arguments)?;
        } else {
            walk.log.exits = walk.run(root, &arguments, State::default(), true)?;
        }
        Ok(walk.log)
    }

    /// In this mode a loop runs once, and few paths stay apart.
    fn is_degraded(&self) -> bool {
        self.steps > self.budget.total
    }

    fn most_paths(&self) -> usize {
        if self.is_degraded() { 2 } else { self.budget.paths }
    }

    fn frame(&self) -> &Frame<'a> {
        self.frames.last().expect("a walk is always inside its root")
    }

    fn frame_mut(&mut self) -> &mut Frame<'a> {
        self.frames.last_mut().expect("a walk is always inside its root")
    }

    fn word(&self) -> i64 {
        self.frame().body.module.target.pointer_bytes.into()
    }

    fn site(&mut self) -> Site {
        let &Frame { caller, body, position, location, .. } = self.frame();
        let Names { sites, known_sites, .. } = &mut *self.names;
        let step = Step { caller, function: body.entity, position, location };
        *known_sites.entry((caller, body.entity, position)).or_insert_with(|| sites.push(step))
    }

    fn context(&self) -> Context {
        let frame = self.frame();
        digest((frame.context, frame.position, frame.iterations))
    }

    fn fresh(&mut self) -> Value {
        self.names.atoms.fresh(None)
    }

    fn kind(&self, value: Value) -> Kind {
        self.names.atoms.kind(value)
    }

    fn time(&mut self, site: Site) -> Time {
        self.time_of(site, false)
    }

    /// A call that releases does so after all else that it does.
    fn time_of(&mut self, site: Site, is_release: bool) -> Time {
        let next = self.times.len() as Time;
        *self.times.entry((self.thread, site, is_release)).or_insert(next)
    }

    fn moment(&mut self, state: &State) -> Moment {
        let site = self.site();
        let (held, live) = (state.held.clone(), state.live.clone());
        let chosen = state.choices.iter().map(|choice| choice.source.channel).collect();
        Moment { thread: self.thread, site, time: self.time(site), held, live, chosen }
    }

    fn is_first(&mut self, item: impl std::hash::Hash) -> bool {
        self.noted.insert(digest(item), 0).is_none()
    }

    fn incident(&mut self, incident: Incident) {
        if !self.log.incidents.contains(&incident) {
            self.log.incidents.push(incident);
        }
    }

    fn source(&mut self, channel: Value, weak: bool) -> Source {
        Source { channel, weak, site: self.site() }
    }

    fn signal(&mut self, Source { channel, weak, site }: Source, is_release: bool) -> Option<Signal> {
        let is_wanted = self.log.threads.len() > 1 && self.handler.is_none();
        let here = is_wanted.then(|| self.site())?;
        let signal = Signal { thread: self.thread, time: self.time_of(here, is_release), site, channel, weak };
        self.is_first((is_release, self.thread, here, channel)).then_some(signal)
    }

    /// All that the thread has done so far is seen by one that later acquires the channel.
    fn release(&mut self, channel: Value, weak: bool) {
        let source = self.source(channel, weak);
        let signal = self.signal(source, true);
        self.log.releases.extend(signal);
    }

    fn acquire(&mut self, source: Source) {
        self.log.threads[self.thread].awaited.insert(source.channel);
        self.observe(source);
    }

    /// Acquires the channel by a test, after which the thread may go on either way.
    fn observe(&mut self, source: Source) {
        let signal = self.signal(source, false);
        self.log.acquires.extend(signal);
    }
}
