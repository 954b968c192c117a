//! Where an execution is and has been: its frames, and the steps of all its paths as one tree.

use crate::domain::{Range, Traits};
use crate::domain::{Stamp, Term, Value};
use crate::heap::{Heap, Local, Scope, State, traits_of};
use crate::models::Invalidation;
use crate::program::EntityId;
use crate::program::{Body, Namer, Program};
use coretrace_ir::Operand;
use coretrace_ir::{InstId, Location, Op, SlotId};

/// How many instructions after a call its result's variable is sought.
const ASSIGNMENT_SPAN: usize = 10;

pub struct Trace<'a> {
    program: &'a Program<'a>,
    steps: Vec<Step>,
    pub frames: Vec<Frame<'a>>,
    /// The instruction that is running.
    pub here: Site,
    /// How many steps a question about a path's past looks at.
    history: usize,
}

/// One run of a function: the one under analysis, or a callee that is being followed.
pub struct Frame<'a> {
    pub body: Body<'a>,
    pub caller: Option<Site>,
    pub arguments: Vec<Value>,
    pub started: Stamp,
    /// The first term that it made.
    pub horizon: Term,
    pub finished: bool,
    /// The locals whose addresses have been used.
    pub slots: Vec<Option<Term>>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Site {
    pub frame: u32,
    pub location: Location,
    pub inst: Option<InstId>,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub parent: Stamp,
    pub site: Site,
    pub what: What,
}

#[derive(Clone, Copy)]
pub enum What {
    /// Something that the state refers to by its stamp: a constant assigned, a release, outside input.
    Mark,
    /// A choice that the path's knowledge left open: `condition`, which is `operand`, was taken to be `truth`.
    Choice {
        condition: Value,
        operand: Operand,
        truth: bool,
    },
    Case {
        condition: Value,
        operand: Operand,
        value: Option<i64>,
    },
    /// A call returned in one of several ways.
    Outcome {
        callee: EntityId,
        value: Value,
        is_allocation_failure: bool,
    },
    /// A pointer that was not known to be valid was used.
    Used(Term),
    /// A modelled function tested the file that this pointer names.
    PathTested(Value, EntityId),
    /// A test for null met a pointer that was already known to be null.
    FoundNull(Value),
    /// A container ended the references into its storage, or only those at `from` and after it.
    Invalidated {
        cause: Invalidation,
        from: Option<Value>,
    },
    /// The library gave this as the end of some contiguous storage.
    End(Value),
    /// Standard input, output or error was closed, so the next descriptor takes its place.
    Vacated,
    /// A constant lost its high bits.
    Truncated,
    Thrown,
    /// A variable's last use gave its resource to a function with no result, which has not released it.
    Spared(Term, EntityId),
    /// Code that is out of sight was given a resource, and is taken not to keep it.
    Lent(Term),
    /// A call was answered by a summary, and what that made dates from here.
    Summarised,
    /// A callee returned that on other paths ends the program.
    MayStop,
    /// A loop goes on to some later iteration.
    LaterIteration,
}

impl Step {
    pub fn start(site: Site) -> Self {
        Self { parent: 0, site, what: What::Mark }
    }

    /// The condition that this step assumed.
    pub fn assumption(&self) -> Option<(Value, bool)> {
        match self.what {
            What::Choice { condition, truth, .. } => Some((condition, truth)),
            What::Case { condition, value, .. } => Some((condition, value.is_some())),
            _ => None,
        }
    }
}

impl<'a> Trace<'a> {
    pub fn new(program: &'a Program<'a>, here: Site, history: usize) -> Self {
        Self { program, steps: vec![Step::start(here)], frames: Vec::new(), here, history }
    }

    pub fn frame(&self, site: Site) -> &Frame<'a> {
        &self.frames[site.frame as usize]
    }

    pub fn scope(&self, frame: u32) -> Scope<'_> {
        let Frame { arguments, horizon, .. } = &self.frames[frame as usize];
        Scope { arguments, horizon: *horizon, outermost: self.frames[0].horizon }
    }

    pub fn slot_address(&mut self, heap: &mut Heap<'a>, slot: SlotId) -> Value {
        let frame = self.here.frame;
        let Frame { body, started, slots, .. } = &mut self.frames[frame as usize];
        let local = Local { body: *body, slot, frame, since: *started, has_ended: false };
        Value::of(*slots[slot.0 as usize].get_or_insert_with(|| heap.add_local(local)))
    }

    pub fn step(&self, stamp: Stamp) -> &Step {
        &self.steps[stamp as usize]
    }

    pub fn body(&self) -> Body<'a> {
        self.frames[self.here.frame as usize].body
    }

    /// The shape and signedness of the current instruction's result.
    pub fn result_traits(&self) -> Traits {
        let body = self.body();
        let scalar =
            self.here.inst.and_then(|inst| Some((body.function.insts[inst].scalar?, body.layout.usage[inst].unsigned)));
        scalar.map_or(Traits::within(Range::ALL), |(scalar, unsigned)| traits_of(scalar, unsigned))
    }

    pub fn namer(&self, site: Site) -> Namer<'a> {
        Namer::new(self.program, self.frames[site.frame as usize].body)
    }

    /// The array that the element operation at `site` indexes.
    pub fn name_at(&self, site: Site) -> Option<String> {
        let namer = self.namer(site);
        let &Op::Element { base, .. } = &self.frame(site).body.function.insts[site.inst?].op else { return None };
        namer.place(base)
    }

    /// The variable that the result of the instruction at `site` is assigned to.
    pub fn assigned_at(&self, site: Site) -> Option<String> {
        let (namer, result) = (self.namer(site), site.inst?);
        let mut inlining =
            self.frame(site).body.function.insts.values()[result.0 as usize..].iter().take(ASSIGNMENT_SPAN);
        inlining.find_map(|inst| match inst.op {
            Op::Set(variable, value) if value == Operand::Inst(result) => {
                Some(self.frame(site).body.function.variables[variable].name.clone()).filter(|name| !name.is_empty())
            }
            Op::Store { address, value, .. } if value == Operand::Inst(result) => namer.place(address),
            _ => None,
        })
    }

    /// How many iterations a loop was taken to make is a guess, not a test of the value.
    pub fn is_loop_guard(&self, step: &Step) -> bool {
        let (What::Choice { operand, .. }, body) = (step.what, self.frames[step.site.frame as usize].body) else {
            return false;
        };
        let mut guards = body.layout.nest.loops.values().iter().filter_map(|it| it.guard);
        guards.any(|guard| body.function.blocks[guard].terminator.operand() == Some(operand))
    }

    pub fn now(&self) -> Stamp {
        self.steps.len() as Stamp
    }

    pub fn record(&mut self, state: &mut State, what: What) -> Stamp {
        self.steps.push(Step { parent: state.trace, site: self.here, what });
        state.trace = self.now() - 1;
        state.trace
    }

    /// A stamp for the current place that is not a step of any path.
    pub fn mark(&mut self) -> Stamp {
        self.note(What::Mark)
    }

    pub fn note(&mut self, what: What) -> Stamp {
        self.steps.push(Step { what, ..Step::start(self.here) });
        self.now() - 1
    }

    /// A constant remembers where it was first stored.
    pub fn stamped(&mut self, value: Value) -> Value {
        if value.tag == 0 && value.constant().is_some() { value.tagged(self.mark()) } else { value }
    }

    /// The path's recent steps, the latest first.
    pub fn path(&self, state: &State) -> impl Iterator<Item = (Stamp, &Step)> {
        let stamps = std::iter::successors(Some(state.trace), |&stamp| Some(self.steps[stamp as usize].parent));
        stamps.take_while(|&stamp| stamp != 0).take(self.history).map(|stamp| (stamp, &self.steps[stamp as usize]))
    }

    /// The site, then the calls that led to it.
    pub fn chain(&self, site: Site) -> impl Iterator<Item = Site> {
        std::iter::successors(Some(site), |site| self.frames.get(site.frame as usize)?.caller)
    }

    pub fn is_active(&self, site: Site) -> bool {
        !self.frames[site.frame as usize].finished
    }

    pub fn in_system_code(&self, site: Site) -> bool {
        self.frames[site.frame as usize].body.system
    }
}
