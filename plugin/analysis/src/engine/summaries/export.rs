//! Turns the ways in which a function ends into the cases of its summary.

use super::names::{Names, constant};
use crate::domain::{Entry, FOR_GOOD, Guard, Keep, Kind, Projected, Range, Refuted, Term, Test, Value};
use crate::engine::Executor;
use crate::heap::object::{Cell, Content, Life, Object};
use crate::heap::{Apart, Exit, Fate, How, Role, State, signs};
use crate::program::ANY;
use crate::summary::{Atom, Case, Change, Data, Ending, Expr, Form, Store, Summary};
use crate::trace::What;
use coretrace_ir::{Operand, Predicate, Scalar};
use rustc_hash::FxHashSet;

impl Executor<'_> {
    /// `exits` is `None` if the function ran out of steps.
    pub fn summarise(&mut self, exits: Option<Vec<Exit>>) -> Summary {
        let (cost, may_stop, calls_back) = (self.spent.steps, self.calls.stops > 0, self.calls.calls_back);
        let (inspected, meets_outside) = (self.calls.inspected, self.calls.meets_outside);
        let summary = Summary { cost, may_stop, calls_back, inspected, meets_outside, ..Summary::default() };
        // Paths that were cut short at a fault do not show that the function never returns.
        let Some(exits) = exits.filter(|exits| !self.lossy || exits.iter().any(|exit| !exit.throws)) else {
            return summary;
        };
        let mut exits: Vec<_> = exits.into_iter().flat_map(|exit| self.by_result(exit)).collect();
        self.settle_successes(&mut exits);
        self.reduce_exits(&mut exits, Apart::Cases(self.budget.summary.cases));
        let mut names = Names::new(self, summary);
        let mut cases = names.cases(&mut exits);
        names.summary.case_atoms = names.summary.atoms.len() as u32;
        cases.iter_mut().zip(&exits).for_each(|(case, exit)| names.add_facts(case, &exit.state));
        names.summary.case_atoms = names.summary.atoms.len() as u32;
        names.fates();
        names.needs();
        let Names { summary, .. } = names;
        let (mut modified, mut written) = (self.heap.modified, self.heap.written);
        exits.iter().for_each(|exit| modified.add(self.heap.havocs.total(exit.state.epoch)));
        written.add(&modified);
        Summary { cases: Some(cases), modified, written, ..summary }
    }

    /// Where a function says outright that it has failed, it has not on a way out that changes owners and that returns
    /// something of which nothing is known.
    fn settle_successes(&mut self, exits: &mut [Exit]) {
        let is_pointer = self.trace.body().function.result == Some(Scalar::Pointer);
        let is_failure = |exit: &Exit| {
            !exit.throws && exit.value.constant().is_some_and(|it| if is_pointer { it == 0 } else { it < 0 })
        };
        if !exits.iter().any(is_failure) {
            return;
        }
        for Exit { state, value, .. } in exits.iter_mut().filter(|exit| exit.value.constant().is_none()) {
            let (heap, arguments) = (&mut self.heap, &self.trace.frames[0].arguments);
            if is_pointer {
                let is_read =
                    matches!(heap.terms.kind(value.term), Kind::Load { .. }) && heap.is_held(state, value.term);
                if is_read && arguments.iter().any(|argument| state.is_released(argument.term)) {
                    heap.solver(state).assume_not(*value, 0);
                }
            } else if heap
                .terms
                .atoms(*value)
                .any(|atom| heap.terms.traits(atom).imprecise && heap.terms.arms(atom).is_empty())
                && heap.range(state, *value).high > 0
                && state.objects.iter().any(|it| heap.is_owned(state, it.0, &it.1))
            {
                heap.solver(state).assume(*value, Range::NATURAL);
            }
        }
    }

    /// Parts the paths whose results were merged, by whether those are zero or negative.
    fn by_result(&mut self, mut exit: Exit) -> Vec<Exit> {
        let own = |base| self.heap.local(base).is_some();
        exit.state.objects.retain(|entry| !own(entry.0));
        exit.value = self.heap.resolve(&exit.state, exit.value);
        let mut is_merged = false;
        self.heap.terms.visit_sources(exit.value, &mut |atom| is_merged |= !self.heap.terms.arms(atom).is_empty());
        let (bits, predicates) = match self.trace.body().function.result.filter(|_| is_merged && !exit.throws) {
            Some(Scalar::Int(bits @ 2..)) => (bits, &[Predicate::Eq, Predicate::SLt][..]),
            Some(Scalar::Int(1)) => (1, &[Predicate::Eq][..]),
            Some(Scalar::Pointer) => (64, &[Predicate::Eq][..]),
            _ => return vec![exit],
        };
        let (value, at, mut states) = (exit.value, exit.at, vec![exit.state]);
        for &predicate in predicates {
            for mut state in std::mem::take(&mut states) {
                let condition = self.heap.compare(&mut state, predicate, value, Value::ZERO, bits);
                let test = Test { made: self.trace.now(), ..Test::default() };
                states.extend(self.split(state, condition, Operand::Unknown, test).into_iter().flatten());
            }
        }
        let exit = |state: State| {
            let value = if self.heap.range(&state, value).single() == Some(0) { Value::ZERO } else { value };
            Exit { value: self.heap.resolve(&state, value), state, throws: false, at }
        };
        states.into_iter().map(exit).collect()
    }
}

impl Names<'_, '_> {
    fn cases(&mut self, exits: &mut Vec<Exit>) -> Vec<Case> {
        let executor = &mut *self.executor;
        let mut verdicts: Vec<_> = exits.iter().map(|exit| executor.witness(&exit.state, 0, None).err()).collect();
        if verdicts.iter().any(Option::is_none) {
            let mut each = verdicts.iter();
            exits.retain(|_| each.next() != Some(&Some(Refuted::Contradictory)));
            verdicts.retain(|&verdict| verdict != Some(Refuted::Contradictory));
        }
        let signs: Vec<_> = exits.iter().map(|exit| (exit.throws, signs(&executor.heap, exit))).collect();
        let is_pointer = executor.trace.body().function.result == Some(Scalar::Pointer);
        let is_suspect = |at: usize| {
            let mut others = verdicts.iter().zip(&signs);
            verdicts[at] == Some(Refuted::Reversed)
                || verdicts[at].is_some() && exits[at].value.constant().is_none() && !is_pointer
                || verdicts[at].is_some() && others.any(|other| other.0.is_none() && *other.1 == signs[at])
                || self.executor.heap.suspicion(&exits[at].state) == FOR_GOOD
        };
        let suspect: Vec<_> = (0..exits.len()).map(is_suspect).collect();
        let is_alone = exits.len() == 1;
        exits
            .iter_mut()
            .zip(suspect)
            .map(|(exit, is_suspect)| Case { is_suspect, ..self.case(exit, is_alone) })
            .collect()
    }

    fn case(&mut self, exit: &mut Exit, is_alone: bool) -> Case {
        let state = &exit.state;
        let is_failure = self.executor.heap.range(state, exit.value).high < 0;
        let keep = |executor: &Executor, condition| match executor.heap.terms.entry(condition) {
            Entry::Exact | Entry::Likely | Entry::Changed if Names::is_current(executor, state, condition) => Keep::Yes,
            _ if !is_failure && executor.calls.depends_on_caller(&executor.heap.terms, condition) => Keep::Regretfully,
            _ => Keep::No,
        };
        let (guard, is_opaque) = match is_alone && self.executor.calls.stops == 0 {
            true => (Some(Guard::TRUE), false),
            false => self.project(state.guard, &mut Projected::default(), keep),
        };
        let guard = guard.filter(|_| !self.is_full());
        let condition = self.condition(state, guard.unwrap_or(Guard::TRUE));
        (self.resources, self.vague) = Default::default();
        let ending = match (exit.throws, self.executor.trace.body().function.result) {
            (true, _) => Ending::Throws(state.exception.map(|object| self.left(state, object))),
            (false, result) => Ending::Returns(result.map(|_| self.evidence(state, exit.value))),
        };
        let objects = self.changes(&mut exit.state);
        let state = &exit.state;
        Case {
            condition,
            is_opaque: is_opaque || guard.is_none(),
            is_suspect: false,
            ranges: Vec::new(),
            holes: Vec::new(),
            kept: state.kept,
            runs_unknown_code: self.executor.heap.havocs.has_run_unknown_code(state.epoch),
            objects,
            ending,
            allocation_failure: state.allocation_failure,
        }
    }

    /// A null that the function itself would not report is no evidence for its caller either.
    fn evidence(&mut self, state: &State, value: Value) -> Expr {
        if value == Value::ZERO && value.tag != 0 && value.tag < self.executor.heap.suspicion(state) {
            return self.failure(false);
        }
        self.left(state, value)
    }

    fn failure(&mut self, pointer: bool) -> Expr {
        self.push(Atom { form: Form::Failure, range: Range::exactly(0), pointer, late: true })
    }

    /// What the path has done to its caller's objects, and the resources that those and the result lead to.
    fn changes(&mut self, state: &mut State) -> Vec<Change> {
        let heap = &self.executor.heap;
        let mut callers: Vec<_> = state.objects.iter().map(|entry| entry.0).collect();
        callers.retain(|&base| heap.terms.traits(base).entry != Entry::No && !heap.is_hidden(base));
        callers.sort_by_key(|&base| (heap.terms.traits(base).depth, heap.entity(base).is_some()));
        let (mut changes, mut done, mut lost) = (Vec::new(), FxHashSet::default(), Vec::new());
        let mut callers = callers.into_iter();
        while let Some(base) = self.resources.pop().or_else(|| callers.next()) {
            let Some(object) = state.object(base).filter(|_| done.insert(base)).cloned() else { continue };
            // Each string and vector that is touched has storage, which must not crowd out the objects that hold them.
            let is_counted = |change: &&(Term, Change)| self.executor.heap.library_family(change.0).is_none();
            let has_room =
                changes.iter().filter(is_counted).count() < self.executor.budget.summary.objects && !self.is_full();
            let is_own = self.executor.heap.is_local(base);
            if has_room || is_own {
                changes.push((base, self.change(state, base, &object, has_room)));
            }
            if !has_room {
                lost.push(base);
                lost.extend(
                    object.values().map(|value| value.term).filter(|&held| self.executor.heap.resource(held).is_some()),
                );
                object.cells.iter().for_each(|cell| self.executor.heap.modified.insert(cell.field));
            }
        }
        // What the summary has no room for, or can only say may be somewhere, escapes.
        // A release counts only together with what became of the place that held the pointer.
        for (base, change) in &mut changes {
            if matches!(self.executor.heap.terms.kind(*base), Kind::Load { base: holder, .. } if lost.contains(holder))
                && change.released.take().is_some()
            {
                lost.push(*base);
            }
        }
        lost.extend(std::mem::take(&mut self.vague).into_iter().flat_map(|atom| self.origins(atom).1));
        lost.into_iter().for_each(|base| self.executor.heap.escape(state, Value::of(base)));
        let escapes =
            |base| state.object(base).is_some_and(|object| object.escaped != 0 || object.life == Life::Unsure);
        changes.into_iter().map(|(base, change)| Change { escapes: escapes(base), ..change }).collect()
    }

    fn change(&mut self, state: &State, base: Term, object: &Object, has_room: bool) -> Change {
        let heap = &self.executor.heap;
        let released = match (object.life, heap.resource(base).map(|resource| &resource.role)) {
            (Life::Released(_), Some(Role::Owned(family) | Role::Borrowed(family))) => Some(family.clone()),
            (Life::Released(_), _) => heap.released.get(&base).cloned(),
            _ => None,
        };
        let text = heap.settled(state, base).and_then(|object| object.text).filter(|_| has_room);
        let is_untouched = matches!(object.rest, Content::Ambient)
            || object.rest.uninitialised_since().is_some() && has_room && object.escaped == 0;
        let mut writes = Vec::new();
        if released.is_none() {
            if !is_untouched {
                let rest = if has_room { object.rest } else { Content::imprecise(base, 0, 0) };
                let whole = self.store(state, base, object, Cell::new(0, 0, rest, object.filled));
                writes.push(Store { bytes: None, ..whole });
            }
            let mut cells: Vec<_> =
                object.cells.iter().filter(|cell| has_room && cell.content != Content::Ambient).collect();
            cells.sort_by_key(|cell| cell.written);
            let (is_crowded, mut spans) = (cells.len() > self.executor.budget.summary.cells, FxHashSet::default());
            for &cell in cells {
                let is_plain = cell.content.value().is_none_or(|value| !self.executor.heap.is_tracked(value));
                let content = if is_crowded && is_plain {
                    Content::imprecise(base, 0, self.executor.heap.lasting_taint(&cell))
                } else {
                    cell.content
                };
                let store = self.store(state, base, object, Cell { content, ..cell });
                match (&store.data, writes.last_mut(), cell.content) {
                    (Data::Span { .. }, _, Content::Unknown(unknown)) if !spans.insert(unknown.version) => {}
                    (
                        Data::Unknown { .. },
                        Some(Store { bytes: Some((_, end)), data: Data::Unknown { .. }, field, .. }),
                        _,
                    ) if is_crowded && *end == cell.start => {
                        (*end, *field) = (cell.end, ANY);
                    }
                    _ => writes.push(store),
                }
            }
        }
        let text = text.map(|text| (text.start, self.left(state, text.end), text.unit));
        Change { object: self.expr(state, Value::of(base)), writes, text, released, escapes: false }
    }

    fn store(&mut self, state: &State, base: Term, object: &Object, cell: Cell) -> Store {
        let heap = &mut self.executor.heap;
        let is_stale = !heap.is_private(state, base)
            && heap.havocs.last(heap.epoch_of(state, base), heap.field_in(base, cell.field)).0.time
                > cell.written.max(object.escaped);
        let data = match cell.content {
            Content::Value { value, at, bytes, float: true } if value.constant().is_some() => {
                Data::Value { value: constant(value.offset), at, bytes, float: true }
            }
            Content::Value { value, at, bytes, float } => {
                let is_pointer = i64::from(bytes) == heap.word();
                let is_returned =
                    value == Value::ZERO && matches!(self.executor.trace.step(value.tag).what, What::Outcome { .. });
                let value = if is_returned {
                    self.failure(true)
                } else if is_pointer {
                    self.evidence(state, value)
                } else {
                    self.left(state, value)
                };
                Data::Value { value, at, bytes, float }
            }
            Content::Unknown(unknown)
                if (unknown.entry <= Entry::Likely || heap.is_unchanging(unknown.origin)) && cell.start < cell.end =>
            {
                Data::Copy(self.expr(state, Value::of(unknown.origin).plus(cell.start.wrapping_add(unknown.shift))))
            }
            Content::Unknown(unknown) => {
                let is_tainted = unknown.taint != 0;
                if unknown.entry != Entry::No {
                    heap.fates.insert((unknown.origin, Fate::Exposed));
                }
                let is_callers = |value| heap.terms.entry(value) == Entry::Exact;
                let span = heap.writes.get(&unknown.version).filter(|_| (unknown.origin, unknown.shift) == (base, 0));
                match span.copied().filter(|span| is_callers(span.offset) && is_callers(span.bytes)) {
                    Some(span) => {
                        let how = match span.how {
                            How::Fill(value, unit) if is_callers(value) => How::Fill(self.expr(state, value), unit),
                            How::Copy(from) if is_callers(from) => How::Copy(self.expr(state, from)),
                            _ => How::Unknown,
                        };
                        Data::Span {
                            offset: self.expr(state, span.offset),
                            bytes: self.expr(state, span.bytes),
                            how,
                            is_tainted,
                        }
                    }
                    None => Data::Unknown { is_tainted, is_imprecise: unknown.imprecise },
                }
            }
            Content::Uninitialised(_) if heap.is_private(state, base) => Data::Uninitialised,
            _ => Data::Unknown { is_tainted: false, is_imprecise: false },
        };
        Store { bytes: Some((cell.start, cell.end)), field: cell.field, data, is_stale }
    }

    /// What the path knows of the values that the summary names.
    fn add_facts(&mut self, case: &mut Case, state: &State) {
        let is_wanted = |names: &Self, term| {
            let terms = &names.executor.heap.terms;
            (names.is_named(term) || matches!(terms.kind(term), Kind::Parameter(_)))
                && Self::is_current(names.executor, state, Value::of(term))
                && terms
                    .parts(Value::of(term))
                    .iter()
                    .all(|part| !names.executor.heap.is_local(part.0) || state.object(part.0).is_some())
        };
        let (ranges, holes) = state.constraints.assumed();
        let made: Vec<_> = case.objects.iter().map(|change| change.object.atom).collect();
        let is_made = |names: &Self, expr: Expr| {
            let is_absent = |atom: u32| {
                matches!(names.summary.atoms[atom as usize].form, Form::Resource { .. }) && !made.contains(&atom)
            };
            !is_absent(expr.atom)
                && !matches!(&names.summary.atoms[expr.atom as usize].form, Form::Sum(parts) if parts.iter().any(|it| is_absent(it.atom)))
        };
        for &(term, range) in ranges {
            let value = is_wanted(self, term).then(|| self.expr(state, Value::of(term)));
            case.ranges.extend(value.filter(|&value| is_made(self, value)).map(|value| (value, range)));
        }
        for &(term, hole) in holes {
            let value = is_wanted(self, term).then(|| self.expr(state, Value::of(term)));
            case.holes.extend(value.filter(|&value| is_made(self, value)).map(|value| (value, hole)));
        }
    }

    /// Where there are too many, the objects that hold them stand for them.
    fn fates(&mut self) {
        let heap = &self.executor.heap;
        let (mut fates, most) = (heap.fates.clone(), self.executor.budget.summary.fates);
        for deepest in (0..self.executor.budget.access_path).rev().take_while(|_| heap.fates.len() > most) {
            let shorten = |(atom, fate): (Term, Fate)| match *heap.terms.kind(atom) {
                Kind::Load { base, .. } if heap.terms.traits(atom).depth > deepest => {
                    (base, if fate == Fate::Written { fate } else { Fate::Exposed })
                }
                _ => (atom, fate),
            };
            if fates.len() > most {
                fates = fates.into_iter().map(shorten).collect();
            }
        }
        // What the globals hold is within any callee's reach as it is.
        let root = |mut atom| {
            while let Kind::Load { base, .. } = *heap.terms.kind(atom) {
                atom = base;
            }
            atom
        };
        let (mut fates, mut seen) = (Vec::from_iter(fates), FxHashSet::default());
        fates.retain(|&(atom, fate)| seen.insert((heap.terms.shape(Value::of(atom)), fate)));
        fates.sort_by_key(|fate| heap.entity(root(fate.0)).is_some());
        fates.truncate(2 * most);
        for (atom, fate) in fates {
            let path = self.expr(&State::default(), Value::of(atom));
            self.summary.fates.push((path, fate));
        }
    }
}
