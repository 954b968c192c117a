//! Which members of the program's structs own what they point to: those that are only ever given a new resource.

use super::fields::{field_at, field_of};
use super::members::{Callee, Handling};
use super::sources::Sources;
use super::{EntityId, Program};
use crate::budget::DESTRUCTOR_DEPTH;
use coretrace_ir::memo::Derived;
use coretrace_ir::{InstId, Linkage, Op, Operand, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// A struct's name, and an offset in it.
type Key<'a> = (&'a str, u64);

/// What the program does with one pointer member.
#[derive(Default)]
struct Member {
    /// The stores of a resource that nothing else holds.
    acquired: Vec<(EntityId, InstId)>,
    release: Option<(EntityId, InstId)>,
}

#[derive(Default)]
pub struct Owners<'a> {
    /// Those that own what they point to.
    members: BTreeMap<Key<'a>, Member>,
    handlings: Derived<Handling>,
    /// The calls that release a parameter of their function, with its struct.
    destructors: Vec<(EntityId, InstId, &'a str)>,
}

/// A member that the function which releases its struct takes no notice of.
pub struct Forgotten {
    pub release: (EntityId, InstId),
    pub member: String,
    pub acquired: (EntityId, InstId),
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
        let (mut members, mut destructors) = (FxHashMap::<Key, Member>::default(), Vec::new());
        let each = || handlings.iter().map(|(id, handling)| (EntityId(id as u32), handling));
        for (id, handling) in each() {
            let module = program.module_of(id);
            for &(inst, member) in &handling.acquired {
                members.entry(field_of(module, member)).or_default().acquired.push((id, inst));
            }
            for &(inst, ty) in &handling.destroyed {
                if let TypeKind::Struct { name, .. } = &module.types[ty].kind {
                    destructors.push((id, inst, name.as_str()));
                }
            }
        }
        for (id, handling) in each() {
            let module = program.module_of(id);
            handling.shared.iter().for_each(|&member| _ = members.remove(&field_of(module, member)));
            for &(inst, member) in &handling.released {
                if let Some(member) = members.get_mut(&field_of(module, member)) {
                    member.release.get_or_insert((id, inst));
                }
            }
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
                fields.iter().for_each(|field| _ = members.remove(&(name.as_str(), field.offset)));
            }
        }
        Self { members: members.into_iter().collect(), handlings, destructors }
    }

    /// The stores of each function to members that own what they point to.
    pub fn owning_stores(&self, program: &Program<'a>) -> Vec<(EntityId, Vec<InstId>)> {
        let owning: FxHashSet<_> = self.members.keys().copied().collect();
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
        for (&key, member) in &self.members {
            for &store @ (id, _) in &member.acquired {
                let entity = &program.entities[id];
                let is_open =
                    entity.symbol.linkage == Linkage::External && !entity.is_called && !entity.symbol.address_taken;
                if is_open && is_blind_setter(program, store, key) {
                    let found = member.release.zip(member_name(program, store));
                    setters.extend(found.map(|(release, member)| Setter { store, member, release }));
                }
            }
        }
        setters
    }

    /// The owning members that nothing releases, and that no destructor of their struct looks at.
    pub fn forgotten(&self, program: &Program<'a>) -> Vec<Forgotten> {
        let mut by_struct = BTreeMap::<_, Vec<_>>::new();
        self.destructors.iter().for_each(|&(id, inst, name)| by_struct.entry(name).or_default().push((id, inst)));
        let mut forgotten = Vec::new();
        for (name, destructors) in by_struct {
            let members = self.members.range((name, 0)..=(name, u64::MAX));
            let owning: Vec<_> = members.filter(|it| it.1.release.is_none()).collect();
            if owning.is_empty() {
                continue;
            }
            let read: Vec<_> =
                destructors.iter().map(|it| members_read(program, it.0, name, DESTRUCTOR_DEPTH)).collect();
            let own = |it: &&(EntityId, InstId)| members_read(program, it.0, name, 1).len();
            let Some(&(destructor, release)) = destructors.iter().max_by_key(own) else { continue };
            let unread = owning.into_iter().filter(|it| read.iter().all(|read| !read.contains(&it.0.1)));
            forgotten.extend(unread.filter_map(|(_, member)| {
                let acquired = member.acquired[0];
                Some(Forgotten { release: (destructor, release), member: member_name(program, acquired)?, acquired })
            }));
        }
        forgotten
    }
}

fn member_name(program: &Program, (id, store): (EntityId, InstId)) -> Option<String> {
    let function = program.entities[id].symbol.body()?;
    let Op::Store { address: Operand::Inst(address), .. } = function.insts[store].op else { return None };
    let Op::Field { ty, index, .. } = function.insts[address].op else { return None };
    Some(program.module_of(id).field(ty, index)?.name.clone()).filter(|name| !name.is_empty())
}

/// The offsets of the struct's members that a function or its callees name.
fn members_read(program: &Program, start: EntityId, name: &str, depth: usize) -> FxHashSet<u64> {
    let (mut read, mut seen, mut level) = (FxHashSet::default(), FxHashSet::from_iter([start]), vec![start]);
    for _ in 0..depth {
        for id in std::mem::take(&mut level) {
            let Some(function) = program.entities[id].symbol.body() else { continue };
            for inst in function.insts.values() {
                match &inst.op {
                    Op::Call(call) => {
                        let targets =
                            program.indirect.of(id, call.callee).map_or(&[][..], |it| &program.indirect.sets[it.set]);
                        level.extend(
                            program
                                .callees(id, call)
                                .chain(targets.iter().copied())
                                .filter(|&callee| seen.insert(callee)),
                        );
                    }
                    &Op::Load { address, .. } => {
                        let member = field_at(program.module_of(id), function, address);
                        read.extend(member.filter(|it| it.0 == name).map(|it| it.1));
                    }
                    _ => {}
                }
            }
        }
    }
    read
}

/// Whether the function stores to nothing but its locals and this member of what a parameter leads to, and has not read
/// the member before.
fn is_blind_setter(program: &Program, (id, store): (EntityId, InstId), member: Key) -> bool {
    let (Some(function), module) = (program.entities[id].symbol.body(), program.module_of(id)) else { return false };
    let is_member = |address| field_at(module, function, address) == Some(member);
    let is_blind = function.insts.iter().all(|(inst, found)| match &found.op {
        &Op::Store { address, .. } => is_member(address) || matches!(function.root(address), Operand::Slot(_)),
        &Op::Load { address, .. } => inst > store || !is_member(address),
        Op::Call(call) if inst < store => program
            .callees(id, call)
            .all(|it| !members_read(program, it, member.0, DESTRUCTOR_DEPTH).contains(&member.1)),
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
