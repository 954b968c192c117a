//! The places that can hold a pointer, and the ways that pointers move between them.
//!
//! A struct's field is one place, whichever object it is in. Memory that is reached by a bare pointer is two: what has
//! been written that way, and what can be read that way.

use super::search::Role;
use crate::link::{Id, Linked};
use coretrace_ir::{Module, TypeId, TypeKind};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::BuildHasher;

pub type Node = u32;

pub const WRITTEN: Node = 0;
pub const READABLE: Node = 1;
/// Whatever code that is out of sight makes.
pub const FOREIGN: Node = 2;
/// A number that is used as an address.
pub const NUMBER: Node = 3;
/// What calls through pointers return.
pub const RETURNED: Node = 4;
/// What is passed to functions that are out of sight.
pub const HANDED: Node = 5;
/// A pointer to a member function.
pub const MEMBER: Node = 6;
/// The address of a part of some object.
pub const PART: Node = 7;
/// Addresses that are turned into numbers.
pub const AS_NUMBER: Node = 8;
const FIXED: Node = 9;

/// A struct, by its name or, where a constant's type has none, by its size.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Record<'a> {
    /// All structs without a tag have one name, so theirs comes with a hash of the layout.
    Named(&'a str, u64),
    Unnamed(u64),
}

impl<'a> Record<'a> {
    fn new(module: &Module, name: &'a str, size: u64, members: &[coretrace_ir::Field]) -> Self {
        match name.trim_end_matches(".base") {
            "" => Self::Unnamed(size),
            "struct.anon" => Self::Named("struct.anon", layout(module, members)),
            name => Self::Named(name, 0),
        }
    }
}

/// A hash of where the members lie, and of which are pointers.
fn layout(module: &Module, members: &[coretrace_ir::Field]) -> u64 {
    let add = |hash, member: &coretrace_ir::Field| {
        FxBuildHasher.hash_one((hash, member.offset, module.types[member.ty].kind == TypeKind::Pointer))
    };
    members.iter().fold(0, add)
}

#[derive(Clone, Copy)]
pub struct Field {
    node: Node,
    record_size: u64,
    /// Some pointer lies in it directly, not in a struct within it.
    is_leaf: bool,
    /// The [`layout`] of the members before it.
    prefix: u64,
}

/// A member of a struct, on the way to a cell.
#[derive(Clone, Copy)]
struct Holder<'a> {
    record: Record<'a>,
    record_size: u64,
    offset: u64,
    before: &'a [coretrace_ir::Field],
}

/// What a node of one module's graph stands for in the program's. Entities go by their places in the module's graph.
pub enum Port {
    Fixed(Node),
    /// One of the three nodes that every entity has.
    Entity(Id, Node),
    Parameter(Id, Node),
    Argument(usize),
    Field {
        record: Option<(Box<str>, u64)>,
        offset: u64,
        field: Field,
    },
    /// No other module can name it.
    Own,
}

pub struct Graph<'a> {
    count: Node,
    /// Where each entity's parameters start, and where the last one's end.
    parameters: Vec<Node>,
    edges: Vec<(Node, Node)>,
    fields: FxHashMap<(Record<'a>, u64), Field>,
    pub arguments: Vec<Node>,
    read: Vec<Node>,
}

/// A place in memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cell {
    Named(Node),
    /// Behind a bare pointer, or in a union.
    Loose,
    /// At a fixed address, or in a global that nothing in sight defines.
    Foreign,
    /// It holds no pointer, or is a view through which a struct is copied to its own type.
    Nothing,
}

impl<'a> Graph<'a> {
    /// Its entities are these, by their places here.
    pub fn new(linked: &Linked, entities: impl ExactSizeIterator<Item = Id>) -> Self {
        let (fields, arguments, read) = Default::default();
        let mut count = Self::address_of(entities.len());
        let mut parameters = vec![count];
        for id in entities {
            count += linked.body(id).map_or(0, |body| body.parameters.len() as Node);
            parameters.push(count);
        }
        Self { count, parameters, edges: vec![(WRITTEN, READABLE)], fields, arguments, read }
    }

    pub fn address_of(entity: Id) -> Node {
        FIXED + 3 * entity as Node
    }

    /// A function's result, or a global's contents outside any struct.
    pub fn contents_of(entity: Id) -> Node {
        Self::address_of(entity) + 1
    }

    /// What is passed to a function that has no body.
    pub fn passed_to(entity: Id) -> Node {
        Self::address_of(entity) + 2
    }

    pub fn parameter(&self, function: Id, index: usize) -> Node {
        self.parameters[function] + index as Node
    }

    /// What each node stands for, the edges, and the nodes that are read.
    pub fn into_parts(self) -> (Vec<Port>, Vec<(Node, Node)>, Vec<Node>) {
        let mut ports: Vec<_> = (0..FIXED).map(Port::Fixed).collect();
        let entities = 0..self.parameters.len() - 1;
        ports.extend(entities.clone().flat_map(|id| (0..3).map(move |node| Port::Entity(id, node))));
        let parameters = |id: Id| 0..self.parameters[id + 1] - self.parameters[id];
        ports.extend(entities.flat_map(|id| parameters(id).map(move |index| Port::Parameter(id, index))));
        ports.resize_with(self.count as usize, || Port::Own);
        for (index, &node) in self.arguments.iter().enumerate() {
            ports[node as usize] = Port::Argument(index);
        }
        for ((record, offset), field) in self.fields {
            let record = if let Record::Named(name, layout) = record { Some((name.into(), layout)) } else { None };
            ports[field.node as usize] = Port::Field { record, offset, field };
        }
        (ports, self.edges, self.read)
    }

    /// `entities` are those of the graph that the port is from.
    pub fn node_for(&mut self, port: &'a Port, entities: &[Id]) -> Node {
        match *port {
            Port::Fixed(node) => node,
            Port::Entity(place, node) => Self::address_of(entities[place]) + node,
            Port::Parameter(place, index) => self.parameters[entities[place]] + index,
            Port::Argument(index) => self.argument(index),
            Port::Field { ref record, offset, field } => {
                let record =
                    record.as_ref().map_or(Record::Unnamed(field.record_size), |it| Record::Named(&it.0, it.1));
                self.field_node((record, offset), field.is_leaf, || (field.record_size, field.prefix))
            }
            Port::Own => self.add(1),
        }
    }

    /// Returns the first of `count` new nodes.
    pub fn add(&mut self, count: usize) -> Node {
        self.count += count as Node;
        self.count - count as Node
    }

    pub fn join(&mut self, from: impl Into<Option<Node>>, to: Node) {
        self.edges.extend(from.into().filter(|&from| from != to).map(|from| (from, to)));
    }

    /// This argument of any call through a pointer.
    pub fn argument(&mut self, index: usize) -> Node {
        while self.arguments.len() <= index {
            let node = self.add(1);
            self.arguments.push(node);
        }
        self.arguments[index]
    }

    pub fn load(&mut self, cell: Cell) -> Option<Node> {
        match cell {
            Cell::Named(node) => {
                self.note_read(node);
                Some(node)
            }
            Cell::Loose => Some(READABLE),
            Cell::Foreign => Some(FOREIGN),
            Cell::Nothing => None,
        }
    }

    pub fn note_read(&mut self, node: Node) {
        self.read.push(node);
    }

    /// For each node, whether it is read.
    pub fn are_read(&self) -> Vec<bool> {
        let mut are_read = vec![false; self.count as usize];
        self.read.iter().for_each(|&node| are_read[node as usize] = true);
        are_read
    }

    pub fn store(&mut self, value: Option<Node>, cell: Cell) {
        match cell {
            Cell::Named(node) => self.join(value, node),
            Cell::Loose | Cell::Foreign => self.join(value, WRITTEN),
            Cell::Nothing => {}
        }
    }

    /// The address of a cell has become a bare pointer. If it is sure to be the cell's, not that of a struct that starts
    /// with it, the cell's bytes may also be copied to any other such cell.
    pub fn expose(&mut self, cell: Cell, is_constant: bool, is_sure: bool) {
        if let Cell::Named(node) = cell {
            self.join(node, if is_sure && !is_constant { WRITTEN } else { READABLE });
            self.join((!is_constant).then_some(WRITTEN), node);
        }
    }

    /// The cell at `offset` in an object, which is `whole` unless a struct lies between. With `initial`, that value is
    /// also put in each unnamed struct on the way, since one of them may stand for an array.
    pub fn locate(
        &mut self,
        module: &'a Module,
        mut ty: TypeId,
        mut offset: u64,
        whole: Cell,
        initial: Option<Node>,
    ) -> Cell {
        let mut holder = None;
        loop {
            let size = module.types[ty].size;
            offset = offset.checked_rem(size).unwrap_or(offset);
            match &module.types[ty].kind {
                TypeKind::Array { element, .. } => ty = *element,
                TypeKind::Struct { name, .. } if name.starts_with("union.") => return Cell::Loose,
                TypeKind::Struct { name, fields } => {
                    let Some(index) = fields.iter().rposition(|field| field.offset <= offset) else {
                        return Cell::Nothing;
                    };
                    if let (Some(holder), true) = (holder, name.is_empty() && initial.is_some()) {
                        let outer = self.field(module, holder, false);
                        self.join(initial, outer);
                    }
                    let (record, field) = (Record::new(module, name, size, fields), &fields[index]);
                    holder = Some(Holder { record, record_size: size, offset: field.offset, before: &fields[..index] });
                    (ty, offset) = (field.ty, offset - field.offset);
                }
                TypeKind::Pointer => break,
                // Atomic operations move a pointer as a number, through a local of its own.
                TypeKind::Int if holder.is_none() && size == u64::from(module.target.pointer_bytes) => break,
                _ => return Cell::Loose,
            }
        }
        holder.map_or(whole, |holder| Cell::Named(self.field(module, holder, true)))
    }

    fn field(&mut self, module: &Module, holder: Holder<'a>, is_leaf: bool) -> Node {
        let Holder { record, record_size, offset, before } = holder;
        self.field_node((record, offset), is_leaf, || (record_size, layout(module, before)))
    }

    /// `describe` gives the record's size and the field's prefix.
    fn field_node(&mut self, key: (Record<'a>, u64), is_leaf: bool, describe: impl FnOnce() -> (u64, u64)) -> Node {
        let field = self.fields.entry(key).or_insert_with(|| {
            let (record_size, prefix) = describe();
            self.count += 1;
            Field { node: self.count - 1, record_size, is_leaf, prefix }
        });
        field.is_leaf |= is_leaf;
        field.node
    }

    /// Joins the fields that are the same memory under different types, and gives each node's successors and the vague nodes.
    pub fn finish(mut self, is_closed: bool) -> (Successors, Vec<(Node, Role)>) {
        let mut vague = [WRITTEN, READABLE, AS_NUMBER].map(|node| (node, Role::Vague)).to_vec();
        let is_read = self.are_read();
        let mut fields: Vec<_> = self.fields.drain().map(|((record, offset), field)| (offset, record, field)).collect();
        fields.sort_unstable_by_key(|&(offset, record, _)| (offset, record));
        for group in fields.chunk_by(|left, right| left.0 == right.0) {
            // A field that is never read may be read as that of another struct, above all one with the same beginning.
            let (unlike, mut by_prefix) = (self.add(1), FxHashMap::default());
            vague.push((unlike, Role::Unlike));
            for &(offset, record, field) in group {
                let unread = *by_prefix.entry(field.prefix).or_insert_with(|| {
                    let unread = self.add(1);
                    vague.push((unread, Role::Vague));
                    self.join((offset == 0).then_some(unread), READABLE);
                    unread
                });
                self.join((!is_closed).then_some(FOREIGN), field.node);
                let mut is_used = is_read[field.node as usize];
                if is_used {
                    [unread, unlike].into_iter().for_each(|from| self.join(from, field.node));
                }
                if let Record::Unnamed(size) = record {
                    let alike = group.iter().filter(|it| matches!(it.1, Record::Named(..)) && it.2.record_size == size);
                    for (_, _, named) in alike.clone() {
                        self.join(field.node, named.node);
                        self.join(is_used.then_some(named.node), field.node);
                    }
                    let has_twin = alike.count() > 0;
                    is_used |= has_twin;
                    if field.is_leaf && !has_twin {
                        self.expose(Cell::Named(field.node), false, false);
                    }
                }
                if !is_used && field.is_leaf {
                    [unread, unlike].into_iter().for_each(|to| self.join(field.node, to));
                }
            }
        }
        let mut starts = vec![0u32; self.count as usize + 2];
        self.edges.iter().for_each(|&(from, _)| starts[from as usize + 2] += 1);
        (1..starts.len()).for_each(|index| starts[index] += starts[index - 1]);
        let mut targets = vec![0; self.edges.len()];
        for &(from, to) in &self.edges {
            targets[starts[from as usize + 1] as usize] = to;
            starts[from as usize + 1] += 1;
        }
        (Successors { starts, targets }, vague)
    }
}

pub struct Successors {
    starts: Vec<u32>,
    targets: Vec<Node>,
}

impl Successors {
    /// How many edges lead to each node.
    pub fn entries(&self) -> Vec<u32> {
        let mut entries = vec![0; self.starts.len() - 2];
        self.targets.iter().for_each(|&node| entries[node as usize] += 1);
        entries
    }

    pub fn of(&self, node: Node) -> &[Node] {
        &self.targets[self.starts[node as usize] as usize..self.starts[node as usize + 1] as usize]
    }
}
