//! What analyses derive from a module, kept beside it. After an edit, they read the code of the changed modules alone.

use crate::link::Bindings;
use crate::{Module, SymbolId, Table};
use std::any::Any;
use std::sync::{Arc, Mutex};

/// One value of each type. It is no part of the module's content, and a module must not change once it holds any.
#[derive(Default)]
pub struct Memo(Mutex<Vec<Box<dyn Any + Send + Sync>>>);

pub trait Kept: Any + Send + Sync {}

impl<T: Any + Send + Sync> Kept for T {}

impl Memo {
    /// Calls `derive` unless the last call for this type had the same `inputs`, which are all that it reads besides the module.
    pub fn get<I: Kept + PartialEq, T: Kept>(&self, inputs: I, derive: impl FnOnce() -> T) -> Arc<T> {
        let entries = self.0.lock().unwrap();
        let kept = entries.iter().find_map(|entry| entry.downcast_ref::<(I, Arc<T>)>());
        if let Some((_, value)) = kept.filter(|(earlier, _)| *earlier == inputs) {
            return value.clone();
        }
        drop(entries);
        let value = Arc::new(derive());
        let mut entries = self.0.lock().unwrap();
        entries.retain(|entry| !entry.is::<(I, Arc<T>)>());
        entries.push(Box::new((inputs, value.clone())));
        value
    }

    /// An input that stands for all of the module.
    pub fn identity(&self) -> Identity {
        Identity(self.get((), || Marker))
    }
}

struct Marker;

pub struct Identity(Arc<Marker>);

impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Memo {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl std::fmt::Debug for Memo {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Memo")
    }
}

/// The module that each function or global of a program is taken from. Entities go by their places in [`Bindings::bound`].
pub struct Homes<'a> {
    modules: &'a [&'a Module],
    homes: Arc<[(u32, SymbolId)]>,
    /// For each module, the symbols that are taken from it, and their entities.
    symbols: Vec<Arc<[SymbolId]>>,
    entities: Vec<Vec<usize>>,
}

/// A value for some of a program's entities.
pub struct Derived<T> {
    homes: Arc<[(u32, SymbolId)]>,
    modules: Vec<Arc<Table<SymbolId, Option<Box<T>>>>>,
}

impl<'a> Homes<'a> {
    pub fn new(modules: &'a [&'a Module], bindings: &Bindings) -> Self {
        let homes: Arc<[_]> = bindings.bound.iter().map(|bound| (bound.module as u32, bound.id)).collect();
        let own = |(module, resolved): (u32, &Vec<u32>)| {
            let all = (0..).map(SymbolId).zip(resolved.iter().map(|&entity| entity as usize));
            let (symbols, entities): (Vec<_>, _) = all.filter(|&(id, entity)| homes[entity] == (module, id)).unzip();
            (Arc::from(symbols), entities)
        };
        let (symbols, entities) = (0..).zip(&bindings.resolved).map(own).unzip();
        Self { modules, homes, symbols, entities }
    }

    pub fn entities_in(&self, module: usize) -> &[usize] {
        &self.entities[module]
    }

    /// As [`Memo::get`], for a value that also depends on which entities are taken from the module.
    pub fn memo<I: Kept + PartialEq, T: Kept>(&self, module: usize, inputs: I, derive: impl FnOnce() -> T) -> Arc<T> {
        self.modules[module].memo.get((self.symbols[module].clone(), inputs), derive)
    }

    /// `inputs` gives, for a module, all that `derive` reads besides it. A value may hold the module's ids, but no entity's.
    pub fn derive<I: Kept + PartialEq, T: Kept>(
        &self,
        inputs: impl Fn(usize) -> I,
        derive: impl Fn(usize) -> Option<T>,
    ) -> Derived<T> {
        let table = |module: usize| {
            let mut table: Table<SymbolId, _> = self.modules[module].symbols.ids().map(|_| None).collect();
            for (&symbol, &entity) in self.symbols[module].iter().zip(&self.entities[module]) {
                table[symbol] = derive(entity).map(Box::new);
            }
            table
        };
        let modules = (0..self.modules.len()).map(|module| self.memo(module, inputs(module), || table(module)));
        Derived { homes: self.homes.clone(), modules: modules.collect() }
    }
}

impl<T> Derived<T> {
    pub fn get(&self, entity: usize) -> Option<&T> {
        let (module, symbol) = self.homes[entity];
        self.modules[module as usize][symbol].as_deref()
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        (0..self.homes.len()).filter_map(|entity| Some((entity, self.get(entity)?)))
    }
}

impl<T> Default for Derived<T> {
    fn default() -> Self {
        Self { homes: Arc::default(), modules: Vec::new() }
    }
}
