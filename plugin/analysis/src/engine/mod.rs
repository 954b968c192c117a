//! Runs one function on symbolic values, along a bounded number of paths.
//!
//! A call is answered by a model, by the callee's summary, or by inlining a small callee. The executor tells its
//! [`Client`] of each fault that it meets as an [`Event`], and knows nothing of what becomes of it.

mod access;
mod arithmetic;
mod branch;
mod call;
mod client;
mod deletion;
mod effects;
pub mod event;
mod exit;
mod flow;
mod format;
mod loops;
mod null;
mod release;
mod step;
mod strings;
mod summarise;

pub use client::Client;

use crate::Options;
use crate::budget::Budget;
use crate::domain::{Kind, Range, Term, Traits, Value};
use crate::heap::{Exit, Heap, Merge, Path, State, object, traits_of};
use crate::models::Family;
use crate::program::{Body, Program};
use crate::summary::{Summaries, Summary};
use crate::trace::{self, Site, Trace};
use coretrace_ir::Passing;
use event::Event;
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashMap;

/// All that a run reads.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub program: &'a Program<'a>,
    pub summaries: &'a Summaries,
    pub options: Options,
}

pub struct OutOfSteps;

pub struct Executor<'a> {
    pub program: &'a Program<'a>,
    pub options: Options,
    pub budget: Budget,
    pub heap: Heap<'a>,
    pub trace: Trace<'a>,
    calls: call::Calls<'a>,
    loops: loops::Counters,
    spent: Spent,
    /// Absent while it is being called.
    client: Option<&'a mut dyn Client>,
    /// The family by which each parameter has been released, on any path.
    released: FxHashMap<Term, Family>,
    late_checks: branch::LateChecks,
    /// Some path ended for another reason than that the program does.
    pub lossy: bool,
    /// What must hold, beside the path, for the fault that is being announced.
    pub claim: Option<(Value, Range)>,
}

struct Spent {
    steps: u64,
    /// The step at which the innermost run must stop, and that after which it is degraded.
    limit: u64,
    degraded: u64,
}

impl<'a> Executor<'a> {
    pub fn new(
        Setting { program, summaries, options }: Setting<'a>,
        body: Body<'a>,
        client: &'a mut dyn Client,
    ) -> Self {
        let (budget, size) = (Budget::of(options.profile), body.function.insts.len());
        let here = Site { frame: 0, location: body.function.location, inst: None };
        Self {
            program,
            options,
            budget,
            heap: Heap::new(program, budget, &body.module.target),
            trace: Trace::new(program, here, budget.history),
            calls: call::Calls::new(summaries, &budget, size),
            loops: loops::Counters::default(),
            spent: Spent { steps: 0, limit: budget.total.steps(size), degraded: budget.degraded.steps(size) },
            client: Some(client),
            released: FxHashMap::default(),
            late_checks: branch::LateChecks::default(),
            lossy: false,
            claim: None,
        }
    }

    /// Runs the function from its [`entry`](Self::entry). Gives its summary, and whether it was finished.
    pub fn analyze(&mut self, body: Body<'a>, (arguments, state): (Vec<Value>, State)) -> (Summary, bool) {
        let exits = self.run(body, None, arguments, state).ok();
        // What its callees acquire and release for themselves is checked in them.
        let is_users = |&base: &Term| self.birthplace(base).is_none_or(|site| site.frame == 0);
        let finished = exits.is_some() && !self.heap.forgotten.iter().any(is_users);
        (self.conclude(exits), finished)
    }

    /// The arguments and the state that a function starts with.
    pub fn entry(&mut self, body: Body<'a>) -> (Vec<Value>, State) {
        let is_main = self.program.entities[body.entity].symbol.name == "main";
        let untouched =
            is_main && self.program.whole && self.program.modules.iter().all(|module| module.constructors.is_empty());
        let mut state = State::new(if untouched { object::INITIAL } else { self.heap.next_version() });
        let first_parameter = body.function.variables.len();
        let arguments = body.function.parameters.iter().enumerate().map(|(index, parameter)| {
            let mut traits = traits_of(parameter.scalar, body.layout.named[first_parameter + index].unsigned);
            if !matches!(parameter.passing, Passing::Value | Passing::Pointer { .. }) {
                traits = Traits::OBJECT;
            } else if is_main && traits.pointer {
                traits = Traits { taint: self.trace.record(&mut state, trace::What::Mark), ..Traits::OBJECT };
            }
            self.heap.terms.fresh(Kind::Parameter(index as u32), traits)
        });
        (arguments.collect(), state)
    }

    fn is_degraded(&self) -> bool {
        self.spent.steps > self.spent.degraded
    }

    fn merging(&mut self, work: impl FnOnce(&mut Merge)) {
        let mut merge = Merge::new(&mut self.heap, self.trace.scope(self.trace.here.frame));
        work(&mut merge);
        self.spent.steps += merge.steps;
    }

    /// Brings the paths at one point within the budget.
    fn reduce(&mut self, paths: &mut Vec<Path>, live: &FixedBitSet) {
        let (unmerged, most) =
            if self.is_degraded() { (1, 1) } else { (self.budget.paths_unmerged, self.budget.paths) };
        self.merging(|merge| merge.reduce(paths, live, unmerged, most));
    }

    fn reduce_exits(&mut self, exits: &mut Vec<Exit>, most: usize, is_latent: bool) {
        self.merging(|merge| merge.reduce_exits(exits, most, is_latent));
    }

    /// `None` if the client is itself running, or has been silenced.
    fn with_client<T>(&mut self, call: impl FnOnce(&mut dyn Client, &mut Self) -> T) -> Option<T> {
        let client = self.client.take()?;
        let answer = call(client, self);
        self.client = Some(client);
        Some(answer)
    }

    /// Takes a condition to be true or false. Says whether the path is still possible.
    fn assume(&mut self, state: &mut State, condition: Value, truth: bool) -> bool {
        self.heap.solver(state).assume_truth(condition, truth)
            && self.with_client(|client, executor| client.assumed(executor, state, condition, truth)) != Some(false)
    }

    /// Tells the client of a fault that happens where `excess` is positive.
    fn announce_where(&mut self, state: &State, excess: Value, event: &Event) {
        self.claim = Some((excess, Range::at_least(1)));
        self.announce(state, event);
        self.claim = None;
    }

    fn announce(&mut self, state: &State, event: &Event) {
        self.with_client(|client, executor| client.fault(executor, state, event));
    }
}
