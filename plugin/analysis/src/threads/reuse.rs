//! Keeps what each walk has shown in the caller's cache, for as long as nothing that it met changes.

use super::Search;
use super::class::Class;
use super::index::Reach;
use super::log::{Names, Shape};
use super::survey::Wrapper;
use super::value::Kind;
use super::walk::Scope;
use crate::program::{EntityId, Program};
use crate::reuse::Reuse;
use coretrace_ir::{Attributes, InstId};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

type Digest = [u8; 16];

/// All that a walk can learn of a function or a global.
#[derive(PartialEq, Serialize, Deserialize)]
struct Met {
    name: Digest,
    content: Option<Digest>,
    attributes: Attributes,
    reach: Reach,
    indirect: Vec<(InstId, Digest)>,
    wrapper: Option<Wrapper>,
    keeps_lock: bool,
    is_trusted: bool,
    is_unchanging: bool,
    is_called: bool,
    has_model: bool,
}

/// Turns the entities and types of the run that stored a result into this run's.
pub struct Renaming<'a> {
    program: &'a Program<'a>,
    entities: FxHashMap<EntityId, EntityId>,
    /// Those of the functions that were met.
    modules: Vec<usize>,
}

impl<'a> Renaming<'a> {
    pub fn entity(&self, old: EntityId) -> Option<EntityId> {
        self.entities.get(&old).copied()
    }

    pub fn entities<C: FromIterator<EntityId>>(&self, old: impl IntoIterator<Item = EntityId>) -> Option<C> {
        old.into_iter().map(|id| self.entity(id)).collect()
    }

    pub fn class(&self, old: Class) -> Option<Class<'a>> {
        Some(match old {
            Class::Global(global, offset) => Class::Global(self.entity(global)?, offset),
            Class::Named(function, arguments) => Class::Named(self.entity(function)?, arguments),
            Class::Field(name, size, offset) => {
                let modules = self.modules.iter().map(|&module| self.program.modules[module]);
                let mut shapes =
                    modules.flat_map(|module| module.types.ids().map(move |ty| Shape { start: 0, module, ty }));
                Class::field(&shapes.find(|shape| shape.size() == size && shape.name() == name)?, offset)
            }
        })
    }
}

impl<'a> Search<'_, 'a> {
    /// Gives what `walk` makes of a root, or what it made in an earlier run. `restore` reads that from its bytes.
    pub(super) fn reused<T: Serialize>(
        &self,
        (root, scope): (EntityId, Scope),
        walk: impl FnOnce(&mut Names<'a>) -> Option<T>,
        restore: impl FnOnce(&[u8], &Renaming<'a>) -> Option<T>,
    ) -> Option<T> {
        let (index, mut names) = (self.index, Names::new());
        // With handlers, a walk also depends on code that it does not meet.
        let Some(reuse) = self.reuse.filter(|_| index.firmware.is_none()) else {
            return walk(&mut names);
        };
        let mut counted: Vec<_> = self.counted_locks.iter().map(|&class| stable(reuse, class)).collect();
        counted.sort_unstable();
        let is_part = scope == Scope::Program && !index.program.whole && index.unknown_callees() > 0;
        let (cache, key) =
            reuse.slot(&("walk", reuse.identity(root), scope == Scope::Program, &index.effects, is_part, counted));
        let earlier = cache.get(&key).and_then(|bytes| {
            let (met, result) = postcard::take_from_bytes(&bytes).ok()?;
            restore(result, &self.renaming(reuse, met)?)
        });
        earlier.or_else(|| {
            let result = walk(&mut names)?;
            let named = names.atoms.info.values().iter().filter_map(|info| match info.kind {
                Kind::Entity(id) | Kind::ThreadLocal(id, _) => Some(id),
                _ => None,
            });
            let met = named.chain([root]).chain(index.callees[root].iter().copied());
            let met: Vec<_> = met.map(|id| (id, self.met(reuse, id))).collect();
            cache.put(key, postcard::to_stdvec(&(met, &result)).expect("plain data always encodes"));
            Some(result)
        })
    }

    fn met(&self, reuse: &Reuse, id: EntityId) -> Met {
        let (program, (name, content)) = (self.index.program, reuse.identity(id));
        let entity = &program.entities[id];
        let indirect = self.index.indirect.get(&id).into_iter().flatten();
        Met {
            name,
            content: (entity.symbol.is_defined() || entity.symbol.global().is_some()).then_some(content),
            attributes: entity.attributes(),
            reach: self.index.reach[id],
            indirect: indirect.map(|&(inst, callee)| (inst, reuse.identity(callee).0)).collect(),
            wrapper: self.wrappers.get(&id).copied(),
            keeps_lock: self.kept.contains_key(&id),
            is_trusted: entity.trusted,
            is_unchanging: program.is_unchanging(id),
            is_called: !self.index.callers[id].is_empty(),
            has_model: program.model(id).is_some(),
        }
    }

    /// `None` if anything has changed.
    fn renaming(&self, reuse: &Reuse, met: Vec<(EntityId, Met)>) -> Option<Renaming<'a>> {
        let program = self.index.program;
        let mut renaming = Renaming { program, entities: FxHashMap::default(), modules: Vec::new() };
        for (old, earlier) in met {
            let id = reuse.entity(&earlier.name).filter(|&id| self.met(reuse, id) == earlier)?;
            renaming.entities.insert(old, id);
            renaming.modules.extend(program.entities[id].symbol.body().map(|_| program.entities[id].module));
        }
        renaming.modules.sort_unstable();
        renaming.modules.dedup();
        Some(renaming)
    }
}

/// A class as it is in any run.
fn stable<'a>(reuse: &Reuse, class: Class<'a>) -> (Option<Digest>, &'a str, i64, i64) {
    match class {
        Class::Global(global, offset) => (Some(reuse.identity(global).0), "", 0, offset),
        Class::Named(function, arguments) => (Some(reuse.identity(function).0), "", 0, arguments as i64),
        Class::Field(name, size, offset) => (None, name, size, offset),
    }
}
