//! Reads one module into a points-to graph.

use super::cells::innermost;
use super::graph::{AS_NUMBER, Cell, FOREIGN, Graph, HANDED, MEMBER, NUMBER, Node, PART, READABLE, RETURNED, WRITTEN};
use super::{Form, Pending, Setting, tables};
use crate::constants::{Reader, initializer};
use crate::link::{Id, Linked};
use coretrace_ir::{Call, Cast, InstId, Linkage, Op, Operand, Passing, Scalar, Terminator, TypeKind};
use rustc_hash::FxHashSet;

/// The beginnings of library functions that hand out and fill in nothing but data.
const DATA_ONLY: [&str; 25] = [
    "malloc",
    "calloc",
    "realloc",
    "aligned_alloc",
    "posix_memalign",
    "free",
    "_Zn",
    "_Zd",
    "mem",
    "str",
    "wcs",
    "fopen",
    "fgets",
    "getenv",
    "__errno",
    "__ctype",
    "__cxa_allocate",
    "pvPortMalloc",
    "pxPortInitialiseStack",
    "printf",
    "fprintf",
    "snprintf",
    "va_",
    "pthread_mutex",
    "__dynamic_cast",
];

/// Numbers such as `SIG_IGN` are marks, not addresses.
const SMALLEST_ADDRESS: u64 = 256;

pub struct Scan<'l, 'a> {
    pub linked: &'l Linked<'a>,
    creators: &'l [Option<usize>],
    /// The place in `graph` of each of the module's neighbours.
    places: &'l [Id],
    pub graph: Graph<'a>,
    /// The variables, slots, the slots' addresses and the instructions of the function at hand start here.
    base: Node,
    private_tables: FxHashSet<Id>,
    pub marks: Marks,
}

/// What a scan finds besides edges. Entities go by their places in the graph.
#[derive(Default)]
pub struct Marks {
    pub pending: Vec<Pending>,
    /// The offsets in each virtual table that objects point to.
    pub address_points: Vec<(Id, i64)>,
    /// Each direct call of a constructor, with the object.
    pub constructions: Vec<(Id, Node)>,
    /// Each function that stores a virtual table, with the table.
    pub installers: Vec<(Id, Id)>,
}

impl Marks {
    pub fn nodes(&self) -> impl Iterator<Item = Node> {
        self.pending.iter().map(|site| site.node).chain(self.constructions.iter().map(|&(_, object)| object))
    }

    /// Adds those of another graph, given what its entities and nodes are in this one.
    pub fn add(&mut self, other: &Self, entity: impl Fn(Id) -> Id, mut node: impl FnMut(Node) -> Node) {
        let pending = other.pending.iter().map(|it| Pending { caller: entity(it.caller), node: node(it.node), ..*it });
        self.pending.extend(pending);
        self.address_points.extend(other.address_points.iter().map(|&(table, point)| (entity(table), point)));
        self.constructions.extend(other.constructions.iter().map(|&(callee, object)| (entity(callee), node(object))));
        self.installers.extend(other.installers.iter().map(|&(function, table)| (entity(function), entity(table))));
    }
}

pub fn is_virtual_table(name: &str) -> bool {
    name.starts_with("_ZTV") || name.starts_with("_ZTC")
}

impl<'l, 'a> Scan<'l, 'a> {
    /// Whatever this learns of another module must be in a fragment's `Binding`.
    pub fn run(
        linked: &'l Linked<'a>,
        setting: &Setting<'l>,
        module: usize,
        (neighbours, places): (&[Id], &'l [Id]),
    ) -> Self {
        let graph = Graph::new(linked, neighbours.iter().copied());
        let (private_tables, marks) = (tables::private(linked, module), Marks::default());
        let mut scan = Self { linked, creators: setting.creators, places, graph, base: 0, private_tables, marks };
        for &id in linked.homes.entities_in(module) {
            let is_exported = !setting.is_closed && linked.entities[id].symbol.linkage != Linkage::Internal;
            match linked.body(id) {
                Some(body) => scan.function(&Reader::new(linked, id, body), is_exported),
                None if !setting.vectors.contains(&id) => scan.global(id, is_exported),
                None => {}
            }
        }
        scan
    }

    fn address_of(&self, id: Id) -> Node {
        Graph::address_of(self.places[id])
    }

    pub fn contents_of(&self, id: Id) -> Node {
        Graph::contents_of(self.places[id])
    }

    fn passed_to(&self, id: Id) -> Node {
        Graph::passed_to(self.places[id])
    }

    fn parameter(&self, function: Id, index: usize) -> Node {
        self.graph.parameter(self.places[function], index)
    }

    fn global(&mut self, id: Id, is_exported: bool) {
        let (linked, name) = (self.linked, self.linked.name(id));
        let Some(global) = linked.entities[id].symbol.global() else {
            self.graph.join(linked.entities[id].address_taken.then_some(FOREIGN), RETURNED);
            return self.graph.join(self.passed_to(id), HANDED);
        };
        let is_data = !is_virtual_table(name) && !name.starts_with("_ZTI");
        let whole = self.contents_of(id);
        self.graph.join((is_exported && !global.constant).then_some(FOREIGN), whole);
        if linked.entities[id].is_set_elsewhere && !global.constant {
            self.overwrite_object(linked.module(id), Cell::Named(whole), Some(global.ty), &[NUMBER]);
        }
        for address in global.initializer.iter().filter(|_| is_data).flat_map(|first| &first.addresses) {
            let target = linked.resolve(id, address.symbol);
            let value = self.symbol(target, address.offset);
            self.graph.join(is_virtual_table(linked.name(target)).then_some(value), self.address_of(id));
            if !self.private_tables.contains(&id) {
                let cell = self.graph.locate(linked.module(id), global.ty, address.at, Cell::Named(whole), Some(value));
                self.graph.store(Some(value), cell);
            }
        }
    }

    /// The address of a function or a global, as a value.
    fn symbol(&mut self, id: Id, offset: i64) -> Node {
        if is_virtual_table(self.linked.name(id)) {
            self.marks.address_points.push((self.places[id], offset));
        } else if let Ok(within) = self.within_global(id, offset) {
            let cell = self.locate(within);
            let is_struct = matches!(innermost(within.module, within.ty), TypeKind::Struct { .. });
            self.graph.expose(cell, within.is_constant, !is_struct);
        }
        self.address_of(id)
    }

    pub fn node(&self, at: &Reader, operand: Operand) -> Node {
        let function = at.function;
        let slots = self.base + function.variables.len() as Node;
        match operand {
            Operand::Parameter(index) => self.parameter(at.id, index as usize),
            Operand::Slot(slot) => slots + 2 * slot.0,
            Operand::Inst(inst) => slots + 2 * function.slots.len() as Node + inst.0,
            _ => unreachable!("a constant has no node in a function"),
        }
    }

    fn load(&mut self, at: &Reader<'_, 'a>, inst: InstId, address: Operand) -> Option<Node> {
        let Some(places) = at.in_constant(address) else {
            let cell = self.cell(at, address);
            return self.graph.load(cell);
        };
        let (node, table) = (self.node(at, Operand::Inst(inst)), places.global);
        for entry in initializer(self.linked, table)?.addresses.iter().filter(|entry| places.holds(entry.at)) {
            self.graph.join(self.address_of(self.linked.resolve(table, entry.symbol)), node);
        }
        let first = initializer(self.linked, table)?;
        let word = usize::from(at.module.target.pointer_bytes);
        let mut numbers = first.bytes.chunks(word).enumerate().filter(|(_, bytes)| bytes.iter().any(|&byte| byte != 0));
        let has_number = first.partial || numbers.any(|(index, _)| places.holds((index * word) as u64));
        self.graph.join(has_number.then_some(NUMBER), node);
        // The field counts as read, so that its other values are not taken for unmatched targets.
        if !self.private_tables.contains(&table) {
            let cell = self.cell(at, address);
            self.graph.load(cell);
        }
        Some(node)
    }

    /// Where a pointer comes from.
    fn value(&mut self, at: &Reader<'_, 'a>, operand: Operand) -> Option<Node> {
        match (operand, at.op(operand)) {
            (Operand::Int(number), _) => (number.unsigned_abs() >= SMALLEST_ADDRESS).then_some(NUMBER),
            (Operand::Unknown, _) => Some(NUMBER),
            (Operand::Float(_), _) | (_, Some(Op::Extract { .. } | Op::LandingPad)) => None,
            (Operand::Symbol(symbol, offset), _) => {
                let id = self.linked.resolve(at.id, symbol);
                if is_virtual_table(self.linked.name(id)) {
                    self.marks.installers.push((self.places[at.id], self.places[id]));
                }
                Some(self.symbol(id, offset))
            }
            (Operand::Slot(_), _) | (_, Some(Op::Field { .. } | Op::Element { .. })) => {
                let cell = self.bare_cell(at, operand);
                self.graph.expose(cell, at.in_constant(operand).is_some(), true);
                Some(if matches!(operand, Operand::Slot(_)) {
                    self.node(at, operand) + 1
                } else {
                    self.inner(at, operand)
                })
            }
            (_, Some(&Op::Get(variable))) => Some(self.base + variable.0),
            (Operand::Inst(inst), Some(&Op::Load { address, .. } | &Op::Exchange { address, .. })) => {
                self.load(at, inst, address)
            }
            (_, Some(&Op::Cast { value, from: Scalar::Pointer, .. })) => self.value(at, value),
            (_, Some(&Op::Cast { value, .. })) => {
                Some(if matches!(at.op(value), Some(Op::Extract { .. })) { MEMBER } else { NUMBER })
            }
            _ => Some(self.node(at, operand)),
        }
    }

    /// The address of a part of an object. It is no function, and nothing is known of its class.
    fn inner(&mut self, at: &Reader<'_, 'a>, operand: Operand) -> Node {
        let mut base = operand;
        while let Some(&Op::Field { base: outer, .. } | &Op::Element { base: outer, .. }) = at.op(base) {
            base = outer;
        }
        if let Operand::Symbol(symbol, _) = base
            && is_virtual_table(&at.module.symbols[symbol].name)
        {
            self.value(at, base);
        }
        PART
    }

    fn function(&mut self, at: &Reader<'_, 'a>, is_exported: bool) {
        let (entity, function) = (&self.linked.entities[at.id], at.function);
        self.base = self.graph.add(function.variables.len() + 2 * function.slots.len() + function.insts.len());
        for (index, parameter) in at.function.parameters.iter().enumerate() {
            let node = self.node(at, Operand::Parameter(index as u32));
            self.graph.join(is_exported.then_some(FOREIGN), node);
            if entity.address_taken && parameter.scalar == Scalar::Pointer && parameter.passing != Passing::This {
                let argument = self.graph.argument(index);
                [argument, HANDED].into_iter().for_each(|from| self.graph.join(from, node));
            }
        }
        self.graph.join(entity.address_taken.then_some(self.contents_of(at.id)), RETURNED);
        for (id, inst) in at.function.insts.iter() {
            let (own, is_pointer) = (self.node(at, Operand::Inst(id)), inst.scalar == Some(Scalar::Pointer));
            self.constant_numbers(at, &inst.op);
            match inst.op {
                Op::Set(variable, value) if at.function.variables[variable].scalar == Scalar::Pointer => {
                    self.flow(at, value, self.base + variable.0);
                }
                Op::Store { address, value, scalar, .. } | Op::Exchange { address, value, scalar, .. }
                    if scalar == Scalar::Pointer || self.is_atomic_pointer(at, address, value) =>
                {
                    let (value, cell) = (self.value(at, value), self.cell(at, address));
                    self.graph.store(value, cell);
                }
                Op::Phi(_) | Op::Select { .. } if is_pointer => inst.op.for_each_operand(|it| self.flow(at, it, own)),
                Op::Cast { cast: Cast::Reinterpret, value, from: Scalar::Pointer } => self.flow(at, value, AS_NUMBER),
                Op::Insert { value, scalar: Scalar::Pointer, .. } => self.flow(at, value, WRITTEN),
                Op::Unknown { ref operands, writes } => {
                    operands.iter().filter(|_| writes).for_each(|&operand| self.flow(at, operand, WRITTEN));
                    [READABLE, NUMBER].into_iter().for_each(|from| self.graph.join(from, own));
                }
                Op::Call(ref call) => self.call(at, id, call),
                _ => {}
            }
        }
        for block in at.function.blocks.values().iter().filter(|_| at.function.result == Some(Scalar::Pointer)) {
            if let Terminator::Return(Some(value)) = block.terminator {
                self.flow(at, value, self.contents_of(at.id));
            }
        }
    }

    /// A constant address becomes a number with no cast. The functions in a table go with the table's address.
    fn constant_numbers(&mut self, at: &Reader<'_, 'a>, op: &Op) {
        let mut note = |operand, scalar| {
            if let (Operand::Symbol(symbol, _), Scalar::Int(_)) = (operand, scalar) {
                let id = self.linked.resolve(at.id, symbol);
                let node = if self.linked.is_function(id) { self.address_of(id) } else { self.contents_of(id) };
                self.graph.join(node, AS_NUMBER);
            }
        };
        match op {
            &Op::Store { value, scalar, .. } => note(value, scalar),
            &Op::Set(variable, value) => note(value, at.function.variables[variable].scalar),
            Op::Binary { .. } => op.for_each_operand(|operand| note(operand, Scalar::Int(64))),
            Op::Call(call) => call.arguments.iter().for_each(|&(operand, scalar)| note(operand, scalar)),
            _ => {}
        }
    }

    fn flow(&mut self, at: &Reader<'_, 'a>, operand: Operand, to: Node) {
        let from = self.value(at, operand);
        self.graph.join(from, to);
    }

    /// Clang moves an atomic pointer as a number, from or to a local of pointer type.
    fn is_atomic_pointer(&self, at: &Reader, address: Operand, value: Operand) -> bool {
        let is_local = |address| matches!(address, Operand::Slot(slot) if at.module.types[at.function.slots[slot].ty].kind == TypeKind::Pointer);
        matches!(at.op(value), Some(&Op::Load { address: from, .. } | &Op::Exchange { address: from, .. })
            if is_local(from) || is_local(address))
    }

    fn call(&mut self, at: &Reader<'_, 'a>, inst: InstId, call: &'a Call) {
        let own = self.node(at, Operand::Inst(inst));
        let pointers = call.arguments.iter().enumerate().filter(|(_, argument)| argument.1 == Scalar::Pointer);
        let Some(callee) = self.linked.callee(at.id, call) else {
            for (index, &(argument, _)) in pointers {
                let to = if index < call.fixed as usize { self.graph.argument(index) } else { WRITTEN };
                self.flow(at, argument, to);
            }
            self.graph.join(RETURNED, own);
            let (form, watched) = self.form(at, call);
            return self.watch(at, inst, form, watched);
        };
        let (name, body) = (self.linked.name(callee), self.linked.body(callee));
        if let ("memcpy" | "memmove", [(to, _), (from, _), (size, _)]) = (name, &call.arguments[..]) {
            let (to, from) = (self.bare_cell(at, *to), self.bare_cell(at, *from));
            // Any other fixed size is that of a struct, which is copied to its own type.
            let is_struct = matches!(*size, Operand::Int(size) if size != i64::from(at.module.target.pointer_bytes));
            let value = self.graph.load(from).filter(|_| !(is_struct && from == to));
            return self.graph.store(value, to);
        }
        let is_foreign = body.is_none() && !DATA_ONLY.iter().any(|start| name.starts_with(start));
        for (index, &(argument, _)) in pointers.filter(|_| body.is_some() || is_foreign) {
            match body.map(|body| body.parameters.len()) {
                _ if self.creators[callee] == Some(index) => {
                    self.watch(at, inst, Form::Start, argument);
                }
                Some(count) if index < count => {
                    let value = self.value(at, argument);
                    self.graph.join(value, self.parameter(callee, index));
                    let is_object = index == 0 && name.starts_with("_ZN");
                    self.marks.constructions.extend(value.filter(|_| is_object).map(|it| (self.places[callee], it)));
                }
                Some(_) => self.flow(at, argument, WRITTEN),
                None => {
                    self.flow(at, argument, self.passed_to(callee));
                    if self.creators[callee].is_none() && at.in_constant(argument).is_none() {
                        self.overwrite(at, argument);
                    }
                }
            }
        }
        if at.function.insts[inst].scalar == Some(Scalar::Pointer) {
            self.graph.join(if is_foreign { FOREIGN } else { self.contents_of(callee) }, own);
        }
    }

    fn watch(&mut self, at: &Reader<'_, 'a>, inst: InstId, form: Form, operand: Operand) {
        let node = self.graph.add(1);
        self.flow(at, operand, node);
        self.marks.pending.push(Pending { caller: self.places[at.id], inst, form, node });
    }

    /// A virtual call loads its target from a fixed slot of the table that its object points to. Its object is watched.
    fn form(&self, at: &Reader, call: &Call) -> (Form, Operand) {
        let virtual_call = || {
            (!at.module.source.ends_with(".c")).then_some(())?;
            let &Op::Load { address: slot, .. } = at.op(call.callee)? else { return None };
            let (table, index) = match *at.op(slot)? {
                Op::Element { base, index: Operand::Int(index), count: None, .. } => (base, index),
                _ => (slot, 0),
            };
            let &Op::Load { address: object, .. } = at.op(table)? else { return None };
            let is_passed = call.arguments.iter().take(2).any(|argument| argument.0 == object);
            is_passed.then_some((Form::Virtual(index * i64::from(at.module.target.pointer_bytes)), object))
        };
        virtual_call().unwrap_or((Form::Plain, call.callee))
    }
}
