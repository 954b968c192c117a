//! Chooses the entry points other than tasks.

use crate::Analysis;
use crate::entry::{Cause, Entry, Role};
use crate::graph::Kind;
use crate::interrupts::Handler;
use coretrace_finding::Place;
use coretrace_ir::Linkage;
use coretrace_report::names_function;
use rustc_hash::FxHashSet;

#[derive(Clone)]
pub struct Found {
    pub entry: Entry,
    pub node: usize,
    pub created_at: Option<Place>,
    /// The size that a task is created with, where its buffer is smaller.
    pub declared_size: Option<u64>,
    /// Its worst path rests on no choice among pointers' targets or libraries, and on no bound of a block or a pool.
    pub is_sure: bool,
}

impl Analysis<'_, '_, '_> {
    pub(crate) fn found(&self, kind: Role, node: usize) -> Found {
        let is_sure = self.solution.path(node).all(|hop| {
            let node = &self.graph.nodes[hop.node];
            let is_chosen = node.has_rivals || node.kind == Kind::Choice && node.edges.len() > 1;
            node.variable == 0 && !is_chosen && (hop.times == 1 || self.context.model.states_depths())
        });
        Found { entry: self.entry(kind, node), node, created_at: None, declared_size: None, is_sure }
    }

    /// All but the tasks.
    pub(crate) fn others(&self, handlers: &[Handler], tasks: &[Found]) -> Vec<Found> {
        let mut found = self.mains_and_handlers(handlers);
        let constructors = self.context.linked.constructors().filter_map(|id| self.graph.of[id]);
        found.extend(constructors.map(|node| self.found(Role::Constructor, node)));
        let mut is_listed = vec![false; self.graph.nodes.len()];
        found.iter().chain(tasks).for_each(|found| is_listed[found.node] = true);
        found.extend(self.functions(&is_listed));
        found
    }

    fn mains_and_handlers(&self, handlers: &[Handler]) -> Vec<Found> {
        let (context, settings) = (self.context, self.context.settings);
        let main = context.linked.find("main").and_then(|id| self.graph.of[id]).or_else(|| self.graph.named("main"));
        let reset = self.reset().filter(|&reset| Some(reset) != main);
        let mut found: Vec<_> = reset.into_iter().chain(main).map(|node| self.found(Role::Main, node)).collect();
        let mut figures: Vec<_> = handlers.iter().map(|handler| self.handler(handler)).collect();
        let may_have_more = context.is_bare && (context.assembly.is_some() || context.image.is_some());
        if let Some(first) = found.first().filter(|_| !handlers.is_empty() || may_have_more) {
            found.push(self.main_stack(first, handlers, &figures));
        }
        let is_usual = !self.machine.cortex_m && !context.is_bare;
        let size = settings.main_stack.or(Some(settings.limit).filter(|_| settings.is_limit_given || is_usual));
        for found in &mut found {
            found.entry.stack_size = size;
            if size.is_none() && found.entry.kind == Role::MainStack {
                found.entry.note(Cause::Size, "", "the size of the main stack is not known: give --main-stack");
            }
            if ["signal", "sigaction"].iter().any(|name| context.linked.find(name).is_some()) && !context.is_bare {
                found.entry.note(Cause::Premise, "", "signal handlers and the kernel's signal frame are not added");
            }
        }
        found.append(&mut figures);
        found.iter_mut().for_each(|found| found.entry.reserved = settings.margin);
        found
    }

    /// A library's exported functions, callbacks that nothing in sight calls, and those that the user names.
    fn functions(&self, is_listed: &[bool]) -> Vec<Found> {
        let (context, nodes, groups) = (self.context, &self.graph.nodes, &self.solution.components.of);
        let linked = context.linked;
        let mut is_called = vec![false; nodes.len()];
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| node.kind != Kind::Group) {
            node.edges.iter().for_each(|edge| is_called[edge.to] |= groups[edge.to] != groups[index]);
        }
        let is_exported = |index: usize| {
            let linkage = nodes[index].source.map(|source| linked.entities[source].symbol.linkage);
            !context.is_closed && matches!(linkage, Some(Linkage::External | Linkage::Weak))
        };
        let covered = (0..nodes.len()).filter(|&index| is_listed[index] || is_exported(index));
        let covered: FxHashSet<_> = covered.map(|index| groups[index]).collect();
        let is_unexplained =
            |index: usize| context.unexplained.iter().any(|it| it.name == crate::model::stem(&nodes[index].name));
        let is_wanted = |&index: &usize| {
            let node = &nodes[index];
            if !context.settings.entries.is_empty() {
                return (node.source.is_some() || node.kind == Kind::Library)
                    && names_function(&context.settings.entries, &node.name);
            }
            // What nothing in sight calls can still be run through its address.
            let is_callback = |source: usize| {
                linked.entities[source].address_taken && !is_called[index] && !covered.contains(&groups[index])
            };
            let is_entry = |source| (is_exported(index) || is_callback(source)) && !linked.is_system(source);
            is_unexplained(index) || node.kind == Kind::Function && node.source.is_some_and(is_entry)
        };
        let function = |index: usize| {
            let mut found = self.found(Role::Function, index);
            if is_unexplained(index) {
                let text = "the build takes its address where the sources, as clang reads them, do not: state its use \
                    with `calls`, `task` or `interrupt`";
                found.entry.lacks(&nodes[index].name, text);
            }
            found
        };
        (0..nodes.len()).filter(|&index| !is_listed[index]).filter(is_wanted).map(function).collect()
    }
}
