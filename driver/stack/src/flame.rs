//! The flame graph of an entry: its reported path, and beside that the next deepest calls.

use crate::Analysis;
use crate::entry::Entry;
use crate::graph::Kind;
use crate::worst::Bound;
use coretrace_finding::words::bare_name;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;

/// There is room for this many boxes side by side, and this many rows.
const WIDTH: u64 = 48;
const HEIGHT: usize = 64;

/// The first of `boxes`, the first box on that one and so on are the entry's path, and add up to its figure.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Flame {
    pub boxes: Vec<Frame>,
}

/// What a function keeps on the stack while the calls `above` it run. A tail call leaves less than others do, so one
/// function can have several boxes side by side.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Frame {
    pub name: String,
    /// Of all its `times` activations.
    pub bytes: u64,
    pub times: u64,
    pub bound: Bound,
    pub above: Vec<Frame>,
}

impl Frame {
    fn new(name: &str, bytes: u64, bound: Bound, above: Vec<Self>) -> Self {
        Self { name: name.to_owned(), bytes, times: 1, bound, above }
    }

    /// With the tallest of what stands on it.
    pub fn height(&self) -> u64 {
        self.bytes.saturating_add(self.above.iter().map(Self::height).max().unwrap_or(0))
    }
}

impl Analysis<'_, '_, '_> {
    pub(crate) fn flame(&self, entry: &Entry, start: usize) -> Flame {
        let nodes = &self.graph.nodes;
        // The path goes on beyond these where interrupts nest on it.
        let on_path = self.solution.path(start).map(|hop| hop.node).filter(|&node| nodes[node].kind != Kind::Choice);
        let on_path = on_path.zip(&entry.path).take_while(|(node, step)| nodes[*node].name == step.function);
        let on_path: Vec<_> = on_path.map(|(node, _)| node).take(HEIGHT + 1).collect();
        let steps = &entry.path[..entry.path.len().min(HEIGHT)];
        let drawn = steps.iter().fold(entry.overhead, |sum, it| sum.saturating_add(it.bytes.saturating_mul(it.times)));

        let mut boxes = Vec::new();
        if entry.overhead > 0 {
            boxes = vec![Frame::new(entry.overhead_name(), entry.overhead, Bound::Bounded, boxes)];
        }
        if entry.bytes > drawn {
            boxes = vec![Frame::new("(deeper calls)", entry.bytes - drawn, entry.bound, boxes)];
        }
        for (row, step) in steps.iter().enumerate().rev() {
            let node = on_path.get(row).copied();
            let bound = node.map_or(entry.bound, |node| self.solution.worst[node].bound);
            let bytes = step.bytes.saturating_mul(step.times);
            let mut own = Frame { times: step.times, ..Frame::new(&bare_name(&step.function), bytes, bound, boxes) };
            let width = WIDTH >> (row + 1).min(5);
            let mut beside = node.map_or(Vec::new(), |node| self.calls(node, on_path.get(row + 1), width, row));
            for same in beside.extract_if(.., |other| other.bytes == own.bytes) {
                own.above.extend(same.above);
            }
            boxes = [own].into_iter().chain(beside).collect();
        }
        Flame { boxes }
    }

    /// A box of `caller` for each depth at which it makes calls. Callees share `width` by their figures, and those that
    /// get none are left out, as are `drawn` and the calls that recurse.
    fn calls(&self, caller: usize, drawn: Option<&usize>, width: u64, row: usize) -> Vec<Frame> {
        let (nodes, worst, cycle) = (&self.graph.nodes, &self.solution.worst, &self.solution.components.of);
        let mut calls = Vec::new();
        for edge in nodes[caller].edges.iter().filter(|_| row < HEIGHT) {
            match nodes[edge.to].kind {
                Kind::Choice => calls.extend(nodes[edge.to].edges.iter().map(|target| (edge.depth, target.to))),
                _ => calls.push((edge.depth, edge.to)),
            }
        }
        calls.retain(|(_, callee)| cycle[*callee] != cycle[caller] && Some(callee) != drawn);
        let weight = |&(depth, callee): &(u64, usize)| u128::from(depth.saturating_add(worst[callee].bytes).max(1));
        calls.sort_by_key(|call| (Reverse(weight(call)), *call));
        calls.dedup();
        calls.truncate(width.div_ceil(4) as usize);

        let (total, mut boxes) = (calls.iter().map(weight).sum::<u128>(), Vec::<Frame>::new());
        for call @ &(depth, callee) in &calls {
            let share = ((u128::from(width) * weight(call) / total) as u64).max(1);
            let mut above = self.calls(callee, None, share, row + 1);
            if above.iter().all(|it| it.height() < nodes[callee].frame) {
                above.insert(0, self.frame(callee, nodes[callee].frame, Vec::new()));
            }
            match boxes.iter_mut().find(|known| known.bytes == depth) {
                Some(known) => known.above.extend(above),
                None => boxes.push(self.frame(caller, depth, above)),
            }
        }
        boxes
    }

    fn frame(&self, node: usize, bytes: u64, above: Vec<Frame>) -> Frame {
        Frame::new(&bare_name(&self.graph.nodes[node].name), bytes, self.solution.worst[node].bound, above)
    }
}
