//! Which functions are interrupt handlers, and the main stack with all of them nested on it.

use crate::code::Isa;
use crate::constants::initializer;
use crate::entries::Found;
use crate::entry::{Cause, Entry, Role, Step, Via};
use crate::graph::{Kind, Node};
use crate::link::{Id, Linked};
use crate::model::{Fact, stem};
use crate::tasks::KERNEL_TASKS;
use crate::{Analysis, Mode};
use coretrace_finding::words::bare_name;
use coretrace_ir::{Function, Operand, SymbolKind};
use rustc_hash::FxHashSet;

/// The usual names of the code that runs first.
const STARTS: [&str; 2] = ["Reset_Handler", "_start"];
/// Kernels leave these functions' addresses in each task's first frame.
const IN_FIRST_FRAMES: [&str; 2] = ["prvTaskExitError", "_tx_thread_shell_entry"];

pub struct Handler {
    pub node: usize,
    /// How many vectors it serves.
    count: u64,
    priority: Option<i64>,
    /// Its address may be put in a table at run time. Nothing else says that it is a handler.
    is_guessed: bool,
}

/// It has `__attribute__((interrupt))`.
fn has_attribute(linked: &Linked, function: Id) -> bool {
    matches!(linked.entities[function].symbol.kind, SymbolKind::Function { attributes, .. } if attributes.interrupt)
}

/// `__attribute__((used))` alone also counts as taking an address, and installs nothing.
fn is_used_as_value(linked: &Linked, function: Id) -> bool {
    let is_in_code = |(id, body): (Id, &Function)| {
        let mut uses = 0;
        for inst in body.insts.values() {
            inst.op.for_each_operand(|it| {
                uses += usize::from(matches!(it, Operand::Symbol(symbol, _) if linked.resolve(id, symbol) == function))
            });
        }
        uses > linked.calls()[id].iter().filter(|call| call.1 == function).count()
    };
    let is_in_data = |id| {
        let addresses = initializer(linked, id).map_or(&[][..], |first| &first.addresses);
        !linked.name(id).starts_with("llvm.") && addresses.iter().any(|it| linked.resolve(id, it.symbol) == function)
    };
    linked.functions().any(is_in_code) || linked.ids().any(is_in_data)
}

impl Analysis<'_, '_, '_> {
    /// The code that runs first on bare metal.
    pub(crate) fn reset(&self) -> Option<usize> {
        let is_start = |node: &Node| node.kind == Kind::Function && STARTS.contains(&node.name.as_str());
        self.graph.reset.or_else(|| self.graph.nodes.iter().position(is_start).filter(|_| self.context.is_bare))
    }

    /// It has no source, the image takes its address, and nothing says what for.
    fn is_unexplained_library(&self, index: usize) -> bool {
        let (context, node) = (self.context, &self.graph.nodes[index]);
        node.kind == Kind::Library
            && !KERNEL_TASKS.contains(&stem(&node.name))
            && !context.model.explains(&node.name)
            && context.image.is_some_and(|image| image.taken.iter().any(|taken| taken.0 == index))
    }

    /// The functions that would be taken for handlers but for their names.
    fn passed_over(&self, handlers: &[Handler]) -> impl Iterator<Item = &Node> {
        let nodes = &self.graph.nodes;
        let edges = nodes.iter().flat_map(|node| &node.edges).map(|edge| edge.to);
        let known: FxHashSet<_> = edges.chain(handlers.iter().map(|it| it.node)).chain(self.reset()).collect();
        let others = (0..nodes.len()).filter(move |index| self.machine.cortex_m && !known.contains(index));
        others.filter(|&index| self.is_unexplained_library(index)).map(|index| &nodes[index])
    }

    pub(crate) fn handlers(&self) -> Vec<Handler> {
        let (context, nodes) = (self.context, &self.graph.nodes);
        let (linked, reset) = (context.linked, self.reset());
        let (mut counts, mut is_target, mut is_called) =
            (vec![0; nodes.len()], vec![false; nodes.len()], vec![false; nodes.len()]);
        self.graph.vectors.iter().flatten().for_each(|&node| counts[node] += 1);
        // Start-up code may seem to run on into the handler that lies after it.
        for edge in (0..nodes.len()).filter(|&node| Some(node) != reset).flat_map(|node| &nodes[node].edges) {
            is_target[edge.to] = true;
            is_called[edge.to] |= !edge.is_tail;
        }
        let mut run_otherwise: Vec<_> = linked.constructors().collect();
        run_otherwise.extend(context.handed("exit").functions.iter());

        let handler = |(index, node): (usize, &Node)| {
            let stated =
                context.model.all(&node.name, |it| if let Fact::Interrupt(level) = it { Some(*level) } else { None });
            let stated = { stated }.next().filter(|_| node.kind != Kind::Group);
            let is_plain =
                |&id: &Id| linked.body(id).is_some_and(|body| body.parameters.is_empty() && body.result.is_none());
            let plain = node.source.filter(|id| self.graph.of[*id] == Some(index)).filter(is_plain);
            // Without the table, which is often in assembly, the usual names tell.
            let is_named = self.machine.cortex_m
                && self.graph.vectors.is_none()
                && plain.is_some()
                && ["Handler", "_isr", "_ISR"].iter().any(|end| node.name.ends_with(end));
            // Assembly may save some registers, and then go on to the code that returns from the trap.
            let is_stub =
                node.kind == Kind::Library && !is_target[index] && node.edges.iter().any(|it| nodes[it.to].ends_trap);
            let is_trap = !self.machine.cortex_m && (node.ends_trap && !is_called[index] || is_stub);
            let is_declared =
                node.source.is_some_and(|id| self.graph.of[id] == Some(index) && has_attribute(linked, id));
            let is_sure = counts[index] > 0 || stated.is_some() || is_named || is_trap || is_declared;
            let has_escaped =
                |id| context.has_escaped(id) && !run_otherwise.contains(&id) && is_used_as_value(linked, id);
            // The C library's own names begin with an underscore.
            let is_vendors = !is_target[index] && !node.name.starts_with('_') && self.is_unexplained_library(index);
            let is_guessed = !is_sure
                && self.machine.cortex_m
                && !IN_FIRST_FRAMES.contains(&stem(&node.name))
                && (is_vendors || plain.is_some_and(has_escaped));
            let count = if node.never_returns { 1 } else { counts[index].max(1) };
            let handler = Handler { node: index, count, priority: stated.flatten(), is_guessed };
            ((is_sure || is_guessed) && Some(index) != reset).then_some(handler)
        };
        nodes.iter().enumerate().filter(|(_, node)| !node.name.is_empty()).filter_map(handler).collect()
    }

    pub(crate) fn handler(&self, handler: &Handler) -> Found {
        let (mut found, node) = (self.found(Role::Interrupt, handler.node), &self.graph.nodes[handler.node]);
        let pushes_nothing = matches!(self.machine.isa, Isa::Arm | Isa::Aarch64 | Isa::RiscV);
        match self.context.model.context {
            _ if self.machine.cortex_m => found.entry.add(self.machine.exception_frame()),
            _ if self.context.settings.mode == Mode::Ir => {}
            // It saves its own registers, so they are in its frame.
            _ if pushes_nothing && (node.ends_trap || node.kind == Kind::Library) => {}
            Some(context) => found.entry.add(context),
            None => found.entry.lacks("", "what this processor saves on an interrupt is not known: state `context`"),
        }
        if node.before_switch.is_some() {
            found.entry.stack_size = self.context.interrupt_stack();
        }
        if handler.is_guessed {
            let text =
                format!("`{}` may be installed at run time, and is taken to serve one vector", bare_name(&node.name));
            found.entry.note(Cause::Premise, &node.name, &text);
            found.is_sure = false;
        }
        found
    }

    /// `first` is the reset handler, or else `main`. Handlers of one priority cannot interrupt each other. Any others can.
    pub(crate) fn main_stack(&self, first: &Found, handlers: &[Handler], figures: &[Found]) -> Found {
        let context = self.context;
        let mut found = Found { entry: Entry { kind: Role::MainStack, ..first.entry.clone() }, ..first.clone() };
        let entry = &mut found.entry;
        if self.reset().is_none() {
            match STARTS.iter().find_map(|name| context.model.cost(name)) {
                Some(bytes) => entry.add(bytes),
                None => {
                    let name = STARTS[usize::from(!self.machine.cortex_m)];
                    entry.lacks(name, &format!("`{name}`, which calls `main`, has no code to read"));
                }
            }
        }
        let are_all_seen = match self.machine.cortex_m {
            true => self.graph.vectors.is_some(),
            false => context.image.is_some() || context.assembly.is_none(),
        };
        if !are_all_seen && context.model.states_interrupts() {
            let text = "the vector table is not in sight, so the model is taken to list its handlers";
            entry.note(Cause::Premise, "", text);
        } else if !are_all_seen {
            let cure = if context.image.is_none() { "give the linked image, or state" } else { "state" };
            entry.lacks("", &format!("the vector table is not in sight: {cure} each `interrupt`"));
        }
        if let Some(unread) = &context.premises.unread {
            entry.note(
                Cause::Premise,
                "",
                &format!("code that is not read, such as {unread}, is taken to install no handler"),
            );
        }
        for node in self.passed_over(handlers) {
            let text = format!("`{}` is taken for the C library's, and not for a handler", node.name);
            entry.note(Cause::Premise, &node.name, &text);
        }
        for (index, (handler, figure)) in handlers.iter().zip(figures).enumerate() {
            entry.inherit(&figure.entry);
            found.is_sure &= figure.is_sure;
            let peers = (0..handlers.len())
                .filter(|&peer| handler.priority.is_some() && handlers[peer].priority == handler.priority);
            if peers.max_by_key(|&peer| figures[peer].entry.bytes).is_some_and(|deepest| deepest != index) {
                continue;
            }
            let times = if handler.priority.is_some() { 1 } else { handler.count };
            entry.bytes = entry.bytes.saturating_add(figure.entry.bytes.saturating_mul(times));
            entry.overhead += figure.entry.overhead * times;
            let repeated = |step: &Step| {
                let via = if step.via == Via::Start { Via::Interrupt } else { step.via };
                Step { via, times: step.times.saturating_mul(times), ..step.clone() }
            };
            entry.path.extend(figure.entry.path.iter().map(repeated));
        }
        found
    }
}
