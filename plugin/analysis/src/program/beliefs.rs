//! What a program's authors believe, inferred from what most of its code does (Engler et al., "Bugs as Deviant
//! Behavior", 2001). The place that disagrees is reported, with those that agree as evidence.

use super::{EntityId, Program};
use crate::models::Effect;
use coretrace_finding::Place;
use coretrace_ir::{Function, InstId, Location, Op, Operand, Scalar, Terminator, VariableId};
use rustc_hash::{FxBuildHasher, FxHashMap};
use serde::Serialize;
use std::hash::BuildHasher;

/// How many instructions after a call the first use of its result is sought.
const SPAN: usize = 160;
/// How many of the places that agree a finding shows.
pub const EXAMPLES: usize = 3;
/// How many wrappers may lie around a function.
const WRAPPERS: usize = 4;

/// How firmly the callers of a function expect a null from it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Belief {
    /// Many use its result with no test.
    #[default]
    Never,
    /// There are too few to tell.
    Open,
    Likely,
    Strong,
}

#[derive(Clone, Default)]
pub struct Votes {
    pub tests: u32,
    /// The calls whose result is used with no test, and those that only pass it on.
    pub trusts: u32,
    passes: u32,
    examples: Vec<(EntityId, Location)>,
}

#[derive(Default)]
pub struct Beliefs<'a> {
    /// By name, since each file has its own copy of a header's `static inline` function.
    results: FxHashMap<&'a str, Votes>,
    /// For a function that only returns another's result, that other. Their callers vote together.
    wrapped: FxHashMap<&'a str, &'a str>,
    /// Of the library's allocators together.
    pub allocations: Votes,
}

impl Belief {
    pub fn is_strong(self) -> bool {
        self == Self::Strong
    }
}

impl Votes {
    pub fn belief(&self) -> Belief {
        match (self.tests, self.trusts) {
            (tests, trusts) if tests >= 6 && tests >= 6 * trusts && tests >= 2 * self.passes => Belief::Strong,
            (tests, trusts) if tests >= 2 && tests >= 2 * trusts => Belief::Likely,
            (_, ..=1) => Belief::Open,
            _ => Belief::Never,
        }
    }

    pub fn examples(&self, program: &Program) -> impl Iterator<Item = Place> {
        self.examples.iter().map(|&(function, at)| program.place(function, at))
    }

    fn add(&mut self, used: Use, function: EntityId) {
        match used {
            Use::Tested(at) => {
                self.tests += 1;
                self.examples.extend((self.examples.len() < EXAMPLES).then_some((function, at)));
            }
            Use::Trusted => self.trusts += 1,
            Use::Passed => self.passes += 1,
        }
    }
}

#[derive(Clone, Copy)]
enum Use {
    Tested(Location),
    Trusted,
    Passed,
}

/// Equal for addresses that the source spells alike.
pub fn spelling(function: &Function, address: Operand) -> u64 {
    spelt_to(function, address, 8)
}

fn spelt_to(function: &Function, address: Operand, depth: u8) -> u64 {
    let inner = |operand| depth.checked_sub(1).map_or(0, |depth| spelt_to(function, operand, depth));
    let Operand::Inst(inst) = address else { return FxBuildHasher.hash_one(address) };
    FxBuildHasher.hash_one(match function.insts[inst].op {
        Op::Get(variable) => (0, variable.0.into(), 0),
        Op::Load { address, .. } => (1, inner(address), 0),
        Op::Field { base, index, .. } => (2, inner(base), index.into()),
        Op::Element { base, index, .. } => (3, inner(base), inner(index)),
        Op::Cast { value, .. } => return inner(value),
        _ => (4, inst.0.into(), 0),
    })
}

/// What the code first does with the pointer that a call returns.
fn first_use(program: &Program, id: EntityId, function: &Function, call: InstId) -> Use {
    let (mut values, mut variables, mut places) = (vec![Operand::Inst(call)], Vec::<VariableId>::new(), Vec::new());
    let spelt = |address| spelling(function, address);
    for (inst, found) in function.insts.iter().skip(call.0 as usize + 1).take(SPAN) {
        let holds = |operand| values.contains(&operand);
        match found.op {
            Op::Compare { left, right, .. }
                if holds(left) && matches!(right, Operand::Int(_)) || holds(right) && left == Operand::Int(0) =>
            {
                return Use::Tested(found.location);
            }
            Op::Load { address, .. } | Op::Store { address, .. } if holds(function.root(address)) => {
                return Use::Trusted;
            }
            Op::Call(ref made) if let Operand::Symbol(callee, _) = made.callee => {
                let reads = |effect: Effect, operands: &[crate::models::Expression]| {
                    let given = operands.iter().filter_map(|operand| made.arguments.get(operand.argument()? as usize));
                    (effect.reads_memory() || matches!(effect, Effect::Fill | Effect::Write | Effect::Use))
                        && given.into_iter().any(|argument| holds(function.root(argument.0)))
                };
                if program.model(program.resolve(id, callee)).is_some_and(|model| model.applies(reads)) {
                    return Use::Trusted;
                }
            }
            Op::Set(variable, value) if holds(value) => variables.push(variable),
            Op::Store { address, value, .. } if holds(value) => places.push(spelt(address)),
            Op::Get(variable) if variables.contains(&variable) => values.push(Operand::Inst(inst)),
            Op::Load { address, .. } if !places.is_empty() && places.contains(&spelt(address)) => {
                values.push(Operand::Inst(inst))
            }
            Op::Phi(ref edges) if edges.iter().any(|edge| holds(edge.1)) => values.push(Operand::Inst(inst)),
            _ => {}
        }
    }
    Use::Passed
}

/// The function whose result this one returns, if it returns nothing else.
fn wrapped_by(program: &Program, id: EntityId) -> Option<EntityId> {
    let function = program.entities[id].symbol.body()?;
    let mut returns =
        function.blocks.values().iter().map(|block| &block.terminator).filter(|it| matches!(it, Terminator::Return(_)));
    let (Some(Terminator::Return(Some(Operand::Inst(result)))), None) = (returns.next(), returns.next()) else {
        return None;
    };
    let Op::Call(call) = &function.insts[*result].op else { return None };
    if let Operand::Symbol(callee, _) = call.callee { Some(program.resolve(id, callee)) } else { None }
}

impl<'a> Beliefs<'a> {
    pub fn infer(program: &Program<'a>) -> Self {
        let wrapped = program.entities.iter().filter_map(|(id, entity)| {
            Some((entity.symbol.name.as_str(), program.entities[wrapped_by(program, id)?].symbol.name.as_str()))
        });
        let mut beliefs = Self { wrapped: wrapped.collect(), ..Self::default() };
        for (id, entity) in program.entities.iter().filter(|entry| !program.is_system(entry.0)) {
            let Some(function) = entity.symbol.body() else { continue };
            for (inst, made) in function.insts.iter().filter(|inst| inst.1.scalar == Some(Scalar::Pointer)) {
                let Op::Call(call) = &made.op else { continue };
                let callee = match (call.callee, program.targets(id, call.callee)) {
                    (Operand::Symbol(callee, _), _) => program.resolve(id, callee),
                    (_, &[only]) => only,
                    _ => continue,
                };
                let used = first_use(program, id, function, inst);
                let name = beliefs.innermost(&program.entities[callee].symbol.name);
                beliefs.results.entry(name).or_default().add(used, id);
                let allocates = |effect, _: &[_]| matches!(effect, Effect::Allocate | Effect::Reallocate);
                let is_new = program.entities[callee].symbol.name.starts_with("_Zn");
                if !is_new && program.model(callee).is_some_and(|model| model.applies(allocates)) {
                    beliefs.allocations.add(used, id);
                }
            }
        }
        beliefs
    }

    pub fn of_result(&self, function: &str) -> Option<&Votes> {
        self.results.get(self.innermost(function))
    }

    fn innermost<'n>(&self, function: &'n str) -> &'n str
    where
        'a: 'n,
    {
        (0..WRAPPERS).fold(function, |name, _| self.wrapped.get(name).copied().unwrap_or(name))
    }
}
