//! What one function does with the pointer members of structs.

use super::fields::{FieldId, field_id_at, field_of};
use super::sources::Sources;
use super::{Acquires, EntityId, Keeping, Program, is_deletion, spelling};
use coretrace_ir::{Call, Function, InstId, Module, Op, Operand, Scalar, TypeId, TypeKind};
use rustc_hash::FxHashMap;

/// All that matters here of a function that is called.
#[derive(Clone, Copy, PartialEq)]
pub struct Callee {
    releases: u32,
    acquires: bool,
    keeping: Keeping,
}

impl Callee {
    pub fn of(program: &Program, id: EntityId) -> Self {
        let entity = &program.entities[id];
        Self { releases: entity.releases, acquires: entity.acquires == Acquires::Resource, keeping: entity.keeping }
    }
}

/// A function of a system header has only its `stores`.
#[derive(Default)]
pub struct Handling {
    pub stores: Vec<(InstId, FieldId)>,
    /// Those of a resource that nothing else holds.
    pub acquired: Vec<(InstId, FieldId)>,
    /// Other than by reallocating.
    pub released: Vec<(InstId, FieldId)>,
    /// It gives these some other pointer.
    pub borrowed: Vec<FieldId>,
    /// It takes their addresses, or stores their values somewhere else.
    pub passed: Vec<FieldId>,
    /// It returns these, and puts something else in their place.
    pub taken: Vec<FieldId>,
    /// It releases or returns these, or gives them to something that may keep them.
    pub handled: Vec<FieldId>,
    /// The calls that release a struct, each with whether that is one of its parameters.
    pub destroyed: Vec<(InstId, TypeId, bool)>,
}

impl Handling {
    /// `callees` has every entity.
    pub fn new(program: &Program, id: EntityId, function: &Function, callees: &[Callee]) -> Self {
        let (module, mut handling) = (program.module_of(id), Self::default());
        for (inst, found) in function.insts.iter() {
            if let Op::Store { address, scalar: Scalar::Pointer, .. } = found.op {
                handling.stores.extend(field_id_at(module, function, address).map(|member| (inst, member)));
            }
        }
        if !program.is_system(id) {
            handling.read(module, function, |call| program.callees(id, call).map(|it| callees[it.0 as usize]));
            handling.handled.extend(&handling.passed);
            for members in [&mut handling.borrowed, &mut handling.passed, &mut handling.handled] {
                members.sort_unstable();
                members.dedup();
            }
        }
        handling
    }

    fn read<'f, C>(&mut self, module: &Module, function: &'f Function, callees: impl Fn(&'f Call) -> C)
    where
        C: Iterator<Item = Callee>,
    {
        let sources = Sources::new(function);
        let key =
            |address| field_id_at(module, function, address).filter(|&it| is_named_struct(field_of(module, it).0));
        let loaded = |value| match value {
            Operand::Inst(inst) if let Op::Load { address, .. } = function.insts[inst].op => key(address),
            _ => None,
        };
        // How many places each value goes to that could keep it.
        let (mut holders, mut views) = (FxHashMap::<Operand, u32>::default(), None);
        for (inst, found) in function.insts.iter() {
            match &found.op {
                &Op::Store { value, scalar: Scalar::Pointer, .. } => {
                    self.passed.extend(key(value));
                    for source in sources.of(value) {
                        *holders.entry(source).or_default() += 1;
                        self.passed.extend(loaded(source));
                    }
                }
                Op::Call(call) => {
                    let released = callees(call)
                        .fold(u32::from(is_deletion(function, inst)), |mask, callee| mask | callee.releases);
                    let keeping =
                        callees(call).map(|callee| callee.keeping).reduce(Keeping::or).unwrap_or(Keeping::ALL);
                    let is_final = found.scalar != Some(Scalar::Pointer);
                    for (index, &(argument, scalar)) in (0..u32::BITS).zip(&call.arguments) {
                        self.passed.extend(key(argument));
                        // The very result of `new` goes to a constructor, and to `delete` if that throws.
                        if scalar != Scalar::Pointer
                            || index == 0 && found.scalar.is_none() && sources.call(argument).is_some()
                        {
                            continue;
                        } else if released >> index & 1 == 0 {
                            for source in sources.of(argument).filter(|_| keeping.keeps(index as usize)) {
                                self.handled.extend(loaded(source));
                                *holders.entry(source).or_default() += 1;
                            }
                            continue;
                        }
                        // A block may be released by a pointer that is moved back to its start.
                        for source in sources.of(function.root(argument)) {
                            self.handled.extend(loaded(source));
                            self.released.extend(loaded(source).filter(|_| is_final).map(|member| (inst, member)));
                            // The function still looks after what it has stored.
                            holders.entry(source).and_modify(|count| *count += u32::from(*count > 0));
                        }
                        let views = views.get_or_insert_with(|| self::views(module, function));
                        let ty = views
                            .get(&spelling(function, argument))
                            .copied()
                            .or_else(|| declared_as(module, function, argument));
                        let is_given = sources.of(argument).all(|source| matches!(source, Operand::Parameter(_)));
                        self.destroyed.extend(ty.filter(|_| is_final).map(|ty| (inst, ty, is_given)));
                    }
                }
                &Op::Set(_, value) => self.passed.extend(key(value)),
                _ => {}
            }
        }
        for source in sources.returned() {
            *holders.entry(source).or_default() += 1;
            self.handled.extend(loaded(source));
            self.taken.extend(loaded(source).filter(|&member| self.stores.iter().any(|store| store.1 == member)));
        }
        for (inst, found) in function.insts.iter() {
            let Op::Store { address, value, scalar: Scalar::Pointer, .. } = found.op else { continue };
            let Some(member) = key(address) else { continue };
            for source in sources.of(value).filter(|&source| source != Operand::Int(0)) {
                let is_new = sources.call(source).is_some_and(|call| callees(call).any(|callee| callee.acquires));
                match is_new && holders[&source] == 1 {
                    true => self.acquired.push((inst, member)),
                    false => self.borrowed.push(member),
                }
            }
        }
    }
}

fn is_named_struct(name: &str) -> bool {
    !name.starts_with("union.") && !name.ends_with(".anon")
}

fn struct_name(module: &Module, ty: TypeId) -> Option<&str> {
    if let TypeKind::Struct { name, .. } = &module.types[ty].kind { Some(name.as_str()) } else { None }
}

/// The struct whose members the function reaches through each pointer, by its spelling.
fn views(module: &Module, function: &Function) -> FxHashMap<u64, TypeId> {
    let viewed = function.insts.values().iter().rev().filter_map(|inst| match inst.op {
        Op::Field { base, ty, .. } => Some((spelling(function, base), struct_name(module, ty).map(|_| ty)?)),
        _ => None,
    });
    viewed.collect()
}

/// The struct that a pointer's variable is declared with.
fn declared_as(module: &Module, function: &Function, pointer: Operand) -> Option<TypeId> {
    let Operand::Inst(inst) = pointer else { return None };
    let Op::Get(variable) = function.insts[inst].op else { return None };
    let declared = Some(&function.variables[variable].pointee).filter(|name| !name.is_empty())?;
    module
        .types
        .ids()
        .find(|&ty| struct_name(module, ty).and_then(|name| name.strip_prefix("struct.")) == Some(declared))
}
