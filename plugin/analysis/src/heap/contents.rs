//! Reading and writing memory. Whether an access is allowed is settled before it comes here.

use super::object::{Cell, Cells, Content, FAR, INITIAL, Object, Text, Unknown};
use super::state::{Marks, State};
use super::{Heap, Role};
use crate::domain::{Kind, Range, Stamp, Term, Traits, Value, Version};
use coretrace_ir::{Initializer, Linkage};

/// A place in an object.
#[derive(Clone, Copy)]
pub struct Target {
    pub base: Term,
    pub offset: Value,
    /// The bytes that an access through this pointer can touch.
    pub limits: Range,
}

impl<'a> Heap<'a> {
    /// The cells of `start..end`, none of them ambient.
    pub fn cells(&self, state: &State, base: Term, start: i64, end: i64) -> Cells {
        let mut cells = match state.object(base) {
            Some(object) => object.read(start, end),
            None => self.untouched(base).read(start, end),
        };
        for cell in cells.iter_mut().filter(|cell| matches!(cell.content, Content::Ambient)) {
            cell.content = Content::unknown(base, state.epoch, self.terms.traits(base).taint);
        }
        cells
    }

    /// A version that changes whenever anything in the object may have.
    pub fn version_of(&self, state: &State, base: Term) -> Version {
        match state.object(base) {
            _ if self.is_unchanging(base) => INITIAL,
            Some(object) if matches!(object.rest, Content::Ambient) => object.changed.max(state.epoch),
            Some(object) => object.changed,
            None => state.epoch,
        }
    }

    /// The bytes that an access of up to `bytes` may touch.
    pub fn extent(&self, state: &State, target: Target, bytes: i64) -> (i64, i64) {
        let range = self.range(state, target.offset);
        let clamp = |offset: i64| offset.clamp(target.limits.low, target.limits.high);
        (clamp(range.low), clamp(range.high.saturating_add(bytes)))
    }

    pub fn initializer(&self, unknown: Unknown) -> Option<&'a Initializer> {
        let entity = self.entity(unknown.origin).filter(|_| unknown.version == INITIAL)?;
        self.program.definition(entity)?.initializer.as_ref()
    }

    fn byte(&self, content: Content, offset: i64) -> Option<u8> {
        match content {
            Content::Value { value, at, bytes, float } => {
                let index = offset.wrapping_sub(at).rem_euclid(bytes.into());
                let index = if self.platform.big_endian { i64::from(bytes) - 1 - index } else { index };
                value.constant().filter(|&bits| !float || bits == 0).map(|bits| (bits >> (8 * index).min(63)) as u8)
            }
            Content::Unknown(unknown) => {
                let (data, at) = (self.initializer(unknown)?, u64::try_from(offset.wrapping_add(unknown.shift)).ok()?);
                let nearest = data.addresses[..data.addresses.partition_point(|address| address.at <= at)].last();
                let is_stated = !data.partial || at < data.bytes.len() as u64;
                let is_plain = is_stated && nearest.is_none_or(|address| address.at + self.word() as u64 <= at);
                is_plain.then(|| data.bytes.get(at as usize).copied().unwrap_or(0))
            }
            _ => None,
        }
    }

    /// The unsigned number that these cells spell, if all of their bytes are known.
    pub fn spelled(&self, cells: &[Cell]) -> Option<i64> {
        let big_endian = self.platform.big_endian;
        let mut bytes =
            cells.iter().flat_map(|cell| (cell.start..cell.end).map(|offset| (cell.content, offset))).zip(0..8);
        bytes.try_fold(0_i64, |number, ((content, offset), index)| {
            let byte = i64::from(self.byte(content, offset)?);
            Some(if big_endian { number << 8 | byte } else { number | byte << (8 * index) })
        })
    }

    /// Reads a scalar. `traits` are those of an unknown one.
    pub fn load(&mut self, state: &mut State, target: Target, bytes: i64, traits: Traits, float: bool) -> Value {
        let Some(offset) = target.offset.constant() else { return self.load_anywhere(state, target, bytes, traits) };
        let cells = self.cells(state, target.base, offset, offset + bytes);
        if let Some(since) = all_uninitialised(&cells) {
            return Value::uninitialised(since);
        }
        match cells[0].content {
            _ if cells.len() > 1 => {}
            Content::Value { value, at, bytes: stored, float: is_float } if is_float == float => {
                let fits = i64::from(stored) == bytes || i64::from(stored) > bytes && !self.platform.big_endian;
                if fits && offset.wrapping_sub(at) % i64::from(stored) == 0 {
                    return value;
                }
            }
            Content::Unknown(unknown) => {
                let at = offset.wrapping_add(unknown.shift);
                return self.load_initial(unknown, &cells, at, traits, float).unwrap_or_else(|| {
                    let kind = Kind::Load {
                        base: unknown.origin,
                        offset: Value::int(at),
                        bytes: bytes as u8,
                        version: unknown.version,
                    };
                    self.terms.atom(kind, Traits { taint: unknown.taint, imprecise: unknown.imprecise, ..traits })
                });
            }
            _ => {}
        }
        match self.spelled(&cells).filter(|&number| bytes <= 8 && (!float || number == 0)) {
            Some(number) => Value::int(number).tagged(cells[0].content.value().map_or(0, |value| value.tag)),
            None => self.load_anywhere(state, target, bytes, traits),
        }
    }

    fn load_initial(
        &mut self,
        unknown: Unknown,
        cells: &[Cell],
        at: i64,
        traits: Traits,
        float: bool,
    ) -> Option<Value> {
        let (data, owner) = (self.initializer(unknown)?, self.entity(unknown.origin)?);
        if let Ok(index) = data.addresses.binary_search_by_key(&(at as u64), |address| address.at) {
            let address = data.addresses[index];
            return Some(self.entity_address(self.program.resolve(owner, address.symbol)).plus(address.offset));
        }
        let number = self.spelled(cells).filter(|_| cells[0].end - cells[0].start <= 8)?;
        // A library's exported pointer may be set by a program that is not here.
        let symbol = self.program.entities[owner].symbol;
        let is_settled = symbol.linkage == Linkage::Internal || symbol.global().is_some_and(|global| global.constant);
        match cells[0].end - cells[0].start {
            _ if traits.pointer && !is_settled => None,
            4 if float => Some(Value::int(f64::from(f32::from_bits(number as u32)).to_bits() as i64)),
            _ => Some(Value::int(number)),
        }
    }

    fn load_anywhere(&mut self, state: &mut State, target: Target, bytes: i64, traits: Traits) -> Value {
        let recent = state.object(target.base).and_then(|object| object.recent);
        if let Some((_, _, value)) = recent.filter(|recent| (recent.0, recent.1) == (target.offset, bytes)) {
            return value;
        }
        let (start, end) = self.extent(state, target, bytes);
        let cells = self.cells(state, target.base, start, end);
        if let Some(since) = all_uninitialised(&cells) {
            return Value::uninitialised(since);
        }
        if let Some(uniform) = uniform(&cells, target.offset, bytes) {
            return uniform;
        }
        // The pointer that comes out could be any of those in here, and the path no longer knows which it holds.
        cells.iter().filter_map(|cell| cell.content.value()).for_each(|value| self.escape(state, value));
        let taint = cells.iter().map(|cell| self.taint_of(cell)).min().unwrap_or(0);
        let version = self.version_of(state, target.base);
        let kind = Kind::Load { base: target.base, offset: target.offset, bytes: bytes as u8, version };
        self.terms.atom(kind, Traits { taint, imprecise: self.is_local(target.base) && taint == 0, ..traits })
    }

    /// When a cell's contents entered from outside, or 0.
    pub fn taint_of(&self, cell: &Cell) -> Stamp {
        match cell.content {
            Content::Unknown(unknown) => unknown.taint,
            Content::Value { value, .. } => self.terms.traits(value.term).taint,
            _ => 0,
        }
    }

    /// The object, for a write that the function's caller may have to know of.
    pub fn object_to_write<'s>(&self, state: &'s mut State, base: Term) -> &'s mut Object {
        match *self.terms.kind(base) {
            Kind::Slot(_) | Kind::Resource(_) => {}
            Kind::Parameter(index) => state.marks.written |= Marks::bit(index),
            _ => state.marks.clobbered = true,
        }
        self.object_mut(state, base)
    }

    pub fn put(&mut self, state: &mut State, base: Term, start: i64, end: i64, content: Content) {
        self.evict_cells(state, base);
        let written = self.next_version();
        let object = self.object_to_write(state, base);
        object.write(Cell { start, end, content, written });
        let (escaped, value) = (object.escaped, content.value().filter(|value| value.constant().is_none()));
        match value {
            Some(value) if escaped => self.escape(state, value),
            Some(value) if !matches!(self.terms.kind(base), Kind::Slot(_)) => self.keep_parameters(state, value),
            _ => {}
        }
    }

    pub fn store(&mut self, state: &mut State, target: Target, bytes: i64, value: Value, float: bool) {
        if self.resource(value.term).is_some_and(|resource| resource.role == Role::Bundle) {
            return self.copy(state, target, self.start_of(value.term), Value::int(bytes));
        }
        let Some(offset) = target.offset.constant().filter(|_| bytes <= 16) else {
            self.havoc_range(state, target, Value::int(bytes), 0);
            self.escape(state, value);
            self.object_mut(state, target.base).recent = Some((target.offset, bytes, value));
            return;
        };
        let content = match value.is_uninitialised() {
            true => Content::Uninitialised(value.tag),
            false => Content::Value { value, at: offset, bytes: bytes as u8, float },
        };
        self.put(state, target.base, offset, offset + bytes, content);
    }

    /// Writes unknown bytes, which are outside input if `input` is not 0.
    pub fn havoc_range(&mut self, state: &mut State, target: Target, bytes: Value, mut taint: Stamp) {
        let most = Some(self.range(state, bytes)).filter(|range| range.low >= 0).map_or(FAR, |range| range.high);
        let (start, end) = self.extent(state, target, most);
        if target.offset.constant().is_none() || bytes.constant().is_none() {
            // Some of what was there may still be.
            for cell in self.cells(state, target.base, start, end) {
                taint = taint.max(if target.offset.constant().is_none() { self.taint_of(&cell) } else { 0 });
                cell.content.value().into_iter().for_each(|value| self.escape(state, value));
            }
        }
        let content = Content::unknown(target.base, self.next_version(), taint);
        self.put(state, target.base, start, end, content);
    }

    /// Writes `bytes` of copies of a value that is `unit` bytes wide.
    pub fn fill(&mut self, state: &mut State, target: Target, value: Value, unit: i64, bytes: Value) {
        let is_whole = target.offset == Value::ZERO && self.size(target.base) == Some(bytes);
        let end = bytes.constant().or(is_whole.then_some(FAR));
        let (Some(start), Some(length), Some(_)) = (target.offset.constant(), end, value.constant()) else {
            return self.havoc_range(state, target, bytes, 0);
        };
        let content = Content::Value { value, at: start, bytes: unit as u8, float: false };
        self.put(state, target.base, start, start + length.clamp(0, FAR), content);
    }

    pub fn copy(&mut self, state: &mut State, to: Target, from: Target, bytes: Value) {
        let text = self.text_copied(state, to, from, bytes);
        match (to.offset.constant(), from.offset.constant(), bytes.constant().filter(|bytes| (0..FAR).contains(bytes)))
        {
            (Some(to_start), Some(from_start), Some(length)) => {
                let distance = to_start - from_start;
                for cell in self.cells(state, from.base, from_start, from_start + length) {
                    self.put(state, to.base, cell.start + distance, cell.end + distance, cell.content.moved(distance));
                }
            }
            _ => {
                let (start, end) = self.extent(state, from, self.range(state, bytes).high);
                let cells = self.cells(state, from.base, start, end);
                cells.iter().filter_map(|cell| cell.content.value()).for_each(|value| self.escape(state, value));
                let taint = cells.iter().map(|cell| self.taint_of(cell)).max().unwrap_or(0);
                self.havoc_range(state, to, bytes, taint);
            }
        }
        if text.is_some() {
            self.object_mut(state, to.base).text = text;
        }
    }

    /// Where the string in the destination will end, if a copy takes a whole string of symbolic length.
    fn text_copied(&mut self, state: &mut State, to: Target, from: Target, bytes: Value) -> Option<Text> {
        let measured = self.terms.parts(bytes).into_iter().find(|part| {
            matches!(*self.terms.kind(part.0), Kind::Length { base, offset, version }
                if (base, offset, version) == (from.base, from.offset, self.version_of(state, base)))
        });
        let source =
            state.object(from.base).and_then(|object| object.text).filter(|text| Value::int(text.start) == from.offset);
        let (length, unit) = match (source, measured) {
            (Some(text), _) => (text.end.plus(-text.start), text.unit),
            (_, Some((atom, unit))) if unit > 0 => (self.terms.scale(Value::of(atom), unit), unit),
            _ => return None,
        };
        let spare = self.terms.subtract(bytes, length);
        let start = to.offset.constant()?;
        let end = self.terms.add(to.offset, length);
        (state.constraints.tight_range(&self.terms, spare).low >= unit).then_some(Text { start, end, unit })
    }

    pub fn start_of(&self, base: Term) -> Target {
        Target { base, offset: Value::ZERO, limits: Range::new(0, FAR) }
    }

    /// A copy of some bytes, to be passed around as one value.
    pub fn bundle(&mut self, state: &mut State, from: Option<Target>, bytes: i64, made: Stamp) -> Value {
        let size = Value::int(bytes);
        let bundle = self.create(state, Role::Bundle, from.map(|_| size), Traits::OBJECT, made);
        if let Some(from) = from {
            self.copy(state, self.start_of(bundle.term), from, size);
        }
        bundle
    }
}

fn all_uninitialised(cells: &[Cell]) -> Option<Stamp> {
    cells.iter().map(|cell| cell.content.uninitialised_since()).min()?
}

/// The constant that a load at this offset gives, wherever in the cells it falls.
fn uniform(cells: &[Cell], offset: Value, bytes: i64) -> Option<Value> {
    let first = cells.first()?.content.value().filter(|value| value.constant().is_some())?;
    let is_aligned = |cell: &Cell| {
        matches!(cell.content, Content::Value { at, bytes: width, .. }
            if i64::from(width) == bytes && offset.scale % bytes == 0 && offset.offset.wrapping_sub(at) % bytes == 0)
    };
    cells
        .iter()
        .all(|cell| cell.content.value() == Some(first) && (first == Value::ZERO || is_aligned(cell)))
        .then_some(first)
}
