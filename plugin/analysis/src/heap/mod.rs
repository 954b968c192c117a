//! Symbolic memory: what kinds of object there are, and what a path knows of each.
//!
//! The heap holds what all paths of one analysis share. What differs between them is in a [`State`].

mod contents;
mod escape;
mod evict;
mod merge;
pub mod object;
mod state;
mod text;

pub use contents::Target;
pub use evict::Scope;
pub use merge::Merge;
pub use state::*;
pub use text::{LONGEST, Walk};

use crate::budget::Budget;
use crate::domain::{Kind, Range, Solver, Stamp, Term, Terms, Traits, Value, Version};
use crate::models::Family;
use crate::program::{Body, EntityId, Program};
use coretrace_ir::{Module, Predicate, Scalar, SlotId, TypeId, TypeKind};
use object::{Content, FAR, INITIAL, Life, Object};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

pub struct Heap<'a> {
    program: &'a Program<'a>,
    budget: Budget,
    platform: &'a coretrace_ir::Target,
    pub terms: Terms,
    resources: Vec<Resource>,
    locals: Vec<Local<'a>>,
    views: Vec<View>,
    pub version: Version,
    /// Objects that some path has dropped. Nothing is known of them on a path that does not hold them.
    evicted: FxHashSet<Term>,
    /// The resources of which some path has had to forget what it knew.
    pub forgotten: FxHashSet<Term>,
    /// For a null that a merge made of two, the one of the path whose story is told.
    pub merged_nulls: FxHashMap<Term, Term>,
    /// Everything outside the function that the result depends on.
    pub consulted: FxHashSet<EntityId>,
}

/// A slot of one frame.
#[derive(Clone, Copy)]
pub struct Local<'a> {
    pub body: Body<'a>,
    pub slot: SlotId,
    pub frame: u32,
    /// When its frame started.
    pub since: Stamp,
    pub has_ended: bool,
}

/// An array inside a struct, which a pointer into it may not leave.
#[derive(Clone, Copy)]
pub struct View {
    pub start: Value,
    pub element: i64,
    pub count: i64,
    /// When it was indexed.
    pub made: Stamp,
}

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

impl<'a> Heap<'a> {
    pub fn new(program: &'a Program<'a>, budget: Budget, platform: &'a coretrace_ir::Target) -> Self {
        let (terms, resources, locals, views, evicted, merged_nulls, consulted) = Default::default();
        Self {
            program,
            budget,
            platform,
            terms,
            resources,
            locals,
            views,
            version: 1,
            evicted,
            forgotten: FxHashSet::default(),
            merged_nulls,
            consulted,
        }
    }

    pub fn word(&self) -> i64 {
        self.platform.pointer_bytes.into()
    }

    pub fn local(&self, base: Term) -> Option<&Local<'a>> {
        if let Kind::Slot(index) = *self.terms.kind(base) { Some(&self.locals[index as usize]) } else { None }
    }

    pub fn add_local(&mut self, local: Local<'a>) -> Term {
        self.locals.push(local);
        self.terms.fresh(Kind::Slot(self.locals.len() as u32 - 1), Traits::OBJECT).term
    }

    pub fn end_local(&mut self, base: Term) {
        if let Kind::Slot(index) = *self.terms.kind(base) {
            self.locals[index as usize].has_ended = true;
        }
    }

    /// The pointer, held to an array field.
    pub fn confine(&mut self, view: View) -> Value {
        self.views.push(view);
        view.start.tagged(self.views.len() as u32)
    }

    pub fn solver<'s>(&'s mut self, state: &'s mut State) -> Solver<'s> {
        Solver { terms: &mut self.terms, constraints: &mut state.constraints }
    }

    pub fn range(&self, state: &State, value: Value) -> Range {
        state.constraints.range(&self.terms, value)
    }

    pub fn next_version(&mut self) -> Version {
        self.version += 1;
        self.version
    }

    pub fn unknown(&mut self, scalar: Scalar, unsigned: bool) -> Value {
        self.terms.fresh(Kind::Fresh, traits_of(scalar, unsigned))
    }

    pub fn bytes_of(&self, scalar: Scalar) -> i64 {
        match scalar {
            Scalar::Int(bits) => bits.div_ceil(8).into(),
            Scalar::Pointer => self.word(),
            Scalar::Float(bytes) => bytes.into(),
            Scalar::Aggregate(bytes) | Scalar::Other(bytes) => bytes.into(),
        }
    }

    pub fn is_private(&self, state: &State, base: Term) -> bool {
        self.is_local(base) && !state.object(base).is_some_and(|object| object.escaped)
    }

    pub fn resource(&self, base: Term) -> Option<&Resource> {
        if let Kind::Resource(index) = *self.terms.kind(base) { Some(&self.resources[index as usize]) } else { None }
    }

    pub fn entity(&self, base: Term) -> Option<EntityId> {
        if let Kind::Entity(index) = *self.terms.kind(base) { Some(EntityId(index)) } else { None }
    }

    pub fn region(&self, base: Term) -> Region {
        match *self.terms.kind(base) {
            Kind::Slot(_) => Region::Stack,
            Kind::Entity(_) => Region::Global,
            Kind::Resource(index) => match self.resources[index as usize].role {
                Role::Owned(_) | Role::Borrowed(_) => Region::Heap,
                Role::Stack | Role::Bundle => Region::Stack,
            },
            _ => Region::Unknown,
        }
    }

    /// Whether the path made the object, so that unknown code reaches it only if it was shared.
    pub fn is_local(&self, base: Term) -> bool {
        matches!(self.terms.kind(base), Kind::Slot(_) | Kind::Resource(_))
    }

    pub fn entity_address(&mut self, entity: EntityId) -> Value {
        self.consulted.insert(entity);
        let symbol = self.program.entities[entity].symbol;
        let may_be_null = symbol.linkage == coretrace_ir::Linkage::Weak && !symbol.is_defined();
        self.terms.atom(Kind::Entity(entity.0), if may_be_null { Traits::POINTER } else { Traits::OBJECT })
    }

    pub fn size(&self, base: Term) -> Option<Value> {
        let bytes = match *self.terms.kind(base) {
            Kind::Resource(index) => return self.resources[index as usize].size,
            Kind::Slot(index) => {
                let Local { body, slot, .. } = self.locals[index as usize];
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

    pub fn is_unchanging(&self, base: Term) -> bool {
        self.entity(base).is_some_and(|entity| self.program.is_unchanging(entity))
    }

    /// An object that the path has not changed.
    pub fn untouched(&self, base: Term) -> Object {
        if self.evicted.contains(&base) {
            return Object { life: Life::Unsure, escaped: true, ..Object::filled(Content::Ambient) };
        }
        Object::filled(match *self.terms.kind(base) {
            Kind::Slot(index) if !self.locals[index as usize].has_ended => {
                Content::Uninitialised(self.locals[index as usize].since)
            }
            _ if self.is_unchanging(base) => Content::unknown(base, INITIAL, 0),
            _ => Content::Ambient,
        })
    }

    pub fn object_mut<'s>(&self, state: &'s mut State, base: Term) -> &'s mut Object {
        let at = state.position(base).unwrap_or_else(|at| {
            state.objects.insert(at, (base, Rc::new(self.untouched(base))));
            at
        });
        Rc::make_mut(&mut state.objects[at].1)
    }

    pub fn create(&mut self, state: &mut State, role: Role, size: Option<Value>, traits: Traits, made: Stamp) -> Value {
        let address = self.terms.fresh(Kind::Resource(self.resources.len() as u32), traits);
        let content = if size.is_some() {
            Content::Uninitialised(made)
        } else {
            Content::unknown(address.term, self.next_version(), 0)
        };
        self.resources.push(Resource { role, size, made });
        state.objects.push((address.term, Rc::new(Object::filled(content))));
        address
    }

    /// Whether acquiring it may have succeeded: a null pointer or a negative descriptor is nothing to release.
    pub fn is_held(&self, state: &State, base: Term) -> bool {
        self.range(state, Value::of(base)).high > 0
    }

    pub fn target(&mut self, state: &State, pointer: Value) -> Option<Target> {
        let (base, offset) = self.terms.split(pointer)?;
        let mut limits = match self.size(base) {
            Some(size) => Range::new(0, size.constant().map_or(FAR, |size| size.clamp(0, FAR))),
            None => Range::new(-FAR, FAR),
        };
        if let Some((view, bytes)) = self.view_of(pointer).filter(|_| offset.constant().is_none()) {
            let start = self.terms.subtract(view.start, Value::of(base));
            let within = limits.meet(self.range(state, start).plus(Range::new(0, bytes)));
            limits = if within.is_empty() { limits } else { within };
        }
        Some(Target { base, offset, limits })
    }

    /// The array field that a pointer came from, and its size.
    pub fn view_of(&self, pointer: Value) -> Option<(View, i64)> {
        let view = *self.views.get((pointer.tag as usize).checked_sub(1)?)?;
        let bytes = view.element * view.count;
        (self.terms.base(view.start) == self.terms.base(pointer)).then_some((view, bytes))
    }

    pub fn began(&self, object: Term) -> Stamp {
        match *self.terms.kind(object) {
            Kind::Resource(index) => self.resources[index as usize].made,
            Kind::Slot(index) => self.locals[index as usize].since,
            _ => 1,
        }
    }

    /// The declared type of a local or global.
    pub fn declared_type(&self, object: Term) -> Option<(&'a Module, TypeId)> {
        if let Some(&Local { body, slot, .. }) = self.local(object) {
            return Some((body.module, body.function.slots[slot].ty));
        }
        let entity = self.entity(object)?;
        Some((self.program.module_of(entity), self.program.definition(entity)?.ty))
    }

    pub fn element_size(&self, object: Term) -> Option<i64> {
        let (module, ty) = self.declared_type(object)?;
        let TypeKind::Array { element, .. } = module.types[ty].kind else { return None };
        Some(module.types[element].size as i64)
    }

    pub fn compare(&mut self, state: &mut State, predicate: Predicate, left: Value, right: Value, bits: u8) -> Value {
        let bases = [left, right].map(|side| self.terms.base(side).filter(|&base| self.terms.traits(base).pointer));
        let is_equality = matches!(predicate, Predicate::Eq | Predicate::Ne);
        if let [Some(a), Some(b)] = bases
            && a != b
            && is_equality
        {
            let is_known = |base| self.region(base) != Region::Unknown && self.is_held(state, base);
            let is_apart = |own, other| is_known(own) && (is_known(other) || self.is_private(state, own));
            if is_apart(a, b) || is_apart(b, a) {
                return Value::int((predicate == Predicate::Ne).into());
            }
        }
        // An address is as wide as the target's pointers by definition.
        let bits = if bases.iter().any(Option::is_some) { 64 } else { bits };
        self.solver(state).compare(predicate, left, right, bits)
    }
}

pub fn traits_of(scalar: Scalar, unsigned: bool) -> Traits {
    match scalar {
        Scalar::Int(bits) => Traits::within(Range::of_type(bits, !unsigned)),
        Scalar::Pointer => Traits::POINTER,
        _ => Traits::within(Range::ALL),
    }
}
