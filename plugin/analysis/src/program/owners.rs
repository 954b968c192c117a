//! Which members of the program's structs own what they point to: those that are only ever given a new resource.

use super::fields::field_at;
use super::sources::Sources;
use super::{Acquires, EntityId, Program, is_deletion, spelling};
use crate::budget::DESTRUCTOR_DEPTH;
use coretrace_ir::{Function, InstId, Linkage, Module, Op, Operand, Scalar, TypeId, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// The most members that a setter sets.
const SETTER: usize = 4;

/// A struct's name, and an offset in it.
pub(super) type Key<'a> = (&'a str, u64);

/// What the program does with one pointer member.
#[derive(Default)]
pub(super) struct Member {
    /// The stores of a resource that nothing else holds.
    pub acquired: Vec<(EntityId, InstId)>,
    /// The calls that release it, other than by reallocating.
    pub releases: Vec<(EntityId, InstId)>,

    /// It is also given some other pointer.
    is_borrowed: bool,
    /// Its address is taken, or its value is stored somewhere else.
    pub is_passed: bool,
/// Some function returns it, and puts something else in its place.
pub is_taken: bool,
}

/// A call that releases a struct.
pub(super) struct Release<'a> {
    pub site: (EntityId, InstId),
    pub name: &'a str,
    /// Its function is not given the struct, and so may know that some members are still empty.
    pub is_own: bool,
}

#[derive(Default)]
pub struct Owners<'a> {
    pub(super) members: BTreeMap<Key<'a>, Member>,
    pub(super) destructors: Vec<Release<'a>>,
    /// The members that each function releases, or gives to something that may keep them.
    pub(super) handled: FxHashMap<EntityId, Vec<Key<'a>>>,
}

/// A function that does nothing to its caller's object but give one member a new resource, whatever it holds.
pub struct Setter {
    pub store: (EntityId, InstId),
    pub member: String,
    pub release: (EntityId, InstId),
}

impl Member {
    fn is_owning(&self) -> bool {
        !self.is_borrowed && !self.is_passed && !self.acquired.is_empty()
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
                fields.iter().for_each(|field| _ = owners.pass(Some((name, field.offset))));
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
        let (mut holders, mut handled, mut views) = (FxHashMap::<Operand, u32>::default(), Vec::new(), None);
        for (inst, found) in function.insts.iter() {
            match &found.op {
                &Op::Store { value, scalar: Scalar::Pointer, .. } => {
                    handled.extend(self.pass(key(value)));
                    for source in sources.of(value) {
                        *holders.entry(source).or_default() += 1;
                        handled.extend(self.pass(loaded(source)));
                    }
                }
                Op::Call(call) => {
                    let released =
                        program.callees(id, call).fold(0, |mask, callee| mask | program.entities[callee].releases);
                    let released = released | u32::from(is_deletion(function, inst));
                    let keeping = program.keeping(id, call);
                    for (index, &(argument, scalar)) in (0..u32::BITS).zip(&call.arguments) {
                        handled.extend(self.pass(key(argument)));
                        // The very result of `new` goes to a constructor, and to `delete` if that throws.
if index == 0 && found.scalar.is_none() && sources.call(argument).is_some() { continue; }
let is_kept = keeping.keeps(index as usize);
                        // A block may be released by a pointer that is moved back to its start.
                        let given = if released >> index & 1 != 0 { function.root(argument) } else { argument };
                        for source in sources.of(given).filter(|_| scalar == Scalar::Pointer) {
                            handled.extend(loaded(source).filter(|_| released >> index & 1 != 0 || is_kept));
                            if released >> index & 1 == 0 {
                                *holders.entry(source).or_default() += u32::from(is_kept);
                            } else if let Some(count) =
                                holders.get_mut(&source).filter(|count| **count > 0 && sources.call(source).is_some())
                            {
                                // The function still looks after what it has stored.
                                *count += 1;
                            } else if let Some(member) = loaded(source).map(|key| self.members.entry(key).or_default())
                            {
                                member.releases.extend((found.scalar != Some(Scalar::Pointer)).then_some((id, inst)));
                            }
                        }
                        if released >> index & 1 != 0 && found.scalar != Some(Scalar::Pointer) {
                            let is_own = !sources.of(argument).all(|source| matches!(source, Operand::Parameter(_)));
                            let name = views
                                .get_or_insert_with(|| self::views(module, function))
                                .get(&spelling(function, argument))
                                .copied();
                            let name = name.or_else(|| declared_as(module, function, argument));
                            self.destructors.extend(name.map(|name| Release { site: (id, inst), name, is_own }));
                        }
                    }
                }
                &Op::Set(_, value) => handled.extend(self.pass(key(value))),
                _ => {}
            }
        }
        let stored = || {
            function
                .insts
                .values()
                .iter()
                .filter_map(|inst| if let Op::Store { address, .. } = inst.op { key(address) } else { None })
        };
        for source in sources.returned() {
            *holders.entry(source).or_default() += 1;
            handled.extend(loaded(source));
            
            if let Some(member) = loaded(source).filter(|&member| stored().any(|it| it == member)) { self.members.entry(member).or_default().is_taken = true; }
        }
        self.handled.extend((!handled.is_empty()).then_some((id, handled)));
        for (inst, found) in function.insts.iter() {
            let Op::Store { address, value, scalar: Scalar::Pointer, .. } = found.op else { continue };
            let Some(member) = key(address).map(|key| self.members.entry(key).or_default()) else { continue };
            for source in sources.of(value).filter(|&source| source != Operand::Int(0)) {
                let mut callees = sources.call(source).into_iter().flat_map(|call| program.callees(id, call));
                match callees.any(|callee| program.entities[callee].acquires == Acquires::Resource)
                    && holders[&source] == 1
                {
                    true => member.acquired.push((id, inst)),
                    false => member.is_borrowed = true,
                }
            }
        }
    }

    fn pass(&mut self, member: Option<Key<'a>>) -> Option<Key<'a>> {
        self.members.entry(member?).or_default().is_passed = true;
        member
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
                    let found = member.releases.first().copied().zip(member_name(program, store));
                    setters.extend(found.map(|(release, member)| Setter { store, member, release }));
                }
            }
        }
        setters
    }
}

fn is_named_struct(name: &str) -> bool {
    !name.starts_with("union.") && !name.ends_with(".anon")
}

pub(super) fn member_name(program: &Program, (id, store): (EntityId, InstId)) -> Option<String> {
    let function = program.entities[id].symbol.body()?;
    let Op::Store { address: Operand::Inst(address), .. } = function.insts[store].op else { return None };
    let Op::Field { ty, index, .. } = function.insts[address].op else { return None };
    Some(program.module_of(id).field(ty, index)?.name.clone()).filter(|name| !name.is_empty())
}

fn struct_name(module: &Module, ty: TypeId) -> Option<&str> {
    if let TypeKind::Struct { name, .. } = &module.types[ty].kind { Some(name.as_str()) } else { None }
}

/// The struct whose members the function reaches through each pointer, by its spelling.
fn views<'a>(module: &'a Module, function: &Function) -> FxHashMap<u64, &'a str> {
    let viewed = function.insts.values().iter().rev().filter_map(|inst| match inst.op {
        Op::Field { base, ty, .. } => Some((spelling(function, base), struct_name(module, ty)?)),
        _ => None,
    });
    viewed.collect()
}

/// The struct that a pointer's variable is declared with.
fn declared_as<'a>(module: &'a Module, function: &Function, pointer: Operand) -> Option<&'a str> {
    let Operand::Inst(inst) = pointer else { return None };
    let Op::Get(variable) = function.insts[inst].op else { return None };
    let declared = Some(&function.variables[variable].pointee).filter(|name| !name.is_empty())?;
    module
        .types
        .ids()
        .filter_map(|ty| struct_name(module, ty))
        .find(|name| name.strip_prefix("struct.") == Some(declared))
}

/// A function and those that it may call, a few calls deep.
pub(super) fn reached_from(program: &Program, start: EntityId) -> FxHashSet<EntityId> {
    let (mut seen, mut level) = (FxHashSet::from_iter([start]), vec![start]);
    for _ in 1..DESTRUCTOR_DEPTH {
        for id in std::mem::take(&mut level) {
            for inst in program.entities[id].symbol.body().into_iter().flat_map(|function| function.insts.values()) {
                let Op::Call(call) = &inst.op else { continue };
                let targets = program.indirect.of(id, call.callee).map_or(&[][..], |it| &program.indirect.sets[it.set]);
                level.extend(
                    program.callees(id, call).chain(targets.iter().copied()).filter(|&callee| seen.insert(callee)),
                );
            }
        }
    }
    seen
}

fn reads(program: &Program, start: EntityId, member: Key) -> bool {
    reached_from(program, start).into_iter().any(|id| {
        let Some(function) = program.entities[id].symbol.body() else { return false };
        let is_it = |op: &Op| matches!(*op, Op::Load { address, .. } if field_at(program.module_of(id), function, address) == Some(member));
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
