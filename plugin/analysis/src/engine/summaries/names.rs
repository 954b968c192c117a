//! Translates a run's values and guards into a summary's own terms.

use crate::domain::{Entry, Guard, Keep, Kind, Origin, Projected, Term, Value};
use crate::engine::Executor;
use crate::heap::{Role, State};
use crate::program::EntityId;
use crate::summary::{Atom, Condition, Entity, Expr, Form, Node, Summary};
use coretrace_ir::Passing;
use rustc_hash::{FxHashMap, FxHashSet};

pub struct Names<'n, 'a> {
    pub executor: &'n mut Executor<'a>,
    pub summary: Summary,
    atoms: FxHashMap<Term, u32>,
    conditions: FxHashMap<Guard, Condition>,
    /// How many merged values have been looked into, and the projections of their guards.
    choices: u32,
    projected: Projected,
    /// The resources that have been named since this was last emptied, and those that only may be what was.
    pub resources: Vec<Term>,
    pub vague: Vec<Term>,
    /// Locals and counters may be named, as in a need. A caller has no other use for them.
    pub names_locals: bool,
}

pub fn constant(offset: i64) -> Expr {
    Expr { atom: 0, scale: 0, offset }
}

impl<'n, 'a> Names<'n, 'a> {
    pub fn new(executor: &'n mut Executor<'a>, summary: Summary) -> Self {
        let (atoms, conditions, choices, projected, resources, vague) = Default::default();
        Self { executor, summary, atoms, conditions, choices, projected, resources, vague, names_locals: false }
    }

    pub fn entity(&mut self, entity: EntityId) -> Entity {
        let entities = &mut self.summary.entities;
        entities.iter().position(|&known| known == entity).unwrap_or_else(|| {
            entities.push(entity);
            entities.len() - 1
        }) as Entity
    }

    pub fn is_full(&self) -> bool {
        self.summary.atoms.len() >= self.executor.budget.summary.atoms
    }

    pub fn is_named(&self, term: Term) -> bool {
        self.executor.heap.terms.parts(Value::of(term)).iter().all(|part| self.atoms.contains_key(&part.0))
    }

    pub fn push(&mut self, atom: Atom) -> Expr {
        self.summary.atoms.push(atom);
        Expr { atom: self.summary.atoms.len() as u32 - 1, scale: 1, offset: 0 }
    }

    /// Whether each number in the value that was read after a call is still what the memory holds.
    pub fn is_current(executor: &Executor, state: &State, value: Value) -> bool {
        let (heap, mut is_current) = (&executor.heap, true);
        heap.terms.visit_sources(value, &mut |atom| {
            let traits = heap.terms.traits(atom);
            if let Kind::Load { version, .. } | Kind::Length { version, .. } = *heap.terms.kind(atom)
                && matches!(traits.entry, Entry::Likely | Entry::Changed)
            {
                is_current &= version == heap.havocs.last(state.epoch, traits.field).0.version;
            }
        });
        is_current
    }

    /// A value that the path leaves behind.
    pub fn left(&mut self, state: &State, value: Value) -> Expr {
        let heap = &mut self.executor.heap;
        let value = heap.resolve(state, value);
        let (range, pointer) =
            (heap.range(state, value), heap.terms.base(value).is_some_and(|it| heap.terms.traits(it).pointer));
        if let Some(only) = range.single().filter(|_| !pointer && !value.is_uninitialised()) {
            return constant(only);
        } else if pointer && range.single() == Some(0) && heap.terms.entry(value) != Entry::Exact {
            return self.push(Atom { form: Form::Failure, range, pointer, late: true });
        } else if value.is_uninitialised() || !pointer && !Self::is_current(self.executor, state, value) {
            let form = Form::Unknown { is_tainted: false, is_imprecise: false, origins: Vec::new() };
            return self.push(Atom { form, range, pointer, late: true });
        }
        self.expr(state, value)
    }

    pub fn expr(&mut self, state: &State, value: Value) -> Expr {
        if let Some(number) = value.constant() {
            return constant(number);
        }
        for (atom, _) in self.executor.heap.terms.parts(value) {
            if self.executor.heap.resource(atom).is_some() {
                self.resources.push(atom);
            } else if self.executor.heap.terms.traits(atom).entry == Entry::No {
                self.vague.push(atom);
            }
        }
        let atom = self.atoms.get(&value.term).copied().unwrap_or_else(|| {
            let atom = self.atom(state, value.term);
            let index = self.push(atom).atom;
            self.atoms.insert(value.term, index);
            index
        });
        Expr { atom, scale: value.scale, offset: value.offset }
    }

    fn atom(&mut self, state: &State, term: Term) -> Atom {
        let Executor { heap, trace, .. } = &mut *self.executor;
        let (kind, traits) = (*heap.terms.kind(term), *heap.terms.traits(term));
        let is_callers = traits.entry != Entry::No;
        let mut late = traits.entry > Entry::Exact;
        let form = match kind {
            Kind::Parameter(index) => {
                match trace.frames[0].body.function.parameters.get(index as usize).map(|it| it.passing) {
                    Some(Passing::Copied(bytes)) => Form::Copied(index, bytes),
                    Some(_) => Form::Parameter(index),
                    None => Form::Variadic(index),
                }
            }
            Kind::Entity(entity) => Form::Entity(self.entity(EntityId(entity))),
            Kind::Sum(..) => {
                let parts = heap.terms.parts(Value::of(term));
                let parts: Vec<_> =
                    parts.iter().map(|&(atom, scale)| Expr { scale, ..self.expr(state, Value::of(atom)) }).collect();
                late = parts.iter().any(|part| self.summary.atoms[part.atom as usize].late);
                Form::Sum(parts)
            }
            Kind::Load { base, offset, bytes, .. } if is_callers => {
                let address = heap.terms.add(Value::of(base), offset);
                Form::Load { address: self.expr(state, address), bytes, field: traits.field }
            }
            Kind::Length { base, offset, unit, .. } if is_callers => {
                let text = heap.terms.add(Value::of(base), offset);
                Form::Length { text: self.expr(state, text), unit }
            }
            Kind::Parsed(text) if is_callers => Form::Parsed(self.expr(state, text)),
            Kind::Resource(_) if let Some(resource) = heap.resource(term) => {
                let role = match resource.role.clone() {
                    Role::Owned(family) if trace.in_system_code(trace.step(resource.made).site) => {
                        Role::Borrowed(family)
                    }
                    role => role,
                };
                Form::Resource { role, size: resource.size.map(|size| self.expr(state, size)) }
            }
            Kind::Slot(_) if let Some(&local) = heap.local(term).filter(|_| self.names_locals) => {
                Form::Local(self.entity(local.body.entity), local.slot)
            }
            Kind::Counter if self.names_locals => Form::Counter { sure: self.executor.loops[&term].sure },
            _ if let Some((operation, operands)) = heap.terms.operation(term).filter(|_| is_callers) => {
                Form::Operation(operation, operands.map(|operand| self.expr(state, operand)))
            }
            _ => {
                late = true;
                if let Some(form) = self.choice(state, term) {
                    return Atom { form, range: traits.range, pointer: false, late };
                }
                let heap = &mut self.executor.heap;
                let is_tainted = traits.taint != 0 && heap.solver(&mut state.clone()).is_unchecked(term);
                let is_imprecise = traits.imprecise && !is_tainted;
                let origins = self.origins(term).0;
                let origins = origins.into_iter().map(|it| (self.expr(state, it.value), it.is_holder)).collect();
                Form::Unknown { is_tainted, is_imprecise, origins }
            }
        };
        Atom { form, range: traits.range, pointer: traits.pointer, late }
    }

    /// A merged number, if the caller's values alone decide which it is.
    fn choice(&mut self, state: &State, atom: Term) -> Option<Form> {
        let heap = &self.executor.heap;
        let &[first, second] = heap.terms.arms(atom) else { return None };
        let is_plain =
            |value: Value| heap.terms.entry(value) == Entry::Exact || !heap.terms.arms(value.term).is_empty();
        let has_room = 2 * self.summary.atoms.len() < self.executor.budget.summary.atoms
            && self.choices < self.executor.budget.merged_values;
        (has_room && !heap.terms.traits(atom).pointer && is_plain(first.value) && is_plain(second.value))
            .then_some(())?;
        self.choices += 1;
        let keep = |executor: &Executor, condition| {
            if executor.heap.terms.entry(condition) == Entry::Exact { Keep::Yes } else { Keep::No }
        };
        let mut done = std::mem::take(&mut self.projected);
        let guards = [first, second].map(|arm| self.project(arm.guard, &mut done, keep).0);
        self.projected = done;
        let (own, other) = guards[0].zip(guards[1])?;
        (!self.executor.heap.guards.overlap(own, other)).then_some(())?;
        Some(Form::Choice(self.condition(state, own), [first, second].map(|arm| self.expr(state, arm.value))))
    }

    /// What of the caller's an imprecise atom may be, and which of the function's own resources.
    pub fn origins(&self, atom: Term) -> (Vec<Origin>, Vec<Term>) {
        let heap = &self.executor.heap;
        let (mut callers, mut own, mut seen) = (Vec::new(), Vec::new(), FxHashSet::default());
        let mut pending = Vec::from_iter(heap.origins(atom));
        while let Some(Origin { value, is_holder }) = pending.pop() {
            for (atom, _) in heap.terms.parts(value) {
                if !heap.is_tracked(Value::of(atom)) || !seen.insert((atom, is_holder)) {
                } else if heap.terms.traits(atom).entry != Entry::No {
                    callers.push(Origin { value: Value::of(atom), is_holder });
                } else if heap.resource(atom).is_some() {
                    own.push(atom);
                } else {
                    pending.extend(heap.origins(atom).map(|it| Origin { is_holder: it.is_holder || is_holder, ..it }));
                }
            }
        }
        (callers, own)
    }

    /// The guard without the tests that `keep` rejects, if it fits. Also says whether one was lost regretfully.
    pub fn project(
        &mut self,
        guard: Guard,
        done: &mut Projected,
        keep: impl Fn(&Executor, Value) -> Keep,
    ) -> (Option<Guard>, bool) {
        let mut guards = std::mem::replace(&mut self.executor.heap.guards, crate::domain::Guards::new(0));
        let judge = |test: &crate::domain::Test| {
            test.condition.map_or(if test.is_opaque { Keep::Regretfully } else { Keep::No }, |condition| {
                keep(self.executor, condition)
            })
        };
        let (guard, is_lossy) = guards.project(guard, done, judge);
        let fits = guards.nodes(guard, |_| false).len() <= self.executor.budget.summary.tests;
        self.executor.heap.guards = guards;
        (fits.then_some(guard), is_lossy)
    }

    pub fn condition(&mut self, state: &State, guard: Guard) -> Condition {
        let Some((&test, sides)) = self.executor.heap.guards.root(guard) else { return (guard == Guard::TRUE).into() };
        if let Some(&known) = self.conditions.get(&guard) {
            return known;
        }
        let sides = sides.map(|side| self.condition(state, side));
        let condition = self.expr(state, test.condition.expect("the others have been projected away"));
        self.summary.nodes.push(Node { test: condition, is_loop_test: test.is_loop_test, sides });
        self.conditions.insert(guard, self.summary.nodes.len() as Condition + 1);
        self.summary.nodes.len() as Condition + 1
    }
}
