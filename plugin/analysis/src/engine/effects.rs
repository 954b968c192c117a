//! Applies models and summaries.

use super::Executor;
use super::access::Halt;
use super::call::Invocation;
use super::event::{Access, Event, Expected, Mode, Sink};
use super::summaries::Latent;
use crate::domain::{Entry, Guard, Kind, Operation, Range, Stamp, Traits, Value};
use crate::heap::object::FAR;
use crate::heap::{Exit, Role, State, Target, function_id};
use crate::models::{Domain, Effect, Expression, Family, Model, evaluate};
use crate::program::{EntityId, Footprint};
use crate::summary::Check;
use crate::trace::What;
use coretrace_ir::{Binary, Operand, Predicate, Scalar};

/// The name of the hidden storage that `__errno_location` gives.
pub const ERRNO: &str = "errno";

/// How many steps may lie between closing a standard descriptor and opening the one that takes its place.
const STEPS_TO_REOPEN: usize = 6;

/// One case of a model, being applied to one call.
pub struct Case<'c, 'a> {
    pub executor: &'c mut Executor<'a>,
    pub callee: EntityId,
    pub invocation: &'c Invocation<'c>,
    /// The bytes in a character.
    pub unit: i64,
    pub state: State,
    /// When outside input entered the strings that it has read. What it writes is then input too.
    pub taint: Stamp,
    throws: bool,
    /// The model has no other case.
    is_alone: bool,
    /// Its counts are in the elements of a class of the C++ library.
    pub is_contract: bool,
}

/// A value, and the operand of the call that it came from.
pub type Given = (Value, Operand);

impl<'c, 'a> Case<'c, 'a> {
    pub fn new(
        executor: &'c mut Executor<'a>,
        callee: EntityId,
        invocation: &'c Invocation,
        unit: i64,
        state: State,
    ) -> Self {
        Self { executor, callee, invocation, unit, state, taint: 0, throws: false, is_alone: true, is_contract: false }
    }

    pub fn access(&self, (pointer, operand): Given, bytes: Value, mode: Mode) -> Access {
        Access { by: Some(self.callee), ..Access::new(pointer, operand, bytes, mode) }
    }

    pub fn argument(&self, index: usize) -> Option<Given> {
        Some((*self.invocation.arguments.get(index)?, self.invocation.call.arguments[index].0))
    }
}

impl Executor<'_> {
    pub(super) fn apply(
        &mut self,
        model: &Model,
        callee: EntityId,
        invocation: &Invocation,
        mut state: State,
    ) -> Vec<Exit> {
        if state.objects.iter().any(|entry| self.heap.is_hidden(entry.0)) && !invocation.arguments.is_empty() {
            let errno = self.heap.hidden(ERRNO).term;
            if state.object(errno).is_some() {
                self.heap.havoc_object(&mut state, errno, false);
            }
        }
        let element = self.program.entities[callee].symbol.library.as_ref().filter(|_| model.is_contract);
        let unit = element
            .map_or(model.unit(&self.trace.body().module.target).into(), |it| it.arguments[0].size.max(1) as i64);
        let states = std::iter::repeat_n(state, model.cases.len());
        let exits = model.cases.iter().zip(states).filter_map(|(statements, state)| {
            let mut case = Case {
                is_alone: model.cases.len() == 1,
                is_contract: model.is_contract,
                ..Case::new(self, callee, invocation, unit, state)
            };
            let result = evaluate(&mut case, statements).ok()?;
            let Case { state, throws, .. } = case;
            let value = result.map_or_else(|| self.result_of(invocation), |given| given.0);
            Some(Exit { state, value: self.trace.stamped(value), throws, at: self.trace.here.location })
        });
        let mut exits: Vec<_> = exits.collect();
        if exits.len() > 1 {
            exits.iter_mut().for_each(|exit| exit.state.last_choice = self.trace.now());
        }
        exits
    }
}

impl Domain for Case<'_, '_> {
    type Value = Given;
    type Stop = Halt;

    fn count_step(&mut self) {
        self.executor.spent.steps += 1;
    }

    fn constant(&mut self, number: i64) -> Given {
        (Value::int(number), Operand::Unknown)
    }

    fn given(&mut self, index: u32) -> Given {
        let heap = &mut self.executor.heap;
        match (self.invocation.arguments.get(index as usize), self.invocation.call.arguments.get(index as usize)) {
            (Some(&value), Some(&(operand, Scalar::Int(bits)))) => {
                (heap.solver(&mut self.state).interpret(value, bits, true), operand)
            }
            (Some(&value), Some(&(operand, _))) => (value, operand),
            _ => (heap.unknown(Scalar::Pointer, false), Operand::Unknown),
        }
    }

    fn word(&self) -> i64 {
        self.executor.heap.word()
    }

    fn binary(&mut self, op: Binary, (a, name): Given, (b, _): Given) -> Given {
        let heap = &mut self.executor.heap;
        let value = match op {
            Binary::Add => heap.terms.add(a, b),
            Binary::Sub => heap.terms.subtract(a, b),
            _ => heap.solver(&mut self.state).binary(op, a, b, 64),
        };
        (value, name)
    }

    fn compare(&mut self, predicate: Predicate, a: Given, b: Given) -> Given {
        (self.executor.heap.compare(&mut self.state, predicate, a.0, b.0, 64), Operand::Unknown)
    }

    fn bind((value, _): Given) -> Given {
        (value, Operand::Unknown)
    }

    fn apply(&mut self, effect: Effect, first: Option<&Expression>, operands: &[Given]) -> Result<Given, Halt> {
        let value = match first {
            Some(Expression::Family(word)) if effect.concerns_contracts() => {
                self.fulfil(effect, &word.name, operands)?
            }
            _ if effect.concerns_contracts() => self.fulfil(effect, "", operands)?,
            Some(Expression::Family(name)) if matches!(effect, Effect::Hidden | Effect::Global) => {
                let own = self.executor.program.find(&name.name).filter(|_| effect == Effect::Global);
                own.map(|it| self.executor.heap.entity_address(it))
                    .unwrap_or_else(|| self.executor.heap.hidden(&name.name))
            }
            Some(Expression::Family(family)) => self.manage(effect, family, operands),
            Some(&Expression::Argument(index)) if effect == Effect::Format => self.print(index as usize)?,
            Some(&Expression::Argument(index)) if effect == Effect::Scan => {
                self.scan(index as usize, operands.get(1))?
            }
            Some(&Expression::Argument(index)) if effect == Effect::Use && self.is_pointer(index) => {
                self.reach(operands[0], Value::ZERO, Mode::Use)?;
                Value::ZERO
            }
            _ => self.value_of(effect, operands)?,
        };
        Ok((value, if effect == Effect::At { operands[0].1 } else { Operand::Unknown }))
    }
}

impl Case<'_, '_> {
    fn is_pointer(&self, index: u32) -> bool {
        self.invocation.call.arguments.get(index as usize).is_some_and(|argument| argument.1 == Scalar::Pointer)
    }

    /// The effects that give a value.
    fn value_of(&mut self, effect: Effect, operands: &[Given]) -> Result<Value, Halt> {
        let [a, b] = [0, 1].map(|index| operands.get(index).map_or(Value::ZERO, |given| given.0));
        let state = &mut self.state;
        Ok(match effect {
            Effect::Min => self.executor.heap.solver(state).least(a, b),
            Effect::At => self.element(a, b),
            Effect::Any if operands.is_empty() => self.executor.result_of(self.invocation),
            Effect::Any => self.number(operands, 0)?,
            Effect::Input => {
                let entered = self.executor.trace.mark();
                self.number(operands, entered)?
            }
            Effect::Parse => {
                // A number ends at the first other character, so the text needs no terminator.
                self.touch_memory(Effect::Read, &[operands[0], (Value::int(1), Operand::Unknown)])?;
                self.executor.heap.parsed(&self.state, a, self.executor.trace.result_traits())
            }
            Effect::Magnitude if a.constant().is_some() => Value::int(a.offset & i64::MAX),
            Effect::SquareRoot if a.constant().is_some() => {
                Value::int(f64::from_bits(a.offset as u64).sqrt().to_bits() as i64)
            }
            Effect::Pure | Effect::Magnitude | Effect::SquareRoot => {
                let traits = Traits { taint: 0, ..self.executor.trace.result_traits() };
                self.executor.heap.terms.atom(
                    Kind::Pure(function_id(&self.executor.program.entities[self.callee].symbol.name), a, b),
                    traits,
                )
            }
            Effect::Derive => {
                let function = function_id(&self.executor.program.entities[self.callee].symbol.name);
                self.executor.heap.operate(
                    state,
                    Operation::Derived(function),
                    [a, b],
                    self.executor.trace.result_traits(),
                )
            }
            Effect::TextInput => self
                .executor
                .heap
                .terms
                .fresh(Kind::Fresh, Traits { taint: self.executor.trace.mark(), ..Traits::OBJECT }),
            Effect::Unowned => {
                self.executor.heap.unowned.insert(a.term);
                a
            }
            Effect::Same => *self.executor.calls.answers.entry((self.callee, a)).or_insert(b),
            Effect::Block => {
                let role = Role::Borrowed(Family { name: "".into(), listed: true });
                let size = self.executor.check_size(state, a, operands[0].1, self.callee).then_some(a);
                let block = self.executor.heap.create(state, role, size, Traits::OBJECT, self.executor.trace.mark());
                self.executor.heap.havoc_object(state, block.term, false);
                block
            }
            Effect::FormatList => {
                let rest = operands.get(1).and_then(|list| self.executor.rest_of_list(state, list.0));
                let rest = rest.unwrap_or_else(|| self.executor.heap.unknown(Scalar::Pointer, false));
                self.executor.print_list(state, self.callee, operands[0], rest, self.unit)?
            }
            Effect::Object => self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT),
            Effect::Caught => {
                state.exception.take().unwrap_or_else(|| self.executor.heap.terms.fresh(Kind::Fresh, Traits::OBJECT))
            }
            Effect::Failure => {
                let taint = operands.first().and_then(|text| self.executor.heap.taint_in_string(state, text.0));
                let null = self
                    .executor
                    .heap
                    .terms
                    .fresh(Kind::Fresh, Traits { taint: taint.unwrap_or(0), ..Traits::POINTER });
                self.executor.heap.solver(state).assume(null, Range::exactly(0));
                null
            }
            Effect::Load => {
                let bytes = if operands.len() > 1 { b.offset.clamp(1, 8) } else { self.executor.heap.word() };
                let traits = if operands.len() > 1 {
                    Traits::within(Range::of_type(bytes as u8 * 8, true))
                } else {
                    Traits::POINTER
                };
                let target = self.reach(operands[0], Value::int(bytes), Mode::Read)?;
                let value = target.map(|target| self.executor.heap.load(&mut self.state, target, bytes, traits, false));
                value
                    .filter(|value| !value.is_uninitialised())
                    .unwrap_or_else(|| self.executor.heap.terms.fresh(Kind::Fresh, traits))
            }
            Effect::Peek => {
                let is_inside =
                    |target: &Target| target.offset.constant().is_some_and(|at| (0..target.limits.high).contains(&at));
                let target = self.executor.heap.target(state, a).filter(is_inside);
                let value = target.map(|target| {
                    self.executor.heap.load(state, target, self.executor.heap.word(), Traits::POINTER, false)
                });
                value.filter(|value| !value.is_uninitialised()).unwrap_or(Value::ZERO)
            }
            Effect::Length => {
                self.taint = self.taint.max(self.executor.heap.taint_in_string(&self.state, a).unwrap_or(0));
                let access = self.access(operands[0], Value::ZERO, Mode::Read);
                self.executor.measure(&mut self.state, access, self.unit, operands.get(1).map(|most| most.0))?
            }
            _ => {
                self.touch_memory(effect, operands)?;
                Value::ZERO
            }
        })
    }

    /// An unknown value of the call's type, or one between two bounds.
    fn number(&mut self, bounds: &[Given], taint: Stamp) -> Result<Value, Halt> {
        let state = &mut self.state;
        let &[(low, _), (high, _)] = bounds else {
            let traits = Traits { taint, ..self.executor.trace.result_traits() };
            return Ok(self.executor.heap.terms.fresh(Kind::Fresh, traits));
        };
        let range = Range::new(low.constant().unwrap_or(i64::MIN), high.constant().unwrap_or(i64::MAX));
        let number = self.executor.heap.terms.fresh(
            Kind::Fresh,
            Traits { taint, ..Traits::within(if range.is_empty() { Range::exactly(range.high) } else { range }) },
        );
        let mut solver = self.executor.heap.solver(state);
        for (small, large) in [(low, number), (number, high)].into_iter().filter(|_| !range.is_empty()) {
            let gap = solver.terms.subtract(large, small);
            // A size too large to be signed bounds nothing.
            if solver.range(large).high >= 0 || large == number {
                solver.assume(gap, Range::NATURAL);
            }
        }
        Ok(number)
    }

    pub(super) fn reach(&mut self, pointer: Given, bytes: Value, mode: Mode) -> Result<Option<Target>, Halt> {
        let access = self.access(pointer, bytes, mode);
        self.executor.reach(&mut self.state, access)
    }

    pub(super) fn check_sink(&mut self, sink: Sink, text: Given) {
        self.executor.check_sink(&self.state, sink, text, self.callee, self.unit);
    }

    /// Lets the callee write the variable or the member that a pointer is seen to lead to, or else the whole object.
    pub(super) fn forget(&mut self, (pointer, operand): Given) {
        let (Executor { heap, trace, .. }, state) = (&mut *self.executor, &mut self.state);
        match (heap.target(state, pointer), trace.body().extent(operand)) {
            (Some(target), Some(bytes)) => heap.forget_range(state, target, Value::int(bytes), 0, false),
            (Some(target), None) => heap.havoc_object(state, target.base, false),
            (None, _) => {}
        }
    }

    /// Ends the case unless the value can be other than zero.
    fn require(&mut self, value: Value, is_supposed: bool) -> Result<(), Halt> {
        let (executor, state) = (&mut *self.executor, &mut self.state);
        let condition = executor.heap.solver(state).is_zero(value).not();
        let (mut paths, mut is_tainted) = ([Guard::TRUE; 2], false);
        if condition.constant().is_none() {
            executor
                .heap
                .terms
                .visit_sources(value, &mut |atom| is_tainted |= executor.heap.terms.traits(atom).taint != 0);
            if is_supposed && !is_tainted {
                executor.heap.suspect(state, executor.trace.now());
            }
            if !self.is_alone || executor.heap.terms.entry(condition) != Entry::No {
                paths = executor.heap.meaning(condition, executor.test());
            }
        }
        if executor.assume(state, condition, true, paths) { Ok(()) } else { Err(Halt) }
    }

    /// A count of characters as bytes, unless it is one that no object has.
    fn counted(&mut self, (count, operand): Given) -> Value {
        if self.executor.check_size(&mut self.state, count, operand, self.callee) {
            self.executor.heap.terms.scale(count, self.unit)
        } else {
            self.executor
                .heap
                .terms
                .fresh(Kind::Fresh, Traits { imprecise: true, ..Traits::within(Range::new(1, FAR)) })
        }
    }

    pub(super) fn touch_memory(&mut self, effect: Effect, operands: &[Given]) -> Result<(), Halt> {
        match (effect, operands) {
            (Effect::Use, &[pointer]) if self.executor.heap.terms.traits(pointer.0.term).pointer => {
                self.reach(pointer, Value::ZERO, Mode::Use)?;
            }
            (Effect::Use, &[handle]) => {
                self.executor.is_dead(&self.state, self.access(handle, Value::ZERO, Mode::Use), handle.0.term, true);
                let latent = Latent {
                    check: Check::Handle,
                    values: [handle.0, Value::ZERO],
                    operand: handle.1,
                    by: Some(self.callee),
                };
                self.executor.defer(&self.state, latent);
            }
            (Effect::Read | Effect::Send, &[pointer, count]) => {
                let bytes = self.counted(count);
                let expected = if effect == Effect::Send { Expected::Complete } else { Expected::Initialised };
                let access = Access { expected, ..self.access(pointer, bytes, Mode::Read) };
                if let Some(target) = self.executor.reach(&mut self.state, access)? {
                    self.executor.check_initialised(&self.state, access, target);
                }
            }
            (Effect::Room | Effect::Write | Effect::Receive, &[pointer, count]) => {
                let bytes = self.counted(count);
                if let Some(target) = self.reach(pointer, bytes, Mode::Write)?.filter(|_| effect != Effect::Room) {
                    let taint = match effect {
                        Effect::Receive => self.executor.trace.mark(),
                        _ => self.taint,
                    };
                    self.executor.heap.havoc_range(&mut self.state, target, bytes, taint);
                }
            }
            (Effect::Fill, &[pointer, (value, _), count]) => {
                let bytes = self.counted(count);
                if let Some(target) = self.reach(pointer, bytes, Mode::Write)? {
                    self.executor.heap.fill(
                        &mut self.state,
                        target,
                        self.executor.trace.stamped(value),
                        self.unit,
                        bytes,
                    );
                }
            }
            (Effect::Copy, &[destination, source, count]) => {
                let bytes = self.counted(count);
                match (self.reach(destination, bytes, Mode::Write)?, self.reach(source, bytes, Mode::Read)?) {
                    (Some(to), Some(from)) => self.executor.heap.copy(&mut self.state, to, from, bytes),
                    (Some(to), None) => self.executor.heap.havoc_range(&mut self.state, to, bytes, 0),
                    (None, Some(from)) => self.executor.heap.expose(&mut self.state, from.base),
                    (None, None) => {}
                }
            }
            (Effect::Zero, &[(block, _)]) => {
                let everything = Value::int(FAR);
                self.executor.heap.fill(
                    &mut self.state,
                    self.executor.heap.start_of(block.term),
                    self.executor.trace.stamped(Value::ZERO),
                    1,
                    everything,
                );
            }
            (Effect::Replicate, &[(block, _), (source, _), (count, _)]) => {
                let bytes = self.executor.heap.terms.scale(count, self.unit);
                match self.executor.heap.target(&self.state, source).filter(|from| from.offset.offset.abs() < FAR) {
                    Some(from) => {
                        self.executor.heap.copy(&mut self.state, self.executor.heap.start_of(block.term), from, bytes)
                    }
                    None => self.executor.heap.havoc_object(&mut self.state, block.term, false),
                }
            }
            (Effect::Store, &[pointer, (value, _), ref size @ ..]) => {
                let room = self
                    .executor
                    .heap
                    .terms
                    .base(pointer.0)
                    .and_then(|base| self.executor.heap.size(base)?.constant())
                    .unwrap_or(FAR);
                let bytes = size.first().map_or(self.executor.heap.word().min(room), |size| size.0.offset).clamp(1, 8);
                let checked =
                    if size.is_empty() && !self.executor.heap.terms.traits(value.term).pointer { 1 } else { bytes };
                match self.reach(pointer, Value::int(checked), Mode::Write)? {
                    Some(target) => self.executor.heap.store(
                        &mut self.state,
                        target,
                        bytes,
                        self.executor.trace.stamped(value),
                        false,
                    ),
                    None => self.executor.heap.escape(&mut self.state, value),
                }
            }
            (Effect::Terminate, &[(pointer, _), (length, _)]) => {
                if let Some(target) = self.executor.heap.target(&self.state, pointer).filter(|target| {
                    self.executor.heap.range(&self.state, length).low < FAR / 8 && target.offset.offset.abs() < FAR
                }) {
                    self.executor.heap.terminate(&mut self.state, target, length, self.unit);
                }
            }
            _ => return self.steer(effect, operands),
        }
        Ok(())
    }

    /// The effects on what escapes, on sinks, and on the path itself.
    pub(super) fn steer(&mut self, effect: Effect, operands: &[Given]) -> Result<(), Halt> {
        let (value, operand) = operands.first().copied().unwrap_or((Value::ZERO, Operand::Unknown));
        let (base, by, state) = (self.executor.heap.terms.base(value), self.callee, &mut self.state);
        match effect {
            Effect::Keep => self.executor.heap.escape(state, value),
            Effect::Expose => base.into_iter().for_each(|base| self.executor.heap.expose(state, base)),
            Effect::Forget => self.forget(operands[0]),
            Effect::Clobber => self.executor.heap.havoc_all(state),
            Effect::Opaque => {
                let others = self
                    .invocation
                    .arguments
                    .iter()
                    .filter(|&&argument| operands.iter().all(|named| named.0 != argument));
                others.for_each(|&argument| self.executor.heap.escape(state, argument));
                self.executor.heap.havoc_all(state);
            }
            // A launcher is meant to run what the vector of arguments that it passes on names.
            Effect::Command
                if let Kind::Load { base: vector, .. } = *self.executor.heap.terms.kind(value.term)
                    && self
                        .invocation
                        .arguments
                        .iter()
                        .any(|&it| self.executor.heap.terms.base(it) == Some(vector))
                    && !self.executor.heap.is_local(vector) => {}
            Effect::Command => self.check_sink(Sink::Command, operands[0]),
            Effect::Shell
                if self
                    .executor
                    .heap
                    .known_string(state, value, 1)
                    .is_some_and(|flag| flag == b"-c".map(u32::from)) =>
            {
                self.check_sink(Sink::Command, operands[1]);
            }
            Effect::Shell => {}
            Effect::ScanList => {
                if let Some(rest) = self.executor.rest_of_list(state, operands[1].0) {
                    self.executor.heap.write_weakly(state, rest, &Footprint::ALL);
                }
            }
            Effect::StartList => self.executor.start_list(state, value),
            Effect::CopyList => {
                match (self.executor.heap.target(state, value), self.executor.heap.target(state, operands[1].0)) {
                    (Some(to), Some(from)) => {
                        let size = self.executor.list_layout().map_or(self.executor.heap.word(), |layout| layout.0);
                        self.executor.heap.copy(state, to, from, Value::int(size));
                    }
                    _ => self.forget(operands[0]),
                }
            }
            Effect::Sanitise => {
                self.executor.heap.solver(state).sanitise(value);
                self.executor.calls.inspect(&self.executor.heap.terms, value);
            }
            Effect::Attach => {
                self.executor.heap.escape(state, operands[1].0);
                self.executor.heap.attached.insert(value.term, operands[1].0);
            }
            Effect::TestPath => drop(self.executor.trace.record(state, What::PathTested(value, by))),
            Effect::UsePath => {
                let tested = self.executor.trace.path(state).find_map(|(stamp, step)| match step.what {
                    What::PathTested(path, tester) if path == value => Some((stamp, tester)),
                    _ => None,
                });
                if let Some((tested, tester)) = tested {
                    let taint = self.executor.heap.taint_in_string(state, value);
                    self.executor.announce(state, &Event::PathRaced { operand, tested, tester, by, taint });
                }
            }
            Effect::When | Effect::Suppose => return self.require(value, effect == Effect::Suppose),
            Effect::Starve => state.allocation_failure = true,
            Effect::Throw => {
                base.into_iter().for_each(|base| self.executor.heap.expose(state, base));
                // A handler of a thrown pointer gets that pointer, and not the place that holds it.
                let class = self.invocation.arguments.get(1).and_then(|it| self.executor.heap.entity(it.term));
                let is_pointer =
                    class.is_some_and(|it| self.executor.program.entities[it].symbol.name.starts_with("_ZTIP"));
                (self.throws, state.thrown) = (true, self.executor.trace.record(state, What::Thrown));
                state.exception = base.filter(|_| !is_pointer).map(Value::of);
            }
            _ => return Err(Halt),
        }
        Ok(())
    }

    /// The effects that take a family of resources.
    fn manage(&mut self, effect: Effect, family: &Family, operands: &[Given]) -> Value {
        let memory = Traits { range: Range::ADDRESS, ..Traits::POINTER };
        let (owned, traits) = (Role::Owned(family.clone()), self.executor.handle_traits());
        match (effect, operands) {
            (Effect::Allocate, &[(size, operand)]) => {
                let size = self
                    .executor
                    .check_size(&mut self.state, size, operand, self.callee)
                    .then(|| self.executor.heap.terms.scale(size, self.unit));
                self.executor.heap.create(&mut self.state, owned, size, memory, self.executor.trace.mark())
            }
            (Effect::Reallocate, &[old, size]) => {
                let new = self.manage(Effect::Allocate, family, &[size]);
                let from = self
                    .executor
                    .heap
                    .target(&self.state, old.0)
                    .filter(|from| self.executor.heap.is_held(&self.state, from.base));
                if let Some(from) = from {
                    match self.executor.heap.size(from.base).filter(|size| size.constant().is_some()) {
                        Some(bytes) => {
                            self.executor.heap.copy(&mut self.state, self.executor.heap.start_of(new.term), from, bytes)
                        }
                        None => [from.base, new.term]
                            .into_iter()
                            .for_each(|base| self.executor.heap.havoc_object(&mut self.state, base, false)),
                    }
                }
                self.executor.release(&mut self.state, family, old.0, old.1);
                self.executor.heap.solver(&mut self.state).assume(new, Range::at_least(1));
                new
            }
            // Anyone who has seen a counted object may hold a reference of their own.
            (Effect::Drop, &[(pointer, _)]) if !self.executor.heap.is_private(&self.state, pointer.term) => {
                self.executor.heap.escape(&mut self.state, pointer);
                Value::ZERO
            }
            (Effect::Release, &[(pointer, _), (size, _)])
                if pointer != Value::of(pointer.term) || self.executor.heap.size(pointer.term) != Some(size) =>
            {
                self.executor.heap.escape(&mut self.state, pointer);
                Value::ZERO
            }
            (Effect::KeepAll, _) => {
                let heap = &mut self.executor.heap;
                let mut bases: Vec<_> = self.state.objects.iter().map(|entry| entry.0).collect();
                bases.retain(|&base| heap.resource(base).is_some_and(|resource| resource.role == owned));
                bases.into_iter().for_each(|base| heap.escape(&mut self.state, Value::of(base)));
                Value::ZERO
            }
            (Effect::Release, &[(descriptor, Operand::Int(0..=2))])
                if !self.is_pointer(0) && descriptor.constant().is_some() =>
            {
                self.executor.trace.record(&mut self.state, What::Vacated);
                Value::ZERO
            }
            (Effect::Release | Effect::Drop, &[(pointer, operand), ..]) => {
                self.executor.release(&mut self.state, family, pointer, operand);
                Value::ZERO
            }
            (Effect::Borrow, _) => self.executor.heap.create(
                &mut self.state,
                Role::Borrowed(family.clone()),
                None,
                Traits::OBJECT,
                self.executor.trace.mark(),
            ),
            _ => {
                let handle =
                    self.executor.heap.create(&mut self.state, owned, None, traits, self.executor.trace.mark());
                let is_vacated = self
                    .executor
                    .trace
                    .path(&self.state)
                    .take(STEPS_TO_REOPEN)
                    .any(|step| matches!(step.1.what, What::Vacated));
                if !traits.pointer && is_vacated {
                    self.executor.heap.escape(&mut self.state, handle);
                }
                handle
            }
        }
    }
}
