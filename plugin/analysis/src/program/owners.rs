//! Which members of the program's structs own what they point to: those that are only ever given a new resource.

use super::fields::{field_at, field_of};
use super::members::{Callee, Handling};
use super::sources::Sources;
use super::{EntityId, Program, spelling};
use crate::budget::DESTRUCTOR_DEPTH;
use coretrace_ir::memo::Derived;
use coretrace_ir::{InstId, Linkage, Op, Operand, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The most members that a setter sets.
const SETTER: usize = 4;

/// A struct's name, and an offset in it.
pub(super) type Key<'a> = (&'a str, u64);

/// What the program does with one pointer member, in the terms of [`Handling`].
#[derive(Default)]
pub(super) struct Member {
    pub acquired: Vec<(EntityId, InstId)>,
    pub releases: Vec<(EntityId, InstId)>,
    is_borrowed: bool,
    pub is_passed: bool,
    pub is_taken: bool,
}

impl Member {
    fn is_owning(&self) -> bool {
        !self.is_borrowed && !self.is_passed
    }
}

#[derive(Default)]
pub struct Owners<'a> {
    /// Those that are given a new resource somewhere.
    pub(super) members: BTreeMap<Key<'a>, Member>,
    pub(super) handlings: Derived<Handling>,
}

/// A function that does nothing to its caller's object but give one member a new resource, whatever it holds.
pub struct Setter {
    pub store: (EntityId, InstId),
    pub member: String,
    pub release: (EntityId, InstId),
}

impl<'a> Owners<'a> {
    pub fn infer(program: &Program<'a>) -> Self {
        let callees: Vec<_> = program.entities.ids().map(|id| Callee::of(program, id)).collect();
        let handlings = program.read_callers(&callees, |id, function| Handling::new(program, id, function, &callees));
        let mut members = FxHashMap::<Key, Member>::default();
        let each = || handlings.iter().map(|(id, handling)| (EntityId(id as u32), handling));
        for (id, handling) in each() {
            for &(inst, member) in &handling.acquired {
                members.entry(field_of(program.module_of(id), member)).or_default().acquired.push((id, inst));
            }
        }
        for (id, handling) in each() {
            let mut note = |member, change: &dyn Fn(&mut Member)| {
                members.get_mut(&field_of(program.module_of(id), member)).map(change)
            };
            handling.borrowed.iter().for_each(|&member| _ = note(member, &|it| it.is_borrowed = true));
            handling.passed.iter().for_each(|&member| _ = note(member, &|it| it.is_passed = true));
            handling.taken.iter().for_each(|&member| _ = note(member, &|it| it.is_taken = true));
            handling.released.iter().for_each(|&(inst, member)| _ = note(member, &|it| it.releases.push((id, inst))));
        }
        let tables =
            program.entities.iter().filter_map(|(id, entity)| Some((program.module_of(id), entity.symbol.global()?)));
        for (module, global) in tables.filter(|it| it.1.initializer.as_ref().is_some_and(|it| !it.addresses.is_empty()))
        {
            let mut ty = global.ty;
            while let TypeKind::Array { element, .. } = module.types[ty].kind {
                ty = element;
            }
            if let TypeKind::Struct { name, fields } = &module.types[ty].kind {
                fields.iter().for_each(|field| {
                    _ = members.entry((name.as_str(), field.offset)).and_modify(|it| it.is_passed = true)
                });
            }
        }
        Self { members: members.into_iter().collect(), handlings }
    }

    /// The stores of each function to members that own what they point to.
    pub fn owning_stores(&self, program: &Program<'a>) -> Vec<(EntityId, Vec<InstId>)> {
        let owning: FxHashSet<_> = self.members.iter().filter(|it| it.1.is_owning()).map(|it| *it.0).collect();
        let stores = |(id, handling): (usize, &Handling)| {
            let (id, module) = (EntityId(id as u32), program.module_of(EntityId(id as u32)));
            let stores = handling.stores.iter().filter(|store| owning.contains(&field_of(module, store.1)));
            (id, stores.map(|store| store.0).collect())
        };
        self.handlings.iter().map(stores).collect()
    }

    /// The setters that take no notice of what an owning member holds, and that nothing in the program calls, so
    /// that they are for anybody to call at any time.
    pub fn careless_setters(&self, program: &Program<'a>) -> Vec<Setter> {
        let mut setters = Vec::new();
        for (&key, member) in self.members.iter().filter(|it| it.1.is_owning()) {
            for &store @ (id, _) in &member.acquired {
                let entity = &program.entities[id];
                let is_open =
                    entity.symbol.linkage == Linkage::External && !entity.is_called && !entity.symbol.address_taken;
                if is_open && is_blind_setter(program, store, key) {
                    let found = member.releases.first().copied().zip(member_name(program, store));
                    setters.extend(found.map(|(release, member)| Setter { store, member, release }));
                }
            }
        }
        setters
    }
}

pub(super) fn member_name(program: &Program, (id, store): (EntityId, InstId)) -> Option<String> {
    let function = program.entities[id].symbol.body()?;
    let Op::Store { address: Operand::Inst(address), .. } = function.insts[store].op else { return None };
    let Op::Field { ty, index, .. } = function.insts[address].op else { return None };
    Some(program.module_of(id).field(ty, index)?.name.clone()).filter(|name| !name.is_empty())
}

/// A function and those that it may call, a few calls deep.
pub(super) fn reached_from(program: &Program, start: EntityId) -> FxHashSet<EntityId> {
    let (mut seen, mut level) = (FxHashSet::from_iter([start]), vec![start]);
    for _ in 1..DESTRUCTOR_DEPTH {
        for id in std::mem::take(&mut level) {
            for &(_, callee) in program.outline(id).into_iter().flat_map(|outline| &outline.calls) {
                let targets = program.indirect.of(id, callee).map_or(&[][..], |it| &program.indirect.sets[it.set]);
                level.extend(
                    program.callees_at(id, callee).chain(targets.iter().copied()).filter(|&callee| seen.insert(callee)),
                );
            }
        }
    }
    seen
}

fn reads(program: &Program, start: EntityId, member: Key) -> bool {
    reached_from(program, start).into_iter().any(|id| {
        let Some(function) = program.entities[id].symbol.body() else { return false };
        let is_member = |address| field_at(program.module_of(id), function, address) == Some(member);
        let is_it = |op: &Op| matches!(*op, Op::Load { address, .. } if is_member(address));
        function.insts.values().iter().any(|inst| is_it(&inst.op))
    })
}

/// Whether the function stores to little but its locals and this member of what a parameter leads to, and has not read
/// the member before.
fn is_blind_setter(program: &Program, (id, store): (EntityId, InstId), member: Key) -> bool {
    let (Some(function), module) = (program.entities[id].symbol.body(), program.module_of(id)) else { return false };
    let is_member = |address| field_at(module, function, address) == Some(member);
    // One that sets much of its object is there to give it its first values.
    let Op::Store { address: Operand::Inst(field), .. } = function.insts[store].op else { return false };
    let Op::Field { ty, .. } = function.insts[field].op else { return false };
    let TypeKind::Struct { fields, .. } = &module.types[ty].kind else { return false };
    let (mut set, most) = (FxHashSet::default(), (fields.len() / 8).min(SETTER));
    let is_blind = function.insts.iter().all(|(inst, found)| match &found.op {
        &Op::Store { address, .. } if !matches!(function.root(address), Operand::Slot(_)) => {
            set.insert(spelling(function, address));
            set.len() <= most.max(1)
        }
        &Op::Load { address, .. } => inst > store || !is_member(address),
        Op::Call(call) if inst < store => program.callees(id, call).all(|it| !reads(program, it, member)),
        _ => true,
    });
    let Op::Store { mut address, .. } = function.insts[store].op else { return false };
    while let Operand::Inst(inst) = function.root(address)
        && let Op::Load { address: holder, .. } = function.insts[inst].op
    {
        address = holder;
    }
    is_blind && Sources::new(function).of(function.root(address)).all(|it| matches!(it, Operand::Parameter(_)))
}
