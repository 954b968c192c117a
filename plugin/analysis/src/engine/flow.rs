//! Moves paths through a function's blocks, in an order that lets them meet and be merged.

use super::{Executor, OutOfSteps};
use crate::domain::{FOR_GOOD, Value};
use crate::heap::{Exit, Path, State};
use crate::program::{Body, Stop, is_expanded, phis};
use crate::trace::{Frame, Site};
use coretrace_ir::{BlockId, InstId, Op, Operand, Scalar, Terminator};
use smallvec::SmallVec;
use std::collections::BTreeMap;

/// One frame's work.
pub struct Work<'a> {
    pub body: Body<'a>,
    /// The paths that wait at each position of the function's order.
    waiting: BTreeMap<u32, Vec<Path>>,
    exits: Vec<Exit>,
    /// Handlers that a supposed exception has already reached.
    supposed: Vec<BlockId>,
}

impl<'a> Executor<'a> {
    /// Runs a function, and gives every way in which it ends.
    pub fn run(
        &mut self,
        body: Body<'a>,
        caller: Option<Site>,
        arguments: Vec<Value>,
        state: State,
    ) -> Result<Vec<Exit>, OutOfSteps> {
        let frame = self.trace.frames.len() as u32;
        self.trace.here = Site { frame, location: body.function.location, inst: None };
        let started = self.trace.mark();
        let mut registers = vec![Value::uninitialised(started); body.layout.registers];
        let parameters = &mut registers[body.function.variables.len()..body.layout.named.len()];
        parameters.iter_mut().zip(&arguments).for_each(|(register, &argument)| *register = argument);
        let slots = vec![None; body.function.slots.len()];
        self.trace.frames.push(Frame {
            body,
            caller,
            arguments,
            started,
            horizon: self.heap.terms.horizon(),
            finished: false,
            slots,
        });

        let waiting = BTreeMap::from([(
            0,
            vec![Path { state, registers, iterations: SmallVec::new(), left_at: body.function.location }],
        )]);
        let mut work = Work { body, waiting, exits: Vec::new(), supposed: Vec::new() };
        let nest = &body.layout.nest;
        let mut result = Ok(());
        while let Some((position, mut paths)) = work.waiting.pop_first().filter(|_| result.is_ok()) {
            match nest.order[position as usize] {
                Stop::NextIteration(id) => work.waiting.entry(nest.loops[id].start).or_default().append(&mut paths),
                Stop::Block(block) => result = self.run_block(&mut work, block, paths),
            }
        }
        if let Some(caller) = caller {
            self.trace.here = caller;
            let ended = &mut self.trace.frames[frame as usize];
            ended.finished = true;
            ended.slots.iter().flatten().for_each(|&slot| self.heap.end_local(slot));
            for exit in &mut work.exits {
                ended.slots.iter().flatten().for_each(|&slot| exit.state.remove(slot));
            }
        }
        result.map(|()| work.exits)
    }

    fn run_block(&mut self, work: &mut Work<'a>, id: BlockId, mut paths: Vec<Path>) -> Result<(), OutOfSteps> {
        let Body { function, layout, .. } = work.body;
        let block = &function.blocks[id];
        self.trace.here.location = function
            .insts
            .get(block.start)
            .filter(|_| block.start < block.end)
            .map_or(block.location, |inst| inst.location);
        let live = layout.live_in(id);
        paths.iter_mut().for_each(|path| self.heap.collect_path(path, live, self.trace.scope(self.trace.here.frame)));
        // What the variables of `main` hold at its end is not lost.
        if self.trace.here.frame == 0 && !layout.is_epilogue(id) && !self.program.is_main(work.body.entity) {
            self.note_losses(&mut paths, live);
        }
        // Each `return` is checked for leaks before it meets the others.
        if !layout.is_epilogue(id) || paths.len() > self.budget.paths_waiting / 2 || self.trace.here.frame != 0 {
            self.reduce(&mut paths, live);
        }
        if let Some(within) = layout.nest.innermost[id].filter(|&within| layout.nest.loops[within].cut == id) {
            paths = self.begin_iteration(within, paths);
        }
        for inst in block.insts() {
            self.spend(paths.len())?;
            self.trace.here = Site { location: function.insts[inst].location, inst: Some(inst), ..self.trace.here };
            if self.with_client(|client, executor| client.instruction(executor, inst, &mut paths)) == Some(true) {
                continue;
            }
            if matches!(function.insts[inst].op, Op::Call(_) | Op::Select { .. }) {
                paths.iter_mut().for_each(|path| self.heap.evict_objects(&mut path.state));
                let before = paths.len();
                paths = self.fork_at(work, id, inst, paths)?;
                self.update_debts(inst, &mut paths);
                if paths.len() > before.max(if self.is_frugal() { self.budget.frugal_paths } else { self.budget.paths })
                {
                    self.reduce(&mut paths, &layout.live_before(function, id, InstId(inst.0 + 1)));
                }
            } else {
                let (mut turns, count) = (0.., paths.len());
                paths.retain_mut(|path| {
                    self.take_turn(turns.next().unwrap_or_default(), count);
                    self.step(work.body, path, inst).is_ok()
                });
                self.take_turn(0, 0);
                self.update_debts(inst, &mut paths);
            }
            if paths.is_empty() {
                return Ok(());
            }
        }
        self.spend(paths.len())?;
        self.trace.here = Site { location: block.location, inst: None, ..self.trace.here };
        paths.into_iter().for_each(|path| self.leave_block(work, id, path));
        Ok(())
    }

    fn spend(&mut self, steps: usize) -> Result<(), OutOfSteps> {
        self.spent.steps += steps as u64;
        self.spent.steps +=
            std::mem::take(&mut self.heap.guards.visited) / 2 + std::mem::take(&mut self.heap.visits.count) / 8;
        if self.spent.steps > self.spent.limit { Err(OutOfSteps) } else { Ok(()) }
    }

    /// Runs an instruction that may end in several ways.
    fn fork_at(
        &mut self,
        work: &mut Work<'a>,
        block: BlockId,
        inst: InstId,
        paths: Vec<Path>,
    ) -> Result<Vec<Path>, OutOfSteps> {
        let Body { function, layout, .. } = work.body;
        let handler = match function.blocks[block].terminator {
            Terminator::Invoke { unwind, .. } if inst.0 + 1 == function.blocks[block].end.0 => Some(unwind),
            _ => None,
        };
        let mut onward = Vec::with_capacity(paths.len());
        let count = paths.len();
        for (index, Path { state, mut registers, iterations, left_at }) in paths.into_iter().enumerate() {
            self.take_turn(index, count);
            let mut exits = match &function.insts[inst].op {
                Op::Call(call) => self.call(call, &registers, state)?,
                select => self.select(select, &registers, state),
            };
            // Any call may throw, which is no evidence of anything. One such path lets the handler's code be seen.
            if let (Some(handler), Some(first)) = (handler.filter(|_| self.trace.here.frame == 0), exits.first())
                && !work.supposed.contains(&handler)
            {
                work.supposed.push(handler);
                let mut state = State { thrown: 0, exception: None, ..first.state.clone() };
                self.heap.suspect(&mut state, self.trace.now());
                exits.push(Exit { state, value: Value::ZERO, throws: true, at: self.trace.here.location });
            }
            let last = exits.len().saturating_sub(1);
            for (index, exit) in exits.into_iter().enumerate() {
                if exit.throws && handler.is_none() {
                    work.exits.push(Exit { at: self.trace.here.location, ..exit });
                    continue;
                }
                let registers = if index == last { std::mem::take(&mut registers) } else { registers.clone() };
                let mut path = Path { state: exit.state, registers, iterations: iterations.clone(), left_at };
                path.registers[layout.register(inst)] = exit.value;
                match handler.filter(|_| exit.throws) {
                    Some(handler) => self.go(work, path, block, handler),
                    None => onward.push(path),
                }
            }
        }
        self.take_turn(0, 0);
        Ok(onward)
    }

    fn leave_block(&mut self, work: &mut Work<'a>, id: BlockId, mut path: Path) {
        if !work.body.layout.is_epilogue(id) {
            path.left_at = self.trace.here.location;
        }
        let at = path.left_at;
        match &work.body.function.blocks[id].terminator {
            &Terminator::Jump(next) | &Terminator::Invoke { normal: next, .. } => self.go(work, path, id, next),
            &Terminator::Branch { condition, then, otherwise } => {
                self.branch(work, path, id, condition, [otherwise, then])
            }
            Terminator::Switch { value, bits, cases, default } => {
                self.switch(work, path, id, (*value, *bits), cases, *default)
            }
            Terminator::AnyOf(targets) => {
                self.heap.suspect(&mut path.state, self.trace.now());
                for &next in targets {
                    self.spent.steps += 1;
                    self.go(work, path.clone(), id, next);
                }
            }
            &Terminator::Return(result) => {
                let value = result.map_or(Value::ZERO, |result| self.evaluate(&path.registers, result));
                let value = if result.is_some() { self.trace.stamped(value) } else { value };
                if self.trace.here.frame == 0 && self.program.is_main(work.body.entity) {
                    self.note_held_by_main(&mut path);
                }
                work.exits.push(Exit { state: path.state, value, throws: false, at });
            }
            Terminator::Resume if path.state.thrown != 0 => {
                work.exits.push(Exit { state: path.state, value: Value::ZERO, throws: true, at })
            }
            Terminator::Resume | Terminator::Unreachable => {}
        }
    }

    /// A phi's value on an edge. The null or the -1 that a macro such as `i < n ? &a[i] : NULL` gives is the macro's
    /// caution, and that of `p ? p->next : NULL` says no more than `p` did.
    fn incoming(&mut self, path: &mut Path, phi: InstId, value: Operand) -> Value {
        let function = self.trace.body().function;
        if (value, function.insts[phi].scalar) == (Operand::Int(0), Some(Scalar::Pointer))
            && (is_expanded(function, phi) || self.has_just_found_null(&path.state))
        {
            return self.failure(&mut path.state);
        }
        if value == Operand::Int(-1) && !self.trace.body().layout.usage[phi].tested && is_expanded(function, phi) {
            self.heap.suspect(&mut path.state, FOR_GOOD);
        }
        self.evaluate(&path.registers, value)
    }

    /// Sends a path along an edge.
    pub(super) fn go(&mut self, work: &mut Work<'a>, mut path: Path, from: BlockId, to: BlockId) {
        let Body { function, layout, .. } = work.body;
        let incoming: SmallVec<[_; 2]> =
            phis(function, to, from).map(|(phi, value)| (phi, self.incoming(&mut path, phi, value))).collect();
        incoming.into_iter().for_each(|(phi, value)| path.registers[layout.register(phi)] = value);
        if self.trace.here.frame == 0 {
            self.ledger.cross(&mut path.state.debts, from, to);
        }
        let nest = &layout.nest;
        let mut position = nest.position[to];
        while path.iterations.last().is_some_and(|iteration| !nest.loops[iteration.of].holds(position)) {
            path.iterations.pop();
        }
        if let Some(again) =
            nest.innermost[to].map(|id| &nest.loops[id]).filter(|it| it.header == to && it.holds(nest.position[from]))
        {
            position = again.end;
        } else if position <= nest.position[from] && nest.too_deep.contains(&to) {
            self.lossy = true;
            return;
        }
        let waiting = work.waiting.entry(position).or_default();
        waiting.push(path);
        // Paths in different iterations stay apart, so a merge that did not help is not tried again at once.
        if waiting.len().is_multiple_of(self.budget.paths_waiting + 1) {
            self.reduce(waiting, layout.live_in(to));
        }
    }
}
