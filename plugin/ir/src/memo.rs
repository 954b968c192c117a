//! What analyses derive from a module, kept beside it. After an edit, they read the code of the changed modules alone.

use crate::link::Bindings;
use crate::{Module, SymbolId};
use std::any::{Any, TypeId};
use std::sync::{Arc, Mutex};

/// One value of each type. It is no part of the module's content, and a module must not change once it holds any.
#[derive(Default)]
pub struct Memo(Mutex<Vec<(TypeId, Box<dyn Any + Send + Sync>)>>);

pub trait Kept: Any + Send + Sync {}

impl<T: Any + Send + Sync> Kept for T {}

impl Memo {
    /// Calls `derive` unless the last call for this type had the same `inputs`, which are all that it reads besides the module.
    pub fn get<I: Kept + PartialEq, T: Kept>(&self, inputs: I, derive: impl FnOnce() -> T) -> Arc<T> {
        let (entries, ty) = (self.0.lock().unwrap(), TypeId::of::<(I, Arc<T>)>());
        let kept = entries.iter().find(|entry| entry.0 == ty).and_then(|entry| entry.1.downcast_ref::<(I, Arc<T>)>());
        if let Some((_, value)) = kept.filter(|(earlier, _)| *earlier == inputs) {
            return value.clone();
        }
        drop(entries);
        let value = Arc::new(derive());
        let mut entries = self.0.lock().unwrap();
        entries.retain(|entry| entry.0 != ty);
        entries.push((ty, Box::new((inputs, value.clone()))));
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
    homes: Arc<[Home]>,
    /// For each module, the symbols that are taken from it, and their entities.
    symbols: Vec<Arc<[SymbolId]>>,
    entities: Vec<Vec<usize>>,
}

/// An entity's module, and its place among those that are taken from there.
type Home = (u32, u32);

/// A value for some of a program's entities.
pub struct Derived<T> {
    homes: Arc<[Home]>,
    modules: Vec<Arc<Values<T>>>,
}

/// Those of one module lie together, since each pass reads them all.
struct Values<T> {
    /// Where the value of each of the module's entities is, if it has one.
    places: Vec<Option<u32>>,
    values: Vec<T>,
}

impl<'a> Homes<'a> {
    pub fn new(modules: &'a [&'a Module], bindings: &Bindings) -> Self {
        let mut homes = vec![(0, 0); bindings.bound.len()];
        let own = |(module, resolved): (usize, &Vec<u32>)| {
            let all = (0..).map(SymbolId).zip(resolved.iter().map(|&entity| entity as usize));
            let is_own =
                |&(id, entity): &(_, usize)| (bindings.bound[entity].module, bindings.bound[entity].id) == (module, id);
            let (symbols, entities): (Vec<_>, Vec<_>) = all.filter(is_own).unzip();
            (0..).zip(&entities).for_each(|(place, &entity)| homes[entity] = (module as u32, place));
            (Arc::from(symbols), entities)
        };
        let (symbols, entities) = bindings.resolved.iter().enumerate().map(own).unzip();
        Self { modules, homes: homes.into(), symbols, entities }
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
            let (mut places, mut values) = (Vec::with_capacity(self.entities[module].len()), Vec::new());
            for value in self.entities[module].iter().map(|&entity| derive(entity)) {
                places.push(value.is_some().then_some(values.len() as u32));
                values.extend(value);
            }
            values.shrink_to_fit();
            Values { places, values }
        };
        let modules = (0..self.modules.len()).map(|module| self.memo(module, inputs(module), || table(module)));
        Derived { homes: self.homes.clone(), modules: modules.collect() }
    }
}

impl<T> Derived<T> {
    pub fn get(&self, entity: usize) -> Option<&T> {
        let (module, place) = self.homes[entity];
        let Values { places, values } = &*self.modules[module as usize];
        Some(&values[places[place as usize]? as usize])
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
