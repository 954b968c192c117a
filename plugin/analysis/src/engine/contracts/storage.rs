//! A container's storage and size, and what ends the references into that storage.

use super::family;
use crate::domain::{Entry, Kind, LONGEST, Range, Stamp, Term, Traits, Value};
use crate::engine::Executor;
use crate::engine::access::Halt;
use crate::engine::effects::{Case, Given};
use crate::engine::event::Mode;
use crate::engine::summaries::Latent;
use crate::heap::object::{Content, Life};
use crate::heap::{Region, Role, State, Target};
use crate::models::{Family, Invalidation};
use crate::program::{BARE, Field, class_of};
use crate::summary::Check;
use crate::trace::What;
use coretrace_ir::{ArgumentKind, Operand};

/// The families of storage. What is `RESERVED` has room to spare, so growth leaves it where it is.
const FITTED: &str = "std::storage";
const RESERVED: &str = "std::reserved";

/// What the classes of a container's words are named after.
pub(super) const WORDS: &str = "std::container";

/// What the library has handed out, on any path.
#[derive(Default)]
pub struct Lent {
    /// Storage that was read from the caller's memory.
    storages: Vec<Term>,
    /// Each node, after its container's storage.
    pub(super) nodes: Vec<(Term, Term)>,
    /// The results of searches in strings, each with when it was made.
    pub(super) searches: Vec<(Term, Stamp)>,
}

impl Executor<'_> {
    /// Releases a container's storage or node as a summary says. Returns whether the family is one of theirs.
    pub(in crate::engine) fn release_storage(&mut self, state: &mut State, family: &Family, pointer: Value) -> bool {
        let is_own = [FITTED, RESERVED].contains(&&*family.name).then_some(Invalidation::Destroyed);
        let stated = || Invalidation::named(&family.name).filter(|_| family.name.starts_with("std::"));
        let Some(cause) = is_own.or_else(stated) else { return false };
        self.invalidate(state, pointer, cause, None);

        true
    }

    /// A container has other storage as soon as it has released some, even where a summary has lost that write.
    pub(in crate::engine) fn is_former_storage(&self, state: &State, field: Field, value: Value) -> bool {
        state.is_released(value.term) && field == class_of(WORDS, 0) && !self.is_moved_from(value)
    }

    /// Ends the references into some storage, or only those at `from` and after it.
    pub(super) fn invalidate(&mut self, state: &mut State, storage: Value, cause: Invalidation, from: Option<Value>) {
        let Some(base) = self.heap.object_of(storage).filter(|&base| self.heap.is_held(state, base)) else { return };
        let traits = *self.heap.terms.traits(base);
        if cause == Invalidation::Grown && self.may_have_room(base) {
            return self.heap.escape(state, storage);
        }
        // An unknown call makes the storage be read anew, but what was read before it is this container's too.
        let shape = self.heap.terms.shape(Value::of(base));
        let is_earlier = |&other: &Term| other < base && self.heap.terms.shape(Value::of(other)) == shape;
        let earlier = self.lent.storages.iter().copied().filter(|it| traits.entry == Entry::Likely && is_earlier(it));
        let mut ending: Vec<_> = earlier.chain([base]).collect();
        let nodes = self.lent.nodes.iter().filter(|node| node.0 == base).map(|node| node.1);
        let nodes: Vec<_> = nodes.filter(|&node| !self.heap.is_local(node) || state.object(node).is_some()).collect();
        ending.extend(nodes);
        let life = Life::Released(self.trace.note(What::Invalidated { cause, from }));
        for object in ending {
            if state.life(object) != Life::Live || matches!(self.heap.region(object), Region::Stack | Region::Global) {
                continue;
            }
            if !self.heap.is_local(object) {
                // A caller cannot be told where the valid references end.
                let cause = if from.is_some() { Invalidation::Shortened } else { cause };
                self.heap.released.insert(object, family(cause.family()));
                if self.heap.terms.traits(object).entry == Entry::No {
                    self.heap.escape(state, Value::of(object));
                }
            }
            let version = self.heap.next_version();
            let contents = self.heap.object_mut(state, object);
            contents.life = life;
            contents.reset(Content::unknown(object, version, 0), version);
        }
    }

    /// Whether a value is what a moved-from container has for storage.
    pub(in crate::engine) fn is_moved_from(&self, value: Value) -> bool {
        self.is_of_family(value.term, Invalidation::Moved.family())
    }

    fn may_have_room(&self, storage: Term) -> bool {
        self.heap.terms.traits(storage).imprecise || self.is_of_family(storage, RESERVED)
    }

    fn is_of_family(&self, storage: Term, name: &str) -> bool {
        self.heap.resource(storage).is_some_and(|it| matches!(&it.role, Role::Borrowed(own) if &*own.name == name))
    }
}

impl Case<'_, '_> {
    pub(super) fn some_size(&mut self, imprecise: bool) -> Value {
        self.executor.heap.terms.fresh(Kind::Fresh, Traits { imprecise, ..Traits::within(Range::new(0, LONGEST)) })
    }

    /// The place of a container's first or second word.
    fn word_of(&mut self, (container, operand): Given, index: i64) -> Result<Option<Target>, Halt> {
        let word = self.executor.heap.word();
        let target = self.reach((container, operand), Value::int(2 * word), Mode::Read)?;
        let field = class_of(WORDS, index as u64);
        Ok(target.map(|target| Target {
            offset: target.offset.plus(index * word),
            field: self.executor.heap.field_in(target.base, field),
            ..target
        }))
    }

    pub(super) fn set_word(&mut self, container: Given, index: i64, value: Value) -> Result<(), Halt> {
        let (target, value) = (self.word_of(container, index)?, self.executor.trace.stamped(value));
        let heap = &mut self.executor.heap;
        if let Some(target) = target {
            heap.store(&mut self.state, target, heap.word(), value, false);
        }
        // Whoever can reach the container can change its elements.
        if index == 0 && target.is_none_or(|target| !heap.is_private(&self.state, target.base)) {
            heap.escape(&mut self.state, value);
        }
        Ok(())
    }

    pub(super) fn count(&mut self, container: Given) -> Result<Value, Halt> {
        let target = self.word_of(container, 1)?;
        Ok(self.word_at(target, Traits::within(Range::new(0, LONGEST))))
    }

    /// The storage as it is, which may be that of a moved-from container.
    fn held_storage(&mut self, container: Given) -> Result<Value, Halt> {
        let target = self.word_of(container, 0)?;
        let storage = self.word_at(target, Traits::OBJECT);
        Ok(match self.executor.heap.object_of(storage) {
            Some(_) => storage,
            None => self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT),
        })
    }

    /// The storage, for a read of the container's value.
    pub(super) fn storage(&mut self, container: Given) -> Result<Value, Halt> {
        let storage = self.held_storage(container)?;
        let (base, access) = (storage.term, self.access((storage, container.1), Value::ZERO, Mode::Use));
        if self.state.is_released(base) {
            if self.executor.is_moved_from(storage) {
                self.executor.is_dead(&self.state, access, base, true);
            }
            let count = self.some_size(true);
            return self.construct(container, count, None);
        }
        let (executor, state) = (&mut *self.executor, &mut self.state);
        executor.heap.solver(state).assume(Value::of(base), Range::at_least(1));
        if let Kind::Load { base: holder, offset, .. } = *executor.heap.terms.kind(base) {
            if executor.heap.terms.traits(base).entry <= Entry::Likely && !executor.lent.storages.contains(&base) {
                executor.lent.storages.push(base);
            }
            if offset == Value::ZERO && matches!(executor.heap.terms.kind(holder), Kind::Parameter(_)) {
                let values = [storage, Value::ZERO];
                executor.defer(state, Latent { check: Check::Handle, values, operand: container.1, by: access.by });
            }
        }
        self.note_taint(storage);
        Ok(storage)
    }

    /// The same for adding to it, which a moved-from container allows.
    pub(super) fn storage_anew(&mut self, container: Given) -> Result<Value, Halt> {
        let storage = self.held_storage(container)?;
        if self.state.is_released(storage.term) { self.construct(container, Value::ZERO, None) } else { Ok(storage) }
    }

    fn note_taint(&mut self, storage: Value) {
        if self.holds_scalars() && self.state.object(storage.term).is_some() {
            self.taint = self.taint.max(self.executor.heap.taint_in_string(&self.state, storage).unwrap_or(0));
        }
    }

    /// A block of unknown contents, which are outside input if what the case has read was.
    pub(super) fn block(&mut self, name: &str, bytes: Option<Value>) -> Value {
        let (heap, made) = (&mut self.executor.heap, self.executor.trace.mark());
        let block = heap.create(&mut self.state, Role::Borrowed(family(name)), bytes, Traits::OBJECT, made);
        let content = Content::unknown(block.term, heap.new_contents(false), self.taint);
        heap.object_mut(&mut self.state, block.term).rest = content;
        block
    }

    pub(super) fn fitted_block(&mut self) -> Value {
        self.block(FITTED, None)
    }

    fn install(&mut self, container: Given, storage: Value, count: Value) -> Result<Value, Halt> {
        self.set_word(container, 0, storage)?;
        self.set_word(container, 1, count)?;
        Ok(storage)
    }

    /// Gives a container new storage, with room for just so many elements if that is stated.
    pub(super) fn construct(&mut self, container: Given, count: Value, room: Option<Value>) -> Result<Value, Halt> {
        let is_sensible =
            |room: &Value| self.executor.check_size(&mut self.state, *room, Operand::Unknown, self.callee);
        let room = room.filter(is_sensible).filter(|_| self.holds_scalars());
        let bytes = room.map(|room| self.executor.heap.terms.scale(room, self.unit));
        let storage = self.block(FITTED, bytes);
        self.install(container, storage, count)
    }

    pub(super) fn invalidate(&mut self, container: Given, cause: Option<Invalidation>) -> Result<(), Halt> {
        let storage = self.held_storage(container)?;
        self.end_storage(storage, cause, None);
        // A released pointer that stayed would be taken to outlast even an unknown constructor.
        let nothing = self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT);
        self.set_word(container, 0, nothing)
    }

    /// With no cause, the references stay valid, and what they lead to is no longer known.
    fn end_storage(&mut self, storage: Value, cause: Option<Invalidation>, from: Option<Value>) {
        // An element's destructor may release what it holds.
        let is_map = self.library().is_some_and(|function| function.name.contains("map::"));
        let holds_scalars = self.holds_scalars() && (!is_map || self.template_argument(1).kind == ArgumentKind::Scalar);
        if !holds_scalars || cause.is_none() || from.is_some() {
            self.executor.heap.expose(&mut self.state, storage.term);
        }
        match cause {
            Some(cause) => self.executor.invalidate(&mut self.state, storage, cause, from),
            None => self.executor.heap.escape(&mut self.state, storage),
        }
    }

    /// Adds elements at the end, and gives the address of the first.
    pub(super) fn grow(&mut self, container: Given, added: Value) -> Result<Value, Halt> {
        let (old, count) = (self.held_storage(container)?, self.count(container)?);
        let has_room = self.executor.may_have_room(old.term);
        self.note_taint(old);
        let new = self.block(if has_room { RESERVED } else { FITTED }, None);
        match count.constant() {
            Some(_) if !has_room => self.copy_elements(new, old, count),
            _ => self.executor.heap.expose(&mut self.state, old.term),
        }
        self.end_storage(old, Some(Invalidation::Grown), None);
        let total = self.executor.heap.terms.add(count, added);
        self.install(container, new, total)?;
        Ok(self.element(new, count))
    }

    /// Gives a container other contents, and keeps the room that it has.
    pub(super) fn renew(&mut self, container: Given, cause: Option<Invalidation>, count: Value) -> Result<Value, Halt> {
        let old = self.held_storage(container)?;
        if cause == Some(Invalidation::Grown) {
            self.note_taint(old);
            self.executor.heap.expose(&mut self.state, old.term);
        }
        self.end_storage(old, cause, None);
        let new = self.block(if self.executor.may_have_room(old.term) { RESERVED } else { FITTED }, None);
        self.install(container, new, count)
    }

    pub(super) fn reserve(&mut self, container: Given) -> Result<(), Halt> {
        let old = self.held_storage(container)?;
        self.note_taint(old);
        self.executor.heap.expose(&mut self.state, old.term);
        self.end_storage(old, Some(Invalidation::Grown), None);
        let new = self.block(RESERVED, None);
        self.set_word(container, 0, new)
    }

    /// Gives the new storage. A container that may have become smaller keeps its references.
    pub(super) fn resize(&mut self, container: Given, count: Value) -> Result<Value, Halt> {
        let (old, before) = (self.held_storage(container)?, self.count(container)?);
        let added = self.executor.heap.terms.subtract(count, before);
        let grows = self.state.constraints.tight_range(&self.executor.heap.terms, added).low > 0;
        let has_room = !grows && before != Value::ZERO || self.executor.may_have_room(old.term);
        self.note_taint(old);
        self.executor.heap.expose(&mut self.state, old.term);
        self.end_storage(old, grows.then_some(Invalidation::Grown), None);
        if has_room {
            let new = self.block(RESERVED, None);
            return self.install(container, new, count);
        }
        let terminator = self.library().is_some_and(|function| function.name.starts_with("std::string"));
        self.construct(container, count, Some(count.plus(terminator.into())))
    }

    /// Ends the references from one element on, or none if that is null. Gives that element's place in the new storage.
    pub(super) fn shrink(&mut self, container: Given, from: Value, count: Value) -> Result<Value, Halt> {
        let old = self.held_storage(container)?;
        self.note_taint(old);
        self.end_storage(old, (from != Value::ZERO).then_some(Invalidation::Erased), Some(from));
        let new = self.block(RESERVED, None);
        self.install(container, new, count)?;
        let offset = match self.executor.heap.terms.split(from) {
            Some((base, offset)) if base == old.term => offset,
            _ => self.some_size(true),
        };
        Ok(self.executor.heap.terms.add(new, offset))
    }

    /// Moves one container's value into another.
    pub(super) fn steal(&mut self, to: Given, from: Given) -> Result<(), Halt> {
        let (storage, count) = (self.storage(from)?, self.count(from)?);
        self.leave_moved(from)?;
        self.install(to, storage, count).map(drop)
    }

    fn leave_moved(&mut self, container: Given) -> Result<(), Halt> {
        let nothing = self.block(Invalidation::Moved.family(), None);
        self.executor.invalidate(&mut self.state, nothing, Invalidation::Moved, None);
        self.install(container, nothing, Value::ZERO).map(drop)
    }

    pub(super) fn exchange(&mut self, a: Given, b: Given) -> Result<(), Halt> {
        let (first, second) = ([self.held_storage(a)?, self.count(a)?], [self.held_storage(b)?, self.count(b)?]);
        self.install(a, second[0], second[1])?;
        self.install(b, first[0], first[1]).map(drop)
    }

    /// The address of an element.
    pub(in crate::engine) fn element(&mut self, first: Value, index: Value) -> Value {
        let is_sized = !self.is_contract || self.template_argument(0).size != 0;
        let index = if is_sized || index == Value::ZERO { index } else { self.some_size(true) };
        self.executor.heap.terms.add_scaled(first, index, self.unit)
    }

    pub(super) fn copy_elements(&mut self, to: Value, from: Value, count: Value) {
        let bytes = self.executor.heap.terms.scale(count, self.unit);
        match (self.place(to, BARE), self.place(from, BARE)) {
            _ if count == Value::ZERO => {}
            (Some(to), Some(from)) if self.holds_scalars() => self.executor.heap.copy(&mut self.state, to, from, bytes),
            (_, Some(from)) => self.executor.heap.expose(&mut self.state, from.base),
            _ => {}
        }
    }

    /// Copies or moves a value into a new element.
    pub(super) fn put_element(&mut self, to: Given, from: Given, moves: bool) -> Result<(), Halt> {
        let (kind, word) = (self.template_argument(0).kind, self.executor.heap.word());
        let bytes = Value::int(if kind == ArgumentKind::Scalar { self.unit } else { 1 });
        // It may have been an element of the storage that has just been replaced.
        let Some(source) = self.place(from.0, BARE) else { return Ok(()) };
        if kind == ArgumentKind::Sequence {
            let storage = self.storage(from)?;
            if moves {
                self.executor.heap.escape(&mut self.state, storage);
                return self.leave_moved(from);
            }
            self.executor.heap.expose(&mut self.state, storage.term);
            return Ok(());
        }
        let (target, zero) = (self.place(to.0, BARE), self.executor.trace.stamped(Value::ZERO));
        let (heap, state) = (&mut self.executor.heap, &mut self.state);
        match (kind, target) {
            (ArgumentKind::Scalar, Some(target)) => heap.copy(state, target, source, bytes),
            (ArgumentKind::UniquePointer, Some(target)) if moves => {
                heap.copy(state, target, source, Value::int(word));
                heap.store(state, source, word, zero, false);
            }
            (ArgumentKind::SharedPointer, _) if moves => {
                heap.expose(state, source.base);
                heap.fill(state, source, zero, word, Value::int(2 * word));
            }
            _ if moves => self.forget(from),
            _ => heap.expose(state, source.base),
        }
        Ok(())
    }
}
