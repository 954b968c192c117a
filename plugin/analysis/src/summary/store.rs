//! The summaries so far.

use super::Summary;
use crate::program::{EntityId, Program};
use std::sync::OnceLock;

pub struct Summaries(Vec<OnceLock<Summary>>);

impl Summaries {
    pub fn new(program: &Program) -> Self {
        Self(program.entities.ids().map(|_| OnceLock::new()).collect())
    }

    pub fn insert(&self, function: EntityId, summary: Summary) {
        self.0[function.0 as usize].get_or_init(|| summary);
    }

    /// A function sees only the summaries of lower levels, which are complete whatever the number of threads. `from` is
    /// `None` once all levels are.
    pub fn visible(&self, program: &Program, from: Option<EntityId>, callee: EntityId) -> Option<&Summary> {
        let entities = &program.entities;
        let is_earlier = from.is_none_or(|from| entities[callee].level < entities[from].level);
        self.0[callee.0 as usize].get().filter(|_| is_earlier && entities[callee].trusted)
    }
}
