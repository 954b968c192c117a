//! Runs one function on symbolic values, along a bounded number of paths.
//!
//! A call is answered by a model, by running a cheap callee on the caller's own values, or by the callee's summary.
//! The engine tells the rules of each fault that it meets as an [`Event`]; they decide whether and how to speak.

mod access;
mod arithmetic;
mod branch;
mod call;
mod collect;
mod deletion;
mod describe;
mod effects;
mod escape;
pub mod event;
mod exit;
mod flow;
mod format;
mod join;
mod memory;
mod null;
mod object;
mod query;
mod resource;
mod shed;
mod stack;
mod state;
mod step;
mod strings;
mod summarise;
mod tag_tests;
mod tags;
mod trace;
mod turns;

pub use describe::{Namer, symbol};
pub use query::{Draft, Query};
pub use resource::Region;
pub use stack::Watch;
pub use tags::check_tags;

use crate::Options;
use crate::budget::Budget;
use crate::domain::{Kind, Range, Solver, Stamp, Term, Terms, Traits, Value, Version};
use crate::models::Family;
use crate::program::{Body, EntityId, Program};
use crate::summary::{Analysis, Report, Summaries};
use coretrace_ir::{InstId, Location, Passing, Scalar, TypeId};
use event::Event;
use rustc_hash::{FxHashMap, FxHashSet};
use state::State;
use trace::Step;

/// One run of a function: the one under analysis, or a callee that is being followed.
struct Activation<'a> {
    body: Body<'a>,
    caller: Option<Site>,
    arguments: Vec<Value>,
    started: Stamp,
    /// The first term that it made.
    horizon: Term,
    finished: bool,
    /// The locals whose addresses have been used.
    slots: Vec<Option<Term>>,
}

#[derive(Clone, Copy, PartialEq)]
struct Site {
    activation: u32,
    location: Location,
    inst: Option<InstId>,
}

/// An array inside a struct, which a pointer into it may not leave.
#[derive(Clone, Copy)]
struct View {
    start: Value,
    element: TypeId,
    count: u64,
    site: Site,
}

/// What is known of a loop's counter.
#[derive(Clone, Copy)]
struct Counter {
    since: Stamp,
    /// Memory written later than this was written in the loop.
    version: Version,
    /// The loop runs until its guard stops this counter.
    sure: bool,
}

struct OutOfSteps;

pub struct Engine<'a> {
    program: &'a Program<'a>,
    summaries: &'a Summaries,
    options: Options,
    budget: Budget,
    terms: Terms,
    trace: Vec<Step>,
    activations: Vec<Activation<'a>>,
    resources: Vec<resource::Resource>,
    views: Vec<View>,
    counters: FxHashMap<Term, Counter>,
    version: Version,
    here: Site,
    spent: Spent,
    /// Callees that proved too costly to follow.
    costly: FxHashSet<EntityId>,
    /// Objects that some path has dropped. Nothing is known of them on a path that does not hold them.
    shed: FxHashSet<Term>,
    /// For a null that a merge made of two, the one of the path whose story is told.
    merged_nulls: FxHashMap<Term, Term>,
    /// Everything outside the function that the result depends on.
    consulted: FxHashSet<EntityId>,
    /// The family by which each parameter has been released, on any path.
    released: FxHashMap<Term, Family>,
    late_checks: branch::LateChecks,
    /// Some path ended for another reason than that the program does.
    lossy: bool,
    /// How many paths have ended in a function that does not return.
    stops: u32,
    reports: Vec<Report>,
    /// The place in `reports` of each rule's finding at a location.
    reported: FxHashMap<(&'static str, Location), usize>,
    watches: Vec<Watch>,
    /// Present in a check of tags.
    tracker: Option<Box<tags::Tracker<'a>>>,
    spoken_of: FxHashSet<(&'static str, Term)>,
    /// What must hold, beside the path, for the fault that is being announced.
    claim: Option<(Value, Range)>,
}

struct Spent {
    steps: u64,
    /// The step at which the innermost run must stop.
    limit: u64,
    thrift: u64,
    /// What is left for following calls.
    following: u64,
    /// The same for calls into the C++ library, whose steps are not counted in `steps`.
    library: u64,
}

fn start<'a>(program: &'a Program<'a>, summaries: &'a Summaries, options: Options, body: Body<'a>) -> Engine<'a> {
    let (budget, size) = (Budget::of(options.profile), body.function.insts.len());
    let here = Site { activation: 0, location: body.function.location, inst: None };
    Engine {
        program,
        summaries,
        options,
        budget,
        terms: Terms::default(),
        trace: vec![Step::start(here)],
        activations: Vec::new(),
        resources: Vec::new(),
        views: Vec::new(),
        counters: FxHashMap::default(),
        version: 1,
        here,
        spent: Spent {
            steps: 0,
            limit: budget.total.steps(size),
            thrift: budget.thrift.steps(size),
            following: budget.following.steps(size),
            library: budget.library.steps(size),
        },
        costly: FxHashSet::default(),
        shed: FxHashSet::default(),
        merged_nulls: FxHashMap::default(),
        consulted: FxHashSet::default(),
        released: FxHashMap::default(),
        late_checks: branch::LateChecks::default(),
        lossy: false,
        stops: 0,
        reports: Vec::new(),
        reported: FxHashMap::default(),
        watches: Vec::new(),
        tracker: None,
        spoken_of: FxHashSet::default(),
        claim: None,
    }
}

/// Runs a function on parameters in these ranges, and fills in the watches. `None` if some path was not followed.
pub fn watch<'a>(
    program: &'a Program<'a>,
    summaries: &'a Summaries,
    options: Options,
    body: Body<'a>,
    parameters: &[Option<Range>],
    watches: Vec<Watch>,
) -> Option<Vec<Watch>> {
    let mut engine = Engine { watches, ..start(program, summaries, options, body) };
    let (arguments, mut state) = engine.entry(body);
    for (&argument, range) in arguments.iter().zip(parameters) {
        range.is_none_or(|range| engine.solver(&mut state).assume(argument, range)).then_some(())?;
    }
    engine.run(body, None, arguments, state).ok()?;
    (!engine.lossy).then_some(engine.watches)
}

/// Analyses one function for any caller.
pub fn analyze<'a>(program: &'a Program<'a>, summaries: &'a Summaries, options: Options, body: Body<'a>) -> Analysis {
    let mut engine = start(program, summaries, options, body);
    let (arguments, state) = engine.entry(body);
    let exits = engine.run(body, None, arguments, state).ok();
    let finished = exits.is_some();
    let summary = engine.conclude(exits);
    let mut consulted: Vec<_> = engine.consulted.into_iter().collect();
    consulted.sort_unstable();
    Analysis { summary, reports: engine.reports, finished, consulted }
}

impl<'a> Engine<'a> {
    /// The arguments and the state that a function starts with.
    fn entry(&mut self, body: Body<'a>) -> (Vec<Value>, State) {
        let is_main = self.program.entities[body.entity].symbol.name == "main";
        let untouched =
            is_main && self.program.whole && self.program.modules.iter().all(|module| module.constructors.is_empty());
        let mut state = State::new(if untouched { object::INITIAL } else { self.next_version() });
        let first_parameter = body.function.variables.len();
        let arguments = body.function.parameters.iter().enumerate().map(|(index, parameter)| {
            let mut traits = traits_of(parameter.scalar, body.layout.named[first_parameter + index].unsigned);
            if !matches!(parameter.passing, Passing::Value | Passing::Pointer { .. }) {
                traits = Traits::OBJECT;
            } else if is_main && traits.pointer {
                traits = Traits { input: self.record(&mut state, trace::What::Mark), ..Traits::OBJECT };
            }
            self.terms.fresh(Kind::Parameter(index as u32), traits)
        });
        (arguments.collect(), state)
    }

    fn body(&self) -> Body<'a> {
        self.activations[self.here.activation as usize].body
    }

    fn solver<'s>(&'s mut self, state: &'s mut State) -> Solver<'s> {
        Solver { terms: &mut self.terms, constraints: &mut state.constraints }
    }

    fn range(&self, state: &State, value: Value) -> Range {
        state.constraints.range(&self.terms, value)
    }

    fn next_version(&mut self) -> Version {
        self.version += 1;
        self.version
    }

    fn unknown(&mut self, scalar: Scalar, unsigned: bool) -> Value {
        self.terms.fresh(Kind::Fresh, traits_of(scalar, unsigned))
    }

    /// The shape and signedness of the current instruction's result.
    fn result_traits(&self) -> Traits {
        let body = self.body();
        let scalar =
            self.here.inst.and_then(|inst| Some((body.function.insts[inst].scalar?, body.layout.usage[inst].unsigned)));
        scalar.map_or(Traits::within(Range::ALL), |(scalar, unsigned)| traits_of(scalar, unsigned))
    }

    fn is_thrifty(&self) -> bool {
        self.spent.steps > self.spent.thrift
    }

    fn word(&self) -> i64 {
        self.body().module.target.pointer_bytes.into()
    }

    /// Tells the rules of a fault that happens where `excess` is positive.
    fn announce_where(&mut self, state: &State, excess: Value, event: &Event) {
        self.claim = Some((excess, Range::at_least(1)));
        self.announce(state, event);
        self.claim = None;
    }

    /// Tells the rules what has happened.
    fn announce(&mut self, state: &State, event: &Event) {
        if let Some(draft) = crate::rules::judge(event, &Query::new(self, state)) {
            self.file(state, draft);
        }
    }
}

fn traits_of(scalar: Scalar, unsigned: bool) -> Traits {
    match scalar {
        Scalar::Int(bits) => Traits::within(Range::of_type(bits, !unsigned)),
        Scalar::Pointer => Traits::POINTER,
        _ => Traits::within(Range::ALL),
    }
}
