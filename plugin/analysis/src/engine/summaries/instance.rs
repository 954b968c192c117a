//! Translates a summary's values and conditions into those of one call.

use crate::domain::{Entry, Guard, Kind, Operation, Origin, Stamp, Test, Traits, Value};
use crate::engine::Executor;
use crate::engine::call::Invocation;
use crate::heap::object::FAR;
use crate::heap::{Local, Role, State, Target};
use crate::program::EntityId;
use crate::summary::{Condition, Entity, Expr, Form, Summary};
use coretrace_ir::Predicate;
use rustc_hash::FxHashMap;

pub struct Instance<'i, 'a> {
    pub executor: &'i mut Executor<'a>,
    pub summary: &'a Summary,
    pub callee: EntityId,
    pub invocation: &'i Invocation<'i>,
    /// The moment of the call, from which all that it makes dates.
    pub stamp: Stamp,
    pub values: Vec<Option<Value>>,
    pub guards: FxHashMap<Condition, Guard>,
    /// Blocks that were made only to hold a copy, and end with the call.
    pub copies: Vec<Value>,
    /// The case at hand has conditions that the summary leaves out, such as those that keep a size sensible.
    pub is_opaque: bool,
}

impl Instance<'_, '_> {
    pub fn entity(&mut self, entity: Entity) -> EntityId {
        let entity = self.summary.entities[entity as usize];
        self.executor.heap.consulted.insert(entity);
        entity
    }

    pub fn value(&mut self, state: &mut State, Expr { atom, scale, offset }: Expr) -> Value {
        if scale == 0 {
            return Value::int(offset).tagged(self.stamp);
        }
        let value = self.values[atom as usize].unwrap_or_else(|| {
            self.executor.spent.steps += 1;
            let value = self.atom(state, atom);
            *self.values[atom as usize].insert(value)
        });
        let scaled = if scale == 1 { value } else { self.executor.heap.terms.scale(value, scale).tagged(0) };
        scaled.plus(offset)
    }

    /// Forgets what was made or read for one case, or for one need.
    pub fn forget_late(&mut self) {
        self.values.iter_mut().zip(&self.summary.atoms).filter(|it| it.1.late).for_each(|it| *it.0 = None);
        self.guards.clear();
    }

    /// Where a pointer leads, if there is an object there that can be read and written.
    pub fn target(&mut self, state: &mut State, pointer: Value) -> Option<Target> {
        let heap = &mut self.executor.heap;
        let pointer = heap.resolve(state, pointer);
        let mut target = heap.target(state, pointer).filter(|_| pointer.constant().is_none())?;
        target.offset = heap.solver(state).simplify(target.offset);
        let is_inside = target.offset.constant().is_none_or(|at| target.limits.contains(at) && at.abs() < FAR);
        (is_inside && heap.is_held(state, target.base) && !state.is_released(target.base)).then_some(target)
    }

    fn atom(&mut self, state: &mut State, index: u32) -> Value {
        let atom = &self.summary.atoms[index as usize];
        let traits = Traits { pointer: atom.pointer, ..Traits::within(atom.range) };
        let known = match atom.form {
            Form::Parameter(index) => self.invocation.arguments.get(index as usize).copied(),
            Form::Copied(index, bytes) => {
                let original = self.invocation.arguments.get(index as usize).and_then(|&it| self.target(state, it));
                self.copies.push(self.executor.heap.bundle(state, original, bytes as i64, self.stamp));
                return self.copies[self.copies.len() - 1];
            }
            Form::Variadic(first) => {
                self.copies.push(self.executor.variadic_block(state, self.invocation, first as usize));
                return self.copies[self.copies.len() - 1];
            }
            Form::Entity(entity) => return self.executor.heap.entity_address(self.summary.entities[entity as usize]),
            Form::Local(function, slot) => {
                let function = self.entity(function);
                let body = self.executor.program.body(function);
                let local = body.map(|body| Local { body, slot, frame: u32::MAX, since: self.stamp, has_ended: true });
                local.map(|local| Value::of(self.executor.heap.add_local(local)))
            }
            Form::Load { address, bytes, field } => {
                let address = self.value(state, address);
                let loaded = self.target(state, address).map(|target| {
                    let heap = &mut self.executor.heap;
                    let target = Target { field: heap.field_in(target.base, field), ..target };
                    let float = heap.holds_float(state, target);
                    heap.load(state, target, bytes.into(), traits, float)
                });
                loaded.filter(|&value| !self.executor.is_former_storage(state, field, value))
            }
            Form::Length { text, unit } => {
                let text = self.value(state, text);
                self.target(state, text).map(|target| self.executor.length(state, None, target, unit.into(), None))
            }
            Form::Parsed(text) => {
                let text = self.value(state, text);
                Some(self.executor.heap.parsed(state, text, traits))
            }
            Form::Sum(ref parts) => {
                let mut values: smallvec::SmallVec<[_; 4]> =
                    parts.iter().map(|&part| self.value(state, part)).collect();
                // The pointer comes first, so that the sum stays within its array field.
                let terms = &mut self.executor.heap.terms;
                values.sort_by_key(|&value| terms.base(value).is_none_or(|base| !terms.traits(base).pointer));
                return values.into_iter().reduce(|sum, value| terms.add(sum, value)).unwrap_or(Value::ZERO);
            }
            Form::Operation(Operation::IsZero, [tested @ Expr { scale: 1, offset: 0, .. }, _])
                if self.summary.atoms[tested.atom as usize].pointer =>
            {
                let pointer = self.value(state, tested);
                return self.executor.heap.compare(state, Predicate::Eq, pointer, Value::ZERO, 64);
            }
            Form::Operation(operation, operands) => {
                let operands = operands.map(|operand| self.value(state, operand));
                let result = self.executor.heap.operate(state, operation, operands, traits);
                return match operation {
                    Operation::Wrap { bits, .. } => {
                        self.executor.truncated(state, operands[0], bits).map_or(result, |at| result.tagged(at))
                    }
                    _ => result,
                };
            }
            Form::Choice(condition, sides) => {
                return match self.guard(state, condition) {
                    Guard::TRUE => self.value(state, sides[0]),
                    Guard::FALSE => self.value(state, sides[1]),
                    _ => {
                        let unknown = self.executor.unknown_from(
                            self.invocation,
                            index + 1,
                            Traits { imprecise: true, ..traits },
                        );
                        sides
                            .map(|side| self.value(state, side))
                            .into_iter()
                            .for_each(|it| self.executor.heap.add_origin(unknown, it));
                        unknown
                    }
                };
            }
            Form::Resource { ref role, size } => {
                let least = i64::from(self.is_opaque);
                let size = size.map(|size| self.value(state, size));
                let known = size.filter(|&size| self.executor.heap.range(state, size).high >= least);
                let block = self.executor.heap.create(state, role.clone(), known, traits, self.stamp);
                // A block of no bytes is no leak, even where that size is not trusted.
                if size == Some(Value::ZERO) && known.is_none() {
                    self.executor.heap.escape(state, block);
                }
                return block;
            }
            Form::Counter { sure } => return self.executor.counter(self.stamp, sure),
            Form::Failure if atom.pointer => return self.executor.failure(state),
            Form::Failure => return self.executor.heap.terms.fresh(Kind::Fresh, Traits { imprecise: true, ..traits }),
            Form::Unknown { is_tainted, is_imprecise, ref origins } => {
                let traits =
                    Traits { taint: if is_tainted { self.stamp } else { 0 }, imprecise: is_imprecise, ..traits };
                let unknown = self.executor.unknown_from(self.invocation, index + 1, traits);
                for &(origin, is_holder) in origins {
                    let value = self.value(state, origin);
                    self.executor.heap.derive_from(unknown.term, Origin { value, is_holder });
                }
                return unknown;
            }
        };
        let heap = &mut self.executor.heap;
        let is_bundle = |value: &Value| heap.resource(value.term).is_some_and(|it| it.role == Role::Bundle);
        match known.filter(|value| !value.is_uninitialised()) {
            // Two numbers that travel as one are a number only to the callee.
            Some(packed) if is_bundle(&packed) && !atom.pointer => {
                let unknown = heap.terms.fresh(Kind::Fresh, traits);
                heap.add_origin(unknown, packed);
                unknown
            }
            Some(value) => match atom.range.as_type().filter(|_| !atom.pointer) {
                Some((bits, signed)) => heap.solver(state).interpret(value, bits, signed),
                None => value,
            },
            None => heap.terms.fresh(Kind::Fresh, Traits { entry: Entry::No, ..traits }),
        }
    }

    /// The caller's paths on which the condition holds.
    pub fn guard(&mut self, state: &mut State, condition: Condition) -> Guard {
        let Some(node) = condition.checked_sub(2).map(|at| &self.summary.nodes[at as usize]) else {
            return Guard::of(condition == 1);
        };
        if let Some(&known) = self.guards.get(&condition) {
            return known;
        }
        let test = self.value(state, node.test);
        let test = self.executor.heap.solver(state).decide(test);
        let guard = match test.constant() {
            Some(truth) => self.guard(state, node.sides[usize::from(truth != 0)]),
            None => {
                let sides = node.sides.map(|side| self.guard(state, side));
                let heap = &mut self.executor.heap;
                let literals =
                    heap.meaning(test, Test { made: self.stamp, is_loop_test: node.is_loop_test, ..Test::default() });
                let [no, yes] = [0, 1].map(|side| heap.guards.and(literals[side], sides[side]));
                heap.guards.or(no, yes)
            }
        };
        self.guards.insert(condition, guard);
        guard
    }
}
