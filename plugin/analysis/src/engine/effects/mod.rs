//! Applies models.

mod control;
mod memory;
mod resources;
mod values;

use super::Executor;
use super::access::Halt;
use super::call::Invocation;
use super::event::{Access, Mode};
use crate::domain::{Stamp, Value};
use crate::heap::{Exit, State};
use crate::models::{Domain, Effect, Expression, Model, evaluate};
use crate::program::EntityId;
use coretrace_ir::{Binary, Operand, Predicate, Scalar};

/// The name of the hidden storage that `__errno_location` gives.
pub const ERRNO: &str = "errno";

/// One case of a model, being applied to one call.
pub struct Case<'c, 'a> {
    pub executor: &'c mut Executor<'a>,
    pub callee: EntityId,
    pub invocation: &'c Invocation<'c>,
    /// The bytes in a character.
    pub unit: i64,
    pub state: State,
    /// When outside input entered the strings that it has read. What it writes is then input too.
    pub taint: Stamp,
    throws: bool,
    /// The model has no other case.
    is_alone: bool,
    /// Its counts are in the elements of a class of the C++ library.
    pub is_contract: bool,
}

/// A value, and the operand of the call that it came from.
pub type Given = (Value, Operand);

impl<'c, 'a> Case<'c, 'a> {
    pub fn new(
        executor: &'c mut Executor<'a>,
        callee: EntityId,
        invocation: &'c Invocation,
        unit: i64,
        state: State,
    ) -> Self {
        Self { executor, callee, invocation, unit, state, taint: 0, throws: false, is_alone: true, is_contract: false }
    }

    pub fn access(&self, (pointer, operand): Given, bytes: Value, mode: Mode) -> Access {
        Access { by: Some(self.callee), ..Access::new(pointer, operand, bytes, mode) }
    }

    pub fn argument(&self, index: usize) -> Option<Given> {
        Some((*self.invocation.arguments.get(index)?, self.invocation.call.arguments[index].0))
    }
}

impl Executor<'_> {
    pub(super) fn apply(
        &mut self,
        model: &Model,
        callee: EntityId,
        invocation: &Invocation,
        mut state: State,
    ) -> Vec<Exit> {
        if state.objects.iter().any(|entry| self.heap.is_hidden(entry.0)) && !invocation.arguments.is_empty() {
            let errno = self.heap.hidden(ERRNO).term;
            if state.object(errno).is_some() {
                self.heap.havoc_object(&mut state, errno, false);
            }
        }
        let element = self.program.entities[callee].symbol.library.as_ref().filter(|_| model.is_contract);
        let unit = element
            .map_or(model.unit(&self.trace.body().module.target).into(), |it| it.arguments[0].size.max(1) as i64);
        let states = std::iter::repeat_n(state, model.cases.len());
        let exits = model.cases.iter().zip(states).filter_map(|(statements, state)| {
            let mut case = Case {
                is_alone: model.cases.len() == 1,
                is_contract: model.is_contract,
                ..Case::new(self, callee, invocation, unit, state)
            };
            let result = evaluate(&mut case, statements).ok()?;
            let Case { state, throws, .. } = case;
            let value = result.map_or_else(|| self.result_of(invocation), |given| given.0);
            Some(Exit { state, value: self.trace.stamped(value), throws, at: self.trace.here.location })
        });
        let mut exits: Vec<_> = exits.collect();
        if exits.len() > 1 {
            exits.iter_mut().for_each(|exit| exit.state.last_choice = self.trace.now());
        }
        exits
    }
}

impl Domain for Case<'_, '_> {
    type Value = Given;
    type Stop = Halt;

    fn count_step(&mut self) {
        self.executor.spent.steps += 1;
    }

    fn constant(&mut self, number: i64) -> Given {
        (Value::int(number), Operand::Unknown)
    }

    fn given(&mut self, index: u32) -> Given {
        let heap = &mut self.executor.heap;
        match (self.invocation.arguments.get(index as usize), self.invocation.call.arguments.get(index as usize)) {
            (Some(&value), Some(&(operand, Scalar::Int(bits)))) => {
                (heap.solver(&mut self.state).interpret(value, bits, true), operand)
            }
            (Some(&value), Some(&(operand, _))) => (value, operand),
            _ => (heap.unknown(Scalar::Pointer, false), Operand::Unknown),
        }
    }

    fn word(&self) -> i64 {
        self.executor.heap.word()
    }

    fn binary(&mut self, op: Binary, (a, name): Given, (b, _): Given) -> Given {
        let heap = &mut self.executor.heap;
        let value = match op {
            Binary::Add => heap.terms.add(a, b),
            Binary::Sub => heap.terms.subtract(a, b),
            _ => heap.solver(&mut self.state).binary(op, a, b, 64),
        };
        (value, name)
    }

    fn compare(&mut self, predicate: Predicate, a: Given, b: Given) -> Given {
        (self.executor.heap.compare(&mut self.state, predicate, a.0, b.0, 64), Operand::Unknown)
    }

    fn bind((value, _): Given) -> Given {
        (value, Operand::Unknown)
    }

    fn apply(&mut self, effect: Effect, first: Option<&Expression>, operands: &[Given]) -> Result<Given, Halt> {
        let value = match first {
            Some(Expression::Family(word)) if effect.concerns_contracts() => {
                self.fulfil(effect, &word.name, operands)?
            }
            _ if effect.concerns_contracts() => self.fulfil(effect, "", operands)?,
            Some(Expression::Family(name)) if matches!(effect, Effect::Hidden | Effect::Global) => {
                let own = self.executor.program.find(&name.name).filter(|_| effect == Effect::Global);
                own.map(|it| self.executor.heap.entity_address(it))
                    .unwrap_or_else(|| self.executor.heap.hidden(&name.name))
            }
            Some(Expression::Family(family)) => self.manage(effect, family, operands),
            Some(&Expression::Argument(index)) if effect == Effect::Format => self.print(index as usize)?,
            Some(&Expression::Argument(index)) if effect == Effect::Scan => {
                self.scan(index as usize, operands.get(1))?
            }
            Some(&Expression::Argument(index)) if effect == Effect::Use && self.is_pointer(index) => {
                self.reach(operands[0], Value::ZERO, Mode::Use)?;
                Value::ZERO
            }
            _ => self.value_of(effect, operands)?,
        };
        Ok((value, if effect == Effect::At { operands[0].1 } else { Operand::Unknown }))
    }
}

impl Case<'_, '_> {
    fn is_pointer(&self, index: u32) -> bool {
        self.invocation.call.arguments.get(index as usize).is_some_and(|argument| argument.1 == Scalar::Pointer)
    }
}
