//! Reading and writing memory. Whether an access is allowed is settled before it comes here.

use super::havoc::{Epoch, Havocs, Moment};
use super::object::{Cell, Cells, Content, FAR, INITIAL, Object, Text, Unknown};
use super::state::State;
use super::{Fate, Heap, Role};
use crate::domain::{Entry, Kind, Origin, Range, Stamp, Term, Traits, Value, Version};
use crate::program::{ANY, BARE, Field, Footprint};
use coretrace_ir::{Initializer, Linkage};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

/// A place in an object.
#[derive(Clone, Copy)]
pub struct Target {
    pub base: Term,
    pub offset: Value,
    /// The bytes that an access through this pointer can touch.
    pub limits: Range,
    pub field: Field,
}

/// A write whose offset or size is symbolic. A caller that knows them can make it exactly.
#[derive(Clone, Copy)]
pub struct Write {
    pub offset: Value,
    pub bytes: Value,
    pub how: How<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum How<V> {
    Unknown,
    /// With copies of a value of so many bytes.
    Fill(V, u8),
    /// From this address.
    Copy(V),
}

impl<'a> Heap<'a> {
    /// The cells of `start..end` as they are now, none of them ambient.
    pub fn cells(&self, state: &State, Target { base, field, .. }: Target, start: i64, end: i64) -> Cells {
        match state.object(base) {
            Some(object) => self.current(state, base, object, field, start, end),
            None => self.current(state, base, &self.untouched(base), field, start, end),
        }
    }

    pub(super) fn current(
        &self,
        state: &State,
        base: Term,
        object: &Object,
        field: Field,
        start: i64,
        end: i64,
    ) -> Cells {
        let mut cells = object.read(start, end);
        if self.is_local(base) && object.escaped == 0 && object.rest != Content::Ambient || self.is_unchanging(base) {
            return cells;
        }
        let (field, traits) = (self.field_in(base, field), self.terms.traits(base));
        let (last, entry) = self.havocs.last(self.epoch_of(state, base), field);
        let ambient =
            Unknown { origin: base, shift: 0, version: last.version, taint: traits.taint, imprecise: false, entry };
        // Code that is taken to leave a released member alone leaves the flags beside it alone too.
        let is_left_alone = |cell: &Cell| {
            let is_dangling = |it: &Cell| {
                it.content.value().is_some_and(|it| state.is_released(it.term)) && self.is_pinned(state, it)
            };
            self.is_pinned(state, cell)
                || cell.content.value().is_some_and(|it| it.constant().is_some())
                    && object.cells.iter().any(is_dangling)
        };
        for cell in &mut cells {
            let since = cell.written.max(object.escaped);
            let is_rewritten = || self.havocs.last_known(state.epoch, field).is_some_and(|known| known.time > since);
            if cell.content == Content::Ambient {
                cell.content = Content::Unknown(Unknown { entry: entry.max(traits.entry), ..ambient });
            } else if last.time > since && (!is_left_alone(cell) || is_rewritten()) {
                cell.content = Content::Unknown(Unknown { version: last.version + 1, entry: Entry::No, ..ambient });
            }
        }
        cells
    }

    /// The latest call that can have reached the object.
    pub fn epoch_of(&self, state: &State, base: Term) -> Epoch {
        match *self.terms.kind(base) {
            Kind::Parameter(index @ ..64)
                if (self.exclusive & !state.kept) >> index & 1 != 0 && !self.fates.contains(&(base, Fate::Written)) =>
            {
                Havocs::START
            }
            _ => state.epoch,
        }
    }

    /// When a call last may have changed the field, if it can reach the object at all.
    fn last_havoc(&self, state: &State, base: Term, field: Field) -> Option<Moment> {
        let escaped = state.object(base).map_or(0, |object| object.escaped);
        let last = self.havocs.last(self.epoch_of(state, base), self.field_in(base, field)).0;
        (!self.is_local(base) || escaped != 0 && last.time > escaped).then_some(last)
    }

    /// A version that changes whenever anything of that class in the object may have.
    pub fn version_of(&self, state: &State, base: Term, field: Field) -> Version {
        if self.is_unchanging(base) {
            return INITIAL;
        }
        let changed = state.object(base).map_or(0, |object| object.changed);
        self.last_havoc(state, base, field).map_or(changed, |last| last.version.max(changed))
    }

    /// The object, unless a call may have changed it since the path last did.
    pub fn settled<'s>(&self, state: &'s State, base: Term) -> Option<&'s Object> {
        state
            .object(base)
            .filter(|object| self.last_havoc(state, base, BARE).is_none_or(|it| it.time <= object.changed))
    }

    /// The traits of what is read from the caller's memory.
    pub fn traits_below(&self, base: Term, offset: Value, entry: Entry, field: Field, traits: Traits) -> Traits {
        let depth = self.terms.traits(base).depth.saturating_add(1);
        let index = Some(self.terms.entry(offset)).filter(|&index| index != Entry::Counted).unwrap_or(Entry::No);
        let entry = if depth > self.budget.access_path { Entry::No } else { entry.max(index) };
        Traits { entry, depth, field, ..traits }
    }

    /// How far these cells are what the object held on entry.
    pub fn entry_of(&self, base: Term, cells: &[Cell]) -> Entry {
        match cells {
            _ if self.is_unchanging(base) => Entry::Exact,
            [Cell { content: Content::Unknown(unknown), .. }] if (unknown.origin, unknown.shift) == (base, 0) => {
                unknown.entry
            }
            _ => Entry::No,
        }
    }

    /// A call that may have changed a field may also have released what it held.
    fn drop_rewritten(&mut self, state: &mut State, target: Target, start: i64, end: i64) {
        let Some(object) = state.object(target.base).filter(|_| !self.is_local(target.base)) else { return };
        if self.havocs.last(state.epoch, ANY).0.time == 0 {
            return;
        }
        let is_replaced = |cell: &&Cell| {
            let field = self.field_in(target.base, target.field);
            cell.content.value().is_some_and(|value| self.is_tracked(value))
                && self.current(state, target.base, object, field, cell.start, cell.end)[0].content != cell.content
        };
        let cells = object.overlapping(start, end).iter().filter(is_replaced);
        let lost: SmallVec<[Value; 2]> = cells.filter_map(|cell| cell.content.value()).collect();
        lost.into_iter().for_each(|value| self.escape(state, value));
    }

    /// Lets go of what some bytes hold, before they are overwritten by code that may know of another owner.
    pub fn abandon(&mut self, state: &mut State, target: Target, bytes: i64) {
        let Some((object, start)) = state.object(target.base).zip(target.offset.constant()) else { return };
        let cells = object.overlapping(start, start.saturating_add(bytes)).iter();
        let held: SmallVec<[Value; 2]> = cells.filter_map(|cell| cell.content.value()).collect();
        let is_own =
            |heap: &Self, value: Value| !matches!(heap.terms.kind(value.term), Kind::Load { .. } | Kind::Parameter(_));
        for value in held {
            if is_own(self, value) && !state.is_released(value.term) {
                self.escape(state, value);
            }
        }
    }

    /// The bytes that an access of up to `bytes` may touch.
    pub fn extent(&self, state: &State, target: Target, bytes: i64) -> (i64, i64) {
        let mut range = self.range(state, target.offset);
        // A size of which nothing is known is not negative, so the header before an array stays as it is.
        let is_size = |&(atom, by): &(Term, i64)| {
            by > 0 && !self.terms.traits(atom).imprecise && !self.terms.traits(atom).pointer
        };
        if range.low == i64::MIN && target.offset.offset > 0 && self.terms.parts(target.offset).iter().all(is_size) {
            range.low = target.offset.offset.min(range.high);
        }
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
        self.drop_rewritten(state, target, offset, offset + bytes);
        let cells = self.cells(state, target, offset, offset + bytes);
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
                return self.load_unknown(unknown, &Cell { field: target.field, ..cells[0] }, traits, float);
            }
            _ => {}
        }
        match self.spelled(&cells).filter(|&number| bytes <= 8 && (!float || number == 0)) {
            Some(number) => Value::int(number).tagged(cells[0].content.value().map_or(0, |value| value.tag)),
            None => self.load_anywhere(state, target, bytes, traits),
        }
    }

    pub(super) fn load_unknown(&mut self, unknown: Unknown, cell: &Cell, traits: Traits, float: bool) -> Value {
        let Unknown { origin, shift, version, taint, imprecise, entry } = unknown;
        let (at, bytes) = (cell.start.wrapping_add(shift), (cell.end - cell.start) as u8);
        self.load_initial(unknown, std::slice::from_ref(cell), at, traits, float).unwrap_or_else(|| {
            let traits = self.traits_below(origin, Value::ZERO, entry, cell.field, traits);
            let kind = Kind::Load { base: origin, offset: Value::int(at), bytes, version };
            self.terms.atom(kind, Traits { taint, imprecise, ..traits })
        })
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

    /// When a cell's contents entered from outside, or 0.
    pub fn taint_of(&self, cell: &Cell) -> Stamp {
        match cell.content {
            Content::Unknown(unknown) => unknown.taint,
            Content::Value { value, .. } => self.terms.traits(value.term).taint,
            _ => 0,
        }
    }

    fn load_anywhere(&mut self, state: &mut State, target: Target, bytes: i64, traits: Traits) -> Value {
        let Target { base, offset, field, .. } = target;
        let recent = self.settled(state, base).and_then(|object| object.recent);
        if let Some((_, _, value)) = recent.filter(|recent| (recent.0, recent.1) == (offset, bytes)) {
            return value;
        }
        let (start, end) = self.extent(state, target, bytes);
        let cells = self.cells(state, target, start, end);
        if let Some(since) = all_uninitialised(&cells) {
            return Value::uninitialised(since);
        }
        if let Some(uniform) = uniform(&cells, offset, bytes) {
            return uniform;
        }
        let taint = cells.iter().map(|cell| self.taint_of(cell)).min().unwrap_or(0);
        let kind = Kind::Load { base, offset, bytes: bytes as u8, version: self.version_of(state, base, field) };
        let traits = self.traits_below(base, offset, self.entry_of(base, &cells), field, traits);
        let may_be_input = taint != 0 || bytes == 1 && cells.iter().any(|cell| self.taint_of(cell) != 0);
        // The columns of a constant table go together in ways that the engine does not follow.
        let imprecise = self.is_local(base) && !may_be_input || self.is_unchanging(base) && bytes < self.word();
        let loaded = self.terms.atom(kind, Traits { taint, imprecise, ..traits });
        for cell in cells.iter().filter(|_| bytes >= 4) {
            match cell.content {
                Content::Value { value, float: false, .. } => self.add_origin(loaded, value),
                Content::Unknown(Unknown { origin, .. }) if origin != base && traits.pointer => {
                    self.derive_from(loaded.term, Origin { value: Value::of(origin), is_holder: true });
                }
                _ => {}
            }
        }
        loaded
    }

    /// The taint that is left of a cell's when its contents are forgotten.
    pub fn lasting_taint(&self, cell: &Cell) -> Stamp {
        if cell.content.value().is_some() { 0 } else { self.taint_of(cell) }
    }

    /// The object, for a write that the function's caller may have to know of.
    pub fn object_to_write<'s>(&mut self, state: &'s mut State, base: Term, field: Field) -> &'s mut Object {
        if !self.is_local(base) {
            let field = self.field_in(base, field);
            self.written.insert(field);
            if self.terms.traits(base).entry == Entry::No {
                self.modified.insert(field);
                for origin in self.origins(base).collect::<Vec<_>>() {
                    self.write_weakly(state, origin.value, &Footprint::of(field));
                }
            }
        }
        self.object_mut(state, base)
    }

    pub fn put(&mut self, state: &mut State, target: Target, start: i64, end: i64, content: Content) {
        let Target { base, field, .. } = target;
        self.evict_cells(state, base);
        self.drop_rewritten(state, target, start, end);
        let has_text = self.settled(state, base).is_some();
        self.object_to_write(state, base, field);
        let written = self.next_version();
        let object = self.object_mut(state, base);
        object.text = object.text.filter(|_| has_text);
        object.write(Cell { field, ..Cell::new(start, end, content, written) });
        // The caller is told of what is stored in its own memory. Of any other, nobody keeps track.
        let is_lost = object.escaped != 0 || !self.is_local(base) && self.terms.traits(base).entry == Entry::No;
        match content {
            Content::Value { value, float: false, .. } if is_lost && !self.links_to_itself(target, value) => {
                self.escape(state, value)
            }
            Content::Unknown(Unknown { origin, .. }) if is_lost && origin != base => self.expose(state, origin),
            _ => {}
        }
    }

    /// Whether a pointer into a block is stored in that block, as when the elements of an array are linked.
    fn links_to_itself(&self, target: Target, value: Value) -> bool {
        let block = |mut atom: Term| {
            if let [Origin { value, is_holder: false }] = *self.terms.origins(atom) {
                atom = value.term;
            }
            self.resource(atom).map(|_| atom)
        };
        self.terms.base(value).and_then(block).is_some_and(|it| Some(it) == block(target.base))
    }

    pub fn store(&mut self, state: &mut State, target: Target, bytes: i64, value: Value, float: bool) {
        if self.resource(value.term).is_some_and(|resource| resource.role == Role::Bundle) {
            return self.copy(state, target, self.start_of(value.term), Value::int(bytes));
        }
        let Some(offset) = target.offset.constant().filter(|_| bytes <= 16) else {
            let how = if value.constant().is_some() && !float { How::Fill(value, bytes as u8) } else { How::Unknown };
            let taint = if bytes == 1 { self.solver(state).taint_in(value).unwrap_or(0) } else { 0 };
            self.write_range(state, target, Value::int(bytes), taint, how);
            if !self.links_to_itself(target, value) {
                self.escape(state, value);
            }
            self.object_mut(state, target.base).recent = Some((target.offset, bytes, value));
            return;
        };
        let content = match value.is_uninitialised() {
            true => Content::Uninitialised(value.tag),
            false => Content::Value { value, at: offset, bytes: bytes as u8, float },
        };
        self.put(state, target, offset, offset + bytes, content);
        if bytes == self.word() {
            self.unlink(state, target);
        }
    }

    /// Access paths are taken not to alias, but a node's back link leads to where the node was found: after
    /// `node->prev->next = node->next`, the `head->next` that `node` was read from is no longer known.
    fn unlink(&mut self, state: &mut State, stored: Target) {
        let holder = |atom| if let Kind::Load { base, .. } = *self.terms.kind(atom) { Some(base) } else { None };
        let Some(node) = holder(stored.base) else { return };
        let Kind::Load { base, offset, bytes, .. } = *self.terms.kind(node) else { return };
        let (field, found) = (self.terms.traits(node).field, self.start_of(base));
        let may_alias = stored.field == field || stored.field == BARE && stored.offset == Value::ZERO;
        if let Some(start) = offset.constant().filter(|_| may_alias && base != stored.base && !self.is_unchanging(base))
        {
            let content = Content::unknown(base, self.next_version(), 0);
            self.put(state, Target { field, ..found }, start, start + i64::from(bytes), content);
        }
    }

    /// Writes unknown bytes, which are outside input if `taint` is not 0.
    pub fn havoc_range(&mut self, state: &mut State, target: Target, bytes: Value, taint: Stamp) {
        self.write_range(state, target, bytes, taint, How::Unknown);
    }

    /// The same, where the bytes may or may not have been written, so that what they held escapes.
    pub fn forget_range(&mut self, state: &mut State, target: Target, bytes: Value, taint: Stamp, imprecise: bool) {
        let (start, end) = self.extent(state, target, self.range(state, bytes).high.min(FAR));
        for cell in self.cells(state, target, start, end) {
            cell.content.value().into_iter().for_each(|value| self.escape(state, value));
        }
        let version = self.new_contents(false);
        let content = if imprecise { Content::imprecise } else { Content::unknown }(target.base, version, taint);
        self.put(state, target, start, end.min(FAR), content);
    }

    /// Makes what was just written count as written before the latest call.
    pub fn backdate(&mut self, state: &mut State, target: Target, bytes: i64, before: Version) {
        let (start, end) = self.extent(state, target, bytes);
        if state.object(target.base).is_some() {
            let cells = self.object_mut(state, target.base).cells.iter_mut();
            cells
                .filter(|cell| start <= cell.start && cell.end <= end)
                .for_each(|cell| cell.written = before.min(cell.written));
        }
    }

    /// What the path itself has put at a known place, if that is still there.
    pub fn stored(&self, state: &State, target: Target) -> Option<Value> {
        let start = target.offset.constant()?;
        self.cells(state, target, start, start + 1)[0].content.value()
    }

    pub fn holds_float(&self, state: &State, target: Target) -> bool {
        let cell =
            target.offset.constant().zip(state.object(target.base)).map(|(at, object)| object.read(at, at + 1)[0]);
        matches!(cell, Some(Cell { content: Content::Value { float: true, .. }, .. }))
    }

    fn write_range(&mut self, state: &mut State, target: Target, bytes: Value, mut taint: Stamp, how: How<Value>) {
        let most = Some(self.range(state, bytes)).filter(|range| range.low >= 0).map_or(FAR, |range| range.high);
        let (start, end) = self.extent(state, target, most);
        let is_exact = target.offset.constant().is_some() && bytes.constant().is_some();
        // Some of what was there may still be.
        for cell in self.cells(state, target, start, end).into_iter().filter(|_| !is_exact) {
            taint = taint.max(if target.offset.constant().is_none() { self.taint_of(&cell) } else { 0 });
            cell.content.value().into_iter().for_each(|value| self.escape(state, value));
        }
        let version = if is_exact { self.new_contents(false) } else { self.next_version() };
        // A caller cannot make it exactly if it has taken the place of an earlier one.
        let is_set = |cell: &Cell| !matches!(cell.content, Content::Ambient | Content::Uninitialised(_));
        if !is_exact && state.object(target.base).is_none_or(|it| !it.overlapping(start, end).iter().any(is_set)) {
            self.writes.insert(version, Write { offset: target.offset, bytes, how });
        }
        self.put(state, target, start, end, Content::unknown(target.base, version, taint));
    }

    /// Writes `bytes` of copies of a value that is `unit` bytes wide.
    pub fn fill(&mut self, state: &mut State, target: Target, value: Value, unit: i64, bytes: Value) {
        let target = Target { field: ANY, ..target };
        let is_whole = target.offset == Value::ZERO && self.size(target.base) == Some(bytes);
        let end = bytes.constant().or(is_whole.then_some(FAR));
        let (Some(start), Some(length), Some(_)) = (target.offset.constant(), end, value.constant()) else {
            return self.write_range(state, target, bytes, 0, How::Fill(value, unit as u8));
        };
        let content = Content::Value { value, at: start, bytes: unit as u8, float: false };
        self.put(state, target, start, start + length.clamp(0, FAR), content);
    }

    pub fn copy(&mut self, state: &mut State, to: Target, from: Target, bytes: Value) {
        let text = self.text_copied(state, to, from, bytes);
        let (to, from) = (Target { field: ANY, ..to }, Target { field: ANY, ..from });
        match (to.offset.constant(), from.offset.constant(), bytes.constant().filter(|bytes| (0..FAR).contains(bytes)))
        {
            (Some(to_start), Some(from_start), Some(length)) => {
                let distance = to_start - from_start;
                for Cell { start, end, content, field, .. } in self.cells(state, from, from_start, from_start + length)
                {
                    self.put(state, Target { field, ..to }, start + distance, end + distance, content.moved(distance));
                }
            }
            _ => {
                let (start, end) = self.extent(state, from, self.range(state, bytes).high);
                let cells = self.cells(state, from, start, end);
                cells.iter().filter_map(|cell| cell.content.value()).for_each(|value| self.escape(state, value));
                // A string holds no pointers.
                let is_string = text.is_some()
                    || self.terms.atoms(bytes).any(|it| matches!(self.terms.kind(it), Kind::Length { .. }));
                if !is_string && !self.is_local(from.base) {
                    self.expose(state, from.base);
                }
                let taint = cells.iter().map(|cell| self.taint_of(cell)).max().unwrap_or(0);
                let source = self.terms.add(Value::of(from.base), from.offset);
                let is_callers = self.entry_of(from.base, &cells) == Entry::Exact;
                self.write_range(state, to, bytes, taint, if is_callers { How::Copy(source) } else { How::Unknown });
            }
        }
        if text.is_some() {
            self.object_mut(state, to.base).text = text;
        }
    }

    /// Where the string in the destination will end, if a copy takes a whole string of symbolic length.
    fn text_copied(&mut self, state: &mut State, to: Target, from: Target, bytes: Value) -> Option<Text> {
        let measured = self.terms.parts(bytes).into_iter().find(|part| {
            matches!(*self.terms.kind(part.0), Kind::Length { base, offset, version, .. }
                if (base, offset, version) == (from.base, from.offset, self.version_of(state, base, BARE)))
        });
        let source = self
            .settled(state, from.base)
            .and_then(|object| object.text)
            .filter(|text| Value::int(text.start) == from.offset);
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
        Target { base, offset: Value::ZERO, limits: Range::new(0, FAR), field: self.field_in(base, ANY) }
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
