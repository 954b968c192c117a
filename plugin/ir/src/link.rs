//! Binds each symbol of some modules to the definition that a linker would choose.

use crate::{Linkage, Module, Symbol, SymbolId, SymbolKind};
use rustc_hash::FxHashMap;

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
    names: FxHashMap<(u32, &'a str), Winner>,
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
        let (mut names, mut ambiguous) = (FxHashMap::<_, Winner>::default(), Vec::new());
        for (index, module) in self.all.iter().enumerate() {
            for (id, symbol) in module.symbols.iter().filter(|entry| entry.1.linkage != Linkage::Internal) {
                let new = Winner { home: (index, id), strength: Strength::of(symbol) };
                let challenge = |held: &mut Winner| match (held.strength, new.strength) {
                    (Strength::Strong, Strength::Strong) => {
                        held.strength = Strength::Ambiguous;
                        ambiguous.push(symbol.name.as_str());
                    }
                    (old, stronger) if stronger > old => *held = new,
                    _ => {}
                };
                names.entry((self.owner(index), symbol.name.as_str())).and_modify(challenge).or_insert(new);
            }
        }
        let mut copies = FxHashMap::default();
        for (index, module) in self.all.iter().enumerate() {
            for (id, digest) in module.symbols.iter().filter_map(|(id, symbol)| Some((id, symbol.copy?))) {
                copies.entry((self.owner(index), digest)).or_insert((index, id));
            }
        }
        // A symbol's definition, and whether that is local.
        let home = |(module, id): (usize, SymbolId)| {
            let (symbol, owner) = (&self.all[module].symbols[id], self.owner(module));
            if let Some(digest) = symbol.copy {
                return (*copies.get(&(COMMON, digest)).unwrap_or_else(|| &copies[&(owner, digest)]), true);
            }
            let own = (symbol.linkage != Linkage::Internal).then(|| names[&(owner, symbol.name.as_str())]);
            let common = own.filter(|own| owner != COMMON && own.strength < Strength::Strong).and_then(|own| {
                names.get(&(COMMON, symbol.name.as_str())).copied().filter(|common| common.strength >= own.strength)
            });
            let winner = common.or(own).filter(|winner| winner.strength != Strength::Ambiguous);
            winner.map_or(((module, id), true), |winner| (winner.home, false))
        };
        let mut places: Vec<_> = self.all.iter().map(|module| vec![None; module.symbols.len()]).collect();
        let mut bound = Vec::new();
        let mut place = |module: usize, id| {
            let (mut found, mut is_local) = home((module, id));
            if let SymbolKind::Alias(target) = self.all[found.0].symbols[found.1].kind {
                (found, is_local) = home((found.0, target));
            }
            let (module, id) = found;
            *places[module][id.0 as usize].get_or_insert_with(|| {
                bound.push(Bound { symbol: &self.all[module].symbols[id], module, is_local });
                bound.len() as u32 - 1
            })
        };
        let modules = self.all.iter().enumerate();
        let resolved =
            modules.map(|(index, module)| module.symbols.ids().map(|id| place(index, id)).collect()).collect();
        Bindings { bound, resolved, ambiguous, names }
    }
}

impl Bindings<'_> {
    /// The place in `bound` of a name that every module sees.
    pub fn find(&self, name: &str) -> Option<usize> {
        let (module, id) = self.names.get(&(COMMON, name))?.home;
        Some(self.resolved[module][id.0 as usize] as usize)
    }
}
