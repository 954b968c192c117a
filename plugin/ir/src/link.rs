//! Binds each symbol of some modules to the definition that a linker would choose.

use crate::{Linkage, Module, Symbol, SymbolId, SymbolKind, Table};
use rustc_hash::{FxBuildHasher, FxHashMap};
use std::sync::Arc;

/// The owner of a module that every program may use.
pub const COMMON: u32 = 0;

/// The modules of one program, or of several that have most of them in common.
#[derive(Clone, Copy)]
pub struct Modules<'a> {
    pub all: &'a [&'a Module],
    /// The program that each is a part of, or [`COMMON`], as are those beyond this list. A module sees the names of its
    /// own program and the common ones.
    pub owners: &'a [u32],
}

impl<'a> From<&'a [&'a Module]> for Modules<'a> {
    fn from(all: &'a [&'a Module]) -> Self {
        Self { all, owners: &[] }
    }
}

/// A function or global, under whatever symbols its modules know it.
#[derive(Clone, Copy)]
pub struct Bound<'a> {
    /// Its definition, or else its first declaration.
    pub symbol: &'a Symbol,
    pub module: usize,
    pub id: SymbolId,
    /// Other modules cannot name it: it is `static`, or its name has several strong definitions.
    pub is_local: bool,
}

pub struct Bindings<'a> {
    /// In the order that they are first named.
    pub bound: Vec<Bound<'a>>,
    /// The place in `bound` of each symbol of each module.
    pub resolved: Vec<Vec<u32>>,
    /// The names that have several strong definitions.
    pub ambiguous: Vec<&'a str>,
    /// For each of `bound`, whether some module takes its address.
    pub address_taken: Vec<bool>,
    /// The place in `winners` of each name of each owner.
    names: FxHashMap<(u32, Name), u32>,
    winners: Vec<Winner>,
}

/// A digest of a linker's name.
type Name = [u64; 2];

fn name_of(text: &str) -> Name {
    let hash = blake3::hash(text.as_bytes());
    std::array::from_fn(|half| u64::from_le_bytes(hash.as_bytes().as_chunks().0[half]))
}

/// All that binding reads of a symbol. A module's are kept together, so that a program is bound again quickly.
struct Stub {
    /// `None` if it is internal.
    name: Option<Name>,
    strength: Strength,
    copy: Option<u64>,
    alias: Option<SymbolId>,
    /// For an inline function: the size of the largest struct that it looks into, at least 1, or 0 if it is a system header's.
    layout: Option<u64>,
    address_taken: bool,
}

fn layout(module: &Module, function: &crate::Function) -> u64 {
    if module.files[function.location.file].system {
        return 0;
    }
    let insts = function.insts.values().iter();
    insts
        .filter_map(|inst| if let crate::Op::Field { ty, .. } = inst.op { Some(module.types[ty].size) } else { None })
        .fold(1, u64::max)
}

fn stubs(module: &Module) -> Arc<Table<SymbolId, Stub>> {
    let stub = |symbol: &Symbol| Stub {
        name: (symbol.linkage != Linkage::Internal).then(|| name_of(&symbol.name)),
        strength: Strength::of(symbol),
        copy: symbol.copy,
        layout: symbol.body().filter(|_| symbol.linkage == Linkage::Shared).map(|function| layout(module, function)),
        alias: if let SymbolKind::Alias(target) = symbol.kind { Some(target) } else { None },
        address_taken: symbol.address_taken,
    };
    module.memo.get((), || module.symbols.values().iter().map(stub).collect())
}

#[derive(Clone, Copy)]
struct Winner {
    home: (usize, SymbolId),
    strength: Strength,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Declared,
    Weak,
    Shared,
    Strong,
    Ambiguous,
}

impl Strength {
    fn of(symbol: &Symbol) -> Self {
        match symbol.linkage {
            _ if !symbol.is_defined() => Self::Declared,
            Linkage::Weak => Self::Weak,
            Linkage::Shared => Self::Shared,
            Linkage::External | Linkage::Internal => Self::Strong,
        }
    }
}

impl<'a> Modules<'a> {
    pub fn owner(&self, module: usize) -> u32 {
        self.owners.get(module).copied().unwrap_or(COMMON)
    }

    pub fn bind(self) -> Bindings<'a> {
        let stubs: Vec<_> = self.all.iter().map(|module| stubs(module)).collect();
        // A name is in several modules, as a rule.
        let expected = stubs.iter().map(|stubs| stubs.len()).sum::<usize>() / 4;
        let mut names = FxHashMap::with_capacity_and_hasher(expected, FxBuildHasher);
        let mut winners = Vec::<Winner>::with_capacity(expected);
        let (mut copies, mut ambiguous) = (FxHashMap::default(), Vec::new());
        // For each symbol that has a name, that name's place in `winners`.
        let mut named: Vec<Table<SymbolId, _>> = stubs.iter().map(|stubs| vec![None; stubs.len()].into()).collect();
        for (index, stubs) in stubs.iter().enumerate() {
            for (id, stub) in stubs.iter() {
                if let Some(digest) = stub.copy {
                    copies.entry((self.owner(index), digest)).or_insert((index, id));
                }
                let Some(name) = stub.name else { continue };
                let new = Winner { home: (index, id), strength: stub.strength };
                let place = *names.entry((self.owner(index), name)).or_insert(winners.len() as u32);
                named[index][id] = Some(place);
                match winners.get_mut(place as usize) {
                    None => winners.push(new),
                    Some(held) if held.strength == Strength::Strong && new.strength == Strength::Strong => {
                        held.strength = Strength::Ambiguous;
                        ambiguous.push(self.all[index].symbols[id].name.as_str());
                    }
                    Some(held) if new.strength > held.strength => *held = new,
                    Some(_) => {}
                }
            }
        }
        // A symbol's definition, and whether that is local.
        let winner = |(module, id): (usize, SymbolId)| {
            let (stub, owner) = (&stubs[module][id], self.owner(module));
            if let Some(digest) = stub.copy {
                return (*copies.get(&(COMMON, digest)).unwrap_or_else(|| &copies[&(owner, digest)]), true);
            }
            let own = named[module][id].map(|place| winners[place as usize]);
            let common = own.filter(|own| owner != COMMON && own.strength < Strength::Strong).and_then(|own| {
                Some(winners[*names.get(&(COMMON, stub.name?))? as usize])
                    .filter(|common| common.strength >= own.strength)
            });
            let winner = common.or(own).filter(|winner| winner.strength != Strength::Ambiguous);
            winner.map_or(((module, id), true), |winner| (winner.home, false))
        };
        // A project may build its classes in two ways, for two libraries. A module that differs keeps its own inline functions.
        let differs = |(module, own): (usize, &Arc<Table<SymbolId, Stub>>)| {
            own.iter().filter(|it| it.1.layout.is_some_and(|size| size != 0)).any(|(id, stub)| {
                let ((other, id), _) = winner((module, id));
                stubs[other][id].layout.is_some_and(|size| Some(size) != stub.layout)
            })
        };
        let is_apart: Vec<_> = stubs.iter().enumerate().map(differs).collect();
        let home = |(module, id): (usize, SymbolId)| match is_apart[module] && stubs[module][id].layout.is_some() {
            true => ((module, id), true),
            false => winner((module, id)),
        };
        let mut places: Vec<_> = self.all.iter().map(|module| vec![None; module.symbols.len()]).collect();
        let (mut bound, mut address_taken) = (Vec::new(), Vec::new());
        let mut place = |module: usize, id| {
            let ((mut found, mut is_local), is_taken) = (home((module, id)), stubs[module][id].address_taken);
            if let Some(target) = stubs[found.0][found.1].alias {
                (found, is_local) = home((found.0, target));
            }
            let (module, id) = found;
            let place = *places[module][id.0 as usize].get_or_insert_with(|| {
                bound.push(Bound { symbol: &self.all[module].symbols[id], module, id, is_local });
                address_taken.push(false);
                bound.len() as u32 - 1
            });
            address_taken[place as usize] |= is_taken;
            place
        };
        let modules = self.all.iter().enumerate();
        let resolved =
            modules.map(|(index, module)| module.symbols.ids().map(|id| place(index, id)).collect()).collect();
        Bindings { bound, resolved, ambiguous, address_taken, names, winners }
    }
}

impl Bindings<'_> {
    /// The place in `bound` of a name that every module sees.
    pub fn find(&self, name: &str) -> Option<usize> {
        let (module, id) = self.winners[*self.names.get(&(COMMON, name_of(name)))? as usize].home;
        Some(self.resolved[module][id.0 as usize] as usize)
    }
}
