//! Follows a pointer back to where it comes from, in code whose variables all still live in memory.

use crate::address::{self, Kind, LONGEST_CHAIN, Offset, Step};
use crate::context::{self, Context};
use crate::scopes;
use coretrace_llvm::edit::Flow;
use coretrace_llvm::read::{Opcode, Type, Value};
use rustc_hash::FxHashMap;

pub struct Path<'m> {
    pub root: Value<'m>,
    /// From the root on.
    pub steps: Vec<Step<'m>>,
    /// It goes through a pointer variable, and so the root may be out of scope.
    pub indirect: bool,
}

/// A pointer variable that is set in one place, and otherwise only cleared or moved along.
struct Slot<'m> {
    source: Value<'m>,
    /// The stores that move it, as by `p++`, each with the load that it starts from and its steps.
    moves: Vec<(Value<'m>, Value<'m>, Vec<Step<'m>>)>,
    /// A variable that holds how far it has moved.
    distance: Option<Value<'m>>,
}

pub struct Paths<'c, 'm> {
    context: &'c Context<'m>,
    /// `None` if `longjmp` makes the order of the code meaningless.
    flow: Option<Flow<'m>>,
    slots: FxHashMap<Value<'m>, Option<Slot<'m>>>,
}

/// Whether a local is a pointer that is only loaded and stored.
pub fn is_pointer_variable(local: Value) -> bool {
    context::is_fixed_local(local)
        && local.allocated_type().is_plain_pointer()
        && local.users().all(|user| match user.opcode() {
            Some(Opcode::LLVMLoad) => user.ty().is_plain_pointer(),
            Some(Opcode::LLVMStore) => user.operand(0) != local && user.operand(0).ty().is_plain_pointer(),
            _ => scopes::marked(user).is_some(),
        })
}

impl<'c, 'm> Paths<'c, 'm> {
    pub fn of(context: &'c Context<'m>, function: Value<'m>) -> Self {
        let flow = (!context::returns_twice(function)).then(|| Flow::of_blocks(function));
        Self { context, flow, slots: FxHashMap::default() }
    }

    /// The path of a pointer that `user` uses. It may add code, for a variable that moves.
    pub fn to(&mut self, mut pointer: Value<'m>, user: Value<'m>) -> Path<'m> {
        let (mut steps, mut indirect, mut moved) = (Vec::new(), false, Vec::new());
        let reachable = self.flow.as_ref().is_some_and(|flow| flow.is_reachable(user.parent()));
        for _ in 0..LONGEST_CHAIN {
            if let Some(own) = address::steps(self.context.unit, pointer) {
                steps.extend(own.into_iter().rev());
                pointer = pointer.operand(0);
            } else if let Some((source, moves_by)) = reachable.then(|| self.source(pointer)).flatten() {
                if let Some(reaches) = moves_by {
                    moved.push((steps.len(), pointer));
                    steps.push(Step { index: pointer, stride: 1, kind: Kind::Pointer, reaches });
                }
                (pointer, indirect) = (source, true);
            } else {
                break;
            }
        }
        // A path that leads to nothing of known size is never measured.
        let wanted = crate::origin::Origin::of(self.context.unit, pointer).is_some()
            || context::called(pointer).is_some_and(|callee| callee.name().contains("5arrayI"))
            || steps.iter().any(|step| matches!(step.kind, Kind::Field { .. }) && step.reaches.is_array());
        for (place, load) in moved {
            steps[place].index = if wanted { self.distance_at(load) } else { load };
        }
        steps.reverse();
        Path { root: pointer, steps, indirect }
    }

    /// What was put in the variable that `load` reads, and the type that it has moved over since, if it does move.
    fn source(&mut self, load: Value<'m>) -> Option<(Value<'m>, Option<Type<'m>>)> {
        let variable = (load.opcode() == Some(Opcode::LLVMLoad)).then(|| load.operand(0))?;
        let (flow, unit) = (self.flow.as_ref()?, self.context.unit);
        let slot = self.slots.entry(variable).or_insert_with(|| {
            is_pointer_variable(variable).then_some(())?;
            let (mut source, mut moves, mut clears) = (None, Vec::new(), Vec::new());
            for store in variable.users().filter(|user| user.opcode() == Some(Opcode::LLVMStore)) {
                let value = store.operand(0);
                let from_itself = |from: Value| from.opcode() == Some(Opcode::LLVMLoad) && from.operand(0) == variable;
                match address::steps(unit, value) {
                    Some(steps) if steps.len() == 1 && from_itself(value.operand(0)) => {
                        moves.push((store, value.operand(0), steps))
                    }
                    _ if value.is_zero() => clears.push(store),
                    _ if source.replace(store).is_some() => return None,
                    _ => {}
                }
            }
            let source = source?;
            // A null that has moved cannot be told from the source.
            let sound = moves.is_empty() || clears.iter().all(|&clear| flow.dominates(clear, source));
            (sound && moves.iter().all(|&(_, load, _)| flow.dominates(source, load))).then_some(Slot {
                source,
                moves,
                distance: None,
            })
        });
        let slot = slot.as_ref().filter(|slot| flow.dominates(slot.source, load))?;
        let mut types = slot.moves.iter().map(|(_, _, steps)| steps[0].reaches);
        let moves_by = types.next().map(|first| if types.all(|other| other == first) { first } else { unit.void() });
        Some((slot.source.operand(0), moves_by))
    }

    /// How far the variable that `load` reads has moved.
    fn distance_at(&mut self, load: Value<'m>) -> Value<'m> {
        let (context, word) = (self.context, self.context.unit.int(64));
        let slot = self.slots.get_mut(&load.operand(0)).and_then(Option::as_mut).expect("`source` has seen it");
        let distance = *slot.distance.get_or_insert_with(|| {
            let distance = context.before(load.operand(0)).alloca(word, 8);
            context.before(slot.source).store(word.zero(), distance);
            for (store, load, steps) in &slot.moves {
                let (before, at) = (context.before(*load).load(word, distance), context.before(*store));
                at.store(at.add(before, Offset::of(steps).build(&at)), distance);
            }
            distance
        });
        context.before(load).load(word, distance)
    }
}
