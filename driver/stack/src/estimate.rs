//! The graph of `--mode=ir`: each frame is the sum of the function's locals.

use crate::code::Isa;
use crate::graph::{Blocks, Context, Edge, Gap, Graph, Kind, Node};
use crate::link::Id;
use crate::sites::Targets;
use coretrace_ir::{Function, Module, Scalar};

/// The facts show these as calls, but they are instructions.
const BUILT_IN: [&str; 5] = ["va_start", "va_end", "va_copy", "fabs", "abs"];

/// The name, size and alignment of each local of fixed size.
pub fn locals<'a>(module: &'a Module, function: &'a Function) -> impl Iterator<Item = (&'a str, u64, u64)> {
    let variables = function.variables.values().iter().map(|variable| {
        let size = match variable.scalar {
            Scalar::Int(bits) => bits.div_ceil(8).into(),
            Scalar::Float(bytes) => bytes.into(),
            _ => module.target.pointer_bytes.into(),
        };
        (variable.name.as_str(), size, size)
    });
    let slots = function.slots.values().iter();
    variables.chain(slots.map(|slot| (slot.name.as_str(), module.types[slot.ty].size, slot.align.into())))
}

fn rounded(bytes: u64, alignment: u64) -> u64 {
    bytes.checked_next_multiple_of(alignment.max(1)).unwrap_or(u64::MAX)
}

/// Each entity is the node of its own number.
pub fn graph(context: &Context) -> Graph {
    let linked = context.linked;
    let mut graph = Graph::new(context, linked.entities.len());
    graph.of = linked.ids().map(|id| linked.is_function(id).then_some(id)).collect();
    // Sites share their lists of targets, which can be long.
    let mut choices = rustc_hash::FxHashMap::default();
    for id in linked.ids().filter(|&id| linked.is_function(id)) {
        let name = linked.name(id);
        let mut node = match linked.body(id).filter(|_| context.model.cost(name).is_none()) {
            Some(body) => frame(context, id, body),
            None => Node { source: linked.body(id).map(|_| id), ..context.opaque(name) },
        };
        let depth = node.frame;
        let call = |to| Edge { to, depth, is_tail: false };
        let calls = match node.kind {
            Kind::Function => context.pointer_calls(id),
            _ => vec![context.stated_targets(name).unwrap_or_else(|| context.handed(name))],
        };
        for Targets { functions, others, gaps } in calls {
            context.add_gaps(&mut node, depth, gaps, graph.unknown);
            node.edges.extend(others.into_iter().map(|name| call(graph.add(context.opaque(name)))));
            if !functions.is_empty() {
                // The list is kept beside its node, so that no other comes to have its address.
                let choice =
                    choices.entry(functions.as_ptr()).or_insert_with(|| (graph.choice(functions.to_vec()), functions));
                node.edges.push(call(choice.0));
            }
        }
        let is_real = |&to: &Id| linked.body(to).is_some() || !BUILT_IN.contains(&linked.name(to));
        let callees = linked.calls()[id].iter().map(|call| call.1).filter(is_real);
        node.edges.extend(callees.filter(|_| node.kind == Kind::Function).map(call).collect::<Vec<_>>());
        node.edges.sort_unstable_by_key(|edge| edge.to);
        node.edges.dedup();
        graph.nodes[id] = node;
    }
    graph
}

/// Without the blocks of variable size.
pub fn fixed_frame(module: &Module, body: &Function) -> u64 {
    let fixed = locals(module, body).fold(0, |sum, (_, size, align)| rounded(sum, align).saturating_add(size));
    rounded(fixed, Isa::of(&module.target.triple).stack_alignment())
}

/// The part of `fixed_frame` that an optimiser may do without: all but the locals that live in memory.
pub fn in_registers(module: &Module, body: &Function) -> u64 {
    let sizes = body.slots.values().iter().map(|slot| module.types[slot.ty].size);
    fixed_frame(module, body).saturating_sub(sizes.fold(0, u64::saturating_add))
}

fn frame(context: &Context, id: Id, body: &Function) -> Node {
    let (module, name) = (context.linked.module(id), context.linked.name(id));
    let alignment = Isa::of(&module.target.triple).stack_alignment();
    let mut blocks = Blocks::default();
    context.add_blocks(&mut blocks, id, alignment);
    Node {
        name: name.to_owned(),
        source: Some(id),
        frame: fixed_frame(module, body).saturating_add(blocks.bytes),
        variable: blocks.bytes,
        has_blocks: blocks.count > 0,
        gaps: Vec::from_iter(blocks.unbounded.map(|at| Gap::Block(Some(at)))),
        stated_depth: context.stated_depth(name),
        ..Node::default()
    }
}
