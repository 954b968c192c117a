//! Calls: by a model, by the callee's summary, by inlining it, or as an unknown.

use super::event::{Access, Failure, Mode, Null};
use super::{Executor, OutOfSteps, Setting};
use crate::budget::Budget;
use crate::domain::{Entry, FOR_GOOD, Guard, Kind, Stamp, Term, Terms, Test, Value};
use crate::heap::{Apart, Exit, State};
use crate::models::Effect;
use crate::program::{EntityId, asserted_argument, is_deletion, is_empty};
use crate::summary::Summary;
use crate::trace::{Site, What};
use coretrace_ir::{Call, Scalar};
use rustc_hash::{FxHashMap, FxHashSet};

/// A call with its operands evaluated.
pub struct Invocation<'c> {
    pub call: &'c Call,
    pub target: Value,
    pub arguments: Vec<Value>,
}

/// What a run has learnt of its callees, and has left to spend on them.
pub struct Calls<'a> {
    setting: Setting<'a>,
    /// The steps that are left for inlining, and for inlining the C++ library, whose steps count only here.
    pub inlining: u64,
    pub library: u64,
    /// Callees that proved too costly to inline.
    pub costly: FxHashSet<EntityId>,
    /// How many paths have ended in a function that does not return.
    pub stops: u32,
    /// The pointers that calls have returned and that may be null.
    pub results: FxHashMap<Term, Null>,
    /// The unknown results of calls that were given something of the caller's.
    pub dependent: FxHashSet<Term>,
    /// The results of calls through pointers that are not followed. They are the program's data, like what it stores.
    pub called_back: FxHashSet<Term>,
    /// What a library function gave when it was first asked for a key.
    pub answers: FxHashMap<(EntityId, Value), Value>,
    /// As in the summary.
    pub inspected: u64,
    pub calls_back: bool,
    pub meets_outside: bool,
    /// The first term that the current instruction of the function under analysis has made, on any path.
    pub horizon: Term,
    /// It has called a function of its own cycle, whose summary was still to come.
    pub lacks_summary: bool,
}

impl<'a> Calls<'a> {
    pub fn new(setting: Setting<'a>, budget: &Budget, size: usize) -> Self {
        let (inlining, library) = (budget.inlining.steps(size), budget.library.steps(size));
        let (costly, stops, results, dependent, inspected, calls_back, lacks_summary) = Default::default();
        Self {
            setting,
            inlining,
            library,
            costly,
            stops,
            results,
            dependent,
            answers: FxHashMap::default(),
            called_back: FxHashSet::default(),
            inspected,
            calls_back,
            meets_outside: false,
            horizon: Value::ZERO.term,
            lacks_summary,
        }
    }

    /// Notes that the parameters in a value have been tested.
    pub fn inspect(&mut self, terms: &Terms, value: Value) {
        let mut note = |atom| match *terms.kind(atom) {
            Kind::Parameter(index) if !terms.traits(atom).pointer => {
                self.inspected |= 1_u64.checked_shl(index).unwrap_or(0)
            }
            _ => {}
        };
        terms.visit_sources(value, &mut |atom| match *terms.kind(atom) {
            Kind::Load { offset, .. } => terms.visit_sources(offset, &mut note),
            _ => note(atom),
        });
    }

    /// Whether a caller may know how the test comes out, even though a summary cannot state it.
    pub fn depends_on_caller(&self, terms: &Terms, condition: Value) -> bool {
        let mut depends = false;
        terms.visit_sources(condition, &mut |atom| {
            let is_read = matches!(
                terms.kind(atom),
                Kind::Load { .. } | Kind::Length { .. } | Kind::Parameter(_) | Kind::Merged(_)
            );
            depends |= terms.traits(atom).taint == 0 && (is_read || self.dependent.contains(&atom));
        });
        depends
    }
}

impl<'a> Executor<'a> {
    pub fn lacks_summary(&self) -> bool {
        self.calls.lacks_summary && self.spent.steps < self.budget.second_pass
    }

    pub(super) fn summary_of(&mut self, callee: EntityId) -> Option<&'a Summary> {
        self.heap.consulted.insert(callee);
        self.visible_summary(callee)
    }

    fn visible_summary(&self, callee: EntityId) -> Option<&'a Summary> {
        let Setting { summaries, is_second_pass, .. } = self.calls.setting;
        summaries.visible(self.program, Some(self.trace.frames[0].body.entity).filter(|_| !is_second_pass), callee)
    }

    pub(super) fn call(&mut self, call: &Call, registers: &[Value], mut state: State) -> Result<Vec<Exit>, OutOfSteps> {
        let target = self.evaluate(registers, call.callee);
        let target = self.heap.resolve(&state, target);
        let arguments = call.arguments.iter().map(|argument| {
            let value = self.evaluate(registers, argument.0);
            self.heap.resolve(&state, value)
        });
        let invocation = Invocation { call, target, arguments: arguments.collect() };
        let callee =
            self.heap.entity(target.term).filter(|&callee| self.program.entities[callee].symbol.global().is_none());
        if self.fails_assertion(callee, &invocation, &mut state) {
            self.heap.suspect(&mut state, self.trace.now());
        }
        let deletion = self.trace.here.inst.filter(|&inst| is_deletion(self.trace.body().function, inst));
        let owner = deletion.and_then(|inst| self.owner_of(&mut state, inst, invocation.arguments[0]));
        let mut exits = match callee {
            Some(callee) => self.call_known(callee, &invocation, state)?,
            None => self.call_indirect(&invocation, state, deletion.is_some())?,
        };
        for exit in exits.iter_mut().filter(|_| deletion.is_some()) {
            let pointer = invocation.arguments[0];
            owner.into_iter().for_each(|member| self.leave_in(&mut exit.state, member, pointer));
            if callee.is_none() {
                self.delete(&mut exit.state, pointer, call.arguments[0].0);
            }
        }
        if call.no_return || callee.is_some_and(|callee| self.program.never_returns(callee)) {
            self.calls.stops += 1;
            exits.retain(|exit| exit.throws);
        }
        Ok(exits)
    }

    /// Whether the call is an assertion's, and is given a condition that is false.
    fn fails_assertion(&mut self, callee: Option<EntityId>, invocation: &Invocation, state: &mut State) -> bool {
        if let Some(at) = self.trace.here.inst.and_then(|inst| asserted_argument(self.trace.body().function, inst)) {
            return self.heap.range(state, invocation.arguments[at]).single() == Some(0);
        }
        let callee =
            callee.filter(|&it| self.program.entities[it].trusted && self.program.model_or_contract(it).is_none());
        self.heap.consulted.extend(callee);
        callee.and_then(|it| self.program.entities[it].symbol.body()).is_some_and(is_empty)
            && invocation.arguments.iter().zip(&invocation.call.arguments).any(|(&argument, given)| {
                let flag =
                    self.heap.target(state, argument).filter(|it| self.heap.size(it.base) == Some(Value::int(1)));
                let referred = flag.and_then(|flag| self.heap.stored(state, flag));
                referred.or((given.1 == Scalar::Int(1)).then_some(argument)) == Some(Value::ZERO)
            })
    }

    /// Applies what all the targets agree on. A fault that only some of them have is not this caller's.
    fn call_indirect(
        &mut self,
        invocation: &Invocation,
        mut state: State,
        is_deletion: bool,
    ) -> Result<Vec<Exit>, OutOfSteps> {
        let Invocation { call, target, .. } = *invocation;
        if self.access(&mut state, Access::new(target, call.callee, Value::ZERO, Mode::Use)).is_err() {
            return Ok(Vec::new());
        }
        self.calls.calls_back |= self.heap.terms.entry(target) != Entry::No;
        let caller = self.trace.body().entity;
        self.heap.consulted.insert(caller);
        let mut exits = Vec::new();
        match *self.program.targets(caller, call.callee) {
            ref targets if is_deletion || targets.is_empty() => {
                self.hand_over(&mut state, invocation, |_| true);
                exits.push(self.call_unknown(None, invocation, state, None));
                self.calls.called_back.insert(exits[0].value.term);
            }
            [only] => exits = self.call_known(only, invocation, state)?,
            ref targets => {
                self.hand_over(&mut state, invocation, |_| false);
                let chosen = self.choices(state.guard, targets.len());
                for (&callee, guard) in targets.iter().zip(chosen) {
                    let state = State { guard, ..state.clone() };
                    exits.extend(self.silently(|executor| executor.call_known(callee, invocation, state))?);
                }
                self.reduce_exits(&mut exits, Apart::Results(self.outcomes_kept(None, false)));
                // Which target it is, and so whether that fails, may be for the caller to know.
                for exit in exits
                    .iter_mut()
                    .filter(|exit| exit.value == Value::ZERO && self.returns_pointer())
                    .collect::<Vec<_>>()
                {
                    exit.value = self.failure(&mut exit.state);
                }
            }
        }
        Ok(exits)
    }

    /// Parts a guard into so many, which exclude one another.
    fn choices(&mut self, mut rest: Guard, count: usize) -> Vec<Guard> {
        let (guards, made) = (&mut self.heap.guards, self.trace.now());
        let each = (1..count).map(|_| {
            let [taken, left] = guards.literals(Test { made, ..Test::default() }).map(|side| guards.and(rest, side));
            rest = left;
            taken
        });
        let mut parts: Vec<_> = each.collect();
        parts.push(rest);
        parts
    }

    fn result_is_ignored(&self) -> bool {
        self.trace.here.inst.is_some_and(|inst| {
            self.trace.body().layout.usage[inst].uses == 0 && self.trace.body().function.insts[inst].scalar.is_some()
        })
    }

    fn returns_pointer(&self) -> bool {
        self.trace.result_traits().pointer
    }

    pub(super) fn call_known(
        &mut self,
        callee: EntityId,
        invocation: &Invocation,
        mut state: State,
    ) -> Result<Vec<Exit>, OutOfSteps> {
        let (stops, failed_before) = (self.calls.stops, std::mem::take(&mut state.allocation_failure));
        let is_open = |value: &Value| {
            let traits = self.heap.terms.traits(value.term);
            traits.pointer
                && self.heap.resource(value.term).is_none()
                && self.heap.range(&state, *value).single().is_none()
        };
        let open: smallvec::SmallVec<[_; 4]> = invocation.arguments.iter().copied().filter(is_open).collect();
        let (horizon, mut exits) = (self.calls.horizon, self.answer(callee, invocation, state)?);
        // A null that comes back for a null that went in is no newer evidence than that one.
        let mut given = invocation.arguments.iter().zip(&invocation.call.arguments);
        let null = given.find(|(value, given)| **value == Value::ZERO && value.tag != 0 && given.1 == Scalar::Pointer);
        if let (Some((null, _)), [only]) = (null, &mut exits[..])
            && only.value == Value::ZERO
        {
            only.value.tag = null.tag;
        }
        self.note_spared(callee, invocation, &mut exits);
        let (is_users, is_choice) = (!self.trace.body().system, exits.len() > 1);
        for Exit { state, value, throws, .. } in &mut exits {
            if self.calls.stops != stops && is_users && self.program.model(callee).is_none() {
                self.trace.record(state, What::MayStop);
            }
            // A callee's test of its argument for null is its own caution.
            if is_choice && open.iter().any(|&argument| self.heap.range(state, argument).single() == Some(0)) {
                self.heap.suspect(state, FOR_GOOD);
            }
            let is_allocation_failure = state.allocation_failure;
            state.allocation_failure |= failed_before;
            let is_pointer = self.returns_pointer() && !*throws;
            if is_choice {
                state.last_choice =
                    self.trace.record(state, What::Outcome { callee, value: *value, is_allocation_failure });
                value.tag = if is_pointer && *value == Value::ZERO { state.last_choice } else { value.tag };
            }
            if is_pointer && is_users && *value == Value::of(value.term) && value.term >= horizon {
                self.note_result(state, callee, value.term, is_allocation_failure);
            }
        }
        Ok(exits)
    }

    /// Notes why a pointer that a call has returned may be null.
    fn note_result(&mut self, state: &State, callee: EntityId, result: Term, is_allocation_failure: bool) {
        let why = match self.heap.resource(result) {
            _ if !state.constraints.may_be(&self.heap.terms, Value::of(result), 0) => return,
            Some(resource) if resource.size.is_some() || resource.role.is_memory() => Failure::Allocation,
            Some(_) => Failure::Shown,
            None if is_allocation_failure => Failure::Allocation,
            None if self.heap.terms.traits(result).taint != 0 && self.program.model(callee).is_some() => Failure::Input,
            None => Failure::Possible,
        };
        self.heap.consulted.insert(callee);
        if why != Failure::Possible || self.program.entities[callee].belief.is_strong() {
            self.calls.results.insert(result, Null::Returned { call: self.trace.mark(), callee, why });
        }
    }

    fn answer(&mut self, callee: EntityId, invocation: &Invocation, mut state: State) -> Result<Vec<Exit>, OutOfSteps> {
        let summary = self.summary_of(callee);
        if let Site { frame: 0, inst: Some(call), .. } = self.trace.here
            && summary.is_some_and(|it| it.has_premises)
        {
            self.with_client(|client, executor| client.passes(executor, &state, call, &invocation.arguments));
        }
        self.calls.meets_outside |= self.meets_outside(callee, summary);
        if let Some(model) = self.program.model_or_contract(callee) {
            let mut exits = self.apply(model, callee, invocation, state);
            self.tell_apart(&mut exits);
            return Ok(exits);
        }
        let (mut result, mut printed) = (None, None);
        let body = self.program.body(callee).filter(|_| self.program.entities[callee].trusted);
        let format = invocation.arguments[..invocation.call.fixed as usize].last();
        let has_null = format.is_some_and(|&format| {
            self.heap.may_be_null(&state, format) && self.heap.terms.entry(format) == Entry::No || format == Value::ZERO
        });
        // Code shows for itself what its declaration promises, but for what becomes of variadic arguments.
        if let Some(promised) = self.program.promised(callee).filter(|it| body.is_none() || it.prints_rest && !has_null)
        {
            if body.is_none() {
                self.hand_over(&mut state, invocation, |_| false);
            }
            let Some(exit) = self.apply(&promised.model, callee, invocation, state).pop() else {
                return Ok(Vec::new());
            };
            (state, result) = (exit.state, promised.has_result.then_some(exit.value));
            let fixed = invocation.arguments[..invocation.call.fixed as usize].to_vec();
            printed = promised.prints_rest.then_some(Invocation { arguments: fixed, ..*invocation });
        }
        let invocation = printed.as_ref().unwrap_or(invocation);

        if let Some(exits) = body.map(|body| self.inline(body, invocation, &state)).transpose()?.flatten() {
            return Ok(exits);
        }
        self.with_client(|client, executor| client.call(executor, &mut state, callee, &invocation.arguments));
        self.calls.lacks_summary |= summary.is_none() && body.is_some_and(|body| !body.system);
        let fits = body.is_some_and(|body| invocation.arguments.len() >= body.function.parameters.len());
        let Some(summary) = summary.filter(|summary| summary.cases.is_some() && fits) else {
            if self.program.promised(callee).is_none() || body.is_some() {
                self.hand_over(&mut state, invocation, |_| true);
            } else {
                self.silently(|executor| executor.hand_over(&mut state, invocation, |_| true));
            }
            return Ok(vec![self.call_unknown(Some(callee), invocation, state, result)]);
        };
        self.calls.stops += u32::from(summary.may_stop);
        self.calls.calls_back |= summary.calls_back;
        let (mut exits, is_opaque) = self.apply_summary(summary, callee, invocation, state);
        let is_free = !is_opaque && self.overlap(&exits);
        // Memory runs out whatever the caller knows.
        let most = match exits.iter().any(|exit| exit.state.allocation_failure) && self.result_is_ignored() {
            true => self.budget.outcomes,
            false => self.outcomes_kept(Some(summary), is_free),
        };
        self.reduce_exits(&mut exits, if is_opaque { Apart::Results(most) } else { Apart::FreeEffects(most) });
        self.tell_apart(&mut exits);
        let is_used = self.trace.here.inst.is_some_and(|inst| self.trace.body().layout.usage[inst].uses > 0);
        for (index, &argument) in invocation.arguments.iter().enumerate().take(64) {
            if summary.inspected >> index & 1 != 0 && (is_used || summary.may_stop) {
                self.calls.inspect(&self.heap.terms, argument);
                exits.iter_mut().for_each(|exit| self.heap.solver(&mut exit.state).sanitise(argument));
            }
        }
        Ok(exits)
    }

    fn meets_outside(&self, callee: EntityId, summary: Option<&Summary>) -> bool {
        use Effect::*;
        match (self.program.model(callee), summary) {
            (Some(model), _) => model.applies(|it, _| {
                matches!(it, Input | Receive | Acquire | Opaque | Clobber | Send | UsePath | TestPath | Use)
            }),
            (None, Some(summary)) => summary.meets_outside,
            (None, None) => !self.program.entities[callee].symbol.is_defined(),
        }
    }

    /// Whether the path has, since then, taken one of the ways in which a call can end for the program's own data, though
    /// the caller does not ask which it was. Such a caller knows that data.
    pub fn has_guessed_outcome(&self, state: &State, since: Stamp) -> bool {
        self.trace.path(state).take_while(|step| step.0 > since).any(|(_, step)| {
            let (What::Outcome { callee, is_allocation_failure: false, .. }, Some(call)) = (step.what, step.site.inst)
            else {
                return false;
            };
            let summary = self.visible_summary(callee);
            !self.trace.frame(step.site).body.layout.usage[call].tested && summary.is_some_and(|it| !it.meets_outside)
        })
    }

    /// Whether the caller's state leaves open which of a call's outcomes it gets.
    fn overlap(&mut self, exits: &[Exit]) -> bool {
        let guards = &mut self.heap.guards;
        (0..exits.len()).any(|at| exits[..at].iter().any(|it| guards.overlap(it.state.guard, exits[at].state.guard)))
    }

    /// Makes the guards of a call's outcomes exclude one another, so that a merge of them can be undone.
    fn tell_apart(&mut self, exits: &mut [Exit]) {
        if self.overlap(exits) {
            let chosen = self.choices(Guard::TRUE, exits.len());
            for (exit, chosen) in exits.iter_mut().zip(chosen) {
                exit.state.guard = self.heap.guards.and(exit.state.guard, chosen);
            }
        }
    }

    /// A caller that uses a number without testing it knows which outcome it gets, which the engine does not.
    /// One that leaves a destructor's result unread knows that it will not refuse, and so of any function
    /// whose outcome is not free, but follows from the caller's state.
    pub(super) fn outcomes_kept(&self, summary: Option<&Summary>, is_free: bool) -> usize {
        let Some(usage) = self.trace.here.inst.map(|inst| self.trace.body().layout.usage[inst]) else {
            return self.budget.outcomes;
        };
        let is_oversight = match usage.uses {
            0 => is_free && summary.is_some_and(|summary| !summary.may_consume()),
            _ => self.returns_pointer(),
        };
        if usage.tested || is_oversight && self.trace.here.frame == 0 { self.budget.outcomes } else { 1 }
    }
}
