//! Iterations the ways in which a function ends into a model of it, for callers that do not follow it.

use super::Executor;
use crate::domain::{Kind, Range, Value};
use crate::heap::Role;
use crate::heap::object::Life;
use crate::heap::{AllocationFailure, Exit, Marks, State};
use crate::models::Expression::{self, Argument, Int, Local};
use crate::models::{Effect, Family, Model, Statement};
use coretrace_ir::{Passing, Scalar};

impl Executor<'_> {
    pub(super) fn summarise(&mut self, mut exits: Vec<Exit>) -> Option<Model> {
        // Paths that were cut short at a fault do not show that the function never returns.
        if self.lossy && exits.iter().all(|exit| exit.throws) {
            return None;
        }
        self.reduce_exits(&mut exits, self.budget.outcomes, true);
        let parameters = self.trace.frames[0].arguments.clone();
        let is_null = |exit: &Exit, index: usize| self.heap.range(&exit.state, parameters[index]).single() == Some(0);
        let needed = (0..parameters.len())
            .map(|index| {
                exits.iter().all(|exit| exit.state.marks.used & Marks::bit(index as u32) != 0 || is_null(exit, index))
            })
            .collect::<Vec<_>>();
        let cases = exits.iter().map(|exit| self.case_of(exit, &parameters, &needed)).collect();
        Some(Model { cases, wide: false })
    }

    fn case_of(&self, exit: &Exit, parameters: &[Value], needed: &[bool]) -> Vec<Statement> {
        let (state, function) = (&exit.state, self.trace.body().function);
        let Marks { used, written, kept, clobbered } = state.marks;
        let (mut conditions, mut uses, mut effects, mut releases) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let result = self.heap.terms.base(exit.value).filter(|_| !exit.throws);
        let is_reader = !clobbered && written == 0 && matches!(function.result, None | Some(Scalar::Int(..64)));
        for (index, (&parameter, declared)) in (0..).zip(parameters.iter().zip(&function.parameters)) {
            let has = |mask: u64| mask & Marks::bit(index) != 0 || Marks::bit(index) == 0;
            let argument = || [Argument(index)];
            let is_needed = needed[index as usize] && used & Marks::bit(index) != 0;
            let was_tested = self
                .trace
                .path(state)
                .any(|step| step.1.assumption().is_some_and(|test| self.heap.terms.mentions(test.0, parameter.term)));
            if self.heap.range(state, parameter).single() == Some(0) {
                conditions.push(Effect::When.statement([Effect::Equal.of([Argument(index), Int(0)])]));
                continue;
            } else if !state.constraints.may_be(&self.heap.terms, parameter, 0)
                && (was_tested || !is_needed)
                && declared.passing != Passing::This
            {
                conditions.push(Effect::When.statement([Effect::NotEqual.of([Argument(index), Int(0)])]));
            }
            uses.extend(is_needed.then(|| Effect::Use.statement(argument())));
            let life = state.object(parameter.term).map_or(Life::Live, |object| object.life);
            if has(written) && !matches!(declared.passing, Passing::Copied(_)) || life != Life::Live {
                effects.push(Effect::Forget.statement(argument()));
            } else if declared.scalar == Scalar::Pointer && !is_reader {
                effects.push(Effect::Expose.statement(argument()));
            }
            match (life, self.released.get(&parameter.term)) {
                (Life::Released(_), Some(family)) => {
                    releases.push(Effect::Release.statement([Expression::Family(family.clone()), Argument(index)]))
                }
                _ if has(kept)
                    || life != Life::Live
                    || result == Some(parameter.term) && exit.value.term != parameter.term =>
                {
                    effects.push(Effect::Keep.statement(argument()));
                }
                _ => {}
            }
        }
        effects.extend((clobbered || function.variadic).then(|| match function.variadic {
            true => Effect::Opaque.statement((0..parameters.len() as u32).map(Argument).collect::<Vec<_>>()),
            false => Effect::Clobber.statement([]),
        }));
        effects.extend((state.allocation_failure != AllocationFailure::None).then(|| Effect::Starve.statement([])));
        let mut case = [conditions, uses, effects, releases].concat();
        self.add_handed_out(&mut case, state, parameters, exit.value);
        match exit.throws {
            true => case.push(Effect::Throw.statement([])),
            false if function.result.is_some() => self.add_result(&mut case, state, exit.value),
            false => {}
        }
        case
    }

    /// The family of a resource that the function acquired, if `value` is the only way to it.
    fn sole_resource(&self, state: &State, value: Value, others: impl IntoIterator<Item = Value>) -> Option<&Family> {
        let Role::Owned(family) = &self.heap.resource(value.term).filter(|_| value == Value::of(value.term))?.role
        else {
            return None;
        };
        let holders = state
            .objects
            .iter()
            .filter(|entry| !matches!(self.heap.terms.kind(entry.0), Kind::Slot(_)))
            .flat_map(|entry| entry.1.values());
        let is_live = state.object(value.term).is_some_and(|object| object.life == Life::Live && !object.escaped);
        let is_users = self.birthplace(value.term).is_some_and(|site| !self.trace.in_system_code(site));
        let ways = holders.chain(others).filter(|&held| self.heap.terms.base(held) == Some(value.term)).count();
        (is_live && is_users && ways == 1 && self.heap.is_held(state, value.term)).then_some(family)
    }

    /// Binds a new resource like `value` to the next local.
    fn add_resource(&self, case: &mut Vec<Statement>, state: &State, family: &Family, value: Value) -> Expression {
        let local = Local(case.iter().filter(|statement| statement.binds).count() as u32);
        let family = Expression::Family(family.clone());
        if self.heap.terms.traits(value.term).pointer {
            let size = self
                .heap
                .size(value.term)
                .and_then(Value::constant)
                .map_or(Effect::Any.of([Int(0), Int(i64::MAX)]), Int);
            case.extend([Effect::Allocate.of([family, size]).bound(), Effect::Forget.statement([local.clone()])]);
        } else {
            case.push(Effect::Acquire.of([family]).bound());
        }
        let least = self.heap.range(state, value).low;
        case.push(Effect::When.statement([Effect::AtMost.of([Int(least.min(1)), local.clone()])]));
        local
    }

    /// Resources that are handed out through a pointer parameter.
    fn add_handed_out(&self, case: &mut Vec<Statement>, state: &State, parameters: &[Value], result: Value) {
        for (index, parameter) in (0..).zip(parameters) {
            let Some([cell]) = state.object(parameter.term).map(|object| &object.cells[..]) else { continue };
            let Some(value) =
                cell.content.value().filter(|_| cell.start == 0 && state.marks.kept & Marks::bit(index) == 0)
            else {
                continue;
            };
            if let Some(family) = self.sole_resource(state, value, [result]) {
                let local = self.add_resource(case, state, family, value);
                case.push(Effect::Store.statement([Argument(index), local, Int(cell.end)]));
            }
        }
    }

    fn add_result(&self, case: &mut Vec<Statement>, state: &State, value: Value) {
        let range = self.heap.range(state, value);
        let traits = self.heap.terms.traits(self.heap.terms.base(value).unwrap_or(value.term));
        let result = if let Some(family) = self.sole_resource(state, value, [value]) {
            self.add_resource(case, state, family, value)
        } else if let Some(constant) = range.single() {
            if traits.pointer { Effect::Failure.of([]) } else { Int(constant) }
        } else if let (&Kind::Parameter(index), 1) = (self.heap.terms.kind(value.term), value.scale) {
            Effect::Add.of([Argument(index), Int(value.offset)])
        } else {
            let local = Local(case.iter().filter(|statement| statement.binds).count() as u32);
            let bits = if let Some(Scalar::Int(bits)) = self.trace.body().function.result { bits } else { 0 };
            let fits = |signed| {
                bits > 0 && range.within(Range::of_type(bits, signed)) && range != Range::of_type(bits, signed)
            };
            let bounds = if fits(true) || fits(false) { vec![Int(range.low), Int(range.high)] } else { Vec::new() };
            case.push(Effect::Any.of(bounds).bound());
            if !state.constraints.may_be(&self.heap.terms, value, 0) {
                case.push(Effect::When.statement([Effect::NotEqual.of([local.clone(), Int(0)])]));
            }
            local
        };
        case.push(Effect::Return.statement([result]));
    }
}
