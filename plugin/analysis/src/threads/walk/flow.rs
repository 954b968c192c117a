//! Moves paths through a function's blocks and loops.

use super::contexts::is_endless;
use super::{Exits, Frame, OutOfSteps, Scope, Walk};
use crate::program::{Body, Carrier, Change, LoopId, Stop, phis};
use crate::threads::log::Act;
use crate::threads::state::{Choice, Exposure, Held, State};
use crate::threads::value::{Kind, Value, digest};
use coretrace_ir::{BlockId, Op, Operand, Predicate, Terminator};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeMap;

#[derive(Clone)]
pub struct Path {
    pub state: State,
    pub registers: Vec<Value>,
}

/// A loop that is being run. All its paths take each iteration together.
struct ActiveLoop {
    entry: State,
    iteration: u8,
    /// What changes has been forgotten, and the guard now lets paths out.
    last: bool,
    /// The steps, and the number of running threads, at the start of this iteration.
    steps: u64,
    threads: usize,
    /// The guard had no known outcome in this iteration.
    is_undecided: bool,
    /// In firmware: nothing ends it.
    is_endless: bool,
}

struct Work<'a> {
    body: Body<'a>,
    waiting: BTreeMap<u32, Vec<Path>>,
    loops: FxHashMap<LoopId, ActiveLoop>,
    exits: Exits,
}

/// Folds items with equal keys into the first of them.
fn fold_alike<T>(items: &mut Vec<T>, key: impl Fn(usize, &T) -> u64, mut merge: impl FnMut(&mut T, T)) {
    let mut keys = SmallVec::<[u64; 8]>::new();
    for (index, item) in std::mem::take(items).into_iter().enumerate() {
        let key = key(index, &item);
        match keys.iter().position(|&known| known == key) {
            Some(at) => merge(&mut items[at], item),
            None => {
                keys.push(key);
                items.push(item);
            }
        }
    }
}

impl<'a> Walk<'_, 'a> {
    pub(super) fn enter(&mut self, body: Body<'a>, essential: bool) {
        let (caller, context) = match self.launch.take() {
            Some(launch) => launch,
            None if self.frames.is_empty() => (None, 0),
            None => (Some(self.site()), self.context()),
        };
        let (location, locals) = (body.function.location, vec![None; body.function.slots.len()]);
        let (context, is_in_endless_loop) = (digest((context, body.entity, 1)), false);
        self.frames.push(Frame {
            body,
            caller,
            context,
            position: 0,
            location,
            iterations: 0,
            is_in_endless_loop,
            essential,
            locals,
        });
    }

    pub(super) fn run(
        &mut self,
        body: Body<'a>,
        arguments: &[Value],
        state: State,
        essential: bool,
    ) -> Result<Exits, OutOfSteps> {
        self.enter(body, essential);
        self.log.followed.insert(body.entity);
        if !body.system && self.handler.is_none() {
            self.log.threads[self.thread].function.get_or_insert(body.entity);
        }
        let mut registers = vec![self.fresh(); body.layout.registers];
        let parameters = &mut registers[body.function.variables.len()..][..body.function.parameters.len()];
        parameters.iter_mut().zip(arguments).for_each(|(register, &argument)| *register = argument);
        let waiting = BTreeMap::from([(0, vec![Path { state, registers }])]);
        let mut work = Work { body, waiting, loops: FxHashMap::default(), exits: Vec::new() };
        while let Some((position, paths)) = work.waiting.pop_first() {
            match body.layout.nest.order[position as usize] {
                Stop::Block(block) => self.run_block(&mut work, block, paths)?,
                Stop::NextIteration(id) => self.next_iteration(&mut work, id, paths),
            }
        }
        if self.frames.len() > 1 {
            self.reduce_exits(&mut work.exits);
        }
        self.frames.pop();
        Ok(work.exits)
    }

    /// Merges by the finest key that leaves few enough.
    fn reduce<T>(&mut self, items: &mut Vec<T>, keys: [&dyn Fn(&T) -> u64; 2], merge: impl Fn(&mut Self, &mut T, T)) {
        let most = self.most_paths();
        for (key, allowed) in keys.into_iter().zip([1, most / 2]) {
            if items.len() > allowed {
                fold_alike(items, |_, item| key(item), |kept, other| merge(self, kept, other));
            }
        }
        if items.len() > most {
            fold_alike(items, |index, _| index.min(most - 1) as u64, |kept, other| merge(self, kept, other));
        }
    }

    fn merge_states(&mut self, kept: &mut State, other: State) {
        self.steps += 1 + kept.memory.size() as u64 / 4;
        kept.merge(other, &mut self.names.atoms);
    }

    fn reduce_exits(&mut self, exits: &mut Exits) {
        let by_result = |exit: &(State, Value)| digest((exit.0.key(), exit.1.constant()));
        self.reduce(exits, [&by_result, &|exit| exit.0.key()], |walk, kept, other| {
            kept.1 = walk.names.atoms.either(kept.1, other.1, kept.0.parted_by(&other.0));
            walk.merge_states(&mut kept.0, other.0);
        });
        // A result that tells the caller whether it has a lock is of no use unless it is known.
        if exits.iter().any(|exit| exit.0.held.len() != exits[0].0.held.len()) {
            for (state, value) in exits {
                state.may_be_infeasible |= value.constant().is_none() && !self.names.atoms.is_object(*value);
            }
        }
    }

    fn reduce_paths(&mut self, body: Body, block: BlockId, paths: &mut Vec<Path>) {
        let live = body.layout.live_in(block);
        // The compiler's own variables and its phis say where a path is going.
        let is_routing = |&register: &usize| {
            body.function.variables.values().get(register).is_none_or(|variable| variable.location.is_none())
        };
        let by_route = |path: &Path| {
            let routing = live.ones().filter(is_routing);
            routing.fold(path.state.key(), |sum, register| digest((sum, path.registers[register].constant())))
        };
        self.reduce(paths, [&by_route, &|path| path.state.key()], |walk, kept, other| {
            let parted = kept.state.parted_by(&other.state);
            for register in live.ones() {
                kept.registers[register] =
                    walk.names.atoms.either(kept.registers[register], other.registers[register], parted);
            }
            walk.merge_states(&mut kept.state, other.state);
        });
    }

    fn run_block(&mut self, work: &mut Work<'a>, id: BlockId, mut paths: Vec<Path>) -> Result<(), OutOfSteps> {
        let body @ Body { function, layout, .. } = work.body;
        let (block, slice) = (&function.blocks[id], self.index.slice(body));
        self.reduce_paths(body, id, &mut paths);
        let around = work.loops.iter().filter(|entry| layout.nest.loops[*entry.0].holds(layout.nest.position[id]));
        self.frame_mut().is_in_endless_loop = around.clone().any(|(_, active)| active.is_endless);
        self.frame_mut().iterations = around.fold(0, |sum, (id, active)| sum ^ digest((1, id, active.iteration)));
        for &inst in slice.insts_of(block) {
            self.steps += paths.len() as u64;
            let frame = self.frame_mut();
            (frame.position, frame.location) = (inst.0, function.insts[inst].location);
            let op = &function.insts[inst].op;
            if self.frames.len() == 1 && matches!(op, Op::Load { .. } | Op::Store { .. } | Op::Call(_)) {
                let held = paths.iter().flat_map(|path| &path.state.held);
                self.log.under.extend(held.map(|held| (inst, held.lock, held.mode)));
            }
            let Op::Call(call) = op else {
                paths.iter_mut().for_each(|path| self.step(body, path, inst));
                continue;
            };
            for Path { state, mut registers } in std::mem::take(&mut paths) {
                let mut exits = self.call(call, function.insts[inst].scalar, &registers, state)?.into_iter().peekable();
                while let Some((state, value)) = exits.next() {
                    registers[layout.register(inst)] = value;
                    let registers =
                        if exits.peek().is_some() { registers.clone() } else { std::mem::take(&mut registers) };
                    paths.push(Path { state, registers });
                }
            }
            if paths.len() > self.most_paths() {
                let by_state = |path: &Path| path.state.key();
                self.reduce(&mut paths, [&by_state, &by_state], |walk, kept, other| {
                    let pairs = kept.registers.iter_mut().zip(other.registers);
                    pairs.for_each(|(own, theirs)| *own = walk.names.atoms.either(*own, theirs, None));
                    walk.merge_states(&mut kept.state, other.state);
                });
            }
        }
        self.steps += 1;
        if self.steps > 3 * self.budget.total {
            return Err(OutOfSteps);
        }
        let frame = self.frame_mut();
        (frame.position, frame.location) = (function.insts.len() as u32 + id.0, block.location);
        // A jump is taken as it is, since it may be the place of a `return`.
        let join = slice.join_after(id).filter(|_| !matches!(block.terminator, Terminator::Jump(_)));
        for path in paths {
            match join {
                Some(join) => self.go(work, path, id, join),
                None => self.leave_block(work, id, path),
            }
        }
        Ok(())
    }

    pub(super) fn truth(&self, state: &State, condition: Value) -> Option<bool> {
        let (tested, sense) = self.names.atoms.tested(condition);
        let decided = || state.decisions.iter().find(|decision| decision.0 == tested).map(|decision| decision.1);
        // A pointer through which a lock has been taken is not null.
        let holder = |place: &Value| if let Kind::Content(holder, _) = self.kind(*place) { Some(holder) } else { None };
        let leads_to = |held: &Held| std::iter::successors(Some(held.lock), holder).any(|it| it.atom == tested.atom);
        let is_lock = || tested.offset == 0 && state.held.iter().any(leads_to);
        let is_object = (self.names.atoms.is_object(tested) || is_lock()).then_some(true);
        tested.constant().map(|number| number != 0).or(is_object).or_else(decided).map(|truth| truth == sense)
    }

    pub(super) fn assume(&self, state: &mut State, condition: Value, truth: bool) {
        let (tested, sense) = self.names.atoms.tested(condition);
        state.decisions.retain(|decision| decision.0 != tested);
        // The first decisions are the root's own, and the last are those at hand.
        if state.decisions.len() >= self.budget.decisions {
            state.decisions.remove(self.budget.decisions / 2);
        }
        state.decisions.push((tested, truth == sense));
    }

    fn note_test(&mut self, state: &mut State, condition: Value, is_guard: bool) {
        if is_guard || !self.frame().body.system {
            state.woken = None;
        }
        self.note_tested(condition);
        state.may_have_ended = false;
        match self.names.atoms.source(condition) {
            Some(source) if is_guard && state.held.iter().all(|held| held.lock != source.channel) => {
                self.acquire(source)
            }
            Some(source) => self.observe(source),
            None => {}
        }
    }

    /// Notes a way out of a test that not every thread may take.
    fn choose(&self, state: &mut State, tested: Value, way: BlockId) {
        if let Some(source) = self.names.atoms.source(tested).filter(|_| !self.frame().body.system)
            && state.choices.len() < self.budget.decisions
        {
            state.choices.push(Choice { tested, way, source });
        }
    }

    fn leave_block(&mut self, work: &mut Work<'a>, id: BlockId, mut path: Path) {
        match &work.body.function.blocks[id].terminator {
            &Terminator::Jump(next) | &Terminator::Invoke { normal: next, .. } => {
                let is_return = matches!(work.body.function.blocks[next].terminator, Terminator::Return(_));
                if is_return && self.frames.len() == 1 && path.state.returned.is_none() {
                    path.state.returned = Some(self.site());
                }
                self.go(work, path, id, next);
            }
            &Terminator::Branch { condition, then, otherwise } => {
                self.branch(work, path, id, condition, [otherwise, then])
            }
            Terminator::Switch { value, cases, default, bits } => {
                let value = self.evaluate(&path.registers, *value);
                self.note_test(&mut path.state, value, false);
                for &(case, next) in cases {
                    let matches = self.compare(Predicate::Eq, value, Value::int(case), *bits);
                    match self.truth(&path.state, matches) {
                        Some(true) => return self.go(work, path, id, next),
                        Some(false) => {}
                        None => {
                            let mut taken = path.clone();
                            self.steps += 1;
                            self.assume(&mut taken.state, matches, true);
                            self.choose(&mut taken.state, value, next);
                            self.go(work, taken, id, next);
                        }
                    }
                }
                self.choose(&mut path.state, value, *default);
                self.go(work, path, id, *default);
            }
            Terminator::AnyOf(targets) => targets.iter().for_each(|&next| self.go(work, path.clone(), id, next)),
            &Terminator::Return(result) => {
                let value = result.map_or(Value::ZERO, |result| self.evaluate(&path.registers, result));
                if self.frames.len() == 1 {
                    self.note_set_up(&path.state.memory);
                }
                let outlives_all = self.index.is_main(work.body.entity);
                for slot in 0..self.frame().locals.len() {
                    let Some(local) = self.frame().locals[slot] else { continue };
                    if !outlives_all {
                        self.access(&mut path.state, local, 0, Act::Expire);
                    }
                    path.state.memory.remove(local.atom);
                }
                work.exits.push((path.state, value));
            }
            Terminator::Resume | Terminator::Unreachable => {}
        }
    }

    /// A loop whose guard could go either way is taken to run, so loops over the same things run equally often.
    fn branch(&mut self, work: &mut Work<'a>, mut path: Path, id: BlockId, condition: Operand, targets: [BlockId; 2]) {
        let nest = &work.body.layout.nest;
        let condition = self.evaluate(&path.registers, condition);
        let mut truth = self.truth(&path.state, condition);
        let guarded = nest.innermost[id].filter(|&within| nest.loops[within].guard == Some(id));
        self.note_test(&mut path.state, condition, guarded.is_some());
        if let Some((within, active)) = guarded.and_then(|within| Some((within, work.loops.get_mut(&within)?))) {
            let stays = nest.loops[within].holds(nest.position[targets[1]]);
            active.is_undecided |= condition.constant().is_none();
            path.state.may_be_infeasible |= active.last && truth == Some(stays) && condition.constant().is_some();
            let taken = if active.last { !stays } else { truth.unwrap_or(stays) };
            if condition.constant().is_none() {
                self.assume(&mut path.state, condition, taken);
            }
            truth = Some(taken);
        }
        if truth.is_none() {
            let exposed = path.state.held.iter_mut().filter(|held| held.exposure == Exposure::Last);
            exposed.for_each(|held| held.exposure = Exposure::Earlier);
            let mut other = path.clone();
            self.assume(&mut other.state, condition, true);
            self.choose(&mut other.state, condition, targets[1]);
            self.go(work, other, id, targets[1]);
            self.assume(&mut path.state, condition, false);
            self.choose(&mut path.state, condition, targets[0]);
        }
        self.go(work, path, id, targets[usize::from(truth == Some(true))]);
    }

    fn go(&mut self, work: &mut Work<'a>, mut path: Path, from: BlockId, to: BlockId) {
        let Body { function, layout, .. } = work.body;
        let incoming: SmallVec<[_; 2]> =
            phis(function, to, from).map(|(phi, value)| (phi, self.evaluate(&path.registers, value))).collect();
        incoming.into_iter().for_each(|(phi, value)| path.registers[layout.register(phi)] = value);
        let nest = &layout.nest;
        let mut position = nest.position[to];
        match nest.innermost[to].filter(|&id| nest.loops[id].header == to) {
            Some(id) if nest.loops[id].holds(nest.position[from]) => position = nest.loops[id].end,
            // A jump back that is no iteration of a loop would never end.
            _ if position <= nest.position[from] => return,
            Some(id) => {
                let others = work.waiting.get(&position).into_iter().flatten().map(|other| other.state.live.len());
                let is_endless = self.is_firmware() && is_endless(work.body, &nest.loops[id]);
                if is_endless {
                    self.note_set_up(&path.state.memory);
                    path.state.unread.clear();
                }
                let (entry, steps, threads) =
                    (path.state.clone(), self.steps, others.fold(path.state.live.len(), usize::max));
                work.loops.insert(
                    id,
                    ActiveLoop { entry, iteration: 0, last: false, steps, threads, is_undecided: false, is_endless },
                );
            }
            None => {}
        }
        work.waiting.entry(position).or_default().push(path);
    }

    fn next_iteration(&mut self, work: &mut Work<'a>, id: LoopId, mut paths: Vec<Path>) {
        let Body { layout, system, .. } = work.body;
        let this = &layout.nest.loops[id];
        let Some(active) = work.loops.get_mut(&id).filter(|active| !active.last) else { return };
        if active.is_endless {
            paths.iter().for_each(|path| self.note_carried(&active.entry, &path.state));
        }
        let threads = paths.iter().map(|path| path.state.live.len()).max().unwrap_or(0);
        let essential = self.frame().essential;
        let is_counted = this.guard.is_some() && !active.is_undecided;
        let is_cheap = self.steps - active.steps < self.budget.cheap_iteration;
        // A loop that a flag ends, as in a macro that wraps a block in a lock, is run to its end.
        let is_flagged = is_counted && this.changes.iter().any(|change| change.1 == Change::Other);
        let wanted = match () {
            _ if is_flagged && active.iteration == 0 => 2,
            _ if self.scope == Scope::Function || !essential && self.steps > self.inlining => 1,
            _ if threads < active.threads => u8::MAX,
            _ if self.is_degraded() && threads == active.threads => 1,
            _ if is_counted && (system || essential && is_cheap || threads > active.threads) => self.budget.iterations,
            _ => 2,
        };
        active.iteration += 1;
        (active.last, active.steps, active.threads) = (active.iteration >= wanted, self.steps, threads);
        for path in &mut paths {
            path.state.decisions.retain(|decision| active.entry.decisions.contains(decision));
            path.state.choices.retain(|choice| active.entry.choices.contains(choice));
        }
        for path in paths.iter_mut().filter(|_| active.last) {
            path.state.memory.widen(&active.entry.memory, &mut self.names.atoms);
            let is_locking = !path.state.held.is_empty() || !active.entry.held.is_empty();
            for &(carrier, change) in &this.changes {
                let register = match carrier {
                    Carrier::Variable(variable) => variable.0 as usize,
                    Carrier::Phi(phi) => layout.register(phi),
                };
                let value = path.registers[register];
                // A flag may say whether a lock is held.
                let is_flag = self.scope == Scope::Function
                    && is_locking
                    && change == Change::Other
                    && matches!(value.constant(), Some(0 | 1));
                if !is_flag && !matches!(self.kind(value), Kind::Handle(_)) {
                    path.registers[register] = self.names.atoms.fresh(self.names.atoms.source(value));
                }
            }
        }
        work.waiting.entry(this.start).or_default().append(&mut paths);
    }
}
