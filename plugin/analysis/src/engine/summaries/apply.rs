//! Applies the cases of a summary at a call.

use super::instance::Instance;
use crate::domain::{Guard, Kind, Stamp, Term, Value, Version};
use crate::engine::Executor;
use crate::engine::call::Invocation;
use crate::heap::object::{Content, FAR, Text};
use crate::heap::{Exit, Fate, How, State, Target};
use crate::program::EntityId;
use crate::summary::{Atom, Check, Need};
use crate::summary::{Case, Change, Data, Ending, Form, Store, Summary};
use crate::trace::What;
use coretrace_ir::Operand;

/// The moment before a case's unknown calls, and the pointers that the case releases.
struct Before {
    version: Version,
    released: Vec<Term>,
}

impl<'a> Executor<'a> {
    /// Gives an exit for each case that is possible here, and whether only the callee's conditions tell them apart.
    pub fn apply_summary(
        &mut self,
        summary: &'a Summary,
        callee: EntityId,
        invocation: &Invocation,
        mut state: State,
    ) -> (Vec<Exit>, bool) {
        let (stamp, values) = (self.trace.note(What::Summarised), vec![None; summary.atoms.len()]);
        let (guards, copies) = Default::default();
        let mut instance =
            Instance { executor: self, summary, callee, invocation, stamp, values, guards, copies, is_opaque: false };
        instance.read_entry(&mut state);
        instance.meet_needs(&mut state);
        // What the callee does with an argument is among its needs, unless it hands that on to code out of sight.
        let kept = summary.cases.iter().flatten().fold(0, |kept, case| kept | case.kept);
        let is_released = |index: usize| {
            let is_it = |need: &&Need| matches!(summary.atoms.get(need.values[0].atom as usize), Some(Atom { form: Form::Parameter(own), .. }) if *own as usize == index);
            summary.needs.iter().filter(is_it).any(|need| matches!(need.check, Check::Release(_)))
        };
        let declared = instance.executor.program.entities[callee].symbol.body().map_or(0, |it| it.parameters.len());
        let is_unseen = |index: usize| kept >> index.min(declared).min(63) & 1 != 0 && !is_released(index);
        instance.executor.check_handed_over(&state, invocation, is_unseen);
        instance.apply_fates(&mut state);
        instance.forget_late();
        let cases = summary.cases.as_deref().unwrap_or_default();
        let possible: Vec<_> = cases.iter().filter(|case| instance.may_apply(&mut state, case)).collect();
        let (mut exits, mut is_opaque) = (Vec::new(), false);
        for (case, state) in possible.iter().zip(std::iter::repeat_n(state, possible.len())) {
            let exit = instance.case(state, case);
            is_opaque |= case.is_opaque && exit.is_some();
            exits.extend(exit.map(|exit| (exit, case.is_suspect)));
            instance.forget_late();
        }
        self.lossy |= exits.is_empty() && !cases.is_empty();
        if exits.iter().any(|exit| !exit.1) {
            exits
                .iter_mut()
                .filter(|exit| exit.1)
                .for_each(|exit| self.heap.suspect(&mut exit.0.state, self.trace.now()));
        }
        (exits.into_iter().map(|exit| exit.0).collect(), is_opaque)
    }
}

impl Instance<'_, '_> {
    /// Reads all that the cases need of the state as it is before the call.
    fn read_entry(&mut self, state: &mut State) {
        for atom in (0..self.summary.case_atoms).filter(|&atom| !self.summary.atoms[atom as usize].late) {
            self.value(state, crate::summary::Expr { atom, scale: 1, offset: 0 });
        }
    }

    fn apply_fates(&mut self, state: &mut State) {
        for &(path, fate) in &self.summary.fates {
            let value = self.value(state, path);
            let heap = &mut self.executor.heap;
            match (fate, heap.terms.base(value).filter(|_| value.constant().is_none())) {
                (Fate::Escapes, _) => heap.escape(state, value),
                (Fate::Exposed, Some(base)) => heap.expose(state, base),
                (Fate::Written, Some(_)) => heap.write_weakly(state, value, &self.summary.written),
                _ => {}
            }
        }
    }

    /// A quick look at the part of the condition that the call's side effects cannot change.
    fn may_apply(&mut self, state: &mut State, case: &Case) -> bool {
        let mut condition = case.condition;
        while let Some(node) = condition.checked_sub(2).map(|at| &self.summary.nodes[at as usize]) {
            let is_late = self.summary.atoms[node.test.atom as usize].late;
            let test = (!is_late).then(|| self.value(state, node.test));
            condition =
                match (test.and_then(|test| self.executor.heap.solver(state).decide(test).constant()), node.sides) {
                    (Some(truth), sides) => sides[usize::from(truth != 0)],
                    (None, [0, only] | [only, 0]) => only,
                    _ => 1,
                };
        }
        condition != 0
    }

    fn case(&mut self, mut state: State, case: &Case) -> Option<Exit> {
        self.executor.spent.steps += 2 + state.objects.len() as u64 / 8;
        let state = &mut state;
        self.is_opaque = case.is_opaque || case.condition == 1;
        let sources = case.objects.iter().flat_map(|change| &change.writes).map(|store| self.source(state, store));
        let mut sources = sources.collect::<Vec<_>>().into_iter();
        self.keep_arguments(state, case.kept);
        let heap = &mut self.executor.heap;
        let before = heap.next_version();
        heap.havoc(state, &self.summary.modified, case.runs_unknown_code);
        heap.written.add(&self.summary.modified);
        let guard = self.guard(state, case.condition);
        state.guard = Some(self.executor.heap.guards.and(state.guard, guard)).filter(|&it| it != Guard::FALSE)?;
        // All is read before anything is written.
        for &(value, range) in &case.ranges {
            let (is_pointer, value) = (self.summary.atoms[value.atom as usize].pointer, self.value(state, value));
            // The callee takes numbers to be sensible where the condition does not say so. This caller may know better.
            let is_possible = !self.executor.heap.range(state, value).meet(range).is_empty();
            if (is_possible || is_pointer && range.low == 1) && !self.executor.heap.solver(state).assume(value, range) {
                return None;
            }
        }
        for &(value, hole) in &case.holes {
            let value = self.value(state, value);
            self.executor.heap.solver(state).assume_not(value, hole).then_some(())?;
        }
        let (Ending::Returns(result) | Ending::Throws(result)) = case.ending;
        let result = result.map(|result| self.value(state, result));
        for change in &case.objects {
            self.value(state, change.object);
            for store in &change.writes {
                if let Data::Value { value, .. } = store.data {
                    self.value(state, value);
                }
            }
        }
        let released = case.objects.iter().filter(|change| change.released.is_some());
        let released = released.map(|change| self.value(state, change.object).term).collect();
        let before = Before { version: before, released };
        for change in &case.objects {
            self.change(state, change, &mut sources, &before);
        }
        case.objects.iter().for_each(|change| self.end_life(state, change));
        self.copies.iter().for_each(|copy| state.remove(copy.term));
        state.allocation_failure |= case.allocation_failure;
        let (throws, at) = (matches!(case.ending, Ending::Throws(_)), self.executor.trace.here.location);
        if throws {
            (state.thrown, state.exception) = (self.executor.trace.record(state, What::Thrown), result);
        }
        Some(Exit { state: std::mem::take(state), value: result.unwrap_or(Value::ZERO), throws, at })
    }

    /// What the summary has only lost sight of is lent.
    fn keep_arguments(&mut self, state: &mut State, kept: u64) {
        let callee = &self.executor.program.entities[self.callee];
        let declared = callee.symbol.body().map_or(0, |it| it.parameters.len());
        for (index, &argument) in self.invocation.arguments.iter().enumerate() {
            match kept.checked_shr(index.min(declared) as u32).is_some_and(|bits| bits & 1 != 0) {
                true if (callee.keeping.only_borrows(index) || self.executor.is_printed(self.invocation, index))
                    && self.executor.heap.is_private(state, argument.term) =>
                {
                    self.executor.heap.lend(state, argument, true)
                }
                true => self.executor.heap.escape(state, argument),
                false => {}
            }
        }
    }

    /// A copy of the bytes that a store copies, as they are before the call.
    fn source(&mut self, state: &mut State, store: &Store) -> Option<Target> {
        let (from, bytes) = match store.data {
            Data::Copy(from) => (from, store.bytes.map(|(start, end)| end - start)?),
            Data::Span { how: How::Copy(from), .. } => {
                let from = self.value(state, from);
                return self.target(state, from);
            }
            _ => return None,
        };
        let from = self.value(state, from);
        let from = self.target(state, from)?;
        let copy = self.executor.heap.bundle(state, Some(from), bytes.min(FAR - 1), self.stamp);
        self.copies.push(copy);
        Some(self.executor.heap.start_of(copy.term))
    }

    fn change(
        &mut self,
        state: &mut State,
        change: &Change,
        sources: &mut impl Iterator<Item = Option<Target>>,
        before: &Before,
    ) {
        let pointer = self.value(state, change.object);
        let is_new = matches!(self.summary.atoms[change.object.atom as usize].form, Form::Resource { .. });
        let object = if is_new { self.executor.heap.target(state, pointer) } else { self.target(state, pointer) };
        let object = object.filter(|object| !self.executor.heap.is_unchanging(object.base));
        for (store, source) in change.writes.iter().zip(sources) {
            self.executor.spent.steps += 1;
            match (object, &store.data) {
                (Some(object), _) => self.store(state, object, store, source, is_new, before),
                (None, &Data::Value { value, .. }) => {
                    let value = self.value(state, value);
                    self.executor.heap.escape(state, value);
                }
                _ => {}
            }
        }
        if let (Some((start, end, unit)), Some(object)) = (change.text, object)
            && let Some(offset) = object.offset.constant()
        {
            let end = self.value(state, end).plus(offset);
            self.executor.heap.object_mut(state, object.base).text = Some(Text { start: start + offset, end, unit });
        }
    }

    fn store(
        &mut self,
        state: &mut State,
        object: Target,
        store: &Store,
        source: Option<Target>,
        is_new: bool,
        before: &Before,
    ) {
        let taint = |is_tainted, stamp: Stamp| if is_tainted { stamp } else { 0 };
        let field = self.executor.heap.field_in(object.base, store.field);
        let Some((start, end)) = store.bytes else {
            let (is_tainted, is_imprecise) = match store.data {
                Data::Unknown { is_tainted, is_imprecise } => (is_tainted, is_imprecise),
                _ => (false, false),
            };
            let heap = &mut self.executor.heap;
            return match object.offset.constant() {
                Some(0) if !is_tainted => heap.havoc_object(state, object.base, is_imprecise),
                _ => heap.forget_range(state, object, Value::int(FAR), taint(is_tainted, self.stamp), is_imprecise),
            };
        };
        // A write with no known start is taken to begin where the pointer points.
        let start = if start <= -FAR / 2 && !is_new { 0 } else { start };
        let (target, length) =
            (Target { offset: object.offset.plus(start), field, ..object }, (end - start).clamp(0, FAR));
        if !self.executor.heap.is_local(object.base) {
            self.executor.heap.abandon(state, target, length);
        }
        match store.data {
            Data::Value { value, at, bytes, float } => {
                let value = self.value(state, value);
                let heap = &mut self.executor.heap;
                if !heap.is_local(object.base) {
                    heap.entrusted.insert(value.term, object.base);
                }
                match object.offset.constant() {
                    _ if (at, length) == (start, bytes.into()) => heap.store(state, target, length, value, float),
                    Some(offset) => {
                        let content = Content::Value { value, at: at.wrapping_add(offset), bytes, float };
                        heap.put(state, target, start + offset, (end + offset).min(FAR), content);
                    }
                    None => heap.havoc_range(state, target, Value::int(length), 0),
                }
            }
            Data::Copy(_) if let Some(from) = source => {
                self.executor.heap.copy(state, target, from, Value::int(length.min(FAR - 1)))
            }
            Data::Span { offset, bytes, how, is_tainted } => {
                let (offset, bytes) = (self.value(state, offset), self.value(state, bytes));
                let filling =
                    if let How::Fill(value, unit) = how { Some((self.value(state, value), unit)) } else { None };
                let heap = &mut self.executor.heap;
                let offset = heap.terms.add(object.offset, offset);
                let (offset, bytes) = (heap.solver(state).simplify(offset), heap.solver(state).simplify(bytes));
                let target = Target { offset, ..target };
                match (filling, source) {
                    _ if offset.constant().is_some_and(|at| at.abs() >= FAR) => {}
                    (Some((value, unit)), _) => heap.fill(state, target, value, unit.into(), bytes),
                    (_, Some(from)) => heap.copy(state, target, from, bytes),
                    _ => heap.havoc_range(state, target, bytes, taint(is_tainted, self.stamp)),
                }
            }
            Data::Uninitialised => {
                self.executor.heap.put(state, target, start, end, Content::Uninitialised(self.stamp))
            }
            Data::Unknown { is_tainted, is_imprecise } => {
                let taint = taint(is_tainted, self.stamp);
                self.executor.heap.forget_range(state, target, Value::int(length), taint, is_imprecise);
            }
            Data::Copy(_) => self.executor.heap.forget_range(state, target, Value::int(length), 0, false),
        }
        // All of a callee's unknown calls are one here, so the place would again hold the pointer that has been released.
        let terms = &self.executor.heap.terms;
        let is_from_here = |&it: &Term| matches!(*terms.kind(it), Kind::Load { base, offset, .. } if (base, offset) == (target.base, target.offset));
        if store.is_stale && !before.released.iter().any(is_from_here) {
            self.executor.heap.backdate(state, target, length, before.version);
        }
    }

    fn end_life(&mut self, state: &mut State, change: &Change) {
        let pointer = self.value(state, change.object);
        if change.escapes {
            self.executor.heap.escape(state, pointer);
        }
        if let Some(family) = &change.released {
            // Whether it may be released has been checked as a need.
            self.executor.silently(|executor| executor.release(state, family, pointer, Operand::Unknown));
        }
    }
}
