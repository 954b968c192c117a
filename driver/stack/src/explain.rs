//! Turns the figure of a node into what a user reads: its path, its largest locals and the reasons for its bound.

use crate::entry::{Cause, Entry, Local, Reason, Role, Step, Via};
use crate::graph::{Gap, Kind};
use crate::link::Id;
use crate::worst::{Bound, Cycle};
use crate::{Analysis, estimate};
use coretrace_finding::words::bare_name;
use coretrace_ir::{InstId, Op};
use rustc_hash::FxHashSet;

const LOCALS_SHOWN: usize = 5;
const SMALLEST_LOCAL: u64 = 16;
const MOST_REASONS: usize = 100;
const MOST_STEPS: usize = 1000;

impl Analysis<'_, '_, '_> {
    pub(crate) fn steps(&self, start: usize, most: usize) -> Vec<Step> {
        let (mut steps, mut via) = (Vec::new(), Via::Start);
        for hop in self.solution.path(start).take(most) {
            let node = &self.graph.nodes[hop.node];
            if node.kind == Kind::Choice {
                via = if node.edges.len() > 1 { Via::Choice } else { Via::Pointer };
                continue;
            }
            let place = node.source.map(|source| self.context.linked.place_of(source, None)).unwrap_or_default();
            let bytes = hop.edge.map_or(node.frame, |edge| edge.depth);
            let (function, variable) = (node.name.clone(), node.variable.min(bytes));
            steps.push(Step { function, file: place.file, line: place.line, via, bytes, variable, times: hop.times });
            via = if hop.edge.is_some_and(|edge| edge.is_tail) { Via::TailCall } else { Via::Call };
        }
        steps
    }

    pub(crate) fn entry(&self, kind: Role, node: usize) -> Entry {
        let worst = &self.solution.worst[node];
        Entry {
            kind,
            bytes: worst.bytes,
            bound: worst.bound,
            path: self.steps(node, MOST_STEPS),
            largest_locals: self.locals(node),
            reasons: self.reasons(node),
            ..Entry::empty(&self.graph.nodes[node].name)
        }
    }

    /// Those of the functions on the path, and of the callees that have no code of their own.
    fn locals(&self, start: usize) -> Vec<Local> {
        let (linked, mut locals) = (self.context.linked, Vec::new());
        for hop in self.solution.path(start).take(MOST_STEPS) {
            let node = &self.graph.nodes[hop.node];
            let room = hop.edge.map_or(node.frame, |edge| edge.depth);
            let (mut work, mut seen) = (Vec::from_iter(node.source), FxHashSet::default());
            while let Some(id) = work.pop() {
                let Some(body) = linked.body(id).filter(|_| seen.insert(id)) else { continue };
                work.extend(linked.calls()[id].iter().map(|call| call.1).filter(|&to| self.graph.of[to].is_none()));
                let fixed = estimate::locals(linked.module(id), body).map(|(name, bytes, _)| (name, bytes));
                let blocks = body.insts.iter().filter_map(|(inst, found)| match &found.op {
                    Op::Allocate { name, is_array, .. } => {
                        Some((if *is_array { &**name } else { "alloca" }, self.context.extent(id, inst)?))
                    }
                    _ => None,
                });
                let named =
                    fixed.chain(blocks).filter(|it| !it.0.is_empty() && (SMALLEST_LOCAL..=room).contains(&it.1));
                let function = linked.name(id);
                locals.extend(named.map(|(name, bytes)| Local { bytes, name: name.into(), function: function.into() }));
            }
        }
        locals.sort_by(|left, right| right.cmp(left));
        locals.dedup();
        locals.truncate(LOCALS_SHOWN);
        locals
    }

    fn spot(&self, at: Option<(Id, InstId)>) -> String {
        let place = at.map(|(function, inst)| self.context.linked.place_of(function, Some(inst)));
        place.map(|at| format!(" ({}:{})", at.file.rsplit('/').next().unwrap_or_default(), at.line)).unwrap_or_default()
    }

    /// The nearest first.
    fn reasons(&self, start: usize) -> Vec<Reason> {
        let (mut reasons, mut order) = (Vec::new(), vec![start]);
        let (mut seen, mut cycles, mut done) = (FxHashSet::from_iter([start]), FxHashSet::default(), 0);
        // Whatever the limit, the reason for "unbounded" is among them.
        let mut is_told = self.solution.worst[start].bound != Bound::Unbounded;
        while let Some(&index) = order.get(done).filter(|_| reasons.len() < MOST_REASONS || !is_told) {
            done += 1;
            let node = &self.graph.nodes[index];
            let name = |at: Option<(Id, InstId)>| at.map_or(&*node.name, |at| self.context.linked.name(at.0));
            let mut say = |cause, function: &str, text: String| {
                is_told |= cause <= Cause::Block;
                let text = format!("`{}` {text}", bare_name(function));
                let is_kept = reasons.len() < MOST_REASONS || cause <= Cause::Block;
                reasons.extend(is_kept.then(|| Reason { cause, function: function.to_owned(), text }));
            };
            for gap in &node.gaps {
                match gap {
                    Gap::External => say(Cause::External, &node.name, "has no code to read".into()),
                    Gap::Doubt(why) => say(Cause::Code, &node.name, format!("may take more: {why}")),
                    Gap::Premise(text) => say(Cause::Premise, &node.name, text.clone()),
                    &Gap::OpenCall(at) => {
                        say(
                            Cause::Pointer,
                            name(at),
                            format!("calls a pointer whose targets are not all known{}", self.spot(at)),
                        );
                    }
                    &Gap::Unset(at) => {
                        let text = format!("calls a pointer that nothing is seen to set{}", self.spot(Some(at)));
                        say(Cause::Premise, name(Some(at)), text);
                    }
                    &Gap::Block(at) => {
                        say(Cause::Block, name(at), format!("makes a block of unknown size{}", self.spot(at)))
                    }
                }
            }
            if node.is_assumed {
                say(Cause::Assumed, &node.name, format!("is assumed to take {} bytes", node.frame));
            }
            let is_endless = self.solution.cycle_of(index) == Cycle::Endless && node.kind != Kind::Choice;
            if is_endless && cycles.insert(self.solution.components.of[index]) {
                say(Cause::Recursion, &node.name, self.cycle(index));
            }
            let has_reasons =
                |&to: &usize| self.solution.worst[to].bound != Bound::Bounded || self.solution.worst[to].is_assumed;
            order.extend(node.edges.iter().map(|edge| edge.to).filter(has_reasons).filter(|&to| seen.insert(to)));
        }
        reasons.sort();
        reasons.dedup();
        reasons
    }

    /// The shortest way from a node back to itself.
    fn cycle(&self, start: usize) -> String {
        let groups = &self.solution.components.of;
        let (mut order, mut seen, mut done) = (vec![(start, 0)], FxHashSet::default(), 0);
        while let Some(&(node, _)) = order.get(done).filter(|found| done == 0 || found.0 != start) {
            let inner = self.graph.nodes[node].edges.iter().filter(|edge| groups[edge.to] == groups[start]);
            order.extend(inner.filter(|edge| seen.insert(edge.to)).map(|edge| (edge.to, done)));
            done += 1;
        }
        let back = std::iter::successors(order.get(done), |found| order.get(found.1).filter(|_| found.1 > 0));
        let name = |&(node, _): &(usize, usize)| match &self.graph.nodes[node] {
            node if node.kind == Kind::Choice => "a pointer".to_owned(),
            node => format!("`{}`", bare_name(&node.name)),
        };
        let mut names: Vec<_> = back.skip(1).map(name).collect();
        names.reverse();
        let through = if names.is_empty() { String::new() } else { format!(" through {}", names.join(", ")) };
        format!("calls itself{through}, and no depth is stated")
    }
}
