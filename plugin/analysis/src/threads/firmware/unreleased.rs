//! Locks that a task never gives back. A function that returns with a lock may be meant to, so it is blamed only once
//! the walk from `main` has shown that no caller releases the lock.

use crate::program::EntityId;
use crate::threads::Search;
use crate::threads::describe::Walked;
use crate::threads::hazard::{Hazard, Kept};
use crate::threads::reuse::Renaming;
use crate::threads::state::{Exposure, Held, Mode};
use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

/// A function returns with a lock, or comes round its endless loop with it.
#[derive(Serialize, Deserialize)]
pub struct Unreleased {
    hazard: Hazard,
    /// The callees through which it takes the lock.
    through: Vec<EntityId>,
}

impl Unreleased {
    /// From the walk of one function.
    pub fn find(walked: Walked) -> Option<Self> {
        let log = walked.log;
        let at_exits = log.exits.iter().filter(|exit| !exit.0.may_be_infeasible).flat_map(|exit| &exit.0.held);
        let in_loops = log.carried.iter().filter(|held| !log.released.contains(&held.lock));
        let held = at_exits.chain(in_loops).find(|held| held.mode != Mode::Once && held.exposure == Exposure::Never)?;
        let callees = walked.names.chain(held.site).map(|step| step.function);
        let through = callees.filter(|&it| it != walked.root && walked.index.is_users(it)).collect();
        Some(Self { hazard: walked.kept(held, Kept::ForGood), through })
    }

    pub fn renamed(self, renaming: &Renaming) -> Option<Self> {
        Some(Self { through: renaming.entities(self.through)?, ..self })
    }
}

/// From the walk of a program: the functions that have taken a lock which a task holds as it comes round its loop.
pub fn takers(Walked { log, names, .. }: Walked) -> FxHashSet<EntityId> {
    let is_own = |held: &&Held| held.exposure == Exposure::Never && !log.borrowed.contains(&held.lock);
    let steps = log.carried.iter().filter(is_own).flat_map(|held| names.chain(held.site));
    steps.map(|step| step.function).filter(|function| !log.handing.contains(function)).collect()
}

fn lock_of(hazard: &Hazard) -> Option<&str> {
    match hazard {
        Hazard::Relock { lock, .. } | Hazard::KeptLock { lock, .. } | Hazard::LeftMasked { mask: lock, .. } => {
            Some(lock)
        }
        _ => None,
    }
}

impl Search<'_, '_> {
    /// A lock that another rule has reported needs no second finding.
    pub(in crate::threads) fn note_unreleased(&mut self) {
        for (function, Unreleased { hazard, through }) in std::mem::take(&mut self.unreleased) {
            let is_kept = self.takers.contains(&function) && !self.handing.contains(&function);
            let is_innermost = through.iter().all(|callee| self.handing.contains(callee));
            if is_kept && is_innermost && self.hazards.iter().all(|known| lock_of(known) != lock_of(&hazard)) {
                self.hazards.push(hazard);
            }
        }
    }
}
