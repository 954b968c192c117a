//! Choices between paths, and how far each can be believed.

use super::Executor;
use super::event::Event;
use super::flow::Work;
use crate::domain::{Kind, Range, Stamp, Value};
use crate::heap::{Decision, Exit, FOR_GOOD, Path, Phase, State};
use crate::program::{Body, block_of, expects_null, is_generated};
use crate::trace::Site;
use crate::trace::What;
use coretrace_ir::{BlockId, InstId, Op, Operand, Predicate, Terminator};
use std::collections::BTreeMap;

/// How many of a path's tests are remembered by their shape.
const DECISIONS_KEPT: usize = 48;

/// For each test of a pointer against null: a use that came before it, for as long as every path has had one.
pub type LateChecks = BTreeMap<InstId, Option<Stamp>>;

impl<'a> Executor<'a> {
    /// The path where `condition` is false and the one where it is true, as far as each is possible.
    pub(super) fn split(&mut self, mut state: State, condition: Value, operand: Operand) -> [Option<State>; 2] {
        if let Some(known) = self.heap.range(&state, condition).single() {
            return if known == 0 { [Some(state), None] } else { [None, Some(state)] };
        }
        let is_imprecise = state.constraints.is_imprecise(&self.heap.terms, condition);
        let mut other = state.clone();
        let possible = [self.assume(&mut other, condition, false), self.assume(&mut state, condition, true)];
        if possible == [true, true] {
            let mut selects_handler = false;
            self.heap
                .terms
                .visit_sources(condition, &mut |atom| selects_handler |= *self.heap.terms.kind(atom) == Kind::Selector);
            self.choose(&mut other, What::Choice { condition, operand, truth: false }, is_imprecise || selects_handler);
            self.choose(&mut state, What::Choice { condition, operand, truth: true }, is_imprecise);
        }
        [possible[0].then_some(other), possible[1].then_some(state)]
    }

    /// Records a choice. One that reverses an earlier test of the same expression is in doubt: the engine has
    /// forgotten the memory that the test reads, but the code in between has probably left it alone.
    fn choose(&mut self, state: &mut State, what: What, mut doubtful: bool) {
        let stamp = self.trace.record(state, what);
        state.last_choice = stamp;
        if let Some((condition, truth)) = self.trace.step(stamp).assumption() {
            if self.trace.here.frame != 0 {
                self.note_latent(state, condition, stamp);
            }
            let truth = truth == (condition.scale > 0);
            if let (Kind::IsZero(tested), true) = (*self.heap.terms.kind(condition.term), truth)
                && self.heap.resource(tested.term).is_some_and(|resource| resource.size.is_some())
            {
                state.fail_allocation(self.birthplace(tested.term).is_some_and(|site| site.frame != 0));
            }
            let (tested, range, inside) = match *self.heap.terms.kind(condition.term) {
                Kind::IsZero(value) => (value, Range::exactly(0), truth),
                Kind::IsNegative(value) => (value, if truth { Range::at_most(-1) } else { Range::NATURAL }, true),
                _ => (Value::of(condition.term), Range::exactly(truth.into()), true),
            };
            let (shape, range) =
                (self.heap.terms.shape(Value::of(tested.term)), range.solve(tested.scale, tested.offset));
            let now = Decision { shape, term: tested.term, range, inside, at: self.trace.here.location };
            state.decisions.retain(|earlier| {
                let is_own_loop = earlier.at == now.at && self.trace.here.frame == 0;
                doubtful |= earlier.contradicts(&now) && earlier.term != now.term && !is_own_loop;
                !earlier.contradicts(&now) && *earlier != now
            });
            if state.decisions.len() == DECISIONS_KEPT {
                state.decisions.remove(0);
            }
            state.decisions.push(now);
        }
        if doubtful {
            state.suspect_before(self.trace.now());
        }
    }

    /// A callee's test of what its caller left unknown is its own caution, and no evidence about the caller.
    fn note_latent(&self, state: &mut State, condition: Value, stamp: Stamp) {
        let mut is_latent = false;
        self.heap.terms.visit_sources(condition, &mut |atom| {
            let is_callers = match self.heap.terms.kind(atom) {
                Kind::Parameter(_) | Kind::Load { .. } | Kind::Length { .. } => true,
                Kind::Fresh => atom < self.trace.frame(self.trace.here).horizon,
                _ => false,
            };
            is_latent |= is_callers && self.heap.terms.traits(atom).taint == 0;
        });
        state.latent = if is_latent { stamp } else { state.latent };
        if let Kind::IsZero(tested) = *self.heap.terms.kind(condition.term)
            && self.trace.frame(self.trace.here).arguments.contains(&tested)
        {
            self.suspect_if_null(state, tested);
        }
    }

    pub(super) fn suspect_if_null(&self, state: &mut State, argument: Value) {
        if self.heap.terms.traits(argument.term).pointer && self.heap.range(state, argument).single() == Some(0) {
            state.suspect_before(FOR_GOOD);
        }
    }

    pub(super) fn select(&mut self, op: &Op, registers: &[Value], state: State) -> Vec<Exit> {
        let &Op::Select { condition, then, otherwise } = op else { unreachable!("the caller matched a select") };
        let truth = self.evaluate(registers, condition);
        let truth = self.heap.solver(&mut State::new(0)).interpret(truth, 1, false);
        let sides = self.split(state, truth, condition).into_iter().zip([otherwise, then]);
        let at = self.trace.here.location;
        sides
            .filter_map(|(state, side)| {
                Some(Exit { state: state?, value: self.evaluate(registers, side), throws: false, at })
            })
            .collect()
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
        let Path { mut state, mut registers, iterations } = path;
        let condition = self.evaluate(&registers, operand);
        let condition = self.heap.solver(&mut state).interpret(condition, 1, false);
        let nest = &work.body.layout.nest;
        let guarded = iterations.last().filter(|iteration| nest.loops[iteration.of].guard == Some(from));
        if let Some((Phase::Widened(counter), true)) =
            guarded.map(|iteration| (iteration.phase, nest.loops[iteration.of].single_exit))
        {
            self.note_guard(counter, condition);
        }
        let mut sides = self.split(state, condition, operand);
        let was_open = sides.iter().all(Option::is_some);
        for (side, target) in sides.iter_mut().zip(targets) {
            let (Some(iteration), Some(state)) = (guarded, side.as_mut()) else { continue };
            match (iteration.phase, nest.loops[iteration.of].holds(nest.position[target])) {
                (Phase::Widened(_), false) | (Phase::Leaving, true) => *side = None,
                (Phase::Widened(counter), true) if !self.stay_short_of_end(state, counter, condition) => *side = None,
                // That a loop makes no iteration at all is possible, but its author mostly knows better.
                (Phase::Exact(0), false)
                    if was_open && nest.loops[iteration.of].cut == nest.loops[iteration.of].header =>
                {
                    state.suspect_before(self.trace.now())
                }
                _ => {}
            }
        }
        let [if_false, if_true] = sides;
        if let Some(state) = if_true {
            let registers = if if_false.is_some() { registers.clone() } else { std::mem::take(&mut registers) };
            self.go(work, Path { state, registers, iterations: iterations.clone() }, from, targets[1]);
        }
        if let Some(state) = if_false {
            self.go(work, Path { state, registers, iterations }, from, targets[0]);
        }
    }

    pub(super) fn switch(
        &mut self,
        work: &mut Work<'a>,
        mut path: Path,
        from: BlockId,
        tested: (Operand, u8),
        cases: &[(i64, BlockId)],
        default: BlockId,
    ) {
        let (operand, bits) = tested;
        let value = self.evaluate(&path.registers, operand);
        let is_imprecise = path.state.constraints.is_imprecise(&self.heap.terms, value);
        let mut others = Vec::new();
        for &(case, target) in cases {
            let condition = self.heap.solver(&mut path.state).compare(Predicate::Eq, value, Value::int(case), bits);
            match condition.constant() {
                Some(0) => continue,
                Some(_) => return self.go(work, path, from, target),
                None => others.push(condition),
            }
            let mut taken = path.clone();
            self.spent.steps += 1;
            if self.assume(&mut taken.state, condition, true) {
                self.choose(&mut taken.state, What::Case { condition, operand, value: Some(case) }, is_imprecise);
                self.go(work, taken, from, target);
            }
        }
        if others.iter().all(|&condition| self.assume(&mut path.state, condition, false)) {
            if let Some(&condition) = others.first() {
                self.choose(&mut path.state, What::Case { condition, operand, value: None }, false);
                // The cases mostly cover all that the value can be.
                path.state.suspect_before(self.trace.now());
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
        let function = self.trace.body().function;
        for (inst, used) in std::mem::take(&mut self.late_checks) {
            let (Some(used), &Op::Compare { left, .. }) = (used, &function.insts[inst].op) else { continue };
            let location = function.insts[inst].location;
            let block = block_of(function, inst);
            let end = &function.blocks[block].terminator;
            let mut is_written =
                matches!(*end, Terminator::Branch { condition, .. } if condition == Operand::Inst(inst));
            end.for_each_successor(|next| {
                is_written &= !matches!(function.blocks[next].terminator, Terminator::Unreachable)
            });
            if is_written && location.line != 0 && !is_generated(function, block, inst) {
                self.trace.here = Site { frame: 0, location, inst: Some(inst) };
                self.announce(&State::new(0), &Event::TestedAfterUse { operand: left, used });
            }
        }
    }
}
