//! The graph of `--mode=abi`: the frames and calls of generated code, with the facts' targets for its pointers.

use crate::Generated;
use crate::code::{Binding, Call, Code, Routine, Target};
use crate::graph::{Blocks, Context, Edge, Gap, Graph, Kind, Node};
use crate::link::Id;
use crate::origins::Origins;
use crate::sites::Targets;
use coretrace_ir::Linkage;
use rustc_hash::{FxHashMap, FxHashSet};

/// The beginnings of routines that a compiler calls by itself.
const SUPPORT: [&str; 3] = ["__aeabi_", "__gnu_", "mem"];

/// Where a name is looked up.
#[derive(Clone, Copy)]
struct Scope<'g> {
    /// `None` for a member of a library.
    module: Option<usize>,
    code: &'g Code,
}

/// A name, with the address of the code that it is local to.
type Key<'g> = (usize, &'g str);

#[derive(Clone, Copy)]
enum Meaning<'g> {
    Routine(&'g Routine),
    Alias(&'g str),
}

struct Builder<'c, 'l, 'a, 'g> {
    context: &'c Context<'l, 'a>,
    generated: &'c Generated<'g>,
    origins: Origins<'c, 'l, 'a>,
    /// The strongest definitions of each name. A linker takes any one of those, so all count.
    defined: FxHashMap<Key<'g>, (Binding, Vec<(Scope<'g>, Meaning<'g>)>)>,
    /// The routines that each function of the source has become.
    routines: FxHashMap<Id, Vec<(Scope<'g>, &'g Routine)>>,
    loaded: FxHashSet<usize>,
    nodes: FxHashMap<(usize, String), usize>,
    work: Vec<(usize, Vec<(Scope<'g>, Meaning<'g>)>)>,
    graph: Graph,
}

impl<'g> Scope<'g> {
    fn id(self) -> usize {
        std::ptr::from_ref(self.code).addr()
    }

    fn definitions(self) -> impl Iterator<Item = (&'g str, Binding, Meaning<'g>)> {
        let routines = self.code.routines.iter().map(|it| (it.name.as_str(), it.binding, Meaning::Routine(it)));
        routines
            .chain(self.code.aliases.iter().map(|(name, binding, to)| (name.as_str(), *binding, Meaning::Alias(to))))
    }
}

pub fn graph<'g>(context: &Context, generated: &Generated<'g>) -> Graph {
    let origins = Origins::new(context, &generated.code);
    let (defined, routines, loaded, nodes, work) = Default::default();
    let graph = Graph::new(context, 0);
    let mut builder = Builder { context, generated, origins, defined, routines, loaded, nodes, work, graph };
    let modules = generated.code.iter().enumerate();
    let scopes: Vec<_> =
        modules.flat_map(|(module, all)| all.iter().map(move |&code| Scope { module: Some(module), code })).collect();
    for &scope in &scopes {
        builder.define(scope, |_| true);
        for routine in &scope.code.routines {
            for source in builder.origins.sources(scope.module.unwrap_or_default(), routine) {
                builder.routines.entry(source).or_default().push((scope, routine));
            }
        }
    }
    for &scope in &scopes {
        scope.code.routines.iter().for_each(|routine| _ = builder.node(Some(scope), &routine.name));
    }
    let linked = context.linked;
    let is_wanted = |id| linked.body(id).is_some() || linked.is_function(id) && linked.entities[id].address_taken;
    builder.graph.of = linked.ids().map(|id| is_wanted(id).then(|| builder.single(id))?).collect();
    while let Some((node, meanings)) = builder.work.pop() {
        builder.fill(node, &meanings);
    }
    builder.graph
}

impl<'g> Builder<'_, '_, '_, 'g> {
    fn define(&mut self, scope: Scope<'g>, is_wanted: impl Fn(Binding) -> bool) {
        for (name, binding, meaning) in scope.definitions().filter(|definition| is_wanted(definition.1)) {
            let key = (if binding == Binding::Local { scope.id() } else { 0 }, name);
            let (strongest, meanings) = self.defined.entry(key).or_default();
            if binding > *strongest {
                (*strongest, *meanings) = (binding, Vec::new());
            }
            meanings.extend((binding == *strongest).then_some((scope, meaning)));
        }
    }

    fn node(&mut self, from: Option<Scope<'g>>, name: &str) -> usize {
        let local = from.map(Scope::id).filter(|&scope| self.defined.contains_key(&(scope, name)));
        let key = (local.unwrap_or(0), name.to_owned());
        if let Some(&node) = self.nodes.get(&key) {
            return node;
        }
        let mut meanings = self.defined.get(&(key.0, name)).map(|found| found.1.clone()).unwrap_or_default();
        let is_own = self.context.linked.find(name).is_some_and(|id| self.context.linked.body(id).is_some());
        if meanings.is_empty() && !is_own {
            for code in (self.generated.library)(name) {
                let scope = Scope { module: None, code };
                if self.loaded.insert(scope.id()) {
                    self.define(scope, |binding| binding == Binding::Local);
                }
                meanings.extend(scope.definitions().filter(|it| it.0 == name).map(|it| (scope, it.2)));
            }
        }
        // An alias that names itself in the end stays the unknown that it starts as.
        let node = self.graph.add(Node { name: name.to_owned(), gaps: vec![Gap::External], ..Node::default() });
        self.nodes.insert(key.clone(), node);
        if let [(scope, Meaning::Alias(target))] = meanings[..]
            && self.context.model.cost(name).is_none()
            && !self.may_be_replaced(name)
        {
            self.graph.nodes[node].kind = Kind::External;
            let target = self.node(Some(scope), target);
            self.nodes.insert(key, target);
            return target;
        }
        self.work.push((node, meanings));
        node
    }

    /// A weak definition gives way to one in an assembly file, which is not read.
    fn may_be_replaced(&self, name: &str) -> bool {
        self.context.assembly.is_some_and(|names| names.contains(name))
            && self.defined.get(&(0, name)).is_some_and(|found| found.0 == Binding::Weak)
    }

    /// What a call by name may run. The link is not seen, so where there is a wrapper for `--wrap`, it counts too.
    fn callee(&mut self, from: Scope<'g>, name: &str) -> usize {
        if let Some(real) = name.strip_prefix("__real_").filter(|_| !self.defined.contains_key(&(0, name))) {
            return self.node(None, real);
        }
        let (plain, wrapper) = (self.node(Some(from), name), format!("__wrap_{name}"));
        if self.context.linked.find(&wrapper).is_none() {
            return plain;
        }
        let wrapper = self.node(None, &wrapper);
        self.graph.choice(vec![plain, wrapper])
    }

    /// The nodes that run when a function of the source is called through its address. None if it has no code.
    fn own(&mut self, id: Id) -> Vec<usize> {
        let linked = self.context.linked;
        let (entity, name) = (&linked.entities[id], linked.name(id));
        let code = &self.generated.code[entity.module];
        let scopes = code.iter().map(|&code| Scope { module: Some(entity.module), code });
        let local: Vec<_> = scopes.filter(|scope| self.defined.contains_key(&(scope.id(), name))).collect();
        let may_vanish = matches!(entity.symbol.linkage, Linkage::Internal | Linkage::Shared) && !code.is_empty();
        let is_shared = entity.symbol.linkage != Linkage::Internal && self.defined.contains_key(&(0, name));
        if !local.is_empty() {
            local.into_iter().map(|scope| self.node(Some(scope), name)).collect()
        } else if is_shared || !may_vanish {
            vec![self.node(None, name)]
        } else {
            let routines = self.routines.get(&id).cloned().unwrap_or_default();
            routines.into_iter().map(|(scope, routine)| self.node(Some(scope), &routine.name)).collect()
        }
    }

    /// One node that is as deep as any that the function may be.
    fn single(&mut self, id: Id) -> Option<usize> {
        let own = self.own(id);
        self.graph.group(self.context.linked.name(id), own)
    }

    /// A function with no code of its own may have been replaced by one that it only calls, as a destructor is.
    fn targets(&mut self, targets: &Targets) -> Vec<usize> {
        let mut work = targets.functions.to_vec();
        let mut nodes: Vec<_> = targets.others.iter().map(|name| self.anywhere(name)).collect();
        let mut seen = FxHashSet::default();
        while let Some(id) = work.pop() {
            let own = if seen.insert(id) { self.own(id) } else { continue };
            if let ([], [(_, only)]) = (&own[..], &self.context.linked.calls()[id][..]) {
                work.push(*only);
            }
            nodes.extend(own);
        }
        nodes
    }

    /// A routine of this name, also if it is local to its file.
    fn anywhere(&mut self, name: &str) -> usize {
        let local = self.nodes.iter().filter(|(key, _)| key.0 != 0 && key.1 == name).map(|(_, &node)| node).min();
        local.unwrap_or_else(|| self.node(None, name))
    }

    fn fill(&mut self, index: usize, meanings: &[(Scope<'g>, Meaning<'g>)]) {
        let (context, name) = (self.context, self.graph.nodes[index].name.clone());
        let mut node = context.opaque(&name);
        let is_read = !meanings.is_empty() && context.model.cost(&name).is_none();
        if is_read {
            let kind = if meanings[0].0.module.is_some() { Kind::Function } else { Kind::Library };
            let stated_depth = context.stated_depth(&name);
            node = Node { name: name.clone(), kind, never_returns: true, stated_depth, ..Node::default() };
            node.has_rivals = kind == Kind::Library && meanings.len() > 1;
            if self.may_be_replaced(&name) {
                node.never_returns = false;
                node.gaps.push(Gap::Doubt("it is weak, and an assembly file names it: give the linked image".into()));
            }
        }
        for &(scope, meaning) in meanings {
            match (meaning, scope.module) {
                (Meaning::Routine(routine), _) if is_read => self.add_routine(&mut node, scope, routine),
                (Meaning::Routine(routine), Some(module)) => {
                    node.source = self.origins.sources(module, routine).first().copied();
                }
                (Meaning::Alias(target), _) if is_read => {
                    node.edges.push(Edge { to: self.node(Some(scope), target), depth: 0, is_tail: true });
                    node.never_returns = false;
                }
                _ => {}
            }
        }
        if node.kind != Kind::Function {
            let stated = (!is_read).then(|| context.stated_targets(&name)).flatten();
            let callbacks = self.targets(&stated.unwrap_or_else(|| context.handed(&name)));
            let call = |to| Edge { to, depth: node.frame, is_tail: false };
            node.edges.extend((!callbacks.is_empty()).then(|| call(self.graph.choice(callbacks))));
        }
        self.graph.nodes[index] = node;
    }

    fn add_routine(&mut self, node: &mut Node, scope: Scope<'g>, routine: &'g Routine) {
        let context = self.context;
        let sources = scope.module.map(|module| self.origins.sources(module, routine)).unwrap_or_default();
        let is_pointer = |call: &Call| matches!(call.target, Target::Pointer | Target::PointerOrTable);
        let inlined = match scope.module {
            Some(module) if routine.block_padding.is_some() || routine.calls.iter().any(is_pointer) => {
                self.origins.inlined(module, routine, &sources, |id| self.routines.contains_key(&id))
            }
            _ => Vec::new(),
        };
        let mut own = Node { name: routine.name.clone(), frame: routine.frame, ..Node::default() };
        if let Some(padding) = routine.block_padding {
            let mut blocks = Blocks::default();
            let alignment = scope.code.machine.isa.stack_alignment();
            inlined.iter().for_each(|&function| context.add_blocks(&mut blocks, function, alignment));
            context.add_variable(&mut own, blocks, padding);
        }
        let variable = own.variable;
        node.gaps.extend(own.gaps);
        node.ends_trap |= routine.ends_trap;
        node.source = node.source.or(sources.first().copied());
        node.frame = node.frame.max(own.frame);
        node.variable = node.variable.max(variable);
        node.has_blocks |= routine.block_padding.is_some();
        node.never_returns &= !routine.returns;
        node.gaps.extend(routine.doubt.clone().map(Gap::Doubt));
        for call in &routine.calls {
            let depth = call.depth.saturating_add(if call.is_tail { 0 } else { variable });
            let to = match &call.target {
                Target::Named(name) => self.callee(scope, name),
                _ => {
                    let (targets, gaps) = self.pointer_targets(scope, routine, call, &sources, &inlined);
                    context.add_gaps(node, depth, gaps, self.graph.unknown);
                    self.graph.choice(targets)
                }
            };
            node.edges.push(Edge { to, depth, is_tail: call.is_tail });
        }
    }

    /// Compilers merge and copy calls, so each call through a pointer stands for all those of the routine's sources.
    /// Also gives what those leave out.
    fn pointer_targets(
        &mut self,
        scope: Scope<'g>,
        routine: &Routine,
        call: &Call,
        sources: &[Id],
        inlined: &[Id],
    ) -> (Vec<usize>, Vec<Gap>) {
        let (context, linked) = (self.context, self.context.linked);
        let (mut nodes, mut gaps, mut is_explained) = (Vec::new(), Vec::new(), false);
        let has_source = call.target != Target::Unseen && !sources.is_empty();
        for targets in inlined.iter().filter(|_| has_source).flat_map(|&function| context.pointer_calls(function)) {
            is_explained = true;
            nodes.extend(self.targets(&targets));
            gaps.extend(targets.gaps);
        }
        // A direct call can go through a register too, if it is far or repeated.
        let callees = inlined.iter().flat_map(|&function| &linked.calls()[function]).map(|call| call.1);
        let callees: FxHashSet<_> = callees.collect();
        for name in routine.mentions.iter().filter(|_| has_source) {
            let known = scope.module.and_then(|module| self.origins.named(module, name));
            let is_support = || SUPPORT.iter().any(|start| name.starts_with(start)) && linked.find(name).is_none();
            if known.map_or_else(is_support, |id| callees.contains(&id)) {
                is_explained = true;
                nodes.push(self.node(Some(scope), name));
            }
        }
        if !is_explained && (!has_source || call.target == Target::Pointer) {
            match context.stated_targets(&routine.name) {
                Some(stated) => nodes.extend(self.targets(&stated)),
                None => gaps.push(Gap::OpenCall(None)),
            }
        }
        (nodes, gaps)
    }
}
