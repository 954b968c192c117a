//! Loops. The first iterations run as they are. Then one widened iteration stands for all the later ones: what grows by a fixed
//! step is a function of a counter, and whatever else the loop changes is forgotten. The loop is left from the end of
//! that iteration, so the last iteration and the values after it are exact without unrolling.

use super::Executor;
use crate::domain::Stamp;
use crate::domain::{Kind, Range, Term, Traits, Value, Version};
use crate::heap::Target;
use crate::heap::object::{Cell, Content, FAR};
use crate::heap::{Iteration, Path, Phase, State};
use crate::models::Effect;
use crate::program::{Body, Carrier, Change, LoopId, block_of};
use crate::trace::What;
use coretrace_ir::{InstId, Op, Operand, Scalar};
use rustc_hash::FxHashMap;

/// No loop is assumed to make more iterations, so that an `int` can count them.
const MOST_ITERATIONS: i64 = 1 << 30;

/// What is known of a loop's counter.
#[derive(Clone, Copy)]
pub struct Counter {
    pub since: Stamp,
    /// Memory written later than this was written in the loop.
    version: Version,
    /// The loop runs until its guard stops this counter.
    pub sure: bool,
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
        for mut path in paths {
            let last = path.iterations.last().copied().filter(|iteration| iteration.of == id);
            path.iterations.truncate(path.iterations.len() - usize::from(last.is_some()));
            let exact_iterations = match path.iterations.len() {
                depth if depth >= self.budget.exact_nesting || self.is_degraded() => 0,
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
                        let state = path.state.suspected(if last.is_none() { started } else { 0 });
                        enter(
                            Path { state, registers: path.registers.clone(), iterations: path.iterations.clone() },
                            Phase::Leaving,
                        );
                    }
                    let counter = self.widen(id, &mut path, last.map_or(version, |iteration| iteration.version));
                    enter(path, Phase::Widened(counter));
                }
                Some((Phase::Widened(_), _)) if has_guard => enter(path, Phase::Leaving),
                Some(_) => {}
            }
        }
        onward
    }

    /// Makes the path stand for any later iteration. Memory written after `since` was written by the last one.
    fn widen(&mut self, id: LoopId, path: &mut Path, since: Version) -> Term {
        let Body { function, layout, .. } = self.trace.body();
        let this = &layout.nest.loops[id];
        let counter = self.heap.terms.fresh(Kind::Counter, Traits::within(Range::new(0, MOST_ITERATIONS)));
        let made = self.trace.record(&mut path.state, What::LaterIteration);
        self.loops.insert(counter.term, Counter { since: made, version: since, sure: false });
        self.havoc_written(&mut path.state, since);
        for &(inst, every_iteration) in &this.effects {
            self.spent.steps += 1;
            self.havoc_effect(path, inst, every_iteration);
        }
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
                _ => {
                    self.heap.escape(state, old);
                    path.registers[register] = self
                        .heap
                        .terms
                        .fresh(Kind::Fresh, Traits { imprecise: true, ..crate::heap::traits_of(scalar, !signed) });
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

    fn havoc_written(&mut self, state: &mut State, since: Version) {
        let changed: Vec<_> = state.objects.iter().filter(|entry| entry.1.changed > since).cloned().collect();
        for (base, object) in changed {
            for cell in
                object.cells.iter().filter(|cell| cell.written > since && cell.content.uninitialised_since().is_none())
            {
                self.make_imprecise(state, base, cell.start, cell.end);
            }
        }
    }

    fn make_imprecise(&mut self, state: &mut State, base: Term, start: i64, end: i64) {
        let cells = self.heap.cells(state, base, start, end);
        cells.iter().filter_map(|cell| cell.content.value()).for_each(|value| self.heap.escape(state, value));
        let taint =
            cells.iter().map(|cell| if cell.content.value().is_some() { 0 } else { self.heap.taint_of(cell) }).min();
        let content = Content::imprecise(base, self.heap.next_version(), taint.unwrap_or(0));
        self.heap.put(state, base, start, end, content);
    }

    /// Forgets what a store or a call of the loop may have done on iterations that were not run.
    fn havoc_effect(&mut self, path: &mut Path, inst: InstId, every_iteration: bool) {
        let body = self.trace.body();
        match &body.function.insts[inst].op {
            Op::Call(call) => {
                let callee =
                    if let Operand::Symbol(symbol, _) = call.callee { Some(body.resolve(symbol)) } else { None };
                let model = callee.and_then(|callee| self.known_effects(callee));
                if model
                    .is_none_or(|model| model.applies(|effect, _| matches!(effect, Effect::Clobber | Effect::Opaque)))
                    && !every_iteration
                {
                    self.heap.havoc_all(&mut path.state);
                }
                for (index, argument) in
                    call.arguments.iter().enumerate().filter(|argument| argument.1.1 == Scalar::Pointer)
                {
                    let is_written = model.is_none_or(|model| model.writes_argument(index as u32));
                    if let Some(pointer) = self.root_of(path, argument.0).filter(|_| is_written && !every_iteration) {
                        self.heap
                            .terms
                            .base(pointer.0)
                            .into_iter()
                            .for_each(|base| self.heap.havoc_object(&mut path.state, base, true));
                    }
                }
            }
            // What every iteration stores, the widened iteration stores too.
            _ if every_iteration => {}
            &(Op::Store { address, scalar, .. } | Op::Exchange { address, scalar, .. }) => {
                let Some((pointer, is_exact)) = self.root_of(path, address) else {
                    return self.heap.havoc_all(&mut path.state);
                };
                if let Some(target) = self.heap.target(&path.state, pointer) {
                    let (start, end) =
                        self.heap.extent(&path.state, target, if is_exact { self.heap.bytes_of(scalar) } else { FAR });
                    self.make_imprecise(&mut path.state, target.base, start, end);
                }
            }
            _ => {}
        }
    }

    /// What an address in the loop is computed from, as it stands now, and whether it is that very address.
    fn root_of(&mut self, path: &Path, address: Operand) -> Option<(Value, bool)> {
        let body = self.trace.body();
        let Operand::Inst(inst) = address else { return Some((self.evaluate(&path.registers, address), true)) };
        match body.function.insts[inst].op {
            Op::Field { base, ty, index } => {
                let (pointer, is_exact) = self.root_of(path, base)?;
                Some((pointer.plus(body.module.field(ty, index)?.offset as i64).tagged(0), is_exact))
            }
            Op::Element { base, .. } => Some((self.root_of(path, base)?.0, false)),
            Op::Get(variable) => {
                Some((path.registers[variable.0 as usize], true)).filter(|root| !root.0.is_uninitialised())
            }
            Op::Allocate { .. } => Some((path.registers[body.layout.register(inst)], true)),
            Op::Load { address, .. } => {
                let (pointer, _) = self.root_of(path, address).filter(|root| root.1)?;
                let (base, offset) = self.heap.terms.split(pointer)?;
                let offset = offset.constant().filter(|offset| offset.abs() < FAR)?;
                Some((self.heap.cells(&path.state, base, offset, offset + 1)[0].content.value()?, false))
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
        let before = self.heap.cells(state, target.base, start - bytes, start);
        let was_forgotten =
            matches!(before[..], [Cell { content: Content::Unknown(unknown), .. }] if unknown.imprecise);
        is_sweep.then_some((if was_forgotten { start - bytes } else { start }, end))
    }

    /// Whether a loop that does not write the object reads on into a part that was never set.
    pub(super) fn uninitialised_on_last_iteration(&self, state: &State, target: Target, bytes: i64) -> Option<Stamp> {
        let counter = self.loops.get(&target.offset.term).filter(|counter| counter.sure && target.offset.scale > 0)?;
        let is_exact = self.heap.range(state, target.offset).high < target.limits.high
            && !state.constraints.is_related(&self.heap.terms, target.offset.term);
        let (start, end) = self.heap.extent(state, target, bytes);
        self.heap
            .cells(state, target.base, start, end)
            .last()?
            .content
            .uninitialised_since()
            .filter(|_| is_exact && self.heap.version_of(state, target.base) <= counter.version)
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
        let is_unequal = !state.constraints.may_be(&self.heap.terms, distance, 0);
        !is_unequal
            || self.heap.solver(state).assume(distance, if step > 0 { Range::at_most(-1) } else { Range::at_least(1) })
    }
}
