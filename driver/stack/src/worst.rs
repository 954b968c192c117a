//! The deepest path from each node, and whether it is a bound.

use crate::cycles::{Components, components};
use crate::graph::{Edge, Gap, Graph, Node};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// In a cycle of at most this many nodes, a path through all of them is sought from each.
const SMALL_CYCLE: usize = 24;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Bound {
    /// No run takes more.
    #[default]
    Bounded,
    /// Something of unknown size is left out.
    AtLeast,
    /// Recursion or a block of variable size has no known limit.
    Unbounded,
}

/// A node on a path, and the edge by which the path leaves it.
#[derive(Clone, Copy, Debug)]
pub struct Hop {
    pub node: usize,
    pub edge: Option<Edge>,
    pub times: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Worst {
    pub bytes: u64,
    pub bound: Bound,
    pub is_assumed: bool,
    /// The path goes on with that of the node that the last of these leads to.
    hops: Vec<Hop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cycle {
    None,
    /// Of tail calls alone, which take no stack.
    Free,
    /// By stated depths, which add up to this.
    Limited(u64),
    Endless,
}

pub struct Solution {
    pub worst: Vec<Worst>,
    pub components: Components,
    /// For each component.
    pub cycles: Vec<Cycle>,
}

/// The most bytes from a node on, and the edge that leads there.
type Best = (u64, Option<Edge>);

fn is_free(edge: &Edge) -> bool {
    edge.is_tail && edge.depth == 0
}

pub fn solve(graph: &Graph) -> Solution {
    let components = components(graph.nodes.len(), |node| graph.nodes[node].edges.iter().map(|edge| edge.to));
    let (mut worst, mut cycles) = (vec![Worst::default(); graph.nodes.len()], Vec::new());
    for (index, members) in components.members.iter().enumerate() {
        let (mut bound, mut is_assumed, mut is_cycle) = (Bound::Bounded, false, false);
        let mut exits = Vec::with_capacity(members.len());
        for node in members.iter().map(|&member| &graph.nodes[member]) {
            let own = |gap: &Gap| match gap {
                Gap::Unset(_) | Gap::Premise(_) => Bound::Bounded,
                Gap::Block(_) => Bound::Unbounded,
                Gap::External | Gap::OpenCall(_) | Gap::Doubt(_) => Bound::AtLeast,
            };
            bound = node.gaps.iter().map(own).fold(bound, Bound::max);
            is_assumed |= node.is_assumed || node.gaps.iter().any(|gap| matches!(gap, Gap::Unset(_) | Gap::Premise(_)));
            let mut best: Best = (node.frame, None);
            for &edge in &node.edges {
                let (callee, is_inner) = (&worst[edge.to], components.of[edge.to] == index);
                (bound, is_assumed) = (bound.max(callee.bound), is_assumed || callee.is_assumed);
                is_cycle |= is_inner;
                let bytes = edge.depth.saturating_add(callee.bytes);
                best = if !is_inner && bytes > best.0 { (bytes, Some(edge)) } else { best };
            }
            exits.push(best);
        }
        let (cycle, paths) = match is_cycle {
            true => Ring::new(graph, members, exits).solve(),
            false => (Cycle::None, vec![(exits[0].0, vec![Hop { node: members[0], edge: exits[0].1, times: 1 }])]),
        };
        bound = if cycle == Cycle::Endless { Bound::Unbounded } else { bound };
        cycles.push(cycle);
        for (&member, (bytes, hops)) in members.iter().zip(paths) {
            worst[member] = Worst { bytes, bound, is_assumed, hops };
        }
    }
    Solution { worst, components, cycles }
}

impl Solution {
    pub fn cycle_of(&self, node: usize) -> Cycle {
        self.cycles[self.components.of[node]]
    }

    pub fn path(&self, node: usize) -> impl Iterator<Item = Hop> {
        let next = |&node: &usize| self.worst[node].hops.last()?.edge.map(|edge| edge.to);
        std::iter::successors(Some(node), next).flat_map(|node| self.worst[node].hops.iter().copied())
    }
}

/// One component that has a cycle. Its nodes are numbered from zero here.
struct Ring<'g> {
    members: &'g [usize],
    nodes: Vec<&'g Node>,
    inner: Vec<Vec<(usize, Edge)>>,
    /// The worst that each does without a call within the component.
    exits: Vec<Best>,
}

/// The most bytes from a node, and the next node in the ring with the edge to it.
type Route = Option<(u64, Option<(usize, Edge)>)>;

type Path = (u64, Vec<Hop>);

impl<'g> Ring<'g> {
    fn new(graph: &'g Graph, members: &'g [usize], exits: Vec<Best>) -> Self {
        let places: FxHashMap<_, _> = members.iter().copied().zip(0..).collect();
        let nodes: Vec<_> = members.iter().map(|&member| &graph.nodes[member]).collect();
        let inner = |node: &&Node| node.edges.iter().filter_map(|edge| Some((*places.get(&edge.to)?, *edge))).collect();
        Self { members, inner: nodes.iter().map(inner).collect(), nodes, exits }
    }

    fn solve(&self) -> (Cycle, Vec<Path>) {
        let mut depths: Vec<_> = self.nodes.iter().map(|node| node.stated_depth).collect();
        let (mut order, mut endless) = self.cut(&depths);
        if endless.iter().any(|&node| self.nodes[node].implied_depth.is_some()) {
            // The function with the stated depth has been inlined in some of these.
            endless.iter().for_each(|&node| depths[node] = self.nodes[node].implied_depth);
            (order, endless) = self.cut(&depths);
        }
        if !endless.is_empty() {
            return (Cycle::Endless, self.least());
        }
        let total = depths.iter().flatten().sum();
        (if total == 0 { Cycle::Free } else { Cycle::Limited(total) }, self.limited(&depths, &order))
    }

    /// Drops the calls of the nodes that have a depth. Gives the components that are left, and the nodes of those that
    /// can still grow the stack.
    fn cut(&self, depths: &[Option<u64>]) -> (Vec<Vec<usize>>, Vec<usize>) {
        let kept = |node: usize| self.inner[node].iter().filter(|(to, _)| depths[*to].is_none());
        let Components { members, of } = components(self.nodes.len(), |node| kept(node).map(|call| call.0));
        let grows = |&node: &usize| kept(node).any(|(to, edge)| of[*to] == of[node] && !is_free(edge));
        let endless = members.iter().filter(|group| group.iter().any(grows)).flatten().copied().collect();
        (members, endless)
    }

    /// Extends the routes backwards over the calls that `cut` keeps.
    fn longest(&self, mut routes: Vec<Route>, depths: &[Option<u64>], order: &[Vec<usize>]) -> Vec<Route> {
        for group in order {
            let mut is_changed = true;
            while std::mem::take(&mut is_changed) {
                for &node in group {
                    for &(to, edge) in self.inner[node].iter().filter(|(to, _)| depths[*to].is_none()) {
                        let bytes = routes[to].map(|route| route.0.saturating_add(edge.depth));
                        if bytes > routes[node].map(|route| route.0) {
                            routes[node] = bytes.map(|bytes| (bytes, Some((to, edge))));
                            is_changed = group.len() > 1;
                        }
                    }
                }
            }
        }
        routes
    }

    /// A path is a way to the first node with a depth, then turns from one such node to the next, then a way out.
    fn limited(&self, depths: &[Option<u64>], order: &[Vec<usize>]) -> Vec<Path> {
        let entering = |node: usize| {
            let calls = self.inner[node].iter().filter(|(to, _)| depths[*to].is_some());
            calls.max_by_key(|(_, edge)| edge.depth).map(|&(to, edge)| (edge.depth, Some((to, edge))))
        };
        let turns = self.longest((0..self.nodes.len()).map(entering).collect(), depths, order);
        let ways_out = self.longest(self.exits.iter().map(|exit| Some((exit.0, None))).collect(), depths, order);
        let bytes = |routes: &[Route], node: usize| routes[node].map_or(0, |route| route.0);
        let hops = |routes: &[Route], start: usize, times: u64| {
            let next = |&node: &usize| routes[node]?.1.map(|step| step.0).filter(|&to| depths[to].is_none());
            let hop = |node: usize| {
                let edge = routes[node].and_then(|route| route.1).map(|step| step.1).or(self.exits[node].1);
                Hop { node: self.members[node], edge, times }
            };
            std::iter::successors(Some(start), next).map(hop).filter(|_| times > 0).collect::<Vec<_>>()
        };
        let counted: Vec<_> = (0..self.nodes.len()).filter_map(|node| Some((node, depths[node]?))).collect();
        let gain = |&node: &usize| i128::from(bytes(&ways_out, node)) - i128::from(bytes(&turns, node));
        let last = counted.iter().map(|counted| counted.0).max_by_key(gain);
        let round = last.map(|last| {
            let (mut sum, mut path) = (bytes(&ways_out, last), Vec::new());
            for &(node, depth) in &counted {
                let times = depth - u64::from(node == last);
                sum = sum.saturating_add(bytes(&turns, node).saturating_mul(times));
                path.extend(hops(&turns, node, times));
            }
            (sum, [path, hops(&ways_out, last, 1)].concat())
        });
        let from = |node: usize| {
            let around = round.as_ref().map(|(sum, path)| match depths[node] {
                Some(_) => (*sum, path.clone()),
                None => (sum.saturating_add(bytes(&turns, node)), [&hops(&turns, node, 1)[..], path].concat()),
            });
            let direct = bytes(&ways_out, node);
            around.filter(|around| around.0 > direct).unwrap_or_else(|| (direct, hops(&ways_out, node, 1)))
        };
        (0..self.nodes.len()).map(from).collect()
    }

    /// With no bound to give, a path from each node that repeats none.
    fn least(&self) -> Vec<Path> {
        let count = self.nodes.len();
        let hop = |node: usize, edge| Hop { node: self.members[node], edge, times: 1 };
        if count <= SMALL_CYCLE {
            return (0..count).map(|node| self.descend(node, &mut vec![None; count])).collect();
        }
        // Each takes the shortest way to the node with the worst exit.
        let mut callers = vec![Vec::new(); count];
        for (node, calls) in self.inner.iter().enumerate() {
            calls.iter().for_each(|&(to, edge)| callers[to].push((node, edge)));
        }
        let mut paths: Vec<_> =
            (0..count).map(|node| (self.exits[node].0, vec![hop(node, self.exits[node].1)])).collect();
        let deepest = (0..count).max_by_key(|&node| self.exits[node].0).unwrap_or(0);
        let (mut queue, mut seen) = (VecDeque::from([deepest]), vec![false; count]);
        seen[deepest] = true;
        while let Some(callee) = queue.pop_front() {
            for &(node, edge) in callers[callee].iter().filter(|(node, _)| !std::mem::replace(&mut seen[*node], true)) {
                paths[node] = (paths[callee].0.saturating_add(edge.depth), vec![hop(node, Some(edge))]);
                queue.push_back(node);
            }
        }
        paths
    }

    /// A search that ignores the calls back into the nodes that it is still in, whose entries are empty.
    fn descend(&self, node: usize, known: &mut [Option<Path>]) -> Path {
        if let Some(path) = &known[node] {
            return path.clone();
        }
        known[node] = Some((0, Vec::new()));
        let hop = |edge| Hop { node: self.members[node], edge, times: 1 };
        let mut best = (self.exits[node].0, vec![hop(self.exits[node].1)]);
        for &(to, edge) in &self.inner[node] {
            let (bytes, rest) = self.descend(to, known);
            if !rest.is_empty() && bytes.saturating_add(edge.depth) > best.0 {
                best = (bytes.saturating_add(edge.depth), [vec![hop(Some(edge))], rest].concat());
            }
        }
        known[node] = Some(best.clone());
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Every path that keeps to the stated depths.
    fn exhaustive(graph: &Graph, node: usize, left: &mut [u64]) -> u64 {
        let Some(fewer) = left[node].checked_sub(1) else { return 0 };
        left[node] = fewer;
        let mut most = graph.nodes[node].frame;
        for edge in &graph.nodes[node].edges {
            most = most.max(edge.depth + exhaustive(graph, edge.to, left));
        }
        left[node] = fewer + 1;
        most
    }

    #[test]
    fn no_path_exceeds_a_bound_and_each_path_adds_up_to_its_figure() {
        let mut seed = 1u64;
        let mut below = |limit: u64| {
            seed = seed.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
            (seed >> 33) % limit
        };
        let mut limited = 0;
        for _ in 0..1500 {
            let mut graph = Graph::default();
            for _ in 0..5 {
                let frame = 8 + 8 * below(20);
                let edges =
                    (0..below(3)).map(|_| Edge { to: below(5) as usize, depth: frame, is_tail: false }).collect();
                graph.add(Node {
                    frame,
                    edges,
                    stated_depth: (below(2) == 0).then(|| 1 + below(3)),
                    ..Node::default()
                });
            }
            let solution = solve(&graph);
            for (node, worst) in solution.worst.iter().enumerate() {
                let bytes = |hop: Hop| hop.times * hop.edge.map_or(graph.nodes[hop.node].frame, |edge| edge.depth);
                assert_eq!(solution.path(node).map(bytes).sum::<u64>(), worst.bytes);
                if worst.bound == Bound::Bounded {
                    let mut left: Vec<_> = graph.nodes.iter().map(|node| node.stated_depth.unwrap_or(99)).collect();
                    assert!(exhaustive(&graph, node, &mut left) <= worst.bytes);
                    limited += usize::from(solution.cycle_of(node) != Cycle::None);
                }
            }
        }
        assert!(limited > 500);
    }
}
