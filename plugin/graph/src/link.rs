//! The modules of one program, with each name bound to the definition that a linker would choose.

use coretrace_finding::Place;
use coretrace_ir::link::{Bindings, Bound, Modules};
use coretrace_ir::memo::{Derived, Homes};
use coretrace_ir::{Call, Function, InstId, Lists, Location, Module, Op, Operand, Symbol, SymbolId, SymbolKind};
use std::sync::OnceLock;

/// A place in [`Linked::entities`].
pub type Id = usize;

/// A function or a global.
pub struct Entity<'a> {
    pub symbol: &'a Symbol,
    pub module: usize,
    pub address_taken: bool,
    /// For a global: code that has no facts may store to it. Whoever knows of such code says so.
    pub is_set_elsewhere: bool,
    body: Option<&'a Function>,
    is_function: bool,
}

/// The symbols that a function's instructions name, and the calls that they make.
#[derive(Default)]
pub struct Outline {
    /// Each once.
    pub named: Vec<SymbolId>,
    /// In order, each with what it calls.
    pub calls: Vec<(InstId, Operand)>,
    /// Those of them that go through pointers.
    pub indirect: Vec<(InstId, Operand)>,
    /// The callees of those that are marked as never returning.
    pub last_callees: Vec<Operand>,
    /// It is defined in a system header.
    pub is_system: bool,
}

impl Outline {
    fn new(module: &Module, function: &Function) -> Self {
        let mut outline = Self { is_system: module.files[function.location.file].system, ..Self::default() };
        for (id, inst) in function.insts.iter() {
            inst.op.for_each_operand(|operand| {
                if let Operand::Symbol(symbol, _) = operand {
                    outline.named.push(symbol);
                }
            });
            if let Op::Call(call) = &inst.op {
                outline.calls.push((id, call.callee));
                outline.last_callees.extend(call.no_return.then_some(call.callee));
            }
        }
        outline.named.sort_unstable();
        outline.named.dedup();
        outline.indirect = outline.calls.iter().copied().filter(|it| !matches!(it.1, Operand::Symbol(..))).collect();
        outline
    }
}

pub struct Linked<'a> {
    pub modules: &'a [&'a Module],
    pub entities: Vec<Entity<'a>>,
    calls: OnceLock<Lists<Id, (InstId, Id)>>,
    pub bindings: Bindings<'a>,
    pub homes: Homes<'a>,
    pub outlines: Derived<Outline>,
}

impl<'a> Linked<'a> {
    pub fn new(modules: Modules<'a>) -> Self {
        let bindings = modules.bind();
        let entity = |(bound, &address_taken): (&Bound<'a>, &bool)| Entity {
            symbol: bound.symbol,
            module: bound.module,
            address_taken,
            is_set_elsewhere: false,
            body: bound.symbol.body(),
            is_function: matches!(bound.symbol.kind, SymbolKind::Function { .. }),
        };
        let entities: Vec<_> = bindings.bound.iter().zip(&bindings.address_taken).map(entity).collect();
        let homes = Homes::new(modules.all, &bindings);
        let outlines =
            homes.derive(|_| (), |id| Some(Outline::new(modules.all[entities[id].module], entities[id].body?)));
        Self { modules: modules.all, entities, calls: OnceLock::new(), bindings, homes, outlines }
    }

    /// The direct calls in each entity, with their callees.
    pub fn calls(&self) -> &Lists<Id, (InstId, Id)> {
        self.calls.get_or_init(|| {
            let mut calls = Lists::default();
            for id in self.ids() {
                let all = self.outlines.get(id).map_or(&[][..], |outline| &outline.calls);
                calls.push(all.iter().filter_map(|&(inst, callee)| Some((inst, self.function_at(id, callee)?))));
            }
            calls
        })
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
        self.entities[id].body
    }

    pub fn module(&self, id: Id) -> &'a Module {
        self.modules[self.entities[id].module]
    }

    pub fn is_function(&self, id: Id) -> bool {
        self.entities[id].is_function
    }

    pub fn is_system(&self, id: Id) -> bool {
        self.outlines.get(id).is_some_and(|outline| outline.is_system)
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
        self.function_at(caller, call.callee)
    }

    pub fn function_at(&self, caller: Id, address: Operand) -> Option<Id> {
        let Operand::Symbol(symbol, 0) = address else { return None };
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
