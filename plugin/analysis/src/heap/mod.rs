//! Symbolic memory: what kinds of object there are, and what a path knows of each.
//!
//! The heap holds what all paths of one analysis share. What differs between them is in a [`State`].

mod contents;
mod escape;
mod evict;
mod evidence;
mod havoc;
mod merge;
pub mod object;
mod state;
mod text;

pub use contents::{How, Target, Write};
pub use escape::Fate;
pub use evict::Scope;
pub use merge::{Apart, Merge, NEGATIVE, Room, ZERO, signs};
pub use state::*;
pub use text::Walk;

use crate::budget::Budget;
use crate::domain::{Batch, Turn};
use crate::domain::{
    Entry, Gating, Guard, Guards, Kind, Operation, Range, Solver, Stamp, Term, Terms, Test, Traits, Value, Version,
};
use crate::models::Family;
use crate::program::{BARE, Body, EntityId, Footprint, Program};
use coretrace_ir::{Module, Predicate, Scalar, SlotId, TypeId, TypeKind};
use havoc::Havocs;
use object::{Content, FAR, INITIAL, Life, Object};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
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
    pub guards: Guards,
    made: Batch<Value>,
    versions: Batch<Version>,
    meanings: FxHashMap<Value, [Guard; 2]>,
    pub havocs: Havocs,
    /// A bit for each parameter whose object no other code can name: a result's place, or a class passed by value.
    pub exclusive: u64,
    pub visits: escape::Visits,
    /// The writes whose extent is symbolic, by the version of what they left.
    pub writes: FxHashMap<Version, Write>,
    /// The fields that have been written in objects which no access path leads to, and in any that is not local.
    pub modified: Footprint,
    pub written: Footprint,
    pub fates: BTreeSet<(Term, Fate)>,
    /// The family by which each of the caller's objects has been released, on any path.
    pub released: FxHashMap<Term, Family>,
    /// What a callee has left in the memory of this function's caller, with the object that holds it.
    pub entrusted: FxHashMap<Term, Term>,
    /// Pointers into a library's own storage, and what each stream takes along when it is closed.
    pub unowned: FxHashSet<Term>,
    pub attached: FxHashMap<Term, Value>,
    /// Objects that some path has dropped, with whether a finding could have rested on them.
    evicted: FxHashMap<Term, bool>,
    /// Such an object was needed again.
    pub is_cut: bool,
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

#[derive(Clone, PartialEq, Hash, serde::Serialize, serde::Deserialize)]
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

impl Role {
    /// Acquiring it fails only for a lack of memory.
    pub fn is_memory(&self) -> bool {
        matches!(self, Self::Owned(family) if ["malloc", "new", "new[]"].contains(&&*family.name))
    }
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
    /// `is_start` says that the globals still hold their initialisers.
    pub fn new(program: &'a Program<'a>, budget: Budget, platform: &'a coretrace_ir::Target, is_start: bool) -> Self {
        Self {
            program,
            budget,
            platform,
            terms: Terms::default(),
            resources: Vec::new(),
            locals: Vec::new(),
            views: Vec::new(),
            version: 2,
            guards: Guards::new(budget.guard_nodes),
            made: Batch::default(),
            versions: Batch::default(),
            meanings: FxHashMap::default(),
            havocs: Havocs::new(if is_start { INITIAL } else { 1 }, budget.havocs),
            exclusive: 0,
            visits: escape::Visits::default(),
            writes: FxHashMap::default(),
            modified: Footprint::default(),
            written: Footprint::default(),
            fates: BTreeSet::new(),
            released: FxHashMap::default(),
            entrusted: FxHashMap::default(),
            unowned: FxHashSet::default(),
            attached: FxHashMap::default(),
            evicted: FxHashMap::default(),
            is_cut: false,
            merged_nulls: FxHashMap::default(),
            consulted: FxHashSet::default(),
        }
    }

    fn gating(&mut self) -> Gating<'_> {
        let fuel = self.budget.merged_values;
        Gating { terms: &mut self.terms, guards: &mut self.guards, meanings: &mut self.meanings, fuel }
    }

    /// The paths on which the condition is false, and those on which it is true.
    pub fn meaning(&mut self, condition: Value, test: Test) -> [Guard; 2] {
        self.gating().meaning(condition, test)
    }

    /// The value, looked for behind the merges that the path has since told apart again.
    pub fn resolve(&mut self, state: &State, value: Value) -> Value {
        self.gating().resolve(value, state.guard)
    }

    /// Says that the path is possibly infeasible from `now` on.
    pub fn suspect(&mut self, state: &mut State, now: Stamp) {
        state.guard = self.guards.suspected(state.guard, now);
    }

    /// Evidence from before this moment is not to be believed on the path.
    pub fn suspicion(&self, state: &State) -> Stamp {
        self.guards.suspect(state.guard)
    }

    /// Computes an atom of a summary from a caller's operands.
    pub fn operate(&mut self, state: &mut State, operation: Operation, operands: [Value; 2], traits: Traits) -> Value {
        match (operation, &self.terms.parts(operands[0])[..]) {
            (Operation::IsZero, &[(a, first), (b, second)]) if first == -second && first.abs() == 1 => {
                let left = Value::of(a).plus(operands[0].offset.wrapping_mul(first));
                self.compare(state, Predicate::Eq, left, Value::of(b), 64)
            }
            _ => self.solver(state).operate(operation, operands, traits),
        }
    }

    /// A piece of a library's own static storage.
    pub fn hidden(&mut self, name: &str) -> Value {
        self.terms.atom(Kind::Pure(function_id(name), Value::ZERO, Value::ZERO), Traits::OBJECT)
    }

    pub fn is_hidden(&self, base: Term) -> bool {
        matches!(self.terms.kind(base), Kind::Pure(..)) && self.terms.traits(base).pointer
    }

    /// Those of an unknown value that may take the place of this one in memory.
    pub fn traits_like(&self, value: Value, bytes: u8) -> Traits {
        match self.terms.base(value).is_some_and(|base| self.terms.traits(base).pointer) {
            true => Traits::POINTER,
            false => Traits::within(Range::of_type(bytes.min(8) * 8, true)),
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
        self.is_local(base) && state.object(base).map_or(self.local(base).is_some(), |object| object.escaped == 0)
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
        let traits = if may_be_null { Traits::POINTER } else { Traits::OBJECT };
        let field = self.program.entities[entity].field;
        self.terms.atom(Kind::Entity(entity.0), Traits { entry: Entry::Exact, field, ..traits })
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
        // A resource that a path does not hold is another path's, to which some merged pointer may lead.
        if self.evicted.contains_key(&base) || self.resource(base).is_some() {
            return Object { life: Life::Unsure, escaped: 1, ..Object::filled(Content::imprecise(base, 2, 0)) };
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
        let address = self.made.recall((&role, size, traits.range, traits.pointer)).unwrap_or_else(|ticket| {
            let address = self.terms.fresh(Kind::Resource(self.resources.len() as u32), traits);
            self.resources.push(Resource { role, size, made });
            self.made.keep(ticket, address)
        });
        let content = match size {
            Some(_) => Content::Uninitialised(made),
            None => Content::unknown(address.term, self.new_contents(false), 0),
        };
        *self.object_mut(state, address.term) = Object::filled(content);
        address
    }

    /// A version for unknown contents. The one after it is kept free.
    pub fn new_contents(&mut self, is_havoc: bool) -> Version {
        self.versions.recall(is_havoc).unwrap_or_else(|ticket| {
            self.version += 2;
            self.versions.keep(ticket, self.version - 1)
        })
    }

    pub fn begin(&mut self, turn: Turn) {
        self.terms.batch.begin(turn);
        self.guards.batch.begin(turn);
        self.made.begin(turn);
        self.versions.begin(turn);
    }

    /// Notes that the path needs what it knows of an object.
    pub fn consult(&mut self, state: &State, base: Term) {
        self.is_cut |= self.evicted.get(&base) == Some(&true) && state.object(base).is_none();
    }

    /// Whether acquiring it may have succeeded: a null pointer or a negative descriptor is nothing to release.
    pub fn is_held(&self, state: &State, base: Term) -> bool {
        self.range(state, Value::of(base)).high > 0
    }

    /// A pointer into an object is null only if there is no object.
    pub fn may_be_null(&self, state: &State, value: Value) -> bool {
        state.constraints.may_be(&self.terms, self.object_of(value).map_or(value, Value::of), 0)
    }

    /// The object that a value points into, if it is a pointer.
    pub fn object_of(&self, value: Value) -> Option<Term> {
        self.terms.base(value).filter(|&base| self.terms.traits(base).pointer)
    }

    /// Whether a call may have changed some memory since the value was read from it.
    pub fn is_stale(&self, state: &State, value: Value) -> bool {
        let mut is_stale = false;
        self.terms.visit_sources(value, &mut |atom| {
            if let Kind::Load { version, .. } | Kind::Length { version, .. } = *self.terms.kind(atom) {
                is_stale |= self.havocs.last(state.epoch, self.terms.traits(atom).field).0.version > version;
            }
        });
        is_stale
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
        Some(Target { base, offset, limits, field: self.field_in(base, BARE) })
    }

    /// The class of a field of this object. All of a global is one.
    pub fn field_in(&self, base: Term, field: u16) -> u16 {
        if self.entity(base).is_some() { self.terms.traits(base).field } else { field }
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

    pub fn is_struct(&self, object: Term) -> bool {
        self.declared_type(object).is_some_and(|(module, ty)| matches!(module.types[ty].kind, TypeKind::Struct { .. }))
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
        let is_new_handle = |own: Value, other: Value| {
            bases == [None; 2]
                && own == Value::of(own.term)
                && self.resource(own.term).is_some()
                && self.range(state, own).low >= 0
                && self.terms.entry(other) <= Entry::Likely
                && other.constant().is_none()
        };
        if is_equality && (is_new_handle(left, right) || is_new_handle(right, left)) {
            return Value::int((predicate == Predicate::Ne).into());
        }
        // A member's address is not null, so a test of it says nothing of the pointer that the program's data holds.
        let is_member = left.offset > 0 && matches!(self.terms.kind(left.term), Kind::Load { .. } | Kind::Parameter(_));
        if is_equality && right == Value::ZERO && is_member && bases[0].is_some_and(|base| self.is_held(state, base)) {
            return Value::int((predicate == Predicate::Ne).into());
        }
        let left = bases[0].filter(|_| is_equality && right == Value::ZERO).map_or(left, Value::of);
        // An address is as wide as the target's pointers by definition.
        let bits = if bases.iter().any(Option::is_some) { 64 } else { bits };
        self.solver(state).compare(predicate, left, right, bits)
    }
}

/// Tells one library function's results from another's, in every run.
pub fn function_id(name: &str) -> u32 {
    (evidence::hash(name) >> 33) as u32
}

pub fn traits_of(scalar: Scalar, unsigned: bool) -> Traits {
    match scalar {
        Scalar::Int(bits) => Traits::within(Range::of_type(bits, !unsigned)),
        Scalar::Pointer => Traits::POINTER,
        _ => Traits::within(Range::ALL),
    }
}
