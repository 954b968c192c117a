//! What the function under analysis leaves behind: leaks, and addresses that outlive their objects.

use super::Executor;
use super::call::Invocation;
use super::event::{Event, Outlet};
use crate::domain::{Kind, Term, Value};
use crate::heap::object::Life;
use crate::heap::{Exit, NEGATIVE, Path, Region, Role, State, Target, signs};
use crate::program::{Body, EntityId, block_of};
use crate::trace::{Site, What};
use coretrace_ir::{Call, Function, InstId, Location, Op, Operand, Passing, Scalar, Terminator};
use rustc_hash::FxHashSet;

impl Executor<'_> {
    pub(super) fn check_exits(&mut self, exits: &[Exit]) {
        self.announce_late_checks();
        let lost = |exit: &Exit| {
            // No destructor runs for an object whose constructor throws.
            let unmade = self
                .constructed(self.trace.body(), &self.trace.frames[0].arguments)
                .filter(|_| exit.throws && exit.state.kept & 1 == 0);
            let without = unmade.map(|this| {
                let mut state = exit.state.clone();
                state.remove(this.term);
                state
            });
            let reachable = self.reachable(without.as_ref().unwrap_or(&exit.state), exit.value);
            self.leaks(&exit.state, |object| !reachable.contains(&object))
        };
        let lost: Vec<_> = exits.iter().map(lost).collect();
        for (exit, objects) in exits.iter().zip(&lost) {
            self.trace.here = Site { frame: 0, location: exit.at, inst: None };
            for &object in objects {
                let is_alike =
                    |other: &Exit| other.at == exit.at && signs(&self.heap, other) & signs(&self.heap, exit) != 0;
                let mut alike = exits.iter().zip(&lost).filter(|it| is_alike(it.0));
                let is_unavoidable = !exit.throws
                    && !self.is_failed_assertion(exit)
                    && self.is_on_written_way(&exit.state)
                    && alike.all(|it| it.1.iter().any(|&other| self.source_of(other) == self.source_of(object)));
                self.announce_leak(&exit.state, object, exit.throws, false);
                if is_unavoidable {
                    self.announce_leak(&exit.state, object, false, true);
                }
            }
            if !exit.throws {
                self.check_escapes(exit);
                self.check_destructor(exit);
            }
        }
        self.announce_losses(exits, &lost);
        self.check_debts(exits);
        self.check_left_behind(exits);
        self.check_replacements(exits);
    }

    /// Where the function under analysis gets a resource.
    pub(super) fn source_of(&self, object: Term) -> Option<Site> {
        self.birthplace(object).and_then(|site| self.trace.chain(site).last())
    }

    /// The path's last step may be the `default` of the switch that the compiler ends a scope with.
    pub(super) fn is_on_written_way(&self, state: &State) -> bool {
        !matches!(self.trace.step(state.trace).what, What::Case { value: None, .. })
    }

    pub(super) fn is_failed_assertion(&self, exit: &Exit) -> bool {
        let Body { function, layout, .. } = self.trace.body();
        layout.failed_assertions.iter().any(|&block| function.blocks[block].location == exit.at)
    }

    /// A function that is the last to be given a resource, and has nothing to answer, may have been meant to release it.
    pub(super) fn note_spared(&mut self, callee: EntityId, invocation: &Invocation, exits: &mut [Exit]) {
        let Site { frame: 0, inst: Some(call), .. } = self.trace.here else { return };
        let Body { function, layout, .. } = self.trace.body();
        let given = invocation.arguments.iter().zip(&invocation.call.arguments);
        for (&Value { term: object, .. }, &(operand, _)) in given {
            if self.heap.resource(object).is_some()
                && function.insts[call].scalar.is_none()
                && self.program.body(callee).is_some_and(|body| !body.system)
                && let Operand::Inst(read) = operand
                && let Op::Get(variable) = function.insts[read].op
                && !layout
                    .live_before(function, block_of(function, call), InstId(call.0 + 1))
                    .contains(variable.0 as usize)
            {
                for exit in exits.iter_mut().filter(|exit| exit.state.life(object) == Life::Live) {
                    self.trace.record(&mut exit.state, What::Spared(object, callee));
                }
            }
        }
    }

    pub(super) fn note_held_by_main(&self, path: &mut Path) {
        path.state.variables = path.registers[..self.trace.body().function.variables.len()].to_vec();
    }

    /// The objects that the caller can get at: through the result, or through memory that is not the function's own.
    fn reachable(&self, state: &State, result: Value) -> FxHashSet<Term> {
        let outside =
            state.objects.iter().filter(|entry| !self.heap.is_private(state, entry.0) && !self.heap.is_hidden(entry.0));
        self.closure(state, outside.map(|entry| Value::of(entry.0)).chain([result]).collect())
    }

    pub(super) fn closure(&self, state: &State, mut pending: Vec<Value>) -> FxHashSet<Term> {
        let mut found = FxHashSet::default();
        while let Some(value) = pending.pop() {
            for (atom, _) in self.heap.terms.parts(value).into_iter().filter(|part| found.insert(part.0)) {
                pending.extend(state.object(atom).into_iter().flat_map(|object| object.values()));
                pending.extend(self.heap.origins(atom).map(|origin| origin.value));
            }
        }
        found
    }

    /// The resources that the path still owns and has lost, without those that these hold.
    pub(super) fn leaks(&self, state: &State, is_lost: impl Fn(Term) -> bool) -> Vec<Term> {
        let lost = state.objects.iter().filter(|it| is_lost(it.0) && self.heap.is_owned(state, it.0, &it.1));
        let held: Vec<_> = lost.map(|entry| (entry.0, self.closure(state, vec![Value::of(entry.0)]))).collect();
        // Of a cycle, the oldest is reported.
        let is_member = |(object, own): &(Term, FxHashSet<Term>)| {
            held.iter().any(|(other, theirs)| {
                other != object && theirs.contains(object) && (other < object || !own.contains(other))
            })
        };
        // A descriptor that is known to be one of the standard three is meant to stay open.
        let is_standard =
            |object| !self.heap.terms.traits(object).pointer && self.heap.range(state, Value::of(object)).high <= 2;
        // A callee looks after what it has put in the caller's memory, for as long as that is there.
        let is_entrusted = |object| self.heap.entrusted.get(&object).is_some_and(|&holder| !state.is_released(holder));
        // `realloc(p, 0)` is a way to release `p`, and what it gives is mostly null.
        let is_empty = |object| self.heap.size(object) == Some(Value::ZERO);
        let roots = held.iter().filter(|it| !is_member(it)).map(|it| it.0);
        roots.filter(|&object| !is_standard(object) && !is_entrusted(object) && !is_empty(object)).collect()
    }

    pub(super) fn announce_leak(&mut self, state: &State, object: Term, throws: bool, is_unavoidable: bool) {
        let (made, thrown, exit) = (self.heap.began(object), throws.then_some(state.thrown), self.trace.here.location);
        let mut locals = state.objects.iter().filter(|it| self.heap.local(it.0).is_some());
        let ends_program = throws && self.program.is_main(self.trace.body().entity);
        let is_held_by_main = ends_program
            || !state.variables.is_empty()
                && (self.closure(state, state.variables.clone()).contains(&object)
                    || locals.any(|it| it.1.values().any(|held| held.term == object)));
        let (mut spared, mut lent) = (None, None);
        for (stamp, step) in self.trace.path(state).take_while(|step| step.0 > made) {
            match step.what {
                What::Spared(it, callee) if it == object => spared = spared.or(Some((stamp, callee))),
                What::Lent(it) if it == object => lent = Some(stamp),
                _ => {}
            }
        }
        let event = Event::Leak { object, made, spared, lent, thrown, exit, is_held_by_main, is_unavoidable };
        self.announce_where(state, Value::of(object), &event);
    }

    /// After a constructor, runs its class's destructor to see whether it releases what the object acquired.
    fn check_destructor(&mut self, exit: &Exit) {
        let Some(destructor) =
            self.program.destructor_for(self.trace.body().entity).filter(|&it| self.program.model(it).is_none())
        else {
            return;
        };
        let Some(&this) = self.trace.frames[0].arguments.first() else { return };
        let owned = self.closure(&exit.state, vec![this]);
        if !owned
            .iter()
            .any(|&object| self.heap.resource(object).is_some() && self.heap.is_private(&exit.state, object))
        {
            return;
        }
        let arguments = [(Operand::Unknown, Scalar::Pointer)].into();
        let call = Call { callee: Operand::Unknown, arguments, fixed: 1, no_return: false };
        let invocation =
            Invocation { call: &call, target: self.heap.entity_address(destructor), arguments: vec![this] };
        // What the destructor does is no part of the constructor's summary.
        let kept = (self.heap.fates.clone(), self.heap.modified, self.heap.written, self.calls.stops, self.lossy);
        let ends = self.silently(|executor| executor.call_known(destructor, &invocation, exit.state.clone()));
        (self.heap.fates, self.heap.modified, self.heap.written, self.calls.stops, self.lossy) = kept;
        let constructor = self.trace.body().entity;
        self.heap.consulted.insert(constructor);
        let disposals = &self.program.entities[constructor].disposals;
        for mut end in ends.into_iter().flatten() {
            end.state.remove(this.term);
            let reachable = self.reachable(&end.state, Value::ZERO);
            let is_lost = |object| owned.contains(&object) && !reachable.contains(&object);
            for object in self.leaks(&end.state, is_lost) {
                let members = exit.state.object(this.term).into_iter().flat_map(|it| &it.cells);
                let mut holders = members.filter(|cell| cell.content.value() == Some(Value::of(object)));
                let disposal = holders.find_map(|cell| disposals.iter().find(|it| it.0 == cell.field)).map(|it| it.1);
                let event = Event::Undestroyed { object, made: self.heap.began(object), destructor, disposal };
                self.announce_where(&end.state, Value::of(object), &event);
            }
        }
    }

    fn check_escapes(&mut self, exit: &Exit) {
        let state = &exit.state;
        let is_bundle = |base| self.heap.resource(base).is_some_and(|resource| resource.role == Role::Bundle);
        let is_own = |base| match *self.heap.terms.kind(base) {
            Kind::Slot(_) => self.heap.local(base).is_some_and(|local| local.frame == 0),
            _ => {
                self.heap.region(base) == Region::Stack
                    && !is_bundle(base)
                    && self.birthplace(base).is_some_and(|site| site.frame == 0)
            }
        };
        let reachable = self.reachable(state, exit.value);
        let returns_pointer = matches!(self.trace.body().function.result, Some(Scalar::Pointer | Scalar::Aggregate(_)));
        let result = self.heap.terms.base(exit.value).filter(|_| returns_pointer);
        let mut events: Vec<_> = result
            .filter(|&base| is_own(base))
            .map(|object| Event::LocalEscapes { object, outlet: Outlet::Returned })
            .into_iter()
            .collect();
        // What `main` leaves in a global has nothing left to outlive.
        let is_main = self.program.is_main(self.trace.body().entity);
        let in_place = self.trace.body().function.parameters.first().filter(|first| first.passing == Passing::Result);
        let place = in_place.and_then(|_| state.object(self.trace.frames[0].arguments[0].term));
        let is_returned = |base| {
            Some(base) == result
                || self.heap.resource(base).is_some()
                    && place.is_some_and(|it| it.values().any(|held| held.term == base))
        };
        let outlives = |base| !self.heap.is_local(base) && !self.heap.is_hidden(base) && !is_main || is_returned(base);
        for (holder, contents) in state.objects.iter().filter(|entry| outlives(entry.0) && entry.1.life == Life::Live) {
            let is_place = in_place.is_some() && *holder == self.trace.frames[0].arguments[0].term;
            let outlet = if is_returned(*holder) || is_place { Outlet::Returned } else { Outlet::StoredIn(*holder) };
            // A later call may well have cleared it again.
            let holder = self.heap.start_of(*holder);
            let now = contents
                .cells
                .iter()
                .map(|cell| self.heap.cells(state, Target { field: cell.field, ..holder }, cell.start, cell.end)[0]);
            let held = now.filter_map(|cell| self.heap.terms.base(cell.content.value()?));
            events.extend(held.filter(|&base| is_own(base)).map(|object| Event::LocalEscapes { object, outlet }));
        }
        // A view that is returned by value holds its pointer in a bundle.
        let viewed = result.filter(|&base| is_bundle(base)).and_then(|base| state.object(base));
        let viewed =
            viewed.into_iter().flat_map(|bundle| bundle.values()).filter_map(|value| self.heap.terms.base(value));
        for object in viewed.chain(result).filter(|&object| self.heap.is_held(state, object)) {
            if let Some(Life::Released(released)) = state.object(object).map(|object| object.life) {
                events.push(Event::ReleasedEscapes { object, released, is_linked: false });
            }
        }
        // A new node that the caller can reach is there to be used.
        let nodes =
            state.objects.iter().filter(|it| self.heap.is_owned(state, it.0, &it.1) && reachable.contains(&it.0));
        for object in
            nodes.flat_map(|node| node.1.values()).map(|held| held.term).filter(|&it| self.heap.resource(it).is_some())
        {
            if let Life::Released(released) = state.life(object)
                && self.heap.is_held(state, object)
                && signs(&self.heap, exit) != NEGATIVE
            {
                events.push(Event::ReleasedEscapes { object, released, is_linked: true });
            }
        }
        let end = self.trace.here.location;
        for event in events {
            let is_stored = matches!(event, Event::LocalEscapes { outlet: Outlet::StoredIn(_), .. });
            self.trace.here.location = if is_stored { end } else { returning(self.trace.body().function, end) };
            self.announce(state, &event);
        }
        self.trace.here.location = end;
    }
}

/// The `return` statement that leads to `end`, where that is the brace at which destructors run after it.
fn returning(function: &Function, end: Location) -> Location {
    let block =
        function.blocks.values().iter().find(|it| it.location == end && matches!(it.terminator, Terminator::Return(_)));
    let mut insts =
        block.into_iter().flat_map(|block| block.insts()).rev().map(|inst| &function.insts[inst]).peekable();
    let mut has_cleanup = false;
    while let Some(inst) = insts.next_if(|inst| inst.location == end) {
        has_cleanup |= matches!(inst.op, Op::Call(_)) && inst.scalar.is_none();
    }
    insts.next().filter(|inst| has_cleanup && inst.location.line < end.line).map_or(end, |inst| inst.location)
}
