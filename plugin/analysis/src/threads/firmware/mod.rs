//! Tasks and interrupts. They share one core, so a race is a matter of who can preempt whom, and of what that breaks.

mod faults;
pub mod gaps;
mod kernel;
mod polling;
mod races;
mod semaphores;
pub mod unreleased;

pub use faults::hazards;
pub use semaphores::Semaphores;

use super::index::{Index, is_label};
use crate::models::{Effect, Model};
use crate::program::{EntityId, Program};
use coretrace_graph::link::Linked;
use coretrace_ir::{BlockId, Function, Linkage, Table};
use std::sync::Arc;

type Found = Table<EntityId, Option<Arc<Model>>>;

/// What is known of a program that has a kernel or interrupts.
#[derive(Default)]
pub struct Firmware<'a> {
    pub handlers: Vec<EntityId>,
    /// Variables that define a task or a handler.
    pub definitions: Vec<EntityId>,
    pub semaphores: Semaphores<'a>,
    mains: usize,
}

fn is_bare(program: &Program, id: EntityId) -> bool {
    let triple = &program.module_of(id).target.triple;
    let has_no_system = triple.contains("-none") || triple.ends_with("-elf") || triple.ends_with("-unknown-unknown");
    has_no_system && !triple.starts_with("wasm")
}

/// Adds the kernels' models to those that are found, and says whether the program may be firmware.
pub fn add_models<'m>(
    program: &Program,
    named: impl Fn(EntityId) -> Option<&'m Arc<Model>>,
    found: &mut Found,
) -> bool {
    let mut replaced = Vec::new();
    for (id, entity) in program.entities.iter() {
        let Some(model) = named(id).filter(|_| found[id].is_none()) else {
            continue;
        };
        let is_for_data = model.applies(|effect, _| effect == Effect::AtStart);
        let is_guess = model.applies(|effect, operands| effect == Effect::Handler && !operands.is_empty());
        if is_for_data == entity.symbol.global().is_some() && (!is_guess || is_bare(program, id)) {
            found[id] = Some(model.clone());
            if !is_label(model) && entity.symbol.linkage == Linkage::External {
                replaced.push(id);
            }
        }
    }
    let cases = vec![vec![Effect::Opaque.statement([]), Effect::Inert.statement([])]];
    let hidden = Arc::new(Model { cases, ..Model::default() });
    for id in kernel::insides(program, found, &replaced) {
        found[id] = Some(hidden.clone());
    }
    found.values().iter().flatten().any(|model| model.applies(|effect, _| effect.concerns_firmware()))
        || declared_handlers(program).next().is_some()
}

/// Those with the compiler's attribute, and those in a Cortex-M's vector table.
fn declared_handlers(program: &Program) -> impl Iterator<Item = EntityId> {
    program.entities.ids().filter(|&id| program.entities[id].attributes().interrupt).chain(in_vector_table(program))
}

fn in_vector_table(program: &Program) -> Vec<EntityId> {
    if !program.modules.iter().any(|module| module.target.triple.starts_with("thumb")) {
        return Vec::new();
    }
    let linked = Linked::new(program.modules.into());
    let handlers = coretrace_graph::vectors::find(&linked).map(|table| table.handlers).unwrap_or_default();
    handlers.into_iter().map(|id| EntityId(id as u32)).collect()
}

impl<'a> Firmware<'a> {
    pub fn new(index: &Index<'a>) -> Self {
        let program = index.program;
        let has = |id: EntityId, wanted: Effect, is_guess: bool| {
            let model = index.models[id].as_deref();
            model.is_some_and(|it| it.applies(|effect, operands| effect == wanted && operands.is_empty() != is_guess))
        };
        let is_handler = |&id: &EntityId| {
            // A driver's function of such a name is given its device by the true handler.
            let is_plain = program.entities[id].symbol.body().is_some_and(|body| body.parameters.is_empty());
            let is_uncalled = index.callers[id].is_empty();
            is_plain && (has(id, Effect::Handler, false) || has(id, Effect::Handler, true) && is_uncalled)
        };
        let mut handlers: Vec<_> =
            program.entities.ids().filter(is_handler).chain(declared_handlers(program)).collect();
        handlers.retain(|&id| index.is_users(id));
        handlers.sort_unstable();
        handlers.dedup();
        Self {
            handlers,
            definitions: program.entities.ids().filter(|&id| has(id, Effect::AtStart, false)).collect(),
            semaphores: Semaphores::new(index),
            mains: program.entities.ids().filter(|&id| index.is_main(id)).count(),
        }
    }

    /// Among several programs, only a handler of the same file is sure to be that of the root's.
    pub fn runs_beside(&self, program: &Program, root: EntityId, other: EntityId) -> bool {
        self.mains < 2 || program.entities[root].module == program.entities[other].module
    }
}

/// Whether one edge or more lead from a block to another, through blocks that `may_enter` allows.
fn reaches(function: &Function, from: BlockId, to: BlockId, may_enter: impl Fn(BlockId) -> bool) -> bool {
    let (mut pending, mut seen) = (vec![from], vec![false; function.blocks.len()]);
    while let Some(block) = pending.pop() {
        function.blocks[block].terminator.for_each_successor(|next| {
            if may_enter(next) && !std::mem::replace(&mut seen[next.0 as usize], true) {
                pending.push(next);
            }
        });
    }
    seen.get(to.0 as usize) == Some(&true)
}
