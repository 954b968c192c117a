//! Walks from the functions at the top of all that starts threads, processes or signal handlers.

use super::describe::Walked;
use super::hazard::{Hazard, Kept, Spot};
use super::index::STARTS;
use super::log::{Incident, Log, Names};
use super::order::{Order, Relation, is_settled};
use super::reuse::Renaming;
use super::state::Mode;
use super::value::{Kind, Site, ThreadId, Value};
use super::walk::{OutOfSteps, Scope, Walk};
use super::{Search, conflicts, cycles, firmware};
use crate::models::Effect;
use crate::program::{Body, EntityId};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

/// What the walk from one root has shown.
#[derive(Default, Serialize, Deserialize)]
struct Scenario {
    hazards: Vec<Hazard>,
    followed: FxHashSet<EntityId>,
    unfollowed: Option<EntityId>,
    /// In firmware: see [`firmware::unreleased::takers`].
    takers: FxHashSet<EntityId>,
    has_threads: bool,
    forks: Vec<Spot>,
    reaps: bool,
    /// The searches that were cut short.
    cut: Vec<String>,
    caveats: Vec<String>,
}

impl Scenario {
    fn restore(bytes: &[u8], renaming: &Renaming) -> Option<Self> {
        let stored: Self = postcard::from_bytes(bytes).ok()?;
        Some(Self {
            followed: renaming.entities(stored.followed)?,
            unfollowed: renaming.entities::<Vec<_>>(stored.unfollowed)?.pop(),
            takers: renaming.entities(stored.takers)?,
            ..stored
        })
    }
}

impl<'a> Search<'_, 'a> {
    /// Callers come first. A function that one of their walks has run needs none of its own.
    pub(super) fn run_scenarios(&mut self, functions: &[EntityId]) {
        let (index, mut covered) = (self.index, FxHashSet::<EntityId>::default());
        let (mut forks, mut reaps) = (Vec::new(), false);
        let is_root = |&id: &EntityId| index.reach[id] & STARTS != 0 || index.firmware.is_some() && index.is_main(id);
        let mut roots: Vec<_> = functions.iter().rev().copied().filter(is_root).collect();
        // Handlers, and tasks that variables define, run even if nothing starts them. Any function can stand for the root.
        let mut stand_in = None;
        if let Some(firmware) = &index.firmware {
            roots.sort_by_key(|&id| !index.is_main(id));
            let is_needed = roots.is_empty() && !firmware.definitions.is_empty();
            stand_in = firmware.handlers.first().or(functions.first().filter(|_| is_needed)).copied();
        }
        for root in roots.into_iter().chain(stand_in) {
            // In a library nearly everything leads to a thread in the end, and what is far above it adds little.
            let is_far =
                !index.is_main(root) && Some(root) != stand_in && !index.starts_within(root, self.budget.nearby);
            if is_far || covered.contains(&root) {
                continue;
            }
            let Some(found) =
                self.reused((root, Scope::Program), |names| self.scenario(root, names), Scenario::restore)
            else {
                self.unfinished.push(root);
                continue;
            };
            covered.extend(&found.followed);
            if index.is_main(root) && found.has_threads {
                self.under_main.extend(&found.followed);
            }
            if found.has_threads {
                self.beside_threads.extend(&found.followed);
            }
            self.unfollowed = self.unfollowed.or(found.unfollowed);
            self.cut.extend(found.cut.into_iter().map(|reason| (root, reason)));
            self.hazards.extend(found.hazards);
            self.caveats.extend(found.caveats);
            self.takers.extend(found.takers);
            forks.extend(found.forks);
            reaps |= found.reaps;
        }
        self.caveats.extend(firmware::gaps::unplaced(index, &covered));
        let is_complete = self.options.whole_program && functions.iter().any(|&id| index.is_main(id));
        if is_complete && !reaps && !index.always_reaps() {
            self.hazards.extend(forks.into_iter().map(Hazard::Unreaped));
        }
    }

    fn scenario(&self, root: EntityId, names: &mut Names<'a>) -> Option<Scenario> {
        let log = self.settle(self.index.program.body(root)?, names).ok()?;
        let walked = Walked { index: self.index, root, names, log: &log };
        let order = Order::new(&log, names);
        let mut found = Scenario { has_threads: log.threads.len() > 1, reaps: log.reaps, ..Scenario::default() };
        if log.lacks_threads {
            found.cut.push(format!("it starts more than the {} threads that are followed", log.threads.len()));
        }
        found.hazards.extend(conflicts::hazards(walked, &order));
        if self.index.firmware.is_some() {
            found.hazards.extend(firmware::hazards(walked, &order));
            found.takers = firmware::unreleased::takers(walked);
            found.caveats = firmware::gaps::of_walk(walked, &order, &found.hazards);
        }
        self.note_cycles(walked, &order, &mut found);
        found.hazards.extend(self.relocks(walked).chain(self.incidents(walked)).chain(unjoined(walked)));
        for incident in &log.incidents {
            found.forks.extend(if let &Incident::Forked(site) = incident { Some(walked.spot(site)) } else { None });
        }
        Some(Scenario { followed: log.followed, unfollowed: log.unfollowed, ..found })
    }

    /// Each walk shows more places that threads contend for, and so more paths for the next.
    fn settle(&self, root: Body<'a>, names: &mut Names<'a>) -> Result<Log, OutOfSteps> {
        let (mut walks, budget) =
            (1, if self.index.is_main(root.entity) { self.budget.program } else { self.budget.library });
        loop {
            let log = Walk::from(root, (Scope::Program, budget), self.index, &self.wrappers, names)?;
            let more = conflicts::contended(&log, names);
            let is_last = more.iter().all(|&place| !is_repeatable(names, place)) || walks == self.budget.walks;
            names.contended.extend(more);
            if is_last {
                return Ok(log);
            }
            walks += 1;
        }
    }

    fn note_cycles(&self, walked: Walked, order: &Order, scenario: &mut Scenario) {
        let is_known = |lock| is_settled(walked.names, lock);
        let nestings: Vec<_> =
            walked.log.nestings.iter().filter(|it| is_known(it.outer.lock) && is_known(it.wanted.lock)).collect();
        let edges: Vec<_> = nestings.iter().map(|it| (it.outer.lock, it.wanted.lock)).collect();
        let fits = |a: usize, b: usize, follows: bool| {
            let (a, b) = (nestings[a], nestings[b]);
            let blocks = !follows || (a.wanted.mode, b.outer.mode) != (Mode::Shared, Mode::Shared);
            blocks
                && order.overlap(&a.at, &b.at)
                && !order.excludes(&a.at.held, &b.at.held)
                && !matches!(order.relate(&a.at, &b.at), Relation::Apart)
        };
        let found = cycles::find(&edges, fits);
        scenario.cut.extend(found.cut_at.map(|_| cycles::CUT.to_owned()));
        for cycle in found.cycles {
            let links = cycle.iter().map(|&edge| walked.link(nestings[edge], |it| self.is_wrapper(it))).collect();
            scenario.hazards.push(Hazard::Cycle { links, shown: true });
        }
    }

    fn is_in_header(&self, function: EntityId) -> bool {
        let (program, body) = (self.index.program, self.index.program.entities[function].symbol.body());
        body.is_some_and(|body| program.module_of(function).files[body.location.file].path.ends_with(".h"))
    }

    pub(super) fn incidents(&self, walked: Walked) -> Vec<Hazard> {
        let (mut hazards, mut told) = (Vec::new(), FxHashSet::default());
        let left_masked = |mask: Value, taken: Site, kept: Kept| {
            let taken = walked.outside(taken, |it| self.is_only_wrapper(it));
            let function = walked.function(walked.function_at(taken));
            Hazard::LeftMasked { mask: walked.lock_name(mask), taken: walked.spot(taken), function, kept }
        };
        for &incident in &walked.log.incidents {
            hazards.push(match incident {
                Incident::BlocksInHandler { thread, call, callee } => {
                    // A kernel's own inline function may lie between.
                    let call = walked.outside(call, |it| self.is_in_header(it));
                    Hazard::BlocksInHandler {
                        callee: walked.function(callee),
                        call: walked.spot(call),
                        runner: walked.runner(thread),
                    }
                }
                Incident::SleepsMasked { mask, taken, call, callee }
                    if !self.is_explained(walked, taken) && told.insert(taken) =>
                {
                    left_masked(mask, taken, Kept::Waiting(walked.function(callee), walked.place(call)))
                }
                Incident::Remasked { mask, taken } if !self.is_explained(walked, taken) && told.insert(taken) => {
                    left_masked(mask, taken, Kept::InLoop)
                }
                Incident::EndsLocked { lock, taken, .. } if matches!(walked.names.atoms.kind(lock), Kind::Mask(_)) => {
                    if self.is_explained(walked, taken) || !told.insert(taken) {
                        continue;
                    }
                    left_masked(lock, taken, Kept::AtEnd)
                }
                Incident::UntestedWait(site) => Hazard::UntestedWait(walked.spot(site)),
                Incident::UnsafeInHandler { call, callee, installed, handler } if told.insert(installed) => {
                    let (callee, handler) = (walked.function(callee), walked.function(handler));
                    Hazard::UnsafeInHandler {
                        callee,
                        call: walked.spot(call),
                        handler,
                        installed: walked.place(installed),
                    }
                }
                Incident::UnsafeInChild { call, callee, fork, thread } if told.insert(fork) => {
                    let (callee, beside) = (walked.function(callee), walked.runner(thread));
                    Hazard::UnsafeInChild { callee, call: walked.spot(call), fork: walked.place(fork), beside }
                }
                Incident::Abandoned { thread, at } => {
                    let Some((_, start, _)) = walked.log.threads[thread].origin else { continue };
                    let (runner, start) = (walked.runner(thread), walked.spot(start));
                    Hazard::Unjoined { runner, start, destroyed: Some(walked.place(at)) }
                }
                Incident::EndsLocked { thread, lock, taken }
                    if !self.is_explained(walked, taken) && !walked.log.borrows && is_settled(walked.names, lock) =>
                {
                    let taken =
                        walked.spot(walked.outside(taken, |it| Some(it) != walked.log.threads[thread].function));
                    let function = walked.runner(thread).function;
                    Hazard::KeptLock { lock: walked.lock_name(lock), taken, function, kept: Kept::AtEnd }
                }
                Incident::DeadThreadLocal { place, used, thread } => Hazard::DeadThreadLocal {
                    variable: walked.name(place),
                    used: walked.spot(used),
                    owner: walked.runner(thread),
                },
                _ => continue,
            });
        }
        hazards
    }
}

/// Whether the next walk can come to the same place.
fn is_repeatable(names: &Names, place: Value) -> bool {
    match names.atoms.kind(place) {
        Kind::Content(holder, _) => !names.contended.contains(&holder) && is_repeatable(names, holder),
        Kind::Indexed(array, index) => is_repeatable(names, array) && is_repeatable(names, index),
        kind => !matches!(kind, Kind::Fresh(_)),
    }
}

/// Threads that still run when the root returns, and whose handles are lost.
fn unjoined(walked: Walked) -> Vec<Hazard> {
    let Walked { index, root, names, log } = walked;
    let is_main = index.is_main(root);
    // Where `main` is all there is, a handle that is kept is of use only if something can join it.
    let may_be_joined_later =
        !is_main || index.has(Effect::Join) || !index.program.whole && index.unknown_callees() > 0;
    let is_lost = |thread: ThreadId, (state, result): &(super::state::State, Value)| {
        let mut kept = FxHashSet::from_iter([result.atom]);
        let mut count = 0;
        while std::mem::replace(&mut count, kept.len()) != kept.len() {
            for (atom, cell) in state.memory.cells() {
                if kept.contains(&atom) || !names.atoms.is_new(Value { atom, offset: 0 }) {
                    kept.insert(cell.value.atom);
                }
            }
        }
        let is_kept = kept.iter().any(|&atom| names.atoms.info[atom].kind == Kind::Handle(thread));
        state.live.contains(&thread) && !(may_be_joined_later && (is_kept || log.threads[thread].escaped))
    };
    let mut hazards = Vec::new();
    for (id, thread) in log.threads.iter().filter(|thread| !thread.1.detached) {
        let Some((ThreadId(0), start, _)) = thread.origin else { continue };
        let mut joiners = log.threads.iter().filter(|other| other.1.joins.iter().any(|join| join.0 == id));
        // When `main` gives up early, the process ends.
        let is_excused = joiners.any(|joiner| joiner.0 != ThreadId(0) || is_main && walked.function_at(start) == root);
        if !is_excused && log.exits.iter().any(|exit| !exit.0.may_be_infeasible && is_lost(id, exit)) {
            hazards.push(Hazard::Unjoined { runner: walked.runner(id), start: walked.spot(start), destroyed: None });
        }
    }
    hazards
}
