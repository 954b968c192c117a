//! What code that the engine does not see may keep and change.
//!
//! Imprecision is not an escape. A pointer that stands for several has them as its origins, and they escape only if
//! it does.

use super::havoc::Moment;
use super::object::{Cell, Content, Life};
use super::{Heap, State, Target};
use crate::domain::{Entry, Kind, Origin, Term, Traits, Value};
use crate::models::Invalidation;
use crate::program::{ANY, BARE, Footprint};
use serde::{Deserialize, Serialize};
use smallvec::{SmallVec, smallvec};

/// What may happen, on some path, to an object of the caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Fate {
    /// It is kept or released.
    Escapes,
    /// Something that it holds is.
    Exposed,
    /// It is written, or something that it leads to is, through a pointer that no access path describes.
    Written,
}

/// The atoms that a walk has come to. Starting a walk costs nothing.
#[derive(Default)]
pub struct Visits {
    walk: u32,
    latest: Vec<[u32; 2]>,
    /// How many atoms have been looked at.
    pub count: u64,
}

impl Visits {
    fn begin(&mut self) {
        self.walk += 1;
    }

    fn first(&mut self, atom: Term, is_holder: bool) -> bool {
        self.count += 1;
        if self.latest.len() <= atom.index() {
            self.latest.resize(2 * atom.index() + 1, [0; 2]);
        }
        std::mem::replace(&mut self.latest[atom.index()][usize::from(is_holder)], self.walk) != self.walk
    }
}

impl Heap<'_> {
    /// Whether the value may be all that keeps an object or a handle from being lost.
    pub fn is_tracked(&self, value: Value) -> bool {
        let is_tracked = |atom: Term| {
            let traits = self.terms.traits(atom);
            match *self.terms.kind(atom) {
                Kind::Entity(_) => false,
                Kind::Resource(_) => true,
                Kind::Parameter(_) | Kind::Load { bytes: 4.., .. } if value == Value::of(atom) => {
                    traits.pointer || traits.entry != Entry::No
                }
                _ => traits.pointer || !self.terms.origins(atom).is_empty(),
            }
        };
        self.terms.atoms(value).any(is_tracked)
    }

    /// Says that an imprecise atom may be this value.
    pub fn add_origin(&mut self, atom: Value, value: Value) {
        self.derive_from(atom.term, Origin { value, is_holder: false });
    }

    /// Origins are kept flat, so that a long chain of merges costs no more to follow than a short one.
    pub fn derive_from(&mut self, atom: Term, Origin { value, is_holder }: Origin) {
        if !self.is_tracked(value) {
            return;
        }
        let mut found: SmallVec<[Origin; 8]> = self.terms.origins(atom).into();
        for part in self.terms.atoms(value) {
            if self.terms.traits(part).pointer || value == Value::of(part) || !self.is_named(part) {
                self.flatten(Origin { value: Value::of(part), is_holder }, &mut found);
            }
        }
        // The objects that hold many of the caller's values stand for them.
        for _ in 0..self.budget.access_path {
            let deepest = found.iter().map(|it| self.terms.traits(it.value.term).depth).max().unwrap_or(0);
            if found.len() <= self.budget.origins || deepest == 0 {
                break;
            }
            for origin in std::mem::take(&mut found) {
                let origin = match *self.terms.kind(origin.value.term) {
                    Kind::Load { base, .. } if self.terms.traits(origin.value.term).depth == deepest => {
                        Origin { value: Value::of(base), is_holder: true }
                    }
                    _ => origin,
                };
                found.extend((!found.contains(&origin)).then_some(origin));
            }
        }
        self.terms.set_origins(atom, &found);
    }

    /// Whether the path made the object, or its caller can name it.
    fn is_named(&self, atom: Term) -> bool {
        self.is_local(atom) || self.terms.traits(atom).entry != Entry::No
    }

    fn flatten(&self, origin: Origin, found: &mut SmallVec<[Origin; 8]>) {
        let atom = origin.value.term;
        if self.is_named(atom) || self.terms.origins(atom).len() > 2 * self.budget.origins {
            let is_new = self.is_tracked(origin.value) && !found.contains(&origin);
            return found.extend(is_new.then_some(origin));
        }
        for inner in self.origins(atom) {
            self.flatten(Origin { is_holder: inner.is_holder || origin.is_holder, ..inner }, found);
        }
    }

    /// A value of which only is known that it may be, or lead from, the old one.
    pub fn widened(&mut self, old: Value, traits: Traits) -> Value {
        let new = self.terms.fresh(Kind::Fresh, Traits { imprecise: true, ..traits });
        self.add_origin(new, old);
        new
    }

    /// What an atom that names no object of its own may be.
    pub fn origins(&self, atom: Term) -> impl Iterator<Item = Origin> {
        let traits = self.terms.traits(atom);
        let holder = match *self.terms.kind(atom) {
            Kind::Load { base, .. } if traits.pointer && traits.entry == Entry::No && !self.is_local(base) => {
                Some(Origin { value: Value::of(base), is_holder: true })
            }
            _ => None,
        };
        self.terms.origins(atom).iter().copied().chain(holder)
    }

    /// Lets unknown code hold the value, and so all that it leads to.
    pub fn escape(&mut self, state: &mut State, value: Value) {
        if value.constant().is_none() {
            self.let_go(state, Origin { value, is_holder: false });
        }
    }

    /// Lets unknown code hold what an object holds, though not the object.
    pub fn expose(&mut self, state: &mut State, base: Term) {
        self.let_go(state, Origin { value: Value::of(base), is_holder: true });
    }

    fn let_go(&mut self, state: &mut State, start: Origin) {
        let mut pending: SmallVec<[Origin; 8]> = smallvec![start];
        let mut roots = SmallVec::<[Term; 8]>::new();
        self.visits.begin();
        let held = |value| Origin { value, is_holder: false };
        while let Some(Origin { value, is_holder }) = pending.pop() {
            for atom in self.terms.atoms(value) {
                let traits = self.terms.traits(atom);
                if self.is_local(atom) {
                    if self.visits.first(atom, is_holder) && self.is_private(state, atom) {
                        let object = state.object(atom);
                        pending.extend(object.into_iter().flat_map(|object| object.values()).map(held));
                        let sources = object.into_iter().flat_map(|object| object.sources());
                        pending.extend(sources.map(|source| Origin { value: Value::of(source), is_holder: true }));
                        if !is_holder {
                            self.object_mut(state, atom).escaped = self.version;
                        }
                    }
                    if !is_holder {
                        self.loosen(state, atom);
                    }
                    continue;
                }
                let is_whole = traits.pointer || value == Value::of(atom) || traits.entry == Entry::No;
                if !is_whole || !self.visits.first(atom, is_holder) || !self.is_tracked(Value::of(atom)) {
                    continue;
                }
                match *self.terms.kind(atom) {
                    Kind::Parameter(index) if !is_holder && index < u64::BITS => state.kept |= 1 << index,
                    _ if traits.entry != Entry::No => {
                        self.fates.insert((atom, if is_holder { Fate::Exposed } else { Fate::Escapes }));
                    }
                    _ => {}
                }
                pending.extend(self.origins(atom).map(|it| Origin { is_holder: it.is_holder || is_holder, ..it }));
                roots.extend(traits.pointer.then_some(atom));
            }
            if pending.is_empty() && !roots.is_empty() {
                self.unpin(state, &roots, |value| pending.push(held(value)));
                roots.clear();
            }
        }
    }

    /// Whether an access path leads from one of the roots to the object.
    fn leads_to(&self, roots: &[Term], base: Term) -> bool {
        let holder =
            |&atom: &Term| if let Kind::Load { base, .. } = *self.terms.kind(atom) { Some(base) } else { None };
        std::iter::successors(Some(base), holder)
            .take(2 * usize::from(self.budget.access_path))
            .any(|it| roots.contains(&it))
    }

    /// Visits what the path has put in and below some objects of the caller's, other than what it found there.
    /// Unknown code may now replace a released pointer.
    fn unpin(&self, state: &mut State, roots: &[Term], mut visit: impl FnMut(Value)) {
        let first = roots.iter().min().map_or(0, |&root| state.position(root).unwrap_or_else(|at| at));
        let has_released = state.objects.iter().any(|entry| matches!(entry.1.life, Life::Released(_)));
        let is_own = |atom| match *self.terms.kind(atom) {
            Kind::Slot(_) | Kind::Resource(_) | Kind::Parameter(_) => true,
            Kind::Entity(_) | Kind::Length { .. } | Kind::Binary(..) | Kind::Wrap { .. } => false,
            _ => self.terms.origins(atom).iter().any(|it| self.terms.traits(it.value.term).depth == 0 && !it.is_holder),
        };
        for at in first..state.objects.len() {
            let (base, object) = &state.objects[at];
            if object.values().next().is_none() || self.is_local(*base) || !self.leads_to(roots, *base) {
                continue;
            }
            object.values().filter(|&value| self.terms.atoms(value).any(is_own)).for_each(&mut visit);
            if has_released {
                self.loosen(state, state.objects[at].0);
            }
        }
    }

    /// Lets unknown code replace the released pointers in an object.
    fn loosen(&self, state: &mut State, base: Term) {
        let is_stale =
            |cell: &Cell| !cell.is_loose && cell.content.value().is_some_and(|it| state.is_released(it.term));
        if let Some(object) = state.object(base).filter(|object| object.cells.iter().any(is_stale)) {
            let cells =
                object.cells.iter().map(|cell| Cell { is_loose: cell.is_loose || is_stale(cell), ..*cell }).collect();
            self.object_mut(state, base).cells = cells;
        }
    }

    /// Lets unknown code use an object while it runs, and keep what that holds.
    pub fn lend(&mut self, state: &mut State, pointer: Value, may_write: bool) {
        let Some(base) = self.object_of(pointer) else { return self.escape(state, pointer) };
        self.expose(state, base);
        if may_write && !state.is_released(base) {
            self.havoc_object(state, base, false);
        }
    }

    /// Lets unknown code write the object.
    pub fn havoc_object(&mut self, state: &mut State, base: Term, imprecise: bool) {
        if self.is_unchanging(base) || !self.terms.traits(base).pointer {
            return;
        }
        self.expose(state, base);
        let version = self.new_contents(false);
        let content = if imprecise { Content::imprecise(base, version, 0) } else { Content::unknown(base, version, 0) };
        let written = self.next_version();
        self.object_to_write(state, base, ANY).reset(content, written);
    }

    /// Lets a call write these fields of all that is not private, or anything there if the call is of unknown code.
    pub fn havoc(&mut self, state: &mut State, fields: &Footprint, is_unknown: bool) {
        if fields.is_empty() && !is_unknown {
            return;
        }
        let at = Moment { version: self.new_contents(true), time: self.next_version() };
        state.epoch = self.havocs.add(state.epoch, at, fields, is_unknown);
        if is_unknown {
            let is_stale = |at: usize, state: &State| {
                let (base, object) = &state.objects[at];
                let is_callers = self.terms.traits(*base).entry != Entry::No;
                let pins = || object.cells.iter().any(|cell| self.is_pinned(state, cell));
                !self.is_local(*base) && !is_callers && object.life == Life::Live && !pins()
            };
            let mut stale = (0..state.objects.len()).map(|at| is_stale(at, state)).collect::<Vec<_>>().into_iter();
            state.objects.retain(|_| stale.next() == Some(false));
        }
    }

    pub fn havoc_all(&mut self, state: &mut State) {
        self.havoc(state, &Footprint::default(), true);
    }

    /// Unknown code is taken to leave alone a pointer to what the path owns or has released, unless it is given the
    /// object that holds the pointer.
    pub(super) fn is_pinned(&self, state: &State, cell: &Cell) -> bool {
        cell.content.value().filter(|value| value.constant().is_none() && !cell.is_loose).is_some_and(|value| {
            let is_replaced = || self.library_family(value.term).is_some_and(|it| it != Invalidation::Moved.family());
            match state.is_released(value.term) {
                // A container has other storage as soon as it has released some.
                true => !is_replaced(),
                false => self.resource(value.term).is_some() && self.is_private(state, value.term),
            }
        })
    }

    /// Writes down where a pointer that is being released was read from, so that it is still known after a call.
    pub fn pin(&mut self, state: &mut State, pointer: Term) {
        let (Kind::Load { base, offset, bytes, .. }, traits) = (*self.terms.kind(pointer), *self.terms.traits(pointer))
        else {
            return;
        };
        let holder = Target { offset, field: traits.field, ..self.start_of(base) };
        if let Some(start) = offset.constant().filter(|_| !state.is_released(base) && !self.is_unchanging(base))
            && self.load(state, holder, bytes.into(), traits, false) == Value::of(pointer)
        {
            let content = Content::Value { value: Value::of(pointer), at: start, bytes, float: false };
            let cell = Cell {
                field: traits.field,
                ..Cell::new(start, start + i64::from(bytes), content, self.next_version())
            };
            self.object_mut(state, base).write(cell);
        }
    }

    /// A weak update: these fields may have been written in any private object that the value leads to.
    pub fn write_weakly(&mut self, state: &mut State, start: Value, fields: &Footprint) {
        let mut pending: SmallVec<[Value; 8]> = smallvec![start];
        self.visits.begin();
        while let Some(value) = pending.pop() {
            for atom in self.terms.atoms(value) {
                if !self.terms.traits(atom).pointer || !self.visits.first(atom, false) {
                    continue;
                }
                pending.extend(self.origins(atom).map(|origin| origin.value));
                // Below the caller's objects, its own weak update will find what the path has only moved about.
                let is_onward =
                    |value: &Value| self.is_local(atom) || !matches!(self.terms.kind(value.term), Kind::Load { .. });
                pending.extend(state.object(atom).into_iter().flat_map(|object| object.values()).filter(is_onward));
                if self.is_local(atom) {
                    self.weaken(state, atom, fields);
                } else if self.terms.traits(atom).entry != Entry::No && self.entity(atom).is_none() {
                    self.fates.insert((atom, Fate::Written));
                }
            }
        }
    }

    fn weaken(&mut self, state: &mut State, base: Term, fields: &Footprint) {
        if state.object(base).map_or(self.local(base).is_none(), |object| object.life != Life::Live) {
            return;
        }
        let written = self.next_version();
        let mut object = self.object_mut(state, base).clone();
        let may_change = |field| fields.contains(field) || field == BARE && !fields.is_empty();
        for cell in object.cells.iter_mut().filter(|cell| may_change(cell.field)) {
            cell.content = match cell.content {
                Content::Value { value, at, bytes, float: false } if self.is_tracked(value) => {
                    let traits = self.traits_like(value, bytes);
                    Content::Value { value: self.widened(value, traits), at, bytes, float: false }
                }
                _ => Content::imprecise(base, written, self.lasting_taint(cell)),
            };
            cell.written = written;
        }
        if !matches!(object.rest, Content::Unknown(_)) {
            object.rest = Content::imprecise(base, written, 0);
        }
        (object.text, object.recent, object.changed) = (None, None, written);
        *self.object_mut(state, base) = object;
    }
}
