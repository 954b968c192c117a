//! Follows the tags that an annotation names, and judges each use of what they describe.

use crate::domain::{Kind, Range, Terms, Traits, Value};
use crate::engine::{Client, Executor, Setting};
use crate::heap::{ClientState, Path, State};
use crate::program::{Body, EntityId};
use crate::summary::Summary;
use crate::tags::conditions::Conditions;
use crate::tags::known::{Fact, Half, Key, Known};
use crate::tags::plan::{Action, Touch, Want};
use crate::tags::set::Set;
use crate::tags::{Checker, Demand, Observation, Requirement, Type, Use, Verdict};
use coretrace_ir::InstId;
use rustc_hash::FxBuildHasher;
use std::any::Any;
use std::hash::BuildHasher;
use std::rc::Rc;

/// The most demands that a function passes on to its callers. It answers for any more itself.
const REQUIREMENTS: usize = 64;

pub struct Tracked {
    pub summary: Summary,
    pub observations: Vec<Observation>,
    pub requirements: Vec<Requirement>,
    pub finished: bool,
}

struct Tracker<'c> {
    checker: &'c Checker<'c>,
    observations: Vec<Observation>,
    requirements: Vec<Requirement>,
}

/// A tracker at work in one run.
struct Tracking<'t, 'c, 'a> {
    tracker: &'t mut Tracker<'c>,
    executor: &'t mut Executor<'a>,
}

pub fn check_tags(setting: Setting, body: Body, checker: &Checker) -> Tracked {
    let mut tracker = Tracker { checker, observations: Vec::new(), requirements: Vec::new() };
    let mut executor = Executor::new(setting, body, &mut tracker);
    let (arguments, state) = executor.entry(body);
    executor.budget.inlines_freely = true;
    let (summary, unfinished) =
        executor.analyze(body, (arguments, State { client: Some(Rc::new(Known::default())), ..state }));
    Tracked {
        summary,
        observations: tracker.observations,
        requirements: tracker.requirements,
        finished: unfinished.is_none(),
    }
}

impl Client for Tracker<'_> {
    fn instruction(&mut self, executor: &mut Executor, inst: InstId, paths: &mut [Path]) -> bool {
        let function = executor.trace.body().entity;
        for touch in self.checker.plans.get(&function).and_then(|plan| plan.get(&inst)).into_iter().flatten() {
            paths.iter_mut().for_each(|path| Tracking { tracker: self, executor }.touch(path, (function, inst), touch));
        }
        false
    }

    fn assumed(&mut self, executor: &Executor, state: &mut State, condition: Value, truth: bool) -> bool {
        Conditions { schema: self.checker.schema, terms: &executor.heap.terms }.learn(state, condition, truth)
    }

    fn call(&mut self, executor: &mut Executor, state: &mut State, callee: EntityId, arguments: &[Value]) {
        Tracking { tracker: self, executor }.require_tags(state, callee, arguments);
    }
}

impl ClientState for Known {
    fn join(&self, other: &dyn ClientState, renamed: &[[Value; 3]], terms: &Terms) -> Rc<dyn ClientState> {
        let renamed: Vec<_> = renamed.iter().map(|pointers| pointers.map(|pointer| Key::of(terms, pointer))).collect();
        Rc::new(self.join((other as &dyn Any).downcast_ref().expect("one run has one client"), &renamed))
    }
}

impl Key {
    fn of(terms: &Terms, address: Value) -> Self {
        let root = match terms.kind(address.term) {
            // Two calls that read alike need not give the same object.
            Kind::Fresh => FxBuildHasher.hash_one(address.term),
            _ => terms.shape(Value { offset: 0, ..address }),
        };
        Self { root, offset: address.offset }
    }
}

pub(super) fn known_on(state: &State) -> Option<&Known> {
    (state.client.as_deref()? as &dyn Any).downcast_ref()
}

pub(super) fn known(state: &mut State) -> &mut Known {
    if state.client.as_ref().is_none_or(|known| Rc::strong_count(known) > 1) {
        state.client = Some(Rc::new(known_on(state).cloned().unwrap_or_default()));
    }
    let own = state.client.as_mut().and_then(Rc::get_mut).and_then(|known| (known as &mut dyn Any).downcast_mut());
    own.expect("it has just been made this path's own")
}

impl Tracking<'_, '_, '_> {
    fn peek(&mut self, state: &mut State, address: Value, bytes: i64, traits: Traits) -> Option<Value> {
        let target = self.executor.heap.target(state, address)?;
        Some(self.executor.heap.load(state, target, bytes, traits, false)).filter(|value| !value.is_uninitialised())
    }

    /// What is known of a value that is put, or found, at `key`.
    fn fact_of(&mut self, state: &State, binding: usize, key: Key, value: Option<Value>) -> Fact {
        let schema = self.tracker.checker.schema;
        let (tags, certain) = match value.map(|value| (self.executor.heap.range(state, value).single(), value)) {
            Some((Some(tag), _)) => (schema.exactly(binding, tag), true),
            other => (other.and_then(|it| known_on(state)?.of(it.1)))
                .map_or_else(|| (schema.domain(binding), true), |fact| (fact.tags, fact.certain)),
        };
        Fact { key, binding, value, tags, certain }
    }

    /// Brings what is known of the tag at an address up to date.
    fn tag_at(&mut self, state: &mut State, binding: usize, address: Value) -> Fact {
        let schema = self.tracker.checker.schema;
        let (key, bytes) = (Key::of(&self.executor.heap.terms, address), schema.bindings[binding].tag_bytes);
        let value = self.peek(state, address, bytes, Traits::within(Range::of_type(8 * bytes as u8, bytes > 1)));
        let mut fact = self.fact_of(state, binding, key, value);
        let is_copy = value.is_some_and(|value| match *self.executor.heap.terms.kind(value.term) {
            Kind::Load { base, .. } => self.executor.heap.terms.base(address) != Some(base),
            _ => false,
        });
        match known(state).get(key) {
            Some(old) if old.value == value && old.tags.within(fact.tags) => return old,
            // A call has come between, or a merge. The tag is taken to be what it was.
            Some(old) if fact.tags == schema.domain(binding) && !(is_copy && old.value.is_some()) => {
                fact = Fact { value, certain: old.certain && old.value.is_none(), ..old }
            }
            _ => {}
        }
        known(state).put(fact);
        fact
    }

    fn touch(&mut self, Path { state, registers, .. }: &mut Path, origin: (EntityId, InstId), touch: &Touch) {
        let &Touch { binding, pointer, offset, ref action } = touch;
        let address = self.executor.evaluate(registers, pointer).plus(offset);
        let (key, schema) = (Key::of(&self.executor.heap.terms, address), self.tracker.checker.schema);
        let demand = |how, want: &Want| Demand { origin, pointer, binding, how, want: want.clone(), is_guess: false };
        match action {
            Action::ReadTag => _ = self.tag_at(state, binding, address),
            Action::Read(want) => self.demand(state, address, demand(Use::Read, want)),
            Action::Downcast(want, declared) => {
                self.demand(state, address, Demand { is_guess: !declared, ..demand(Use::Downcast, want) })
            }
            Action::Untyped => {
                let (want, fact) =
                    (Want { ty: Type::Void, allowed: Set::default() }, self.tag_at(state, binding, address));
                if let Some(at) = self.observe_use(demand(Use::Untyped, &want), fact) {
                    self.tracker.observations[at].verdict = Verdict::Unproved;
                }
            }
            Action::Restrict(want) => self.demand(state, address, demand(Use::Restrict, want)),
            Action::RestrictTag(tag, want) => {
                let tag = self.executor.evaluate(registers, *tag);
                let fact = self.fact_of(state, binding, key, Some(tag));
                self.observe_use(demand(Use::Restrict, want), fact);
            }
            &Action::Assume(allowed, inner) => {
                let address = match inner {
                    Some(inner) => {
                        self.peek(state, address, self.executor.heap.word(), Traits::POINTER).map(|it| it.plus(inner))
                    }
                    None => Some(address),
                };
                let fact = address.map(|address| self.tag_at(state, binding, address));
                if let Some(fact) = fact.filter(|fact| fact.tags == schema.domain(binding)) {
                    known(state).put(Fact { tags: allowed & fact.tags, certain: false, ..fact });
                }
            }
            Action::Fill | Action::Write(_) => {
                let fact = self.tag_at(state, binding, address);
                let tags = self.complete(state, key, true);
                let observation = match action {
                    Action::Write(want) => self.observe_use(demand(Use::Write, want), fact),
                    _ => None,
                };
                let is_pair = !tags.is_empty()
                    && observation.is_none_or(|at| self.tracker.observations[at].verdict == Verdict::Safe);
                tags.into_iter().flatten().for_each(|at| self.tracker.observations[at].verdict = Verdict::Safe);
                if !is_pair {
                    known(state).begin(Half { key, is_tag: false, observation });
                }
            }
            &Action::WriteTag(tag) => {
                let (old, tag) = (self.tag_at(state, binding, address), self.executor.evaluate(registers, tag));
                let new = self.fact_of(state, binding, key, Some(tag));
                known(state).put(new);
                if schema.bindings[binding].payload_offset.is_some() {
                    self.retag(state, old, new, |want| demand(Use::Retag, &want));
                }
            }
        }
    }

    /// Takes the writes of one half that wait for the other.
    fn complete(&mut self, state: &mut State, key: Key, is_tag: bool) -> Vec<Option<usize>> {
        let halves = known(state).halves.extract_if(.., |half| (half.key, half.is_tag) == (key, is_tag));
        halves.map(|half| half.observation).collect()
    }

    /// A new tag must suit the payload that was just written, or the one that is there, or the one that comes next.
    fn retag(&mut self, state: &mut State, old: Fact, new: Fact, demand: impl FnOnce(Want) -> Demand) {
        let schema = self.tracker.checker.schema;
        let (payloads, held) = (self.complete(state, new.key, false), schema.held(new.binding, new.tags));
        for &at in payloads.iter().flatten() {
            let seen = &mut self.tracker.observations[at];
            let verdict = match judge(schema, &seen.demand, new) {
                // A value that was in order has been dropped, or a zero has cleared it.
                _ if seen.verdict == Verdict::Safe && held == [&Type::Void] => continue,
                Verdict::Unchecked => Verdict::Unproved,
                verdict => verdict,
            };
            (seen.tags, seen.verdict) = (new.tags, verdict);
        }
        if payloads.is_empty() {
            let observation = match held[..] {
                [ty] if *ty != Type::Void && new.tags.count() == 1 => {
                    self.observe_use(demand(Want { ty: ty.clone(), allowed: schema.allowing(new.binding, ty) }), old)
                }
                _ => None,
            };
            known(state).begin(Half { key: new.key, is_tag: true, observation });
        }
    }

    /// The instruction of the function under analysis that is running, and the callee that it has entered.
    fn outermost(&self) -> (Option<InstId>, Option<EntityId>) {
        let (mut inst, mut callee) = (None, None);
        for site in self.executor.trace.chain(self.executor.trace.here) {
            match site.frame {
                0 => inst = site.inst,
                inner => callee = Some(self.executor.trace.frames[inner as usize].body.entity),
            }
        }
        (inst, callee)
    }

    /// Records a write of the function's own.
    fn observe_use(&mut self, demand: Demand, fact: Fact) -> Option<usize> {
        let inst = self.executor.trace.here.inst.filter(|_| self.executor.trace.here.frame == 0)?;
        let tracker = &mut *self.tracker;
        let verdict = judge(tracker.checker.schema, &demand, fact);
        tracker.observations.push(Observation { inst, demand, tags: fact.tags, verdict });
        Some(tracker.observations.len() - 1)
    }

    /// Judges a use that is the function's own, or that a callee has left to it.
    fn demand(&mut self, state: &mut State, address: Value, demand: Demand) {
        let (checker, (Some(inst), callee)) = (self.tracker.checker, self.outermost()) else { return };
        let is_left = |callee| {
            checker.requirements.get(&callee).is_some_and(|all| all.iter().any(|it| it.demand.origin == demand.origin))
        };
        if !callee.is_none_or(is_left) {
            return;
        }
        let (fact, function) = (self.tag_at(state, demand.binding, address), self.executor.trace.frames[0].body.entity);
        let mut verdict = judge(checker.schema, &demand, fact);
        let place = fact.value.and_then(|value| match *self.executor.heap.terms.kind(value.term) {
            Kind::Load { base, offset, .. } => Some((*self.executor.heap.terms.kind(base), offset.constant()?)),
            _ => None,
        });
        // A callee's test may leave only wrong tags, and yet be one that this caller's values never pass.
        if verdict == Verdict::Wrong && callee.is_some() && state.latent != 0 {
            verdict = Verdict::Unchecked;
        }
        if verdict == Verdict::Unchecked {
            let has_room = self.tracker.requirements.len() < REQUIREMENTS && checker.answered_for.contains(&function);
            if let (Some((Kind::Parameter(parameter), offset)), true) = (place, has_room) {
                // Tags that do not come this way are no concern of this use.
                let allowed = demand.want.allowed | if fact.certain { !fact.tags } else { Set::default() };
                let demand = Demand { want: Want { allowed, ..demand.want.clone() }, ..demand.clone() };
                let requirement = Requirement { parameter: parameter as usize, offset, demand };
                let all = &mut self.tracker.requirements;
                all.extend((!all.contains(&requirement)).then_some(requirement));
                verdict = Verdict::Required;
            } else if demand.is_guess
                && fact.tags == checker.schema.domain(demand.binding)
                && self.executor.program.entities[demand.origin.0].symbol.name.starts_with("_Z")
            {
                // C++ reaches an inherited field through the base's type, so this may be no cast at all.
                verdict = Verdict::Unproved;
            }
        }
        self.tracker.observations.push(Observation { inst, demand, tags: fact.tags, verdict });
    }

    /// Meets the requirements of a callee that is not followed.
    fn require_tags(&mut self, state: &mut State, callee: EntityId, arguments: &[Value]) {
        for it in self.tracker.checker.requirements.get(&callee).into_iter().flatten() {
            let (Some(argument), before) = (arguments.get(it.parameter), self.tracker.observations.len()) else {
                continue;
            };
            self.demand(state, argument.plus(it.offset), it.demand.clone());
            // The callee may come to the use only for other arguments than these.
            for seen in &mut self.tracker.observations[before..] {
                seen.verdict = seen.verdict.min(Verdict::Unchecked);
            }
        }
    }
}

fn judge(schema: &crate::tags::Schema, demand: &Demand, fact: Fact) -> Verdict {
    // Code that has ruled out some of the tags that stand for nothing, and all else, knows the rest not to occur.
    let is_default = |tags: Set| {
        let empty = schema.likely(demand.binding, schema.allowing(demand.binding, &Type::Void));
        tags.meets(demand.want.allowed) && tags.within(demand.want.allowed | empty) && !empty.within(tags)
    };
    match schema.likely(demand.binding, fact.tags) {
        _ if fact.tags.within(demand.want.allowed) => Verdict::Safe,
        tags if tags.is_empty() => Verdict::Unproved,
        // Where the cases name one type alone, the tag is there to tell it from the tags that they leave out.
        tags if fact.tags == schema.domain(demand.binding) && schema.held(demand.binding, tags).len() == 1 => {
            Verdict::Unchecked
        }
        tags if tags.within(demand.want.allowed) => Verdict::Safe,
        tags if fact.certain && !tags.meets(demand.want.allowed) => Verdict::Wrong,
        tags if is_default(tags) => Verdict::Unproved,
        _ => Verdict::Unchecked,
    }
}
