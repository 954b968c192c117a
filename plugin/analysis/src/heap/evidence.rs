//! What in a path could become a finding. Paths that agree in more of it are merged sooner.

use super::object::{Life, Object};
use super::{Heap, Role, State};
use crate::domain::{Entry, Term, Value};
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use std::hash::{BuildHasher, Hash};

/// How much two paths must agree in to be merged. Each level includes those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Nothing,
    /// What the path must still release.
    Owned,
    /// What it has released, and which parameters it has kept.
    Released,
    /// What is null or uninitialised.
    Validity,
    /// Constants, outside input and the objects that pointers lead to.
    Values,
}

#[derive(Default)]
pub struct Evidence {
    owned: u64,
    kept: u64,
    debts: u32,
    released: SmallVec<[Term; 4]>,
    validity: u64,
    values: u64,
}

pub fn hash(item: impl Hash) -> u64 {
    FxBuildHasher.hash_one(item)
}

impl Heap<'_> {
    /// Whether it is for this path to release the object.
    pub fn is_owned(&self, state: &State, base: Term, object: &Object) -> bool {
        object.life == Life::Live
            && object.escaped == 0
            && self.resource(base).is_some_and(|resource| matches!(resource.role, Role::Owned(_)))
            && self.is_held(state, base)
    }

    /// `values` are those of the live registers, each with whether it is a pointer. With `is_exit`, what the path has
    /// left in its caller's memory counts too, and resources count by their families rather than one by one.
    pub(super) fn evidence(&self, state: &State, values: &[(Value, bool)], is_exit: bool) -> Evidence {
        let mut found = Evidence { kept: state.kept, ..Evidence::default() };
        found.debts = if is_exit { 0 } else { state.debts.owed | state.debts.doubted };
        let name = |base| match self.resource(base) {
            Some(resource) if is_exit => hash((&resource.role, resource.size.and_then(Value::constant))),
            _ => hash(base),
        };
        let note = |found: &mut Evidence, place: u64, value: Value, is_pointer: bool| {
            let (validity, class) = match self.terms.base(value) {
                _ if value.is_uninitialised() => (1, 0),
                _ if value.constant().is_some() => {
                    (2 * u8::from(is_pointer && value.offset == 0), hash((3, value.offset)))
                }
                Some(base) if self.is_local(base) || self.entity(base).is_some() => {
                    (2 * u8::from(!self.is_held(state, base)), hash((name(base), value.offset)))
                }
                _ if self.terms.traits(value.term).taint != 0 => (0, hash((value, self.range(state, value)))),
                Some(base) if self.terms.traits(base).pointer && self.range(state, value).single().is_some() => (2, 2),
                _ if is_exit && self.terms.entry(value) == Entry::Exact => (0, hash(value)),
                _ => (0, 0),
            };
            found.validity = found.validity.wrapping_add(if validity == 0 { 0 } else { hash((place, validity)) });
            found.values = found.values.wrapping_add(if class == 0 { 0 } else { hash((place, class)) });
        };
        (0..).zip(values).for_each(|(place, &(value, is_pointer))| note(&mut found, place, value, is_pointer));
        for (base, object) in &state.objects {
            let is_private = self.is_local(*base) && object.escaped == 0;
            let is_callers = self.terms.traits(*base).entry != Entry::No;
            match object.life {
                Life::Released(_) => {
                    let mut held = state.objects.iter().flat_map(|holder| holder.1.values());
                    if is_callers || values.iter().any(|value| value.0.term == *base) || held.any(|it| it.term == *base)
                    {
                        found.released.push(*base);
                    }
                }
                Life::Live if is_private && self.is_held(state, *base) || is_callers => {
                    if self.is_owned(state, *base, object) {
                        found.owned = found.owned.wrapping_add(name(*base));
                    }
                    let is_new = object.rest.uninitialised_since().is_some();
                    for cell in &object.cells {
                        let place = hash((name(*base), cell.start));
                        match cell.content.value() {
                            // A pointer of the caller's that is stored in its memory is as good as kept.
                            Some(value) if self.is_callers_pointer(value) && self.local(*base).is_none() => {
                                found.kept ^= hash(value.term);
                            }
                            Some(value) if is_private || is_exit || self.resource(value.term).is_some() => {
                                note(&mut found, place, value, cell.end - cell.start == self.word());
                            }
                            _ => found.values = found.values.wrapping_add(self.taint_of(cell).into()),
                        }
                        if is_new && self.local(*base).is_some() || is_exit && self.terms.traits(*base).depth == 0 {
                            found.validity = found.validity.wrapping_add(hash((place, 3)));
                        } else if is_new || is_exit {
                            found.values = found.values.wrapping_add(hash((place, 3)));
                        }
                    }
                    if is_private && !is_new && self.local(*base).is_some() {
                        found.validity = found.validity.wrapping_add(hash(base));
                    }
                }
                _ => {}
            }
        }
        found
    }

    fn is_callers_pointer(&self, value: Value) -> bool {
        let traits = self.terms.traits(value.term);
        traits.pointer && traits.entry == Entry::Exact && traits.depth == 0 && self.entity(value.term).is_none()
    }

    /// A pointer that is null on one path may as well have been released there.
    pub(super) fn agree(&self, level: Level, [a, b]: [(&Evidence, &State); 2]) -> bool {
        let covers = |own: &Evidence, (theirs, state): (&Evidence, &State)| {
            own.released.iter().all(|base| theirs.released.contains(base) || !self.is_held(state, *base))
        };
        (level < Level::Owned || a.0.owned == b.0.owned)
            && (level < Level::Validity || a.0.validity == b.0.validity)
            && (level < Level::Values || a.0.values == b.0.values)
            && (level < Level::Released
                || (a.0.kept, a.0.debts) == (b.0.kept, b.0.debts) && covers(a.0, b) && covers(b.0, a))
    }
}
