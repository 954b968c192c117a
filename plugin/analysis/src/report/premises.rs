//! A function that only its own file can call is not blamed for arguments that none of its callers passes.

use super::Report;
use crate::domain::Range;
use crate::program::{EntityId, Program};
use coretrace_ir::{InstId, Op, Operand};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// What an argument can be.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Possible {
    pub range: Range,
    pub may_be_zero: bool,
}

/// The arguments of one call, on all the paths that make it.
pub type Passed = (InstId, Vec<Possible>);

impl Possible {
    pub fn hull(self, other: Self) -> Self {
        Self { range: self.range.hull(other.range), may_be_zero: self.may_be_zero || other.may_be_zero }
    }

    /// Only small numbers read the same whether they are signed or not.
    fn excludes(self, premise: Range) -> bool {
        premise == Range::exactly(0) && !self.may_be_zero
            || self.range.within(Range::new(0, i32::MAX.into())) && self.range.meet(premise).is_empty()
    }
}

/// Whether no call of the function gives what every path to the report's fault takes its parameters to be.
pub fn is_unreached(
    program: &Program,
    function: EntityId,
    report: &Report,
    passed: &FxHashMap<(EntityId, InstId), Vec<Possible>>,
) -> bool {
    let (module, mut is_called) = (program.entities[function].module, false);
    let excludes =
        |arguments: &Vec<Possible>| arguments.iter().zip(&report.premises).any(|(it, &premise)| it.excludes(premise));
    !report.premises.is_empty()
        && program.modules[module].functions().all(|(symbol, body)| {
            let caller = program.entity_of(module, symbol);
            let calls = |op: &Op| matches!(op, Op::Call(call) if matches!(call.callee, Operand::Symbol(to, _) if program.entity_of(module, to) == function));
            let mut sites = body.insts.iter().filter(|inst| calls(&inst.1.op)).inspect(|_| is_called = true);
            sites.all(|(inst, _)| passed.get(&(caller, inst)).is_some_and(excludes))
        })
        && is_called
}
