//! Calls: by a model, by following the callee, by its summary, or as an unknown.

use super::event::{Access, Event, Mode};
use super::{Executor, OutOfSteps};
use crate::budget::Budget;
use crate::domain::{Kind, Value};
use crate::heap::Region;
use crate::heap::{Exit, State};
use crate::models::{Effect, Model};
use crate::program::{Body, EntityId, block_of, is_deletion};
use crate::summary::{Summaries, Summary};
use crate::trace::What;
use coretrace_ir::{Call, Op, Passing, Scalar, Terminator};
use rustc_hash::{FxBuildHasher, FxHashSet};
use std::hash::BuildHasher;

/// A call with its operands evaluated.
pub struct Invocation<'c> {
    pub call: &'c Call,
    pub target: Value,
    pub arguments: Vec<Value>,
}

/// What a run has learnt of its callees, and has left to spend on them.
pub struct Calls<'a> {
    summaries: &'a Summaries,
    /// The steps that are left for inlining, and for inlining the C++ library, whose steps count only here.
    pub inlining: u64,
    library: u64,
    /// Callees that proved too costly to inline.
    costly: FxHashSet<EntityId>,
    /// How many paths have ended in a function that does not return.
    pub stops: u32,
}

impl<'a> Calls<'a> {
    pub fn new(summaries: &'a Summaries, budget: &Budget, size: usize) -> Self {
        let (inlining, library) = (budget.inlining.steps(size), budget.library.steps(size));
        Self { summaries, inlining, library, costly: FxHashSet::default(), stops: 0 }
    }
}

impl<'a> Executor<'a> {
    fn summary_of(&self, callee: EntityId) -> Option<&'a Summary> {
        self.calls.summaries.visible(self.program, self.trace.frames[0].body.entity, callee)
    }

    /// What a function does, if that is known without following it.
    pub(super) fn known_effects(&mut self, callee: EntityId) -> Option<&'a Model> {
        self.heap.consulted.insert(callee);
        self.program.model(callee).or_else(|| self.summary_of(callee)?.model.as_ref())
    }

    pub(super) fn call(&mut self, call: &Call, registers: &[Value], mut state: State) -> Result<Vec<Exit>, OutOfSteps> {
        let target = self.evaluate(registers, call.callee);
        let arguments = call.arguments.iter().map(|argument| self.evaluate(registers, argument.0)).collect();
        let invocation = Invocation { call, target, arguments };
        let callee =
            self.heap.entity(target.term).filter(|&callee| self.program.entities[callee].symbol.global().is_none());
        let callee = callee.or_else(|| {
            self.program.hooked(self.trace.body().entity, call.callee).filter(|_| target.constant().is_none())
        });
        let deletion = self.trace.here.inst.filter(|&inst| is_deletion(self.trace.body().function, inst));
        let owner = deletion.and_then(|inst| self.owner_of(&mut state, inst, invocation.arguments[0]));
        let mut exits = match callee {
            Some(callee) => self.call_known(callee, &invocation, state)?,
            None => self.call_unknown(None, &invocation, state),
        };
        for exit in exits.iter_mut().filter(|_| deletion.is_some()) {
            let pointer = invocation.arguments[0];
            owner.into_iter().for_each(|member| self.leave_in(&mut exit.state, member, pointer));
            if callee.is_none() {
                self.delete(&mut exit.state, pointer, call.arguments[0].0);
            }
        }
        if call.no_return || callee.is_some_and(|callee| self.program.entities[callee].attributes().no_return) {
            self.calls.stops += 1;
            exits.retain(|exit| exit.throws);
        }
        Ok(exits)
    }

    pub(super) fn call_known(
        &mut self,
        callee: EntityId,
        invocation: &Invocation,
        mut state: State,
    ) -> Result<Vec<Exit>, OutOfSteps> {
        if let Some(model) = self.program.model(callee) {
            return Ok(self.apply(model, callee, invocation, state));
        }
        let stops = self.calls.stops;
        let body = self.program.body(callee).filter(|_| self.program.entities[callee].trusted);
        let inlined = body.map(|body| self.inline(body, invocation, &state)).transpose()?.flatten();
        if inlined.is_none() {
            self.with_client(|client, executor| client.call(executor, &mut state, callee, &invocation.arguments));
        }
        let mut exits = match (inlined, self.known_effects(callee)) {
            (Some(exits), _) => exits,
            (None, Some(summary)) => {
                self.hand_over(&mut state, invocation);
                self.calls.stops += u32::from(self.summary_of(callee).is_some_and(|summary| summary.may_stop));
                let mut exits = self.apply(summary, callee, invocation, state);
                if self.outcomes_kept(callee) == 1 {
                    self.reduce_exits(&mut exits, 1, true);
                }
                exits
            }
            _ => return Ok(self.call_unknown(Some(callee), invocation, state)),
        };
        // A null that comes back for a null that went in is no newer evidence than that one.
        let mut given = invocation.arguments.iter().zip(&invocation.call.arguments);
        if let (Some((null, _)), [only]) = (
            given.find(|(value, given)| **value == Value::ZERO && value.tag != 0 && given.1 == Scalar::Pointer),
            &mut exits[..],
        ) && only.value == Value::ZERO
        {
            only.value.tag = null.tag;
        }
        if self.calls.stops != stops && !self.trace.body().system {
            exits.iter_mut().for_each(|exit| _ = self.trace.record(&mut exit.state, What::MayStop));
        }
        if exits.len() > 1 {
            for exit in &mut exits {
                exit.state.last_choice =
                    self.trace.record(&mut exit.state, What::Outcome { callee, value: exit.value });
            }
        }
        Ok(exits)
    }

    /// A caller that uses a result without testing it knows which outcome it gets, which the engine does not.
    /// One that leaves a destructor's result unread knows that it will not refuse.
    fn outcomes_kept(&self, callee: EntityId) -> usize {
        let body = self.trace.body();
        let Some(inst) = self.trace.here.inst else { return self.budget.outcomes };
        let (usage, is_pointer) = (body.layout.usage[inst], body.function.insts[inst].scalar == Some(Scalar::Pointer));
        let may_release = || {
            let model = self.summary_of(callee).and_then(|summary| summary.model.as_ref());
            model.is_some_and(|model| model.applies(|effect, _| matches!(effect, Effect::Release | Effect::Keep)))
        };
        let is_oversight = if is_pointer {
            usage.dereferenced && self.program.entities[callee].is_tested
        } else {
            usage.uses == 0 && !may_release()
        };
        if usage.tested || is_oversight && self.trace.here.frame == 0 { self.budget.outcomes } else { 1 }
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

    /// How many steps it is worth to run a callee on these arguments.
    fn inlining_budget(&self, body: Body, invocation: &Invocation, state: &State) -> u64 {
        let budget = &self.budget;
        let value_of = |argument: &Value| match self.heap.terms.base(*argument) {
            Some(base)
                if self.heap.is_local(base)
                    || state.object(base).is_some_and(|object| object.life != crate::heap::object::Life::Live) =>
            {
                if body.system {
                    budget.library_call
                } else {
                    budget.object_call
                }
            }
            _ if self.heap.terms.parts(*argument).iter().any(|part| self.heap.terms.traits(part.0).taint != 0) => {
                budget.object_call
            }
            Some(base) if self.heap.entity(base).is_some() => budget.constant_call,
            _ if self.heap.range(state, *argument).single().is_some() => budget.constant_call,
            _ => budget.plain_call,
        };
        let has_set_globals = state.objects.iter().any(|entry| self.heap.region(entry.0) == Region::Global);
        let least = if has_set_globals && !body.system { budget.object_call } else { budget.plain_call };
        invocation.arguments.iter().map(value_of).fold(least, u64::max)
    }

    /// Runs the callee on the caller's values, unless that would cost too much.
    fn inline(
        &mut self,
        body: Body<'a>,
        invocation: &Invocation,
        before: &State,
    ) -> Result<Option<Vec<Exit>>, OutOfSteps> {
        let (mut depth, mut repeats) = (0, 0);
        for site in self.trace.chain(self.trace.here) {
            depth += 1;
            repeats += usize::from(self.trace.frame(site).body.entity == body.entity);
        }
        let is_outermost = depth == 1;
        let enters_library = body.system && !self.trace.body().system;
        let left = match () {
            () if enters_library => self.calls.library,
            () if is_outermost => self.calls.inlining,
            () => self.spent.limit.saturating_sub(self.spent.steps),
        };
        let allowed = self.inlining_budget(body, invocation, before).min(left).max(self.budget.trivial_call);
        let cost = self.summary_of(body.entity).map_or(body.function.insts.len() as u64 / 4, |summary| summary.cost);
        if cost > allowed
            || self.is_degraded()
            || depth > self.budget.call_depth
            || repeats > if body.system { self.budget.library_recursion } else { 0 }
            || invocation.arguments.len() < body.function.parameters.len()
            || self.calls.costly.contains(&body.entity)
        {
            return Ok(None);
        }
        let (mut state, mut arguments) = (before.clone(), invocation.arguments.clone());
        for (argument, parameter) in arguments.iter_mut().zip(&body.function.parameters) {
            if let Passing::Copied(bytes) = parameter.passing {
                let original = self.heap.target(&state, *argument);
                *argument = self.heap.bundle(&mut state, original, bytes as i64, self.trace.mark());
            }
        }
        arguments[body.function.parameters.len()..]
            .iter()
            .for_each(|&extra| self.heap.escape_and_write(&mut state, extra));
        let (outer_limit, start, frame) = (self.spent.limit, self.spent.steps, self.trace.frames.len() as u32);
        self.spent.limit = (start + 2 * allowed).min(if enters_library { u64::MAX } else { outer_limit });
        let exits = self.run(body, Some(self.trace.here), arguments, state);
        self.spent.limit = outer_limit;
        if enters_library && self.calls.library > 0 {
            self.calls.library = self.calls.library.saturating_sub(self.spent.steps - start);
            self.spent.steps = start;
        } else if is_outermost {
            self.calls.inlining = self.calls.inlining.saturating_sub(self.spent.steps - start);
        }
        let Ok(mut exits) = exits else {
            self.calls.costly.insert(body.entity);
            return if self.spent.steps > outer_limit { Err(OutOfSteps) } else { Ok(None) };
        };
        let is_latent = exits.iter().any(|exit| exit.state.latent != before.latent);
        let most = if is_latent { self.outcomes_kept(body.entity) } else { self.budget.outcomes };
        self.reduce_exits(&mut exits, most, is_latent);
        for exit in &mut exits {
            exit.state.latent = if is_outermost { 0 } else { exit.state.latent };
            self.heap.collect(&mut exit.state, self.trace.scope(frame), [exit.value].into_iter());
        }
        if let [only] = &mut exits[..] {
            only.state.constraints.sharpen(&before.constraints);
            (only.state.last_choice, only.state.latent) = (before.last_choice, before.latent);
        }
        Ok(Some(exits))
    }

    /// Checks the arguments of a function whose code is not followed.
    fn hand_over(&mut self, state: &mut State, invocation: &Invocation) {
        for (&pointer, &(operand, scalar)) in invocation.arguments.iter().zip(&invocation.call.arguments) {
            match self.heap.terms.base(pointer).filter(|_| scalar == Scalar::Pointer) {
                Some(base) => {
                    let access = Access {
                        pointer,
                        operand,
                        bytes: Value::ZERO,
                        mode: Mode::Use,
                        by: self.heap.entity(invocation.target.term),
                    };
                    self.is_dead(state, access, base, false);
                }
                None => self.heap.solver(state).sanitise(pointer),
            }
        }
    }

    fn call_unknown(&mut self, callee: Option<EntityId>, invocation: &Invocation, mut state: State) -> Vec<Exit> {
        let through = Access {
            pointer: invocation.target,
            operand: invocation.call.callee,
            bytes: Value::ZERO,
            mode: Mode::Use,
            by: None,
        };
        if callee.is_none() && self.access(&mut state, through).is_err() {
            return Vec::new();
        }
        self.hand_over(&mut state, invocation);
        let attributes = callee.map(|callee| self.program.entities[callee].attributes()).unwrap_or_default();
        for &argument in &invocation.arguments {
            if let Some(object) =
                self.heap.terms.base(argument).filter(|&base| self.options.advice && self.heap.is_private(&state, base))
            {
                self.announce(&state, &Event::HandedOver { object, to: callee });
            }
            self.heap.escape_and_write(&mut state, argument);
        }
        if !attributes.read_only {
            self.heap.havoc_all(&mut state);
        }
        // Error handlers often never return, and do not say so.
        if (callee.is_none() || !self.program.whole) && self.looks_fatal(invocation) {
            state.suspect_before(self.trace.now());
        }
        let mut value = self.result_of(invocation);
        if attributes.returns_twice {
            // The second return comes with whatever happened after the first.
            value = self
                .heap
                .terms
                .fresh(Kind::Fresh, crate::domain::Traits { imprecise: true, ..self.trace.result_traits() });
        }
        vec![Exit { state, value, throws: false, at: self.trace.here.location }]
    }

    /// An unknown result, which is recognised if the same call is tested again.
    pub(super) fn result_of(&mut self, invocation: &Invocation) -> Value {
        let shapes = invocation.arguments.iter().map(|&argument| self.heap.terms.shape(argument));
        let shape =
            shapes.fold(self.heap.terms.shape(invocation.target), |sum, shape| FxBuildHasher.hash_one((sum, shape)));
        let traits = self.trace.result_traits();
        self.heap.terms.fresh_shaped(Kind::Fresh, traits, shape)
    }
}
