//! Tasks, timers and interrupt handlers: their starts, and what a walk notes of them.

use super::call::Invocation;
use super::{OutOfSteps, Scope, Walk};
use crate::program::{Body, Loop};
use crate::threads::hazard::Role;
use crate::threads::index::STARTS;
use crate::threads::log::{Cursor, Step, Thread};
use crate::threads::state::{Memory, State, Threads};
use crate::threads::value::{Kind, ThreadId, Value, digest};
use coretrace_ir::{BlockId, Terminator};
use smallvec::SmallVec;

/// The registers of one peripheral lie within so many bytes, as do those that enable and disable a Cortex-M's interrupts.
const REGISTER_BLOCK: i64 = 256;
/// A Cortex-M's register that says which handler is running.
const INTERRUPT_STATE: u32 = 0xe000_ed04;

/// How many functions deep a task is followed once its budget is spent.
const NEAR_CALLS: usize = 4;

/// The most blocks on the way from a failed test to where the program stops.
const JUMPS_TO_STOP: usize = 4;

/// A context that runs once the root has set everything up.
pub struct Deferred {
    pub thread: ThreadId,
    pub arguments: SmallVec<[Value; 3]>,
    pub live: Threads,
}

/// Code whose effect on interrupts cannot be told.
#[derive(Clone, Copy, PartialEq)]
pub enum Unread {
    Assembly,
    Call,
    /// A change of a task's priority, or of whether it is suspended.
    Scheduling,
    /// A store to one of the registers that start here.
    Registers(Value),
}

/// Whether no way leads out of a loop, other than to stop the program or to hang, as a failed assertion does.
pub fn is_endless(Body { function, layout, .. }: Body, this: &Loop) -> bool {
    let (nest, mut leaves) = (&layout.nest, false);
    let jump = |&block: &BlockId| {
        if let Terminator::Jump(next) = function.blocks[block].terminator { Some(next) } else { None }
    };
    let stops = |start: BlockId| {
        let last = std::iter::successors(Some(start), jump).take(JUMPS_TO_STOP).last().unwrap_or(start);
        let block = &function.blocks[last];
        block.terminator == Terminator::Unreachable
            || block.terminator == Terminator::Jump(last) && block.start == block.end
    };
    for block in (this.start..this.end).filter_map(|position| nest.block_at(position)) {
        let is_guard = this.guard == Some(block) && block == this.header;
        function.blocks[block].terminator.for_each_successor(|next| {
            leaves |= !this.holds(nest.position[next]) && (is_guard || !stops(next));
        });
    }
    !leaves
}

impl<'a> Walk<'_, 'a> {
    pub(super) fn is_firmware(&self) -> bool {
        self.index.firmware.is_some()
    }

    /// A task's own code lies a few calls down. It has a budget of its own, which a file system below cannot use up.
    pub(super) fn is_near_task(&self) -> bool {
        let is_near = self.role() == Role::Task && self.frames.len() - self.floor < NEAR_CALLS;
        is_near && self.steps < self.budget.all_threads.min(self.thread_inlining + self.budget.thread)
    }

    pub(super) fn role(&self) -> Role {
        self.log.threads[self.thread].role
    }

    /// Runs the root, unless it only stands in for a program that has no `main`, and then all that waits for it.
    pub(super) fn run_firmware(&mut self, root: Body<'a>, arguments: &[Value]) -> Result<(), OutOfSteps> {
        let (index, mut state) = (self.index, State::default());
        let Some(firmware) = &index.firmware else { return Ok(()) };
        let is_beside = |id: &&_| firmware.runs_beside(index.program, root.entity, **id);
        self.enter(root, true);
        for &handler in firmware.handlers.iter().filter(is_beside) {
            let Some(body) = index.program.body(handler) else { continue };
            let step = Step { caller: None, function: handler, position: u32::MAX, location: body.function.location };
            let (site, entry) = (self.names.sites.push(step), Some(self.address_of(handler)));
            let (origin, context) = (Some((ThreadId(0), site, 0)), digest((handler, 2)));
            let thread = Thread { context, origin, entry, role: Role::Interrupt, detached: true, ..Thread::default() };
            let thread = self.log.threads.push(thread);
            self.deferred.push(Deferred { thread, arguments: SmallVec::new(), live: Threads::new() });
        }
        for (number, &definition) in (1..).zip(&firmware.definitions).filter(|entry| is_beside(&entry.1)) {
            let at = index.program.entities[definition].symbol.global().and_then(|global| global.location);
            let is_here = index.program.entities[definition].module == index.program.entities[root.entity].module;
            let frame = self.frame_mut();
            (frame.position, frame.location) =
                (u32::MAX - number, at.filter(|_| is_here).unwrap_or(root.function.location));
            let target = self.address_of(definition);
            let exit = self.invoke(&Invocation { target, arguments: &[target], result: None }, state.clone())?.pop();
            state = exit.map_or(state, |exit| exit.0);
        }
        self.frames.pop();
        if index.is_main(root.entity) || index.reach[root.entity] & STARTS != 0 {
            self.log.exits = self.run(root, arguments, state, true)?;
        }
        self.enter(root, true);
        // Tasks come first, since they may set up what handlers use.
        while let Some(next) =
            (0..self.deferred.len()).min_by_key(|&at| self.log.threads[self.deferred[at].thread].role)
        {
            let Deferred { thread, arguments, live } = self.deferred.remove(next);
            let Thread { role, origin, context, entry, .. } = self.log.threads[thread];
            let mut memory = self.set_up.clone();
            if role != Role::Task {
                memory.forget_numbers();
            }
            let caller = origin.map(|origin| origin.1).filter(|_| role == Role::Task);
            self.launch = Some((caller, context));
            self.run_thread(
                thread,
                entry.unwrap_or(Value::ZERO),
                &arguments,
                State { memory, live, ..State::default() },
            )?;
            self.launch = None;
        }
        self.frames.pop();
        Ok(())
    }

    /// The root has come to where it stays, or to its end. The fullest such memory is what the others start from.
    pub(super) fn note_set_up(&mut self, memory: &Memory) {
        if self.is_firmware() && self.thread == ThreadId(0) && memory.size() >= self.set_up.size() {
            self.set_up = memory.clone();
        }
    }

    /// Whether the running code is run again and again.
    pub(super) fn repeats(&self) -> bool {
        let frames = &self.frames[self.floor..];
        match self.role() {
            Role::Interrupt | Role::Timer => true,
            Role::Task => frames.iter().any(|frame| frame.iterations != 0),
            Role::Thread => frames.iter().any(|frame| frame.is_in_endless_loop),
        }
    }

    /// What lies between two of a kind may run with some interrupt off.
    pub(super) fn note_unread(&mut self, state: &mut State, kind: Unread) {
        if self.scope != Scope::Program {
            return;
        }
        let site = self.site();
        let now = self.time(site);
        match state.unread.iter_mut().find(|earlier| earlier.0 == kind) {
            Some((_, since)) => {
                let (spans, span) =
                    (&mut self.log.threads[self.thread].maybe_masked, std::mem::replace(since, now)..now);
                if !spans.contains(&span) {
                    spans.push(span);
                }
            }
            None => state.unread.push((kind, now)),
        }
    }

    /// A volatile store that is not to the program's own memory.
    pub(super) fn note_register(&mut self, state: &mut State, place: Value) {
        let base = self.names.atoms.array_of(place);
        if !self.names.atoms.is_object(base) {
            self.note_unread(state, Unread::Registers(Value { offset: base.offset & -REGISTER_BLOCK, ..base }));
        }
    }

    /// The value of a volatile read at a fixed address.
    pub(super) fn register(&mut self, address: i64) -> Value {
        let source = (address as u32 == INTERRUPT_STATE).then(|| self.source(Value::ZERO, false));
        self.names.atoms.fresh(source)
    }

    pub(super) fn note_cursor(&mut self, element: Value, index: Value, count: u64) {
        if self.role() == Role::Interrupt
            && matches!(self.kind(index), Kind::Fresh(_) | Kind::Content(..))
            && let [index] = *self.names.atoms.read_from(index)
        {
            self.log.threads[self.thread].cursors.push(Cursor { element, index, count });
        }
    }

    pub(super) fn note_tested(&mut self, value: Value) {
        if self.role() == Role::Interrupt {
            let site = self.site();
            let places = self.names.atoms.read_from(value).iter();
            self.log.threads[self.thread].tested.extend(places.map(|&place| (place, site)));
        }
    }

    /// A path comes round an endless loop. The walk of one function notes only what is sure.
    pub(super) fn note_carried(&mut self, entry: &State, state: &State) {
        for held in state.held.iter().filter(|_| self.scope == Scope::Program || !state.may_be_infeasible) {
            if entry.held.iter().chain(&self.log.carried).all(|known| known.site != held.site) {
                self.log.carried.push(*held);
            }
        }
    }
}
