//! What the rules could not check in firmware, as caveats for the report.

use super::{is_bare, races};
use crate::models::Effect;
use crate::program::{EntityId, Program};
use crate::threads::describe::{Walked, function_name};
use crate::threads::hazard::{Hazard, Role};
use crate::threads::index::Index;
use crate::threads::order::Order;
use coretrace_finding::words::count;
use rustc_hash::FxHashSet;

const NO_HANDLERS: &str =
    "no interrupt handler is known, so none is checked; a model names one with `on_trap() { handler() }`";
const PREEMPTIVE: &str =
    "the kernel is taken to be preemptive; under a cooperative one, tasks race with each other only across a wait";

/// Symbols that FreeRTOS, ESP-IDF, ThreadX and Zephyr have only where there may be several cores.
const OF_SEVERAL_CORES: [&str; 7] = [
    "pxCurrentTCBs",
    "vTaskCoreAffinitySet",
    "xTaskCreateAffinitySet",
    "xTaskCreatePinnedToCore",
    "xTaskCreateStaticPinnedToCore",
    "_tx_thread_smp_protect",
    "z_smp_global_lock",
];

fn has_bare_main(program: &Program) -> bool {
    let is_it = |id| program.is_main(id) && program.entities[id].symbol.is_defined() && is_bare(program, id);
    program.entities.ids().any(is_it)
}

/// It is a program for bare metal, and nothing says which of its functions serve interrupts.
pub fn no_handlers(program: &Program, index: Option<&Index>) -> Option<String> {
    let knows_one = |index: &Index| {
        index.has(Effect::OnInterrupt) || index.firmware.as_ref().is_some_and(|it| !it.handlers.is_empty())
    };
    (!index.is_some_and(knows_one) && has_bare_main(program)).then(|| NO_HANDLERS.to_owned())
}

/// The functions that only pointers lead to and that no walk has run, such as the tasks of a kernel that has no model.
pub fn unplaced(index: &Index, followed: &FxHashSet<EntityId>) -> Option<String> {
    let program = index.program;
    if index.firmware.is_none() || !has_bare_main(program) {
        return None;
    }
    let mut taken = Vec::new();
    for (number, module) in program.modules.iter().enumerate() {
        let symbols = module.symbols.iter().filter(|(_, symbol)| symbol.address_taken);
        taken.extend(symbols.map(|(symbol, _)| program.entity_of(number, symbol)));
    }
    let leads_to_main = |id: EntityId| index.callees[id].iter().any(|&callee| index.is_main(callee));
    taken.retain(|&id| {
        index.is_users(id) && !followed.contains(&id) && index.callers[id].is_empty() && !leads_to_main(id)
    });
    taken.sort_unstable();
    taken.dedup();
    // One that uses the kernel is the likeliest to be a task or a handler.
    let first = *taken.iter().min_by_key(|&&id| index.reach[id] == 0)?;
    Some(format!(
        "no known task or handler is seen to run {}, such as `{}`, so races there are not found",
        count(taken.len(), "callback"),
        function_name(program, first)
    ))
}

/// The kernel may run tasks on several cores, where neither a priority nor a mask keeps another task out.
pub fn several_cores(index: &Index) -> Option<String> {
    let sign = OF_SEVERAL_CORES.iter().find(|name| index.firmware.is_some() && index.named(name).is_some())?;
    Some(format!(
        "the program has `{sign}`, but its tasks are taken to share one core, so races between cores are not found"
    ))
}

/// What one walk takes for granted, where it has passed over a race or found one for that.
pub fn of_walk<'a>(walked: Walked<'_, 'a>, order: &Order<'_, 'a>, found: &[Hazard]) -> Vec<String> {
    [nested_handlers(walked, order), unread_mask(walked, order), preemption(found)].into_iter().flatten().collect()
}

/// A kernel is made cooperative by a macro, of which the code shows nothing.
fn preemption(found: &[Hazard]) -> Option<String> {
    let is_between_tasks = |hazard: &Hazard| match hazard {
        Hazard::Preempted { here, other, .. } => [here, other].iter().all(|it| it.runner.role != Role::Interrupt),
        _ => false,
    };
    found.iter().any(is_between_tasks).then(|| PREEMPTIVE.to_owned())
}

fn unread_mask<'a>(walked: Walked<'_, 'a>, order: &Order<'_, 'a>) -> Option<String> {
    let (victim, _) = races::behind_unread_mask(walked, order)?;
    Some(format!(
        "code that is not understood, as around the update of `{}` in `{}`, is taken to mask interrupts and to unmask them again",
        walked.name(victim.place),
        function_name(walked.index.program, walked.function_at(victim.at.site))
    ))
}

/// Two handlers update one variable, which is a fault only if their priorities differ.
fn nested_handlers<'a>(walked: Walked<'_, 'a>, order: &Order<'_, 'a>) -> Option<String> {
    let (victim, rival) = races::between_handlers(walked, order)?;
    let [own, other] = [victim, rival].map(|access| walked.runner(access.at.thread).function);
    Some(format!(
        "handlers are taken not to interrupt each other; if `{other}` can interrupt `{own}`, they race on `{}`",
        walked.name(victim.place)
    ))
}
