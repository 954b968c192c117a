//! Weighs the uses of some data with a lock against those without.

use super::Inference;
use super::ascent::{Ascent, Point, UnguardedCaller};
use super::uses::{Origin, Target, Use};
use crate::program::EntityId;
use crate::threads::class::Class;
use rustc_hash::{FxHashMap, FxHashSet};

/// How many functions must hold the lock for each of several that do not.
const HOLDERS_PER_VIOLATION: usize = 6;

/// A use without the lock, and one with it that it can meet.
pub struct Violation<'h, 'a> {
    pub bare: &'h Use<'a>,
    pub caller: UnguardedCaller,
    pub guarded: &'h Use<'a>,
    pub guard: Vec<Point>,
}

/// How one datum is used with the lock.
struct GuardedBy<'h, 'a> {
    /// Some uses, the writes first, each with the way up to the lock.
    guards: Vec<(&'h Use<'a>, Vec<Point>)>,
    /// The functions that hold the lock for some use, and for some write.
    holders: FxHashSet<EntityId>,
    writers: FxHashSet<EntityId>,
}

impl<'h, 'a> Inference<'h, 'a> {
    /// `data` has the uses of each datum that the lock may guard. Also says whether the steps ran out.
    pub(super) fn violations(
        &self,
        lock: Class<'a>,
        data: &[&[&'h Use<'a>]],
        steps: usize,
    ) -> (Vec<Violation<'h, 'a>>, bool) {
        let all = data.concat();
        let ascent = Ascent::new(self, lock, &all, steps + self.budget.ascent * all.len());
        let (mut violations, mut filled) = (Vec::new(), FxHashMap::<_, u32>::default());
        for uses in data {
            let guarded_by = self.guarded_by(&ascent, uses);
            if guarded_by.writers.is_empty() {
                let writers: FxHashSet<_> = uses.iter().filter(|used| used.writes).map(|used| used.function).collect();
                writers.into_iter().for_each(|writer| *filled.entry(writer).or_default() += 1);
            } else if self.is_firm(&guarded_by, uses[0]) {
                violations.extend(self.violation(&ascent, lock, &guarded_by, uses).into_iter().flatten());
            }
        }
        // A function that also fills in fields which the lock never guards is setting the object up, with its callees.
        let fills = |function| filled.get(&function).is_some_and(|&fields| fields >= 2);
        let sets_up = |Violation { bare, caller, .. }: &Violation| {
            fills(bare.function)
                || caller.calls.first().map_or_else(|| ascent.is_only_called_by(bare, fills), |call| fills(call.0))
        };
        violations.retain(|it| !(it.bare.writes && sets_up(it)));
        (violations, ascent.is_cut())
    }

    fn guarded_by(&self, ascent: &Ascent, uses: &[&'h Use<'a>]) -> GuardedBy<'h, 'a> {
        let shared = uses.iter().filter(|used| used.origin != Origin::Own && !self.index.joins_threads(used.function));
        let mut guards: Vec<_> = shared.filter_map(|&used| Some((used, ascent.guard(used)?))).collect();
        guards.sort_by_key(|guard| (!guard.0.writes, guard.1.len()));
        let holder = |guard: &(&Use, Vec<Point>)| Some(guard.1.last()?.0);
        let holders = guards.iter().filter_map(holder).collect();
        let writers = guards.iter().filter(|guard| guard.0.writes).filter_map(holder).collect();
        guards.truncate(self.budget.guards);
        GuardedBy { guards, holders, writers }
    }

    fn is_firm(&self, GuardedBy { holders, .. }: &GuardedBy, used: &Use) -> bool {
        // One holder is too little evidence for what a pointer leads to, and for what is set up once and then read.
        let is_slight = || used.datum.1.is_some() || holders.iter().any(|&it| self.raised_by(it).next().is_some());
        // What only the library's own short-lived threads lock is shared only while they run.
        (holders.len() > 1 || !is_slight()) && !holders.is_subset(&self.workers)
    }

    /// It is a violation if one function leaves the lock out, or a few among many. Where more do, it does not guard.
    fn violation(
        &self,
        ascent: &Ascent,
        lock: Class,
        guarded_by: &GuardedBy<'h, 'a>,
        uses: &[&'h Use<'a>],
    ) -> Option<Vec<Violation<'h, 'a>>> {
        let (mut violations, mut known) = (Vec::<Violation>::new(), FxHashMap::default());
        let mut bare: Vec<_> = uses.iter().filter(|used| !self.holds((used.function, used.inst), lock)).collect();
        bare.sort_by_key(|used| !used.writes);
        for &bare in bare {
            let key = (bare.function, bare.origin);
            for caller in known.entry(key).or_insert_with(|| ascent.unguarded_callers(key.0, key.1)).as_ref()? {
                if violations.iter().all(|violation| violation.caller.function != caller.function) {
                    violations.extend(self.meeting(guarded_by, bare, caller));
                }
                if violations.len() > self.budget.violations {
                    return None;
                }
            }
        }
        // One function's unguarded access shows in those that it calls, and in those that call it.
        let passes = |caller: &UnguardedCaller, function| {
            caller.calls.iter().chain(&caller.above).any(|point| point.0 == function)
        };
        let leads_to_all = |top: &Violation| {
            violations
                .iter()
                .all(|it| it.caller.function == top.caller.function || passes(&it.caller, top.caller.function))
        };
        let is_common = |call: &Point| violations.iter().all(|other| other.caller.calls.contains(call));
        let converge =
            violations.first()?.caller.calls.iter().any(is_common) && guarded_by.holders.len() >= 2 * violations.len();
        match violations.iter().position(leads_to_all).or(converge.then_some(0)) {
            Some(position) => Some(vec![violations.swap_remove(position)]),
            None => (guarded_by.holders.len() >= HOLDERS_PER_VIOLATION * violations.len()).then_some(violations),
        }
    }

    /// A guarded use that can run beside a bare one, unless that one has a reason of its own to be safe.
    fn meeting(
        &self,
        guarded_by: &GuardedBy<'h, 'a>,
        bare: &'h Use<'a>,
        caller: &UnguardedCaller,
    ) -> Option<Violation<'h, 'a>> {
        let way = [&[(bare.function, bare.inst)], &caller.calls[..], &caller.above[..]].concat();
        let (top, module) = (way[way.len() - 1].0, |id: EntityId| self.index.program.entities[id].module);
        let held: Vec<_> = way.iter().flat_map(|point| self.holders.of(point.0)).collect();
        // A thread of the library's own may read what it alone writes, and any code what it has just had loaded.
        let may_read =
            || self.callers.started.contains(&top) || way.iter().any(|&it| self.follows(it, &guarded_by.writers));
        // A program with one thread shows nothing of its own functions, but a library that is linked to it does.
        let is_single = self.index.is_main(top) && module(top) == module(caller.function);
        // A lock that has no class may be the same, and each element of an array may have its own.
        let may_guard = held.iter().any(|lock| lock.is_once || lock.classes.is_empty() || bare.is_indexed);
        if !bare.writes && may_read() || is_single || may_guard {
            return None;
        }
        let can_meet = |(guarded, guard): &&(&Use, Vec<Point>)| {
            let own = guard.iter().flat_map(|point| self.holders.classes_at(point.0, point.1));
            let outer = guard.last().and_then(|point| self.inherited[point.0].as_ref());
            let mut locks = own.chain(outer.into_iter().flatten().copied());
            (guarded.writes || bare.writes)
                && guard.iter().all(|point| point.0 != caller.function)
                && !locks.any(|class| held.iter().any(|lock| lock.classes.contains(&class)))
        };
        let (guarded, guard) = guarded_by.guards.iter().find(can_meet)?.clone();
        Some(Violation { bare, caller: caller.clone(), guarded, guard })
    }

    /// The code above a point calls one of these functions.
    fn follows(&self, (function, inst): Point, callees: &FxHashSet<EntityId>) -> bool {
        let mut earlier = self.readings[function].calls.iter().take_while(|call| call.inst < inst);
        earlier.any(|call| matches!(call.target, Target::Function(callee) if callees.contains(&callee)))
    }
}
