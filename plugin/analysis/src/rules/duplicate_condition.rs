use super::survey::*;
use coretrace_ir::{BlockId, Order, Table, Terminator};
use rustc_hash::FxHasher;
use smallvec::SmallVec;
use std::hash::{Hash, Hasher};
use std::mem::discriminant;

pub const RULE: Rule = Rule {
    id: "DuplicateIfCondition",
    cwe: 561,
    severity: Severity::Warning,
    title: "Repeated condition",
    explanation: "An `else if` repeats a test that has just failed, and nothing has changed in between, so its branch never \
        runs.\n\n\
        This is most often a copied line: correct one of the two conditions.",
};

/// How many earlier tests are looked at for one test.
const LOOKED_BACK: u32 = 200;

/// The largest condition, in operations.
const LONGEST: u32 = 64;

/// A block that ends in a test without side effects.
#[derive(Clone, Copy)]
struct Test {
    /// Equal for equal conditions.
    shape: u64,
    condition: Operand,
    /// The truth of the condition that leads to `then`.
    truth: bool,
    /// The successor that comes first in the source, and the other.
    then: BlockId,
    otherwise: BlockId,
    /// The block does nothing else.
    alone: bool,
}

type Predecessors = Table<BlockId, SmallVec<[BlockId; 2]>>;

struct Chains {
    tests: Table<BlockId, Option<Test>>,
    predecessors: Predecessors,
}

pub fn check(survey: &mut Survey) -> Vec<Finding> {
    let blocks = &survey.body.function.blocks;
    let mut predecessors: Predecessors = vec![SmallVec::new(); blocks.len()].into();
    blocks.iter().for_each(|(id, block)| block.terminator.for_each_successor(|next| predecessors[next].push(id)));
    let chains = Chains { tests: blocks.ids().map(|block| test(survey, block, &predecessors)).collect(), predecessors };
    let repeats = chains.tests.iter().filter_map(|(block, test)| {
        let (test, mut budget) = ((*test)?, LOOKED_BACK);
        let first = chains.contradiction(block, &mut vec![(block, true)], &mut budget)?;
        // A test that only leads to another is a part of a longer condition, which is reported once.
        let leads_on = chains.tests[test.then].is_some_and(|next| next.alone && next.otherwise == test.otherwise);
        let is_part = leads_on && chains.contradiction(test.then, &mut vec![(test.then, true)], &mut budget).is_some();
        let name = survey.namer().condition(test.condition, test.truth).filter(|_| !is_part)?;
        let message = format!("`{name}` repeats an earlier test, so it never holds here");
        let related = vec![survey.note(blocks[first].location, "first tested here")];
        Some(Finding { related, ..survey.finding(&RULE, blocks[block].location, &name, message) })
    });
    repeats.collect()
}

impl Chains {
    /// The test that keeps every way into `block` from going on as `taken` says: each of those is a test's block, and
    /// whether it goes to its `then`.
    fn contradiction(&self, block: BlockId, taken: &mut Vec<(BlockId, bool)>, budget: &mut u32) -> Option<BlockId> {
        self.tests[block].filter(|test| test.alone)?;
        let mut found = None;
        for &from in &self.predecessors[block] {
            *budget = budget.checked_sub(1)?;
            let earlier = self.tests[from].filter(|_| from < block)?;
            let went_then = earlier.then == block;
            // `e == EAGAIN || e == EWOULDBLOCK` repeats a test on some systems only, and both lead to one place.
            let opposes = |&(later, goes_then): &(BlockId, bool)| {
                self.tests[later].is_some_and(|later| {
                    let ends =
                        if goes_then { [later.then, earlier.then] } else { [later.otherwise, earlier.otherwise] };
                    later.shape == earlier.shape && goes_then != went_then && ends[0] != ends[1]
                })
            };
            let within = if taken.iter().any(opposes) {
                Some(from)
            } else {
                taken.push((from, went_then));
                let within = self.contradiction(from, taken, budget);
                taken.pop();
                within
            };
            found = found.max(Some(within?));
        }
        found
    }
}

fn test(survey: &Survey, id: BlockId, predecessors: &Predecessors) -> Option<Test> {
    let function = survey.body.function;
    let block = &function.blocks[id];
    let Terminator::Branch { condition, then, otherwise } = block.terminator else { return None };
    let start = |id: BlockId| {
        let block = &function.blocks[id];
        match block.insts().next().map(|first| function.insts[first].location) {
            // Where the branches of an `if` meet, there is no code to give a place.
            None if predecessors[id].len() > 1 => (u32::MAX, 0),
            at => (at.unwrap_or(block.location).line, at.unwrap_or(block.location).column),
        }
    };
    // A macro's own code all lies where its name does, so its branches do not follow its test.
    let tested = start(id).max((block.location.line, block.location.column));
    if start(then) == start(otherwise) || start(then).min(start(otherwise)) <= tested {
        return None;
    }
    // Clang tests `!x` as `x`, with the successors changed round.
    let truth = start(then) < start(otherwise);
    let (then, otherwise) = if truth { (then, otherwise) } else { (otherwise, then) };
    let (mut hasher, mut parts) = (FxHasher::default(), Vec::new());
    truth.hash(&mut hasher);
    describe(survey, condition, &mut hasher, &mut parts)?;
    let first = parts.iter().min().copied().filter(|&first| first >= block.start)?;
    // Nothing may come between the reading of the operands and the branch.
    (first.0..block.end.0).all(|inst| parts.contains(&InstId(inst))).then_some(())?;
    Some(Test { shape: hasher.finish(), condition, truth, then, otherwise, alone: first == block.start })
}

/// Hashes an expression and lists its instructions. `None` if it may have another value the next time.
fn describe(survey: &Survey, operand: Operand, hasher: &mut FxHasher, parts: &mut Vec<InstId>) -> Option<()> {
    let Operand::Inst(id) = operand else { return (operand != Operand::Unknown).then(|| operand.hash(hasher)) };
    (parts.len() < LONGEST as usize).then(|| parts.push(id))?;
    let Inst { op, scalar, .. } = &survey.body.function.insts[id];
    (discriminant(op), scalar).hash(hasher);
    match *op {
        Op::Get(variable) => variable.hash(hasher),
        Op::Load { order: Order::Plain, .. } => {}
        Op::Field { ty, index, .. } => (ty, index).hash(hasher),
        Op::Element { element, .. } => element.hash(hasher),
        Op::Binary { op, .. } => op.hash(hasher),
        Op::FloatBinary { op, .. } => op.hash(hasher),
        Op::Compare { predicate, .. } | Op::FloatCompare { predicate, .. } => predicate.hash(hasher),
        Op::Cast { cast, .. } => cast.hash(hasher),
        Op::Call(ref call) => {
            let Operand::Symbol(callee, _) = call.callee else { return None };
            let kind = &survey.body.module.symbols[callee].kind;
            matches!(kind, coretrace_ir::SymbolKind::Function { attributes, .. } if attributes.read_only)
                .then_some(())?;
        }
        _ => return None,
    }
    let mut whole = Some(());
    op.for_each_operand(|inner| whole = whole.and_then(|()| describe(survey, inner, hasher, parts)));
    whole
}
