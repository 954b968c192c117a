//! Goes up from the uses of data to the callers that hold one lock, and to the entry points that do not.
//!
//! The call graph is kept bipartite: callers lead to a target, and a target to its functions. Many calls through a pointer
//! that many functions reach thus cost their sum, and one lock's search is linear in the program.

use super::Inference;
use super::uses::{Origin, Target, Use};
use crate::program::EntityId;
use crate::threads::class::Class;
use coretrace_ir::{InstId, Linkage, Table};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use std::cell::Cell;
use std::collections::VecDeque;

coretrace_ir::ids! {
    /// A function, with where it has the object from.
    NodeId,
    /// What some calls name, with where its functions have the object from.
    TargetId,
}

/// An instruction of a function.
pub type Point = (EntityId, InstId);

struct Node {
    function: EntityId,
    origin: Origin,
    /// The targets that lead to it, and those that it calls.
    above: SmallVec<[TargetId; 2]>,
    below: Vec<(TargetId, InstId)>,
    /// The next step on the shortest way up to a holder of the lock, and to an entry point.
    locked: Option<Way>,
    open: Option<Way>,
}

/// The calls of one target.
#[derive(Default)]
struct Calls {
    /// The first that holds the lock.
    holder: Option<Point>,
    is_indirect: bool,
    /// The first of each caller that does not. In the end only those stay to which an entry point leads without it.
    callers: Vec<(NodeId, InstId)>,
    callees: SmallVec<[NodeId; 2]>,
}

#[derive(Clone, Copy)]
enum Way {
    Through(NodeId, InstId, Length),
    Holder(Point, Length),
    Entry,
}

/// The calls on a way, and how many of them go through pointers.
#[derive(Clone, Copy, Default)]
struct Length {
    calls: u32,
    indirect: u32,
}

impl Length {
    fn and(self, next: &Calls) -> Self {
        Self { calls: self.calls + 1, indirect: self.indirect + u32::from(next.is_indirect) }
    }
}

impl Way {
    fn length(self) -> Length {
        match self {
            Self::Through(.., length) | Self::Holder(_, length) => length,
            Self::Entry => Length::default(),
        }
    }
}

impl Node {
    /// Pointers' targets are over-approximated, so in a large program some long way leads from any lock to any function.
    fn has_likely_holder(&self) -> bool {
        let to_entry = self.open.map_or(0, |way| way.length().calls);
        self.locked.map(Way::length).is_some_and(|way| way.indirect < 2 || way.calls <= 2 * to_entry)
    }
}

pub struct Ascent<'h, 'a> {
    inference: &'h Inference<'h, 'a>,
    lock: Class<'a>,
    nodes: Table<NodeId, Node>,
    known: FxHashMap<(EntityId, Origin), Option<NodeId>>,
    calls: Table<TargetId, Calls>,
    targets: FxHashMap<(Target, Origin), TargetId>,
    /// What is left of the budget. `None` once more has been asked for.
    steps: Cell<Option<usize>>,
}

/// A function that is never called with the lock, and from which the data is used.
#[derive(Clone)]
pub struct UnguardedCaller {
    /// The calls from the user of the data up to that function, and on to an entry point.
    pub calls: Vec<Point>,
    pub above: Vec<Point>,
    pub function: EntityId,
}

impl<'h, 'a> Ascent<'h, 'a> {
    /// The nearest callers come first, and those that lie beyond `steps` count for neither side.
    pub(super) fn new(inference: &'h Inference<'h, 'a>, lock: Class<'a>, uses: &[&Use], steps: usize) -> Self {
        let mut ascent = Self {
            inference,
            lock,
            nodes: Table::default(),
            known: FxHashMap::default(),
            calls: Table::default(),
            targets: FxHashMap::default(),
            steps: Cell::new(Some(steps)),
        };
        for used in uses.iter().filter(|used| !inference.holds((used.function, used.inst), lock)) {
            ascent.node(used.function, used.origin);
        }
        let mut next = NodeId(0);
        while let Some(&Node { function, origin, .. }) = ascent.nodes.get(next).filter(|_| !ascent.is_cut()) {
            if inference.callers.is_entry(function) && !inference.callers.is_hook(function, lock) {
                ascent.nodes[next].open = Some(Way::Entry);
            }
            for target in inference.callers.targets_of(function) {
                if ascent.spend().is_none() {
                    break;
                }
                let target = ascent.target(target, origin);
                let (node, calls) = (&mut ascent.nodes[next], &mut ascent.calls[target]);
                node.locked = node.locked.or(calls.holder.map(|at| Way::Holder(at, Length::default().and(calls))));
                node.above.push(target);
                calls.callees.push(next);
            }
            next.0 += 1;
        }
        ascent.spread(|node| &mut node.locked);
        ascent.spread(|node| &mut node.open);
        for target in ascent.calls.ids() {
            ascent.calls[target].callers.retain(|caller| ascent.nodes[caller.0].open.is_some());
        }
        ascent
    }

    /// Goes through the target's calls when it is first met.
    fn target(&mut self, target: Target, origin: Origin) -> TargetId {
        if let Some(&id) = self.targets.get(&(target, origin)) {
            return id;
        }
        let id = self.calls.push(Calls { is_indirect: matches!(target, Target::Slot(_)), ..Calls::default() });
        self.targets.insert((target, origin), id);
        for &(caller, site) in self.inference.callers.of_target(target) {
            if self.spend().is_none() {
                break;
            }
            let origin = match origin {
                Origin::Parameter(index) => site.arguments.get(usize::from(index)).copied().unwrap_or(Origin::Own),
                _ => origin,
            };
            if self.inference.holds((caller, site.inst), self.lock) {
                self.calls[id].holder.get_or_insert((caller, site.inst));
            } else if let Some(above) = self.node(caller, origin)
                && self.nodes[above].below.last().is_none_or(|last| last.0 != id)
            {
                self.calls[id].callers.push((above, site.inst));
                self.nodes[above].below.push((id, site.inst));
            }
        }
        id
    }

    fn spend(&self) -> Option<usize> {
        self.steps.set(self.steps.get().and_then(|steps| steps.checked_sub(1)));
        self.steps.get()
    }

    pub fn is_cut(&self) -> bool {
        self.steps.get().is_none()
    }

    fn node(&mut self, function: EntityId, origin: Origin) -> Option<NodeId> {
        let node = || Node { function, origin, above: SmallVec::new(), below: vec![], locked: None, open: None };
        let add = || (!self.inference.is_excused(function, origin, self.lock)).then(|| self.nodes.push(node()));
        *self.known.entry((function, origin)).or_insert_with(add)
    }

    fn spread(&mut self, way: fn(&mut Node) -> &mut Option<Way>) {
        let mut pending: VecDeque<_> = self.nodes.ids().filter(|&id| way(&mut self.nodes[id]).is_some()).collect();
        let mut is_passed: Table<TargetId, bool> = vec![false; self.calls.len()].into();
        while let Some(id) = pending.pop_front() {
            let length = way(&mut self.nodes[id]).map_or(Length::default(), Way::length);
            for at in 0..self.nodes[id].below.len() {
                let (target, inst) = self.nodes[id].below[at];
                if std::mem::replace(&mut is_passed[target], true) {
                    continue;
                }
                for &callee in &self.calls[target].callees {
                    if way(&mut self.nodes[callee]).is_none() {
                        *way(&mut self.nodes[callee]) = Some(Way::Through(id, inst, length.and(&self.calls[target])));
                        pending.push_back(callee);
                    }
                }
            }
        }
    }

    /// The calls on a way, if there is one. Only a long one is charged for.
    fn follow(&self, mut id: NodeId, way: fn(&Node) -> Option<Way>) -> Option<Vec<Point>> {
        let mut calls = Vec::new();
        loop {
            match way(&self.nodes[id])? {
                Way::Through(above, inst, _) if calls.len() < self.inference.budget.calls || self.spend().is_some() => {
                    calls.push((self.nodes[above].function, inst));
                    id = above;
                }
                Way::Holder(point, _) => return Some([calls, vec![point]].concat()),
                _ => return Some(calls),
            }
        }
    }

    /// The way from a use up to where the lock is held, which is its last point.
    pub fn guard(&self, used: &Use) -> Option<Vec<Point>> {
        let mut way = vec![(used.function, used.inst)];
        if !self.inference.holds(way[0], self.lock) {
            way.extend(self.follow((*self.known.get(&(used.function, used.origin))?)?, |node| node.locked)?);
        }
        // Another lock that is taken nearer to the use is what guards it.
        let (&last, below) = way.split_last()?;
        let is_nearest = below.iter().all(|point| self.inference.holders.at(point.0, point.1).next().is_none());
        (is_nearest && self.inference.holds(last, self.lock)).then_some(way)
    }

    fn open_callers(&self, node: &Node) -> impl Iterator<Item = &(NodeId, InstId)> {
        node.above.iter().flat_map(|&target| &self.calls[target].callers)
    }

    /// Whether every way to a use without the lock leads through a caller of its function that passes the test.
    pub fn is_only_called_by(&self, used: &Use, test: impl Fn(EntityId) -> bool) -> bool {
        let Some(&Some(id)) = self.known.get(&(used.function, used.origin)) else { return false };
        let node = &self.nodes[id];
        matches!(node.open, Some(Way::Through(..)))
            && self.open_callers(node).all(|caller| test(self.nodes[caller.0].function))
    }

    /// `None` if so many ways lead to the function without the lock that it is not taken to guard, or if the budget ends.
    pub fn unguarded_callers(&self, function: EntityId, origin: Origin) -> Option<Vec<UnguardedCaller>> {
        let start = self.known.get(&(function, origin)).copied().flatten().filter(|&id| self.nodes[id].open.is_some());
        let Some(start) = start else { return Some(Vec::new()) };
        match self.blame(start, |node| node.locked.is_some()) {
            None if !self.nodes[start].has_likely_holder() => self.blame(start, Node::has_likely_holder),
            found => found,
        }
    }

    /// Goes up past each function that leaves the lock to its callers.
    fn blame(&self, start: NodeId, has_holder: fn(&Node) -> bool) -> Option<Vec<UnguardedCaller>> {
        // Each function that is reached, with the position here of its callee, and the call.
        let mut reached: Vec<(NodeId, Option<(usize, Point)>)> = vec![(start, None)];
        let (mut seen, mut found) = (FxHashSet::from_iter([start]), Vec::new());
        let (mut next, mut ways, most) = (0, 1, self.inference.budget.calls);
        while let Some(&(id, call)) = reached.get(next) {
            next += 1;
            let node = &self.nodes[id];
            let open = || self.open_callers(node);
            let is_entry = matches!(node.open, Some(Way::Entry));
            // A helper's unguarded access is that of the one function that calls it.
            let is_helper = || {
                let symbol = self.inference.index.program.entities[node.function].symbol;
                symbol.linkage != Linkage::External
                    && !symbol.address_taken
                    && open().all(|caller| Some(caller.0) == open().next().map(|first| first.0))
            };
            if is_entry || !has_holder(node) && !is_helper() {
                let above = self.follow(id, |node| node.open).unwrap_or_default();
                let down = std::iter::successors(call, |call| reached[call.0].1);
                let mut calls: Vec<_> = down.map(|call| call.1).collect();
                calls.reverse();
                found.push(UnguardedCaller { calls, above, function: node.function });
                if !has_holder(node) {
                    continue;
                }
            }
            let before = reached.len();
            for &(caller, inst) in open().filter(|caller| seen.insert(caller.0)).take(most + 1) {
                reached.push((caller, Some((next - 1, (self.nodes[caller].function, inst)))));
            }
            ways += (reached.len() - before).saturating_sub(1);
            if ways > most || next > most && self.spend().is_none() {
                return None;
            }
        }
        Some(found)
    }
}
