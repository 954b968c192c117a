//! The locks that each function holds at its own instructions.

use crate::program::EntityId;
use crate::threads::class::Class;
use crate::threads::describe::Walked;
use crate::threads::reuse::Renaming;
use crate::threads::state::Mode;
use coretrace_ir::InstId;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;
use std::collections::BTreeSet;

#[derive(Serialize, Deserialize)]
pub struct Lock<'a> {
    #[serde(borrow)]
    pub classes: Vec<Class<'a>>,
    pub name: String,
    /// It is held while something is set up for the first time.
    pub is_once: bool,
    /// The function may return with it.
    pub is_handed: bool,
}

/// A function that takes or releases locks.
#[derive(Default, Serialize, Deserialize)]
pub struct Holder<'a> {
    #[serde(borrow)]
    pub locks: Vec<Lock<'a>>,
    /// The positions in `locks` of those that some path holds at an instruction.
    under: FxHashMap<InstId, SmallVec<[u16; 4]>>,
}

#[derive(Default)]
pub struct Holders<'a>(pub FxHashMap<EntityId, Holder<'a>>);

impl<'a> Holder<'a> {
    pub fn new(walked: Walked<'_, 'a>) -> Self {
        let (mut holder, mut positions) = (Self::default(), FxHashMap::default());
        let mut position = |locks: &mut Vec<Lock<'a>>, lock, mode| {
            *positions.entry(lock).or_insert_with(|| {
                let (classes, name) = (walked.names.lock_classes(lock), walked.lock_name(lock));
                locks.push(Lock { classes, name, is_once: mode == Mode::Once, is_handed: false });
                locks.len() as u16 - 1
            })
        };
        for &(inst, lock, mode) in &walked.log.under {
            let (at, known) = (position(&mut holder.locks, lock, mode), holder.under.entry(inst).or_default());
            known.extend((!known.contains(&at)).then_some(at));
        }
        for (state, _) in &walked.log.exits {
            let is_sure = !state.may_be_infeasible && !walked.log.borrows;
            let (held, lent) =
                (state.held.iter().map(|it| (it.lock, is_sure)), state.lent.iter().map(|&it| (it, false)));
            for (lock, is_handed) in held.chain(lent) {
                let at = position(&mut holder.locks, lock, Mode::Exclusive);
                holder.locks[usize::from(at)].is_handed |= is_handed;
            }
        }
        holder
    }

    pub fn renamed<'b>(self, renaming: &Renaming<'b>) -> Option<Holder<'b>> {
        let rename = |Lock { classes, name, is_once, is_handed }| {
            let classes = classes.into_iter().map(|class| renaming.class(class)).collect::<Option<_>>()?;
            Some(Lock { classes, name, is_once, is_handed })
        };
        Some(Holder { locks: self.locks.into_iter().map(rename).collect::<Option<_>>()?, under: self.under })
    }

    /// The instructions at which it holds any, in order.
    pub fn locked(&self) -> BTreeSet<InstId> {
        self.under.keys().copied().collect()
    }

    pub fn at(&self, inst: InstId) -> impl Iterator<Item = &Lock<'a>> {
        self.under.get(&inst).into_iter().flatten().map(|&at| &self.locks[usize::from(at)])
    }
}

impl<'a> Holders<'a> {
    pub fn at(&self, function: EntityId, inst: InstId) -> impl Iterator<Item = &Lock<'a>> {
        self.0.get(&function).into_iter().flat_map(move |holder| holder.at(inst))
    }

    pub fn classes_at(&self, function: EntityId, inst: InstId) -> impl Iterator<Item = Class<'a>> {
        self.at(function, inst).flat_map(|lock| lock.classes.iter().copied())
    }

    /// The locks that a function holds anywhere.
    pub fn of(&self, function: EntityId) -> &[Lock<'a>] {
        self.0.get(&function).map_or(&[], |holder| &holder.locks)
    }
}
