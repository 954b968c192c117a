//! Merging paths. A merge keeps what holds on both, so paths that hold the same evidence are merged first.

use super::{Heap, Scope};
use crate::domain::{Kind, Range, Term, Traits, Value};
use crate::heap::object::{Cell, Content, FAR, Life, Object};
use crate::heap::{Exit, Marks, Path, Phase, State};
use fixedbitset::FixedBitSet;
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::{Hash, Hasher};
use std::rc::Rc;

/// What is left to tell a merged state once it exists.
#[derive(Default)]
struct Loose {
    /// Values that it no longer holds, whose objects it therefore cannot follow.
    pointers: Vec<Value>,
    nonzero: Vec<Value>,
}

/// Folds items with equal keys into the first of them.
fn merge_alike<T>(items: &mut Vec<T>, keys: Vec<u64>, mut merge: impl FnMut(&mut T, T)) {
    let mut first: FxHashMap<u64, usize> = FxHashMap::default();
    for (item, key) in std::mem::take(items).into_iter().zip(keys) {
        match *first.entry(key).or_insert(items.len()) {
            at if at < items.len() => merge(&mut items[at], item),
            _ => items.push(item),
        }
    }
}

fn hash(item: impl Hash) -> u64 {
    let mut hasher = FxHasher::default();
    item.hash(&mut hasher);
    hasher.finish()
}

/// Merges paths on a heap.
pub struct Merge<'h, 'a> {
    heap: &'h mut Heap<'a>,
    scope: Scope<'h>,
    /// The steps that it has taken.
    pub steps: u64,
    /// Each pair of pointers of the merge that is under way, with the one that stands for both.
    renamed: Vec<[Value; 3]>,
}

impl<'h, 'a> Merge<'h, 'a> {
    pub fn new(heap: &'h mut Heap<'a>, scope: Scope<'h>) -> Self {
        Self { heap, scope, steps: 0, renamed: Vec::new() }
    }

    /// Brings the paths at one point within the budget.
    pub fn reduce(&mut self, paths: &mut Vec<Path>, live: &FixedBitSet, unmerged: usize, most: usize) {
        if paths.len() <= unmerged {
            return;
        }
        paths.sort_by_key(|path| (path.state.suspect, path.state.allocation_failure));
        let phases = |path: &Path| {
            hash(
                path.iterations
                    .iter()
                    .map(|iteration| std::mem::discriminant::<Phase>(&iteration.phase))
                    .fold(0, |sum, phase| hash((sum, phase))),
            )
        };
        let registers: Vec<_> = live.ones().collect();
        let digest =
            |path: &Path| self.evidence(&path.state, registers.iter().map(|&register| path.registers[register]));
        let keys = paths.iter().map(|path| hash((phases(path), digest(path)))).collect();
        merge_alike(paths, keys, |kept, other| self.join_paths(kept, other, live));
        if paths.len() > most {
            let keys =
                paths.iter().enumerate().map(|(index, path)| hash((phases(path), index.min(most - 1)))).collect();
            merge_alike(paths, keys, |kept, other| self.join_paths(kept, other, live));
        }
    }

    /// A digest of all in a path that could become a finding or decide a branch.
    fn evidence(&self, state: &State, live: impl Iterator<Item = Value> + Clone) -> u64 {
        let class = |value: Value| match self.heap.terms.base(value) {
            _ if value.is_uninitialised() => 1,
            _ if value.constant().is_some() => hash((3, value.offset)),
            Some(base) if self.heap.is_local(base) || self.heap.entity(base).is_some() => {
                hash((base, value.offset, self.heap.is_held(state, base)))
            }
            _ if self.heap.terms.traits(value.term).taint != 0 => hash((value, self.heap.range(state, value))),
            Some(base) if self.heap.terms.traits(base).pointer && self.heap.range(state, value).single().is_some() => 2,
            _ => 0,
        };
        let mut sum = live.clone().fold(0, |sum, value| hash((sum, class(value))));
        for (base, object) in &state.objects {
            let is_private = self.heap.is_local(*base) && !object.escaped;
            let is_slot = matches!(self.heap.terms.kind(*base), Kind::Slot(_));
            match object.life {
                Life::Released(_) if !is_private || live.clone().any(|value| value.term == *base) => {
                    sum = hash((sum, base));
                }
                Life::Live if is_private && (is_slot || self.heap.is_held(state, *base)) => {
                    let cells = object.cells.iter().map(|cell| {
                        hash((cell.start, cell.content.value().map_or(self.heap.taint_of(cell).into(), class)))
                    });
                    sum = hash((
                        sum,
                        base,
                        object.rest.uninitialised_since().is_some(),
                        cells.fold(0, u64::wrapping_add),
                    ));
                }
                _ => {}
            }
        }
        sum
    }

    fn join_paths(&mut self, kept: &mut Path, other: Path, live: &FixedBitSet) {
        let mut lost = Loose::default();
        for register in live.ones() {
            let values = [kept.registers[register], other.registers[register]];
            kept.registers[register] = self.join_values(values, [&kept.state, &other.state], &mut lost);
        }
        for (iteration, other) in kept.iterations.iter_mut().zip(&other.iterations) {
            (iteration.started, iteration.version) = (0, iteration.version.min(other.version));
        }
        self.join_states(&mut kept.state, other.state, lost);
        if kept.state.constraints.len() > self.heap.budget.constraints / 4
            || kept.state.objects.len() > self.heap.budget.objects
        {
            self.heap.collect_path(kept, live, self.scope);
        }
    }

    /// Merges the ways in which a function ends, so that at most `most` stay. They are told apart by their results
    /// and, unless the function guessed its way there, by what they leave behind.
    pub fn reduce_exits(&mut self, exits: &mut Vec<Exit>, most: usize, is_latent: bool) {
        exits.sort_by_key(|exit| (exit.state.suspect, exit.state.allocation_failure));
        let signs = |engine: &Self, exit: &Exit| {
            let range = engine.heap.range(&exit.state, exit.value);
            let may_be_zero = exit.state.constraints.may_be(&engine.heap.terms, exit.value, 0);
            u8::from(range.low < 0) | u8::from(may_be_zero) << 1 | u8::from(range.high > 0) << 2
        };
        // A status that may be success or failure ties no effect to either, so it takes in the outcomes that it overlaps.
        let is_status = exits
            .iter()
            .all(|exit| self.heap.terms.parts(exit.value).iter().all(|part| !self.heap.terms.traits(part.0).pointer));
        let vague = exits
            .iter()
            .map(|exit| signs(self, exit))
            .filter(|&signs| signs & 2 != 0 && signs != 2 && is_status && is_latent);
        let vague = vague.fold(0, |all, signs| all | signs);
        // Where a failure can be a lack of memory, its other causes are mostly as remote.
        let failure = if is_status { 1 } else { 2 };
        let allocation_failure =
            exits.iter().filter(|exit| signs(self, exit) == failure).map(|exit| exit.state.allocation_failure).max();
        for exit in exits.iter_mut().filter(|exit| signs(self, exit) == failure) {
            exit.state.allocation_failure = allocation_failure.unwrap_or(exit.state.allocation_failure);
        }
        let finest = if is_latent { 2 } else { 3 };
        for precision in (0..=finest).rev() {
            let class = |exit: &Exit| {
                let sign = signs(self, exit);
                let precision = if sign & vague != 0 { 0 } else { precision };
                let is_local = self.heap.terms.base(exit.value).is_some_and(|base| self.heap.is_local(base));
                let value = (self.heap.range(&exit.state, exit.value).single(), is_local);
                let left = (precision > 2).then(|| self.evidence(&exit.state, [exit.value].into_iter()));
                hash((exit.throws, (precision > 0).then_some(sign), (precision > 1).then_some(value), left))
            };
            if exits.len() > if precision == finest { 1 } else { most } {
                let keys = exits.iter().map(class).collect();
                merge_alike(exits, keys, |kept, other| {
                    let mut lost = Loose::default();
                    kept.value = self.join_values([kept.value, other.value], [&kept.state, &other.state], &mut lost);
                    self.join_states(&mut kept.state, other.state, lost);
                });
            }
        }
    }

    /// One value for two.
    fn join_values(&mut self, [a, b]: [Value; 2], states: [&State; 2], lost: &mut Loose) -> Value {
        if a == b {
            return a;
        }
        let pinned =
            |value: Value, state: &State| self.heap.range(state, value).single().filter(|_| !value.is_uninitialised());
        if pinned(a, states[1]).is_some_and(|value| Some(value) == pinned(b, states[1])) {
            return a;
        }
        if pinned(b, states[0]).is_some_and(|value| Some(value) == pinned(a, states[0])) {
            return b;
        }
        let is_pointer = |value| self.heap.terms.base(value).filter(|&base| self.heap.terms.traits(base).pointer);
        let (first, second) = (is_pointer(a), is_pointer(b));
        let base = first.filter(|_| first == second).map_or(Value::ZERO, Value::of);
        let [a, b] = [a, b].map(|value| self.heap.terms.subtract(value, base));
        lost.pointers.extend([a, b]);
        let range = self.heap.range(states[0], a).hull(self.heap.range(states[1], b));
        let pointer = base == Value::ZERO && first.or(second).is_some();
        // Outside input, or else a constant, is still outside input.
        let is_free = |value: Value, state: &State| {
            let atom = value.term;
            value.constant().is_some()
                || self.heap.terms.traits(atom).taint != 0
                    && !state.constraints.is_sanitised(atom)
                    && !state.constraints.is_related(&self.heap.terms, atom)
        };
        let is_tainted = base == Value::ZERO
            && is_free(a, states[0])
            && is_free(b, states[1])
            && (!pointer || a == Value::ZERO || b == Value::ZERO);
        let taint =
            if is_tainted { self.heap.terms.traits(a.term).taint.max(self.heap.terms.traits(b.term).taint) } else { 0 };
        let merged = self.heap.terms.fresh(Kind::Fresh, Traits { range, pointer, taint, imprecise: taint == 0 });
        if !states[0].constraints.may_be(&self.heap.terms, a, 0)
            && !states[1].constraints.may_be(&self.heap.terms, b, 0)
        {
            lost.nonzero.push(merged);
        }
        if pointer && range == Range::exactly(0) && a == Value::of(a.term) {
            let first = self.heap.merged_nulls.get(&a.term).copied().unwrap_or(a.term);
            self.heap.merged_nulls.insert(merged.term, first);
        }
        let merged = self.heap.terms.add(base, merged);
        if states[0].client.is_some() && first.or(second).is_some() {
            let [a, b] = [a, b].map(|value| self.heap.terms.add(base, value));
            self.renamed.push([a, b, merged]);
        }
        merged
    }

    /// `kept` is the path that is in less doubt, so its story is the one that is told.
    fn join_states(&mut self, kept: &mut State, other: State, mut lost: Loose) {
        self.steps += 1 + kept.objects.len() as u64 / 4;
        let [mut own, mut theirs] = [&*kept, &other].map(|state| state.objects.iter().peekable());
        let pairs = std::iter::from_fn(|| {
            let base = own.peek().into_iter().chain(theirs.peek()).map(|entry| entry.0).min()?;
            let [a, b] = [&mut own, &mut theirs].map(|rest| rest.next_if(|entry| entry.0 == base));
            Some((base, a.map(|entry| entry.1.clone()), b.map(|entry| entry.1.clone())))
        });
        let objects = pairs.map(|(base, a, b)| {
            let joined = match (a, b) {
                (Some(a), Some(b)) if Rc::ptr_eq(&a, &b) => a,
                // It was acquired on one path alone.
                (Some(only), None) | (None, Some(only))
                    if self.heap.resource(base).is_some() && !self.heap.evicted.contains(&base) =>
                {
                    lost.pointers.push(Value::of(base));
                    only
                }
                (a, b) => {
                    let [a, b] = [a, b].map(|object| object.unwrap_or_else(|| Rc::new(self.heap.untouched(base))));
                    Rc::new(self.join_objects(base, [&a, &b], [kept, &other], &mut lost))
                }
            };
            (base, joined)
        });
        kept.objects = objects.collect();
        if let (Some(own), Some(theirs)) = (&kept.client, &other.client) {
            kept.client = Some(own.join(&**theirs, &std::mem::take(&mut self.renamed), &self.heap.terms));
        }
        kept.constraints.join(&other.constraints, &self.heap.terms);
        kept.exception = kept.exception.filter(|_| kept.exception == other.exception);
        kept.allocation_failure = if other.suspect > kept.suspect {
            kept.allocation_failure
        } else {
            kept.allocation_failure.min(other.allocation_failure)
        };
        kept.latent = kept.latent.min(other.latent);
        kept.last_choice = kept.last_choice.max(other.last_choice);
        if kept.epoch != other.epoch {
            kept.epoch = self.heap.next_version();
        }
        let (own, theirs) = (kept.marks, other.marks);
        kept.marks = Marks {
            used: own.used & theirs.used,
            written: own.written | theirs.written,
            kept: own.kept | theirs.kept,
            clobbered: own.clobbered || theirs.clobbered,
        };
        lost.pointers.into_iter().for_each(|value| self.heap.escape(kept, value));
        lost.nonzero.into_iter().for_each(|value| _ = self.heap.solver(kept).assume_not(value, 0));
    }

    fn join_objects(&mut self, base: Term, [a, b]: [&Object; 2], states: [&State; 2], lost: &mut Loose) -> Object {
        // Where the pointer is null there is no object, so the other path's account of it stands.
        for (absent, present) in [(0, b), (1, a)] {
            if !self.heap.is_held(states[absent], base) {
                let is_doubtful = states[1 - absent].suspect > states[0].suspect;
                return Object {
                    escaped: a.escaped || b.escaped,
                    life: if is_doubtful { Life::Unsure } else { present.life },
                    ..present.clone()
                };
            }
        }
        let version = self.heap.next_version();
        let is_same =
            |a: Content, b: Content| a == b || a.uninitialised_since().is_some() && b.uninitialised_since().is_some();
        let mut edges: Vec<i64> = a.cells.iter().chain(&b.cells).flat_map(|cell| [cell.start, cell.end]).collect();
        edges.sort_unstable();
        edges.dedup();
        let rest = if is_same(a.rest, b.rest) { a.rest } else { Content::imprecise(base, version, 0) };
        let mut cells: Vec<Cell> = Vec::new();
        for pair in edges.windows(2) {
            let (own, theirs) = (a.read(pair[0], pair[1])[0], b.read(pair[0], pair[1])[0]);
            let content = match (own.content, theirs.content) {
                (own, theirs) if is_same(own, theirs) => own,
                (
                    Content::Value { value, at, bytes, float: false },
                    Content::Value { value: other, at: also, bytes: size, float: false },
                ) if (at, bytes) == (also, size) && pair[1] - pair[0] <= bytes.into() => {
                    Content::Value { value: self.join_values([value, other], states, lost), at, bytes, float: false }
                }
                (first, second) => {
                    lost.pointers.extend(first.value().into_iter().chain(second.value()));
                    Content::imprecise(base, version, self.heap.taint_of(&own).max(self.heap.taint_of(&theirs)))
                }
            };
            match cells.last_mut() {
                _ if content == rest => {}
                Some(last) if last.end == pair[0] && last.content == content => last.end = pair[1].min(FAR),
                _ => cells.push(Cell { content, written: own.written.max(theirs.written), ..own }),
            }
        }
        if a.escaped != b.escaped {
            lost.pointers.push(Value::of(base));
        }
        Object {
            cells,
            rest,
            text: a.text.filter(|_| a.text == b.text),
            recent: a.recent.filter(|_| a.recent == b.recent),
            changed: if a.changed == b.changed { a.changed } else { version },
            life: if std::mem::discriminant(&a.life) == std::mem::discriminant(&b.life) {
                a.life
            } else {
                Life::Unsure
            },
            escaped: a.escaped && b.escaped,
        }
    }
}
