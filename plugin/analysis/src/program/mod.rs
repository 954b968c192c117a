//! Modules linked into one program, and what can be told of it without running the engine.

mod allocators;
mod assertions;
mod beliefs;
mod choices;
mod counts;
mod derived;
mod destructors;
mod disposals;
mod duties;
mod fields;
mod flow;
mod handovers;
mod layout;
mod loans;
mod loops;
mod members;
mod namer;
mod parameters;

pub mod order;
mod owners;
mod references;
mod registers;
mod releases;
mod sources;
mod targets;
mod usage;

pub use assertions::{asserted_argument, is_empty};
pub use beliefs::{Belief, Beliefs, EXAMPLES, Votes, spelling};
pub use choices::{expects_null, is_deletion, is_expanded, is_generated};
pub use disposals::Disposal;
pub use duties::{Duties, Duty};
pub use fields::{ANY, BARE, Field, Footprint, class_of};
pub use flow::{block_of, is_required};
pub use layout::{Layout, phis};
pub use loans::Keeping;
pub(crate) use loops::Loop;
pub use loops::{Carrier, Change, LoopId, Stop};
pub use namer::{Namer, symbol};

pub use destructors::Forgotten;
pub use owners::{Owners, Setter};

pub use releases::Acquires;
pub use targets::TargetSet;

use crate::models::{Effect, Expression, Model, Models, Promised};
use coretrace_finding::Place;
use coretrace_graph::link::{Linked, Outline};
use coretrace_ir::link::{Bindings, Bound, Modules};
use coretrace_ir::memo::{Derived, Homes};
use coretrace_ir::{Attributes, Function, Global, Linkage, Location, Module, Symbol, SymbolId, SymbolKind, Table};
use coretrace_ir::{Declaration, InstId, Op, Operand, Promise, TypeKind};
use rustc_hash::FxHashMap;
use std::sync::{Arc, OnceLock};

coretrace_ir::ids! {
    /// A function or global of the program, under whatever symbols its modules know it.
    EntityId,
}

pub struct Entity<'a> {
    /// Its definition, or else its first declaration.
    pub symbol: &'a Symbol,
    pub module: usize,
    pub id: SymbolId,
    /// No other module can name it.
    pub is_local: bool,
    /// For a global: some code may write it.
    pub mutable: bool,
    /// For a function that returns a pointer: whether its callers expect a null.
    pub belief: Belief,
    /// For a function: a bit for each parameter that it may release.
    pub releases: u32,
    pub acquires: Acquires,
    pub keeping: Keeping,
    /// Its stores to members that own what they point to, in order.
    pub owning_stores: Vec<InstId>,
    /// For a constructor: the members that it sets and that some function releases for good.
    pub disposals: Vec<(Field, Disposal)>,
    /// For a global: its class of memory.
    pub field: Field,
    /// Above that of everything that it calls, cycles aside.
    pub level: u32,
    /// Its definition is the one that runs.
    pub trusted: bool,
    /// Some function of the program calls it.
    pub is_called: bool,
    is_system: bool,
    model: Option<Arc<Model>>,
    contract: OnceLock<Option<Arc<Model>>>,
    promised: OnceLock<Option<Box<Promised>>>,
    layout: OnceLock<Box<Layout>>,
}

pub struct Program<'a> {
    pub modules: &'a [&'a Module],
    pub entities: Table<EntityId, Entity<'a>>,
    pub whole: bool,
    pub indirect: targets::Targets,
    pub beliefs: Beliefs<'a>,
    pub owners: Owners<'a>,
    globals: FxHashMap<&'a str, EntityId>,
    resolved: Vec<Vec<EntityId>>,
    homes: Homes<'a>,
    outlines: Derived<Outline>,
    /// By the start of the mangled name, which names the class. `None` where several classes have that name.
    destructors: FxHashMap<&'a str, Option<EntityId>>,
    models: &'a Models,
}

/// A function's body with all that is needed to read it.
#[derive(Clone, Copy)]
pub struct Body<'a> {
    pub entity: EntityId,
    pub module: &'a Module,
    pub function: &'a Function,
    pub layout: &'a Layout,
    /// It is defined in a system header.
    pub system: bool,
    resolved: &'a [EntityId],
}

impl Body<'_> {
    pub fn resolve(&self, symbol: SymbolId) -> EntityId {
        self.resolved[symbol.0 as usize]
    }

    /// The size of the member or the array that an address is seen to be that of.
    pub fn extent(&self, address: Operand) -> Option<i64> {
        let Operand::Inst(inst) = address else { return None };
        match self.function.insts[inst].op {
            Op::Field { ty, index, .. } => {
                let member = &self.module.types[self.module.field(ty, index)?.ty];
                // The last array of a struct may be longer than it is declared.
                let is_open =
                    matches!(member.kind, TypeKind::Array { .. }) && self.module.field(ty, index + 1).is_none();
                (!is_open).then_some(member.size as i64)
            }
            Op::Element { base, index: Operand::Int(0), count: Some(_), .. } => self.extent(base),
            _ => None,
        }
    }
}

impl Entity<'_> {
    pub fn attributes(&self) -> Attributes {
        match self.symbol.kind {
            SymbolKind::Function { attributes, .. } => attributes,
            _ => Attributes::default(),
        }
    }
}

impl<'a> Program<'a> {
    pub fn link(modules: impl Into<Modules<'a>>, models: &'a Models, whole: bool) -> Self {
        let modules = modules.into();
        let linked = Linked::new(modules);
        let indirect = targets::Targets::new(&linked, whole);
        let Bindings { bound, resolved, .. } = linked.bindings;
        let entity = |(index, Bound { symbol, module, id, is_local })| Entity {
            symbol,
            module,
            id,
            is_local,
            mutable: true,
            belief: Belief::Never,
            field: fields::class_of(&symbol.name, 0),
            contract: OnceLock::new(),
            promised: OnceLock::new(),
            releases: 0,
            acquires: Acquires::Nothing,
            keeping: Keeping::ALL,
            owning_stores: Vec::new(),
            disposals: Vec::new(),
            level: 0,
            is_called: false,
            is_system: linked.outlines.get(index).is_some_and(|outline| outline.is_system),
            trusted: symbol.is_defined() && (whole || symbol.linkage != Linkage::Weak),
            model: None,
            layout: OnceLock::new(),
        };
        let mut program = Self {
            modules: modules.all,
            entities: bound.into_iter().enumerate().map(entity).collect(),
            whole,
            indirect,
            beliefs: Beliefs::default(),
            owners: Owners::default(),
            globals: FxHashMap::default(),
            resolved: resolved.into_iter().map(|ids| ids.into_iter().map(EntityId).collect()).collect(),
            homes: linked.homes,
            outlines: linked.outlines,
            destructors: FxHashMap::default(),
            models,
        };
        for (id, model) in program.read_symbols(|id| program.find_model(id)).iter() {
            program.entities.values_mut()[id].model = Some(model.clone());
        }
        // A lone file that calls functions which nobody knows is a part of some program, not all of it.
        let is_missing = |id| {
            !program.entities[id].symbol.is_defined()
                && program.entities[id].symbol.global().is_none()
                && program.model(id).is_none()
        };
        program.whole &= modules.all.len() > 1 || !program.entities.ids().any(is_missing);
        program.find_allocators();
        let defined = program.entities.iter().filter(|entry| entry.1.trusted);
        for (class, id) in defined.filter_map(|(id, entity)| Some((entity.symbol.name.strip_suffix("D2Ev")?, id))) {
            program.destructors.entry(class).and_modify(|known| *known = None).or_insert(Some(id));
        }
        let globals = program.entities.iter().filter(|it| it.1.symbol.global().is_some() && !it.1.symbol.is_defined());
        program.globals = globals.map(|(id, entity)| (entity.symbol.name.as_str(), id)).collect();
        program.beliefs = Beliefs::infer(&program);
        let releases = program.infer_releases();
        program.entities.values_mut().iter_mut().zip(&releases).for_each(|(entity, &mask)| entity.releases = mask);
        program.find_destructors();
        program.find_disposals(&releases);
        let references = references::collect(&program);
        let acquires = program.infer_acquirers(&releases);
        let levels = order::levels(&references.edges);
        for (index, entity) in program.entities.values_mut().iter_mut().enumerate() {
            entity.level = levels[index];
            entity.acquires = acquires[index];
            entity.mutable = references.written[index];
            let votes = entity.symbol.global().is_none().then(|| program.beliefs.of_result(&entity.symbol.name));
            entity.belief = votes.flatten().map_or(Belief::Open, Votes::belief);
        }
        references.edges.items().iter().for_each(|&callee| program.entities[callee].is_called = true);
        program.infer_keeping(&references.edges);
        program.owners = Owners::infer(&program);
        for (id, stores) in program.owners.owning_stores(&program) {
            program.entities[id].owning_stores = stores;
        }
        program
    }

    pub fn module_of(&self, entity: EntityId) -> &'a Module {
        self.modules[self.entities[entity].module]
    }

    /// The entity that a symbol of `owner`'s module stands for.
    pub fn resolve(&self, owner: EntityId, symbol: SymbolId) -> EntityId {
        self.resolved[self.entities[owner].module][symbol.0 as usize]
    }

    pub fn entity_of(&self, module: usize, symbol: SymbolId) -> EntityId {
        self.resolved[module][symbol.0 as usize]
    }

    pub fn is_system(&self, entity: EntityId) -> bool {
        self.entities[entity].is_system
    }

    pub fn body(&self, id: EntityId) -> Option<Body<'_>> {
        let entity = &self.entities[id];
        let (function, module) = (entity.symbol.body()?, self.modules[entity.module]);
        let layout = entity.layout.get_or_init(|| Box::new(Layout::new(module, function)));
        let (system, resolved) = (self.is_system(id), &self.resolved[entity.module][..]);
        Some(Body { entity: id, module, function, layout, system, resolved })
    }

    pub fn model(&self, id: EntityId) -> Option<&Model> {
        let entity = &self.entities[id];
        entity.model.as_deref().or_else(|| self.contract(id).filter(|_| !entity.symbol.is_defined()))
    }

    fn find_model(&self, id: EntityId) -> Option<Arc<Model>> {
        let symbol = self.entities[id].symbol;
        // A file's own function is not the library's just because it has the same name.
        let is_own = symbol.linkage == Linkage::Internal && !self.is_system(id);
        let model = self.models.find(&symbol.name, symbol.is_defined() && !self.is_system(id), is_own)?;
        // The same holds of one that is declared otherwise than the library's.
        let is_other = |it: &Declaration| !it.system && it.variadic && it.arguments + 1 < model.parameters;
        (!symbol.declaration.as_deref().is_some_and(is_other)).then_some(model)
    }

    /// The engine takes the C++ library by its contracts even where its code is in sight.
    pub fn model_or_contract(&self, id: EntityId) -> Option<&Model> {
        self.model(id).or_else(|| self.contract(id).filter(|_| self.is_system(id)))
    }

    fn contract(&self, id: EntityId) -> Option<&Model> {
        let entity = &self.entities[id];
        let function = entity.symbol.library.as_deref()?;
        entity.contract.get_or_init(|| crate::models::contract(function)).as_deref()
    }

    pub fn promised(&self, id: EntityId) -> Option<&Promised> {
        let entity = &self.entities[id];
        entity.promised.get_or_init(|| Promised::new(entity.symbol.declaration.as_ref()?).map(Box::new)).as_deref()
    }

    pub fn never_returns(&self, id: EntityId) -> bool {
        let (entity, promise) = (&self.entities[id], &Promise::AnalyzerNoReturn);
        entity.attributes().no_return
            || entity.symbol.declaration.as_ref().is_some_and(|it| it.promises.contains(promise))
    }

    pub fn is_main(&self, id: EntityId) -> bool {
        self.entities[id].symbol.name == "main"
    }

    /// A global that the program declares and a library defines.
    pub fn find(&self, name: &str) -> Option<EntityId> {
        self.globals.get(name).copied()
    }

    /// Those of them that a function's model names.
    pub fn globals_in_model(&self, id: EntityId) -> Vec<EntityId> {
        let found = std::cell::RefCell::new(Vec::new());
        if let Some(model) = self.model(id) {
            model.applies(|effect, operands| {
                if let (Effect::Global, [Expression::Family(global), ..]) = (effect, operands) {
                    found.borrow_mut().extend(self.find(&global.name));
                }
                false
            });
        }
        found.into_inner()
    }

    /// A global whose size and first contents can be relied on.
    pub fn definition(&self, id: EntityId) -> Option<&'a Global> {
        self.entities[id].symbol.global().filter(|_| self.entities[id].trusted)
    }

    /// A global that holds its first contents for as long as the program runs.
    pub fn is_unchanging(&self, id: EntityId) -> bool {
        let entity = &self.entities[id];
        let all_seen = self.whole || entity.symbol.linkage == Linkage::Internal;
        self.definition(id).is_some_and(|global| global.constant || all_seen && !entity.mutable)
    }

    /// The destructor of the class that `function` constructs, if it is a constructor.
    pub fn destructor_for(&self, function: EntityId) -> Option<EntityId> {
        let name = (!self.destructors.is_empty()).then(|| &self.entities[function].symbol.name)?;
        let mut ends = name.match_indices("C2E").chain(name.match_indices("C1E"));
        ends.find_map(|(class, _)| self.destructors.get(&name[..class]).copied())?
    }

    pub fn place(&self, function: EntityId, location: Location) -> Place {
        Place {
            file: self.module_of(function).path(location.file),
            line: location.line,
            column: location.column,
            function: self.entities[function].symbol.name.clone(),
        }
    }

    pub fn place_of(&self, (function, inst): (EntityId, InstId)) -> Place {
        self.place(function, self.entities[function].symbol.body().expect("it has instructions").insts[inst].location)
    }

    /// The name that the user knows: demangled, without parameters or template arguments.
    pub fn display_name(&self, id: EntityId) -> String {
        let symbol = self.entities[id].symbol;
        match symbol.global() {
            Some(global) if !global.name.is_empty() => global.name.clone(),
            _ if let Some(function) = &symbol.library => function.name.clone(),
            _ => crate::names::short(&symbol.name),
        }
    }
}
