//! Calls: by a model, by following the callee, by its summary, or as an unknown.

use super::event::{Access, Event, Mode};
use super::state::{Exit, State};
use super::trace::What;
use super::{Engine, OutOfSteps, Region};
use crate::domain::{Kind, Value};
use crate::models::{Effect, Model};
use crate::program::{Body, EntityId, block_of, is_deletion};
use crate::summary::Summary;
use coretrace_ir::{Call, Op, Passing, Scalar, Terminator};
use rustc_hash::FxBuildHasher;
use std::hash::BuildHasher;

/// A call with its operands evaluated.
pub struct Invocation<'c> {
    pub call: &'c Call,
    pub target: Value,
    pub arguments: Vec<Value>,
}

impl<'a> Engine<'a> {
    fn summary_of(&self, callee: EntityId) -> Option<&'a Summary> {
        self.summaries.visible(self.program, self.activations[0].body.entity, callee)
    }

    /// What a function does, if that is known without following it.
    pub(super) fn known_effects(&mut self, callee: EntityId) -> Option<&'a Model> {
        self.consulted.insert(callee);
        self.program.model(callee).or_else(|| self.summary_of(callee)?.model.as_ref())
    }

    pub(super) fn call(&mut self, call: &Call, registers: &[Value], mut state: State) -> Result<Vec<Exit>, OutOfSteps> {
        let target = self.evaluate(registers, call.callee);
        let arguments = call.arguments.iter().map(|argument| self.evaluate(registers, argument.0)).collect();
        let invocation = Invocation { call, target, arguments };
        let callee = self.entity(target.term).filter(|&callee| self.program.entities[callee].symbol.global().is_none());
        let callee = callee
            .or_else(|| self.program.hooked(self.body().entity, call.callee).filter(|_| target.constant().is_none()));
        let deletion = self.here.inst.filter(|&inst| is_deletion(self.body().function, inst));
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
            self.stops += 1;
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
        let stops = self.stops;
        let body = self.program.body(callee).filter(|_| self.program.entities[callee].trusted);
        let followed = body.map(|body| self.follow(body, invocation, &state)).transpose()?.flatten();
        if self.tracker.is_some() && followed.is_none() {
            self.require_tags(&mut state, callee, &invocation.arguments);
        }
        let mut exits = match (followed, self.known_effects(callee)) {
            (Some(exits), _) => exits,
            (None, Some(summary)) => {
                self.hand_over(&mut state, invocation);
                self.stops += u32::from(self.summary_of(callee).is_some_and(|summary| summary.may_stop));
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
        if self.stops != stops && !self.body().system {
            exits.iter_mut().for_each(|exit| _ = self.record(&mut exit.state, What::MayStop));
        }
        if exits.len() > 1 {
            for exit in &mut exits {
                exit.state.last_choice = self.record(&mut exit.state, What::Outcome { callee, value: exit.value });
            }
        }
        Ok(exits)
    }

    /// A caller that uses a result without testing it knows which outcome it gets, which the engine does not.
    /// One that leaves a destructor's result unread knows that it will not refuse.
    fn outcomes_kept(&self, callee: EntityId) -> usize {
        let body = self.body();
        let Some(inst) = self.here.inst else { return self.budget.outcomes };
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
        if usage.tested || is_oversight && self.here.activation == 0 { self.budget.outcomes } else { 1 }
    }

    /// Whether the call at hand has the look of a fatal error's report: the whole of a branch, with a literal message.
    fn looks_fatal(&self, invocation: &Invocation) -> bool {
        let (function, Some(inst)) = (self.body().function, self.here.inst) else { return false };
        let block = &function.blocks[block_of(function, inst)];
        let has_message = invocation.arguments.iter().any(|argument| self.is_unchanging(argument.term))
            || invocation.arguments.is_empty();
        let only_reports = block.insts().all(|inst| !matches!(function.insts[inst].op, Op::Set(..) | Op::Store { .. }));
        has_message && only_reports && block.end.0 == inst.0 + 1 && matches!(block.terminator, Terminator::Jump(_))
    }

    /// How many steps it is worth to run a callee on these arguments.
    fn worth(&self, body: Body, invocation: &Invocation, state: &State) -> u64 {
        let budget = &self.budget;
        let value_of = |argument: &Value| match self.terms.base(*argument) {
            Some(base)
                if self.is_local(base)
                    || state.object(base).is_some_and(|object| object.life != super::object::Life::Live) =>
            {
                if body.system { budget.library_call } else { budget.object_call }
            }
            _ if self.terms.parts(*argument).iter().any(|part| self.terms.traits(part.0).input != 0) => {
                budget.object_call
            }
            Some(base) if self.entity(base).is_some() => budget.constant_call,
            _ if self.range(state, *argument).single().is_some() => budget.constant_call,
            _ => budget.plain_call,
        };
        let has_set_globals = state.objects.iter().any(|entry| self.region(entry.0) == Region::Global);
        let least = if has_set_globals && !body.system { budget.object_call } else { budget.plain_call };
        invocation.arguments.iter().map(value_of).fold(least, u64::max)
    }

    /// Runs the callee on the caller's values, unless that would cost too much.
    fn follow(
        &mut self,
        body: Body<'a>,
        invocation: &Invocation,
        before: &State,
    ) -> Result<Option<Vec<Exit>>, OutOfSteps> {
        let (mut depth, mut repeats) = (0, 0);
        for site in self.chain(self.here) {
            depth += 1;
            repeats += usize::from(self.activations[site.activation as usize].body.entity == body.entity);
        }
        let is_outermost = depth == 1;
        let enters_library = body.system && !self.body().system;
        let left = match () {
            () if enters_library => self.spent.library,
            () if is_outermost => self.spent.following,
            () => self.spent.limit.saturating_sub(self.spent.steps),
        };
        let allowed = self.worth(body, invocation, before).min(left).max(self.budget.trivial_call);
        let cost = self.summary_of(body.entity).map_or(body.function.insts.len() as u64 / 4, |summary| summary.cost);
        if cost > allowed
            || self.is_thrifty()
            || depth > self.budget.call_depth
            || repeats > if body.system { self.budget.library_recursion } else { 0 }
            || invocation.arguments.len() < body.function.parameters.len()
            || self.costly.contains(&body.entity)
        {
            return Ok(None);
        }
        let (mut state, mut arguments) = (before.clone(), invocation.arguments.clone());
        for (argument, parameter) in arguments.iter_mut().zip(&body.function.parameters) {
            if let Passing::Copied(bytes) = parameter.passing {
                let original = self.target(&state, *argument);
                *argument = self.bundle(&mut state, original, bytes as i64);
            }
        }
        arguments[body.function.parameters.len()..].iter().for_each(|&extra| self.surrender(&mut state, extra));
        let (outer_limit, start, activation) = (self.spent.limit, self.spent.steps, self.activations.len() as u32);
        self.spent.limit = (start + 2 * allowed).min(if enters_library { u64::MAX } else { outer_limit });
        let exits = self.run(body, Some(self.here), arguments, state);
        self.spent.limit = outer_limit;
        if enters_library && self.spent.library > 0 {
            self.spent.library = self.spent.library.saturating_sub(self.spent.steps - start);
            self.spent.steps = start;
        } else if is_outermost {
            self.spent.following = self.spent.following.saturating_sub(self.spent.steps - start);
        }
        let Ok(mut exits) = exits else {
            self.costly.insert(body.entity);
            return if self.spent.steps > outer_limit { Err(OutOfSteps) } else { Ok(None) };
        };
        let has_guessed = exits.iter().any(|exit| exit.state.guess != before.guess);
        let most = if has_guessed { self.outcomes_kept(body.entity) } else { self.budget.outcomes };
        self.reduce_exits(&mut exits, most, has_guessed);
        for exit in &mut exits {
            exit.state.guess = if is_outermost { 0 } else { exit.state.guess };
            self.collect(&mut exit.state, activation, [exit.value].into_iter());
        }
        if let [only] = &mut exits[..] {
            only.state.constraints.sharpen(&before.constraints);
            (only.state.last_choice, only.state.guess) = (before.last_choice, before.guess);
        }
        Ok(Some(exits))
    }

    /// Checks the arguments of a function whose code is not followed.
    fn hand_over(&mut self, state: &mut State, invocation: &Invocation) {
        for (&pointer, &(operand, scalar)) in invocation.arguments.iter().zip(&invocation.call.arguments) {
            match self.terms.base(pointer).filter(|_| scalar == Scalar::Pointer) {
                Some(base) => {
                    let access = Access {
                        pointer,
                        operand,
                        bytes: Value::ZERO,
                        mode: Mode::Use,
                        by: self.entity(invocation.target.term),
                    };
                    self.is_dead(state, access, base, false);
                }
                None => self.solver(state).vet(pointer),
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
                self.terms.base(argument).filter(|&base| self.options.advice && self.is_private(&state, base))
            {
                self.announce(&state, &Event::HandedOver { object, to: callee });
            }
            self.surrender(&mut state, argument);
        }
        if !attributes.read_only {
            self.clobber(&mut state);
        }
        // Error handlers often never return, and do not say so.
        if (callee.is_none() || !self.program.whole) && self.looks_fatal(invocation) {
            state.distrust(self.now());
        }
        let mut value = self.result_of(invocation);
        if attributes.returns_twice {
            // The second return comes with whatever happened after the first.
            value = self.terms.fresh(Kind::Fresh, crate::domain::Traits { blurred: true, ..self.result_traits() });
        }
        vec![Exit { state, value, throws: false, at: self.here.location }]
    }

    /// An unknown result, which is recognised if the same call is tested again.
    pub(super) fn result_of(&mut self, invocation: &Invocation) -> Value {
        let shapes = invocation.arguments.iter().map(|&argument| self.terms.shape(argument));
        let shape = shapes.fold(self.terms.shape(invocation.target), |sum, shape| FxBuildHasher.hash_one((sum, shape)));
        let traits = self.result_traits();
        self.terms.fresh_shaped(Kind::Fresh, traits, shape)
    }
}
