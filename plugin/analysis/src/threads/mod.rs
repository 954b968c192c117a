//! Threads, locks and signals. `docs/concurrency.md` says what is known of them, and when the rules speak.

mod class;
mod conflicts;
mod cycles;
mod describe;
mod firmware;
mod gaps;
mod guarded_by;
pub mod hazard;
mod index;
mod log;
mod order;
mod reuse;
mod scenario;
mod slice;
mod state;
mod survey;
mod tables;
mod value;
mod walk;

use crate::budget::ThreadBudget;
use crate::program::{EntityId, Program};
use crate::reuse::Reuse;
use crate::{Models, Options, Outcome, Unfinished};
use hazard::Hazard;
use index::Index;
use rustc_hash::{FxHashMap, FxHashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

const NO_CALLERS: &str =
    "only a part of the program is in sight, so data is not checked against the locks that guard it";

struct Search<'i, 'a> {
    index: &'i Index<'a>,
    reuse: Option<&'i Reuse<'a>>,
    options: Options,
    budget: ThreadBudget,
    wrappers: FxHashMap<EntityId, survey::Wrapper>,
    /// Locks behind wrappers that count. Where those are held cannot be told.
    counted_locks: FxHashSet<class::Class<'a>>,
    holders: guarded_by::holders::Holders<'a>,
    /// Functions whose caller releases a lock that they take.
    handing: FxHashSet<EntityId>,
    /// Functions that keep a lock on some paths alone.
    kept: FxHashMap<EntityId, Hazard>,
    /// In firmware: functions that return with a lock, callees first, and those whose lock a task is seen to go on with.
    unreleased: Vec<(EntityId, firmware::unreleased::Unreleased)>,
    takers: FxHashSet<EntityId>,
    /// Functions whose threads are known, since the walk from `main` has run them.
    under_main: FxHashSet<EntityId>,
    /// Those that any walk with threads has run, and the first where one has passed over a thread's call.
    beside_threads: FxHashSet<EntityId>,
    unfollowed: Option<EntityId>,

    edges: Vec<survey::Edge<'a>>,

    hazards: Vec<Hazard>,
    /// Functions whose walks were given up.
    unfinished: Vec<EntityId>,
    /// Other searches that were cut short: where, and which.
    cut: Vec<(EntityId, String)>,
    caveats: Vec<String>,
}

/// Runs the concurrency rules. The result depends on the program alone.
pub fn analyze<'a>(
    program: &'a Program<'a>,
    models: &Models,
    options: Options,
    reuse: Option<&Reuse<'a>>,
    Outcome { unfinished, caveats, .. }: &mut Outcome,
) -> Vec<Hazard> {
    if options.without_concurrency {
        return Vec::new();
    }
    let index = Index::new(program, models);
    caveats.extend(firmware::gaps::no_handlers(program, index.as_ref()));
    let Some(index) = index else { return Vec::new() };
    caveats.extend(firmware::gaps::several_cores(&index));
    let functions: Vec<_> = index.levels().flatten().copied().filter(|&id| index.is_users(id)).collect();
    let mut give_up = |id: EntityId, reason: &str| {
        let place = program.entities[id].symbol.body().map(|function| program.place(id, function.location));
        unfinished.extend(place.map(|place| Unfinished { place, reason: reason.to_owned() }));
    };
    let Ok(search) = catch_unwind(AssertUnwindSafe(|| Search::run(&index, reuse, options, &functions))) else {
        functions.last().into_iter().for_each(|&id| give_up(id, "internal error: the concurrency rules failed"));
        return Vec::new();
    };
    search.unfinished.iter().for_each(|&id| give_up(id, "the concurrency rules ran out of budget"));
    search.cut.iter().for_each(|(id, reason)| give_up(*id, reason));
    if search.holders.0.keys().any(|id| !search.under_main.contains(id)) && !search.sees_callers() {
        caveats.push(NO_CALLERS.to_owned());
    }
    caveats.extend(gaps::exceptions(&index, search.holders.0.keys().chain(&search.beside_threads).copied()));
    caveats.extend(gaps::unfollowed(&index, search.unfollowed));
    caveats.extend(search.caveats);
    search.hazards
}

impl<'i, 'a> Search<'i, 'a> {
    fn run(index: &'i Index<'a>, reuse: Option<&'i Reuse<'a>>, options: Options, functions: &[EntityId]) -> Self {
        let (wrappers, counted_locks, holders, handing, kept, under_main, edges, hazards, unfinished, cut) =
            Default::default();
        let budget = ThreadBudget::of(options.profile);
        let mut search = Self {
            index,
            reuse,
            options,
            budget,
            wrappers,
            counted_locks,
            holders,
            handing,
            kept,
            under_main,
            edges,
            hazards,
            unfinished,
            cut,
            unreleased: Vec::new(),
            takers: FxHashSet::default(),
            beside_threads: FxHashSet::default(),
            unfollowed: None,
            caveats: Vec::new(),
        };
        search.survey_locks();
        search.run_scenarios(functions);
        let sees_callers = search.sees_callers();
        if sees_callers && !search.holders.0.is_empty() || !search.edges.is_empty() {
            let setting = search.infer_guards(sees_callers);
            search.note_class_cycles(&setting);
        }
        let kept = std::mem::take(&mut search.kept).into_iter().filter(|kept| !search.handing.contains(&kept.0));
        search.hazards.extend(kept.map(|kept| kept.1));
        search.note_unreleased();
        search
    }

    /// One file of several cannot tell which of its functions are called with a lock held.
    fn sees_callers(&self) -> bool {
        self.options.whole_program || self.index.is_self_contained()
    }
}
