//! Loops. The first turns run as they are. Then one general turn stands for all the later ones: what grows by a fixed
//! step is a function of a counter, and whatever else the loop changes is forgotten. The loop is left from the end of
//! that turn, so the last turn and the values after it are exact without unrolling.

use super::memory::Target;
use super::object::{Cell, Content, FAR};
use super::state::{Path, Phase, State, Turn};
use super::trace::What;
use super::{Counter, Engine};
use crate::domain::{Kind, Range, Term, Traits, Value, Version};
use crate::models::Effect;
use crate::program::{Body, Carrier, Change, LoopId, block_of};
use coretrace_ir::{InstId, Op, Operand, Scalar};

/// No loop is assumed to make more turns, so that an `int` can count them.
const MOST_TURNS: i64 = 1 << 30;

impl Engine<'_> {
    /// Moves paths that have reached a loop's cut on to their next phase.
    pub(super) fn begin_turn(&mut self, id: LoopId, paths: Vec<Path>) -> Vec<Path> {
        let Body { function, layout, .. } = self.body();
        let (guard, has_guard) = (layout.nest.loops[id].guard, layout.nest.loops[id].guard.is_some());
        let is_character = |inst| {
            matches!(function.insts[inst].op, Op::Load { .. }) && function.insts[inst].scalar != Some(Scalar::Pointer)
        };
        let walks_data = guard.is_some_and(|guard| {
            !layout.nest.loops[id].single_exit && function.blocks[guard].insts().any(is_character)
        });
        let mut onward = Vec::new();
        for mut path in paths {
            let last = path.turns.last().copied().filter(|turn| turn.of == id);
            path.turns.truncate(path.turns.len() - usize::from(last.is_some()));
            let exact_turns = match path.turns.len() {
                depth if depth >= self.budget.exact_nesting || self.is_thrifty() => 0,
                0 if walks_data => self.budget.data_turns,
                0 => self.budget.exact_turns,
                _ => self.budget.exact_turns / 2,
            };
            let (started, version) = (self.now(), self.version);
            let mut enter = |mut path: Path, phase| {
                path.turns.push(Turn { of: id, phase, started, version });
                onward.push(path);
            };
            match last.map(|turn| (turn.phase, path.state.last_choice < turn.started)) {
                None if exact_turns > 0 => enter(path, Phase::Exact(0)),
                Some((Phase::Exact(made), true)) if made + 1 < exact_turns => enter(path, Phase::Exact(made + 1)),
                None | Some((Phase::Exact(_), _)) => {
                    if has_guard {
                        let state = path.state.doubted(if last.is_none() { started } else { 0 });
                        enter(
                            Path { state, registers: path.registers.clone(), turns: path.turns.clone() },
                            Phase::Leaving,
                        );
                    }
                    let counter = self.generalise(id, &mut path, last.map_or(version, |turn| turn.version));
                    enter(path, Phase::General(counter));
                }
                Some((Phase::General(_), _)) if has_guard => enter(path, Phase::Leaving),
                Some(_) => {}
            }
        }
        onward
    }

    /// Makes the path stand for any later turn. Memory written after `since` was written by the last one.
    fn generalise(&mut self, id: LoopId, path: &mut Path, since: Version) -> Term {
        let Body { function, layout, .. } = self.body();
        let this = &layout.nest.loops[id];
        let counter = self.terms.fresh(Kind::Counter, Traits::within(Range::new(0, MOST_TURNS)));
        let made = self.record(&mut path.state, What::LaterTurn);
        self.counters.insert(counter.term, Counter { since: made, version: since, sure: false });
        self.forget_written(&mut path.state, since);
        for &(inst, every_turn) in &this.effects {
            self.spent.steps += 1;
            self.forget_effect(path, inst, every_turn);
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
            let turns = match change {
                Change::Step(step) if !old.is_unset() => self.terms.scale(counter, step),
                Change::Drift(sign) if !old.is_unset() => {
                    let drift = self
                        .terms
                        .fresh(Kind::Fresh, Traits { blurred: true, ..Traits::within(Range::new(0, MOST_TURNS)) });
                    self.terms.scale(drift, sign)
                }
                _ => {
                    self.share(state, old);
                    path.registers[register] =
                        self.terms.fresh(Kind::Fresh, Traits { blurred: true, ..super::traits_of(scalar, !signed) });
                    continue;
                }
            };
            let mut solver = self.solver(state);
            let old = solver.interpret(old, bits, signed);
            let new = solver.terms.add(old, turns);
            if bits < 64 {
                solver.assume(new, Range::of_type(bits, signed));
            }
            path.registers[register] = new;
        }
        counter.term
    }

    fn forget_written(&mut self, state: &mut State, since: Version) {
        let changed: Vec<_> = state.objects.iter().filter(|entry| entry.1.changed > since).cloned().collect();
        for (base, object) in changed {
            for cell in object.cells.iter().filter(|cell| cell.written > since && cell.content.unset_since().is_none())
            {
                self.blur(state, base, cell.start, cell.end);
            }
        }
    }

    fn blur(&mut self, state: &mut State, base: Term, start: i64, end: i64) {
        let cells = self.cells(state, base, start, end);
        cells.iter().filter_map(|cell| cell.content.value()).for_each(|value| self.share(state, value));
        let input = cells.iter().map(|cell| if cell.content.value().is_some() { 0 } else { self.input_of(cell) }).min();
        let content = Content::blurred(base, self.next_version(), input.unwrap_or(0));
        self.put(state, base, start, end, content);
    }

    /// Forgets what a store or a call of the loop may have done on turns that were not run.
    fn forget_effect(&mut self, path: &mut Path, inst: InstId, every_turn: bool) {
        let body = self.body();
        match &body.function.insts[inst].op {
            Op::Call(call) => {
                let callee =
                    if let Operand::Symbol(symbol, _) = call.callee { Some(body.resolve(symbol)) } else { None };
                let model = callee.and_then(|callee| self.known_effects(callee));
                if model
                    .is_none_or(|model| model.applies(|effect, _| matches!(effect, Effect::Clobber | Effect::Opaque)))
                    && !every_turn
                {
                    self.clobber(&mut path.state);
                }
                for (index, argument) in
                    call.arguments.iter().enumerate().filter(|argument| argument.1.1 == Scalar::Pointer)
                {
                    let is_written = model.is_none_or(|model| model.writes_argument(index as u32));
                    if let Some(pointer) = self.root_of(path, argument.0).filter(|_| is_written && !every_turn) {
                        self.terms
                            .base(pointer.0)
                            .into_iter()
                            .for_each(|base| self.forget(&mut path.state, base, true));
                    }
                }
            }
            // What every turn stores, the general turn stores too.
            _ if every_turn => {}
            &(Op::Store { address, scalar, .. } | Op::Exchange { address, scalar, .. }) => {
                let Some((pointer, is_exact)) = self.root_of(path, address) else {
                    return self.clobber(&mut path.state);
                };
                if let Some(target) = self.target(&path.state, pointer) {
                    let (start, end) =
                        self.extent(&path.state, target, if is_exact { self.bytes_of(scalar) } else { FAR });
                    self.blur(&mut path.state, target.base, start, end);
                }
            }
            _ => {}
        }
    }

    /// What an address in the loop is computed from, as it stands now, and whether it is that very address.
    fn root_of(&mut self, path: &Path, address: Operand) -> Option<(Value, bool)> {
        let body = self.body();
        let Operand::Inst(inst) = address else { return Some((self.evaluate(&path.registers, address), true)) };
        match body.function.insts[inst].op {
            Op::Field { base, ty, index } => {
                let (pointer, is_exact) = self.root_of(path, base)?;
                Some((pointer.plus(body.module.field(ty, index)?.offset as i64).tagged(0), is_exact))
            }
            Op::Element { base, .. } => Some((self.root_of(path, base)?.0, false)),
            Op::Get(variable) => Some((path.registers[variable.0 as usize], true)).filter(|root| !root.0.is_unset()),
            Op::Allocate { .. } => Some((path.registers[body.layout.register(inst)], true)),
            Op::Load { address, .. } => {
                let (pointer, _) = self.root_of(path, address).filter(|root| root.1)?;
                let (base, offset) = self.terms.split(pointer)?;
                let offset = offset.constant().filter(|offset| offset.abs() < FAR)?;
                Some((self.cells(&path.state, base, offset, offset + 1)[0].content.value()?, false))
            }
            _ => None,
        }
    }

    /// The bytes that the store at hand fills, if every turn of a loop with a known bound makes it one element further
    /// on. They start with the element of the turn before, which was forgotten when the loop was summed up.
    pub(super) fn swept_by_loop(&self, state: &State, target: Target, bytes: i64) -> Option<(i64, i64)> {
        let (body, inst, counter) = (self.body(), self.here.inst?, target.offset.term);
        let within = &body.layout.nest.loops[body.layout.nest.innermost[block_of(body.function, inst)]?];
        let is_bounded = self.counters.get(&counter)?.sure && !state.constraints.is_related(&self.terms, counter);
        let (start, end) = self.extent(state, target, bytes);
        let is_sweep = bytes <= 8
            && target.offset.scale == bytes
            && is_bounded
            && within.effects.binary_search(&(inst, true)).is_ok();
        let before = self.cells(state, target.base, start - bytes, start);
        let was_forgotten = matches!(before[..], [Cell { content: Content::Unknown(unknown), .. }] if unknown.blurred);
        is_sweep.then_some((if was_forgotten { start - bytes } else { start }, end))
    }

    /// The linear value whose sign or zeroness the condition tests.
    fn tested_value(&mut self, condition: Value) -> Option<Value> {
        match *self.terms.kind(condition.term) {
            Kind::IsZero(value) | Kind::IsNegative(value) => Some(value),
            Kind::IsBelow(a, b) => Some(self.terms.subtract(a, b)),
            _ => None,
        }
    }

    pub(super) fn note_guard(&mut self, counter: Term, condition: Value) {
        let counts = self
            .tested_value(condition)
            .is_some_and(|value| self.terms.parts(value).iter().any(|part| part.0 == counter));
        self.counters.entry(counter).and_modify(|counter| counter.sure = counts);
    }

    /// A guard such as `p != end` also means that no earlier turn stepped over the end. Returns whether that can be.
    pub(super) fn stay_short_of_end(&mut self, state: &mut State, counter: Term, condition: Value) -> bool {
        let Kind::IsZero(distance) = *self.terms.kind(condition.term) else { return true };
        let Some((_, step)) = self.terms.parts(distance).into_iter().find(|part| part.0 == counter) else {
            return true;
        };
        let is_unequal = !state.constraints.may_be(&self.terms, distance, 0);
        !is_unequal
            || self.solver(state).assume(distance, if step > 0 { Range::at_most(-1) } else { Range::at_least(1) })
    }
}
