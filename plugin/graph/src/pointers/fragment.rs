//! One module's part of the points-to graph. It names entities by their places among the module's neighbours, so it holds
//! in any program that binds those alike.

use super::graph::{Graph, Node, Port};
use super::scan::{Marks, Scan};
use super::{Setting, contract};
use crate::link::{Id, Linked};
use coretrace_ir::Symbol;
use coretrace_ir::memo::Identity;
use std::sync::Arc;

pub struct Fragment {
    /// What each node stands for.
    ports: Vec<Port>,
    edges: Vec<(Node, Node)>,
    read: Vec<Node>,
    marks: Marks,
}

/// All that the scan of a module can learn of a neighbour.
#[derive(PartialEq)]
struct Binding {
    /// The first neighbour that is the same entity.
    first: Id,
    /// Unless it is that of the module's symbol.
    name: Option<Box<str>>,
    is_function: bool,
    parameters: Option<usize>,
    /// For another module's global: that module, which has its type and its first contents.
    home: Option<Identity>,
    creator: Option<usize>,
    address_taken: bool,
    is_set_elsewhere: bool,
    is_vectors: bool,
}

/// The entities that a module names, and those in the constant tables that it names.
fn neighbours(linked: &Linked, module: usize) -> Vec<Id> {
    let mut all: Vec<_> = linked.bindings.resolved[module].iter().map(|&id| id as Id).collect();
    for index in 0..all.len() {
        let (id, entity) = (all[index], &linked.entities[all[index]]);
        if entity.module != module
            && !linked.is_function(id)
            && let Some(table) = entity.symbol.global().filter(|it| it.constant).and_then(|it| it.initializer.as_ref())
        {
            all.extend(table.addresses.iter().map(|address| linked.resolve(id, address.symbol)));
        }
    }
    all
}

/// Each module's fragment, with its neighbours. Only a module that has not been scanned with such neighbours is read.
pub fn all(linked: &Linked, setting: &Setting) -> Vec<(Arc<Fragment>, Vec<Id>)> {
    let mut places = vec![0; linked.entities.len()];
    let parameters = Vec::from_iter(linked.ids().map(|id| linked.body(id).map(|body| body.parameters.len())));
    let fragment = |module: usize| {
        let (neighbours, symbols) = (neighbours(linked, module), linked.modules[module].symbols.values());
        neighbours.iter().enumerate().rev().for_each(|(place, &id)| places[id] = place);
        let binding = |(place, &id): (usize, &Id)| {
            let (entity, name) = (&linked.entities[id], linked.name(id));
            let is_named_so = |own: &Symbol| entity.module == module || own.name == name;
            let is_foreign_data =
                entity.module != module && !linked.is_function(id) && entity.symbol.global().is_some();
            Binding {
                first: places[id],
                name: (!symbols.get(place).is_some_and(is_named_so)).then(|| name.into()),
                is_function: linked.is_function(id),
                parameters: parameters[id],
                home: is_foreign_data.then(|| linked.module(id).memo.identity()),
                creator: setting.creators[id],
                address_taken: entity.address_taken,
                is_set_elsewhere: entity.is_set_elsewhere,
                is_vectors: setting.vectors.contains(&id),
            }
        };
        let inputs = (Vec::from_iter(neighbours.iter().enumerate().map(binding)), setting.is_closed);
        let scan = || Fragment::new(Scan::run(linked, setting, module, (&neighbours, &places)));
        (linked.homes.memo(module, inputs, scan), neighbours)
    };
    (0..linked.modules.len()).map(fragment).collect()
}

impl Fragment {
    /// Keeps only the nodes that matter to others.
    fn new(Scan { graph, marks, .. }: Scan) -> Self {
        let (mut all, mut edges, mut read) = graph.into_parts();
        let mut is_inner: Vec<_> = all.iter().map(|port| matches!(port, Port::Own)).collect();
        marks.nodes().for_each(|node| is_inner[node as usize] = false);
        contract::contract(&mut edges, &is_inner);
        read.retain(|&node| !is_inner[node as usize]);
        read.sort_unstable();
        read.dedup();

        let (mut numbers, mut ports) = (vec![None; all.len()], Vec::new());
        let fields = Vec::from_iter((0..).zip(&all).filter(|it| matches!(it.1, Port::Field { .. })).map(|it| it.0));
        let mut renumber = |node: Node| {
            *numbers[node as usize].get_or_insert_with(|| {
                ports.push(std::mem::replace(&mut all[node as usize], Port::Own));
                ports.len() as Node - 1
            })
        };
        fields.into_iter().for_each(|field| _ = renumber(field));
        let edges = edges.iter().map(|&(from, to)| (renumber(from), renumber(to))).collect();
        let read = read.iter().map(|&node| renumber(node)).collect();
        let mut kept = Marks::default();
        kept.add(&marks, |place| place, renumber);
        Self { ports, edges, read, marks: kept }
    }

    pub fn add_to<'f>(&'f self, graph: &mut Graph<'f>, marks: &mut Marks, neighbours: &[Id]) {
        let nodes: Vec<_> = self.ports.iter().map(|port| graph.node_for(port, neighbours)).collect();
        self.edges.iter().for_each(|&(from, to)| graph.join(nodes[from as usize], nodes[to as usize]));
        self.read.iter().for_each(|&node| graph.note_read(nodes[node as usize]));
        marks.add(&self.marks, |place| neighbours[place], |node| nodes[node as usize]);
    }
}
