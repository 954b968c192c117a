//! One instruction runs on several paths in turn. Those exclude one another, so what it makes on each can have the
//! same name. They then hold the same values when they meet, and their guards share their tests.

use rustc_hash::{FxBuildHasher, FxHashMap};
use std::hash::{BuildHasher, Hash};

pub struct Batch<T> {
    is_open: bool,
    /// What has been made, by its description and how many like it the same path had made before.
    made: FxHashMap<Ticket, T>,
    counts: FxHashMap<u64, u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Ticket(u64, u32);

#[derive(Clone, Copy)]
pub enum Turn {
    /// Nothing is shared from now on.
    Close,
    First,
    Next,
}

impl<T> Default for Batch<T> {
    fn default() -> Self {
        Self { is_open: false, made: FxHashMap::default(), counts: FxHashMap::default() }
    }
}

impl<T: Copy> Batch<T> {
    pub fn begin(&mut self, turn: Turn) {
        self.is_open = !matches!(turn, Turn::Close);
        if !self.counts.is_empty() {
            self.counts.clear();
        }
        if !matches!(turn, Turn::Next) && !self.made.is_empty() {
            self.made.clear();
        }
    }

    /// What an earlier path made at this point, or else a ticket to [`keep`](Self::keep) what this one makes.
    pub fn recall(&mut self, description: impl Hash) -> Result<T, Option<Ticket>> {
        if !self.is_open {
            return Err(None);
        }
        let key = FxBuildHasher.hash_one(description);
        let ticket = Ticket(key, *self.counts.entry(key).and_modify(|count| *count += 1).or_default());
        self.made.get(&ticket).copied().ok_or(Some(ticket))
    }

    pub fn keep(&mut self, ticket: Option<Ticket>, item: T) -> T {
        self.made.extend(ticket.map(|ticket| (ticket, item)));
        item
    }
}
