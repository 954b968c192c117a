//! What a program's authors believe, inferred from what most of its code does (Engler et al., "Bugs as Deviant
//! Behavior", 2001). The place that disagrees is reported, with those that agree as evidence.

use super::{EntityId, Program};
use crate::models::{Effect, Model};
use coretrace_finding::Place;
use coretrace_ir::{Function, InstId, Location, Op, Operand, Scalar, SymbolId, Terminator, VariableId};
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

/// A bit for each argument that a library function takes to be valid.
fn trusted_by(model: &Model) -> u64 {
    model.arguments_of(|effect| effect.reads_memory() || matches!(effect, Effect::Fill | Effect::Write | Effect::Use))
}

/// What the code first does with the pointer that a call returns. `trusted` is [`trusted_by`] each callee.
fn first_use(function: &Function, call: InstId, trusted: impl Fn(SymbolId) -> u64) -> Use {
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
                let mut given = (0..u64::BITS).zip(&made.arguments).filter(|it| trusted(callee) >> it.0 & 1 != 0);
                if given.any(|(_, argument)| holds(function.root(argument.0))) {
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
fn wrapped_by(function: &Function) -> Option<SymbolId> {
    let mut returns =
        function.blocks.values().iter().map(|block| &block.terminator).filter(|it| matches!(it, Terminator::Return(_)));
    let (Some(Terminator::Return(Some(Operand::Inst(result)))), None) = (returns.next(), returns.next()) else {
        return None;
    };
    let Op::Call(call) = &function.insts[*result].op else { return None };
    if let Operand::Symbol(callee, _) = call.callee { Some(callee) } else { None }
}

/// What one function does with its callees' results.
struct Ballot {
    wrapped: Option<SymbolId>,
    /// Of each call that gives a pointer, with the operand that is called.
    uses: Vec<(Operand, Use)>,
}

impl Ballot {
    fn new(program: &Program, id: EntityId, function: &Function, trusted: &[u64]) -> Self {
        let trusted = |callee| trusted[program.resolve(id, callee).0 as usize];
        let calls = program.outline(id).filter(|_| !program.is_system(id)).into_iter().flat_map(|it| &it.calls);
        let calls = calls.filter(|call| function.insts[call.0].scalar == Some(Scalar::Pointer));
        let uses = calls.map(|&(inst, callee)| (callee, first_use(function, inst, trusted))).collect();
        Self { wrapped: wrapped_by(function), uses }
    }
}

impl<'a> Beliefs<'a> {
    pub fn infer(program: &Program<'a>) -> Self {
        let trusted: Vec<_> = program.entities.ids().map(|id| program.model(id).map_or(0, trusted_by)).collect();
        let ballots = program.read_callers(&trusted, |id, function| Ballot::new(program, id, function, &trusted));
        let ballots = || ballots.iter().map(|(id, ballot)| (EntityId(id as u32), ballot));
        let name = |id: EntityId| program.entities[id].symbol.name.as_str();
        let wrapped = ballots().filter_map(|(id, ballot)| Some((name(id), name(program.resolve(id, ballot.wrapped?)))));
        let mut beliefs = Self { wrapped: wrapped.collect(), ..Self::default() };
        for (id, ballot) in ballots() {
            for &(callee, used) in &ballot.uses {
                let callee = match callee {
                    Operand::Symbol(callee, _) => program.resolve(id, callee),
                    pointer if let &[only] = program.targets(id, pointer) => only,
                    _ => continue,
                };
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
        let inner = std::iter::successors(Some(function), |name| self.wrapped.get(name).copied());
        inner.take(WRAPPERS + 1).last().unwrap_or(function)
    }
}
