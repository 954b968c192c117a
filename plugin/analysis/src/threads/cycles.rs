//! Cycles among locks.

use rustc_hash::{FxHashMap, FxHashSet};
use std::hash::Hash;

/// How many of the edges before it on a way each edge is compared with.
const NEAREST: usize = 32;
/// The edges that each search may try, and what all searches together may add to that for each edge that there is.
const OWN_TRIES: usize = 256;
const SHARED_TRIES: usize = 16;

pub const CUT: &str = "the search for cycles among its locks ran out of budget";

pub struct Found {
    pub cycles: Vec<Vec<usize>>,
    /// The first edge whose search was cut short.
    pub cut_at: Option<usize>,
}

/// The shortest cycle through each edge, by the edges' positions, with no pair of locks in two of them.
/// `fits` says whether two edges can be waited on at once; its last operand, whether the second follows the first.
pub fn find<N: Copy + Eq + Hash>(edges: &[(N, N)], fits: impl Fn(usize, usize, bool) -> bool) -> Found {
    let candidates = near_cycles(edges);
    let mut leaving: FxHashMap<N, Vec<usize>> = FxHashMap::default();
    candidates.iter().for_each(|&edge| leaving.entry(edges[edge].0).or_default().push(edge));
    let (mut cycles, mut reported, mut cut_at) = (Vec::new(), FxHashSet::default(), None);
    let mut spare = SHARED_TRIES * (candidates.len() + 4096);
    for first in candidates {
        if reported.contains(&edges[first]) {
            continue;
        }
        // Each edge that has been reached, with the position here of the one before it.
        let (mut reached, mut seen) = (vec![(first, None)], FxHashSet::from_iter([first]));
        let (mut at, mut tries) = (0, OWN_TRIES + spare);
        while let Some(&(last, _)) = reached.get(at) {
            let back = std::iter::successors(Some(at), |&at| reached[at].1).map(|at| reached[at].0);
            if edges[last].1 == edges[first].0 && fits(last, first, true) {
                let mut way: Vec<_> = back.collect();
                way.reverse();
                reported.extend(way.iter().map(|&edge| edges[edge]));
                cycles.push(way);
                break;
            }
            let way: Vec<_> = back.take(NEAREST).collect();
            for &next in leaving.get(&edges[last].1).into_iter().flatten().take(tries) {
                tries -= 1;
                let is_new = way.iter().all(|&edge| edges[edge].1 != edges[next].1 && edges[edge].0 != edges[next].0);
                if is_new && !seen.contains(&next) && way.iter().all(|&edge| fits(edge, next, edge == last)) {
                    seen.insert(next);
                    reached.push((next, Some(at)));
                }
            }
            at += 1;
        }
        if tries == 0 && at == reached.len() {
            cut_at.get_or_insert(first);
        }
        spare = spare.min(tries);
    }
    Found { cycles, cut_at }
}

/// The edges that are left once those that no cycle leads to have been peeled off.
fn near_cycles<N: Copy + Eq + Hash>(edges: &[(N, N)]) -> Vec<usize> {
    let mut nodes: FxHashMap<N, (usize, Vec<N>)> = FxHashMap::default();
    for &(from, to) in edges.iter().filter(|edge| edge.0 != edge.1) {
        nodes.entry(from).or_default().1.push(to);
        nodes.entry(to).or_default().0 += 1;
    }
    let mut sources: Vec<_> = nodes.iter().filter(|node| node.1.0 == 0).map(|node| *node.0).collect();
    while let Some(source) = sources.pop() {
        for next in nodes.remove(&source).into_iter().flat_map(|node| node.1) {
            nodes.entry(next).and_modify(|node| {
                node.0 -= 1;
                sources.extend((node.0 == 0).then_some(next));
            });
        }
    }
    (0..edges.len()).filter(|&edge| edges[edge].0 != edges[edge].1 && nodes.contains_key(&edges[edge].0)).collect()
}
