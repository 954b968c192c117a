//! The one evaluator of models. The engine and the concurrency walk each give it their own abstract domain.

use super::{Effect, Expression, Statement};
use coretrace_ir::{Binary, Predicate};
use smallvec::SmallVec;

/// One path at one call, to which a case of a model is applied.
pub trait Domain {
    type Value: Copy;
    /// Why the path does not go on.
    type Stop;

    fn count_step(&mut self);
    fn constant(&mut self, number: i64) -> Self::Value;
    fn given(&mut self, argument: u32) -> Self::Value;
    /// The bytes in a pointer.
    fn word(&self) -> i64;
    fn binary(&mut self, op: Binary, a: Self::Value, b: Self::Value) -> Self::Value;
    fn compare(&mut self, predicate: Predicate, a: Self::Value, b: Self::Value) -> Self::Value;

    /// What a value is once the model has named it.
    fn bind(value: Self::Value) -> Self::Value {
        value
    }

    /// Any other effect. `first` is its first operand as it is written; if that is a quoted name, `operands` lacks it.
    fn apply(
        &mut self,
        effect: Effect,
        first: Option<&Expression>,
        operands: &[Self::Value],
    ) -> Result<Self::Value, Self::Stop>;
}

/// Applies one case, and gives what it returns, if it says.
pub fn evaluate<D: Domain>(domain: &mut D, case: &[Statement]) -> Result<Option<D::Value>, D::Stop> {
    let mut evaluator = Evaluator { domain, locals: Vec::new(), result: None };
    for statement in case {
        evaluator.domain.count_step();
        let value = evaluator.compute(&statement.expression)?;
        if statement.binds {
            evaluator.locals.push(D::bind(value));
        }
    }
    Ok(evaluator.result)
}

struct Evaluator<'d, D: Domain> {
    domain: &'d mut D,
    locals: Vec<D::Value>,
    result: Option<D::Value>,
}

impl<D: Domain> Evaluator<'_, D> {
    fn compute(&mut self, expression: &Expression) -> Result<D::Value, D::Stop> {
        match expression {
            &Expression::Int(number) => Ok(self.domain.constant(number)),
            &Expression::Local(index) => Ok(self.locals[index as usize]),
            &Expression::Argument(index) => Ok(self.domain.given(index)),
            Expression::Family(_) => Ok(self.domain.constant(0)),
            Expression::Apply(effect, written) => self.apply(*effect, written),
        }
    }

    fn apply(&mut self, effect: Effect, written: &[Expression]) -> Result<D::Value, D::Stop> {
        let values = if let [Expression::Family(_), rest @ ..] = written { rest } else { written };
        let operands: SmallVec<[_; 3]> = values.iter().map(|it| self.compute(it)).collect::<Result<_, _>>()?;
        let domain = &mut *self.domain;
        Ok(match (effect, &operands[..]) {
            (Effect::Add, &[a, b]) => domain.binary(Binary::Add, a, b),
            (Effect::Subtract, &[a, b]) => domain.binary(Binary::Sub, a, b),
            (Effect::Multiply, &[a, b]) => domain.binary(Binary::Mul, a, b),
            (Effect::Equal, &[a, b]) => domain.compare(Predicate::Eq, a, b),
            (Effect::NotEqual, &[a, b]) => domain.compare(Predicate::Ne, a, b),
            (Effect::Less, &[a, b]) => domain.compare(Predicate::SLt, a, b),
            (Effect::AtMost, &[a, b]) => domain.compare(Predicate::SLe, a, b),
            (Effect::Word, _) => domain.constant(domain.word()),
            (Effect::Return, &[value]) => *self.result.insert(value),
            _ => domain.apply(effect, written.first(), &operands)?,
        })
    }
}
