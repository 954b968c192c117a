//! Plans the checks of a function.
//!
//! One shadow byte says how far memory is valid from an address on. So it is loaded once for a base pointer, and then
//! answers for every constant offset from that base until the next barrier. When it does not vouch for an access, the
//! runtime looks at that very access exactly.

use crate::access::{Access, Bulk, bulk};
use crate::address::{self, Offset};
use crate::branches::{Branch, Call};
use crate::context::{Context, call, called};
use crate::marker::Marker;
use crate::order::{Epoch, Order};
use coretrace_abi::layout::{GRANULE, RUN, outside};
use coretrace_llvm::edit::Builder;
use coretrace_llvm::read::{IntPredicate, Opcode, Shape, Value};
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::ops::Range;

/// The most bytes that one shadow byte can vouch for, wherever in its granule they start.
const REACH: i64 = (RUN - GRANULE) as i64;
/// Longer copies are left to the runtime.
pub const LONGEST_INLINE: u64 = 128;
/// How many earlier checks of one base are looked through.
const REMEMBERED: usize = 64;

/// A pointer but for its constant offset, between two barriers.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Base<'m> {
    root: Value<'m>,
    terms: Vec<(Value<'m>, u64)>,
    epoch: Epoch<'m>,
}

/// Accesses from one base that run one after another, each with its offsets. One check serves them all.
struct Group<'m> {
    block: Value<'m>,
    base: Base<'m>,
    members: Vec<(Access<'m>, Range<i64>)>,
    hull: Range<i64>,
}

/// A shadow byte that has been loaded.
#[derive(Clone, Copy)]
struct Loaded<'m> {
    /// The offset from the base that it is the shadow of.
    anchor: i64,
    /// With `slack` added, it is at least `RUN` less the bytes that are valid from the anchor on.
    value: Value<'m>,
    slack: i64,
}

/// What a group leaves for the blocks that its own dominates.
struct Fact<'m> {
    block: Value<'m>,
    checked: Vec<Range<i64>>,
    loaded: Loaded<'m>,
}

struct Planner<'c, 'm> {
    context: &'c Context<'m>,
    order: &'c Order<'m>,
    groups: Vec<Group<'m>>,
    /// Where the groups of each base begin.
    starts: FxHashMap<Base<'m>, BTreeSet<i64>>,
    facts: FxHashMap<Base<'m>, Vec<Fact<'m>>>,
    /// The blocks in which an offset, a size and an extent have been compared.
    compared: FxHashMap<[Value<'m>; 3], Vec<Value<'m>>>,
    branches: Vec<Branch<'m>>,
}

/// Computes anew an address that one instruction can form from a base and an index. If the check used the pointer itself,
/// the access would have to wait for that sum, which lengthens every chain of lookups.
fn indexed_address<'m>(at: &Builder<'m>, pointer: Value<'m>) -> Option<Value<'m>> {
    let offset = Offset::of(&address::steps(at.unit, pointer)?);
    matches!(offset.terms[..], [(_, 1 | 2 | 4 | 8)]).then(|| at.add(at.to_word(pointer.operand(0)), offset.build(at)))
}

/// Adds the conditions, and returns the branches on them. `accesses` gives an instruction's that need the shadow.
pub fn plan<'m>(
    context: &Context<'m>,
    order: &Order<'m>,
    accesses: impl Fn(Value<'m>) -> Vec<Access<'m>>,
) -> Vec<Branch<'m>> {
    let (starts, facts, compared) = Default::default();
    let mut planner = Planner { context, order, groups: Vec::new(), starts, facts, compared, branches: Vec::new() };
    let mut places = FxHashMap::default();
    for &block in &order.blocks {
        let (mut epoch, mut open) = (order.epoch_at(block), FxHashMap::default());
        for instruction in block.instructions().collect::<Vec<_>>() {
            places.insert(instruction, places.len());
            let marker = Marker::of(instruction).inspect(|marker| planner.compare(instruction, marker));
            accesses(instruction).into_iter().for_each(|access| planner.gather(access, epoch, &mut open));
            if bulk(instruction) == Some(Bulk::Copy) {
                planner.keep_apart(instruction);
            }
            if !context.machine.division_traps() {
                planner.guard_division(instruction);
            }
            if order.is_barrier(instruction) {
                epoch = Epoch::after(instruction);
            }
            // A check must not come before a call that may never return.
            let leaves =
                instruction.is_call() && marker.is_none() && !called(instruction).is_some_and(Value::is_intrinsic);
            if leaves || order.is_barrier(instruction) {
                open.clear();
            }
        }
    }
    for group in &planner.groups {
        planner.starts.entry(group.base.clone()).or_default().insert(group.hull.start);
    }
    std::mem::take(&mut planner.groups).into_iter().for_each(|group| planner.check(group));
    planner.branches.sort_by_key(|branch| places[&branch.before]);
    planner.branches
}

impl<'m> Planner<'_, 'm> {
    /// `open` holds the groups that may still grow.
    fn gather(&mut self, access: Access<'m>, epoch: Epoch<'m>, open: &mut FxHashMap<Base<'m>, usize>) {
        let (context, before) = (self.context, access.instruction);
        let (root, Offset { terms, constant }) = address::split(context.unit, access.pointer);
        let near = constant.unsigned_abs() < 1 << 48;
        let Some(size) = access.fixed_size().filter(|&size| size <= LONGEST_INLINE && near) else {
            let calls = vec![Call::exactly(&access, access.pointer, 0, context.before(before).to_word(access.size))];
            return self.branches.push(Branch { before, condition: context.unit.int(1).constant(1), calls });
        };
        if context.settings.aggressive && !terms.is_empty() && !root.is_constant() {
            let kind = context.unit.word(if access.write { outside::WRITE } else { 0 });
            call(&context.before(before), "__ct_derived", &[root, access.pointer, context.unit.word(size), kind]);
        }
        let (base, range) = (Base { root, terms, epoch }, constant..constant + size as i64);
        let widened = |hull: &Range<i64>| hull.start.min(range.start)..hull.end.max(range.end);
        let fits = |hull: Range<i64>| context.settings.merge && hull.end - hull.start <= REACH;
        if let Some(group) = open.get(&base).map(|&index| &mut self.groups[index]).filter(|it| fits(widened(&it.hull)))
        {
            group.hull = widened(&group.hull);
            group.members.push((access, range));
        } else {
            open.insert(base.clone(), self.groups.len());
            self.groups.push(Group {
                block: before.parent(),
                base,
                members: vec![(access, range.clone())],
                hull: range,
            });
        }
    }

    fn check(&mut self, Group { block, base, mut members, .. }: Group<'m>) {
        let (unit, merge) = (self.context.unit, self.context.settings.merge);
        let known = self.facts.get(&base).filter(|_| merge).into_iter().flatten().rev().take(REMEMBERED);
        let known: Vec<_> = known.filter(|fact| self.order.dominates(fact.block, block)).collect();
        let mut checked: Vec<_> = known.iter().flat_map(|fact| fact.checked.iter().cloned()).collect();
        let inherited = checked.len();
        members.retain(|(_, range)| {
            let new = !is_covered(&checked, range);
            checked.extend(new.then(|| range.clone()));
            new
        });
        let ranges = members.iter().map(|(_, range)| range.clone());
        let Some(hull) = ranges.reduce(|hull, range| hull.start.min(range.start)..hull.end.max(range.end)) else {
            return;
        };

        // The other members' pointers may not have been computed yet, and so all are reckoned from this one.
        let (first, first_range) = &members[0];
        let (pointer, stripped) = address::strip_constant(unit, first.pointer);
        let place = first_range.start.wrapping_sub(stripped);
        let at = self.context.before(first.instruction);
        let serves = |loaded: &Loaded| loaded.anchor <= hull.start && hull.end - loaded.anchor <= REACH;
        let loaded = known.iter().map(|fact| fact.loaded).find(serves).unwrap_or_else(|| {
            // Starting where the base's other accesses start lets them use the same byte.
            let earliest = self.starts[&base].range(hull.end - REACH..=hull.start).next().filter(|_| merge);
            let (best, best_range) = members.iter().max_by_key(|(access, _)| access.alignment).expect("not empty");
            let alignment = best.alignment.min(GRANULE) as i64;
            let anchor = *earliest.unwrap_or(&hull.start);
            let slack = (anchor - best_range.start).rem_euclid(alignment) + GRANULE as i64 - alignment;
            // Whole granules go into the shadow's address, which needs no instruction for them.
            let (granules, bytes) =
                ((anchor - place).div_euclid(GRANULE as i64), (anchor - place).rem_euclid(GRANULE as i64));
            let bytes = if alignment == GRANULE as i64 && slack == bytes { 0 } else { bytes };
            let address = indexed_address(&at, pointer).unwrap_or_else(|| at.to_word(pointer));
            let address = at.add(address, unit.word(bytes as u64));
            let byte = at.load(unit.int(8), at.offset(self.context.shadow_of(&at, address), granules));
            // An array is seldom read at its very end, but a small object or a string always is.
            let walks_array = base.root.opcode() == Some(Opcode::LLVMPHI) && alignment > 1;
            if alignment == GRANULE as i64 || !base.terms.is_empty() || walks_array {
                return Loaded { anchor, value: byte, slack };
            }
            let within = at.and(at.to_int(address, 32, false), unit.int(32).constant(GRANULE as i64 - 1));
            Loaded { anchor, value: at.add(at.to_int(byte, 32, false), within), slack: 0 }
        });
        let most = loaded.value.ty().constant(RUN as i64 - (hull.end - loaded.anchor) - loaded.slack);
        let condition = at.compare(IntPredicate::LLVMIntUGT, loaded.value, most);
        let exactly = |(access, range): &(Access<'m>, Range<i64>)| {
            Call::exactly(access, pointer, range.start - place, unit.word((range.end - range.start) as u64))
        };
        self.branches.push(Branch {
            before: first.instruction,
            condition,
            calls: members.iter().map(exactly).collect(),
        });
        self.facts.entry(base).or_default().push(Fact { block, checked: checked.split_off(inherited), loaded });
    }

    fn compare(&mut self, before: Value<'m>, marker: &Marker<'m>) {
        let (blocks, block) =
            (self.compared.entry([marker.offset, marker.size, marker.extent]).or_default(), before.parent());
        if !(self.context.settings.merge
            && blocks.iter().rev().take(REMEMBERED).any(|&it| self.order.dominates(it, block)))
        {
            blocks.push(block);
            let calls = vec![Call::new(before, "__ct_outside", &marker.arguments())];
            self.branches.push(Branch { before, condition: marker.fails(&self.context.before(before)), calls });
        }
    }

    /// Finds the divisions of integers that would raise a signal on another processor.
    fn guard_division(&mut self, division: Value<'m>) {
        let is_signed = match division.opcode() {
            Some(Opcode::LLVMSDiv | Opcode::LLVMSRem) => true,
            Some(Opcode::LLVMUDiv | Opcode::LLVMURem) => false,
            _ => return,
        };
        let (dividend, divisor, ty) = (division.operand(0), division.operand(1), division.ty());
        let Shape::Int { bits } = ty.shape() else { return };
        if divisor.is_constant() {
            return;
        }
        let at = self.context.before(division);
        let is = |value, number| at.compare(IntPredicate::LLVMIntEQ, value, ty.constant(number));
        let mut condition = is(divisor, 0);
        if is_signed && bits <= 64 {
            condition = at.or(condition, at.and(is(divisor, -1), is(dividend, -1 << (bits - 1))));
        }
        let calls = vec![Call::new(division, "__ct_division", &[])];
        self.branches.push(Branch { before: division, condition, calls });
    }

    /// Checks that a `memcpy` which will be done inline does not overlap.
    fn keep_apart(&mut self, copy: Value<'m>) {
        let [to, from, size] = [0, 1, 2].map(|index| copy.operand(index));
        let [to_root, from_root] = [to, from].map(|pointer| address::split(self.context.unit, pointer).0);
        let named = |root: Value| root.is_variable() || root.opcode() == Some(Opcode::LLVMAlloca);
        // A struct is assigned either to itself or to another.
        let assignment = copy.has_metadata("tbaa.struct") || copy.has_metadata("tbaa");
        let Some(bytes @ 2..) = size.as_int() else { return };
        if assignment || to_root != from_root && (named(to_root) || named(from_root)) || to.ty() != from.ty() {
            return;
        }
        let (at, word) = (self.context.before(copy), |number: i64| self.context.unit.word(number as u64));
        let distance = at.sub(at.to_word(to), at.to_word(from));
        let condition = at.compare(IntPredicate::LLVMIntULT, at.add(distance, word(bytes - 1)), word(2 * bytes - 1));
        let calls = vec![Call::new(copy, "__ct_overlap", &[to, from, word(bytes)])];
        self.branches.push(Branch { before: copy, condition, calls });
    }
}

/// Whether the ranges together take in all of `wanted`.
fn is_covered(ranges: &[Range<i64>], wanted: &Range<i64>) -> bool {
    let further = |at: &i64| ranges.iter().find(|range| range.contains(at)).map(|range| range.end);
    std::iter::successors(Some(wanted.start), further).any(|at| at >= wanted.end)
}
