//! Merged values keep their meaning, as the gated φ-functions of gated single assignment do: each remembers which value
//! it had on which paths. A test of one is therefore a statement about paths, and needs no variable of its own.

use super::{Constraints, Guard, Guards, Kind, Range, Solver, Term, Terms, Test, Value};
use rustc_hash::FxHashMap;

/// What a merged value was on some of the paths.
#[derive(Clone, Copy)]
pub struct Arm {
    pub guard: Guard,
    pub value: Value,
    pub range: Range,
    pub is_nonzero: bool,
}

/// Translates conditions into guards.
pub struct Gating<'g> {
    pub terms: &'g mut Terms,
    pub guards: &'g mut Guards,
    pub meanings: &'g mut FxHashMap<Value, [Guard; 2]>,
    /// How many more merged values may be looked into.
    pub fuel: u32,
}

impl Gating<'_> {
    /// The paths on which the condition is false, and those on which it is true.
    pub fn meaning(&mut self, condition: Value, test: Test) -> [Guard; 2] {
        if let Some(truth) = condition.constant() {
            return [Guard::of(truth == 0), Guard::of(truth != 0)];
        }
        let (mut merged, mut is_imprecise) = (None, false);
        self.terms.visit_sources(condition, &mut |atom| match self.terms.kind(atom) {
            Kind::Merged(_) => merged = merged.max(Some(atom)),
            _ => is_imprecise |= self.terms.traits(atom).imprecise && self.terms.operands(atom).is_empty(),
        });
        let Some(atom) = merged.filter(|_| self.fuel > 0) else {
            let suspect = if is_imprecise || merged.is_some() { [test.made; 2] } else { test.suspect };
            return self.guards.literals(Test { condition: Some(condition), suspect, ..test });
        };
        if let Some(&known) = self.meanings.get(&condition) {
            return known;
        }
        self.fuel -= 1;
        let (mut sides, overflows) = ([Guard::FALSE; 2], self.guards.overflows);
        for arm in self.terms.arms(atom).iter().copied().collect::<smallvec::SmallVec<[_; 2]>>() {
            let mut solver = Solver { terms: self.terms, constraints: &mut Constraints::default() };
            solver.assume(arm.value, arm.range);
            if arm.is_nonzero {
                solver.assume_not(arm.value, 0);
            }
            let there = solver.substitute(condition, atom, arm.value);
            let there = solver.simplify(there);
            for (side, literal) in sides.iter_mut().zip(self.meaning(there, test)) {
                let paths = self.guards.and(arm.guard, literal);
                *side = self.guards.or(*side, paths);
            }
        }
        if self.guards.overflows != overflows {
            sides = self.guards.literals(Test { condition: Some(condition), suspect: [test.made; 2], ..test });
        }
        self.meanings.insert(condition, sides);
        sides
    }

    /// The value without the merges that these paths have all come through by the same way.
    pub fn resolve(&mut self, mut value: Value, guard: Guard) -> Value {
        while self.fuel > 0 {
            self.fuel -= 1;
            let &[first, second] = self.terms.arms(value.term) else { break };
            let arm = match [first, second].map(|arm| self.guards.overlap(guard, arm.guard)) {
                [true, false] => first,
                [false, true] => second,
                _ => break,
            };
            value = self.terms.scale(arm.value, value.scale).plus(value.offset).tagged(arm.value.tag);
        }
        value
    }
}

impl Solver<'_> {
    fn substitute(&mut self, value: Value, atom: Term, by: Value) -> Value {
        self.terms.parts(value).into_iter().fold(Value::int(value.offset), |sum, (part, factor)| {
            let new = match self.terms.operation(part) {
                _ if part == atom => by,
                Some((operation, operands)) if self.terms.mentions(Value::of(part), atom) => {
                    let operands = operands.map(|operand| self.substitute(operand, atom, by));
                    self.operate(operation, operands, *self.terms.traits(part))
                }
                _ => Value::of(part),
            };
            self.terms.add_scaled(sum, new, factor)
        })
    }
}
