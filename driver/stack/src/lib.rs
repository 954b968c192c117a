//! The worst-case use of the stack by a whole program. It starts no process and reads no file.

pub mod code;
mod cycles;
mod entries;
mod entry;
mod estimate;
mod explain;
mod flame;
mod generated;
mod graph;
mod image;
mod interrupts;
mod model;
mod origins;
mod premises;
mod recursion;
mod rules;
mod sites;
mod tasks;
pub mod view;
mod worst;

pub use entry::{Entry, Role};
pub use flame::Flame;
pub use image::{Image, is_linked};
pub use model::Model;
pub use rules::{RULES, TOO_LARGE};
pub use worst::Bound;

use code::{Code, Machine};
use coretrace_finding::Finding;
use coretrace_graph::{constants, link, pointers};
use coretrace_ir::link::Modules;
use coretrace_ir::{InstId, SymbolId};
use coretrace_report::{FunctionStack, names_function};
use graph::{Context, Gap, Graph, Kind};
use link::Linked;
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};
use std::cmp::Reverse;
use tasks::Creator;
use worst::{Cycle, Solution};

/// How many entries of a program get a flame graph.
const FLAMES: usize = 12;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum Mode {
    /// An estimate from the locals.
    #[default]
    Ir,
    /// From generated code.
    Abi,
}

#[derive(Clone, Debug, Default, Serialize)]
pub struct Settings {
    pub mode: Mode,
    pub limit: u64,
    pub is_limit_given: bool,
    pub main_stack: Option<u64>,
    /// What each stack must have spare.
    pub margin: u64,
    /// What any function that is out of sight is taken to need.
    pub external_frame: Option<u64>,
    pub advice: bool,
    /// Also list the functions of system headers.
    pub system: bool,
    /// Whether to work out the entries and their flame graphs.
    pub is_detailed: bool,
    /// The only entries to list, if any are named.
    pub entries: Vec<String>,
    pub require_bounds: bool,
}

pub struct Generated<'a> {
    /// For each module, what each of its compiles made.
    pub code: Vec<Vec<&'a Code>>,
    /// The members of the toolchain's libraries that define a name.
    pub library: &'a dyn Fn(&str) -> Vec<&'a Code>,
}

pub struct Input<'a> {
    pub modules: Modules<'a>,
    /// The modules are all of the user's code.
    pub is_whole: bool,
    /// The most bytes of each block of variable size that has a bound, by its module, function and instruction.
    pub extents: Vec<(usize, SymbolId, InstId, u64)>,
    /// Needed in [`Mode::Abi`].
    pub generated: Option<Generated<'a>>,
    /// If there is one, the frames and the direct calls are its own, and `generated` holds no routines.
    pub image: Option<&'a Image>,
    /// The names that the build's assembly files may define, if it has any.
    pub assembly: Option<&'a FxHashSet<String>>,
    /// The file that a finding is put in when its code has no source.
    pub home: &'a str,
    pub settings: &'a Settings,
    pub model: &'a Model,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Usage {
    pub functions: Vec<FunctionStack>,
    pub findings: Vec<Finding>,
    /// By their kind, and then the deepest first.
    pub entries: Vec<(Entry, Option<Flame>)>,
}

struct Analysis<'c, 'l, 'a> {
    context: &'c Context<'l, 'a>,
    graph: &'c Graph,
    solution: &'c Solution,
    machine: Machine,
}

/// A number of bytes, such as `4096`, `64KiB` or `0x400`.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let size = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => parse_size::Config::new().with_binary().parse_size(text).ok(),
    };
    size.ok_or_else(|| format!("`{text}` is not a size, such as 4096 or 64KiB"))
}

/// The findings of [`analyse`] with the usual settings and no model, if it is plain that no stack can be too small: all
/// frames together fit the limit, and no thread has a stack of its own size. That spares the search for pointers' targets.
pub fn screen(modules: Modules, limit: u64, system: bool) -> Option<Vec<Finding>> {
    let linked = &Linked::new(modules);
    struct Frame(u64);
    let frames =
        linked.homes.derive(|_| (), |id| Some(Frame(estimate::fixed_frame(linked.module(id), linked.body(id)?))));
    if frames.iter().map(|(_, frame)| frame.0).fold(0, u64::saturating_add) > limit || tasks::has_sized_stacks(linked) {
        return None;
    }
    let recursion = recursion::find(linked);
    let listed = linked.functions().map(|(id, _)| id).filter(|&id| system || !linked.is_system(id));
    Some(listed.filter_map(|id| rules::endless_recursion(linked, &recursion, id)).collect())
}

pub fn analyse(input: &Input) -> Usage {
    let (mut linked, settings) = (Linked::new(input.modules), input.settings);
    let image = input.image.map(|image| (image, image::Names::new(image, &linked)));
    sites::mark_set_elsewhere(&mut linked, input, image.as_ref().map(|image| &image.1));
    let linked = &linked;
    let vectors = coretrace_graph::vectors::find(linked);
    let is_defined = |name| linked.find(name).is_some_and(|id| linked.body(id).is_some());
    let has_main = is_defined("main") || is_defined("app_main") && tasks::is_esp_idf(linked);
    let is_closed =
        input.is_whole && (has_main || vectors.is_some() || input.image.is_some_and(|image| !image.is_hosted));
    let creators = Creator::all(linked, input.model);
    let entries: Vec<_> = creators.iter().map(|creator| creator.and_then(Creator::entry_argument)).collect();
    let pointers = pointers::resolve(linked, &entries, is_closed, vectors.as_ref().map(|vectors| vectors.table));
    let unexplained = sites::unexplained(linked, input, image.as_ref().map(|image| &image.1));
    let mut context = Context::new(linked, &pointers, input, is_closed, &unexplained);
    context.vendors_callbacks =
        image.as_ref().filter(|_| context.is_bare && is_closed).map(|(image, names)| names.vendors_callbacks(image));
    if settings.is_detailed {
        context.premises = premises::Premises::find(linked, &pointers, input, &entries);
    }
    let context = &context;

    let with_vectors = |mut graph: Graph| {
        if let Some(vectors) = &vectors {
            graph.reset = graph.of[vectors.reset];
            graph.vectors = Some(vectors.handlers.iter().filter_map(|&id| graph.of[id]).collect());
        }
        graph
    };
    let mut estimate = with_vectors(estimate::graph(context));
    context.add_built_in_depths(&mut estimate);
    let source = worst::solve(&estimate);
    let generated = match &image {
        Some((image, names)) => Some(image::graph::graph(context, image, names)),
        None => input.generated.as_ref().map(|generated| with_vectors(generated::graph(context, generated))),
    };
    let generated = generated.map(|mut graph| {
        context.add_built_in_depths(&mut graph);
        // Between two calls of any function on a cycle lies a call of one whose depth is stated.
        let implied = |id| if let Cycle::Limited(total) = source.cycle_of(id) { Some(total + 1) } else { None };
        graph.nodes.iter_mut().for_each(|node| node.implied_depth = node.source.and_then(implied));
        (worst::solve(&graph), graph)
    });
    let (solution, graph) = generated.as_ref().map_or((&source, &estimate), |(solution, graph)| (solution, graph));
    let analysis = Analysis { context, graph, solution, machine: machine(input, vectors.is_some()) };

    let mut usage = Usage::default();
    let recursion = recursion::find(linked);
    let is_listed = |&id: &usize| settings.system || !linked.is_system(id);
    for id in linked.functions().map(|(id, _)| id).filter(is_listed) {
        usage.findings.extend(analysis.recursion(&recursion, id, source.cycle_of(id)));
    }
    let mut listed: Vec<_> =
        (0..graph.nodes.len()).filter_map(|index| Some((graph.nodes[index].source?, index))).collect();
    listed.sort_by_key(|&(id, _)| (linked.entities[id].module, linked.body(id).map(|body| body.location.line)));
    for (id, index) in listed.into_iter().filter(|(id, _)| is_listed(id)) {
        let (node, worst) = (&graph.nodes[index], &solution.worst[index]);
        let is_local_known =
            !node.gaps.iter().any(|gap| matches!(gap, Gap::Block(_) | Gap::Doubt(_))) && node.kind == Kind::Function;
        let is_bounded = worst.bound == Bound::Bounded;
        usage.functions.push(FunctionStack {
            file: linked.place_of(id, None).file,
            name: node.name.clone(),
            local_stack: is_local_known.then_some(node.frame),
            local_stack_lower_bound: (!is_local_known).then_some(node.frame),
            local_stack_unknown: !is_local_known,
            max_stack: is_bounded.then_some(worst.bytes),
            max_stack_lower_bound: (!is_bounded).then_some(worst.bytes),
            max_stack_unknown: !is_bounded,
            has_dynamic_alloca: node.has_blocks,
            is_recursive: recursion.direct.contains_key(&id) || solution.cycle_of(index) != Cycle::None,
            has_infinite_self_recursion: recursion.unconditional.contains_key(&id),
            exceeds_limit: worst.bytes > settings.limit,
        });
        usage.findings.extend(analysis.over_limit(index, id));
    }

    let handlers = if settings.is_detailed || context.is_bare { analysis.handlers() } else { Vec::new() };
    let mut found = analysis.tasks(&creators, &handlers);
    if settings.is_detailed {
        found.extend(analysis.others(&handlers, &found));
    }
    found.retain(|it| settings.entries.is_empty() || names_function(&settings.entries, &it.entry.function));
    found.sort_by_key(|it| (it.entry.kind, Reverse(it.entry.bytes), it.node));
    let has_main_stack = found.iter().any(|it| it.entry.kind == Role::MainStack);
    for (index, found) in found.into_iter().enumerate() {
        usage.findings.extend(analysis.judge(&found, has_main_stack));
        if settings.is_detailed {
            let flame = (index < FLAMES).then(|| analysis.flame(&found.entry, found.node));
            usage.entries.push((found.entry, flame));
        }
    }
    usage
}

/// The processor that pushes the most of those that the code is for.
fn machine(input: &Input, has_vectors: bool) -> Machine {
    let machines = || input.generated.iter().flat_map(|generated| generated.code.iter().flatten()).map(|it| it.machine);
    let isa = input.modules.all.first().map(|module| code::Isa::of(&module.target.triple)).unwrap_or_default();
    let guessed = || Machine { isa, cortex_m: has_vectors, ..Machine::default() };
    let compiled = || machines().max_by_key(|machine| (machine.cortex_m, machine.fpu)).unwrap_or_else(guessed);
    Machine {
        secure: machines().any(|machine| machine.secure),
        ..input.image.map_or_else(compiled, |image| image.machine)
    }
}
