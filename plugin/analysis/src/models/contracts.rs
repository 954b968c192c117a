//! The contracts of the C++ library: models that are found by a function's standard name and parameters.

use super::{Effect, Expression, Index, Model, Statement};
use coretrace_ir::LibraryFunction;
use serde::{Deserialize, Serialize};
use std::sync::{Arc, LazyLock};

pub const TEXT: &str = include_str!("../../../../models/std.model");

/// Only a program that calls the library pays for reading them.
static CONTRACTS: LazyLock<Index> = LazyLock::new(|| {
    let mut index = Index { of_contracts: true, ..Index::default() };
    index.add(&mut Index::default(), TEXT).expect("a test reads every shipped model");
    index
});

/// Why references into a container are no longer valid. Each is a family that storage is released by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Invalidation {
    Destroyed,
    Grown,
    Replaced,
    Erased,
    /// A callee has erased some elements, and does not say which.
    Shortened,
    /// It is not a reference that is at fault, but a read of the container itself.
    Moved,
}

/// What must not be zero when the library is called.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Precondition {
    /// A container's size.
    Element,
    /// An iterator's distance from the end.
    Position,
    /// The flag of an `optional` or an `expected`.
    Value,
}

impl Invalidation {
    const ALL: [Self; 6] = [Self::Destroyed, Self::Grown, Self::Replaced, Self::Erased, Self::Shortened, Self::Moved];

    pub fn family(self) -> &'static str {
        ["std::destroyed", "std::grown", "std::replaced", "std::erased", "std::shortened", "std::moved"][self as usize]
    }

    /// By its family, with or without the namespace.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL
            .into_iter()
            .find(|cause| cause.family().strip_suffix(name).is_some_and(|rest| ["", "std::"].contains(&rest)))
    }
}

pub fn contract(function: &LibraryFunction) -> Option<Arc<Model>> {
    let name = format!("{}({})", function.name, function.parameters);
    let constant = function.is_const.then(|| format!("{name} const"));
    let spellings: Vec<&str> = constant.iter().chain([&name]).map(String::as_str).collect();
    let model = CONTRACTS.find(&spellings)?;
    if !function.returns_in_place {
        return Some(model.clone());
    }
    let place = |statement: &Statement| Statement { expression: in_place(&statement.expression), ..*statement };
    let cases = model.cases.iter().map(|case| case.iter().map(place).collect());
    Some(Arc::new(Model { cases: cases.collect(), parameters: model.parameters + 1, ..**model }))
}

/// The expression for a function whose first argument is the place for its result.
fn in_place(expression: &Expression) -> Expression {
    match expression {
        Expression::Argument(index) => Expression::Argument(index + 1),
        Expression::Apply(Effect::Result, _) => Expression::Argument(0),
        Expression::Apply(Effect::Return, value) => Effect::Deliver.of([Expression::Argument(0), in_place(&value[0])]),
        Expression::Apply(effect, operands) => effect.of(operands.iter().map(in_place).collect::<Vec<_>>()),
        _ => expression.clone(),
    }
}
