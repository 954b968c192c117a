//! Tells a kernel's own functions, which the rules do not enter, from the application's.

use super::Found;
use crate::models::Effect;
use crate::program::{EntityId, Program};
use crate::threads::index::is_label;
use coretrace_ir::{Op, Operand};
use rustc_hash::FxHashSet;

/// The functions with no model that share a file with one of `replaced`.
///
/// An application may define one of those itself, as it does with a heap of its own. So this leaves out a file with `main`,
/// and what a file offers to the application: handlers, functions whose addresses it takes, those that create its tasks,
/// and all that these use in that file.
pub fn insides(program: &Program, found: &Found, replaced: &[EntityId]) -> FxHashSet<EntityId> {
    let file_of = |id: EntityId| Some((program.entities[id].module, program.entities[id].symbol.body()?.location.file));
    let mut files: FxHashSet<_> = replaced.iter().filter_map(|&id| file_of(id)).collect();
    if files.is_empty() {
        return FxHashSet::default();
    }
    for file in program.entities.ids().filter(|&id| program.is_main(id)).filter_map(file_of) {
        files.remove(&file);
    }
    let (inside, outside): (Vec<_>, Vec<_>) =
        program.entities.ids().partition(|&id| file_of(id).is_some_and(|file| files.contains(&file)));
    let mut hidden: FxHashSet<_> = inside.into_iter().filter(|&id| found[id].as_deref().is_none_or(is_label)).collect();

    let has = |id: EntityId, wanted: Effect| {
        let is_sure = |effect, operands: &[_]| effect == wanted && (effect != Effect::Handler || operands.is_empty());
        found[id].as_ref().is_some_and(|model| model.applies(is_sure))
    };
    let creates_task = |id| uses(program, id).iter().any(|&(callee, _)| has(callee, Effect::Task));
    let used = outside.into_iter().flat_map(|id| uses(program, id)).filter(|(id, _)| hidden.contains(id));
    let offered = FxHashSet::from_iter(used).into_iter().filter(|&(id, is_called)| !is_called || creates_task(id));
    let handlers = hidden.iter().copied().filter(|&id| has(id, Effect::Handler));
    let mut pending: Vec<_> = offered.map(|(id, _)| id).chain(handlers).collect();
    while let Some(id) = pending.pop() {
        if hidden.remove(&id) {
            pending.extend(uses(program, id).into_iter().map(|it| it.0).filter(|&it| file_of(it) == file_of(id)));
        }
    }
    hidden
}

/// What a function's code names, each with whether that is a call of it.
fn uses(program: &Program, id: EntityId) -> Vec<(EntityId, bool)> {
    let mut uses = Vec::new();
    for inst in program.entities[id].symbol.body().iter().flat_map(|body| body.insts.values()) {
        inst.op.for_each_operand(|operand| {
            if let Operand::Symbol(symbol, _) = operand {
                let is_called = matches!(&inst.op, Op::Call(call) if call.callee == operand);
                uses.push((program.resolve(id, symbol), is_called));
            }
        });
    }
    uses
}
