//! Holds an array inside a struct to its own length.
//!
//! An array that ends its struct may be longer than it is declared, and is held only to its start. Nor is a pointer held once it has been cast or
//! moved backwards, as `container_of` does.

use super::paths::Path;
use crate::access::{Access, bulk};
use crate::address::{self, Kind, Offset, Step};
use crate::context::{Context, Variable};
use crate::library::Written;
use crate::marker::Marker;
use crate::origin::Origin;
use coretrace_abi::event::Storage;
use coretrace_abi::layout::outside;
use coretrace_llvm::edit::{Builder, Convention};
use coretrace_llvm::read::{IntPredicate, Node, Opcode, Shape, Tag, Type, Value};
use rustc_hash::FxHashMap;

/// The length of an array that ends its struct.
const ENDLESS: u64 = 1 << 62;

/// A field that a path goes into, and the offset within it.
struct Crossing<'m> {
    record: Type<'m>,
    number: u32,
    offset: Offset<'m>,
    /// It ends its struct.
    is_tail: bool,
}

pub struct Fields<'c, 'm> {
    context: &'c Context<'m>,
    /// The structs of the debug information, by name. They are gathered when first needed.
    declared: Option<FxHashMap<String, Vec<Node<'m>>>>,
    descriptions: FxHashMap<(Type<'m>, u32, u8), Value<'m>>,
}

impl<'c, 'm> Fields<'c, 'm> {
    pub fn new(context: &'c Context<'m>) -> Self {
        Self { context, declared: None, descriptions: FxHashMap::default() }
    }

    pub fn hold(&mut self, path: &Path<'m>, origin: Option<Origin<'m>>, access: &Access<'m>) {
        let at = self.context.before(access.instruction);
        // `memset(&s.array[1], …)` runs along the array, but `memset(&s.array, …)` may mean all that follows.
        let whole = bulk(access.instruction).is_some();
        for crossing in self.crossings(path, whole, false) {
            self.place(&at, &crossing, origin, access.pointer, || at.to_word(access.size), access.write);
        }
    }

    /// Checks what a library function wrote, which for most is known only afterwards.
    pub fn hold_call(&mut self, path: &Path<'m>, call: Value<'m>, pointer: Value<'m>, written: Written) {
        if call.opcode() != Some(Opcode::LLVMCall) || call.is_must_tail() {
            return;
        }
        let (context, unit) = (self.context, self.context.unit);
        let text = matches!(written, Written::String | Written::Printed(_)) || call.callee().name().starts_with("st");
        for crossing in self.crossings(path, true, text) {
            let at = if let Written::Argument(_) = written { context.before(call) } else { context.after(call) };
            let argument = |index| at.to_word(call.operand(index));
            let count = |extra| {
                let result = at.to_int(call, 64, true);
                at.select(
                    at.compare(IntPredicate::LLVMIntSLT, result, unit.word(0)),
                    unit.word(0),
                    at.add(result, unit.word(extra)),
                )
            };
            let size = || match written {
                Written::Argument(index) => argument(index),
                Written::Result(each) => at.mul(count(0), each.map_or(unit.word(1), argument)),
                Written::Printed(None) => count(1),
                Written::Printed(Some(limit)) => {
                    let (count, limit) = (count(1), argument(limit));
                    at.select(at.compare(IntPredicate::LLVMIntULT, count, limit), count, limit)
                }
                Written::String => {
                    let failed = at.compare(IntPredicate::LLVMIntEQ, at.to_word(call), unit.word(0));
                    let length =
                        at.call("strlen", Convention::C, unit.int(64), &[at.select(failed, context.text(""), pointer)]);
                    at.select(failed, unit.word(0), at.add(length, unit.word(1)))
                }
            };
            // A program may declare a function of the same name as it likes.
            if call.ty().shape() != Shape::Void || matches!(written, Written::Argument(_)) {
                self.place(&at, &crossing, Origin::of(unit, path.root), pointer, size, true);
            }
        }
    }

    fn place(
        &mut self,
        at: &Builder<'m>,
        crossing: &Crossing<'m>,
        origin: Option<Origin<'m>>,
        pointer: Value<'m>,
        size: impl FnOnce() -> Value<'m>,
        write: bool,
    ) {
        let (context, unit, size) = (self.context, self.context.unit, size());
        let declared = unit.size_of(crossing.record.field(crossing.number));
        let extent = if crossing.is_tail { ENDLESS } else { declared };
        if crossing
            .offset
            .fixed()
            .zip(size.as_int())
            .is_some_and(|(offset, size)| address::fits(offset, size as u64, extent))
        {
            return;
        }
        let storage = origin.map(|origin| origin.storage).filter(|&storage| storage != Storage::Heap);
        let variable = self.description(crossing, storage.unwrap_or(Storage::Unknown), declared);
        let kind = unit.word(outside::FIELD | if write { outside::WRITE } else { 0 });
        let pointer = if storage.is_some() { context.null() } else { pointer };
        Marker { offset: crossing.offset.build(at), size, extent: unit.word(extent), kind, variable, pointer }
            .place(context, at);
    }

    /// The bounded arrays that a path goes into and stays in. `whole` is for a range of bytes, and `text` for a string.
    fn crossings(&mut self, path: &Path<'m>, whole: bool, text: bool) -> Vec<Crossing<'m>> {
        let steps = &path.steps[..];
        let typed = steps.iter().enumerate().filter_map(|(place, step)| {
            let (Kind::Field { record, number }, rest) = (step.kind, &steps[place + 1..]) else { return None };
            let enters = !rest.is_empty() || text || !whole;
            let is_tail = !self.is_bounded(record, number);
            let is_held =
                enters && stays_inside(step.reaches, rest) && (!is_tail || self.may_precede_tail(record, number, rest));
            is_held.then(|| Crossing { record, number, offset: Offset::of(rest), is_tail })
        });
        let mut crossings: Vec<_> = typed.collect();
        if crossings.is_empty() && path.root.is_variable() {
            crossings.extend(self.in_global(path, text));
        }
        crossings
    }

    /// Constant steps into a global are folded away, and so its own type must say which field they reach.
    fn in_global(&mut self, path: &Path<'m>, text: bool) -> Option<Crossing<'m>> {
        let (unit, steps) = (self.context.unit, &path.steps[..]);
        let subscript =
            steps.iter().position(|step| step.kind == Kind::Pointer && step.reaches.is_array() && step.index.is_zero());
        let (before, rest) = steps.split_at(subscript.or(text.then_some(steps.len()))?);
        let (mut ty, mut offset) = (path.root.content_type(), u64::try_from(Offset::of(before).fixed()?).ok()?);
        loop {
            match ty.shape() {
                Shape::Array { element, .. } => (ty, offset) = (element, offset.checked_rem(unit.size_of(element))?),
                Shape::Struct { fields } => {
                    let (record, number) =
                        (ty, (0..fields).rev().find(|&number| unit.offset_of(ty, number) <= offset)?);
                    (ty, offset) = (record.field(number), offset - unit.offset_of(record, number));
                    let found = match rest.first() {
                        Some(subscript) => offset == 0 && subscript.reaches == ty && stays_inside(ty, rest),
                        None => {
                            record.name().is_some()
                                && matches!(ty.shape(), Shape::Array { element, .. } if element == unit.int(8))
                        }
                    };
                    if found {
                        let offset = if rest.is_empty() {
                            Offset { terms: Vec::new(), constant: offset as i64 }
                        } else {
                            Offset::of(rest)
                        };
                        return self.is_bounded(record, number).then_some(Crossing {
                            record,
                            number,
                            offset,
                            is_tail: false,
                        });
                    }
                }
                _ => return None,
            }
        }
    }

    /// Whether steps subscript an array that ends its struct, with an index that may be negative.
    fn may_precede_tail(&mut self, record: Type<'m>, number: u32, steps: &[Step<'m>]) -> bool {
        let Shape::Array { count, .. } = record.field(number).shape() else { return false };
        let subscripts = |step: &Step| step.kind != Kind::Pointer || step.index.is_zero();
        let may_be_negative =
            |step: &Step| step.index.as_int().map_or(step.index.opcode() != Some(Opcode::LLVMZExt), i64::is_negative);
        steps.iter().all(subscripts)
            && steps.iter().any(may_be_negative)
            && !is_union(record)
            // An array of length 0 only marks a place, and may be there to count back from.
            && (count > 0 || self.is_flexible(record, number))
    }

    fn is_flexible(&mut self, record: Type<'m>, number: u32) -> bool {
        self.member(record, number, 0).and_then(Node::base).is_some_and(Node::is_flexible_array)
    }

    /// Whether a field is an array with another field after it.
    fn is_bounded(&mut self, record: Type<'m>, number: u32) -> bool {
        let unit = self.context.unit;
        let (Shape::Struct { fields }, Shape::Array { count: count @ 1.., .. }) =
            (record.shape(), record.field(number).shape())
        else {
            return false;
        };
        if is_union(record) {
            return false;
        }
        // The compiler may end a struct with an array of bytes as padding.
        let last = record.field(fields - 1);
        let bytes = matches!(last.shape(), Shape::Array { element, count: 1.. } if element == unit.int(8));
        let padding = bytes && (count == 1 || record.is_packed() && unit.size_of(last) < 8);
        let mut later = number + 1..fields - u32::from(padding);
        // A member of no size only marks a place, unless it is a flexible array: then that is the tail.
        later.any(|next| unit.size_of(record.field(next)) != 0 || count > 1 && self.is_flexible(record, next))
    }

    fn description(&mut self, crossing: &Crossing<'m>, storage: Storage, size: u64) -> Value<'m> {
        let (context, key) = (self.context, (crossing.record, crossing.number, storage as u8));
        if let Some(&known) = self.descriptions.get(&key) {
            return known;
        }
        let name =
            self.member(crossing.record, crossing.number, size).map(|it| it.name().into_owned()).unwrap_or_default();
        let variable = Variable { name, function: None, declaration: None, place: context.unit.word(0), size, storage };
        *self.descriptions.entry(key).or_insert(context.table(context.record(&variable)))
    }

    fn member(&mut self, record: Type<'m>, number: u32, size: u64) -> Option<Node<'m>> {
        let unit = self.context.unit;
        let plain = |name: &str| name.split('<').next().unwrap_or_default().to_owned();
        let declared = self.declared.get_or_insert_with(|| {
            let mut declared = FxHashMap::<_, Vec<_>>::default();
            for node in unit.source_types() {
                let record = if node.tag() == Tag::Typedef { node.base() } else { Some(node) };
                declared
                    .entry(plain(&node.name()))
                    .or_default()
                    .extend(record.filter(|record| record.tag() == Tag::Struct));
            }
            declared
        });
        // As in `struct.ns::Name.12`.
        let name = record.name()?;
        let name = plain(name.split('.').nth(1)?.rsplit("::").next()?);
        let members = declared.get(&name)?.iter().flat_map(|record| record.elements());
        members
            .filter(|it| it.tag() == Tag::Member)
            .find(|it| it.offset() == Some(unit.offset_of(record, number)) && it.size() == size)
    }
}

/// Whether steps from a value of type `ty` go only by its own types, and never backwards by pointer arithmetic.
fn stays_inside<'m>(mut ty: Type<'m>, steps: &[Step<'m>]) -> bool {
    steps.iter().all(|step| {
        let same = step.reaches == ty || step.kind != Kind::Pointer;
        let back = step.kind == Kind::Pointer
            && (step.index.as_int().is_some_and(|index| index < 0) || is_negation(step.index));
        ty = step.reaches;
        same && !back
    })
}

fn is_union(record: Type) -> bool {
    record.name().is_some_and(|name| name.starts_with("union."))
}

fn is_negation(index: Value) -> bool {
    index.opcode() == Some(Opcode::LLVMSub) && index.operand(0).is_zero()
}
