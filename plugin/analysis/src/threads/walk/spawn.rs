//! Threads, signal handlers and child processes: their starts and their ends.

use super::call::Invocation;
use super::contexts::Deferred;
use super::{Exits, OutOfSteps, Scope, Walk};
use crate::models::Effect;
use crate::threads::hazard::Role;
use crate::threads::log::{Act, Incident, Thread};
use crate::threads::state::{Exposure, Mode, State};
use crate::threads::value::{Kind, ThreadId, Value};
use coretrace_ir::Scalar;

impl Walk<'_, '_> {
    /// Runs the thread to its end on a copy of the memory, and gives its handle. A handler, a timer's callback and a task
    /// that the root creates run once the root has ended.
    pub(super) fn spawn(
        &mut self,
        state: &mut State,
        role: Role,
        function: Value,
        arguments: &[Value],
    ) -> Result<Value, OutOfSteps> {
        let context = self.context();
        let is_callback = matches!(role, Role::Interrupt | Role::Timer);
        let is_it = |thread: &Thread| {
            thread.context == context || is_callback && (thread.role, thread.entry) == (role, Some(function))
        };
        let known = self.log.threads.iter().find(|thread| is_it(thread.1)).map(|thread| thread.0);
        // A thread that starts its own kind is followed for one generation.
        let site = self.site();
        let is_recursive =
            self.names.chain(site).filter(|step| Kind::Entity(step.function) == self.kind(function)).count() > 1;
        let is_wanted =
            self.scope == Scope::Program && self.handler.is_none() && state.forked.is_none() && !is_recursive;
        let thread = match known {
            Some(thread) => thread,
            None if is_wanted && self.has_room_for(function) => self.start(state, role, function, arguments)?,
            None => return Ok(self.fresh()),
        };
        state.live.extend((!is_callback && !state.live.contains(&thread)).then_some(thread));
        Ok(self.names.atoms.of(Kind::Handle(thread)))
    }

    fn has_room_for(&mut self, function: Value) -> bool {
        let threads = &self.log.threads;
        let twins = threads.values().iter().filter(|thread| thread.entry == Some(function)).count();
        let is_wanted = threads.len() < self.budget.threads || twins < 2;
        self.log.lacks_threads |= is_wanted && threads.len() >= self.budget.most_threads;
        is_wanted && !self.log.lacks_threads
    }

    fn start(
        &mut self,
        state: &State,
        role: Role,
        function: Value,
        arguments: &[Value],
    ) -> Result<ThreadId, OutOfSteps> {
        let (context, site) = (self.context(), self.site());
        let origin = Some((self.thread, site, self.time(site)));
        let thread = self.log.threads.push(Thread {
            context,
            origin,
            entry: Some(function),
            role,
            detached: role != Role::Thread,
            ..Thread::default()
        });
        let live = state.live.clone();
        if role == Role::Thread || role == Role::Task && self.thread != ThreadId(0) {
            let (memory, decisions) = (state.memory.clone(), state.decisions.clone());
            self.run_thread(thread, function, arguments, State { memory, live, decisions, ..State::default() })?;
        } else {
            self.shared.extend(arguments.iter().map(|argument| argument.atom));
            self.deferred.push(Deferred { thread, arguments: arguments.into(), live });
        }
        Ok(thread)
    }

    pub(super) fn run_thread(
        &mut self,
        thread: ThreadId,
        function: Value,
        arguments: &[Value],
        mut own: State,
    ) -> Result<(), OutOfSteps> {
        let outer = (self.thread, self.names.atoms.owner);
        (self.thread, self.names.atoms.owner) = (thread, self.log.threads[thread].context);
        // A thread whose code is elsewhere is taken to use what it is given.
        if !matches!(self.kind(function), Kind::Entity(id) if self.index.program.entities[id].symbol.is_defined()) {
            arguments.iter().for_each(|&argument| _ = self.access(&mut own, argument, 1, Act::Synchronise));
        }
        for (end, result) in self.run_apart(function, arguments, own)? {
            let own = &mut self.log.threads[thread];
            own.returns = true;
            own.surely_returns |= !end.may_be_infeasible && !end.may_have_ended;
            self.finish(&end, result);
        }
        (self.thread, self.names.atoms.owner) = outer;
        Ok(())
    }

    /// Runs a function on a stack of its own.
    fn run_apart(&mut self, target: Value, arguments: &[Value], state: State) -> Result<Exits, OutOfSteps> {
        let (floor, start, inlining) = (self.floor, self.steps, (self.thread_inlining, self.inlining));
        self.floor = self.frames.len();
        self.thread_inlining =
            (start + self.budget.thread).min(self.budget.all_threads).max(start + self.budget.late_thread);
        let exits = self.invoke(&Invocation { target, arguments, result: Some(Scalar::Pointer) }, state);
        let spent = self.steps - start;
        (self.floor, self.thread_inlining, self.inlining) = (floor, inlining.0 + spent, inlining.1 + spent);
        self.thread_inlining = self.thread_inlining.min(self.budget.all_threads);
        exits
    }

    /// One way in which the running thread ends.
    pub(super) fn finish(&mut self, state: &State, result: Value) {
        let (thread, word) = (self.thread, self.word());
        if self.log.threads[thread].origin.is_none() || state.forked.is_some() {
            return;
        }
        for held in state.held.iter().filter(|held| held.mode != Mode::Once && !state.may_be_infeasible) {
            if self.is_mask(held.lock) && (held.exposure != Exposure::Never || self.role() == Role::Task) {
                continue;
            }
            self.incident(Incident::EndsLocked { thread, lock: held.lock, taken: held.site });
        }
        let is_own = |value| matches!(self.kind(value), Kind::ThreadLocal(_, owner) if owner == thread);
        let cells = state.memory.cells().filter(|(_, cell)| is_own(cell.value) && cell.end - cell.start == word);
        let leaves: Vec<_> = cells.map(|(atom, cell)| (Value { atom, offset: cell.start }, cell.value)).collect();
        let own = &mut self.log.threads[thread];
        own.leaves.extend(leaves);
        own.result = Some(own.result.map_or(result, |other| self.names.atoms.either(other, result, None)));
    }

    /// The running threads that a value may stand for: a handle, an object that holds some, or something unknown.
    fn threads_of(&self, state: &State, value: Value) -> Vec<ThreadId> {
        let handle = |value| if let Kind::Handle(thread) = self.kind(value) { Some(thread) } else { None };
        let within = |object: Value| state.memory.values_in(object.atom).filter_map(handle).collect::<Vec<_>>();
        match self.kind(value) {
            Kind::Handle(thread) => vec![thread],
            Kind::Number => Vec::new(),
            _ if self.names.atoms.is_object(value) => within(value),
            Kind::Content(place, _) if !within(place).is_empty() => {
                let escaped = state.live.iter().copied().filter(|&thread| self.log.threads[thread].escaped);
                within(place).into_iter().chain(escaped).collect()
            }
            _ => state.live.to_vec(),
        }
    }

    /// Gives the thread's result, if there is just one thread.
    pub(super) fn join(&mut self, state: &mut State, handle: Value) -> Option<Value> {
        let mut ended = self.threads_of(state, handle);
        let result = if let [only] = ended[..] { self.log.threads[only].result } else { None };
        while let Some(thread) = ended.pop() {
            let Some(at) = state.live.iter().position(|&live| live == thread) else { continue };
            state.live.remove(at);
            let site = self.site();
            let time = self.time(site);
            self.log.threads[self.thread].joins.push((thread, time));
            ended.extend(self.log.threads[thread].joins.iter().map(|join| join.0));
            for (place, address) in self.log.threads[thread].leaves.clone() {
                self.store(state, place, self.word(), address);
            }
        }
        result
    }

    pub(super) fn detach(&mut self, state: &State, handle: Value) {
        self.threads_of(state, handle).into_iter().for_each(|thread| self.log.threads[thread].detached = true);
    }

    /// Unseen code that is given a handle may join the thread.
    pub(super) fn give_away(&mut self, state: &mut State, value: Value) {
        if !state.live.is_empty() && self.names.atoms.is_object(value) {
            self.join(state, value);
        }
    }

    pub(super) fn abandon(&mut self, state: &mut State, handle: Value) {
        if let Kind::Handle(thread) = self.kind(handle)
            && state.live.contains(&thread)
        {
            if !state.may_be_infeasible {
                let at = self.site();
                self.incident(Incident::Abandoned { thread, at });
            }
            // The program ends here, so nothing that follows meets the thread.
            state.live.retain(|live| *live != thread);
        }
    }

    pub(super) fn run_handler(&mut self, function: Value) -> Result<(), OutOfSteps> {
        let Kind::Entity(handler) = self.kind(function) else { return Ok(()) };
        if self.scope == Scope::Program && self.handler.is_none() && self.is_first(function) {
            self.handler = Some((handler, self.site()));
            let arguments = [(); 3].map(|()| self.fresh());
            self.run_apart(function, &arguments, State::default())?;
            self.handler = None;
        }
        Ok(())
    }

    /// Goes on as the child, which has no other thread.
    pub(super) fn fork(&mut self, state: &mut State) {
        let site = self.site();
        self.incident(Incident::Forked(site));
        let beside = state.live.first().copied().or(self.log.threads[self.thread].origin.map(|_| self.thread));
        state.forked = beside.filter(|_| !self.index.has(Effect::AtFork)).map(|thread| (site, thread));
        state.live.clear();
    }
}
