//! The graph of a linked image. Each of its functions is the node of its own number.

use super::{Holder, Image, Names};
use crate::code::{Call, Target};
use crate::graph::{Blocks, Context, Edge, Gap, Graph, Kind, Node};
use crate::link::Id;
use crate::model::{LIBRARIES, Name, stem};
use crate::sites::Targets;
use coretrace_ir::{Op, Scalar, Terminator};
use rustc_hash::{FxHashMap, FxHashSet};

/// The beginnings of functions that a compiler calls by itself, or in place of others.
const SUPPORT: [&str; 9] = ["_", "mem", "str", "stp", "bcmp", "put", "fput", "fwrite", "calloc"];

struct Builder<'c, 'l, 'a> {
    context: &'c Context<'l, 'a>,
    image: &'c Image,
    names: &'c Names,
    /// The nodes of functions by their addresses, and of those that are not in the image by their names.
    nodes: FxHashMap<String, usize>,
    graph: Graph,
}

pub fn graph(context: &Context, image: &Image, names: &Names) -> Graph {
    let nodes = image.functions.iter().map(|function| function.routine.name.clone()).zip(0..).collect();
    let mut builder = Builder { context, image, names, nodes, graph: Graph::new(context, image.functions.len()) };
    for index in 0..image.functions.len() {
        builder.graph.nodes[index] = builder.function(index);
    }
    let (linked, mut graph) = (context.linked, builder.graph);
    graph.of = linked.ids().map(|id| graph.group(linked.name(id), names.code[id].clone())).collect();
    (graph.reset, graph.vectors) = (image.entry.filter(|_| context.is_bare), image.vectors.clone());
    graph
}

impl Builder<'_, '_, '_> {
    fn function(&mut self, index: usize) -> Node {
        let (context, function, sources) = (self.context, &self.image.functions[index], &self.names.sources[index]);
        let (routine, source) = (&function.routine, sources.first().copied());
        let names = || function.names.iter().map(|name| name.0.as_str());
        if let Some(name) = names().find(|name| context.model.cost(name).is_some()) {
            return Node { source, ..self.opaque(name) };
        }
        let is_source = |name: &&str| source.is_some_and(|id| context.linked.name(id) == stem(name));
        let name = names().find(is_source).unwrap_or(&function.names[0].0);
        let mut node = Node {
            name: name.to_owned(),
            kind: if source.is_some() { Kind::Function } else { Kind::Library },
            source,
            frame: routine.frame,
            never_returns: !routine.returns,
            ends_trap: routine.ends_trap,
            stated_depth: names().find_map(|name| context.stated_depth(name)),
            gaps: Vec::from_iter(routine.doubt.clone().map(Gap::Doubt)),
            ..Node::default()
        };
        let inlined = self.inlined(index, |_| true);
        if routine.block_padding.is_some() || routine.switch.is_some() {
            self.add_blocks(&mut node, index, &inlined);
        }
        for call in &routine.calls {
            let to = match &call.target {
                Target::Named(callee) => self.node(callee),
                _ => self.pointer(&mut node, index, call),
            };
            let depth = call.depth.saturating_add(if call.is_tail { 0 } else { node.variable });
            node.edges.push(Edge { to, depth, is_tail: call.is_tail });
        }
        if let Some(callee) = self.unwritten_call(&node, &inlined) {
            node.gaps.push(Gap::Doubt(format!("it calls `{callee}` in the image, but not in the sources")));
        }
        node
    }

    /// A function that has a stated cost, or that lies outside the image.
    fn opaque(&mut self, name: &str) -> Node {
        let mut node = self.context.opaque(name);
        let callbacks = self.context.stated_targets(name).unwrap_or_else(|| self.context.handed(name));
        let callbacks = self.targets(&callbacks);
        if !callbacks.is_empty() {
            node.edges.push(Edge { to: self.graph.choice(callbacks), depth: node.frame, is_tail: false });
        }
        node
    }

    fn node(&mut self, name: &str) -> usize {
        if let Some(&node) = self.nodes.get(name) {
            return node;
        }
        let node = self.graph.add(Node::default());
        self.nodes.insert(name.to_owned(), node);
        self.graph.nodes[node] = self.opaque(name);
        node
    }

    /// The functions of the image that have such a name.
    fn matching(&self, matches: impl Fn(&str) -> bool) -> Vec<usize> {
        let functions = self.image.functions.iter().enumerate();
        functions.filter(|(_, function)| function.names.iter().any(|name| matches(&name.0))).map(|it| it.0).collect()
    }

    /// A function that the sources define and the image lacks was dropped by the linker.
    fn targets(&mut self, targets: &Targets) -> Vec<usize> {
        let (linked, mut nodes) = (self.context.linked, Vec::new());
        for &id in targets.functions.iter() {
            match &self.names.code[id][..] {
                [] if linked.body(id).is_none() && self.image.is_hosted => nodes.push(self.node(linked.name(id))),
                code => nodes.extend(code),
            }
        }
        for name in &targets.others {
            let pattern = Name::lenient(name);
            match self.matching(|symbol| pattern.matches(symbol)) {
                found if found.is_empty() => nodes.push(self.node(name)),
                found => nodes.extend(found),
            }
        }
        nodes
    }

    /// A function's sources and all that they may call, any of which may have been inlined.
    fn inlined(&self, index: usize, may_be_inlined: impl Fn(Id) -> bool) -> Vec<Id> {
        let (linked, pointers) = (self.context.linked, self.context.pointers);
        let mut found = self.names.sources[index].clone();
        let (mut seen, mut done): (FxHashSet<_>, _) = (found.iter().copied().collect(), 0);
        while let Some(&id) = found.get(done) {
            done += 1;
            let sites = pointers
                .calls
                .get(&id)
                .into_iter()
                .flatten()
                .filter(|(inst, _)| !pointers.unset.contains(&(id, *inst)));
            let callees =
                linked.calls()[id].iter().map(|call| call.1).chain(sites.flat_map(|it| it.1.targets.iter().copied()));
            found.extend(callees.filter(|&callee| seen.insert(callee) && may_be_inlined(callee)));
        }
        found
    }

    /// The code moves the stack pointer by an amount that it does not show, or sets it.
    fn add_blocks(&self, node: &mut Node, index: usize, inlined: &[Id]) {
        let (context, routine) = (self.context, &self.image.functions[index].routine);
        if let Some(padding) = routine.block_padding {
            let mut blocks = Blocks::default();
            inlined
                .iter()
                .for_each(|&id| context.add_blocks(&mut blocks, id, self.image.machine.isa.stack_alignment()));
            return context.add_variable(node, blocks, padding);
        }
        let Some(switch) = &routine.switch else { return };
        node.before_switch = switch.frame_before;
        // At reset and in a trap the code takes up the main stack, or one that is counted with it.
        let ends_trap = |call: &Call| match &call.target {
            Target::Named(name) => {
                self.nodes.get(name).and_then(|&to| self.image.functions.get(to)).is_some_and(|it| it.routine.ends_trap)
            }
            _ => false,
        };
        if switch.goes_on
            && Some(index) != self.image.entry
            && !routine.ends_trap
            && !routine.calls.iter().any(ends_trap)
        {
            node.gaps.push(Gap::Doubt("it goes on with another stack".into()));
        }
    }

    /// The choice among the targets of a call through a pointer.
    fn pointer(&mut self, node: &mut Node, index: usize, call: &Call) -> usize {
        let (context, function) = (self.context, &self.image.functions[index]);
        let mut all = Vec::new();
        let mut nodes = if function.runs_constructors { self.image.constructors.clone() } else { Vec::new() };
        let mut is_explained = function.runs_constructors;
        // What a callee does with pointers is counted with it, if it is called with at least as much on the stack.
        let calls = function.routine.calls.iter().filter(|other| other.depth >= call.depth);
        let called =
            calls.filter_map(|it| if let Target::Named(name) = &it.target { self.nodes.get(name) } else { None });
        let called: FxHashSet<_> = called.collect();
        let is_called =
            |id: Id| !self.names.code[id].is_empty() && self.names.code[id].iter().all(|code| called.contains(code));
        for id in self.inlined(index, |id| !is_called(id)) {
            all.extend(context.pointer_calls(id));
            is_explained |= call.target == Target::PointerOrTable && has_table(context, id);
        }
        // A compiler may keep the address of a function that it calls often in a register.
        let loaded = self.image.taken.iter().filter(|it| matches!(it.1, Holder::Code(holder) if holder == index));
        let direct: FxHashSet<_> = self
            .inlined(index, |_| true)
            .iter()
            .flat_map(|&id| &context.linked.calls()[id])
            .flat_map(|call| &self.names.code[call.1])
            .collect();
        for &(function, _) in loaded.filter(|taken| direct.contains(&taken.0)) {
            nodes.push(function);
            is_explained = true;
        }

        if all.is_empty() {
            let names = || function.names.iter().map(|name| name.0.as_str());
            if let Some(stated) = names().find_map(|name| context.stated_targets(name)) {
                all.push(stated);
            } else if let Some(patterns) =
                names().filter(|_| node.source.is_none()).find_map(|name| LIBRARIES.calls(name))
            {
                let is_taken = |function: &usize| self.image.taken.iter().any(|taken| taken.0 == *function);
                for pattern in patterns {
                    nodes.extend(self.matching(|symbol| pattern.matches(symbol)).into_iter().filter(is_taken));
                    all.extend(pattern.text.strip_prefix('@').map(|giver| match giver {
                        "put" => context.escaped_with(&[Scalar::Int(8), Scalar::Pointer]),
                        "get" => context.escaped_with(&[Scalar::Pointer]),
                        _ => context.handed_to(&[giver]),
                    }));
                }
                is_explained = true;
            }
        }
        if all.is_empty() && !is_explained {
            all.push(Targets { gaps: vec![Gap::OpenCall(None)], ..context.handed(&node.name) });
        }
        for targets in all {
            nodes.extend(self.targets(&targets));
            context.add_gaps(node, call.depth, targets.gaps, self.graph.unknown);
        }
        self.graph.choice(nodes)
    }

    /// A direct call that the sources do not lead to shows that the image was built from others.
    fn unwritten_call(&self, node: &Node, inlined: &[Id]) -> Option<&str> {
        let linked = self.context.linked;
        let insts = || inlined.iter().filter_map(|&id| linked.body(id)).flat_map(|body| body.insts.values());
        let callees = node.edges.iter().filter_map(|edge| self.names.sources.get(edge.to)).filter(|it| !it.is_empty());
        let unwritten =
            callees.filter(|sources| node.source.is_some() && !sources.iter().any(|id| inlined.contains(id)));
        let name = unwritten
            .map(|sources| linked.name(sources[0]))
            .find(|name| !SUPPORT.iter().any(|it| name.starts_with(it)))?;
        // Inline assembly may call anything, and a linker may put a wrapper in a function's place.
        (!insts().any(|inst| matches!(inst.op, Op::Unknown { .. })) && !node.name.starts_with("__wrap_"))
            .then_some(name)
    }
}

/// Whether a function of the sources may jump through a table.
fn has_table(context: &Context, function: Id) -> bool {
    let blocks = context.linked.body(function).map_or(&[][..], |body| body.blocks.values());
    blocks.iter().any(|block| matches!(block.terminator, Terminator::Switch { .. } | Terminator::AnyOf(_)))
}
