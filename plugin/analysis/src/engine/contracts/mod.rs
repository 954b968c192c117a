//! The effects that the C++ library's contracts are made of.
//!
//! Whatever its library's layout, a container is two words here: a pointer to its storage, and its size. A string's or a
//! vector's storage holds the elements. That of any other holds pointers to nodes, each of which is one element, and its
//! iterators are those pointers, with null for the end.

mod nodes;
mod owners;
mod preconditions;
mod storage;

pub use storage::Lent;

use super::Executor;
use super::access::Halt;
use super::effects::{Case, Given};
use super::event::Mode;
use crate::domain::{Kind, Range, Traits, Value};
use crate::heap::{Role, Target};
use crate::models::{Effect, Family, Invalidation, Model, Precondition};
use crate::program::{ANY, EntityId, Field};
use coretrace_ir::{ArgumentKind, LibraryFunction, Operand, TemplateArgument};

fn family(name: &str) -> Family {
    Family { name: name.into(), listed: false }
}

impl Executor<'_> {
    /// Whether the caller can write a container's elements through what this function gives.
    pub(super) fn lends_elements(&self, function: EntityId, model: &Model) -> bool {
        let is_mutable = self.program.entities[function]
            .symbol
            .library
            .as_ref()
            .is_some_and(|it| !it.is_const && it.object.bytes != 0);
        is_mutable && model.applies(|effect, _| matches!(effect, Effect::Storage | Effect::Slot))
    }
}

impl<'a> Case<'_, 'a> {
    /// `word` is the one in quotes that some effects take first.
    pub(super) fn fulfil(&mut self, effect: Effect, word: &str, operands: &[Given]) -> Result<Value, Halt> {
        let [first, second, third] =
            [0, 1, 2].map(|index| operands.get(index).copied().unwrap_or((Value::ZERO, Operand::Unknown)));
        match effect {
            Effect::Result => {}
            Effect::Layout => return Ok(self.layout(word)),
            Effect::View if !self.library().is_some_and(|it| it.is_libcxx) => {
                return Ok(self.pair(second.0, first.0));
            }
            Effect::Pair | Effect::View => return Ok(self.pair(first.0, second.0)),
            // libc++'s reverse iterator holds its base twice.
            Effect::Reversed if self.library().is_some_and(|it| it.is_libcxx) => return Ok(self.pair(first.0, first.0)),
            Effect::Reversed => return Ok(first.0),
            Effect::Table => return self.table(first),
            Effect::AnySize => return Ok(self.some_size(false)),
            Effect::Deliver => self.deliver(first, second.0)?,
            Effect::Storage => return self.storage(first),
            Effect::Count => return self.count(first),
            Effect::Construct => return self.construct(first, second.0, operands.get(2).map(|room| room.0)),
            Effect::Renew => return self.renew(first, Invalidation::named(word), second.0),
            Effect::Grow => return self.grow(first, second.0),
            Effect::Reserve => self.reserve(first)?,
            Effect::Resize => return self.resize(first, second.0),
            Effect::Shrink => return self.shrink(first, second.0, third.0),
            Effect::Recount => self.set_word(first, 1, second.0)?,
            Effect::Invalidate => self.invalidate(first, Invalidation::named(word))?,
            Effect::Steal => self.steal(first, second)?,
            Effect::Exchange => self.exchange(first, second)?,
            Effect::CopyElements => self.copy_elements(first.0, second.0, third.0),
            Effect::CopyElement | Effect::MoveElement => {
                self.put_element(first, second, effect == Effect::MoveElement)?
            }
            Effect::ValueInitialise if self.holds_scalars() => self.touch_memory(Effect::Zero, operands)?,
            Effect::ValueInitialise => {}
            Effect::DestroyElement => self.destroy_element(first),
            Effect::Slot => return self.slot(first, second),
            Effect::Node => return Ok(self.node(first.0)),
            Effect::NextNode => return Ok(self.executor.heap.terms.fresh(Kind::Fresh, Traits::POINTER)),
            Effect::Occupy => return Ok(self.occupy(first.0)),
            Effect::Link => return self.link(first, second.0 != Value::ZERO),
            Effect::Unlink => self.unlink(first, second.0)?,
            Effect::CopyNodes => self.copy_nodes(first.0, second.0),
            Effect::Traverse => return self.traverse(first),
            Effect::End => return Ok(self.mark_end(first.0)),
            Effect::Between => return Ok(self.between(first.0, second.0)),
            Effect::SamePlace => return Ok(self.same_place(first.0, second.0)),
            Effect::Flag => return self.flag(first),
            Effect::Index | Effect::Character => {
                return self.index(first, second, third.0, effect == Effect::Character);
            }
            Effect::Search => return Ok(self.search(first.0)),
            Effect::Require => match word {
                "element" => self.require_nonzero(Precondition::Element, first.0)?,
                "value" => self.require_nonzero(Precondition::Value, first.0)?,
                "node" => self.require_nonzero(Precondition::Position, first.0)?,
                "reference" if !self.is_dereferenced() => {}
                "position" | "reference" => self.require_before_end(first.0)?,
                _ => self.require_pointee(first.0)?,
            },
            Effect::ThrowUnless => return self.throw_unless(first.0),
            Effect::Tainted => return Ok(Value::int((self.taint != 0).into())),
            Effect::Own => self.own(first, second.0)?,
            Effect::Watched => return Ok(self.watched(first, second.0)),
            Effect::Nullable => {
                let result = self.executor.result_of(self.invocation);
                self.expect_test(result);
                return Ok(result);
            }
            Effect::Sized => self.executor.check_deleted_size(&self.state, first, second.0),
            Effect::Share => self.share(first.0),
            Effect::Unshare => self.unshare(first.0),
            _ => return Err(Halt),
        }
        Ok(Value::ZERO)
    }

    pub(super) fn library(&self) -> Option<&'a LibraryFunction> {
        self.executor.program.entities[self.callee].symbol.library.as_deref()
    }

    fn template_argument(&self, index: usize) -> TemplateArgument {
        self.library().map(|function| function.arguments[index]).unwrap_or_default()
    }

    /// Only of these are the bytes all that there is to know.
    fn holds_scalars(&self) -> bool {
        self.template_argument(0).kind == ArgumentKind::Scalar
    }

    fn layout(&mut self, what: &str) -> Value {
        let word = self.executor.heap.word() as u64;
        let known = self.library().and_then(|function| match (what, function.arguments) {
            ("extent", [_, TemplateArgument { kind: ArgumentKind::Constant, size }]) => Some(size),
            ("mapped", [TemplateArgument { size: key @ 1.., .. }, _]) => {
                key.checked_next_multiple_of(function.result.align)
            }
            ("data", _) => Some(if function.is_libcxx { 0 } else { word }),
            ("length", _) => Some(if function.is_libcxx { word } else { 0 }),
            _ => None,
        });
        known.map_or_else(|| self.some_size(true), |number| Value::int(number as i64))
    }

    fn pair(&mut self, first: Value, second: Value) -> Value {
        let (heap, made) = (&mut self.executor.heap, self.executor.trace.mark());
        let word = heap.word();
        let pair = heap.create(&mut self.state, Role::Bundle, Some(Value::int(2 * word)), Traits::OBJECT, made);
        for (offset, value) in [(0, first), (word, second)] {
            let target = Target { offset: Value::int(offset), ..heap.start_of(pair.term) };
            heap.store(&mut self.state, target, word, self.executor.trace.stamped(value), false);
        }
        pair
    }

    /// Writes a result in its place.
    fn deliver(&mut self, place: Given, value: Value) -> Result<(), Halt> {
        let heap = &self.executor.heap;
        let pair = heap.resource(value.term).filter(|it| it.role == Role::Bundle).and_then(|it| it.size?.constant());
        let (bytes, value) = (pair.unwrap_or(heap.word()), self.executor.trace.stamped(value));
        match self.reach(place, Value::int(1), Mode::Write)? {
            Some(target) => self.executor.heap.store(&mut self.state, target, bytes, value, false),
            None => self.executor.heap.escape(&mut self.state, value),
        }
        Ok(())
    }

    /// The place that a pointer leads to, with no check.
    fn place(&mut self, pointer: Value, field: Field) -> Option<Target> {
        let heap = &mut self.executor.heap;
        let target = heap
            .target(&self.state, pointer)
            .filter(|it| pointer.constant().is_none() && !self.state.is_released(it.base))?;
        let is_near = target.offset.constant().is_none_or(|offset| offset.abs() < 1 << 40);
        is_near.then_some(Target { field: heap.field_in(target.base, field), ..target })
    }

    /// Reads a word, which is unknown if it has not been set.
    fn word_at(&mut self, target: Option<Target>, traits: Traits) -> Value {
        let heap = &mut self.executor.heap;
        let value = target.map(|target| heap.load(&mut self.state, target, heap.word(), traits, false));
        let value = value.filter(|value| !value.is_uninitialised());
        value.map(|value| heap.resolve(&self.state, value)).unwrap_or_else(|| heap.terms.fresh(Kind::Fresh, traits))
    }

    /// Whether an `optional` or an `expected` has a value. The flag follows the value in both libraries.
    fn flag(&mut self, (object, operand): Given) -> Result<Value, Halt> {
        let whole = self.library().map(|function| function.object).unwrap_or_default();
        let last = if whole.bytes == whole.size() { whole.align } else { 1 };
        let at = whole.bytes.saturating_sub(last) as i64;
        let target = self.reach((object.plus(at), operand), Value::int(1), Mode::Read)?;
        let (heap, traits) = (&mut self.executor.heap, Traits::within(Range::BOOL));
        let flag = target.map(|target| {
            let target = Target { field: heap.field_in(target.base, ANY), ..target };
            heap.load(&mut self.state, target, 1, traits, false)
        });
        let flag = flag.filter(|flag| !flag.is_uninitialised());
        Ok(flag.unwrap_or_else(|| heap.terms.fresh(Kind::Fresh, traits)))
    }
}
