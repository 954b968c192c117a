//! Merging paths, with trace partitioning by evidence (Mauborgne and Rival, 2005): paths that differ in what they own
//! are the last to be merged. Where two disagree on an object, "must" becomes "may".

use super::evidence::{Evidence, Level, hash};
use super::object::{Cell, Content, FAR, Life, Object, Text};
use super::{Exit, Heap, Path, Scope, State};
use crate::domain::{Arm, Range, Term, Traits, Value};
use crate::program::{ANY, Layout};
use fixedbitset::FixedBitSet;
use std::rc::Rc;

/// Merges paths on a heap.
pub struct Merge<'h, 'a> {
    heap: &'h mut Heap<'a>,
    scope: Scope<'h>,
    /// The steps that it has taken.
    pub steps: u64,
    /// Of the merge that is under way: each pair of pointers with the one that stands for both, the values that it
    /// loses track of, and those that are not zero on either path.
    renamed: Vec<[Value; 3]>,
    lost: Vec<Value>,
    nonzero: Vec<Value>,
}

/// How many paths may go on from a point.
#[derive(Clone, Copy)]
pub struct Room {
    /// Unmerged, merged, and if they all differ in what they own.
    pub unmerged: usize,
    pub paths: usize,
    pub owners: usize,
}

/// Which ways out of a function are told apart, and how many at most.
#[derive(Clone, Copy)]
pub enum Apart {
    /// All that differ in their results or in what they leave behind, for a summary.
    Cases(usize),
    /// The same, at a call.
    Effects(usize),
    /// Those that differ in their results, and others only if the caller's state does not decide between them.
    FreeEffects(usize),
    Results(usize),
}

pub const NEGATIVE: u8 = 1;
pub const ZERO: u8 = 2;
const POSITIVE: u8 = 4;

impl<'h, 'a> Merge<'h, 'a> {
    pub fn new(heap: &'h mut Heap<'a>, scope: Scope<'h>) -> Self {
        Self { heap, scope, steps: 0, renamed: Vec::new(), lost: Vec::new(), nonzero: Vec::new() }
    }

    /// Folds each item into the first that has the same key and agrees with it.
    fn merge_alike<T>(
        &mut self,
        items: &mut Vec<(T, Evidence)>,
        level: Level,
        state: impl Fn(&T) -> &State,
        key: impl Fn(&Heap, &T) -> u64,
        mut merge: impl FnMut(&mut Self, &mut T, T),
    ) {
        let mut keys = Vec::new();
        for (item, evidence) in std::mem::take(items) {
            let own = key(self.heap, &item);
            let is_alike = |(at, (kept, theirs)): &(usize, &mut (T, Evidence))| {
                keys[*at] == own && self.heap.agree(level, [(theirs, state(kept)), (&evidence, state(&item))])
            };
            match items.iter_mut().enumerate().find(is_alike) {
                Some((_, kept)) => merge(self, &mut kept.0, item),
                None => {
                    keys.push(own);
                    items.push((item, evidence));
                }
            }
        }
    }

    /// Brings the paths at one point within the budget.
    pub fn reduce(&mut self, paths: &mut Vec<Path>, layout: &Layout, live: &FixedBitSet, room: Room) {
        if paths.len() <= room.unmerged {
            return;
        }
        paths.sort_by_key(|path| (self.heap.suspicion(&path.state), path.state.allocation_failure));
        let weigh = |path: Path| {
            let values: Vec<_> = live.ones().map(|at| (path.registers[at], layout.may_be_pointer(at))).collect();
            let evidence = self.heap.evidence(&path.state, &values, false);
            (path, evidence)
        };
        let mut weighed: Vec<_> = std::mem::take(paths).into_iter().map(weigh).collect();
        let phases = |_: &Heap, path: &Path| {
            path.iterations.iter().fold(0, |sum, iteration| hash((sum, std::mem::discriminant(&iteration.phase))))
        };
        let levels = [
            (Level::Values, room.unmerged),
            (Level::Validity, room.paths),
            (Level::Released, room.paths),
            (Level::Owned, room.paths.midpoint(room.owners)),
        ];
        for (level, most) in levels {
            if weighed.len() > most {
                // While there is room, a handler sees each exception by itself.
                let key = |heap: &Heap, path: &Path| {
                    hash((
                        phases(heap, path),
                        path.state.exception.filter(|_| level == Level::Values).map(|it| it.term),
                    ))
                };
                self.merge_alike(&mut weighed, level, |it| &it.state, key, |it, a, b| it.join_paths(a, b, live));
            }
        }
        if weighed.len() > room.owners {
            let mut rest = weighed.split_off(room.owners / 2);
            self.merge_alike(&mut rest, Level::Nothing, |it| &it.state, phases, |it, a, b| it.join_paths(a, b, live));
            weighed.append(&mut rest);
        }
        paths.extend(weighed.into_iter().map(|it| it.0));
    }

    fn join_paths(&mut self, kept: &mut Path, other: Path, live: &FixedBitSet) {
        for register in live.ones() {
            let values = [kept.registers[register], other.registers[register]];
            kept.registers[register] = self.join_values(values, [&kept.state, &other.state]);
        }
        for (iteration, other) in kept.iterations.iter_mut().zip(&other.iterations) {
            (iteration.started, iteration.version) = (0, iteration.version.min(other.version));
        }
        self.join_states(&mut kept.state, other.state);
        let budget = &self.heap.budget;
        if kept.state.constraints.len() > budget.constraints / 4 || kept.state.objects.len() > budget.objects {
            self.heap.collect_path(kept, live, self.scope);
        }
    }

    /// Merges the ways in which a function ends. They are told apart by their results first.
    pub fn reduce_exits(&mut self, exits: &mut Vec<Exit>, apart: Apart) {
        if exits.len() <= 1 {
            return;
        }
        exits.sort_by_key(|exit| (self.heap.suspicion(&exit.state), exit.state.allocation_failure));
        let terms = &self.heap.terms;
        let is_status = exits.iter().all(|exit| terms.parts(exit.value).iter().all(|it| !terms.traits(it.0).pointer));
        // A status that may be success or failure ties no effect to either, so it takes in the outcomes that it overlaps.
        let is_guessed = matches!(apart, Apart::FreeEffects(_) | Apart::Results(_));
        let overlaps = |signs: &u8| signs & ZERO != 0 && *signs != ZERO && is_status && is_guessed;
        let vague = exits.iter().map(|exit| signs(self.heap, exit)).filter(overlaps).fold(0, |all, signs| all | signs);
        let weigh = |exit: Exit| {
            let evidence = self.heap.evidence(&exit.state, &[(exit.value, !is_status)], true);
            (exit, evidence)
        };
        let mut weighed: Vec<_> = std::mem::take(exits).into_iter().map(weigh).collect();
        let sign = move |heap: &Heap, exit: &Exit| Some(signs(heap, exit)).filter(|sign| sign & vague == 0);
        let by_sign = |heap: &Heap, exit: &Exit| hash((exit.throws, sign(heap, exit)));
        let (most, first) = match apart {
            Apart::Cases(most) | Apart::Effects(most) => (most, Level::Values),
            Apart::FreeEffects(most) => (most, Level::Validity),
            Apart::Results(most) => (most, Level::Nothing),
        };
        for level in [Level::Values, Level::Validity, Level::Released, Level::Owned, Level::Nothing] {
            if level == first || level < first && weighed.len() > most {
                self.merge_alike(&mut weighed, level, |it| &it.state, by_sign, Self::join_exits);
            }
            if level == first && matches!(apart, Apart::FreeEffects(_)) {
                let mut tied = Vec::new();
                for (at, (exit, _)) in weighed.iter().enumerate() {
                    let key = by_sign(self.heap, exit);
                    for (other, _) in &weighed[..at] {
                        let is_free = sign(self.heap, exit).is_some()
                            && self.heap.guards.overlap(exit.state.guard, other.state.guard);
                        tied.extend((key == by_sign(self.heap, other) && !is_free).then_some(key));
                    }
                }
                let mut decided: Vec<_> =
                    weighed.extract_if(.., |it| tied.contains(&by_sign(self.heap, &it.0))).collect();
                self.merge_alike(&mut decided, Level::Nothing, |it| &it.state, by_sign, Self::join_exits);
                weighed.append(&mut decided);
            }
        }
        if weighed.len() > most {
            self.merge_alike(&mut weighed, Level::Nothing, |it| &it.state, |_, it| it.throws.into(), Self::join_exits);
        }
        exits.extend(weighed.into_iter().map(|it| it.0));
    }

    fn join_exits(&mut self, kept: &mut Exit, mut other: Exit) {
        self.unify(kept, &mut other);
        kept.value = self.join_values([kept.value, other.value], [&kept.state, &other.state]);
        self.join_states(&mut kept.state, other.state);
    }

    /// Gives one name to two resources that each path alone has acquired, and leaves in the same place.
    fn unify(&mut self, kept: &mut Exit, other: &mut Exit) {
        let mut pairs = vec![[kept.value, other.value]];
        let held = |own: &Object, theirs: &Object, pairs: &mut Vec<[Value; 2]>| {
            for cell in &own.cells {
                let values = cell.content.value().zip(theirs.read(cell.start, cell.end)[0].content.value());
                pairs.extend(values.map(<[_; 2]>::from));
            }
        };
        for (base, own) in &kept.state.objects {
            other.state.object(*base).into_iter().for_each(|theirs| held(own, theirs, &mut pairs));
        }
        while let Some([a, b]) = pairs.pop() {
            let (Some(first), Some(second)) = (self.heap.resource(a.term), self.heap.resource(b.term)) else {
                continue;
            };
            let is_apart = kept.state.object(b.term).is_none() && other.state.object(a.term).is_none();
            let (Some(own), Some(theirs)) = (kept.state.object(a.term), other.state.object(b.term)) else { continue };
            if !is_apart || first.role != second.role {
                continue;
            }
            held(own, theirs, &mut pairs);
            let (role, size, made) = (first.role.clone(), first.size.filter(|_| first.size == second.size), first.made);
            let both = self.heap.create(&mut State::default(), role, size, *self.heap.terms.traits(a.term), made);
            let holder = [a, b].iter().find_map(|it| self.heap.entrusted.get(&it.term).copied());
            self.heap.entrusted.extend(holder.map(|holder| (both.term, holder)));
            self.rename(kept, a.term, both.term);
            self.rename(other, b.term, both.term);
        }
    }

    fn rename(&mut self, Exit { state, value: result, .. }: &mut Exit, old: Term, new: Term) {
        let range = self.heap.range(state, Value::of(old));
        self.heap.solver(state).assume(Value::of(new), range);
        let Ok(at) = state.position(old) else { return };
        let object = state.objects.remove(at).1;
        *self.heap.object_mut(state, new) = Rc::unwrap_or_clone(object);
        let terms = &mut self.heap.terms;
        let mut rename = |value: &mut Value| {
            if terms.base(*value) == Some(old) {
                let offset = terms.subtract(*value, Value::of(old));
                *value = terms.add(Value::of(new), offset);
            }
        };
        rename(result);
        for (_, holder) in state.objects.iter_mut().filter(|entry| entry.1.values().next().is_some()) {
            for cell in &mut Rc::make_mut(holder).cells {
                if let Content::Value { value, float: false, .. } = &mut cell.content {
                    rename(value);
                }
            }
        }
    }

    /// One value for two.
    fn join_values(&mut self, [a, b]: [Value; 2], states: [&State; 2]) -> Value {
        let heap = &mut *self.heap;
        if a == b {
            return a;
        }
        let pinned =
            |value: Value, state: &State| heap.range(state, value).single().filter(|_| !value.is_uninitialised());
        if pinned(a, states[1]).is_some_and(|value| Some(value) == pinned(b, states[1])) {
            return a;
        }
        if pinned(b, states[0]).is_some_and(|value| Some(value) == pinned(a, states[0])) {
            return b;
        }
        // A path that reads an uninitialised value is no longer told apart, so any value will do for it.
        if a.is_uninitialised() || b.is_uninitialised() {
            return if a.is_uninitialised() { b } else { a };
        }
        let is_pointer = |value| heap.terms.base(value).filter(|&base| heap.terms.traits(base).pointer);
        let (first, second) = (is_pointer(a), is_pointer(b));
        let base = first.filter(|_| first == second).map_or(Value::ZERO, Value::of);
        let whole = [a, b];
        let [a, b] = if base == Value::ZERO { whole } else { whole.map(|value| heap.terms.subtract(value, base)) };
        let arms = [(a, states[0]), (b, states[1])].map(|(value, state)| Arm {
            guard: state.guard,
            value,
            range: heap.range(state, value),
            is_nonzero: !heap.may_be_null(state, value),
        });
        let range = arms[0].range.hull(arms[1].range);
        let pointer = base == Value::ZERO && first.or(second).is_some();
        // Outside input, or else a constant, is still outside input.
        let is_free = |value: Value, state: &State| {
            value.constant().is_some()
                || heap.terms.traits(value.term).taint != 0
                    && !state.constraints.is_sanitised(value.term)
                    && !state.constraints.is_related(&heap.terms, value.term)
        };
        let is_tainted = base == Value::ZERO
            && is_free(a, states[0])
            && is_free(b, states[1])
            && (!pointer || a == Value::ZERO || b == Value::ZERO);
        let taint = if is_tainted { heap.terms.traits(a.term).taint.max(heap.terms.traits(b.term).taint) } else { 0 };
        let merged = heap.terms.merged(arms, Traits { pointer, taint, imprecise: taint == 0, ..Traits::within(range) });
        [a, b].into_iter().for_each(|value| heap.add_origin(merged, value));
        // A pointer that may be any of very many objects is no longer followed.
        if heap.terms.origins(merged.term).len() > 2 * heap.budget.origins {
            self.lost.extend(heap.terms.origins(merged.term).iter().map(|origin| origin.value));
            heap.terms.set_origins(merged.term, &[]);
        }
        if arms.iter().all(|arm| arm.is_nonzero) {
            self.nonzero.push(merged);
        }
        if pointer && range == Range::exactly(0) && a == Value::of(a.term) {
            let first = heap.merged_nulls.get(&a.term).copied().unwrap_or(a.term);
            heap.merged_nulls.insert(merged.term, first);
        }
        let merged = heap.terms.add(base, merged);
        if states[0].client.is_some() && first.or(second).is_some() {
            self.renamed.push([whole[0], whole[1], merged]);
        }
        merged
    }

    /// `kept` is the path that is less suspect, so its story is the one that is told.
    fn join_states(&mut self, kept: &mut State, other: State) {
        self.steps += 1 + kept.objects.len() as u64 / 4;
        let [mut own, mut theirs] = [&*kept, &other].map(|state| state.objects.iter().peekable());
        let pairs = std::iter::from_fn(|| {
            let base = own.peek().into_iter().chain(theirs.peek()).map(|entry| entry.0).min()?;
            let [a, b] = [&mut own, &mut theirs].map(|rest| rest.next_if(|entry| entry.0 == base));
            Some((base, a.map(|entry| &entry.1), b.map(|entry| &entry.1)))
        });
        let objects = pairs.filter_map(|(base, a, b)| {
            let joined = match (a, b) {
                (Some(a), Some(b)) if Rc::ptr_eq(a, b) || a.changed == b.changed && a == b => a.clone(),
                // It was acquired on one path alone.
                (Some(only), None) | (None, Some(only))
                    if self.heap.resource(base).is_some() && !self.heap.evicted.contains_key(&base) =>
                {
                    let state = if kept.object(base).is_some() { &*kept } else { &other };
                    if self.heap.is_owned(state, base, only) {
                        self.lost.push(Value::of(base));
                    }
                    (self.heap.is_held(state, base)).then(|| only.clone())?
                }
                (a, b) => {
                    let untouched = self.heap.untouched(base);
                    let both = [a, b].map(|object| object.map_or(&untouched, |object| object));
                    Rc::new(self.join_objects(base, both, [kept, &other]))
                }
            };
            Some((base, joined))
        });
        let mut joined = Vec::with_capacity(kept.objects.len().max(other.objects.len()) + 4);
        joined.extend(objects);
        kept.objects = joined;
        let heap = &mut *self.heap;
        if let (Some(own), Some(theirs)) = (&kept.client, &other.client) {
            kept.client = Some(own.join(&**theirs, &self.renamed, &heap.terms));
        }
        self.renamed.clear();
        kept.constraints.join(&other.constraints, &heap.terms);
        kept.exception = kept.exception.filter(|_| kept.exception == other.exception);
        kept.allocation_failure &= other.allocation_failure || heap.suspicion(&other) > heap.suspicion(kept);
        kept.guard = heap.guards.or(kept.guard, other.guard);
        kept.latent = kept.latent.min(other.latent);
        kept.last_choice = kept.last_choice.max(other.last_choice);
        kept.kept |= other.kept;
        kept.debts = kept.debts.join(other.debts);
        if kept.epoch != other.epoch {
            let version = heap.next_version();
            heap.next_version();
            kept.epoch = heap.havocs.join(kept.epoch, other.epoch, version);
        }
        self.lost.drain(..).for_each(|value| heap.escape(kept, value));
        self.nonzero.drain(..).for_each(|value| _ = heap.solver(kept).assume_not(value, 0));
    }

    fn join_objects(&mut self, base: Term, [a, b]: [&Object; 2], states: [&State; 2]) -> Object {
        // Where the pointer is null there is no object, so the other path's account of it stands.
        for (absent, present) in [(0, b), (1, a)] {
            if !self.heap.is_held(states[absent], base) {
                let is_suspect = self.heap.suspicion(states[1 - absent]) > self.heap.suspicion(states[0]);
                let life = if is_suspect && present.life != Life::Live { Life::Unsure } else { present.life };
                return Object { escaped: a.escaped.max(b.escaped), life, ..present.clone() };
            }
        }
        let version = self.heap.next_version();
        let is_same = |a: Content, b: Content| a == b || a.uninitialised_since().and(b.uninitialised_since()).is_some();

        let rest = if is_same(a.rest, b.rest) { a.rest } else { Content::imprecise(base, version, 0) };
        let filled = a.filled.max(b.filled);
        let (mut cells, mut next) = (Vec::<Cell>::with_capacity(a.cells.len().max(b.cells.len())), [0, 0]);
        let mut start = [a, b].iter().filter_map(|it| it.cells.first()).map(|it| it.start).min().unwrap_or(0);
        while let Some(end) =
            [a.edge_after(&mut next[0], start), b.edge_after(&mut next[1], start)].into_iter().flatten().min()
        {
            let start = std::mem::replace(&mut start, end);
            let (own, theirs) = (a.read_on(next[0], start, end), b.read_on(next[1], start, end));
            let field = [own.field, theirs.field].into_iter().find(|&field| field != ANY).unwrap_or(ANY);
            let mut cell = Cell { field, is_loose: own.is_loose || theirs.is_loose, ..own };
            if is_same(own.content, theirs.content) {
                cell.written = own.written.min(theirs.written);
            } else {
                let read =
                    |(state, object)| Cell { field, ..self.heap.current(state, base, object, field, start, end)[0] };
                let before = [own, theirs];
                let [own, theirs] = [(states[0], a), (states[1], b)].map(read);
                // What a call may have replaced, it may have kept.
                let replaced = before.into_iter().zip([own, theirs]).filter(|it| it.0.content != it.1.content);
                self.lost.extend(replaced.filter_map(|it| it.0.content.value()));
                (cell.content, cell.written) = (self.join_cells(base, [own, theirs], states, version), version);
            }
            match cells.last_mut() {
                _ if cell.content == rest => {}
                Some(last) if last.end == start && last.content == cell.content => last.end = end.min(FAR),
                _ => cells.push(cell),
            }
        }
        let is_same_life = std::mem::discriminant(&a.life) == std::mem::discriminant(&b.life);
        let is_same_reach = (a.escaped == 0) == (b.escaped == 0);
        if !is_same_reach {
            self.lost.extend(a.values().chain(b.values()));
        } else if !is_same_life && !self.heap.is_local(base) {
            self.lost.push(Value::of(base));
        }
        let text = match (self.heap.settled(states[0], base), self.heap.settled(states[1], base)) {
            (Some(Object { text: Some(own), .. }), Some(Object { text: Some(theirs), .. }))
                if (own.start, own.unit) == (theirs.start, theirs.unit) =>
            {
                Some(Text { end: self.join_values([own.end, theirs.end], states), ..*own })
            }
            _ => None,
        };
        Object {
            cells,
            rest,
            text,
            recent: a.recent.filter(|_| a.recent == b.recent && a.changed == b.changed),
            changed: if a.changed == b.changed { a.changed } else { version },
            filled,
            life: if is_same_life { a.life } else { Life::Unsure },
            escaped: if is_same_reach { a.escaped.min(b.escaped) } else { a.escaped.max(b.escaped) },
        }
    }

    fn join_cells(&mut self, base: Term, cells: [Cell; 2], states: [&State; 2], version: u32) -> Content {
        let shape = cells.iter().find_map(|cell| match cell.content {
            Content::Value { value, at, bytes, float: false }
                if (at, at + i64::from(bytes)) == (cell.start, cell.end) =>
            {
                Some((value, bytes))
            }
            _ => None,
        });
        if let Some((like, bytes)) = shape {
            let (at, is_pointer) = (cells[0].start, cells.iter().any(|cell| self.holds_pointer(cell)));
            // A zero as wide as a pointer does not tell what the other path would read there.
            let is_typed = is_pointer || like != Value::ZERO || i64::from(bytes) != self.heap.word();
            let traits = if is_pointer { Traits::POINTER } else { self.heap.traits_like(like, bytes) };
            let values = cells.map(|cell| match cell.content {
                Content::Value { value, at: own, bytes: size, float: false } if (own, size) == (at, bytes) => {
                    Some(value)
                }
                Content::Value { .. } => self.heap.spelled(&[cell]).map(Value::int),
                Content::Unknown(unknown) if is_typed => Some(self.heap.load_unknown(unknown, &cell, traits, false)),
                _ => None,
            });
            if let [Some(own), Some(theirs)] = values {
                return Content::Value { value: self.join_values([own, theirs], states), at, bytes, float: false };
            }
            if let (Some(value), true) =
                (values[0].or(values[1]), cells.iter().any(|it| it.content.uninitialised_since().is_some()))
            {
                return Content::Value { value, at, bytes, float: false };
            }
        }
        self.lost.extend(cells.iter().filter_map(|cell| cell.content.value()));
        Content::imprecise(base, version, self.heap.taint_of(&cells[0]).max(self.heap.taint_of(&cells[1])))
    }

    fn holds_pointer(&self, cell: &Cell) -> bool {
        cell.content
            .value()
            .and_then(|value| self.heap.terms.base(value))
            .is_some_and(|it| self.heap.terms.traits(it).pointer)
    }
}

/// What the result can be.
pub fn signs(heap: &Heap, exit: &Exit) -> u8 {
    let range = heap.range(&exit.state, exit.value);
    let is_pointer = heap.terms.base(exit.value).is_some_and(|base| heap.terms.traits(base).pointer);
    let may_be_zero = heap.may_be_null(&exit.state, exit.value);
    let is_negative = range.low < 0 && !is_pointer;
    [(is_negative, NEGATIVE), (may_be_zero, ZERO), (range.high > 0, POSITIVE)]
        .iter()
        .filter(|it| it.0)
        .map(|it| it.1)
        .sum()
}
