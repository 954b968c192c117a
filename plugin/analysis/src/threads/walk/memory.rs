//! Reads and writes, and the record of those that another thread could meet.

use super::step::wrapped;
use super::{Scope, Walk};
use crate::threads::log::{Access, Act, Incident};
use crate::threads::state::{State, add_locks};
use crate::threads::value::{Kind, Value, digest};
use coretrace_ir::{Order, Scalar};

/// The longest constant that is copied piece by piece.
const LONGEST_COPY: i64 = 512;

impl Walk<'_, '_> {
    fn bytes_of(&self, scalar: Scalar) -> i64 {
        match scalar {
            Scalar::Int(bits) => bits.div_ceil(8).into(),
            Scalar::Pointer => self.word(),
            Scalar::Float(bytes) => bytes.into(),
            Scalar::Aggregate(bytes) | Scalar::Other(bytes) => bytes.into(),
        }
    }

    /// It was made by another thread than the running one.
    fn is_foreign(&self, place: Value) -> bool {
        let atoms = &self.names.atoms;
        atoms.info[atoms.array_of(place).atom].owner != atoms.owner
    }

    /// Notes an access, unless no other thread could make one like it.
    pub(super) fn access(&mut self, state: &mut State, place: Value, bytes: i64, act: Act) -> Option<&mut Access> {
        let object = self.names.atoms.array_of(place);
        let is_new = self.names.atoms.is_new(place);
        if is_new && self.is_foreign(place) {
            self.shared.insert(object.atom);
        }
        let is_private = is_new && !self.shared.contains(&object.atom);
        if is_private || object.constant().is_some() || state.forked.is_some() || self.handler.is_some() {
            return None;
        }
        state.woken.iter_mut().for_each(|woken| woken.acted |= act == Act::Write);
        match self.kind(object) {
            _ if self.log.threads.len() == 1 => return None,
            _ if state.may_be_infeasible && act == Act::Expire => return None,
            Kind::Entity(global) if self.index.program.is_unchanging(global) => return None,
            Kind::ThreadLocal(_, thread) if self.log.threads[self.thread].joins.iter().any(|it| it.0 == thread) => {
                let used = self.site();
                self.incident(Incident::DeadThreadLocal { place: object, used, thread });
            }
            _ => {}
        }
        let (at, repeats) = (self.moment(state), self.is_firmware() && self.repeats());
        let iterations = if repeats {
            self.frames[self.floor..].iter().fold(0, |sum, frame| digest((sum, frame.iterations)))
        } else {
            0
        };
        let next = self.log.accesses.len();
        let index = *self.noted.entry(digest((at.thread, at.site, place, act))).or_insert(next);
        match self.log.accesses.get_mut(index) {
            Some(known) => {
                // A mask that one iteration of an endless loop keeps must not excuse the whole loop.
                if !repeats || known.iterations == iterations {
                    add_locks(&mut known.at.held, &at.held);
                }
                let more: Vec<_> = at.live.into_iter().filter(|thread| !known.at.live.contains(thread)).collect();
                known.at.live.extend(more);
                known.repeats |= repeats;
                known.at.chosen.retain(|channel| at.chosen.contains(channel));
            }
            None => self.log.accesses.push(Access {
                at,
                place,
                bytes,
                act,
                volatile: false,
                changes: false,
                updates: false,
                spans_wait: false,
                iterations,
                repeats,
            }),
        }
        self.log.accesses.get_mut(index)
    }

    /// In firmware, also notes where the value comes from.
    pub(super) fn read(&mut self, state: &mut State, place: Value, scalar: Scalar, order: Order) -> Value {
        if !self.is_firmware() {
            return self.read_shared(state, place, scalar, order);
        }
        if let (Some(address), Order::Volatile) = (place.constant(), order) {
            return self.register(address);
        }
        let first_new = self.names.atoms.info.len();
        let value = self.read_shared(state, place, scalar, order);
        let kind = self.kind(value);
        let is_unknown = matches!(kind, Kind::Fresh(at) if at >= first_new);
        if is_unknown || matches!(kind, Kind::Content(holder, _) if holder == place) {
            self.names.atoms.note_read(value, place);
        }
        // Each home is older than what it holds, or a global, so names end.
        let is_home = place.atom < value.atom || matches!(self.kind(place), Kind::Entity(_));
        if scalar == Scalar::Pointer && is_home && (is_unknown || matches!(kind, Kind::Heap(_) | Kind::Result(_))) {
            self.names.homes.entry(value.atom).or_insert(place);
        }
        value
    }

    fn read_shared(&mut self, state: &mut State, place: Value, scalar: Scalar, order: Order) -> Value {
        let (bytes, is_atomic) = (self.bytes_of(scalar), !matches!(order, Order::Plain | Order::Volatile));
        let noted = self.access(state, place, bytes, if is_atomic { Act::Synchronise } else { Act::Read });
        let is_shared = noted.map(|access| access.volatile = order == Order::Volatile).is_some();
        let is_given = self.scope == Scope::Function && !self.names.atoms.is_new(place);
        if is_atomic || order == Order::Volatile && (is_shared || is_given) {
            let source = self.source(place, matches!(order, Order::Volatile | Order::Relaxed | Order::Release));
            return self.names.atoms.fresh(Some(source));
        }
        let word = self.word();
        if matches!(scalar, Scalar::Aggregate(_)) && bytes > word && bytes <= 2 * word {
            let pair = Kind::Pair(self.load(state, place, word), self.load(state, place.plus(word), bytes - word));
            return self.names.atoms.of(pair);
        }
        let value = self.load(state, place, bytes);
        let is_left_behind = matches!(self.kind(value), Kind::ThreadLocal(..));
        let array = self.names.atoms.array_of(place);
        if is_shared && !is_left_behind && (self.names.contended.contains(&place) || array != place) {
            let lock = state.held.iter().map(|held| held.lock).rfind(|&lock| !self.is_mask(lock));
            // On one core, any variable can be a flag.
            let flag = (self.is_firmware() && array == place).then_some(place);
            let source = lock.or(flag).map(|channel| self.source(channel, lock.is_none()));
            if self.scope == Scope::Program && (array == place || source.is_some()) {
                return self.names.atoms.fresh(source);
            }
        }
        // What a thread is given may tell it apart from its siblings.
        if is_shared && matches!(self.kind(value), Kind::Content(..)) && self.names.atoms.is_new(place) {
            self.names.atoms.info[value.atom].source = Some(self.source(Value::ZERO, false));
        }
        value.constant().map_or(value, |number| Value::int(wrapped(number, scalar)))
    }

    pub(super) fn write(&mut self, state: &mut State, place: Value, value: Value, scalar: Scalar, order: Order) {
        let (bytes, is_atomic) = (self.bytes_of(scalar), !matches!(order, Order::Plain | Order::Volatile));
        let updates = self.names.atoms.read_from(value).contains(&place);
        let is_stale = matches!(self.kind(value), Kind::Fresh(made) if made < state.atoms_at_wait);
        if let Some(access) = self.access(state, place, bytes, if is_atomic { Act::Synchronise } else { Act::Write }) {
            (access.volatile, access.changes) = (order == Order::Volatile, is_atomic);
            access.updates |= updates;
            access.spans_wait |= updates && is_stale && !state.may_be_infeasible;
        }
        if updates && value.offset > 0 && matches!(self.kind(value), Kind::Fresh(_) | Kind::Content(..)) {
            self.log.threads[self.thread].raised.insert(place);
        }
        if self.is_firmware() && order == Order::Volatile {
            self.note_register(state, place);
        }
        if order != Order::Plain
            || self.is_firmware() && value.constant().is_some() && self.names.contended.contains(&place)
        {
            self.release(place, matches!(order, Order::Plain | Order::Volatile | Order::Relaxed | Order::Acquire));
        }
        let word = self.word();
        match self.kind(value) {
            Kind::Pair(first, second) if bytes > word => {
                self.store(state, place, word, first);
                self.store(state, place.plus(word), bytes - word, second);
            }
            _ => self.store(state, place, bytes, value),
        }
    }

    pub(super) fn store(&mut self, state: &mut State, place: Value, bytes: i64, value: Value) {
        // A callee that puts a handle in a block hands the block on, in more ways than are followed.
        let is_boxed =
            || matches!(self.kind(place), Kind::Heap(_)) && self.frames.len() > 1 && !self.frame().body.system;
        if let Kind::Handle(thread) = self.kind(value)
            && (is_boxed() || !self.names.atoms.is_object(place))
        {
            self.log.threads[thread].escaped = true;
        }
        if place.constant().is_none() && place.offset < place.offset.saturating_add(bytes) {
            state.memory.edit(place.atom).write(place.offset, place.offset.saturating_add(bytes), Some(value));
        }
    }

    pub(super) fn load(&mut self, state: &State, place: Value, bytes: i64) -> Value {
        let (start, end) = (place.offset, place.offset.saturating_add(bytes));
        let object = state.memory.get(place.atom);
        let cells = object.map_or(&[][..], |object| object.within(start, end));
        let version = object.map_or(0, |object| object.version);
        match cells {
            [] => self.initial(place, bytes).unwrap_or_else(|| self.names.atoms.of(Kind::Content(place, version))),
            [cell] if (cell.start, cell.end) == (start, end) => cell.value,
            _ => {
                let byte = |at: i64| {
                    let cell = cells.iter().find(|cell| (cell.start..cell.end).contains(&at))?;
                    let index = if self.is_big_endian() { cell.end - 1 - at } else { at - cell.start };
                    Some((cell.value.constant()? >> (8 * index.min(7))) as u8)
                };
                self.spelled(start, end, byte).unwrap_or_else(|| self.fresh())
            }
        }
    }

    fn is_big_endian(&self) -> bool {
        self.frame().body.module.target.big_endian
    }

    fn spelled(&self, start: i64, end: i64, byte: impl Fn(i64) -> Option<u8>) -> Option<Value> {
        let mut places = (start..end).map(|at| if self.is_big_endian() { at } else { end - 1 - (at - start) });
        (end - start <= 8).then(|| places.try_fold(0, |sum, at| Some(sum << 8 | i64::from(byte(at)?))))?.map(Value::int)
    }

    /// What a global starts with, if it keeps that, or if that is an address.
    fn initial(&mut self, place: Value, bytes: i64) -> Option<Value> {
        let (Kind::Entity(global), program) = (self.kind(place), self.index.program) else { return None };
        let data = program.definition(global)?.initializer.as_ref()?;
        if let Ok(index) = data.addresses.binary_search_by_key(&(place.offset as u64), |address| address.at) {
            let address = data.addresses[index];
            return Some(self.address_of(program.resolve(global, address.symbol)).plus(address.offset));
        }
        let byte = |at: i64| data.bytes.get(at as usize).copied().or((!data.partial).then_some(0));
        program.is_unchanging(global).then(|| self.spelled(place.offset, place.offset.saturating_add(bytes), byte))?
    }

    pub(super) fn copy(&mut self, state: &mut State, to: Value, from: Value, bytes: i64) {
        let (start, end, word) = (from.offset, from.offset.saturating_add(bytes), self.word());
        let cells = state.memory.get(from.atom).map(|object| object.within(start, end).to_vec()).unwrap_or_default();
        let is_contended = |walk: &Self, at| walk.names.contended.contains(&Value { offset: at, ..from });
        self.havoc(state, to, bytes);
        for at in (0..bytes).step_by(word as usize).take_while(|_| cells.is_empty() && bytes <= LONGEST_COPY) {
            let size = word.min(bytes - at);
            if !is_contended(self, start.wrapping_add(at)) {
                let value = self.load(state, from.plus(at), size);
                self.store(state, to.plus(at), size, value);
            }
        }
        for cell in cells {
            let (first, last) = (cell.start.max(start), cell.end.min(end));
            if ((first, last) == (cell.start, cell.end) || cell.value == Value::ZERO) && !is_contended(self, first) {
                self.store(state, to.plus(first - start), last - first, cell.value);
            }
        }
    }

    /// Writes bytes that are not known.
    pub(super) fn havoc(&mut self, state: &mut State, place: Value, bytes: i64) {
        if place.constant().is_none() && bytes > 0 {
            let object = state.memory.edit(place.atom);
            object.write(place.offset, place.offset.saturating_add(bytes), None);
            if self.names.atoms.is_new(place) {
                object.version = self.context();
            }
        }
    }

    /// Unseen code is given a pointer. It is taken to change the numbers there, and the first word.
    pub(super) fn forget(&mut self, state: &mut State, place: Value) {
        let is_guard = state.memory.values_in(place.atom).any(|value| state.held.iter().any(|held| held.lock == value));
        if self.names.atoms.is_new(place) && !is_guard {
            self.havoc(state, place, 1);
            let cells = &mut state.memory.edit(place.atom).cells;
            cells.retain(|cell| cell.end <= place.offset || cell.value.constant().is_none());
        }
    }
}
