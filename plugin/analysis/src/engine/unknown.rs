//! Calls of functions that have neither code nor a model in sight.

use super::Executor;
use super::call::Invocation;
use super::event::{Access, Event, Mode};
use crate::domain::{Entry, Kind, Traits, Value};
use crate::heap::object::Object;
use crate::heap::{Exit, State};
use crate::models::format::printed_strings;
use crate::program::{Body, EntityId, Footprint, Keeping, block_of};
use crate::trace::What;
use coretrace_ir::{InstId, Op, Operand, Scalar, Terminator};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

impl Executor<'_> {
    pub(super) fn call_unknown(
        &mut self,
        callee: Option<EntityId>,
        invocation: &Invocation,
        mut state: State,
        result: Option<Value>,
    ) -> Exit {
        let promised = callee.and_then(|callee| self.program.promised(callee));
        let has = |mask: u64, index: usize| mask.checked_shr(index as u32).is_some_and(|bits| bits & 1 != 0);
        let attributes = callee.map(|callee| self.program.entities[callee].attributes()).unwrap_or_default();
        let keeping = match callee {
            Some(callee) if self.program.entities[callee].symbol.is_defined() => self.program.entities[callee].keeping,
            Some(_) => Keeping::ALL,
            None => self.program.keeping_at(self.trace.body().entity, invocation.call.callee),
        };
        let is_foreign = callee.is_some_and(|callee| !self.program.entities[callee].symbol.is_defined());
        let is_open = callee.is_none() && self.program.is_open(self.trace.body().entity, invocation.call.callee);
        let is_recursive = callee == Some(self.trace.frames[0].body.entity);
        for (index, &argument) in invocation.arguments.iter().enumerate() {
            let object = self.heap.terms.base(argument).filter(|&base| self.heap.is_private(&state, base));
            if let Some(object) = object.filter(|_| self.options.advice) {
                self.announce(&state, &Event::HandedOver { object, to: callee });
            }
            // A function that passes its own parameter on to itself does nothing to it that it does not do anyway.
            if is_recursive && self.trace.frames[0].arguments.get(index) == Some(&argument) {
                self.heap.write_weakly(&mut state, argument, &Footprint::ALL);
            } else if let Some(promised) =
                promised.filter(|it| has(it.lent, index) && !self.is_user_data(&state, invocation, index))
            {
                self.heap.lend(&mut state, argument, !has(promised.constant, index));
            } else if keeping.only_borrows(index) && !(is_open && self.is_made_for_call(invocation, index))
                || self.is_printed(invocation, index)
                || is_foreign && self.is_output_buffer(&state, invocation, index)
            {
                self.heap.lend(&mut state, argument, true);
                if let Some(object) = object.filter(|&it| (is_open || is_foreign) && self.heap.resource(it).is_some()) {
                    self.trace.record(&mut state, What::Lent(object));
                }
            } else {
                self.heap.escape(&mut state, argument);
            }
        }
        if !attributes.read_only {
            self.heap.havoc_all(&mut state);
        }
        // Error handlers often never return, and do not say so.
        if (callee.is_none() || !self.program.whole) && self.looks_fatal(invocation) {
            self.heap.suspect(&mut state, self.trace.now());
        }
        // The second return of `setjmp` comes with whatever happened after the first.
        let traits = Traits { imprecise: attributes.returns_twice, ..self.trace.result_traits() };
        let value = result.unwrap_or_else(|| self.unknown_from(invocation, 0, traits));
        if promised.is_some() && traits.pointer && result.is_none() {
            invocation.arguments.iter().for_each(|&argument| self.heap.add_origin(value, argument));
        }
        Exit { state, value, throws: false, at: self.trace.here.location }
    }

    /// A structured block that is the last argument after a handle, with no size beside it, is most likely there to be kept.
    fn is_user_data(&self, state: &State, invocation: &Invocation, index: usize) -> bool {
        let (function, given) = (self.trace.body().function, &invocation.call.arguments);
        let is_struct = matches!(given[index].0, Operand::Inst(it) if matches!(function.insts[it].op, Op::Get(variable) if !function.variables[variable].pointee.is_empty()));
        is_struct
            && index == 1
            && given.len() == 2
            && given[0].1 == Scalar::Pointer
            && state
                .object(invocation.arguments[index].term)
                .is_some_and(|it| self.heap.is_owned(state, invocation.arguments[index].term, it))
    }

    pub(super) fn is_printed(&self, invocation: &Invocation, index: usize) -> bool {
        (invocation.call.fixed as usize..32).contains(&index)
            && printed_strings(self.trace.body().module, invocation.call) >> index & 1 != 0
    }

    /// A result that goes straight into a call is handed over, since nothing else could release it.
    fn is_made_for_call(&self, invocation: &Invocation, index: usize) -> bool {
        matches!(invocation.call.arguments[index].0, Operand::Inst(it) if matches!(self.trace.body().function.insts[it].op, Op::Call(_)))
    }

    /// A block of plain data that is still as it was allocated, and that the caller goes on to use, is there to be filled.
    /// A function that takes nothing else is more likely one that releases it.
    fn is_output_buffer(&self, state: &State, invocation: &Invocation, index: usize) -> bool {
        let (Body { function, layout, .. }, block) = (self.trace.body(), invocation.arguments[index].term);
        let (Some(call), Operand::Inst(given)) = (self.trace.here.inst, invocation.call.arguments[index].0) else {
            return false;
        };
        let Op::Get(variable) = function.insts[given].op else { return false };
        let is_blank =
            |object: &Object| self.heap.is_owned(state, block, object) && object.values().all(|it| it == Value::ZERO);
        self.heap.resource(block).is_some_and(|it| it.size.is_some())
            && state.object(block).is_some_and(is_blank)
            && function.variables[variable].pointee.is_empty()
            && matches!(function.insts[call].scalar, None | Some(Scalar::Int(_)))
            && index.max(1) < invocation.call.fixed as usize
            && !invocation.arguments.iter().any(|it| {
                self.heap.entity(it.term).is_some_and(|it| self.program.entities[it].symbol.global().is_none())
            })
            && layout.live_before(function, block_of(function, call), InstId(call.0 + 1)).contains(variable.0 as usize)
    }

    /// Checks that no released pointer is passed, and takes the callee to have checked these numbers.
    pub(super) fn hand_over(&mut self, state: &mut State, invocation: &Invocation, inspects: impl Fn(usize) -> bool) {
        self.check_handed_over(state, invocation, |_| true);
        for (index, (&number, given)) in invocation.arguments.iter().zip(&invocation.call.arguments).enumerate() {
            if inspects(index) && (given.1 != Scalar::Pointer || self.heap.terms.base(number).is_none()) {
                self.heap.solver(state).sanitise(number);
                self.calls.inspect(&self.heap.terms, number);
            }
        }
    }

    pub(super) fn check_handed_over(
        &mut self,
        state: &State,
        invocation: &Invocation,
        is_unseen: impl Fn(usize) -> bool,
    ) {
        let by = self.heap.entity(invocation.target.term);
        for (index, (&pointer, &(operand, scalar))) in
            invocation.arguments.iter().zip(&invocation.call.arguments).enumerate()
        {
            if let Some(base) = self.heap.terms.base(pointer).filter(|_| scalar == Scalar::Pointer && is_unseen(index))
            {
                self.is_dead(
                    state,
                    Access { by, ..Access::new(pointer, operand, Value::ZERO, Mode::Use) },
                    base,
                    false,
                );
            }
        }
    }

    /// Whether the call at hand has the look of a fatal error's report: the whole of a branch, with a literal message.
    fn looks_fatal(&self, invocation: &Invocation) -> bool {
        let (function, Some(inst)) = (self.trace.body().function, self.trace.here.inst) else { return false };
        let block = &function.blocks[block_of(function, inst)];
        let has_message = invocation.arguments.iter().any(|argument| self.heap.is_unchanging(argument.term))
            || invocation.arguments.is_empty();
        let only_reports = block.insts().all(|inst| !matches!(function.insts[inst].op, Op::Set(..) | Op::Store { .. }));
        has_message && only_reports && block.end.0 == inst.0 + 1 && matches!(block.terminator, Terminator::Jump(_))
    }

    /// An unknown value that a call gives, which is recognised if the same call is tested again.
    pub(super) fn unknown_from(&mut self, invocation: &Invocation, which: u32, traits: Traits) -> Value {
        let terms = &mut self.heap.terms;
        let shapes = invocation.arguments.iter().chain([&invocation.target]).map(|&argument| terms.shape(argument));
        let shape = shapes.fold(u64::from(which), |sum, shape| FxBuildHasher.hash_one((sum, shape)));
        let is_callers = |value: &Value| {
            terms
                .parts(*value)
                .iter()
                .any(|part| terms.traits(part.0).entry != Entry::No && !matches!(terms.kind(part.0), Kind::Entity(_)))
        };
        let is_dependent = invocation.arguments.iter().any(is_callers);
        let value = terms.fresh_shaped(Kind::Fresh, traits, shape);
        self.calls.dependent.extend(is_dependent.then_some(value.term));
        value
    }

    pub(super) fn result_of(&mut self, invocation: &Invocation) -> Value {
        self.unknown_from(invocation, 0, self.trace.result_traits())
    }
}
