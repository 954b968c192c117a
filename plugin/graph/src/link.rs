//! The modules of one program, with each name bound to the definition that a linker would choose.

use coretrace_finding::Place;
use coretrace_ir::link::{Bindings, Bound, Modules};
use coretrace_ir::{Call, Function, InstId, Location, Module, Op, Operand, Symbol, SymbolId, SymbolKind};

/// A place in [`Linked::entities`].
pub type Id = usize;

/// A function or a global.
pub struct Entity<'a> {
    pub symbol: &'a Symbol,
    pub module: usize,
    pub address_taken: bool,
    /// For a global: code that has no facts may store to it. Whoever knows of such code says so.
    pub is_set_elsewhere: bool,
}

pub struct Linked<'a> {
    pub modules: &'a [&'a Module],
    pub entities: Vec<Entity<'a>>,
    /// The direct calls in each entity, with their callees.
    pub calls: Vec<Vec<(InstId, Id)>>,
    pub bindings: Bindings<'a>,
}

impl<'a> Linked<'a> {
    pub fn new(modules: Modules<'a>) -> Self {
        let bindings = modules.bind();
        let entity = |bound: &Bound<'a>| Entity {
            symbol: bound.symbol,
            module: bound.module,
            address_taken: false,
            is_set_elsewhere: false,
        };
        let mut entities: Vec<_> = bindings.bound.iter().map(entity).collect();
        for (module, ids) in modules.all.iter().zip(&bindings.resolved) {
            for (symbol, &id) in module.symbols.values().iter().zip(ids) {
                entities[id as Id].address_taken |= symbol.address_taken;
            }
        }
        let mut linked = Self { modules: modules.all, entities, calls: Vec::new(), bindings };
        let calls = |id: Id| {
            let insts = linked.body(id).into_iter().flat_map(|body| body.insts.iter());
            let direct = |(inst, found): (InstId, &coretrace_ir::Inst)| match &found.op {
                Op::Call(call) => Some((inst, linked.callee(id, call)?)),
                _ => None,
            };
            insts.filter_map(direct).collect()
        };
        linked.calls = linked.ids().map(calls).collect();
        linked
    }

    pub fn ids(&self) -> std::ops::Range<Id> {
        0..self.entities.len()
    }

    pub fn functions(&self) -> impl Iterator<Item = (Id, &'a Function)> {
        self.ids().filter_map(|id| Some((id, self.body(id)?)))
    }

    pub fn name(&self, id: Id) -> &'a str {
        &self.entities[id].symbol.name
    }

    pub fn body(&self, id: Id) -> Option<&'a Function> {
        self.entities[id].symbol.body()
    }

    pub fn module(&self, id: Id) -> &'a Module {
        self.modules[self.entities[id].module]
    }

    pub fn is_function(&self, id: Id) -> bool {
        matches!(self.entities[id].symbol.kind, SymbolKind::Function { .. })
    }

    pub fn is_system(&self, id: Id) -> bool {
        self.body(id).is_some_and(|body| self.module(id).files[body.location.file].system)
    }

    /// What a symbol means in the module of `owner`.
    pub fn resolve(&self, owner: Id, symbol: SymbolId) -> Id {
        self.resolve_in(self.entities[owner].module, symbol)
    }

    pub fn resolve_in(&self, module: usize, symbol: SymbolId) -> Id {
        self.bindings.resolved[module][symbol.0 as usize] as Id
    }

    /// The entity of a name that is visible in every module.
    pub fn find(&self, name: &str) -> Option<Id> {
        self.bindings.find(name)
    }

    /// `None` for a call through a pointer.
    pub fn callee(&self, caller: Id, call: &Call) -> Option<Id> {
        let Operand::Symbol(symbol, 0) = call.callee else { return None };
        Some(self.resolve(caller, symbol)).filter(|&callee| self.is_function(callee))
    }

    pub fn call_at(&self, caller: Id, inst: InstId) -> &'a Call {
        match self.body(caller).map(|body| &body.insts[inst].op) {
            Some(Op::Call(call)) => call,
            _ => unreachable!("only the places of calls are kept"),
        }
    }

    pub fn constructors(&self) -> impl Iterator<Item = Id> {
        let modules = self.modules.iter().enumerate();
        modules.flat_map(move |(index, module)| module.constructors.iter().map(move |&id| self.resolve_in(index, id)))
    }

    pub fn place(&self, owner: Id, location: Location) -> Place {
        let (file, function) = (self.module(owner).path(location.file), self.name(owner).to_owned());
        Place { file, line: location.line, column: location.column, function }
    }

    pub fn place_of(&self, function: Id, inst: Option<InstId>) -> Place {
        let at = self.body(function).map(|body| inst.map_or(body.location, |inst| body.insts[inst].location));
        let nowhere = || Place { function: self.name(function).to_owned(), ..Place::default() };
        at.map_or_else(nowhere, |location| self.place(function, location))
    }
}
