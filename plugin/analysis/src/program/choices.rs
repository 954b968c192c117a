//! What the text shows of a test against null: who made it, and what for.

use super::block_of;
use coretrace_ir::{BlockId, Function, InstId, Op, Operand, Predicate, Terminator};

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

/// Whether a macro or the compiler wrote the test that ends this block: it then shares its place with the code that it
/// guards.
pub fn is_generated(function: &Function, block: BlockId, test: InstId) -> bool {
    let (location, mut found) = (function.insts[test].location, false);
    function.blocks[block].terminator.for_each_successor(|next| {
        found |=
            location.line != 0 && function.blocks[next].insts().any(|inst| function.insts[inst].location == location);
    });
    found
}

/// Whether a condition says that its author expects a null. One that compares two pointers does not, and a macro's is
/// the macro's caution.
pub fn expects_null(function: &Function, condition: Operand) -> bool {
    let Operand::Inst(test) = condition else { return true };
    let Op::Compare { left, right, .. } = function.insts[test].op else { return true };
    let mut after = (test.0..(test.0 + SPAN).min(function.insts.len() as u32)).map(InstId);
    let is_result =
        |inst| function.insts[inst].location == function.insts[test].location && is_expanded(function, inst);
    [left, right].iter().any(|side| matches!(side, Operand::Int(_)))
        && !after.any(is_result)
        && !is_generated(function, block_of(function, test), test)
}

/// Whether a call is that of a `delete`'s destructor. Only that hands on the very value that the
/// block before found not to be null: code that somebody wrote reads its variable again.
pub fn is_deletion(function: &Function, inst: InstId) -> bool {
    let Op::Call(call) = &function.insts[inst].op else { return false };
    let (&[(object, _)], Some(before)) = (&call.arguments[..], block_of(function, inst).0.checked_sub(1)) else {
        return false;
    };
    let Terminator::Branch { condition: Operand::Inst(test), .. } = function.blocks[BlockId(before)].terminator else {
        return false;
    };
    function.insts[inst].scalar.is_none()
        && matches!(function.insts[test].op, Op::Compare { predicate: Predicate::Eq, left, right: Operand::Int(0), .. } if left == object)
}
