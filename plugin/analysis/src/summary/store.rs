//! The summaries so far.

use super::Summary;
use crate::program::{EntityId, Program};
use std::sync::{LazyLock, OnceLock};

/// One from the cache is decoded only if some caller is analysed again.
type Lazy = LazyLock<Box<Summary>, Box<dyn FnOnce() -> Box<Summary> + Send>>;

pub struct Summaries(Vec<OnceLock<Lazy>>);

impl Summaries {
    pub fn new(program: &Program) -> Self {
        Self(program.entities.ids().map(|_| OnceLock::new()).collect())
    }

    pub fn insert(&self, function: EntityId, summary: Summary) {
        let summary = Box::new(summary);
        self.insert_with(function, || summary);
    }

    pub fn insert_with(&self, function: EntityId, make: impl FnOnce() -> Box<Summary> + Send + 'static) {
        self.0[function.0 as usize].get_or_init(|| LazyLock::new(Box::new(make)));
    }

    /// A function sees only the summaries of lower levels, which are complete whatever the number of threads. `from` is
    /// `None` once all levels are.
    pub fn visible(&self, program: &Program, from: Option<EntityId>, callee: EntityId) -> Option<&Summary> {
        self.lazy(program, from, callee).map(|summary| &***summary)
    }

    pub fn is_visible(&self, program: &Program, from: Option<EntityId>, callee: EntityId) -> bool {
        self.lazy(program, from, callee).is_some()
    }

    fn lazy(&self, program: &Program, from: Option<EntityId>, callee: EntityId) -> Option<&Lazy> {
        let entities = &program.entities;
        let is_earlier = from.is_none_or(|from| entities[callee].level < entities[from].level);
        self.0[callee.0 as usize].get().filter(|_| is_earlier && entities[callee].trusted)
    }
}
