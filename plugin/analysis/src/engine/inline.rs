//! Inlining: running a callee on its caller's values. It is for tiny callees and for the C++ library's templates, which
//! have no summaries.

use super::call::Invocation;
use super::{Executor, OutOfSteps};
use crate::domain::Entry;
use crate::heap::{Apart, Exit, State};
use crate::program::Body;
use crate::summary::Summary;
use coretrace_ir::Passing;

impl<'a> Executor<'a> {
    /// How many steps it is worth to run a callee on these arguments.
    fn inlining_budget(&self, body: Body, summary: Option<&Summary>, invocation: &Invocation, state: &State) -> u64 {
        let bases = invocation.arguments.iter().filter_map(|&argument| self.heap.terms.base(argument));
        let has_object = bases.clone().any(|base| self.heap.is_local(base) || state.object(base).is_some());
        let has_callback =
            bases.filter_map(|base| self.heap.entity(base)).any(|it| self.program.entities[it].symbol.body().is_some());
        match summary.filter(|summary| summary.cases.is_some()) {
            _ if body.system && has_object => self.budget.library_call,
            _ if self.budget.inlines_freely => self.budget.callback_call,
            Some(summary) if summary.calls_back && (has_object || has_callback) => self.budget.callback_call,
            Some(_) => self.budget.trivial_call,
            None => self.budget.plain_call,
        }
    }

    /// Runs the callee on the caller's values, unless that would cost too much.
    pub(super) fn inline(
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
        let is_callers = |&argument: &_| self.heap.terms.entry(argument) != Entry::No;
        self.calls.calls_back |= enters_library && invocation.arguments.iter().any(is_callers);
        let left = match () {
            () if enters_library => self.calls.library,
            () if is_outermost => self.calls.inlining,
            () => self.spent.limit.saturating_sub(self.spent.steps),
        };
        let summary = self.summary_of(body.entity);
        let allowed = self.inlining_budget(body, summary, invocation, before).min(left).max(self.budget.trivial_call);
        let cost = summary.map_or(body.function.insts.len() as u64 / 4, |summary| summary.cost);
        if cost > allowed
            || self.is_degraded() && summary.is_some()
            || self.is_degraded() && allowed > self.budget.trivial_call && cost > self.budget.trivial_call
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
        arguments.truncate(body.function.parameters.len());
        if body.function.variadic {
            arguments.push(self.variadic_block(&mut state, invocation, arguments.len()));
        }
        let (outer_limit, start, frame) = (self.spent.limit, self.spent.steps, self.trace.frames.len() as u32);
        self.spent.limit =
            (start + 2 * allowed.max(self.budget.plain_call)).min(if enters_library { u64::MAX } else { outer_limit });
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
        // A reference that is kept may outlive one of the objects that it can be to.
        let is_kept = body.system
            && self.trace.result_traits().pointer
            && match enters_library {
                true => self.trace.assigned_at(self.trace.here).is_some(),
                false => self.trace.here.inst.is_some_and(|inst| self.trace.body().layout.usage[inst].returned),
            };
        let apart = if is_latent && !is_kept {
            Apart::Results(self.outcomes_kept(summary, false))
        } else {
            Apart::Effects(self.budget.outcomes)
        };
        self.reduce_exits(&mut exits, apart);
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
}
