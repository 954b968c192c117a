//! Calls through pointers that stand for the allocator, which many libraries let their users replace.

use super::fields::field_at;
use super::targets::Indirect;
use super::{EntityId, Program};
use crate::budget::WRAPPER;
use crate::models::Effect;
use coretrace_ir::{Function, InstId, Module, Op, Operand, Scalar, TypeKind};
use rustc_hash::{FxHashMap, FxHashSet};

/// Where a function pointer is read from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Cell<'a> {
    Global(EntityId),
    /// A field of this struct.
    Table(&'a str),
    Other,
}

/// The targets of a call that have its shape, and the plainest allocator among them.
#[derive(Clone, Copy, Default)]
struct Choice {
    fitting: usize,
    allocators: usize,
    plainest: Option<EntityId>,
}

impl<'a> Program<'a> {
    /// A pointer is the allocator's if at least half of its targets are. One that releases could as well be a
    /// container's destructor, so it must be a global, lie in a table beside one that allocates, or have no other target.
    pub(super) fn find_allocators(&mut self) {
        let (mut choices, mut calls) = (FxHashMap::default(), Vec::new());
        for (&(caller, pointer), call) in self.indirect.calls.iter().filter(|it| !it.1.is_virtual) {
            let function = self.entities[caller].symbol.body().expect("it makes a call");
            let Op::Call(made) = &function.insts[call.inst].op else { continue };
            let shape = (made.arguments.len(), function.insts[call.inst].scalar);
            let is_narrow = |argument: &(Operand, Scalar)| {
                argument.1 != Scalar::Pointer
                    && argument.1 != Scalar::Int(8 * self.module_of(caller).target.pointer_bytes)
            };
            if made.arguments.len() <= 2 && made.arguments.iter().any(is_narrow) {
                continue;
            }
            let choice =
                *choices.entry((call.set, shape)).or_insert_with(|| self.choose(&self.indirect.sets[call.set], shape));
            calls.extend(
                choice.plainest.map(|_| ((caller, pointer), self.cell(caller, function, pointer), shape, choice)),
            );
        }
        let is_mostly = |choice: &Choice| 2 * choice.allocators >= choice.fitting;
        let allocating = calls.iter().filter(|it| it.2.1.is_some() && it.1 != Cell::Other && is_mostly(&it.3));
        let tables: FxHashSet<_> = allocating.map(|it| it.1).collect();
        for (key, cell, (arguments, result), choice) in calls {
            if tables.contains(&cell) && (result.is_none() || arguments > 1)
                || is_mostly(&choice) && (result.is_some() || matches!(cell, Cell::Global(_)))
                || cell != Cell::Other && choice.allocators == choice.fitting
            {
                self.indirect.calls.entry(key).and_modify(|call| call.allocator = choice.plainest);
            }
        }
    }

    /// Tables of operations are the structs of which the program has constant instances.
    pub(super) fn find_destructors(&mut self) {
        let name = |module: &'a Module, ty| {
            if let TypeKind::Struct { name, .. } = &module.types[ty].kind { Some(name.as_str()) } else { None }
        };
        let tables = self
            .entities
            .iter()
            .filter_map(|(id, entity)| name(self.module_of(id), entity.symbol.global().filter(|it| it.constant)?.ty));
        let tables: FxHashSet<_> = tables.collect();
        let is_destructor = |&(&(caller, pointer), call): &(&(EntityId, Operand), &Indirect)| {
            let released =
                self.indirect.sets[call.set].iter().fold(u32::MAX, |all, &it| all & self.entities[it].releases);
            let cell = self.entities[caller].symbol.body().map(|function| self.cell(caller, function, pointer));
            call.is_open && released != 0 && matches!(cell, Some(Cell::Table(name)) if tables.contains(name))
        };
        for key in self.indirect.calls.iter().filter(is_destructor).map(|call| *call.0).collect::<Vec<_>>() {
            self.indirect.calls.entry(key).and_modify(|call| call.is_destructor = true);
        }
    }

    fn cell(&self, caller: EntityId, function: &Function, pointer: Operand) -> Cell<'a> {
        let load =
            |inst: InstId| if let Op::Load { address, .. } = function.insts[inst].op { Some(address) } else { None };
        match if let Operand::Inst(inst) = pointer { load(inst) } else { None } {
            Some(address) if let Operand::Symbol(global, _) = function.root(address) => {
                Cell::Global(self.resolve(caller, global))
            }
            Some(address) => {
                field_at(self.module_of(caller), function, address).map_or(Cell::Other, |it| Cell::Table(it.0))
            }
            None => Cell::Other,
        }
    }

    fn choose(&self, targets: &[EntityId], (arguments, result): (usize, Option<Scalar>)) -> Choice {
        let fits = |&&id: &&EntityId| match (self.entities[id].symbol.body(), self.model(id)) {
            (Some(function), _) => (function.parameters.len(), function.result) == (arguments, result),
            (None, Some(model)) => model.parameters as usize == arguments && self.manages(id, result),
            (None, None) => false,
        };
        let fitting: Vec<_> = targets.iter().filter(fits).collect();
        let rank =
            |&&id: &&EntityId| Some((self.wrapper_size(id, result)?, self.entities[id].symbol.name.as_str(), id));
        let allocators: Vec<_> = fitting.iter().filter_map(rank).collect();
        Choice {
            fitting: fitting.len(),
            allocators: allocators.len(),
            plainest: allocators.iter().min().map(|it| it.2),
        }
    }

    /// Whether a library function gives memory, for a call with a pointer as its result, or else releases it.
    fn manages(&self, id: EntityId, result: Option<Scalar>) -> bool {
        let is_wanted = |effect, operands: &[crate::models::Expression]| {
            matches!(operands.first(), Some(crate::models::Expression::Family(family)) if &*family.name == "malloc")
                && match result {
                    Some(Scalar::Pointer) => matches!(effect, Effect::Allocate | Effect::Reallocate),
                    Some(_) => false,
                    None => effect == Effect::Release,
                }
        };
        !self.entities[id].symbol.is_defined() && self.model(id).is_some_and(|model| model.applies(is_wanted))
    }

    /// For the allocator itself or a thin wrapper of it, its size.
    fn wrapper_size(&self, id: EntityId, result: Option<Scalar>) -> Option<usize> {
        let Some(function) = self.entities[id].symbol.body() else { return Some(0) };
        let has = |test: &dyn Fn(&Op) -> bool| function.insts.values().iter().any(|inst| test(&inst.op));
        let manages = |op: &Op| matches!(op, Op::Call(call) if matches!(call.callee, Operand::Symbol(to, _) if self.manages(self.resolve(id, to), result)));
        (function.insts.len() <= WRAPPER && has(&manages) && !has(&|op| matches!(op, Op::Field { .. })))
            .then_some(function.insts.len())
    }
}
