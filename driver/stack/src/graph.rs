//! Frames and calls, whether they come from the facts or from generated code.

use crate::code::Statement;
use crate::link::{Id, Linked};
use crate::model::{LIBRARIES, Model, stem};
use crate::pointers::Pointers;
use crate::premises::{Premises, unseen_statements};
use crate::sites::{Targets, Unexplained};
use crate::{Image, Input, Mode, Settings};
use coretrace_finding::words::bare_name;
use coretrace_ir::{BlockId, Function, InstId, Op};
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;

/// Library functions that keep a function for later, and the one that then calls it.
const DEFERRED: [(&str, &str); 5] = [
    ("atexit", "exit"),
    ("__cxa_atexit", "exit"),
    ("on_exit", "exit"),
    ("at_quick_exit", "quick_exit"),
    ("__cxa_throw", "__cxa_end_catch"),
];
/// Those whose function runs as an entry point of its own.
const REGISTERING: [&str; 4] = ["signal", "__cxa_thread_atexit", "pthread_key_create", "pthread_atfork"];
/// The beginnings of library functions that call nothing back.
const SELF_CONTAINED: [&str; 3] = ["__", "mem", "str"];

/// Whether it is known when a library's function calls the functions that it is given.
pub fn is_known_to_call(name: &str) -> bool {
    REGISTERING.contains(&name) || DEFERRED.iter().any(|pair| pair.0 == name) || ["qsort", "bsearch"].contains(&name)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Function,
    /// Its code was read from a library.
    Library,
    /// Its code is not in sight.
    External,
    /// The targets of a call through a pointer.
    Choice,
    /// The routines that one function of the source may have become.
    Group,
}

/// What a node's figure leaves out.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    External,
    /// A call through a pointer, with its place if it has a source.
    OpenCall(Option<(Id, InstId)>),
    /// A call through a pointer that is never set. It is taken not to be made.
    Unset((Id, InstId)),
    /// A block whose size has no known bound.
    Block(Option<(Id, InstId)>),
    Doubt(String),
    /// Something that is taken for granted, in words that go on from the node's name.
    Premise(String),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Edge {
    pub to: usize,
    /// The caller's bytes that stay in use.
    pub depth: u64,
    pub is_tail: bool,
}

#[derive(Clone, Debug, Default)]
pub struct Node {
    pub name: String,
    pub kind: Kind,
    /// The function of the source that it was made from.
    pub source: Option<Id>,
    /// The most that it takes by itself, and the part of that which is the bound of blocks of variable size.
    pub frame: u64,
    pub variable: u64,
    pub has_blocks: bool,
    pub gaps: Vec<Gap>,
    /// Its figure rests on `--assume-external-frame`.
    pub is_assumed: bool,
    pub never_returns: bool,
    /// It returns from an interrupt.
    pub ends_trap: bool,
    /// All that it takes of the stack that it is entered on, where it leaves that for another.
    pub before_switch: Option<u64>,
    /// Several libraries define it, and the worst counts.
    pub has_rivals: bool,
    pub edges: Vec<Edge>,
    /// The most activations at once that the user states, and that follow from what they state of other functions.
    pub stated_depth: Option<u64>,
    pub implied_depth: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    /// The node of each entity that has one.
    pub of: Vec<Option<usize>>,
    /// Stands for the code that a pointer from elsewhere leads to.
    pub unknown: usize,
    pub reset: Option<usize>,
    /// The handler of each vector that is set, where a Cortex-M's table is in sight.
    pub vectors: Option<Vec<usize>>,
    choices: FxHashMap<Vec<usize>, usize>,
}

/// All that is known of a program before its frames are.
pub struct Context<'l, 'a> {
    pub linked: &'l Linked<'a>,
    pub pointers: &'l Pointers,
    pub settings: &'l Settings,
    pub model: &'l Model,
    pub image: Option<&'l Image>,
    pub home: &'l str,
    /// The names that the build's assembly files may define, if it has any and they are not read from an image.
    pub assembly: Option<&'l FxHashSet<String>>,
    pub unexplained: &'l [Unexplained],
    pub premises: Premises,
    /// Known where an image for bare metal is given. See [`crate::image::Names::vendors_callbacks`].
    pub vendors_callbacks: Option<Vec<&'l str>>,
    /// The code that only the build's compiler sees.
    pub unseen: Vec<&'l Statement>,
    /// No other code of the user's calls into the program.
    pub is_closed: bool,
    /// It runs on no operating system.
    pub is_bare: bool,
    extents: FxHashMap<(Id, InstId), u64>,
}

/// The blocks of variable size in a function.
#[derive(Default)]
pub struct Blocks {
    pub count: u64,
    pub bytes: u64,
    pub unbounded: Option<(Id, InstId)>,
}

impl Graph {
    /// Leaves out the calls through pointers of each function that calls one which nothing is seen to set.
    pub fn without_unset_calls(&self) -> Self {
        let mut graph = self.clone();
        for node in graph.nodes.iter_mut().filter(|node| node.gaps.iter().any(|gap| matches!(gap, Gap::Unset(_)))) {
            node.edges.retain(|edge| self.nodes[edge.to].kind != Kind::Choice);
        }
        graph
    }

    /// The first `count` nodes are left for the caller to fill.
    pub fn new(context: &Context, count: usize) -> Self {
        let mut graph = Self::default();
        graph.nodes.resize_with(count, Node::default);
        graph.unknown = graph.add(context.opaque("(the target of a pointer)"));
        graph
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        self.nodes.iter().position(|node| node.name == name && node.kind != Kind::External)
    }

    /// One node that is as deep as any of these, which one function of the source may be.
    pub fn group(&mut self, name: &str, members: Vec<usize>) -> Option<usize> {
        if members.len() < 2 {
            return members.first().copied();
        }
        let edges = members.into_iter().map(|to| Edge { to, depth: 0, is_tail: true }).collect();
        Some(self.add(Node { name: name.to_owned(), kind: Kind::Group, edges, ..Node::default() }))
    }

    pub fn add(&mut self, node: Node) -> usize {
        self.nodes.push(node);
        self.nodes.len() - 1
    }

    /// Calls with the same targets share a node, which keeps the edges few.
    pub fn choice(&mut self, mut targets: Vec<usize>) -> usize {
        targets.sort_unstable();
        targets.dedup();
        *self.choices.entry(targets).or_insert_with_key(|targets| {
            let edges = targets.iter().map(|&to| Edge { to, depth: 0, is_tail: true }).collect();
            self.nodes.push(Node { kind: Kind::Choice, edges, ..Node::default() });
            self.nodes.len() - 1
        })
    }
}

impl<'l, 'a> Context<'l, 'a> {
    pub fn new(
        linked: &'l Linked<'a>,
        pointers: &'l Pointers,
        input: &'l Input,
        is_closed: bool,
        unexplained: &'l [Unexplained],
    ) -> Self {
        let is_chosen = |&&(module, symbol, ..): &&(usize, _, _, _)| {
            linked.entities[linked.resolve_in(module, symbol)].module == module
        };
        let extents = input.extents.iter().filter(is_chosen);
        let extents = extents.map(|&(module, symbol, inst, most)| ((linked.resolve_in(module, symbol), inst), most));
        let is_hosted =
            |triple: &str| ["linux", "darwin", "apple", "bsd", "windows", "wasi"].iter().any(|it| triple.contains(it));
        let is_hosted = input.image.is_some_and(|image| image.is_hosted)
            || linked.modules.iter().any(|module| is_hosted(&module.target.triple));
        let (&Input { settings, model, image, home, .. }, is_bare) = (input, !is_hosted);
        let assembly = input.assembly.filter(|_| image.is_none());
        Self {
            linked,
            pointers,
            settings,
            model,
            image,
            home,
            assembly,
            unexplained,
            premises: Premises::default(),
            vendors_callbacks: None,
            unseen: unseen_statements(input).collect(),
            is_closed,
            is_bare,
            extents: extents.collect(),
        }
    }

    /// Whether the sources or the image have a function of this name.
    pub fn has(&self, name: &str) -> bool {
        self.linked.find(name).is_some() || self.image.is_some_and(|image| image.names().any(|it| it == name))
    }

    /// The size of the array that FreeRTOS runs handlers on, where its port has one.
    pub fn interrupt_stack(&self) -> Option<u64> {
        self.size_of(|name| name == "xISRStack")
    }

    /// The bytes in all the globals of such a name that the sources define.
    fn size_of(&self, is_named: impl Fn(&str) -> bool) -> Option<u64> {
        let linked = self.linked;
        let size = |id: Id| {
            let global = linked.entities[id].symbol.global().filter(|global| global.initializer.is_some())?;
            Some(linked.module(id).types[global.ty].size)
        };
        linked.ids().filter(|&id| is_named(linked.name(id))).filter_map(size).reduce(u64::saturating_add)
    }

    /// The most activations of a function at once, if a model says.
    fn depth(&self, model: &Model, name: &str) -> Option<u64> {
        model.depth(name).or_else(|| {
            let (array, bytes) = model.pool(name)?;
            Some(self.size_of(|name| array.matches(name))? / bytes).filter(|&count| count > 0)
        })
    }

    pub fn stated_depth(&self, name: &str) -> Option<u64> {
        self.depth(self.model, name)
    }

    /// Adds what is known of the recursion in libraries, which rests on their being as they are published. An estimate
    /// would be multiplied with its excess, and the pools' sizes are for 32 bits or more.
    pub fn add_built_in_depths(&self, graph: &mut Graph) {
        if self.settings.mode == Mode::Ir || self.linked.modules.iter().any(|it| it.target.pointer_bytes < 4) {
            return;
        }
        for node in graph.nodes.iter_mut().filter(|node| node.stated_depth.is_none()) {
            let home = match node.source {
                Some(id) => Path::new(&self.linked.module(id).source).file_stem().and_then(|it| it.to_str()),
                None => (self.is_bare && node.kind == Kind::Library).then_some("libc"),
            };
            let qualified = || self.depth(&LIBRARIES, &format!("{}:{}", home?, stem(&node.name)));
            node.stated_depth = self.depth(&LIBRARIES, &node.name).or_else(qualified);
            if let Some(most) = node.stated_depth {
                node.gaps.push(Gap::Premise(format!("is taken to be its library's, and so at most {most} deep")));
            }
        }
    }

    /// A function whose code is not in sight, or whose cost the user states.
    pub fn opaque(&self, name: &str) -> Node {
        let stated = self.model.cost(name);
        let frame = stated.or(self.settings.external_frame);
        Node {
            name: name.to_owned(),
            kind: Kind::External,
            frame: frame.unwrap_or(0),
            gaps: Vec::from_iter(if frame.is_none() { Some(Gap::External) } else { self.late_callback(name) }),
            is_assumed: stated.is_none() && frame.is_some(),
            ..Node::default()
        }
    }

    /// A library may call back what another of its functions was given, or what lies in a struct.
    fn late_callback(&self, name: &str) -> Option<Gap> {
        let linked = self.linked;
        let own = linked.find(name).filter(|&id| linked.body(id).is_none() && self.model.calls(name).is_none())?;
        let is_given = |function| self.premises.kept.contains(&(function, Some(own)));
        let &(function, _) = self.premises.kept.iter().find(|kept| !is_given(kept.0))?;
        let text = format!("is taken not to call back `{}`: state `calls`", bare_name(linked.name(function)));
        (!SELF_CONTAINED.iter().any(|start| name.starts_with(start))).then_some(Gap::Premise(text))
    }

    /// Accounts for what a call through a pointer, made at `depth`, leaves out.
    pub fn add_gaps(&self, node: &mut Node, depth: u64, gaps: Vec<Gap>, unknown: usize) {
        for gap in gaps {
            match gap {
                Gap::OpenCall(_) if self.settings.external_frame.is_some() => {
                    node.edges.push(Edge { to: unknown, depth, is_tail: false });
                }
                _ if node.gaps.contains(&gap) => {}
                _ => node.gaps.push(gap),
            }
        }
    }

    /// The functions that a library's function may call back.
    pub fn handed(&self, name: &str) -> Targets<'l> {
        let name = stem(name);
        let keeps = REGISTERING.contains(&name) || DEFERRED.iter().any(|pair| pair.0 == name);
        let earlier = DEFERRED.iter().filter(|pair| pair.1 == name).map(|pair| pair.0);
        self.handed_to(&earlier.chain((!keeps).then_some(name)).collect::<Vec<_>>())
    }

    pub fn handed_to(&self, names: &[&str]) -> Targets<'l> {
        let handed = names.iter().filter_map(|name| self.pointers.handed.get(&self.linked.find(name)?));
        Targets { functions: handed.flatten().copied().collect(), ..Targets::default() }
    }

    /// Adds to a node the blocks of variable size that its code makes, each of which may take `padding` more.
    pub fn add_variable(&self, node: &mut Node, blocks: Blocks, padding: u64) {
        let stated = (blocks.count == 0).then(|| self.model.dynamic(&node.name)).flatten();
        let mut variable = stated.unwrap_or(blocks.bytes).saturating_add(blocks.count.max(1) * padding);
        if blocks.unbounded.is_some() || blocks.count == 0 && stated.is_none() {
            node.gaps.push(Gap::Block(blocks.unbounded));
            variable = blocks.bytes;
        }
        (node.frame, node.variable, node.has_blocks) = (node.frame.saturating_add(variable), variable, true);
    }

    pub fn extent(&self, function: Id, inst: InstId) -> Option<u64> {
        self.extents.get(&(function, inst)).copied()
    }

    /// Adds the blocks of a function, each rounded up to `alignment`.
    pub fn add_blocks(&self, blocks: &mut Blocks, function: Id, alignment: u64) {
        let Some(body) = self.linked.body(function) else { return };
        let mut own = Blocks::default();
        for (id, block) in body.blocks.iter() {
            for inst in block.insts() {
                let Op::Allocate { is_array, .. } = body.insts[inst].op else { continue };
                own.count += 1;
                // An array is gone at the end of its scope, but each turn of a loop adds another `alloca` block.
                match self.extent(function, inst).filter(|_| is_array || !is_in_loop(body, id)) {
                    Some(most) => {
                        own.bytes = own.bytes.saturating_add(most.saturating_add(alignment - 1) / alignment * alignment)
                    }
                    None => own.unbounded = own.unbounded.or(Some((function, inst))),
                }
            }
        }
        if let Some(stated) = (own.count > 0).then(|| self.model.dynamic(self.linked.name(function))).flatten() {
            (own.bytes, own.unbounded) =
                (stated.saturating_add(own.count * (alignment - 1)) / alignment * alignment, None);
        }
        blocks.count += own.count;
        blocks.bytes = blocks.bytes.saturating_add(own.bytes);
        blocks.unbounded = blocks.unbounded.or(own.unbounded);
    }
}

pub fn is_in_loop(function: &Function, start: BlockId) -> bool {
    let (mut work, mut seen) = (vec![start], vec![false; function.blocks.len()]);
    while let Some(block) = work.pop() {
        function.blocks[block].terminator.for_each_successor(|next| {
            work.extend((!std::mem::replace(&mut seen[next.0 as usize], true)).then_some(next));
        });
    }
    seen[start.0 as usize]
}
