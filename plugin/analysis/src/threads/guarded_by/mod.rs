//! Infers which lock guards which of a library's data, and finds the unguarded accesses that violate this.
//!
//! A library's threads are its callers', so they cannot be seen. The evidence is how its own code locks. The survey says
//! where locks are held. All other code is only read, so that the whole call graph can be afforded.

mod ascent;
mod callers;
pub mod holders;
mod notes;
mod report;
mod uses;
mod violation;

use super::Search;
use super::class::Class;
use super::hazard::Hazard;
use super::index::Index;
use crate::budget::GuardedByBudget;
use crate::parallel;
use crate::program::EntityId;
use ascent::Point;
use callers::{Callers, Inherited};
use coretrace_ir::Table;
use holders::Holders;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use uses::{Datum, Origin, Owners, Reading, Target, Use};

/// The functions that take each class of lock.
type Takers<'a> = BTreeMap<Class<'a>, Vec<EntityId>>;

/// What the whole program says of how its functions are run.
pub struct Setting<'a> {
    pub inherited: Inherited<'a>,
    /// Functions that free what they are given, or destroy its lock.
    pub tearing: FxHashSet<EntityId>,
}

struct Inference<'h, 'a> {
    index: &'h Index<'a>,
    budget: GuardedByBudget,
    holders: &'h Holders<'a>,
    readings: &'h Table<EntityId, Reading<'a>>,
    callers: &'h Callers<'h, 'a>,
    inherited: &'h Inherited<'a>,
    /// Functions whose threads are known, or whose locks are not.
    left_out: FxHashSet<EntityId>,
    /// Functions that run in a thread which its starter also joins.
    workers: FxHashSet<EntityId>,
    /// The globals that say that something has been set up.
    flags: FxHashSet<Datum<'a>>,
}

impl<'a> Search<'_, 'a> {
    pub(super) fn infer_guards(&mut self, with_races: bool) -> Setting<'a> {
        let (index, holders, mut takers) = (self.index, &self.holders, Takers::new());
        for (&id, holder) in holders.0.iter().filter(|_| with_races) {
            for &class in holder.locks.iter().filter(|lock| !lock.is_once).flat_map(|lock| &lock.classes) {
                takers.entry(class).or_default().push(id);
            }
        }
        takers.values_mut().for_each(|functions| functions.sort_unstable());
        let readings = &self.read_functions(&takers);
        let callers = &Callers::new(index, readings, holders);
        let inherited = callers.inherited(index, readings, holders, &self.under_main);
        let joined = readings.iter().filter(|entry| index.joins_threads(entry.0)).flat_map(|entry| &entry.1.started);
        let mut inference = Inference {
            index,
            budget: self.budget.guarded_by,
            holders,
            readings,
            callers,
            inherited: &inherited,
            left_out: self.under_main.iter().chain(&self.unfinished).copied().collect(),
            workers: joined.flat_map(|worker| index.callees[*worker].iter().chain([worker])).copied().collect(),
            flags: FxHashSet::default(),
        };
        inference.flags =
            holders.0.keys().flat_map(|&id| inference.raised_by(id)).filter(|it| it.0.owner().is_none()).collect();
        let (races, cut) = self.races(&inference, &takers);
        self.hazards.extend(races);
        for lock in cut {
            let taker = takers[&lock][0];
            let name = holders.of(taker).iter().find(|it| it.classes.contains(&lock)).map_or("", |it| &it.name);
            self.cut.push((taker, format!("the search for the callers that hold `{name}` ran out of budget")));
        }
        let tears = |id: &EntityId| readings[*id].managed.iter().any(|it| matches!(it, Origin::Parameter(_)));
        Setting { inherited, tearing: readings.ids().filter(tears).collect() }
    }

    fn read_functions(&self, takers: &Takers<'a>) -> Table<EntityId, Reading<'a>> {
        let globals = takers.keys().any(|class| class.owner().is_none());
        let types: BTreeSet<_> = takers.keys().filter_map(|class| class.owner()).collect();
        let owners = &Owners { sizes: types.iter().map(|owner| owner.1).collect(), types, globals };
        uses::read(self.index, &self.holders, owners, self.options.parallel)
    }

    /// At most one for each function that leaves a lock out. Also gives the locks whose searches were cut short.
    fn races(&self, inference: &Inference<'_, 'a>, takers: &Takers<'a>) -> (Vec<Hazard>, Vec<Class<'a>>) {
        let mut data: FxHashMap<Datum, Vec<&Use>> = FxHashMap::default();
        for used in inference.readings.values().iter().flat_map(|reading| &reading.uses) {
            data.entry(used.datum).or_default().push(used);
        }
        data.retain(|datum, uses| !takers.contains_key(&datum.0) && uses.iter().any(|used| used.writes));
        let mut fields: FxHashMap<_, Vec<Datum>> = FxHashMap::default();
        data.keys().for_each(|datum| fields.entry(datum.0.owner()).or_default().push(*datum));
        // Nothing can be inferred of a lock that outside code can hold.
        let lends = |class: &Class, &id: &EntityId| {
            let is_handed = self.holders.of(id).iter().any(|lock| lock.is_handed && lock.classes.contains(class));
            is_handed && inference.callers.is_entry(id) && self.is_only_wrapper(id)
        };
        let is_plain = |(class, ids): &(&Class, &Vec<_>)| {
            !self.counted_locks.contains(class) && !ids.iter().any(|id| lends(class, id))
        };
        let locks: Vec<_> = takers.iter().filter(is_plain).collect();
        let search = |(&lock, takers): (&Class<'a>, &Vec<EntityId>), more_steps: usize| {
            let mut near: Vec<_> = match lock.owner() {
                None => takers.iter().flat_map(|&taker| inference.globals_under(taker, lock)).collect(),
                owner => fields.get(&owner).cloned().unwrap_or_default(),
            };
            near.sort_unstable();
            near.dedup();
            // Any global lock may guard a global, so one that is used everywhere would be gone through for each.
            let is_affordable =
                |uses: &&[&Use]| lock.owner().is_some() || uses.len() <= inference.budget.uses * takers.len();
            let data = near.iter().filter_map(|datum| Some(&data.get(datum)?[..])).filter(is_affordable);
            inference.violations(lock, &Vec::from_iter(data), inference.budget.ascent * takers.len() + more_steps)
        };
        let mut found = parallel::map(&locks, self.options.parallel, |&lock| search(lock, 0));
        let mut again: Vec<_> = (0..locks.len()).filter(|&at| found[at].1).collect();
        // The searches that were cut share a reserve. One is tried again for as long as its share at least doubles.
        let (reserve, mut share) = (inference.budget.passes * inference.callers.edges(), 1);
        while let Some(larger) = reserve.checked_div(again.len()).filter(|&larger| larger >= 2 * share) {
            share = larger;
            let retried = parallel::map(&again, self.options.parallel, |&at| search(locks[at], share));
            again.iter().zip(retried).for_each(|(&at, result)| found[at] = result);
            again.retain(|&at| found[at].1);
        }
        let cut = again.iter().map(|&at| *locks[at].0).collect();
        let (mut violations, mut told) = (Vec::from_iter(found.into_iter().flat_map(|it| it.0)), FxHashSet::default());
        violations
            .sort_by_key(|violation| (violation.caller.calls.len(), !violation.bare.writes, violation.guard.len()));
        (violations.iter().filter(|it| told.insert(it.caller.function)).map(|it| inference.race(it)).collect(), cut)
    }
}

impl<'a> Inference<'_, 'a> {
    fn holds(&self, (function, inst): Point, lock: Class) -> bool {
        self.holders.classes_at(function, inst).any(|class| class == lock)
    }

    /// Set-up, tear-down and code that starts or joins threads know when they are alone. A function that takes the
    /// lock for some of its work leaves the rest out on purpose.
    fn is_excused(&self, function: EntityId, origin: Origin, lock: Class) -> bool {
        let own = self.holders.of(function);
        let resets = |datum: Datum| origin == Origin::Global && own.is_empty() && self.flags.contains(&datum);
        let mut written = self.readings[function].uses.iter().filter(|used| used.writes).map(|used| used.datum);
        origin == Origin::Own
            || self.readings[function].managed.contains(&origin)
            || self.index.joins_threads(function)
            || self.left_out.contains(&function)
            || self.index.starts_within(function, 2)
            || own.iter().any(|own| own.classes.contains(&lock))
            || written.any(|datum| datum == (lock, None) || resets(datum))
            || crate::names::is_constructor_or_destructor(self.index.name(function))
    }

    /// The flags that a function tests under a lock and then raises, as one does that sets something up once.
    fn raised_by(&self, function: EntityId) -> impl Iterator<Item = Datum<'a>> {
        let mut tested = FxHashSet::default();
        let is_locked = move |used: &&Use| self.holders.at(function, used.inst).next().is_some();
        self.readings[function].uses.iter().filter(is_locked).filter_map(move |used| {
            tested.extend((!used.writes).then_some(used.datum));
            (used.raises && tested.contains(&used.datum)).then_some(used.datum)
        })
    }

    /// The globals that a function, or a near callee, writes while it holds a lock.
    fn globals_under(&self, taker: EntityId, lock: Class) -> Vec<Datum<'a>> {
        let (mut functions, mut found, mut next) = (vec![taker], Vec::new(), 0);
        while let Some(&function) = functions.get(next) {
            let is_held = |inst| next > 0 || self.holds((taker, inst), lock);
            let Reading { uses, calls, .. } = &self.readings[function];
            let written = uses.iter().filter(|it| it.writes && it.datum.0.owner().is_none() && is_held(it.inst));
            found.extend(written.map(|used| used.datum));
            for call in calls.iter().filter(|call| is_held(call.inst)) {
                if let Target::Function(callee) = call.target
                    && functions.len() < self.budget.callees
                    && self.index.is_users(callee)
                    && !functions.contains(&callee)
                {
                    functions.push(callee);
                }
            }
            next += 1;
        }
        found
    }
}
