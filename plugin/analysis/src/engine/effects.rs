//! Applies models and summaries.

use super::Engine;
use super::access::Halt;
use super::call::Invocation;
use super::event::{Access, Event, Mode, Sink, Unset};
use super::memory::Target;
use super::object::{Cell, Content, FAR};
use super::resource::Role;
use super::state::{Exit, State};
use super::trace::What;
use crate::domain::{Kind, Range, Stamp, Traits, Value};
use crate::models::{Effect, Expression, Family, Model};
use crate::program::EntityId;
use coretrace_ir::{Binary, Operand, Predicate, Scalar};
use smallvec::SmallVec;

/// One case of a model, being applied to one call.
pub struct Case<'c> {
    pub callee: EntityId,
    pub invocation: &'c Invocation<'c>,
    /// The bytes in a character.
    pub unit: i64,
    pub state: State,
    /// When outside input entered the strings that it has read. What it writes is then input too.
    pub input: Stamp,
    locals: Vec<Value>,
    result: Option<Value>,
    throws: bool,
}

/// A value, and the operand of the call that it came from.
pub type Given = (Value, Operand);

impl Case<'_> {
    pub fn access(&self, (pointer, operand): Given, bytes: Value, mode: Mode) -> Access {
        Access { pointer, operand, bytes, mode, by: Some(self.callee) }
    }

    pub fn argument(&self, index: usize) -> Option<Given> {
        Some((*self.invocation.arguments.get(index)?, self.invocation.call.arguments[index].0))
    }
}

impl Engine<'_> {
    pub(super) fn apply(
        &mut self,
        model: &Model,
        callee: EntityId,
        invocation: &Invocation,
        state: State,
    ) -> Vec<Exit> {
        let unit = model.unit(&self.body().module.target).into();
        let states = std::iter::repeat_n(state, model.cases.len());
        let exits = model.cases.iter().zip(states).filter_map(|(statements, state)| {
            let mut case =
                Case { callee, invocation, unit, state, input: 0, locals: Vec::new(), result: None, throws: false };
            for statement in statements {
                self.spent.steps += 1;
                let value = self.compute(&mut case, &statement.expression).ok()?.0;
                case.locals.extend(statement.binds.then_some(value));
            }
            let value = case.result.unwrap_or_else(|| self.result_of(invocation));
            Some(Exit { state: case.state, value: self.stamped(value), throws: case.throws, at: self.here.location })
        });
        let mut exits: Vec<_> = exits.collect();
        if exits.len() > 1 {
            exits.iter_mut().for_each(|exit| exit.state.last_choice = self.now());
        }
        exits
    }

    fn compute(&mut self, case: &mut Case, expression: &Expression) -> Result<Given, Halt> {
        Ok(match expression {
            &Expression::Int(value) => (Value::int(value), Operand::Unknown),
            &Expression::Local(index) => (case.locals[index as usize], Operand::Unknown),
            Expression::Family(_) => (Value::ZERO, Operand::Unknown),
            &Expression::Argument(index) => match case.invocation.call.arguments.get(index as usize) {
                Some(&(operand, Scalar::Int(bits))) => (
                    self.solver(&mut case.state).interpret(case.invocation.arguments[index as usize], bits, true),
                    operand,
                ),
                _ => case
                    .argument(index as usize)
                    .unwrap_or_else(|| (self.unknown(Scalar::Pointer, false), Operand::Unknown)),
            },
            Expression::Apply(effect, expressions) => {
                let operands: SmallVec<[Given; 3]> =
                    expressions.iter().map(|inner| self.compute(case, inner)).collect::<Result<_, _>>()?;
                let value = match expressions.first() {
                    Some(Expression::Family(family)) => self.manage(case, *effect, family, &operands[1..]),
                    Some(&Expression::Argument(index)) if *effect == Effect::Format => {
                        self.print(case, index as usize)?
                    }
                    Some(&Expression::Argument(index)) if *effect == Effect::Scan => {
                        self.scan(case, index as usize, operands.get(1))?
                    }
                    _ => self.value_of(case, *effect, &operands)?,
                };
                let keeps_name = matches!(effect, Effect::At | Effect::Add | Effect::Subtract | Effect::Multiply);
                (value, if keeps_name { operands[0].1 } else { Operand::Unknown })
            }
        })
    }

    /// The effects that give a value.
    fn value_of(&mut self, case: &mut Case, effect: Effect, operands: &[Given]) -> Result<Value, Halt> {
        let [a, b] = [0, 1].map(|index| operands.get(index).map_or(Value::ZERO, |given| given.0));
        let state = &mut case.state;
        Ok(match effect {
            Effect::Add => self.terms.add(a, b),
            Effect::Subtract => self.terms.subtract(a, b),
            Effect::Multiply => self.solver(state).binary(Binary::Mul, a, b, 64),
            Effect::Equal => self.compare(state, Predicate::Eq, a, b, 64),
            Effect::NotEqual => self.compare(state, Predicate::Ne, a, b, 64),
            Effect::Less => self.compare(state, Predicate::SLt, a, b, 64),
            Effect::AtMost => self.compare(state, Predicate::SLe, a, b, 64),
            Effect::Word => Value::int(self.word()),
            Effect::Min => self.least(state, a, b),
            Effect::At => self.terms.add_scaled(a, b, case.unit),
            Effect::Any if operands.is_empty() => self.result_of(case.invocation),
            Effect::Any => self.number(state, operands, 0)?,
            Effect::Input => {
                let entered = self.mark();
                self.number(state, operands, entered)?
            }
            Effect::Parse => {
                let entered = self.input_in_string(state, a).unwrap_or(0);
                // A number ends at the first other character, so the text needs no terminator.
                self.touch_memory(case, Effect::Read, &[operands[0], (Value::int(1), Operand::Unknown)])?;
                self.number(&mut case.state, &[], entered)?
            }
            Effect::Magnitude if a.constant().is_some() => Value::int(a.offset & i64::MAX),
            Effect::SquareRoot if a.constant().is_some() => {
                Value::int(f64::from_bits(a.offset as u64).sqrt().to_bits() as i64)
            }
            Effect::Pure | Effect::Magnitude | Effect::SquareRoot => {
                let traits = Traits { input: 0, ..self.result_traits() };
                self.terms.atom(Kind::Pure(case.callee.0, a, b), traits)
            }
            Effect::Object => self.terms.fresh(Kind::Fresh, Traits::OBJECT),
            Effect::Caught => state.exception.take().unwrap_or_else(|| self.terms.fresh(Kind::Fresh, Traits::OBJECT)),
            Effect::Failure => self.failure(state),
            Effect::Load => {
                let bytes = if operands.len() > 1 { b.offset.clamp(1, 8) } else { self.word() };
                let traits = if operands.len() > 1 {
                    Traits::within(Range::of_type(bytes as u8 * 8, true))
                } else {
                    Traits::POINTER
                };
                let target = self.reach(case, operands[0], Value::int(bytes), Mode::Read)?;
                let value = target.map(|target| self.load(&mut case.state, target, bytes, traits, false));
                value.filter(|value| !value.is_unset()).unwrap_or_else(|| self.terms.fresh(Kind::Fresh, traits))
            }
            Effect::Peek => {
                let is_inside =
                    |target: &Target| target.offset.constant().is_some_and(|at| (0..target.limits.high).contains(&at));
                let target = self.target(state, a).filter(is_inside);
                let value = target.map(|target| self.load(state, target, self.word(), Traits::POINTER, false));
                value.filter(|value| !value.is_unset()).unwrap_or(Value::ZERO)
            }
            Effect::Length => {
                case.input = case.input.max(self.input_in_string(&case.state, a).unwrap_or(0));
                let access = case.access(operands[0], Value::ZERO, Mode::Read);
                self.measure(&mut case.state, access, case.unit, operands.get(1).map(|most| most.0))?
            }
            _ => {
                self.touch_memory(case, effect, operands)?;
                Value::ZERO
            }
        })
    }

    /// An unknown value of the call's type, or one between two bounds.
    fn number(&mut self, state: &mut State, bounds: &[Given], input: Stamp) -> Result<Value, Halt> {
        let &[(low, _), (high, _)] = bounds else {
            let traits = Traits { input, ..self.result_traits() };
            return Ok(self.terms.fresh(Kind::Fresh, traits));
        };
        let range = Range::new(low.constant().unwrap_or(i64::MIN), high.constant().unwrap_or(i64::MAX));
        let number = self.terms.fresh(
            Kind::Fresh,
            Traits { input, ..Traits::within(if range.is_empty() { Range::exactly(range.high) } else { range }) },
        );
        let mut solver = self.solver(state);
        for (small, large) in [(low, number), (number, high)].into_iter().filter(|_| !range.is_empty()) {
            let gap = solver.terms.subtract(large, small);
            // A size too large to be signed bounds nothing.
            if solver.range(large).high >= 0 || large == number {
                solver.assume(gap, Range::NATURAL);
            }
        }
        Ok(number)
    }

    pub(super) fn reach(
        &mut self,
        case: &mut Case,
        pointer: Given,
        bytes: Value,
        mode: Mode,
    ) -> Result<Option<Target>, Halt> {
        // With nothing to read or write, even a null pointer does no harm.
        let may_be_empty = case.state.constraints.may_be(&self.terms, bytes, 0);
        if mode != Mode::Use
            && may_be_empty
            && (bytes.constant().is_some() || self.range(&case.state, pointer.0).single().is_some())
        {
            return Ok(None);
        }
        let access = case.access(pointer, bytes, mode);
        self.access(&mut case.state, access)
    }

    /// A count of characters as bytes, unless it is one that no object has.
    fn counted(&mut self, case: &mut Case, (count, operand): Given) -> Value {
        if self.check_size(&mut case.state, count, operand, case.callee) {
            self.terms.scale(count, case.unit)
        } else {
            self.terms.fresh(Kind::Fresh, Traits { blurred: true, ..Traits::within(Range::new(1, FAR)) })
        }
    }

    fn touch_memory(&mut self, case: &mut Case, effect: Effect, operands: &[Given]) -> Result<(), Halt> {
        match (effect, operands) {
            (Effect::Use, &[pointer])
                if self.terms.traits(pointer.0.term).pointer || self.is_pointer(case, pointer.1) =>
            {
                self.reach(case, pointer, Value::ZERO, Mode::Use)?;
            }
            (Effect::Use, &[handle]) => {
                self.is_dead(&case.state, case.access(handle, Value::ZERO, Mode::Use), handle.0.term, true);
            }
            (Effect::Read | Effect::Send, &[pointer, count]) => {
                let bytes = self.counted(case, count);
                if let Some(target) = self.reach(case, pointer, bytes, Mode::Read)? {
                    self.check_set(case, case.access(pointer, bytes, Mode::Read), target, effect == Effect::Send);
                }
            }
            (Effect::Room | Effect::Write | Effect::Receive, &[pointer, count]) => {
                let bytes = self.counted(case, count);
                if let Some(target) = self.reach(case, pointer, bytes, Mode::Write)?.filter(|_| effect != Effect::Room)
                {
                    let input = match effect {
                        Effect::Receive => self.mark(),
                        _ => case.input,
                    };
                    self.scribble(&mut case.state, target, bytes, input);
                }
            }
            (Effect::Fill, &[pointer, (value, _), count]) => {
                let bytes = self.counted(case, count);
                if let Some(target) = self.reach(case, pointer, bytes, Mode::Write)? {
                    self.fill(&mut case.state, target, value, case.unit, bytes);
                }
            }
            (Effect::Copy, &[destination, source, count]) => {
                let bytes = self.counted(case, count);
                match (self.reach(case, destination, bytes, Mode::Write)?, self.reach(case, source, bytes, Mode::Read)?)
                {
                    (Some(to), Some(from)) => self.copy(&mut case.state, to, from, bytes),
                    (Some(to), None) => self.scribble(&mut case.state, to, bytes, 0),
                    (None, Some(from)) => self.expose(&mut case.state, from.base),
                    (None, None) => {}
                }
            }
            (Effect::Zero, &[(block, _)]) => {
                let everything = Value::int(FAR);
                self.fill(&mut case.state, self.start_of(block.term), Value::ZERO, 1, everything);
            }
            (Effect::Replicate, &[(block, _), (source, _), (count, _)]) => {
                let bytes = self.terms.scale(count, case.unit);
                match self.target(&case.state, source).filter(|from| from.offset.offset.abs() < FAR) {
                    Some(from) => self.copy(&mut case.state, self.start_of(block.term), from, bytes),
                    None => self.forget(&mut case.state, block.term, false),
                }
            }
            (Effect::Store, &[pointer, (value, _), ref size @ ..]) => {
                let room = self.terms.base(pointer.0).and_then(|base| self.size(base)?.constant()).unwrap_or(FAR);
                let bytes = size.first().map_or(self.word().min(room), |size| size.0.offset).clamp(1, 8);
                let checked = if size.is_empty() && !self.terms.traits(value.term).pointer { 1 } else { bytes };
                match self.reach(case, pointer, Value::int(checked), Mode::Write)? {
                    Some(target) => self.store(&mut case.state, target, bytes, value, false),
                    None => self.share(&mut case.state, value),
                }
            }
            (Effect::Terminate, &[(pointer, _), (length, _)]) => {
                if let Some(target) = self
                    .target(&case.state, pointer)
                    .filter(|target| self.range(&case.state, length).low < FAR / 8 && target.offset.offset.abs() < FAR)
                {
                    self.terminate(&mut case.state, target, length, case.unit);
                }
            }
            _ => return self.steer(case, effect, operands),
        }
        Ok(())
    }

    fn is_pointer(&self, case: &Case, operand: Operand) -> bool {
        case.invocation.call.arguments.contains(&(operand, Scalar::Pointer))
    }

    /// Checks that bytes which a function reads, or sends out of the program, have been set.
    fn check_set(&mut self, case: &Case, access: Access, target: Target, is_sent: bool) {
        let (Some(start), object) = (target.offset.constant(), target.base) else { return };
        let length =
            self.range(&case.state, access.bytes).low.clamp(0, target.limits.high.saturating_sub(start).max(0));
        let cells = self.cells(&case.state, object, start, start + length);
        match cells.iter().find(|cell| cell.content.unset_since().is_some()) {
            Some(&Cell { content: Content::Unset(since), start, end, .. }) if is_sent => {
                self.announce(
                    &case.state,
                    &Event::UnsetSent { access, object, bytes: Range::new(start, end - 1), since },
                );
            }
            Some(&Cell { content: Content::Unset(since), .. }) if cells.len() == 1 => {
                self.announce(&case.state, &Event::UnsetRead { what: Unset::Memory { object, access }, since });
            }
            _ => {}
        }
    }

    /// The effects on what escapes, on sinks, and on the path itself.
    fn steer(&mut self, case: &mut Case, effect: Effect, operands: &[Given]) -> Result<(), Halt> {
        let (value, operand) = operands.first().copied().unwrap_or((Value::ZERO, Operand::Unknown));
        let (base, by, state) = (self.terms.base(value), case.callee, &mut case.state);
        match effect {
            Effect::Keep => self.share(state, value),
            Effect::Expose => base.into_iter().for_each(|base| self.expose(state, base)),
            Effect::Forget => base.into_iter().for_each(|base| self.forget(state, base, false)),
            Effect::Clobber => self.clobber(state),
            Effect::Opaque => {
                let others = case
                    .invocation
                    .arguments
                    .iter()
                    .filter(|&&argument| operands.iter().all(|named| named.0 != argument));
                others.for_each(|&argument| self.surrender(state, argument));
                self.clobber(state);
            }
            Effect::Command => self.check_sink(case, Sink::Command, operands[0]),
            Effect::Shell if self.known_string(state, value, 1).is_some_and(|flag| flag == b"-c".map(u32::from)) => {
                self.check_sink(case, Sink::Command, operands[1]);
            }
            Effect::Shell => {}
            Effect::FormatList => {
                self.check_sink(case, Sink::Format, operands[0]);
                let access = case.access(operands[0], Value::ZERO, Mode::Read);
                self.measure(&mut case.state, access, case.unit, None)?;
            }
            Effect::TestPath => drop(self.record(state, What::PathTested(value, by))),
            Effect::UsePath => {
                let tested = self.steps(state).find_map(|(stamp, step)| match step.what {
                    What::PathTested(path, tester) if path == value => Some((stamp, tester)),
                    _ => None,
                });
                if let Some((tested, tester)) = tested {
                    let input = self.input_in_string(state, value);
                    self.announce(state, &Event::PathRaced { operand, tested, tester, by, input });
                }
            }
            Effect::When | Effect::Suppose => {
                let is_open = self.range(state, value).single().is_none();
                let mut has_input = false;
                self.terms.visit_sources(value, &mut |atom| has_input |= self.terms.traits(atom).input != 0);
                if is_open
                    && (effect == Effect::Suppose && !has_input || state.constraints.is_blurred(&self.terms, value))
                {
                    state.distrust(self.now());
                }
                if !self.solver(state).assume_not(value, 0) {
                    return Err(Halt);
                }
                if let (true, Kind::IsZero(tested)) = (is_open, *self.terms.kind(value.term)) {
                    self.distrust_if_null(state, tested);
                }
            }
            Effect::Starve => state.starve(self.here.activation != 0 || self.program.model(by).is_none()),
            Effect::Return => case.result = Some(value),
            Effect::Throw => {
                base.into_iter().for_each(|base| self.expose(state, base));
                (case.throws, state.thrown, state.exception) =
                    (true, self.record(state, What::Thrown), base.map(Value::of));
            }
            _ => return Err(Halt),
        }
        Ok(())
    }

    pub(super) fn check_sink(&mut self, case: &mut Case, sink: Sink, (text, operand): Given) {
        let input = self.input_in_string(&case.state, text);
        let is_literal =
            |engine: &mut Self| engine.known_string(&case.state, text, case.unit).is_some() || text == Value::ZERO;
        if input.is_some() || self.options.advice && self.here.activation == 0 && !is_literal(self) {
            self.announce(&case.state, &Event::Reaches { sink, operand, by: case.callee, input });
        }
    }

    /// The effects that take a family of resources.
    fn manage(&mut self, case: &mut Case, effect: Effect, family: &Family, operands: &[Given]) -> Value {
        let memory = Traits { range: Range::ADDRESS, ..Traits::POINTER };
        let owned = Role::Owned(family.clone());
        match (effect, operands) {
            (Effect::Allocate, &[(size, operand)]) => {
                let size = self
                    .check_size(&mut case.state, size, operand, case.callee)
                    .then(|| self.terms.scale(size, case.unit));
                self.create(&mut case.state, owned, size, memory)
            }
            (Effect::Reallocate, &[old, size]) => {
                let new = self.manage(case, Effect::Allocate, family, &[size]);
                let from = self.target(&case.state, old.0).filter(|from| self.is_held(&case.state, from.base));
                if let Some(from) = from {
                    match self.size(from.base).filter(|size| size.constant().is_some()) {
                        Some(bytes) => self.copy(&mut case.state, self.start_of(new.term), from, bytes),
                        None => {
                            [from.base, new.term].into_iter().for_each(|base| self.forget(&mut case.state, base, false))
                        }
                    }
                }
                self.release(&mut case.state, family, old.0, old.1);
                self.solver(&mut case.state).assume(new, Range::at_least(1));
                new
            }
            // Anyone who has seen a counted object may hold a reference of their own.
            (Effect::Drop, &[(pointer, _)]) if !self.is_private(&case.state, pointer.term) => {
                self.share(&mut case.state, pointer);
                Value::ZERO
            }
            (Effect::Release | Effect::Drop, &[(pointer, operand)]) => {
                self.release(&mut case.state, family, pointer, operand);
                Value::ZERO
            }
            (Effect::Borrow, _) => self.create(&mut case.state, Role::Borrowed(family.clone()), None, Traits::OBJECT),
            _ => self.create(&mut case.state, owned, None, self.handle_traits()),
        }
    }
}
