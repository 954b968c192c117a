//! Chooses the entry points, and adds what the processor and the kernel put on each one's stack.

use crate::code::Machine;
use crate::entry::{Cause, Entry, Reason, Role, Step, Via};
use crate::graph::Kind;
use crate::link::Id;
use crate::model::Fact;
use crate::starts::{Kernel, Start, Vectors, is_standard_thread};
use crate::worst::Bound;
use crate::{Analysis, Mode};
use coretrace_finding::Place;
use coretrace_finding::words::bare_name;
use coretrace_ir::Linkage;
use coretrace_report::names_function;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Found {
    pub entry: Entry,
    pub node: usize,
    pub created_at: Option<Place>,
}

impl Machine {
    /// Eight words, or 26 with the FPU, and one that keeps the stack aligned.
    fn exception_frame(self) -> u64 {
        4 * if self.fpu { 26 + 1 } else { 8 + 1 }
    }

    /// What FreeRTOS's ports save besides: r4 to r11, with the FPU also the return code and s16 to s31, and on Armv8-M
    /// the stack limit and the control register. Then the two words that it gives up at the top to align the stack.
    fn switch_context(self) -> u64 {
        let extra = if self.version_8 { 3 } else { u64::from(self.fpu) };
        4 * (8 + extra + if self.fpu { 16 } else { 0 } + 2)
    }
}

impl Entry {
    fn add(&mut self, bytes: u64) {
        self.overhead += bytes;
        self.bytes = self.bytes.saturating_add(bytes);
    }

    fn lacks(&mut self, function: &str, text: &str) {
        self.bound = self.bound.max(Bound::AtLeast);
        self.reasons.push(Reason { cause: Cause::Code, function: function.to_owned(), text: text.to_owned() });
    }
}

impl Analysis<'_, '_, '_> {
    fn found(&self, kind: Role, node: usize) -> Found {
        Found { entry: self.entry(kind, node), node, created_at: None }
    }

    pub(crate) fn tasks(&self, starts: &[Start]) -> Vec<Found> {
        let (linked, model) = (self.context.linked, self.context.model);
        let stated =
            |id| model.all(linked.name(id), |it| if let Fact::Task(size) = it { Some(*size) } else { None }).next();
        let kernel = if self.machine.cortex_m || model.context.is_some() { Kernel::Other } else { Kernel::Hosted };
        let unseen =
            linked.functions().filter(|(id, _)| !model.is_empty() && starts.iter().all(|it| it.function != *id));
        let unseen = unseen.filter_map(|(function, _)| {
            Some(Start { function, size: stated(function)?, name: None, kernel, at: None })
        });
        let unseen: Vec<_> = unseen.collect();
        let task = |start: &Start| {
            let kind = if start.kernel == Kernel::Hosted { Role::Thread } else { Role::Task };
            let mut found = self.found(kind, self.graph.of[start.function]?);
            found.created_at = start.at.map(|(function, inst)| linked.place_of(function, Some(inst)));
            let entry = &mut found.entry;
            (entry.stack_size, entry.name) = (stated(start.function).flatten().or(start.size), start.name.clone());
            match (model.context, start.kernel) {
                (_, Kernel::Hosted) => {}
                (Some(context), _) => entry.add(context),
                (_, Kernel::Zephyr) if self.machine.cortex_m => entry.add(self.machine.exception_frame()),
                _ if self.machine.cortex_m => entry.add(self.machine.exception_frame() + self.machine.switch_context()),
                _ => entry.lacks("", "what a switch of tasks saves on this processor is not stated"),
            }
            if start.kernel == Kernel::Zephyr {
                let caller =
                    linked.find("z_thread_entry").and_then(|id| self.graph.of[id]).map(|node| &self.graph.nodes[node]);
                match caller.map(|node| node.frame).or_else(|| model.cost("z_thread_entry")) {
                    Some(bytes) => entry.add(bytes),
                    None => entry.lacks("z_thread_entry", "`z_thread_entry`, which calls it, has no code to read"),
                }
            }
            Some(found)
        };
        let standard = (0..self.graph.nodes.len()).filter(|&node| is_standard_thread(&self.graph.nodes[node].name));
        starts.iter().chain(&unseen).filter_map(task).chain(standard.map(|node| self.standard_thread(node))).collect()
    }

    /// It is named after the first function on its path that is the user's.
    fn standard_thread(&self, node: usize) -> Found {
        let (mut found, linked) = (self.found(Role::Thread, node), self.context.linked);
        let mut sources = self.solution.path(node).filter_map(|hop| self.graph.nodes[hop.node].source);
        let own = sources.find(|&source| !linked.is_system(source));
        found.entry.name = own.map(|source| bare_name(linked.name(source)).into_owned());
        found
    }

    /// All but the tasks.
    pub(crate) fn others(&self, vectors: Option<&Vectors>, tasks: &[Found], is_closed: bool) -> Vec<Found> {
        let (linked, settings, nodes) = (self.context.linked, self.context.settings, &self.graph.nodes);
        let mut is_called = vec![false; nodes.len()];
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.kind != Kind::Group) {
            let groups = &self.solution.components.of;
            node.edges.iter().for_each(|edge| is_called[edge.to] |= groups[edge.to] != groups[index]);
        }
        let reset = vectors.and_then(|vectors| self.graph.of[vectors.reset]);
        let main = linked.find("main").and_then(|id| self.graph.of[id]);
        let mut found: Vec<_> = reset.into_iter().chain(main).map(|node| self.found(Role::Main, node)).collect();
        let interrupts = self.interrupts(vectors, &is_called);
        let handlers: Vec<_> = interrupts.iter().map(|&(node, ..)| self.handler(node)).collect();
        if let Some(first) = found.first().filter(|_| self.machine.cortex_m && !handlers.is_empty()) {
            found.push(self.main_stack(first, reset.is_some(), &handlers, &interrupts));
        }
        found.extend(handlers);
        let constructors = linked.constructors().filter_map(|id| self.graph.of[id]);
        found.extend(constructors.map(|node| self.found(Role::Constructor, node)));

        let mut is_listed = vec![false; nodes.len()];
        found.iter().chain(tasks).for_each(|found| is_listed[found.node] = true);
        let groups = &self.solution.components.of;
        let is_exported = |index: usize| {
            let linkage = nodes[index].source.map(|source| linked.entities[source].symbol.linkage);
            !is_closed && matches!(linkage, Some(Linkage::External | Linkage::Weak))
        };
        let covered = (0..nodes.len()).filter(|&index| is_listed[index] || is_exported(index));
        let covered: FxHashSet<_> = covered.map(|index| groups[index]).collect();
        let is_wanted = |&index: &usize| {
            let (node, Some(source)) = (&nodes[index], nodes[index].source) else { return false };
            // What nothing in sight calls can still be run through its address.
            let is_callback =
                linked.entities[source].address_taken && !is_called[index] && !covered.contains(&groups[index]);
            match &settings.entries[..] {
                [] => node.kind == Kind::Function && (is_exported(index) || is_callback) && !linked.is_system(source),
                names => names_function(names, &node.name),
            }
        };
        let rest = (0..nodes.len()).filter(|&index| !is_listed[index]).filter(is_wanted);
        found.extend(rest.map(|node| self.found(Role::Function, node)));
        let is_main = |found: &&mut Found| matches!(found.entry.kind, Role::Main | Role::MainStack);
        let size = Some(settings.limit).filter(|_| settings.is_limit_given || !self.machine.cortex_m);
        found.iter_mut().filter(is_main).for_each(|found| found.entry.stack_size = size);
        found
    }

    /// Each handler, with how many vectors it serves and its priority.
    fn interrupts(&self, vectors: Option<&Vectors>, is_called: &[bool]) -> Vec<(usize, u64, Option<i64>)> {
        let (linked, model) = (self.context.linked, self.context.model);
        let mut counts: FxHashMap<usize, u64> = FxHashMap::default();
        let served = vectors.iter().flat_map(|vectors| &vectors.handlers).filter_map(|&id| self.graph.of[id]);
        served.for_each(|node| *counts.entry(node).or_default() += 1);
        let reset = vectors.and_then(|vectors| self.graph.of[vectors.reset]);
        let handler = |(index, node): (usize, &crate::graph::Node)| {
            let stated =
                model.all(&node.name, |it| if let Fact::Interrupt(level) = it { Some(*level) } else { None }).next();
            // Without the table, which is often in assembly, the usual names tell.
            let is_plain =
                |id: Id| linked.body(id).is_some_and(|body| body.parameters.is_empty() && body.result.is_none());
            let is_named = self.machine.cortex_m
                && !is_called[index]
                && ["Handler", "_isr", "_ISR"].iter().any(|end| node.name.ends_with(end))
                && node
                    .source
                    .is_some_and(|id| is_plain(id) && (vectors.is_none() || linked.entities[id].address_taken));
            let is_stated = stated.is_some() && node.kind != Kind::Group;
            let count = counts.get(&index).copied().or((is_named || is_stated).then_some(1))?;
            (Some(index) != reset).then_some((index, if node.never_returns { 1 } else { count }, stated.flatten()))
        };
        self.graph.nodes.iter().enumerate().filter(|(_, node)| !node.name.is_empty()).filter_map(handler).collect()
    }

    fn handler(&self, node: usize) -> Found {
        let mut found = self.found(Role::Interrupt, node);
        match self.machine.cortex_m {
            true => found.entry.add(self.machine.exception_frame()),
            false if self.context.settings.mode == Mode::Ir => {}
            false => match self.context.model.context {
                Some(context) => found.entry.add(context),
                None => found.entry.lacks("", "what this processor saves on an interrupt is not stated"),
            },
        }
        found
    }

    /// Handlers of one priority cannot interrupt each other. Any others can.
    fn main_stack(
        &self,
        first: &Found,
        has_reset: bool,
        handlers: &[Found],
        facts: &[(usize, u64, Option<i64>)],
    ) -> Found {
        let mut entry = Entry { kind: Role::MainStack, ..first.entry.clone() };
        match self.context.model.cost("Reset_Handler") {
            _ if has_reset => {}
            Some(bytes) => entry.add(bytes),
            None => entry.lacks("Reset_Handler", "`Reset_Handler`, which calls `main`, has no code to read"),
        }
        for (index, (handler, &(_, count, priority))) in handlers.iter().zip(facts).enumerate() {
            entry.bound = entry.bound.max(handler.entry.bound);
            entry.reasons.extend(handler.entry.reasons.iter().cloned());
            let peers = (0..facts.len()).filter(|&peer| priority.is_some() && facts[peer].2 == priority);
            if peers.max_by_key(|&peer| handlers[peer].entry.bytes).is_some_and(|deepest| deepest != index) {
                continue;
            }
            let times = if priority.is_some() { 1 } else { count };
            entry.bytes = entry.bytes.saturating_add(handler.entry.bytes.saturating_mul(times));
            entry.overhead += handler.entry.overhead * times;
            let repeated = |step: &Step| {
                let via = if step.via == Via::Start { Via::Interrupt } else { step.via };
                Step { via, times: step.times.saturating_mul(times), ..step.clone() }
            };
            entry.path.extend(handler.entry.path.iter().map(repeated));
        }
        entry.reasons.sort();
        entry.reasons.dedup();
        Found { entry, node: first.node, created_at: None }
    }
}
