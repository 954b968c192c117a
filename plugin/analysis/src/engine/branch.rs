//! Choices between paths, and how far each can be believed.

use super::Executor;
use super::event::Event;
use super::flow::Work;
use crate::domain::{Guard, Kind, Stamp, Term, Test, Value};
use crate::heap::{Exit, Heap, Path, Phase, State};
use crate::program::{Body, block_of, expects_null, is_generated};
use crate::trace::{Site, What};
use coretrace_ir::{BlockId, InstId, Op, Operand, Predicate, Terminator};
use std::collections::BTreeMap;

/// For each test of a pointer against null: a use that came before it, for as long as every path has had one.
pub type LateChecks = BTreeMap<InstId, Option<Stamp>>;

impl<'a> Executor<'a> {
    /// The description of a test that is made here.
    pub(super) fn test(&self) -> Test {
        let Site { frame, location, .. } = self.trace.here;
        let place = if frame == 0 { location.line << 10 | location.column & 1023 | 1 << 31 } else { 0 };
        Test { made: self.trace.now(), place, ..Test::default() }
    }

    /// Takes a condition, whose meaning is `paths`, to be true or false. Says whether the path is still possible.
    pub(super) fn assume(&mut self, state: &mut State, condition: Value, truth: bool, paths: [Guard; 2]) -> bool {
        state.guard = self.heap.guards.and(state.guard, paths[usize::from(truth)]);
        state.guard != Guard::FALSE
            && self.heap.solver(state).assume_truth(condition, truth)
            && self.with_client(|client, executor| client.assumed(executor, state, condition, truth)) != Some(false)
    }

    /// The path where `condition` is false and the one where it is true, as far as each is possible.
    pub(super) fn split(
        &mut self,
        mut state: State,
        condition: Value,
        operand: Operand,
        mut test: Test,
    ) -> [Option<State>; 2] {
        if let Some(known) = self.heap.range(&state, condition).single() {
            return if known == 0 { [Some(state), None] } else { [None, Some(state)] };
        }
        let terms = &self.heap.terms;
        // That an exception matches no handler is only supposed.
        terms.visit_sources(condition, &mut |atom| {
            if *terms.kind(atom) == Kind::Selector {
                test.suspect[0] = test.made;
            }
        });
        let (paths, mut other) = (self.heap.meaning(condition, test), state.clone());
        let possible =
            [self.assume(&mut other, condition, false, paths), self.assume(&mut state, condition, true, paths)];
        if possible == [true, true] {
            self.choose(&mut other, What::Choice { condition, operand, truth: false });
            self.choose(&mut state, What::Choice { condition, operand, truth: true });
        }
        [possible[0].then_some(other), possible[1].then_some(state)]
    }

    fn choose(&mut self, state: &mut State, what: What) {
        let stamp = self.trace.record(state, what);
        state.last_choice = stamp;
        let Some((condition, truth)) = self.trace.step(stamp).assumption() else { return };
        self.calls.inspect(&self.heap.terms, condition);
        if self.trace.here.frame != 0 && self.is_callers(condition) {
            state.latent = stamp;
        }
        if let (Kind::IsZero(tested), true) = (*self.heap.terms.kind(condition.term), truth == (condition.scale > 0)) {
            state.allocation_failure |= self.heap.resource(tested.term).is_some_and(|resource| resource.size.is_some());
        }
    }

    /// A callee's test of what its caller left unknown is its own caution, and no evidence about the caller.
    fn is_callers(&self, condition: Value) -> bool {
        let (terms, mut is_callers) = (&self.heap.terms, false);
        terms.visit_sources(condition, &mut |atom| {
            let is_older = match terms.kind(atom) {
                Kind::Parameter(_) | Kind::Load { .. } | Kind::Length { .. } => true,
                Kind::Fresh | Kind::Merged(_) | Kind::Parsed(_) => atom < self.calls.horizon,
                _ => false,
            };
            is_callers |= is_older && terms.traits(atom).taint == 0;
        });
        is_callers
    }

    /// Whether these paths have taken, since then, a way that rests on the program's data. That may hold invariants which
    /// the engine does not see, whereas parameters, outside input and resources can be anything.
    pub fn has_guessed(&self, paths: Guard, since: Stamp) -> bool {
        let terms = &self.heap.terms;
        let is_data = |atom: Term| {
            let traits = terms.traits(atom);
            traits.taint == 0
                && (traits.imprecise && terms.arms(atom).is_empty()
                    || matches!(terms.kind(atom), Kind::Load { .. })
                    || self.calls.called_back.contains(&atom))
        };
        let guards = &self.heap.guards;
        let is_older = |guard| guards.root(guard).is_some_and(|(test, _)| test.made < since && !test.is_opaque);
        guards.nodes(paths, is_older).into_iter().filter_map(|guard| guards.root(guard)).any(|(test, _)| {
            let mut found = test.is_opaque;
            terms.visit_sources(test.condition.unwrap_or(Value::ZERO), &mut |atom| found |= is_data(atom));
            found
        })
    }

    /// When the earliest null arose that has decided a test since then. The fault rests on it too.
    pub fn earliest_evidence(&self, state: &State, since: Stamp) -> Stamp {
        let steps = self.trace.path(state).take_while(|step| step.0 > since);
        let nulls = steps.filter_map(|step| if let What::FoundNull(null) = step.1.what { Some(null) } else { None });
        nulls.filter(|null| null.constant().is_some() && null.tag != 0).fold(since, |first, null| first.min(null.tag))
    }

    /// What a value was on each of the paths that have been merged into this one, as far as the budget goes.
    pub(super) fn unmerged(&mut self, state: &State, value: Value) -> Vec<(Guard, Value)> {
        let (mut pending, mut found) = (vec![(state.guard, value)], Vec::new());
        for _ in 0..self.budget.merged_values {
            let Some((guard, value)) = pending.pop() else { break };
            let Heap { terms, guards, .. } = &mut self.heap;
            let Some((atom, factor)) = terms.parts(value).into_iter().find(|part| !terms.arms(part.0).is_empty())
            else {
                found.push((guard, value));
                continue;
            };
            let rest = terms.add_scaled(value, Value::of(atom), factor.wrapping_neg());
            for arm in terms.arms(atom).to_vec() {
                let (overflows, guard) = (guards.overflows, guards.and(guard, arm.guard));
                if guard != Guard::FALSE && guards.overflows == overflows {
                    pending.push((guard, terms.add_scaled(rest, arm.value, factor).tagged(arm.value.tag)));
                }
            }
        }
        found
    }

    pub(super) fn select(&mut self, op: &Op, registers: &[Value], mut state: State) -> Vec<Exit> {
        let &Op::Select { condition, then, otherwise } = op else { unreachable!("the caller matched a select") };
        let truth = self.evaluate(registers, condition);
        let truth = self.heap.solver(&mut state).interpret(truth, 1, false);
        let sides = self.split(state, truth, condition, self.test()).into_iter().zip([otherwise, then]);
        let at = self.trace.here.location;
        let exit = |(state, side): (Option<State>, _)| {
            Some(Exit { state: state?, value: self.evaluate(registers, side), throws: false, at })
        };
        sides.filter_map(exit).collect()
    }

    /// `targets` are for false and for true.
    pub(super) fn branch(
        &mut self,
        work: &mut Work<'a>,
        path: Path,
        from: BlockId,
        operand: Operand,
        targets: [BlockId; 2],
    ) {
        let Path { mut state, mut registers, iterations, left_at } = path;
        let condition = self.evaluate(&registers, operand);
        let condition = self.heap.solver(&mut state).interpret(condition, 1, false);
        let (nest, mut test) = (&work.body.layout.nest, self.test());
        test.suspect =
            targets.map(|target| if work.body.layout.failed_assertions.contains(&target) { test.made } else { 0 });
        let guarded = iterations.last().map(|it| (it.phase, &nest.loops[it.of])).filter(|it| it.1.guard == Some(from));
        if let Some((phase, within)) = guarded {
            test.is_loop_test = true;
            match phase {
                Phase::Widened(counter) if within.single_exit => self.note_guard(counter, condition),
                // That a loop makes no iteration at all is possible, but its author mostly knows better.
                Phase::Exact(0) if within.cut == within.header => {
                    test.suspect =
                        targets.map(|target| if within.holds(nest.position[target]) { 0 } else { test.made });
                }
                _ => {}
            }
        }
        let last_choice = state.last_choice;
        let mut sides = self.split(state, condition, operand, test);
        if let [Some(if_false), Some(if_true)] = &mut sides {
            self.waive(if_false, from, targets[0]);
            self.waive(if_true, from, targets[1]);
        }
        for (side, target) in sides.iter_mut().zip(targets) {
            let (Some((phase, within)), Some(state)) = (guarded, side.as_mut()) else { continue };
            match (phase, within.holds(nest.position[target])) {
                (Phase::Widened(_), false) | (Phase::Leaving, true) => *side = None,
                // The same holds where an earlier such guess has decided that, or a callee such as an iterator.
                (Phase::Exact(0), false) if within.cut == within.header && state.last_choice == last_choice => {
                    let is_callees = iterations.last().is_some_and(|it| (1..=last_choice).contains(&it.started))
                        && matches!(self.trace.step(last_choice).what, What::Outcome { callee, .. } if self.program.model(callee).is_none());
                    if is_callees || self.heap.suspicion(state) != 0 {
                        self.heap.suspect(state, test.made);
                    }
                }
                (Phase::Widened(counter), true) if !self.stay_short_of_end(state, counter, condition) => *side = None,
                _ => {}
            }
        }
        let [if_false, if_true] = sides;
        if let Some(state) = if_true {
            let registers = if if_false.is_some() { registers.clone() } else { std::mem::take(&mut registers) };
            self.go(work, Path { state, registers, iterations: iterations.clone(), left_at }, from, targets[1]);
        }
        if let Some(state) = if_false {
            self.go(work, Path { state, registers, iterations, left_at }, from, targets[0]);
        }
    }

    pub(super) fn switch(
        &mut self,
        work: &mut Work<'a>,
        mut path: Path,
        from: BlockId,
        (operand, bits): (Operand, u8),
        cases: &[(i64, BlockId)],
        default: BlockId,
    ) {
        let value = self.evaluate(&path.registers, operand);
        let (mut others, mut first) = (Vec::new(), None);
        for &(case, target) in cases {
            let condition = self.heap.solver(&mut path.state).compare(Predicate::Eq, value, Value::int(case), bits);
            match condition.constant() {
                Some(0) => continue,
                Some(_) => return self.go(work, path, from, target),
                None => others.push(condition),
            }
            let (paths, mut taken) = (self.heap.meaning(condition, self.test()), path.clone());
            self.spent.steps += 1;
            if self.assume(&mut taken.state, condition, true, paths) {
                self.choose(&mut taken.state, What::Case { condition, operand, value: Some(case) });
                self.go(work, taken, from, target);
                first = first.or(Some(condition));
            }
            // The cases exclude one another, which the guards must be told.
            path.state.guard = self.heap.guards.and(path.state.guard, paths[0]);
            if path.state.guard == Guard::FALSE {
                return;
            }
        }
        if others.iter().all(|&condition| self.assume(&mut path.state, condition, false, [Guard::TRUE; 2])) {
            if let Some(condition) = first {
                self.choose(&mut path.state, What::Case { condition, operand, value: None });
                // Where the author wrote nothing for other values, the cases mostly cover all that there can be.
                if !work.body.layout.written_defaults.contains(&from) {
                    self.heap.suspect(&mut path.state, self.trace.now());
                }
            }
            self.go(work, path, from, default);
        }
    }

    /// Notes a test of `pointer` against null in the function under analysis.
    pub(super) fn note_null_test(&mut self, state: &mut State, inst: InstId, pointer: Value, is_decided: bool) {
        let Body { function, layout, .. } = self.trace.body();
        if self.heap.range(state, pointer).single() == Some(0)
            && layout.usage[inst].tested
            && expects_null(function, Operand::Inst(inst))
        {
            self.trace.record(state, What::FoundNull(pointer));
        }
        let is_decided = is_decided && self.heap.terms.traits(pointer.term).pointer;
        if self.late_checks.get(&inst) == Some(&None) {
            return;
        }
        let is_use = |what| matches!(what, What::Used(atom) if Value::of(atom) == pointer);
        let used =
            is_decided.then(|| self.trace.path(state).find(|step| is_use(step.1.what)).map(|step| step.0)).flatten();
        self.late_checks.insert(inst, used);
    }

    pub(super) fn announce_late_checks(&mut self) {
        let Body { function, layout, .. } = self.trace.body();
        for (inst, used) in std::mem::take(&mut self.late_checks) {
            let (Some(used), &Op::Compare { left, .. }) = (used, &function.insts[inst].op) else { continue };
            let location = function.insts[inst].location;
            let block = block_of(function, inst);
            let end = &function.blocks[block].terminator;
            let mut is_written =
                matches!(*end, Terminator::Branch { condition, .. } if condition == Operand::Inst(inst));
            end.for_each_successor(|next| {
                is_written &= function.blocks[next].terminator != Terminator::Unreachable
                    && !layout.failed_assertions.contains(&next)
            });
            // A field that is read again may have been set through another pointer.
            let is_variable = matches!(left, Operand::Inst(read) if matches!(function.insts[read].op, Op::Get(_)));
            if is_written && is_variable && location.line != 0 && !is_generated(function, block, inst) {
                self.trace.here = Site { frame: 0, location, inst: Some(inst) };
                self.announce(&State::default(), &Event::TestedAfterUse { operand: left, used });
            }
        }
    }
}
