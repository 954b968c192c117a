//! Walks each function that deals with locks by itself, for any caller.

use super::class::Class;
use super::describe::Walked;
use super::firmware::unreleased::Unreleased;
use super::guarded_by::Setting;
use super::guarded_by::holders::Holder;
use super::hazard::{Hazard, Kept, Link};
use super::index::{LOCKS, UNLOCKS};
use super::log::{Log, Names};
use super::reuse::Renaming;
use super::state::{Exposure, Held, Mode, State};
use super::value::{Kind, Site, Value};
use super::walk::{Scope, Walk};
use super::{Search, cycles};
use crate::parallel;
use crate::program::EntityId;
use coretrace_ir::Scalar;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

/// A function that returns with other locks than it was called with.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Wrapper {
    /// How many such functions lie on the way from it to its lock.
    layers: u32,
    /// It counts how often the lock is asked for, and only the first and last requests reach the lock.
    pub counts: bool,
}

/// One class of lock is awaited while another is held.
#[derive(Serialize, Deserialize)]
pub struct Edge<'a> {
    root: EntityId,
    #[serde(borrow)]
    locks: [(Class<'a>, Mode); 2],
    held: Vec<Option<Class<'a>>>,
    /// The functions that are called with the first lock, on the way to the second.
    between: Vec<EntityId>,
    link: Link,
}

/// What the walk of one function has shown.
#[derive(Serialize, Deserialize)]
struct Surveyed<'a> {
    wrapper: Option<Wrapper>,
    #[serde(borrow)]
    holder: Holder<'a>,
    kept: Option<Hazard>,
    unreleased: Option<Unreleased>,
    handing: FxHashSet<EntityId>,
    hazards: Vec<Hazard>,
    edges: Vec<Edge<'a>>,
}

impl<'a> Surveyed<'a> {
    fn restore(bytes: &[u8], renaming: &Renaming<'a>) -> Option<Self> {
        let Surveyed { wrapper, holder, kept, unreleased, handing, hazards, edges } =
            postcard::from_bytes(bytes).ok()?;
        let rename = |Edge { root, locks: [outer, wanted], held, between, link }| {
            let held = held.into_iter().map(|class| class.map_or(Some(None), |class| renaming.class(class).map(Some)));
            Some(Edge {
                root: renaming.entity(root)?,
                locks: [(renaming.class(outer.0)?, outer.1), (renaming.class(wanted.0)?, wanted.1)],
                held: held.collect::<Option<_>>()?,
                between: renaming.entities(between)?,
                link,
            })
        };
        let edges = edges.into_iter().map(rename).collect::<Option<_>>()?;
        Some(Self {
            wrapper,
            holder: holder.renamed(renaming)?,
            kept,
            unreleased: unreleased.map_or(Some(None), |it| it.renamed(renaming).map(Some))?,
            handing: renaming.entities(handing)?,
            hazards,
            edges,
        })
    }
}

impl<'a> Search<'_, 'a> {
    /// Callees come first, so that a caller knows which of them it must follow.
    pub(super) fn survey_locks(&mut self) {
        let index = self.index;
        for level in index.levels() {
            let bears_on_locks = |callee: &EntityId| match index.is_users(*callee) {
                true => self.wrappers.get(callee).is_some_and(|wrapper| !wrapper.counts),
                false => index.reach[*callee] & (LOCKS | UNLOCKS) != 0,
            };
            let is_wanted = |&root: &EntityId| index.is_users(root) && index.callees[root].iter().any(bears_on_locks);
            let roots: Vec<_> = level.iter().copied().filter(is_wanted).collect();
            let survey = |&root: &EntityId| {
                self.reused((root, Scope::Function), |names| self.survey(root, names), Surveyed::restore)
            };
            for (&root, found) in roots.iter().zip(parallel::map(&roots, self.options.parallel, survey)) {
                match found {
                    Some(found) => self.absorb(root, found),
                    None => self.unfinished.push(root),
                }
            }
        }
    }

    fn absorb(&mut self, root: EntityId, found: Surveyed<'a>) {
        let Surveyed { wrapper, holder, kept, unreleased, handing, hazards, edges } = found;
        if wrapper.is_some_and(|wrapper| wrapper.counts) {
            self.counted_locks.extend(holder.locks.iter().flat_map(|lock| &lock.classes));
        }
        self.wrappers.extend(wrapper.map(|wrapper| (root, wrapper)));
        self.holders.0.insert(root, holder);
        self.kept.extend(kept.map(|kept| (root, kept)));
        self.unreleased.extend(unreleased.map(|it| (root, it)));
        self.handing.extend(handing);
        self.hazards.extend(hazards);
        self.edges.extend(edges);
    }

    fn survey(&self, root: EntityId, names: &mut Names<'a>) -> Option<Surveyed<'a>> {
        let index = self.index;
        let (body, budget) = (index.program.body(root)?, self.budget.function);
        let log = Walk::from(body, (Scope::Function, budget), index, &self.wrappers, names).ok()?;
        let walked = Walked { index, root, names, log: &log };
        let is_unbalanced = |(state, _): &(State, Value)| {
            !state.may_be_infeasible
                && (!state.lent.is_empty() || state.held.iter().any(|held| !self.is_explained(walked, held.site)))
        };
        let inner = index.callees[root].iter().filter_map(|callee| self.wrappers.get(callee));
        let layers = inner.filter(|it| !it.counts).map(|wrapper| wrapper.layers + 1).max().unwrap_or(1);
        let size = index.slice(body).size();
        let is_small = size <= budget.callee;
        let wraps =
            log.exits.iter().any(is_unbalanced) || is_small && log.exits.iter().any(|exit| exit.0.woken.is_some());
        let kept = self.kept_lock(walked);
        let counts = kept.is_none() && size <= budget.trivial && counts_requests(walked);
        let wrapper = (wraps && (counts || layers <= self.budget.wrappers)).then_some(Wrapper { layers, counts });
        let mut hazards = self.incidents(walked);
        hazards.extend(self.relocks(walked).filter(|_| kept.is_none()));
        let edges = self.edges(walked, kept.is_some());
        let unreleased =
            (index.firmware.is_some() && kept.is_none() && !counts).then(|| Unreleased::find(walked)).flatten();
        Some(Surveyed { wrapper, holder: Holder::new(walked), kept, unreleased, hazards, edges, handing: log.handing })
    }

    /// It does no more than take a lock for its caller.
    pub(super) fn is_wrapper(&self, function: EntityId) -> bool {
        self.wrappers.contains_key(&function) && !self.kept.contains_key(&function)
    }

    /// The lock that is taken here is kept by a function that is already reported for it.
    pub(super) fn is_explained(&self, walked: Walked, taken: Site) -> bool {
        walked.names.chain(taken).any(|step| self.kept.contains_key(&step.function))
    }

    pub(super) fn relocks(&self, walked: Walked) -> impl Iterator<Item = Hazard> {
        let is_certain = move |(context, first, _): &&(_, Held, _)| {
            !walked.log.first_locks.contains(context) && !self.is_explained(walked, first.site)
        };
        walked.log.relocks.iter().filter(is_certain).map(move |&(_, first, again)| {
            let [since, again] = [first.site, again].map(|site| walked.outside(site, |it| self.is_only_wrapper(it)));
            Hazard::Relock { lock: walked.lock_name(first.lock), first: walked.place(since), again: walked.spot(again) }
        })
    }

    pub(super) fn is_only_wrapper(&self, function: EntityId) -> bool {
        let is_small = |body| self.index.slice(body).size() <= self.budget.function.trivial;
        self.is_wrapper(function) && self.index.program.body(function).is_none_or(is_small)
    }

    fn kept_lock(&self, walked: Walked) -> Option<Hazard> {
        let Log { exits, released, borrows, .. } = walked.log;
        let result = self.index.program.entities[walked.root].symbol.body()?.result;
        let is_kept = |(state, value): &(State, Value), held: &Held| {
            let lacks = |exit: &&(State, Value)| exit.0.held.iter().all(|other| other.lock != held.lock);
            let others: Vec<_> = exits.iter().filter(lacks).map(|exit| exit.1).collect();
            held.mode != Mode::Once
                && released.contains(&held.lock)
                && held.exposure != Exposure::Last
                && !others.is_empty()
                && !tells_caller(result, *value, &others)
                && !state.memory.cells().any(|(_, cell)| cell.value == held.lock)
                && !self.is_explained(walked, held.site)
                && !walked.names.lock_classes(held.lock).iter().any(|class| self.counted_locks.contains(class))
        };
        let mut sure =
            exits.iter().filter(|exit| !exit.0.may_be_infeasible && !borrows && !self.index.is_main(walked.root));
        let (state, held) = sure.find_map(|exit| Some((&exit.0, exit.0.held.iter().find(|it| is_kept(exit, it))?)))?;
        Some(walked.kept(held, Kept::OnReturn(state.returned.map(|site| walked.place(site)))))
    }

    /// A lock that the function keeps by mistake makes no order.
    fn edges(&self, walked: Walked<'_, 'a>, keeps: bool) -> Vec<Edge<'a>> {
        let class = |held: &Held| walked.names.lock_classes(held.lock).pop();
        let is_kept = |lock| keeps && walked.log.exits.iter().flat_map(|exit| &exit.0.held).any(|it| it.lock == lock);
        let (mut edges, mut seen) = (Vec::new(), FxHashSet::default());
        for nesting in walked.log.nestings.iter().filter(|nesting| !is_kept(nesting.outer.lock)) {
            let pair = [nesting.outer.lock, nesting.wanted.lock];
            let Some([outer, wanted]) = walked.names.distinct_classes(pair) else { continue };
            let gates = nesting.at.held.iter().filter(|held| held.mode != Mode::Shared);
            let held: Vec<_> = gates.map(|held| if held.lock == pair[0] { Some(outer) } else { class(held) }).collect();
            let locks = [(outer, nesting.outer.mode), (wanted, nesting.wanted.mode)];
            let is_below =
                |function: &EntityId| walked.names.chain(nesting.outer.site).all(|step| step.function != *function);
            let between: Vec<_> =
                walked.names.chain(nesting.wanted.site).map(|step| step.function).filter(is_below).collect();
            if !self.is_explained(walked, nesting.outer.site)
                && seen.insert((locks, held.clone(), between.last().copied()))
            {
                let link = walked.link(nesting, |it| self.is_only_wrapper(it));
                edges.push(Edge { root: walked.root, locks, held, between, link });
            }
        }
        edges
    }

    /// Cycles among functions that callers outside the program may run at once.
    pub(super) fn note_class_cycles(&mut self, Setting { inherited, tearing }: &Setting<'a>) {
        let mut edges = std::mem::take(&mut self.edges);
        edges.retain_mut(|edge| {
            let outer = inherited[edge.root].iter().flatten().filter(|&&it| edge.locks.iter().all(|own| own.0 != it));
            edge.held.extend(outer.copied().map(Some).collect::<Vec<_>>());
            // A reference that is dropped under a lock is seldom the last.
            inherited[edge.root].is_some() && !edge.between.iter().any(|function| tearing.contains(function))
        });
        let ends: Vec<_> = edges.iter().map(|edge| (edge.locks[0].0, edge.locks[1].0)).collect();
        let fits = |a: usize, b: usize, follows: bool| {
            let (a, b) = (&edges[a], &edges[b]);
            let blocks = !follows || (a.locks[1].1, b.locks[0].1) != (Mode::Shared, Mode::Shared);
            blocks && !a.held.iter().any(|class| b.held.contains(class))
        };
        let found = cycles::find(&ends, fits);
        self.cut.extend(found.cut_at.map(|edge| (edges[edge].root, cycles::CUT.to_owned())));
        for cycle in found.cycles {
            let links = cycle.iter().map(|&edge| edges[edge].link.clone()).collect();
            self.hazards.push(Hazard::Cycle { links, shown: false });
        }
    }
}

impl Walked<'_, '_> {
    /// The root keeps a lock or a mask that it has taken.
    pub(super) fn kept(self, held: &Held, kept: Kept) -> Hazard {
        let (lock, taken) = (self.lock_name(held.lock), self.spot(self.outside(held.site, |_| true)));
        let function = self.function(self.root);
        match self.names.atoms.kind(held.lock) {
            Kind::Mask(_) => Hazard::LeftMasked { mask: lock, taken, function, kept },
            _ => Hazard::KeptLock { lock, taken, function, kept },
        }
    }
}

/// Whether the function steps a counter, and leaves the locks as they were on only some of the paths that do.
fn counts_requests(Walked { names, log, .. }: Walked) -> bool {
    let steps = |state: &&State| {
        state.memory.cells().any(|(atom, cell)| {
            let place = Value { atom, offset: cell.start };
            cell.value.offset.abs() == 1
                && matches!(names.atoms.kind(cell.value), Kind::Content(old, _) if old == place)
        })
    };
    let is_balanced = |state: &&State| state.held.is_empty() && state.lent.is_empty();
    let (balanced, other): (Vec<_>, Vec<_>) = log.exits.iter().map(|exit| &exit.0).partition(is_balanced);
    other.iter().any(steps) && balanced.iter().any(|state| state.memory.size() > 0)
}

/// Whether the result of the path that keeps the lock is one of success, which no path that releases it gives.
fn tells_caller(result: Option<Scalar>, kept: Value, others: &[Value]) -> bool {
    match (result, kept.constant()) {
        _ if others.contains(&kept) => false,
        (Some(Scalar::Pointer), None) => others.iter().all(|&other| other == Value::ZERO),
        (Some(Scalar::Int(1)), Some(1)) => true,
        (Some(Scalar::Int(2..)), Some(0)) => {
            others.iter().all(|other| other.constant().is_some_and(|it| !(0..=1).contains(&it)))
        }
        (Some(Scalar::Int(_)), None) => others.iter().all(|other| other.constant().is_some_and(|it| it < 0)),
        _ => false,
    }
}
