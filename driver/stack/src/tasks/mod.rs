//! Threads and tasks: each one's figure, with what its kernel adds.

mod arguments;
mod kernel;
mod starts;

pub use starts::{Creator, is_esp_idf, is_standard_thread};

use crate::entries::Found;
use crate::entry::{Cause, Entry, Role};
use crate::graph::{Gap, Kind, Node};
use crate::interrupts::Handler;
use crate::link::Linked;
use crate::model::{Fact, Model, stem};
use crate::pointers::Pointers;
use crate::{Analysis, Bound};
use coretrace_finding::Place;
use coretrace_finding::words::bare_name;
use kernel::Kernel;
use starts::Start;

/// The tasks that kernels create for themselves. They are sought by name where the kernel is linked without its source.
pub const KERNEL_TASKS: [&str; 4] = ["prvIdleTask", "prvPassiveIdleTask", "prvTimerTask", "_tx_timer_thread_entry"];

/// Whether the program creates a thread or a task with a stack of a size of its own choosing.
pub fn has_sized_stacks(linked: &Linked) -> bool {
    let model = Model::default();
    let named = linked.homes.derive(|_| (), |id| Creator::of(linked, id, &model));
    let creators = Vec::from_iter(linked.ids().map(|id| named.get(id).copied()));
    starts::starts(linked, &Pointers::default(), &creators, Kernel::FreeRtos).iter().any(|start| start.size.is_some())
}

impl Analysis<'_, '_, '_> {
    pub(crate) fn tasks(&self, creators: &[Option<Creator>], handlers: &[Handler]) -> Vec<Found> {
        let (context, nodes) = (self.context, &self.graph.nodes);
        let (linked, model) = (context.linked, context.model);
        let mut found = Vec::new();
        for start in starts::starts(linked, context.pointers, creators, Kernel::underlying(context)) {
            // The linker drops the code that nothing uses.
            let node = start.function.map_or(Some(self.graph.unknown), |function| self.graph.of[function]);
            found.extend(node.map(|node| self.task(node, &start, handlers)));
        }

        let is_embedded = self.machine.cortex_m || context.is_bare || model.context.is_some();
        let kernel = if is_embedded { Kernel::underlying(context) } else { Kernel::Hosted };
        let is_creator = |node: usize| Creator::named(stem(&nodes[node].name), model).is_some();
        let mut unseen = Vec::new();
        let has_code = |node: &Node| node.source.is_some() || matches!(node.kind, Kind::Function | Kind::Library);
        for (index, node) in nodes.iter().enumerate().filter(|(_, node)| has_code(node)) {
            let is_library = node.kind == Kind::Library;
            let is_task =
                self.stated_task(&node.name).is_some() || is_library && KERNEL_TASKS.contains(&stem(&node.name));
            if is_task && found.iter().all(|it| it.node != index) {
                unseen.push(self.task(index, &Start::of(node.source, kernel), handlers));
            } else if is_library && !is_creator(index) && node.edges.iter().any(|edge| is_creator(edge.to)) {
                let name = Some(format!("created by {}", bare_name(&node.name)));
                let task = self.task(self.graph.unknown, &Start { name, ..Start::of(None, kernel) }, handlers);
                unseen.push(task);
            } else if is_standard_thread(&node.name) {
                let mut thread = self.task(index, &Start::of(node.source, Kernel::Hosted), handlers);
                // It is named after the first function on its path that is the user's.
                let mut sources = self.solution.path(index).filter_map(|hop| nodes[hop.node].source);
                let own = sources.find(|&source| !linked.is_system(source));
                thread.entry.name = own.map(|source| bare_name(linked.name(source)).into_owned());
                unseen.push(thread);
            }
        }
        found.extend(unseen);
        // Once the model lists tasks, it answers for those that cannot be told.
        if model.states_tasks() {
            for found in found.iter_mut().filter(|found| found.node == self.graph.unknown) {
                found.entry = Entry {
                    kind: found.entry.kind,
                    name: found.entry.name.take(),
                    ..Entry::empty(&found.entry.function)
                };
                found.entry.note(
                    Cause::Premise,
                    "",
                    "its function is taken to be one that the model states with `task`",
                );
            }
        }
        found
    }

    fn stated_task(&self, name: &str) -> Option<Option<u64>> {
        self.context.model.all(name, |fact| if let Fact::Task(size) = fact { Some(*size) } else { None }).next()
    }

    fn task(&self, node: usize, start: &Start, handlers: &[Handler]) -> Found {
        let (context, kernel) = (self.context, start.kernel);
        let mut found = self.found(if kernel == Kernel::Hosted { Role::Thread } else { Role::Task }, node);
        found.created_at = start.at.map(|(function, inst)| context.linked.place_of(function, Some(inst)));
        let is_unseen = |at: &Place| {
            context.unseen.iter().any(|it| it.lines.contains(&at.line) && at.file.rsplit('/').next() == Some(&it.file))
        };
        let entry = &mut found.entry;
        let stated = self.stated_task(&entry.function).flatten();
        let size = stated.or(start.size.filter(|_| !found.created_at.as_ref().is_some_and(is_unseen)));
        if let Some(place) = context.premises.unseen.as_ref().filter(|_| stated.is_none() && size.is_some()) {
            let text = format!("code that only GCC sees ({place}) is taken not to change the size of its stack");
            entry.note(Cause::Premise, "", &text);
        }
        found.declared_size = size.filter(|&size| start.buffer.is_some_and(|buffer| buffer < size));
        entry.stack_size = size.map(|size| size.min(start.buffer.unwrap_or(size)));
        entry.name.clone_from(&start.name);
        let spare = kernel.checked_bytes(context).max(context.settings.margin);
        entry.reserved = kernel.storage(context).saturating_add(spare);
        if node == self.graph.unknown {
            entry.reasons.clear();
            entry.lacks("", "the function that it runs is not known: state it with `task`");
        } else if size.is_none() && start.is_sized {
            entry.note(Cause::Size, "", "the size of its stack is not known: state it with `task`");
        }
        if let Some(shell) = kernel.shell() {
            self.add_shell(entry, shell, kernel);
        }
        if kernel != Kernel::Hosted {
            entry.add(kernel.lost_to_alignment(self.machine));
            match context.model.context {
                Some(bytes) => entry.add(bytes),
                None if self.machine.cortex_m => {
                    entry.add(self.machine.exception_frame() + kernel.saved_registers(self.machine));
                }
                None => self.add_traps(&mut found, handlers),
            }
        }
        found
    }

    /// The kernel's function that calls the entry, and that ends the task when the entry returns.
    fn add_shell(&self, entry: &mut Entry, name: &str, kernel: Kernel) {
        let is_it = |node: &&Node| stem(&node.name) == name && node.kind != Kind::External;
        let Some(shell) = self.graph.nodes.iter().find(is_it) else {
            return match self.context.model.cost(name) {
                Some(bytes) => entry.add(bytes),
                None => entry.lacks(name, &format!("`{name}`, which calls it, has no code to read")),
            };
        };
        if shell.gaps.iter().any(|gap| matches!(gap, Gap::Doubt(_) | Gap::Block(_))) {
            entry.lacks(name, &format!("`{name}`, which calls it, may take more"));
        }
        // Zephyr's only pointer is the entry. ThreadX also calls the application's hooks.
        let is_other = |to: usize| kernel == Kernel::ThreadX || self.graph.nodes[to].kind != Kind::Choice;
        for edge in shell.edges.iter().filter(|edge| is_other(edge.to)) {
            let callee = self.entry(entry.kind, edge.to);
            entry.inherit(&callee);
            if callee.bytes > entry.bytes {
                (entry.bytes, entry.path, entry.largest_locals) = (callee.bytes, callee.path, callee.largest_locals);
            }
        }
        entry.add(shell.frame);
    }

    /// Off Cortex-M, a handler starts on the stack of the task that it interrupts. Only the image shows them all.
    fn add_traps(&self, found: &mut Found, handlers: &[Handler]) {
        let entry = &mut found.entry;
        if self.context.image.is_none() || handlers.is_empty() {
            let cure = if self.context.image.is_none() { "give the linked image, or state" } else { "state" };
            return entry
                .lacks("", &format!("what an interrupt puts on a task's stack is not known: {cure} `context`"));
        }
        // Once a handler has left for a stack of its own, no further one comes on this one.
        let (mut nested, mut last) = (0u64, 0);
        for handler in handlers {
            match self.graph.nodes[handler.node].before_switch {
                Some(bytes) => last = last.max(bytes),
                None => {
                    let whole = self.handler(handler);
                    // Handlers need not nest, and one that is not understood may leave for another stack.
                    found.is_sure &= nested == 0 && whole.is_sure && whole.entry.bound == Bound::Bounded;
                    nested = nested.saturating_add(whole.entry.bytes);
                    entry.inherit(&whole.entry);
                }
            }
        }
        entry.add(nested.saturating_add(last));
    }
}
