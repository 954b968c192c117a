//! What one function does with the pointer members of structs.

use super::fields::{FieldId, field_id_at, field_of};
use super::sources::Sources;
use super::{Acquires, EntityId, Program};
use coretrace_ir::{Call, Function, InstId, Module, Op, Operand, Scalar, TypeId, TypeKind};
use rustc_hash::FxHashMap;

/// All that matters here of a function that is called.
#[derive(Clone, Copy, PartialEq)]
pub struct Callee {
    releases: u32,
    acquires: bool,
    is_library: bool,
}

impl Callee {
    pub fn of(program: &Program, id: EntityId) -> Self {
        let (entity, is_library) = (&program.entities[id], program.model(id).is_some());
        Self { releases: entity.releases, acquires: entity.acquires == Acquires::Resource, is_library }
    }
}

/// A function of a system header has only its `stores`.
#[derive(Default)]
pub struct Handling {
    pub stores: Vec<(InstId, FieldId)>,
    /// Those of a resource that nothing else holds.
    pub acquired: Vec<(InstId, FieldId)>,
    pub released: Vec<(InstId, FieldId)>,
    /// It gives these some other pointer, takes their addresses, or stores their values somewhere else.
    pub shared: Vec<FieldId>,
    /// The calls that release a parameter, with its struct.
    pub destroyed: Vec<(InstId, TypeId)>,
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
            handling.shared.sort_unstable();
            handling.shared.dedup();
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
        let mut holders = FxHashMap::<Operand, u32>::default();
        for (inst, found) in function.insts.iter() {
            match &found.op {
                &Op::Store { value, scalar: Scalar::Pointer, .. } => {
                    self.shared.extend(key(value));
                    for source in sources.of(value) {
                        *holders.entry(source).or_default() += 1;
                        self.shared.extend(loaded(source));
                    }
                }
                Op::Call(call) => {
                    let released = callees(call).fold(0, |mask, callee| mask | callee.releases);
                    let is_library = callees(call).next().is_some_and(|callee| callee.is_library);
                    for (index, &(argument, scalar)) in (0..u32::BITS).zip(&call.arguments) {
                        self.shared.extend(key(argument));
                        for source in sources.of(argument).filter(|_| scalar == Scalar::Pointer) {
                            if released >> index & 1 == 0 {
                                *holders.entry(source).or_default() += u32::from(!is_library);
                            } else if let Some(count) =
                                holders.get_mut(&source).filter(|count| **count > 0 && sources.call(source).is_some())
                            {
                                // The function still looks after what it has stored.
                                *count += 1;
                            } else if let Some(member) = loaded(source) {
                                self.released.push((inst, member));
                            } else if matches!(source, Operand::Parameter(_)) && found.scalar != Some(Scalar::Pointer) {
                                self.destroyed
                                    .extend(viewed_as(module, function, &sources, source).map(|it| (inst, it)));
                            }
                        }
                    }
                }
                &Op::Set(_, value) => self.shared.extend(key(value)),
                _ => {}
            }
        }
        sources.returned().for_each(|source| *holders.entry(source).or_default() += 1);
        for (inst, found) in function.insts.iter() {
            let Op::Store { address, value, scalar: Scalar::Pointer, .. } = found.op else { continue };
            let Some(member) = key(address) else { continue };
            for source in sources.of(value).filter(|&source| source != Operand::Int(0)) {
                let is_new = sources.call(source).is_some_and(|call| callees(call).any(|callee| callee.acquires));
                match is_new && holders[&source] == 1 {
                    true => self.acquired.push((inst, member)),
                    false => self.shared.push(member),
                }
            }
        }
    }
}

fn is_named_struct(name: &str) -> bool {
    !name.starts_with("union.") && !name.ends_with(".anon")
}

/// The struct whose members the function reaches through a pointer, or that a variable which holds it is declared with.
fn viewed_as(module: &Module, function: &Function, sources: &Sources, pointer: Operand) -> Option<TypeId> {
    let name = |ty| if let TypeKind::Struct { name, .. } = &module.types[ty].kind { Some(name.as_str()) } else { None };
    let used = function.insts.values().iter().find_map(|inst| match inst.op {
        Op::Field { base, ty, .. } if sources.of(base).eq([pointer]) => name(ty).map(|_| ty),
        _ => None,
    });
    used.or_else(|| {
        let declared = function.insts.values().iter().find_map(|inst| match inst.op {
            Op::Set(variable, value) if value == pointer => Some(&function.variables[variable].pointee),
            _ => None,
        });
        let declared = declared.filter(|name| !name.is_empty())?;
        module.types.ids().find(|&ty| name(ty).and_then(|name| name.strip_prefix("struct.")) == Some(declared))
    })
}
