//! Runs one function on symbolic values, along a bounded number of paths.
//!
//! A call is answered by a model, by the callee's summary, or by inlining a small callee. The executor tells its
//! [`Client`] of each fault that it meets as an [`Event`], and knows nothing of what becomes of it.

mod access;
mod arithmetic;
mod branch;
mod call;
mod check;
mod client;
mod construction;
mod contracts;
mod copying;
mod counted;
mod deletion;
mod duties;
mod effects;
mod ends;
pub mod event;
mod exit;
mod flow;
mod format;
mod inline;
mod loops;
mod losses;
mod members;
mod null;
mod release;
mod step;
mod strings;
mod summaries;
mod sums;
mod unknown;
mod variadic;

pub use client::Client;

use crate::Options;
use crate::budget::Budget;
use crate::domain::{Constraints, Entry, Kind, Range, Refuted, Solver, Stamp, Traits, Turn, Value, Witness};
use crate::heap::{Apart, Exit, Heap, Merge, Path, Room, State, traits_of};
use crate::program::{Body, Duties, Program};
use crate::summary::{Summaries, Summary};
use crate::trace::{self, Site, Trace};
use coretrace_ir::Passing;
use event::Event;
use fixedbitset::FixedBitSet;

/// All that a run reads.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub program: &'a Program<'a>,
    pub summaries: &'a Summaries,
    /// The function has been analysed before, so the summaries of its callers can be used too.
    pub is_second_pass: bool,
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
    needs: summaries::Needs,
    late_checks: branch::LateChecks,
    ledger: duties::Ledger,
    losses: Vec<losses::Loss>,
    ends: ends::Ends,
    replacements: Vec<members::Replacement>,
    lent: contracts::Lent,
    /// Some path ended for another reason than that the program does.
    pub lossy: bool,
    /// What must hold, beside the path, for the fault that is being announced.
    pub claim: Option<(Value, Range)>,
}

struct Spent {
    steps: u64,
    /// The step at which the innermost run must stop, and those after which it is frugal and degraded.
    limit: u64,
    frugal: u64,
    degraded: u64,
}

impl<'a> Executor<'a> {
    pub fn new(setting: Setting<'a>, body: Body<'a>, client: &'a mut dyn Client) -> Self {
        let Setting { program, options, .. } = setting;
        let is_start = program.is_main(body.entity)
            && program.whole
            && program.modules.iter().all(|it| it.constructors.is_empty());
        let (budget, size) = (Budget::of(options.profile), body.function.insts.len());
        let here = Site { frame: 0, location: body.function.location, inst: None };
        Self {
            program,
            options,
            budget,
            heap: Heap::new(program, budget, &body.module.target, is_start),
            trace: Trace::new(program, here, budget.history),
            calls: call::Calls::new(setting, &budget, size),
            loops: loops::Counters::default(),
            spent: Spent {
                steps: 0,
                limit: budget.total.steps(size),
                frugal: budget.frugal.steps(size),
                degraded: budget.degraded.steps(size),
            },
            client: Some(client),
            needs: summaries::Needs::default(),
            late_checks: branch::LateChecks::default(),
            ledger: duties::Ledger::default(),
            losses: Vec::new(),
            ends: ends::Ends::default(),
            replacements: Vec::new(),
            lent: contracts::Lent::default(),
            lossy: false,
            claim: None,
        }
    }

    /// Runs the function from its [`entry`](Self::entry). Gives its summary, and why it was not finished, if it was not.
    pub fn analyze(
        &mut self,
        body: Body<'a>,
        (arguments, state): (Vec<Value>, State),
    ) -> (Summary, Option<&'static str>) {
        self.ledger = duties::Ledger::new(Duties::new(self.program, body, &mut self.heap.consulted));
        let exits = self.run(body, None, arguments, state).ok();
        exits.iter().for_each(|exits| self.check_exits(exits));
        let is_cut = self.heap.is_cut.then_some("it keeps track of too many resources at once");
        let unfinished = if exits.is_none() { Some("it ran out of budget") } else { is_cut };
        (self.summarise(exits), unfinished)
    }

    /// The arguments and the state that a function starts with. The last argument of a variadic one holds the rest.
    pub fn entry(&mut self, body: Body<'a>) -> (Vec<Value>, State) {
        let (is_main, mut state) = (self.program.is_main(body.entity), State::default());
        let named = &body.layout.named[body.function.variables.len()..];
        let declared = body.function.parameters.iter().zip(named).map(|(parameter, usage)| match parameter.passing {
            Passing::Value | Passing::Pointer { .. } => match traits_of(parameter.scalar, usage.unsigned) {
                traits if is_main && traits.pointer => {
                    Traits { taint: self.trace.record(&mut state, trace::What::Mark), ..Traits::OBJECT }
                }
                traits => traits,
            },
            _ => Traits::OBJECT,
        });
        let all = (0..).zip(declared.chain(body.function.variadic.then_some(Traits::OBJECT)));
        let parameter =
            |(index, traits)| self.heap.terms.fresh(Kind::Parameter(index), Traits { entry: Entry::Exact, ..traits });
        let arguments: Vec<_> = all.map(parameter).collect();
        self.enter_objects(body, &arguments, &mut state);
        (arguments, state)
    }

    /// Searches for a feasible path among those that the state stands for, on which nothing since `since` is suspect.
    pub fn witness(
        &mut self,
        state: &State,
        since: Stamp,
        claim: Option<(Value, Range)>,
    ) -> Result<Constraints, Refuted> {
        let mut constraints = state.constraints.clone();
        let Heap { terms, guards, .. } = &mut self.heap;
        if claim.is_some_and(|(value, range)| !(Solver { terms, constraints: &mut constraints }).assume(value, range)) {
            return Err(Refuted::Contradictory);
        }
        Witness::new(terms, guards, since, self.budget.witness).find(state.guard, &constraints)
    }

    /// For a fault in a callee that is not inlined: whether its summary states all that decides if the fault is reached.
    pub fn is_exact(&self) -> bool {
        self.needs.replaying != Some(false)
    }

    /// Brings the paths at one point within the budget.
    fn reduce(&mut self, paths: &mut Vec<Path>, live: &FixedBitSet) {
        let (Budget { paths_unmerged, paths: most, owners, .. }, layout) = (self.budget, self.trace.body().layout);
        let room = match self.is_degraded() {
            true => Room { unmerged: 1, paths: 1, owners: 2 },
            false if self.is_frugal() => Room { unmerged: 1, paths: self.budget.frugal_paths, owners: owners / 2 },
            false => Room { unmerged: paths_unmerged, paths: most, owners },
        };
        self.merging(|merge| merge.reduce(paths, layout, live, room));
    }

    fn reduce_exits(&mut self, exits: &mut Vec<Exit>, apart: Apart) {
        self.merging(|merge| merge.reduce_exits(exits, apart));
    }

    /// Does some work of which the client hears nothing, and which leaves nothing to the callers.
    fn silently<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let client = self.client.take();
        let result = work(self);
        self.client = client;
        result
    }

    /// Says which of so many paths of the function under analysis an instruction is about to run on.
    fn take_turn(&mut self, index: usize, count: usize) {
        if self.trace.here.frame == 0 {
            if index == 0 {
                self.calls.horizon = self.heap.terms.horizon();
            }
            self.heap.begin(if count <= 1 {
                Turn::Close
            } else if index == 0 {
                Turn::First
            } else {
                Turn::Next
            });
        }
    }

    fn is_silent(&self) -> bool {
        self.client.is_none()
    }

    fn is_frugal(&self) -> bool {
        self.spent.steps > self.spent.frugal
    }

    fn is_degraded(&self) -> bool {
        self.spent.steps > self.spent.degraded
    }

    fn merging(&mut self, work: impl FnOnce(&mut Merge)) {
        let mut merge = Merge::new(&mut self.heap, self.trace.scope(self.trace.here.frame));
        work(&mut merge);
        self.spent.steps += merge.steps;
    }

    /// `None` if the client is itself running, or has been silenced.
    fn with_client<T>(&mut self, call: impl FnOnce(&mut dyn Client, &mut Self) -> T) -> Option<T> {
        let client = self.client.take()?;
        let answer = call(client, self);
        self.client = Some(client);
        Some(answer)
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
