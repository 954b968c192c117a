//! What the text shows of a test against null: whether the author made it, and meant it as one.

use coretrace_ir::{Function, InstId, Op, Operand, Predicate};

/// The most instructions between a `?:`'s test and the phi of its result.
const SPAN: u32 = 48;

/// Whether a phi is the result of a `?:` that a macro wrote. A macro's own code all lies where its name does, while
/// an operator that the author wrote has a column of its own.
pub fn is_expanded(function: &Function, phi: InstId) -> bool {
    let this = &function.insts[phi];
    let Op::Phi(edges) = &this.op else { return false };
    let shares_place = |inst: &InstId| function.insts[*inst].location == this.location;
    let is_operator = |inst: InstId| match function.insts[inst].op {
        Op::Compare { predicate, right, .. } => (predicate, right) != (Predicate::Ne, Operand::Int(0)),
        ref op => matches!(op, Op::Binary { .. }),
    };
    let mut arms = edges.iter().flat_map(|edge| function.blocks[edge.0].insts());
    let before = (phi.0.saturating_sub(SPAN)..phi.0).map(InstId);
    this.location.line != 0 && (arms.any(|inst| shares_place(&inst)) || before.filter(shares_place).any(is_operator))
}

/// Whether a condition says that its author expects a null. One that compares two pointers does not, and one in a
/// macro's `?:` is the macro's caution.
pub fn expects_null(function: &Function, condition: Operand) -> bool {
    let Operand::Inst(test) = condition else { return true };
    let Op::Compare { left, right, .. } = function.insts[test].op else { return true };
    let mut after = (test.0..(test.0 + SPAN).min(function.insts.len() as u32)).map(InstId);
    let is_result =
        |inst| function.insts[inst].location == function.insts[test].location && is_expanded(function, inst);
    [left, right].iter().any(|side| matches!(side, Operand::Int(_))) && !after.any(is_result)
}
