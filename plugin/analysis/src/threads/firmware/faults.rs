//! The faults of tasks and handlers that a walk has shown.

use super::races;
use crate::threads::describe::{Walked, spot_of};
use crate::threads::hazard::{Hazard, Role};
use crate::threads::log::Act;
use crate::threads::order::Order;
use crate::threads::value::Kind;
use coretrace_ir::Terminator;

pub fn hazards<'a>(walked: Walked<'_, 'a>, order: &Order<'_, 'a>) -> Vec<Hazard> {
    [races::hazards(walked, order), returning_tasks(walked), overruns(walked)].into_iter().flatten().collect()
}

fn returning_tasks(walked: Walked) -> Vec<Hazard> {
    let (program, mut hazards) = (walked.index.program, Vec::new());
    for (id, thread) in walked.log.threads.iter().filter(|(_, thread)| thread.is_endless && thread.surely_returns) {
        let Some(Kind::Entity(entry)) = thread.entry.map(|entry| walked.names.atoms.kind(entry)) else { continue };
        let blocks = program.entities[entry].symbol.body().map_or(&[][..], |body| body.blocks.values());
        if let Some(last) = blocks.iter().find(|block| matches!(block.terminator, Terminator::Return(_))) {
            hazards.push(Hazard::TaskReturns {
                runner: walked.runner(id),
                at: spot_of(program, &[(entry, last.location)]),
            });
        }
    }
    hazards
}

/// A handler that tests nothing which it changes does the same each time, and the hardware decides how often.
fn overruns(walked: Walked) -> Vec<Hazard> {
    let (log, mut hazards) = (walked.log, Vec::new());
    for (id, thread) in
        log.threads.iter().filter(|(_, thread)| thread.role == Role::Interrupt && !thread.is_partly_followed)
    {
        let written = || log.accesses.iter().filter(|access| access.at.thread == id && access.act == Act::Write);
        if thread.cursors.is_empty() || written().any(|access| thread.tested.contains(&access.place)) {
            continue;
        }
        for cursor in &thread.cursors {
            let steps = written().find(|access| access.place == cursor.index && thread.raised.contains(&access.place));
            let can_pass = steps.is_some_and(|access| access.bytes >= 8 || 1 << (8 * access.bytes) > cursor.count);
            if let Some(store) = written().find(|access| access.place.atom == cursor.element.atom).filter(|_| can_pass)
            {
                hazards.push(Hazard::Overrun {
                    element: walked.name(cursor.element),
                    index: walked.name(cursor.index),
                    count: cursor.count,
                    at: walked.spot(store.at.site),
                    runner: walked.runner(id),
                });
            }
        }
    }
    hazards
}
