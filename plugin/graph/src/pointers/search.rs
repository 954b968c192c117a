//! Follows the points-to graph from a function's address to the calls that it can reach.

use super::graph::{Node, Successors};
use crate::link::Id;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::VecDeque;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    None,
    /// What passes it may have been meant for another type of call.
    Vague,
    /// The same, for a cast between structs that do not begin alike. What has passed a vague node does not pass it too.
    Unlike,
    /// So many reach it that one search from it serves them all.
    Shared,
    Site(u32),
    Library(u32),
}

pub const VAGUE: [Role; 2] = [Role::Vague, Role::Unlike];

/// What the search from one node meets.
#[derive(Default)]
pub struct Reached {
    pub sites: Vec<usize>,
    pub libraries: Vec<Id>,
    pub vague: Vec<Node>,
    pub shared: Vec<Node>,
}

/// A bit for each of the searches that are made at once. Most of them go through the same large part of the graph.
type Searches = u128;

pub struct Search {
    successors: Successors,
    roles: Vec<Role>,
    /// The searches that have come to each node, and whether it has yet to pass some on.
    seen: Vec<Searches>,
    is_waiting: Vec<bool>,
    beyond: FxHashMap<Node, Reached>,
}

impl Search {
    pub fn new(successors: Successors, roles: Vec<Role>) -> Self {
        let (seen, is_waiting) = (vec![0; roles.len()], vec![false; roles.len()]);
        Self { seen, is_waiting, successors, roles, beyond: FxHashMap::default() }
    }

    /// For each start, what lies before any vague node, but for the sites beyond a shared one. The shared and the vague
    /// nodes that it gives are explored.
    pub fn near(&mut self, starts: &[Node]) -> Vec<Reached> {
        let mut all = self.each(starts, &[Role::Vague, Role::Unlike, Role::Shared]);
        self.explore(all.iter().flat_map(|reached| &reached.shared));
        for reached in &mut all {
            for &node in &reached.shared {
                let Reached { libraries, vague, .. } = self.beyond(node);
                reached.libraries.extend(libraries);
                reached.vague.extend(vague);
            }
            reached.vague.sort_unstable();
            reached.vague.dedup();
        }
        self.explore(all.iter().flat_map(|reached| &reached.vague));
        all
    }

    fn each(&mut self, starts: &[Node], stops: &[Role]) -> Vec<Reached> {
        let mut all = Vec::from_iter(starts.iter().map(|_| Reached::default()));
        let width = Searches::BITS as usize;
        for (starts, all) in starts.chunks(width).zip(all.chunks_mut(width)) {
            for node in self.spread(starts, stops) {
                let (mut searches, role) = (std::mem::take(&mut self.seen[node as usize]), self.roles[node as usize]);
                let note: fn(&mut Reached, usize) = match role {
                    Role::Site(_) => |reached, site| reached.sites.push(site),
                    Role::Library(_) => |reached, id| reached.libraries.push(id),
                    _ if !stops.contains(&role) => continue,
                    Role::Shared => |reached, node| reached.shared.push(node as Node),
                    _ => |reached, node| reached.vague.push(node as Node),
                };
                let what = if let Role::Site(number) | Role::Library(number) = role { number } else { node };
                while searches != 0 {
                    note(&mut all[searches.trailing_zeros() as usize], what as usize);
                    searches &= searches - 1;
                }
            }
        }
        all
    }

    /// Marks in `seen` where the search from each start comes. Returns the nodes that any does.
    fn spread(&mut self, starts: &[Node], stops: &[Role]) -> Vec<Node> {
        let Self { successors, roles, seen, is_waiting, .. } = self;
        let (mut met, mut waiting) = (Vec::new(), VecDeque::new());
        let mut arrivals = Vec::from_iter(starts.iter().enumerate().map(|(bit, &start)| (start, 1 << bit)));
        loop {
            for (node, searches) in arrivals.drain(..) {
                let at = node as usize;
                if searches & !seen[at] != 0 {
                    met.extend((seen[at] == 0).then_some(node));
                    seen[at] |= searches;
                    if !stops.contains(&roles[at]) && !std::mem::replace(&mut is_waiting[at], true) {
                        waiting.push_back(node);
                    }
                }
            }
            let Some(node) = waiting.pop_front() else { return met };
            is_waiting[node as usize] = false;
            arrivals.extend(successors.of(node).iter().map(|&next| (next, seen[node as usize])));
        }
    }

    pub fn is_vague(&self, node: Node) -> bool {
        VAGUE.contains(&self.roles[node as usize])
    }

    /// Finds what lies [beyond](Self::beyond) each of these nodes.
    pub fn explore<'n>(&mut self, nodes: impl IntoIterator<Item = &'n Node>) {
        let mut new: Vec<_> = FxHashSet::from_iter(nodes).into_iter().copied().collect();
        new.retain(|node| !self.beyond.contains_key(node));
        let unlike: Vec<_> = new.extract_if(.., |node| self.roles[*node as usize] == Role::Unlike).collect();
        let vague: Vec<_> = new.extract_if(.., |node| self.is_vague(*node)).collect();
        for (starts, stops) in [(unlike, &[][..]), (vague, &[Role::Unlike]), (new, &VAGUE)] {
            let reached = self.each(&starts, stops);
            self.beyond.extend(starts.into_iter().zip(reached));
        }
    }

    /// All that lies beyond a vague node, or what lies between a shared one and the vague ones, once it is explored.
    pub fn beyond(&self, node: Node) -> &Reached {
        &self.beyond[&node]
    }

    /// For each start, whether it reaches each of so many sites.
    pub fn marks<const N: usize>(&mut self, starts: [Node; N], stops: &[Role], count: usize) -> [Vec<bool>; N] {
        let mut marks = starts.map(|_| vec![false; count]);
        for (reached, marks) in self.each(&starts, stops).into_iter().zip(&mut marks) {
            reached.sites.into_iter().for_each(|site| marks[site] = true);
        }
        marks
    }
}
