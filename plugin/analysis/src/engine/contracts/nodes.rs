//! Containers whose elements are nodes, and iterators of any kind.

use crate::domain::{Entry, Kind, LONGEST, Range, Traits, Value};
use crate::engine::access::Halt;
use crate::engine::effects::{Case, Given};
use crate::engine::event::Mode;
use crate::heap::object::{Content, FAR};
use crate::heap::{Target, function_id};
use crate::models::Invalidation;
use crate::program::{BARE, Field, Footprint, class_of};
use crate::trace::What;
use coretrace_ir::ArgumentKind;

/// A list's storage starts with its first and last node. A map's has a word for each key after those.
const ENDS: i64 = 2;

fn slots() -> Field {
    class_of(super::storage::WORDS, 2)
}

impl Case<'_, '_> {
    /// The address of the word that holds the node for a key.
    pub(super) fn slot(&mut self, container: Given, key: Given) -> Result<Value, Halt> {
        let storage = self.storage_anew(container)?;
        let identity = match self.template_argument(0).kind {
            ArgumentKind::Scalar => {
                let (target, bits) = (self.reach(key, Value::int(self.unit), Mode::Read)?, self.unit as u8 * 8);
                let (heap, traits) = (&mut self.executor.heap, Traits::within(Range::of_type(bits, true)));
                // A key that is a pointer must still look like one to the code that reads it next.
                let traits = if self.unit == heap.word() { None } else { Some(traits) };
                let held = target.and_then(|target| match traits {
                    Some(traits) => Some(heap.load(&mut self.state, target, self.unit, traits, false)),
                    None => heap.stored(&self.state, target),
                });
                held.filter(|key| !key.is_uninitialised()).map(|key| [key, Value::ZERO])
            }
            ArgumentKind::Sequence => {
                let text = self.storage(key)?;
                let version = self.state.object(text.term).map_or(0, |object| object.changed);
                Some([text, Value::int(version.into())])
            }
            _ => None,
        };
        let index = match identity {
            Some([key, _]) if key.constant().is_some_and(|key| (0..LONGEST).contains(&key)) => key,
            Some([key, version]) => {
                let traits = Traits::within(Range::new(0, LONGEST));
                self.executor.heap.terms.atom(Kind::Pure(function_id("std::hash"), key, version), traits)
            }
            None => self.some_size(false),
        };
        let word = self.executor.heap.word();
        Ok(self.executor.heap.terms.add_scaled(storage, index.plus(ENDS), word))
    }

    /// The node in a slot, or null.
    pub(super) fn node(&mut self, slot: Value) -> Value {
        let target = self.place(slot, slots());
        let node = self.word_at(target, Traits::POINTER);
        self.lend(target, node);
        node
    }

    fn lend(&mut self, slot: Option<Target>, node: Value) {
        let nodes = &mut self.executor.lent.nodes;
        let lent =
            slot.map(|slot| (slot.base, node.term)).filter(|it| node.constant().is_none() && !nodes.contains(it));
        nodes.extend(lent);
    }

    fn fill_slot(&mut self, slot: Value, node: Value) {
        let target = self.place(slot, slots());
        let (heap, state) = (&mut self.executor.heap, &mut self.state);
        if let Some(target) = target {
            heap.abandon(state, target, heap.word());
            heap.store(state, target, heap.word(), node, false);
        }
        if target.is_none_or(|target| !heap.is_private(state, target.base)) {
            heap.escape(state, node);
        }
        self.lend(target, node);
    }

    /// The node in a slot, which is made if there is none.
    pub(super) fn occupy(&mut self, slot: Value) -> Value {
        let old = self.node(slot);
        if !self.executor.heap.may_be_null(&self.state, old) {
            return old;
        }
        // A caller may know the node that is there.
        self.executor.calls.calls_back |= self.executor.heap.terms.entry(old) != Entry::No;
        let (node, is_new) = (self.fitted_block(), !self.executor.heap.is_held(&self.state, old.term));
        let (mapped, offset) = (self.template_argument(1), self.layout("mapped"));
        if !is_new {
            self.executor.heap.havoc_object(&mut self.state, old.term, false);
        }
        if mapped.kind != ArgumentKind::Scalar {
            self.executor.heap.escape(&mut self.state, node);
        } else if is_new
            && let Some(target) = self.place(node.plus(offset.offset), BARE).filter(|_| offset.constant().is_some())
        {
            let zero = self.executor.trace.stamped(Value::ZERO);
            self.executor.heap.store(&mut self.state, target, mapped.size as i64, zero, false);
        }
        self.fill_slot(slot, node);
        node
    }

    /// What a deque's iterators rest on, and its references do not. It is kept as a map keeps its first key's node.
    pub(super) fn table(&mut self, container: Given) -> Result<Value, Halt> {
        let slot = self.storage_anew(container)?.plus(ENDS * self.executor.heap.word());
        Ok(self.occupy(slot))
    }

    /// Adds a node at the front or the back of a list, and gives it.
    pub(super) fn link(&mut self, container: Given, at_back: bool) -> Result<Value, Halt> {
        let (storage, count) = (self.storage_anew(container)?, self.count(container)?);
        let (node, word) = (self.fitted_block(), self.executor.heap.word());
        if self.library().is_some_and(|function| function.name.starts_with("std::deque::")) {
            let table = self.place(storage.plus(ENDS * word), slots());
            if let Some(known) =
                table.and_then(|it| self.executor.heap.stored(&self.state, it)).filter(|it| it.constant().is_none())
            {
                self.executor.invalidate(&mut self.state, known, Invalidation::Grown, None);
                self.fill_slot(storage.plus(ENDS * word), Value::ZERO);
            }
        }
        let [own, other] = [at_back, !at_back].map(|is_back| storage.plus(i64::from(is_back) * word));
        self.fill_slot(own, node);
        match self.executor.heap.range(&self.state, count) {
            Range { low: 1.., .. } => {}
            Range { high: ..=0, .. } => self.fill_slot(other, node),
            _ => {
                let either = self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT);
                self.fill_slot(other, either);
            }
        }
        self.set_word(container, 1, count.plus(1))?;
        Ok(node)
    }

    /// Destroys a node, unless it is null. Which other nodes there are is no longer known.
    pub(super) fn unlink(&mut self, container: Given, node: Value) -> Result<(), Halt> {
        if let Some(base) = self.executor.heap.object_of(node) {
            self.executor.heap.expose(&mut self.state, base);
            self.executor.invalidate(&mut self.state, node, Invalidation::Erased, None);
        }
        let storage = self.storage_anew(container)?;
        self.executor.heap.havoc_object(&mut self.state, storage.term, false);
        Ok(())
    }

    /// Gives new storage a copy of each node that is known in the old.
    pub(super) fn copy_nodes(&mut self, to: Value, from: Value) {
        let word = self.executor.heap.word();
        let mapped = self.library().is_some_and(|function| function.name.contains("map::"));
        let is_plain = self.library().is_some_and(|it| it.arguments[usize::from(mapped)].kind == ArgumentKind::Scalar);
        let heap = &mut self.executor.heap;
        if !is_plain || !heap.is_private(&self.state, from.term) {
            return heap.expose(&mut self.state, from.term);
        }
        let mut copies = Vec::<(Value, Value)>::new();
        for cell in heap.cells(&self.state, heap.start_of(from.term), 0, FAR) {
            match cell.content {
                Content::Value { value, .. } if value == Value::ZERO => {
                    let heap = &mut self.executor.heap;
                    heap.put(&mut self.state, heap.start_of(to.term), cell.start, cell.end, cell.content);
                }
                Content::Value { value: node, .. } if self.executor.heap.resource(node.term).is_some() => {
                    let known = copies.iter().find(|copy| copy.0 == node).map(|copy| copy.1);
                    let copy = known.unwrap_or_else(|| self.fitted_block());
                    let heap = &mut self.executor.heap;
                    heap.copy(
                        &mut self.state,
                        heap.start_of(copy.term),
                        heap.start_of(node.term),
                        Value::int(8 * word),
                    );
                    copies.push((node, copy));
                    self.fill_slot(to.plus(cell.start), copy);
                }
                _ => {}
            }
        }
    }

    /// The first of a walk through the nodes, which may change any of them. It is null if there are none.
    pub(super) fn traverse(&mut self, container: Given) -> Result<Value, Halt> {
        let (storage, count) = (self.storage(container)?, self.count(container)?);
        let may_write = self.library().is_none_or(|function| !function.is_const);
        let (executor, state) = (&mut *self.executor, &mut self.state);
        let count = executor.heap.range(state, count);
        if count.high <= 0 {
            return Ok(Value::ZERO);
        }
        executor.heap.expose(state, storage.term);
        if may_write {
            for (_, node) in executor.lent.nodes.iter().filter(|node| node.0 == storage.term) {
                if state.object(*node).is_some() && !state.is_released(*node) {
                    executor.heap.havoc_object(state, *node, false);
                }
            }
            executor.heap.write_weakly(state, storage, &Footprint::ALL);
        }
        let traits = if count.low > 0 { Traits::OBJECT } else { Traits::POINTER };
        let first = self.executor.heap.terms.fresh(Kind::Fresh, traits);
        self.lend(Some(self.executor.heap.start_of(storage.term)), first);
        Ok(first)
    }

    pub(super) fn mark_end(&mut self, end: Value) -> Value {
        self.executor.trace.record(&mut self.state, What::End(end));
        end
    }

    /// Some iterator from `first` to `last`, both included.
    pub(super) fn between(&mut self, first: Value, last: Value) -> Value {
        let base = self.executor.heap.object_of(first);
        if base.is_none() || base != self.executor.heap.object_of(last) {
            let other = self.executor.heap.terms.fresh(Kind::Fresh, Traits::POINTER);
            [first, last].into_iter().for_each(|end| self.executor.heap.add_origin(other, end));
            return other;
        }
        // It is counted from the end, so that a test against that is a test of one number.
        let (left, heap) = (self.some_size(false), &mut self.executor.heap);
        let found = heap.terms.subtract(last, left);
        let passed = heap.terms.subtract(found, first);
        heap.solver(&mut self.state).assume(passed, Range::NATURAL);
        found
    }

    /// Whether two iterators are equal. Those that seem to lie in different objects may still be.
    pub(super) fn same_place(&mut self, a: Value, b: Value) -> Value {
        let heap = &mut self.executor.heap;
        let (a, b) = if a.constant().is_some() { (b, a) } else { (a, b) };
        if b.constant().is_some() || heap.object_of(a) == heap.object_of(b) {
            return heap.compare(&mut self.state, coretrace_ir::Predicate::Eq, a, b, 64);
        }
        let imprecise =
            [a, b].into_iter().flat_map(|side| heap.terms.atoms(side)).any(|it| heap.terms.traits(it).imprecise);
        let distance = heap
            .terms
            .atom(Kind::Pure(function_id("std::distance"), a, b), Traits { imprecise, ..Traits::within(Range::ALL) });
        heap.solver(&mut self.state).is_zero(distance)
    }
}
