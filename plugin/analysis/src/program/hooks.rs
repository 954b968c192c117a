//! Allocators behind function pointers. Many libraries let their users replace `malloc` and `free`, and call both
//! through a global or a field. Whatever is installed there behaves like the default, so the default stands for it.

use super::{EntityId, Program};
use crate::models::Effect;
use coretrace_ir::{Function, Module, Op, Operand, Scalar, Symbol, TypeId, TypeKind};
use std::collections::BTreeMap;

/// The most instructions in a function that only passes a request on to the allocator.
const WRAPPER_SIZE: usize = 60;

/// Where a function pointer is kept: a struct's name and an offset in it, or a global's name.
pub type Hook<'a> = (&'a str, u64);

/// The default allocation or release function of each hook.
pub type Hooks<'a> = BTreeMap<Hook<'a>, EntityId>;

fn in_type(module: &Module, ty: TypeId, offset: u64) -> Option<Hook<'_>> {
    let TypeKind::Struct { name, fields } = &module.types[ty].kind else { return None };
    let field = fields.iter().rfind(|field| field.offset <= offset)?;
    in_type(module, field.ty, offset - field.offset)
        .or((field.offset == offset && !name.is_empty()).then_some((name, offset)))
}

pub fn in_global<'a>(module: &'a Module, symbol: &'a Symbol, offset: u64) -> Option<Hook<'a>> {
    let ty = symbol.global()?.ty;
    in_type(module, ty, offset).or((module.types[ty].kind == TypeKind::Pointer).then_some((&symbol.name, 0)))
}

pub fn at<'a>(module: &'a Module, function: &Function, address: Operand) -> Option<Hook<'a>> {
    match address {
        Operand::Symbol(symbol, offset) => in_global(module, &module.symbols[symbol], offset as u64),
        Operand::Inst(inst) => match function.insts[inst].op {
            Op::Field { ty, index, .. } => in_type(module, ty, module.field(ty, index)?.offset),
            _ => None,
        },
        _ => None,
    }
}

/// The parameter whose variable a value is read from. Parameters are copied to their variables first of all.
fn parameter(function: &Function, value: Operand) -> Option<u32> {
    let Operand::Inst(inst) = value else { return None };
    let Op::Get(read) = function.insts[inst].op else { return None };
    function.insts.values().iter().take(2 * function.parameters.len()).find_map(|inst| match inst.op {
        Op::Set(variable, Operand::Parameter(index)) if variable == read => Some(index),
        _ => None,
    })
}

impl<'a> Program<'a> {
    /// For the allocator itself or a thin wrapper of it, its size.
    fn allocator_size(&self, id: EntityId) -> Option<usize> {
        let is_allocator = |id| {
            let manages = |effect, _: &[_]| matches!(effect, Effect::Allocate | Effect::Reallocate | Effect::Release);
            !self.entities[id].symbol.is_defined()
                && self
                    .model(id)
                    .is_some_and(|model| model.applies(manages) && !model.applies(|effect, _| effect == Effect::Keep))
        };
        let Some(function) = self.entities[id].symbol.body() else { return is_allocator(id).then_some(0) };
        let mut callees = function.insts.values().iter().filter_map(|inst| match &inst.op {
            Op::Call(call) => {
                if let Operand::Symbol(symbol, _) = call.callee {
                    Some(self.resolve(id, symbol))
                } else {
                    None
                }
            }
            _ => None,
        });
        let reads_fields = || function.insts.values().iter().any(|inst| matches!(inst.op, Op::Field { .. }));
        (function.insts.len() <= WRAPPER_SIZE && callees.any(is_allocator) && !reads_fields())
            .then_some(function.insts.len())
    }

    pub(super) fn find_hooks(&self) -> Hooks<'a> {
        let (mut installed, mut setters, mut passed) = (Vec::new(), BTreeMap::new(), Vec::new());
        for (id, function) in self.entities.iter().filter_map(|(id, entity)| Some((id, entity.symbol.body()?))) {
            let module = self.module_of(id);
            let as_function = |value| match value {
                Operand::Symbol(symbol, 0) if module.symbols[symbol].global().is_none() => {
                    Some(self.resolve(id, symbol))
                }
                _ => None,
            };
            for inst in function.insts.values() {
                match inst.op {
                    Op::Store { address, value, scalar: Scalar::Pointer, .. } => {
                        let Some(hook) = at(module, function, address) else { continue };
                        installed.extend(as_function(value).map(|target| (hook, target)));
                        setters.extend(parameter(function, value).map(|index| ((id, index), hook)));
                    }
                    Op::Call(ref call) => {
                        let targets = (0..)
                            .zip(&call.arguments)
                            .filter_map(|(index, argument)| Some((index, as_function(argument.0)?)));
                        passed.extend(
                            targets.filter_map(|(index, target)| Some(((as_function(call.callee)?, index), target))),
                        );
                    }
                    _ => {}
                }
            }
        }
        installed
            .extend(passed.into_iter().filter_map(|(parameter, target)| Some((*setters.get(&parameter)?, target))));
        for (module, resolved) in self.modules.iter().zip(&self.resolved) {
            for (symbol, global) in module.symbols.iter().filter_map(|(id, symbol)| Some((id, symbol.global()?))) {
                let addresses = global.initializer.iter().flat_map(|initializer| &initializer.addresses);
                installed.extend(addresses.filter_map(|address| {
                    Some((in_global(module, &module.symbols[symbol], address.at)?, resolved[address.symbol.0 as usize]))
                }));
            }
        }
        let mut ranked: Vec<_> = installed
            .into_iter()
            .filter_map(|(hook, target)| {
                Some((self.allocator_size(target)?, self.entities[target].symbol.name.as_str(), hook, target))
            })
            .collect();
        // Of several, the plainest is the default; it comes last, so that it stays.
        ranked.sort_unstable_by(|a, b| b.cmp(a));
        ranked.into_iter().map(|(_, _, hook, target)| (hook, target)).collect()
    }

    /// The allocator that stands for an indirect call, if its callee is loaded from a hook.
    pub fn hooked(&self, caller: EntityId, callee: Operand) -> Option<EntityId> {
        let (Operand::Inst(inst), function) = (callee, self.entities[caller].symbol.body()?) else { return None };
        let Op::Load { address, .. } = function.insts[inst].op else { return None };
        self.hooks.get(&at(self.module_of(caller), function, address)?).copied()
    }
}
