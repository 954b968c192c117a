//! What the function under analysis leaves behind: leaks, and addresses that outlive their objects.

use super::Executor;
use super::call::Invocation;
use super::event::{Event, Outlet};
use crate::domain::{Kind, Term, Value};
use crate::heap::Region;
use crate::heap::Role;
use crate::heap::object::Life;
use crate::heap::{Exit, Path, State};
use crate::program::EntityId;
use crate::summary::Summary;
use crate::trace::Site;
use coretrace_ir::{Call, Operand, Scalar};
use fixedbitset::FixedBitSet;
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

impl Executor<'_> {
    /// Checks each way out, and sums the function up. `exits` is `None` if it ran out of steps.
    pub(super) fn conclude(&mut self, exits: Option<Vec<Exit>>) -> Summary {
        let (cost, may_stop) = (self.spent.steps, self.calls.stops > 0);
        let Some(exits) = exits else { return Summary { model: None, cost, may_stop } };
        self.announce_late_checks();
        for exit in &exits {
            let location = exit.state.left_at.filter(|_| !exit.throws).unwrap_or(exit.at);
            self.trace.here = Site { frame: 0, location, inst: None };
            let reachable = self.reachable(&exit.state, exit.value);
            self.check_leaks(&exit.state, |object| !reachable.contains(&object), exit.throws, None);
            self.trace.here.location = exit.at;
            if !exit.throws {
                self.check_escapes(exit);
                self.check_destructor(exit);
            }
        }
        let exits = self.meet(exits);
        Summary { model: self.summarise(exits), cost, may_stop }
    }

    /// Merges the returns, which were kept apart for their leaks, as paths are merged anywhere else.
    fn meet(&mut self, exits: Vec<Exit>) -> Vec<Exit> {
        let (thrown, returned): (Vec<_>, Vec<_>) = exits.into_iter().partition(|exit| exit.throws);
        let Some(at) = returned.first().map(|exit| exit.at) else { return thrown };
        let as_path = |exit: Exit| Path { state: exit.state, registers: vec![exit.value], iterations: SmallVec::new() };
        let mut paths = returned.into_iter().map(as_path).collect();
        self.reduce(&mut paths, &FixedBitSet::from_iter([0]));
        let as_exit = |path: Path| Exit { state: path.state, value: path.registers[0], throws: false, at };
        thrown.into_iter().chain(paths.into_iter().map(as_exit)).collect()
    }

    /// The objects that the caller can get at: through the result, or through memory that is not the function's own.
    fn reachable(&self, state: &State, result: Value) -> FxHashSet<Term> {
        let outside = state.objects.iter().filter(|entry| !self.heap.is_local(entry.0) || entry.1.escaped);
        self.closure(state, outside.map(|entry| Value::of(entry.0)).chain([result]).collect())
    }

    fn closure(&self, state: &State, mut pending: Vec<Value>) -> FxHashSet<Term> {
        let mut found = FxHashSet::default();
        while let Some(value) = pending.pop() {
            for (atom, _) in self.heap.terms.parts(value).into_iter().filter(|part| found.insert(part.0)) {
                pending.extend(state.object(atom).into_iter().flat_map(|object| object.values()));
            }
        }
        found
    }

    fn check_leaks(&mut self, state: &State, is_lost: impl Fn(Term) -> bool, throws: bool, owner: Option<EntityId>) {
        for (object, _) in
            state.objects.iter().filter(|entry| entry.1.life == Life::Live && !entry.1.escaped && is_lost(entry.0))
        {
            let Some(resource) = self.heap.resource(*object).filter(|_| self.heap.is_held(state, *object)) else {
                continue;
            };
            if matches!(resource.role, Role::Owned(_)) {
                let (made, thrown) = (resource.made, throws.then_some(state.thrown));
                self.announce(state, &Event::Leak { object: *object, made, thrown, owner });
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
        let returns_pointer = matches!(self.trace.body().function.result, Some(Scalar::Pointer | Scalar::Aggregate(_)));
        let result = self.heap.terms.base(exit.value).filter(|_| returns_pointer);
        let mut events: Vec<_> = result
            .filter(|&base| is_own(base))
            .map(|object| Event::LocalEscapes { object, outlet: Outlet::Returned })
            .into_iter()
            .collect();
        // What `main` leaves in a global has nothing left to outlive.
        let is_main = self.program.entities[self.trace.body().entity].symbol.name == "main";
        let outlives = |base| !self.heap.is_local(base) && !is_main || Some(base) == result;
        for (holder, contents) in state.objects.iter().filter(|entry| outlives(entry.0) && entry.1.life == Life::Live) {
            let outlet = if Some(*holder) == result { Outlet::Returned } else { Outlet::StoredIn(*holder) };
            let held = contents.values().filter_map(|value| self.heap.terms.base(value));
            events.extend(held.filter(|&base| is_own(base)).map(|object| Event::LocalEscapes { object, outlet }));
        }
        // A view that is returned by value holds its pointer in a bundle.
        let viewed = result.filter(|&base| is_bundle(base)).and_then(|base| state.object(base));
        let viewed =
            viewed.into_iter().flat_map(|bundle| bundle.values()).filter_map(|value| self.heap.terms.base(value));
        for object in viewed.chain(result).filter(|&object| self.heap.is_held(state, object)) {
            if let Some(Life::Released(released)) = state.object(object).map(|object| object.life) {
                events.push(Event::ReleasedEscapes { object, released });
            }
        }
        events.iter().for_each(|event| self.announce(state, event));
    }

    /// After a constructor, runs its class's destructor to see whether it releases what the object acquired.
    fn check_destructor(&mut self, exit: &Exit) {
        let Some(destructor) = self.program.destructor_for(self.trace.body().entity) else { return };
        let Some(&this) = self.trace.frames[0].arguments.first() else { return };
        let owned = self.closure(&exit.state, vec![this]);
        if !owned
            .iter()
            .any(|&object| self.heap.resource(object).is_some() && self.heap.is_private(&exit.state, object))
        {
            return;
        }
        let call = Call {
            callee: Operand::Unknown,
            arguments: [(Operand::Unknown, Scalar::Pointer)].into(),
            fixed: 1,
            no_return: false,
        };
        let invocation =
            Invocation { call: &call, target: self.heap.entity_address(destructor), arguments: vec![this] };
        let (client, before) = (self.client.take(), self.trace.now());
        self.calls.inlining = self.budget.object_call;
        let ends = self.call_known(destructor, &invocation, exit.state.clone()).unwrap_or_default();
        self.client = client;
        for mut end in ends.into_iter().filter(|end| end.state.suspect < before) {
            end.state.remove(this.term);
            let reachable = self.reachable(&end.state, Value::ZERO);
            self.check_leaks(
                &end.state,
                |object| owned.contains(&object) && !reachable.contains(&object),
                false,
                Some(destructor),
            );
        }
    }
}
