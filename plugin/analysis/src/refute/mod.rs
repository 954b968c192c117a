//! A second opinion on findings: the paths that lead to one, as formulas that a solver may show to be impossible.
//!
//! The engine keeps intervals, so it can follow a path whose tests contradict one another through bit operations,
//! products or long chains of comparisons. A formula keeps the meaning of those operations.

mod intervals;
mod smtlib;

use coretrace_ir::Binary;
use serde::{Deserialize, Serialize};

/// Decides formulas, for [`analyze`](crate::analyze).
pub trait Refuter: Sync {
    /// Whether the path to a finding of this rule is shown to be impossible.
    fn refutes(&self, rule: &str, path: &Formula) -> bool;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Possible,
    Impossible,
    Unknown,
}

/// Facts about signed 64-bit unknowns, all of which hold on one path.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Formula {
    /// Each is made only from those before it.
    pub(crate) unknowns: Vec<Unknown>,
    pub(crate) facts: Vec<Fact>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Unknown {
    pub low: i64,
    pub high: i64,
    /// Its lowest `bits` are those of the operation's result.
    pub definition: Option<(Operation, u8)>,
}

/// The machine's operations. Their operands wrap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Operation {
    Copy(Sum),
    Binary(Binary, Sum, Sum),
    IsZero(Sum),
    IsNegative(Sum),
    IsBelow(Sum, Sum),
}

/// Unknowns, each with its factor, and a constant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Sum {
    pub parts: Vec<(usize, i64)>,
    pub offset: i64,
}

/// In these, a sum is exact: it does not wrap.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Fact {
    AtLeast(Sum, i64),
    AtMost(Sum, i64),
    Differs(Sum, i64),
}

impl Formula {
    /// How many unknowns, operations and parts of sums it has.
    pub fn size(&self) -> usize {
        let defined = self.unknowns.iter().filter_map(|unknown| unknown.definition.as_ref());
        let sums = defined.flat_map(|(operation, _)| operation.operands()).chain(self.facts.iter().map(Fact::sum));
        self.unknowns.len() + sums.map(|sum| 1 + sum.parts.len()).sum::<usize>()
    }
}

impl Operation {
    fn operands(&self) -> impl Iterator<Item = &Sum> {
        match self {
            Self::Copy(only) | Self::IsZero(only) | Self::IsNegative(only) => [Some(only), None],
            Self::Binary(_, left, right) | Self::IsBelow(left, right) => [Some(left), Some(right)],
        }
        .into_iter()
        .flatten()
    }
}

impl Fact {
    fn sum(&self) -> &Sum {
        let (Self::AtLeast(sum, _) | Self::AtMost(sum, _) | Self::Differs(sum, _)) = self;
        sum
    }
}
