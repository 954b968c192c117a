//! Whether an access is allowed: its pointer, its object's lifetime and its bounds.

use super::Executor;
use super::event::{Access, Bounds, Event, Expected, Grounds, Mode, Sink, Uninitialised};
use super::loops::Counter;
use super::summaries::Latent;
use crate::domain::{Constraints, Entry, Kind, LONGEST, Range, Reach, Solver, Stamp, Term, Value};
use crate::heap::object::{Cell, Content, FAR, Life, Object};
use crate::heap::{Heap, Region, Role, State, Target, View};
use crate::program::{ANY, EntityId};
use crate::summary::Check;
use crate::trace::Step;
use coretrace_ir::{Op, Operand, TypeKind};

/// Addresses below this are null plus an offset.
pub const NULL_PAGE: i64 = 4096;

/// The path cannot go on.
pub struct Halt;

impl Executor<'_> {
    /// Checks an access. Gives its place, or `None` where memory should be left alone.
    pub(super) fn access(&mut self, state: &mut State, access: Access) -> Result<Option<Target>, Halt> {
        let access = Access { pointer: self.heap.resolve(state, access.pointer), ..access };
        let Some(mut target) = self.heap.target(state, access.pointer) else {
            // Firmware has tables and registers at low addresses, which it writes as numbers.
            if access.pointer.constant().is_some_and(|address| (1 - NULL_PAGE..NULL_PAGE).contains(&address))
                && !matches!(self.trace.body().function.root(access.operand), Operand::Int(1..))
            {
                return Err(self.null_used(state, access, None));
            }
            return Ok(None);
        };
        let base = target.base;
        self.heap.consult(state, base);
        let is_tested = !self.heap.may_be_null(state, access.pointer);
        if self.heap.terms.traits(base).pointer && self.heap.terms.traits(base).range.low <= 0 {
            self.require_object(state, access, base)?;
        }
        if self.is_dead(state, access, base, true) {
            return Ok(None);
        }
        let is_inside = access.mode == Mode::Use || self.is_within_bounds(state, access, target);
        if is_inside && access.mode == Mode::Write {
            self.havoc_passed(state, target, access.bytes);
        }
        target.offset = self.heap.solver(state).simplify(target.offset);
        if !is_inside || target.offset.constant().is_some_and(|offset| !(-FAR..FAR).contains(&offset)) {
            return Ok(None);
        }
        self.check_ends(state, access, target);
        self.defer_access(state, access, target, is_tested);
        Ok((access.mode != Mode::Use).then_some(target))
    }

    /// The same for a library function, which does no harm with a null pointer if there is nothing to read or write.
    pub(super) fn reach(&mut self, state: &mut State, access: Access) -> Result<Option<Target>, Halt> {
        let may_be_empty = access.mode != Mode::Use && state.constraints.may_be(&self.heap.terms, access.bytes, 0);
        if may_be_empty
            && (access.bytes.constant().is_some() || self.heap.range(state, access.pointer).single().is_some())
        {
            return Ok(None);
        }
        let base = self.heap.terms.base(access.pointer).map(Value::of);
        let is_open = may_be_empty && base.is_some_and(|base| self.heap.terms.entry(base) != Entry::No);
        let before = is_open.then(|| state.constraints.clone());
        let target = self.access(state, access);
        before.into_iter().for_each(|constraints| state.constraints = constraints);
        target
    }

    fn defer_access(&mut self, state: &State, access: Access, target: Target, is_tested: bool) {
        let Access { pointer, operand, bytes, mode, mut expected, by } = access;
        if let Some(size) = self.heap.size(target.base) {
            let end = self.heap.terms.add(target.offset, bytes);
            let spare = self.heap.terms.subtract(size, end);
            let least = |value| state.constraints.tight_range(&self.heap.terms, value).low;
            let is_inside = least(target.offset) >= 0 && least(spare) >= 0 && least(bytes) >= 0;
            if mode == Mode::Use || is_inside && (pointer.tag == 0 || end.constant().is_some()) {
                return;
            }
            expected = Expected::Anything;
        } else if self.heap.terms.traits(target.base).entry == Entry::No {
            return;
        } else if self.may_have_written(state, target, bytes) {
            expected = Expected::Anything;
        }
        let latent = Latent { check: Check::Access(mode, expected), values: [pointer, bytes], operand, by };
        self.defer_tested(state, is_tested, latent);
    }

    /// Whether these bytes of the caller's may no longer be what the caller left there.
    pub(super) fn may_have_written(&mut self, state: &State, target: Target, bytes: Value) -> bool {
        let (start, end) = self.heap.extent(state, target, self.heap.range(state, bytes).high.max(1));
        let is_written = |object: &Object| object.read(start, end).iter().any(|cell| cell.content != Content::Ambient);
        // What a call was given, it may have filled in.
        let is_lent = state.kept != 0 || !self.heap.fates.is_empty();
        state.object(target.base).is_some_and(is_written)
            || is_lent && self.heap.havocs.last(state.epoch, ANY).1 != Entry::Exact
    }

    /// The offset into an object of the function's own that a loop is sure to come to.
    pub(super) fn in_last_iteration(&mut self, state: &State, Target { base, offset, .. }: Target) -> Option<i64> {
        if offset.constant().is_some() || !self.heap.is_local(base) {
            return None;
        }
        let last =
            Some(state.constraints.tight_range(&self.heap.terms, offset).high).filter(|it| (0..FAR).contains(it))?;
        let reach = self.heap.solver(&mut state.clone()).reaches(offset.plus(1 - last))?;
        matches!(self.grounds(state, reach, 0)?, Grounds::LastIteration { sure: true, .. }).then_some(last)
    }

    /// Checks that bytes which a library function reads, or sends out of the program, have been set.
    pub(super) fn check_initialised(&mut self, state: &State, access: Access, target: Target) {
        let (Some(start), object) = (target.offset.constant(), target.base) else { return };
        let length = self.heap.range(state, access.bytes).low.clamp(0, target.limits.high.saturating_sub(start).max(0));
        let cells = self.heap.cells(state, target, start, start + length);
        let event = match cells.iter().find(|cell| cell.content.uninitialised_since().is_some()) {
            Some(&Cell { content: Content::Uninitialised(since), start, end, .. })
                if access.expected == Expected::Complete =>
            {
                Event::UninitialisedSent { access, object, bytes: Range::new(start, end - 1), since }
            }
            Some(&Cell { content: Content::Uninitialised(since), .. }) if cells.len() == 1 => {
                Event::UninitialisedRead { what: Uninitialised::Memory { object, access }, since }
            }
            _ => return,
        };
        self.announce(state, &event);
    }

    /// Checks a string that goes to a shell, or is taken as a format.
    pub(super) fn check_sink(
        &mut self,
        state: &State,
        sink: Sink,
        (text, operand): (Value, Operand),
        by: EntityId,
        unit: i64,
    ) {
        let taint = self.heap.taint_in_string(state, text);
        let is_literal = |heap: &mut Heap| heap.known_string(state, text, unit).is_some() || text == Value::ZERO;
        if taint.is_some() || self.options.advice && self.trace.here.frame == 0 && !is_literal(&mut self.heap) {
            self.announce(state, &Event::Reaches { sink, operand, by, taint });
        } else if self
            .heap
            .target(state, text)
            .is_some_and(|target| self.heap.entry_of_text(state, target) <= Entry::Likely)
        {
            self.defer(
                state,
                Latent { check: Check::Sink(sink), values: [text, Value::int(unit)], operand, by: Some(by) },
            );
        }
    }

    pub(super) fn is_dead(&mut self, state: &State, access: Access, object: Term, certain: bool) -> bool {
        let (since, out_of_scope) = match state.object(object).map(|object| object.life) {
            Some(Life::Released(since)) => (since, false),
            Some(Life::OutOfScope(since)) => (since, true),
            _ => return false,
        };
        if self.heap.is_held(state, object) {
            self.announce(state, &Event::Dead { access, object, since, out_of_scope, certain });
        }
        true
    }

    fn is_within_bounds(&mut self, state: &mut State, access: Access, target: Target) -> bool {
        let size = self.heap.size(target.base);
        let is_plainly_inside =
            |offset: Value, size: Value| match (offset.constant(), access.bytes.constant(), size.constant()) {
                (Some(offset), Some(bytes), Some(size)) => {
                    offset >= 0 && bytes >= 0 && offset.saturating_add(bytes) <= size
                }
                _ => access.bytes == Value::ZERO,
            };
        if let Some(size) =
            size.filter(|&size| !is_plainly_inside(target.offset, size) && self.heap.range(state, size).high >= 0)
            && !self.check_bounds(state, access, target.base, target.offset, size, None)
        {
            return false;
        }
        let Some((view, bytes)) = self.heap.view_of(access.pointer) else { return true };
        let (offset, size) = (self.heap.terms.subtract(access.pointer, view.start), Value::int(bytes));
        if !is_plainly_inside(offset, size) {
            self.check_bounds(state, access, target.base, offset, size, Some(view));
        }
        true
    }

    /// Returns false if the access misses the object altogether.
    fn check_bounds(
        &mut self,
        state: &mut State,
        access: Access,
        object: Term,
        offset: Value,
        size: Value,
        view: Option<View>,
    ) -> bool {
        let end = self.heap.terms.add(offset, access.bytes);
        let sides = [(false, self.heap.terms.subtract(end, size)), (true, self.heap.terms.scale(offset, -1))];
        for (before_start, excess) in sides.into_iter().take(if view.is_some() && access.by.is_some() { 1 } else { 2 })
        {
            let room = size.constant().filter(|_| !before_start && access.mode == Mode::Write && access.by.is_none());
            let copied = || {
                Some(Reach {
                    amount: LONGEST,
                    taint: Some(self.driven_by_input(state, offset, room?)?),
                    ..Reach::default()
                })
            };
            let Some(mut reach) = copied().or_else(|| self.heap.solver(state).reaches(excess)) else { continue };
            // A loop that outruns the size by more, the larger that is, needs no test to say how large.
            let outruns = !before_start && reach.counter.is_some() && !reach.pushed && !reach.upper_limit;
            reach.guarded = reach.guarded.filter(|&atom| !(outruns && size.term == atom));
            // A size that was read before a call is not known to differ from the same field read after it.
            if (reach.guarded.is_some() || reach.taint.is_some()) && self.heap.is_stale(state, size) {
                continue;
            }
            // How far a walk through a string goes depends on its characters, and so on its length.
            let has_text = self.heap.settled(state, object).is_some_and(|it| it.text.is_some());
            if has_text
                && size.constant().is_none()
                && access.by.is_none()
                && !self.tested_bytes(state, access.pointer).is_empty()
            {
                continue;
            }
            // A block is often sized by one walk and filled by another, and then neither finds anything.
            let made = self.heap.began(object);
            if size == Value::ZERO
                && self.trace.path(state).take_while(|step| step.0 > made).any(|step| self.guesses_iterations(step.1))
            {
                continue;
            }
            let element = match view {
                Some(view) => Some(view.element),
                None => self.heap.element_size(object).or(access.bytes.constant().filter(|_| access.by.is_none())),
            };
            let Some(grounds) = self.grounds(state, reach, self.since_computed(access, object)) else { continue };
            // A test that is not about the index says little of a size that is not known.
            let is_off_by_one =
                reach.pushed && !before_start && end.constant().is_none() && reach.amount <= element.unwrap_or(1);
            if matches!(grounds, Grounds::Guard(_)) && size.constant().is_none() && !is_off_by_one {
                continue;
            }
            let field = view.map(|view| self.trace.name_at(self.trace.step(view.made).site).unwrap_or_default());
            let wrong_type = !before_start && view.is_none() && self.is_of_another_type(access, object, offset);
            let bounds = Bounds {
                access,
                object,
                field,
                size,
                element,
                before_start,
                excess: reach.amount,
                grounds,
                wrong_type,
            };
            self.announce_where(state, excess, &Event::OutOfBounds(bounds));
            return access.by.is_some() && !before_start || offset.constant().is_none();
        }
        true
    }

    /// Since when the path must be free of doubt for a constant address to be believed.
    fn since_computed(&self, access: Access, object: Term) -> Stamp {
        let function = self.trace.body().function;
        let mut operand = access.operand;
        while let Operand::Inst(inst) = operand {
            match function.insts[inst].op {
                Op::Field { base, .. } | Op::Element { base, index: Operand::Int(_), .. } => operand = base,
                _ => break,
            }
        }
        if matches!(operand, Operand::Slot(_) | Operand::Symbol(..)) {
            access.bytes.tag
        } else {
            let chosen =
                self.heap.size(object).and_then(|size| size.constant().and(Some(size.tag))).filter(|&tag| tag != 0);
            chosen.unwrap_or(self.heap.began(object))
        }
    }

    /// Turns the solver's reasons into the path's, or rejects them.
    pub(super) fn grounds(&mut self, state: &State, reach: Reach, certain_since: Stamp) -> Option<Grounds> {
        if let Some(atom) = reach.guarded {
            let is_written = |step: &Step| step.site.inst.is_none() && !self.trace.is_loop_guard(step);
            let tests = self.trace.path(state).filter_map(|(stamp, step)| {
                Some((stamp, Some(step.site).filter(|_| is_written(step)), step.assumption()?))
            });
            let tests: Vec<_> = tests.filter(|test| self.heap.terms.mentions(test.2.0, atom)).collect();
            for &(stamp, site, (condition, truth)) in &tests {
                let sets_limit = self.sets_limit(state, condition, truth, atom, reach.upper_limit);
                if sets_limit && site.is_some_and(|site| self.trace.is_active(site) && !self.trace.in_system_code(site))
                {
                    return Some(Grounds::Guard(stamp));
                }
            }
            if reach.pushed
                || reach.counter.is_some()
                || !tests.is_empty()
                || state.constraints.is_imprecise(&self.heap.terms, Value::of(atom))
            {
                return None;
            }
        }
        let counter = reach.counter.map(|counter| self.loops[&counter]);
        Some(match (reach.taint, counter) {
            // How far a search through data goes depends on that data, and so on its length.
            (Some(_), Some(Counter { sure: false, .. })) => return None,
            (Some(entered), _) => Grounds::Taint(entered),
            (_, Some(counter)) => Grounds::LastIteration { since: counter.since, sure: counter.sure },
            _ => Grounds::Certain(certain_since),
        })
    }

    /// Whether the step decides a loop whose bound is not a constant.
    pub(super) fn guesses_iterations(&self, step: &Step) -> bool {
        let mut is_open = false;
        if let Some((condition, _)) = step.assumption().filter(|_| self.trace.is_loop_guard(step)) {
            self.heap.terms.visit_sources(condition, &mut |atom| {
                is_open |= *self.heap.terms.kind(atom) != Kind::Counter && self.heap.terms.operands(atom).is_empty()
            });
        }
        is_open
    }

    /// Whether this one test is what keeps the atom from going further.
    fn sets_limit(&mut self, state: &State, condition: Value, truth: bool, atom: Term, upwards: bool) -> bool {
        let mut has_counter = false;
        self.heap
            .terms
            .visit_sources(condition, &mut |source| has_counter |= *self.heap.terms.kind(source) == Kind::Counter);
        let is_equality = matches!(self.heap.terms.kind(condition.term), Kind::IsZero(_));
        if has_counter || is_equality && self.heap.range(state, Value::of(atom)).single().is_none() {
            return false;
        }
        // Being below something as an unsigned number also keeps a sum from wrapping, which nobody meant to test.
        if let Kind::IsBelow(a, b) = *self.heap.terms.kind(condition.term)
            && !upwards
            && self.heap.terms.mentions(if truth == (condition.scale > 0) { a } else { b }, atom)
        {
            return false;
        }
        // That a size or an index is not negative is seldom a statement that it can be zero.
        let is_floor = !upwards && self.heap.range(state, Value::of(atom)).low == 0 && !is_equality;
        let mut alone = Constraints::default();
        Solver { terms: &mut self.heap.terms, constraints: &mut alone }.assume_truth(condition, truth);
        let (by_itself, on_path) =
            (alone.range(&self.heap.terms, Value::of(atom)), self.heap.range(state, Value::of(atom)));
        let unconstrained = self.heap.terms.traits(atom).range;
        let end = |range: Range| if upwards { range.high } else { range.low };
        alone.is_held_back(&self.heap.terms, atom, upwards)
            || !is_floor && end(by_itself) == end(on_path) && end(on_path) != end(unconstrained)
    }

    fn is_of_another_type(&self, access: Access, object: Term, offset: Value) -> bool {
        let Some((module, ty)) = self.heap.declared_type(object).filter(|_| access.by.is_none()) else { return false };
        let body = self.trace.body();
        let viewed_as = match access.operand {
            Operand::Inst(inst) => match body.function.insts[inst].op {
                Op::Field { ty, index, .. } => {
                    body.module.field(ty, index).map(|field| (&body.module.types[ty], field.offset))
                }
                _ => None,
            },
            _ => None,
        };
        match (&module.types[ty].kind, viewed_as) {
            (TypeKind::Array { .. }, _) => false,
            (_, Some((view, field))) => view.size > module.types[ty].size && offset == Value::int(field as i64),
            _ => offset == Value::ZERO,
        }
    }

    /// Whether the C++ library made the object for its own use.
    pub fn belongs_to_library(&self, object: Term) -> bool {
        match () {
            _ if let Some(local) = self.heap.local(object) => local.body.system,
            _ if self.heap.resource(object).is_some_and(|it| it.role == Role::Bundle) => true,
            _ => self
                .birthplace(object)
                .map_or(self.heap.region(object) == Region::Unknown, |site| self.trace.in_system_code(site)),
        }
    }
}
