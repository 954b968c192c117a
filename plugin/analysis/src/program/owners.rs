//! Which members of the program's structs own what they point to: those that are only ever given a new resource.

use super::fields::field_at;
use super::sources::Sources;
use super::{Acquires, EntityId, Program};
use crate::budget::DESTRUCTOR_DEPTH;
use coretrace_ir::{Function, InstId, Linkage, Op, Operand, Scalar, TypeKind};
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
    /// It is also given some other pointer, its address is taken, or its value is stored somewhere else.
    is_shared: bool,
}

#[derive(Default)]
pub struct Owners<'a> {
    members: BTreeMap<Key<'a>, Member>,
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

impl Member {
    fn is_owning(&self) -> bool {
        !self.is_shared && !self.acquired.is_empty()
    }
}

impl<'a> Owners<'a> {
    pub fn infer(program: &Program<'a>) -> Self {
        let mut owners = Self::default();
        for (id, entity) in program.entities.iter().filter(|entry| !program.is_system(entry.0)) {
            if let Some(function) = entity.symbol.body() {
                owners.read(program, id, function);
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
                fields.iter().for_each(|field| owners.share(Some((name, field.offset))));
            }
        }
        owners
    }

    fn read(&mut self, program: &Program<'a>, id: EntityId, function: &'a Function) {
        let (module, sources) = (program.module_of(id), Sources::new(function));
        let key = |address| field_at(module, function, address).filter(|it| is_named_struct(it.0));
        let loaded = |value| match value {
            Operand::Inst(inst) if let Op::Load { address, .. } = function.insts[inst].op => key(address),
            _ => None,
        };
        // How many places each value goes to that could keep it.
        let mut holders = FxHashMap::<Operand, u32>::default();
        for (inst, found) in function.insts.iter() {
            match &found.op {
                &Op::Store { value, scalar: Scalar::Pointer, .. } => {
                    self.share(key(value));
                    for source in sources.of(value) {
                        *holders.entry(source).or_default() += 1;
                        self.share(loaded(source));
                    }
                }
                Op::Call(call) => {
                    let callees = || program.callees(id, call);
                    let released = callees().fold(0, |mask, callee| mask | program.entities[callee].releases);
                    let is_library = callees().next().is_some_and(|callee| program.model(callee).is_some());
                    for (index, &(argument, _)) in (0..u32::BITS).zip(&call.arguments) {
                        self.share(key(argument));
                        for source in
                            sources.of(argument).filter(|_| call.arguments[index as usize].1 == Scalar::Pointer)
                        {
                            if released >> index & 1 == 0 {
                                *holders.entry(source).or_default() += u32::from(!is_library);
                            } else if let Some(count) =
                                holders.get_mut(&source).filter(|count| **count > 0 && sources.call(source).is_some())
                            {
                                // The function still looks after what it has stored.
                                *count += 1;
                            } else if let Some(member) = loaded(source) {
                                self.members.entry(member).or_default().release.get_or_insert((id, inst));
                            } else if matches!(source, Operand::Parameter(_)) && found.scalar != Some(Scalar::Pointer) {
                                self.destructors
                                    .extend(viewed_as(program, id, &sources, source).map(|it| (id, inst, it)));
                            }
                        }
                    }
                }
                &Op::Set(_, value) => self.share(key(value)),
                _ => {}
            }
        }
        sources.returned().for_each(|source| *holders.entry(source).or_default() += 1);
        for (inst, found) in function.insts.iter() {
            let Op::Store { address, value, scalar: Scalar::Pointer, .. } = found.op else { continue };
            let Some(member) = key(address).map(|key| self.members.entry(key).or_default()) else { continue };
            for source in sources.of(value).filter(|&source| source != Operand::Int(0)) {
                let mut callees = sources.call(source).into_iter().flat_map(|call| program.callees(id, call));
                match callees.any(|callee| program.entities[callee].acquires == Acquires::Resource)
                    && holders[&source] == 1
                {
                    true => member.acquired.push((id, inst)),
                    false => member.is_shared = true,
                }
            }
        }
    }

    fn share(&mut self, member: Option<Key<'a>>) {
        if let Some(member) = member {
            self.members.entry(member).or_default().is_shared = true;
        }
    }

    /// The stores of a function to members that own what they point to.
    pub fn stores_in(&self, program: &Program<'a>, id: EntityId) -> Vec<InstId> {
        let Some(function) = program.entities[id].symbol.body() else { return Vec::new() };
        let is_owning = |address| {
            let member = field_at(program.module_of(id), function, address).and_then(|key| self.members.get(&key));
            member.is_some_and(|member| member.is_owning())
        };
        let is_it = |op: &Op| matches!(*op, Op::Store { address, scalar: Scalar::Pointer, .. } if is_owning(address));
        function.insts.iter().filter(|inst| is_it(&inst.1.op)).map(|inst| inst.0).collect()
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
            let owning: Vec<_> = members.filter(|it| it.1.is_owning() && it.1.release.is_none()).collect();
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

fn is_named_struct(name: &str) -> bool {
    !name.starts_with("union.") && !name.ends_with(".anon")
}

fn member_name(program: &Program, (id, store): (EntityId, InstId)) -> Option<String> {
    let function = program.entities[id].symbol.body()?;
    let Op::Store { address: Operand::Inst(address), .. } = function.insts[store].op else { return None };
    let Op::Field { ty, index, .. } = function.insts[address].op else { return None };
    Some(program.module_of(id).field(ty, index)?.name.clone()).filter(|name| !name.is_empty())
}

/// The struct whose members the function reaches through a pointer, or that a variable which holds it is declared with.
fn viewed_as<'a>(program: &Program<'a>, id: EntityId, sources: &Sources, pointer: Operand) -> Option<&'a str> {
    let (module, function) = (program.module_of(id), program.entities[id].symbol.body()?);
    let name = |ty| if let TypeKind::Struct { name, .. } = &module.types[ty].kind { Some(name.as_str()) } else { None };
    let used = function.insts.values().iter().find_map(|inst| match inst.op {
        Op::Field { base, ty, .. } if sources.of(base).eq([pointer]) => name(ty),
        _ => None,
    });
    used.or_else(|| {
        let declared = function.insts.values().iter().find_map(|inst| match inst.op {
            Op::Set(variable, value) if value == pointer => Some(&function.variables[variable].pointee),
            _ => None,
        });
        let declared = declared.filter(|name| !name.is_empty())?;
        module.types.ids().filter_map(name).find(|name| name.strip_prefix("struct.") == Some(declared))
    })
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
