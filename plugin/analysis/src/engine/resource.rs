//! What kinds of memory there are, and acquiring and releasing it.

use super::event::{Event, Misuse};
use super::object::{Content, INITIAL, Life, Object};
use super::state::State;
use super::{Engine, Site};
use crate::domain::{Kind, Range, Stamp, Term, Traits, Value};
use crate::models::Family;
use crate::program::EntityId;
use coretrace_ir::{Operand, SlotId};
use std::rc::Rc;

pub struct Resource {
    pub role: Role,
    pub size: Option<Value>,
    pub made: Stamp,
}

#[derive(Clone, PartialEq)]
pub enum Role {
    /// It must be released, by this family's functions.
    Owned(Family),
    /// Its owner is a library object, so it may be released but cannot leak.
    Borrowed(Family),
    /// `alloca` or a variable-length array.
    Stack,
    /// Holds a struct that is passed around as a value.
    Bundle,
}

/// Where an object lives.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Region {
    Stack,
    Heap,
    Global,
    Unknown,
}

impl Engine<'_> {
    pub(super) fn resource(&self, base: Term) -> Option<&Resource> {
        if let Kind::Resource(index) = *self.terms.kind(base) { Some(&self.resources[index as usize]) } else { None }
    }

    pub(super) fn entity(&self, base: Term) -> Option<EntityId> {
        if let Kind::Entity(index) = *self.terms.kind(base) { Some(EntityId(index)) } else { None }
    }

    pub(super) fn region(&self, base: Term) -> Region {
        match *self.terms.kind(base) {
            Kind::Slot(..) => Region::Stack,
            Kind::Entity(_) => Region::Global,
            Kind::Resource(index) => match self.resources[index as usize].role {
                Role::Owned(_) | Role::Borrowed(_) => Region::Heap,
                Role::Stack | Role::Bundle => Region::Stack,
            },
            _ => Region::Unknown,
        }
    }

    /// Whether the path made the object, so that unknown code reaches it only if it was shared.
    pub(super) fn is_local(&self, base: Term) -> bool {
        matches!(self.terms.kind(base), Kind::Slot(..) | Kind::Resource(_))
    }

    pub(super) fn slot_address(&mut self, slot: SlotId) -> Value {
        let activation = self.here.activation;
        let known = &mut self.activations[activation as usize].slots[slot.0 as usize];
        Value::of(*known.get_or_insert_with(|| self.terms.fresh(Kind::Slot(activation, slot), Traits::OBJECT).term))
    }

    pub(super) fn entity_address(&mut self, entity: EntityId) -> Value {
        self.consulted.insert(entity);
        let symbol = self.program.entities[entity].symbol;
        let may_be_null = symbol.linkage == coretrace_ir::Linkage::Weak && !symbol.is_defined();
        self.terms.atom(Kind::Entity(entity.0), if may_be_null { Traits::POINTER } else { Traits::OBJECT })
    }

    pub(super) fn size(&self, base: Term) -> Option<Value> {
        let bytes = match *self.terms.kind(base) {
            Kind::Resource(index) => return self.resources[index as usize].size,
            Kind::Slot(activation, slot) => {
                let body = self.activations[activation as usize].body;
                body.module.types[body.function.slots[slot].ty].size
            }
            Kind::Entity(index) => {
                self.program.module_of(EntityId(index)).types[self.program.definition(EntityId(index))?.ty].size
            }
            _ => return None,
        };
        // Linker symbols and flexible arrays are declared with no size.
        (bytes > 0).then_some(Value::int(bytes as i64))
    }

    pub(super) fn is_unchanging(&self, base: Term) -> bool {
        self.entity(base).is_some_and(|entity| self.program.is_unchanging(entity))
    }

    /// An object that the path has not changed.
    pub(super) fn untouched(&self, base: Term) -> Object {
        if self.shed.contains(&base) {
            return Object { life: Life::Unsure, shared: true, ..Object::filled(Content::Ambient) };
        }
        Object::filled(match *self.terms.kind(base) {
            Kind::Slot(activation, _) if !self.activations[activation as usize].finished => {
                Content::Unset(self.activations[activation as usize].started)
            }
            _ if self.is_unchanging(base) => Content::unknown(base, INITIAL, 0),
            _ => Content::Ambient,
        })
    }

    pub(super) fn object_mut<'s>(&self, state: &'s mut State, base: Term) -> &'s mut Object {
        let at = state.position(base).unwrap_or_else(|at| {
            state.objects.insert(at, (base, Rc::new(self.untouched(base))));
            at
        });
        Rc::make_mut(&mut state.objects[at].1)
    }

    pub(super) fn create(&mut self, state: &mut State, role: Role, size: Option<Value>, traits: Traits) -> Value {
        let made = self.mark();
        let address = self.terms.fresh(Kind::Resource(self.resources.len() as u32), traits);
        let content =
            if size.is_some() { Content::Unset(made) } else { Content::unknown(address.term, self.next_version(), 0) };
        self.resources.push(Resource { role, size, made });
        state.objects.push((address.term, Rc::new(Object::filled(content))));
        address
    }

    /// Whether acquiring it may have succeeded: a null pointer or a negative descriptor is nothing to release.
    pub(super) fn is_held(&self, state: &State, base: Term) -> bool {
        self.range(state, Value::of(base)).high > 0
    }

    pub(super) fn release(&mut self, state: &mut State, family: &Family, pointer: Value, operand: Operand) {
        let Some((base, offset)) = self.terms.split(pointer).filter(|split| self.is_held(state, split.0)) else {
            return;
        };
        let is_handle = !self.terms.traits(base).pointer;
        if pointer.constant().is_some() || is_handle && offset != Value::ZERO {
            return;
        }
        let role = self.resource(base).map(|resource| resource.role.clone());
        let misuse = match (state.object(base).map_or(Life::Live, |object| object.life), role) {
            _ if matches!(self.region(base), Region::Stack | Region::Global) => Some(Misuse::NotAllocated),
            (Life::Released(first), _) => Some(Misuse::Again(first)),
            (Life::Live, Some(Role::Owned(own))) if own.differs_from(family) => Some(Misuse::WrongFamily(own)),
            (Life::Live, Some(_)) if !state.constraints.may_be(&self.terms, offset, 0) => {
                Some(Misuse::NotAtStart(offset.constant()))
            }
            _ => None,
        };
        let is_releasable = !matches!(misuse, Some(Misuse::NotAllocated | Misuse::Again(_)));
        if let Some(misuse) = misuse {
            self.announce(state, &Event::BadRelease { object: base, pointer, operand, family: family.clone(), misuse });
        }
        if is_releasable {
            // A pointer into the middle of an unknown object may be the start of another.
            let is_sure = self.is_local(base) || offset.constant().is_some_and(|offset| offset <= 0);
            let (life, version) =
                (if is_sure { Life::Released(self.mark()) } else { Life::Unsure }, self.next_version());
            state.marks.clobbered |= !self.is_local(base) && !matches!(self.terms.kind(base), Kind::Parameter(_));
            if matches!(self.terms.kind(base), Kind::Parameter(_)) {
                self.released.insert(base, family.clone());
            }
            let object = self.object_mut(state, base);
            object.life = life;
            object.reset(Content::unknown(base, version, 0), version);
        }
    }

    /// What acquiring a handle gives, in the type that the call returns or else as an integer.
    pub(super) fn handle_traits(&self) -> Traits {
        let traits = Traits::within(Range::new(-1, 1 << 30));
        if self.result_traits().pointer { Traits { range: Range::ADDRESS, ..Traits::POINTER } } else { traits }
    }

    /// Where an object was made, if the path made it.
    pub(super) fn birthplace(&self, base: Term) -> Option<Site> {
        self.resource(base).map(|resource| self.trace[resource.made as usize].site)
    }
}
