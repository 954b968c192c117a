//! The faults of tasks and handlers that a walk has shown.

use super::{races, reaches};
use crate::program::block_of;
use crate::threads::describe::{Walked, spot_of};
use crate::threads::hazard::{Hazard, Role};
use crate::threads::log::{Access, Act};
use crate::threads::order::Order;
use crate::threads::value::{Kind, Site};
use coretrace_ir::{BlockId, InstId, Terminator};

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

/// A path through a handler that changes nothing which that path tests can be taken again and again, and the hardware
/// decides how often.
fn overruns(walked: Walked) -> Vec<Hazard> {
    let (log, mut hazards) = (walked.log, Vec::new());
    for (id, thread) in
        log.threads.iter().filter(|(_, thread)| thread.role == Role::Interrupt && !thread.is_partly_followed)
    {
        let written = || log.accesses.iter().filter(|access| access.at.thread == id && access.act == Act::Write);
        for cursor in &thread.cursors {
            let steps = written().find(|access| access.place == cursor.index && thread.raised.contains(&access.place));
            let can_pass = steps.is_some_and(|access| access.bytes >= 8 || 1 << (8 * access.bytes) > cursor.count);
            let is_limited = |store: &Access| {
                let is_tested = |access: &&Access| {
                    let mut tests = thread.tested.iter().filter(|test| test.0 == access.place);
                    tests.any(|test| may_share_path(walked, test.1, store.at.site))
                };
                let mut tested = written().filter(is_tested);
                tested.any(|it| it.place == cursor.index || may_share_path(walked, it.at.site, store.at.site))
            };
            let store = written().find(|access| access.place.atom == cursor.element.atom);
            if let Some(store) = store.filter(|store| can_pass && !is_limited(store)) {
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

/// Whether one run of a context can come to both sites, as far as the function where their calls part shows.
fn may_share_path(Walked { index, names, .. }: Walked, a: Site, b: Site) -> bool {
    let [a, b] = [a, b].map(|site| Vec::from_iter(names.chain(site)));
    let mut pairs = a.iter().rev().zip(b.iter().rev());
    let Some((a, b)) = pairs.find(|(a, b)| (a.function, a.position) != (b.function, b.position)) else { return true };
    let function = index.program.entities[a.function].symbol.body().filter(|_| a.function == b.function);
    function.is_none_or(|function| {
        let [a, b] = [a, b].map(|step| match step.position.checked_sub(function.insts.len() as u32) {
            Some(block) => BlockId(block),
            None => block_of(function, InstId(step.position)),
        });
        let leads = |from, to| function.blocks.get(from).is_none() || reaches(function, from, to, |_| true);
        a == b || leads(a, b) || leads(b, a)
    })
}
