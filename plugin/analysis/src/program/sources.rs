//! Where a function's pointers come from, whatever the path: through its variables, casts and choices.

use coretrace_ir::{Call, Function, Op, Operand, Scalar, Table, Terminator, VariableId};
use smallvec::{SmallVec, smallvec};

/// The most values that are looked at for one pointer.
const MOST: usize = 24;

pub struct Sources<'a> {
    function: &'a Function,
    sets: Table<VariableId, SmallVec<[Operand; 2]>>,
}

impl<'a> Sources<'a> {
    pub fn new(function: &'a Function) -> Self {
        let mut sets: Table<VariableId, SmallVec<_>> = vec![SmallVec::new(); function.variables.len()].into();
        for inst in function.insts.values() {
            if let Op::Set(variable, value) = inst.op
                && function.variables[variable].scalar == Scalar::Pointer
            {
                sets[variable].push(value);
            }
        }
        Self { function, sets }
    }

    /// The parameters, constants, loads, calls and addresses that a pointer may be. One with too many is also unknown.
    pub fn of(&self, pointer: Operand) -> impl Iterator<Item = Operand> + use<> {
        let (mut seen, mut found): (SmallVec<[Operand; 8]>, SmallVec<[Operand; 4]>) = (smallvec![pointer], smallvec![]);
        let mut next = 0;
        while let Some(&value) = seen.get(next) {
            next += 1;
            let op = if let Operand::Inst(inst) = value { Some(&self.function.insts[inst].op) } else { None };
            let inner: SmallVec<[Operand; 4]> = match op {
                Some(&Op::Get(variable)) => self.sets[variable].iter().copied().take(MOST).collect(),
                Some(&Op::Cast { value, .. }) => smallvec![value],
                Some(&Op::Select { then, otherwise, .. }) => smallvec![then, otherwise],
                Some(Op::Phi(edges)) => edges.iter().map(|edge| edge.1).take(MOST).collect(),
                _ => {
                    found.push(value);
                    continue;
                }
            };
            for value in inner {
                let value = if seen.len() < MOST { value } else { Operand::Unknown };
                if !seen.contains(&value) {
                    seen.push(value);
                }
            }
        }
        found.into_iter()
    }

    /// Those of all that the function returns.
    pub fn returned(&self) -> impl Iterator<Item = Operand> {
        let results = self.function.blocks.values().iter().filter_map(|block| match block.terminator {
            Terminator::Return(value) => value,
            _ => None,
        });
        results.flat_map(|value| self.of(value))
    }

    pub fn call(&self, value: Operand) -> Option<&'a Call> {
        match value {
            Operand::Inst(inst) if let Op::Call(call) = &self.function.insts[inst].op => Some(call),
            _ => None,
        }
    }
}
