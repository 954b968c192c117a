//! Loops. The first iterations run as they are. Then one widened iteration stands for all the later ones: what grows by a fixed
//! step is a function of a counter, and whatever else the loop changes is forgotten. The loop is left from the end of
//! that iteration, so the last iteration and the values after it are exact without unrolling.

use super::Executor;
use crate::domain::{Entry, Kind, Range, Stamp, Term, Test, Traits, Value, Version};
use crate::heap::object::{Cell, Content, FAR, Life};
use crate::heap::{Iteration, Path, Phase, State, Target};
use crate::models::Effect;
use crate::program::{BARE, Body, Carrier, Change, Field, Footprint, LoopId, block_of};
use crate::trace::What;
use coretrace_ir::{InstId, Op, Operand, Scalar, VariableId};
use indexmap::{IndexMap, IndexSet};
use rustc_hash::{FxBuildHasher, FxHashMap};

/// No loop is assumed to make more iterations, so that an `int` can count them.
const MOST_ITERATIONS: i64 = 1 << 30;

/// What is known of a loop's counter.
#[derive(Clone, Copy)]
pub struct Counter {
    pub since: Stamp,
    /// The frame that runs the loop, unless that is a summarised callee's.
    within: Option<(u32, LoopId)>,
    /// Memory written later than this was written in the loop.
    version: Version,
    /// The loop runs until its guard stops this counter.
    pub sure: bool,
}

/// Which bytes from some address on a store of a loop can change.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Extent {
    Exact,
    Array(i64),
    Open,
}

/// A pointer, and the extent, class and size of a store through it.
type Place = (Value, Extent, Field, i64);

/// What the stores and calls of a loop may have done on iterations that were not run. Each is forgotten once.
#[derive(Default)]
struct Writes {
    places: IndexSet<Place, FxBuildHasher>,
    /// The fields of whatever a pointer leads to.
    below: IndexMap<Value, Footprint, FxBuildHasher>,
    /// Those of objects that cannot be told from here.
    elsewhere: Footprint,
    is_unknown: bool,
}

impl Writes {
    fn at(&mut self, place: Place) {
        self.places.insert(place);
    }

    fn below(&mut self, pointer: Value, fields: &Footprint) {
        self.below.entry(pointer).or_default().add(fields);
    }
}

pub type Counters = FxHashMap<Term, Counter>;

impl Executor<'_> {
    /// Moves paths that have reached a loop's cut on to their next phase.
    pub(super) fn begin_iteration(&mut self, id: LoopId, paths: Vec<Path>) -> Vec<Path> {
        let Body { function, layout, .. } = self.trace.body();
        let (guard, has_guard) = (layout.nest.loops[id].guard, layout.nest.loops[id].guard.is_some());
        let is_character = |inst| {
            matches!(function.insts[inst].op, Op::Load { .. }) && function.insts[inst].scalar != Some(Scalar::Pointer)
        };
        let walks_data = guard.is_some_and(|guard| {
            !layout.nest.loops[id].single_exit && function.blocks[guard].insts().any(is_character)
        });
        let mut onward = Vec::new();
        let count = paths.len();
        for (index, mut path) in paths.into_iter().enumerate() {
            self.take_turn(index, count);
            let last = path.iterations.last().copied().filter(|iteration| iteration.of == id);
            path.iterations.truncate(path.iterations.len() - usize::from(last.is_some()));
            let exact_iterations = match path.iterations.len() {
                depth if depth >= self.budget.exact_nesting || self.is_degraded() => 0,
                0 if self.is_frugal() => 1,
                _ if self.is_frugal() => 0,
                0 if walks_data => self.budget.data_iterations,
                0 => self.budget.exact_iterations,
                _ => self.budget.exact_iterations / 2,
            };
            let (started, version) = (self.trace.now(), self.heap.version);
            let mut enter = |mut path: Path, phase| {
                path.iterations.push(Iteration { of: id, phase, started, version });
                onward.push(path);
            };
            match last.map(|iteration| (iteration.phase, path.state.last_choice < iteration.started)) {
                None if exact_iterations > 0 => enter(path, Phase::Exact(0)),
                Some((Phase::Exact(made), true)) if made + 1 < exact_iterations => enter(path, Phase::Exact(made + 1)),
                None | Some((Phase::Exact(_), _)) => {
                    if has_guard {
                        let suspect = [if last.is_none() { started } else { 0 }, 0];
                        let sides = self.heap.guards.literals(Test { suspect, made: started, ..Test::default() });
                        let mut leaving = path.clone();
                        leaving.state.guard = self.heap.guards.and(path.state.guard, sides[0]);
                        path.state.guard = self.heap.guards.and(path.state.guard, sides[1]);
                        enter(leaving, Phase::Leaving);
                    }
                    let counter = self.widen(id, &mut path, last.map_or(version, |iteration| iteration.version));
                    enter(path, Phase::Widened(counter));
                }
                Some((Phase::Widened(_), _)) if has_guard => enter(path, Phase::Leaving),
                Some(_) => {}
            }
        }
        self.take_turn(0, 0);
        onward
    }

    /// Makes the path stand for any later iteration. Memory written after `since` was written by the last one.
    fn widen(&mut self, id: LoopId, path: &mut Path, since: Version) -> Term {
        let Body { function, layout, .. } = self.trace.body();
        let this = &layout.nest.loops[id];
        let made = self.trace.record(&mut path.state, What::LaterIteration);
        let (counter, within) = (self.counter(made, false), Some((self.trace.here.frame, id)));
        self.loops.entry(counter.term).and_modify(|it| *it = Counter { version: it.version.min(since), within, ..*it });
        self.havoc_written(&mut path.state, since);
        let mut writes = Writes::default();
        // What every iteration does, the widened one does too.
        for &(inst, every_iteration) in &this.effects {
            self.spent.steps += 1;
            if !every_iteration {
                self.note_effect(path, inst, &mut writes);
            }
        }
        writes.places.into_iter().for_each(|place| self.havoc_place(path, place));
        writes.below.iter().for_each(|(pointer, fields)| self.heap.write_weakly(&mut path.state, *pointer, fields));
        self.heap.havoc(&mut path.state, &writes.elsewhere, writes.is_unknown);
        for &(carrier, change) in &this.changes {
            let (register, scalar, signed) = match carrier {
                Carrier::Variable(variable) => (
                    variable.0 as usize,
                    function.variables[variable].scalar,
                    !layout.named[variable.0 as usize].unsigned,
                ),
                Carrier::Phi(phi) => {
                    (layout.register(phi), function.insts[phi].scalar.unwrap_or(Scalar::Pointer), true)
                }
            };
            if !layout.live_in(this.cut).contains(register) {
                continue;
            }
            let (old, state) = (path.registers[register], &mut path.state);
            let bits = if let Scalar::Int(bits) = scalar { bits } else { 64 };
            let iterations = match change {
                Change::Step(step) if !old.is_uninitialised() => self.heap.terms.scale(counter, step),
                Change::Monotone(sign) if !old.is_uninitialised() => {
                    let distance = self.heap.terms.fresh(
                        Kind::Fresh,
                        Traits { imprecise: true, ..Traits::within(Range::new(0, MOST_ITERATIONS)) },
                    );
                    self.heap.terms.scale(distance, sign)
                }
                Change::Offset if !old.is_uninitialised() && old.constant().is_none() => {
                    self.heap.terms.fresh(Kind::Fresh, Traits { imprecise: true, ..Traits::within(Range::ALL) })
                }
                _ if let Carrier::Variable(variable) = carrier
                    && let Some(grown) = self.grown(state, id, variable, old) =>
                {
                    path.registers[register] = grown;
                    continue;
                }
                _ => {
                    path.registers[register] = self.heap.widened(old, crate::heap::traits_of(scalar, !signed));
                    continue;
                }
            };
            let mut solver = self.heap.solver(state);
            let old = solver.interpret(old, bits, signed);
            let new = solver.terms.add(old, iterations);
            if bits < 64 {
                solver.assume(new, Range::of_type(bits, signed));
            }
            path.registers[register] = new;
        }
        counter.term
    }

    /// A block that the loop only ever reallocates is still the path's own, whatever its size and contents are by now.
    fn grown(&mut self, state: &mut State, id: LoopId, variable: VariableId, old: Value) -> Option<Value> {
        let (body, object) = (self.trace.body(), state.object(old.term)?);
        (old == Value::of(old.term) && self.heap.is_owned(state, old.term, object)).then_some(())?;
        self.program.only_reallocates(body, id, variable).then_some(())?;
        let (resource, range) = (self.heap.resource(old.term)?, self.heap.range(state, old));
        let (role, made, traits) = (resource.role.clone(), resource.made, *self.heap.terms.traits(old.term));
        self.heap.escape(state, old);
        self.heap.object_mut(state, old.term).life = Life::Unsure;
        let new = self.heap.create(state, role, None, traits, made);
        self.heap.havoc_object(state, new.term, true);
        self.heap.solver(state).assume(new, range);
        Some(new)
    }

    fn havoc_written(&mut self, state: &mut State, since: Version) {
        let changed: Vec<_> = state.objects.iter().filter(|entry| entry.1.changed > since).cloned().collect();
        for (base, object) in changed {
            for cell in
                object.cells.iter().filter(|cell| cell.written > since && cell.content.uninitialised_since().is_none())
            {
                // What one iteration leaves moved-from, the next finds so.
                if cell.content.value().is_some_and(|value| self.is_moved_from(value)) {
                    continue;
                }
                self.make_imprecise(
                    state,
                    Target { field: cell.field, ..self.heap.start_of(base) },
                    cell.start,
                    cell.end,
                );
            }
        }
    }

    pub(super) fn counter(&mut self, since: Stamp, sure: bool) -> Value {
        let traits = Traits { entry: Entry::Counted, ..Traits::within(Range::new(0, MOST_ITERATIONS)) };
        let counter = self.heap.terms.fresh(Kind::Counter, traits);
        self.loops.entry(counter.term).or_insert(Counter { since, within: None, version: self.heap.version, sure });
        counter
    }

    fn make_imprecise(&mut self, state: &mut State, target: Target, start: i64, end: i64) {
        let cells = self.heap.cells(state, target, start, end);
        let content = match cells[..] {
            [Cell { content: Content::Value { value, at, bytes, float: false }, .. }]
                if self.heap.is_tracked(value) =>
            {
                let traits = self.heap.traits_like(value, bytes);
                Content::Value { value: self.heap.widened(value, traits), at, bytes, float: false }
            }
            _ => {
                cells.iter().filter_map(|cell| cell.content.value()).for_each(|value| self.heap.escape(state, value));
                let taint = cells.iter().map(|cell| self.heap.lasting_taint(cell)).min().unwrap_or(0);
                Content::imprecise(target.base, self.heap.new_contents(false), taint)
            }
        };
        self.heap.put(state, target, start, end, content);
    }

    fn note_effect(&mut self, path: &Path, inst: InstId, writes: &mut Writes) {
        let body = self.trace.body();
        match &body.function.insts[inst].op {
            Op::Call(call) => {
                let callee =
                    if let Operand::Symbol(symbol, _) = call.callee { Some(body.resolve(symbol)) } else { None };
                let model = callee.and_then(|callee| self.program.model_or_contract(callee));
                let summary = callee.filter(|_| model.is_none()).and_then(|callee| self.summary_of(callee));
                let cases = summary.and_then(|summary| summary.cases.as_ref());
                let written = summary.filter(|_| cases.is_some()).map_or(&Footprint::ALL, |summary| &summary.written);
                match (model, cases) {
                    (Some(model), _) => {
                        writes.is_unknown |= model.applies(|it, _| matches!(it, Effect::Clobber | Effect::Opaque))
                    }
                    (_, Some(cases)) => {
                        writes.is_unknown |= cases.iter().any(|case| case.runs_unknown_code);
                        writes.elsewhere.add(written);
                    }
                    _ => writes.is_unknown = true,
                }
                for (index, &(argument, _)) in (0..).zip(&call.arguments).filter(|it| it.1.1 == Scalar::Pointer) {
                    let Some((pointer, extent)) = self.root_of(path, argument) else { continue };
                    let extent = if extent == Extent::Exact {
                        body.extent(argument).map_or(Extent::Open, Extent::Array)
                    } else {
                        extent
                    };
                    match model {
                        Some(model) if model.writes_argument(index) => writes.at((pointer, extent, BARE, 0)),
                        Some(model) if callee.is_some_and(|callee| self.lends_elements(callee, model)) => {
                            writes.below(pointer, &Footprint::of(BARE));
                        }
                        None if cases.is_none_or(|cases| cases.iter().any(|case| case.kept != 0)) => {
                            writes.below(pointer, &Footprint::ALL);
                        }
                        None if !written.is_empty() => writes.below(pointer, written),
                        _ => {}
                    }
                }
            }
            &(Op::Store { address, scalar, .. } | Op::Exchange { address, scalar, .. }) => {
                let field = if let Operand::Inst(address) = address { body.layout.usage[address].field } else { BARE };
                match self.root_of(path, address) {
                    Some((pointer, extent)) => writes.at((pointer, extent, field, self.heap.bytes_of(scalar))),
                    None => writes.elsewhere.insert(field),
                }
            }
            _ => {}
        }
    }

    fn havoc_place(&mut self, path: &mut Path, (pointer, extent, field, bytes): Place) {
        let Some(target) = self.heap.target(&path.state, pointer).filter(|it| !path.state.is_released(it.base)) else {
            return;
        };
        let bytes = match extent {
            Extent::Exact => bytes,
            Extent::Array(bytes) => bytes,
            Extent::Open => FAR,
        };
        let (start, end) = self.heap.extent(&path.state, target, bytes);
        if start < end && !self.heap.is_unchanging(target.base) {
            self.make_imprecise(
                &mut path.state,
                Target { field: self.heap.field_in(target.base, field), ..target },
                start,
                end,
            );
        }
    }

    /// What an address in the loop is computed from, as it stands now, and how far from there it can lie.
    fn root_of(&mut self, path: &Path, address: Operand) -> Option<(Value, Extent)> {
        let body = self.trace.body();
        let Operand::Inst(inst) = address else {
            return Some((self.evaluate(&path.registers, address), Extent::Exact));
        };
        match body.function.insts[inst].op {
            Op::Field { base, ty, index } => match self.root_of(path, base)? {
                (pointer, Extent::Exact) => {
                    Some((pointer.plus(body.module.field(ty, index)?.offset as i64).tagged(0), Extent::Exact))
                }
                root => Some(root),
            },
            Op::Element { base, count, .. } => match self.root_of(path, base)? {
                (pointer, Extent::Exact) => {
                    Some((pointer, count.and(body.extent(base)).map_or(Extent::Open, Extent::Array)))
                }
                root => Some(root),
            },
            Op::Get(variable) => {
                Some((path.registers[variable.0 as usize], Extent::Exact)).filter(|root| !root.0.is_uninitialised())
            }
            Op::Allocate { .. } => Some((path.registers[body.layout.register(inst)], Extent::Exact)),
            Op::Load { address, .. } => {
                let (pointer, _) = self.root_of(path, address).filter(|root| root.1 == Extent::Exact)?;
                let (base, offset) = self.heap.terms.split(pointer)?;
                let offset = offset.constant().filter(|offset| offset.abs() < FAR)?;
                Some((path.state.object(base)?.read(offset, offset + 1)[0].content.value()?, Extent::Exact))
            }
            _ => None,
        }
    }

    /// The bytes that the store at hand fills, if every iteration of a loop with a known bound makes it one element further
    /// on. They start with the element of the iteration before, which was forgotten when the loop was summed up.
    pub(super) fn swept_by_loop(&self, state: &State, target: Target, bytes: i64) -> Option<(i64, i64)> {
        let (body, inst, counter) = (self.trace.body(), self.trace.here.inst?, target.offset.term);
        let within = &body.layout.nest.loops[body.layout.nest.innermost[block_of(body.function, inst)]?];
        let is_bounded = self.loops.get(&counter)?.sure && !state.constraints.is_related(&self.heap.terms, counter);
        let (start, end) = self.heap.extent(state, target, bytes);
        let is_sweep = bytes <= 8
            && target.offset.scale == bytes
            && is_bounded
            && within.effects.binary_search(&(inst, true)).is_ok();
        let before = self.heap.cells(state, target, start - bytes, start);
        let was_forgotten =
            matches!(before[..], [Cell { content: Content::Unknown(unknown), .. }] if unknown.imprecise);
        is_sweep.then_some((if was_forgotten { start - bytes } else { start }, end))
    }

    /// Whether the instruction at hand lies in a counter's loop, if that is not a summarised callee's.
    pub(super) fn is_in_loop_of(&self, counter: Term) -> Option<bool> {
        let (frame, of) = self.loops.get(&counter)?.within?;
        let Body { function, layout, .. } = self.trace.frames[frame as usize].body;
        let inst = self.trace.chain(self.trace.here).find(|site| site.frame == frame).and_then(|site| site.inst);
        Some(inst.is_some_and(|it| layout.nest.loops[of].holds(layout.nest.position[block_of(function, it)])))
    }

    /// A test in the widened iteration can single out the late ones. The store at hand stands for the earlier ones too.
    pub(super) fn havoc_passed(&mut self, state: &mut State, target: Target, bytes: Value) {
        let Value { term, scale, offset: first, .. } = target.offset;
        if scale == 0 || self.is_in_loop_of(term) != Some(true) || self.heap.range(state, Value::of(term)).low == 0 {
            return;
        }
        let bytes = bytes.constant().unwrap_or(scale.saturating_abs());
        let (now, clamp) =
            (self.heap.extent(state, target, bytes), |at: i64| at.clamp(target.limits.low, target.limits.high));
        let (start, end) = if scale > 0 { (clamp(first), now.0) } else { (now.1, clamp(first.saturating_add(bytes))) };
        if start < end {
            self.make_imprecise(state, target, start, end);
        }
    }

    /// Whether a loop that does not write the object reads on into a part that was never set.
    pub(super) fn uninitialised_on_last_iteration(&self, state: &State, target: Target, bytes: i64) -> Option<Stamp> {
        let counter = self.loops.get(&target.offset.term).filter(|counter| counter.sure && target.offset.scale > 0)?;
        let is_exact = self.heap.range(state, target.offset).high < target.limits.high
            && !state.constraints.is_related(&self.heap.terms, target.offset.term);
        let (start, end) = self.heap.extent(state, target, bytes);
        self.heap
            .cells(state, target, start, end)
            .last()?
            .content
            .uninitialised_since()
            .filter(|_| is_exact && self.heap.version_of(state, target.base, target.field) <= counter.version)
    }

    /// The linear value whose sign or zeroness the condition tests.
    fn tested_value(&mut self, condition: Value) -> Option<Value> {
        match *self.heap.terms.kind(condition.term) {
            Kind::IsZero(value) | Kind::IsNegative(value) => Some(value),
            Kind::IsBelow(a, b) => Some(self.heap.terms.subtract(a, b)),
            _ => None,
        }
    }

    pub(super) fn note_guard(&mut self, counter: Term, condition: Value) {
        let counts = self
            .tested_value(condition)
            .is_some_and(|value| self.heap.terms.parts(value).iter().any(|part| part.0 == counter));
        self.loops.entry(counter).and_modify(|counter| counter.sure = counts);
    }

    /// A guard such as `p != end` also means that no earlier iteration stepped over the end. Returns whether that can be.
    pub(super) fn stay_short_of_end(&mut self, state: &mut State, counter: Term, condition: Value) -> bool {
        let Kind::IsZero(distance) = *self.heap.terms.kind(condition.term) else { return true };
        let Some((_, step)) = self.heap.terms.parts(distance).into_iter().find(|part| part.0 == counter) else {
            return true;
        };
        // Pointers that meet at all are whole steps apart.
        let least =
            if self.heap.terms.atoms(distance).any(|it| self.heap.terms.traits(it).imprecise) { step.abs() } else { 1 };
        let is_unequal = !state.constraints.may_be(&self.heap.terms, distance, 0);
        !is_unequal
            || self
                .heap
                .solver(state)
                .assume(distance, if step > 0 { Range::at_most(-least) } else { Range::at_least(least) })
    }
}
